// A session's rounds, a page at a time, and the choice of some to correct or drop together.

import { reportTrouble } from "../lib/connection.js";
import { button, card, fill, h, inUse } from "../lib/dom.js";
import { fromNow, moment, number, plural } from "../lib/format.js";
import { form } from "../lib/forms.js";
import { headRow, titledCell } from "../lib/table.js";
import { roundChanges } from "./changes.js";
import { columnsOf, inputsOf } from "./columns.js";
import { roundFinder } from "./finder.js";

const PAGE = 8;
const [MOST_CHOSEN, CHOSEN_AT_ONCE] = [100_000, 10_000];
const CHANGED_ELSEWHERE = "The history has just been changed, so choose the rounds again.";

export function roundsCard(session, changed) {
  const finder = roundFinder(session, () => {
    fill(outcome);
    turnTo([]);
  });
  const table = h("table.rounds", { "aria-label": "Rounds" });
  const outcome = h("p", { role: "status" });
  const count = h("small");
  const all = form("writes", chooseAll, h("button.small", {}, "Choose all"));
  const choice = h("div.choice.buttons.writes");
  const back = button("Newer", () => turnTo(cursors.slice(0, -1)), ".small");
  const forward = button("Older", () => turnTo([...cursors, shown.next]), ".small");
  const changesOf = roundChanges(session, (words) => {
    fill(outcome, words);
    if (words) chosen.clear();
    turnTo(words ? [] : cursors);
    changed();
  });
  const chosen = new Map(); // by number, under `shown.etag`
  let cursors = []; // of the pages after the first
  let shown, lastTicked;
  let asked = 0;
  all.hidden = true;

  function turnTo(trail) {
    cursors = trail;
    load().catch(reportTrouble);
  }

  async function load() {
    const turn = ++asked;
    const etag = await session.etag(); // first, so that it is never newer than the rounds
    const [page, namesakes] = await Promise.all([
      finder.page(cursors.at(-1), PAGE),
      cursors.length ? [] : finder.namesakes(),
    ]).catch((error) => {
      if (error.status !== 422) throw error;
      return [{ rounds: [], fault: error.message }, []];
    });
    if (turn !== asked) return;
    if (chosen.size && etag !== shown.etag) {
      chosen.clear();
      fill(outcome, CHANGED_ELSEWHERE);
    }
    shown = { ...page, rounds: [...namesakes, ...page.rounds], etag };
    draw();
  }

  function draw() {
    const { rounds, next, total, fault, etag } = shown;
    back.hidden = !cursors.length;
    forward.hidden = next == null;
    const found = finder.isNarrowed() && total > 0;
    fill(count, found && `${number(total)} found`);
    all.hidden = !found || !finder.listsLearned() || session.info.lag != null;
    fill(table, rounds.length ? rows(rounds) : h("caption.nothing", {}, fault ?? "No rounds here"));
    for (const box of table.querySelectorAll("input")) box.checked = chosen.has(Number(box.value));
    const several = () => [...chosen.values()];
    fill(
      choice,
      chosen.size > 0 && [
        h("b", {}, `${plural(chosen.size, "round")} chosen`),
        changesOf(several()).map((change) => changeButton(change, several, etag, "chosen")),
        button("Clear", () => draw(chosen.clear()), ".small"),
      ],
    );
  }

  /** `fill` keeps a button that looks the same, so the ETag is made part of its looks. */
  function changeButton([label, action], rounds, etag, key) {
    const made = button(`${label}…`, () => action(rounds(), etag), ".small.writes");
    Object.assign(made.dataset, { etag, key: `${label} ${key}` });
    return made;
  }

  /** With Shift, it reaches back to the round that was ticked before. */
  function tick({ target, shiftKey }) {
    const here = Number(target.value);
    const from = shiftKey ? (lastTicked ?? here) : here;
    for (const round of shown.rounds.filter(({ round }) => (round - from) * (round - here) <= 0)) {
      if (target.checked) chosen.set(round.round, round);
      else chosen.delete(round.round);
    }
    lastTicked = here;
    draw();
  }

  async function chooseAll() {
    const [sought, { etag }, found] = [finder.sought(), shown, []];
    let after;
    do {
      const page = await finder.page(after, CHOSEN_AT_ONCE);
      if (sought !== finder.sought()) return;
      if (etag !== shown.etag) return fill(outcome, CHANGED_ELSEWHERE);
      if (page.total > MOST_CHOSEN) {
        throw new Error(`Choose up to ${number(MOST_CHOSEN)} rounds at a time.`);
      }
      // Not x, which may be large, unless a dialog will show it.
      found.push(...page.rounds.map((round) => (page.total > 1 ? { ...round, x: null } : round)));
      after = page.next;
    } while (after != null);
    for (const round of found) chosen.set(round.round, round);
    draw();
  }

  function rows(rounds) {
    const columns = columnsOf(session.info.kind, rounds);
    const inputs = rounds.some(inputsOf);
    const titles = ["Round", inputs && "Features", ...Object.keys(columns), "When", " "];
    const row = (round) => {
      const changes = changesOf([round]);
      const key = round.round ?? `id ${round.id}`;
      const box = { type: "checkbox", value: key, "data-key": key, onclick: tick };
      const name = [
        round.round &&
          h(
            "label",
            {},
            changes.length > 0 &&
              h("input.writes", { ...box, "aria-label": `Choose round ${key}` }),
            number(round.round),
          ),
        round.id != null && h(round.round ? "small" : "span", {}, h("bdi", {}, round.id)),
      ];
      const cell = ([title, read]) => titledCell(title, h("bdi", {}, read(round) ?? "–"));
      const time = moment(round.learned_at ?? round.opened_at);
      return h(
        round.mistake ? "tr.mistake" : "tr",
        {},
        h("th", { scope: "row" }, name),
        inputs && h("td.words", {}, h("small", {}, inputsOf(round))),
        Object.entries(columns).map(cell),
        h("td", { title: time }, h("small", {}, finder.goesByTime() ? time : when(round))),
        h(
          "td.changes",
          {},
          changes.map((change) => changeButton(change, () => [round], shown.etag, key)),
        ),
      );
    };
    return [headRow(titles.filter(Boolean)), h("tbody", {}, rounds.map(row))];
  }

  async function show({ info: { counter } }) {
    fill(finder.openTab, `Open (${number(counter.pending)})`);
    // Rows must not move away while someone picks among them, and a search is too dear to repeat.
    const held = inUse(table) || chosen.size > 0 || finder.isNarrowed();
    if (!held || !shown || (!finder.isNarrowed() && !shown.rounds.length)) await load();
  }

  const footer = h("footer", {}, count, all, outcome, back, forward);
  const body = [choice, h("div.scrolls", {}, table), footer];
  return { element: card("wide", "Rounds", finder.element, body), show };
}

function when({ status = "learned", learned_at, opened_at, expires_at }) {
  if (status === "open") return `${fromNow(opened_at)}; ends ${fromNow(expires_at)}`;
  return status === "learned" ? fromNow(learned_at) : status;
}
