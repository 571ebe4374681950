// Files from a drop or a file box, as {path, file}. A folder's own name leads the paths of what it holds.

async function* filesUnder(entry) {
  if (entry.isFile) {
    yield { path: entry.fullPath.slice(1), file: await new Promise((resolve, reject) => entry.file(resolve, reject)) };
    return;
  }
  const reader = entry.createReader();
  // A reader gives about a hundred entries at a time.
  for (let children; (children = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    for (const child of children) yield* filesUnder(child);
  }
}

export async function dropped(transfer) {
  // The items can be read only while the event lasts.
  const items = [...transfer.items].filter((item) => item.kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const files = [];
  for (const [entry, file] of items) {
    if (entry?.isDirectory) for await (const each of filesUnder(entry)) files.push(each);
    else files.push({ path: file.name, file });
  }
  return files;
}

export const picked = (box) => [...box.files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));

// The one folder that holds all of them, if there is one.
export function topFolder(files) {
  const top = files[0].path.split("/")[0];
  return files.every(({ path }) => path.startsWith(`${top}/`)) ? top : null;
}
