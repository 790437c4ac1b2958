// A table's columns, each with a menu that says how to read it.

import { h, put } from "../lib/dom.js";
import { menu } from "../lib/forms.js";
import { headRow, nameCell } from "../lib/table.js";

const USES = [
  ["number", "Number"],
  ["category", "Category"],
  ["text", "Text"],
  ["time", "Time"],
  ["ignore", "Leave out"],
];
// The likeliest first: y is as often a coordinate, and class a feature.
const TARGET_NAMES = ["target", "label", "outcome", "class", "y"];

/** A real header's names are not among their own columns' values. */
export const lacksHeader = (columns) =>
  columns.some(({ name, examples }) => examples.includes(name));

/** The column that is most likely the one to predict. */
export const likelyTarget = (columns) =>
  TARGET_NAMES.map((wanted) => columns.find(({ name }) => name.toLowerCase() === wanted)).find(
    Boolean,
  ) ??
  columns.findLast(({ holds }) => holds === "number" || holds === "category") ??
  columns.at(-1);

export function columnTable(columns) {
  const rows = columns.map(({ name, holds, examples }) => {
    const use = menu(USES, { "aria-label": `Read ${name} as` });
    use.value = holds;
    const values = h("td.words", {}, h("small", {}, examples.join(" · ")));
    return { name, holds, use, element: h("tr", {}, nameCell(name), values, h("td", {}, use)) };
  });
  const body = h("tbody");
  let features;

  /** Lists all but these columns, which have another use. */
  function leaveOut(...names) {
    features = rows.filter(({ name }) => !names.includes(name));
    put(
      body,
      features.map(({ element }) => element),
    );
  }

  const head = headRow(["Learn from", "First values", "As"]);
  return {
    element: h("div.scrolls.columns", {}, h("table", {}, head, body)),
    leaveOut,
    count: () => features.length,
    named: (wanted) => features.filter(({ use }) => use.value === wanted).map(({ name }) => name),
    /** Only where the user overruled the first rows, since the reader goes by all of them. */
    changedTo: (wanted) =>
      features
        .filter(({ holds, use }) => use.value === wanted && holds !== wanted)
        .map(({ name }) => name),
  };
}
