// Changing one round, after asking: correcting or dropping a past one, settling an open one.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { confirm } from "../lib/forms.js";
import { answerFields, cancel, settle } from "../play/answers.js";
import { inputsOf } from "./columns.js";

const REPLAYED = "The session replays its history, and goes on serving meanwhile.";

const recalled = (round) => inputsOf(round) && h("p.recalled", {}, inputsOf(round));

/** Each takes a round and the ETag that it was listed under, and tells `done` what came of the change. */
export function roundChanges(session, done) {
  function correct(round, ifMatch) {
    const { fields, read } = answerFields(session, round);
    confirm({
      title: `Correct round ${number(round.round)}`,
      body: [recalled(round), fields.map(({ element }) => element), h("small", {}, REPLAYED)],
      verb: "Correct",
      action: async () => {
        const relabel_rounds = { [round.round]: read() };
        await session.fork({ relabel_rounds, replace: true }, { ifMatch });
        done(`Round ${number(round.round)} was corrected.`);
      },
    });
  }

  function drop(round, ifMatch) {
    const effect = "It will be as if this round had never come, and later rounds move up by one.";
    confirm({
      title: `Drop round ${number(round.round)}?`,
      body: [recalled(round), h("p", {}, effect), h("small", {}, REPLAYED)],
      verb: "Drop",
      danger: true,
      action: async () => {
        await session.fork({ drop: [round.round], replace: true }, { ifMatch });
        done(`Round ${number(round.round)} was dropped.`);
      },
    });
  }

  function answer(round) {
    const { fields, read } = answerFields(session, round);
    confirm({
      title: `Answer ${round.id}`,
      body: [recalled(round), fields.map(({ element }) => element)],
      verb: "Send",
      action: async () => done(await settle(session, round.id, read())),
    });
  }

  function withdraw(round) {
    confirm({
      title: `Cancel ${round.id}?`,
      body: [recalled(round), h("p", {}, "It will teach nothing, and a later answer is refused.")],
      verb: "Cancel the round",
      dismiss: "Keep it",
      danger: true,
      action: async () => done(await cancel(session, round.id)),
    });
  }

  /** The changes that this round allows, as [label, action] pairs. */
  return (round) => {
    const answerable = session.info.kind !== "optimiser" && !round.losses;
    const allowed = {
      learned: [answerable && ["Correct", correct], ["Drop", drop]],
      open: [answerable && ["Answer", answer], ["Cancel", withdraw]],
    }[round.status ?? "learned"];
    return session.info.lag != null ? [] : (allowed ?? []).filter(Boolean);
  };
}
