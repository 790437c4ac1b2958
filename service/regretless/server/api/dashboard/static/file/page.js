// Learning from a table: choose the file and the column to predict, and a new session is fed it.

import { readOnlyNotice } from "../create/page.js";
import { besideItsField } from "../create/request.js";
import { nameField } from "../create/settings.js";
import { client } from "../lib/api.js";
import { fill, h, heading, put } from "../lib/dom.js";
import { sessionLink } from "../lib/format.js";
import { field, form, menu, textBox } from "../lib/forms.js";
import { ownName } from "../lib/grant.js";
import { withKey } from "../lib/key.js";
import { columnTable, lacksHeader, likelyTarget } from "./columns.js";
import { startFeed } from "./feed.js";
import { inThePagesWords, isWorkbook, readColumns, readRounds } from "./reading.js";

const KINDS = [
  ["classifier", "A class"],
  ["regressor", "A number"],
];
const DECIMALS = [
  ["", "As the file shows"],
  ["point", "Point: 1,234.5"],
  ["comma", "Comma: 1.234,5"],
];
const DATES = [
  ["", "As the file shows"],
  ["day-first", "Day first: 24/02/2025"],
  ["month-first", "Month first: 02/24/2025"],
];

export function filePage() {
  const holder = h("div.writes");
  const begin = () => put(holder, fileForm(begin));
  begin();
  const element = h("div.narrow", {}, heading("Learn from a file"), readOnlyNotice(), holder);
  return { title: "Learn from a file", element, refresh: async () => false };
}

function fileForm(onStarted) {
  const chooser = h("input", { type: "file", onchange: () => take(chooser.files[0]) });
  const chosen = h("b", {}, "Drop a CSV, Excel, JSON or Parquet file here, or choose one");
  const drop = h("label.drop", {}, chooser, chosen, h("small", {}, "Each row is one example."));
  const problem = h("p.problem", { role: "alert" });
  const names = field("Column names", textBox({ onchange: () => preview() }), {
    hint: "Only if it has no header, with commas between.",
  });
  const decimal = field("Decimal mark", menu(DECIMALS));
  const dates = field("Dates", menu(DATES));
  const sheet = field("Sheet", textBox({ onchange: () => preview() }), {
    hint: "Its name, if not the first.",
  });
  const spelling = [names, decimal, dates, sheet];
  const dialect = h(
    "div.fields",
    { hidden: true },
    spelling.map(({ element }) => element),
  );
  const target = field("Column to predict", h("select", { onchange: chooseTarget }));
  const kind = field("It holds", menu(KINDS));
  const order = field(
    "Order of the rows",
    menu([
      ["", "As in the file"],
      ["shuffled", "Shuffled"],
    ]),
    { hint: "Shuffle a file that is sorted by its answer." },
  );
  const name = { ...nameField("Session name"), path: "name" };
  const place = h("div");
  const choices = [target, kind, name, order].map(({ element }) => element);
  const learning = form(
    "stack",
    learn,
    h("div.fields", {}, choices),
    place,
    h("div.buttons", {}, h("button.primary", {}, "Start learning")),
  );
  const element = h("div.card.stack", {}, drop, problem, dialect, learning);
  let file, columns, table;
  let asked = 0;
  learning.hidden = true;

  element.addEventListener("dragover", (event) => event.preventDefault());
  element.addEventListener("drop", (event) => {
    event.preventDefault();
    take(event.dataTransfer.files[0]);
  });

  function take(given) {
    if (!given) return;
    file = given;
    chooser.value = ""; // so that the same file, once mended, can be chosen again
    chosen.textContent = file.name;
    for (const { control } of spelling) control.value = "";
    sheet.element.hidden = !isWorkbook(file);
    const stem = file.name.replace(/\.\w+$/, "").replaceAll(/[^\w.-]+/g, "-");
    name.control.value = ownName(stem.replace(/^[_.-]+/, "")).slice(0, 128);
    dialect.hidden = false;
    preview();
  }

  async function preview() {
    const turn = ++asked;
    const read = () => readColumns(file, { columns: names.read(), sheet: sheet.read() });
    const found = await withKey(read).catch((error) => error);
    if (turn !== asked) return;
    learning.hidden = found instanceof Error;
    problem.textContent = found.message ?? "";
    if (learning.hidden) return;
    columns = found;
    if (!names.control.value && lacksHeader(columns)) {
      names.fault("The first row looks like data. If it is, name the columns here.").show();
    }
    table = columnTable(columns);
    put(place, table.element);
    fill(
      target.control,
      columns.map((column) => h("option", { value: column.name }, column.name)),
    );
    target.control.value = likelyTarget(columns).name;
    chooseTarget();
  }

  function chooseTarget() {
    const column = columns[target.control.selectedIndex];
    kind.control.value = column.kind;
    table.setTarget(column.name);
  }

  async function learn() {
    const [text, ignore] = ["text", "ignore"].map(table.named);
    const [categories, numbers, time] = ["category", "number", "time"].map(table.changedTo);
    if (ignore.length === columns.length - 1) throw new Error("No column is left to learn from.");
    const options = {
      kind: kind.read(),
      target: target.read(),
      columns: names.read(),
      decimal: decimal.read(),
      dates: dates.read(),
      sheet: sheet.read(),
    };
    const lists = { text, ignore, categories, numbers, time };
    const [{ features, labels, notes }, ...rounds] = await readRounds(file, options, lists);
    const request = { name: name.read(), algorithm: `auto_${kind.read()}`, features, labels };
    const session = await client.createSession(request).catch((error) => {
      throw besideItsField(error, [name]);
    });
    startFeed(session, file.name, order.read() ? shuffled(rounds) : rounds, notes.map(inThePagesWords));
    location.hash = sessionLink(session.name);
    onStarted();
  }
  return element;
}

const shuffled = (items) =>
  items
    .map((item) => [Math.random(), item])
    .sort(([a], [b]) => a - b)
    .map(([, item]) => item);
