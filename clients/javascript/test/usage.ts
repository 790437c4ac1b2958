// Checked by `npm run check`, never run: the declared types accept good calls and refuse bad ones.
import { ApiError, Client } from "regretless-client";

const client = new Client({ url: "http://127.0.0.1:8000" });
const banner = await client.session("banner", { algorithm: "ucb1", arms: ["red", "blue"] });
const pull = await banner.pull();
export const regret: number | null = (await banner.reward({ id: pull.id, reward: 1 })).counter
  .regret;

const pulls = await banner.pullBatch({ count: 2 });
await banner.rewardBatch({ id: pulls.id, reward: new Float64Array(2) });
await banner.pullBatch({ unit: ["ann", 7] });
await banner.reward({ unit: "ann", reward: 1 });
await banner.updateBatch({ x: [[1, 2], { colour: "red" }], y: [1, -1] });

export const codeOf = (error: unknown) => (error instanceof ApiError ? error.code : undefined);

// @ts-expect-error: a reward needs its value
await banner.reward({ id: pull.id });
// @ts-expect-error: there is no such key
pull.counter.regrets;
// @ts-expect-error: a batch takes lists
await banner.updateBatch({ x: [[1, 2]], y: 1 });
