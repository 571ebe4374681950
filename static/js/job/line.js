const MOST_POINTS = 12000;
const STRETCHES = 2000;

// The points of one line. A value is a number, null for a gap, or the name of a non-finite value.
export class Line {
  x = [];
  y = [];
  marks = [];
  last = null;

  add(xs, values) {
    values.forEach((value, index) => {
      const finite = typeof value === "number";
      this.x.push(xs[index]);
      this.y.push(finite ? value : null);
      if (typeof value === "string") this.marks.push({ x: xs[index], name: value });
    });
    this.last = values.at(-1);
    if (this.x.length > MOST_POINTS) this.#thin();
    if (this.marks.length > STRETCHES) this.marks = this.marks.filter((_, index) => index % 2 === 0);
  }

  get hasValues() {
    return this.marks.length > 0 || this.y.some((value) => value !== null);
  }

  // A page may stay open for a week. Each stretch of x keeps its low and its high, so spikes stay.
  #thin() {
    const { x, y } = this;
    const low = x.reduce((a, b) => Math.min(a, b));
    const width = (x.reduce((a, b) => Math.max(a, b)) - low) / STRETCHES || 1;
    const stretches = new Map();
    y.forEach((value, index) => {
      const key = Math.floor((x[index] - low) / width);
      if (!stretches.has(key)) stretches.set(key, {});
      const stretch = stretches.get(key);
      if (value === null) {
        stretch.gap ??= index;
        return;
      }
      if (!(y[stretch.low] <= value)) stretch.low = index;
      if (!(y[stretch.high] >= value)) stretch.high = index;
    });
    const keep = new Set([0, x.length - 1, ...[...stretches.values()].flatMap(Object.values)]);
    this.x = x.filter((_, index) => keep.has(index));
    this.y = y.filter((_, index) => keep.has(index));
  }
}
