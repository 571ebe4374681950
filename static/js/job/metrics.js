// The Charts tab, and on the overview the loss and a few latest values.
import { Chart, insertInOrder } from "./chart.js";
import { Line } from "./line.js";

const TELLING = [/^(train\/)?loss$/, /loss/, /perplexity/, /per_second/, /accuracy|f1/];
const MOST_TILES = 4;
const metrics = new Map();
let headline = null;

function orderOf(name) {
  const rank = TELLING.findIndex((pattern) => pattern.test(name));
  return `${rank < 0 ? TELLING.length : rank} ${name}`;
}

function format(value) {
  if (typeof value !== "number") return value;
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e9)) return value.toExponential(2);
  return value.toLocaleString("en-US", size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 });
}

const readingOf = (line) => `${format(line.last)} at step ${line.x.at(-1).toLocaleString("en-US")}`;

function chartOf(name, line) {
  const chart = new Chart(name);
  chart.lines.set("", line); // Plotly reads markup in names, so it never sees the user's
  return chart;
}

function showOverview() {
  const names = [...metrics.keys()].sort((a, b) => (orderOf(a) < orderOf(b) ? -1 : 1));
  const { line } = metrics.get(names[0]);
  if (headline?.name !== names[0]) {
    headline?.chart.remove();
    headline = { name: names[0], chart: chartOf(names[0], line) };
    document.getElementById("headline").append(headline.chart.card);
  }
  headline.chart.update(readingOf(line));
  const tiles = names.slice(0, MOST_TILES).map((name) => {
    const tile = Object.assign(document.createElement("div"), { className: "tile", innerHTML: "<span></span><b></b>" });
    tile.firstChild.textContent = name;
    tile.lastChild.textContent = format(metrics.get(name).line.last);
    return tile;
  });
  document.getElementById("latest").replaceChildren(...tiles);
  for (const id of ["latest", "headline"]) document.getElementById(id).hidden = false;
}

export function showMetrics(updates) {
  if (!updates.length) return;
  for (const { name, steps, values } of updates) {
    if (!metrics.has(name)) {
      const line = new Line();
      metrics.set(name, { line, chart: chartOf(name, line) });
      insertInOrder(document.getElementById("metric-charts"), metrics.get(name).chart.card, orderOf(name));
    }
    const { line, chart } = metrics.get(name);
    line.add(steps, values);
    chart.update(readingOf(line));
  }
  document.getElementById("no-metrics").hidden = true;
  document.getElementById("first-point")?.remove();
  showOverview();
}
