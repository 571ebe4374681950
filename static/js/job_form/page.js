// Create Job. The server checks the form and writes the previews; this only shows, hides and adds fields.
import { selectTab } from "../shared/tabs.js";

const form = document.getElementById("job-form");
const field = (name) => form.elements.namedItem(name);

function showChosenParts() {
  for (const part of form.querySelectorAll("[data-run]")) part.hidden = !part.dataset.run.includes(field("run").value);
  for (const part of form.querySelectorAll("[data-recipe]")) part.hidden = part.dataset.recipe !== field("recipe").value;
}

function offerTeamsOwn() {
  const team = field("team").value;
  for (const option of form.querySelectorAll("option[data-team]")) {
    option.hidden = team !== "" && option.dataset.team !== team;
  }
}

// Returns the mount points in use, after showing each row's default one.
function mountPoints(panel) {
  const points = [];
  for (const row of panel.querySelectorAll(".row")) {
    const name = row.querySelector("select").value.split(":")[0];
    const mount = row.querySelector("input");
    mount.placeholder = name ? panel.dataset.defaultMount + name : "Mount point";
    if (name) points.push(mount.value.trim() || mount.placeholder);
  }
  document.querySelector(`#tab-${panel.id} .count`).textContent = points.length || "";
  return points;
}

function showDefaults() {
  mountPoints(document.getElementById("workspaces"));
  const datasets = mountPoints(document.getElementById("datasets"));
  for (const input of form.querySelectorAll('[name$=".train_data"]')) {
    input.dataset.builtIn ??= input.placeholder;
    const named = [...input.closest("[data-recipe]").querySelectorAll("input")].map((other) => other.value.trim());
    const unused = datasets.filter((point) => !named.some((path) => `${path}/`.startsWith(`${point}/`)));
    input.placeholder = !datasets.length ? input.dataset.builtIn : unused.length === 1 ? unused[0] : "";
  }
}

function update() {
  showChosenParts();
  offerTeamsOwn();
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
  if (event.key !== "Enter" || !field("then")) return;
  event.preventDefault();
  form.requestSubmit(field("then"));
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
  update();
});
update();

for (const details of form.querySelectorAll("details")) {
  details.open = [...details.querySelectorAll("input, select")].some((control) => control.value);
}
const firstError = form.querySelector("p.error");
const onlyWorkspaces = field("workspaces.name").value && !field("datasets.name").value;
if (form.querySelector("#workspaces .error") ? !form.querySelector("#datasets .error") : onlyWorkspaces) {
  selectTab(document.getElementById("tab-workspaces"));
}
if (firstError) {
  firstError.scrollIntoView({ block: "center" });
  form.querySelector('[aria-invalid="true"]')?.focus({ preventScroll: true });
}
