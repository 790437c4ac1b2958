"""The forest member: trees find an example's neighbours among recent rows, and those vote."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import BLOCK, TARGET, Block, Dense, Member
from regretless.learners.auto.supervised.columns import (
    DenseColumns,
    Occupants,
    dense_width,
    is_behind,
    is_review,
)
from regretless.learners.auto.supervised.draws import below
from regretless.learners.auto.supervised.trees import (
    ALL,
    CAPACITY,
    JUDGE,
    JUDGES,
    LINK,
    MAX_NODES,
    NODE,
    NONE,
    TREES,
    Scratch,
    Trees,
    descend,
    differ,
    link,
    split,
    unlink,
)
from regretless.learners.auto.supervised.votes import (
    MOST_VOTERS,
    NEAREST,
    NEIGHBOUR,
    UNIT,
    Ballot,
    hear_leaves,
    hear_neighbours,
    staleness,
)
from regretless.learners.base import Shape, Slot
from regretless.numerics.bundles import bundle
from regretless.numerics.kernels import Cube, Floats, Ints, kernel, subroutine

# How many examples are `held`, and how many were `offered` since the last that was not sorted.
# The `tree` that is being rebuilt, its next `node`, and the `credit` of work that is overdrawn.
# `usual_staleness` is the fading mean of `staleness`.
PROGRESS = np.dtype(
    [(name, np.int64) for name in ("held", "offered", "tree", "node", "credit")]
    + [("usual_staleness", float)]
)

_WORK = 1500  # of rebuilding in a round, in visits to an example
_MOVING = 0.35  # a usual staleness below this shows rows on the move; a random order gives 0.7
_REMOTE, _NEVER_REMOTE = 4.0, 1.0  # a remote row's is over so many times the usual, and over this
_FARTHEST = 2.0  # units in one column; more adds no distance
_STRIDE = 7  # through the trees, so that fine and coarse ones take turns
_VOTES = (*range(signals.FINE, signals.LAGGED_MEAN), *range(signals.NEWER, signals.LAST))


@bundle
class Settings(NamedTuple):
    """What stays fixed through a block."""

    metric: Dense
    occupants: Occupants
    outputs: int
    key: int


class Forest(Member):
    """Holds the latest `CAPACITY` examples, or a random sample of those that came sorted.
    One tree after another is rebuilt from its root, a little in each round.

    metric: for `votes`; a column weighs more as the splits on it have gained more.
    """

    nodes: Any
    links: Any
    sizes: Ints
    gains: Floats
    x: Dense
    targets: Any
    arrivals: Ints
    metric: Dense
    progress: Any

    def __init__(self, columns: DenseColumns, key: int) -> None:
        super().__init__()
        self._columns, self._key = columns, key

    def layout(self, shape: Shape) -> dict[str, Slot]:
        width, rows = dense_width(shape), CAPACITY + 1
        return {
            "nodes": Slot((MAX_NODES, TREES + 1), NODE, grows=True),
            "links": Slot((rows, TREES + 1), LINK, grows=True),
            "sizes": Slot((TREES,), np.int64),
            "gains": Slot((width,)),
            "x": Slot((rows, width), np.float32, grows=True),
            "targets": Slot((rows,), TARGET, grows=True),
            "arrivals": Slot((rows,), np.int64, grows=True),
            "metric": Slot((2, width), np.float32),
            "progress": Slot((1,), PROGRESS),
        }

    def grow(self, shape: Shape) -> None:
        super().grow(shape)
        self._make_room()

    def restored(self) -> None:
        held, offered, tree, node, _, usual_staleness = self.progress.item()
        nodes, links, targets = self.nodes, self.links, self.targets[1 : held + 1]
        ranges = (
            (nodes["child"], max(len(nodes) - 1, 1)),
            (nodes["column"], len(self.gains)),
            (nodes["newest"], held + 1),
            (links["leaf"], len(nodes)),
            (links["newer"], held + 1),
            (links["older"], held + 1),
            (self.sizes, len(nodes)),
            (targets["output"], max(self.shape.choices, 1)),
        )
        if (
            not 0 <= held < len(links) == len(self.x) == len(self.targets) == len(self.arrivals)
            or any(((numbers < 0) | (numbers >= stop)).any() for numbers, stop in ranges)
            or min(offered, node, tree, TREES - 1 - tree, self.gains.min(), self.metric.min()) < 0
            or (targets["weight"] <= 0).any()
            or not 0 <= usual_staleness < 1e18
        ):
            raise ValueError("the trees do not fit together")
        own, examples, trees = (
            links[1 : held + 1],
            np.arange(1, held + 1)[:, None],
            np.arange(TREES + 1),
        )
        newer = np.where(
            own["newer"], links["older"][own["newer"], trees], nodes["newest"][own["leaf"], trees]
        )
        if (newer != examples).any() or (
            self.arrivals[own["older"]] >= self.arrivals[examples]
        ).any():
            raise ValueError("a leaf's examples are not listed in order")

    def refit(self, rounds: int) -> None:
        self._make_room()
        if is_review(rounds):
            self.gains *= 0.9
            weights = UNIT * np.sqrt(self.gains / max(self.gains.max(), 1e-300) + 0.01)
            self.metric[0] = np.minimum(weights * self._columns.scales[:, 1], 1e38)
            self.metric[1] = _FARTHEST * weights

    @property
    def is_moving(self) -> bool:
        """Whether rows are much more like the latest ones than they would be in a random order."""
        return bool(self.progress.item()[-1] < _MOVING)

    def clear(self, columns: Ints) -> None:
        """Forget the values of columns that have been freed."""
        self.x[:, columns] = 0

    def run(self, block: Block, forecasts: Cube) -> None:
        trees = Trees(
            self.nodes, self.links, self.sizes, self.gains, self.x, self.targets, self.arrivals
        )
        outputs = max(self.shape.choices, 1)
        settings = Settings(self.metric, self._columns.occupants, outputs, self._key)
        run_forest(trees, self.progress, settings, block, forecasts)

    def _make_room(self) -> None:
        """For the next block."""
        rows = min(self.progress.item()[0] + BLOCK, CAPACITY) + 1
        if rows > len(self.x):
            for name in ("links", "x", "targets", "arrivals"):
                self.extend(name, rows)
            self.extend("nodes", 2 * rows)


@subroutine
def _choose_place(trees: Trees, progress: Any, is_sorted: bool, key: int) -> int:
    """The number for a new example, taken from an old one if need be, or `NONE` to pass it over."""
    progress.offered = progress.offered + 1 if is_sorted else 0
    if progress.held < CAPACITY:
        progress.held += 1
        return int(progress.held)
    if progress.offered > CAPACITY and below(key, min(progress.offered, 2**30)) >= CAPACITY:
        return NONE  # reservoir sampling
    # The link of `NONE` notes the oldest. Rows that came sorted are of one age, so leave at random.
    oldest, drawn = trees.links[NONE, ALL].newer, 1 + below(key + 1, CAPACITY)
    tied = int(trees.targets[drawn].clock) == int(trees.targets[oldest].clock)
    example = drawn if tied else oldest
    for tree in range(TREES + 1):
        unlink(trees.nodes, trees.links, tree, example)
    return int(example)


@subroutine
def _rebuild(trees: Trees, progress: Any, scratch: Scratch, key: int) -> None:
    """Do one round's share of the rebuilding."""
    if progress.node > trees.sizes[progress.tree]:  # cut the next tree back to a single leaf
        progress.tree, progress.node = (progress.tree + _STRIDE) % TREES, 0
        root, trees.sizes[progress.tree] = trees.nodes[0, progress.tree], 0
        root.child, root.due = 0, 0
        root.newest, root.count = trees.nodes[0, ALL].newest, progress.held
        for example in range(progress.held + 1):
            trees.links[example, progress.tree] = trees.links[example, ALL]
    progress.credit = min(progress.credit, 0) + _WORK
    while progress.credit > 0 and progress.node <= trees.sizes[progress.tree]:
        node = trees.nodes[progress.node, progress.tree]
        if not node.child and not node.due:
            key += 1024
            progress.credit -= split(trees, scratch, progress.tree, progress.node, key)
        progress.node, progress.credit = progress.node + 1, progress.credit - 1


