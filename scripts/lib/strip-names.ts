// Removes a wasm file's function names, which worker-build always keeps and which are a sixth of the upload.

import { readFileSync, writeFileSync } from "node:fs";

const [file = ""] = process.argv.slice(2);
const wasm = readFileSync(file);
const kept = [wasm.subarray(0, 8)];
for (let start = 8; start < wasm.length;) {
  // A section is its kind, its length in LEB128, then its content, which for kind 0 starts with a name.
  let [content, length] = [start + 1, 0];
  for (let shift = 0, more = true; more; shift += 7) {
    const byte = wasm.readUInt8(content++);
    length |= (byte & 0x7f) << shift;
    more = byte >= 0x80;
  }
  const isNames = wasm[start] === 0 && wasm.toString("latin1", content, content + 5) === "\x04name";
  if (!isNames) kept.push(wasm.subarray(start, content + length));
  start = content + length;
}
writeFileSync(file, Buffer.concat(kept));
