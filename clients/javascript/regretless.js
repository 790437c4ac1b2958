/**
 * The JavaScript client of Regretless, for browsers and Node. The types are in regretless.d.ts.
 *
 * @import * as Api from "./regretless.d.ts"
 * @typedef {object} Details
 * @property {unknown} [body] sent as JSON
 * @property {any} [raw] sent as it is
 * @property {Record<string, string>} [headers]
 * @property {object} [query]
 * @property {boolean} [writes] it needs an Idempotency-Key to be safe to retry
 * @property {boolean} [job] it reads a whole history, and so may take long
 * @property {boolean} [missingOk] if a retry finds no session, an earlier attempt deleted it
 * @property {boolean} [asBlob]
 * @property {boolean} [asEtag]
 * @typedef {Api.EditOptions & Details} Call
 * @typedef {(method: string, path: string, call?: Call) => Promise<any>} Send
 */

const RETRY_MS = 30_000;
const FIRST_CONTACT_MS = 3_000;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1; // setTimeout fires at once for any longer delay
const JOB_TIMEOUT_MS = 3_600_000;
const RETRIED_STATUSES = [429, 502, 503, 504];
const ROUND_FORMATS = { csv: "text/csv", ndjson: "application/x-ndjson" };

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
  #jobTimeoutMs;
  #retryForMs;
  #fetch;
  #hasAnswered = false;

  /** @param {Api.ClientOptions} [options] */
  constructor({ url, apiKey, timeoutMs = 60_000, jobTimeoutMs, retryForMs, fetch } = {}) {
    this.url = String(url || environment.REGRETLESS_URL || "http://127.0.0.1:8000").replace(
      /\/+$/,
      "",
    );
    if (!/^https?:\/\/[^?#]+$/.test(this.url)) {
      throw new TypeError(
        `"${this.url}" is not a server's address: write it like http://127.0.0.1:8000`,
      );
    }
    this.apiKey = apiKey ?? environment.REGRETLESS_API_KEY;
    this.#timeoutMs = timeoutMs || Infinity;
    this.#jobTimeoutMs = (jobTimeoutMs ?? Math.max(this.#timeoutMs, JOB_TIMEOUT_MS)) || Infinity;
    this.#retryForMs = retryForMs;
    this.#fetch = fetch;
  }

  /** @type {Api.Client["algorithms"]} */
  algorithms = async (options) => (await this.#send("GET", "/v1/algorithms", options)).algorithms;

  /** @type {Api.Client["sessions"]} */
  sessions = ({ search, sort, pageSize: limit, ...options } = {}) =>
    paginate((after) => this.sessionsPage({ search, sort, limit, after }, options), "sessions");

  /** @type {Api.Client["sessionsPage"]} */
  sessionsPage = (query, options) => this.#send("GET", "/v1/sessions", { ...options, query });

  /** @type {Api.Client["session"]} */
  session = async (name, body, options) =>
    this.#open(body ? "PUT" : "GET", sessionPath(name), {
      ...options,
      body,
      writes: !!body,
    });

  /** @type {Api.Client["createSession"]} */
  createSession = (body, options) =>
    this.#open("POST", "/v1/sessions", { ...options, body, writes: true });

  /** @type {Api.Client["importSession"]} */
  importSession = (raw, name, options) =>
    this.#open("POST", "/v1/sessions/import", {
      ...options,
      raw,
      query: { name },
      writes: true,
      job: true,
    });

  /** @type {Api.Client["createKey"]} */
  createKey = (body, options) => this.#send("POST", "/v1/keys", { ...options, body, writes: true });

  /** @type {Api.Client["listKeys"]} */
  listKeys = async (options) => (await this.#send("GET", "/v1/keys", options)).keys;

  /** @type {Api.Client["revokeKey"]} */
  revokeKey = (id, options) =>
    this.#send("DELETE", `/v1/keys/${encodeURIComponent(id)}`, { ...options, writes: true });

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
    for (const [name, value] of Object.entries(call.headers ?? {})) headers.set(name, value);
    if (key) headers.set("Idempotency-Key", key);
    if (call.ifMatch != null) headers.set("If-Match", call.ifMatch);
    if (this.apiKey) headers.set("Authorization", `Bearer ${this.apiKey}`);
    const url = new URL(this.url + path);
    for (const [name, value] of Object.entries(call.query ?? {})) {
      if (value != null) url.searchParams.set(name, value instanceof Date ? value.toJSON() : value);
    }

    let failingSince;
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      const { reply, failure, waitMs } = await this.#attempt(url, { method, headers, body }, call);
      if (!failure) return reply;
      const missing = failure instanceof ApiError && failure.code === "unknown_session";
      if (missing && call.missingOk && failingSince) return undefined;

      failure.idempotencyKey = key;
      failingSince ??= performance.now();
      const patience = this.#retryForMs ?? (this.#hasAnswered ? RETRY_MS : FIRST_CONTACT_MS);
      const left = patience - (performance.now() - failingSince);
      if (waitMs === undefined || left <= waitMs) throw failure;
      await sleep(Math.min(left, waitMs + (pause * (1 + Math.random())) / 2), call.signal);
    }
  };

  /**
   * One try. `waitMs` is there only if another may help, and is the least pause before it. A job
   * that timed out is not tried again, since the server is probably still working on it.
   *
   * @param {URL} url @param {RequestInit} init @param {Call} call
   * @returns {Promise<{reply?: unknown, failure?: RegretlessError, waitMs?: number}>}
   */
  async #attempt(url, init, { signal, asBlob, asEtag, job }) {
    const timeout = new AbortController();
    const timeoutMs = Math.min(job ? this.#jobTimeoutMs : this.#timeoutMs, LONGEST_TIMER_MS);
    const timer = setTimeout(() => timeout.abort(new Error("timed out")), timeoutMs);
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
      // Node's fetch has a limit of its own on the wait for a reply.
      const timedOut = timeout.signal.aborted || cause.cause?.code === "UND_ERR_HEADERS_TIMEOUT";
      const running = job && timedOut;
      const advice = running ? "The job may still finish." : "Is the server running there?";
      const message = `No reply from ${this.url} (${reason}). ${advice}`;
      return { failure: new ConnectionError(message, { cause }), waitMs: running ? undefined : 0 };
    } finally {
      clearTimeout(timer);
    }

    const reply = parseObject(text);
    const wanted = asEtag ? response.headers.get("ETag") : reply;
    if (response.ok && wanted) return { reply: wanted };
    const running = job && response.status === 504;
    const advice = running ? ". The job may still finish." : ", but not as Regretless does.";
    const detail = `${this.url} answered ${response.status}${advice}`;
    const failure = new ApiError(response.status, reply?.code ? reply : { detail });
    const lasting =
      !RETRIED_STATUSES.includes(failure.status) || failure.code === "session_damaged";
    if (lasting || running) return { failure };
    return { failure, waitMs: 1000 * Number(response.headers.get("Retry-After")) || 0 };
  }
}

