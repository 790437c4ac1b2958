// Numbers, times and counters as words.

const english = (options) => new Intl.NumberFormat("en", options).format;
const atLeast = (digits) =>
  english({
    maximumSignificantDigits: digits,
    maximumFractionDigits: 2,
    roundingPriority: "morePrecision",
  });
const [brief, full] = [atLeast(3), atLeast(6)];
const threeDigits = english({ maximumSignificantDigits: 3 });
const compact = english({ notation: "compact", maximumSignificantDigits: 4 });
const minus = (text) => text.replaceAll("-", "−");

function written(value, format, digits) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size === 0) return "0";
  return minus(size >= 1e15 || size < 1e-4 ? value.toExponential(digits - 1) : format(value));
}

/** A statistic: three significant digits, or two decimals if that says more. */
export const number = (value) => written(value, brief, 3);
/** A prediction, which people compare with a target: six significant digits. */
export const precise = (value) => written(value, full, 6);
/** For a chart's axis. */
export const short = (value) =>
  Math.abs(value) >= 1e3 && Math.abs(value) < 1e15 ? minus(compact(value)) : precise(value);
export const signed = (value) => (value > 0 ? "+" : "") + number(value);

/** Only all is 100%, and only none is 0%. */
export function percent(share) {
  if (share == null) return "–";
  if (share > 0.999 && share < 1) return ">99.9%";
  if (share > 0 && share < 1e-4) return "<0.01%";
  return minus(`${threeDigits(100 * share)}%`);
}

export const range = ([low, high], format = number) =>
  `${low == null ? "−∞" : format(low)} to ${high == null ? "∞" : format(high)}`;
export const plural = (count, noun, nouns = `${noun}s`) =>
  `${number(count)} ${count === 1 ? noun : nouns}`;
/** It ends between words if it can, since half a number reads as another number. */
export const clipped = (text, most) =>
  text.length > most ? `${text.slice(0, most).replace(/ \S{0,24}$/, " ")}…` : text;
export const sessionLink = (name) => `#/sessions/${encodeURIComponent(name)}`;

/** A value that was sent, with long decimals rounded, and spaces at which a list may wrap. */
export function valueInBrief(value) {
  if (Array.isArray(value)) return `[${value.slice(0, 100).map(valueInBrief).join(", ")}]`;
  if (typeof value === "object") return JSON.stringify(value);
  if (typeof value !== "number" || Number.isInteger(value)) return String(value);
  const rounded = Math.abs(value) < 1e4 ? value.toPrecision(6) : value.toFixed(2);
  return String(String(value).length > 12 ? Number(rounded) : value);
}

export const UNITS = { day: 86_400, hour: 3_600, minute: 60, second: 1 };
const relative = new Intl.RelativeTimeFormat("en");

/** "3 minutes ago" or "in 2 days". */
export function fromNow(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  if (Math.abs(seconds) < 5) return "just now";
  const unit = Object.keys(UNITS).find((name) => Math.abs(seconds) >= UNITS[name]);
  return relative.format(Math.round(seconds / UNITS[unit]), unit);
}

export const moment = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

const REGRET_NAMES = { upper_bound: "Regret (at most)", estimate: "Estimated regret" };

/** What to call a counter's key. Regret is never called plain "Regret" unless it is exact. */
export function quantityName(key, counter) {
  if (key === "regret") return REGRET_NAMES[counter.regret_kind] ?? "Regret";
  return key === "model_errors" ? "Model errors" : "Mistakes";
}
