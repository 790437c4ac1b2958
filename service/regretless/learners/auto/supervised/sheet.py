"""The rows of a sheet, which holds all the forecasts for one round."""

(
    LINEAR,
    FAST,
    AVERAGED,
    FINE,
    COARSE,
    NEWER,
    NEWEST_,
    SHARP,
    SMOOTH,
    CLOSE,
    X1,
    X2,
    X3,
    X4,
    X5,
    FINE_RES,
    COARSE_RES,
    LAST,
    RECENT,
    USUAL,
    MISS,
    RECENT_MISS,
    USUAL_MISS,
    STACK,
    SERVED,
    SPREAD,
    ROWS,
) = range(27)

MEMBERS = {
    "linear": LINEAR,
    "forest": FINE,
    "neighbours": SMOOTH,
    "network": AVERAGED,
    "stack": STACK,
}
MEMBER_ROWS = tuple(MEMBERS.values())
