// A form with data-upload sends its files there: to a workspace, or to the route that begins a version.
// Files that are dropped anywhere on the page open it.
import { call } from "../shared/api.js";
import { send, showProblem, valuesOf } from "../shared/api_forms.js";
import { dropped, picked, topFolder } from "./choosing.js";
import { sendFiles } from "./sending.js";

const ARCHIVE = /\.(zip|tar|tar\.gz|tgz|tar\.bz2|tbz2|tar\.xz|txz)$/i;
const isArchive = (files) => files.length === 1 && !topFolder(files) && ARCHIVE.test(files[0].path);
const count = (number) => `${number.toLocaleString()} file${number === 1 ? "" : "s"}`;

function sizeText(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  for (; size >= 1024 && units.length > 1; units.shift()) size /= 1024;
  return `${size.toFixed(units[0] === "B" || size >= 100 ? 0 : 1)} ${units[0]}`;
}

function attach(form) {
  const route = form.getAttribute("data-upload");
  const dialog = form.closest("dialog");
  const [status, progress] = ["[data-chosen]", "progress"].map((selector) => form.querySelector(selector));
  const nameBox = form.querySelector("[name=dataset]:not([type=hidden])");
  let [files, total, summary, busy, suggested] = [[], 0, "", false, ""];

  function choose(chosen) {
    if (!chosen.length) return showProblem(form, new Error("That holds no files."));
    files = chosen;
    total = files.reduce((sum, { file }) => sum + file.size, 0);
    const name = topFolder(files) ?? (files.length === 1 ? files[0].path : "");
    status.textContent = summary = `${name && `${name}: `}${count(files.length)}, ${sizeText(total)}`;
    form.querySelector("[data-problem]").textContent = "";
    form.querySelector("[data-for-archive]")?.toggleAttribute("hidden", !isArchive(files));
    if (nameBox?.value === suggested) {
      const stem = topFolder(files) ?? name.replace(ARCHIVE, "").replace(/\.[^.]*$/, "");
      nameBox.value = suggested = stem.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[^\w.-]+/g, "-").replace(/^[._-]+|-+$/g, "");
    }
  }

  function report(bytes, doing) {
    if (!dialog.open) throw new Error("Stopped. Upload again to go on from where it was.");
    progress.value = bytes / (total || 1);
    status.textContent = doing || `${sizeText(bytes)} of ${sizeText(total)}`;
  }

  async function toWorkspace({ into = "" }) {
    const folders = into.split("/").filter((name) => name && name !== ".");
    const sent = await sendFiles(route, files.map(({ path, file }) => ({ path: [...folders, path].join("/"), file })), report);
    return { summary: `Uploaded ${count(sent)}${sent < files.length ? `; ${files.length - sent} had not changed` : ""}.` };
  }

  async function toVersion({ encoding, ...values }) {
    const top = topFolder(files);
    const upload = `${route}${(await call("POST", route, values)).id}/`;
    try {
      await sendFiles(`${upload}files`, files.map(({ path, file }) => ({ path: top ? path.slice(top.length + 1) : path, file })), report);
      if (!(values.dataset && isArchive(files))) {
        return { name: values.dataset, ...(await call("POST", `${upload}finish/`)) };
      }
      const transfer = await call("POST", `${upload}unpack/`, { encoding });
      form.setAttribute("data-then", "/transfers/{id}/");
      form.removeAttribute("data-done");
      return transfer;
    } catch (error) {
      // After a refusal nothing is kept. After an interruption the next try uses what has arrived.
      if (error.status) call("DELETE", upload).catch(() => {});
      throw error;
    }
  }

  form.addEventListener("change", (event) => event.target.type === "file" && !busy && choose(picked(event.target)));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (busy) return;
    send(form, async () => {
      if (!files.length) throw new Error("Choose or drop the files first.");
      const values = valuesOf(form);
      [busy, progress.hidden, progress.value] = [true, false, 0];
      try {
        return await (values.dataset || values.model ? toVersion(values) : toWorkspace(values));
      } finally {
        [busy, progress.hidden, status.textContent] = [false, true, summary];
      }
    });
  });
  addEventListener("beforeunload", (event) => busy && event.preventDefault());

  const holdsFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!holdsFiles(event)) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  });
  addEventListener("dragleave", () => document.body.classList.remove("dropping"));
  addEventListener("drop", async (event) => {
    if (!holdsFiles(event)) return;
    event.preventDefault();
    document.body.classList.remove("dropping");
    if (busy) return;
    const reading = dropped(event.dataTransfer);
    if (!dialog.open) dialog.showModal();
    await reading.then(choose, (error) => showProblem(form, new Error(`That cannot be read: ${error.message}`)));
  });
}

document.querySelectorAll("form[data-upload]").forEach(attach);
