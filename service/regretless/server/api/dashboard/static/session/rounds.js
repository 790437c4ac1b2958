// A session's latest rounds and its open ones, a page at a time, and any round by its id.

import { reportTrouble } from "../lib/connection.js";
import { button, card, fill, h, pointedAt } from "../lib/dom.js";
import { fromNow, moment, number } from "../lib/format.js";
import { headRow } from "../lib/table.js";
import { roundChanges } from "./changes.js";
import { COLUMNS, inputsOf } from "./columns.js";
import { latestRounds } from "./history.js";

const PAGE = 8;

export function roundsCard(session, changed) {
  const recentTab = button("Recent", () => start(recentPage));
  const openTab = button("Open", () => start(openPage));
  const find = h("input.find", {
    type: "search",
    placeholder: "Find by id",
    "aria-label": "Find a round by its id",
    oninput: () => start(find.value ? pageById : recentPage),
  });
  const table = h("table.rounds", { "aria-label": "Rounds" });
  const outcome = h("p", { role: "status" });
  const back = button("Previous", () => turnTo(cursors.slice(0, -1)), ".small");
  const forward = button("Next", () => turnTo([...cursors, next]), ".small");
  const changesOf = roundChanges(session, (words) => {
    outcome.textContent = words;
    turnTo(cursors);
    changed();
  });
  let pageAt = recentPage;
  let cursors = []; // of the pages after the first
  let next;
  let asked = 0;

  // Each gives `{rounds, next}`.
  async function recentPage(last) {
    const rounds = (await latestRounds(session, PAGE, last)).reverse();
    return { rounds, next: (rounds.length === PAGE && rounds.at(-1).round - 1) || null };
  }
  function openPage(after) {
    return session.roundsPage({ status: "open", limit: PAGE, after });
  }
  function pageById() {
    return session.roundsPage({ id: find.value });
  }

  function start(source) {
    pageAt = source;
    if (source !== pageById) find.value = "";
    outcome.textContent = "";
    turnTo([]);
  }

  function turnTo(trail) {
    cursors = trail;
    load().catch(reportTrouble);
  }

  async function load() {
    const turn = ++asked;
    recentTab.ariaPressed = pageAt === recentPage;
    openTab.ariaPressed = pageAt === openPage;
    const etag = await session.etag(); // another's edit may give these numbers to other rounds
    const page = await pageAt(cursors.at(-1));
    if (turn !== asked) return;
    next = page.next;
    back.hidden = !cursors.length;
    forward.hidden = next == null;
    fill(
      table,
      page.rounds.length ? rows(page.rounds, etag) : h("caption.nothing", {}, "No rounds here"),
    );
  }

  function rows(rounds, etag) {
    const columns = COLUMNS[session.info.kind];
    const inputs = rounds.some(inputsOf);
    const titles = ["Round", inputs && "Features", ...Object.keys(columns), "When", " "];
    const row = (round) => {
      const change = ([label, action]) =>
        button(`${label}…`, () => action(round, etag), ".small.writes");
      const cell = ([title, read]) =>
        h("td", { "data-title": title }, h("bdi", {}, read(round) ?? "–"));
      return h(
        round.mistake ? "tr.mistake" : "tr",
        {},
        h("th", { scope: "row" }, round.round ? number(round.round) : round.id),
        inputs && h("td.words", {}, h("small", {}, inputsOf(round))),
        Object.entries(columns).map(cell),
        h("td", { title: moment(round.opened_at) }, h("small", {}, when(round))),
        h("td.changes", {}, changesOf(round).map(change)),
      );
    };
    return [headRow(titles.filter(Boolean)), h("tbody", {}, rounds.map(row))];
  }

  async function show({ info: { counter } }) {
    fill(openTab, `Open (${number(counter.pending)})`);
    // A row must not move away while someone reaches for its button.
    const inUse = pointedAt(table) || table.querySelector(":focus-visible");
    if (!inUse || !table.tBodies.length) await load();
  }

  const controls = h("div.controls", {}, h("div.tabs", {}, recentTab, openTab), find);
  const footer = h("footer", {}, outcome, back, forward);
  return { element: card("wide", "Rounds", controls, h("div.scrolls", {}, table), footer), show };
}

function when({ status = "learned", learned_at, expires_at }) {
  if (status === "open") return `ends ${fromNow(expires_at)}`;
  return status === "learned" ? fromNow(learned_at) : status;
}
