// A table's columns, each with a menu that says how to read it.

import { h, put } from "../lib/dom.js";
import { menu } from "../lib/forms.js";
import { headRow, nameCell } from "../lib/table.js";

const USES = [
  ["number", "Number"],
  ["category", "Category"],
  ["text", "Text"],
  ["ignore", "Leave out"],
];
const LIKE_AN_ID = /(^|[\W_])id$/i;
const LIKE_A_TARGET = /^(y|label|class|target|outcome)$/i;
const MOST_NUMBERED_CLASSES = 10;

/** A real header's names are not among their own columns' values. */
export const lacksHeader = (columns) =>
  columns.some(({ name, examples }) => examples.includes(name));

/** The column that is most likely the one to predict. */
export const likelyTarget = (columns) =>
  columns.find(({ name }) => LIKE_A_TARGET.test(name)) ??
  columns.findLast(({ holds }) => holds !== "text") ??
  columns.at(-1);

export const likelyKind = ({ holds, distinct, examples }) =>
  holds === "number" &&
  (distinct > MOST_NUMBERED_CLASSES || examples.some((n) => /[.,]\d*[1-9]/.test(n)))
    ? "regressor"
    : "classifier";

export function columnTable(columns) {
  const rows = columns.map(({ name, holds, examples }) => {
    const use = menu(USES, { "aria-label": `Read ${name} as` });
    use.value = LIKE_AN_ID.test(name) ? "ignore" : holds;
    const values = h("td.words", {}, h("small", {}, examples.join(" · ")));
    return { name, use, element: h("tr", {}, nameCell(name), values, h("td", {}, use)) };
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
  };
}
