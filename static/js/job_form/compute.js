// The boxes that depend on the choice of size and of image.

export function arrangeSize(form, changed) {
  const cheapest = form.querySelector('[name="instance"][value="*"]').checked;
  const cluster = form.elements.namedItem("cluster");
  const open = cluster.options[0];
  const part = form.querySelector("#accelerator");
  const switched = changed?.name === "instance" && part.hidden === cheapest;
  part.hidden = !cheapest;
  open.textContent = cheapest ? "Any" : "default (the first)";
  open.hidden = !cheapest && !("optional" in open.dataset);
  if (switched && cheapest) cluster.value = "";
  else if (open.hidden && open.selected) cluster.selectedIndex = 1;
}

export function arrangeImage(form, changed) {
  const [name, tag] = ["image_name", "image_tag"].map((box) => form.elements.namedItem(box));
  const { tags, about } = name.selectedOptions[0].dataset;
  if (!changed || changed === name) {
    const kept = changed ? "" : tag.value;
    tag.replaceChildren(...(tags?.split(" ") ?? []).map((each) => new Option(each, each, false, each === kept)));
  }
  form.querySelector("#about-image_name .help").textContent = about ?? "";
  form.querySelector('[data-image="listed"]').hidden = !tags;
  form.querySelector('[data-image="other"]').hidden = name.value !== "*";
  for (const notice of form.querySelectorAll('[data-image="any"]')) notice.hidden = !name.value;
}
