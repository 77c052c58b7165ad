// Asking the library, so that Back, Forward and a reload ask the same again.
//
// A question may be secret, so an entry of the browser's history holds only a random name for it.
// This page's memory and the server's know what the name stands for. The entry's state is
// {view (that name), cursor, scroll, isViewing (a picture is open over the results)}.

import { json, request, send } from "../common/api.js";
import { byId } from "../common/dom.js";
import { addEntry, arrivals, changeEntry, entryState, leaveEntryWith } from "../common/navigation.js";
import { Store } from "../common/store.js";
import { scrollGridTo } from "./grid.js";
import { asFields, listing, sight } from "./listing.js";
import { forgetFailures } from "./thumbnails.js";
import { close, open, viewer } from "./viewer.js";

const SCROLLING = 400; // milliseconds without scrolling before the place is noted

/** `like` is {id, file}, or null. */
export const EVERYTHING = { query: "", like: null, after: "", before: "", folder: "", uncertain: false, sort: "best" };

/** `isLost`: the history names a question that the server no longer has. */
export const recall = new Store({ isLost: false });

const questions = new Map([[undefined, EVERYTHING]]); // by name. The first entry has none
let shownName = null;
let wasViewing = false;
let timer;

const place = () => ({ cursor: sight.state.cursor, scroll: Math.round(scrollY) });
const isSame = (one, other) => JSON.stringify(asFields(one)) === JSON.stringify(asFields(other));

function randomName() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Ask the present question with these changes, as a new step of the history. */
export function ask(changes) {
  const before = listing.state.question ?? EVERYTHING;
  const question = { ...before, ...changes };
  close();
  noteViewer();
  if (!isSame(question, before)) {
    shownName = randomName();
    questions.set(shownName, question);
    changeEntry(place());
    addEntry({ view: shownName, cursor: 0, scroll: 0 });
  }
  keepOnServer(question);
  recall.set({ isLost: false });
  show(question, {});
}

/** If this fails, so does the search, which says why. Asking again tries both again. */
function keepOnServer(question) {
  if (!shownName) return;
  send("PUT", `v1/library/views/${shownName}`, asFields(question), { keepalive: true }).catch(() => {});
}

async function fetchQuestion(name) {
  const { like, ...fields } = await json(request(`v1/library/views/${name}`));
  const entry = like && (await json(request(`v1/library/${like}`)));
  return { ...EVERYTHING, ...fields, like: entry && { id: entry.id, file: entry.file } };
}

async function show(question, { cursor = 0, scroll = 0 }) {
  const answered = listing.ask(question);
  sight.set({ cursor: 0 });
  forgetFailures();
  scrollTo(0, 0);
  await answered;
  const length = listing.state.answer?.length;
  if (listing.state.question === question && length && (cursor || scroll)) scrollGridTo(Math.min(cursor, length - 1), scroll);
}

/** Show what the present entry of the history stands for. */
async function restore() {
  const entry = entryState();
  shownName = entry.view;
  const question = questions.get(entry.view) ?? (await fetchQuestion(entry.view).catch(() => null));
  if (shownName !== entry.view) return; // the person has moved on meanwhile
  recall.set({ isLost: !question });
  if (question) questions.set(entry.view, question);
  else shownName = undefined;
  await show(question ?? { ...EVERYTHING }, question ? entry : {});
}

/** An open picture is a step of its own, so that Back closes it. */
function noteViewer() {
  if (viewer.state.isOpen === wasViewing) return;
  wasViewing = viewer.state.isOpen;
  if (wasViewing) {
    changeEntry(place());
    addEntry({ isViewing: true });
  } else {
    leaveEntryWith("isViewing");
  }
}

function arrive() {
  const { view, isViewing, cursor } = entryState();
  const reopens = Boolean(isViewing && view === shownName && cursor < listing.state.answer?.length);
  wasViewing = reopens;
  if (reopens) return open(cursor);
  close();
  leaveEntryWith("isViewing");
  if (view !== shownName) restore();
}

/** Call it once the server is known to have a library. */
export function begin() {
  history.scrollRestoration = "manual"; // the grid has no height until its answer has come
  Store.watch([arrivals], arrive);
  Store.watch([viewer], noteViewer);
  addEventListener("scroll", notePlaceSoon, { passive: true });
  Store.watch([sight], notePlaceSoon);
}

function notePlaceSoon() {
  clearTimeout(timer);
  timer = setTimeout(() => {
    const isInSight = listing.state.answer && !byId("library").hidden;
    if (isInSight && entryState().view === shownName) changeEntry(place());
  }, SCROLLING);
}
