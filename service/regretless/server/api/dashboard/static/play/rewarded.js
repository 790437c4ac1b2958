// Playing a bandit or a ranker: it chooses, and then waits to hear what that earned.

import { needsNoContext, readsEvents } from "../lib/catalogue.js";
import { h, put } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { field, form, linesBox, textBox } from "../lib/forms.js";
import { linesOf, parseJson, parseList, parseNumber, unquoted } from "../lib/parse.js";
import { answerFields, cancel, settle } from "./answers.js";
import { featureEditor } from "./features.js";
import { outcomeLine, shown } from "./outcome.js";

export function rewardedForms(session, changed) {
  const { inputs, verb, choose, show } = (session.info.kind === "ranker" ? ranker : bandit)(
    session,
  );
  const start = h("button.primary", {}, verb);
  const opening = form("stack", open, inputs, start);
  const step = h("div.plays.teaches");
  const outcome = outcomeLine();
  // The open round is kept for this tab, so that a reload does not lose it.
  const storedAs = `regretless.round.${session.name}.${session.info.created_at}`;

  async function open() {
    const round = await choose();
    sessionStorage.setItem(storedAs, JSON.stringify(round));
    askForReward(round).focus();
    changed();
  }

  function askForReward(round) {
    const { fields, read } = answerFields(session, round);

    async function close(button) {
      const cancels = button?.value === "cancel";
      outcome.say(await (cancels ? cancel(session, round.id) : settle(session, round.id, read())));
      sessionStorage.removeItem(storedAs);
      put(step, opening);
      // Not the button, which a second Enter would press.
      outcome.element.focus();
      changed();
    }
    const buttons = [
      h("button.primary", {}, "Send reward"),
      h("button.writes", { value: "cancel" }, "Cancel the round"),
    ];
    const boxes = fields.map(({ element }) => element);
    put(step, form("inline", close, boxes, buttons));
    outcome.say(choiceInWords(round), round.warnings);
    return fields[0].control;
  }

  outcome.element.tabIndex = -1;
  const waiting = JSON.parse(sessionStorage.getItem(storedAs));
  if (waiting) askForReward(waiting);
  else put(step, opening);
  return { elements: [outcome.element, step], show };
}

function choiceInWords({ arm, probability, ranking }) {
  if (!ranking)
    return ["Pulled ", shown(String(arm)), `, which had a chance of ${percent(probability)}.`];
  return [
    "Ranked ",
    ranking.map(({ id }, slot) => [slot > 0 && ", then ", shown(String(id))]),
    ".",
  ];
}

function bandit(session) {
  const { algorithm } = session.info;
  const optional = needsNoContext(algorithm);
  const label = optional ? "Context, if any" : "Context";
  const context = readsEvents(algorithm) ? featureEditor(session, { label, optional }) : null;
  const unit = field("Unit, if any", textBox({ placeholder: "e.g. visitor-17" }), {
    hint: "A visitor or an account. It keeps the arm of its first pull, and counts once.",
  });
  return {
    inputs: [context?.element, unit.element],
    verb: "Pull an arm",
    choose: () => session.pull({ x: context?.read(), unit: unit.read() }),
    show: context?.show,
  };
}

function ranker(session) {
  const example = '{"id": "story-2", "x": {"topic": "art"}}';
  const parseCandidate = (line) =>
    line.startsWith("{") ? parseJson(line, example) : { id: unquoted(line) };
  const candidates = field(
    "Candidates",
    linesBox({ placeholder: `story-1\n${example}`, wrap: "off" }),
    {
      hint: "One to a line: its id, or JSON with its features.",
      missing: "List the items to choose among.",
      parse: (text) =>
        text.startsWith("{") ? linesOf(text).map(parseCandidate) : parseList(text, parseCandidate),
    },
  );
  const slots = field("Slots", textBox({ value: "1" }), {
    parse: (text) => parseNumber(text, { type: "integer", minimum: 1 }),
  });

  function onSample(round) {
    candidates.control.value = round.candidates.map((one) => JSON.stringify(one)).join("\n");
    slots.control.value = round.ranking.length;
  }
  const context = featureEditor(session, { label: "Context", optional: true, onSample });
  return {
    inputs: [context.element, candidates.element, h("div.inline", {}, slots.element)],
    verb: "Rank",
    choose: () =>
      session.rank({ x: context.read(), candidates: candidates.read(), slots: slots.read() }),
    show: context.show,
  };
}
