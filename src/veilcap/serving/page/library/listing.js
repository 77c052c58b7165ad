// Which files the Library shows. They are fetched a page at a time, as they come into sight.

import { json, request, send } from "../common/api.js";
import { Latest, Store, workOff } from "../common/store.js";
import { known, settled } from "./edits.js";

const PAGE = 200;
export const MOST = 1000; // that the server gives at once

/** The places that are in sight, and the one that the keyboard or the larger view is on. */
export const sight = new Store({ first: 0, end: 0, cursor: 0 });

export const totals = new Store({ counts: null });

export const isSearch = ({ query, like }) => Boolean(query || like);

// These come in one piece: a search is costly, and the queue would shift as it is worked through.
const isWhole = (question) => isSearch(question) || question.uncertain;

/** A question as the server takes it. */
export const asFields = ({ query, like, after, before, folder, uncertain, sort }) => ({ query, like: like?.id, after, before, folder, uncertain, sort });

function fetchFiles(question, offset, limit, signal) {
  return json(send("POST", "v1/library/search", { ...asFields(question), offset, limit }, { signal }));
}

/** The answer is {total, undated, length, size (of a page), pages (by number), error (of a later page)}. */
export const listing = new Latest(async (question, signal) => {
  await settled();
  known.set({ entries: {}, saves: {} }); // the answer will hold them
  const size = isWhole(question) ? MOST : PAGE;
  const { total, undated, entries } = await fetchFiles(question, 0, size, signal);
  count();
  return { total, undated, length: isWhole(question) ? entries.length : total, size, pages: { 0: entries } };
});

/** Undefined until its page has come. */
export function entryAt(place) {
  const { answer } = listing.state;
  return answer?.pages[Math.floor(place / answer.size)]?.[place % answer.size];
}

export const placesInSight = () => {
  const { first, end } = sight.state;
  return Array.from({ length: Math.max(Math.min(end, listing.state.answer?.length ?? 0) - first, 0) }, (_, n) => first + n);
};

export async function count() {
  // The next search or edit counts again, and says so if the server is down.
  await json(request("v1/library")).then((counts) => totals.set({ counts }), () => {});
}

export function resume() {
  listing.set({ answer: { ...listing.state.answer, error: null } });
}

function missingPages() {
  const { answer } = listing.state;
  if (!answer?.length || answer.error) return [];
  const places = [Math.min(sight.state.cursor, answer.length - 1), ...placesInSight()];
  return places.map((place) => Math.floor(place / answer.size)).filter((page) => !answer.pages[page]);
}

workOff([listing, sight], 1, missingPages, async (page) => {
  const { question } = listing.state;
  const { total, entries, error } = await fetchFiles(question, page * PAGE, PAGE).catch((error) => ({ error }));
  const { answer } = listing.state;
  if (question !== listing.state.question || !answer) return;
  // If `index` has added or dropped files meanwhile, the other pages have shifted.
  const pages = { ...(total === answer.total && answer.pages), [page]: entries };
  listing.set({ answer: { ...answer, ...(error ? { error } : { total, length: total, pages }) } });
});
