"""The share of the gap from random choice to the best choice that a policy closes, with feedback
100 to 150 requests late, as the mean of three seeds. The first three worlds are those of
`../shared/ranking_worlds.py`. `auto_ranker` is played through HTTP, at its defaults and on raw
inputs. Vowpal Wabbit gets standardised numbers, and its best set-up is chosen for each world in
hindsight: `--cb_explore_adf -q UA --squarecb` with `--gamma_scale` 1000, or 300 with `-l 2`,
and with or without crosses of the context and the candidate's id.
"""

import runpy
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import islice
from statistics import mean

import numpy as np

from benchmarks.harness import ranking_worlds, streams
from benchmarks.harness.bench import Failure
from benchmarks.harness.rankers import OverHttp, Vowpal
from benchmarks.harness.sessions import Session
from benchmarks.harness.tables import Table

TITLE = "`auto_ranker` against Vowpal Wabbit"
_SETUPS = [
    f"--squarecb --gamma_scale {greed} {ids}"
    for greed in ("1000", "300 -l 2")
    for ids in ("", "-q UI")
]


@cache
def shared():
    path = streams.DATA.with_name("ranking_worlds.py")
    if not path.exists():
        raise Failure("../shared/ranking_worlds.py is not there.")
    return runpy.run_path(str(path))


def worlds():
    return shared()["WORLDS"] | ranking_worlds.WORLDS


def run(bench):
    seeds, share = ([0], 0.1) if bench.quick else ([0, 1, 2], 1)
    table = Table(
        "World", "`auto_ranker`", "Vowpal Wabbit", "Ratio", "Regret against the order sent"
    )
    with bench.server() as server, ProcessPoolExecutor(1) as pool:
        peer = {name: pool.submit(best_of_vowpal, name, seeds, share) for name in worlds()}
        for name in worlds():
            scores = []
            for seed in seeds:
                with Session(server, algorithm="auto_ranker", seed=seed) as session:
                    scores.append(score(OverHttp(session), name, seed, share))
                    low, high = session.call("GET").json()["counter"]["regret_interval"]
            ours, theirs = mean(scores), peer[name].result()
            interval = f"{low:,.0f} to {high:,.0f}"
            table.add(name, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}", interval)
    return table


def score(policy, name, seed, share):
    world, requests, slots = worlds()[name]
    return shared()["score"](policy, world, int(requests * share), slots, seed)


def best_of_vowpal(name, seeds, share):
    def play(setup, seed):
        sample = islice(worlds()[name][0](np.random.default_rng([seed, 1])), 500)
        return score(Vowpal(setup, sample, seed), name, seed, share)

    return max(mean(play(setup, seed) for seed in seeds) for setup in _SETUPS)
