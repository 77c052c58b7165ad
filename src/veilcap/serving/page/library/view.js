// The Library view: the search, its filters, and what came of it.

import { byId, number, say, some } from "../common/dom.js";
import { Store } from "../common/store.js";
import { current, drafts, known, unsaved } from "./edits.js";
import "./failures.js";
import { clearComplaint, FILTERS, readFilters } from "./filters.js";
import { count, isSearch, listing, MOST, resume, totals } from "./listing.js";
import "./overview.js";
import { ask, EVERYTHING, recall } from "./questions.js";
import { forgetFailures, thumbnails } from "./thumbnails.js";

const isFiltered = (question) => FILTERS.some((name) => question[name]);
const focusGrid = () => byId("grid").focus({ preventScroll: true });

/** Ask what the form says. Words take the place of a picture to be like, and of the queue. */
function search() {
  const query = byId("query").value.trim();
  const filters = readFilters();
  if (filters) ask({ ...filters, query, ...(query && { like: null, uncertain: false }) });
}

function describeHits({ query, sort }, { total, pages }) {
  const order = sort === "date" ? "latest first" : "best first";
  const found = total < MOST ? `${some(total, "photo")} found, ${order}` : `The ${sort === "date" ? "latest" : "best"} ${number(MOST)}`;
  const alike = query ? pages[0].filter(({ matched }) => matched === "meaning").length : 0;
  if (!alike) return found;
  if (alike === total) return `${found}. None holds the words: ${total === 1 ? "it only looks" : "they only look"} like them.`;
  const holding = total - alike;
  return `${found}. ${number(holding)} ${holding === 1 ? "holds" : "hold"} the words, and ${number(alike)} only ${alike === 1 ? "looks" : "look"} like them.`;
}

function describe(question, answer) {
  const { total, length, pages } = answer;
  if (!total && isSearch(question)) {
    const narrowed = isFiltered(question) || question.uncertain;
    return `Nothing fits. Try ${question.like ? "words" : "other words"}${narrowed ? ", or fewer filters" : ""}.`;
  }
  if (!total && isFiltered(question)) return "No photo passes these filters.";
  if (!total) return question.uncertain ? "No caption is uncertain." : "This index has no photos yet.";
  if (isSearch(question)) return describeHits(question, answer);
  if (!question.uncertain) return `${some(total, "photo")}, latest first`;
  const left = pages[0].filter((entry) => current(entry).uncertain || unsaved.get(entry.content)?.error).length;
  const part = length < total ? ` of the first ${number(length)}` : "";
  return left ? `${some(left, "uncertain caption")}${part} to look at. Open one, and press Enter to accept it.` : `All${part} have been looked at.`;
}

// The form follows the question, which Back and the timeline change too.
let filledIn = null;
Store.watch([listing], () => {
  const { question } = listing.state;
  if (!question || question === filledIn) return;
  // What was typed before the first answer stays.
  const names = ["query", "sort", ...FILTERS].filter((name) => filledIn || question[name]);
  for (const name of names) byId(name).value = question[name];
  filledIn = question;
  clearComplaint();
});

Store.watch([listing, totals, thumbnails, known, unsaved, recall], () => {
  const [{ question, answer, busy }, { counts }] = [listing.state, totals.state];
  if (!question) return;
  const lacksSome = [...thumbnails.state.urls.values()].includes(null);
  const error = (listing.state.error ?? answer?.error)?.message ?? (lacksSome && "Some thumbnails did not come.");
  const waiting = counts && counts.files - counts.captioned;
  say(byId("found"), busy ? "Searching…" : answer && describe(question, answer));
  say(byId("left-out"), answer?.undated && `The date filter left out ${some(answer.undated, "file")} without a date.`);
  say(byId("lost"), recall.state.isLost && "The server no longer has that search, so this is the whole library.");
  byId("sort").hidden = !isSearch(question);
  say(byId("uncaptioned"), waiting && `${some(waiting, "photo")} still without a caption`);
  say(byId("library-error"), error);
  byId("library-retry").hidden = !error;
  byId("likeness").hidden = !question.like;
  say(byId("like-name"), question.like?.file);
  byId("show-all").hidden = !(isSearch(question) || isFiltered(question) || question.uncertain);
  say(byId("filters-on"), isFiltered(question) && " (on)");
  say(byId("queue-length"), counts && ` (${number(counts.uncertain)})`);
  byId("queue").setAttribute("aria-pressed", question.uncertain);
});

Store.watch([drafts], () => {
  const { locked } = drafts.state;
  say(byId("edits-locked"), locked && `Not saved: ${some(locked, "edit")}, sealed under another key than this server's. To save such edits, start the server with its earlier key or token, and open it in this tab.`);
});

// Counting reads the whole index, so it waits until the larger view closes and its edits are in.
let counted = known.state.entries;
function recount() {
  const { entries } = known.state;
  if (entries === counted || byId("viewer").open || !Object.keys(entries).length) return;
  counted = entries;
  count();
}
Store.watch([known], recount);
byId("viewer").addEventListener("close", recount);

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  search();
});
// The field's own button empties it. Deleting by keys is only the start of another query.
byId("query").addEventListener("input", ({ target, inputType }) => target.value || inputType || ask({ query: "" }));
byId("sort").addEventListener("change", ({ target }) => ask({ sort: target.value }));
byId("queue").addEventListener("click", () => {
  // Its count is of the whole library, so no search or filter narrows what it opens.
  ask({ ...EVERYTHING, uncertain: !listing.state.question?.uncertain });
  focusGrid();
});
byId("show-all").addEventListener("click", () => {
  ask(EVERYTHING);
  focusGrid();
});
byId("viewer").addEventListener("ask", ({ detail }) => ask({ ...EVERYTHING, ...detail }));
byId("library-retry").addEventListener("click", () => {
  if (listing.state.error) ask({});
  else resume();
  forgetFailures();
  focusGrid();
});
