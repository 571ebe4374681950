// The Multi-node tab is the same form with one more step, which takes over the time limit.
const step = document.getElementById("multi-node");

export function followTabs(form) {
  const [limit, total] = ["max_runtime", "total_runtime"].map((name) => form.elements.namedItem(name));
  const show = (isOn) => {
    const changes = step.hidden === isOn;
    if (changes) (isOn ? total : limit).value = (isOn ? limit : total).value;
    step.hidden = step.querySelector("fieldset").disabled = !isOn;
    limit.closest(".field").hidden = isOn;
    if (changes) form.dispatchEvent(new Event("input", { bubbles: true }));
  };
  document.getElementById("tab-form").addEventListener("tab-shown", () => show(false));
  document.getElementById("tab-multi-node").addEventListener("tab-shown", () => show(true));
  total.value ||= limit.value;
  show(!step.hidden);
}

// Until it is chosen by hand: what serves a port, such as JupyterLab, runs on the first replica.
let runOnIsDefault = !step.hasAttribute("data-filled-in");

export function suggestRunOn(form, changed) {
  const [runOn, run, ports] = ["run_on", "run", "ports"].map((name) => form.elements.namedItem(name));
  if (changed === runOn) runOnIsDefault = false;
  if (runOnIsDefault) runOn.value = ["command", "image"].includes(run.value) && ports.value.trim() ? "first" : "all";
}
