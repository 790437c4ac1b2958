// A round in a few words: what came in, what was served, and the answer.

import { isObject, leaves } from "../lib/events.js";
import { clipped, precise, valueInBrief } from "../lib/format.js";

const MOST_CHARACTERS = 140;

export function inputsOf({ x, gradient, losses }) {
  const given = x ?? gradient ?? losses;
  if (given == null) return null;
  const named = ([path, value]) => `${path.join(".")}: ${valueInBrief(value)}`;
  const all = isObject(given) ? leaves(given).map(named).join(", ") : valueInBrief(given);
  return clipped(all, MOST_CHARACTERS);
}

const byDefault = ({ source }) => (source === "default" ? " (default)" : "");
const reward = (round) => (round.reward == null ? null : `${round.reward}${byDefault(round)}`);
const rewards = (round) =>
  round.rewards?.length > 1
    ? round.rewards.map((one) => one ?? "–").join(", ") + byDefault(round)
    : reward(round);
const truth = (round) => (round.y == null ? null : valueInBrief(round.y) + byDefault(round));
const ifNumber = (value) => (typeof value === "number" ? precise(value) : null);

const COLUMNS = {
  classifier: { Served: ({ prediction }) => String(prediction ?? "–"), Label: truth },
  regressor: { Served: ({ prediction }) => ifNumber(prediction), "True value": truth },
  optimiser: { Loss: ({ loss }) => ifNumber(loss) },
  bandit: { Arm: ({ arm }) => String(arm ?? "–"), Reward: reward },
  ranker: { Shown: ({ ranking }) => ranking?.map(({ id }) => id).join(", "), Reward: rewards },
};

/** Each column's title for these rounds, and how to read it from one. */
export const columnsOf = (kind, rounds) => ({
  ...(rounds.some(({ unit }) => unit != null) && { Unit: ({ unit }) => unit }),
  ...COLUMNS[kind],
});
