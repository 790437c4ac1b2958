// How a session is doing, in a word. It rests on the report, never on a bound that holds.

import { badge } from "./dom.js";
import { number, percent, plural } from "./format.js";

const ENOUGH_ROUNDS = 100; // as the report's own warning needs

export const METRICS = {
  error_rate: { name: "Error rate", format: percent, baseline: "guessing the commonest label" },
  mae: { name: "Mean absolute error", format: number, baseline: "guessing the mean" },
  mean_loss: { name: "Mean loss", format: number },
  mean_reward: { name: "Mean reward", format: number, baseline: "random choice, estimated" },
};

/** A report in the brief form that the listing has. */
export function qualityOf({ recent, lifetime, warnings, drift, counter }) {
  const metric = Object.keys(METRICS).find((key) => key in recent);
  const value = recent[metric];
  const atRandom = recent.gain ? value - recent.gain.value : null;
  return {
    rounds: recent.rounds,
    metric,
    value,
    baseline: recent[`baseline_${metric}`] ?? atRandom,
    gain: lifetime.gain,
    drifting: drift.alarms.at(-1) > counter.rounds - recent.rounds,
    warnings: warnings.length,
  };
}

/** `{text, tone}`, where the tone is good, fair, poor or none. */
export function health(quality, counter) {
  const { rounds = 0, metric, value, baseline, gain, drifting, warnings } = quality ?? {};
  const judged = rounds >= ENOUGH_ROUNDS && baseline != null;
  const rewards = metric === "mean_reward";
  // The baseline of rewards is a rough estimate. Being surely behind it is one of the warnings.
  const ahead = rewards ? gain?.interval[0] > 0 : value < baseline;
  const say = (text, tone) => ({ text, tone });

  // With no warning, the errors are none at all, or the price of a chosen threshold.
  if (judged && !ahead && !rewards && warnings) return say("No better than baseline", "poor");
  if (counter.bound_status === "violated") return say("Bound violated", "poor");
  if (drifting) return say("Drift", "fair");
  if (warnings) return say(plural(warnings, "warning"), "fair");
  if (judged && ahead) return say("Ahead of baseline", "good");
  if (!counter.rounds) return say("No rounds yet", "none");
  return say(rounds < ENOUGH_ROUNDS ? "Too early to say" : "No warnings", "none");
}

export function healthBadge(quality, counter) {
  const { text, tone } = health(quality, counter);
  return badge(text, tone);
}
