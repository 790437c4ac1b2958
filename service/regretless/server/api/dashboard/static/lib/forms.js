// Forms: fields that read themselves, faults shown beside their field, and confirmation.

import { button, h } from "./dom.js";
import { withKey } from "./key.js";

let fields = 0;

const UNASSISTED = { spellcheck: "false", autocapitalize: "none" };
export const textBox = (properties) => h("input", { ...UNASSISTED, ...properties });
export const linesBox = (properties) => h("textarea", { rows: 3, ...UNASSISTED, ...properties });
/** `options` are [value, label] pairs. */
export const menu = (options, properties = {}) =>
  h(
    "select",
    properties,
    options.map(([value, label]) => h("option", { value }, label)),
  );

/** A fault that belongs beside one field. */
class FieldError extends Error {
  constructor(message, show) {
    super(message);
    this.show = show;
  }
}

/**
 * A labelled control. `read()` gives what `parse` makes of its text, or undefined if it is empty.
 *
 * missing: what to say if it is empty, which makes it required.
 * beside: another control on the same line.
 */
export function field(label, control, { hint, parse = String, missing, beside } = {}) {
  const id = `field-${++fields}`;
  const problem = h("p.problem", { id: `${id}-problem`, role: "alert" });
  const element = h(
    "div.field",
    { oninput: clear },
    h("label", { for: id }, label),
    beside ? h("div.beside", {}, control, beside) : control,
    problem,
    hint && h("small", { id: `${id}-hint` }, hint),
  );
  control.id = id;
  control.ariaRequired = missing ? "true" : null;
  control.setAttribute("aria-describedby", `${id}-problem ${id}-hint`);

  function clear() {
    problem.textContent = "";
    control.ariaInvalid = null;
  }

  const fault = (message) =>
    new FieldError(message, () => {
      problem.textContent = message;
      control.ariaInvalid = "true";
      element.closest("details")?.setAttribute("open", "");
      control.focus({ preventScroll: true });
      element.scrollIntoView({ block: "center" });
    });

  function read() {
    clear();
    const text = control.value.trim();
    if (!text && missing) throw fault(missing);
    try {
      return text ? parse(text) : undefined;
    } catch (error) {
      throw fault(error.message);
    }
  }
  return { element, control, read, fault };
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
      await withKey(() => action(event.submitter));
    } catch (error) {
      if (error instanceof FieldError) return error.show();
      problem.textContent = inWords(error);
      problem.scrollIntoView({ block: "nearest" });
    } finally {
      element.ariaBusy = null;
    }
  });
  // A quick reply would otherwise let the second half of a double click count as a new press.
  element.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.type === "submit") event.preventDefault();
  });
  return element;
}

const inWords = (error) =>
  error.name === "ConnectionError"
    ? "No reply came. Send it again as it is: it will count only once."
    : error.message;

/** Asks before a change. The dialog stays open until `action` succeeds, and shows its faults. */
export function confirm({ title, body, verb, dismiss = "Cancel", danger, action }) {
  const close = () => dialog.close();
  const dialog = h(
    "dialog.card",
    { "aria-label": title, onclose: () => dialog.remove() },
    form(
      "stack",
      async () => {
        await action();
        close();
      },
      h("h2", {}, title),
      body,
      // Cancel comes first, so it has the focus wherever there is no field.
      h(
        "div.buttons",
        {},
        button(dismiss, close),
        h(danger ? "button.danger" : "button.primary", {}, verb),
      ),
    ),
  );
  // Once the change has been sent, closing would hide what came of it.
  dialog.addEventListener("cancel", (event) => {
    if (dialog.firstChild.ariaBusy) event.preventDefault();
  });
  document.body.append(dialog);
  dialog.showModal();
}
