// Keys for some sessions only: an operator lists, creates and revokes them.

import { besideItsField, requestOf } from "../create/request.js";
import { client } from "../lib/api.js";
import { button, card, h, heading, notice } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { confirm, field, form, menu, textBox } from "../lib/forms.js";
import { grant } from "../lib/grant.js";
import { longTable, nameCell } from "../lib/table.js";

const SESSIONS = /^([A-Za-z0-9][\w.-]{0,127}\*?|\*)$/;
const ACCESS = {
  read: "read and predict",
  rounds: "read and play rounds",
  all: "also create, change and delete",
};
const TITLES = ["Sessions", "Access", "Note", "Id", "Created", " "];

export function keysPage() {
  const table = longTable("keys", "keys");
  const none = h("p", { hidden: true }, "There are none yet.");
  const needsOperator = notice(
    "Keys are managed by an operator",
    h(
      "p",
      {},
      "Start the server with ",
      h("code", {}, "REGRETLESS_API_KEYS"),
      " set, and enter one of those keys.",
    ),
  );

  // Not every second, as there may be thousands and they seldom change.
  async function refresh() {
    const keys = grant.access === "operator" ? await client.listKeys() : [];
    none.hidden = keys.length > 0;
    table.element.hidden = !keys.length;
    table.show({
      head: TITLES,
      items: keys.reverse(),
      name: ({ sessions, note, id }) => [sessions, note, id].join(" "),
      row: (key) => row(key, refresh),
    });
    return false;
  }

  const element = h(
    "div.narrow",
    {},
    heading("Keys"),
    h("div.unless-operator", {}, needsOperator),
    h("div.stack.operates", {}, keyForm(refresh), card("wide", "In use", null, none, table.element)),
  );
  return { title: "Keys", element, refresh };
}

function row(key, changed) {
  const cell = (title, content) => h("td.words", { "data-title": title }, content);
  return h(
    "tr",
    {},
    nameCell(key.sessions),
    cell("Access", key.access),
    cell("Note", h("bdi", {}, key.note ?? "–")),
    cell("Id", h("code", {}, key.id)),
    cell("Created", h("small", {}, moment(key.created_at))),
    h(
      "td",
      {},
      button("Revoke…", () => revoke(key, changed), ".small"),
    ),
  );
}

function keyForm(changed) {
  function parse(text) {
    if (SESSIONS.test(text)) return text;
    throw new Error("Give one name, or the start of some names followed by *.");
  }
  const choices = Object.entries(ACCESS).map(([access, may]) => [access, `${access}: ${may}`]);
  const fields = Object.entries({
    sessions: field("Sessions", textBox({ placeholder: "e.g. acme-*", maxlength: 129 }), {
      hint: "One name, or a prefix followed by *.",
      missing: "Say which sessions the key is for.",
      parse,
    }),
    access: field("Access", menu(choices)),
    note: field("Note", textBox({ maxlength: 200 }), { hint: "Optional: whose key it is." }),
  }).map(([path, one]) => ({ ...one, path }));

  async function create() {
    const made = await client.createKey(requestOf(fields)).catch((error) => {
      if (error.code === "key_reused") changed();
      throw besideItsField(error, fields);
    });
    element.reset();
    showOnce(made);
    await changed();
  }

  const element = form(
    "card.stack",
    create,
    h("h2", {}, "New key"),
    h(
      "div.fields",
      {},
      fields.map((one) => one.element),
    ),
    h("div.buttons", {}, h("button.primary", {}, "Create key")),
  );
  return element;
}

function showOnce({ key, sessions }) {
  const secret = h("code.secret", {}, key);
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(secret);
    // A page that came over plain HTTP has no clipboard, so there the key is only selected.
    const copied = await navigator.clipboard?.writeText(key).then(
      () => true,
      () => false,
    );
    copy.textContent = copied ? "Copied" : "Selected: copy it";
  });
  const dialog = h(
    "dialog.card",
    { "aria-label": "The new key", onclose: () => dialog.remove() },
    h(
      "div.stack",
      {},
      h("h2", {}, `The key for ${sessions}`),
      h("p", {}, "Copy it now. The server keeps only its hash, so it cannot be shown again."),
      secret,
      h(
        "div.buttons",
        {},
        copy,
        button("Done", () => dialog.close(), ".primary"),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

function revoke({ id, sessions, note }, changed) {
  confirm({
    title: `Revoke the key for ${sessions}?`,
    body: h(
      "p",
      {},
      `Calls with the key ${id}`,
      note && [" (", h("bdi", {}, note), ")"],
      " are refused within a second, for good. Its sessions stay.",
    ),
    verb: "Revoke",
    danger: true,
    action: async () => {
      await client.revokeKey(id).catch((error) => {
        if (error.code !== "unknown_key") throw error; // or somebody else has just revoked it
      });
      await changed();
    },
  });
}
