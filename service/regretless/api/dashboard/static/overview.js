// Every session, with its counter against its bound.

import { client } from "./api.js";
import { field, fill, form, h } from "./dom.js";
import { number, percent, plural, quantityName, sessionLink, statusBadge } from "./format.js";
import { headlineKey } from "./series.js";

const PAGE = 60;

export function overviewPage() {
  const list = h("ul.sessions");
  const count = h("p.subtitle");
  const name = h("input", { required: true, autocapitalize: "none" });
  const find = form(
    "inline",
    () => (location.hash = sessionLink(name.value.trim())),
    field("Open by name", name),
  );
  const more = h("button", { type: "button", onclick: () => (wanted += PAGE) }, "Show more");
  const beyond = h("div.beyond", { hidden: true }, more, find);
  const welcome = h(
    "section.card.welcome",
    { hidden: true },
    h("h2", {}, "No sessions yet"),
    h("p", {}, "A session is one learner that improves with each round you send it."),
    h(
      "p",
      {},
      h("a", { href: "#/new" }, "Create one"),
      ", or watch a few learn by running ",
      h("code", {}, "regretless demo"),
    ),
  );
  let wanted = PAGE;
  let items = new Map();

  async function refresh() {
    const sessions = [];
    for await (const session of client.sessions()) {
      if (sessions.push(session) > wanted) break;
    }
    beyond.hidden = sessions.length <= wanted;
    welcome.hidden = sessions.length > 0;
    const total = beyond.hidden
      ? plural(sessions.length, "session")
      : `The first ${number(wanted)}`;
    fill(count, sessions.length > 0 && `${total}, live`);

    // Links are kept from one refresh to the next, and with them the keyboard's focus.
    items = new Map(sessions.slice(0, wanted).map((session) => [session.name, itemFor(session)]));
    const kept = new Set(items.values());
    for (const item of [...list.children]) if (!kept.has(item)) item.remove();
    [...kept].forEach(
      (item, i) => list.children[i] === item || list.insertBefore(item, list.children[i] ?? null),
    );
  }

  function itemFor(session) {
    const item =
      items.get(session.name) ?? h("li", {}, h("a.card", { href: sessionLink(session.name) }));
    fill(item.firstChild, summary(session));
    return item;
  }

  const element = h(
    "div",
    {},
    h("div.heading", {}, h("h1", {}, "Sessions"), count),
    welcome,
    list,
    beyond,
  );
  return { title: "Sessions", element, refresh };
}

/** What to hold the headline against: its bound, or else the best that there is. */
function yardstick({ bound, regret_interval, mistakes, rounds }) {
  if (bound != null) return ["Bound", number(bound)];
  if (regret_interval) return ["95% interval", regret_interval.map(number).join(" to ")];
  return mistakes != null && rounds > 0 && ["Of all rounds", percent(mistakes / rounds)];
}

function summary({ name, algorithm, counter }) {
  const key = headlineKey(counter);
  const bounded = counter.bound != null;
  const aside = yardstick(counter);
  const used = counter.bound > 0 ? Math.min(1, Math.max(0, counter[key] / counter.bound)) : 0;
  return [
    h("header", {}, h("h2", {}, name), statusBadge(counter)),
    h("small", {}, h("code", {}, algorithm), ` · ${plural(counter.rounds, "round")}`),
    h(
      "div.figures",
      {},
      h(
        "div",
        {},
        h("small", {}, quantityName(key, counter)),
        h("strong", {}, number(counter[key])),
      ),
      aside && h("div", {}, h("small", {}, aside[0]), h("span", {}, aside[1])),
    ),
    bounded &&
      h(
        "div.meter",
        { "data-status": counter.bound_status },
        h("i", { style: { width: `${100 * used}%` } }),
      ),
  ];
}
