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

/** Replaces the children only if they changed, which keeps a selection through a refresh. */
export function fill(parent, ...children) {
  const next = h("div", {}, ...children);
  const old = [...parent.childNodes];
  const same =
    old.length === next.childNodes.length &&
    old.every((node, i) => node.isEqualNode(next.childNodes[i]));
  if (!same) parent.replaceChildren(...next.childNodes);
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

let hints = 0;

export function field(label, control, hint) {
  const id = `hint-${++hints}`;
  if (hint) control.setAttribute("aria-describedby", id);
  return h(
    "div.field",
    {},
    h("label", {}, h("span", {}, label), control),
    hint && h("small", { id }, hint),
  );
}

export function card(className, title, controls, ...body) {
  return h(`section.card.${className}`, {}, h("header", {}, h("h2", {}, title), controls), body);
}

export function toggle(label, onchange) {
  const box = h("input", { type: "checkbox", onchange });
  return { box, element: h("label.toggle", {}, box, label) };
}

/** A form that runs one `action(submitter)` at a time, and shows what that throws. */
export function form(className, action, ...children) {
  const problem = h("p.problem", { role: "alert" });
  const element = h(`form.${className}`, { autocomplete: "off" }, children, problem);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    problem.textContent = "";
    try {
      await action(event.submitter);
    } catch (error) {
      problem.textContent = error.message;
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}
