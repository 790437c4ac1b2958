"""The rows of a sheet, which holds all the forecasts for one round."""

LINEAR, ADDITIVE, NETWORK = range(3)
# Votes of the examples in the window; `votes` says how each weighs them.
FINE, COARSE, NEWER, SHARP, SMOOTH, ALIKE, OF_LATEST, TIMELY = range(3, 11)
# Fading means of the targets, and of what the stack missed them by.
LAST, RECENT, USUAL, MISS, RECENT_MISS, USUAL_MISS = range(11, 17)
FADING = (1.0, 0.2, 0.02, 1.0, 0.1, 0.01)  # the latest round's share in each of those
STACK, SERVED, SPREAD, ROWS = range(17, 21)  # SPREAD is half the width of an interval

MEMBERS = {
    "linear": LINEAR,
    "additive": ADDITIVE,
    "forest": FINE,
    "neighbours": SMOOTH,
    "network": NETWORK,
    "stack": STACK,
}
MEMBER_ROWS = tuple(MEMBERS.values())
