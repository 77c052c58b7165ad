// The Captions view: the cards, what they add up to, and the downloads.

import { byId, drawList, onFirstClick, say, some } from "../common/dom.js";
import { CAN_SEAL } from "../common/drafts.js";
import { offerChooser } from "../common/files.js";
import { Store } from "../common/store.js";
import {
  add, batch, bringBack, canRetry, closeRemovals, discardRemoved, hasNamesake, isWaiting, items, itemsNamed,
  recordOf, remove, removedIds, retry, shownItems, shownWhere, wantKeywords,
} from "./batch.js";
import { makeCard } from "./card.js";
import { download } from "./downloads.js";
import "./fetching.js";
import { drafts } from "./keeping.js";

const FORMATS = ["csv", "jsonl"];

const withRecord = (test) => shownWhere((item) => item.answer && test(recordOf(item)));
const shown = shownWhere(() => true);
const captioned = withRecord(() => true);
const downloadable = withRecord(({ caption }) => caption);
const retriable = shownWhere(canRetry);
const encrypted = shownWhere(({ cipher }) => cipher);
const marked = {
  edited: withRecord(({ caption, edited }) => caption && edited),
  uncertain: withRecord(({ uncertain }) => uncertain),
};
const missing = {
  waiting: shownWhere(isWaiting),
  failed: shownWhere(({ error }) => error),
  "left out": withRecord(({ caption }) => !caption),
};

const listed = (groups) => Object.entries(groups).flatMap(([what, { size }]) => (size ? `${size} ${what}` : []));

// Only the cards that changed are drawn again, so that a keystroke costs the same in any batch.
const cards = drawList(byId("cards"), ({ id }) => id, makeCard);
const changedIds = new Set();
let isListChanged = false;

items.watchRows((id, item, before) => {
  const differs = (field) => !item || !before || item[field] !== before[field];
  changedIds.add(id);
  isListChanged ||= differs("isRemoved");
  if (!before || !(differs("name") || differs("error"))) return;
  for (const namesake of [...itemsNamed(before.name), ...itemsNamed(item?.name)]) changedIds.add(namesake.id);
});

Store.watch([items], () => {
  if (isListChanged) cards.drawAll(shownItems());
  else for (const id of changedIds) cards.get(id)?.draw(items.get(id));
  changedIds.clear();
  isListChanged = false;
  say(byId("progress"), [`${captioned.size} captioned`, ...listed({ ...marked, ...missing })].join(" · "));
  byId("summary").toggleAttribute("hidden", !shown.size);
  byId("retry-all").toggleAttribute("hidden", !retriable.size);
  for (const format of FORMATS) byId(`download-${format}`).toggleAttribute("disabled", !downloadable.size);
});

Store.watch([batch], () => {
  const { notice, skipped } = batch.state;
  say(byId("notice"), notice);
  byId("skipped").hidden = !skipped.length;
  say(byId("skipped-count"), `${skipped.length} skipped: not a kind of picture that is taken from folders, or unreadable`);
  say(byId("skipped-names"), skipped.join("\n"));
});

Store.watch([batch, items], () => {
  const last = batch.state.removals.at(-1);
  byId("removal").toggleAttribute("hidden", !last);
  say(byId("removed"), last && `Removed ${last.length > 1 ? some(last.length, "file") : items.get(last[0]).name}`);
  byId("kept").toggleAttribute("hidden", Boolean(last) || !removedIds.size);
  say(byId("kept-count"), `Your edits of ${some(removedIds.size, "removed file")} are kept until this tab is closed.`);
});

Store.watch([drafts, items], () => {
  const { locked, refused } = drafts.state;
  const troubles = [
    locked && `Your work on ${some(locked, "file")} is sealed under another key than this server's. To get it back, start the server with its earlier key or token, and open it in this tab.`,
    !CAN_SEAL && encrypted.size && "Captions of encrypted files will not outlive a reload, since this page did not come by HTTPS.",
    refused && "This browser will not keep your work over a reload. Download it.",
  ];
  say(byId("draft-trouble"), troubles.filter(Boolean).join(" "));
});

offerChooser(byId("choose"), byId("files"), add);
byId("want-keywords").checked = batch.state.wantsKeywords;
byId("want-keywords").addEventListener("change", ({ target }) => wantKeywords(target.checked));

for (const format of FORMATS) {
  onFirstClick(byId(`download-${format}`), () => {
    const rows = shownItems().filter(({ id }) => downloadable.has(id));
    const lacks = listed(missing).join(", ");
    const shared = [...new Set(rows.filter(hasNamesake).map(({ name }) => name))].join(", ");
    const withoutKeywords = batch.state.wantsKeywords && rows.filter(({ answer }) => !answer.keywords).length;
    download(format, rows.map(recordOf));
    const notices = [
      lacks && `That download holds only ${rows.length} of ${shown.size} files (${lacks}).`,
      withoutKeywords && `It lacks the keywords of ${some(withoutKeywords, "file")}.`,
      shared && `Several files have the same name, and a program that reads the download cannot tell them apart: ${shared}. Drop their folders here, and download again.`,
    ];
    batch.set({ notice: notices.filter(Boolean).join(" ") });
  });
}

// Focus moves before its button goes, and never to another Remove, which a held key would press.
byId("cards").addEventListener("leaving", ({ target }) => {
  (target.nextElementSibling ?? target.previousElementSibling ?? byId("choose")).focus({ preventScroll: true });
});

onFirstClick(byId("retry-all"), () => {
  retry([...retriable]);
  byId("progress").focus();
});

onFirstClick(byId("remove-all"), () => {
  remove(shownItems().map(({ id }) => id));
  byId("choose").focus();
});

function bringBackAndFocus(ids) {
  bringBack(ids);
  queueMicrotask(() => (cards.get(ids[0])?.element ?? byId("choose")).focus());
}

onFirstClick(byId("bring-back"), () => bringBackAndFocus(batch.state.removals.at(-1)));
onFirstClick(byId("bring-kept-back"), () => bringBackAndFocus([...removedIds]));

for (const [id, act] of [["close-removal", closeRemovals], ["discard-kept", discardRemoved]]) {
  onFirstClick(byId(id), () => {
    act();
    byId("choose").focus({ preventScroll: true });
  });
}
