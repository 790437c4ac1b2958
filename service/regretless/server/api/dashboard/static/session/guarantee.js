// The counter beside its bound, what is promised in words, and the session's settings.

import { badge, card, fill, h } from "../lib/dom.js";
import { clipped, number, quantityName, range } from "../lib/format.js";

const BOUNDS = {
  proved: ["good", "checked on this stream"],
  conditional: ["fair", "rests on a declaration"],
  expected: ["fair", "holds on average; a run may exceed it"],
  violated: ["poor", "the stream refuted its assumption"],
};
const AGAINST = {
  best_fixed: "against the best fixed choice",
  best_penalised: "against the best fixed weights, which pay the penalty",
  best_per_round: "against each round's best",
  best_member: "against its best member",
  baseline: "against the order sent; below 0 is better",
};
const SETTINGS = ["params", "labels", "features", "feedback", "threshold", "seed", "history"];

export function guaranteeCard() {
  const status = h("span");
  const figures = h("dl.figures");
  const promise = h("p");
  const settings = h("pre");

  function show({ info }) {
    const { bound_status } = info.counter;
    const [tone, meaning] = BOUNDS[bound_status] ?? ["none"];
    fill(status, badge(bound_status ?? "no bound", tone, meaning));
    fill(figures, counterFigures(info.counter));
    fill(promise, info.guarantee);
    const given = SETTINGS.filter((key) => info[key] != null);
    fill(settings, given.map((key) => `${key}: ${written(key, info[key])}`).join("\n"));
  }
  const details = h("details", {}, h("summary", {}, "Settings"), settings);
  return { element: card("guarantee", "Guarantee", status, figures, promise, details), show };
}

const written = (key, value) =>
  key === "seed" && !Number.isSafeInteger(value)
    ? "too long for a browser to hold exactly; the API has it"
    : clipped(JSON.stringify(value), 400);

function counterFigures(counter) {
  const { regret_interval: interval, delay_penalty: delay, bound_on } = counter;
  const regret = [AGAINST[counter.regret_against], interval && `95% interval ${range(interval)}`];
  const bound = [
    BOUNDS[counter.bound_status]?.[1],
    delay > 0 && `${number(delay)} is for late feedback`,
  ];
  return [
    figure("Mistakes", counter.mistakes),
    bound_on === "model_errors" && figure("Model errors", counter.model_errors),
    figure("Reward", counter.reward),
    figure("Loss", counter.loss),
    figure(quantityName("regret", counter), counter.regret, regret),
    figure(`Bound on ${bound_on?.replace("_", " ")}`, counter.bound, bound),
  ];
}

function figure(name, value, notes = []) {
  if (value == null) return null;
  const term = h("dt", {}, h("span", {}, name), h("small", {}, notes.filter(Boolean).join("; ")));
  return h("div", {}, term, h("dd", {}, number(value)));
}
