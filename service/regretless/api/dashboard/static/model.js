// What a session has learned: weights as bars or images, or a bandit's arms.

import { withKey } from "./api.js";
import { themeColour } from "./charts.js";
import { card, fill, form, h, toggle } from "./dom.js";
import { number, plural } from "./format.js";

const MOST_ROWS = 12;
const MOST_IMAGES = 30;
const SMALLEST_IMAGE = 4;
const LARGE_MODEL = 300_000;

export function modelCard() {
  const title = h("span", {}, "Model");
  const body = h("div.model-body");
  const bars = toggle("Bars", draw);
  const classes = h("select", { "aria-label": "Class", hidden: true, onchange: draw });
  const ask = form("inline", () => loadNow(), h("button", {}, "Load the weights"));
  let model, loadedState, loadNow;
  let notBefore = 0;
  bars.element.hidden = ask.hidden = true;

  async function refresh(session, state) {
    const { features, labels } = session.info;
    ask.hidden = (features?.dimension ?? 0) * Math.max(1, (labels?.length ?? 0) - 1) < LARGE_MODEL;
    loadNow = () => withKey(() => load(session, state));
    if (ask.hidden && state !== loadedState && performance.now() >= notBefore)
      await load(session, state);
  }

  async function load(session, state) {
    const started = performance.now();
    model = await session.model();
    loadedState = state;
    draw();
    // Watching a large model must not keep the server busy sending it.
    notBefore = performance.now() + 10 * (performance.now() - started);
  }

  function draw() {
    if (!model) return;
    bars.element.hidden = classes.hidden = true;
    fill(title, model.arms ? "Arms" : model.weights ? "Weights" : "Model");
    if (model.arms) fill(body, armTable(model.arms));
    else if (model.weights) drawWeights();
    else if (model.alive != null)
      fill(
        body,
        h(
          "p.alive",
          {},
          h("strong", {}, number(model.alive)),
          model.alive === 1 ? "hypothesis left" : "hypotheses left",
        ),
      );
    else fill(body, nothingYet());
  }

  function drawWeights() {
    const perClass = Array.isArray(model.weights) && typeof model.weights[0] === "object";
    const vectors = perClass ? model.weights : [model.weights];
    const side = Math.sqrt(vectors[0].length);
    const square = Number.isInteger(side) && side >= SMALLEST_IMAGE;
    bars.element.hidden = !square;
    // Weights that are never negative, such as experts', speak for no label.
    const signed =
      !perClass &&
      model.labels?.length === 2 &&
      Object.values(model.weights).some((weight) => weight < 0);
    const direction =
      signed &&
      h("small", {}, "Positive weights speak for ", h("b", {}, String(model.labels[1])), ".");
    if (square && !bars.box.checked) {
      // Not `fill`: two canvases are equal nodes whatever they show.
      body.replaceChildren(...images(vectors, side, perClass && model.labels), direction || "");
      return;
    }
    if (perClass) {
      fill(
        classes,
        model.labels.map((label) => h("option", {}, String(label))),
      );
      classes.hidden = false;
    }
    const index = perClass ? classes.selectedIndex : 0;
    fill(
      body,
      weightTable(vectors[index], perClass ? model.intercept?.[index] : model.intercept),
      direction,
    );
  }

  return {
    element: card("model", title, h("div.controls", {}, classes, bars.element), ask, body),
    refresh,
    draw,
  };
}

const nothingYet = () => h("p.nothing", {}, "Nothing learned yet");
const largestOf = (values) =>
  values.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);

function weightTable(weights, intercept) {
  const all = Array.isArray(weights)
    ? weights.map((value, i) => [`x[${i}]`, value])
    : Object.entries(weights);
  if (!all.length) return nothingYet();
  const cut = all.length > MOST_ROWS;
  const rows = cut ? all.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1])).slice(0, MOST_ROWS) : all;
  const high = Math.max(0, ...rows.map(([, value]) => value));
  const low = Math.min(0, ...rows.map(([, value]) => value));
  const share = (value) => `${(100 * value) / (high - low || 1)}%`;
  const row = ([name, value]) => {
    const style = { marginLeft: share(Math.min(0, value) - low), width: share(Math.abs(value)) };
    return h(
      "tr",
      {},
      nameCell(name),
      h("td.track", {}, h(value < 0 ? "i.negative" : "i", { style })),
      h("td", {}, number(value)),
    );
  };
  const notes = [
    cut && `The ${MOST_ROWS} largest of ${number(all.length)}.`,
    intercept != null && `Intercept ${number(intercept)}.`,
  ];
  const note = notes.filter(Boolean).join(" ");
  return [
    h("table.bars", { "aria-label": "Weights" }, h("tbody", {}, rows.map(row))),
    note && h("small", {}, note),
  ];
}

function armTable(arms) {
  const cut = arms.length > MOST_ROWS;
  const rows = cut ? [...arms].sort((a, b) => b.pulls - a.pulls).slice(0, MOST_ROWS) : arms;
  const most = largestOf(rows.map((arm) => arm.pulls)) || 1;
  const row = ({ arm, pulls, mean, retired }) =>
    h(
      "tr",
      {},
      nameCell(String(arm), retired && h("small", {}, " retired")),
      h("td.track", {}, h("i", { style: { width: `${(100 * pulls) / most}%` } })),
      h("td", {}, number(pulls)),
      h("td", {}, number(mean)),
    );
  const head = h("tr", {}, h("th", {}, "Arm"), h("td"), h("th", {}, "Pulls"), h("th", {}, "Mean"));
  return [
    h(
      "table.bars.arms",
      { "aria-label": "Arms" },
      h("thead", {}, head),
      h("tbody", {}, rows.map(row)),
    ),
    cut && h("small", {}, `The ${MOST_ROWS} most pulled of ${plural(arms.length, "arm")}.`),
  ];
}

const nameCell = (name, note) => h("th", { scope: "row", title: name }, h("bdi", {}, name), note);

function images(vectors, side, labels) {
  const shown = vectors.slice(0, MOST_IMAGES);
  const largest = largestOf(shown.map(largestOf));
  const figures = shown.map((weights, i) =>
    h(
      "figure",
      {},
      image(weights, side, largest),
      labels && h("figcaption", {}, String(labels[i])),
    ),
  );
  return [
    h("div.images", {}, figures),
    h("div.scale", {}, number(-largest), h("i"), number(largest)),
    vectors.length > shown.length
      ? h("small", {}, `The first ${MOST_IMAGES} of ${number(vectors.length)} classes.`)
      : "",
  ];
}

function image(weights, side, largest) {
  const canvas = h("canvas", {
    width: side,
    height: side,
    role: "img",
    "aria-label": `Weights, ${side} by ${side}`,
  });
  const channels = (name) =>
    themeColour(name)
      .match(/\w\w/g)
      .map((pair) => parseInt(pair, 16));
  const [positive, negative] = [channels("accent"), channels("negative")];
  const pixels = new ImageData(side, side);
  weights.forEach((weight, i) => {
    pixels.data.set(weight < 0 ? negative : positive, 4 * i);
    pixels.data[4 * i + 3] = (255 * Math.abs(weight)) / (largest || 1);
  });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}
