"""`reward` and `activate`: gather a round's feedback, and learn from it once it is complete."""

from functools import partial
from typing import Any, NamedTuple

import orjson

from regretless.errors import IdReused, Invalid, show, show_all
from regretless.features.slots import slot_names
from regretless.features.values import describe, iso_time
from regretless.session.call import Answers, Call, Plan, unknown_round
from regretless.session.ranker import learning
from regretless.session.ranker.rankings import Held, OpenRanking, RankingSession


class _Step(NamedTuple):
    """Where one row leaves its round. If `complete`, the round is learned from at once."""

    opened: OpenRanking
    held: Held | None
    active: bool
    complete: bool


def check_reward(session: RankingSession, call: Call) -> Plan:
    steps: list[_Step] = []
    latest: dict[str, _Step] = {}
    told = zip(*map(call.batch.cells, ("rewards", "reward", "slot")), strict=True)
    for row, (rewards, reward, slot) in enumerate(told):
        opened = _open_round(session, call, row)
        before = latest.get(opened.id) or _Step(opened, opened.held, opened.active, False)
        given = _by_slot(session, opened, rewards, reward, slot, row)
        held = _merged(session, before, given, row)
        whole = rewards is not None or None not in held
        complete = before.complete or (whole and before.active and opened.default_reward is None)
        steps.append(_Step(opened, held, before.active, complete))
        latest[opened.id] = steps[-1]
    return Plan(partial(_carry_out, session, call, steps))


def check_activate(session: RankingSession, call: Call) -> Plan:
    steps = []
    for row in range(call.batch.count):
        opened = _open_round(session, call, row)
        whole = opened.held is not None and None not in opened.held
        steps.append(_Step(opened, opened.held, True, whole and opened.default_reward is None))
    return Plan(partial(_carry_out, session, call, steps))


def _open_round(session: RankingSession, call: Call, row: int) -> OpenRanking:
    round_id = call.ids[row] if call.ids else None
    if round_id is None:
        raise Invalid("id is missing; send the id that rank gave.", row=row)
    if (opened := session.open.get(round_id)) is None:
        raise unknown_round(round_id, "Send the id that rank gave.", row)
    return opened


def _by_slot(
    session: RankingSession, opened: OpenRanking, rewards: Any, reward: Any, slot: Any, row: int
) -> Held:
    """One row's fields as a reward, or None, for each slot."""
    count = len(opened.shown)
    if rewards is None:
        if reward is None:
            raise Invalid("reward is missing; send it, or rewards with one for each slot.", row=row)
        given: Held = [None] * count
        given[_position(opened, slot, row)] = learning.checked(session, reward, "reward", row)
        return given
    if reward is not None or slot is not None:
        raise Invalid("Send rewards, or else reward with its slot, but not both.", row=row)
    return learning.checked_rewards(session, rewards, count, row)


def _position(opened: OpenRanking, slot: Any, row: int) -> int:
    count = len(opened.shown)
    if slot is None or (type(slot) is int and 0 <= slot < count):
        return slot or 0
    names = slot_names(orjson.loads(opened.slots))
    if isinstance(slot, str) and slot in names:
        return names.index(slot)
    named = f", or one of {show_all(filter(None, names))}" if any(names) else ""
    raise Invalid(
        f"slot is {describe(slot)}; for the round {show(opened.id)} send a position from 0 to "
        f"{count - 1}{named}.",
        row=row,
    )


def _merged(session: RankingSession, before: _Step, given: Held, row: int) -> Held:
    if before.held is None:
        return given
    (low, high), held = session.reward_range, list(before.held)
    for slot, (old, new) in enumerate(zip(before.held, given, strict=True)):
        if new is None:
            continue
        if before.opened.summed:
            held[slot] = min(max((old or 0.0) + new, low), high)
        elif old is None and not before.complete:
            held[slot] = new
        elif old != new:
            raise IdReused(
                f"The round {show(before.opened.id)} already has its reward for slot {slot}. To "
                'add rewards up, set feedback.rewards to "sum".',
                row=row,
            )
    return held


def _carry_out(session: RankingSession, call: Call, steps: list[_Step]) -> Answers:
    """Row by row, so that a batch leaves the same sums as single calls would."""
    answers: Answers = {"status": [], "learn_at": []}
    with learning.Recorder(session, call.now) as recorder:
        for opened, held, active, complete in steps:
            if session.open.get(opened.id) is opened:  # or an earlier row has completed it
                if active != opened.active or (held != opened.held and not complete):
                    recorder.hold(opened, held, active)
                if complete:
                    recorder.settle(opened, held)
            answers["status"].append("learned" if complete else "held" if held else "open")
            waits = not complete and opened.teaches_at_deadline
            answers["learn_at"].append(iso_time(opened.deadline) if waits else None)
            if call.counters is not None:
                call.counters.append(session.counter())
    return answers
