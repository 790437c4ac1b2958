"""Sessions that draw one of their arms and learn from its reward."""

from contextlib import nullcontext, suppress
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import accumulate
from math import isclose
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from regretless.errors import IdReused, Invalid, InvalidConfig, UnknownRound, show
from regretless.features.batch import Batch, Column, cell
from regretless.features.config import Features
from regretless.features.erasing import Where
from regretless.features.offers import OfferReader, move_retired, retire
from regretless.features.reading import Reading
from regretless.features.space import Encoded, FeatureSpace
from regretless.features.values import (
    compact_json,
    describe,
    not_a_number,
    numbers_within,
    round_ids,
    times,
)
from regretless.features.vocabulary import Vocabulary
from regretless.features.windows import with_windows
from regretless.fields import Verb
from regretless.learners.auto.auto_bandit.learner import AutoBandit
from regretless.learners.auto.auto_bandit.personal import PersonalPolicy
from regretless.learners.base import Needs
from regretless.learners.kinds import Bandit, Caveat, Feedback
from regretless.learners.ranking import Entries
from regretless.limits import MAX_MAGNITUDE, UNLIMITED, Limits
from regretless.numerics.kernels import Floats, Ints
from regretless.numerics.rows import Rows
from regretless.reports.bandit import BanditReport, bandit_report
from regretless.reports.base import Document
from regretless.session.arms import Available, OpenPull, Rewarded, listed_arms, offered
from regretless.session.base import Outline
from regretless.session.call import (
    Answers,
    Call,
    Plan,
    among,
    as_batch,
    unknown_round,
    warnings_by_row,
)
from regretless.session.config import Config, distinct
from regretless.session.counter import Counter
from regretless.session.events import Event
from regretless.session.feedback import Holds, hold, interleaved, learn_or_hold
from regretless.session.pending import OpenRounds
from regretless.session.rewarded import RewardedSession, ids_or_new
from regretless.session.saved import Count, Saved, require
from regretless.session.units import Assignment, Units, day_of, erased_key, unit_key
from regretless.session.windowing import as_if_opened, windowed

Outcome = tuple[float, float | None]  # a reward, and what the best arm would have paid
_SECONDS_PER_CONTEXT = 1e-4
_Hashed = list[Entries | None]  # each row's context, for a learner that hashes them


class _Pulls(NamedTuple):
    """A checked `pull`. `drawn` holds the arms' indices where they come from the log."""

    call: Call
    ids: list[str]
    xs: list[bytes]
    encoded: Encoded | None
    hashed: _Hashed
    offers: list[tuple[Ints, Available]]
    drawn: list[int] | None


