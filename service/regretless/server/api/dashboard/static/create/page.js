// A new session: first the job, and one step further in, the textbook algorithms.

import { client } from "../lib/api.js";
import { earnsRewards, JOBS, needsNoContext, readsEvents, TEXTBOOK } from "../lib/catalogue.js";
import { button, fill, h, heading, notice, put } from "../lib/dom.js";
import { sessionLink } from "../lib/format.js";
import { elementsOf, field, form } from "../lib/forms.js";
import { ownName } from "../lib/grant.js";
import { importButton } from "./import.js";
import { paramFields } from "./params.js";
import { besideItsField, requestOf } from "./request.js";
import { dimensionField, sharedFields } from "./settings.js";

const GROUPS = {
  classifier: "Classifiers",
  regressor: "Regressors",
  optimiser: "Optimisers",
  bandit: "Bandits",
};

export function createPage() {
  const holder = h("div.writes");
  let algorithms;

  const begin = () => put(holder, sessionForm(algorithms, begin));

  async function refresh() {
    if (!algorithms) {
      algorithms = await client.algorithms();
      begin();
    }
    return false;
  }
  const element = h("div.narrow", {}, heading("New session"), readOnlyNotice(), holder);
  return { title: "New session", element, refresh };
}

export const readOnlyNotice = () =>
  h(
    "div.unless-writes",
    {},
    notice(
      ["This key may only read", h("span.if-rounds", {}, " and play rounds")],
      h("p", {}, "To create a session, forget it and enter another."),
    ),
  );

function sessionForm(algorithms, onCreated) {
  const shared = sharedFields();
  const own = new Map(algorithms.map((algorithm) => [algorithm.name, ownFields(algorithm)]));
  const jobs = h("fieldset.jobs", { onchange: choose }, h("legend", {}, "What should it do?"));
  const textbook = field("Algorithm", h("select", { onchange: choose }, optionGroups(algorithms)));
  const advice = h("div.advice");
  const further = h("div.stack", {}, textbook.element, advice);
  const [basic, advanced] = [h("div.fields"), h("div.fields")];
  let chosen, fields, rewardTyped;

  jobs.append(
    ...Object.keys(JOBS)
      .filter((name) => own.has(name))
      .map((name) => jobChoice(name, JOBS[name])),
    jobChoice("", { title: "A textbook algorithm", when: "Perceptron, SVM, UCB1 and others" }),
  );
  shared.name.control.value = ownName("");
  jobs.querySelector("input").checked = true;
  shared.name.element.classList.add("whole-row");
  shared.defaultReward.control.addEventListener("input", () => (rewardTyped = true));

  function choose() {
    const job = jobs.querySelector(":checked").value;
    chosen = algorithms.find(({ name }) => name === (job || textbook.control.value));
    further.hidden = Boolean(job);
    // Most real tests report only clicks. In a textbook one every pull is answered.
    if (!rewardTyped) shared.defaultReward.control.value = job ? "0" : "";
    const [first, second] = arranged(chosen, shared, own.get(chosen.name));
    fields = [...first, ...second];
    put(basic, elementsOf(first));
    put(advanced, elementsOf(second));
    const { when, example } = TEXTBOOK[chosen.name] ?? {};
    fill(
      advice,
      when && h("p", {}, h("b", {}, `Choose it when ${when}.`)),
      h("p", {}, chosen.guarantee),
      example && button("Fill in an example", fillIn, ".small"),
    );
  }

  function fillIn() {
    for (const { path, control } of fields.slice(1)) {
      const text = TEXTBOOK[chosen.name].example[path];
      if (text === undefined && !/^(labels|params|features)/.test(path)) continue;
      if (text === undefined && control.tagName === "SELECT") continue;
      control.value = text ?? "";
      control.dispatchEvent(new Event("input", { bubbles: true }));
    }
  }

  async function create() {
    const request = { ...requestOf(fields), algorithm: chosen.name };
    const session = await client.createSession(request).catch((error) => {
      throw besideItsField(error, fields);
    });
    location.hash = sessionLink(session.name);
    onCreated();
  }

  choose();
  return form(
    "card.stack",
    create,
    jobs,
    further,
    basic,
    h("details", {}, h("summary", {}, "More settings"), advanced),
    h(
      "div.buttons",
      {},
      h("button.primary", {}, "Create session"),
      h("a.button", { href: "#/file" }, "Learn from a file"),
      importButton(),
    ),
  );
}

const ownFields = ({ params }) => ({
  params: paramFields(params),
  dimension: { ...dimensionField(), path: "features.dimension" },
});

/** The fields that an algorithm takes: those to show at once, the name first, and the rest. */
function arranged({ name, kind }, shared, { params, dimension }) {
  const [isJob, events, rewards] = [name in JOBS, readsEvents(name), earnsRewards(kind)];
  const first = [
    shared.name,
    kind === "classifier" && shared.labels,
    kind === "bandit" && shared.arms,
    events && !needsNoContext(name) && shared.text,
    rewards && [shared.rewardWait, shared.defaultReward],
    !isJob && [(events || !rewards) && dimension, params],
  ];
  const second = [
    needsNoContext(name) && shared.text,
    events && [shared.categories, shared.ignore, shared.windows, shared.clock],
    !rewards && shared.labelWait,
    kind === "classifier" && shared.defaultLabel,
    isJob && params,
    shared.seed,
  ];
  return [first, second].map((fields) => fields.flat(2).filter(Boolean));
}

const jobChoice = (value, { title, when }) =>
  h(
    "label",
    {},
    h("input", { type: "radio", name: "job", value }),
    h("b", {}, title),
    h("small", {}, when),
  );

function optionGroups(algorithms) {
  const textbook = algorithms.filter(({ name }) => !(name in JOBS));
  return [...new Set(textbook.map(({ kind }) => kind))].map((group) => {
    const options = textbook.filter(({ kind }) => kind === group);
    return h(
      "optgroup",
      { label: GROUPS[group] ?? group },
      options.map(({ name }) => h("option", {}, name)),
    );
  });
}
