// One session's row in the list.

import { isUnfinished } from "../file/progress.js";
import { badge, h } from "../lib/dom.js";
import { fromNow, moment, number, plural } from "../lib/format.js";
import { health, healthBadge, METRICS } from "../lib/health.js";

export const TITLES = ["Session", "Status", "Recent quality", "Activity"];

export const needsAttention = (session) =>
  ["poor", "fair"].includes(health(session.quality, session.counter).tone) || isUnfinished(session);

export function summary(session) {
  const { name, algorithm, following, counter, quality, updated_at } = session;
  return [
    h(
      "div",
      {},
      h("h2", {}, name),
      h("small", {}, h("code", {}, algorithm), following && ` · challenges ${following}`),
    ),
    h(
      "div",
      {},
      healthBadge(quality, counter),
      isUnfinished(session) && badge("Unfinished file", "fair"),
    ),
    h("div.against", { "data-tone": health(quality, counter).tone }, againstBaseline(quality)),
    h(
      "div.activity",
      {},
      h("span", {}, plural(counter.rounds, "round")),
      counter.pending > 0 && h("small", {}, `${number(counter.pending)} waiting`),
      h("small", { title: moment(updated_at) }, fromNow(updated_at)),
    ),
  ];
}

function againstBaseline(quality) {
  if (quality?.value == null) return null;
  const { metric, value, baseline } = quality;
  const { name, format } = METRICS[metric];
  const drawn = baseline != null && Math.min(value, baseline) >= 0;
  const line = (label, amount, className) => {
    const width = `${(100 * amount) / (Math.max(value, baseline) || 1)}%`;
    return [
      h("small", {}, label),
      h(`span.${className}`, {}, format(amount)),
      h(`div.${className}`, {}, drawn && h("i", { style: { width } })),
    ];
  };
  const rival = metric === "mean_reward" ? "Baseline, estimated" : "Baseline";
  return [line(name, value, "value"), baseline != null && line(rival, baseline, "baseline")];
}
