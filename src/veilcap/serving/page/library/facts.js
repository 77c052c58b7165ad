// What is known of the open picture beside its caption. Names and keywords can be searched for.

import { byId, say } from "../common/dom.js";
import { describeDate, sayMarked } from "./describing.js";

let drawn = null;

function searchButton(words) {
  const button = Object.assign(document.createElement("button"), { textContent: words, dir: "auto" });
  button.title = "Search for this";
  button.addEventListener("click", () => {
    const phrase = `"${words.replaceAll('"', " ")}"`;
    button.dispatchEvent(new CustomEvent("ask", { detail: { query: phrase }, bubbles: true }));
  });
  return button;
}

function factsOf({ title, description, taken, place, people, keywords, rating }) {
  return {
    Title: title && [title],
    Description: description && [description],
    Taken: taken && [describeDate(taken)],
    Place: place && [place],
    People: people.map(searchButton),
    Keywords: keywords.map(searchButton),
    Rating: rating && [rating < 0 ? "Rejected" : `${rating} of 5`],
  };
}

/** `entry` is null while it has not come. */
export function drawFacts(entry, query) {
  say(byId("viewer-match"), query && entry?.matched === "meaning" && "Look-alike: it does not hold your words, and only looks like them.");
  sayMarked(byId("viewer-snippet"), entry?.snippet === entry?.caption ? null : entry?.snippet, query);
  sayMarked(byId("viewer-text"), entry?.text, query);
  byId("viewer-reading").hidden = !entry?.text;
  if (entry === drawn) return; // new buttons would lose the focus
  drawn = entry;
  const facts = Object.entries(entry ? factsOf(entry) : {}).filter(([, values]) => values?.length);
  byId("facts").replaceChildren(
    ...facts.flatMap(([name, values]) => {
      const [term, detail] = [document.createElement("dt"), document.createElement("dd")];
      term.textContent = name;
      detail.dir = "auto";
      detail.append(...values);
      return [term, detail];
    }),
  );
}
