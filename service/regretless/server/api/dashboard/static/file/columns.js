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
const LIKE_A_TARGET = /^(y|label|class|target|outcome)$/i;

/** A real header's names are not among their own columns' values. */
export const lacksHeader = (columns) =>
  columns.some(({ name, examples }) => examples.includes(name));

/** The column that is most likely the one to predict. */
export const likelyTarget = (columns) =>
  columns.find(({ name }) => LIKE_A_TARGET.test(name)) ??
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

  function setTarget(target) {
    features = rows.filter(({ name }) => name !== target);
    put(
      body,
      features.map(({ element }) => element),
    );
  }

  const head = headRow(["Learn from", "First values", "As"]);
  return {
    element: h("div.scrolls.columns", {}, h("table", {}, head, body)),
    setTarget,
    named: (wanted) => features.filter(({ use }) => use.value === wanted).map(({ name }) => name),
    /** Only where the user overruled the first rows, since the reader goes by all of them. */
    changedTo: (wanted) =>
      features
        .filter(({ holds, use }) => use.value === wanted && holds !== wanted)
        .map(({ name }) => name),
  };
}
