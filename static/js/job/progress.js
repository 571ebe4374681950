import { byId } from "../shared/elements.js";
import { whole } from "../shared/numbers.js";
import { duration } from "../shared/times.js";

export function showProgress(run) {
  let latest = null;
  const show = (progress) => {
    latest = progress ?? latest;
    if (!latest) return;
    const { step, total, seconds_left: left } = latest;
    const parts = [`Step ${whole(step)} of ${whole(total)}`, `${Math.floor((100 * step) / total)}%`];
    if (left && !run.ended) parts.push(`about ${duration(Math.max(1, left), 2)} left`);
    const [bar, text] = byId("progress").children;
    bar.value = step / total;
    text.textContent = parts.join(" · ");
    byId("progress").hidden = run.ended && step === total;
  };
  run.on("progress", show);
  run.on("state", ({ job }) => show(latest ?? job.progress));
}
