// The larger view of one picture, in which its caption is corrected.

import { json, request } from "../common/api.js";
import { byId, describeConfidence, number, oneLine, onFirstClick, say } from "../common/dom.js";
import { Latest, Store } from "../common/store.js";
import { correctionOf, current, edit, isSaved, known, refresh, saveNow, unsaved } from "./edits.js";
import { drawFacts } from "./facts.js";
import { drawHistory } from "./history.js";
import { entryAt, listing, sight } from "./listing.js";
import { download } from "./originals.js";
import { parts, showParts } from "./parts.js";
import { showVideo } from "./player.js";
import { canPanSideways, large, showPicture, zoomByKey } from "./zoom.js";

const [dialog, box] = [byId("viewer"), byId("viewer-caption")];

/**
 * `listed` is null until its page has come, and then stays, even if the listing shifts under it.
 * `shown` is that entry, or another page or frame of its file.
 * `typed` is {text (as it was typed), correction (what is stored for it), wasAccepted}.
 * `givenUp` holds, by content, texts that were replaced before the index had them.
 */
export const viewer = new Store({ isOpen: false, listed: null, shown: null, typed: null, givenUp: {} });
const downloading = new Latest(download);
const fresh = new Latest(refresh);
const history = new Latest(({ id }, signal) => json(request(`v1/library/${id}/history`, { signal })));

const length = () => listing.state.answer?.length ?? 0;
const isQueue = () => Boolean(listing.state.question?.uncertain);

export function open(place) {
  saveNow();
  sight.set({ cursor: place });
  const listed = entryAt(place) ?? null;
  viewer.set({ isOpen: true, listed, shown: listed, typed: null });
}

export function close() {
  saveNow();
  viewer.set({ isOpen: false, listed: null, shown: null });
}

function step(by) {
  const place = sight.state.cursor + by;
  if (place >= 0 && place < length()) open(place);
}

/** Offer a picture's unsaved text among its earlier versions, for as long as the page is open. */
export function setAside(content) {
  const { givenUp } = viewer.state;
  const text = unsaved.get(content)?.text;
  if (text) viewer.set({ givenUp: { ...givenUp, [content]: [text, ...(givenUp[content] ?? [])] } });
}

/** Put another text in place of the one in the box. An empty one gives the model's back. */
function replaceWith(text) {
  const { shown } = viewer.state;
  setAside(shown.content);
  edit(shown, text);
  saveNow();
  viewer.set({ typed: null });
}

/** Typing that ends at the model's own words is no correction. Only accepting makes them one. */
function type() {
  const entry = current(viewer.state.shown);
  const wasAccepted = viewer.state.typed?.wasAccepted ?? correctionOf(entry) === entry.model_caption;
  const line = oneLine(box.value);
  const correction = line === oneLine(entry.model_caption ?? "") && !wasAccepted ? "" : line;
  edit(viewer.state.shown, correction);
  viewer.set({ typed: { text: box.value, correction, wasAccepted } });
}

/** The caption as it stands becomes a person's. Once it is saved, the queue moves on. */
async function accept() {
  const { shown } = viewer.state;
  if (!shown) return;
  edit(shown, box.value);
  viewer.set({ typed: null });
  const isDone = await isSaved(shown.content);
  if (!isDone || !isQueue() || viewer.state.shown !== shown) return;
  if (sight.state.cursor + 1 < length()) step(1);
  else close();
}

/** What the picture's caption has been, but is not now: unsaved texts first, then the index's. */
function earlierVersions(entry) {
  const orphans = unsaved.all().filter(({ file, error }) => file === entry.file && error?.status === 404);
  const notStored = [...orphans.map(({ text }) => text), ...(viewer.state.givenUp[entry.content] ?? [])];
  const stored = (history.state.question?.id === entry.id && history.state.answer?.versions) || [];
  const seen = new Set(["", correctionOf(entry), ...stored.map(({ caption }) => caption)]);
  return [...notStored.filter((text) => !seen.has(text) && seen.add(text)).map((caption) => ({ caption })), ...stored];
}

function bringBack(text) {
  const { file, content } = viewer.state.shown;
  replaceWith(text);
  // If that was typed for this file before its picture changed, it has found its place.
  for (const other of unsaved.all()) {
    if (other.id !== content && other.file === file && other.text === text) unsaved.delete(other.id);
  }
  dialog.focus();
}

Store.watch([viewer, listing, known], () => {
  const { isOpen, listed, shown } = viewer.state;
  const arrived = isOpen && !listed && entryAt(sight.state.cursor);
  if (arrived) viewer.set({ listed: arrived, shown: arrived });
  const isSameFile = listed === parts.state.question;
  if (!isSameFile && downloading.state.error) downloading.ask(null);
  showPicture(shown);
  showVideo(shown, isSameFile);
  showParts(listed, shown);
  if (shown !== fresh.state.question) fresh.ask(shown);
  const saves = known.state.saves[shown?.content];
  const asked = history.state.question;
  if (shown?.id !== asked?.id || saves !== asked?.saves) history.ask(shown && { id: shown.id, saves });
});

