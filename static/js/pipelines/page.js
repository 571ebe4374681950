// The chart of a GLUE pipeline's scores against the pretraining step. Its data comes with the table.
import { Chart } from "../charts/chart.js";
import { asText, colour, lineStyle } from "../charts/plotly.js";

const holder = document.getElementById("score-chart");
let range = null;

function figure() {
  const { steps, names, lines } = JSON.parse(document.getElementById("score-data").textContent);
  if (!lines.some((line) => line.values.some((value) => value !== null))) return "The chart begins with the first score.";
  const byStep = !steps.includes(null);
  const traces = lines.map(({ title, values, partial, is_mean }, index) => {
    const line = is_mean ? { color: colour("text"), width: 2.5, dash: title.endsWith("All") ? "solid" : "dash" } : lineStyle(index);
    const marker = { color: line.color, size: is_mean ? 8 : 5, symbol: partial.map((is) => (is ? "circle-open" : "circle")) };
    const text = partial.map((is) => (is ? " (partial)" : ""));
    return { name: title, x: byStep ? steps : names.map(asText), y: values, text, line, marker, mode: "lines+markers", showlegend: values.some((value) => value !== null), hovertemplate: "%{y:.4f}%{text}" };
  });
  const xaxis = { type: byStep ? "linear" : "category", title: { text: byStep ? "Pretraining step" : "Checkpoint", standoff: 6 }, automargin: true, ...(range ? { range } : { autorange: true }) };
  return { traces, layout: { xaxis, showlegend: true } };
}

if (holder) {
  const chart = new Chart("Score by checkpoint", {
    figure,
    zoom(chosen) {
      range = chosen;
      chart.update();
    },
    pick() {},
    saveCsv: () => document.getElementById("scores-csv").click(),
  });
  holder.append(chart.card);
  document.body.addEventListener("htmx:afterSettle", () => chart.update());
}
