/**
 * The JavaScript client of Regretless, for browsers and Node. The types are in regretless.d.ts.
 *
 * @import * as Api from "./regretless.d.ts"
 * @typedef {{body?: unknown, raw?: Blob | string, query?: object}} Payload
 * @typedef {Api.CallOptions & Payload & {writes?: boolean, asBlob?: boolean}} Call
 * @typedef {(method: string, path: string, call?: Call) => Promise<any>} Send
 */

const RETRY_MS = 30_000;
const FIRST_CONTACT_MS = 3_000;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2_000;
const PASSING_STATUSES = [429, 502, 503, 504];

/** @type {Record<string, string | undefined>} */
const environment = /** @type {any} */ (globalThis).process?.env ?? {};

export class RegretlessError extends Error {
  name = "RegretlessError";
  /** @type {string | undefined} */
  idempotencyKey;
}

export class ConnectionError extends RegretlessError {
  name = "ConnectionError";
}

/** @implements {Api.ApiError} */
export class ApiError extends RegretlessError {
  name = "ApiError";

  /** @param {number} status @param {Api.Problem} problem */
  constructor(status, problem) {
    super(problem.detail);
    this.status = status;
    this.code = problem.code;
    this.problem = problem;
  }
}

/** @implements {Api.Client} */
export class Client {
  #timeoutMs;
  #retryForMs;
  #fetch;
  #hasAnswered = false;

  /** @param {Api.ClientOptions} [options] */
  constructor({ url, apiKey, timeoutMs = 60_000, retryForMs, fetch } = {}) {
    this.url = String(url || environment.REGRETLESS_URL || "http://127.0.0.1:8000").replace(
      /\/+$/,
      "",
    );
    if (!/^https?:\/\/./.test(this.url)) {
      throw new TypeError(
        `"${this.url}" is not a server's address: write it like http://127.0.0.1:8000`,
      );
    }
    this.apiKey = apiKey ?? environment.REGRETLESS_API_KEY;
    this.#timeoutMs = timeoutMs;
    this.#retryForMs = retryForMs;
    this.#fetch = fetch;
  }

  /** @type {Api.Client["algorithms"]} */
  algorithms = async (options) => (await this.#send("GET", "/v1/algorithms", options)).algorithms;

  /** @type {Api.Client["sessions"]} */
  sessions = (options) => pages(this.#send, "/v1/sessions", "sessions", options);

  /** @type {Api.Client["session"]} */
  session = async (name, body, options) =>
    this.#open(body ? "PUT" : "GET", `/v1/sessions/${segment(name)}`, {
      ...options,
      body,
      writes: !!body,
    });

  /** @type {Api.Client["createSession"]} */
  createSession = (body, options) =>
    this.#open("POST", "/v1/sessions", { ...options, body, writes: true });

  /** @type {Api.Client["importSession"]} */
  importSession = (raw, name, options) =>
    this.#open("POST", "/v1/sessions/import", { ...options, raw, query: { name }, writes: true });

  /** @type {Send} */
  #open = async (method, path, call) =>
    openSession(this.#send, await this.#send(method, path, call));

  /** @type {Send} */
  #send = async (method, path, call = {}) => {
    const key = call.writes ? (call.idempotencyKey ?? randomKey()) : undefined;
    const body =
      call.raw ?? (call.body === undefined ? undefined : JSON.stringify(call.body, jsonValue));
    const headers = new Headers({ Accept: "application/json" });
    if (body !== undefined) headers.set("Content-Type", "application/json");
    if (key) headers.set("Idempotency-Key", key);
    if (this.apiKey) headers.set("Authorization", `Bearer ${this.apiKey}`);
    const url = new URL(this.url + path);
    for (const [name, value] of Object.entries(call.query ?? {})) {
      if (value !== undefined) url.searchParams.set(name, value);
    }

    let failingSince;
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      const { reply, failure, waitMs } = await this.#attempt(url, { method, headers, body }, call);
      if (!failure) return reply;
      // A delete whose first reply was lost finds the session already gone.
      const gone = failure instanceof ApiError && failure.code === "unknown_session";
      if (gone && method === "DELETE" && !path.includes("/rounds/") && failingSince)
        return undefined;

      failure.idempotencyKey = key;
      failingSince ??= performance.now();
      const patience = this.#retryForMs ?? (this.#hasAnswered ? RETRY_MS : FIRST_CONTACT_MS);
      const left = patience - (performance.now() - failingSince);
      if (waitMs === undefined || left <= waitMs) throw failure;
      await sleep(Math.min(left, waitMs + (pause * (1 + Math.random())) / 2), call.signal);
    }
  };

  /**
   * One try. `waitMs` is there only if another may help, and is the least pause before it.
   *
   * @param {URL} url @param {RequestInit} init @param {Call} call
   * @returns {Promise<{reply?: unknown, failure?: RegretlessError, waitMs?: number}>}
   */
  async #attempt(url, init, { signal, asBlob }) {
    const timeout = new AbortController();
    const timer = setTimeout(() => timeout.abort(new Error("timed out")), this.#timeoutMs);
    let response, text;
    try {
      const either = signal ? AbortSignal.any([signal, timeout.signal]) : timeout.signal;
      response = await (this.#fetch ?? fetch)(url, { ...init, signal: either, redirect: "manual" });
      this.#hasAnswered = true;
      if (asBlob && response.ok) return { reply: await response.blob() };
      text = await response.text();
    } catch (/** @type {any} */ cause) {
      signal?.throwIfAborted();
      const reason = cause.cause?.message || cause.message;
      const message = `No reply from ${this.url} (${reason}). Is the server running there?`;
      return { failure: new ConnectionError(message, { cause }), waitMs: 0 };
    } finally {
      clearTimeout(timer);
    }

    const reply = parseObject(text);
    if (response.ok && reply) return { reply };
    const detail = `${this.url} answered ${response.status}, but not as Regretless does.`;
    const failure = new ApiError(response.status, reply?.code ? reply : { detail });
    if (!PASSING_STATUSES.includes(failure.status) || failure.code === "session_damaged")
      return { failure };
    return { failure, waitMs: 1000 * Number(response.headers.get("Retry-After")) || 0 };
  }
}

