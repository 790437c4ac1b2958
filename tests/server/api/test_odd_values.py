"""Odd strings, numbers and nestings, in every place of every call, are served or refused.

A valid body is changed in one place, so that most of what is sent gets past the first check.
"""

import json
import random
from collections import Counter
from copy import deepcopy
from functools import reduce
from itertools import count
from operator import getitem

import pytest

from tests.support.cases import CASES, each_case
from tests.support.inprocess import Handle

STRINGS = [
    *("", " ", "\0", "\n", "_", ".", "a.b", "=", "#", "%2F", "../", '"', "\\", "{}", "null"),
    *("0", "-0", "007", "1e999", "nan", "inf", "1_000", "²", "٣", "9" * 400, "x" * 300),
    *("é", "e\u0301", "\U0001f600", "\u202e", "\ud800", "\ufeff"),
    *("2024-02-29", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2024-13-45"),
]
NUMBERS = [
    *(0, -0.0, 1, -1, 2, 0.5, 5e-324, 1e-300, 1e-30, 1e30, -1e30, 1e31, 1.7e308, -1.7e308),
    *(2**31, 2**53 + 1, 2**63, -(2**63), 2**64 - 1, 10**30, float("nan"), float("inf")),
]
SCALARS = [*STRINGS, *NUMBERS, True, False, None]
ROLES = {"text": ["note"], "time": ["at"], "categories": ["shop"], "ignore": ["n1"]}
MORE = {"note": "free gift", "at": "2024-05-01", "shop": 7, "user": {"seen": ["a"], "taste": [1]}}
DEFAULTS = [case for case in CASES if case.algorithm.startswith("auto_")]
OPTIMISER = [case for case in CASES if case.title == "descent-linear"]


def odd(rng, like=None):
    """Mostly of the type of `like`, which is the likeliest to be accepted."""
    draw = rng.random()
    if draw < 0.5 and type(like) in (str, int, float):
        return rng.choice(STRINGS if type(like) is str else NUMBERS)
    if draw < 0.7:
        return rng.choice(SCALARS)
    inner = [odd(rng) for _ in range(rng.randrange(3))]
    return inner if draw < 0.85 else {rng.choice(STRINGS): value for value in inner}


def places(value, path=()):
    members = enumerate(value) if isinstance(value, list) else ()
    for key, member in value.items() if isinstance(value, dict) else members:
        yield (*path, key)
        yield from places(member, (*path, key))


def changed(body, rng):
    """A copy with one value replaced, perhaps by another of its own, or one member renamed or
    added."""
    holder = body = json.loads(json.dumps(body))
    if not body:
        return body
    (*path, last), other = rng.choices(list(places(body)), k=2)
    for key in path:
        holder = holder[key]
    draw = rng.random() if path else 1
    if draw < 0.3 and isinstance(holder, dict):
        holder[rng.choice(STRINGS)] = holder.pop(last) if draw < 0.1 else odd(rng)
    elif rng.random() < 0.15:
        holder[last] = deepcopy(reduce(getitem, other, body))
    else:
        holder[last] = odd(rng, holder[last])
    return body


class Caller:
    def __init__(self, app, case, seed):
        self.app, self.case, self.rng = app, case, random.Random(f"{case.title} {seed}")
        self.seed = seed
        self.sent, self.accepted, self.failures = Counter(), Counter(), []
        self.names = (f"s{seed}-{number}" for number in count())

    def send(self, session, method, route, body, *, oddly=True):
        text = json.dumps(changed(body, self.rng) if oddly else body)
        headers = {"content-type": "application/json"}
        reply = session.request(method, route, content=text, headers=headers)
        if reply.status_code >= 500:
            self.failures.append((method, route, text, reply.text))
        if oddly:
            self.sent[route] += 1
            self.accepted[route] += reply.is_success
        return reply

    def session(self):
        """Every other one has an odd setting, if that is accepted."""
        case, session = self.case, Handle(self.app, next(self.names))
        roles = {"features": ROLES} if case in DEFAULTS and not case.bandit else {}
        plain = case.create(self.app, next(self.names), **roles)
        settings = ("algorithm", "params", "labels", "arms", "features", "feedback", "seed")
        spec = {key: value for key, value in plain.get().items() if key in settings}
        accepted = self.send(session, "PUT", "", spec).is_success
        return session if accepted and self.seed % 2 else plain

    def play_round(self, session):
        (opening, settling), rng = self.case.verbs, self.rng
        asked, told = self.case.example(rng)
        named, form = {"id": next(self.names)}, rng.choice(["", "/batch"])
        if self.case in DEFAULTS:
            asked["x"] = asked.get("x", {}) | MORE
        if self.case.bandit:
            asked = {"x": MORE, "arms": ["a", 3]} | asked
            elsewhere = {"arm": "a", "probability": 0.5, "time": "2024-05-01T12:00:00Z"}
            self.send(session, "POST", settling, told | elsewhere | {"x": asked["x"]})
        elif not self.case.ranker:
            self.send(session, "POST", settling, asked | told | rng.choice([{}, {}, {"weight": 2}]))
            asked |= {"explain": True} if asked and rng.random() < 0.3 else {}
        odd_verb = rng.choice([opening, opening, settling])
        for verb, fields in ((opening, asked | named), (settling, told | named)):
            body = {key: [value] for key, value in fields.items()} if form else fields
            self.send(session, "POST", verb + form, body, oddly=verb == odd_verb)
        if self.case.ranker:
            shown = [one["id"] for one in asked["candidates"][: len(told["rewards"])]]
            logged = {"ranking": shown, "probabilities": [0.5] * len(shown), "time": 1.7e9}
            self.send(session, "POST", settling, asked | told | logged)
            self.play_personalizer(session, asked)

    def play_personalizer(self, session, asked):
        actions = [{"id": one["id"], "features": [one["x"]]} for one in asked["candidates"]]
        body = {"actions": actions, "contextFeatures": [asked["x"]], "eventId": next(self.names)}
        slots = [{"id": "top", "baselineAction": actions[0]["id"], "features": [{"wide": 1}]}]
        self.send(session, "POST", "personalizer/v1.0/rank", body | {"excludedActions": ["a"]})
        self.send(session, "POST", "personalizer/v1.1/multislot/rank", body | {"slots": slots})

    def manage(self, session):
        correction = {"relabel_rounds": {"1": 1}, "drop": [2], "drop_between": [0, "2020-01-01"]}
        calls = [
            ("PATCH", "", {"feedback": {"wait_seconds": 60}, "history": {"max_mb": 8}}),
            ("POST", "fork", {"at_round": 2, "drop_ids": ["a"], "seed": 1}),
            ("POST", "fork", correction),
            ("POST", "erase", {"where": {"colour": "red", "shop": 8}}),
            ("POST", "audit", {"from_round": 1, "to_round": 3}),
        ]
        if self.case.bandit:
            calls.append(("PATCH", "arms", {"add": ["new"], "retire": ["b"]}))
            calls.append(("POST", "evaluate", {"policy": {"type": "arm", "arm": "a"}}))
        if self.case.ranker:
            calls.append(("POST", "evaluate", {"policy": {"type": "uniform"}}))
        for call in calls:
            self.send(session, *call)

    def read_back(self, session):
        """What was accepted can be shown, replayed and moved."""
        self.app.forget_memory()
        for route in ("", "report", "model", "curve", "rounds", "export"):
            reply = session.request("GET", route)
            assert reply.is_success, (route, reply.text)
        self.app.ok(
            "POST", "/v1/sessions/import", params={"name": next(self.names)}, json=reply.json()
        )


def assert_served_or_refused(app, case, sessions, rounds):
    sent, accepted = Counter(), Counter()
    for seed in range(sessions):
        caller = Caller(app, case, seed)
        session = caller.session()
        for _ in range(rounds):
            caller.play_round(session)
        for _ in range(rounds // 10):
            caller.manage(session)
        assert not caller.failures
        caller.read_back(session)
        sent, accepted = sent + caller.sent, accepted + caller.accepted
    assert accepted.total() >= sent.total() / (4 if case in DEFAULTS else 20)


@each_case(DEFAULTS + OPTIMISER)
def test_every_kind_of_session(app, case):
    assert_served_or_refused(app, case, sessions=1, rounds=30)


@pytest.mark.slow
@each_case()
def test_every_algorithm(app, case):
    assert_served_or_refused(app, case, sessions=6, rounds=30)