@kernel
def run_forest(
    trees: Trees,
    progresses: Annotated[Any, PROGRESS],
    settings: Settings,
    block: Block,
    forecasts: Cube,
) -> None:
    progress, used, leaves = progresses[0], len(block.scales), np.zeros(TREES + 1, np.int64)
    votes = np.zeros((signals.LAST, forecasts.shape[2] + 1))
    voters, nearest = np.empty(MOST_VOTERS, np.int64), np.empty(NEAREST, NEIGHBOUR)
    ballot = Ballot(votes, np.zeros(len(trees.x)), voters, nearest)
    members, judges = np.empty(CAPACITY, np.int64), np.empty(JUDGES, JUDGE)
    scratch = Scratch(members, judges, np.zeros((settings.outputs, 2)), used)
    for i in range(len(block.x)):
        x, now = block.x[i], block.rounds + i * (len(block.targets) > 0)
        descend(trees.nodes, x, leaves)
        skipped = progress.tree if progress.held > 1 else -1
        count = hear_leaves(trees, leaves, skipped, now, ballot)
        deviation = hear_neighbours(trees, count, settings.metric, x[:used], now, ballot)
        stale = staleness(trees, leaves, skipped, now)
        is_ordered = block.is_sorted or progress.usual_staleness < _MOVING
        is_remote = is_ordered and stale > max(_REMOTE * progress.usual_staleness, _NEVER_REMOTE)
        is_remote = is_remote or is_behind(settings.occupants, x[:used], now)
        for k in range(forecasts.shape[2]):
            forecasts[i, signals.REMOTE, k] = is_remote
        if not block.classify:
            forecasts[i, signals.DEVIATION, 0] = deviation
        for signal in _VOTES:
            total, votes[signal, -1] = votes[signal, -1], 0.0
            for k in range(forecasts.shape[2]):
                unheard = forecasts[i, signals.LINEAR, k]
                forecasts[i, signal, k] = votes[signal, k] / total if total > 0 else unheard
                votes[signal, k] = 0.0
        if not len(block.targets):
            continue
        progress.usual_staleness += max(4 / (progress.held + 4), 0.005) * (
            stale - progress.usual_staleness
        )
        key = settings.key + (now << 24)
        is_withheld = block.targets[i].weight == 0
        example = NONE if is_withheld else _choose_place(trees, progress, block.is_sorted, key)
        if example != NONE:
            trees.targets[example], trees.arrivals[example] = block.targets[i], now + 1
            for column in range(len(x)):
                trees.x[example, column] = x[column]
            for tree in range(TREES + 1):
                node = trees.nodes[leaves[tree], tree]
                mixed = node.newest != NONE and differ(trees.targets, node.newest, example)
                link(trees.nodes, trees.links, tree, leaves[tree], example)
                # A sorted run would hide a leaf's older examples, so it is split off at once.
                while (
                    mixed and tree != ALL and not node.child and (block.is_sorted or not node.due)
                ):
                    key += 1024
                    split(trees, scratch, tree, trees.links[example, tree].leaf, key)
                    if block.is_sorted and node.child:
                        node = trees.nodes[trees.links[example, tree].leaf, tree]
                    else:
                        break
        _rebuild(trees, progress, scratch, key)
