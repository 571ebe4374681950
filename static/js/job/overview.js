// On the overview: the loss, a few latest values and the log's last lines.
import { AXES } from "../charts/axes.js";
import { mostTellingFirst } from "../charts/board.js";
import { MetricChart } from "../charts/metric_chart.js";
import { coloured } from "../logs/colours.js";
import { linesOf } from "../logs/rows.js";
import { byId, element } from "../shared/elements.js";
import { figure } from "../shared/numbers.js";

const MAX_TILES = 4;
const TAIL_LINES = 10;
const LONGEST_LINE = 400;

export const hasRolledBack = () => Boolean(document.querySelector('.finding[data-action="rolled_back"]'));

export function showLatestValues(run) {
  let [headline, tiles] = [null, new Map()];
  const view = {
    axis: AXES.step,
    get superseded() {
      return hasRolledBack();
    },
    zoom(range) {
      view.range = range;
      headline.update();
    },
  };
  const update = (name) => {
    tiles.get(name)?.replaceChildren(figure(run.curves.get(name)?.last.value ?? ""));
    if (name === headline?.name) headline.update();
  };
  run.on("points", update);
  run.on("redraw", () => [...tiles.keys()].forEach(update));
  run.on("names", () => {
    const names = mostTellingFirst(run.curves.keys()).slice(0, MAX_TILES);
    if (!names.length) return;
    if (headline?.name !== names[0]) {
      headline?.chart.remove();
      headline = new MetricChart(names[0], [run], view);
      byId("headline").append(headline.chart.card);
    }
    tiles = new Map(names.map((name) => [name, element("b")]));
    byId("latest").replaceChildren(...names.map((name) => element("div", { className: "tile" }, element("span", { title: name }, name), tiles.get(name))));
    names.forEach(update);
    byId("latest").hidden = byId("headline").hidden = false;
    byId("first-point")?.remove();
  });
}

export function showLastLines(run) {
  let last = [];
  run.on("logs", ({ settled, live }) => {
    last = [...last, ...settled.slice(-TAIL_LINES).flatMap(linesOf)].slice(-TAIL_LINES);
    const shown = [...last, ...live.flatMap(linesOf)].slice(-TAIL_LINES).flatMap(({ phase, text }) => {
      const cut = text.length > LONGEST_LINE ? `${text.slice(0, LONGEST_LINE).replace(/\x1b[^m]*$/, "")}…` : text;
      return coloured(`${phase ? `[${phase}] ` : ""}${cut}\n`);
    });
    byId("log-tail").replaceChildren(...shown);
  });
}
