// One session: its counter, charts, guarantee and model, and a form to play a round.

import { client } from "./api.js";
import { boundChart, recentChart } from "./charts.js";
import { card, fill, h } from "./dom.js";
import { BOUND_MEANINGS, number, percent, quantityName, statusBadge } from "./format.js";
import { modelCard } from "./model.js";
import { playCard } from "./play.js";
import { upToNow } from "./series.js";

const AGAINST = {
  best_fixed: "against the best fixed choice",
  best_per_round: "against each round's best",
};
const darkScheme = matchMedia("(prefers-color-scheme: dark)");

export function sessionPage(name) {
  const subtitle = h("p.subtitle");
  const body = h("div");
  const tiles = h("dl.tiles");
  const badge = h("span");
  const guarantee = h("p");
  const settings = h("pre");
  const charts = [boundChart(), recentChart()];
  const model = modelCard();
  let session, drawn, createdAt;
  let points = [];
  let closed = false;

  async function refresh() {
    try {
      await load();
    } catch (error) {
      if (error.status !== 404 && error.status !== 422) throw error;
      createdAt = undefined;
      fill(subtitle);
      fill(
        body,
        h("section.card.welcome", {}, h("h2", {}, "No such session"), h("p", {}, error.message)),
      );
    }
  }

  async function load() {
    if (session) await session.refresh();
    else session = await client.session(name);
    const { info } = session;
    if (info.created_at !== createdAt) layOut(info);

    const state = JSON.stringify([info.created_at, info.counter, info.arms, info.retired_arms]);
    if (state !== drawn) {
      const curve = await session.curve();
      if (closed) return;
      points = upToNow(curve.points, info.counter);
      drawn = state;
      drawCharts();
    }
    describe(info);
    await model.refresh(session, state);
  }

  function layOut(info) {
    createdAt = info.created_at;
    const play = playCard(session, () => load().catch(() => {}));
    const promise = card(
      "guarantee",
      "Guarantee",
      badge,
      guarantee,
      h("details", {}, h("summary", {}, "Settings"), settings),
    );
    const panels = [charts[0].element, promise, charts[1].element, model.element];
    // A new session has nothing to show until it is played.
    body.replaceChildren(
      tiles,
      h("div.panels", {}, info.counter.rounds ? [panels, play] : [play, panels]),
    );
  }

  function describe(info) {
    const {
      algorithm,
      kind,
      created_at,
      counter,
      params,
      labels,
      features,
      feedback,
      seed,
      history,
    } = info;
    const created = new Date(created_at).toLocaleString("en-GB", {
      dateStyle: "medium",
      timeStyle: "short",
    });
    fill(subtitle, h("code", {}, algorithm), ` · ${kind} · created ${created}`);
    fill(tiles, counterTiles(counter));
    fill(badge, statusBadge(counter));
    fill(guarantee, info.guarantee);
    const lines = Object.entries({ params, labels, features, feedback, seed, history }).filter(
      ([, value]) => value != null,
    );
    fill(
      settings,
      lines.map(([key, value]) => `${key}: ${clipped(JSON.stringify(value))}`).join("\n"),
    );
  }

  function drawCharts() {
    for (const chart of charts) chart.show(points, session.info.counter);
  }

  function repaint() {
    if (!drawn) return;
    drawCharts();
    model.draw();
  }

  function close() {
    closed = true;
    darkScheme.removeEventListener("change", repaint);
    for (const chart of charts) chart.close();
  }

  darkScheme.addEventListener("change", repaint);
  const heading = h(
    "div.heading",
    {},
    h("a.back", { href: "#/" }, "Sessions"),
    h("h1", {}, name),
    subtitle,
  );
  return { title: name, element: h("div", {}, heading, body), refresh, close };
}

const clipped = (text) => (text.length > 400 ? `${text.slice(0, 400)}…` : text);

function counterTiles(counter) {
  const { rounds, mistakes, loss, reward, regret, regret_interval: interval, bound } = counter;
  const mean = (total) => rounds > 0 && `${number(total / rounds)} a round`;
  const unsettled = ["pending", "expired", "cancelled"].filter((key) => counter[key] > 0);
  const regretNote = interval
    ? `95% interval ${interval.map(number).join(" to ")}`
    : AGAINST[counter.regret_against];
  const limited = counter.bound_on === "regret" ? "regret" : "model errors";
  const delay =
    counter.delay_penalty > 0 ? `; ${number(counter.delay_penalty)} is for late feedback` : "";
  return [
    tile(
      "Rounds",
      rounds,
      unsettled.map((key) => `${number(counter[key])} ${key}`).join(", ") || "none pending",
    ),
    tile("Mistakes", mistakes, rounds > 0 && `${percent(mistakes / rounds)} of rounds`),
    counter.bound_on === "model_errors" &&
      tile("Model errors", counter.model_errors, "what the bound counts"),
    tile("Reward", reward, mean(reward)),
    (mistakes == null || bound == null) && tile("Loss", loss, mean(loss)),
    tile(quantityName("regret", counter), regret, regretNote),
    tile(`Bound on ${limited}`, bound, BOUND_MEANINGS[counter.bound_status] + delay),
  ];
}

function tile(name, value, note) {
  return (
    value != null &&
    h(
      "div.card",
      {},
      h("dt", {}, name),
      h("dd", {}, h("strong", {}, number(value)), h("small", {}, note)),
    )
  );
}
