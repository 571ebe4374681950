// The job page: one socket feeds every tab.
import { Board } from "../charts/board.js";
import { Run } from "../charts/run.js";
import { Address } from "../shared/address.js";
import { byId } from "../shared/elements.js";
import { Hardware } from "./hardware.js";
import { LogView, whoseLog } from "./log.js";
import { hasRolledBack, showLastLines, showLatestValues } from "./overview.js";
import { showProgress } from "./progress.js";
import { followResults } from "./results.js";
import { showTexts } from "./texts.js";

const { id, label, startedAt } = byId("job").dataset;
const run = new Run(id, label, startedAt);

new Board([run], new Address(byId("tab-charts")));
new Hardware(run);
new LogView(run);
for (const show of [showLatestValues, showLastLines, showProgress, showTexts]) show(run);

// Once, so that the box can be unticked again.
function showBothBranches() {
  if (!hasRolledBack()) return;
  document.removeEventListener("htmx:oobAfterSwap", showBothBranches);
  const box = byId("superseded").querySelector("input");
  if (!box.checked) box.click();
}
document.addEventListener("htmx:oobAfterSwap", showBothBranches);
showBothBranches();

const profilesTab = new Address(byId("tab-profiles")).tab;
function loadProfiles() {
  if (!byId("profiles").hidden) htmx.ajax("GET", byId("profiles").dataset.source + profilesTab.search, "#profiles");
}
profilesTab.addEventListener("tab-shown", loadProfiles);

run.on("state", () => {
  htmx.trigger(document.body, "job-changed");
  followResults(!run.ended);
  loadProfiles();
  if (!run.ended) return;
  byId("first-point")?.remove();
  for (const log of document.querySelectorAll("#job [data-empty]")) log.dataset.empty = "The job printed nothing.";
});
run.connect(whoseLog);
