// The Captions view's state: a table of items, and all that a person can do to it.

import { oneLine } from "../common/dom.js";
import { checksum } from "../common/files.js";
import { read, write } from "../common/storage.js";
import { Store, Table } from "../common/store.js";

/**
 * An item is replaced, never changed. It has:
 *   id, name (its file's, which another may have too), size, checksum, isRemoved;
 *   cipher, which is undefined until the server has said, and null for a plain file;
 *   file, which a reload takes away, and picture (a URL or null), once the file has been examined;
 *   answer (the server's), or error and isUnusable (the file is at fault, not the connection);
 *   edit (a person's text, or null), and undone (earlier edits, the latest last);
 *   looks and preview, each "wanted" or an Error until it has come;
 *   keywording, which is the same for keywords that were asked for after the answer had come.
 */
export const items = new Table();

/** `removals` holds lists of ids, the latest last. `notice` and `skipped` tell of the last action. */
export const batch = new Store({ removals: [], notice: "", skipped: [], wantsKeywords: Boolean(read("keywords")) });

let lastId = 0;
let adding = Promise.resolve();

export const isWaiting = ({ answer, error }) => !answer && !error;
export const canRetry = ({ file, error }) => Boolean(file && error);
export const hasEdits = (item) => item.undone.length > 0 || isEdited(item);
const isEdited = ({ edit, answer }) => Boolean(edit?.trim()) && oneLine(edit) !== answer.caption;

/** The ids of the items that are not removed and that pass `test`, kept up to date. */
export const shownWhere = (test) => items.where((item) => !item.isRemoved && test(item));

/** The items that are not removed, in the order in which they were added. */
export const shownItems = () => items.all().filter(({ isRemoved }) => !isRemoved).sort((a, b) => a.id - b.id);

export const removedIds = items.where(({ isRemoved }) => isRemoved);
export const itemsNamed = items.indexBy(({ name }) => name);

/** Whether a download would hold another row of its name. */
export function hasNamesake(item) {
  for (const other of itemsNamed(item.name)) {
    if (other !== item && !other.isRemoved && !other.error) return !item.error;
  }
  return false;
}

/** What a download holds for it. An edited caption is no longer the model's to vouch for. */
export function recordOf({ name, answer: { confidence, uncertain, text, keywords, ...answer }, edit }) {
  const caption = edit === null ? answer.caption : oneLine(edit);
  const edited = caption !== answer.caption;
  return {
    file: name, caption, confidence: edited ? null : confidence, edited,
    ...(uncertain && !edited && { uncertain }),
    ...(text !== undefined && { text }),
    ...(keywords && { keywords }),
  };
}

/** Files that have a caption already get keywords too. Those that they have stay. */
export function wantKeywords(wantsKeywords) {
  write("keywords", wantsKeywords ? "on" : null);
  batch.set({ wantsKeywords });
  for (const { id, answer } of items.all()) items.update(id, { keywording: keywordingOf(answer) });
}

export const keywordingOf = (answer) => (batch.state.wantsKeywords && answer && !answer.keywords ? "wanted" : null);

export function add(files) {
  adding = adding.then(async () => {
    batch.set({ notice: "", skipped: files.filter(({ file }) => !file).map(({ name }) => name) });
    const fresh = [];
    const matched = new Set();
    let repeats = 0;
    for (const { name, file } of files.filter(({ file }) => file)) {
      const twin = await twinOf(name, file);
      if (!twin) {
        fresh.push({ name, file });
        continue;
      }
      matched.add(twin.id);
      if (twin.file && !twin.error && !twin.isRemoved && twin.name === name) repeats++;
      else attach(twin, name, file);
    }
    const replaced = fresh.filter(({ name }) => dropUnusable(name, matched)).map(({ name }) => name);
    for (const { name, file } of fresh) {
      lastId = Math.max(lastId + 1, Date.now() * 1000); // above those of before a reload
      items.put({ id: lastId, name, size: file.size, file, edit: null, undone: [] });
    }
    const notices = [
      repeats && `${repeats} of these ${repeats > 1 ? "are" : "is"} here already.`,
      replaced.length && `In place of the file that failed under the same name: ${replaced.join(", ")}.`,
      !files.length && "There is no picture in that.",
    ];
    batch.set({ notice: notices.filter(Boolean).join(" ") });
  });
}

/**
 * The item that is this very file. It may have come alone before, and now with its folder's name.
 * One whose content was never read, or no longer can be, fits if it has failed.
 */
async function twinOf(name, file) {
  const sumOf = (file) => file && checksum(file).catch(() => null);
  let sum;
  for (const item of new Set([...itemsNamed(name), ...itemsNamed(name.split("/").at(-1))])) {
    if (item.size !== file.size || (item.isRemoved && !hasEdits(item))) continue;
    const known = item.checksum ?? (await sumOf(item.file));
    if (known ? known === (sum ??= await sumOf(file)) : item.error && item.name === name) return item;
  }
  return null;
}

/** Give an item its file again. It keeps its caption and its edits. */
function attach({ id, answer }, name, file) {
  const toAsk = answer ? { looks: "wanted", keywording: keywordingOf(answer) } : { cipher: undefined };
  items.update(id, { name, file, error: null, picture: undefined, ...toAsk });
  if (removedIds.has(id)) bringBack([id]);
}

/** A new file of the same name is meant to replace one that could not be used. */
function dropUnusable(name, spared) {
  const failed = [...itemsNamed(name)].find((x) => x.error && x.isUnusable && !x.answer && !x.isRemoved && !spared.has(x.id));
  if (failed) items.delete(failed.id);
  return Boolean(failed);
}

/** Go back to the model's caption. The edit is kept. */
export function undoEdit(id) {
  const item = items.get(id);
  items.update(id, { edit: null, undone: isEdited(item) ? [...item.undone, item.edit] : item.undone });
}

/** Take the latest edit that was undone. The present one joins the line, so each comes round. */
export function redoEdit(id) {
  const item = items.get(id);
  const others = item.undone.slice(0, -1);
  items.update(id, { edit: item.undone.at(-1), undone: isEdited(item) ? [item.edit, ...others] : others });
}

export function retry(ids) {
  for (const id of ids) {
    if (canRetry(items.get(id))) items.update(id, { error: null });
  }
}

export function remove(ids) {
  for (const id of ids) items.update(id, { isRemoved: true });
  batch.set({ removals: [...batch.state.removals, ids], notice: "", skipped: [] });
}

export function bringBack(ids) {
  // The file may have been added anew meanwhile, and would then be in a download twice.
  for (const item of ids.map((id) => items.get(id))) {
    const isCopy = (other) => !other.isRemoved && other.checksum && other.checksum === item.checksum;
    if (!hasEdits(item) && [...itemsNamed(item.name)].some(isCopy)) items.delete(item.id);
    else items.update(item.id, { isRemoved: false });
  }
  const rest = batch.state.removals.map((removal) => removal.filter((id) => removedIds.has(id)));
  batch.set({ removals: rest.filter(({ length }) => length) });
}

/** Let go of the removed items, but for those with a person's words. */
export function closeRemovals() {
  for (const id of [...removedIds]) {
    if (!hasEdits(items.get(id))) items.delete(id);
  }
  batch.set({ removals: [] });
}

export function discardRemoved() {
  for (const id of [...removedIds]) items.delete(id);
}
