// What a session has learned: its weights as bars or images, or what its members contribute.

import { badge, button, card, fill, h, put, toggle } from "../lib/dom.js";
import { number, percent } from "../lib/format.js";
import { barRows, longTable } from "../lib/table.js";
import { images, isSquare } from "./images.js";

const LARGE_MODEL = 300_000;

const countOf = (weights) => Object.keys(weights).length;

/** Whether the weights are too many to fetch again each time that they change. */
export function isLarge({ features, labels }, model) {
  const vectors = Math.max(1, (labels?.length ?? 0) - 1);
  const known = model?.weights && countOf(vectorsOf(model)[0]);
  return (features.dimension ?? known ?? 0) * vectors >= LARGE_MODEL;
}

const perClass = ({ weights }) => Array.isArray(weights) && typeof weights[0] === "object";
const vectorsOf = (model) => (perClass(model) ? model.weights : [model.weights]);

export function modelCard(loadModel) {
  const title = h("span");
  const body = h("div.model-body");
  const bars = toggle("Bars", () => show(latest));
  const classes = h("select", { "aria-label": "Class", onchange: () => show(latest) });
  const load = button("Load the weights", loadModel, ".small");
  const table = longTable("bars", "features");
  const note = h("small");
  const element = card("model", title, h("div.controls", {}, load, classes, bars.element), body);
  let latest;

  function show(view) {
    latest = view;
    const { info, model } = view;
    load.hidden = !isLarge(info, model);
    bars.element.hidden = classes.hidden = true;
    fill(title, model?.weights ? "Weights" : "Model");
    if (!model) put(body);
    else if (model.weights) showWeights(model, info.features);
    else if (model.members) showMembers(model);
    else if (model.alive != null) put(body, hypothesesLeft(model.alive));
    else put(body, nothingYet());
  }

  function showWeights(model, { intercept }) {
    // In a list the intercept's weight comes last, and is no feature's.
    const bare = (weights) =>
      intercept && Array.isArray(weights) ? weights.slice(0, -1) : weights;
    const vectors = vectorsOf(model).map(bare);
    const several = perClass(model);
    if (!countOf(vectors[0])) return put(body, nothingYet());
    const square = isSquare(vectors[0]);
    bars.element.hidden = !square;
    // Weights that are never negative, such as experts', speak for no label.
    const signed =
      !several && model.labels?.length === 2 && Object.values(vectors[0]).some((w) => w < 0);
    const direction = signed && [
      "Positive weights speak for ",
      h("b", {}, `${model.labels[1]}`),
      ". ",
    ];
    if (square && !bars.box.checked) {
      fill(note, direction);
      return put(body, images(vectors, several && model.labels), note);
    }
    if (several) offerClasses(model.labels);
    const index = several ? classes.selectedIndex : 0;
    const constant = several ? model.intercept?.[index] : model.intercept;
    fill(note, direction, constant != null && `Intercept ${number(constant)}.`);
    showBars(vectors[index]);
    put(body, table.element, note);
  }

  function offerClasses(labels) {
    const chosen = Math.max(0, classes.selectedIndex);
    fill(
      classes,
      labels.map((label) => h("option", {}, String(label))),
    );
    classes.selectedIndex = Math.min(chosen, labels.length - 1);
    classes.hidden = false;
  }

  function showBars(values, format, marks = {}) {
    const named = (key) => (Array.isArray(values) ? `x[${key}]` : key);
    const items = Object.entries(values).map(([key, value]) => [named(key), value, marks[key]]);
    items.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
    table.show({ items, name: ([name]) => name, row: barRows(Object.values(values), format) });
  }

  function showMembers({ members, importances = {}, favours, labels }) {
    const shares = Object.entries(members).filter(([, share]) => share >= 0.005);
    shares.sort((a, b) => b[1] - a[1]);
    const blend = shares.map(([name, share]) => `${name} ${percent(share)}`).join(", ");
    const raised = labels ? ["the chance of ", h("b", {}, `${labels[1]}`)] : "the prediction";
    const direction = favours
      ? "Beside each is the class that more of it favours. "
      : (!labels || labels.length === 2) && ["More of a + feature raises ", raised, ". "];
    fill(note, direction, `Its members' shares of the blend: ${blend}.`);
    const marks = Object.entries(favours ?? {}).map(([key, label]) => [
      key,
      badge(`${label}`, "none"),
    ]);
    const format = (share) => (share > 0 && !favours ? "+" : "") + percent(share);
    fill(title, "What it relies on");
    showBars(importances, format, Object.fromEntries(marks));
    put(body, countOf(importances) ? table.element : nothingYet(), note);
  }
  return { element, show };
}

const nothingYet = () => h("p.nothing", {}, "Nothing learned yet");

const hypothesesLeft = (count) =>
  h(
    "p.alive",
    {},
    h("strong", {}, number(count)),
    count === 1 ? "hypothesis left" : "hypotheses left",
  );
