// Learning from a table: choose the file and the column to predict, and a new session is fed it.

import { readOnlyNotice } from "../create/page.js";
import { besideItsField } from "../create/request.js";
import { nameField } from "../create/settings.js";
import { client } from "../lib/api.js";
import { fill, h, heading, put } from "../lib/dom.js";
import { sessionLink } from "../lib/format.js";
import { field, form, menu, textBox } from "../lib/forms.js";
import { withKey } from "../lib/key.js";
import { columnTable, lacksHeader, likelyKind, likelyTarget } from "./columns.js";
import { startFeed } from "./feed.js";
import { readColumns, readRounds } from "./reading.js";

const KINDS = [
  ["classifier", "A class"],
  ["regressor", "A number"],
];
const DECIMALS = [
  ["", "As the file shows"],
  ["point", "Point: 1,234.5"],
  ["comma", "Comma: 1.234,5"],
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
  const chosen = h("b", {}, "Drop a CSV or TSV file here, or choose one");
  const drop = h("label.drop", {}, chooser, chosen, h("small", {}, "Each row is one example."));
  const problem = h("p.problem", { role: "alert" });
  const names = field("Column names", textBox({ onchange: () => preview() }), {
    hint: "Only if it has no header, with commas between.",
  });
  const decimal = field("Decimal mark", menu(DECIMALS));
  const dialect = h("div.fields", { hidden: true }, names.element, decimal.element);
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
    names.control.value = decimal.control.value = "";
    const stem = file.name.replace(/\.\w+$/, "").replaceAll(/[^\w.-]+/g, "-");
    name.control.value = stem.replace(/^[_.-]+/, "").slice(0, 128);
    dialect.hidden = false;
    preview();
  }

  async function preview() {
    const turn = ++asked;
    const read = () => readColumns(file, names.read());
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
    kind.control.value = likelyKind(column);
    table.setTarget(column.name);
  }

  async function learn() {
    const [text, categories, ignore] = ["text", "category", "ignore"].map(table.named);
    if (ignore.length === columns.length - 1) throw new Error("No column is left to learn from.");
    const request = { name: name.read(), algorithm: `auto_${kind.read()}`, features: { text } };
    const rounds = await readRounds(file, {
      kind: kind.read(),
      target: target.read(),
      columns: names.read(),
      decimal: decimal.read(),
      text,
      categories,
      ignore,
    });
    if (kind.read() === "classifier") request.labels = twoLabels(rounds);
    const session = await client.createSession(request).catch((error) => {
      throw besideItsField(error, [name]);
    });
    startFeed(session, file.name, order.read() ? shuffled(rounds) : rounds);
    location.hash = sessionLink(session.name);
    onStarted();
  }
  return element;
}

/** If there are two, they are declared in sorted order, as `regretless stream` declares them. */
function twoLabels(rounds) {
  const labels = [...new Set(rounds.map(({ y }) => y))];
  return labels.length === 2 ? labels.sort((a, b) => (a < b ? -1 : 1)) : undefined;
}

const shuffled = (items) =>
  items
    .map((item) => [Math.random(), item])
    .sort(([a], [b]) => a - b)
    .map(([, item]) => item);
