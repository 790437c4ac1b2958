// The page's client, and the key that it asks for when the server wants one.

import { field, h } from "./dom.js";
import { Client } from "./regretless.js";

const STORED_KEY = "regretless.key";

// Relative to the page, so that the service also works under a proxy's path prefix.
export const client = new Client({
  url: new URL(".", location.href),
  apiKey: sessionStorage.getItem(STORED_KEY) ?? undefined,
  retryForMs: 2000,
});

const forget = h(
  "button.quiet",
  { type: "button", hidden: !client.apiKey, onclick: forgetKey },
  "Forget key",
);
document.querySelector("nav").prepend(forget);

let asking;

/** Runs `call`, and again with a key each time that it is refused for want of one. */
export async function withKey(call) {
  for (;;) {
    const tried = client.apiKey;
    try {
      return await call();
    } catch (error) {
      if (error.status !== 401) throw error;
      if (client.apiKey === tried) await (asking ??= askForKey(Boolean(tried)));
    }
  }
}

function askForKey(wasRefused) {
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: "[ -~]+",
  });
  const dialog = h(
    "dialog.card",
    { "aria-labelledby": "key-title" },
    h(
      "form.stack",
      { method: "dialog" },
      h("h2", { id: "key-title" }, "This server needs a key"),
      wasRefused && h("p.problem", { role: "alert" }, "That key was not accepted."),
      field("API key", input, "Kept in this tab only. A read-only key is enough to watch."),
      h("button.primary", {}, "Continue"),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      client.apiKey = input.value.trim();
      sessionStorage.setItem(STORED_KEY, client.apiKey);
      forget.hidden = !client.apiKey;
      dialog.remove();
      asking = undefined;
      resolve();
    });
  });
}

function forgetKey() {
  sessionStorage.removeItem(STORED_KEY);
  location.reload();
}
