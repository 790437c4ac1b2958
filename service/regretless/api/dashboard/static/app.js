// Routing, and the loop that keeps the page on show up to date.
// A page is {title, element, refresh, close?}; `refresh` returns false once it need not run again.

import { withKey } from "./api.js";
import { createPage } from "./create.js";
import { overviewPage } from "./overview.js";
import { ConnectionError } from "./regretless.js";
import { sessionPage } from "./session.js";

const REFRESH_MS = 1000;

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
let shown;

function pageFor(hash) {
  const [, section, name] = hash.split("/");
  if (section === "new") return createPage();
  return section === "sessions" && name ? sessionPage(name) : overviewPage();
}

function navigate() {
  shown?.close?.();
  shown = pageFor(location.hash);
  document.title = `${shown.title} · Regretless`;
  main.replaceChildren(shown.element);
  keepFresh(shown);
}

async function keepFresh(page) {
  while (page === shown) {
    const started = performance.now();
    try {
      const again = await withKey(page.refresh);
      connection.textContent = "";
      if (again === false) return;
    } catch (error) {
      if (page !== shown) return;
      connection.textContent =
        error instanceof ConnectionError ? "No reply from the server. Retrying…" : error.message;
    }
    // A slow server is asked less often, and a hidden tab, which gets no frames, not at all.
    const took = performance.now() - started;
    await new Promise((resolve) =>
      setTimeout(resolve, Math.max(REFRESH_MS, Math.min(took, 5 * REFRESH_MS))),
    );
    await new Promise(requestAnimationFrame);
  }
}

addEventListener("hashchange", () => {
  navigate();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
navigate();
