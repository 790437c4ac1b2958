// The line that says what came of a round.

import { fill, h } from "../lib/dom.js";
import { precise } from "../lib/format.js";

const SHOWN_NUMBERS = 8;

export function outcomeLine() {
  const element = h("div.outcome", { role: "status" });
  const say = (words, warnings = []) =>
    fill(
      element,
      h("p", {}, words),
      warnings.map((warning) => h("p.warning", {}, warning)),
    );
  return { element, say };
}

/** Text, a number or a point, in bold. */
export function shown(value) {
  if (typeof value === "string") return h("b", {}, h("bdi", {}, value));
  if (!Array.isArray(value)) return h("b", {}, precise(value));
  const rest = value.length > SHOWN_NUMBERS ? ", …" : "";
  return h("b", {}, `[${value.slice(0, SHOWN_NUMBERS).map(precise).join(", ")}${rest}]`);
}
