// Plotly itself, and what every figure has in common.

let loading;
const colours = new Map();
document.addEventListener("theme-changed", () => colours.clear());

// Plotly is several megabytes, so the page does not wait for it.
export function loadPlotly() {
  return (loading ??= new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = document.querySelector("[data-plotly]").dataset.plotly;
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => reject((loading = undefined));
    document.head.append(script);
  }));
}

// A variable reads back as "light-dark(...)", so let the browser apply it to something.
export function colour(name) {
  if (!colours.has(name)) {
    const probe = document.getElementById("offline");
    probe.style.outlineColor = `var(--${name})`;
    colours.set(name, getComputedStyle(probe).outlineColor);
  }
  return colours.get(name);
}

// The second eight lines are dashed, and the third dotted.
export const lineStyle = (index) => ({
  color: colour(`series-${index % 8}`),
  dash: ["solid", "dash", "dot"][Math.floor(index / 8) % 3],
  width: 1.6,
});

// Plotly reads markup in its labels.
export const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export function layoutOf(plot, { xaxis, yaxis, ...rest }) {
  const axis = { gridcolor: colour("line"), zeroline: false, ticklabelstandoff: 6 };
  return {
    width: plot.clientWidth,
    height: plot.clientHeight,
    margin: { l: 72, r: 20, t: 6, b: 44 },
    paper_bgcolor: colour("surface"),
    plot_bgcolor: colour("surface"),
    font: { family: getComputedStyle(plot).fontFamily, size: 11, color: colour("muted") },
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("raised"), bordercolor: colour("line-strong"), font: { color: colour("text") }, namelength: 40 },
    showlegend: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", uirevision: "keep what was hidden" },
    xaxis: { ...axis, tickangle: 0, nticks: Math.max(3, Math.floor(plot.clientWidth / 100)), showgrid: false, linecolor: colour("line-strong"), showline: true, spikethickness: 1, spikecolor: colour("muted"), ...xaxis },
    // Zooming chooses a stretch of x, and y fits what lies in it.
    yaxis: { ...axis, fixedrange: true, exponentformat: "e", minexponent: 5, separatethousands: true, ...yaxis },
    // For marks, which have a place on x but no value.
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    ...rest,
  };
}
