// The form for a new session, built from the server's catalogue of algorithms.

import { client, withKey } from "./api.js";
import { field, fill, form, h } from "./dom.js";
import { parseName, parseValue, sessionLink } from "./format.js";

const GROUPS = {
  classifier: "Classifiers",
  regressor: "Regressors",
  optimiser: "Optimisers",
  bandit: "Bandits",
};

export function createPage() {
  const holder = h("div");
  const heading = h(
    "div.heading",
    {},
    h("a.back", { href: "#/" }, "Sessions"),
    h("h1", {}, "New session"),
  );

  async function refresh() {
    holder.replaceChildren(sessionForm(await client.algorithms()));
    return false;
  }
  return { title: "New session", element: h("div.narrow", {}, heading, holder), refresh };
}

function sessionForm(algorithms) {
  const name = h("input", { maxlength: 128, autocapitalize: "none", spellcheck: "false" });
  const choice = h("select", { onchange: choose }, optionGroups(algorithms));
  const promise = h("p.promise");
  const details = h("div.fields");
  const labels = h("input", { placeholder: "ham, spam" });
  const arms = h("input", { required: true, placeholder: "red, green, blue" });
  const dimension = h("input", { type: "number", min: 1 });
  const seed = h("input", { type: "number", min: 0 });
  let params = [];

  function choose() {
    const {
      kind,
      guarantee,
      params: schema,
    } = algorithms.find((algorithm) => algorithm.name === choice.value);
    params = Object.keys(schema.properties ?? {}).map((key) => paramControl(key, schema));
    fill(promise, guarantee);
    const fields = [
      kind === "classifier" &&
        field("Labels", labels, "Optional. With two, the negative one goes first."),
      kind === "bandit" && field("Arms", arms, "Names with commas between, or how many."),
      field("Dimension", dimension, "How many features, if they come as a list."),
      kind === "bandit" && field("Seed", seed, "Drawn for you if left empty."),
      ...params.map((param) => param.element),
    ];
    details.replaceChildren(...fields.filter(Boolean));
  }

  async function create() {
    const given = (input, parse) =>
      input.isConnected && input.value.trim() ? parse(input.value.trim()) : undefined;
    const fields = {
      name: given(name, String),
      algorithm: choice.value,
      params: Object.fromEntries(params.map(({ key, input, parse }) => [key, given(input, parse)])),
      labels: given(labels, parseNames),
      arms: given(arms, (text) => (/^\d+$/.test(text) ? Number(text) : parseNames(text))),
      features: given(dimension, (text) => ({ dimension: Number(text) })),
      seed: given(seed, Number),
    };
    location.hash = sessionLink((await withKey(() => client.createSession(fields))).name);
  }

  if (algorithms.some((algorithm) => algorithm.name === "logistic")) choice.value = "logistic";
  choose();
  return form(
    "card.stack",
    create,
    h(
      "div.fields",
      {},
      field("Name", name, "Generated if left empty."),
      field("Algorithm", choice),
    ),
    promise,
    details,
    h("button.primary", {}, "Create session"),
  );
}

function optionGroups(algorithms) {
  return [...new Set(algorithms.map((algorithm) => algorithm.kind))].map((kind) => {
    const options = algorithms
      .filter((algorithm) => algorithm.kind === kind)
      .map(({ name }) => h("option", {}, name));
    return h("optgroup", { label: GROUPS[kind] ?? kind }, options);
  });
}

function parseNames(text) {
  if (text.startsWith("[")) return parseValue(text, "A list in brackets");
  return text
    .split(",")
    .map((name) => name.trim())
    .filter(Boolean)
    .map(parseName);
}

/** A menu for a choice, a number box for a number, and JSON for anything else. */
function paramControl(key, schema) {
  const property = schema.properties[key];
  const forms = (property.anyOf ?? [property]).filter((option) => option.type !== "null");
  const shape = forms.length === 1 ? forms[0] : {};
  const required = schema.required?.includes(key);
  const options = shape.enum ?? (shape.type === "boolean" ? [true, false] : null);
  let input;
  let parse = (text) => parseValue(text, key);
  if (options) {
    const option = (value) =>
      h(
        "option",
        { value: JSON.stringify(value), selected: value === property.default },
        String(value),
      );
    input = h("select", { required }, property.default == null && h("option"), options.map(option));
  } else if (shape.type === "number" || shape.type === "integer") {
    input = h("input", {
      type: "number",
      step: shape.type === "number" ? "any" : 1,
      required,
      placeholder: property.default,
    });
    parse = Number;
  } else {
    const placeholder = JSON.stringify(property.default ?? property.examples?.[0]) ?? "JSON";
    input = h("input", { required, placeholder, spellcheck: "false", autocapitalize: "none" });
  }
  return {
    key,
    input,
    parse,
    element: field([h("code", {}, key), required && " (required)"], input, property.description),
  };
}
