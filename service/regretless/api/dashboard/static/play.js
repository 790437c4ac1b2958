// A form that plays one round by hand, in the way that the session's kind of learner takes it.

import { withKey } from "./api.js";
import { card, field, fill, form, h } from "./dom.js";
import { number, parseName, parseValue, percent } from "./format.js";

const SHOWN_NUMBERS = 8;

export function playCard(session, onPlayed) {
  const outcome = h("p.outcome", { role: "status" });
  const report = (...words) => {
    fill(outcome, words);
    onPlayed();
  };
  const forms =
    { bandit: banditForms, optimiser: optimiserForm }[session.info.kind] ?? supervisedForm;
  return card("play", "Play a round", null, forms(session, report), outcome);
}

const textInput = (properties) =>
  h("input", { spellcheck: "false", autocapitalize: "none", ...properties });
const numberInput = (properties) => h("input", { type: "number", step: "any", ...properties });

function shown(value) {
  if (Array.isArray(value)) {
    const rest = value.length > SHOWN_NUMBERS ? ", …" : "";
    return h("b", {}, `[${value.slice(0, SHOWN_NUMBERS).map(number).join(", ")}${rest}]`);
  }
  return h(
    "b",
    {},
    typeof value === "number" && !Number.isInteger(value)
      ? number(value)
      : String(value ?? "nothing"),
  );
}

function example({ params, features, counter }) {
  if (params.hypotheses) return "The index of a point, from 0";
  const size = features?.dimension;
  if (!size) return counter.opened ? '{"feature": 1.5}' : '[1, 2] or {"colour": "red"}';
  return size > SHOWN_NUMBERS
    ? `{"0": 1, "${size - 1}": 0.5}`
    : JSON.stringify(Array.from({ length: size }, (_, i) => i % 2));
}

function supervisedForm(session, report) {
  const classifies = session.info.kind === "classifier";
  const x = textInput({ required: true, placeholder: example(session.info) });
  const y = classifies
    ? textInput({ required: true, list: "labels" })
    : numberInput({ required: true });
  const labels = h("datalist", { id: "labels" });
  const offerLabels = () =>
    fill(
      labels,
      (session.info.labels ?? []).map((label) => h("option", { value: String(label) })),
    );
  y.addEventListener("focus", offerLabels);

  function target() {
    if (!classifies) return y.valueAsNumber;
    return (
      session.info.labels?.find((label) => String(label) === y.value) ?? parseName(y.value.trim())
    );
  }

  async function play(button) {
    const features = parseValue(x.value, "x");
    if (button?.value === "predict") {
      const reply = await withKey(() => session.predict({ x: features }));
      const chance = reply.probabilities?.[reply.labels?.indexOf(reply.prediction)];
      const detail =
        chance != null
          ? `, with probability ${percent(chance)}`
          : reply.score != null && `, with score ${number(reply.score)}`;
      return report("Predicts ", shown(reply.prediction), detail, ". Nothing was learned.");
    }
    const reply = await withKey(() => session.update({ x: features, y: target() }));
    const verdict = classifies
      ? reply.mistake
        ? ": a mistake"
        : ": right"
      : `, for a loss of ${number(reply.loss)}`;
    report(
      `Round ${number(reply.counter.rounds)} predicted `,
      shown(reply.prediction),
      verdict,
      ".",
    );
  }

  return form(
    "inline",
    play,
    field("Features x", x),
    field(classifies ? "Label y" : "Target y", y),
    labels,
    h("button.primary", {}, "Update"),
    h("button", { value: "predict", formnovalidate: true }, "Predict only"),
  );
}

function optimiserForm(session, report) {
  const gradient = textInput({ required: true, placeholder: example(session.info) });

  async function play(button) {
    if (button?.value === "predict") {
      return report(
        "The point is now ",
        shown((await withKey(() => session.predict())).prediction),
        ".",
      );
    }
    const reply = await withKey(() =>
      session.update({ gradient: parseValue(gradient.value, "The gradient") }),
    );
    report(
      `Round ${number(reply.counter.rounds)} played `,
      shown(reply.prediction),
      `, for a loss of ${number(reply.loss)}.`,
    );
  }

  return form(
    "inline",
    play,
    field("Gradient", gradient),
    h("button.primary", {}, "Update"),
    h("button", { value: "predict", formnovalidate: true }, "Show the point"),
  );
}

function banditForms(session, report) {
  const contextual = session.info.counter.regret_against === "best_per_round";
  const x = textInput({ required: true, placeholder: example(session.info) });
  const amount = numberInput({ required: true, value: "1" });
  const pullButton = h("button.primary", {}, "Pull an arm");
  let pull;

  function offer(step, control) {
    for (const each of [pulling, rewarding]) each.hidden = each !== step;
    control.focus();
  }

  async function pullArm() {
    pull = await withKey(() => session.pull(contextual ? { x: parseValue(x.value, "x") } : {}));
    offer(rewarding, amount);
    report(
      "Pulled ",
      shown(pull.arm),
      `, which had a chance of ${percent(pull.probability)}. What did it earn?`,
    );
  }

  async function settle(button) {
    if (button?.value === "cancel") {
      // A round that has expired meanwhile is as closed as a cancelled one.
      await withKey(() => session.cancel(pull.id)).catch(
        (error) => error.status === 410 || Promise.reject(error),
      );
      report("The pull of ", shown(pull.arm), " was cancelled.");
    } else {
      const { status } = await withKey(() =>
        session.reward({ id: pull.id, reward: amount.valueAsNumber }),
      );
      report(
        shown(pull.arm),
        ` earned ${amount.value}: `,
        status === "held" ? "held until its wait ends." : "learned.",
      );
    }
    offer(pulling, pullButton);
  }

  const pulling = form("inline", pullArm, contextual && field("Context x", x), pullButton);
  const rewarding = form(
    "inline",
    settle,
    field("Reward", amount),
    h("button.primary", {}, "Send reward"),
    h("button", { value: "cancel", formnovalidate: true }, "Cancel the pull"),
  );
  rewarding.hidden = true;
  return [pulling, rewarding];
}
