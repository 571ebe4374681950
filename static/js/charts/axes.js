// What x can be. `of` gives the x of a curve's points, or null while that is unknown.
import { firstFrom, interpolate } from "../shared/numbers.js";

const LARGEST_STEP = Number.MAX_SAFE_INTEGER;
const TIME_UNITS = [["days", 86400], ["hours", 3600], ["minutes", 60]];

export const AXES = {
  step: {
    of: (points) => points.steps,
    unit: () => ({ title: "step", by: 1, hoverformat: ",d" }),
  },
  time: {
    of: (points, run) => points.times.map((time) => time - (run.startedAt || points.times[0])),
    unit(largest) {
      const [name, by] = TIME_UNITS.find(([, size]) => largest >= 3 * size) ?? ["seconds", 1];
      return { title: `${name} since the start`, by, hoverformat: ",.5~r" };
    },
  },
  tokens: {
    of(points, run) {
      const counted = run.tokens?.points();
      if (!counted?.steps.length) return null;
      const [steps, tokens] = counted.steps[0] > 0 ? [[0, ...counted.steps], [0, ...counted.values]] : [counted.steps, counted.values];
      return points.steps.map((step) => interpolate(steps, tokens, step));
    },
    unit: () => ({ title: "tokens", by: 1, hoverformat: ",d" }),
  },
};

// The steps to fetch for a range of x: a little more, so that the line reaches the chart's edges.
export function stepsWithin([from, to], axis, curve, run) {
  if (axis !== AXES.step) {
    const x = axis.of(curve.whole, run);
    if (!x?.length) return null;
    const { steps } = curve.whole;
    return [steps[Math.max(0, firstFrom(x, from) - 1)], steps[Math.min(x.length - 1, firstFrom(x, to))]];
  }
  const margin = (to - from) / 20;
  const ends = [Math.floor(from - margin), Math.ceil(to + margin)];
  return ends.map((end) => Math.max(-LARGEST_STEP, Math.min(LARGEST_STEP, end)));
}