/** @param {Send} send @param {Api.SessionInfo} info @returns {Api.Session} */
function openSession(send, info) {
  const path = `/v1/sessions/${segment(info.name)}`;

  /** @typedef {(route: string) => (body?: any, options?: Api.CallOptions) => Promise<any>} Route */
  /** @type {Route} */
  const write = (route) => (body, options) =>
    send("POST", path + route, { ...options, body: body ?? {}, writes: true });
  /** @type {Route} A round's id already makes the call safe to repeat. */
  const play = (route) => (body, options) =>
    send("POST", path + route, {
      ...options,
      body: body ?? {},
      writes: body?.id == null || !!options?.idempotencyKey,
    });
  /** @type {Route} */
  const ask = (route) => (body, options) =>
    send("POST", path + route, { ...options, body: body ?? {} });
  /** @type {Route} */
  const change = (route) => async (body, options) =>
    (session.info = await send("PATCH", path + route, { ...options, body, writes: true }));

  /** @type {Api.Session} */
  const session = {
    name: info.name,
    info,
    predict: ask("/predict"),
    update: play("/update"),
    pull: play("/pull"),
    reward: play("/reward"),
    predictBatch: (fields, options) => (fields.id ? write : ask)("/predict/batch")(fields, options),
    updateBatch: write("/update/batch"),
    pullBatch: write("/pull/batch"),
    rewardBatch: write("/reward/batch"),
    cancel: async (id, options) =>
      send("DELETE", `${path}/rounds/${segment(id)}`, { ...options, writes: true }),
    refresh: async (options) => (session.info = await send("GET", path, options)),
    configure: change(""),
    changeArms: change("/arms"),
    delete: async (options) => void (await send("DELETE", path, { ...options, writes: true })),
    model: (options) => send("GET", `${path}/model`, options),
    curve: (options) => send("GET", `${path}/curve`, options),
    rounds: (options) => pages(send, `${path}/rounds`, "rounds", options),
    export: (options) => send("GET", `${path}/export`, { ...options, asBlob: true }),
    fork: async (fields, options) => openSession(send, await write("/fork")(fields, options)),
    audit: (options) => ask("/audit")({}, options),
    evaluate: ask("/evaluate"),
  };
  return session;
}

/**
 * @param {Send} send @param {string} path @param {string} listName
 * @param {Api.CallOptions & {after?: number}} [options]
 */
async function* pages(send, path, listName, options = {}) {
  let after = options.after;
  do {
    const page = await send("GET", path, { ...options, query: { after } });
    yield* page[listName];
    after = page.next;
  } while (after != null);
}

/** @param {string} text */
function segment(text) {
  // fetch resolves dot segments however they are escaped, which would reach another route.
  if (typeof text !== "string" || /^\.{0,2}$/.test(text)) {
    throw new TypeError(`${JSON.stringify(text)} cannot be used as a name or id in a URL`);
  }
  return encodeURIComponent(text);
}

/**
 * JSON.stringify alone turns NaN into null, which means "absent", and typed arrays into objects.
 *
 * @param {string} key @param {any} value
 */
function jsonValue(key, value) {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new TypeError(`The value at "${key}" is ${value}, and only finite numbers can be sent`);
  }
  return ArrayBuffer.isView(value) ? Array.from(/** @type {any} */ (value), Number) : value;
}

/** @param {string} text */
function parseObject(text) {
  try {
    const value = JSON.parse(text);
    return typeof value === "object" ? value : null;
  } catch {
    return null;
  }
}

/** crypto.randomUUID is missing from pages that are not served over HTTPS. */
function randomKey() {
  const words = crypto.getRandomValues(new Uint32Array(4));
  return Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("");
}

/** @param {number} ms @param {AbortSignal} [signal] @returns {Promise<void>} */
function sleep(ms, signal) {
  return new Promise((resolve, reject) => {
    const abort = () => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve();
    }, ms);
    signal?.addEventListener("abort", abort, { once: true });
  });
}
