// From a form's fields to a request, and from the server's refusal back to a field.

import { NAME_TAKEN } from "./settings.js";

/** Each field's value, at its path. */
export function requestOf(fields) {
  const request = {};
  for (const { path, read } of fields) {
    const value = read();
    if (value === undefined) continue;
    const [outer, inner] = path.split(".");
    request[outer] = inner ? { ...request[outer], [inner]: value } : value;
  }
  return request;
}

/** The refusal as a fault of the first field that it names, in the form's own words. */
export function besideItsField(error, fields) {
  if (error.code === "session_exists") return fields[0].fault(NAME_TAKEN);
  if (error.status !== 422 && error.status !== 413) return error;

  const mention = ({ path }) => new RegExp(`\\b(\\w+\\.)?${path.split(".").at(-1)}\\b`, "i");
  const place = (field) => error.message.search(mention(field));
  const [named] = fields.filter((field) => place(field) >= 0).sort((a, b) => place(a) - place(b));
  if (!named) return error;

  // A message that starts with a path is about that value: its size, or else its shape.
  const [, path, reason] = error.message.match(/^([\w.[\]]+)(?::| is missing) (.*)$/s) ?? [];
  const [, limit] = reason?.match(/^Input should be ((?:greater|less|a finite) .*?)\.?$/s) ?? [];
  if (limit) {
    const part = path === named.path ? "This" : path.replace(/^.*\.(?=[a-z])/, "");
    return named.fault(`${part} must be ${limit}.`);
  }
  if (path && named.example && /^(Input|Unable|List|Tuple)\b/.test(reason)) {
    return named.fault(`This does not have the right shape. Write it like ${named.example}.`);
  }
  let message = path === named.path && error.message[path.length] === ":" ? reason : error.message;
  message = message.replaceAll(/\b(params|features|feedback)\.(?=\w)/g, "");
  message = message.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
  return named.fault(named.example ? `${message} For example: ${named.example}.` : message);
}
