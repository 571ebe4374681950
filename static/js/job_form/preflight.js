// The preflight's answer may come just as Launch is being aimed at. The page then moves, and the buttons stay.
const panel = document.getElementById("preflight");
const buttons = document.querySelector("#job-form .submit");
let top = null;

panel.addEventListener("htmx:beforeSwap", () => {
  top = buttons.matches(":hover") ? buttons.getBoundingClientRect().top : null;
});
panel.addEventListener("htmx:afterRequest", () => {
  if (top !== null) scrollBy({ top: buttons.getBoundingClientRect().top - top, behavior: "instant" });
  top = null;
});
