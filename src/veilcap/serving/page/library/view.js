// The Library view: the search, its filters, and what came of it.

import { byId, number, say, some } from "../common/dom.js";
import { Store } from "../common/store.js";
import { current, drafts, known, unsaved } from "./edits.js";
import "./failures.js";
import "./grid.js";
import { count, isSearch, listing, MOST, resume, sight, totals } from "./listing.js";
import { forgetFailures, thumbnails } from "./thumbnails.js";

const FILTERS = ["after", "before", "folder"];

const form = byId("search");
const isFiltered = (question) => FILTERS.some((name) => question[name]);

/** Ask what the form says. Words take the place of a picture to be like. */
export function search(changes = {}) {
  const { like = null, uncertain = false } = { ...listing.state.question, ...changes };
  const fields = Object.fromEntries(["query", ...FILTERS].map((name) => [name, byId(name).value.trim()]));
  listing.ask({ ...fields, uncertain, like: fields.query ? null : like });
  sight.set({ cursor: 0 });
  forgetFailures();
  scrollTo(0, 0);
}

function describe(question, { total, length, pages }) {
  if (!total && isSearch(question)) {
    const narrowed = isFiltered(question) || question.uncertain;
    return `Nothing fits. Try ${question.like ? "words" : "other words"}${narrowed ? ", or fewer filters" : ""}.`;
  }
  if (!total && isFiltered(question)) return "No photo passes these filters.";
  if (!total) return question.uncertain ? "No caption is uncertain." : "This index has no photos yet.";
  if (isSearch(question)) return total < MOST ? `${some(total, "photo")} found, best first` : `The best ${number(MOST)}`;
  if (!question.uncertain) return `${some(total, "photo")}, latest first`;
  const left = pages[0].filter((entry) => current(entry).uncertain || unsaved.get(entry.content)?.error).length;
  const part = length < total ? ` of the first ${number(length)}` : "";
  return left ? `${some(left, "uncertain caption")}${part} to look at. Open one to begin.` : `All${part} have been looked at.`;
}

Store.watch([listing, totals, thumbnails, known, unsaved], () => {
  const [{ question, answer, busy }, { counts }] = [listing.state, totals.state];
  if (!question) return;
  const lacksSome = [...thumbnails.state.urls.values()].includes(null);
  const error = (listing.state.error ?? answer?.error)?.message ?? (lacksSome && "Some thumbnails did not come.");
  const waiting = counts && counts.files - counts.captioned;
  say(byId("found"), busy ? "Searching…" : answer && describe(question, answer));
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

form.addEventListener("submit", (event) => {
  event.preventDefault();
  search();
});
byId("query").addEventListener("input", ({ target }) => target.value || search());
byId("filters-toggle").addEventListener("click", ({ currentTarget }) => {
  byId("filters").hidden = !byId("filters").hidden;
  currentTarget.setAttribute("aria-expanded", !byId("filters").hidden);
});
byId("queue").addEventListener("click", () => search({ uncertain: !listing.state.question.uncertain }));
byId("show-all").addEventListener("click", () => {
  form.reset();
  search({ like: null, uncertain: false });
  byId("grid").focus({ preventScroll: true });
});
byId("viewer").addEventListener("alike", ({ detail: like }) => {
  byId("query").value = "";
  search({ like, uncertain: false });
});
byId("library-retry").addEventListener("click", () => {
  if (listing.state.error) search();
  else resume();
  forgetFailures();
  byId("grid").focus({ preventScroll: true });
});
