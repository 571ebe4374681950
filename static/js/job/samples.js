// A job's hardware series: their history as the server thins it, and the live samples after that.
import { read } from "../shared/api.js";

const POINTS = 600;
const MAX_POINTS = 2400;

const keyOf = ({ attempt, replica, device, name }) => [attempt, replica, device, name].join();

export class Samples {
  // Each is {attempt, replica, device, name, times, values, means, last}. An unavailable value is null.
  series = new Map();
  #range = null;
  #stale = true;
  #meanwhile = null;

  constructor(jobId, onFetched) {
    Object.assign(this, { jobId, onFetched });
  }

  invalidate() {
    this.#stale = true;
  }

  add(updates) {
    this.#meanwhile?.push(updates);
    for (const update of updates) {
      const series = this.#own(update);
      series.last = update.values.at(-1);
      update.times.forEach((time, index) => {
        if (this.#stale || time <= series.times.at(-1) || time > this.#range?.[1]) return;
        series.times.push(time);
        series.values.push(update.values[index]);
        series.means.push(update.values[index]);
        this.#stale = series.times.length > MAX_POINTS;
      });
    }
  }

  // Fetches these Unix times, or all for null, unless they are at hand.
  async want(range) {
    if (this.#meanwhile || (!this.#stale && String(range) === String(this.#range))) return;
    [this.#meanwhile, this.#stale, this.#range] = [[], false, range];
    const period = range && { from_time: Math.max(0, range[0] - 1), to_time: range[1] + 1 };
    const answer = await read(`jobs/${this.jobId}/telemetry/`, { points: POINTS, means: true, ...period });
    for (const fetched of answer?.series ?? []) {
      Object.assign(this.#own(fetched), fetched, !range && { last: fetched.values.at(-1) });
    }
    const meanwhile = this.#meanwhile;
    this.#meanwhile = null;
    meanwhile.forEach((updates) => this.add(updates));
    this.onFetched();
  }

  #own(given) {
    if (!this.series.has(keyOf(given))) this.series.set(keyOf(given), { ...given, times: [], values: [], means: [] });
    return this.series.get(keyOf(given));
  }
}
