// A text that is refused must leave the form as it is, so it is tried before the page is replaced.
const box = document.getElementById("spec-import");

box.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const answer = await fetch(form.action, { method: "POST", body: new FormData(form) }).catch(() => null);
  const page = answer?.status === 400 && new DOMParser().parseFromString(await answer.text(), "text/html");
  const refusal = page && page.getElementById(box.id);
  if (!refusal) return form.submit();
  box.replaceChildren(...refusal.children);
  box.querySelector("textarea").focus();
});
