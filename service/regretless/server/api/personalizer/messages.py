"""Personalizer's requests as the fields of our verbs, and our replies and refusals as its own."""

import re
from collections import defaultdict
from typing import Annotated, Any

import orjson
from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from regretless.errors import Invalid, Problem, show
from regretless.learners.base import Listed
from regretless.server.api import problems

Fields = dict[str, Any]
_Id = Annotated[str, Field(min_length=1)]
PATH = re.compile(r"/v1/sessions/[^/]+/personalizer/")
_CODES = {
    401: "InvalidApiAccess",
    403: "OperationNotAllowed",
    404: "ResourceNotFound",
    413: "PayloadSizeExceeded",
    501: "OperationNotAllowed",
}
_BAD_REQUESTS = (400, 409, 415, 422)  # Personalizer answers all of these with 400


class _Message(BaseModel):
    """As at Personalizer, names match in any case, and unknown ones and nulls are passed over."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", ""), strict=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name.lower(): value for name, value in given.items() if value is not None}


class Action(_Message):
    id: _Id
    features: Listed[Any] = []

    def candidate(self) -> Fields:
        return {"id": self.id, "x": _as_event(self.features)}


class Slot(_Message):
    id: _Id
    baseline_action: _Id
    features: Listed[Any] = []
    excluded_actions: Listed[str] = []


class _Rank(_Message):
    actions: Annotated[Listed[Action], Field(min_length=1)]
    context_features: Listed[Any] = []
    event_id: str = ""
    defer_activation: bool = False

    def _fields(self, actions: list[Action]) -> Fields:
        return {
            "x": _as_event(self.context_features),
            "candidates": [action.candidate() for action in actions],
            "id": self.event_id or None,
            "defer": self.defer_activation,
        }


class Rank(_Rank):
    excluded_actions: Listed[str] = []

    def fields(self) -> Fields:
        excluded = set(self.excluded_actions)
        if not (allowed := [action for action in self.actions if action.id not in excluded]):
            raise Invalid("excludedActions holds every action; leave at least one.")
        return self._fields(allowed)

    def response(self, ranked: Fields, candidates: list[Fields], chances: list[float]) -> Fields:
        """The action to show comes first, with the probability that it was drawn with.

        `chances` are from a `predict`, which on a retry is later than the draw. So the other
        actions share what is left, in the proportions that it gives.
        """
        (shown,) = ranked["ranking"]
        others = {one["id"]: chance for one, chance in zip(candidates, chances, strict=True)}
        del others[shown["id"]]
        scale = (1 - shown["probability"]) / (sum(others.values()) or 1)
        rest = {one.id: scale * others.get(one.id, 0.0) for one in self.actions}
        del rest[shown["id"]]
        order = [(shown["id"], shown["probability"]), *sorted(rest.items(), key=lambda e: -e[1])]
        return {
            "ranking": [{"id": action, "probability": chance} for action, chance in order],
            "eventId": ranked["id"],
            "rewardActionId": shown["id"],
        }


class MultiSlotRank(_Rank):
    slots: Annotated[Listed[Slot], Field(min_length=1)]

    def fields(self) -> Fields:
        """Our baseline is the order sent, so the slots' baseline actions go first."""
        places: dict[str, int] = {}
        known = {action.id for action in self.actions}
        for slot in self.slots:
            action = slot.baseline_action
            if action not in known or action in places or action in slot.excluded_actions:
                raise Invalid(
                    f"The slot {show(slot.id)} has the baselineAction {show(action)}; it must be "
                    "one of actions that the slot does not exclude and no other slot has."
                )
            places[action] = len(places)
        ordered = sorted(self.actions, key=lambda action: places.get(action.id, len(places)))
        slots = [
            {"id": slot.id, "x": _as_event(slot.features), "exclude": slot.excluded_actions}
            for slot in self.slots
        ]
        return self._fields(ordered) | {"slots": slots}

    def response(self, ranked: Fields) -> Fields:
        filled = zip(self.slots, ranked["ranking"], strict=True)
        slots = [{"id": slot.id, "rewardActionId": shown["id"]} for slot, shown in filled]
        return {"slots": slots, "eventId": ranked["id"]}


class Reward(_Message):
    value: float

    def rows(self) -> list[Fields]:
        return [{"reward": self.value}]


class SlotReward(_Message):
    slot_id: _Id
    value: float


class MultiSlotReward(_Message):
    reward: Annotated[Listed[SlotReward], Field(min_length=1, max_length=100)]

    def rows(self) -> list[Fields]:
        return [{"reward": one.value, "slot": one.slot_id} for one in self.reward]


def _as_event(features: list[Any]) -> Fields:
    """One object, so that `features.ignore` and `erase` can name a field as its user does."""
    values = defaultdict(list)
    for group in _without_private(features):
        for name, value in group.items() if isinstance(group, dict) else [("features", group)]:
            values[name].append(value)
    return {name: found[0] if len(found) == 1 else found for name, found in values.items()}


def _without_private(value: Any) -> Any:
    """Personalizer ignores features and namespaces whose names start with an underscore."""
    if isinstance(value, dict):
        public = ((name, inner) for name, inner in value.items() if not name.startswith("_"))
        return {name: _without_private(inner) for name, inner in public}
    return list(map(_without_private, value)) if isinstance(value, list) else value


def refusal(problem: Problem, invalid: str = "BadRequest") -> Response:
    """A problem in the shape that Personalizer's SDKs read, with our own code as the inner one.

    `invalid` is the code for a request that is wrong in itself.
    """
    status, _, headers = problems.render(problem)
    if status in _BAD_REQUESTS:
        status, code = 400, invalid
    else:
        code = _CODES.get(status, "InternalServerError")
    message = problem.detail.encode(errors="backslashreplace").decode()
    error = {"code": code, "message": message, "innerError": {"code": problem.code}}
    headers |= {"content-type": "application/json", "x-ms-error-code": code}
    return Response(orjson.dumps({"error": error}), status, headers)
