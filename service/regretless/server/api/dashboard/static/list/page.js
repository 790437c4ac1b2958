// Every session, with how it is doing.

import { importButton } from "../create/import.js";
import { client } from "../lib/api.js";
import { reportTrouble } from "../lib/connection.js";
import { button, fill, h, inUse, notice, put, toggle } from "../lib/dom.js";
import { number, plural, sessionLink } from "../lib/format.js";
import { menu } from "../lib/forms.js";
import { grant } from "../lib/grant.js";
import { needsAttention, summary, TITLES } from "./summary.js";

const PAGE = 50;
const MOST = 1000; // in one page of the API

export function listPage() {
  const search = h("input", {
    type: "search",
    maxlength: 128,
    placeholder: "Search by name",
    "aria-label": "Search by name",
    oninput: () => reload(PAGE),
  });
  const sort = menu(
    [
      ["name", "By name"],
      ["updated", "Latest activity first"],
    ],
    { "aria-label": "Sort", onchange: () => reload(PAGE) },
  );
  const attention = toggle("Needs attention", () => reload(PAGE));
  const count = h("p.subtitle", { role: "status" });
  const list = h("ul");
  const titles = TITLES.map((title) => h("span", {}, title));
  const table = h(
    "div.card.sessions",
    {},
    h("div.titles", { "aria-hidden": "true" }, titles),
    list,
  );
  const more = button("Show more", () => reload(Math.min(MOST, wanted + 2 * PAGE)));
  const tools = h(
    "div.tools",
    {},
    search,
    sort,
    attention.element,
    h("a.button.writes", { href: "#/file" }, "Learn from a file"),
    importButton(),
  );
  const demo = h("p", {}, "To watch a few learn, run ", h("code", {}, "regretless demo"));
  const welcome = welcomeNotice(demo);
  let wanted = PAGE;
  let items = new Map();
  let asked = 0;
  table.hidden = more.hidden = welcome.hidden = true;

  function reload(limit) {
    wanted = limit;
    load(false).catch(reportTrouble);
  }

  async function load(holdOrder) {
    const query = { search: search.value.trim(), sort: sort.value, limit: wanted };
    const [turn, narrowed] = [++asked, attention.box.checked];
    const { sessions, total } = await (narrowed ? troubled(query) : client.sessionsPage(query));
    if (turn !== asked) return;
    const empty = total === 0 && !query.search && !narrowed;
    welcome.hidden = !empty;
    demo.hidden = grant.sessions !== "*";
    tools.hidden = empty;
    table.hidden = total === 0;
    more.hidden = sessions.length >= Math.min(total, MOST);
    const first = sessions.length < total ? `The first ${number(sessions.length)} of ` : "";
    const counted = plural(total, query.search ? "matching session" : "session");
    const why = narrowed && ` ${total === 1 ? "needs" : "need"} attention`;
    fill(count, !empty && first + counted, why);

    const before = [...items.keys()];
    const place = ({ name }) => before.indexOf(name) + 1 || before.length + 1;
    if (holdOrder) sessions.sort((a, b) => place(a) - place(b));
    // Links are kept from one refresh to the next, and with them the keyboard's focus.
    const focused = [...items].find(([, item]) => item.querySelector(":focus-visible"));
    items = new Map(sessions.map((session) => [session.name, itemFor(session)]));
    if (focused && !items.has(focused[0])) items.set(...focused); // others have pushed it off the page
    put(list, [...items.values()]);
  }

  function itemFor(session) {
    const item =
      items.get(session.name) ?? h("li", {}, h("a", { href: sessionLink(session.name) }));
    fill(item.firstChild, summary(session));
    return item;
  }

  const top = h("div.top", {}, h("div.heading", {}, h("h1", {}, "Sessions"), count), tools);
  return {
    title: "Sessions",
    element: h("div", {}, top, welcome, table, more),
    refresh: () => load(sort.value === "updated" && inUse(list)),
  };
}

/** As a page of the API, but of all the sessions that need attention, wherever they are listed. */
async function troubled({ limit, ...query }) {
  const sessions = [];
  for await (const session of client.sessions({ ...query, pageSize: MOST })) {
    if (needsAttention(session)) sessions.push(session);
  }
  return { sessions: sessions.slice(0, limit), total: sessions.length };
}

const welcomeNotice = (demo) =>
  notice(
    "No sessions yet",
    h("p", {}, "A session is one model that learns from each event that you send it."),
    h(
      "p.buttons.writes",
      {},
      h("a.button.primary", { href: "#/new" }, "Create a session"),
      h("a.button", { href: "#/file" }, "Learn from a file"),
      importButton(),
    ),
    demo,
  );
