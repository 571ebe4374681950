// A curve's points as Plotly's traces. `line` is {run, index, curve, points, x}.
import { interpolate, whole } from "../shared/numbers.js";
import { asText, colour, lineStyle } from "./plotly.js";

const SYMBOLS = { NaN: "x", Infinity: "triangle-up", "-Infinity": "triangle-down" };
const MAX_MARKS = 200;
// Smoothing fades over a share of the chart's width, so it looks alike however the points were thinned.
const SMOOTHING_STRETCHES = 500;

const finite = (value) => (typeof value === "number" ? value : null);
const some = (marks) => marks.filter((_, index) => index % Math.ceil(marks.length / MAX_MARKS) === 0);

// An exponential moving average, corrected for its start.
export function smoothed({ steps, means }, keep) {
  const unit = (steps.at(-1) - steps[0]) / Math.min(steps.length - 1, SMOOTHING_STRETCHES) || 1;
  let [sum, weight] = [0, 0];
  return means.map((mean, index) => {
    if (mean === null) return null;
    const kept = keep ** (index ? (steps[index] - steps[index - 1]) / unit : 1);
    sum = kept * sum + (1 - kept) * mean;
    weight = kept * weight + (1 - kept);
    return sum / weight;
  });
}

export function lineTraces({ run, index, points, x }, smoothing, isAlone) {
  const name = isAlone ? "value" : asText(run.label);
  const raw = {
    name,
    meta: index,
    x,
    y: points.values.map(finite),
    mode: x.length < 30 ? "lines+markers" : "lines",
    line: lineStyle(index),
    marker: { size: 5 },
    showlegend: !smoothing,
    hovertemplate: isAlone && !smoothing ? "%{y}<extra></extra>" : "%{y}",
  };
  if (!smoothing) return [raw];
  const smooth = { ...raw, y: smoothed(points, smoothing), mode: "lines", showlegend: true };
  if (isAlone) return [{ ...raw, opacity: 0.25 }, { ...smooth, name: "smoothed" }];
  const both = { customdata: raw.y, hovertemplate: "%{y} (raw %{customdata:.6~g})" };
  return [{ ...raw, opacity: 0.2, hoverinfo: "skip", hovertemplate: undefined }, { ...smooth, ...both }];
}

// Each stretch that was replaced is a line of its own.
export function supersededTraces({ index, points, x }, isAlone) {
  const trace = { name: "before the restart", x: [], y: [], mode: "lines", opacity: 0.85, showlegend: false };
  points.steps.forEach((step, at) => {
    if (step <= points.steps[at - 1]) [trace.x, trace.y].forEach((column) => column.push(null));
    trace.x.push(x[at]);
    trace.y.push(finite(points.values[at]));
  });
  // Only where a stretch turned non-finite, since the rest of it lies over the points that stand.
  const turns = points.values.map((value, at) => (typeof points.values[at - 1] === "string" ? null : value));
  const marks = nonFiniteTraces({ index, points: { values: turns }, x }, isAlone).map((each) => ({ ...each, meta: undefined }));
  return [{ ...trace, line: { ...lineStyle(index), dash: "dot", width: 1.6 }, hovertemplate: "%{y}" }, ...marks];
}

function markTrace(name, index, marks, marker) {
  const column = (key) => marks.map((mark) => mark[key]);
  const trace = { name, meta: index, x: column("x"), y: column("y"), text: column("text"), yaxis: "y2", marker };
  return marks.length ? [{ ...trace, mode: "markers", showlegend: false, hovertemplate: "%{text}<extra></extra>" }] : [];
}

export function nonFiniteTraces({ index, points, x }, isAlone) {
  const found = points.values.flatMap((text, at) => (typeof text === "string" ? { x: x[at], y: text === "-Infinity" ? 0.04 : 0.96, text } : []));
  const marks = some(found);
  const color = isAlone ? colour("bad") : lineStyle(index).color;
  return markTrace("not finite", index, marks, { color, size: 8, symbol: marks.map((mark) => SYMBOLS[mark.text]) }).map((trace) => ({
    ...trace,
    mode: marks.length < 8 ? "markers+text" : "markers",
    textposition: marks.map((mark) => (mark.y < 0.5 ? "top center" : "bottom center")),
    textfont: { color },
  }));
}

export function eventTraces({ run, index, curve, points, x }, isAlone) {
  const marks = (steps, what, y) =>
    some(steps.filter((step) => step >= points.steps[0] && step <= points.steps.at(-1))).map((step) => ({
      x: interpolate(points.steps, x, step),
      y,
      text: `${isAlone ? "" : `${asText(run.label)}: `}${what} at step ${whole(step)}`,
    }));
  const tone = (name) => (isAlone ? colour(name) : lineStyle(index).color);
  const saved = run.checkpoints.map((checkpoint) => checkpoint.step);
  return [
    ...markTrace("checkpoints", index, marks(saved, "checkpoint", 0.03), { color: tone("good"), size: 7, symbol: "diamond" }),
    ...markTrace("restarts", index, marks(curve.whole.restarts, "restart", 0.95), { color: tone("warning"), size: 9, symbol: "triangle-left" }),
  ];
}
