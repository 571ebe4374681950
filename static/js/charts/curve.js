// One metric of one job: its history as the server thins it, and the live points after that.
import { read } from "../shared/api.js";

// A page may stay open for a week. Beyond this many points, the server thins them again.
const MAX_POINTS = 6000;
const REFETCH_MILLISECONDS = 500;
const NOTHING = { steps: [], times: [], values: [], means: [], restarts: [], count: 0 };

export class Curve {
  // Each of these is {steps, times, values, means}. A value is a number, or the name of a non-finite one.
  whole = null;
  #detail = null;
  #superseded = null;
  #stale = true;
  // Live updates that came during a fetch, which may or may not hold them.
  #meanwhile = null;
  #fetchedAt = -Infinity;

  // `last` is {step, value}.
  constructor(jobId, name, last, onChange) {
    Object.assign(this, { jobId, name, last, onChange });
  }

  invalidate() {
    this.#stale = true;
  }

  add(update) {
    this.last = { step: update.steps.at(-1), value: update.values.at(-1) };
    if (this.#meanwhile?.length > 1000) this.#stale = true;
    else if (this.#meanwhile) this.#meanwhile.push(update);
    else if (!this.#stale) this.#append(update);
  }

  // The best that is at hand for these steps. Anything better is fetched, and `onChange` then called.
  points(steps = null) {
    const wantsDetail = steps && this.whole && this.whole.count > this.whole.steps.length;
    const hasDetail = wantsDetail && String(this.#detail?.range) === String(steps);
    if (this.#stale) this.#fetchWhole();
    else if (wantsDetail && (!hasDetail || this.#detail.stale)) this.#fetchDetail(steps);
    return hasDetail ? this.#detail : this.whole;
  }

  // What a restart has replaced, in the order in which it was logged.
  superseded() {
    if (this.whole?.rewound && !this.#superseded) {
      const placeholder = (this.#superseded = { ...NOTHING });
      this.#read({ superseded: true }).then((points) => {
        Object.assign(placeholder, points);
        this.onChange();
      });
    }
    return this.#superseded ?? NOTHING;
  }

  async #read(query) {
    const points = await read(`jobs/${this.jobId}/metrics/`, { name: this.name, means: true, ...query });
    return points ?? structuredClone(NOTHING);
  }

  #fetchWhole() {
    this.#fetch(async () => {
      const rest = this.#fetchedAt + REFETCH_MILLISECONDS - performance.now();
      if (rest > 0) await new Promise((resolve) => setTimeout(resolve, rest));
      this.#stale = false;
      this.whole = await this.#read();
      this.#fetchedAt = performance.now();
      this.#superseded = null;
      if (this.#detail) this.#detail.stale = true;
    });
  }

  #fetchDetail(range) {
    this.#fetch(async () => {
      this.#detail = { ...(await this.#read({ from_step: range[0], to_step: range[1] })), range };
    });
  }

  async #fetch(work) {
    if (this.#meanwhile) return;
    this.#meanwhile = [];
    await work();
    for (const update of this.#meanwhile) if (!this.#stale) this.#append(update);
    this.#meanwhile = null;
    this.onChange();
  }

  #append({ steps, times, values }) {
    const { whole } = this;
    const detail = this.#detail;
    steps.forEach((step, index) => {
      const isNext = step > (whole.steps.at(-1) ?? -Infinity);
      const age = (whole.times.at(-1) ?? -Infinity) - times[index];
      if (isNext ? age > 0 : age < 0) this.#stale = true; // the run went back
      if (this.#stale || !isNext) return;
      const isInDetail = detail && step > (detail.steps.at(-1) ?? detail.range[0] - 1) && step <= detail.range[1];
      for (const points of isInDetail ? [whole, detail] : [whole]) {
        points.count += 1;
        points.steps.push(step);
        points.times.push(times[index]);
        points.values.push(values[index]);
        points.means.push(typeof values[index] === "number" ? values[index] : null);
      }
      if (whole.steps.length > MAX_POINTS) this.#stale = true;
    });
  }
}
