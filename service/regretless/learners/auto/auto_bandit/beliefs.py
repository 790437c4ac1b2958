"""Beta beliefs about the arms' means, with the rewards' spread and a shared prior both learned.

Rewards are scaled to [0, 1]. One of mean m can have a variance of at most m(1 - m), as a click
has. One with a fraction d of that variance says as much as 1/d clicks, and is counted so.
"""

import numpy as np

from regretless.numerics.kernels import Floats, kernel

_LEAST_DISPERSION = 1e-3
_DOUBT = 0.25  # the weight on "as noisy as clicks": the variance of one fair coin
_SHARING = 1.0  # the weight, in the same units, of all arms' dispersion in each one's
_MOST_EVIDENCE = 1e12  # beyond this the quadrature would lose its precision


@kernel
def posteriors(pulls: Floats, means: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """Each arm's two Beta parameters. `spreads` are sums of squared distances from `means`."""
    spread = widest = _DOUBT
    total, count = 1.0, 2.0
    for j in range(len(pulls)):
        spread += spreads[j]
        widest += max(0.0, pulls[j] - 1) * means[j] * (1 - means[j])
        total += pulls[j] * means[j]
        count += pulls[j]
    shared = min(1.0, spread / widest)

    # The prior is the widest Beta that has the typical arm's mean and no pole. An arm counts
    # towards that mean only until it is well known, or the favourite would stand for them all.
    enough = 1 / min(total / count, 1 - total / count)
    total, count = 1.0, 2.0
    for j in range(len(pulls)):
        weight = pulls[j] * enough / (pulls[j] + enough)
        total += weight * means[j]
        count += weight
    strength = count / min(total, count - total)
    prior = total / count

    a, b = np.empty(len(pulls)), np.empty(len(pulls))
    for j in range(len(pulls)):
        widest = max(0.0, pulls[j] - 1) * means[j] * (1 - means[j])
        dispersion = min(1.0, (spreads[j] + _SHARING * shared) / (widest + _SHARING))
        evidence = min(_MOST_EVIDENCE, pulls[j] / max(_LEAST_DISPERSION, dispersion))
        a[j] = max(1.0, strength * prior) + evidence * means[j]
        b[j] = max(1.0, strength * (1 - prior)) + evidence * (1 - means[j])
    return a, b
