// Events, which are objects that may hold objects.

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Each value in an event that is not itself an object, with the path to it. */
export const leaves = (object, above = []) =>
  Object.entries(object).flatMap(([key, value]) =>
    isObject(value) ? leaves(value, [...above, key]) : [[[...above, key], value]],
  );
