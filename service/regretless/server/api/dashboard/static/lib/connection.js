// Says when the server is unreachable, since the page then shows old news, or is compiling.

const PATIENCE_SECONDS = 4;
const SLOW_MS = 1000;

const banner = document.querySelector("#connection");
const waiting = new Set(); // of the calls under way, each with its start
let silentSeconds = 0;
let trouble = "";
let preparing = [];
let probing = false;

function show() {
  const silent = silentSeconds >= PATIENCE_SECONDS;
  const fault = silent ? "The server is not answering. This page may be out of date." : trouble;
  const news = `Preparing ${preparing.join(" and ")}. Compiling it can take a few minutes, once.`;
  const text = fault || (waiting.size && preparing.length ? news : "");
  if (banner.textContent !== text) banner.textContent = text;
  banner.classList.toggle("fault", Boolean(fault));
}

/**
 * Times the server's silence. A long call is none, so long as a quick one is answered.
 *
 * listAlgorithms: makes that quick call, and gives its response.
 */
export function watchConnection(listAlgorithms) {
  async function probe() {
    probing = true;
    try {
      const { algorithms = [] } = await (await listAlgorithms()).json();
      preparing = algorithms.filter((one) => one.preparing).map(({ name }) => name);
      silentSeconds = 0;
    } catch {
      // The silence goes on.
    }
    probing = false;
    show();
  }
  setInterval(() => {
    const slow = [...waiting].some(({ start }) => performance.now() - start > SLOW_MS);
    if (!slow) preparing = [];
    else if (!probing) probe();
    silentSeconds = waiting.size ? silentSeconds + 1 : 0;
    show();
  }, 1000);
}

/** Resolves as `reply` does. Meanwhile the server's silence is timed. */
export async function awaited(reply) {
  const call = { start: performance.now() };
  waiting.add(call);
  try {
    const response = await reply;
    silentSeconds = 0;
    return response;
  } finally {
    waiting.delete(call);
    show();
  }
}

/** Shows why the page could not be refreshed, or with no error, that it could. */
export function reportTrouble(error) {
  const unreachable = error?.name === "ConnectionError";
  trouble = unreachable ? "No reply from the server. Retrying…" : (error?.message ?? "");
  show();
}
