// The browser's own hashes cannot be fed piece by piece, and are missing over plain HTTP.
const PIECE_BYTES = 8 << 20;
// Four tables, to take four bytes in a step.
const table = new Int32Array(1024);
for (let byte = 0; byte < 256; byte++) {
  let value = byte;
  for (let bit = 0; bit < 8; bit++) value = value & 1 ? 0xedb88320 ^ (value >>> 1) : value >>> 1;
  table[byte] = value;
}
for (let at = 256; at < 1024; at++) table[at] = table[table[at - 256] & 255] ^ (table[at - 256] >>> 8);

function add(crc, buffer) {
  const view = new DataView(buffer);
  let at = 0;
  for (const end = view.byteLength - 3; at < end; at += 4) {
    const word = crc ^ view.getInt32(at, true);
    crc = table[768 + (word & 255)] ^ table[512 + ((word >>> 8) & 255)] ^ table[256 + ((word >>> 16) & 255)] ^ table[word >>> 24];
  }
  for (; at < view.byteLength; at++) crc = table[(crc ^ view.getUint8(at)) & 255] ^ (crc >>> 8);
  return crc;
}

export async function checksumOf(file, afterPiece) {
  let crc = -1;
  for (let start = 0; start < file.size; start += PIECE_BYTES) {
    crc = add(crc, await file.slice(start, start + PIECE_BYTES).arrayBuffer());
    afterPiece(start / file.size);
  }
  return `crc32:${(~crc >>> 0).toString(16).padStart(8, "0")}`;
}
