// One session's page: its heading, and its panels for as long as it is the same session.

import { importButton } from "../create/import.js";
import { client } from "../lib/api.js";
import { JOBS } from "../lib/catalogue.js";
import { reportTrouble } from "../lib/connection.js";
import { fill, h, heading, notice, put } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { sessionsInWords } from "../lib/grant.js";
import { healthBadge, qualityOf } from "../lib/health.js";
import { actions } from "./actions.js";
import { sessionPanels } from "./panels.js";

const darkScheme = matchMedia("(prefers-color-scheme: dark)");

export function sessionPage(name) {
  const status = h("span");
  const about = h("span");
  const tools = h("div");
  const body = h("div");
  let session, panels, identity;
  let closed = false;

  const changed = () => refresh(true).catch(reportTrouble);
  const repaint = () => panels?.repaint();

  async function refresh(atOnce = false) {
    try {
      if (session) await session.refresh();
      else session = await client.session(name);
      if (closed) return;
      layOut(session.info);
      await panels.refresh(atOnce);
    } catch (error) {
      if (error.code !== "unknown_session" && error.code !== "forbidden") throw error;
      identity = undefined;
      for (const part of [status, about, tools]) put(part);
      const [title, reason] =
        error.code === "forbidden"
          ? ["Not for this key", `It is only for ${sessionsInWords()}.`]
          : ["No such session", "It may have been deleted, or renamed."];
      fill(body, notice(title, h("p", {}, reason), importButton()));
    }
  }

  function layOut({ created_at, algorithm, kind, following }) {
    const now = JSON.stringify([created_at, algorithm, following]);
    if (now === identity) return;
    identity = now;
    panels?.close();
    panels = sessionPanels(session, changed, showHealth);
    put(body, panels.element);
    put(tools, actions(session, changed));
    const sort = algorithm in JOBS ? "" : ` · ${kind}`;
    fill(about, h("code", {}, algorithm), `${sort} · created ${moment(created_at)}`);
  }

  function showHealth({ report }) {
    fill(status, healthBadge(qualityOf(report), report.counter));
  }

  function close() {
    closed = true;
    darkScheme.removeEventListener("change", repaint);
    panels?.close();
  }

  darkScheme.addEventListener("change", repaint);
  const top = h("div.top", {}, heading(name, h("p.subtitle", {}, status, about)), tools);
  return { title: name, element: h("div", {}, top, body), refresh: () => refresh(), close };
}
