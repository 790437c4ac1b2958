// Sending a file's calls to a session a few at a time, while its page shows them being learned.

import { button, fill, h } from "../lib/dom.js";
import { number, percent, plural } from "../lib/format.js";
import { withKey } from "../lib/key.js";
import { forgetProgress, progressOf, saveProgress } from "./progress.js";
import { readCalls } from "./reading.js";

const STEPS = 40;
const STEP_MS = 120; // at least, so that even a small file can be watched
const [FEWEST_CALLS, MOST_CALLS] = [25, 1000];

/** By the session's name. A feed goes on while other pages of the dashboard are shown. */
const feeds = new Map();

addEventListener("beforeunload", (event) => {
  if ([...feeds.values()].some((feed) => feed.running)) event.preventDefault();
});

/**
 * The card that shows this session's file, if it was made from one in this browser.
 *
 * onStop: called when the feed pauses or ends, so that the figures can catch up with it.
 */
export function feedCard(session, onStop) {
  let feed = feeds.get(session.name);
  if (feed?.createdAt !== session.info.created_at) {
    const progress = progressOf(session.info);
    if (!progress) return null;
    feed = newFeed(session, progress);
  }
  feed.onStop = onStop;
  return feed.element;
}

/** `query` is how the file was read, and the rest is what came of that. */
export function startFeed(session, { name, size }, query, { notes, rows, digest, calls }) {
  const progress = {
    file: { name, size },
    query,
    notes,
    rows,
    digest,
    sent: 0,
    total: calls.length,
  };
  saveProgress(session.info, progress);
  newFeed(session, progress, calls).run();
}

/** Without `calls`, it asks for the file again before it goes on. */
function newFeed(session, state, calls) {
  const { file, query, notes, rows, total } = state;
  const size = Math.max(FEWEST_CALLS, Math.min(MOST_CALLS, Math.ceil(total / STEPS)));
  const words = h("p");
  const problem = h("p.problem", { role: "alert" });
  const progress = h("progress", { max: total, "aria-label": "Rows learned" });
  const chooser = h("input", { type: "file", hidden: true, onchange: resume });
  const control = button("", press, ".small");
  const dismiss = button("Dismiss", forget, ".small");
  const element = h("section.card.feed", {}, words, control, dismiss, chooser, progress, problem);
  const feed = { element, createdAt: session.info.created_at, running: false, run };

  function show() {
    const done = state.sent === total;
    const part =
      rows === total ? `${number(state.sent)} of` : `${percent(state.sent / total)} of the`;
    const how = rows === total ? "before its answer" : "from the labels known by its time";
    fill(
      words,
      !done && !feed.running && h("b", {}, "Unfinished. "),
      `Learned ${done ? "all" : part} ${plural(rows, "row")} of `,
      h("b", {}, file.name),
      ", predicting each one's ",
      h("b", {}, query.target),
      ` ${how}.`,
      notes.map((note) => ` ${note}`),
    );
    element.dataset.tone = done || feed.running ? "none" : "fair";
    progress.value = state.sent;
    control.hidden = progress.hidden = done;
    dismiss.hidden = feed.running;
    control.textContent = feed.running ? "Pause" : calls ? "Go on" : "Choose the file to go on…";
  }

  function press() {
    if (!calls) return chooser.click();
    if (!feed.running) return run();
    feed.running = false;
    control.disabled = true; // until the step under way has ended
  }

  function forget() {
    forgetProgress(session.info);
    feeds.delete(session.name);
    element.remove();
  }

  async function resume() {
    const [given] = chooser.files;
    chooser.value = "";
    control.disabled = true;
    try {
      const read = given.size === file.size && (await withKey(() => readCalls(given, query)));
      if (read.digest !== state.digest) throw new Error(`This is not ${file.name} as it was.`);
      calls = read.calls;
      run();
    } catch (error) {
      problem.textContent = error.message;
    }
    control.disabled = false;
  }

  async function run() {
    feed.running = true;
    problem.textContent = "";
    try {
      while (feed.running && state.sent < total) {
        show();
        await step();
      }
    } catch (error) {
      problem.textContent = error.message;
    }
    feed.running = control.disabled = false;
    if (state.sent === total) calls = [];
    show();
    feed.onStop?.();
  }

  async function step() {
    const some = calls.slice(state.sent, state.sent + size);
    // A step whose reply was lost with the tab is sent again under this key, and counts once.
    const idempotencyKey = `file-${state.digest}-${state.sent}`;
    const pace = new Promise((resolve) => setTimeout(resolve, STEP_MS));
    await withKey(() => session.events(some.join("\n"), { rows: false, idempotencyKey }));
    state.sent += some.length;
    saveProgress(session.info, state);
    if (!document.hidden) await pace; // a hidden tab has slow timers, and no one watching
  }

  feeds.set(session.name, feed);
  show();
  return feed;
}
