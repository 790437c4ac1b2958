// The features of a round: a box for each of the session's own fields, or else one for JSON.

import { button, h, put, toggle } from "../lib/dom.js";
import { isObject, leaves } from "../lib/events.js";
import { clipped, valueInBrief } from "../lib/format.js";
import { field, textBox } from "../lib/forms.js";
import { knownField } from "../lib/known.js";
import { parseJson, parseNumber, parseVector } from "../lib/parse.js";

const SAMPLE_ROUNDS = 50;
const MOST_BOXES = 60;
const EXAMPLES = { number: 0, list: [] }; // of the fields that no recent round has

/**
 * `read()` gives x. `show(view)` finds the fields: the model's, the settings' and the latest rounds'.
 *
 * optional: whether x may be left out.
 * onSample: called with a past round that the user asks to start from.
 */
export function featureEditor(session, { label = "Features", optional, onSample } = {}) {
  const boxes = new Map();
  const raw = field(label, textBox(), { parse: (text) => parseRaw(text, session.info) });
  const asJson = toggle("As JSON", switchForm);
  const sample = button("Fill from a recent round", fillFromSample, ".small");
  const grid = h("div.fields.features");
  const element = h("div.stack", {}, grid, h("div.controls", {}, sample, asJson.element));
  let rounds = [];
  let samples = 0;
  let roundsKnown;

  const usesBoxes = () => boxes.size > 0 && boxes.size <= MOST_BOXES && !asJson.box.checked;

  async function show({ info }) {
    if (rounds.length < SAMPLE_ROUNDS && info.counter.rounds !== roundsKnown) {
      roundsKnown = info.counter.rounds;
      ({ rounds } = await session.roundsPage({ order: "newest", limit: SAMPLE_ROUNDS }));
    }
    if (info.features.dimension == null) addBoxes(info.features, session.known?.fields ?? []);
    const example = rounds[0]?.x;
    raw.control.placeholder =
      example == null ? hintFor(info, boxes) : clipped(JSON.stringify(example), 200);
    draw();
  }

  function addBoxes({ text, categories = [], time = [], ignore = [] }, fields) {
    const seen = rounds.flatMap(({ x }) => (isObject(x) ? leaves(x) : []));
    const given = seen.filter(([, value]) => value != null).map((leaf) => [...leaf, true]);
    const learned = fields.map(({ path, holds }) => [path, EXAMPLES[holds] ?? ""]);
    const declared = [...text, ...categories, ...time].map((name) => [name.split("."), ""]);
    for (const [path, value, isReal] of [...given, ...learned, ...declared]) {
      const name = path.join(".");
      if (boxes.has(name) || ignore.includes(name)) continue;
      // Boxes that appear must not take the place of what is being typed.
      if (!boxes.size && raw.control.value) asJson.box.checked = true;
      const known = () =>
        session.known?.fields.find((one) => one.path.join(".") === name) ?? sampled(name);
      const isText = text.includes(name) || known()?.holds === "text";
      const placeholder = isReal && exampleInWords(value);
      boxes.set(name, { path, ...box(name, value, { isText, placeholder, known }) });
    }
  }

  /** A model that hashes its features lists none, so its categories are those of recent rounds. */
  function sampled(name) {
    const values = rounds
      .flatMap(({ x }) => (isObject(x) ? leaves(x) : []))
      .filter(([path, value]) => path.join(".") === name && typeof value === "string");
    return { categories: [...new Set(values.map(([, value]) => value))], partial: true };
  }

  function draw() {
    const shown = usesBoxes() ? [...boxes.values()] : [raw];
    put(
      grid,
      shown.map((each) => each.element),
    );
    sample.hidden = !rounds.some((round) => round.x != null || round.candidates);
    asJson.element.hidden = !boxes.size || boxes.size > MOST_BOXES;
  }

  function fromBoxes() {
    const filled = [...boxes.values()].some(({ control }) => control.value.trim());
    if (!filled) return undefined;
    const x = Object.create(null);
    for (const { path, read, blank } of boxes.values()) {
      const value = read() ?? blank;
      if (value === undefined) continue;
      const parent = path
        .slice(0, -1)
        .reduce((outer, key) => (outer[key] ??= Object.create(null)), x);
      parent[path.at(-1)] = value;
    }
    return x;
  }

  function read() {
    const x = usesBoxes() ? fromBoxes() : raw.read();
    if (x !== undefined || optional) return x;
    throw (usesBoxes() ? boxes.values().next().value : raw).fault("Enter something to go on.");
  }

  function write(x) {
    raw.control.value = x == null ? "" : JSON.stringify(x);
    for (const { path, control } of boxes.values()) {
      const value = path.reduce((outer, key) => outer?.[key], x) ?? "";
      control.value = typeof value === "object" ? JSON.stringify(value) : value;
    }
  }

  function switchForm() {
    try {
      write(asJson.box.checked ? fromBoxes() : raw.read());
    } catch {
      // What cannot be read stays where it was typed.
    }
    draw();
  }

  function fillFromSample() {
    const round = rounds[samples++ % rounds.length];
    write(round.x);
    onSample?.(round);
  }

  raw.element.classList.add("whole-row");
  const focus = () => grid.querySelector("input").select();
  return { element, read, show, focus };
}

const exampleInWords = (value) =>
  value !== "" &&
  `e.g. ${clipped(Array.isArray(value) ? JSON.stringify(value) : valueInBrief(value), 60)}`;

/** A box that reads its text as the same type as `example`. `known` gives the model's field. */
function box(name, example, { isText, placeholder, known }) {
  const parse =
    { string: String, number: parseNumber }[isText ? "string" : typeof example] ??
    ((text) => parseJson(text, typeof example === "boolean" ? "true" : '["a", "b"]'));
  const categories = () => {
    const { categories: values, partial } = (!isText && !Array.isArray(example) && known()) || {};
    return { values: values ?? [], partial };
  };
  const made = knownField(h("bdi", {}, name), categories, {
    noun: "value",
    effect: "of which the model knows nothing",
    placeholder,
    parse,
  });
  made.element.classList.toggle("whole-row", isText);
  // A number that is left out would count as 0, while null says that it is unknown.
  return { ...made, blank: typeof example === "number" ? null : undefined };
}

function hintFor({ params, features: { dimension } }, boxes) {
  if (params.hypotheses) return "The index of a point, from 0";
  if (dimension) return `${dimension} numbers, with a comma and a space between`;
  if (boxes.size) return JSON.stringify({ [boxes.keys().next().value]: "..." });
  return '{"colour": "red", "price": 9.5}, or numbers: 1, 2.5';
}

function parseRaw(text, { params }) {
  if (params.hypotheses) return parseNumber(text, { type: "integer", minimum: 0 });
  if (!/^[-+−.\d]/.test(text)) return parseJson(text, '{"colour": "red"} or [1, 2.5]');
  return parseVector(text);
}
