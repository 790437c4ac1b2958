"""The best of a finite set in hindsight: an expert, a hypothesis or a disjunction."""

from itertools import combinations
from math import comb

import numpy as np

from regretless.errors import CannotAudit
from regretless.features.vocabulary import Vocabulary
from regretless.server.history.audit.examples import Evidence, Finding
from regretless.server.history.audit.losses import Array

_VALUES_AT_ONCE = 2**18
_MOST_PREFIXES, _MOST_WORDS = 200_000, 2e9


def for_hedge(evidence: Evidence) -> Finding:
    examples = evidence.examples
    power = 2 if evidence.state.learner.params.loss == "squared" else 1
    totals, step = np.zeros(examples.width), max(1, _VALUES_AT_ONCE // examples.width)
    for first in range(0, len(examples.y), step):
        block, y = examples.dense(first, first + step), examples.y[first : first + step, None]
        totals += np.where(np.isnan(y), block, np.abs(block - y) ** power).sum(axis=0)
    least = float(totals.min())
    text = "The comparator is the expert with the least loss."
    return Finding("loss", _expert(evidence, totals), least, least, text)


def for_votes(evidence: Evidence) -> Finding:
    examples = evidence.examples
    agreement = examples.combined((2.0 * examples.y - 1)[None])[0]
    mistakes = (len(examples.y) - agreement) / 2
    fewest = int(mistakes.min())
    text = "The comparator is the expert with the fewest mistakes."
    return Finding("mistakes", _expert(evidence, mistakes), fewest, fewest, text)


def _expert(evidence: Evidence, totals: Array) -> dict[str, int | str]:
    best, dictionary = int(totals.argmin()), evidence.state.space.dictionary
    return {"expert": best if dictionary is None else str(list(dictionary.columns)[best])}


def for_table(evidence: Evidence) -> Finding:
    examples, labels = evidence.examples, Vocabulary(evidence.labels)
    points = examples.rows.values.astype(np.int64)
    pairs, counts = np.unique(points * len(labels) + examples.y, return_counts=True)
    seen, truths = np.divmod(pairs, len(labels))
    mistakes = [
        int(counts[np.array(list(map(labels.find, hypothesis)))[seen] != truths].sum())
        for hypothesis in evidence.state.learner.params.hypotheses
    ]
    fewest = min(mistakes)
    text = "The comparator is the row of the table, from 0, with the fewest mistakes."
    return Finding("mistakes", {"hypothesis": mistakes.index(fewest)}, fewest, fewest, text)


def for_disjunctions(evidence: Evidence) -> Finding:
    examples, k = evidence.examples, evidence.state.learner.params.k
    if k is None:
        raise CannotAudit(
            f"Without params.k, {evidence.state.config.algorithm} has no class of disjunctions to "
            "be compared with. Fork the session with k, or into perceptron, and audit the fork."
        )
    # A row of bits for each feature that was ever on, with a bit for each round.
    on = examples.rows.values > 0
    rounds = np.concatenate((examples.row_of_entries[on], np.flatnonzero(examples.y)))
    used, places = np.unique(examples.rows.indices[on], return_inverse=True)
    words = len(examples.y) // 64 + 1
    evidence.limits.enforce("max_audit_values", len(used) * words, "Words of 64 rounds' bits")
    bits = np.zeros((len(used) + 1, words), np.uint64)
    places = np.pad(places, (0, len(rounds) - len(places)), constant_values=len(used))
    np.bitwise_or.at(bits, (places, rounds // 64), np.uint64(1) << (rounds % 64).astype(np.uint64))
    features, truth, k = bits[:-1], bits[-1], min(k, len(used))

    whole = k <= 64 and sum(comb(len(used), size) for size in range(k)) <= _MOST_PREFIXES
    whole = whole and sum(comb(len(used), size + 1) for size in range(k)) * words <= _MOST_WORDS
    fewest, members = (_every if whole else _greedily)(features, truth, k)
    how = "with the fewest mistakes" if whole else "found greedily, as there are too many to try"
    text = f"The comparator is a disjunction of at most {k} bits, {how}."
    comparator = {"disjunction": sorted(used[list(members)].tolist())}
    return Finding("mistakes", comparator, fewest, fewest if whole else 0, text)


_Best = tuple[int, tuple[int, ...]]  # mistakes, and the features that make them


def _every(features: Array, truth: Array, k: int) -> _Best:
    best: _Best = int(np.bitwise_count(truth).sum()), ()
    for size in range(k):
        for prefix in combinations(range(len(features) - 1), size):
            found = _extended(features, truth, prefix, max(prefix, default=-1) + 1)
            best = found if found[0] < best[0] else best
    return best


def _greedily(features: Array, truth: Array, k: int) -> _Best:
    best: _Best = int(np.bitwise_count(truth).sum()), ()
    for _ in range(min(k, int(_MOST_WORDS / features.size))):
        found = _extended(features, truth, best[1], 0)
        if found[0] >= best[0]:
            break
        best = found
    return best


def _extended(features: Array, truth: Array, prefix: tuple[int, ...], first: int) -> _Best:
    """The best that one more feature, from `first` on, can make of `prefix`."""
    says = np.bitwise_or.reduce(features[list(prefix)], axis=0)
    mistakes = np.bitwise_count((features[first:] | says) ^ truth).sum(axis=1)
    return int(mistakes.min()), (*prefix, first + int(mistakes.argmin()))
