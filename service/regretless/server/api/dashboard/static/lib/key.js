// The API key: asking for it, keeping it for this tab, and forgetting it.

import { button, h } from "./dom.js";

const STORED_KEY = "regretless.key";

/** Read for each request and never copied, so that a forgotten key is gone for every page. */
export const storedKey = () => sessionStorage.getItem(STORED_KEY);

export class KeyDeclined extends Error {
  message = "This server needs a key.";
}

const forget = button("Forget key", forgetKey, ".quiet");
forget.hidden = !storedKey();
document.querySelector("nav").prepend(forget);

// Back can restore a page from memory, with all that it showed under another key.
let keyWhenLeft;
addEventListener("pagehide", () => (keyWhenLeft = storedKey()));
addEventListener("pageshow", (event) => {
  if (event.persisted && storedKey() !== keyWhenLeft) location.reload();
});

let asking;

/** Runs `call`, and again with a key each time that it is refused for want of one. */
export async function withKey(call) {
  for (;;) {
    const tried = storedKey();
    try {
      return await call();
    } catch (error) {
      if (error.status !== 401) throw error;
      if (storedKey() !== tried) continue;
      keep(null);
      asking ??= askForKey(tried != null).finally(() => (asking = undefined));
      await asking;
    }
  }
}

function keep(key) {
  if (key) sessionStorage.setItem(STORED_KEY, key);
  else sessionStorage.removeItem(STORED_KEY);
  forget.hidden = !key;
}

function askForKey(wasRefused) {
  const input = h("input", { id: "key", type: "password", autocomplete: "off" });
  const problem = h("p.problem", { role: "alert" }, wasRefused && "That key was not accepted.");

  function submit(event) {
    event.preventDefault();
    const key = input.value.trim();
    if (/^[ -~]+$/.test(key)) return dialog.close(key);
    problem.textContent = key
      ? "A key has only Latin letters, digits and punctuation. Check the keyboard's layout."
      : "Enter the key.";
  }

  const dialog = h(
    "dialog.card",
    { "aria-labelledby": "key-title" },
    h(
      "form.stack",
      { onsubmit: submit },
      h("h2", { id: "key-title" }, "This server needs a key"),
      h(
        "div.field",
        {},
        h("label", { for: "key" }, "API key"),
        input,
        problem,
        h("small", {}, "Kept in this tab only. A read-only key is enough to watch."),
      ),
      h("div.buttons", {}, h("button.primary", {}, "Continue")),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve, reject) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      keep(dialog.returnValue);
      if (dialog.returnValue) resolve();
      else reject(new KeyDeclined());
    });
  });
}

function forgetKey() {
  keep(null);
  location.reload();
}
