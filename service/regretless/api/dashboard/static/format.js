// Numbers and counters as words, and what people type as values.

import { h } from "./dom.js";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size >= 1e10 || size < 1e-4) return value.toExponential(1).replace("-", "−");
  return (size >= 100 ? whole : precise).format(value).replace("-", "−");
}

export const short = (value) =>
  Math.abs(value) >= 1e3 && Math.abs(value) < 1e15
    ? compact.format(value).replace("-", "−")
    : number(value);
export const percent = (share) => `${precise.format(100 * share)}%`;
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sessionLink = (name) => `#/sessions/${encodeURIComponent(name)}`;

const REGRET_NAMES = { upper_bound: "Regret (at most)", estimate: "Estimated regret" };

/** What to call a counter's key. Regret is never called plain "Regret" unless it is exact. */
export function quantityName(key, counter) {
  if (key === "regret") return REGRET_NAMES[counter.regret_kind] ?? "Regret";
  return key === "model_errors" ? "Model errors" : "Mistakes";
}

export const BOUND_MEANINGS = {
  proved: "checked on this stream",
  conditional: "rests on a declaration",
  expected: "holds on average; a run may exceed it",
  violated: "the stream refuted its assumption",
};

export function statusBadge(counter) {
  const status = counter.bound_status;
  return h(
    "span.badge",
    { "data-status": status, title: BOUND_MEANINGS[status] },
    status ?? "no bound",
  );
}

/** JSON, or a list written without its brackets. */
export function parseValue(text, what) {
  for (const candidate of [text, `[${text}]`]) {
    try {
      return JSON.parse(candidate);
    } catch {
      continue;
    }
  }
  throw new Error(`${what} must be JSON, such as [1, 2.5] or {"colour": "red"}.`);
}

/** A label or an arm: an integer or a boolean if it reads as one, and otherwise text. */
export function parseName(text) {
  return /^(0|-?[1-9]\d{0,14}|true|false|"[^"\\]*")$/.test(text) ? JSON.parse(text) : text;
}
