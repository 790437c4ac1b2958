// A round in a few words: what came in, what was served, and the answer.

import { isObject, leaves } from "../lib/events.js";
import { clipped, precise } from "../lib/format.js";

const MOST_CHARACTERS = 140;

const text = (value) => (typeof value === "object" ? JSON.stringify(value) : String(value));

export function inputsOf({ x, gradient, losses }) {
  const given = x ?? gradient ?? losses;
  if (given == null) return null;
  const named = ([path, value]) => `${path.join(".")}: ${text(value)}`;
  const all = isObject(given) ? leaves(given).map(named).join(", ") : text(given);
  return clipped(all, MOST_CHARACTERS);
}

const byDefault = ({ source }) => (source === "default" ? " (default)" : "");
const reward = (round) => (round.reward == null ? null : `${round.reward}${byDefault(round)}`);
const truth = (round) => (round.y == null ? null : `${round.y}${byDefault(round)}`);
const ifNumber = (value) => (typeof value === "number" ? precise(value) : null);

/** By the kind of session: each column's title, and how to read it from a round. */
export const COLUMNS = {
  classifier: { Served: ({ prediction }) => String(prediction ?? "–"), Label: truth },
  regressor: { Served: ({ prediction }) => ifNumber(prediction), "True value": truth },
  optimiser: { Loss: ({ loss }) => ifNumber(loss) },
  bandit: { Arm: ({ arm }) => String(arm ?? "–"), Reward: reward },
  ranker: { Shown: ({ ranking }) => ranking?.map(({ id }) => id).join(", "), Reward: reward },
};
