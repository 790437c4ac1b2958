// What the charts draw, worked out from a session's curve.

const WINDOWS_IN_A_LIFE = 25;
const SMALLEST_WINDOW = 20;

/** The counter's key to show: the one that the bound limits, wherever there is a bound. */
export function headlineKey(counter) {
  return counter.bound_on ?? (counter.mistakes == null ? "regret" : "mistakes");
}

/** The curve, ending at the present counter. */
export function upToNow(points, counter) {
  return counter.rounds
    ? [...points.filter((point) => point.rounds < counter.rounds), counter]
    : [];
}

/** A quantity, its interval, and the bound at those points where it limited that quantity. */
export function againstBound(points, counter) {
  const key = headlineKey(counter);
  const line = (read) => points.map((point) => ({ x: point.rounds, y: read(point) ?? null }));
  const interval = (end) =>
    line((point) => (key === "regret" ? point.regret_interval?.[end] : null));
  return {
    key,
    value: line((point) => point[key]),
    bound: line((point) => (point.bound_on === key ? point.bound : null)),
    low: interval(0),
    high: interval(1),
  };
}

/** The mean for each round of a running total, over a trailing window, so that drift shows. */
export function recent(points, counter) {
  const key = ["mistakes", "reward", "loss", "regret"].find((name) => counter[name] != null);
  const window = Math.max(SMALLEST_WINDOW, Math.round(counter.rounds / WINDOWS_IN_A_LIFE));
  const totals = [{ rounds: 0, [key]: 0 }, ...points.filter((point) => point.rounds > 0)];
  const value = [];
  let start = 0;
  for (const point of totals.slice(1)) {
    while (point.rounds - totals[start + 1].rounds >= window) start += 1;
    const span = point.rounds - totals[start].rounds;
    // A young session shows its first, short windows too: it has nothing else.
    if (span >= window || counter.rounds < 3 * window) {
      value.push({ x: point.rounds, y: (point[key] - totals[start][key]) / span });
    }
  }
  return { key, window, value };
}

/** A regressor's absolute error and its baseline's, in the form that `recent` gives. */
export function errors({ trend }) {
  const line = (key) => trend.map((point) => ({ x: point.round, y: point[key] }));
  const window = trend[0]?.rounds ?? 0;
  return { key: "mae", window, value: line("mae"), rival: line("baseline_mae") };
}
