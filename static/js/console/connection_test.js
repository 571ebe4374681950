// "Test connection": of a cluster as it is saved, or of the settings in the button's form.
import { call } from "../shared/api.js";
import { clearProblems, showProblem, valuesOf } from "../shared/api_forms.js";
import { element } from "../shared/elements.js";

const TONES = { ok: "succeeded", warning: "note", failed: "failed" };

function row({ name, outcome, detail }) {
  const state = element("span", { className: `state ${TONES[outcome]}` }, outcome);
  return element("p", {}, state, element("b", {}, name), element("span", {}, detail));
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-tests]");
  if (!button) return;
  const { tests, executor, opens } = button.dataset;
  const form = button.form ?? document.querySelector(`#${opens} form`);
  const checks = form.querySelector(".checks");
  clearProblems(form);
  checks.textContent = "Testing…";
  try {
    const answer = await call("POST", tests, executor ? { executor, settings: valuesOf(form).settings } : {});
    checks.replaceChildren(...answer.checks.map(row));
    checks.scrollIntoView({ block: "nearest" });
  } catch (error) {
    checks.replaceChildren();
    showProblem(form, error);
  }
});
