// Which of a session's rounds to list: learned or open ones, by part of an id, number or time.

import { button, h, put } from "../lib/dom.js";
import { menu } from "../lib/forms.js";

const TYPING_MS = 250; // each search reads the history, so it waits for a pause
const MINUTE_MS = 60_000;
const WAYS = [
  ["id", "By id"],
  ["number", "By number"],
  ["time", "By time"],
];

/** `page(after, limit)` gives `{rounds, next, total}`, the newest first. */
export function roundFinder(session, onChange) {
  const box = (label, properties) =>
    h("input.find", { "aria-label": label, placeholder: label, oninput: typed, ...properties });
  const pair = (labels, properties) => labels.map((label) => box(label, properties));
  const boxes = {
    id: [box("Part of an id", { type: "search" })],
    number: pair(["From round", "To round"], { type: "number", min: 1 }),
    time: pair(["From time", "To time"], { type: "datetime-local" }),
  };
  const way = menu(WAYS, { "aria-label": "Find rounds", onchange: () => choose(status) });
  const tabs = {
    learned: button("Learned", () => choose("learned")),
    open: button("Open", () => choose("open")),
  };
  const place = h("div.controls");
  const to = h("small", {}, "to");
  let status, timer;

  function typed() {
    clearTimeout(timer);
    timer = setTimeout(onChange, TYPING_MS);
  }

  function draw(wanted) {
    status = wanted;
    for (const [name, tab] of Object.entries(tabs)) tab.ariaPressed = name === status;
    // A round gets its number when it is learned.
    way.querySelector("[value=number]").disabled = status === "open";
    if (way.selectedOptions[0].disabled) way.value = "id";
    const [first, second] = boxes[way.value];
    put(place, first, second && [to, second]);
  }

  function choose(wanted) {
    draw(wanted);
    onChange();
  }

  const values = () => boxes[way.value].map(({ value }) => value.trim());
  const newest = (query) => session.roundsPage({ status, order: "newest", ...query });

  function page(after, limit) {
    const [first, second] = values();
    if (!first && !second) return newest({ after, limit });
    if (way.value === "id") return newest({ search: first, after, limit });
    if (way.value === "number") return numbered(first || 1, second || first, after, limit);
    const time = (text, more) => (text ? new Date(Date.parse(text) + more).toISOString() : null);
    return newest({ since: time(first, 0), until: time(second, MINUTE_MS - 1), after, limit });
  }

  async function numbered(one, other, after, limit) {
    const [low, high] = [one, other]
      .map((end) => Math.max(0, Math.floor(end)))
      .sort((a, b) => a - b);
    after ??= Math.min(high + 1, Number.MAX_SAFE_INTEGER);
    const found = await newest({ after, limit: Math.max(1, Math.min(limit, after - low)) });
    const total = Math.min(high, found.counter.rounds) - Math.max(low, found.oldest_round) + 1;
    return {
      rounds: found.rounds.filter(({ round }) => round >= low),
      next: found.next > low ? found.next : null,
      total: Math.max(0, total),
    };
  }

  /** The rounds of another status that have the very id sought, such as an expired one. */
  async function namesakes() {
    const [id] = values();
    if (way.value !== "id" || !id) return [];
    return (await session.roundsPage({ id })).rounds.filter((round) => round.status !== status);
  }

  draw("learned");
  return {
    element: h("div.controls", {}, h("div.tabs", {}, tabs.learned, tabs.open), way, place),
    openTab: tabs.open,
    page,
    namesakes,
    sought: () => JSON.stringify([status, way.value, values()]),
    isNarrowed: () => values().some(Boolean),
    goesByTime: () => way.value === "time",
    listsLearned: () => status === "learned",
  };
}
