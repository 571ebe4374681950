// What every signed-in page does.
import "./api_forms.js";
import "./tabs.js";
import "./times.js";
import { keepConnected } from "./socket.js";

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const source = document.querySelector(button.dataset.copy);
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(source.textContent);
  } else {
    // Over plain HTTP, browsers offer only the old way.
    getSelection().selectAllChildren(source);
    document.execCommand("copy");
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
});

const menu = document.querySelector("button.menu");
menu.addEventListener("click", () => menu.setAttribute("aria-expanded", menu.getAttribute("aria-expanded") !== "true"));

// In the capturing phase, so that it comes before whatever sends the form.
document.addEventListener(
  "submit",
  (event) => {
    const question = event.target.getAttribute("data-confirm");
    if (question && !confirm(question)) event.preventDefault();
  },
  true,
);

document.addEventListener("click", (event) => {
  const opener = event.target.closest("[data-opens]");
  if (opener) {
    const dialog = document.getElementById(opener.dataset.opens);
    if ("withPath" in opener.dataset) dialog.querySelector("[name=path]").value = opener.dataset.withPath;
    dialog.showModal();
  }
  event.target.closest("[data-closes]")?.closest("dialog").close();
});

for (const form of document.querySelectorAll("[data-filter]")) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const url = new URL(location);
    url.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", url);
    htmx.trigger(form.dataset.filter, "refresh");
  });
}

if (document.querySelector("[data-watch-jobs]")) {
  keepConnected(() => "/ws/jobs/", () => htmx.trigger(document.body, "jobs-changed"));
}
