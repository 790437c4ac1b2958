"""What `auto_classifier` and `auto_regressor` share: their members, and the order they run in.

Rounds are learned in blocks of a few. Within a block each member runs over all the rows in a
compiled loop of its own. After it comes a refit: a fixed amount of work on the kept examples.
"""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.additive import Additive
from regretless.learners.auto.supervised.block import (
    BLOCK,
    NO_TARGETS,
    TARGET,
    Block,
    Judgement,
    Member,
    block_length,
)
from regretless.learners.auto.supervised.boosting import Boosting
from regretless.learners.auto.supervised.changes import PATIENCE, Changes
from regretless.learners.auto.supervised.columns import DenseColumns, is_review
from regretless.learners.auto.supervised.draws import draw_between, salted
from regretless.learners.auto.supervised.examples import Examples
from regretless.learners.auto.supervised.forest import Forest
from regretless.learners.auto.supervised.kalman import Filters
from regretless.learners.auto.supervised.network import Network
from regretless.learners.auto.supervised.occlusion import MOST_FEATURES, Occlusion
from regretless.learners.auto.supervised.order import Order
from regretless.learners.auto.supervised.text_stack import TextStack
from regretless.learners.auto.supervised.trends import Trends
from regretless.learners.base import P, Setup, Shape, Slot, TopFeatures
from regretless.learners.kinds import Explanation, Lesson, Outcomes, Predictions, Supervised
from regretless.numerics.kernels import Columns, Cube, Floats, Ints, Matrix, record
from regretless.numerics.rows import Rows

# The age of the latest label is the number of rounds opened since its own. It is told apart by
# powers of two: age 1 is 0, ages 2 and 3 are 1, and so on. One more stands for an unknown age.
AGES = UNKNOWN_AGE = 10
# Rounds are numbered as they are `opened`, and the `newest` is the last of them to have a label.
COUNTS = record("opened", "newest", "weight")

_NONE = np.empty(0)
_NETWORK_REPLAYS, _SORTED_REPLAYS = 8, 4  # kept rows for each new one
_VALIDATED = 8  # withheld examples in a block


class Ticket(NamedTuple):
    """How a round was served. The numbers of a ticket are these, and then its forecasts."""

    number: int
    age: int
    is_sorted: bool
    rounds: int  # that had been learned


