// Every call, against the server at REGRETLESS_URL. tests/clients/test_javascript.py starts one.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "regretless-client";

assert.ok(
  process.env.REGRETLESS_URL,
  "set REGRETLESS_URL to a server that these tests may write to",
);

const client = new Client();
const fresh = () => `js-${crypto.randomUUID()}`;
const perceptron = () => client.createSession({ name: fresh(), algorithm: "perceptron" });

async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

test("a session is got or created, listed, changed and deleted", async () => {
  const name = fresh();
  await assert.rejects(client.session(name), { status: 404, code: "unknown_session" });
  const session = await client.session(name, { algorithm: "perceptron" });
  assert.equal(
    (await client.session(name, { algorithm: "perceptron" })).info.seed,
    session.info.seed,
  );
  await assert.rejects(client.session(name, { algorithm: "svm" }), { status: 409 });
  assert.ok((await collect(client.sessions())).some((listed) => listed.name === name));
  assert.ok((await client.algorithms()).some((algorithm) => algorithm.name === "perceptron"));
  assert.equal((await session.configure({ history: { max_mb: 1 } })).history.max_mb, 1);
  await session.delete();
  await assert.rejects(session.refresh(), { status: 404 });
});

test("a perceptron learns what a hand calculation gives", async () => {
  const session = await perceptron();
  assert.equal((await session.update({ x: Float64Array.of(1, 2), y: 1 })).mistake, true);
  assert.equal((await session.predict({ x: [3, 0], id: "late" })).score, 3);
  await session.update({ id: "late", y: -1 });
  assert.deepEqual((await session.model()).weights, [-2, 2]);
  assert.deepEqual(
    (
      await session.predictBatch({
        x: [
          [1, 0],
          [0, 1],
        ],
      })
    ).prediction,
    [-1, 1],
  );
  assert.deepEqual((await session.updateBatch({ x: [[0, 1]], y: [1] })).mistake, [false]);
  assert.equal((await session.curve()).points.at(-1).mistakes, 2);
});

test("a unit keeps its round", async () => {
  const session = await client.createSession({ algorithm: "epsilon_greedy", arms: ["a", "b"] });
  const { id } = await session.pull({ unit: "ann" });
  assert.deepEqual((await session.pullBatch({ unit: ["ann", "ann"] })).id, [id, id]);
  assert.equal((await session.reward({ unit: "ann", reward: 1 })).id, id);
  assert.equal((await session.report()).units, 1);
});

test("a bandit's rounds are rewarded or cancelled, whatever their ids", async () => {
  const session = await client.createSession({ algorithm: "epsilon_greedy", arms: ["a", "b"] });
  const pull = await session.pull({ arms: ["b"] });
  assert.equal((await session.reward({ id: pull.id, reward: 1 })).arm, "b");
  const pulls = await session.pullBatch({ count: 3 });
  assert.equal(
    (await session.rewardBatch({ id: pulls.id, reward: [0, 0.5, 1] })).counter.reward,
    2.5,
  );
  await session.pull({ id: "a/b?c=%2F #é" });
  assert.equal((await session.cancel("a/b?c=%2F #é")).counter.cancelled, 1);
  assert.deepEqual((await session.changeArms({ retire: ["a"] })).retired_arms, ["a"]);
});

test("a log of calls is played whole, or without its bad lines", async () => {
  const session = await perceptron();
  const calls = [
    { verb: "predict", id: "a", x: new Float64Array([1, 2]) },
    { verb: "update", id: "lost", y: 1 },
    { verb: "update", id: "a", y: 1 },
  ];
  await assert.rejects(session.events(calls), { status: 404 });
  assert.equal((await session.refresh()).counter.opened, 0);
  const { count, errors, mistake } = await session.events(calls, { onError: "skip" });
  assert.deepEqual([count, errors[0].row, errors[0].code], [2, 1, "unknown_round"]);
  assert.deepEqual(mistake, [null, null, true]);
  const batch = await session.updateBatch({ x: [[1], [1, 0]], y: [1, 1] }, { onError: "skip" });
  assert.deepEqual([batch.count, batch.errors[0].row], [1, 0]);
});

test("a write whose reply is lost counts once", async () => {
  const { name } = await perceptron();
  let posts = 0;
  async function lossy(url, init) {
    const response = await fetch(url, init);
    if (init.method === "POST" && ++posts < 3) throw new TypeError("fetch failed");
    return response;
  }
  const session = await new Client({ fetch: lossy }).session(name);
  await session.update({ x: [1], y: 1 });
  assert.deepEqual([posts, (await session.refresh()).counter.rounds], [3, 1]);
});

test("history is read, forked, exported and imported", async () => {
  const session = await perceptron();
  await session.updateBatch({
    x: [
      [1, 2],
      [3, 0],
    ],
    y: [1, -1],
  });
  assert.deepEqual(
    (await collect(session.rounds({ after: 1 }))).map((round) => round.round),
    [2],
  );
  const fork = await session.fork({ name: fresh(), at_round: 1 });
  assert.deepEqual((await fork.model()).weights, [1, 2]);
  const copy = await client.importSession(await session.export(), fresh());
  assert.deepEqual((await copy.model()).weights, [-2, 2]);
  assert.equal((await session.audit()).to_round, 2);
});

