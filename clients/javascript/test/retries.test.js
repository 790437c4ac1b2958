// Retries and refusals, against a scripted fetch.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ApiError, Client, ConnectionError } from "regretless-client";

const ok = () => Response.json({ name: "s", counter: { rounds: 1 } });
const problem = (status, code, headers) =>
  Response.json({ code, detail: "why" }, { status, headers });
const refused = new TypeError("fetch failed");

/** A session whose next requests meet `outcomes` in turn, and then succeed. */
async function scripted(outcomes, options) {
  const [keys, urls] = [[], []];
  const script = [ok(), ...outcomes];
  async function fetch(url, init) {
    keys.push(init.headers.get("Idempotency-Key"));
    urls.push(url);
    const outcome = script.shift() ?? ok();
    if (outcome instanceof Error) throw outcome;
    return typeof outcome === "function" ? outcome(init) : outcome;
  }
  const session = await new Client({ url: "http://127.0.0.1:1", fetch, ...options }).session("s");
  keys.length = urls.length = 0;
  return { session, keys, urls };
}

const hang = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
const slow = (init) =>
  Promise.race([hang(init), new Promise((resolve) => setTimeout(() => resolve(ok()), 30))]);

test("a write keeps one key through passing faults, and the next has another", async () => {
  const { session, keys } = await scripted([
    refused,
    new Response("<html>", { status: 502 }),
    problem(503, "overloaded"),
  ]);
  await session.pull();
  await session.pull();
  assert.deepEqual(keys.slice(0, 4), Array(4).fill(keys[0]));
  assert.match(keys[0], /^[0-9a-f]{32}$/);
  assert.notEqual(keys[4], keys[0]);
});

test("reads and rounds with an id carry no key", async () => {
  const { session, keys } = await scripted([]);
  await session.predict({ x: [1] });
  await session.update({ id: "a", y: 1 });
  await session.model();
  assert.deepEqual(keys, [null, null, null]);
});

test("a lasting refusal, or a wait past the budget, is thrown at once", async () => {
  const { session, keys } = await scripted([
    problem(422, "invalid_input"),
    problem(429, "busy", { "Retry-After": "3600" }),
  ]);
  await assert.rejects(session.pull(), {
    name: "ApiError",
    status: 422,
    code: "invalid_input",
    message: "why",
  });
  await assert.rejects(
    session.pull(),
    (error) => error instanceof ApiError && error.status === 429,
  );
  assert.equal(keys.length, 2);
});

test("retrying ends with the budget, and the error gives the key", async () => {
  const { session, keys } = await scripted(Array(50).fill(refused), { retryForMs: 60 });
  await assert.rejects(
    session.pull(),
    (error) => error instanceof ConnectionError && error.idempotencyKey === keys[0],
  );
  assert.ok(keys.length > 1 && keys.length < 50);
});

test("an attempt that hangs is cut off and made again", async () => {
  const { session, keys } = await scripted([hang], { timeoutMs: 20 });
  assert.equal((await session.pull()).counter.rounds, 1);
  assert.equal(keys.length, 2);
});

test("aborting stops the wait between attempts", async () => {
  const { session } = await scripted([problem(503, "overloaded", { "Retry-After": "20" })]);
  const stop = new AbortController();
  setTimeout(() => stop.abort(), 10);
  await assert.rejects(session.pull({}, { signal: stop.signal }), { name: "AbortError" });
});

test("a delete whose reply was lost succeeds", async () => {
  const { session } = await scripted([
    refused,
    problem(404, "unknown_session"),
    problem(404, "unknown_session"),
  ]);
  await session.delete();
  await assert.rejects(session.delete(), { status: 404 });
});

test("what would change its meaning on the way is not sent", async () => {
  const { session, keys } = await scripted([]);
  await assert.rejects(session.update({ x: { age: NaN }, y: 1 }), /"age" is NaN/);
  await assert.rejects(session.update({ x: Float32Array.of(1, Infinity), y: 1 }), /Infinity/);
  await assert.rejects(session.cancel(".."), TypeError);
  assert.deepEqual(keys, []);
});

test("a timeout of 0 or Infinity is no limit", async () => {
  for (const timeoutMs of [0, Infinity]) {
    const { session } = await scripted([slow], { timeoutMs, retryForMs: 0 });
    assert.equal((await session.pull()).counter.rounds, 1);
  }
});

test("a job outlasts the usual timeout, and is never started twice", async () => {
  const patient = await scripted([slow], { timeoutMs: 5 });
  await patient.session.audit();
  assert.equal(patient.keys.length, 1);
  for (const outcome of [hang, new Response("<html>", { status: 504 })]) {
    const { session, keys } = await scripted([outcome], { jobTimeoutMs: 5 });
    await assert.rejects(session.fork({ name: "copy" }), /The job may still finish/);
    assert.equal(keys.length, 1);
  }
});

test("no id or name can reach another route, even through a proxy that decodes paths", async () => {
  const { session, urls } = await scripted([], { url: "http://127.0.0.1:1/prefix/" });
  await session.cancel("../../victim");
  assert.equal(urls[0].pathname, "/prefix/v1/sessions/s/rounds");
  assert.equal(urls[0].searchParams.get("id"), "../../victim");
  const client = new Client({ fetch: () => assert.fail("nothing may be sent") });
  await assert.rejects(client.session("p/export"), { status: 404, code: "unknown_session" });
});
