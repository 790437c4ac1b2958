// Routing, and the loop that keeps the page on show up to date.
// A page is {title, element, refresh, close?}; `refresh` returns false once it need not run again.

import { createPage } from "./create/page.js";
import { filePage } from "./file/page.js";
import { keysPage } from "./keys/page.js";
import { reportTrouble } from "./lib/connection.js";
import { button, h, notice } from "./lib/dom.js";
import { checkGrant } from "./lib/grant.js";
import { KeyDeclined, withKey } from "./lib/key.js";
import { listPage } from "./list/page.js";
import { sessionPage } from "./session/page.js";

const REFRESH_MS = 1000;

const main = document.querySelector("main");
// These are made once, so that coming back finds what was typed and the place that was reached.
const lasting = { "": listPage(), new: createPage(), file: filePage(), keys: keysPage() };
let shown, visit;

function pageFor(hash) {
  const [, section, name] = hash.split("/");
  if (section === "sessions" && name) return sessionPage(name);
  return Object.hasOwn(lasting, section) ? lasting[section] : lasting[""];
}

function navigate() {
  if (shown) shown.scrolledTo = scrollY;
  shown?.close?.();
  // One that is at work stays, to show what comes of its change.
  const idle = 'dialog[aria-label]:not([closedby="none"])';
  for (const dialog of document.querySelectorAll(idle)) dialog.close();
  shown = pageFor(location.hash);
  document.title = `${shown.title} · Regretless`;
  main.replaceChildren(shown.element);
  scrollTo(0, shown.scrolledTo ?? 0);
  keepFresh(shown, (visit = Symbol()));
}

async function keepFresh(page, thisVisit) {
  while (visit === thisVisit) {
    const started = performance.now();
    try {
      const again = await withKey(() => checkGrant().then(page.refresh));
      reportTrouble(null);
      if (again === false) return;
    } catch (error) {
      if (visit !== thisVisit) return;
      if (error instanceof KeyDeclined) return main.replaceChildren(locked());
      reportTrouble(error);
    }
    // A slow server is asked less often, and a hidden tab, which gets no frames, not at all.
    const took = performance.now() - started;
    await new Promise((resolve) =>
      setTimeout(resolve, Math.max(REFRESH_MS, Math.min(took, 5 * REFRESH_MS))),
    );
    await new Promise(requestAnimationFrame);
  }
}

const locked = () =>
  notice(
    "Locked",
    h("p", {}, "This server shows its sessions only to someone with a key."),
    button("Enter a key", navigate, ".primary"),
  );

history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  navigate();
  main.focus({ preventScroll: true });
});
navigate();
