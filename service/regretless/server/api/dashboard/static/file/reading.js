// The server reads a table for the page, so that it means the same here as in a batch.

import { ask, encodingOf } from "../lib/api.js";

const MOST_MEGABYTES = 20;
const WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
const TYPES = [
  [/\.(tsv|tab)$/i, "text/tab-separated-values"],
  [/\.xls[xm]$/i, WORKBOOK],
  [/\.json$/i, "application/json"],
  [/\.(parquet|pq)$/i, "application/vnd.apache.parquet"],
];
const NO_TABLE = /\.(ndjson|jsonl|svm|libsvm|npz)$/i;

export const plainName = (file) => file.name.replace(/\.gz$/i, "");
const typeOf = (file) => TYPES.find(([ending]) => ending.test(plainName(file)))?.[1] ?? "text/csv";
export const isWorkbook = (file) => typeOf(file) === WORKBOOK;

async function post(route, file, query) {
  if (file.size > MOST_MEGABYTES * 1e6) {
    throw new Error(
      `This page takes up to ${MOST_MEGABYTES} MB. "regretless stream" takes any size.`,
    );
  }
  if (NO_TABLE.test(plainName(file))) {
    throw new Error('This page takes tables. "regretless stream" takes NDJSON, LIBSVM and npz.');
  }
  const headers = { "Content-Type": typeOf(file), ...encodingOf(file) };
  const request = { method: "POST", body: file, headers, query };
  return ask(`dashboard/${route}`, request).catch((error) => {
    error.message = inThePagesWords(error.message);
    throw error;
  });
}

/** The reader advises the options of a batch, for which this page has controls. */
const inThePagesWords = (message) =>
  message
    .replace(/with columns=NAME,NAME,\.\.\./, 'under "Column names".')
    .replace(/with decimal=point or decimal=comma/, 'under "Decimal mark"')
    .replace(/with dates=day-first or dates=month-first/, 'under "Dates"')
    .replace(/use sheet=NAME/, 'name it under "Sheet"')
    .replace(/, or use categories=\S+ if (it is a class|they are two classes)/, "")
    .replace(/, which needs decimal=comma/, ', which is chosen under "Decimal mark"')
    .replace(/(leave it out) with ignore=COLUMN/i, "$1 of the file")
    .replace(/name (a column .*?) with categories=COLUMN/, "choose Category for $1")
    .replace(/use delimiter=whitespace/, 'load it with "regretless stream"')
    .replace(
      /use categories=(\S+)/,
      (_, name) => `choose Category for ${decodeURIComponent(name)}`,
    );

/** As a comma-separated option wants them. */
export const joined = (names) => names.map((name) => `"${name.replaceAll('"', '""')}"`).join(",");

export const readColumns = async (file, options) =>
  (await (await post("columns", file, options)).json()).columns;

/** The whole file, checked: a new session's `settings`, and the `calls` that teach it, in JSON. */
export async function readCalls(file, query) {
  const [first, ...calls] = (await (await post("rounds", file, query)).text())
    .trimEnd()
    .split("\n");
  const heading = JSON.parse(first);
  if (calls.length !== heading.calls)
    throw new Error("The server's reply was cut short. Try again.");
  return { ...heading, notes: heading.notes.map(inThePagesWords), calls };
}
