export const whole = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 0 });

export function figure(value) {
  if (typeof value !== "number") return value;
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e9)) return value.toExponential(2);
  return size >= 1000 ? whole(value) : value.toLocaleString("en-US", { maximumSignificantDigits: 4 });
}

// The first index whose number is not below `value`.
export function firstFrom(rising, value) {
  let [low, high] = [0, rising.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (rising[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function nearestTo(rising, value) {
  const after = Math.min(firstFrom(rising, value), rising.length - 1);
  return after > 0 && value - rising[after - 1] < rising[after] - value ? after - 1 : after;
}

// The y at `x` on the line through these points, which stays level beyond its ends.
export function interpolate(xs, ys, x) {
  const after = firstFrom(xs, x);
  if (after === 0 || after === xs.length) return ys[Math.min(after, xs.length - 1)];
  return ys[after - 1] + ((ys[after] - ys[after - 1]) * (x - xs[after - 1])) / (xs[after] - xs[after - 1]);
}
