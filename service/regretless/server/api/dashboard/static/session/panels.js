// Which panels a session has, in their order, and keeping them up to date.
// A panel is {element, show?(view), close?}. The view has the session's info, report, points and model.

import { feedCard } from "../file/feed.js";
import { reportTrouble } from "../lib/connection.js";
import { h } from "../lib/dom.js";
import { playCard } from "../play/panel.js";
import { armsCard } from "./arms.js";
import { challengersCard } from "./challengers.js";
import { boundChart, recentChart } from "./charts.js";
import { classesCard } from "./classes.js";
import { guaranteeCard } from "./guarantee.js";
import { headline } from "./headline.js";
import { isLarge, modelCard } from "./model.js";
import { roundsCard } from "./rounds.js";
import { upToNow } from "./series.js";

const IDLE_FACTOR = 4;
const LONGEST_REST_MS = 10_000;
const KNOWN_REST_MS = 5000; // listing the fields reads every feature's name

/** `changed` is called when the user has changed the session, and `onReport` with a new view. */
export function sessionPanels(session, changed, onReport) {
  const { kind, counter } = session.info;
  const feed = feedCard(session, changed);
  const top = headline();
  const play = playCard(session, changed);
  const recent = recentChart();
  const challengers = challengersCard(session, changed);
  const arms = kind === "bandit" && armsCard();
  const model = !arms && kind !== "ranker" && modelCard(() => loadModel().catch(reportTrouble));
  const classes = kind === "classifier" && classesCard(session, changed);
  const rounds = roundsCard(session, changed);
  const [bound, guarantee] = [boundChart(), guaranteeCard()];
  // Panels share a row in pairs, the wider first.
  const reported = [[arms], [recent, classes]];
  // A new session has nothing to report until it is played.
  const first =
    counter.rounds || feed ? [...reported, [play, model]] : [[play, model], ...reported];
  const layout = [...first, [rounds], [bound, guarantee]].map((row) => row.filter(Boolean));
  const rows = layout
    .filter((row) => row.length)
    .map((row) =>
      h(
        "div.row",
        {},
        row.map(({ element }) => element),
      ),
    );
  const element = h("div.panels", {}, feed, top.element, challengers.element, rows);

  const view = {};
  const ofModel = arms || model;
  let closed = false;

  async function loadReport() {
    const [report, curve] = await Promise.all([session.report(), session.curve()]);
    if (closed) return;
    const info = { ...session.info, counter: report.counter };
    Object.assign(view, { info, report, points: upToNow(curve.points, report.counter) });
    const panels = [top, recent, classes, ofModel, play, bound, guarantee];
    await Promise.all(panels.map((panel) => panel?.show?.(view)));
    onReport(view);
  }

  async function loadModel() {
    view.model = await session.model();
    ofModel.show(view);
  }

  const wantsModel = () => ofModel && !view.report.arms && !isLarge(session.info, view.model);
  // For the boxes that offer its labels and categories.
  const updateKnown = paced(async () => (session.known = await session.columns()), KNOWN_REST_MS);
  const updateReport = paced(loadReport);
  const updateModel = paced(loadModel);
  const updateChallengers = paced(() => challengers.show(session));
  const updateRounds = paced(() => rounds.show(session));

  /** `atOnce`: the user has just changed something, and waits to see it. */
  async function refresh(atOnce) {
    const state = JSON.stringify(session.info);
    await updateKnown(state, atOnce);
    await updateReport(state, atOnce);
    if (closed || !view.report) return;
    // These two also change with time alone, as rounds age and a challenger catches up.
    const now = Math.floor(performance.now() / 5000);
    await Promise.all([
      wantsModel() && updateModel(state, atOnce),
      updateChallengers(state + now, atOnce),
      updateRounds(state + now, atOnce),
    ]);
  }

  /** Canvases do not follow the theme by themselves. */
  function repaint() {
    if (view.report) for (const panel of [recent, bound, model]) panel?.show?.(view);
  }

  function close() {
    closed = true;
    recent.close();
    bound.close();
  }
  return { element, refresh, repaint, close };
}

/** Runs `load` when the state is new, but so seldom that watching cannot keep a server busy. */
function paced(load, leastRestMs = 0) {
  let loaded;
  let notBefore = 0;
  return async (state, atOnce) => {
    const started = performance.now();
    if (!atOnce && (state === loaded || started < notBefore)) return;
    await load();
    // The first load is no measure, as it also pays for a cold start.
    const rest = loaded
      ? Math.min(IDLE_FACTOR * (performance.now() - started), LONGEST_REST_MS)
      : 0;
    [loaded, notBefore] = [state, performance.now() + Math.max(rest, leastRestMs)];
  };
}
