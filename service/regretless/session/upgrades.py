"""Reading what earlier releases stored: one step for each change of format.

Values and arrays are stored by name, so adding one with a default needs no new format. Changing
what a name means does, with a step here and a recording in `tests/compatibility`.
"""

from collections.abc import Callable
from typing import Any

import orjson

from regretless.session.saved import Saved

FORMAT = 3

# Format 1 stored these records by position.
_TOTALS_1 = ("rounds", "mistakes", "reward", "expired", "cancelled", "learned_at")
_OPEN_1 = ("id", "opened_at", "deadline", "x", "served", "ticket")
_PULL_1 = ("probability", "available", "default_reward", "held")
# Up to format 2, `features.infer` was no setting, and only these algorithms had it.
_INFERRING_2 = ("auto_classifier", "auto_regressor", "auto_ranker")


def snapshot(saved: Saved, version: int) -> None:
    """Bring a snapshot of this format up to the present one."""
    for step in _STEPS[version - 1 :]:
        step(saved)


def config(document: dict[str, Any]) -> dict[str, Any]:
    """A stored config in the present format. It has no number, so its keys tell its age."""
    features = dict(document["features"])
    if "version" in features:
        return document
    features["version"] = features.pop("reading", 1)
    features["infer"] = document["algorithm"] in _INFERRING_2
    kept = {key: value for key, value in document.items() if key != "revision"}
    return kept | {"features": features}


def event_header(header: list[Any]) -> list[Any]:
    """An event's header in the present format. In format 1 it had no number and no tables."""
    if isinstance(header[0], str):
        return [FORMAT, *header, {}]
    if header[0] > FORMAT:
        raise ValueError(f"an event has format {header[0]}, which needs a newer release")
    return header


def _name_records(saved: Saved) -> None:
    values = saved.values
    labels, arms = values.pop("labels"), values.pop("arms")
    if not arms:
        del values["retired"], values["caveats"], values["draws"]
    values |= {
        "choices": arms or labels,
        "totals": dict(zip(_TOTALS_1, values["totals"], strict=True)),
        "space": {"dimension": values.pop("dimension"), "named": values.pop("named")},
    }

    def named(line: bytes) -> bytes:
        opened = dict(zip(_OPEN_1 + _PULL_1, orjson.loads(line), strict=True))
        if arms:
            opened["arm"] = opened.pop("served")
        for other_kinds in ("ticket",) if arms else _PULL_1:
            del opened[other_kinds]
        return bytes(memoryview(orjson.dumps(opened)))

    saved.put_text("open", b"\n".join(map(named, saved.take_text("open").splitlines())))


def _to_format_3(saved: Saved) -> None:
    saved.values.pop("curve_keys", None)


_STEPS: list[Callable[[Saved], None]] = [_name_records, _to_format_3]
