// Line numbers, indentation, a kept draft and file opening for the text area of a YAML file.

const text = document.getElementById("text");
const numbers = document.getElementById("line-numbers");
const file = document.getElementById("file");

function number() {
  numbers.textContent = text.value.split("\n").map((_, index) => index + 1).join("\n");
  numbers.scrollTop = text.scrollTop;
}

function replaceAll(content) {
  text.value = content;
  text.dispatchEvent(new Event("input", { bubbles: true }));
}

function decoded(bytes) {
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()] ?? "utf-8";
  return new TextDecoder(encoding, { fatal: true }).decode(bytes);
}

text.addEventListener("input", () => {
  number();
  sessionStorage.setItem(text.dataset.draft, text.value);
});
text.addEventListener("scroll", () => (numbers.scrollTop = text.scrollTop));
text.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  const line = text.value.slice(0, text.selectionStart).split("\n").at(-1);
  // Unlike setRangeText, this can be undone.
  document.execCommand("insertText", false, `\n${line.match(/^ */)[0]}${/:\s*$/.test(line) ? "  " : ""}`);
});

document.getElementById("open-file").addEventListener("click", () => file.click());
file.addEventListener("change", async () => {
  const [chosen] = file.files;
  if (!chosen) return;
  try {
    replaceAll(decoded(new Uint8Array(await chosen.arrayBuffer())));
  } catch {
    alert(`${chosen.name} is not UTF-8 text. Save it as UTF-8 and open it again.`);
  }
  file.value = "";
});

for (const button of document.querySelectorAll("[data-model]")) {
  button.addEventListener("click", () => {
    const line = `model: ${button.dataset.model}`;
    replaceAll(/^model:/m.test(text.value) ? text.value.replace(/^model:.*/m, line) : `${line}\n${text.value}`);
    text.scrollIntoView({ block: "center" });
  });
}

// A draft outlasts a visit to another page, such as to add a connection.
const draft = sessionStorage.getItem(text.dataset.draft);
if (draft && "example" in text.dataset) replaceAll(draft);
number();
