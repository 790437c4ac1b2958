"""Puts raw features on a common scale, one row at a time, at the cost of its non-zeros.

Every column is divided by its typical magnitude. A column that is often non-zero also gets a
*seat*: it is then centred too, and so takes part in the rounds from which it is absent. The
first `FRONT_SEATS` are easier to get, because a learner models their correlations.

The typical magnitude of values d is sum d^2 / sum |d|. Zeros and specks do not move it, so a
rare flag and a common one are treated alike. It is kept as a `scale` and the `mass`
sum |d| / scale, which neither overflow nor underflow.

A NaN is an unknown value. It stands at its column's centre, and moves no scale or centre.
"""

from math import isnan

from regretless.numerics.kernels import Columns, Floats, Matrix, subroutine

# A column's row in the table starts with these, so that its weights share their cache lines.
# PLACE is the seat's number from 1, or else minus the length of the latest run of sightings.
# Then come pairs of a weight and its certainty, zeroed when the column has to start afresh.
SCALE, MASS, LAST_SEEN, PLACE, HEADER = range(5)
# A seat's row. OCCUPANT is the column plus 1, or 0 for a free seat. LOW and HIGH span its values
# since AGE was a power of two, and STRAYS counts the latest run of those beyond the clip.
OCCUPANT, CENTRE, SPREAD, SPREAD_MASS, AGE, LOW, HIGH, STRAYS, SEAT_FIELDS = range(9)

SEATS = 2048
FRONT_SEATS = 32
SPREADS = 2.0  # a seat's unit: a flag lies 1/2 from its centre, so its unit stays 1
CLIP = 6.0  # the most that one value can say, in units
INTERCEPT = 2.0  # what the constant becomes: it must be free to offset several other weights

_PULL = 3.0  # the most that one value counts for in a scale, so that a few outliers do no harm
_WILD = 1000.0  # a value this many times too large or small is a vote against the scale
_OPENING = 16  # until this round, one sighting earns a front seat
_FRONT_RUN = 6  # after it, this many in a row
_BACK_RUN = 32
_MOVED = 12  # strays in a row that show that a column has moved to another level
_ABSENCE = 64  # rounds unseen that lose a seat


@subroutine
def standardise(
    table: Matrix,
    seats: Matrix,
    taken: int,
    indices: Columns,
    values: Floats,
    columns: Columns,
    z: Floats,
) -> int:
    """Fill `columns` and `z` with the first `taken` seats, then the row's other non-zeros.

    Returns how many entries that makes. A free seat has column -1.
    """
    for seat in range(taken):
        z[seat] = 0.0
    size = taken
    for k in range(len(indices)):
        column, value = indices[k], values[k]
        if table[column, PLACE] > 0:
            z[int(table[column, PLACE]) - 1] = value
        elif value != 0:
            columns[size] = column
            z[size] = _in_units(value, table[column, SCALE])
            size += 1
    for seat in range(taken):
        columns[seat] = int(seats[seat, OCCUPANT]) - 1
        z[seat] = _in_units(z[seat] - seats[seat, CENTRE], seats[seat, SPREAD] * SPREADS)
    return size


@subroutine
def observe(
    table: Matrix,
    seats: Matrix,
    taken: int,
    now: float,
    memory: float,
    indices: Columns,
    values: Floats,
    seated: Floats,
) -> int:
    """Take round `now`'s row into the columns' scales, and hand out seats.

    Leaves each seat's raw value in `seated`, and returns the new `taken`.
    """
    for seat in range(taken):
        seated[seat] = 0.0
    free = 0
    for k in range(len(indices)):
        column, magnitude = indices[k], abs(values[k])
        if magnitude == 0:
            continue
        scale, mass, place = table[column, SCALE], table[column, MASS], table[column, PLACE]
        if isnan(magnitude):  # keeps the column's seat or run of sightings, and adds to neither
            if place > 0:
                seated[int(place) - 1] = magnitude
            elif table[column, LAST_SEEN] < now - 1:
                table[column, PLACE] = 0.0
            table[column, LAST_SEEN] = now
            continue
        if magnitude == scale:
            mass += 1
        elif magnitude > scale * _WILD:
            mass *= 0.5
        elif magnitude * _WILD < scale:
            mass *= 0.9
        else:
            scale, mass = _absorb(scale, mass, magnitude)
        if mass < 0.3:  # outvoted: the column is new, began with an outlier or changed its unit
            scale, mass = magnitude, 1.0
            for field in range(HEADER, table.shape[1]):
                table[column, field] = 0.0
            if place > 0:
                seats[int(place) - 1, CENTRE:] = 0.0
        if place <= 0:
            run = 1 - place if table[column, LAST_SEEN] == now - 1 else 1.0
            place = -run
            if now <= _OPENING or run >= _FRONT_RUN:
                while free < taken and seats[free, OCCUPANT] > 0:
                    free += 1
                if free < (len(seats) if run >= min(now, _BACK_RUN) else FRONT_SEATS):
                    taken, place = max(taken, free + 1), free + 1.0
                    seats[free, OCCUPANT] = column + 1
                    seats[free, AGE] = min(now - 1, _OPENING)
                    if now > 1:  # begin from what the column meant without a seat
                        seats[free, SPREAD] = scale / SPREADS
                        seats[free, SPREAD_MASS] = min(mass, _OPENING)
        if place > 0:
            seated[int(place) - 1] = values[k]
        table[column, SCALE], table[column, MASS] = scale, min(mass, memory)
        table[column, LAST_SEEN], table[column, PLACE] = now, place
    return taken


