// Sending a file's rounds to a session a few at a time, while its page shows them being learned.

import { button, fill, h } from "../lib/dom.js";
import { number, plural } from "../lib/format.js";
import { withKey } from "../lib/key.js";

const STEPS = 40;
const STEP_MS = 120; // at least, so that even a small file can be watched
const [FEWEST_ROWS, MOST_ROWS] = [25, 1000];

/** By the session's name. A feed goes on while other pages of the dashboard are shown. */
const feeds = new Map();

addEventListener("beforeunload", (event) => {
  if ([...feeds.values()].some((feed) => feed.running)) event.preventDefault();
});

/** The card that shows this session's feed, if it has one. */
export function feedCard({ name, created_at }) {
  const feed = feeds.get(name);
  return feed?.createdAt === created_at ? feed.element : null;
}

export function startFeed(session, fileName, rounds, notes) {
  const size = Math.max(FEWEST_ROWS, Math.min(MOST_ROWS, Math.ceil(rounds.length / STEPS)));
  const words = h("p");
  const problem = h("p.problem", { role: "alert" });
  const progress = h("progress", { max: rounds.length, "aria-label": "Rows learned" });
  const control = button("Pause", () => (feed.running ? pause() : run()), ".small");
  const element = h("section.card.feed", {}, words, control, progress, problem);
  const feed = { element, createdAt: session.info.created_at, running: false };
  const total = rounds.length;
  let sent = 0;

  function show() {
    const done = sent === total;
    const rows = done ? `all ${plural(total, "row")}` : `${number(sent)} of ${number(total)} rows`;
    fill(
      words,
      `Learned ${rows} of `,
      h("b", {}, fileName),
      ", predicting each before its answer.",
      notes.map((note) => ` ${note}`),
    );
    progress.value = sent;
    control.hidden = progress.hidden = done;
    control.textContent = feed.running ? "Pause" : "Go on";
  }

  function pause() {
    feed.running = false;
    control.disabled = true; // until the step under way has ended
  }

  async function run() {
    feed.running = true;
    problem.textContent = "";
    try {
      while (feed.running && sent < total) {
        show();
        await step();
      }
    } catch (error) {
      problem.textContent = error.message;
    }
    feed.running = control.disabled = false;
    if (sent === total) rounds = [];
    show();
  }

  async function step() {
    const some = rounds.slice(sent, sent + size);
    const batch = { x: some.map(({ x }) => x), y: some.map(({ y }) => y) };
    const pace = new Promise((resolve) => setTimeout(resolve, STEP_MS));
    await withKey(() => session.updateBatch(batch));
    sent += some.length;
    if (!document.hidden) await pace; // a hidden tab has slow timers, and no one watching
  }

  feeds.set(session.name, feed);
  run();
}
