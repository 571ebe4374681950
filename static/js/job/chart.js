// A card with a Plotly chart. It draws only while it is on screen.

const REDRAW_MILLISECONDS = 100;
const charts = new Map();
let plotly;

// Plotly is several megabytes, so the page does not wait for it.
function loadPlotly() {
  return (plotly ??= new Promise((resolve) => {
    const script = document.createElement("script");
    script.src = document.getElementById("job").dataset.plotly;
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => (plotly = undefined);
    document.head.append(script);
  }));
}

// A variable reads back as "light-dark(...)", so let the browser apply it to something.
function colour(name) {
  const probe = document.getElementById("offline");
  probe.style.outlineColor = `var(--${name})`;
  return getComputedStyle(probe).outlineColor;
}

const visibility = new IntersectionObserver((entries) => {
  for (const entry of entries) charts.get(entry.target)?.setVisible(entry.isIntersecting);
}, { rootMargin: "200px" });
const sizes = new ResizeObserver((entries) => entries.forEach((entry) => charts.get(entry.target)?.update()));
document.addEventListener("theme-changed", () => charts.forEach((chart) => chart.update()));

export class Chart {
  lines = new Map();
  #visible = false;
  #stale = true;
  #drawing = false;

  // Without a unit the x axis is the step; with one, it is the time and y starts at zero.
  constructor(title, unit = null) {
    this.unit = unit;
    this.card = document.createElement("section");
    this.card.className = "card chart";
    this.card.dataset.chart = title;
    this.card.innerHTML = '<header><h2></h2><span class="reading"></span></header><div class="plot" role="img"></div>';
    this.card.querySelector("h2").textContent = title;
    this.plot = this.card.querySelector(".plot");
    this.plot.ariaLabel = `Chart of ${title}`;
    charts.set(this.plot, this);
    visibility.observe(this.plot);
    sizes.observe(this.plot);
  }

  remove() {
    charts.delete(this.plot);
    this.card.remove();
  }

  setVisible(visible) {
    this.#visible = visible;
    this.#draw();
  }

  update(reading) {
    if (reading !== undefined) this.card.querySelector(".reading").textContent = reading;
    this.#stale = true;
    this.#draw();
  }

  async #draw() {
    if (!this.#visible || !this.#stale || this.#drawing || !this.plot.clientWidth) return;
    const available = [...this.lines.values()].some((line) => line.hasValues);
    this.plot.classList.toggle("unavailable", !available);
    if (!available) return;
    this.#drawing = true;
    try {
      const Plotly = await loadPlotly();
      this.#stale = false;
      await Plotly.react(this.plot, this.#traces(), this.#layout(), { displayModeBar: false, showTips: false });
    } finally {
      setTimeout(() => {
        this.#drawing = false;
        this.#draw();
      }, REDRAW_MILLISECONDS);
    }
  }

  #traces() {
    const scale = this.unit?.scale(this.lines) ?? { by: 1, suffix: "" };
    this.suffix = scale.suffix;
    const traces = [...this.lines].map(([name, line], index) => ({
      name,
      x: this.unit ? line.x.map((seconds) => new Date(seconds * 1000)) : [...line.x],
      y: line.y.map((value) => (value === null ? null : value / scale.by)),
      mode: line.x.length < 30 ? "lines+markers" : "lines",
      line: { color: colour(`series-${index % 8}`), width: 1.6 },
      marker: { size: 5 },
      showlegend: this.lines.size > 1,
      hovertemplate: this.lines.size > 1 ? "%{y}" : "%{y}<extra></extra>",
    }));
    const marks = [...this.lines.values()].flatMap((line) => line.marks);
    if (marks.length) {
      traces.push({
        name: "not finite",
        x: marks.map((mark) => mark.x),
        y: marks.map((mark) => (mark.name === "-Infinity" ? 0.04 : 0.96)),
        yaxis: "y2",
        text: marks.map((mark) => mark.name),
        mode: marks.length < 8 ? "markers+text" : "markers",
        textposition: marks.map((mark) => (mark.name === "-Infinity" ? "top center" : "bottom center")),
        textfont: { color: colour("bad") },
        marker: { color: colour("bad"), size: 8, symbol: marks.map((mark) => SYMBOLS[mark.name]) },
        showlegend: false,
        hovertemplate: "%{text}<extra></extra>",
      });
    }
    return traces;
  }

  #layout() {
    const axis = { gridcolor: colour("line"), zeroline: false, automargin: true, ticklabelstandoff: 6 };
    const [{ x }] = this.lines.values();
    const fewSteps = x.length < 8 && Math.max(...x) - Math.min(...x) < 8; // Plotly would tick at half steps
    const steps = { title: { text: "step", standoff: 4 }, hoverformat: ",d", dtick: fewSteps ? 1 : undefined };
    const xaxis = this.unit ? { type: "date" } : steps;
    const yaxis = this.unit ? { rangemode: "tozero", ticksuffix: this.suffix, hoverformat: ".4~r" } : { hoverformat: ".6~g" };
    return {
      uirevision: "keep the zoom",
      width: this.plot.clientWidth,
      height: this.plot.clientHeight,
      margin: { l: this.unit ? 76 : 54, r: 20, t: 6, b: 44 },
      paper_bgcolor: colour("surface"),
      plot_bgcolor: colour("surface"),
      font: { family: getComputedStyle(this.plot).fontFamily, size: 11, color: colour("muted") },
      hovermode: "x unified",
      hoverlabel: { bgcolor: colour("raised"), bordercolor: colour("line-strong"), font: { color: colour("text") } },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      xaxis: { ...axis, ...xaxis, showgrid: false, linecolor: colour("line-strong"), showline: true, spikethickness: 1, spikecolor: colour("muted") },
      yaxis: { ...axis, ...yaxis, exponentformat: "e", minexponent: 5, separatethousands: true },
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    };
  }
}

const SYMBOLS = { NaN: "x", Infinity: "triangle-up", "-Infinity": "triangle-down" };

// Keeps a grid in order as charts appear one by one.
export function insertInOrder(grid, card, key) {
  card.dataset.order = key;
  grid.insertBefore(card, [...grid.children].find((other) => other.dataset.order > key) ?? null);
}