Store.watch([viewer, large, fresh, history, parts, downloading, known, unsaved, listing], () => {
  const { isOpen, shown, typed } = viewer.state;
  const entry = shown && current(shown);
  const pending = unsaved.get(entry?.content);
  const { cursor } = sight.state;
  say(byId("viewer-name"), entry?.file ?? listing.state.answer?.error?.message ?? "Loading…");
  say(byId("viewer-place"), `${number(cursor + 1)} of ${number(length())}`);
  drawFacts(shown, listing.state.question?.query ?? "");
  say(byId("download"), downloading.state.busy ? "Finding the original…" : "Download original");
  byId("viewer-picture").alt = entry?.caption ?? "";
  say(byId("viewer-error"), describeFailure());

  // What was typed stays in the box, until the caption changes in some other way.
  const isTypedCurrent = entry && typed?.correction === (correctionOf(entry) ?? "");
  const text = isTypedCurrent ? typed.text : (entry?.caption ?? "");
  if (box.value !== text) box.value = text;
  box.readOnly = !entry;
  box.placeholder = entry?.model_caption ?? "";
  say(byId("viewer-author"), entry && authorOf(entry));
  say(byId("viewer-model"), entry?.edited && entry.model_caption && `The model's: ${entry.model_caption}`);
  byId("viewer-uncertain").hidden = !entry?.uncertain;
  if (pending) say(byId("saving"), pending.error ? "Not saved" : "Saving…");
  else say(byId("saving"), known.state.saves[entry?.content] && "Saved");
  byId("saving").className = pending?.error ? "error" : "muted";

  const hadFocus = dialog.contains(document.activeElement) && document.activeElement;
  const versions = entry ? earlierVersions(entry) : [];
  drawHistory(versions, bringBack);
  byId("accept").hidden = !isQueue() && (!entry?.caption || entry.edited);
  say(byId("accept"), isQueue() ? "Accept and go on" : "Accept");
  byId("revert").hidden = !entry?.edited;
  byId("restore").hidden = !versions.length || entry.edited;
  byId("previous").disabled = cursor <= 0;
  byId("next").disabled = cursor + 1 >= length();
  if (hadFocus?.hidden || hadFocus?.disabled) dialog.focus();
  if (isOpen && !dialog.open) {
    dialog.showModal();
    dialog.focus(); // and not the caption, which would raise a phone's keyboard
  }
  if (!isOpen && dialog.open) dialog.close();
});

function describeFailure() {
  if (fresh.state.error) return fresh.state.error.message;
  if (downloading.state.error) return `The original did not come. ${downloading.state.error.message}`;
  if (parts.state.error) return `The other pages or frames did not come. ${parts.state.error.message}`;
  if (large.state.error) return `The large picture did not come. ${large.state.error.message}`;
  return history.state.error && `The earlier versions did not come. ${history.state.error.message}`;
}

function authorOf({ edited, caption, confidence, time }) {
  if (edited) return "Yours";
  if (caption === null && time !== null) return "The model captions one frame of each shot";
  if (caption === null) return "The model has not reached this picture yet";
  return confidence === null ? "The model's" : `The model's · ${describeConfidence(confidence)}`;
}

box.addEventListener("input", type);
box.addEventListener("blur", saveNow);

dialog.addEventListener("keydown", (event) => {
  // Safari has ended a composition before it tells of the Enter that did so, as key 229.
  if (event.altKey || event.metaKey || event.isComposing || event.keyCode === 229) return;
  if (event.key === "Enter" && event.shiftKey && event.target === box) return; // a new line
  if (event.key === "Enter") return pressEnter(event);
  // These have their own use for the arrow keys.
  if (event.target.matches("textarea, video, #parts *")) return;
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (by && !canPanSideways(event.target)) step(by);
  else if (!event.ctrlKey && zoomByKey(event.key)) event.preventDefault();
});

function pressEnter(event) {
  const isOnPicture = event.target === dialog || event.target === byId("stage");
  const accepts = event.target === box || (isOnPicture && isQueue());
  if (accepts || event.repeat) event.preventDefault();
  if (accepts && !event.repeat) accept(); // a held key would accept captions unseen
}

dialog.addEventListener("part", ({ detail: part }) => {
  const { listed } = viewer.state;
  saveNow();
  viewer.set({ shown: part.id === listed.id ? listed : part, typed: null });
});
dialog.addEventListener("cancel", close);
dialog.addEventListener("close", () => dialog.open || close());

byId("close").addEventListener("click", close);
byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
onFirstClick(byId("accept"), accept);
onFirstClick(byId("revert"), () => replaceWith(""));
onFirstClick(byId("restore"), () => bringBack(earlierVersions(current(viewer.state.shown))[0].caption));
onFirstClick(byId("download"), () => viewer.state.listed && downloading.ask(viewer.state.listed));
byId("alike").addEventListener("click", () => {
  const { shown } = viewer.state;
  if (shown) dialog.dispatchEvent(new CustomEvent("ask", { detail: { like: { id: shown.id, file: shown.file } } }));
});
