"""The champion is `logistic` on 20 features, and so is its follower. A swap's pause is the slowest
update of one connection while the swap is made, against the mean update without one. The equal
learners are two `logistic`s that each see one of two equally telling features; their comparison is
read after every 50 of 1,000 rounds. On elec2 it is read after every 100.
"""

import time
from functools import partial

import numpy as np

from benchmarks.harness import streams, wrk
from benchmarks.harness.bench import Failure
from benchmarks.harness.sessions import CONNECTIONS, Session, call_rate
from benchmarks.harness.tables import Comparison, Figure
from benchmarks.harness.workloads import dense
from regretless_client import Client

TITLE = "Challengers and swaps"
LOGISTIC = {"algorithm": "logistic"}
_MOST_FALSE_VERDICTS = 0.05


def run(bench):
    table, examples = Comparison(), dense(20)
    bodies = examples.calls()
    with bench.server() as server, Client(server.url, timeout=300) as client:
        for connections in (1, CONNECTIONS):
            load = bodies, bench.seconds, connections
            rates = bench.interleave(
                {
                    "alone": partial(call_rate, server, "update", *load, **LOGISTIC),
                    "followed": partial(rate_when_followed, server, client, *load),
                }
            )
            followed, alone = (Figure(rates[n], "calls/s", n) for n in ("followed", "alone"))
            table.compare(f"Updates with a follower, {connections} at a time", followed, alone)
        pause = partial(slowest_update, server, client, examples, bodies)
        usual = partial(call_rate, server, "update", bodies, bench.seconds, 1, **LOGISTIC)
        times = bench.interleave(
            {"usual": lambda: 1000 / usual(), **{s: partial(pause, s) for s in SWAPS}}
        )
        for swap in SWAPS:
            slowest, mean = Figure(times[swap], "ms"), Figure(times["usual"], "ms", "mean")
            table.compare(f"Slowest update during {swap}", slowest, mean)
        runs = bench.size(100)
        named = sum(names_one_of_equals(client, seed) for seed in range(runs))
        if named > _MOST_FALSE_VERDICTS * runs:
            raise Failure(f"One of two equal learners was named in {named} of {runs} runs.")
        table.report("Runs that named one of two equal learners", f"{named} of {runs}")
        table.report("elec2: `auto_classifier` is named over `logistic`", on_elec2(client))
    return table


def rate_when_followed(server, client, bodies, seconds, connections):
    with Session(server, **LOGISTIC) as session:
        follower = client.session(session.name).fork(follow=True)
        rate = session.load("update", bodies, wrk.lasting(seconds), connections).rate
        if follower.refresh().lag > rate:
            raise Failure("The follower fell over a second behind, so it spared its champion.")
        follower.delete()
    return rate


SWAPS = {
    "`replace`": lambda champion, _: champion.fork(replace=True),
    "`promote`": lambda champion, follower: champion.promote(follower),
    "no swap": lambda *_: None,
}


def slowest_update(server, client, examples, bodies, swap):
    with Session(server, **LOGISTIC) as session:
        session.learn(examples)
        champion = client.session(session.name)
        follower = champion.fork(follow=True) if swap == "`promote`" else None

        def during():
            SWAPS[swap](champion, follower)
            time.sleep(0.3)

        slowest = session.load("update", bodies, during, connections=1).slowest_ms
        if follower is not None:
            follower.delete()
    return slowest


def first_verdict(champion, challenger, x, y, step):
    """The first comparison that names one of them, or the last."""
    for start in range(0, len(y), step):
        champion.update_batch(x=x[start : start + step], y=y[start : start + step])
        if (verdict := champion.compare(challenger)).better:
            break
    challenger.delete()
    champion.delete()
    return verdict


def names_one_of_equals(client, seed):
    a, b, noise = np.random.default_rng(seed).standard_normal((3, 1000)).tolist()
    x = [{"a": one, "b": other} for one, other in zip(a, b, strict=True)]
    y = (np.sum([a, b, noise], axis=0) > 0).tolist()
    champion = client.session("a", **LOGISTIC, labels=[False, True], features={"ignore": ["b"]})
    challenger = champion.fork("b", features={"ignore": ["a"]}, follow=True)
    return first_verdict(champion, challenger, x, y, 50).better is not None


def on_elec2(client):
    stream, champion = streams.load("elec2"), client.session("logistic", **LOGISTIC)
    challenger = champion.fork("auto", algorithm="auto_classifier", follow=True)
    verdict = first_verdict(champion, challenger, stream.x, stream.y, 100)
    if verdict.better != "auto":
        raise Failure(f"On elec2 the comparison named {verdict.better}.")
    errors = f"{verdict.loss['auto']:.1%} errors against {verdict.loss['logistic']:.1%}"
    return f"after {verdict.rounds:,} rounds, at {errors}"
