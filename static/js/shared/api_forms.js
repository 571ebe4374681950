// Pages only read. A form that changes something names its API route, and is sent there as JSON:
//   data-api     the route; {box} stands for the value of that box
//   data-method  POST unless given
//   data-then    the page to go to, where {key} is taken from the answer; otherwise this page is loaded again
//   data-done    a message for that page, with {key} likewise
//   data-show    instead of leaving: the id of an element to reveal, whose [data-answer=key] parts are filled in
//   data-nests   a box named a.b is sent as {a: {b}}
// A checkbox is true or false, a number box a number. An empty box is left out, unless it or the form has data-keep-empty.
import { call, messagesIn, Refusal } from "./api.js";
import { element, withCode } from "./elements.js";

const DONE = "runyard-done";
const filled = (text, values, encode = String) => text.replace(/\{(\w+)\}/g, (_, key) => encode(values?.[key] ?? ""));

export function valuesOf(form, submitter) {
  const values = submitter?.name ? { [submitter.name]: submitter.value } : {};
  const keepsEmpty = (box) => box.closest("[data-keep-empty]");
  for (const box of form.querySelectorAll("[name]:not(:disabled, button, [type=file], [name=csrfmiddlewaretoken])")) {
    if (box.type === "checkbox") values[box.name] = box.checked;
    else if (box.type === "radio" && !box.checked) continue;
    else if (box.type === "number" && (box.value || keepsEmpty(box))) values[box.name] = box.value ? Number(box.value) : null;
    else if ("oneLineTrimmed" in box.dataset) values[box.name] = box.value.replace(/^([^\n]+)\n$/, "$1"); // as copied from a terminal
    else if (box.value || keepsEmpty(box)) values[box.name] = box.value;
  }
  for (const [name, value] of form.hasAttribute("data-nests") ? Object.entries(values) : []) {
    const [outer, inner] = name.split(".");
    if (!inner) continue;
    delete values[name];
    (values[outer] ??= {})[inner] = value;
  }
  return values;
}

const line = (className, text, role) => element("p", { className, role }, ...withCode(text));

function announce(tone, text) {
  document.querySelector("main > [data-announced]")?.remove();
  const notice = line(`notice ${tone}`, text, tone === "error" ? "alert" : "status");
  notice.dataset.announced = "";
  document.querySelector("main").prepend(notice);
  notice.scrollIntoView({ block: "nearest" });
}

export function showProblem(form, error) {
  if (!(error instanceof Refusal)) error = { message: error instanceof TypeError ? "No answer from the server." : error.message, fields: {} };
  const unplaced = Object.keys(error.fields).length ? [] : [error.message];
  for (const [name, value] of Object.entries(error.fields)) {
    const own = form.hasAttribute("data-nests") ? name.split(".", 2).join(".") : name;
    const box = form.querySelector(`.field [name="${CSS.escape(own)}"]`);
    if (!box?.checkVisibility()) {
      unplaced.push(...messagesIn(value));
      continue;
    }
    box.setAttribute("aria-invalid", "true");
    const message = line("error", messagesIn(value).join(" "), "alert");
    message.dataset.refused = "";
    box.after(message);
  }
  form.querySelector("[aria-invalid]")?.focus();
  const slot = form.querySelector("[data-problem]");
  if (slot) slot.replaceChildren(...withCode(unplaced.join(" ")));
  else if (unplaced.length) announce("error", unplaced.join(" "));
}

export function clearProblems(form) {
  form.querySelectorAll("[data-refused]").forEach((message) => message.remove());
  form.querySelectorAll("[aria-invalid]").forEach((box) => box.removeAttribute("aria-invalid"));
  form.querySelector("[data-problem]")?.replaceChildren();
}

// Runs `work`, which returns the API's answer, and does what the form's attributes ask.
export async function send(form, work) {
  const buttons = [...form.querySelectorAll("button:not([type=button], :disabled)")];
  clearProblems(form);
  buttons.forEach((button) => (button.disabled = true));
  try {
    finish(form, await work());
  } catch (error) {
    showProblem(form, error);
  }
  buttons.forEach((button) => (button.disabled = false));
}

// Through getAttribute, since a box named "dataset" hides `form.dataset`.
function finish(form, answer) {
  const [then, done, show] = ["then", "done", "show"].map((name) => form.getAttribute(`data-${name}`));
  if (show) {
    const target = document.getElementById(show);
    for (const part of target.querySelectorAll("[data-answer]")) part.textContent = answer[part.dataset.answer];
    form.closest("dialog")?.close();
    form.reset();
    if (target instanceof HTMLDialogElement) {
      target.addEventListener("close", () => location.reload(), { once: true });
      target.showModal();
    } else target.hidden = false;
    return;
  }
  if (done) sessionStorage.setItem(DONE, filled(done, answer));
  if (then) location.assign(filled(then, answer, encodeURIComponent));
  else location.reload();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  const route = form.getAttribute("data-api");
  if (!route || event.defaultPrevented) return;
  event.preventDefault();
  const values = valuesOf(form, event.submitter);
  send(form, () => call(form.getAttribute("data-method") ?? "POST", filled(route, values, encodeURIComponent), values));
});

if (sessionStorage.getItem(DONE)) announce("success", sessionStorage.getItem(DONE));
sessionStorage.removeItem(DONE);
