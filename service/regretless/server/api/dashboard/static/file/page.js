// Learning from a table: choose the file and the column to predict, and a new session is fed it.

import { askToImport, isExport } from "../create/import.js";
import { readOnlyNotice } from "../create/page.js";
import { besideItsField } from "../create/request.js";
import { nameField } from "../create/settings.js";
import { client } from "../lib/api.js";
import { h, heading, put } from "../lib/dom.js";
import { sessionLink } from "../lib/format.js";
import { elementsOf, field, form, menu, textBox } from "../lib/forms.js";
import { ownName } from "../lib/grant.js";
import { withKey } from "../lib/key.js";
import { columnTable, lacksHeader, likelyTarget } from "./columns.js";
import { startFeed } from "./feed.js";
import { isWorkbook, joined, plainName, readCalls, readColumns } from "./reading.js";

const KINDS = [
  ["classifier", "A class"],
  ["regressor", "A number"],
];
const UNLABELLED = [
  ["", "Refuse the file"],
  ["skip", "Leave them out"],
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
  const drop = h(
    "label.drop",
    {},
    chooser,
    chosen,
    h("small", {}, "Each row is one example. It may be gzipped. An export is imported."),
  );
  const problem = h("p.problem", { role: "alert" });
  const names = field("Column names", textBox({ onchange: () => preview() }), {
    hint: "Only if it has no header, with commas between.",
  });
  const decimal = field("Decimal mark", menu(DECIMALS));
  const dates = field("Dates", menu(DATES));
  const sheet = field("Sheet", textBox({ onchange: () => preview() }), {
    hint: "Its name, if the columns below are another's.",
  });
  const spelling = [names, decimal, dates, sheet];
  const dialect = h(
    "details",
    { hidden: true },
    h("summary", {}, "How the file is written"),
    h("div.fields", {}, elementsOf(spelling)),
  );
  const target = field("Column to predict", h("select", { onchange: chooseTarget }));
  const kind = field("It holds", menu(KINDS, { onchange: offerClasses }));
  const positive = field("Class to catch", h("select"), {
    hint: "Probabilities, recall and a threshold are for this one.",
  });
  const unlabelled = field("Rows with no answer", menu(UNLABELLED), {
    hint: "A backtest refuses none: it predicts them, unless they are left out.",
  });
  const eventTime = field("When each row happened", h("select"));
  const labelTime = field("When its answer was known", h("select", { onchange: chooseColumns }));
  const delay = field("Or a fixed delay", textBox({ placeholder: "e.g. 7d" }), {
    hint: "In s, m, h, d or w. A bare number counts rows.",
  });
  const backtest = h(
    "details",
    {},
    h("summary", {}, "Answers come late: backtest"),
    h("div.fields", {}, eventTime.element, labelTime.element, delay.element),
  );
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
  const choices = elementsOf([target, kind, positive, name, order, unlabelled]);
  const learning = form(
    "stack",
    learn,
    h("div.fields", {}, choices),
    backtest,
    place,
    h(
      "div.buttons",
      {},
      h("button.primary", {}, "Start learning"),
      h("small.if-busy", {}, "Checking the whole file…"),
    ),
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

  async function take(given) {
    if (!given) return;
    chooser.value = ""; // so that the same file, once mended, can be chosen again
    if (await isExport(given)) return askToImport(given);
    file = given;
    chosen.textContent = file.name;
    for (const { control } of [...spelling, delay]) control.value = "";
    sheet.element.hidden = !isWorkbook(file);
    const stem = plainName(file)
      .replace(/\.\w+$/, "")
      .replaceAll(/[^\w.-]+/g, "-");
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
    if (learning.hidden) return showSpelling(found);
    learning.lastChild.textContent = ""; // what was wrong with the file before
    columns = found;
    if (!names.control.value && lacksHeader(columns)) {
      names.fault("The first row looks like data. If it is, name the columns here.").show();
    }
    table = columnTable(columns);
    put(place, table.element);
    const options = () => columns.map(({ name }) => h("option", { value: name }, name));
    put(target.control, options());
    for (const { control } of [eventTime, labelTime]) {
      put(control, h("option", { value: "" }, "No column"), options());
    }
    target.control.value = likelyTarget(columns).name;
    chooseTarget();
  }

  /** Opens the controls that a refusal tells the user to set. */
  function showSpelling({ message }) {
    const labels = spelling.map(({ element }) => element.querySelector("label").textContent);
    dialect.open ||= labels.some((label) => message.includes(`"${label}"`));
  }

  const targetColumn = () => columns[target.control.selectedIndex];

  function chooseTarget() {
    kind.control.value = targetColumn().kind;
    offerClasses();
    chooseColumns();
  }

  function chooseColumns() {
    table.leaveOut(target.control.value, labelTime.control.value);
  }

  function offerClasses() {
    const classes = (kind.control.value === "classifier" && targetColumn().classes) || [];
    positive.element.hidden = !classes.length;
    put(
      positive.control,
      classes.toReversed().map((label) => h("option", { value: `${label}` }, `${label}`)),
    );
  }

  async function learn() {
    const [text, ignore] = ["text", "ignore"].map(table.named);
    const [categories, numbers, time] = ["category", "number", "time"].map(table.changedTo);
    if (ignore.length === table.count()) throw new Error("No column is left to learn from.");
    const lists = Object.entries({ text, ignore, categories, numbers, time });
    const fields = Object.entries({
      ...{ kind, target, positive, unlabelled, decimal, dates, sheet, columns: names },
      ...{ event_time: eventTime, label_time: labelTime, label_delay: delay },
    });
    const query = Object.fromEntries([
      ...lists.map(([option, listed]) => [option, joined(listed)]),
      ...fields.map(([option, one]) => [option, one.read()]),
      ["shuffle", order.read()],
    ]);
    const sessionName = name.read();
    const read = await readCalls(file, query).catch((error) => {
      showSpelling(error);
      throw error;
    });
    const session = await client
      .createSession({ ...read.settings, name: sessionName })
      .catch((error) => {
        throw besideItsField(error, [name]);
      });
    startFeed(session, file, query, read);
    location.hash = sessionLink(session.name);
    onStarted();
  }
  return element;
}