/** @param {Send} send @param {Api.SessionInfo} info @returns {Api.Session} */
function openSession(send, info) {
  const path = sessionPath(info.name);
  let rewardWasHeld = false;

  /** @typedef {(body?: any, options?: Api.CallOptions) => Promise<any>} Method */
  /** @type {(route: string, call?: Call) => Promise<any>} */
  const get = (route, call) => send("GET", path + route, call);
  /** @type {(route: string, details?: Details) => Method} */
  const post = (route, details) => (body, options) =>
    send("POST", path + route, { ...options, body: body ?? {}, ...details });
  /** @type {(route: string) => Method} */
  const write = (route) => post(route, { writes: true });
  /** @type {(route: string) => Method} A round's id already makes the call safe to retry. */
  const play = (route) => (body, options) =>
    post(route, { writes: body?.id == null || !!options?.idempotencyKey })(body, options);
  /** @type {(verb: string, writes?: boolean) => (body: any, options?: Api.BatchOptions) => any} */
  const batch =
    (verb, writes = true) =>
    (body, { onError, ...options } = {}) =>
      post(`/${verb}/batch`, { writes, query: { on_error: onError } })(body, options);
  /** @type {(route: string) => Method} */
  const job = (route) => post(route, { writes: true, job: true });
  /** @type {(route: string) => Method} */
  const patch = (route) => async (body, options) =>
    (session.info = await send("PATCH", path + route, { ...options, body, writes: true }));

  /** @type {Method} One id can take several rewards if it has slots, or if rewards are held. */
  async function reward(fields, options) {
    const { kind, feedback } = session.info;
    const several = kind === "ranker" || feedback?.default_reward != null || rewardWasHeld;
    const reply = await (several ? write : play)("/reward")(fields, options);
    rewardWasHeld ||= reply.status === "held"; // another client may have changed the feedback
    return reply;
  }

  /** @type {(sought?: object) => (options?: Api.RoundsOptions) => AsyncGenerator<any>} */
  const rounds =
    (sought) =>
    ({ after: first, pageSize: limit, ...options } = {}) =>
      paginate(
        (after = first) => get("/rounds", { ...options, query: { ...sought, limit, after } }),
        "rounds",
      );

  /** @type {Api.Session} */
  const session = {
    name: info.name,
    info,

    predict: post("/predict"),
    update: play("/update"),
    // So does a unit, whose later pulls repeat its first.
    pull: (/** @type {any} */ fields, /** @type {any} */ options) =>
      (fields?.unit == null || options?.idempotencyKey ? play : post)("/pull")(fields, options),
    rank: play("/rank"),
    activate: write("/activate"),
    reward,
    // Not in the path, where a proxy may decode "../" and reach another route.
    cancel: async (id, options) =>
      send("DELETE", `${path}/rounds`, { ...options, query: { id: checked(id) }, writes: true }),

    predictBatch: (/** @type {any} */ fields, /** @type {any} */ options) =>
      batch("predict", !!fields.id)(fields, options),
    updateBatch: batch("update"),
    pullBatch: batch("pull"),
    rankBatch: batch("rank"),
    activateBatch: batch("activate"),
    rewardBatch: batch("reward"),
    events: async (calls, { onError, rows, ...options } = {}) =>
      send("POST", `${path}/events`, {
        ...options,
        raw: typeof calls === "string" ? calls : Array.from(calls, (call) => JSON.stringify(call, jsonValue)).join("\n"),
        headers: { "Content-Type": "application/x-ndjson" },
        query: { on_error: onError, rows },
        writes: true,
      }),
    sendBatch: (raw, type, { verb = "update", contentEncoding, onError, ...query } = {}, options) => {
      const encoding = contentEncoding ? { "Content-Encoding": contentEncoding } : undefined;
      const headers = { "Content-Type": type, ...encoding };
      return send("POST", `${path}/${verb}/batch`, {
        ...options,
        raw,
        headers,
        query: { ...query, on_error: onError },
        writes: true,
      });
    },

    refresh: async (options) => (session.info = await get("", options)),
    configure: patch(""),
    changeArms: patch("/arms"),
    delete: async (options) =>
      void (await send("DELETE", path, { ...options, writes: true, missingOk: true })),
    model: (options) => get("/model", options),
    columns: (options) => get("/columns", options),
    curve: (options) => get("/curve", options),
    report: (query, options) => get("/report", { ...options, query }),

    rounds: rounds(),
    openRounds: rounds({ status: "open" }),
    searchRounds: (/** @type {any} */ query, /** @type {any} */ options) =>
      rounds({ ...query, order: "newest" })(options),
    roundsPage: (/** @type {any} */ query, /** @type {any} */ options) =>
      get("/rounds", { ...options, query }),
    findRound: async (id, options) =>
      (await get("/rounds", { ...options, query: { id } })).rounds.at(-1),
    exportRounds: (format = "csv", options) =>
      get("/rounds", {
        ...options,
        headers: { Accept: ROUND_FORMATS[format] },
        asBlob: true,
        job: true,
      }),
    export: (options) => get("/export", { ...options, asBlob: true, job: true }),
    audit: (options) => post("/audit", { job: true })({}, options),
    evaluate: post("/evaluate", { job: true }),

    etag: (options) => get("", { ...options, asEtag: true }),
    fork: async (fields, options) => {
      const made = await job("/fork")(fields, options);
      if (made.name === session.name) session.info = made;
      return openSession(send, made);
    },
    compare: (other, options) => get("/compare", { ...options, query: { with: nameOf(other) } }),
    promote: async (challenger, options) =>
      (session.info = await job("/promote")({ session: nameOf(challenger) }, options)),
    erase: job("/erase"),
  };
  return session;
}

