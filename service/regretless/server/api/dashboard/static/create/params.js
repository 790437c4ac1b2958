// Fields for an algorithm's params, made from their JSON schema.

import { h } from "../lib/dom.js";
import { field, menu, textBox } from "../lib/forms.js";
import { parseJson, parseNumber } from "../lib/parse.js";

// For the params whose shape their description does not show.
const SHAPES = {
  hypotheses: "[[0, 0, 1], [0, 1, 1]]",
  domain: '{"type": "ball", "radius": 2}',
  reward_range: "[0, 100]",
  means: "[0.2, 0.5, 0.3]",
};

export const paramFields = (schema) =>
  Object.keys(schema.properties ?? {}).map((key) => ({
    ...paramField(key, schema.properties[key], schema.required?.includes(key)),
    path: `params.${key}`,
    example: SHAPES[key],
  }));

/** A menu for a choice, a box for a number, and JSON for anything else. */
function paramField(key, property, required) {
  const forms = (property.anyOf ?? [property]).filter((option) => option.type !== "null");
  const shape = forms.length === 1 ? forms[0] : {};
  const choices = shape.enum ?? (shape.type === "boolean" ? [true, false] : null);
  const label = [h("code", {}, key), required && " (required)"];
  const common = { hint: property.description, missing: required && "This algorithm needs it." };

  if (choices) {
    const control = menu(choices.map((choice) => [String(choice), String(choice)]));
    control.value = String(property.default);
    const parse = (text) => choices.find((choice) => String(choice) === text);
    return field(label, control, { ...common, parse });
  }
  if (shape.type === "number" || shape.type === "integer") {
    const parse = (text) => parseNumber(text, shape);
    return field(label, textBox({ placeholder: property.default }), { ...common, parse });
  }
  const example = SHAPES[key] ?? (forms[0].items?.anyOf ? "[[1, 0], [0, 1]]" : "[1, -0.5]");
  // A default that spans every number the service takes stands for "none".
  const given = JSON.stringify(property.default ?? null);
  const placeholder = /^null$|1e\+30/.test(given) ? `e.g. ${example}` : given;
  const parse = (text) => parseJson(text, example);
  return field(label, textBox({ placeholder }), { ...common, parse });
}
