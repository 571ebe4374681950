// The Telemetry tab.
import { Chart, save } from "../charts/chart.js";
import { showMoment } from "../charts/moment.js";
import { colour, lineStyle } from "../charts/plotly.js";
import { PANELS, average, belongsTo, readingOf } from "../charts/readings.js";
import { Address } from "../shared/address.js";
import { apiUrl } from "../shared/api.js";
import { arrange, byId } from "../shared/elements.js";
import { nearestTo } from "../shared/numbers.js";
import { Samples } from "./samples.js";

const date = (seconds) => new Date(seconds * 1000);
// Plotly gives a date back as local time, and leaves off the parts that are zero.
const seconds = (text) => new Date(text.replace(" ", "T") + "T00:00".slice(Math.min(6, text.length - 10))).getTime() / 1000;
const distinct = (values) => [...new Set(values)];

// At the times of the longest series of each attempt, since thinning keeps other samples of each.
function averaged(allSeries) {
  const line = { times: [], values: [] };
  for (const attempt of distinct(allSeries.map((series) => series.attempt)).sort((a, b) => a - b)) {
    const own = allSeries.filter((series) => series.attempt === attempt);
    const { times } = own.reduce((a, b) => (b.times.length > a.times.length ? b : a));
    const at = (time) => own.map((series) => ({ device: series.device, value: series.means[nearestTo(series.times, time)] }));
    line.times.push(...times);
    line.values.push(...(own.length === 1 ? own[0].values : times.map((time) => average(at(time)))));
  }
  return line;
}

export class Hardware {
  #address = new Address(byId("tab-telemetry"));
  #controls = byId("hardware-controls");
  #charts = new Map();
  #known = 0;

  constructor(run) {
    this.run = run;
    this.samples = new Samples(run.id, () => this.#update());
    run.on("series", ({ telemetry }) => {
      this.samples.add(telemetry);
      if (telemetry.length) this.#update();
    });
    run.on("changed", ({ what }) => {
      if (!what.includes("curves")) return;
      this.connected = true;
      this.samples.invalidate();
      this.#update();
    });
    byId("tab-telemetry").addEventListener("tab-shown", () => this.#update());
    byId("reset-period").onclick = () => this.#zoom(null);
    this.#controls.addEventListener("input", ({ target }) => {
      this.#address.set({ [target.name]: target.value });
      this.#update();
    });
  }

  #zoom(range) {
    this.#address.range = range;
    if (!range) this.#address.set({ at: "" });
    this.#update();
  }

  #update() {
    const { range } = this.#address;
    if (this.connected && !byId("telemetry").hidden) this.samples.want(range);
    if (this.samples.series.size !== this.#known) this.#arrange();
    byId("reset-period").hidden = !range;
    for (const [panel, chart] of this.#charts) {
      const chosen = this.#chosen(panel);
      const newest = Math.max(...chosen.map((series) => series.attempt));
      const reading = readingOf(panel, chosen.filter((series) => series.attempt === newest), (series) => series.last);
      chart.update(range ? "" : reading);
    }
  }

  #arrange() {
    const all = [...this.samples.series.values()];
    this.#known = all.length;
    const panels = PANELS.filter((panel) => all.some((series) => belongsTo(panel, series)));
    for (const panel of panels) if (!this.#charts.has(panel)) this.#charts.set(panel, new Chart(panel.title, this.#content(panel)));
    arrange(byId("hardware-charts"), panels.map((panel) => this.#charts.get(panel).card));
    byId("no-telemetry").hidden = true;

    const replicas = distinct(all.map((series) => series.replica));
    const gpus = distinct(all.map((series) => series.device)).filter((device) => device.startsWith("gpu"));
    this.#offer("replica", replicas.map((replica) => new Option(`Replica ${replica}`, replica)));
    this.#offer("gpu", gpus.map((gpu) => new Option(gpu)));
    this.#offer("lines", gpus.length > 1 || replicas.length > 1 ? [new Option("Average only", "average")] : [], 1);
  }

  #offer(name, options, fewest = 2) {
    const select = this.#controls.elements[name];
    select.replaceChildren(select.firstElementChild, ...options);
    select.hidden = options.length < fewest;
    select.value = this.#address.get(name);
    select.selectedIndex = Math.max(0, select.selectedIndex);
  }

  #chosen(panel) {
    const { replica, gpu } = this.#controls.elements;
    return [...this.samples.series.values()].filter(
      (series) =>
        belongsTo(panel, series) &&
        (!replica.value || series.replica === Number(replica.value)) &&
        (!panel.gpu || !gpu.value || series.device === gpu.value),
    );
  }

  // A chart of one reading has a line for each device. A chart of several has each one's average.
  #lines(panel) {
    const chosen = this.#chosen(panel);
    const { replica, lines } = this.#controls.elements;
    const placeOf = (series) => [!replica.hidden && `replica ${series.replica}`, panel.gpu && series.device].filter(Boolean).join(" ");
    const places = distinct(chosen.map(placeOf));
    const line = (label, index, own) => ({ label, style: lineStyle(index), ...averaged(own) });
    if (Object.keys(panel.names).length > 1) {
      const suffix = places.length > 1 ? ", average" : "";
      return Object.entries(panel.names).map(([name, label], index) => line(label + suffix, index, chosen.filter((series) => series.name === name)));
    }
    const each = lines.value ? [] : places.map((place, index) => line(place, index, chosen.filter((series) => placeOf(series) === place)));
    if (each.length === 1) return each;
    return [...each, { ...line("average", 0, chosen), style: { color: colour("text"), width: 2 } }];
  }

  #figure(panel) {
    const lines = this.#lines(panel);
    if (!lines.some((line) => line.times.length)) return this.#address.range ? "No samples in this period" : "";
    if (lines.every((line) => line.values.every((value) => value === null))) return panel.lacking ?? "Unavailable on this machine";
    const { by, suffix } = panel.unit(Math.max(...lines.map((line) => Math.max(...line.values))));
    const traces = lines.map(({ label, style, times, values }) => ({
      name: label,
      meta: label,
      x: times.map(date),
      y: values.map((value) => (value === null ? null : value / by)),
      mode: times.length < 30 ? "lines+markers" : "lines",
      line: style,
      marker: { size: 4 },
      showlegend: true,
      hovertemplate: lines.length > 1 ? "%{y}" : "%{y}<extra></extra>",
    }));
    const { range } = this.#address;
    const xaxis = { type: "date", range: range?.map(date), autorange: !range };
    const at = range && date(parseFloat(this.#address.get("at")));
    const mark = { type: "line", x0: at, x1: at, yref: "paper", y0: 0, y1: 1, line: { color: colour("warning"), width: 1, dash: "dot" } };
    return { traces, layout: { showlegend: lines.length > 1, shapes: at > 0 ? [mark] : [], xaxis, yaxis: { rangemode: "tozero", ticksuffix: suffix, hoverformat: ".4~r" } } };
  }

  // Every sample of the period, not the thinned ones that are drawn.
  #saveCsv(panel) {
    const [from, to] = this.#address.range ?? [];
    const query = { names: Object.keys(panel.names), device: panel.gpu ? "gpu" : "job", from_time: from, to_time: to };
    save(apiUrl(`jobs/${this.run.id}/telemetry.csv`, query), `${panel.title}.csv`);
  }

  #content(panel) {
    return {
      figure: () => this.#figure(panel),
      zoom: (range) => this.#zoom(range?.map(seconds) ?? null),
      pick: ({ x }) => showMoment(this.run, panel.title, x / 1000),
      saveCsv: () => this.#saveCsv(panel),
    };
  }
}