/**
 * The items of every page of a listing.
 *
 * @param {(after: any) => Promise<any>} fetchPage @param {string} listName
 */
async function* paginate(fetchPage, listName) {
  let after;
  do {
    const page = await fetchPage(after);
    yield* page[listName];
    after = page.next;
  } while (after != null);
}

/** @param {string | {name: string}} session */
function nameOf(session) {
  return typeof session === "string" ? session : session.name;
}

/** @param {string} name */
function sessionPath(name) {
  // Servers and proxies decode an escaped slash, so such a name would reach another route.
  if (checked(name).includes("/")) {
    const detail = `There is no session ${JSON.stringify(name)}: a name cannot contain a slash.`;
    throw new ApiError(404, { code: "unknown_session", detail });
  }
  return `/v1/sessions/${encodeURIComponent(name)}`;
}

/** @param {string | number} nameOrId */
function checked(nameOrId) {
  // fetch resolves dot segments however they are escaped, which would reach another route.
  if (!["string", "number"].includes(typeof nameOrId) || /^\.{0,2}$/.test(`${nameOrId}`)) {
    throw new TypeError(`${JSON.stringify(nameOrId)} cannot be used as a name or id in a URL`);
  }
  return `${nameOrId}`;
}

/**
 * JSON.stringify alone turns NaN and invalid dates into null, which means "unknown", and typed
 * arrays, sets and maps into objects with the wrong members.
 *
 * @this {any} @param {string} key @param {any} value
 */
function jsonValue(key, value) {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new TypeError(`The value at "${key}" is ${value}, and only finite numbers can be sent`);
  }
  if (value === null && this[key] instanceof Date) {
    throw new TypeError(`The value at "${key}" is an invalid date`);
  }
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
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
