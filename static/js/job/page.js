// The job page: one socket feeds every tab.
import { keepConnected } from "../shared/socket.js";
import { showHardware } from "./hardware.js";
import { showLog, noteSkippedLog } from "./log.js";
import { showMetrics } from "./metrics.js";
import { followResults } from "./results.js";

const FINAL_STATES = ["succeeded", "failed", "killed"];
const jobId = document.getElementById("job").dataset.id;
let cursor = "recent";

function stopExpectingOutput() {
  document.getElementById("first-point")?.remove();
  for (const log of document.querySelectorAll("[data-empty]")) log.dataset.empty = "The job printed nothing.";
}

keepConnected(
  () => `/ws/jobs/${jobId}/?cursor=${cursor}`,
  (message) => {
    cursor = message.cursor ?? cursor;
    if (message.type === "logs") showLog(message);
    if (message.type === "series") {
      if (message.log_skipped) noteSkippedLog();
      showMetrics(message.metrics);
      showHardware(message.telemetry);
    }
    if (message.type === "state") {
      const ended = FINAL_STATES.includes(message.job.state);
      htmx.trigger(document.body, "job-changed");
      followResults(!ended);
      if (ended) stopExpectingOutput();
    }
  },
);
