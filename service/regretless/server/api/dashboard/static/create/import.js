// Making a session from an export.

import { client, encodingOf, isGzipped } from "../lib/api.js";
import { button, h } from "../lib/dom.js";
import { sessionLink } from "../lib/format.js";
import { confirm, field } from "../lib/forms.js";
import { NAME_TAKEN, nameField } from "./settings.js";

export const importButton = () => button("Import…", () => askToImport(), ".writes");

/** Whether a file begins as an export does. */
export async function isExport(file) {
  const bytes = file.stream();
  const plain = isGzipped(file) ? bytes.pipeThrough(new DecompressionStream("gzip")) : bytes;
  const reader = plain.pipeThrough(new TextDecoderStream()).getReader();
  const { value: start = "" } = await reader.read().catch(() => ({}));
  reader.cancel().catch(() => {});
  return /^\s*\{[^[]*?"format"\s*:\s*"regretless-session"/.test(start);
}

/** given: a file that has already been chosen. */
export function askToImport(given) {
  const chooser = field("Export", h("input", { type: "file", accept: ".json,.gz" }));
  const name = nameField("Session name", "If left empty, the name that it had.");

  async function action() {
    const file = given ?? chooser.control.files[0];
    if (!file) throw chooser.fault("Choose the file that Export saved.");
    const options = { headers: encodingOf(file) };
    const session = await client.importSession(file, name.read(), options).catch((error) => {
      if (error.code === "session_exists") throw name.fault(NAME_TAKEN);
      throw error.code === "forbidden" ? name.fault(error.message) : error;
    });
    location.hash = sessionLink(session.name);
  }
  const effect = "It becomes a new session that goes on where the export stopped, with no history.";
  confirm({
    title: given ? `Import ${given.name}?` : "Import an export",
    body: [h("p", {}, effect), !given && chooser.element, name.element],
    verb: "Import",
    working: "Importing",
    action,
  });
}
