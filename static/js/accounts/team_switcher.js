// A pick from the open list switches at once. On a closed list every arrow key is a change too,
// so there the switch waits for Enter, or the page would leave at the first team on the way.
const form = document.querySelector("[data-team-switcher]");
let keyIsDown = false;

form?.addEventListener("keydown", (event) => {
  keyIsDown = true;
  setTimeout(() => (keyIsDown = false));
  if (event.key === "Enter" && !form.querySelector("button").hidden) {
    event.preventDefault();
    form.requestSubmit();
  }
});

form?.addEventListener("change", () => {
  if (keyIsDown) form.querySelector("button").hidden = false;
  else form.requestSubmit();
});
