"""One online pass against an offline SVM, on handwritten 3s and 5s."""

from collections.abc import Sequence
from itertools import product
from time import perf_counter
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import LogLocator
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from regretless.experiments import style
from regretless.experiments.digits import FEWEST_TO_TRAIN, Array, Digits, Examples
from regretless.experiments.lab import Lab
from regretless.experiments.style import column, grouped

SIZES = (FEWEST_TO_TRAIN, 20, 50, 100, 200, 500, 1_000, 2_000, 5_000, 10_000)
L2, C = 0.001, 0.5
OFFLINE = "offline"
_SHRINK = {"online, Pegasos": "always", "online, shrink on violation": "on_violation"}


class Trial(NamedTuple):
    learner: str
    examples: int
    draw: int
    test_accuracy: float
    seconds: float


class Weight(NamedTuple):
    learner: str
    row: int
    column: int
    weight: float


class Result(NamedTuple):
    digits: Digits
    trials: list[Trial]
    weights: list[Weight]  # of the first draw, after every training example


class _Fit(NamedTuple):
    predictions: Array
    weights: Array
    seconds: float


def measure(lab: Lab, digits: Digits, sizes: Sequence[int] = SIZES, draws: int = 4) -> Result:
    (images, labels), test = digits.train, digits.test
    sizes = [*(size for size in sizes if size < len(labels)), len(labels)]
    orders = [_shuffled(lab.random(draw), labels) for draw in range(draws)]
    trials, weights = [], []
    for draw, size, learner in lab.progress(
        list(product(range(draws), sizes, [*_SHRINK, OFFLINE]))
    ):
        chosen = orders[draw][:size]
        train = Examples(images[chosen], labels[chosen])
        if learner == OFFLINE:
            fit = _fit_offline(train, test.images)
        else:
            fit = _fit_online(lab, _SHRINK[learner], train, test.images)
        accuracy = float(np.mean(fit.predictions == test.labels))
        trials.append(Trial(learner, size, draw, accuracy, fit.seconds))
        if draw == 0 and size == len(labels):
            pixels = np.ndenumerate(fit.weights.reshape(images.shape[1:]))
            weights += [Weight(learner, at[0], at[1], float(weight)) for at, weight in pixels]
    return Result(digits, trials, weights)


def _shuffled(random: np.random.Generator, labels: Array) -> Array:
    """An order whose smallest sample has both digits, without which no offline SVM exists."""
    while True:
        order = random.permutation(len(labels))
        if len(set(labels[order[:FEWEST_TO_TRAIN]])) == 2:
            return order


def _fit_online(lab: Lab, shrink: str, train: Examples, test_images: Array) -> _Fit:
    with lab.session(algorithm="svm", params={"l2": L2, "shrink": shrink}) as learner:
        start = perf_counter()
        learner.learn(_flat(train.images), train.labels)
        seconds = perf_counter() - start
        # In parts, so that a test set of any size stays under the limit on a request.
        parts = np.array_split(_flat(test_images), 1 + test_images.nbytes // 2**24)
        predictions = np.concatenate([learner.predict_batch(part).prediction for part in parts])
        return _Fit(predictions, np.array(learner.model().weights), seconds)


def _fit_offline(train: Examples, test_images: Array) -> _Fit:
    # An SVM leaves its intercept unpenalised. LinearSVC cannot, but scaling it by 5 comes close,
    # some twenty times faster than the exact solver SVC.
    machine = LinearSVC(C=C, loss="hinge", intercept_scaling=5, max_iter=100_000, random_state=0)
    start = perf_counter()
    machine.fit(normalize(_flat(train.images)), train.labels)
    seconds = perf_counter() - start
    return _Fit(machine.predict(normalize(_flat(test_images))), machine.coef_[0], seconds)


def _flat(images: Array) -> Array:
    return images.reshape(len(images), -1)


def draw(result: Result) -> Figure:
    digits, trials, weights = result
    figure = style.page(
        f"One online pass against an offline SVM: 3 or 5, on {digits.source}",
        f"{len(digits.train.labels):,} training and "
        f"{len(digits.test.labels):,} test images, scaled to length 1. Lines: mean of "
        f"{len(grouped(trials, 'draw'))} random draws; bands: their range.\nOnline: λ = {L2}, "
        f"timed with HTTP and the commit to disk. Offline: scikit-learn's LinearSVC, hinge loss, "
        f"C = {C}, timed in memory. Each time is the best of the draws.",
        height=8.4,
    )
    grid = figure.add_gridspec(2, 1, height_ratios=(4, 3))
    curves, pictures = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    by_examples, by_time = curves.subplots(1, 2, sharey=True)
    for index, (learner, own) in enumerate(grouped(trials, "learner").items()):
        _draw_accuracy(by_examples, by_time, learner, own, index)
    by_examples.set(
        title="Accuracy against examples",
        xlabel="training examples (log scale)",
        ylabel="test accuracy",
    )
    by_time.set(title="Accuracy against time", xlabel="training time in milliseconds (log scale)")
    by_examples.yaxis.set_major_formatter("{x:.0%}")
    curves.legend(loc="outside lower center", ncols=3)
    for axes in by_examples, by_time:
        style.logarithmic(axes.xaxis)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    by_examples.set_ylim(top=1.01)
    _draw_weights(pictures, weights, digits.train.images.shape[1:])
    return figure


def _draw_accuracy(
    by_examples: Axes, by_time: Axes, learner: str, trials: list[Trial], index: int
) -> None:
    samples, look = grouped(trials, "examples"), style.series(index)
    accuracy = np.array([column(draws, "test_accuracy") for draws in samples.values()])
    seconds = np.min([column(draws, "seconds") for draws in samples.values()], axis=1)
    sizes, mean = list(samples), accuracy.mean(axis=1)
    by_examples.plot(sizes, mean, label=f"{learner}: ends at {mean[-1]:.1%}", **look)
    by_examples.fill_between(
        sizes, accuracy.min(axis=1), accuracy.max(axis=1), color=look["color"], alpha=0.12, lw=0
    )
    by_time.plot(1000 * seconds, mean, linewidth=1, **look)


def _draw_weights(figure: SubFigure, weights: list[Weight], shape: tuple[int, ...]) -> None:
    learners = grouped(weights, "learner")
    panels = figure.subplots(1, len(learners))
    for axes, (learner, own) in zip(panels, learners.items(), strict=True):
        image = np.reshape(column(own, "weight"), shape)
        shown = axes.imshow(image / (abs(image).max() or 1), cmap="PuOr_r", vmin=-1, vmax=1)
        axes.set(title=f"Weights: {learner}", xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
    scale = figure.colorbar(shown, ax=panels, shrink=0.9, label="weight, over the largest")
    scale.set_ticks([-1, 0, 1], labels=["ink here\nmeans 5", "0", "ink here\nmeans 3"])
