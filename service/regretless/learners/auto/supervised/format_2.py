"""Brings a model of stored format 2 to the present members.

That format kept a window of 8,192 dense rows. The present members learn those rows again, and
then the two that had learned from the whole stream, linear and additive, take their stored state.
"""

from collections.abc import Mapping
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regretless.learners.auto.supervised import signals
from regretless.learners.auto.supervised.block import MISSING
from regretless.learners.auto.supervised.classifier import AutoClassifier
from regretless.learners.auto.supervised.ensemble import UNKNOWN_AGE, Ticket
from regretless.learners.auto.supervised.intervals import UNBOUNDED
from regretless.learners.auto.supervised.regressor import AutoRegressor
from regretless.learners.base import Shape, Tally
from regretless.learners.kinds import Lesson
from regretless.numerics.kernels import Floats
from regretless.numerics.rows import Rows

Arrays = Mapping[str, NDArray[Any]]
Default = AutoClassifier | AutoRegressor

_WINDOW = 8192  # round t was row t % _WINDOW
_SLOTS = 2  # a row began with two columns that were no features, where it now has one
# A ticket had three numbers, the last being the rounds learned, and then its signals.
_ISSUED, _HEADER, _SIGNALS, _SERVED, _HALF_WIDTH = 2, 3, 20, 18, 19


def upgrade(learner: Default, shape: Shape, stored: Arrays, rounds: int) -> None:
    """Give an untrained learner what a stored one had learned in this many rounds."""
    classify = isinstance(learner, AutoClassifier)
    if classify and stored["linear.table"].size < shape.width * shape.choices:
        raise ValueError("linear.table does not fit")  # before room is made for it
    learner.grow(shape)
    _take_columns(learner, stored)
    if classify:
        _take_linear(learner, stored)  # it knows the rare features, which the window lacks
    _learn_window(learner, stored)
    if not learner.order.stance()[1] or not learner.order.has_varied:  # else they chased the order
        _take_linear(learner, stored)
        learner.additive.extend("table", len(stored["additive.table"]))
        learner.additive.load({"table": stored["additive.table"].ravel()})
    learner.mixture.resume(_tally(stored, classify), rounds)


def ticket(served: Floats, low: float | None = None, high: float | None = None) -> Floats:
    """For a round of which only the served probabilities, or number and interval, are known.
    Like a sorted one, it teaches the members but judges none."""
    forecasts = np.tile(served, (signals.CLASS_SIGNALS, 1))
    forecasts[signals.REMOTE] = 0
    if low is not None and high is not None:
        forecasts = np.r_[forecasts, np.zeros((signals.VALUE_SIGNALS - len(forecasts), 1))]
        forecasts[[signals.LOW, signals.HIGH], 0] = max(low, -UNBOUNDED), min(high, UNBOUNDED)
    header = Ticket(number=0, age=UNKNOWN_AGE, is_sorted=True, rounds=-1)
    return np.concatenate([np.array(header, float), forecasts.ravel()])


def upgraded_ticket(stored: Floats, *, classify: bool) -> Floats:
    served = stored[_HEADER:].reshape(_SIGNALS, (len(stored) - _HEADER) // _SIGNALS)[_SERVED]
    if classify:
        return ticket(served)
    half, _ = opening(stored)
    return ticket(served, served[0] - half, served[0] + half)


def opening(stored: Floats) -> tuple[float, int]:
    """A regressor's stored ticket: its interval's half-width, and the rounds learned by then."""
    half = float(stored[_HEADER + _HALF_WIDTH])
    return np.inf if half < 0 else half, int(stored[_ISSUED])


def _take_columns(learner: Default, stored: Arrays) -> None:
    columns, places = learner.columns, stored["window.places"]
    columns.places[:] = np.where(places > 0, places - _SLOTS + 1, 0)
    columns.occupants["feature"][1:] = stored["window.occupants"][_SLOTS:, 0]
    columns.scales[1:] = stored["window.scales"][_SLOTS:]
    columns.used[0] = np.flatnonzero(columns.occupants["feature"]).max(initial=0) + 1
    columns.forget_ranges()
    columns.restored()


def _learn_window(learner: Default, stored: Arrays) -> None:
    count = len(stored["window.targets"])
    oldest_first = (np.arange(count) + int(stored["window.counts"][0]) - count) % _WINDOW
    x = stored["window.rows"][oldest_first, _SLOTS:].astype(np.float64)
    outputs, values, weights = stored["window.targets"][oldest_first].T.copy()
    rows, slots = np.nonzero(x)
    features = (stored["window.occupants"][_SLOTS + slots, 0] - 1).astype(np.int32)
    classes = learner.shape.choices
    possible = (outputs >= 0) & (outputs < max(classes, 1)) & (weights > 0) & (weights < np.inf)
    if not possible.all() or features.min(initial=0) < 0 or not np.isfinite(x).all():
        raise ValueError("an example in the window is impossible")
    entries = np.where(x == MISSING, np.nan, x)[rows, slots]
    examples = Rows(np.searchsorted(rows, np.arange(count + 1)), features, entries)
    y = outputs.astype(np.int64) if classes else values
    for start in range(0, count, 64):
        some = slice(start, start + 64)
        lesson = Lesson(examples.between(start, start + 64), y[some], classes, None, weights[some])
        learner.learn(lesson)


def _take_linear(learner: Default, stored: Arrays) -> None:
    own = {name[len("linear.") :]: stored[name] for name in stored if name.startswith("linear.")}
    if isinstance(learner, AutoClassifier):
        learner.linear.load(own)
        return
    linear, kept = learner.linear, np.delete(np.arange(len(own["weights"])), 1)
    linear.weights[:], linear.scales[:] = own["weights"][kept], own["scales"][kept]
    linear.covariance[:], linear.scales[0] = own["covariance"][np.ix_(kept, kept)], 0
    linear.state()["sparse"][:] = own["sparse"].ravel()
    linear.restate()
    if not linear.seen["rounds"][0]:  # the window was erased, or there has been no round
        rounds, low, high = stored["range.range"][:3]
        linear.seen[0] = rounds, low, high, low / 2 + high / 2, *[0.0] * 5


def _tally(stored: Arrays, classify: bool) -> Tally:
    regret = float(stored["mixture.regrets"].max())
    if classify:
        _, errors, loss, heaviest, allowance, penalty = stored["mixture.totals"].tolist()
        bound = heaviest * log(2) + allowance
    else:
        errors, (_, _, loss, gap, faded_gap, penalty) = 0, stored["mixture.totals"].tolist()
        bound = 2 * (gap + faded_gap) + max(float(stored["mixture.hidden"].max()), 0.0)
    return Tally(int(errors), loss, regret, bound=bound + penalty, delay_penalty=penalty)
