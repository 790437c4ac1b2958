// A classifier's recent precision and recall, its confusions, and a threshold to try.

import { unchangedCheck } from "../lib/api.js";
import { reportTrouble } from "../lib/connection.js";
import { button, card, fill, h } from "../lib/dom.js";
import { number, percent, plural, range } from "../lib/format.js";
import { confirm, field, textBox } from "../lib/forms.js";
import { parseNumber } from "../lib/parse.js";
import { cells, headRow, longTable, nameCell } from "../lib/table.js";

const MOST_IN_MATRIX = 12;
const [FEW_POSITIVES, ENOUGH_POSITIVES] = [50, 300];
const LONGEST_WINDOW = 10_000; // of a report
const Z = 1.96;

export function classesCard(session, changed) {
  const table = longTable("classes", "classes");
  const matrix = h("div.scrolls");
  const confusion = h("details", {}, h("summary", {}, "Confusion matrix"), matrix);
  const trial = thresholdTrial(session, changed, () => show(latest).catch(reportTrouble));
  const period = h("small");
  const confidence = confidenceTable();
  let latest;
  let asked = 0;

  async function show(view) {
    latest = view;
    const turn = ++asked;
    const reportAt = (threshold) => {
      const window = windowFor(view.report);
      const isKnown = threshold == null && window == null;
      return isKnown ? view.report : session.report({ threshold, window });
    };
    // Rounds may have been served at other thresholds, so they are judged at the one in use.
    const tried = trial.tried();
    const [inUse, other] = await Promise.all([
      reportAt(view.info.labels.length === 2 ? view.info.threshold : null),
      tried != null && reportAt(tried),
    ]);
    if (turn !== asked) return;
    const { recent } = other || inUse;
    const served = (i) => recent.confusion?.reduce((sum, row) => sum + row[i], 0);
    const classes = recent.classes.map((one, i) => ({ ...one, served: served(i) }));
    fill(period, recent.rounds > 0 && `last ${plural(recent.rounds, "round")}; 95% intervals`);
    table.show({
      head: ["Class", "Rounds", "Precision", "Recall"],
      items: classes.toSorted((a, b) => (recent.classes.length > 2) * (b.support - a.support)),
      name: ({ label }) => String(label),
      row: ({ label, support, served, precision, recall }) =>
        h(
          "tr",
          {},
          nameCell(label),
          cells(number(support), rate(precision, served), rate(recall, support)),
        ),
    });
    confusion.hidden = !recent.rounds || recent.classes.length > MOST_IN_MATRIX;
    if (!confusion.hidden) fill(matrix, confusionTable(recent));
    confidence.show(view.report);
    trial.show(view.info, recent, inUse.recent);
  }
  const details = h("div.more", {}, confidence.element, confusion);
  return {
    element: card("quality", "By class", period, table.element, trial.element, details),
    show,
  };
}

/** A longer window than the report's, if that holds too few rounds of the rarer of two classes. */
function windowFor({ recent, lifetime }) {
  if (recent.classes.length !== 2 || lifetime.rounds <= recent.rounds) return null;
  const rarer = Math.min(...lifetime.classes.map(({ support }) => support));
  const needed = Math.ceil((ENOUGH_POSITIVES * lifetime.rounds) / rarer);
  return needed > recent.rounds ? Math.min(needed, LONGEST_WINDOW) : null;
}

/** A share of `count` rounds, over its Wilson interval. */
function rate(share, count) {
  if (share == null || !count) return percent(share);
  const pull = Z ** 2 / count;
  const half = Math.sqrt(pull * share * (1 - share) + pull ** 2 / 4);
  const ends = [-half, half].map((side) => (share + pull / 2 + side) / (1 + pull));
  const interval = range(ends, (end) => Math.abs(Math.round(100 * end)));
  return [h("span", {}, percent(share)), h("small", {}, `${interval}%`)];
}

/** How much a cut-off on the top probability would leave to the model, and how well it would do. */
function confidenceTable() {
  const table = h("table.confidence");
  const element = h("details", {}, h("summary", {}, "Confidence"), table);
  const row = ({ cutoff, rounds, share, error_rate }) =>
    h(
      "tr",
      {},
      nameCell(percent(cutoff)),
      cells(number(rounds), percent(share), rate(error_rate, rounds)),
    );

  function show({ confidence }) {
    element.hidden = !confidence?.length;
    const head = headRow(["At least this sure", "Rounds", "Share", "Wrong"]);
    const rounds = plural(confidence?.[0]?.rounds, "round");
    const caption = h("caption", {}, `Of the last ${rounds}, those that a cut-off would keep`);
    // One that keeps the same rounds as the one before it says nothing new.
    const distinct = confidence?.filter((one, i) => one.rounds !== confidence[i - 1]?.rounds);
    fill(table, caption, head, h("tbody", {}, distinct?.map(row)));
  }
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
  let tried, inUse, applied;

  function tryTyped() {
    try {
      choose(typed.read());
    } catch (fault) {
      fault.show();
    }
  }

  function choose(threshold) {
    tried = threshold === inUse ? null : threshold;
    applied = null;
    typed.control.value = slider.value = tried ?? inUse;
    onTried();
  }

  function apply() {
    const threshold = tried;
    const checkUnchanged = unchangedCheck(session);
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
        await checkUnchanged();
        await session.configure({ threshold });
        [tried, applied] = [null, threshold];
        changed();
      },
    });
  }

  /** `recent` is at the threshold tried, and `present` at the one in use. */
  function show(info, recent, present) {
    element.hidden = info.labels.length !== 2 || recent.log_loss == null;
    if (element.hidden) tried = null;
    if (inUse !== (info.threshold ?? 0.5)) {
      inUse = info.threshold ?? 0.5;
      typed.control.value = slider.value = tried ?? inUse;
    }
    fill(positive, String(info.labels[1]));
    actions.hidden = tried == null;
    actions.firstChild.hidden = info.lag != null;
    if (element.hidden) return;
    const errors = `${percent(recent.error_rate)} errors, against ${percent(present.error_rate)}`;
    const { label, support } = recent.classes[1];
    const few = support < FEW_POSITIVES ? ", which is too few to choose a threshold by" : "";
    fill(
      outcome,
      tried == null && applied === inUse && h("b", {}, `The threshold ${inUse} is now in use. `),
      tried == null && info.threshold == null
        ? "Move it to see what another would have done."
        : `The table shows these rounds as if served at ${tried ?? inUse}`,
      tried != null ? `: ${errors}.` : info.threshold != null && ".",
      ` Recall rests on ${plural(support, "round")} of ${label}${few}.`,
    );
  }
  return { element, show, tried: () => tried };
}
