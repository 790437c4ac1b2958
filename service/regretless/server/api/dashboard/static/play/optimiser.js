// Playing an optimiser, which takes a gradient.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { field, form, textBox } from "../lib/forms.js";
import { parseVector } from "../lib/parse.js";
import { outcomeLine, shown } from "./outcome.js";

export function optimiserForms(session, changed) {
  const outcome = outcomeLine();
  const gradient = field("Gradient", textBox({ placeholder: "e.g. 1, -0.5" }), {
    missing: "Enter the gradient.",
    parse: parseVector,
  });

  async function update() {
    const { counter, prediction, loss } = await session.update({ gradient: gradient.read() });
    const round = `Round ${number(counter.rounds)} played `;
    outcome.say([round, shown(prediction), `, for a loss of ${number(loss)}.`]);
    gradient.control.value = "";
    changed();
  }

  async function showPoint() {
    outcome.say(["The point is now ", shown((await session.predict()).prediction), "."]);
  }

  const elements = [
    form("inline.plays.teaches", update, gradient.element, h("button.primary", {}, "Learn")),
    form("inline", showPoint, h("button", {}, "Show the point")),
    outcome.element,
  ];
  return { elements };
}
