"""Two servers get the same calls, one is killed again and again, and all their replies must agree.

Each lane plays one session after another, a call at a time, so only the times may differ.
"""

import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from benchmarks.soak.caller import Caller, expect
from tests.support.cases import CASES, as_batches, script

_TITLES = ("auto-classifier", "logistic", "ridge", "thompson", "linucb", "auto-ranker")
LANES = [case for case in CASES if case.title in _TITLES]
_STEPS_PER_SESSION = 25
_MOST_CALLS_BETWEEN_KILLS = 60
# A listing's quality is brought up to date now and then, and at each load.
_BY_TIMING = re.compile("time|.*_at|quality")
_SHORT_WAIT, _LONG_WAIT = 0.2, 86_400


def run(victim, twin, kills, rng):
    stopping = threading.Event()
    lanes = [Lane(case, victim, twin, rng.random()) for case in LANES]

    def answered():
        return sum(lane.victim.answered for lane in lanes)

    with ThreadPoolExecutor(len(lanes)) as pool:
        running = [pool.submit(lane.play_until, stopping) for lane in lanes]
        try:
            for _ in range(kills):
                enough = answered() + rng.randrange(_MOST_CALLS_BETWEEN_KILLS)
                while answered() < enough and not any(lane.done() for lane in running):
                    time.sleep(0.002)
                if any(lane.done() for lane in running):
                    break
                time.sleep(rng.uniform(0, 0.02))
                victim.kill()
                victim.start()
        finally:
            stopping.set()
        for lane in running:
            lane.result()
    steps = sum((lane.steps for lane in lanes), Counter())
    return (
        f"{kills} kills; {answered():,} replies agreed, "
        f"{sum(lane.victim.repeated for lane in lanes):,} of them to repeated calls. "
        f"Steps: {', '.join(f'{number:,} {step}' for step, number in sorted(steps.items()))}."
    )


class Lane:
    def __init__(self, case, victim, twin, seed):
        self.case, self.name, self.steps = case, case.title, Counter()
        self.victim, self.twin = Caller(victim), Caller(twin)
        self._rng, self._numbers = random.Random(seed), count()
        self._trimmed = False

    def play_until(self, stopping):
        steps = [self.singles, self.batches] * 2
        steps += [self.cancel, self.deadline, self.fork, self.replace, self.promote]
        while not stopping.is_set():
            self._trimmed = self._rng.random() < 0.5
            spec = {"algorithm": self.case.algorithm, "seed": 7, **self.case.fields}
            self.both("PUT", "", spec | {"history": {"max_mb": 0.01 if self._trimmed else 256}})
            self.singles()
            for step in self._rng.choices(steps, k=_STEPS_PER_SESSION):
                if stopping.is_set():
                    break
                step()
                self.steps[step.__name__] += 1
            self.both("GET", "/model")
            self.both("GET", "/report")
            if not self._trimmed:  # where history is trimmed depends on timing
                self.both("GET", "/rounds?limit=10000")
            self.both("DELETE", "")

    def both(self, method, route, fields=None):
        route = self.name + route
        got, due = (_timeless(call(method, route, fields)) for call in (self.victim, self.twin))
        expect(got == due, f"{method} {route} {fields} gave\n{got}\nand on the twin\n{due}")
        return got

    def singles(self):
        for verb, fields in script(self.case, 4, next(self._numbers), late=False):
            self.both("POST", f"/{verb}", fields)

    def batches(self):
        """Feedback comes late and out of order, and some rounds stay open."""
        for route, fields in as_batches(script(self.case, 12, next(self._numbers))):
            self.both("POST", f"/{route}", fields)

    def cancel(self):
        self.both("DELETE", f"/rounds?id={self._open()['id']}")

    def deadline(self):
        """A round expires or gets its default. Nothing is compared until it has on both."""
        feedback = {"wait_seconds": _SHORT_WAIT}
        if self.case.verbs[1] == "reward":
            feedback["default_reward"] = self._rng.choice([None, 0])
        self.both("PATCH", "", {"feedback": feedback})
        self._open()
        time.sleep(_SHORT_WAIT + 0.01)
        self.both("PATCH", "", {"feedback": dict.fromkeys(feedback) | {"wait_seconds": _LONG_WAIT}})

    def fork(self):
        self.both("POST", "/fork", {"name": f"{self.name}.copy"})
        self.both("GET", ".copy/model")
        self.both("DELETE", ".copy")

    def replace(self):
        """Dropping the first round is a change that would show if it were made twice."""
        droppable = not self._trimmed and self.both("GET", "")["counter"]["rounds"] > 1
        self.both("POST", "/fork", {"replace": True, "drop": [1] if droppable else None})

    def promote(self):
        self.both("POST", "/fork", {"name": f"{self.name}.next", "follow": True})
        self.singles()
        self.both("POST", "/promote", {"session": f"{self.name}.next"})
        self.both("DELETE", ".next")

    def _open(self):
        asked, _ = self.case.example(self._rng)
        return self.both("POST", f"/{self.case.verbs[0]}", asked | {"id": next(self._numbers)})


def _timeless(value):
    if isinstance(value, dict):
        return {k: _timeless(v) for k, v in value.items() if not _BY_TIMING.fullmatch(k)}
    return list(map(_timeless, value)) if isinstance(value, list) else value
