// The page's client. Every request passes through `send`.

import { ApiError, Client, ConnectionError } from "../regretless.js";
import { awaited, watchConnection } from "./connection.js";
import { storedKey } from "./key.js";

// Relative to the page, so that the service also works under a proxy's path prefix.
export const client = new Client({
  url: new URL(".", location.href),
  retryForMs: 2000,
  fetch: send,
});

export const authorization = () => (storedKey() ? { Authorization: `Bearer ${storedKey()}` } : {});

watchConnection(() => fetch(`${client.url}/v1/algorithms`, { headers: authorization() }));

/** The Idempotency-Key of each write that is not known to have happened, by what it asked. */
const inDoubt = new Map();

/** A write that is made again after a lost reply takes its first key, so it counts once. */
async function send(url, init) {
  const headers = new Headers({ ...Object.fromEntries(init.headers), ...authorization() });
  const request = () => awaited(fetch(url, { ...init, headers }));
  if (!headers.has("Idempotency-Key")) return request();

  const asked = `${init.method} ${url} ${headers.get("If-Match")} ${init.body}`;
  if (!inDoubt.has(asked)) inDoubt.set(asked, headers.get("Idempotency-Key"));
  headers.set("Idempotency-Key", inDoubt.get(asked));
  const response = await request();
  await response.clone().arrayBuffer(); // a reply can also be lost half way
  if (response.ok || response.status === 409) inDoubt.delete(asked);
  return response;
}

/** The response of a route that the client lacks. It fails as the client does. */
export async function ask(path, { query = {}, headers, ...init } = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  const url = `${client.url}/${path}?${new URLSearchParams(given)}`;
  const response = await send(url, { ...init, headers: new Headers(headers) }).catch((cause) => {
    throw new ConnectionError("No reply from the server.", { cause });
  });
  if (response.ok) return response;
  const detail = `The server answered ${response.status}.`;
  throw new ApiError(response.status, await response.json().catch(() => ({ detail })));
}

export const isGzipped = (file) => /\.gz$/i.test(file.name);
export const encodingOf = (file) => (isGzipped(file) ? { "Content-Encoding": "gzip" } : {});

/** For a change that takes no `If-Match`: a check that the model is still the one it is now. */
export function unchangedCheck(session) {
  const seen = session.etag().catch(() => null);
  return async () => {
    const [before, now] = [await seen, await session.etag()];
    if (before && before !== now) throw new ApiError(412, { detail: "It has been replaced." });
  };
}
