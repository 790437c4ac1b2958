// The fields of a new session that do not depend on its algorithm, by their path in the request.

import { fill, h } from "../lib/dom.js";
import { plural, UNITS } from "../lib/format.js";
import { field, linesBox, menu, textBox } from "../lib/forms.js";
import { covers, sessionsInWords } from "../lib/grant.js";
import { linesOf, parseList, parseName, parseNumber } from "../lib/parse.js";

const NAME = /^[A-Za-z0-9][\w.-]{0,127}$/;
const LONGEST_WAIT = 3650 * UNITS.day;
const WINDOW = /^(.+?)\s*:\s*([\d.]+[a-z]+)(?:\s*:\s*(.+))?$/;
const SHOWN_NAMES = 20;

export const NAME_TAKEN = "A session already has this name. Choose another.";

export function nameField(
  label = "Name",
  hint = "Your code will use it. Generated if left empty.",
) {
  function parse(name) {
    if (name === "import") throw new Error("This name is reserved. Choose another.");
    if (!covers(name)) throw new Error(`This key is only for ${sessionsInWords()}.`);
    if (NAME.test(name)) return name;
    throw new Error("Start with a letter or digit, and use only a to z, digits, ., _ and -.");
  }
  return field(label, textBox({ maxlength: 128 }), { hint, parse });
}

/** Names, one to a line, which are shown as they were understood. */
function listField(label, noun, { placeholder, hint, missing, parse = parseList }) {
  const understood = h("p.chips");
  const box = linesBox({ placeholder, oninput: preview });
  const list = field(label, box, { hint, missing, parse });
  list.element.append(understood);

  function preview() {
    let names;
    try {
      names = parse(box.value);
    } catch {
      names = []; // the fault is told when the form is sent
    }
    const count = names.length ?? names;
    const chips = names.slice?.(0, SHOWN_NAMES).map((name) => h("bdi", {}, String(name)));
    fill(understood, count > 0 && [h("small", {}, plural(count, noun)), chips]);
  }
  return list;
}

function parseChoices(text) {
  const names = parseList(text, parseName);
  if (names.length < 2) throw new Error("Give at least two, each on a line of its own.");
  const twice = names.find((name, i) => names.indexOf(name) < i);
  if (twice !== undefined) throw new Error(`${twice} is here twice. List each once.`);
  return names;
}

const parseArms = (text) =>
  /^\d+$/.test(text) ? parseNumber(text, { type: "integer", minimum: 2 }) : parseChoices(text);

const parseWindows = (text) =>
  linesOf(text).map((line) => {
    const [, by, over, of] = line.match(WINDOW) ?? [];
    if (!by) throw new Error("Write each like card:1h, or card:1h:amount to add up a field.");
    return { by, over, of: of?.split(/\s*,\s*/) };
  });

function waitField(label, hint, value, unit) {
  const units = menu(
    Object.keys(UNITS).map((name) => [name, `${name}s`]),
    { "aria-label": "Unit of the wait" },
  );
  units.value = unit;
  const size = () => UNITS[units.value];
  return field(label, textBox({ value }), {
    hint,
    beside: units,
    missing: "Say how long to wait.",
    parse: (text) =>
      size() * parseNumber(text, { exclusiveMinimum: 0, maximum: LONGEST_WAIT / size() }),
  });
}

const columnsField = (label, placeholder, hint) => listField(label, "field", { placeholder, hint });

export const dimensionField = () =>
  field("Dimension", textBox(), {
    hint: "How many numbers each example has, if they come as a list.",
    parse: (text) => parseNumber(text, { type: "integer", minimum: 1 }),
  });

/** Each is made once, so that what was typed outlasts a change of algorithm. */
export function sharedFields() {
  const at = (path, made) => ({ ...made, path });
  return {
    name: at("name", nameField()),
    labels: at(
      "labels",
      listField("Labels", "label", {
        placeholder: "ham\nspam",
        hint: "One to a line. Of two, the one to catch goes last. Optional.",
        parse: parseChoices,
      }),
    ),
    arms: at(
      "arms",
      listField("Options", "option", {
        placeholder: "Free shipping\nSave 10% today",
        hint: "The arms, one to a line, or how many there are.",
        missing: "List the options to choose among.",
        parse: parseArms,
      }),
    ),
    text: at(
      "features.text",
      columnsField("Text fields", "subject\nbody", "Fields to read word by word, one to a line."),
    ),
    categories: at(
      "features.categories",
      columnsField("Code fields", "postcode", "Numbers that name a thing and measure nothing."),
    ),
    ignore: at(
      "features.ignore",
      columnsField("Ignored fields", "order_id", "Kept in the history, but not learned from."),
    ),
    windows: at(
      "features.windows",
      field("Recent behaviour", linesBox({ placeholder: "card:1h:amount\nshop:7d" }), {
        hint: "One window to a line: whose events to count, for how long, and what to add up.",
        parse: parseWindows,
      }),
    ),
    clock: at(
      "features.clock",
      field("Time field", textBox(), {
        hint: "When each event happened, for those windows. If left empty, when it arrives.",
        parse: (text) => text,
      }),
    ),
    labelWait: at(
      "feedback.wait_seconds",
      waitField("Wait for the answer", "How long a prediction with an id stays open.", "30", "day"),
    ),
    defaultLabel: at(
      "feedback.default_label",
      field("Label if none comes", textBox(), {
        hint: "If left empty, such a round teaches nothing.",
        parse: parseName,
      }),
    ),
    rewardWait: at(
      "feedback.wait_seconds",
      waitField("Wait for a reward", "How long a visitor has to click or buy.", "10", "minute"),
    ),
    defaultReward: at(
      "feedback.default_reward",
      field("Reward if none comes", textBox(), {
        hint: "Use 0 if you report only clicks. Each reward is then learned when its wait ends.",
        parse: parseNumber,
      }),
    ),
    seed: at(
      "seed",
      field("Seed", textBox(), {
        hint: "To repeat a run exactly. Drawn if left empty.",
        parse: (text) => parseNumber(text, { type: "integer", minimum: 0 }),
      }),
    ),
  };
}
