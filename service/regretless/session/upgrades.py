"""Reading what earlier releases stored: one step for each change of format.

Values and arrays are stored by name, so adding one with a default needs no new format. Changing
what a name means does, with a step here and a recording in `tests/compatibility`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from regretless.learners.base import Setup, Shape
from regretless.learners.registry import ALGORITHMS
from regretless.session.saved import Saved

FORMAT = 3

# Format 1 stored these records by position.
_TOTALS_1 = ("rounds", "mistakes", "reward", "expired", "cancelled", "learned_at")
_OPEN_1 = ("id", "opened_at", "deadline", "x", "served", "ticket")
_PULL_1 = ("probability", "available", "default_reward", "held")
# Up to format 2, `features.infer` was no setting, and only these algorithms had it.
_INFERRING_2 = ("auto_classifier", "auto_regressor", "auto_ranker")
REPLACED_IN_3 = ("auto_classifier", "auto_regressor")  # they have other members since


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
    if document["algorithm"] == "auto_bandit":  # which read no features
        features["dimension"] = None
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


def _name_sums(arrays: dict[str, Any]) -> None:
    """Format 2 packed several records of a report, and of a ranker's regret, into one array."""
    if (drift := arrays.pop("report.drift.state", None)) is not None:
        arrays["report.drift.binning"], arrays["report.drift.wealth"] = np.split(drift, [4])
    if (state := arrays.pop("report.state", None)) is not None:
        names = "report.clock", "report.seen", "report.unknowns"
        arrays.update(zip(names, np.split(state, [3, 6]), strict=True))
    if "report.arms" in arrays:
        arrays["report.arms"] = arrays["report.arms"].T.ravel()
        if not arrays["report.winner.beaten"].size:  # a bandit that draws nothing had no test
            for name in ("tested", "wealth", "beaten"):
                del arrays[f"report.winner.{name}"]
    if (sums := arrays.pop("model.regret.sums", None)) is not None:
        rewards, count, terms, excess, terms_squared, crossed, excess_squared = sums
        opened, closed, answered, *slots = arrays["model.regret.clock"]
        waiting, lost = arrays.pop("model.regret.waiting"), arrays.pop("model.regret.lost")
        named = {
            "moments": [count, rewards, -excess, -terms, excess_squared, crossed, terms_squared],
            "clock": [opened, closed, answered],
            "slots": slots,
            "unknowns": [opened - closed, *waiting, 0.0, *lost],
        }
        arrays |= {f"model.regret.{name}": np.array(values) for name, values in named.items()}


def _fence_rewards(arrays: dict[str, Any]) -> None:
    """Format 2's bandits knew no outliers. The report's latest rewards show where those begin."""
    if "report.arms" not in arrays:
        return
    rewards, (_, lowest, highest) = arrays["report.latest.reward"], arrays["report.seen"]
    tails = np.full((2, 8), -2e30)
    if len(rewards):
        known = np.sort(np.append(rewards, np.setdiff1d([lowest, highest], rewards)))
        tails[:, : len(known)] = known[::-1][:8], -known[:8]
    tally = np.array([np.count_nonzero(np.diff(rewards)), rewards[-1:].sum(), lowest, highest])
    arrays |= {"report.winner.fence.tails": tails, "report.winner.fence.tally": tally}
    for name in ("wealth", "beaten") if "report.winner.wealth" in arrays else ():
        arrays[f"report.winner.silent_{name}"] = arrays[f"report.winner.{name}"]  # none was centred
    if (memories := arrays.pop("model.memories", None)) is not None:  # `auto_bandit`
        del arrays["model.blocks"]
        count_mean_spread = memories.reshape(-1, 6)[:, :3]
        arrays |= {
            "model.means.memories": np.pad(count_mean_spread, ((0, 0), (0, 1))).ravel(),
            "model.means.counts": np.array([arrays.pop("model.seen")[2], 0.0]),
            "model.watch": np.array([0.0, highest - lowest]),
            "model.fence.tails": tails,
            "model.fence.tally": tally,
        }


def _to_format_3(saved: Saved) -> None:
    saved.values.pop("curve_keys", None)
    _name_sums(saved.arrays)
    if (of_label := saved.arrays.get("report.latest.of_label")) is not None:
        unknown = np.full(min(len(of_label), 1), -1, np.float32)
        saved.arrays["report.latest.of_served"] = unknown
    _fence_rewards(saved.arrays)
    if {"model.priors", "model.scales"} <= saved.arrays.keys():
        _split_ranker(saved)
    if saved.values["config"]["algorithm"] in REPLACED_IN_3:
        _replace_default_learner(saved)


def _split_ranker(saved: Saved) -> None:
    """Format 2's ranker had one logistic regression, between its lowest and highest rewards.

    That is the hurdle model whose gains and losses are all of those two sizes, so every score
    stays about as it was until it learns more.
    """
    old = {name: saved.arrays.pop(f"model.{name}") for name in ("weights", "priors", "fit", "seen")}
    updates, held, scales, offset = old["fit"][:4]
    lowest, highest, low, high, count, nonzero, _ = old["seen"]
    weights = np.pad(old["weights"].reshape(-1, 6), ((0, 0), (0, 1)))
    groups = np.pad(old["priors"].reshape(-1, 2), ((0, 0), (0, 9)))
    groups[:, 4] = 1  # curiosity
    new = {
        "seen": [lowest, highest],
        "rewards.scales": saved.arrays.pop("model.scales"),
        "rewards.clock": [updates, scales],
        "rewards.gains.weights": weights,
        "rewards.gains.groups": groups,
        "rewards.gains.fit": [count, 1, 0, updates, offset, held],
        "rewards.gain.fit": [nonzero * (high > 0), 0, high, 0, 0, 0],
        "rewards.losses.fit": [1 if low else count - nonzero, 0, low < 0, 0, 0, 0],
        "rewards.loss.fit": [low < 0, 0, -low, 0, 0, 0],
    }
    saved.put_arrays("model", {name: np.array(array, float).ravel() for name, array in new.items()})


def _replace_default_learner(saved: Saved) -> None:
    # Here, or `kernels_behind` would have every server and algorithm compile this one's kernels.
    from regretless.learners.auto.supervised import format_2

    values, stored = saved.values, saved.take_arrays("model")
    document = config(values["config"])
    algorithm: Any = ALGORITHMS[document["algorithm"]]
    params = algorithm.params_model.stored(document["params"])
    learner = algorithm(params, Setup(seed=document["seed"]))
    width, dimension = len(stored["window.places"]), values["space"]["dimension"]
    intercept = (dimension or 0) if width and document["features"]["intercept"] else -1
    with np.errstate(all="ignore"):  # the state is checked when it is loaded
        shape = Shape(width, len(values["choices"]), intercept)
        format_2.upgrade(learner, shape, stored, values["totals"]["rounds"])
    saved.put_arrays("model", learner.state())

    def upgraded(line: bytes) -> bytes:
        opened, classify = orjson.loads(line), learner.kind == "classifier"
        ticket = format_2.upgraded_ticket(np.array(opened["ticket"], float), classify=classify)
        return bytes(memoryview(orjson.dumps(opened | {"ticket": ticket.tolist()})))

    saved.put_text("open", b"\n".join(map(upgraded, saved.take_text("open").splitlines())))


_STEPS: list[Callable[[Saved], None]] = [_name_records, _to_format_3]
