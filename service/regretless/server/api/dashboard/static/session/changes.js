// Changing rounds, after asking: correcting or dropping past ones, settling an open one.

import { h } from "../lib/dom.js";
import { moment, number, plural } from "../lib/format.js";
import { confirm, elementsOf } from "../lib/forms.js";
import { amountField, answerFields, cancel, settle } from "../play/answers.js";
import { inputsOf } from "./columns.js";

const MOST_TALLIED = 6;
const ANSWERS = {
  classifier: "Label",
  regressor: "True value",
  bandit: "Reward",
  ranker: "Slots' rewards",
};

/** Enough of a round to tell it from its neighbours. */
function recalled(round) {
  const { id, arm, unit, learned_at } = round;
  const facts = Object.entries({ arm, unit, ...(learned_at && { id, at: moment(learned_at) }) })
    .filter(([, value]) => value != null)
    .map(([name, value]) => `${name}: ${value}`);
  const lines = [facts.join(" · "), inputsOf(round)].filter(Boolean);
  return h(
    "div.recalled",
    {},
    lines.map((line) => h("p", {}, line)),
  );
}

const named = (rounds) =>
  rounds.length === 1 ? `round ${number(rounds[0].round)}` : plural(rounds.length, "round");

const isAnswerable = ({ info }, round) => info.kind !== "optimiser" && !round.losses;

/** `done` is told what came of a change, and nothing if its dialog was dismissed. */
export function roundChanges(session, done) {
  /** `ifMatch` is the ETag that the rounds were listed under, as an edit renumbers them. */
  function edit(rounds, ifMatch, { body, fields, outcome, ...dialog }) {
    let said;
    async function action() {
      await session.fork({ ...fields(), replace: true }, { ifMatch });
      const subject = named(rounds).replace(/^r/, "R");
      said = `${subject} ${rounds.length === 1 ? "was" : "were"} ${outcome}.`;
    }
    confirm({
      ...dialog,
      body: [present(session.info, rounds), body],
      working: "Replaying the history",
      action,
      onClose: () => done(said),
    });
  }

  function correct(rounds, ifMatch) {
    const ranks = session.info.kind === "ranker";
    const { fields, read } = ranks ? slotFields(session, rounds) : answerFields(session);
    function relabel() {
      const answer = read();
      // A correction takes the place of all of a ranking's rewards, so the others go with it.
      const merged = ({ ranking, rewards }) =>
        ranking.map((_, slot) => answer[slot] ?? rewards?.[slot] ?? null);
      const answers = rounds.map((round) => [round.round, ranks ? merged(round) : answer]);
      return { relabel_rounds: Object.fromEntries(answers) };
    }
    edit(rounds, ifMatch, {
      title: `Correct ${named(rounds)}`,
      body: [elementsOf(fields), effects(session.info)],
      verb: "Correct",
      fields: relabel,
      outcome: "corrected",
    });
  }

  function drop(rounds, ifMatch) {
    const own = [
      `It will be as if ${rounds.length === 1 ? "it" : "they"} had never come. This cannot be undone.`,
      "Later rounds get lower numbers.",
    ];
    edit(rounds, ifMatch, {
      title: `Drop ${named(rounds)}?`,
      body: effects(session.info, own),
      verb: "Drop",
      danger: true,
      fields: () => ({ drop: rounds.map(({ round }) => round) }),
      outcome: "dropped",
    });
  }

  function answer([round]) {
    const { fields, read } = answerFields(session, round);
    confirm({
      title: `Answer ${round.id}`,
      body: [recalled(round), elementsOf(fields)],
      verb: "Send",
      action: async () => done(await settle(session, round.id, read())),
    });
  }

  function withdraw([round]) {
    confirm({
      title: `Cancel ${round.id}?`,
      body: [recalled(round), h("p", {}, "It will teach nothing, and a later answer is refused.")],
      verb: "Cancel the round",
      dismiss: "Keep it",
      danger: true,
      action: async () => done(await cancel(session, round.id)),
    });
  }

  /** The changes that these rounds allow, as [label, action] pairs. They share a status. */
  return (rounds) => {
    const answerable = rounds.every((round) => isAnswerable(session, round));
    const allowed = {
      learned: [answerable && ["Correct", correct], ["Drop", drop]],
      open: [answerable && ["Answer", answer], ["Cancel", withdraw]],
    }[rounds[0].status ?? "learned"];
    return session.info.lag != null ? [] : (allowed ?? []).filter(Boolean);
  };
}

/** A box for each slot. Those of one round start with its rewards. */
function slotFields(session, rounds) {
  const longest = rounds.reduce((a, b) => (b.ranking.length > a.ranking.length ? b : a));
  const fields = longest.ranking.map(({ id }, slot) => {
    const label = rounds.length === 1 ? `Reward for ${id}` : `Reward in slot ${slot + 1}`;
    const made = amountField(session, label);
    made.control.placeholder = "as it is";
    if (rounds.length === 1) made.control.value = longest.rewards?.[slot] ?? "";
    return made;
  });
  function read() {
    const rewards = fields.map((slot) => slot.read());
    if (rewards.some((reward) => reward != null)) return rewards;
    throw fields[0].fault("Enter the right reward for at least one slot.");
  }
  return { fields, read };
}

/** Which rounds these are, and the answers that they have now. */
function present({ kind }, rounds) {
  const tally = new Map();
  for (const { y, rewards, reward } of rounds) {
    const answer = y ?? rewards?.map((one) => one ?? "none").join(" / ") ?? reward;
    if (answer != null) tally.set(answer, (tally.get(answer) ?? 0) + 1);
  }
  const several = rounds.length > 1;
  const commonest = [...tally].sort((a, b) => b[1] - a[1]).slice(0, MOST_TALLIED);
  const answers = commonest.map(([answer, count], i) => [
    i > 0 && ", ",
    h("b", {}, h("bdi", {}, String(answer))),
    several && ` (${number(count)})`,
  ]);
  const numbers = rounds.map(({ round }) => round).sort((a, b) => a - b);
  const span = `The first is round ${number(numbers[0])}, and the last ${number(numbers.at(-1))}.`;
  return [
    several ? h("p.recalled", {}, span) : recalled(rounds[0]),
    tally.size > 0 &&
      h("p.present", {}, `${ANSWERS[kind]} now: `, answers, tally.size > MOST_TALLIED && " and others"),
  ];
}

function effects({ kind, followers, counter }, own = []) {
  const sentences = [
    ...own,
    "The model learns its history again, so its predictions, counter and report change. It goes on serving meanwhile.",
    followers?.length > 0 && `The same change is made in ${followers.join(", ")}.`,
    kind === "bandit" &&
      counter.bound != null &&
      "It loses its bound if it would have pulled other arms.",
  ];
  return h(
    "ul.effects",
    {},
    sentences.filter(Boolean).map((sentence) => h("li", {}, sentence)),
  );
}
