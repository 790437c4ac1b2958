"""Sessions that draw one of their arms and learn from its reward."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from regretless.features.batch import Batch, Column
from regretless.features.reading import Reading
from regretless.features.vocabulary import Vocabulary
from regretless.fields import Verb
from regretless.learners.kinds import Caveat
from regretless.limits import UNLIMITED, Limits
from regretless.numerics.kernels import Floats, Ints
from regretless.session import pulls, rewards
from regretless.session.arms import ArmedSession, OpenPull, offered
from regretless.session.base import Outline
from regretless.session.call import Answers, Call, Plan, as_batch
from regretless.session.config import Config
from regretless.session.events import Event
from regretless.session.saved import Count, Saved, require


class BanditSession(ArmedSession):
    kind = "bandit"

    def check(self, verb: str, call: Call) -> Plan:
        return (pulls.check_pull if verb == "pull" else rewards.check_reward)(self, call)

    def check_logged(self, verb: str, call: Call) -> Plan:
        if verb == "pull":
            return pulls.check_pull(self, call, logged=True)
        if verb not in ("reward", "hold"):
            return super().check_logged(verb, call)
        if not call.accepted:
            rewards.checked_rewards(self, call.batch)  # a fork may have another range
        if verb == "hold":
            return Plan(partial(rewards.hold, self, call.batch, call.now))
        return rewards.check_learning(self, call)

    def replay(self, event: Event, limits: Limits = UNLIMITED) -> None:
        if event.verb != "arms":
            super().replay(event, limits)
            return
        add, retire = (event.batch.cells(field)[0] or [] for field in ("add", "retire"))
        self.change_arms(add, retire, event.time, limits)

    def learn_at_deadline(self, due: list[OpenPull], now: float) -> None:
        rounds = [
            rewards.settled(self, opened, opened.held, "reward")
            if opened.held
            else rewards.settled(self, opened, (opened.default_reward or 0.0, None), "default")
            for opened in due
        ]
        call = Call(as_batch(rewards.Rewarded._fields, rounds), None, now, UNLIMITED)
        self.apply(rewards.check_learning(self, call))

    def unanswered(self, closed: list[OpenPull]) -> None:
        self.note(Caveat.UNANSWERED)
        for opened in closed:
            self.reporter.abandoned(opened.arm, opened.ticket)

    def inherit(self, source: "BanditSession", limits: Limits) -> None:
        super().inherit(source, limits)
        now, arms = source.totals.learned_at, source.arms.values
        self.change_arms(arms[len(self.arms) :], [], now, limits)
        self.change_arms([], [arms[index] for index in sorted(source.retired)], now, limits)

    def opened_with(self, opened: OpenPull) -> dict[str, Any]:
        drawn = {"arm": self.arms.values[opened.arm], "probability": opened.probability}
        return super().opened_with(opened) | drawn

    def opening(self, opened: OpenPull) -> list[Event]:
        said = self.opened_with(opened) | {"id": opened.id}
        if not isinstance(opened.available, int):
            said["arms"] = [self.arms.values[index] for index in offered(opened.available)]
        columns: dict[str, Column] = {k: [value] for k, value in said.items() if value is not None}
        batches = {"pull": Batch(1, columns)}
        if opened.held is not None:
            batches["hold"] = as_batch(("id", "reward", "best_reward"), [(opened.id, *opened.held)])
        return [Event(verb, opened.opened_at, self.totals.rounds, b) for verb, b in batches.items()]

    def distribution(self, x: Any, allowed: Ints, limits: Limits) -> Floats:
        """The chance that a pull would now give each arm. It adopts the names that `x` brings."""
        encoded = pulls.read_contexts(self, Batch(1, {"x": [x]}), limits)
        self.adopt(encoded)
        chances = np.zeros(len(self.arms))
        chances[allowed] = self.learner.distribution(pulls.context(self, encoded, 0), allowed)
        return chances

    def importance(self, event: Event, limits: Limits) -> list[float]:
        rows, weights = map(event.batch.cells, ("x", "arms", "arm", "probability")), []
        for row, (x, arms, arm, probability) in enumerate(zip(*rows, strict=True)):
            allowed = self.active_arms() if arms is None else pulls.allowed_arms(self, arms, row)
            chance = self.distribution(x, allowed, limits)[self.arms.arm(arm, "arm", row)]
            weights.append(float(chance) / probability)
        return weights

    def listed_open(self, opened: OpenPull) -> dict[str, Any]:
        return super().listed_open(opened) | {"reward": opened.held and opened.held[0]}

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
        return ["x", "arms", "arm", "probability", "reward", "best_reward", "source"]

    @classmethod
    def listed(cls, config: Config, outline: Outline, batch: Batch) -> Answers:
        names = outline.arms.values
        arms = [
            None if some is None or type(some) is int else [names[i] for i in offered(some)]
            for some in batch.cells("available")
        ]
        return super().listed(config, outline, batch) | {"arms": arms}

    def dump(self, saved: Saved) -> None:
        super().dump(saved)
        saved.values |= {"retired": sorted(self.retired), "caveats": int(self.learner.caveats)}

    def restore(self, saved: Saved, limits: Limits) -> None:
        caveats = saved.take("caveats", Count)
        require(caveats <= sum(Caveat), "unknown caveats")
        self.note(Caveat(caveats))
        self.retired = set(saved.take("retired", list[Count]))
        super().restore(saved, limits)

    def verify(self, limits: Limits) -> None:
        count, (low, high) = len(self.arms), self.reward_range
        limits.enforce("max_arms", count, "Arms")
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
            encoded = pulls.read_contexts(self, Batch(1, {"x": [opened.features()]}), limits)
            require(not (encoded and encoded.widths), "an open round has unknown features")

    def sample_opening(self, x: Any) -> tuple[Verb, dict[str, Any]]:
        return "pull", {"x": x}

    def sample_feedback(self, opened: OpenPull, x: Any, magnitude: float) -> dict[str, Any]:
        require(0 < opened.probability <= 1, "a pull has an impossible probability")
        reward, best = opened.held or (self.reward_range[magnitude > 0], None)
        return {"reward": reward, "best_reward": best}
