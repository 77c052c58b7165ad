// What is kept of the batch over a reload: all but the files and their pictures.

import { Drafts } from "../common/drafts.js";
import { hasEdits, items } from "./batch.js";

const INTERRUPTED = "The page was reloaded before this had a caption. Add the file again.";

export const drafts = new Drafts("captions");

items.watchRows((id, item) => {
  if (!item || (item.isRemoved && !hasEdits(item))) return drafts.delete(id);
  const { name, size, checksum, cipher, answer, edit, undone, isRemoved, error, isUnusable } = item;
  const failure = error && { cause: error.message, isUnusable };
  const isSecret = cipher !== null; // as any file is, until the server has said that it is plain
  drafts.put(id, { id, name, size, checksum, cipher, answer, edit, undone, isRemoved, ...failure }, isSecret);
});

drafts.restore(
  ({ id }) => id,
  // The first release kept no `undone`, and its `name` could be an invented one beside the `given`.
  ({ cause = INTERRUPTED, given, ...record }) => {
    items.put({ undone: [], ...record, name: given ?? record.name, error: record.answer ? null : new Error(cause) });
  },
);
