// Pages are built from nodes, never from HTML strings, so that users' text stays text.

/** An element: `h("a.button", {href}, "text")`. Children that are null or false are left out. */
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(properties)) {
    if (value == null || value === false) continue;
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/**
 * Replaces the children only if they look different, which keeps a selection through a refresh.
 * It is for new nodes: one that is used again belongs in `put`.
 */
export function fill(parent, ...children) {
  const next = h("div", {}, ...children);
  const old = [...parent.childNodes];
  const same =
    old.length === next.childNodes.length &&
    old.every((node, i) => node.isEqualNode(next.childNodes[i]));
  if (!same) keepingFocus(parent, () => parent.replaceChildren(...next.childNodes));
}

/** Makes these the children. Those that are already in place stay. */
export function put(parent, ...children) {
  const wanted = present(children);
  const kept = new Set(wanted);
  keepingFocus(parent, () => {
    for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
    wanted.forEach((node, i) => {
      if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
    });
  });
}

/** Moving or replacing an element drops the focus. It goes back to it, or to its like. */
function keepingFocus(parent, change) {
  const focused = document.activeElement;
  const within = parent !== focused && parent.contains(focused);
  change();
  if (!within || document.activeElement === focused) return;
  const identity = (element) => element.dataset.key ?? element.textContent;
  const isLike = (element) => identity(element) && identity(element) === identity(focused);
  const heir = focused.isConnected
    ? focused
    : [...parent.querySelectorAll(focused.tagName)].find(isLike);
  heir?.focus({ preventScroll: true });
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

export function card(className, title, controls, ...body) {
  return h(`section.card.${className}`, {}, h("header", {}, h("h2", {}, title), controls), body);
}

/** A page's title, under a link back to the list. */
export function heading(title, ...more) {
  return h("div.heading", {}, h("a.back", { href: "#/" }, "Sessions"), h("h1", {}, title), more);
}

export const notice = (title, ...body) => h("section.card.notice", {}, h("h2", {}, title), body);

/** `tone` is good, fair, poor or none. */
export const badge = (text, tone, title) => h("span.badge", { "data-tone": tone, title }, text);

export const button = (label, onclick, className = "") =>
  h(`button${className}`, { type: "button", onclick }, label);

export function toggle(label, onchange) {
  const box = h("input", { type: "checkbox", onchange });
  return { box, element: h("label.toggle", {}, box, label) };
}

/** Whether the mouse or the keyboard is in an element, whose rows should then not move. */
export const inUse = (element) =>
  (matchMedia("(hover: hover)").matches && element.matches(":hover")) ||
  element.querySelector(":focus-visible") != null;

export const themeColour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
