// Sends a chosen folder through the same API as `runyard dataset push`.

const form = document.getElementById("dataset-form");
const uploads = form?.getAttribute("data-uploads"); // `form.dataset` is the field of that name
const progress = document.getElementById("upload-progress");
const problem = document.getElementById("upload-error");

async function call(method, path, body, type = "application/json") {
  const headers = { "X-CSRFToken": form.elements.csrfmiddlewaretoken.value, "Content-Type": type };
  const response = await fetch(uploads + path, { method, body, headers });
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  throw new Error(answer ? Object.values(answer).flat().join(" ") : `The server answered ${response.status}.`);
}

async function upload(files) {
  const dataset = form.elements.dataset.value.trim() || files[0].webkitRelativePath.split("/")[0];
  const { id } = await call("POST", "", JSON.stringify({ dataset, team: form.elements.team?.value }));
  progress.max = files.reduce((total, file) => total + file.size + 1, 0);
  for (const file of files) {
    const path = file.webkitRelativePath.split("/").slice(1).map(encodeURIComponent).join("/");
    await call("PUT", `${id}/files/${path}`, file, "application/octet-stream");
    progress.value += file.size + 1;
  }
  await call("POST", `${id}/finish/`);
}

form?.addEventListener("submit", async (event) => {
  const files = [...document.getElementById("folder").files];
  const serverPath = form.elements.path?.value.trim();
  if (serverPath && !files.length) return;
  event.preventDefault();
  if (serverPath || !files.length) {
    problem.textContent = serverPath ? "Give a folder or a path, not both." : "Choose a folder that holds files.";
    return;
  }
  const button = form.querySelector("button");
  [problem.textContent, progress.value, progress.hidden, button.disabled] = ["", 0, false, true];
  try {
    await upload(files);
    location.assign(location.pathname);
  } catch (error) {
    [problem.textContent, progress.hidden, button.disabled] = [`Nothing was stored. ${error.message}`, true, false];
  }
});
