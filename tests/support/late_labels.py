"""An unsorted table whose labels come late, and the calls that live traffic would have made."""

import random

DAY = 86_400


def payments(count, seed=0):
    """Rows with an event time `at`, a label `y`, and the time when that became `known`."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        at, amount = 1_700_000_000 + rng.randrange(60 * DAY), round(rng.gauss(0, 1), 3)
        x = {"at": at, "amount": amount, "shop": rng.choice("abc")}
        y = int(amount + rng.gauss(0, 0.5) > 0.5)
        rows.append(x | {"y": y, "known": at + rng.randrange(1, 8 * DAY)})
    return rows


def in_time_order(rows, with_times=False):
    calls = []
    for number, row in enumerate(rows):
        x = {name: value for name, value in row.items() if name not in ("y", "known")}
        calls.append(("predict", {"x": x, "id": number}, row["at"]))
        if row["y"] is not None:
            calls.append(("update", {"y": row["y"], "id": number}, row["known"]))
    assert len({time for _, _, time in calls}) == len(calls), "the order is open to doubt"
    calls.sort(key=lambda call: call[2])
    return calls if with_times else [call[:2] for call in calls]
