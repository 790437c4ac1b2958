// What people type, as values. Text that could mean two things is met with a question.

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const QUOTED = /^"(.*)"$/;
const LARGEST = 1e30; // that the service takes

/** The limits are named as in JSON Schema. */
export function parseNumber(text, limits = {}) {
  const plain = text.replace("−", "-");
  if (!NUMBER.test(plain)) {
    throw new Error(
      /^[+-]?[\d.]*[,\s][\d.,\s]+$/.test(plain)
        ? "Write decimals with a point, and no separators: 0.01, or 1000."
        : "This must be a number, such as 2.5.",
    );
  }
  const value = Number(plain);
  const fault = faultOf(value, limits);
  if (fault) throw new Error(`This must be ${fault}.`);
  return value;
}

function faultOf(value, limits) {
  const { type, minimum = -LARGEST, maximum = LARGEST } = limits;
  const { exclusiveMinimum: above, exclusiveMaximum: under } = limits;
  if (type === "integer" && !Number.isInteger(value)) return "a whole number";
  // A browser would silently round a larger one.
  if (type === "integer" && !Number.isSafeInteger(value)) return "of 15 digits at most";
  if (value <= above) return `above ${above}`;
  // The service's smallest positive number stands for "above 0".
  if (value < minimum) return minimum > 0 && minimum < 1e-20 ? "above 0" : `at least ${minimum}`;
  if (value >= under) return `under ${under}`;
  return value > maximum && `at most ${maximum}`;
}

export function parseJson(text, example) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`This must be JSON, such as ${example}.`);
  }
}

export const unquoted = (text) => text.replace(QUOTED, "$1");

/** A label or an arm: an integer or a boolean if it reads as one, and otherwise text. */
export const parseName = (text) =>
  /^(0|-?[1-9]\d{0,14}|true|false)$/.test(text) ? JSON.parse(text) : unquoted(text);

export const linesOf = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

/** Names, one to a line. They may hold spaces and commas, so a lone line of those is in doubt. */
export function parseList(text, parse = unquoted) {
  const lines = linesOf(text);
  const [first] = lines;
  if (lines.length === 1 && /[\s,;]/.test(first) && !/^"[^"]*"$/.test(first)) {
    throw new Error(
      "Is this one name or several? Put each on a line of its own, or a single one in double quotes.",
    );
  }
  return lines.map(parse);
}

/** A list of numbers, with or without brackets. In "1,5" the comma may be a decimal mark, so it needs a space. */
export function parseVector(text) {
  if (/^[[{]/.test(text)) return parseJson(text, "[1, 2.5]");
  if (/,\S/.test(text)) {
    throw new Error("Put a space after each comma, and write decimals with a point: 1, 2.5.");
  }
  return text.split(/,?\s+/).map((part) => parseNumber(part));
}
