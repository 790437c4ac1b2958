// The two line charts of a session. Chart.js draws on a canvas, where text is only ever text.

import { card, fill, h, toggle } from "./dom.js";
import { number, percent, plural, quantityName, short } from "./format.js";
import { againstBound, recent } from "./series.js";

const DWARFED = 30;
const RECENT_NAMES = {
  mistakes: "error rate",
  reward: "mean reward",
  loss: "mean loss",
  regret: "regret a round",
};

export const themeColour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export function boundChart() {
  const title = h("span");
  const legend = h("ul.legend");
  const plot = linePlot();
  let chosenByUser = false;
  let latest;
  const log = toggle("Log scale", () => {
    chosenByUser = true;
    show(...latest);
  });

  function show(points, counter) {
    latest = [points, counter];
    const { key, value, bound, low, high } = againstBound(points, counter);
    const name = quantityName(key, counter);
    const lines = [{ label: name, data: value, tone: "accent" }];
    if (hasValues(bound)) {
      const tone = counter.bound_status === "violated" ? "danger" : "bound";
      lines.push({
        label: `Bound (${counter.bound_status ?? "since dropped"})`,
        data: bound,
        tone,
        dashed: true,
      });
    }
    if (hasValues(low)) {
      lines.push({ label: "95% interval", data: high, tone: "band", fill: "+1", end: "High end" });
      lines.push({ data: low, tone: "band", end: "Low end" });
    }
    if (!chosenByUser) log.box.checked = counter[key] > 0 && counter.bound > DWARFED * counter[key];

    fill(title, hasValues(bound) ? `${name} against the bound` : name);
    fill(
      legend,
      lines.map((line) => line.label && h("li", { "data-tone": line.tone }, line.label)),
    );
    const limit = counter.bound == null ? "" : `, bound ${number(counter.bound)}`;
    plot.draw(lines, counter.rounds, {
      logarithmic: log.box.checked,
      counts: key !== "regret",
      summary: `${name} by round: now ${number(counter[key])}${limit}`,
    });
  }
  return {
    element: card("bound-chart", title, log.element, legend, plot.element),
    show,
    close: plot.close,
  };
}

export function recentChart() {
  const title = h("span");
  const note = h("small");
  const plot = linePlot();

  function show(points, counter) {
    const { key, window, value } = recent(points, counter);
    const format = key === "mistakes" ? percent : number;
    const label = `Recent ${RECENT_NAMES[key]}`;
    fill(title, label);
    fill(
      note,
      counter.rounds > 0 && `over about ${plural(Math.min(window, counter.rounds), "round")}`,
    );
    plot.draw([{ label, data: value, tone: "second", fill: "origin" }], counter.rounds, {
      format,
      summary: `${label} by round: now ${value.length ? format(value.at(-1).y) : "unknown"}`,
    });
  }
  return { element: card("recent-chart", title, note, plot.element), show, close: plot.close };
}

const hasValues = (line) => line.some((point) => point.y != null);

function linePlot() {
  const canvas = h("canvas", { role: "img" });
  const empty = h("p.nothing", { hidden: true }, "No rounds yet");
  let chart;

  function draw(lines, rounds, options) {
    const floor = options.logarithmic ? logFloor(lines) : -Infinity;
    const datasets = lines.map((line) => dataset(line, floor));
    canvas.ariaLabel = options.summary;
    empty.hidden = rounds > 0;
    chart ??= new Chart(canvas, {
      type: "line",
      options: { animation: false, maintainAspectRatio: false },
    });
    chart.data.datasets = datasets;
    chart.options = chartOptions(rounds, floor, options);
    chart.update();
  }
  return { element: h("div.plot", {}, canvas, empty), draw, close: () => chart?.destroy() };
}

/** A logarithmic axis has no zero: what is lower rests here, and its tooltip tells the truth. */
function logFloor(lines) {
  const positive = lines.flatMap(({ data }) => data.map(({ y }) => y)).filter((y) => y > 0);
  return 10 ** Math.floor(Math.log10(Math.min(1, ...positive)));
}

function dataset({ label, end, data, tone, dashed, fill = false }, floor) {
  const colour = themeColour(tone === "band" ? "accent" : tone);
  return {
    label: end ?? label,
    data: data.map(({ x, y }) => ({ x, y: y == null ? null : Math.max(y, floor), exact: y })),
    fill,
    clip: 6,
    borderColor: colour,
    backgroundColor: `${colour}22`,
    borderWidth: tone === "band" ? 0 : 2,
    borderDash: dashed ? [6, 5] : [],
    borderJoinStyle: "round",
    pointBackgroundColor: colour,
    pointRadius: data.length < 3 && tone !== "band" ? 3 : 0,
    pointHoverRadius: 3,
  };
}

function chartOptions(rounds, floor, { logarithmic, counts, format }) {
  const [muted, line] = ["muted", "line"].map(themeColour);
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12 };
  const ticks = {
    color: muted,
    font,
    maxTicksLimit: 6,
    maxRotation: 0,
    callback: (value) => short(value),
  };
  return {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "index", intersect: false },
    layout: { padding: { right: 6 } },
    scales: {
      x: {
        type: "linear",
        display: rounds > 0,
        min: 0,
        max: rounds,
        title: { display: true, text: "Round", color: muted, font, padding: 0 },
        ticks: { ...ticks, precision: 0, includeBounds: false },
        grid: { display: false },
        border: { color: line },
      },
      y: {
        type: logarithmic ? "logarithmic" : "linear",
        display: rounds > 0,
        beginAtZero: !logarithmic,
        min: logarithmic ? floor : undefined,
        afterBuildTicks: logarithmic ? keepPowersOfTen : undefined,
        ticks: {
          ...ticks,
          precision: counts ? 0 : undefined,
          callback: (value) => (format ?? short)(value),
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
          label: (item) => `${item.dataset.label}: ${(format ?? number)(item.raw.exact)}`,
        },
      },
    },
  };
}

function keepPowersOfTen(axis) {
  const powers = axis.ticks.filter((tick) => Number.isInteger(Math.log10(tick.value)));
  if (powers.length > 1) axis.ticks = powers;
}
