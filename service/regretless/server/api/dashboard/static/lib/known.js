// A box for a label or a category. It offers the known values, and asks before it takes another.

import { button, fill, h } from "./dom.js";
import { field, textBox } from "./forms.js";

const MOST_OFFERED = 1000;
const MOST_NAMED = 8;
let lists = 0;

/** The same for texts that differ only in case, accents, spacing or punctuation. */
const likeness = (value) =>
  String(value)
    .normalize("NFKD")
    .toLowerCase()
    .replaceAll(/[\p{M}\p{P}\s]/gu, "");

/**
 * known: gives `{values, partial, closed}`. `partial` says that more are known than are listed, and
 *   `closed` that no other is taken.
 * noun, effect: what a value is called, and what a new one does.
 */
export function knownField(
  label,
  known,
  { noun, effect, placeholder, parse = String, ...options },
) {
  const offered = h("datalist", { id: `known-${++lists}` });
  const control = textBox({ list: offered.id, placeholder, onfocus: offer });
  const made = field(label, control, { ...options, parse: parseKnown });
  let meant;

  function offer() {
    const values = known().values.slice(0, MOST_OFFERED);
    fill(
      offered,
      values.map((value) => h("option", { value: String(value) })),
    );
  }

  const answer = (words, text) =>
    button(
      words,
      () => {
        const { form } = control;
        control.value = meant = text;
        made.clear();
        control.focus();
        form.requestSubmit();
      },
      ".small",
    );

  function parseKnown(text) {
    const { values, partial, closed } = known();
    const same = values.find((value) => String(value) === text);
    if (same !== undefined) return same;
    const alike = values.filter((value) => likeness(value) === likeness(text));
    const inDoubt = closed || alike.length > 0 || (values.length > 1 && !partial);
    if (text === meant || !inDoubt || values.includes(parse(text))) return parse(text);

    const offers = (alike.length ? alike : values).slice(0, MOST_NAMED).map(String);
    throw made.fault(
      closed
        ? `“${text}” is not one of this session's ${noun}s. Which did you mean?`
        : `“${text}” is a new ${noun}, ${effect}. Which did you mean?`,
      ...offers.map((value) => answer(`Use ${value}`, value)),
      ...(closed ? [] : [answer(`Keep ${text}`, text)]),
    );
  }

  made.element.append(offered);
  return made;
}
