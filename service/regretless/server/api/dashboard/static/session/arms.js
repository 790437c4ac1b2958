// A bandit's arms, the best first.

import { badge, card, h } from "../lib/dom.js";
import { number, percent, range } from "../lib/format.js";
import { longTable, nameCell, titledCell } from "../lib/table.js";

export function armsCard() {
  const table = longTable("arms", "arms");
  const note = h("small");

  function show({ info, report, model }) {
    // A contextual bandit's report has no arms, as an arm's mean depends on who was shown it.
    const arms = report.arms ?? model?.arms;
    if (!arms) return;
    const retired = new Set(info.retired_arms);
    const merit = (arm) => [
      !retired.has(arm.arm),
      arm.arm === report.winner,
      arm.mean ?? -Infinity,
    ];
    const bestFirst = (a, b) => merit(a).reduce((order, x, i) => order || merit(b)[i] - x, 0);
    const bar = intervalBars(arms);
    const row = (arm) => {
      const marks = [
        arm.arm === report.winner && badge("winner", "good"),
        retired.has(arm.arm) && badge("retired", "none"),
      ];
      const figures = [
        titledCell("Pulls", number(arm.pulls)),
        titledCell("Mean", number(arm.mean)),
      ];
      const tested = report.arms && [
        titledCell("95% interval", range(arm.interval)),
        titledCell("Chance best", percent(arm.chance_best)),
      ];
      return h("tr", {}, nameCell(arm.arm, marks), h("td.track", {}, bar(arm)), figures, tested);
    };
    table.show({
      head: ["Arm", "", "Pulls", "Mean", ...(report.arms ? ["95% interval", "Chance best"] : [])],
      items: arms.toSorted(bestFirst),
      name: ({ arm }) => String(arm),
      row,
    });
    const advice =
      report.personalised?.interval[0] > 0
        ? "Each mean is what the arm would earn if everyone got it."
        : "End a test when a winner is named.";
    note.textContent = report.arms
      ? `The chance of being best is an estimate. ${advice} ${report.basis ?? ""}`
      : "Each mean is over the contexts in which the arm was chosen.";
  }
  return { element: card("wide", "Arms", null, table.element, note), show };
}

/** Makes an arm's mean a dot inside its interval, on a scale that all the arms share. */
function intervalBars(arms) {
  const pulled = arms.filter(({ mean }) => mean != null);
  const means = pulled.map(({ mean }) => mean);
  const ends = pulled.flatMap(({ mean, interval }) => interval ?? [mean]);
  // One barely tried arm's interval must not squeeze all the others into a corner.
  const [least, most] = [Math.min(...means), Math.max(...means)];
  const margin = Math.max(most - least, Math.abs(most)) || Infinity;
  const low = Math.max(Math.min(...ends), least - margin);
  const high = Math.min(Math.max(...ends), most + margin);
  const place = (value) => 100 * Math.max(0, Math.min(1, (value - low) / (high - low || 1)));
  return ({ mean, interval }) => {
    if (mean == null) return null;
    const [from, to] = (interval ?? [mean, mean]).map(place);
    return h(
      "div.interval",
      { title: interval && `95% interval ${range(interval)}` },
      h("i", { style: { left: `${from}%`, width: `${to - from}%` } }),
      h("b", { style: { left: `${place(mean)}%` } }),
    );
  };
}
