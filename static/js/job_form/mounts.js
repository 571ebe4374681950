// The rows that mount something: what each offers for the chosen team, and where it would be mounted.

const box = (row, column) => row.querySelector(`[name$=".${column}"]`);

// Teams have things of the same name, so a choice is kept across a change of team where it can be.
export function offerTeamsOwn(form, team) {
  for (const option of form.querySelectorAll("option[data-teams]")) {
    option.hidden = !option.dataset.teams.split(" ").includes(team);
    if (option.closest("datalist")) option.disabled = option.hidden;
  }
  for (const menu of form.querySelectorAll(".row select")) {
    if (!menu.selectedOptions[0]?.hidden) continue;
    const namesake = [...menu.options].find((option) => !option.hidden && option.value === menu.value);
    if (namesake) namesake.selected = true;
  }
}

// A pinned version means nothing for another dataset, and a read-only share allows one mode.
export function followChoice(menu) {
  const row = menu.closest(".row");
  if (menu.name === "datasets.name") box(row, "version").value = "";
  if (menu.name === "workspaces.name" && "readOnly" in menu.selectedOptions[0].dataset) box(row, "mode").value = "ro";
  if (menu.name === "inputs.kind") box(row, "part").value = "";
}

// Each arranges a row's boxes, and returns its default mount point if the row is in use.
const ARRANGE = {
  datasets(row) {
    const [name, menu] = [box(row, "name"), box(row, "version")];
    const pinned = menu.value;
    const versions = new Set(["", ...(name.selectedOptions[0].dataset.versions?.split(" ") ?? []), pinned]);
    if ([...versions].join() !== [...menu.options].map((option) => option.value).join()) {
      menu.replaceChildren(...[...versions].map((number) => new Option(number ? `Version ${number}` : "Newest", number)));
      menu.value = pinned;
    }
    return name.value && `/input/${name.value}`;
  },
  workspaces(row) {
    const name = box(row, "name").value;
    return name && `/workspace/${name.split("/").at(-1)}`;
  },
  inputs(row) {
    const [kind, source, part] = [box(row, "kind").value, box(row, "source"), box(row, "part")];
    source.setAttribute("list", kind === "model" ? "input-models" : "input-jobs");
    source.placeholder = kind === "model" ? "name:version" : "Job number";
    part.hidden = kind !== "checkpoint" && kind !== "path";
    part.placeholder = kind === "checkpoint" ? "Step, or latest" : "e.g. model";
    const name = source.value.trim().replace(/^#/, "");
    const points = { model: `/input/${name.split(":")[0]}`, checkpoint: "/input-checkpoint" };
    return name && (points[kind] ?? `/input/job-${name}`);
  },
};

export const MOUNT_KINDS = Object.keys(ARRANGE);

// Returns the mount points in use.
export function arrangeRows(kind) {
  const points = [];
  for (const row of document.querySelectorAll(`#${kind} .row`)) {
    const [usual, mount] = [ARRANGE[kind](row), box(row, "mount")];
    mount.placeholder = usual || "Mount point";
    if (usual) points.push(mount.value.trim() || usual);
  }
  document.querySelector(`#tab-${kind} .count`).textContent = points.length || "";
  return points;
}
