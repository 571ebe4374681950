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
