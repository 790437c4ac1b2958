"""Two servers: one with a young session, and one with a session aged by batches of 1,000 rounds
of 20 features. Rates are of single updates from 32 connections, starting at the round named.
A restart runs from launching the process to the session's first reply; the old session's last
rounds before `kill -9` were single updates.
"""

from functools import partial

from benchmarks.harness import wrk
from benchmarks.harness.bench import seconds_taken
from benchmarks.harness.machine import resident_mib
from benchmarks.harness.sessions import Session, check_rounds
from benchmarks.harness.tables import MIB, Comparison, Figure
from benchmarks.harness.workloads import dense

TITLE = "A long life"
YOUNG = 1000
STEP = 100_000


def run(bench):
    table = Comparison()
    age, examples = bench.size(1_000_000), dense(20, STEP)
    names = {"old": f"round {age:,}", "young": f"round {YOUNG:,}"}

    def compare(work, samples, unit):
        old, young = (Figure(samples[key], unit, name) for key, name in names.items())
        table.compare(work, old, young)

    with bench.server() as old_server, bench.server() as young_server:
        # A quick run shrinks the history along with the life.
        history = {"history": {"max_mb": bench.size(256)}} if bench.quick else {}
        old, young = Session(old_server, **history), Session(young_server)
        young.learn(examples.head(YOUNG))
        grow(old, examples, age)
        memory = {"old": [resident_mib(old_server)], "young": [resident_mib(young_server)]}

        bodies = examples.calls()

        def microseconds(session):
            return 1e6 / session.load("update", bodies, wrk.lasting(bench.seconds)).rate

        def microseconds_while_young():
            with Session(young_server) as session:
                session.learn(examples.head(YOUNG))
                return microseconds(session)

        costs = {"old": partial(microseconds, old), "young": microseconds_while_young}
        compare("Time for each update", bench.interleave(costs), "µs")
        for work, stop in (("Restart after `kill -9`", "kill"), ("Restart after SIGTERM", "stop")):
            restarts = {"old": partial(restart, old, stop), "young": partial(restart, young, stop)}
            times = bench.interleave(restarts)
            compare(work, {key: list(map(sum, times[key])) for key in names}, "s")
            loads = {key: [1000 * loading for _, loading in times[key]] for key in names}
            compare(f"{work}: the first call alone", loads, "ms")
        compare("Resident memory", memory, "MiB")
        database_growth(table, old, examples, age)
    return table


def grow(session, examples, rounds):
    while session.rounds() < rounds:
        session.learn(examples, batch_rows=1000)


def restart(session, stop):
    """The seconds that the process takes to start, and those that its first call takes."""
    rounds = session.rounds()
    getattr(session.server, stop)()
    starting = seconds_taken(session.server.start)
    loading = seconds_taken(partial(session.call, "POST", "/predict", json={"x": [1] * 20}))
    check_rounds(session.rounds(), rounds)
    return starting, loading


def database_growth(table, session, examples, age):
    """Twice the age fills the history; twice that again should add nothing."""
    sizes = []
    for rounds in (2 * age, 4 * age):
        grow(session, examples, rounds)
        files = session.server.folder.glob("regretless.db*")
        size = sum(file.stat().st_size for file in files) / MIB
        sizes.append(Figure([size], "MiB", f"round {session.rounds():,}"))
    max_mb = session.call("GET").json()["history"]["max_mb"]
    table.compare("Database files", sizes[1], sizes[0])
    table.compare("Database files", sizes[1], Figure([max_mb], "MiB", "`history.max_mb`"))
