// Uploads as the CLI does them: offer the files, then send what the server lacks, from where it stopped.
import { call } from "../shared/api.js";
import { checksumOf } from "./crc32.js";

const BUNDLED_BYTES = 1 << 20;
const REQUEST_BYTES = 16 << 20;
const BATCH_FILES = 500;
const PATIENCE_MILLISECONDS = 300_000;

function* batches(files) {
  let [batch, size] = [[], 0];
  for (const each of files) {
    batch.push(each);
    size += each.file.size;
    if (batch.length === BATCH_FILES || size >= REQUEST_BYTES) {
      yield batch;
      [batch, size] = [[], 0];
    }
  }
  if (batch.length) yield batch;
}

async function sendBatch(route, batch, advance) {
  const { needed } = await call("POST", `${route}.plan`, { files: batch.map(({ offer }) => offer) });
  const offsets = new Map(needed.map(({ path, offset }) => [path, offset]));
  const frames = [];
  for (const each of batch) {
    const { offer, file } = each;
    if (!offsets.has(offer.path)) continue;
    each.sent = true;
    if (offer.size <= BUNDLED_BYTES) {
      frames.push(`${JSON.stringify(offer)}\n`, file);
      continue;
    }
    const url = `${route}/${offer.path.split("/").map(encodeURIComponent).join("/")}`;
    let offset = offsets.get(offer.path);
    do {
      advance(offset);
      const query = new URLSearchParams({ size: offer.size, checksum: offer.checksum, offset });
      await call("PUT", `${url}?${query}`, file.slice(offset, (offset += REQUEST_BYTES)));
    } while (offset < offer.size);
  }
  if (frames.length) await call("PUT", `${route}.bundle`, new Blob(frames));
}

// `files` are {path, file}. `report(bytes, doing)` may throw to stop. Returns how many files had to travel.
export async function sendFiles(route, files, report) {
  let done = 0;
  const offered = files.map((each) => ({ ...each }));
  for (const batch of batches(offered)) {
    for (const each of batch) {
      const checksum = await checksumOf(each.file, (share) => report(done, share ? `Reading ${each.path}: ${Math.round(share * 100)}%` : ""));
      each.offer = { path: each.path, size: each.file.size, checksum };
    }
    let [furthest, deadline] = [0, Date.now() + PATIENCE_MILLISECONDS];
    const advance = (bytes) => {
      if (bytes > furthest) [furthest, deadline] = [bytes, Date.now() + PATIENCE_MILLISECONDS];
      report(done + bytes, "");
    };
    for (;;) {
      try {
        await sendBatch(route, batch, advance);
        break;
      } catch (error) {
        if (!(error instanceof TypeError || [409, 502, 503, 504].includes(error.status)) || Date.now() > deadline) throw error;
        report(done + furthest, "The connection was lost. Trying again…");
        await new Promise((resolve) => setTimeout(resolve, 1000));
        // A file that was changed or removed fails like a lost connection, but says so when it is read.
        await Promise.all(batch.map(({ file }) => file.slice(0, 1).arrayBuffer()));
      }
    }
    done += batch.reduce((total, { file }) => total + file.size, 0);
    report(done, "");
  }
  return offered.filter(({ sent }) => sent).length;
}
