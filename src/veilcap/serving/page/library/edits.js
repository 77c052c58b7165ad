// People's captions on their way to the index. One stays here until the server has it, whatever
// is shown meanwhile. Pictures go by their `content`, since another index uses the same ids.

import { json, PassingError, request, send } from "../common/api.js";
import { oneLine } from "../common/dom.js";
import { Drafts } from "../common/drafts.js";
import { Store, Table, workOff } from "../common/store.js";

const TYPING = 3000; // milliseconds without a key before an edit is sent. Each save is a version
const RETRY = 5000;
const GONE = "The picture has changed, or is not in this index. Search again, and open it there.";

/**
 * The edits that are not saved yet. Each has:
 *   id (the picture's content), picture (its id) and file;
 *   text, on one line, which is empty to give the model's caption back;
 *   expected, the correction that the person saw as they began, or null;
 *   unanswered, the texts that were sent and may or may not have been stored;
 *   due (it is to be sent now), error, and conflict ({correction}, which someone else stored).
 */
export const unsaved = new Table();

/** By content. `entries` are newer than the listing's, and `saves` counts this page's own. */
export const known = new Store({ entries: {}, saves: {} });

export const drafts = new Drafts("library");

const due = unsaved.where((edit) => edit.due);
let timer;

export const correctionOf = ({ edited, caption }) => (edited ? caption : null);

/** An entry of a listing, with its caption as the server last told of it. Copies share only that. */
function stored(listed) {
  const { caption, edited, uncertain, model_caption, confidence } = known.state.entries[listed.content] ?? listed;
  return { ...listed, caption, edited, uncertain, model_caption, confidence };
}

/** An entry of a listing, with what has happened to its caption since. */
export function current(listed) {
  const entry = stored(listed);
  const text = unsaved.get(entry.content)?.text;
  if (text === undefined) return entry;
  return { ...entry, caption: text || entry.model_caption, edited: Boolean(text), uncertain: entry.uncertain && !text };
}

function learn(entry) {
  known.set({ entries: { ...known.state.entries, [entry.content]: entry } });
}

/** Ask for an entry again, since someone else may have corrected it. */
export async function refresh({ id, content }, signal) {
  const before = known.state.entries[content];
  const entry = await json(request(`v1/library/${id}`, { signal })).catch(explainIfGone);
  if (entry.content !== content) throw new Error(GONE);
  if (known.state.entries[content] === before) learn(entry); // or a save has overtaken it
  return entry;
}

function explainIfGone(error) {
  throw error.status === 404 ? Object.assign(new Error(GONE), { status: 404 }) : error;
}

export function edit(listed, text) {
  const begun = unsaved.get(listed.content) ?? { expected: correctionOf(stored(listed)), unanswered: [] };
  unsaved.put({ ...begun, id: listed.content, picture: listed.id, file: listed.file, text: oneLine(text), due: false });
  saveIn(TYPING);
}

/** Store an edit in place of the correction that it conflicts with, which joins the history. */
export function overrule(id) {
  unsaved.update(id, { expected: unsaved.get(id).conflict.correction, due: true });
}

export function saveNow() {
  for (const { id } of unsaved.all()) unsaved.update(id, { due: true });
}

/** Resolves once every edit is saved, or has failed. */
export async function settled() {
  saveNow();
  while (due.size) await unsaved.changed();
}

/** Whether one picture's edit reaches the index, with none typed after it. */
export async function isSaved(id) {
  saveNow();
  while (due.has(id)) await unsaved.changed();
  return !unsaved.get(id);
}

function saveIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(saveNow, milliseconds);
}

async function save({ id, picture, text, expected, unanswered }) {
  if (text === (expected ?? "") && !unanswered.length) return unsaved.delete(id); // nothing changes
  unsaved.update(id, { unanswered: [...new Set([...unanswered, text])] });
  const fields = { caption: text, expected, content: id };
  const entry = await json(send("PUT", `v1/library/${picture}/caption`, fields, { keepalive: true })).catch((error) =>
    error.status === 409 ? null : explainIfGone(error),
  );
  if (entry) {
    learn(entry);
    known.set({ saves: { ...known.state.saves, [id]: (known.state.saves[id] ?? 0) + 1 } });
    if (unsaved.get(id)?.text === text) unsaved.delete(id);
    else unsaved.update(id, { expected: correctionOf(entry), unanswered: [], error: null, conflict: null });
    return;
  }
  const correction = correctionOf(await refresh({ id: picture, content: id }));
  if (unanswered.includes(correction ?? "")) {
    // It is our own earlier text, whose answer was lost. The edit is still due, and is sent again.
    unsaved.update(id, { expected: correction, unanswered: [] });
  } else {
    const error = new Error("The caption was changed elsewhere meanwhile.");
    unsaved.update(id, { unanswered, due: false, error, conflict: { correction } });
  }
}

// One at a time, so that an older text cannot overtake a newer one.
workOff([unsaved], 1, () => due, (id) =>
  save(unsaved.get(id)).catch((error) => {
    unsaved.update(id, { due: false, error, conflict: null });
    if (error instanceof PassingError) saveIn(RETRY);
  }),
);

unsaved.watchRows((id, edit) => {
  if (!edit) return drafts.delete(id);
  const { picture, file, text, expected, unanswered } = edit;
  drafts.put(id, { id, picture, file, text, expected, unanswered }, true);
});

drafts.restore(
  ({ id }) => String(id),
  // The first release kept only {id, file, text}. Such an edit fits no picture, and is offered.
  ({ id, ...record }) => unsaved.put({ picture: 0, expected: null, unanswered: [], ...record, id: String(id), due: true }),
);

// A phone may end a page that is out of sight, with no other warning.
document.addEventListener("visibilitychange", saveNow);
for (const type of ["pagehide", "beforeunload", "online"]) addEventListener(type, saveNow);
