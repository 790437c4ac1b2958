// A classifier's recent precision and recall, its confusions, and a threshold to try.

import { reportTrouble } from "../lib/connection.js";
import { button, card, fill, h } from "../lib/dom.js";
import { number, percent } from "../lib/format.js";
import { confirm, field, textBox } from "../lib/forms.js";
import { parseNumber } from "../lib/parse.js";
import { cells, headRow, longTable, nameCell } from "../lib/table.js";

const MOST_IN_MATRIX = 12;

export function classesCard(session, changed) {
  const table = longTable("classes", "classes");
  const matrix = h("div.scrolls");
  const confusion = h("details", {}, h("summary", {}, "Confusion matrix"), matrix);
  const trial = thresholdTrial(session, changed, () => show(latest).catch(reportTrouble));
  let latest;
  let asked = 0;

  async function show(view) {
    latest = view;
    const turn = ++asked;
    const threshold = trial.tried();
    const { recent } = threshold == null ? view.report : await session.report({ threshold });
    if (turn !== asked) return;
    table.show({
      head: ["Class", "Rounds", "Precision", "Recall"],
      items: recent.classes.toSorted(
        (a, b) => (recent.classes.length > 2) * (b.support - a.support),
      ),
      name: ({ label }) => String(label),
      row: ({ label, support, precision, recall }) =>
        h("tr", {}, nameCell(label), cells(number(support), percent(precision), percent(recall))),
    });
    confusion.hidden = !recent.rounds || recent.classes.length > MOST_IN_MATRIX;
    if (!confusion.hidden) fill(matrix, confusionTable(recent));
    trial.show(view, recent);
  }
  const element = card("quality", "By class", null, table.element, trial.element, confusion);
  return { element, show };
}

function confusionTable({ classes, confusion }) {
  const row = ({ label, support }, i) => {
    const cell = (count, j) => {
      const colour = i === j ? "accent" : "negative";
      const strength = `${(45 * count) / (support || 1)}%`;
      const background = `color-mix(in srgb, var(--${colour}) ${strength}, transparent)`;
      return h("td", { style: { background } }, number(count));
    };
    return h("tr", {}, nameCell(label), confusion[i].map(cell));
  };
  const head = headRow(["True ↓ served →", ...classes.map(({ label }) => String(label) || " ")]);
  return h("table.confusion", {}, head, h("tbody", {}, classes.map(row)));
}

function thresholdTrial(session, changed, onTried) {
  const positive = h("bdi");
  const slider = h("input", {
    type: "range",
    min: 0,
    max: 1,
    step: 0.01,
    "aria-label": "Slide the threshold",
    oninput: () => (typed.control.value = slider.value),
    onchange: tryTyped,
  });
  const typed = field(["Threshold for ", positive], textBox({ onchange: tryTyped }), {
    beside: slider,
    parse: (text) => parseNumber(text, { minimum: 0, maximum: 1 }),
  });
  const outcome = h("small", { role: "status" });
  const actions = h(
    "div.buttons",
    {},
    button("Use this threshold", apply, ".small.primary.writes"),
    button("Back to the one in use", () => choose(null), ".small"),
  );
  const element = h("div.threshold", { hidden: true }, typed.element, outcome, actions);
  let tried, inUse;

  function tryTyped() {
    try {
      choose(typed.read());
    } catch (fault) {
      fault.show();
    }
  }

  function choose(threshold) {
    tried = threshold === inUse ? null : threshold;
    typed.control.value = slider.value = tried ?? inUse;
    onTried();
  }

  function apply() {
    const threshold = tried;
    confirm({
      title: `Use the threshold ${threshold}?`,
      body: h(
        "p",
        {},
        "From now on ",
        h("b", {}, positive.textContent),
        " is served from this probability up.",
      ),
      verb: "Use it",
      action: async () => {
        await session.configure({ threshold });
        tried = null;
        changed();
      },
    });
  }

  function show({ info, report }, recent) {
    element.hidden = info.labels.length !== 2 || recent.log_loss == null;
    if (element.hidden) tried = null;
    if (inUse !== (info.threshold ?? 0.5)) {
      inUse = info.threshold ?? 0.5;
      typed.control.value = slider.value = tried ?? inUse;
    }
    fill(positive, String(info.labels[1]));
    actions.hidden = tried == null;
    actions.firstChild.hidden = info.lag != null;
    const errors = `${percent(recent.error_rate)} errors, against ${percent(report.recent.error_rate)}`;
    fill(
      outcome,
      tried == null
        ? "Move it to see what another would have done."
        : `The table shows these rounds as if served at ${tried}: ${errors}.`,
    );
  }
  return { element, show, tried: () => tried };
}
