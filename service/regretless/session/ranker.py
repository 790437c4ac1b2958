"""Sessions that fill slots with candidates and learn from their rewards.

| event  | columns                                                                    |
| ------ | -------------------------------------------------------------------------- |
| rank   | id, x?, candidates, slots?, defer?, shown, probabilities                   |
| hold   | id, rewards, active: all that an open round has been told so far           |
| reward | id, opened_at, x, candidates, slots, shown, probabilities, rewards, source |
"""

from collections.abc import Sequence
from functools import partial
from itertools import groupby, starmap
from math import isclose
from operator import truediv
from typing import Any, NamedTuple

import orjson

from regretless.errors import IdReused, Invalid, WrongVerb, show, show_all
from regretless.features.batch import Batch, Column, cell
from regretless.features.erasing import Where
from regretless.features.logged_rankings import positions, ranked_ids, stated_probabilities
from regretless.features.offers import OfferReader, move_retired, retire
from regretless.features.slots import MOST_SLOTS, Layout, read_layout, slot_names
from regretless.features.values import (
    compact_json,
    describe,
    flags,
    is_number,
    iso_time,
    not_a_number,
    times,
    to_json,
)
from regretless.features.windows import Reader, with_windows
from regretless.fields import Verb
from regretless.learners.ranking import Offer, Ranker
from regretless.limits import UNLIMITED, Limits
from regretless.reports.rewards import RewardReport
from regretless.session.base import Outline
from regretless.session.call import Answers, Call, Plan, as_batch, unknown_round
from regretless.session.config import Config
from regretless.session.events import Event
from regretless.session.pending import OpenRounds
from regretless.session.rankings import BYTES_PER_SLOT, Held, OpenRanking, Ranked
from regretless.session.rewarded import RewardedSession, ids_or_new
from regretless.session.saved import require
from regretless.session.windowing import as_if_opened, windowed, windowed_prediction

ASKED = ("x", "candidates", "slots")
_ELSEWHERE = (*ASKED, "ranking", "probabilities", "time")  # only such a ranking's reward has these
_Texts = tuple[bytes, ...]  # those three fields as JSON
_Change = Ranked | tuple[Any, ...]  # a row of a `reward` or a `hold` event
_BYTES_PER_FEATURE = 5  # in JSON; on the low side, as a number makes three terms
_SECONDS_PER_FEATURE = 1e-6
_SECONDS_PER_CHANCE = 1e-7  # of a candidate in a slot


class Request(NamedTuple):
    """One round's `x`, `candidates` and `slots`, checked and read."""

    offer: Offer
    layout: Layout


class _Step(NamedTuple):
    """Where one row leaves its round. If `complete`, the round is learned from at once."""

    opened: OpenRanking
    held: Held | None
    active: bool
    complete: bool


class _Shown(NamedTuple):
    """A checked round that was played elsewhere."""

    done: Ranked
    request: Request


