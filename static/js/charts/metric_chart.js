// One metric of one or more jobs, as a chart.
import { apiUrl } from "../shared/api.js";
import { figure, firstFrom, nearestTo, whole } from "../shared/numbers.js";
import { AXES, stepsWithin } from "./axes.js";
import { Chart, save } from "./chart.js";
import { showMoment } from "./moment.js";
import { eventTraces, lineTraces, nonFiniteTraces, supersededTraces } from "./traces.js";

const COLUMNS = ["steps", "times", "values", "means"];

// A log scale would drop negative values without a word, so such a chart stays linear.
function logScale(lines) {
  let [low, high] = [Infinity, 0];
  for (const value of lines.flatMap(({ points }) => points.values)) {
    if (typeof value !== "number" || value === 0) continue;
    [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  if (low < 0 || high === 0) return { type: "linear" };
  const decades = Math.log10(high / low);
  const ticks = decades < 0.6 ? { nticks: 5 } : decades < 2.5 ? { dtick: "D2" } : { dtick: Math.ceil(decades / 6) };
  return { type: "log", minorloglabels: "complete", ...ticks };
}

// `view` has `axis`, `range`, `smoothing`, `logarithmic`, `superseded` and `zoom(range)`.
export class MetricChart {
  #lines = [];
  #unit;

  constructor(name, runs, view) {
    Object.assign(this, { name, runs, view });
    this.chart = new Chart(name, this);
    this.update();
  }

  update() {
    const last = this.runs.length === 1 && this.runs[0].curves.get(this.name)?.last;
    this.chart.update(last ? `${figure(last.value)} at step ${whole(last.step)}` : "");
  }

  figure() {
    const { axis, range, smoothing, logarithmic, superseded } = this.view;
    const lines = this.runs.flatMap((run, index) => this.#lineOf(run, index) ?? []);
    if (!lines.length) return axis === AXES.tokens && !this.runs.some((run) => run.tokens) ? "No metric counts tokens" : "";
    const unit = axis.unit(Math.max(...lines.map((line) => range?.[1] ?? line.x.at(-1) ?? 0)));
    const scaled = (x) => (unit.by === 1 ? x : x.map((each) => each / unit.by));
    for (const line of lines) line.x = scaled(line.x);
    [this.#lines, this.#unit] = [lines, unit];

    const isAlone = this.runs.length === 1;
    const traces = lines.flatMap((line) => lineTraces(line, smoothing, isAlone));
    for (const line of lines) {
      traces.push(...nonFiniteTraces(line, isAlone), ...eventTraces(line, isAlone));
      const points = superseded && line.curve.superseded();
      if (points?.steps?.length) traces.push(...supersededTraces({ ...line, points, x: scaled(axis.of(points, line.run)) }, isAlone));
    }
    const [from, to] = range ?? [Math.min(...lines.map(({ x }) => x[0])), Math.max(...lines.map(({ x }) => x.at(-1)))];
    const xaxis = { title: { text: unit.title, standoff: 4 }, hoverformat: unit.hoverformat, range: range && scaled(range), autorange: !range };
    if (axis === AXES.step && to - from < 8) xaxis.dtick = 1; // Plotly would tick at half steps
    if (axis === AXES.step && range) xaxis.tickformat = ",d";
    return { traces, layout: { xaxis, yaxis: { hoverformat: ".6~g", ...(logarithmic ? logScale(lines) : { type: "linear" }) } } };
  }

  zoom(range) {
    this.view.zoom(range?.map((end) => end * this.#unit.by) ?? null);
  }

  pick({ line: picked, x }) {
    const line = this.#lines.find(({ index }) => index === picked);
    if (!line?.x.length) return;
    const [step, time, value] = COLUMNS.map((column) => line.points[column][nearestTo(line.x, x)]);
    showMoment(line.run, `${this.name} ${figure(value)} at step ${whole(step)}`, time);
  }

  saveCsv() {
    const [from, to] = this.view.axis === AXES.step && this.view.range ? this.view.range : [];
    const query = { name: this.name, from_step: from && Math.ceil(from), to_step: to && Math.floor(to) };
    save(apiUrl("compare/metrics.csv", { jobs: this.runs.map((run) => run.id), ...query }), `${this.name}.csv`);
  }

  #lineOf(run, index) {
    const { axis, range } = this.view;
    const curve = run.curves.get(this.name);
    const all = curve?.points(range && curve.whole && stepsWithin(range, axis, curve, run));
    const x = all && axis.of(all, run);
    if (!x) return null;
    // Plotly keeps the arrays that it is given, and redraws only for others.
    const shown = range ? [Math.max(0, firstFrom(x, range[0]) - 1), firstFrom(x, range[1]) + 1] : [];
    const points = Object.fromEntries(COLUMNS.map((column) => [column, all[column].slice(...shown)]));
    return { run, index, curve, points, x: x.slice(...shown) };
  }
}
