// The Try it box: a question becomes a job, which is followed until it has answered.
import { call, read } from "./api.js";
import { clearProblems, showProblem, valuesOf } from "./api_forms.js";
import { element } from "./elements.js";

const POLL = 500;
const FINAL = ["succeeded", "failed", "killed"];

async function follow(job, output) {
  const link = element("a", { href: `/jobs/${job.id}/` }, `Job ${job.id}`);
  for (; job && !FINAL.includes(job.state); job = await read(`jobs/${job.id}/`)) {
    if (!output.textContent.endsWith(`${job.state}…`)) output.replaceChildren(link, ` is ${job.state}…`);
    await new Promise((resolve) => setTimeout(resolve, POLL));
  }
  const [answer] = (job && (await read(`jobs/${job.id}/texts/`, { name: "answer" }))?.results) ?? [];
  if (answer) output.replaceChildren(element("b", {}, answer.text), " ", element("span", { className: "muted" }, "from ", link));
  else output.replaceChildren(link, ` gave no answer. ${job?.diagnosis?.summary ?? ""}`);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-ask]")) return;
  event.preventDefault();
  const button = form.querySelector("button");
  clearProblems(form);
  button.disabled = true;
  try {
    await follow(await call("POST", form.dataset.ask, valuesOf(form)), form.querySelector("output"));
  } catch (error) {
    showProblem(form, error);
  }
  button.disabled = false;
});
