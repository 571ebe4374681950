// What a job printed, and how its hardware stood, at the time of a point.
import { logRow } from "../logs/rows.js";
import { read } from "../shared/api.js";
import { byId, element } from "../shared/elements.js";
import { nearestTo } from "../shared/numbers.js";
import { PANELS, belongsTo, readingOf } from "./readings.js";

const NEAR_SECONDS = 5;
const AROUND_SECONDS = 30;
const LINES = 41;
let turns = 0;

function tiles(allSeries, time) {
  const sampled = allSeries.filter((series) => series.times.length);
  const valueOf = ({ times, values }) => values[nearestTo(times, time)];
  const panels = PANELS.filter((panel) => sampled.some((series) => belongsTo(panel, series)));
  if (!panels.length) return [element("p", { className: "muted" }, `No telemetry was sampled within ${NEAR_SECONDS} seconds of it.`)];
  return panels.map((panel) =>
    element("div", { className: "tile" }, element("span", {}, panel.title), element("b", {}, readingOf(panel, sampled, valueOf))),
  );
}

export async function showMoment(run, title, time) {
  const turn = ++turns;
  const [log, telemetry] = await Promise.all([
    read(`jobs/${run.id}/logs/lines/`, { time, limit: LINES }),
    read(`jobs/${run.id}/telemetry/`, { from_time: time - NEAR_SECONDS, to_time: time + NEAR_SECONDS }),
  ]);
  if (turn !== turns) return;
  const lineUrl = (id) => `/jobs/${run.id}/logs/${id ? `?line=${id}` : ""}`;
  byId("moment-title").textContent = title;
  byId("moment-time").textContent = `${run.label} · ${new Date(time * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" })}`;
  byId("moment-readings").replaceChildren(...tiles(telemetry?.series ?? [], time));
  byId("moment-log").replaceChildren(...(log?.lines ?? []).map((line) => logRow(line, lineUrl(line.id), line.id === log.focus)));
  byId("moment-in-log").href = lineUrl(log?.focus);
  byId("moment-in-telemetry").href = `/jobs/${run.id}/telemetry/?at=${time}&from=${Math.floor(time - AROUND_SECONDS)}&to=${Math.ceil(time + AROUND_SECONDS)}`;
  byId("moment").showModal();
  const box = byId("moment-log");
  box.scrollTop = (box.querySelector("[aria-current]")?.offsetTop ?? 0) - box.clientHeight / 2;
}
