"""The best fixed weights in hindsight, for learners that minimise a convex loss."""

from functools import partial

import numpy as np

from regretless.server.history.audit import losses
from regretless.server.history.audit.findings import Evidence, Finding
from regretless.server.history.audit.solver import EXACT, Objective, minimise

# Corners and flat directions make the last digits cost far more than they tell.
_CLOSE = 1e-5


def for_svm(evidence: Evidence) -> Finding:
    examples, l2 = evidence.examples, evidence.state.learner.params.l2
    weights, value, floor = minimise(
        Objective(examples, losses.hinge, l2 * len(examples.y)), _CLOSE
    )
    text = f"The comparator minimises the sum over rounds of {l2:g} |u|^2 / 2 + max(0, 1 - y u.x)."
    return Finding("loss", evidence.weights(weights[0]), value, floor, text)


def for_ridge(evidence: Evidence) -> Finding:
    examples, l2 = evidence.examples, evidence.state.learner.params.l2
    if examples.weights is not None:
        roots = np.sqrt(examples.weights)
        examples = examples.scaled(1 / roots[examples.row_of_entries])
        examples = examples._replace(y=examples.y * roots)
    objective = Objective(examples, losses.squared, 2 * l2)
    weights, value, floor = minimise(objective, EXACT)
    text = f"The comparator minimises {l2:g} |u|^2 plus its squared errors; its loss is that sum."
    comparator, penalty = evidence.weights(weights[0]), objective.penalty(weights)
    return Finding("loss", comparator, value, floor, text, penalty=penalty)


def for_descent(evidence: Evidence) -> Finding:
    examples, params = evidence.examples, evidence.state.learner.params
    objective = Objective(examples, losses.BY_NAME[params.loss], domain=params.domain)
    if params.loss == "linear":
        total = examples.combined(np.ones((1, len(examples.y))))
        weights = objective.lowest(total)
        value = floor = float((total * weights).sum())
    else:
        weights, value, floor = minimise(objective, EXACT if params.loss == "squared" else _CLOSE)
    text = f"The comparator is the point of the {params.domain.type} of least {params.loss} loss."
    return Finding("loss", evidence.weights(weights[0]), value, floor, text)


def for_logistic(evidence: Evidence) -> Finding:
    examples, classes = evidence.examples, len(evidence.labels)
    evidence.check_room(classes)
    scales = np.full(examples.width, 1e-100)
    np.maximum.at(scales, examples.rows.indices, np.abs(examples.rows.values))
    scaled = examples.scaled(scales[examples.rows.indices])
    loss = partial(losses.softmax, weights=1.0 if examples.weights is None else examples.weights)
    objective = Objective(scaled, loss, 1.0, None, classes)
    weights, value, floor = minimise(objective, _CLOSE)
    text = (
        "The comparator minimises its log loss plus |u|^2 / 2, with each feature divided by its "
        "largest magnitude; its loss is that sum. Without the penalty a best one need not exist."
    )
    comparator, penalty = evidence.weights(weights / scales), objective.penalty(weights)
    return Finding("loss", comparator, value, floor, text, penalty=penalty)