class Ensemble(Supervised[P]):
    """Members that forecast, a stack that combines them, and a mixture of both that is served."""

    examples_kept = 2**62  # a row that came sorted may stay for any number of rounds
    signal_count: int
    stack: Filters
    mixture: Any
    counts: Any

    def __init__(self, params: P, setup: Setup) -> None:
        super().__init__(params, setup)
        self._key = salted(setup.seed, "replay")
        self.order = self.members["order"] = Order()
        self.trends = self.members["trends"] = Trends()
        self.changes = self.members["changes"] = Changes()
        self.examples = self.members["examples"] = Examples()
        self.columns = self.members["columns"] = DenseColumns()
        self.additive = self.members["additive"] = Additive(self.columns)
        self.network = self.members["network"] = Network(
            self.examples, salted(setup.seed, "network")
        )
        self.text = self.members["text"] = TextStack(
            self.columns,
            salted(setup.seed, "text"),
            classify=self.kind == "classifier",
            open_labels=setup.labels is None,
        )
        self._plant_trees()

    def _plant_trees(self) -> None:
        seed, columns = self.setup.seed, self.columns
        self.forest = self.members["forest"] = Forest(columns, salted(seed, "forest"))
        self.boosting = Boosting(self.examples, columns, salted(seed, "boosting"))
        self.members["boosting"] = self.boosting
        # In the order that they run, after the linear member.
        self._forecasters: tuple[Member, ...] = (
            self.additive,
            self.network,
            self.forest,
            self.boosting,
        )

    # What differs between classes and numbers

    @abstractmethod
    def _run_linear(self, rows: Rows, block: Block, forecasts: Cube) -> None:
        """As `Member.run`, on the sparse rows. It runs first, and may clip the block's targets."""

    @abstractmethod
    def _run_stack(self, forecasts: Cube, block: Block, *, write: bool = True) -> None:
        """Write STACK, and learn any targets."""

    @abstractmethod
    def _run_aged_stack(self, forecasts: Cube, targets: Any, age: int) -> None:
        """Write AGED_STACK, or if there are targets learn from them."""

    @abstractmethod
    def _serve(self, forecasts: Cube, block: Block, lesson: Judgement, age: int) -> Outcomes:
        """Write what is served, round by round, and learn from any targets."""

    @abstractmethod
    def _settle_late(self, served: Cube, lesson: Judgement, ticket: Ticket, now: Cube) -> Outcomes:
        """Learn from what was `served` for a late round. The members forecast it `now` as well."""

    @abstractmethod
    def _predictions(self, forecasts: Cube) -> Predictions: ...

    @abstractmethod
    def _scores(self, served: Matrix) -> Matrix:
        """The scores to explain, for each row of served forecasts."""

    @abstractmethod
    def _linear_strengths(self, features: Columns) -> Floats:
        """The sizes of these features' weights in the linear member."""

    def _review(self) -> None:
        """Follow a revision of the columns' scales."""

    def _validate(self, positions: Ints) -> None:
        """Teach the stack what the members are now worth, on these withheld examples."""

    # Serving

    def layout(self, shape: Shape) -> dict[str, Slot]:
        return {"counts": Slot((1,), COUNTS)}

    def ticket_length(self) -> int:
        return len(Ticket._fields) + self.signal_count * max(self.shape.choices, 1)

    def ticket_length_of(self, row: Rows) -> int:
        outputs = self.shape.choices if self.kind == "classifier" else 1
        return len(Ticket._fields) + self.signal_count * outputs

    def seconds_per_round(self) -> float:
        text = self.text.model.entries and 2e-4 + 1e-9 * self.text.model.entries
        return 2e-4 + 1e-6 * (int(self.columns.used[0]) + self.shape.choices) + text

    def predict(self, rows: Rows) -> Predictions:
        return self._predictions(self._forecast(rows))

    def issue(self, rows: Rows) -> Predictions:
        opened, newest, _ = map(int, self.counts.item())
        block, header = self._block(rows, NO_TARGETS), len(Ticket._fields)
        forecasts = self._run_members(rows, block, self.shape.choices)
        self._run_stack(forecasts, block)
        self.trends.write_latest(forecasts)
        tickets, start = np.empty((rows.size, header + forecasts[0].size)), 0
        while start < rows.size:
            age = min(max(opened + start + 1 - newest, 1).bit_length(), AGES) - 1
            stop = rows.size if age == AGES - 1 else (2 << age) - 1 - opened + newest
            some, lesson = forecasts[start:stop], _unlabelled(block)
            self._run_aged_stack(some, NO_TARGETS, age)
            self._serve(some, block._replace(x=block.x[start:stop]), lesson, age)
            tickets[start:stop, :header] = Ticket(opened + 1, age, block.is_sorted, block.rounds)
            start = stop
        tickets[:, 0] += np.arange(rows.size)
        tickets[:, header:] = forecasts.reshape(rows.size, forecasts[0].size)
        self.counts["opened"] = opened + rows.size
        return self._predictions(forecasts)._replace(tickets=tickets)

    def _forecast(self, rows: Rows) -> Cube:
        block = self._block(rows, NO_TARGETS)
        forecasts = self._run_members(rows, block, self.shape.choices)
        self._combine(forecasts, block, _unlabelled(block))
        return forecasts

    def _block(self, rows: Rows, targets: Any) -> Block:
        rounds, is_sorted = self.order.stance()
        return Block(
            x=self.columns.read(rows),
            targets=targets,
            scales=self.columns.scales_in_use(),
            rounds=rounds,
            classify=self.kind == "classifier",
            is_sorted=is_sorted,
        )

    def _run_members(self, rows: Rows, block: Block, known: int) -> Cube:
        forecasts = np.zeros((rows.size, self.signal_count, known if block.classify else 1))
        self._run_linear(rows, block, forecasts)
        self.text.run(rows, block, forecasts)
        if forecasts.shape[2] or len(block.targets):
            for member in self._forecasters:
                member.run(block, forecasts)
        self.trends.write_lagged(forecasts)
        return forecasts

    def _combine(self, forecasts: Cube, block: Block, lesson: Judgement) -> Outcomes:
        """Serve at an unknown age of the latest label."""
        self._run_stack(forecasts, block)
        forecasts[:, signals.AGED_STACK] = forecasts[:, signals.STACK]
        return self._serve(forecasts, block, lesson, UNKNOWN_AGE)

    # Learning

    def learn(self, lesson: Lesson) -> Outcomes:
        blocks, start, count = [], 0, len(lesson.y)
        while start < count:
            rounds = self.order.rounds
            length = block_length(rounds)
            due = start + length - rounds % length
            stop = min(due, count)
            blocks.append(self._learn_block(_part(lesson, start, stop)))
            if stop == due:
                self._refit(length)
            start = stop
        return _joined(blocks)

    def _learn_block(self, lesson: Lesson) -> Outcomes:
        rows, y, known, ticket, weights = lesson
        self.text.observe(rows)
        if not self.order.rounds:  # nothing can be forecast yet, so the first row may have columns
            self.columns.observe(rows, 0)
        block = self._block(rows, self._targets(y, weights))
        self.order.observe(block.targets, may_withhold=ticket is None)
        forecasts = self._run_members(rows, block, known)
        self.examples.append(rows, block.targets)
        self.changes.observe(forecasts, block.targets)
        given = np.asarray(y, float), np.ones(len(y)) if weights is None else weights
        if ticket is not None:
            return self._learn_late(forecasts, block, given, ticket)
        counts = self.counts[0]
        counts["opened"] = counts["newest"] = counts["opened"] + len(y)
        judgement = Judgement(block.targets, *given, is_late=False, is_judged=not block.is_sorted)
        outcomes = self._combine(forecasts, block, judgement)
        self.trends.learn(forecasts, block.targets, block.rounds)
        return outcomes

    def _learn_late(
        self, forecasts: Cube, block: Block, given: tuple[Floats, Floats], numbers: Floats
    ) -> Outcomes:
        """The stacks and the mixture learn from the signals as they were when it was served."""
        header = len(Ticket._fields)
        number, age, was_sorted, rounds = map(int, numbers[:header].tolist())
        ticket = Ticket(number, min(max(age, 0), UNKNOWN_AGE), bool(was_sorted), rounds)
        served = numbers[header:].reshape(
            1, self.signal_count, (len(numbers) - header) // self.signal_count
        )
        counts = self.counts[0]
        counts["newest"] = min(max(counts["newest"], number), counts["opened"])
        if rounds == block.rounds and served.shape == forecasts.shape:
            forecasts = served
        elif block.classify:
            self._combine(forecasts, block._replace(targets=NO_TARGETS), _unlabelled(block))
        if ticket.age < UNKNOWN_AGE:
            self._run_aged_stack(served, block.targets, ticket.age)
        either = block._replace(is_sorted=block.is_sorted or ticket.is_sorted)
        self._run_stack(served, either, write=False)
        self.trends.learn(served, block.targets, block.rounds)
        judgement = Judgement(block.targets, *given, is_late=True, is_judged=not ticket.is_sorted)
        return self._settle_late(served, judgement, ticket, forecasts)

    def _targets(self, y: Any, weights: Floats | None) -> Any:
        """A weight is capped at a multiple of the mean, so that a wild one spoils nothing."""
        targets, counts = np.zeros(len(y), TARGET), self.counts[0]
        targets["output"], targets["value"] = (y, 1) if self.kind == "classifier" else (0, y)
        targets["weight"] = 1
        given = [1.0] * len(y) if weights is None else weights.tolist()
        total = float(counts["weight"])
        for i, weight in enumerate(given):
            if weight > 1:
                rounds = self.order.rounds + i
                weight = min(
                    weight, max(min(100 + rounds / 10, 1000) * (total + 1) / (rounds + 1), 1)
                )
            if weight != 1:
                targets["weight"][i] = weight
            total += weight
        counts["weight"] = total
        return targets

    def _refit(self, length: int) -> None:
        """The work that is due after a block of this length."""
        examples = self.examples
        was_withholding = self.order.holdout > 0
        # Text is not kept with the examples, and has a way of its own to leave one out.
        self.order.refit(may_withhold=self.kind == "classifier" and not self.text.model.count)
        rounds, is_sorted = self.order.stance()
        new = np.arange(max(examples.count - length, 0), examples.count)
        self.columns.observe(examples.rows(new), rounds - len(new))
        if is_review(rounds):
            self.forest.clear(self.columns.review(examples, rounds))
            self._review()
        for member in self._forecasters:
            member.refit(rounds)
        self.trends.refit()
        first = examples.first_recent()
        kept = draw_between(
            self._key + (rounds << 8), first, examples.count, len(new) * (_NETWORK_REPLAYS + 1)
        )
        if is_sorted and self.order.has_varied:
            self._replay(kept[: len(new) * _SORTED_REPLAYS])
        if not is_sorted:
            kept[_NETWORK_REPLAYS :: _NETWORK_REPLAYS + 1] = new
        self.network.train(self._block(examples.rows(kept), examples.targets[kept]), len(new))
        if examples.thin() is not None:
            self.boosting.renumber()
        is_ordered = is_sorted or self.forest.is_moving
        if self.changes.is_due(could_be_order=is_ordered):
            self._follow_change()
        self.boosting.work(in_haste=is_ordered)
        if was_withholding and len(held := self.order.withheld(examples.targets[: examples.count])):
            drawn = draw_between(self._key - (rounds << 8), 0, len(held), _VALIDATED)
            self._validate(held[drawn])

    def _replay(self, positions: Any) -> None:
        """Teach kept examples again to the members that would else follow the latest run."""
        rows = self.examples.rows(positions)
        block = self._block(rows, self.examples.targets[positions])
        forecasts = np.zeros((rows.size, self.signal_count, max(self.shape.choices, 1)))
        self._run_linear(rows, block, forecasts)
        self.additive.run(block, forecasts)

    def _follow_change(self) -> None:
        """Keep only the examples since a change of concept, and doubt what the others taught."""
        self._keep_latest(PATIENCE)
        self.additive.doubt()
        self.text.model.doubt()
        self.stack.reset()

    def forget_examples(self) -> None:
        self._keep_latest(0)
        self.columns.forget_ranges()

    def forget_word(self, field: str, word: str) -> None:
        model = self.text.model
        model.keep_terms(model.terms.free_of(field, word))

    def _keep_latest(self, count: int) -> None:
        self.text.model.keep_latest(count)
        self.text.reset()
        examples = self.examples
        examples.keep(np.arange(max(examples.count - count, 0), examples.count))
        self._plant_trees()
        self.forest.grow(self.shape)
        self.boosting.grow(self.shape)
        for first in range(0, examples.count, BLOCK):
            positions = np.arange(first, min(first + BLOCK, examples.count))
            block = self._block(examples.rows(positions), examples.targets[positions])
            block = block._replace(rounds=block.rounds - examples.count + first)
            self.forest.run(
                block, np.zeros((len(positions), self.signal_count, max(self.shape.choices, 1)))
            )
            self.forest.refit(block.rounds + len(positions))

    # Explaining

    def predictions_per_explanation(self) -> int:
        return min(self.shape.width, MOST_FEATURES)

    def explain(self, rows: Rows) -> Explanation:
        return self._occlusion().explain(rows)

    def model(self) -> dict[str, Any]:
        found = self._occlusion().importances()
        model = {
            "members": dict(zip(signals.MEMBERS, self.mixture.shares.tolist(), strict=True)),
            "importances": TopFeatures(found.features, found.shares),
        }
        if self.shape.choices > 2:
            model["favours"] = TopFeatures(found.features, found.outputs)
        return model

    def _occlusion(self) -> Occlusion:
        return Occlusion(
            self.examples,
            self.columns,
            scores_of=lambda rows: self._scores(self._forecast(rows)[:, signals.SERVED]),
            strength_of=self._linear_strengths,
            row_cost=self.ticket_length(),
        )


def _unlabelled(block: Block) -> Judgement:
    return Judgement(NO_TARGETS, _NONE, _NONE, is_late=False, is_judged=not block.is_sorted)


def _part(lesson: Lesson, start: int, stop: int) -> Lesson:
    if stop - start == len(lesson.y):
        return lesson
    rows, y, known, ticket, weights = lesson
    some = None if weights is None else weights[start:stop]
    return Lesson(rows.between(start, stop), y[start:stop], known, ticket, some)


def _joined(runs: list[Outcomes]) -> Outcomes:
    if len(runs) == 1:
        return runs[0]
    parts: list[Any] = [
        None if part[0] is None else np.concatenate(part) for part in zip(*runs, strict=True)
    ]
    return Outcomes(*parts)
