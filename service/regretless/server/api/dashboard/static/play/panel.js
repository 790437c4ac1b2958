// Playing one round by hand, in the way that the session's kind of learner takes it.

import { card, h } from "../lib/dom.js";
import { optimiserForms } from "./optimiser.js";
import { rewardedForms } from "./rewarded.js";
import { supervisedForms } from "./supervised.js";

const FORMS = { bandit: rewardedForms, ranker: rewardedForms, optimiser: optimiserForms };

export function playCard(session, changed) {
  const { kind, following, lag } = session.info;
  const { elements, show } = (FORMS[kind] ?? supervisedForms)(session, changed);
  // A source that is not among the key's sessions has no name here.
  const [follows, source] = [lag != null, following ?? "another session"];
  const notes = [
    h("small.if-read-only", {}, "This key may only read, so it cannot teach the session."),
    follows && h("small", {}, `It learns only from the rounds of ${source}.`),
  ];
  const element = card("play", "Play a round", null, h("div.stack", {}, notes, elements));
  element.classList.toggle("follows", follows);
  return { element, show };
}
