// The larger view of one picture, in which its caption is corrected.

import { jpeg, json, request } from "../common/api.js";
import { byId, describeConfidence, number, oneLine, onFirstClick, say, setPicture } from "../common/dom.js";
import { Latest, Store } from "../common/store.js";
import { correctionOf, current, edit, isSaved, known, refresh, saveNow, unsaved } from "./edits.js";
import { drawHistory } from "./history.js";
import { entryAt, listing, sight } from "./listing.js";
import { thumbnails } from "./thumbnails.js";

const [dialog, box] = [byId("viewer"), byId("viewer-caption")];

/**
 * `shown` is null until its page has come, and then stays, even if the listing shifts under it.
 * `typed` is {text (as it was typed), correction (what is stored for it), wasAccepted}.
 * `givenUp` holds, by content, texts that were replaced before the index had them.
 */
export const viewer = new Store({ isOpen: false, shown: null, typed: null, givenUp: {} });
const large = new Latest((id, signal) => jpeg(request(`v1/library/${id}/picture`, { signal })));
const fresh = new Latest(refresh);
const history = new Latest(({ id }, signal) => json(request(`v1/library/${id}/history`, { signal })));

const length = () => listing.state.answer?.length ?? 0;
const isQueue = () => Boolean(listing.state.question?.uncertain);

export function open(place) {
  saveNow();
  sight.set({ cursor: place });
  viewer.set({ isOpen: true, shown: entryAt(place) ?? null, typed: null });
}

function close() {
  saveNow();
  viewer.set({ isOpen: false, shown: null });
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
  const { isOpen, shown } = viewer.state;
  const arrived = isOpen && !shown && entryAt(sight.state.cursor);
  if (arrived) viewer.set({ shown: arrived });
  if ((shown?.id ?? null) !== large.state.question) large.ask(shown?.id ?? null);
  if (shown !== fresh.state.question) fresh.ask(shown);
  const saves = known.state.saves[shown?.content];
  const asked = history.state.question;
  if (shown?.id !== asked?.id || saves !== asked?.saves) history.ask(shown && { id: shown.id, saves });
});

Store.watch([viewer, large, fresh, history, known, unsaved, listing, thumbnails], () => {
  const { isOpen, shown, typed } = viewer.state;
  const entry = shown && current(shown);
  const pending = unsaved.get(entry?.content);
  const { cursor } = sight.state;
  say(byId("viewer-name"), entry?.file ?? listing.state.answer?.error?.message ?? "Loading…");
  say(byId("viewer-place"), `${number(cursor + 1)} of ${number(length())}`);
  say(byId("viewer-taken"), entry?.taken && `Taken ${entry.taken.slice(0, 16).replace("T", ", ")}`);
  say(byId("viewer-text"), entry?.text && `Text: ${entry.text}`);
  const isOwn = large.state.question === entry?.id;
  setPicture(byId("viewer-picture"), (isOwn && large.state.answer) || thumbnails.state.urls.get(entry?.id));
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
  if (large.state.error) return `The large picture did not come. ${large.state.error.message}`;
  return history.state.error && `The earlier versions did not come. ${history.state.error.message}`;
}

function authorOf({ edited, caption, confidence }) {
  if (edited) return "Yours";
  if (caption === null) return "The model has not reached this picture yet";
  return confidence === null ? "The model's" : `The model's · ${describeConfidence(confidence)}`;
}

box.addEventListener("input", type);
box.addEventListener("blur", saveNow);

dialog.addEventListener("keydown", (event) => {
  // Safari has ended a composition before it tells of the Enter that did so, as key 229.
  if (event.altKey || event.metaKey || event.isComposing || event.keyCode === 229) return;
  if (event.key === "Enter" && event.shiftKey && event.target === box) return; // a new line
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.target !== box && by) step(by);
  // A held key would accept captions unseen.
  if (event.key === "Enter" && event.repeat) event.preventDefault();
  else if (event.key === "Enter" && event.target === box) {
    event.preventDefault();
    accept();
  }
});
dialog.addEventListener("cancel", close);
dialog.addEventListener("close", () => dialog.open || close());

byId("close").addEventListener("click", close);
byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
onFirstClick(byId("accept"), accept);
onFirstClick(byId("revert"), () => replaceWith(""));
onFirstClick(byId("restore"), () => bringBack(earlierVersions(current(viewer.state.shown))[0].caption));
byId("alike").addEventListener("click", () => {
  const { shown } = viewer.state;
  if (!shown) return;
  close();
  dialog.dispatchEvent(new CustomEvent("alike", { detail: shown }));
});
