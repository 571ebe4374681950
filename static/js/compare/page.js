// The Compare page: a socket for each job feeds the charts, and the tables follow.
import { Board } from "../charts/board.js";
import { Run } from "../charts/run.js";
import { Address } from "../shared/address.js";

const TABLE_MILLISECONDS = 3000;
const runs = [...document.querySelectorAll("[data-run]")].map(({ dataset }) => new Run(dataset.run, dataset.label, dataset.startedAt));
new Board(runs, new Address());

let waiting = null;
function refreshTables() {
  waiting ??= setTimeout(() => {
    waiting = null;
    htmx.trigger("#comparison", "refresh");
  }, TABLE_MILLISECONDS);
}

for (const run of runs) {
  run.on("series", ({ metrics }) => metrics.length && refreshTables());
  run.on("state", refreshTables);
  run.connect({ logs: false });
}
