// Says when the server is slow or unreachable, since the page then shows old news.

const PATIENCE_SECONDS = 3;

const banner = document.querySelector("#connection");
let waiting = 0;
let silentSeconds = 0;
let trouble = "";

function show() {
  const silent = silentSeconds >= PATIENCE_SECONDS;
  const text = silent ? "The server is not answering. This page may be out of date." : trouble;
  if (banner.textContent !== text) banner.textContent = text;
}

setInterval(() => {
  silentSeconds = waiting ? silentSeconds + 1 : 0;
  show();
}, 1000);

/** Resolves as `reply` does. Meanwhile the server's silence is timed. */
export async function awaited(reply) {
  waiting += 1;
  try {
    const response = await reply;
    silentSeconds = 0;
    return response;
  } finally {
    waiting -= 1;
    show();
  }
}

/** Shows why the page could not be refreshed, or with no error, that it could. */
export function reportTrouble(error) {
  const unreachable = error?.name === "ConnectionError";
  trouble = unreachable ? "No reply from the server. Retrying…" : (error?.message ?? "");
  show();
}
