// A table that shows its first rows, and keeps the rest within reach by a filter and "Show more".

import { button, fill, h } from "./dom.js";
import { number } from "./format.js";

const FIRST_ROWS = 12;
const MORE_ROWS = 100;

/**
 * noun: what the rows are, in the plural.
 * `show({head, items, name, row})` draws `row(item)` for the items whose `name(item)` matches.
 */
export function longTable(className, noun) {
  const find = h("input.find", {
    type: "search",
    "aria-label": `Find ${noun}`,
    placeholder: `Find ${noun}`,
    oninput: draw,
  });
  const table = h(`table.${className}`, { "aria-label": noun });
  const count = h("small");
  const more = button("Show more", () => draw((wanted += MORE_ROWS)), ".small");
  const footer = h("footer", {}, find, count, more);
  let wanted = FIRST_ROWS;
  let content;

  function draw() {
    const { head, items, name, row } = content;
    const part = find.value.trim().toLowerCase();
    const found = part ? items.filter((item) => name(item).toLowerCase().includes(part)) : items;
    const shown = found.slice(0, wanted);
    fill(table, head && headRow(head), h("tbody", {}, shown.map(row)));
    fill(count, `${number(shown.length)} of ${number(found.length)}`);
    footer.hidden = items.length <= FIRST_ROWS && !part;
    more.hidden = shown.length === found.length;
  }

  function show(next) {
    content = next;
    draw();
  }
  return { element: h("div.long-table", {}, h("div.scrolls", {}, table), footer), show };
}

export const headRow = (titles) =>
  h(
    "thead",
    {},
    h(
      "tr",
      {},
      titles.map((title) => (title ? h("th", {}, title) : h("td.track"))),
    ),
  );

/** Names wrap and are never cut short, since they often differ only at the end. */
export const nameCell = (name, ...more) =>
  h("th", { scope: "row" }, h("bdi", {}, String(name)), more);

/** A cell that shows its column's title on a phone, where the table has no head. */
export const titledCell = (title, content) => h("td", { "data-title": title }, content);

export const cells = (...values) => values.map((value) => h("td", {}, value));

/** Makes a row of a name, a bar from zero, a value and any mark, on a scale that holds all of `values`. */
export function barRows(values, format = number) {
  const high = values.reduce((most, value) => Math.max(most, value), 0);
  const low = values.reduce((least, value) => Math.min(least, value), 0);
  const share = (value) => `${(100 * value) / (high - low || 1)}%`;
  return ([name, value, mark]) => {
    const style = { marginLeft: share(Math.min(0, value) - low), width: share(Math.abs(value)) };
    const bar = h(value < 0 ? "i.negative" : "i", { style });
    return h("tr", {}, nameCell(name, mark), h("td.track", {}, bar), cells(format(value)));
  };
}
