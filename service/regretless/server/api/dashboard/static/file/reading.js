// The server reads a table for the page, so that it means the same here as in a batch.

import { ask } from "../lib/api.js";

const MOST_MEGABYTES = 20;

async function post(route, file, query) {
  if (file.size > MOST_MEGABYTES * 1e6) {
    throw new Error(
      `This page takes up to ${MOST_MEGABYTES} MB. "regretless stream" takes any size.`,
    );
  }
  const type = /\.(tsv|tab)$/i.test(file.name) ? "text/tab-separated-values" : "text/csv";
  const request = { method: "POST", body: file, headers: { "Content-Type": type }, query };
  return ask(`dashboard/${route}`, request).catch((error) => {
    error.message = inThePagesWords(error.message);
    throw error;
  });
}

/** The reader advises the options of a batch, for which this page has controls. */
const inThePagesWords = (message) =>
  message
    .replace(/with columns=NAME,NAME,\.\.\./, 'under "Column names".')
    .replace(/use decimal=\w+( or (decimal=)?\w+)?/i, 'choose the "Decimal mark"')
    .replace(/use categories=(.+?) if it is a class/, "remove that row")
    .replace(/use categories=/, "choose Category for ");

/** As a comma-separated option wants them. */
const joined = (names) => names.map((name) => `"${name.replaceAll('"', '""')}"`).join(",");

export const readColumns = async (file, columns) =>
  (await (await post("columns", file, { columns })).json()).columns;

/** Every row as `{x, y}`. The whole file is checked before any comes back. */
export async function readRounds(file, { text, categories, ignore, ...options }) {
  const lists = { text: joined(text), categories: joined(categories), ignore: joined(ignore) };
  const lines = await (await post("rounds", file, { ...options, ...lists })).text();
  return lines
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
}
