// Each kind of connection has its own boxes.
const kind = document.getElementById("field-kind");

function showBoxes() {
  const boxes = document.getElementById(`kind-${kind.value}`).content.cloneNode(true);
  document.querySelector("[data-kind-fields]").replaceChildren(boxes);
}

if (kind) {
  kind.addEventListener("change", showBoxes);
  showBoxes();
}

// A git connection takes a token or an SSH key, as its prefix says.
function showGitBoxes(prefix) {
  const wanted = /^\s*(ssh:\/\/|[^/:]+@)/i.test(prefix.value) ? "ssh" : "token";
  for (const boxes of prefix.form.querySelectorAll("[data-git]")) boxes.hidden = boxes.disabled = boxes.dataset.git !== wanted;
}

document.querySelectorAll("[name=prefix]").forEach(showGitBoxes);
document.addEventListener("input", ({ target }) => target.name === "prefix" && showGitBoxes(target));