@subroutine
def recentre(
    table: Matrix,
    seats: Matrix,
    taken: int,
    now: float,
    memory: float,
    centred: bool,
    seated: Floats,
) -> int:
    """Take the `seated` values into the centres and spreads, and free the idle seats.

    Returns the new `taken`. With `centred`, seat 0 is the intercept's, and its weights make up
    for every move of a centre, which so changes no score. Otherwise the centres stay at 0.
    """
    intercept = int(seats[0, OCCUPANT]) - 1 if centred else -1
    for seat in range(1 if centred else 0, taken):
        column, value = int(seats[seat, OCCUPANT]) - 1, seated[seat]
        if column < 0 or isnan(value):
            continue
        centre, spread = seats[seat, CENTRE], seats[seat, SPREAD]
        age = int(seats[seat, AGE]) + 1
        low, high = min(seats[seat, LOW], value), max(seats[seat, HIGH], value)
        if (age - 1) & (age - 2) == 0:
            low = high = value
        strays = seats[seat, STRAYS] + 1 if abs(value - centre) > CLIP * SPREADS * spread else 0.0
        if strays >= _MOVED or (centred and _misled(age, high - low, spread)):
            table[column, HEADER:] = 0.0
            age, spread, strays = 1, 0.0, 0.0

        shift = 0.0
        if age == 1 and centred:
            centre = value
            for field in range(HEADER + 1, table.shape[1], 2):
                table[intercept, field] = 0.0  # a new centre puts the intercept in doubt again
        elif value != centre:
            spread, mass = _absorb(spread, seats[seat, SPREAD_MASS], abs(value - centre))
            seats[seat, SPREAD_MASS] = min(mass, memory)
            if centred:
                shift = _in_units(value - centre, spread * SPREADS) / min(age, memory)
                centre += shift * spread * SPREADS
        seats[seat, CENTRE], seats[seat, SPREAD], seats[seat, AGE] = centre, spread, age
        seats[seat, LOW], seats[seat, HIGH], seats[seat, STRAYS] = low, high, strays

        if now - table[column, LAST_SEEN] > _ABSENCE:
            shift -= _in_units(centre, spread * SPREADS)
            table[column, LAST_SEEN], table[column, PLACE] = now, 0.0
            seats[seat, :] = 0.0
        if shift != 0:
            for field in range(HEADER, table.shape[1], 2):
                table[intercept, field] += shift / INTERCEPT * table[column, field]
    while taken > 0 and seats[taken - 1, OCCUPANT] == 0:
        taken -= 1
    return taken


@subroutine
def _misled(age: int, recent_range: float, spread: float) -> bool:
    """Whether the latter half of a seat's life fits in a sliver of the spread its start set."""
    return age & (age - 1) == 0 and age > _OPENING and 0 < recent_range < spread / 8


@subroutine
def _in_units(value: float, unit: float) -> float:
    return min(max(value / unit, -CLIP), CLIP) if unit > 0 and not isnan(value) else 0.0


@subroutine
def _absorb(scale: float, mass: float, magnitude: float) -> tuple[float, float]:
    """The scale and mass after one more value."""
    if scale == 0:
        return magnitude, 1.0
    ratio = min(magnitude / scale, _PULL)
    growth = (mass + ratio * ratio) / (mass + ratio)
    return scale * growth, (mass + ratio) / growth
