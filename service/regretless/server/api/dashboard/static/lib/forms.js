// Forms: fields that read themselves, faults shown beside their field, and confirmation.

import { button, fill, h } from "./dom.js";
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

  const fault = (message, ...answers) =>
    new FieldError(message, () => {
      fill(problem, message, answers.length > 0 && h("span.buttons", {}, answers));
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
      throw error instanceof FieldError ? error : fault(error.message);
    }
  }
  return { element, control, read, fault, clear };
}

export const elementsOf = (fields) => fields.map(({ element }) => element);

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

function inWords(error) {
  if (error.name === "ConnectionError") {
    return "No reply came. Send it again as it is: it will count only once.";
  }
  return error.status === 412
    ? "Nothing was changed: the session's model has been replaced since this was shown, so it " +
        "may no longer be what you chose. Close this, and look again."
    : error.message;
}

/**
 * Asks before a change. The dialog stays open until `action` succeeds, and shows its faults.
 *
 * working: what to say beside the progress bar.
 * onClose: called however it ends.
 */
export function confirm({
  title,
  body,
  verb,
  dismiss = "Cancel",
  danger,
  working = "Working",
  action,
  onClose,
}) {
  const close = () => dialog.close();
  const cancel = button(dismiss, close);
  const elapsed = h("small", { role: "status" });
  const progress = h(
    "div.working",
    { hidden: true },
    h("progress", { "aria-label": working }),
    elapsed,
  );

  // A change that has been sent cannot be called back, so the dialog cannot be closed meanwhile.
  function setBusy(busy) {
    cancel.disabled = busy;
    progress.hidden = !busy;
    dialog.setAttribute("closedby", busy ? "none" : "closerequest");
  }

  async function run() {
    const started = Date.now();
    const tick = () => fill(elapsed, `${working}… ${Math.round((Date.now() - started) / 1000)} s`);
    const timer = setInterval(tick, 1000);
    tick();
    setBusy(true);
    try {
      await action();
      close();
    } finally {
      clearInterval(timer);
      setBusy(false);
    }
  }

  // Cancel comes first, so it has the focus wherever there is no field.
  const buttons = [cancel, h(danger ? "button.danger" : "button.primary", {}, verb)];
  const dialog = h(
    "dialog.card",
    { "aria-label": title },
    form("stack", run, h("h2", {}, title), body, progress, h("div.buttons", {}, buttons)),
  );
  const stayIfBusy = (event) => cancel.disabled && event.preventDefault();
  dialog.addEventListener("cancel", stayIfBusy);
  dialog.addEventListener("keydown", (event) => event.key === "Escape" && stayIfBusy(event));
  dialog.addEventListener("close", () => {
    dialog.remove();
    onClose?.();
  });
  document.body.append(dialog);
  dialog.showModal();
}
