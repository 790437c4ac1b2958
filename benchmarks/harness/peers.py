"""River's and Vowpal Wabbit's learners, each as a function from a stream to its predictions."""

from functools import partial

import vowpalwabbit
from river import feature_extraction, forest, linear_model, neighbors, optim, preprocessing, tree


def peers_for(stream):
    if stream.classifies:
        amf = partial(forest.AMFClassifier, n_estimators=10, seed=1)
        arf, hat = forest.ARFClassifier, tree.HoeffdingAdaptiveTreeClassifier
        binary = len(set(stream.y)) == 2
        linear = linear_model.LogisticRegression if binary else linear_model.SoftmaxRegression
        knn, more = neighbors.KNNClassifier, {"ALMA": linear_model.ALMAClassifier} if binary else {}
    else:
        amf = partial(forest.AMFRegressor, n_estimators=10, seed=1)
        arf, hat = forest.ARFRegressor, tree.HoeffdingAdaptiveTreeRegressor
        linear = partial(linear_model.LinearRegression, optim.SGD(0.005))
        knn, more = neighbors.KNNRegressor, {}
    scaled = {
        "AMF": amf,
        "ARF": partial(arf, n_models=10, seed=1),
        "adaptive tree": partial(hat, seed=1),
        "neighbours": lambda: knn(engine=neighbors.LazySearch(window_size=200)),
        "linear": linear,
        **more,
    }
    return {
        **{f"River {name}": partial(river, model, scale=True) for name, model in scaled.items()},
        "River AMF, unscaled": partial(river, amf, scale=False),
        "Vowpal Wabbit": partial(vowpal, ""),
        "Vowpal Wabbit, quadratic": partial(vowpal, "-q ::"),
        "the last label": lambda stream: [
            stream.y[0] if not stream.classifies else None,
            *stream.y[:-1],
        ],
    }


def river(new_model, stream, *, scale):
    """Categories are one-hot, with every column present, since River's forests need that."""
    model, scaler, classes = new_model(), preprocessing.StandardScaler(), sorted(set(stream.y))
    flat = [_flat(x, stream) for x in stream.x]
    zeros = dict.fromkeys((name for x in flat for name in x), 0.0)
    binary = stream.classifies and len(classes) == 2
    predictions = []
    for x, y in zip(flat, stream.y, strict=True):
        x = zeros | x
        if scale:
            scaler.learn_one(x)
            x = scaler.transform_one(x)
        guess = model.predict_one(x)
        if stream.classifies:
            predictions.append(classes[guess] if binary and guess is not None else guess)
        else:
            predictions.append(guess or 0.0)
        model.learn_one(x, y == classes[1] if binary else y)
    return predictions


def vowpal(options, stream):
    classes = sorted(set(stream.y)) if stream.classifies else []
    job = (
        f"--oaa {len(classes)}"
        if len(classes) > 2
        else "--loss_function logistic" * len(classes[:1])
    )
    model, predictions = vowpalwabbit.Workspace(f"{job} {options} --quiet"), []
    for x, y in zip(stream.x, stream.y, strict=True):
        line = "| " + " ".join(f"{_spelled(k)}:{v}" for k, v in _flat(x, stream).items())
        guess = model.predict(line)
        if len(classes) > 2:
            guess, y = classes[guess - 1], classes.index(y) + 1
        elif classes:
            guess, y = classes[guess > 0], 2 * classes.index(y) - 1
        predictions.append(guess)
        model.learn(f"{y} {line}")
    model.finish()
    return predictions


def _flat(x, stream):
    flat = {}
    for name, value in x.items() if isinstance(x, dict) else enumerate(x):
        if name in stream.text:
            flat |= dict.fromkeys(feature_extraction.BagOfWords().transform_one(value), 1.0)
        elif isinstance(value, str):
            flat[f"{name}={value}"] = 1.0
        elif value is not None:
            flat[f"x{name}"] = float(value)
    return flat


def _spelled(name):
    return name.replace(" ", "_").replace(":", "_").replace("|", "_")
