"""Policies for the ranking worlds: a session over HTTP, and Vowpal Wabbit in this process."""

import numpy as np
import vowpalwabbit


class OverHttp:
    def __init__(self, session):
        self._session = session

    def rank(self, requests, slots):
        xs, offers = zip(*requests, strict=True)
        body = {"x": xs, "candidates": offers, "slots": [slots] * len(xs)}
        reply = self._session.call("POST", "/rank/batch", json=body).json()
        places = ({one["id"]: at for at, one in enumerate(offer)} for offer in offers)
        slates = zip(places, reply["ranking"], reply["id"], strict=True)
        return [([at[one["id"]] for one in slate], token) for at, slate, token in slates]

    def learn(self, feedback):
        ids, rewards = zip(*feedback, strict=True)
        self._session.call("POST", "/reward/batch", json={"id": ids, "rewards": rewards})


class Vowpal:
    """Draws the first slot, fills the others with its favourites, and learns from every slot.

    It is given each number standardised, by the logarithm where all are positive and skewed, with
    the moments of `sample`. The session gets the raw numbers.
    """

    def __init__(self, options, sample, seed):
        self._model = vowpalwabbit.Workspace(f"--cb_explore_adf -q UA {options} --quiet")
        self._rng, self._scales, self._lines = np.random.default_rng(seed), {}, {}
        seen = {}
        for x, offer, *_ in sample:
            for features in (x, *(one.get("x", {}) for one in offer)):
                for name, value in features.items():
                    if isinstance(value, int | float):
                        seen.setdefault(name, []).append(value)
        for name, values in seen.items():
            logged = min(values) > 0 and np.std(values) > 0.6 * np.mean(values)
            values = np.log(values) if logged else values
            self._scales[name] = logged, np.mean(values), np.std(values) or 1

    def rank(self, requests, slots):
        slates = []
        for x, offer in requests:
            lines = [f"shared |U {self._spelled(x)}", *map(self._action, offer)]
            chances = np.array(self._model.predict(lines))
            first = min(np.searchsorted(chances.cumsum(), self._rng.random()), len(chances) - 1)
            rest = (at for at in np.argsort(-chances, kind="stable")[:slots] if at != first)
            shown = [first, *rest][:slots]
            slates.append((shown, (lines, shown, [chances[first], *[1] * (slots - 1)])))
        return slates

    def learn(self, feedback):
        for (lines, shown, drawn), rewards in feedback:
            for at, chance, reward in zip(shown, drawn, rewards, strict=True):
                labelled = list(lines)
                labelled[at + 1] = f"0:{-reward}:{chance} {lines[at + 1]}"
                self._model.learn(labelled)

    def _action(self, candidate):
        if (name := candidate["id"]) not in self._lines:
            self._lines[name] = f"|I {name} |A {self._spelled(candidate.get('x', {}))}"
        return self._lines[name]

    def _spelled(self, x):
        words = []
        for name, value in x.items():
            if isinstance(value, list):
                words += [
                    f"{name}={item.replace(' ', '')}"
                    if isinstance(item, str)
                    else f"{name}{at}:{item}"
                    for at, item in enumerate(value)
                ]
            elif isinstance(value, str):
                words.append(f"{name}={value}")
            else:
                logged, mean, spread = self._scales[name]
                if logged:
                    value = np.log(value) if value > 0 else mean - 4 * spread
                words.append(f"{name}:{(value - mean) / spread:.3f}")
        return " ".join(words)
