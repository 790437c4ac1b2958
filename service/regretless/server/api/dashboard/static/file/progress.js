// How far each file has been learned. The browser keeps that, so that it outlasts the tab.

const keyOf = ({ name, created_at }) => `regretless.file.${name}.${created_at}`;

/** `{file: {name, size}, query, notes, rows, digest, sent, total}`, if the session was made from a file. */
export const progressOf = (info) => JSON.parse(localStorage.getItem(keyOf(info)));
export const saveProgress = (info, progress) =>
  localStorage.setItem(keyOf(info), JSON.stringify(progress));
export const forgetProgress = (info) => localStorage.removeItem(keyOf(info));

export function isUnfinished(info) {
  const progress = progressOf(info);
  return progress != null && progress.sent < progress.total;
}
