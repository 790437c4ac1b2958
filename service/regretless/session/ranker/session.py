"""The ranker's session.

| event  | columns                                                                    |
| ------ | -------------------------------------------------------------------------- |
| rank   | id, x?, candidates, slots?, defer?, shown, probabilities                   |
| hold   | id, rewards, active: all that an open round has been told so far           |
| reward | id, opened_at, x, candidates, slots, shown, probabilities, rewards, source |
"""

from itertools import starmap
from math import isclose
from operator import truediv
from typing import Any

import orjson

from regretless.errors import WrongVerb
from regretless.features.batch import Batch, cell
from regretless.features.slots import MOST_SLOTS, slot_names
from regretless.features.values import to_json
from regretless.fields import Verb
from regretless.limits import Limits
from regretless.session.base import Outline
from regretless.session.call import Answers, Call, Plan, as_batch
from regretless.session.config import Config
from regretless.session.events import Event
from regretless.session.ranker import feedback, learning, ranks
from regretless.session.ranker.learning import Holding, Ranked, Recorder
from regretless.session.ranker.rankings import OpenRanking, RankingSession
from regretless.session.saved import require

_CHECKS = {
    "predict": ranks.check_predict,
    "rank": ranks.check_rank,
    "reward": feedback.check_reward,
    "activate": feedback.check_activate,
}
_LOGGED_CHECKS = {
    "rank": ranks.check_rank,
    "reward": learning.check_logged_rewards,
    "hold": learning.check_logged_holds,
}
_BYTES_PER_FEATURE = 5  # in JSON; on the low side, as a number makes three terms
_SECONDS_PER_FEATURE = 1e-6
_SECONDS_PER_CHANCE = 1e-7  # of a candidate in a slot


class RankerSession(RankingSession):
    kind = "ranker"

    def check(self, verb: str, call: Call) -> Plan:
        return _CHECKS[verb](self, call)

    def check_logged(self, verb: str, call: Call) -> Plan:
        if verb not in _LOGGED_CHECKS:
            raise ValueError(f"the log holds an event of the unknown kind {verb!r}")
        return _LOGGED_CHECKS[verb](self, call)

    def cost(self, verb: str, batch: Batch) -> float:
        rows = (
            zip(*map(batch.cells, ranks.ASKED), strict=True)
            if "candidates" in batch.columns
            else ()
        )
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
        return _SECONDS_PER_FEATURE * opened.nbytes / _BYTES_PER_FEATURE + len(opened.shown) * each

    def reply_values(self, verb: str, call: Call) -> int:
        return super().reply_values(verb, call) + 2 * _candidates(call.batch)

    def feedback_parts(self, verb: str, batch: Batch, row: int) -> dict[str, Any]:
        if verb == "activate":
            return {}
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

    def learn_at_deadline(self, due: list[OpenRanking], now: float) -> None:
        with Recorder(self, now) as recorder:
            for opened in due:
                recorder.settle(opened, opened.held)

    def unanswered(self, closed: list[OpenRanking]) -> None:
        for opened in closed:
            if opened.active:
                self.learner.abandon(opened.baseline_weight, len(opened.shown))
                self.reporter.abandon(opened.ticket)

    def change_arms(self, add: list[Any], retire: list[Any], now: float, limits: Limits) -> None:
        raise WrongVerb("A ranker has no arms to change; send the candidates with each rank.")

    def opening(self, opened: OpenRanking) -> list[Event]:
        fields = ("id", *ranks.ASKED, "defer", "shown", "probabilities")
        row = opened.id, *opened.request(), not opened.active, opened.shown, opened.probabilities
        batches = {"rank": as_batch(fields, [row])}
        if opened.held is not None:
            batches["hold"] = as_batch(Holding._fields, [(opened.id, opened.held, opened.active)])
        return [Event(verb, opened.opened_at, self.totals.rounds, b) for verb, b in batches.items()]

    def importance(self, event: Event, limits: Limits) -> list[float]:
        """Of the first slot alone, as two rankers seldom agree on a whole slate."""
        return [ratios[0] for ratios in self.probability_ratios(event.batch, limits)]

    def earned(self, event: Event) -> list[float | None]:
        return [rewards[0] for rewards in event.batch.cells("rewards")]

    def probability_ratios(self, batch: Batch, limits: Limits) -> list[list[float]]:
        """For each slot of each logged round, the probability here over the one logged."""
        requests = ranks.read_requests(self, batch, limits)
        rows = zip(requests, *map(batch.cells, ("shown", "probabilities")), strict=True)
        return [
            list(map(truediv, self.learner.probabilities(offer, layout.slots, shown), logged))
            for (offer, layout), shown, logged in rows
        ]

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


def _ranking(candidates: list[Any], shown: list[int], chances: list[float]) -> list[Any]:
    slots = zip(shown, chances, strict=True)
    return [{"id": candidates[at]["id"], "probability": chance} for at, chance in slots]


def _candidates(batch: Batch) -> int:
    column = batch.columns.get("candidates")
    return sum(len(row) for row in column if type(row) is list) if type(column) is list else 0