class RankerSession(RewardedSession):
    kind = "ranker"
    round_class = OpenRanking
    learner: Ranker[Any]
    open: OpenRounds[OpenRanking]
    reporter: RewardReport

    def __init__(self, config: Config, limits: Limits) -> None:
        self._reader = OfferReader(config.features)
        super().__init__(config, limits)

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._reader.nbytes

    def new_reporter(self, rounds_before: int) -> RewardReport:
        return RewardReport(rounds_before, None, self.learner.most_uniform_weight)

    def check(self, verb: str, call: Call) -> Plan:
        checks = {
            "predict": self._check_predict,
            "rank": self._check_rank,
            "reward": self._check_reward,
            "activate": self._check_activate,
        }
        return checks[verb](call)

    def check_logged(self, verb: str, call: Call) -> Plan:
        checks = {
            "rank": self._check_rank,
            "reward": self._check_logged_rewards,
            "hold": self._check_logged_holds,
        }
        if verb not in checks:
            raise ValueError(f"the log holds an event of the unknown kind {verb!r}")
        return checks[verb](call)

    def cost(self, verb: str, batch: Batch) -> float:
        rows = zip(*map(batch.cells, ASKED), strict=True) if "candidates" in batch.columns else ()
        return super().cost(verb, batch) + sum(starmap(self._ranking_cost, rows))

    def _ranking_cost(self, x: Any, candidates: Any, slots: Any) -> float:
        """Of one unchecked row, whose features are counted by the length of their JSON."""
        if type(candidates) is not list or not candidates:
            return 0.0
        listed = slots[:MOST_SLOTS] if type(slots) is list else []
        places = min(max(slots, 1), MOST_SLOTS) if type(slots) is int else len(listed) or 1
        context, offered, *of_slots = (
            len(to_json(part)) / _BYTES_PER_FEATURE for part in (x, candidates, *listed)
        )
        each = self.learner.seconds_to_score(context, of_slots, offered / len(candidates))
        reading = _SECONDS_PER_FEATURE * (context + offered + sum(of_slots))
        return reading + len(candidates) * (each + places * _SECONDS_PER_CHANCE)

    def settling_cost(self, opened: OpenRanking) -> float:
        """Each slot is learned from in turn, with the whole context."""
        context, offered = (
            len(part) / _BYTES_PER_FEATURE for part in (opened.x, opened.candidates)
        )
        each = self.learner.seconds_to_score(context, [], context + offered)
        reading = _SECONDS_PER_FEATURE * opened.nbytes / _BYTES_PER_FEATURE
        reading += self.embedding_cost(1 + opened.candidates.count(b'"id"'), opened.nbytes)
        return reading + len(opened.shown) * each

    def reply_values(self, verb: str, call: Call) -> int:
        return super().reply_values(verb, call) + 2 * _candidates(call.batch)

    def change_arms(self, add: list[Any], retire: list[Any], now: float, limits: Limits) -> None:
        raise WrongVerb("A ranker has no arms to change; send the candidates with each rank.")

    # Ranking

    def read(self, x: Any, candidates: Any, slots: Any, row: int, limits: Limits) -> Request:
        """Raises `Invalid`, with this `row`, if they are not valid."""
        read = self._reader.candidates(candidates, row, limits)
        layout = read_layout(slots, read.ids, row)
        offer = self._reader.offer(x, layout.features, read, row)
        move_retired(offer.entries, self.space.retired)
        return Request(offer, layout)

    def _read_requests(self, batch: Batch, limits: Limits) -> list[Request]:
        requests, values = [], 0
        xs, *offered = map(batch.cells, ASKED)
        if self.windows.each:
            xs = with_windows(xs, batch.cells("windows"))
        for row, (x, candidates, slots) in enumerate(zip(xs, *offered, strict=True)):
            requests.append(request := self.read(x, candidates, slots, row, limits))
            values += request.offer.entries.nbytes // 8
            _check_values(values, limits)
        return requests

    @windowed_prediction
    def _check_predict(self, call: Call) -> Plan:
        requests = self._read_requests(call.batch, call.limits)

        def predict() -> Answers:
            answers: Answers = {"prediction": [], "scores": [], "probabilities": []}
            for request, candidates in zip(requests, call.batch.cells("candidates"), strict=True):
                scores, chances = self.learner.predict(request.offer)
                answers["prediction"].append(candidates[scores.argmax()]["id"])
                answers["scores"].append(scores.tolist())
                answers["probabilities"].append(chances.tolist())
            return answers

        return Plan(predict)

    @windowed
    def _check_rank(self, call: Call) -> Plan:
        """A batch from the log also says what was `shown`, and with what `probabilities`."""
        batch, count, limits = call.batch, call.batch.count, call.limits
        self.open.check_room(count, 0, limits)
        ids = ids_or_new(call)
        self.open.check_unused(ids)
        deferred = flags(batch, "defer") or [False] * count
        requests = self._read_requests(batch, limits)
        texts = [
            tuple(map(compact_json, row)) for row in zip(*map(batch.cells, ASKED), strict=True)
        ]
        slots = sum(request.layout.size for request in requests)
        payload = sum(map(len, ids)) + sum(len(text) for row in texts for text in row)
        self.open.check_room(count, payload + BYTES_PER_SLOT * slots, limits)
        return Plan(partial(self._rank, call, ids, deferred, requests, texts))

    def _rank(
        self,
        call: Call,
        ids: list[str],
        deferred: list[bool],
        requests: list[Request],
        texts: list[_Texts],
    ) -> Answers:
        batch, terms, now = call.batch, self.terms, call.now
        waits = terms.default_reward, terms.rewards == "sum"
        slates, chances, candidates = map(batch.cells, ("shown", "probabilities", "candidates"))
        rankings: list[list[dict[str, Any]]] = []
        for row in self.each_row(call):
            offer, layout = requests[row]
            uniforms = self.sampler.uniforms(layout.size)
            if slates[row] is None:
                slates[row], chances[row], _ = slate = self.learner.draw(
                    offer, layout.slots, uniforms
                )
                rankings.append(
                    [
                        {"id": candidates[row][at]["id"], "probability": chance, "score": score}
                        for at, chance, score in zip(*slate, strict=True)
                    ]
                )
            drawn = slates[row], chances[row]
            weights = layout.baseline_weight(*drawn), layout.uniform_weight(*drawn)
            x, offered, slots = texts[row]
            opened = OpenRanking(
                ids[row], now, now + terms.wait_seconds, x, offered, slots, *drawn, *weights, *waits
            )
            self.open.add(opened)
            if not deferred[row]:
                self.activate(opened)
        logged: dict[str, Column] = {"id": ids, "shown": slates, "probabilities": chances}
        self.log("rank", now, Batch(len(ids), batch.columns | logged))
        return {"id": ids, "ranking": rankings}

    def activate(self, opened: OpenRanking) -> None:
        """Tell the learner and the report that a slate was shown."""
        if not opened.active:
            opened.number = self.learner.issue(opened.baseline_weight, len(opened.shown))
            opened.ticket = self.reporter.issue(opened.uniform_weight)

    def importance(self, event: Event, limits: Limits) -> list[float]:
        """Of the first slot alone, as two rankers seldom agree on a whole slate."""
        batch = as_if_opened(self, event.batch, event.time, limits)
        return [ratios[0] for ratios in self.probability_ratios(batch, limits)]

    def earned(self, event: Event) -> list[float | None]:
        return [rewards[0] for rewards in event.batch.cells("rewards")]

    def probability_ratios(self, batch: Batch, limits: Limits) -> list[list[float]]:
        """For each slot of each logged round, the probability here over the one logged."""
        requests = self._read_requests(batch, limits)
        rows = zip(requests, *map(batch.cells, ("shown", "probabilities")), strict=True)
        return [
            list(map(truediv, self.learner.probabilities(offer, layout.slots, shown), logged))
            for (offer, layout), shown, logged in rows
        ]

    # Feedback

    def _check_reward(self, call: Call) -> Plan:
        steps: list[_Step | _Shown] = []
        latest: dict[str, _Step] = {}
        told = zip(*map(call.batch.cells, ("rewards", "reward", "slot")), strict=True)
        windows = Reader(self.windows, self.config.features, call.limits)
        shown = self._shown_elsewhere(call, windows)
        for row, (rewards, reward, slot) in enumerate(told):
            if row in shown:
                steps.append(shown[row])
                continue
            opened = self._open_round(call, row)
            before = latest.get(opened.id) or _Step(opened, opened.held, opened.active, False)
            slots = orjson.loads(opened.slots) if slot is not None else None
            given = self._by_slot(slots, len(opened.shown), rewards, reward, slot, row)
            held = self._merged(before, given, row)
            whole = rewards is not None or None not in held
            complete = before.complete or (
                whole and before.active and opened.default_reward is None
            )
            latest[opened.id] = _Step(opened, held, before.active, complete)
            steps.append(latest[opened.id])

        def change() -> Answers:
            windows.commit()
            return self._carry_out(call, steps)

        return Plan(change)

    def _shown_elsewhere(self, call: Call, windows: Reader) -> dict[int, _Shown]:
        """The rows of a `reward` that bring their own ranking."""
        batch, found, values = call.batch, {}, 0
        if batch.columns.keys().isdisjoint(_ELSEWHERE):
            return {}
        names = (*_ELSEWHERE, "rewards", "reward", "slot")
        moments = times(batch)
        for row, cells in enumerate(zip(*map(batch.cells, names), strict=True)):
            told = dict(zip(names, cells, strict=True))
            if any(told[name] is not None for name in _ELSEWHERE):
                opened_at = call.now if (moment := moments[row]) is None else moment
                told["windows"] = windows.read(told["x"], opened_at, row, joins=True) or None
                found[row] = self._check_shown(call, row, told, opened_at)
                values += found[row].request.offer.entries.nbytes // 8
                _check_values(values, call.limits)
        return found

    def _check_shown(self, call: Call, row: int, told: dict[str, Any], opened_at: float) -> _Shown:
        round_id = call.ids[row] if call.ids else None
        if self.open.get(round_id) is not None:
            raise IdReused(
                f"The round {show(round_id)} was ranked here, so send only its id and rewards. For "
                "a ranking shown elsewhere, use another id or none.",
                row=row,
            )
        ids = ranked_ids(told["ranking"], row)
        chances = stated_probabilities(told["probabilities"], told["ranking"], row)
        if (candidates := told["candidates"]) is None:
            if chances is not None:
                raise Invalid("probabilities needs the candidates that were on offer.", row=row)
            candidates = [{"id": one} for one in {str(one): one for one in ids}.values()]
        slots = len(ids) if told["slots"] is None else told["slots"]
        (x,) = with_windows([told["x"]], [told["windows"]])
        request = self.read(x, candidates, slots, row, call.limits)
        shown = positions(ids, candidates, request.layout, row)
        rewards = self._by_slot(slots, len(ids), told["rewards"], told["reward"], told["slot"], row)
        asked = told["x"], candidates, slots
        done = Ranked(
            round_id, opened_at, *asked, shown, chances, rewards, "elsewhere", told["windows"]
        )
        return _Shown(done, request)

    def _check_activate(self, call: Call) -> Plan:
        steps: list[_Step | _Shown] = []
        for row in range(call.batch.count):
            opened = self._open_round(call, row)
            whole = opened.held is not None and None not in opened.held
            steps.append(_Step(opened, opened.held, True, whole and opened.default_reward is None))
        return Plan(partial(self._carry_out, call, steps))

    def _open_round(self, call: Call, row: int) -> OpenRanking:
        round_id = call.ids[row] if call.ids else None
        if round_id is None:
            raise Invalid(
                "id is missing; send the id that rank gave, or a ranking shown elsewhere.", row=row
            )
        if (opened := self.open.get(round_id)) is None:
            raise unknown_round(round_id, "Send the id that rank gave.", row)
        return opened

    def _by_slot(
        self, slots: Any, count: int, rewards: Any, reward: Any, slot: Any, row: int
    ) -> Held:
        """One row's fields as a reward, or None, for each of `count` slots."""
        if rewards is None:
            if reward is None:
                raise Invalid(
                    "reward is missing; send it, or rewards with one for each slot.", row=row
                )
            given: Held = [None] * count
            given[_position(slots, count, slot, row)] = self._checked(reward, "reward", row)
            return given
        if reward is not None or slot is not None:
            raise Invalid("Send rewards, or else reward with its slot, but not both.", row=row)
        return self._checked_rewards(rewards, count, row)

    def _merged(self, before: _Step, given: Held, row: int) -> Held:
        if before.held is None:
            return given
        held = list(before.held)
        for slot, (old, new) in enumerate(zip(before.held, given, strict=True)):
            if new is None:
                continue
            if before.opened.summed:
                held[slot] = self.summed(old or 0.0, new)
            elif old is None and not before.complete:
                held[slot] = new
            elif old != new:
                raise IdReused(
                    f"The round {show(before.opened.id)} already has its reward for slot {slot}. "
                    'To add rewards up, set feedback.rewards to "sum".',
                    row=row,
                )
        return held

    def _checked_rewards(self, rewards: Any, slots: int, row: int) -> Held:
        if not isinstance(rewards, list) or len(rewards) != slots:
            raise Invalid(
                f"rewards must be a list of {slots}, one for each slot, not {describe(rewards)}.",
                row=row,
            )
        if rewards.count(None) == slots:
            raise Invalid("rewards holds only nulls; send a reward, or cancel the round.", row=row)
        return [
            None if reward is None else self._checked(reward, f"rewards[{slot}]", row)
            for slot, reward in enumerate(rewards)
        ]

    def _checked(self, reward: Any, field: str, row: int) -> float:
        low, high = self.reward_range
        if not is_number(reward):
            raise not_a_number(field, reward, row)
        if not low <= reward <= high:
            raise Invalid(
                f"{field} is {show(reward)}, outside [{low:g}, {high:g}]; params.reward_range sets "
                "what is allowed.",
                row=row,
            )
        return float(reward)

    def _carry_out(self, call: Call, steps: list[_Step | _Shown]) -> Answers:
        """Row by row, so that a batch leaves the same sums as single calls would."""
        answers: Answers = {"status": [], "learn_at": []}
        changes: list[_Change] = []
        for row in self.each_row(call):
            if isinstance(step := steps[row], _Shown):
                self._learn(*step, call.now)
                changes.append(step.done)
                answers["status"].append("learned")
                answers["learn_at"].append(None)
                continue
            opened, held, active, complete = step
            if self.open.get(opened.id) is opened:  # or an earlier row has completed it
                if active != opened.active or (held != opened.held and not complete):
                    changes.append(self._hold(opened, held, active))
                if complete:
                    changes.append(self._settle(opened, held, call.now))
            answers["status"].append("learned" if complete else "held" if held else "open")
            waits = not complete and opened.teaches_at_deadline
            answers["learn_at"].append(iso_time(opened.deadline) if waits else None)
        self._log_changes(changes, call.now)
        return answers

    @windowed
    def _check_logged_rewards(self, call: Call) -> Plan:
        rows = zip(*map(call.batch.cells, Ranked._fields), strict=True)
        rounds = list(map(Ranked._make, rows))
        if not call.accepted:  # a fork may have another range, or corrected rewards
            for row, done in enumerate(rounds):
                rewards = self._checked_rewards(done.rewards, len(done.shown), row)
                rounds[row] = done._replace(rewards=rewards)
        requests = self._read_requests(call.batch, call.limits)

        def learn() -> Answers:
            for row in self.each_row(call):
                self._learn(rounds[row], requests[row], call.now)
            self._log_changes(rounds, call.now)
            return {}

        return Plan(learn)

    def _check_logged_holds(self, call: Call) -> Plan:
        holds = []
        rows = zip(*map(call.batch.cells, OpenRanking.HOLD), strict=True)
        for row, (round_id, held, active) in enumerate(rows):
            if (opened := self.open.get(round_id)) is not None:
                if held is not None and not call.accepted:
                    held = self._checked_rewards(held, len(opened.shown), row)
                holds.append((opened, held, active))

        def hold() -> Answers:
            self._log_changes(list(starmap(self._hold, holds)), call.now)
            return {}

        return Plan(hold)

    def learn_at_deadline(self, due: list[OpenRanking], now: float) -> None:
        self._log_changes([self._settle(opened, opened.held, now) for opened in due], now)

    def _hold(self, opened: OpenRanking, held: Held | None, active: bool) -> _Change:
        opened.held = held
        if active:
            self.activate(opened)
        return opened.id, held, active

    def _settle(self, opened: OpenRanking, held: Held | None, now: float) -> Ranked:
        """Learn from an open round. The slots that have no reward get its default."""
        given = held or [None] * len(opened.shown)
        rewards = [opened.default_reward if reward is None else reward for reward in given]
        asked, drawn = opened.request(), (opened.shown, opened.probabilities)
        source: Any = "default" if held is None else "reward"
        served = orjson.loads(opened.windows) or None
        done = Ranked(opened.id, opened.opened_at, *asked, *drawn, rewards, source, served)
        (x,) = with_windows([done.x], [served])
        self._learn(done, self.read(x, done.candidates, done.slots, 0, UNLIMITED), now)
        return done

    def _learn(self, done: Ranked, request: Request, now: float) -> None:
        offer, layout = request
        if done.source == "elsewhere":
            randomised = done.probabilities is not None
            for _ in self.learning_runs(1, now):
                self.learner.learn_elsewhere(offer, done.shown, done.rewards, randomised=randomised)
                self.totals.reward += done.reward
                self.reporter.record(done.reward)
            return
        if (opened := self.open.get(done.id)) is not None:
            self.activate(opened)
            self.open.close(opened)
            weight, number, ticket = opened.baseline_weight, opened.number, opened.ticket
        else:  # a fork that begins after the round was opened
            weight = layout.baseline_weight(done.shown, done.probabilities)
            number = self.learner.issue(weight, layout.size)
            ticket = self.reporter.issue(layout.uniform_weight(done.shown, done.probabilities))
        if None in done.rewards:  # it cannot be weighed against other slates
            self.reporter.abandon(ticket)
            ticket = b""
        for _ in self.learning_runs(1, now):
            self.learner.learn(offer, done.shown, done.rewards, weight, number)
            self.totals.reward += done.reward
            self.reporter.record(done.reward, ticket)

    def _log_changes(self, changes: Sequence[_Change], now: float) -> None:
        """Log each run of like changes as one event."""
        later = sum(isinstance(row, Ranked) for row in changes)
        for shape, run in groupby(changes, type):
            if shape is Ranked:
                self.log("reward", now, batch := as_batch(Ranked._fields, list(run)), later)
                later -= batch.count
            else:
                self.log("hold", now, as_batch(OpenRanking.HOLD, list(run)), later)

    def unanswered(self, closed: list[OpenRanking]) -> None:
        for opened in closed:
            if opened.active:
                self.learner.abandon(opened.baseline_weight, len(opened.shown))
                self.reporter.abandon(opened.ticket)

    def feedback_parts(self, verb: str, batch: Batch, row: int) -> dict[str, Any] | None:
        if verb == "activate":
            return {}
        if "ranking" in batch.columns and cell(batch.columns["ranking"], row) is not None:
            return None
        rewards, reward, slot = (
            cell(batch.columns[name], row) if name in batch.columns else None
            for name in ("rewards", "reward", "slot")
        )
        if isinstance(rewards, list) and rewards.count(None) < len(rewards):
            return {repr(at): each for at, each in enumerate(rewards) if each is not None}
        return {repr(slot or 0): reward}

    def opened_with(self, opened: OpenRanking) -> dict[str, Any]:
        held = opened.held or ()
        named = zip(slot_names(orjson.loads(opened.slots)), held, strict=False) if held else ()
        return {repr(slot): reward for slot, reward in (*enumerate(held), *named)}

    # Reading

    def opened_by(self, opened: OpenRanking) -> tuple[str, dict[str, Any]]:
        drawn = {"shown": opened.shown, "probabilities": opened.probabilities}
        asked = dict(zip(ASKED, opened.request(), strict=True))
        return "rank", asked | {"defer": not opened.active} | drawn

    def listed_open(self, opened: OpenRanking) -> dict[str, Any]:
        x, candidates, slots = opened.request()
        ranking = _ranking(candidates, opened.shown, opened.probabilities)
        asked = {"x": x, "candidates": candidates, "slots": slots or 1, "ranking": ranking}
        return asked | {"rewards": opened.held, "active": opened.active}

    @classmethod
    def listed_fields(cls, config: Config) -> list[str]:
        return ["x", "candidates", "slots", "ranking", "rewards", "reward", "source"]

    @classmethod
    def listed(cls, config: Config, outline: Outline, batch: Batch) -> Answers:
        rounds = list(map(Ranked._make, zip(*map(batch.cells, Ranked._fields), strict=True)))
        return super().listed(config, outline, batch) | {
            "slots": [done.slots or 1 for done in rounds],
            "ranking": [_ranking(one.candidates, one.shown, one.probabilities) for one in rounds],
            "reward": [done.reward for done in rounds],
        }

    def forget(self, where: Where) -> bool:
        retired = retire(self._reader, where, self.space.retired)
        return self.windows.erase(where) or retired

    def verify(self, limits: Limits) -> None:
        self.check_terms(self.terms)
        low, high = self.reward_range
        for opened in self.open:
            _, layout = self.read(*opened.request(), 0, limits)
            shown, chances, held = opened.shown, opened.probabilities, opened.held
            sizes = {len(set(shown)), len(shown), len(chances), len(held or shown), layout.size}
            require(len(sizes) == 1 and max(shown) < layout.candidates, "a slate does not fit")
            weights = layout.baseline_weight(shown, chances), layout.uniform_weight(shown, chances)
            stored = opened.baseline_weight, opened.uniform_weight
            require(all(map(isclose, weights, stored)), "a slate's weights are not its own")
            rewards = [each for each in (opened.default_reward, *(held or ())) if each is not None]
            require(all(low <= each <= high for each in rewards), "a reward is too far")
            require(bool(rewards) or not (opened.summed or held is not None), "nothing is held")

    def sample_opening(self, x: Any) -> tuple[Verb, dict[str, Any]]:
        x = x if isinstance(x, list) else None  # any name may have a role
        return "rank", {"x": x, "candidates": [{"id": 1, "x": x}, {"id": 2}], "slots": 2}

    def sample_feedback(self, opened: OpenRanking, x: Any, magnitude: float) -> dict[str, Any]:
        reward = self.learner.reward_limits[magnitude > 0]
        held = opened.held or [None] * len(opened.shown)
        return {"rewards": [reward if each is None else each for each in held]}


def _check_values(values: int, limits: Limits) -> None:
    limits.enforce("max_batch_values", values, "Numbers in the features", "Send smaller batches")


def _position(slots: Any, count: int, slot: Any, row: int) -> int:
    if slot is None or (type(slot) is int and 0 <= slot < count):
        return slot or 0
    names = slot_names(slots)
    if isinstance(slot, str) and slot in names:
        return names.index(slot)
    named = f", or one of {show_all(filter(None, names))}" if any(names) else ""
    raise Invalid(
        f"slot is {describe(slot)}; for this round send a position from 0 to {count - 1}{named}.",
        row=row,
    )


def _ranking(candidates: list[Any], shown: list[int], chances: Any) -> list[Any]:
    slots = zip(shown, chances or [None] * len(shown), strict=True)
    return [{"id": candidates[at]["id"], "probability": chance} for at, chance in slots]


def _candidates(batch: Batch) -> int:
    column = batch.columns.get("candidates")
    return sum(len(row) for row in column if type(row) is list) if type(column) is list else 0