test("a policy is evaluated on a bandit's log", async () => {
  const session = await client.createSession({ algorithm: "epsilon_greedy", arms: 2 });
  await session.rewardBatch({
    arm: [0, 1, 0, 1],
    reward: [1, 0, 1, 1],
    probability: [0.5, 0.5, 0.5, 0.5],
  });
  assert.equal((await session.evaluate({ policy: { type: "arm", arm: 1 } })).ips.value, 0.5);
});

test("sessions are searched, sorted and counted", async () => {
  const stem = fresh();
  const fields = { algorithm: "perceptron" };
  await client.session(`${stem}-a`, fields);
  await (await client.session(`${stem}-b`, fields)).update({ x: [1], y: 1 });
  const search = stem.toUpperCase();
  const found = await collect(client.sessions({ search, sort: "updated", pageSize: 1 }));
  assert.deepEqual(
    found.map(({ name }) => name.at(-1)),
    ["b", "a"],
  );
  assert.equal((await client.sessionsPage({ search, limit: 1 })).total, 2);
});

test("an event is learned, explained and reported", async () => {
  const session = await perceptron();
  const x = { user: new Map([["age", 2]]), tags: new Set(["new"]) };
  await session.updateBatch({ x: [x, x, x, x], y: [1, 1, 1, 1] });
  const { score, explanation } = await session.predict({ x, explain: true });
  assert.equal(score, 5);
  assert.deepEqual(explanation.contributions[0], { feature: "user.age", value: 4 });
  const { lifetime, recent } = await session.report({ window: 2 });
  assert.deepEqual([lifetime.error_rate, recent.rounds, recent.error_rate], [0.25, 2, 0]);
});

test("open rounds are listed, and any round is found by its id", async () => {
  const session = await perceptron();
  const id = ["https://shop.example/a?b=1", "../../victim", "third"];
  await session.predictBatch({ x: [[1], [2], [3]], id });
  const open = await collect(session.openRounds({ pageSize: 2 }));
  assert.deepEqual(new Set(open.map((round) => round.id)), new Set(id));
  const sought = { search: "shop", since: new Date(0), status: "open" };
  assert.deepEqual(await collect(session.searchRounds(sought)), [open.find((r) => r.id === id[0])]);
  await session.update({ id: id[0], y: 1 });
  assert.equal((await collect(session.searchRounds({ search: "?b=" })))[0].round, 1);
  assert.deepEqual(await collect(session.searchRounds({ until: new Date(0) })), []);
  await session.cancel(id[1]);
  const found = await Promise.all([...id, "none"].map((one) => session.findRound(one)));
  assert.deepEqual(
    found.map((round) => round?.status),
    ["learned", "cancelled", "open", undefined],
  );
});

test("candidates are ranked, activated, rewarded by slot and scored", async () => {
  const session = await client.createSession({ algorithm: "auto_ranker", seed: 1 });
  const candidates = [{ id: "a" }, { id: "b", x: { topic: "art" } }];
  const { id, ranking } = await session.rank({ candidates, slots: 2, defer: true });
  assert.deepEqual(ranking.map((slot) => slot.id).sort(), ["a", "b"]);
  assert.equal((await session.activate({ id })).status, "open");
  assert.equal((await session.reward({ id, reward: 1 })).status, "held");
  assert.equal((await session.reward({ id, reward: 1, slot: 1 })).counter.reward, 2);

  const both = [candidates, candidates];
  const many = await session.rankBatch({ candidates: both, defer: [true, true] });
  await session.activateBatch({ id: many.id });
  const { counter } = await session.rewardBatch({ id: many.id, rewards: [[1], [0]] });
  assert.deepEqual([counter.rounds, counter.reward], [3, 3]);
  assert.equal((await session.predict({ candidates })).scores.length, 2);
  assert.equal((await session.evaluate({ policy: { type: "uniform" } })).to_round, 3);
});

test("a live session is corrected, cut by time and rid of one user", async () => {
  const session = await perceptron();
  const x = [{ a: 1 }, { b: 2 }, { user: "u-1" }];
  await session.updateBatch({ x, y: [1, 1, 1], id: [1, 2, 3] });
  const keep_as = fresh();
  await session.fork({ relabel: { 1: -1 }, replace: true, keep_as });
  assert.equal((await session.model()).weights.a, -1);
  assert.equal((await (await client.session(keep_as)).model()).weights.a, 1);

  const cut = await session.fork({ drop_between: [new Date(0), new Date("2999-01-01")] });
  assert.equal(cut.info.counter.rounds, 0);

  const { erased, complete } = await session.erase({ where: { user: "u-1" } });
  assert.deepEqual([erased, complete], [1, true]);
  assert.deepEqual((await session.model()).weights, { a: -1, b: 2 });
});

test("a challenger follows, is compared and is promoted", async () => {
  const session = await perceptron();
  await session.updateBatch({ x: [[1], [1]], y: [1, 1] });
  const challenger = await session.fork({ name: fresh(), algorithm: "svm", follow: true });
  assert.equal(challenger.info.following, session.name);
  const { rounds, loss, better } = await session.compare(challenger);
  assert.deepEqual([rounds, loss[session.name], better], [2, 0.5, null]);
  const ifMatch = await session.etag();
  await session.promote(challenger, { ifMatch });
  await assert.rejects(session.promote(challenger, { ifMatch }), { status: 412 });
  assert.equal(session.info.algorithm, "svm");
  assert.equal((await challenger.refresh()).algorithm, "perceptron");
});
