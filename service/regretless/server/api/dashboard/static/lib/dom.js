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
  if (!same) parent.replaceChildren(...next.childNodes);
}

/** Makes these the children. Those that are already in place stay, and keep the focus. */
export function put(parent, ...children) {
  const wanted = present(children);
  const kept = new Set(wanted);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  wanted.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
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

/** Whether a mouse is over an element, whose rows should then not move away from under it. */
export const pointedAt = (element) =>
  matchMedia("(hover: hover)").matches && element.matches(":hover");

export const themeColour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
