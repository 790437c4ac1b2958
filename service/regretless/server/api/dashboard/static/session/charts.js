// The two charts of a session: how it has done lately, and its counter against its bound.

import { card, fill, h, toggle } from "../lib/dom.js";
import { number, percent, plural, quantityName } from "../lib/format.js";
import { qualityOf } from "../lib/health.js";
import { linePlot } from "./plot.js";
import { againstBound, errors, recent } from "./series.js";

const DWARFED = 30;
const RECENT_NAMES = {
  mistakes: "Error rate",
  reward: "Mean reward",
  mae: "Mean absolute error",
  loss: "Mean loss",
  regret: "Regret a round",
};

const hasValues = (line) => line.some((point) => point.y != null);

export function recentChart() {
  const title = h("span");
  const note = h("small");
  const plot = linePlot();

  function show({ points, info: { counter }, report }) {
    const { key, window, value, rival } = report.trend ? errors(report) : recent(points, counter);
    const format = key === "mistakes" ? percent : number;
    const label = RECENT_NAMES[key];
    const lines = [{ label, data: value, tone: "accent", fill: "origin" }];

    if (rival)
      lines.push({ label: "Guessing the mean", data: rival, tone: "baseline", dashed: true });
    const { baseline, rounds } = qualityOf(report);
    if (baseline != null && (key === "mistakes" || key === "reward")) {
      const data = [counter.rounds - rounds, counter.rounds].map((x) => ({ x, y: baseline }));
      lines.push({ label: "Recent baseline", data, tone: "baseline", dashed: true });
    }
    const start = report.trend?.length ? report.trend[0].round - report.trend[0].rounds : 0;
    const alarms = report.drift.alarms.filter((round) => round > start);
    if (alarms.length && value.length) {
      const height = (round) => (value.find(({ x }) => x >= round) ?? value.at(-1)).y;
      const data = alarms.map((x) => ({ x, y: height(x) }));
      lines.push({ label: "Drift alarm", data, tone: "alarm", marks: true });
    }
    fill(title, `${label} over time`);
    const span = plural(Math.min(window, counter.rounds), "round");
    fill(note, counter.rounds > 0 && `each point averages about ${span}`);
    plot.draw(lines, counter.rounds, {
      start,
      format: key === "mistakes" ? percent : undefined,
      summary: `${label} by round: now ${value.length ? format(value.at(-1).y) : "unknown"}`,
    });
  }
  return { element: card("recent-chart", title, note, plot.elements), show, close: plot.close };
}

export function boundChart() {
  const title = h("span");
  const plot = linePlot();
  let chosenByUser = false;
  let latest;
  const log = toggle("Log scale", () => {
    chosenByUser = true;
    show(latest);
  });

  function show(view) {
    latest = view;
    const { counter } = view.info;
    const { key, value, bound, low, high } = againstBound(view.points, counter);
    // Once contexts decide a bandit's pulls, it has no regret to draw.
    element.hidden = counter.rounds > 0 && counter[key] == null;
    const name = quantityName(key, counter);
    const lines = [{ label: name, data: value, tone: "second" }];
    if (hasValues(bound)) {
      const tone = counter.bound_status === "violated" ? "danger" : "bound";
      const label = `Bound (${counter.bound_status ?? "since dropped"})`;
      lines.push({ label, data: bound, tone, dashed: true });
    }
    if (hasValues(low)) {
      lines.push({ label: "95% interval", name: "High end", data: high, tone: "band", fill: "+1" });
      lines.push({ name: "Low end", data: low, tone: "band" });
    }
    if (!chosenByUser)
      log.box.checked = counter.bound > DWARFED * Math.abs(counter[key] || Infinity);

    fill(title, hasValues(bound) ? `${name} against the bound` : name);
    const limit = counter.bound == null ? "" : `, bound ${number(counter.bound)}`;
    plot.draw(lines, counter.rounds, {
      logarithmic: log.box.checked,
      counts: key !== "regret",
      summary: `${name} by round: now ${number(counter[key])}${limit}`,
    });
  }
  const element = card("bound-chart", title, log.element, plot.elements);
  return { element, show, close: plot.close };
}
