"""The signals of one round. An array of `forecasts` is indexed by round, signal and output.

There is an output for each class, or one for a number. The members write the first signals, the
stacks read those and write their own, and the mixture writes what is served.
"""

LINEAR, ADDITIVE, NETWORK, BOOSTED, FIRST_TREES = range(5)
# Votes of the forest's examples; `votes` says how each weighs them.
FINE, COARSE, SHARP, SMOOTH, LAGGED_VOTE = range(5, 10)
# Fading means of the targets and of the stack's residuals, as they stood some rounds ago.
LAGGED_MEAN, LAGGED_RESIDUAL = range(10, 12)
# Signals from here to STACK lean on the latest labels, so they count only at a known age.
NEWER, ALIKE, OF_LATEST, NEWEST = range(12, 16)
LAST, RECENT_MEAN, SLOW_MEAN, RESIDUAL, RECENT_RESIDUAL, SLOW_RESIDUAL = range(16, 22)
# STACK is blind to those. AGED_STACK adds them where the age is known, and else repeats STACK.
STACK, AGED_STACK, SERVED = range(22, 25)
# 1 for a row like none of the latest, as most are after a file that is sorted by a feature.
REMOTE, CLASS_SIGNALS = range(25, 27)
# A number also has its neighbours' mean deviation, its expected error, the limits of a forecast,
# the linear forecast before those limits, 1 if that one fits closely, and an interval.
DEVIATION, ERROR, FLOOR, CEILING, LINE, ON_A_LINE, LOW, HIGH = range(26, 34)
OFFSET, VALUE_SIGNALS = range(34, 36)  # what the mixture adds to every member

MEMBERS = {
    "linear": LINEAR,
    "additive": ADDITIVE,
    "forest": FINE,
    "boosted": BOOSTED,
    "network": NETWORK,
    "stack": AGED_STACK,
}
MEMBER_SIGNALS = tuple(MEMBERS.values())
