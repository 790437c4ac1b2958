// What the tab's key allows, so that pages offer nothing that the server would refuse.

import { ask } from "./api.js";
import { storedKey } from "./key.js";

const KEY_NAMES = { read: "Read-only key", rounds: "Rounds key", all: "Key" };

/** `sessions` is a name, or a prefix followed by `*`. `access` is read, rounds, all or operator. */
export const grant = { sessions: "*", access: undefined };
let checkedKey;

/** Asks the server once for each key. The styles then hide what it may not do. */
export async function checkGrant() {
  const key = storedKey();
  if (key === checkedKey) return;
  Object.assign(grant, await (await ask("dashboard/access")).json());
  const { sessions, access } = grant;
  document.body.dataset.access = access;
  document.body.classList.toggle("one-session", prefix() === undefined);
  const badge = document.querySelector("#grant");
  badge.textContent = KEY_NAMES[access] + (sessions === "*" ? "" : ` for ${sessions}`);
  badge.hidden = sessions === "*" && access !== "read" && access !== "rounds";
  checkedKey = key;
}

const prefix = () => (grant.sessions.endsWith("*") ? grant.sessions.slice(0, -1) : undefined);

export const covers = (name) =>
  prefix() === undefined ? name === grant.sessions : name.startsWith(prefix());

/** The nearest name to this one that the key may give a new session. Empty means generated. */
export const ownName = (name) =>
  prefix() === undefined ? grant.sessions : name && (covers(name) ? name : prefix() + name);

export const sessionsInWords = () =>
  prefix() === undefined
    ? `the session ${grant.sessions}`
    : `sessions whose names begin with “${prefix()}”`;
