// The top of a session's report: its warnings, and its main figures as tiles.

import { namesWinner } from "../lib/catalogue.js";
import { fill, h } from "../lib/dom.js";
import { number, percent, plural, range, signed } from "../lib/format.js";
import { health, METRICS, qualityOf } from "../lib/health.js";

export function headline() {
  const warnings = h("ul.warnings", { "aria-label": "Warnings" });
  const tiles = h("dl.tiles");
  const period = h("p.period");

  function show({ info, report }) {
    const quality = qualityOf(report);
    const { tone } = health(quality, info.counter);
    warnings.dataset.tone = tone === "poor" ? tone : "fair";
    fill(
      warnings,
      report.warnings.map((warning) => h("li", {}, warning)),
    );
    const ofLife = [orderSentTile(info.counter), roundsTile(info.counter, report.units)];
    fill(tiles, qualityTile(quality, report, tone), otherTiles(report, info), ofLife);
    const span = `Over the last ${plural(quality.rounds, "round")}`;
    fill(period, quality.rounds > 0 && [span, lateness(report.recent)]);
  }
  return { element: h("div.headline", {}, warnings, period, tiles), show };
}

function lateness({ label_delay: delay }) {
  if (delay == null) return null;
  return delay === 0
    ? ". Their labels typically came before the next prediction."
    : `. Their labels came a median of ${plural(delay, "prediction")} late.`;
}

function qualityTile({ metric, value, baseline }, { lifetime, since_round }, tone) {
  const { name, format, baseline: rule } = METRICS[metric];
  const ever = since_round > 1 ? `since round ${number(since_round)}` : "over its life";
  const notes = [
    baseline != null && `${format(baseline)} by ${rule}`,
    value != null && `${format(lifetime[metric])} ${ever}`,
  ];
  return tile(name, format(value), notes, tone);
}

function otherTiles({ recent, arms, winner, personalised }, { algorithm }) {
  const { auc, average_precision, log_loss, rmse, coverage, gain } = recent;
  return [
    auc != null && tile("AUC", number(auc), [`average precision ${number(average_precision)}`]),
    log_loss != null && tile("Log loss", number(log_loss), ["of the probabilities served"]),
    rmse != null && tile("Root mean squared error", number(rmse)),
    coverage != null && tile("Coverage", percent(coverage), ["of targets fell in their interval"]),
    gain &&
      tile("Gain over random choice", signed(gain.value), [
        "estimated reward a round",
        `95% interval ${range(gain.interval, signed)}`,
      ]),
    personalised &&
      tile("Gain from the context", signed(personalised.value), [
        "against the one best arm, over its life",
        `95% interval ${range(personalised.interval, signed)}`,
      ]),
    arms && winnerTile(arms, winner, algorithm, personalised?.interval[0] > 0),
  ];
}

function winnerTile(arms, winner, algorithm, contextWins) {
  if (contextWins) {
    const notes = ["it beats any one arm", winner != null && `${winner} is the best of those`];
    return tile("Winner", "By context", notes, "good");
  }
  if (winner != null)
    return tile("Winner", h("bdi", {}, String(winner)), ["the test can end"], "good");
  const leader = arms.reduce((best, arm) => (arm.chance_best > best.chance_best ? arm : best));
  const leads = leader.pulls > 0 && `${leader.arm} leads`;
  if (namesWinner(algorithm)) return tile("Winner", "None yet", [leads]);
  return tile("Winner", "Not tested", [leads, `${algorithm} never names one`]);
}

/** A ranker's regret is against the order sent, so its negative is what ranking has added. */
function orderSentTile({ regret_against, regret, regret_interval: interval, rounds }) {
  if (regret_against !== "baseline" || !rounds) return null;
  const gain = (total) => -total / rounds;
  return tile("Gain over the order sent", signed(gain(regret)), [
    "estimated reward a round, over its life",
    interval && `95% interval ${range(interval.map(gain).reverse(), signed)}`,
  ]);
}

function roundsTile(counter, units) {
  const unsettled = { pending: "open", expired: "expired", cancelled: "cancelled" };
  const counts = Object.keys(unsettled)
    .filter((key) => counter[key] > 0)
    .map((key) => `${number(counter[key])} ${unsettled[key]}`);
  const kept = units > 0 && `${plural(units, "unit")}, each kept on its arm`;
  return tile("Rounds", number(counter.rounds), ["learned in all", counts.join(", "), kept]);
}

function tile(name, value, notes = [], tone = null) {
  const lines = notes.filter(Boolean).map((note) => h("small", {}, note));
  const figure = h("dd", {}, h("strong", {}, value), lines);
  return h("div.card", { "data-tone": tone }, h("dt", {}, name), figure);
}
