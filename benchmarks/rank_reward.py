"""A round is a `rank` of 50 candidates into 3 slots, and its `reward`: two durable calls over HTTP,
from 32 connections. Vowpal Wabbit's Python binding predicts once and learns from each slot, in
process, from lines that it has ready. Memory is the server's after 100,000 and after a million
candidate ids, each offered once.
"""

from functools import partial
from itertools import islice

import numpy as np
import orjson

from benchmarks.harness import machine, wrk
from benchmarks.harness.bench import seconds_taken
from benchmarks.harness.rankers import OverHttp, Vowpal
from benchmarks.harness.sessions import CONNECTIONS, Session, check_rounds
from benchmarks.harness.tables import Comparison, Figure

TITLE = "Ranking and rewarding"
_CANDIDATES, _SLOTS = 50, 3


def run(bench):
    requests = list(islice(stories(lambda rng: rng.choice(200, _CANDIDATES, replace=False)), 300))
    comparison = Comparison()
    with bench.server() as server:
        ours, peer = (
            partial(http_rate, server, requests, bench.seconds),
            partial(peer_rate, requests),
        )
        ours()
        rates = bench.interleave({"ours": ours, "peer": peer})
        against = Figure(rates["peer"], "rounds/s", "Vowpal Wabbit")
        comparison.compare("`rank` and `reward`", Figure(rates["ours"], "rounds/s"), against)
        early, late = memory(server, bench.size(1_000_000))
    comparison.compare("Memory, all ids", Figure([late], "MiB"), Figure([early], "MiB", "a tenth"))
    return comparison


def stories(choose):
    rng = np.random.default_rng(0)
    while True:
        offer = [
            {"id": f"story-{i}", "x": {"topic": f"t{i % 6}", "format": f"f{i % 5}", "age": i % 90}}
            for i in map(int, choose(rng))
        ]
        yield {"segment": f"s{rng.integers(6)}", "device": f"d{rng.integers(2)}"}, offer


def http_rate(server, requests, seconds):
    bodies = [orjson.dumps({"x": x, "candidates": c, "slots": _SLOTS}) for x, c in requests]
    with Session(server, algorithm="auto_ranker") as session:
        url, rewards = f"{server.url}{session.path}/rank", f"{session.path}/reward"
        outcome = wrk.load(
            url, bodies, wrk.lasting(seconds), CONNECTIONS, rewards=rewards, slots=_SLOTS
        )
        check_rounds(session.rounds(), outcome.rewards, in_flight=CONNECTIONS)
    return outcome.rewards / outcome.seconds


def peer_rate(requests):
    policy = Vowpal("--squarecb --gamma_scale 1000", requests, 0)
    return len(requests) / seconds_taken(play, policy, requests)


def play(policy, requests):
    policy.learn([(token, [1, 0, 0]) for _, token in policy.rank(requests, _SLOTS)])


def memory(server, ids):
    fresh = iter(range(ids))
    requests, sizes = stories(lambda _: islice(fresh, _CANDIDATES)), []
    with Session(server, algorithm="auto_ranker") as session:
        for _ in range(ids // _CANDIDATES // 100):
            play(OverHttp(session), list(islice(requests, 100)))
            sizes.append(machine.resident_mib(server))
    return sizes[len(sizes) // 10], sizes[-1]
