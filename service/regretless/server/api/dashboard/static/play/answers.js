// The answer to a round, which is a label, a target or rewards: asking for it, and sending it.

import { earnsRewards } from "../lib/catalogue.js";
import { fromNow } from "../lib/format.js";
import { field, textBox } from "../lib/forms.js";
import { knownField } from "../lib/known.js";
import { parseName, parseNumber } from "../lib/parse.js";

/** `{fields, read}`. The fields start empty, so that no press of Enter teaches an unmeant answer. */
export function answerFields(session, round = {}) {
  const { kind } = session.info;
  const amount = (label, missing) => amountField(session, label, missing);

  if (kind === "ranker") {
    const fields = round.ranking.map(({ id }) => amount(`Reward for ${id}`));
    function read() {
      const rewards = fields.map((slot) => slot.read() ?? null);
      if (rewards.some((reward) => reward != null)) return rewards;
      throw fields[0].fault("Enter what it earned.");
    }
    return { fields, read };
  }
  const one =
    kind === "classifier"
      ? labelField(session)
      : kind === "bandit"
        ? amount("Reward", "Enter what it earned.")
        : amount("True value", "Enter the true value.");
  return { fields: [one], read: one.read };
}

export function amountField(session, label, missing) {
  const [minimum, maximum] = session.info.params.reward_range ?? [];
  const parse = (text) => parseNumber(text, { minimum, maximum });
  return field(label, textBox(), { missing, parse });
}

function labelField(session) {
  const known = () => ({
    values: session.info.labels,
    closed: session.known?.open_labels === false,
  });
  return knownField("True label", known, {
    noun: "label",
    effect: "and would become a class of its own",
    missing: "Enter the true label.",
    parse: parseName,
  });
}

/** Gives an open round its answer, and says what came of that. */
export async function settle(session, id, answer) {
  const { kind } = session.info;
  const sent = earnsRewards(kind)
    ? session.reward({ id, [kind === "ranker" ? "rewards" : "reward"]: answer })
    : session.update({ id, y: answer });
  function outcome({ status = "learned", learn_at }) {
    if (status === "learned") return "Learned.";
    if (!learn_at) return "Recorded. The round is open until every slot has its reward.";
    return `Recorded. It will be learned by the end of its wait, ${fromNow(learn_at)}.`;
  }
  return sent.then(outcome, (error) => howItEnded(session, id, error));
}

export const cancel = (session, id) =>
  session.cancel(id).then(
    () => "The round was cancelled, and teaches nothing.",
    (error) => howItEnded(session, id, error),
  );

/** A round may end by itself while it is on the screen. Any other refusal is thrown again. */
async function howItEnded(session, id, error) {
  if (error.code === "round_cancelled") return "It had already been cancelled.";
  if (error.code === "unknown_round") return "The session no longer knows this round.";
  if (error.code !== "round_expired" && error.code !== "id_reused") throw error;
  // A round that took its default is also refused as expired, so only the history can tell.
  const round = await session.findRound(id);
  if (round?.status === "expired") return "Too late: its wait had ended, and it taught nothing.";
  const answer = round?.reward ?? round?.y;
  if (round?.source === "default") {
    const what = round.y == null ? "reward of" : "label";
    return `Too late: its wait had ended, so it was learned with the default ${what} ${answer}.`;
  }
  if (answer != null) return `Too late: it already has its answer, ${answer}.`;
  return error.message;
}