class BanditSession(RewardedSession):
    kind = "bandit"
    round_class = OpenPull
    learner: Bandit[Any]
    open: OpenRounds[OpenPull]
    reporter: BanditReport

    def __init__(self, config: Config, limits: Limits) -> None:
        self.arms = Vocabulary(config.arms or (), growing=True)
        self.retired: set[int] = set()
        self._reader = OfferReader(config.features)
        self.units = Units()
        super().__init__(config, limits, self.arms)

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.units.nbytes

    @property
    def _personal(self) -> PersonalPolicy:
        """Only of a learner that hashes contexts."""
        return cast(PersonalPolicy, self.learner.members["personal"])

    @property
    def reward_limits(self) -> tuple[float, float]:
        low, high = super().reward_limits
        return self.reporter.reward_limits if max(-low, high) >= MAX_MAGNITUDE else (low, high)

    def new_reporter(self, rounds_before: int) -> BanditReport:
        return bandit_report(self.learner, rounds_before)

    def report_options(self) -> dict[str, Any]:
        return {"names": self.arms.values, "retired": self.retired}

    def check(self, verb: str, call: Call) -> Plan:
        if verb != "pull":
            return self._check_reward(call)
        return self._check_sticky(call) if "unit" in call.batch.columns else self._check_pull(call)

    def check_logged(self, verb: str, call: Call) -> Plan:
        if verb == "pull":
            return self._check_pull(call, logged=True)
        if verb == "units":
            return Plan(partial(self._note_units, call.batch, call.now))
        if verb not in ("reward", "hold"):
            return super().check_logged(verb, call)
        if not call.accepted:
            self._checked_rewards(call.batch)  # a fork may have another range
        if verb == "hold":
            return Plan(partial(hold, self, call.batch, call.now))
        return self._check_learning(call)

    def replay(self, event: Event, limits: Limits = UNLIMITED) -> None:
        if event.verb != "arms":
            super().replay(event, limits)
            return
        add, retire = (event.batch.cells(field)[0] or [] for field in ("add", "retire"))
        self.change_arms(add, retire, event.time, limits)

    def cost(self, verb: str, batch: Batch) -> float:
        hashes = self.config.needs.hashes and ("x" in batch.columns or self._personal.has_learned)
        return super().cost(verb, batch) + hashes * batch.count * _SECONDS_PER_CONTEXT

    def note(self, caveat: Caveat) -> None:
        # As ints, because an IntFlag's own operators take a microsecond.
        if int(caveat) & ~int(self.learner.caveats):
            self.learner.caveats |= caveat

    # Arms

    def active_arms(self) -> Ints:
        arms = np.arange(len(self.arms))
        return np.delete(arms, list(self.retired)) if self.retired else arms

    def available(self, allowed: Ints) -> Available:
        """The shortest form of some arms."""
        count = len(self.arms)
        if len(allowed) == count:
            return count
        if len(allowed) <= max(count // 2, 8):
            return list(allowed.tolist())
        return {"first": count, "but": np.delete(np.arange(count), allowed).tolist()}

    def allowed_arms(self, arms: Any, row: int) -> Ints:
        """The indices of the arms that a pull's field `arms` allows."""
        if not isinstance(arms, list):
            raise Invalid(
                f"arms must be a list of the arms allowed, not {describe(arms)}.", row=row
            )
        chosen = {self.arms.arm(arm, "arms", row) for arm in arms} - self.retired
        if not chosen:
            raise Invalid("arms must allow at least one arm that is not retired.", row=row)
        return np.array(sorted(chosen), np.int64)

    def change_arms(self, add: list[Any], retire: list[Any], now: float, limits: Limits) -> None:
        adding = Vocabulary(distinct(tuple(add), "add", limits))
        retiring = {self.arms.arm(arm, "retire") for arm in retire}
        for arm in retire:
            if adding.find(arm) is not None:
                raise InvalidConfig(f"The arm {show(arm)} is in both add and retire; choose one.")
        new = [arm for arm in add if self.arms.find(arm) is None]
        retired = (self.retired | retiring) - {self.arms.find(arm) for arm in add}
        count = len(self.arms) + len(new)
        if len(retired) == count:
            raise InvalidConfig("retire would leave no arm to pull; keep or add at least one.")
        limits.enforce("max_arms", count, "Arms")
        shape = self.pipeline.shape()._replace(choices=count)
        self.pipeline.check_size(shape, limits)
        if not new and retired == self.retired:
            return
        for name in new:
            self.arms.add(name)
        self.retired = retired
        self.pipeline.reshape(shape)
        self.reporter.set_arms(count)
        self.note(Caveat.ARMS_CHANGED)
        self.log("arms", now, Batch(1, {"add": [add], "retire": [retire]}))

    def inherit(self, source: "BanditSession", limits: Limits) -> None:
        super().inherit(source, limits)
        now, arms = source.totals.learned_at, source.arms.values
        self.change_arms(arms[len(self.arms) :], [], now, limits)
        self.change_arms([], [arms[index] for index in sorted(source.retired)], now, limits)

    # Units

    def identified(self, verb: str, batch: Batch, now: float) -> Batch:
        if verb != "reward" or "unit" not in batch.columns:
            return batch
        ids = list(batch.cells("id"))
        for row, unit in enumerate(batch.cells("unit")):
            if ids[row] is None and type(unit) in (str, int):
                found = self.units.find(key := unit_key(str(unit)), day_of(now))
                # A pull made elsewhere gets an id that is the unit's own, so it can be retried.
                ids[row] = f"unit-{key:015x}" if found is None else found.id
        named = copy(batch)
        named.columns = batch.columns | {"id": ids}
        return named

    def too_late(self, verb: str, call: Call) -> dict[int, dict[str, Any]]:
        """A unit comes back long after its round, and the caller cannot know which have ended."""
        if verb != "reward" or "unit" not in call.batch.columns or call.ids is None:
            return {}
        names, late = round_ids(call.batch, call.limits, "unit"), {}
        for row, (name, arm) in enumerate(zip(names, call.batch.cells("arm"), strict=True)):
            if name is not None and arm is None and self.open.get(call.ids[row]) is None:
                found = self.units.find(unit_key(name), day_of(call.now))
                if found is not None and found.id == call.ids[row]:
                    drawn = self.arms.values[found.arm]
                    late[row] = {"arm": drawn, "status": "ignored", "learn_at": None}
        if late and None in (rewards := self._checked_rewards(call.batch)[0]):
            raise not_a_number("reward", None, rewards.index(None))
        return late

    def _check_sticky(self, call: Call) -> Plan:
        """Pulls of which some may repeat their unit's first."""
        batch, today = call.batch, day_of(call.now)
        names, offers = round_ids(batch, call.limits, "unit"), batch.cells("arms")
        fresh: list[int] = []
        drawing: dict[int, int] = {}  # the row that draws for each unit
        repeats: dict[int, int] = {}  # each row's unit
        assigned: dict[int, Assignment] = {}
        newcomers = 0
        for row, name in enumerate(names):
            if name is None:
                fresh.append(row)
            elif (key := unit_key(name)) in drawing:
                if offers[row] not in (None, offers[drawing[key]]):
                    detail = f"The unit {show(name)} comes twice with other arms; send it once."
                    raise Invalid(detail, row=row)
                repeats[row] = key
            elif (found := self.units.find(key, today)) and self._allows(found, offers[row], row):
                repeats[row], assigned[row] = key, found
            else:
                newcomers += found is None
                drawing[key] = row
                fresh.append(row)
        self._check_room_for_units(newcomers, call)
        counters: list[Counter] = []
        rest = call._replace(
            batch=batch.select(fresh) if repeats else copy(batch),
            ids=call.ids and [call.ids[row] for row in fresh],
            counters=None if call.counters is None else counters,
        )
        rest.batch.columns = rest.batch.columns | {"unit": [names[row] for row in fresh]}
        with among(fresh):
            pulling = self._check_pull(rest) if fresh else Plan(dict)

        def change() -> Answers:
            before = None if call.counters is None else self.counter()
            back = [repeats[row] for row in assigned]
            self._note_units(Batch(len(back), {"key": back, "day": [today] * len(back)}), call.now)
            drawn = pulling.change()
            if call.counters is not None and before is not None:
                after, opens = [before, *counters], (r not in repeats for r in range(batch.count))
                call.counters.extend(after[n] for n in accumulate(map(int, opens)))
            found = (assigned.get(r) or self.units.find(key, today) for r, key in repeats.items())
            again = list(filter(None, found))
            repeated: Answers = {
                "id": [one.id for one in again],
                "arm": [self.arms.values[one.arm] for one in again],
                "probability": [one.probability for one in again],
            }
            return interleaved(batch.count, (list(repeats), repeated), (fresh, drawn))

        return Plan(change, pulling.encoded)

    def _allows(self, assignment: Assignment, arms: Any, row: int) -> bool:
        if arms is None:
            return assignment.arm not in self.retired
        return assignment.arm in self.allowed_arms(arms, row)

    def _check_room_for_units(self, more: int, call: Call) -> None:
        if more:
            total = self.units.count(day_of(call.now)) + more
            call.limits.enforce("max_units", total, "Units", "Pull without a unit")

    def _note_units(self, batch: Batch, now: float) -> Answers:
        """Carry out a `units` event, and log the rows that changed anything."""
        changed = []
        rows = zip(*map(batch.cells, ("key", "day", "id", "arm", "probability")), strict=True)
        for row, (key, day, round_id, arm, probability) in enumerate(rows):
            if round_id is not None:
                index = self.arms.arm(arm, "arm")
                self.units.assign(key, Assignment(round_id, index, probability), day)
            if round_id is not None or self.units.visit(key, day):
                changed.append(row)
        if changed:
            self.log("units", now, batch.select(changed))
        return {}

    # Pulls

    @windowed
    def _check_pull(self, call: Call, *, logged: bool = False) -> Plan:
        """A `logged` batch also says which arm was drawn and with what probability.

        A fork adds a column to pulls that its learner would have drawn with other probabilities:
        `elsewhere` if another policy drew them, and `corrected` if its own did before a correction.
        Either way they are evidence about the arms, by the `chances` that were logged with them.
        """
        batch, count, limits = call.batch, call.batch.count, call.limits
        self.open.check_room(count, 0, limits)
        drawn = None
        if logged:
            drawn = [self.arms.arm(arm, "arm", row) for row, arm in enumerate(batch.cells("arm"))]
        else:
            chances = count * len(self.arms)
            limits.enforce("max_batch_values", chances, "Pulls times arms", "Send smaller batches")
        ids = ids_or_new(call)
        self.open.check_unused(ids)
        active = self.active_arms()
        everything = active, self.available(active)
        offers = [
            everything if arms is None else self._offer(arms, row)
            for row, arms in enumerate(batch.cells("arms"))
        ]
        encoded, hashed = self._read_contexts(batch, limits), self._hash_contexts(batch, limits)
        # As logged, where a list's 1 becomes 1.0, so that a replay opens the very same pulls.
        contexts = batch.cells("x") if encoded is None else encoded.given
        xs = [compact_json(cell(contexts, row)) for row in range(count)]
        texts = *ids, *xs, *filter(None, batch.cells("unit"))
        tickets = count * self.reporter.ticket_bytes
        listed = sum(listed_arms(available) for _, available in offers)
        self.open.check_room(count, sum(map(len, texts)) + 8 * listed + tickets, limits)
        pulls = _Pulls(call, ids, xs, encoded, hashed, offers, drawn)
        return Plan(partial(self._pull, pulls), encoded)

    def _offer(self, arms: Any, row: int) -> tuple[Ints, Available]:
        allowed = self.allowed_arms(arms, row)
        return allowed, self.available(allowed)

    def _pull(self, pulls: _Pulls) -> Answers:
        call, ids, xs, encoded, hashed, offers, drawn = pulls
        learner, terms, batch, now = self.learner, self.terms, call.batch, call.now
        arms, probabilities = [], [] if drawn is None else batch.cells("probability")
        reporter, kept = self.reporter, list(batch.cells("chances"))
        units = batch.cells("unit")
        elsewhere = "elsewhere" in batch.columns
        if elsewhere or "corrected" in batch.columns:
            self.note(Caveat.ELSEWHERE)
        deadline, summed = now + terms.wait_seconds, terms.rewards == "sum"
        active = len(self.arms) - len(self.retired)
        chances: Floats | None
        for row in self.each_row(call):
            allowed, available = offers[row]
            x = self._context(encoded, row)
            if drawn is None:
                chances = self._chances(x, hashed[row], allowed)
                distribution = chances.tolist()
                position = self.sampler.choose(distribution)
                arm = int(allowed[position])
                probabilities.append(distribution[position])
            else:
                arm = drawn[row]
                self.sampler.skip(1)
                chances = None
                if kept[row] is None and reporter.needs_distribution and not elsewhere:
                    chances = self._restated(batch, allowed, arm, probabilities[row])
            arms.append(self.arms.values[arm])
            if len(allowed) < active:
                self.note(Caveat.RESTRICTED)
            if len(self.open):
                self.note(Caveat.LATE)
            learner.issue(arm, x)
            served = arm, probabilities[row], available
            chance = None if elsewhere else probabilities[row]
            comparable = hashed[row] is not None and len(allowed) == active
            ticket = reporter.pulled(arm, chance, allowed, chances, comparable=comparable)
            if kept[row] is not None:
                ticket = reporter.with_chances(arm, ticket, kept[row])
            elif chances is not None:
                kept[row] = reporter.chances(ticket)
            waits = terms.default_reward, summed
            opened = OpenPull(ids[row], now, deadline, xs[row], *served, *waits, ticket=ticket)
            if units[row] is not None:
                opened.unit, drawn_for = units[row], Assignment(ids[row], arm, probabilities[row])
                self.units.assign(unit_key(units[row]), drawn_for, day_of(now))
            self.open.add(opened)

        answers: Answers = {"id": ids, "arm": arms, "probability": probabilities}
        columns: dict[str, Column] = batch.columns | answers
        if encoded is not None:
            columns["x"] = encoded.given
        if any(kept):
            columns["chances"] = kept
        self.log("pull", now, Batch(len(ids), columns))
        return answers | warnings_by_row(len(ids), encoded.warnings if encoded else {})

    def _restated(self, batch: Batch, allowed: Ints, arm: int, probability: float) -> Floats | None:
        """The distribution of a pull that was logged without `chances`, as in formats 1 and 2."""
        # `auto_bandit` drew those by another rule, which it cannot state again.
        if "corrected" not in batch.columns and self.config.algorithm != "auto_bandit":
            chances = self.learner.distribution(None, allowed)
            if isclose(chances[allowed == arm].sum(), probability):
                return chances
        return np.where(allowed == arm, probability, 1 - probability) if len(allowed) == 2 else None

    def _read_contexts(self, batch: Batch, limits: Limits) -> Encoded | None:
        """A contextual bandit's features. A plain one only logs them, once they are found valid."""
        if self.config.needs.hashes:
            return None
        if self.config.needs.reads != "nothing":
            encoded = self.space.encode(batch, "x", limits)
            self.pipeline.check_growth(encoded, limits)
            return encoded
        if "x" in batch.columns and limits is not UNLIMITED:
            for row, x in enumerate(batch.cells("x")):
                if x is not None:
                    with among([row]):
                        unfixed = FeatureSpace(Features(), Needs(), self.arms)
                        unfixed.encode(Batch(1, {"x": [x]}), "x", limits, extend=False)
        return None

    def _hash_contexts(self, batch: Batch, limits: Limits) -> _Hashed:
        hashed: _Hashed = [None] * batch.count
        xs, values = batch.cells("x") if self.config.needs.hashes else [], 0
        if xs and self.windows.each:
            xs = with_windows(xs, batch.cells("windows"))
        for row, x in enumerate(xs):
            # Format 1 logged any x unread.
            with suppress(Invalid) if limits is UNLIMITED else nullcontext():
                if x is not None and len(entries := self._reader.context(x, row)):
                    move_retired(entries, self.space.retired)
                    hashed[row], values = entries, values + entries.nbytes // 8
            limits.enforce("max_batch_values", values, "Numbers in x", "Send smaller batches")
        return hashed

    def _chances(self, x: Rows | None, hashed: Entries | None, allowed: Ints) -> Floats:
        if hashed is not None and self._personal.active:
            return self._personal.distribution(hashed, allowed)
        return self.learner.distribution(x, allowed)

    def _context(self, encoded: Encoded | None, row: int) -> Rows | None:
        if encoded is None:
            return None
        self.pipeline.widen(encoded, row)
        return encoded.rows.between(row, row + 1)

    def distribution(self, x: Any, allowed: Ints, limits: Limits) -> Floats:
        """The chance that a pull would now give each arm. It adopts the names that `x` brings."""
        encoded = self._read_contexts(batch := Batch(1, {"x": [x]}), limits)
        (hashed,) = self._hash_contexts(batch, limits)
        self.pipeline.adopt(encoded)
        chances = np.zeros(len(self.arms))
        chances[allowed] = self._chances(self._context(encoded, 0), hashed, allowed)
        return chances

    def importance(self, event: Event, limits: Limits) -> list[float]:
        batch = as_if_opened(self, event.batch, event.time, limits)
        rows, weights = map(batch.cells, ("x", "arms", "arm", "probability")), []
        for row, (x, arms, arm, probability) in enumerate(zip(*rows, strict=True)):
            allowed = self.active_arms() if arms is None else self.allowed_arms(arms, row)
            chance = self.distribution(x, allowed, limits)[self.arms.arm(arm, "arm", row)]
            weights.append(float(chance) / probability)
        return weights

    # Rewards

    def _check_reward(self, call: Call) -> Plan:
        """Each row settles a pull, is held until its deadline, or tells of one made elsewhere."""
        batch = call.batch
        rewards, bests = self._checked_rewards(batch)
        chances = numbers_within(batch, "probability", 0, 1, "send the chance that the arm had")
        moments, arms, xs = times(batch), batch.cells("arm"), batch.cells("x")
        late = self.open.settled_by(call)
        units = self._units_elsewhere(call, late)
        learned: list[Rewarded] = []
        holds = Holds(rounds={}, feedback={}, answers={"arm": []})
        for row, round_id in enumerate(call.ids or [None] * batch.count):
            outcome = rewards[row], bests[row]
            if outcome[0] is None:
                raise not_a_number("reward", None, row)
            if (opened := late.get(row)) is None:
                arm = self._arm_pulled_elsewhere(round_id, arms[row], chances[row], row)
                opened_at = call.now if (moment := moments[row]) is None else moment
                pulled = round_id, opened_at, xs[row], None, arm, chances[row]
                learned.append(Rewarded(*pulled, *outcome, "elsewhere", units[row]))
                continue
            self._check_agrees(opened, arms[row], xs[row], outcome, row)
            if opened.default_reward is None:
                learned.append(self._settled(opened, outcome, "reward"))
                continue
            holds.rounds[row] = opened
            holds.answers["arm"].append(self.arms.values[opened.arm])
            if (held := holds.feedback.get(opened.id, opened.held)) is None:
                holds.feedback[opened.id] = outcome
            elif opened.summed:  # the latest best reward stands for the whole round
                best = held[1] if outcome[1] is None else outcome[1]
                holds.feedback[opened.id] = self.summed(held[0], outcome[0]), best

        def check_learning(rest: Call) -> Plan:
            rounds = _as_batch(learned)
            if not late and "x" in batch.columns:
                # A matrix knows its width; its rows do not.
                rounds.columns["x"] = batch.columns["x"]
            return self._check_learning(rest._replace(batch=rounds))

        return learn_or_hold(self, call, holds, check_learning)

    def _units_elsewhere(self, call: Call, late: dict[int, OpenPull]) -> list[str | None]:
        """Each row's unit. Those of pulls made elsewhere must not have had a round."""
        names, arms = round_ids(call.batch, call.limits, "unit"), call.batch.cells("arm")
        seen: set[int] = set()
        for row, name in enumerate(names):
            if name is not None and row in late and late[row].unit not in (None, name):
                detail = f"The round {show(late[row].id)} is not that of the unit {show(name)}."
                raise IdReused(detail, row=row)
            if name is None or row in late or call.ids is None:
                continue
            found = self.units.find(key := unit_key(name), day_of(call.now))
            if arms[row] is None:
                fault = "has no open round" if found else "has not pulled in the last 30 days"
                raise UnknownRound(
                    f"The unit {show(name)} {fault}. For a pull made elsewhere, send its arm.",
                    row=row,
                )
            if key in seen or (found and found.arm not in self.retired):
                raise IdReused(
                    f"The unit {show(name)} has had its round, and counts once. Send one row for "
                    "each unit, with the sum of its rewards.",
                    row=row,
                )
            seen.add(key)
        self._check_room_for_units(len(seen), call)
        return names

    def _checked_rewards(self, batch: Batch) -> tuple[list[Any], list[Any]]:
        """Each row's reward and best reward, or None."""
        low, high = self.reward_range
        advice = "params.reward_range sets what is allowed"
        return (
            numbers_within(batch, "reward", low, high, advice),
            numbers_within(batch, "best_reward", low, high, advice),
        )

    def _arm_pulled_elsewhere(
        self, round_id: str | None, arm: Any, probability: float | None, row: int
    ) -> Any:
        if arm is None and round_id is not None:
            raise unknown_round(round_id, "For a pull made elsewhere, send its arm.", row)
        if arm is None:
            raise Invalid(
                "id is missing; send the pull's id, or the arm of one made elsewhere.", row=row
            )
        if probability == 0:
            raise Invalid(
                "probability is 0, yet the arm was pulled; send its true chance.", row=row
            )
        return self.arms.values[self.arms.arm(arm, "arm", row)]

    def _check_agrees(self, opened: OpenPull, arm: Any, x: Any, outcome: Outcome, row: int) -> None:
        if arm is not None and self.arms.arm(arm, "arm", row) != opened.arm:
            drawn = show(self.arms.values[opened.arm])
            raise IdReused(
                f"arm is {show(arm)}, but the round {show(opened.id)} drew {drawn}.", row=row
            )
        if x is not None:
            self.check_same_features(opened, x, row)
        if opened.held not in (None, outcome) and not opened.summed:
            raise IdReused(f"The round {show(opened.id)} already holds another reward.", row=row)

    def _settled(
        self, opened: OpenPull, outcome: Outcome, source: Literal["reward", "default"]
    ) -> Rewarded:
        pulled = opened.available, self.arms.values[opened.arm], opened.probability
        opening = opened.id, opened.opened_at, opened.features()
        return Rewarded(*opening, *pulled, *outcome, source, opened.unit)

    @windowed
    def _check_learning(self, call: Call) -> Plan:
        """For rows of `Rewarded`. One whose pull is not open here counts as made elsewhere."""
        encoded = self._read_contexts(call.batch, call.limits)
        hashed = self._hash_contexts(call.batch, call.limits)
        return Plan(partial(self._learn, call, encoded, hashed), encoded)

    def _learn(self, call: Call, encoded: Encoded | None, hashed: _Hashed) -> Answers:
        batch = call.batch
        rounds = list(map(Rewarded._make, zip(*map(batch.cells, Rewarded._fields), strict=True)))
        for start, stop in self.learning_runs(batch.count, call.now, counters=call.counters):
            for row in range(start, stop):
                done = rounds[row]
                opened = self.open.get(done.id)
                if opened is None:
                    self.note(Caveat.ELSEWHERE)
                else:
                    self.open.close(opened)
                if done.source == "default":
                    self.note(Caveat.DEFAULTED)
                arm, x = self.arms.arm(done.arm, "arm", row), self._context(encoded, row)
                outcome = done.reward, x, done.probability, done.best_reward
                orphan = opened is None and done.source != "elsewhere"
                self.learner.learn(feedback := Feedback(arm, *outcome, opened is None, orphan))
                if (context := hashed[row]) is not None:
                    cast(AutoBandit, self.learner).learn_context(context, feedback)
                if done.source == "elsewhere" and done.unit is not None and done.id is not None:
                    assignment = Assignment(done.id, arm, done.probability or 1.0)
                    self.units.assign(unit_key(done.unit), assignment, day_of(call.now))
                self.totals.reward += done.reward
                ticket = b"" if opened is None else opened.ticket
                self.reporter.rewarded(feedback, ticket)
        if encoded is not None:
            batch = Batch(batch.count, batch.columns | {"x": encoded.given})
        self.log("reward", call.now, batch, learned=batch.count)
        return {"arm": [done.arm for done in rounds]}

    def learn_at_deadline(self, due: list[OpenPull], now: float) -> None:
        rounds = [
            self._settled(opened, opened.held, "reward")
            if opened.held
            else self._settled(opened, (opened.default_reward or 0.0, None), "default")
            for opened in due
        ]
        call = Call(_as_batch(rounds), None, now, UNLIMITED)
        self.apply(self._check_learning(call))

    def unanswered(self, closed: list[OpenPull]) -> None:
        self.note(Caveat.UNANSWERED)
        for opened in closed:
            self.reporter.abandoned(opened.arm, opened.ticket)

    # Reading

    def opened_with(self, opened: OpenPull) -> dict[str, Any]:
        drawn = {"arm": self.arms.values[opened.arm], "probability": opened.probability}
        return super().opened_with(opened) | drawn

    def opened_by(self, opened: OpenPull) -> tuple[str, dict[str, Any]]:
        said = self.opened_with(opened) | {"unit": opened.unit}
        if not isinstance(opened.available, int):
            said["arms"] = [self.arms.values[index] for index in offered(opened.available)]
        return "pull", {field: value for field, value in said.items() if value is not None}

    def listed_open(self, opened: OpenPull) -> dict[str, Any]:
        own = {"reward": opened.held and opened.held[0], "unit": opened.unit}
        return super().listed_open(opened) | own

    def report(self, window: int, threshold: float | None, limits: Limits) -> Document:
        return super().report(window, threshold, limits) | {"units": len(self.units)}

    def usage(self) -> list[tuple[str, int, str, str]]:
        return [
            ("max_arms", len(self.arms), "arms", "Start a new session"),
            ("max_units", len(self.units), "units", "Pull without a unit"),
        ]

    def describe(self) -> dict[str, Any]:
        arms = self.arms.values
        return super().describe() | {
            "arms": [arm for index, arm in enumerate(arms) if index not in self.retired],
            "retired_arms": [arms[index] for index in sorted(self.retired)],
        }

    def model(self) -> dict[str, Any]:
        table = self.learner.arm_table()
        arms = [
            {"arm": arm, **{key: column[index] for key, column in table.items()}}
            | {"retired": index in self.retired}
            for index, arm in enumerate(self.arms.values)
        ]
        return super().model() | {"arms": arms}

    def reading(self, verb: Verb, limits: Limits) -> Reading:
        return replace(super().reading(verb, limits), arms=self.arms.values)

    def outline(self) -> Outline:
        arms, retired = Vocabulary(self.arms.values), frozenset(self.retired)
        return super().outline()._replace(arms=arms, retired=retired)

    @classmethod
    def listed_fields(cls, config: Config) -> list[str]:
        return ["x", "arms", "arm", "probability", "reward", "best_reward", "source", "unit"]

    @classmethod
    def listed(cls, config: Config, outline: Outline, batch: Batch) -> Answers:
        names = outline.arms.values
        arms = [
            None if some is None or type(some) is int else [names[i] for i in offered(some)]
            for some in batch.cells("available")
        ]
        return super().listed(config, outline, batch) | {"arms": arms}

    def forget(self, where: Where) -> bool:
        had_unit = (key := erased_key(where)) is not None and self.units.remove(key)
        personal = self.config.needs.hashes and self._personal.has_learned
        retired = personal and retire(self._reader, where, self.space.retired)
        return super().forget(where) or retired or had_unit

    # Saving

    def dump(self, saved: Saved) -> None:
        super().dump(saved)
        saved.values |= {"retired": sorted(self.retired), "caveats": int(self.learner.caveats)}
        saved.put_arrays("units", self.units.dump())

    def restore(self, saved: Saved, limits: Limits) -> None:
        caveats = saved.take("caveats", Count)
        require(caveats <= sum(Caveat), "unknown caveats")
        self.note(Caveat(caveats))
        self.retired = set(saved.take("retired", list[Count]))
        self.units.restore(saved.take_arrays("units"))
        super().restore(saved, limits)

    def verify(self, limits: Limits) -> None:
        count, (low, high) = len(self.arms), self.reward_range
        limits.enforce("max_arms", count, "Arms")
        limits.enforce("max_units", len(self.units), "Units")
        self.units.verify(count)
        require(bool not in map(type, self.arms.values), "an arm is a boolean")
        require(not self.retired or self.retired < set(range(count)), "bad retired")
        pulled = sum(self.learner.arm_table()["pulls"])
        require(pulled == self.totals.rounds, "the arms' pulls are not the rounds")
        self.check_terms(self.terms)
        for opened in self.open:
            outcomes = (opened.default_reward, *(opened.held or ()))
            require(all(low <= r <= high for r in outcomes if r is not None), "a reward is too far")
            waits = opened.held is not None or opened.summed
            require(opened.default_reward is not None or not waits, "a reward is held idly")
            available = opened.available
            require(not isinstance(available, dict) or available["first"] <= count, "too many arms")
            arms = offered(available)
            require(opened.arm in arms and arms[-1] < count, "an arm was not on offer")
            require(list(arms) == sorted(set(arms)), "arms are offered twice")
            encoded = self._read_contexts(Batch(1, {"x": [opened.features()]}), limits)
            require(not (encoded and encoded.widths), "an open round has unknown features")

    def sample_opening(self, x: Any) -> tuple[Verb, dict[str, Any]]:
        return "pull", {"x": x}

    def sample_feedback(self, opened: OpenPull, x: Any, magnitude: float) -> dict[str, Any]:
        require(0 < opened.probability <= 1, "a pull has an impossible probability")
        reward, best = opened.held or (self.reward_range[magnitude > 0], None)
        return {"reward": reward, "best_reward": best}


def _as_batch(rounds: list[Rewarded]) -> Batch:
    batch = as_batch(Rewarded._fields, rounds)
    if not any(one.unit for one in rounds):
        del batch.columns["unit"]
    return batch
