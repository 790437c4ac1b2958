// Playing a classifier or a regressor: first it predicts, and then it is told the answer.

import { badge, fill, h } from "../lib/dom.js";
import { number, percent, precise, range, signed } from "../lib/format.js";
import { form } from "../lib/forms.js";
import { barRows } from "../lib/table.js";
import { answerFields } from "./answers.js";
import { featureEditor } from "./features.js";
import { outcomeLine, shown } from "./outcome.js";

const MOST_REASONS = 6;

export function supervisedForms(session, changed) {
  const features = featureEditor(session);
  const { fields, read: readAnswer } = answerFields(session);
  const [answer] = fields;
  const outcome = outcomeLine();
  const reasons = h("div.reasons");
  const classifies = session.info.kind === "classifier";
  const served = (prediction) => shown(classifies ? String(prediction ?? "nothing") : prediction);

  async function predict() {
    const x = features.read();
    // A learner with no score refuses to explain. If x is at fault, the second call says so.
    const reply = await session.predict({ x, explain: true }).catch((error) => {
      if (error.status === 422) return session.predict({ x });
      throw error;
    });
    outcome.say(["Predicts ", served(reply.prediction), confidence(reply), "."], reply.warnings);
    fill(reasons, explanation(reply, classifies && session.info.labels));
    answer.control.focus();
  }

  async function learn() {
    const x = features.read();
    const reply = await session.update({ x, y: readAnswer() });
    const verdict = reply.mistake ? ": a mistake" : ": right";
    outcome.say(
      [
        `Round ${number(reply.counter.rounds)} predicted `,
        served(reply.prediction),
        classifies ? verdict : `, for a loss of ${number(reply.loss)}`,
        ".",
      ],
      reply.warnings,
    );
    answer.control.value = "";
    fill(reasons);
    features.focus();
    changed();
  }

  // They are two forms, so that Enter among the features can only ever predict.
  const elements = [
    form("stack", predict, features.element, h("button", {}, "Predict")),
    form("inline.plays.teaches", learn, answer.element, h("button.primary", {}, "Learn")),
    outcome.element,
    reasons,
  ];
  return { elements, show: features.show };
}

function confidence({ prediction, labels, probabilities, score, interval }) {
  const chance = probabilities?.[labels?.indexOf(prediction)];
  if (chance != null) return `, with probability ${percent(chance)}`;
  if (interval) return `, likely ${range(interval, precise)}`;
  return score != null && `, with score ${precise(score)}`;
}

/** With two classes the score is the second's, and with more, that of the one predicted. */
function direction(prediction, labels) {
  if (!labels) return "+ raises the prediction, and − lowers it.";
  if (labels.length !== 2) return ["+ favours ", shown(String(prediction)), ", and − the others."];
  return ["+ favours ", shown(String(labels[1])), ", and − ", shown(String(labels[0])), "."];
}

function explanation({ explanation: found, prediction }, labels) {
  const parts = found?.contributions.slice(0, MOST_REASONS) ?? [];
  if (!parts.length) return null;
  const row = barRows(
    parts.map(({ value }) => value),
    signed,
  );
  const rows = parts.map(({ feature, value, absent }) =>
    row([feature, value, absent && badge("absent", "none", "It counts by not being there")]),
  );
  const title = `What mattered most${found.approximate ? " (approximate)" : ""}: `;
  const caption = [title, direction(prediction, labels)];
  return h("table.bars", {}, h("caption", {}, caption), h("tbody", {}, rows));
}
