// The Results tab: folders open in place, and the listing keeps up with a running job.
import { opensElsewhere } from "../shared/tabs.js";
import { updateTimes } from "../shared/times.js";

const REFRESH_MILLISECONDS = 2000;
const panel = document.getElementById("results");
let turns = 0;
let shown;

async function refresh() {
  if (panel.hidden) return;
  const query = location.search;
  const response = await fetch(panel.dataset.source + query).catch(() => null);
  if (!response?.ok || response.redirected) return;
  const html = await response.text();
  if (query !== location.search || html === shown) return;
  const typed = document.getElementById("model-name");
  if (typed && typed === document.activeElement) return;
  const focused = panel.contains(document.activeElement) && document.activeElement.href;
  panel.innerHTML = shown = html;
  if (typed) document.getElementById("model-name")?.replaceWith(typed);
  [...panel.querySelectorAll("a")].find((link) => link.href === focused)?.focus();
  updateTimes();
}

export async function followResults(running) {
  const turn = ++turns;
  do {
    const began = performance.now();
    await refresh();
    // A huge folder is slow to list, and is then listed less often.
    const pause = Math.max(REFRESH_MILLISECONDS, 10 * (performance.now() - began));
    await new Promise((resolve) => setTimeout(resolve, pause));
  } while (running && turn === turns);
}

panel.addEventListener("click", (event) => {
  const link = event.target.closest("[data-folder]");
  if (!link || opensElsewhere(event)) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  refresh();
});
document.getElementById("tab-results").addEventListener("tab-shown", refresh);
