"""Made-up card payments, in which only a card's recent behaviour tells fraud."""

import numpy as np
import pandas as pd

DAY = 86_400
_START = pd.Timestamp("2024-01-01", tz="UTC")


def payments(seed, ordinary=20_000, cards=1_500, bursts=110, days=365):
    """In order of time. A burst is 3 to 8 fraudulent payments on one card, minutes apart."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(3, 9, bursts)
    starts = rng.uniform(0, days * DAY, bursts)
    seconds = [rng.uniform(0, days * DAY, ordinary)]
    seconds += [at + rng.uniform(60, 400, n).cumsum() for at, n in zip(starts, sizes, strict=True)]
    card = np.r_[rng.integers(cards, size=ordinary), rng.integers(cards, size=bursts).repeat(sizes)]
    table = pd.DataFrame(
        {
            "at": _START + pd.to_timedelta(np.concatenate(seconds).round(), unit="s"),
            "card": [f"c{number}" for number in card],
            "shop": rng.choice(["food", "fuel", "travel", "online", "other"], len(card)),
            "amount": rng.lognormal(3.5, 1, len(card)).round(2),
            "fraud": (np.arange(len(card)) >= ordinary).astype(int),
        }
    )
    return table.sort_values("at", ignore_index=True)
