// Files as the user gives them, each as {name, file}. One that is not worth trying has no `file`.

import { facts, json, upload } from "./api.js";

// As in storage/finding.py.
const LITTER = /^(\..*|thumbs\.db|desktop\.ini|__macosx|\$recycle\.bin|recycler|system volume information|@eadir|@tmp|[#@]recycle|#snapshot|@recently-snapshot|@__thumb|lost\+found|.*\.lrdata)$/i;
const LIBRARY_CACHE = /\.(photos?library|(migrated)?(photo|ap)library)\/((scopes\/[^/]+\/)?resources|private|internal|database|thumbnails|previews|modified|data|data\.noindex)$|\.(imovielibrary|fcpbundle)\/[^/]+\/(render files|analysis files|transcoded media)$|(\.cocatalog|\/captureone)\/cache$/i;
const HEAD_BYTES = 4096; // as in storage/sources.py
const SLICE_BYTES = 2 ** 22;

export const named = (files) => [...files].map((file) => ({ name: file.name, file }));

/** Let `button` open the file chooser of `input`. */
export function offerChooser(button, input, take) {
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    take(named(input.files));
    input.value = ""; // so that the same file can be chosen again
  });
}

/** A name begins with the folder that was dropped, so that two folders' files stay apart. */
export async function dropped(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.some((entry) => entry.isDirectory)) return named(transfer.files);
  const { suffixes } = await facts();
  const isPicture = (name) => suffixes.some((suffix) => name.toLowerCase().endsWith(suffix));
  const found = [];

  async function collect(entry, isWanted) {
    const name = entry.fullPath.slice(1);
    try {
      if (entry.isFile) found.push({ name, file: isWanted && (await promised(entry, "file")) });
      else for (const child of await childrenOf(entry)) await collect(child, isPicture(child.name));
    } catch {
      found.push({ name }); // it cannot be read
    }
  }

  for (const entry of entries) await collect(entry, true);
  return found;
}

async function childrenOf(folder) {
  const [reader, children] = [folder.createReader(), []];
  for (let more; (more = await promised(reader, "readEntries")).length; ) children.push(...more);
  const isLeftOut = ({ name, fullPath, isDirectory }) => LITTER.test(name) || (isDirectory && LIBRARY_CACHE.test(fullPath));
  return children.filter((child) => !isLeftOut(child)).sort((a, b) => a.name.localeCompare(b.name));
}

const promised = (object, method) => new Promise((resolve, reject) => object[method](resolve, reject));

export function unreadable() {
  throw new Error("The file cannot be read. If it has moved, add it again.");
}

/** The name of its cipher, or null for a plain file. The server knows every kind. */
export async function cipherOf(file) {
  const head = await file.slice(0, HEAD_BYTES).arrayBuffer().catch(unreadable);
  return (await json(upload("v1/cipher", new Blob([head])))).cipher;
}

/** Tells a person's own files apart by their content. Over plain HTTP, browsers offer no hash. */
export async function checksum(file) {
  let [first, second] = [1, 2];
  for (let at = 0; at < file.size; at += SLICE_BYTES) {
    const bytes = new Uint8Array(await file.slice(at, at + SLICE_BYTES).arrayBuffer());
    for (let index = 0; index < bytes.length; index++) {
      first = Math.imul(first ^ bytes[index], 0x01000193);
      second = Math.imul(second ^ (second >>> 15) ^ bytes[index], 0x2c1b3c6d);
    }
  }
  return `${first} ${second}`;
}
