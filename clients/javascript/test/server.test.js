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
