// Create Job. The server checks the form and writes the previews; this only shows, hides and adds fields.
import { selectTab } from "../shared/tabs.js";
import { arrangeImage, arrangeSize } from "./compute.js";
import { arrangeRows, followChoice, MOUNT_KINDS, offerTeamsOwn } from "./mounts.js";
import { followTabs, suggestRunOn } from "./multi_node.js";

const form = document.getElementById("job-form");
const field = (name) => form.elements.namedItem(name);

function showChosenParts() {
  for (const part of form.querySelectorAll("[data-run]")) part.hidden = !part.dataset.run.includes(field("run").value);
  for (const part of form.querySelectorAll("[data-recipe]")) part.hidden = part.dataset.recipe !== field("recipe").value;
}

function showDefaults() {
  const { datasets } = Object.fromEntries(MOUNT_KINDS.map((kind) => [kind, arrangeRows(kind)]));
  for (const input of form.querySelectorAll('[name$=".train_data"]')) {
    input.dataset.builtIn ??= input.placeholder;
    const named = [...input.closest("[data-recipe]").querySelectorAll("input")].map((other) => other.value.trim());
    const unused = datasets.filter((point) => !named.some((path) => `${path}/`.startsWith(`${point}/`)));
    input.placeholder = !datasets.length ? input.dataset.builtIn : unused.length === 1 ? unused[0] : "";
  }
}

// On a blank form the recipe is only a default, which gives way to a repository or an image.
let runIsDefault = field("run").value === "recipe" && !field("name").value;

function suggestRun(changed) {
  if (changed.closest("[data-run]") || changed.name === "run") runIsDefault = false;
  if (runIsDefault) field("run").value = field("code.repository").value.trim() ? "script" : field("image_name").value ? "image" : "recipe";
}

function update(changed) {
  arrangeSize(form, changed);
  arrangeImage(form, changed);
  suggestRunOn(form, changed);
  showChosenParts();
  offerTeamsOwn(form, field("team").value || form.getAttribute("data-team"));
  showDefaults();
}

function clearErrors(part) {
  part.querySelectorAll("p.error").forEach((error) => error.remove());
  part.querySelectorAll("[aria-invalid]").forEach((control) => control.removeAttribute("aria-invalid"));
  if (!form.querySelector("p.error")) form.querySelector(".notice.error")?.remove();
}

function clear(row) {
  clearErrors(row);
  for (const control of row.querySelectorAll("input, textarea, select")) control.value = control.options?.[0].value ?? "";
  return row;
}

form.addEventListener("click", (event) => {
  const button = event.target.closest("[data-add-row], [data-remove-row]");
  if (!button) return;
  const table = button.closest("[data-rows]");
  const rows = [...table.querySelectorAll(".row")];
  if (button.matches("[data-add-row]")) {
    rows.at(-1).after(clear(rows[0].cloneNode(true)));
    rows.at(-1).nextElementSibling.firstElementChild.focus();
  } else if (rows.length > 1) {
    button.closest(".row").remove();
    table.querySelector("[data-add-row]").focus();
  } else {
    clear(rows[0]);
  }
  form.dispatchEvent(new Event("input", { bubbles: true }));
});

field("template_name").addEventListener("keydown", (event) => {
  const button = form.querySelector('[name="then"][value="save-template"]');
  if (event.key !== "Enter" || !button) return;
  event.preventDefault();
  form.requestSubmit(button);
});

// A double click must not launch twice.
let submitted = false;
form.addEventListener("submit", (event) => {
  if (submitted) event.preventDefault();
  submitted = true;
  setTimeout(() => (submitted = false), 5000);
});
addEventListener("pageshow", () => {
  submitted = false;
  update();
});
form.addEventListener("input", ({ target }) => {
  const edited = target.closest(".row, .field");
  if (edited) clearErrors(edited);
  if (target.matches(".row select")) followChoice(target);
  if (target !== form) suggestRun(target);
  update(target);
});
followTabs(form);
update();

for (const details of form.querySelectorAll("details")) {
  details.open = [...details.querySelectorAll("input, select, textarea")].some((control) => (control.type === "checkbox" ? control.checked : control.value));
}
const firstError = form.querySelector("p.error");
const firstWith = (selector) => MOUNT_KINDS.find((kind) => form.querySelector(selector(kind)));
const opened = firstWith((kind) => `#${kind} .error`) ?? firstWith((kind) => `#tab-${kind} .count:not(:empty)`);
if (opened) selectTab(document.getElementById(`tab-${opened}`));
if (firstError) {
  firstError.scrollIntoView({ block: "center" });
  form.querySelector('[aria-invalid="true"]')?.focus({ preventScroll: true });
}
