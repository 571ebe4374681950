// Every metric of one or more jobs, grouped by prefix, under one set of controls.
import { arrange, byId, element } from "../shared/elements.js";
import { AXES } from "./axes.js";
import { MetricChart } from "./metric_chart.js";

// Trainer's train/train_loss is only the mean of train/loss.
const TELLING = [/^(train\/)?loss$/i, /(?<!train\/train_)loss/i, /perplexity/i, /accuracy|f1|exact_match|matthews|spearman/i, /per_second/i];
const CHARTS_AT_FIRST = 60;
const collator = new Intl.Collator("en", { numeric: true });

const groupOf = (name) => name.slice(0, Math.max(0, name.indexOf("/")));

export function mostTellingFirst(names) {
  const ranked = [...names].map((name) => [(TELLING.findIndex((pattern) => pattern.test(name)) + 99) % 99, name]);
  return ranked.sort(([a, first], [b, second]) => a - b || collator.compare(first, second)).map(([, name]) => name);
}

export class Board {
  #charts = new Map();
  #groups = new Map();
  #most = CHARTS_AT_FIRST;
  #controls = byId("chart-controls");

  constructor(runs, address) {
    Object.assign(this, { runs, address });
    const fields = [...this.#controls.elements].filter((field) => field.name);
    for (const field of fields) {
      const given = address.get(field.name);
      if (field.type === "checkbox") field.checked = given === field.value;
      else if (given) field.value = given;
    }
    this.#controls.addEventListener("submit", (event) => event.preventDefault());
    this.#controls.addEventListener("input", ({ target }) => {
      const isDefault = target.type === "checkbox" ? !target.checked : target.value === target.dataset.default;
      address.set({ [target.name]: isDefault ? "" : target.value });
      if (target.name === "x") address.range = null;
      this.#apply();
    });
    byId("reset-zoom").onclick = () => this.zoom(null);
    byId("more-charts").onclick = () => {
      this.#most += CHARTS_AT_FIRST;
      this.#arrange();
    };
    for (const run of runs) {
      run.on("names", () => this.#arrange());
      run.on("redraw", () => this.#redraw());
      run.on("points", (name) => {
        if (this.axis === AXES.tokens && name === run.tokens?.name) this.#redraw();
        this.#charts.get(name)?.update();
        if (run.curves.get(name)?.whole?.rewound) byId("superseded").hidden = false;
      });
    }
    this.#read();
  }

  zoom(range) {
    this.address.range = range;
    this.#apply();
  }

  #read() {
    const { x, smooth, log, superseded } = this.#controls.elements;
    x.value ||= "step";
    this.axis = AXES[x.value];
    this.range = this.address.range;
    this.smoothing = Number(smooth.value);
    this.logarithmic = log.checked;
    this.superseded = superseded.checked;
    byId("smoothing").value = this.smoothing.toFixed(2);
    byId("reset-zoom").hidden = !this.range;
  }

  #apply() {
    this.#read();
    this.#arrange();
    this.#redraw();
  }

  #redraw() {
    this.#charts.forEach((chart) => chart.update());
  }

  #arrange() {
    const { q, x } = this.#controls.elements;
    const all = new Set(this.runs.flatMap((run) => [...run.curves.keys()]));
    const found = mostTellingFirst([...all].filter((name) => name.toLowerCase().includes(q.value.trim().toLowerCase())));
    const shown = new Set(found.slice(0, this.#most));
    for (const [name, { chart }] of this.#charts) {
      if (!shown.has(name) && this.#charts.delete(name)) chart.remove();
    }
    const cards = new Map();
    for (const name of shown) {
      if (!this.#charts.has(name)) this.#charts.set(name, new MetricChart(name, this.runs, this));
      cards.set(groupOf(name), [...(cards.get(groupOf(name)) ?? []), this.#charts.get(name).chart.card]);
    }
    arrange(byId("metric-charts"), [...cards].map(([prefix, own]) => this.#group(prefix, own, cards.size)));
    x.querySelector("[value=tokens]").disabled = !this.runs.some((run) => run.tokens);
    this.#controls.hidden = all.size === 0;
    byId("no-metrics").hidden = all.size > 0;
    byId("no-match").hidden = all.size === 0 || found.length > 0;
    byId("more-charts").hidden = found.length === shown.size;
    byId("more-charts").textContent = `Show more of the other ${(found.length - shown.size).toLocaleString("en-US")}`;
  }

  #group(prefix, cards, groups) {
    if (!this.#groups.has(prefix)) {
      const grid = element("div", { className: "charts" });
      this.#groups.set(prefix, element("details", { className: "group", open: true }, element("summary"), grid));
    }
    const group = this.#groups.get(prefix);
    const summary = group.firstChild;
    summary.replaceChildren(prefix || "Ungrouped", " ", element("span", { className: "muted" }, cards.length));
    summary.hidden = groups === 1 && !prefix && group.open;
    arrange(group.lastChild, cards);
    return group;
  }
}
