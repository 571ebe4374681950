// The file goes to the server as bytes, so that the one reader there works out how it was saved.
import { call } from "../shared/api.js";
import { send, valuesOf } from "../shared/api_forms.js";

const form = document.querySelector("[data-import]");

form?.addEventListener("submit", (event) => {
  event.preventDefault();
  const [file] = form.querySelector("[type=file]").files;
  send(form, async () => {
    const template = await call("POST", `${form.dataset.import}?${new URLSearchParams(valuesOf(form))}`, file);
    const advice = template.warnings.length ? `Before it can launch: ${template.warnings.join(" ")}` : "";
    return { ...template, advice };
  });
});

form?.addEventListener("change", () => {
  const team = form.elements.team?.closest(".field");
  if (team) team.hidden = form.elements.scope.value === "personal";
});
