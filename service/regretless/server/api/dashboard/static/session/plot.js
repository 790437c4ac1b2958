// A line chart over a session's rounds. Chart.js draws on a canvas, where text is only ever text.

import { fill, h, themeColour } from "../lib/dom.js";
import { number, short } from "../lib/format.js";

// A symmetric logarithm, which unlike a plain one has room for zero and for negative regret.
const symlog = (value) => Math.sign(value) * Math.log10(1 + Math.abs(value));
const fromSymlog = (height) => Math.round(Math.sign(height) * (10 ** Math.abs(height) - 1));

/**
 * `draw(lines, rounds, options)` takes lines of {label, data, tone, dashed?, fill?, marks?}. One
 * with a `name` is called so in tooltips, and is in the legend only if it also has a label.
 */
export function linePlot() {
  const canvas = h("canvas", { role: "img" });
  const empty = h("p.nothing", { hidden: true }, "No rounds yet");
  const legend = h("ul.legend");
  let chart;

  function draw(lines, rounds, options) {
    canvas.ariaLabel = options.summary;
    empty.hidden = rounds > 0;
    const labelled = lines.filter(({ label }) => label && rounds > 0);
    fill(
      legend,
      labelled.map(({ label, tone }) => h("li", { "data-line": tone }, label)),
    );
    chart ??= new Chart(canvas, {
      type: "line",
      options: { animation: false, maintainAspectRatio: false },
    });
    chart.data.datasets = lines.map((line) => dataset(line, options.logarithmic));
    chart.options = chartOptions(rounds, options);
    chart.update();
  }
  return {
    elements: [legend, h("div.plot", {}, canvas, empty)],
    draw,
    close: () => chart?.destroy(),
  };
}

const COLOURS = { band: "second", alarm: "danger", baseline: "muted" };

function dataset({ label, name, data, tone, dashed, marks, fill = false }, logarithmic) {
  const colour = themeColour(COLOURS[tone] ?? tone);
  const height = (y) => (logarithmic && y != null ? symlog(y) : y);
  return {
    label: name ?? label,
    data: data.map(({ x, y }) => ({ x, y: height(y), exact: y })),
    fill,
    marks,
    clip: 6,
    order: marks ? 0 : 1,
    showLine: !marks,
    borderColor: colour,
    backgroundColor: `${colour}22`,
    borderWidth: tone === "band" ? 0 : 2,
    borderDash: dashed ? [6, 5] : [],
    borderJoinStyle: "round",
    pointBackgroundColor: colour,
    pointRadius: marks ? 4 : data.length < 3 && tone !== "band" && !dashed ? 3 : 0,
    pointHoverRadius: 4,
  };
}

function chartOptions(rounds, { start = 0, logarithmic, counts, format }) {
  const [muted, line] = ["muted", "line"].map(themeColour);
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12 };
  const ticks = { color: muted, font, maxTicksLimit: 6, maxRotation: 0 };
  return {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "nearest", axis: "x", intersect: false },
    layout: { padding: { right: 6 } },
    scales: {
      x: {
        type: "linear",
        display: rounds > 0,
        min: start,
        max: rounds,
        title: { display: true, text: "Round", color: muted, font, padding: 0 },
        ticks: { ...ticks, precision: 0, includeBounds: false, callback: (value) => short(value) },
        grid: { display: false },
        border: { color: line },
      },
      y: {
        display: rounds > 0,
        beginAtZero: true,
        afterBuildTicks: logarithmic ? tickAtPowersOfTen : undefined,
        ticks: {
          ...ticks,
          precision: counts ? 0 : undefined,
          callback: (value) => (format ?? short)(logarithmic ? fromSymlog(value) : value),
        },
        grid: { color: line, tickLength: 6, tickColor: "transparent" },
        border: { display: false },
      },
    },
    plugins: {
      legend: { display: false },
      tooltip: {
        displayColors: false,
        filter: (item) => item.raw.exact != null,
        callbacks: {
          title: ([item]) => item && `Round ${number(item.raw.x)}`,
          label: ({ dataset, raw }) =>
            dataset.marks ? dataset.label : `${dataset.label}: ${(format ?? number)(raw.exact)}`,
        },
      },
    },
  };
}

function tickAtPowersOfTen(axis) {
  const count = Math.ceil(Math.max(axis.max, -axis.min)) + 1;
  const step = Math.ceil((axis.max - axis.min) / 6);
  const powers = Array.from({ length: count }, (_, i) => 10 ** (i * step));
  const values = [...powers.map((power) => -power).reverse(), 0, ...powers];
  axis.ticks = values
    .map((value) => ({ value: symlog(value) }))
    .filter(({ value }) => axis.min <= value && value <= axis.max);
}
