// A challenger against its champion, on the rounds that both have seen.

import { client } from "../lib/api.js";
import { badge, button, card, fill, h } from "../lib/dom.js";
import { number, percent, plural, range, sessionLink, signed } from "../lib/format.js";
import { confirm } from "../lib/forms.js";
import { cells, headRow } from "../lib/table.js";

const MEASURES = {
  mistakes: ["Error rate", percent],
  squared_error: ["Mean squared error", number],
  loss: ["Mean loss", number],
  negative_reward: ["Estimated mean reward", (loss) => number(loss == null ? null : -loss)],
};

export function challengersCard(session, changed) {
  const body = h("div.contests");
  const element = card("wide", "Champion and challenger", null, body);
  element.hidden = true;

  async function show({ info: { name, following, followers } }) {
    const pairs = (followers ?? []).map((follower) => [name, follower]);
    if (following) pairs.unshift([following, name]);
    const contests = await Promise.all(pairs.map((pair) => contest(...pair)));
    element.hidden = !pairs.length;
    fill(body, contests);
  }

  async function contest(champion, challenger) {
    const isChampion = champion === session.name;
    try {
      // First, so that a promotion is refused if another has come since these figures.
      const ifMatch = await (isChampion ? session : await client.session(champion)).etag();
      const comparison = await session.compare(isChampion ? challenger : champion);
      const ask = () => promote(champion, challenger, comparison.better, ifMatch);
      const promotion = button("Promote…", ask, ".small.writes");
      // `fill` keeps a button that looks the same, so the ETag is made part of its looks.
      Object.assign(promotion.dataset, { key: challenger, etag: ifMatch });
      return h(
        "div.contest",
        {},
        scores(champion, challenger, comparison),
        h("div.verdict", {}, verdict(comparison, challenger, isChampion), promotion),
      );
    } catch (error) {
      if (![404, 409, 410, 422].includes(error.status)) throw error;
      return h("p", {}, `${challenger} against ${champion}: ${error.message}`);
    }
  }

  function promote(champion, challenger, better, ifMatch) {
    const doubt =
      better == null ? "It has not been shown to be better." : "It has been shown to be worse.";
    confirm({
      title: `Promote ${challenger}?`,
      body: h(
        "p",
        {},
        better !== challenger && h("b", {}, `${doubt} `),
        `Its model will serve every call to ${champion} from now on. The present model takes the `,
        `name ${challenger} and goes on learning, so promoting that undoes this.`,
      ),
      danger: better === champion,
      verb: "Promote",
      working: "Swapping the models",
      action: async () => (await client.session(champion)).promote(challenger, { ifMatch }),
      onClose: changed,
    });
  }
  return { element, show };
}

function scores(champion, challenger, { measure, loss, better }) {
  const [title, format] = MEASURES[measure];
  const row = (name, role) => {
    const link = h("a", { href: sessionLink(name) }, name);
    const session = h("th", { scope: "row" }, link, name === better && badge("better", "good"));
    return h("tr", {}, session, cells(role, format(loss[name])));
  };
  const rows = h("tbody", {}, row(champion, "champion"), row(challenger, "challenger"));
  return h("table", {}, headRow(["Session", "Role", title]), rows);
}

function verdict(comparison, challenger, isChampion) {
  const { rounds, difference, better, lag, warnings } = comparison;
  const said =
    better == null
      ? "Too close to call yet"
      : `The ${better === challenger ? "challenger" : "champion"} is better`;
  const lines = [
    difference?.value != null && gap(comparison, isChampion),
    lag > 0 && `The challenger is ${plural(lag, "round")} behind.`,
    ...(warnings ?? []),
  ];
  return [
    h("b", {}, `${said}, after ${plural(rounds, "round")}.`),
    lines.filter(Boolean).map((line) => h("small", {}, line)),
  ];
}

/** `difference` is this session's loss less the other's. This says how the challenger differs. */
function gap({ measure, difference: { value, interval, relative } }, isChampion) {
  const sign = (isChampion ? -1 : 1) * (measure === "negative_reward" ? -1 : 1);
  const scale = sign * (relative || measure === "mistakes" ? 100 : 1);
  const unit = relative ? "% of the typical loss" : measure === "mistakes" ? " points" : "";
  const ends = interval.map((end) => (end == null ? null : scale * end));
  const held = range(sign > 0 ? ends : ends.reverse(), signed);
  const by = `${signed(scale * value)}${unit}`;
  return `Challenger minus champion: ${by} (95% interval ${held}).`;
}
