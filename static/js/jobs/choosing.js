// Choosing jobs to compare. The choice outlasts refreshes, filters and pages of the list.
import { byId } from "../shared/elements.js";

const KEY = "jobs to compare";
const link = byId("compare");
const chosen = new Set(JSON.parse(sessionStorage.getItem(KEY) ?? "[]"));

function show() {
  sessionStorage.setItem(KEY, JSON.stringify([...chosen]));
  for (const box of document.querySelectorAll("[data-choose]")) {
    box.checked = chosen.has(box.value);
    box.disabled = !box.checked && chosen.size >= link.dataset.most;
  }
  byId("chosen").hidden = chosen.size === 0;
  link.textContent = `Compare ${chosen.size}`;
  link.search = `?jobs=${[...chosen].sort((a, b) => a - b)}`;
}

document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-choose]")) return;
  chosen[target.checked ? "add" : "delete"](target.value);
  show();
});
byId("choose-none").onclick = () => {
  chosen.clear();
  show();
};
document.addEventListener("htmx:afterSwap", show);
addEventListener("pageshow", show);
