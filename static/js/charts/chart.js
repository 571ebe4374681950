// A card with a Plotly chart. It draws only while it is on screen.
import { element } from "../shared/elements.js";
import { asText, colour, layoutOf, loadPlotly } from "./plotly.js";

const SHORTEST_REST = 20;
const DOUBLE_CLICK = 300;
const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false };
const charts = new Map();
const due = new Set();
let drawing = false;

const visibility = new IntersectionObserver((entries) => {
  for (const entry of entries) charts.get(entry.target)?.setVisible(entry.isIntersecting);
}, { rootMargin: "200px" });
const sizes = new ResizeObserver((entries) => entries.forEach((entry) => charts.get(entry.target)?.update()));
document.addEventListener("theme-changed", () => charts.forEach((chart) => chart.update()));
document.addEventListener("visibilitychange", drawWhatIsDue);

// After a round it rests for as long as the round took, so that a busy page stays usable.
async function drawWhatIsDue() {
  if (drawing) return;
  drawing = true;
  try {
    while (due.size && !document.hidden) {
      const Plotly = await loadPlotly().catch(() => null);
      const began = performance.now();
      for (const chart of Plotly ? [...due] : []) {
        due.delete(chart);
        await chart.draw(Plotly);
      }
      const rest = Plotly ? Math.min(500, Math.max(SHORTEST_REST, performance.now() - began)) : 2000;
      await new Promise((resolve) => setTimeout(resolve, rest));
    }
  } finally {
    drawing = false;
  }
}

export function save(url, name) {
  element("a", { href: url, download: name.replace(/[^\p{L}\p{N}.-]+/gu, "_") }).click();
}

// `content` has:
//   figure()        {traces, layout}, or a text to show in place of a chart
//   zoom(range)     with the ends as Plotly gives them, or null to show everything
//   pick(point)     {line, x} nearest to a click, of the traces whose `meta` names a line
//   saveCsv()
export class Chart {
  #visible = false;
  #dragging = false;
  #listening = false;

  constructor(title, content) {
    Object.assign(this, { title, content });
    const tool = (format, onclick) =>
      element("button", { type: "button", className: "quiet", ariaLabel: `Download ${title} as ${format}`, onclick }, format);
    this.reading = element("span", { className: "reading" });
    this.plot = element("div", { className: "plot", role: "img", ariaLabel: `Chart of ${title}` });
    const tools = element("span", { className: "tools" }, tool("CSV", () => content.saveCsv()), tool("PNG", () => this.#savePng()));
    const header = element("header", {}, element("h2", {}, title), this.reading, tools);
    this.card = element("section", { className: "card chart" }, header, this.plot);
    this.card.dataset.chart = title;
    charts.set(this.plot, this);
    visibility.observe(this.plot);
    sizes.observe(this.plot);
  }

  remove() {
    charts.delete(this.plot);
    due.delete(this);
    visibility.unobserve(this.plot);
    sizes.unobserve(this.plot);
    window.Plotly?.purge(this.plot);
    this.card.remove();
  }

  setVisible(visible) {
    this.#visible = visible;
    this.update();
  }

  update(reading) {
    if (reading !== undefined && reading !== this.reading.textContent) this.reading.textContent = reading;
    if (!this.#visible) return;
    due.add(this);
    queueMicrotask(drawWhatIsDue);
  }

  async draw(Plotly) {
    if (this.#dragging || !this.plot.clientWidth) return;
    const figure = this.content.figure();
    if (typeof figure === "string") {
      this.plot.dataset.instead = figure;
      return;
    }
    delete this.plot.dataset.instead;
    await Plotly.react(this.plot, figure.traces, layoutOf(this.plot, figure.layout), CONFIG);
    if (!this.#listening) this.#listen();
  }

  #listen() {
    this.#listening = true;
    let picking;
    this.plot.on("plotly_relayout", ({ "xaxis.range[0]": from, "xaxis.range[1]": to }) => {
      if (from !== undefined && to !== undefined) this.content.zoom([from, to]);
    });
    this.plot.on("plotly_doubleclick", () => {
      clearTimeout(picking);
      this.content.zoom(null);
    });
    // Plotly's own clicks reach only 20 pixels, and prefer a mark to the line under the pointer.
    this.plot.addEventListener("pointerdown", (down) => {
      this.#dragging = true; // new points would move the axes under the pointer
      const ended = new AbortController();
      const end = (up) => {
        ended.abort();
        this.#dragging = false;
        setTimeout(() => this.update(), SHORTEST_REST);
        const isClick = up.type === "pointerup" && down.button === 0 && Math.hypot(up.x - down.x, up.y - down.y) < 5;
        const point = isClick && down.target.matches(".nsewdrag") && this.#nearestTo(down);
        clearTimeout(picking);
        if (point) picking = setTimeout(() => this.content.pick(point), DOUBLE_CLICK);
      };
      for (const type of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(type, end, { signal: ended.signal });
    });
  }

  // Being above or below a point counts for little, and a click anywhere on a spike finds its tip.
  #nearestTo(pointer) {
    const { left, top } = this.plot.getBoundingClientRect();
    const { xaxis, yaxis, yaxis2 } = this.plot._fullLayout;
    let [nearest, least] = [null, Infinity];
    for (const data of this.plot.data.filter((trace) => trace.meta !== undefined && trace.visible !== "legendonly")) {
      const axis = data.yaxis ? yaxis2 : yaxis;
      data.x.forEach((x, index) => {
        if (data.y[index] === null) return;
        const below = (at) => top + axis._offset + axis.d2p(data.y[at]) - pointer.y;
        const isOnSpike = below(index) * below(index - 2) < 0 && below(index) * below(index + 2) < 0;
        const distance = Math.hypot(left + xaxis._offset + xaxis.d2p(x) - pointer.x, isOnSpike ? 0 : below(index) / 8);
        if (distance < least) [nearest, least] = [{ line: data.meta, x }, distance];
      });
    }
    return nearest;
  }

  async #savePng() {
    const figure = this.content.figure();
    if (typeof figure === "string") return;
    const layout = layoutOf(this.plot, figure.layout);
    layout.title = { text: asText(this.title), font: { size: 16, color: colour("text") } };
    layout.margin.t = 50;
    layout.showlegend = figure.traces.filter((trace) => trace.showlegend).length > 1;
    layout.legend = {};
    const Plotly = await loadPlotly();
    const image = await Plotly.toImage({ data: figure.traces, layout }, { format: "png", width: 960, height: 520, scale: 2 });
    save(image, `${this.title}.png`);
  }
}
