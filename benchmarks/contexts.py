"""The mean reward of a bandit that is given a context, with feedback 50 to 100 pulls late, as the
mean of eight seeds. `auto_bandit` runs at its defaults and on raw inputs. Vowpal Wabbit gets
standardised numbers and `--cb_explore_adf --squarecb`, at its defaults and at the best of three
set-ups, chosen for each world in hindsight.
"""

from itertools import islice
from statistics import mean

import numpy as np

from benchmarks.harness.context_worlds import NOISE, WORLDS
from benchmarks.harness.rankers import Vowpal
from benchmarks.harness.tables import Table
from regretless import Model

TITLE = "`auto_bandit` with a context, against Vowpal Wabbit"
_SETUPS = ("", "--gamma_scale 1000", "--gamma_scale 300 -l 2")
_TICK = 50


class Ours:
    def __init__(self, arms, seed, *, sees_context=True):
        self._model = Model(algorithm="auto_bandit", arms=arms, seed=seed)
        self._sees_context = sees_context

    def pull(self, xs):
        pulls = self._model.pull_batch(len(xs), x=xs if self._sees_context else None)
        return pulls.arm, pulls.id

    def learn(self, ids, rewards):
        self._model.reward_batch(ids, rewards)


class Theirs:
    def __init__(self, arms, seed, setup, sample):
        self._arms = [{"id": f"arm-{arm}"} for arm in range(arms)]
        self._ranker = Vowpal(f"-q UI --squarecb {setup}", ((x, []) for x, _ in sample), seed)

    def pull(self, xs):
        slates = self._ranker.rank([(x, self._arms) for x in xs], 1)
        return [shown for (shown,), _ in slates], [token for _, token in slates]

    def learn(self, tokens, rewards):
        self._ranker.learn(zip(tokens, ([reward] for reward in rewards), strict=True))


def earned(policy, rounds, seed):
    """The mean of the true means of the arms pulled."""
    clicks, total, waiting = np.random.default_rng([seed, 2]), 0.0, None
    for start in range(0, len(rounds), _TICK):
        xs, means = zip(*rounds[start : start + _TICK], strict=True)
        arms, tokens = policy.pull(list(xs))
        chances = np.array(means)[np.arange(len(xs)), arms]
        total += chances.sum()
        if waiting:
            policy.learn(*waiting)
        waiting = tokens, (1.0 * (clicks.random(len(xs)) < chances)).tolist()
    return total / len(rounds)


def play(world, pulls, seed, *, with_peer):
    rounds = list(islice(world(np.random.default_rng([seed, 1])), pulls))
    arms = len(rounds[0][1])
    policies = [Ours(arms, seed), Ours(arms, seed, sees_context=False)]
    policies += [Theirs(arms, seed, setup, rounds[:500]) for setup in _SETUPS if with_peer]
    return [earned(policy, rounds, seed) for policy in policies]


def run(bench):
    table = Table("World", "With `x`", "Without", "SquareCB", "SquareCB, tuned")
    for name, (world, pulls) in (WORLDS | NOISE).items():
        seeds = 1 if bench.quick else 8
        pulls //= 10 if bench.quick else 1
        runs = [play(world, pulls, seed, with_peer=name in WORLDS) for seed in range(seeds)]
        ours, plain, *theirs = map(mean, zip(*runs, strict=True))
        peers = [f"{theirs[0]:.4f}", f"{max(theirs):.4f}"] if theirs else ["", ""]
        table.add(name, f"{ours:.4f}", f"{plain:.4f}", *peers)
    return table
