// Dates, times and names, as people read them.

const MONTHS = "January February March April May June July August September October November December".split(" ");

export const monthName = (month) => MONTHS[Number(month.slice(5, 7)) - 1];

/** `taken` may be a year, a month, a day or a moment. It has no time zone, so no Date is made of it. */
export function describeDate(taken, { isShort = false } = {}) {
  const [year, month, day] = taken.slice(0, 10).split("-");
  const name = month && monthName(taken).slice(0, isShort ? 3 : undefined);
  const date = [day && Number(day), name, year].filter(Boolean).join(" ");
  return taken.length > 10 && !isShort ? `${date}, ${taken.slice(11, 16)}` : date;
}

/** Seconds, as a player shows them: 0:07, or 1:02:03. */
export function describeTime(time) {
  const [hours, minutes, seconds] = [time / 3600, (time / 60) % 60, time % 60].map(Math.floor);
  const twoDigits = (n) => String(n).padStart(2, "0");
  return hours ? `${hours}:${twoDigits(minutes)}:${twoDigits(seconds)}` : `${minutes}:${twoDigits(seconds)}`;
}

export const isVideo = (entry) => typeof entry?.time === "number";

/** Without case and accents, as people type. */
export const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

const LEAD = 20; // characters that a short snippet keeps before its first marked word

/** `text` in pieces, of which those that are words of `query` are marked. */
function piecesOf(text, query) {
  const wanted = folded(query).match(/[\p{L}\p{N}]+/gu) ?? [];
  // The index matches stems, so "dogs" finds "dog". Short words must be the same.
  const sharesStem = (one, other) => one.startsWith(other) && other.length >= 3 && one.length - other.length <= 3;
  const isWanted = (word) => wanted.some((other) => word === other || sharesStem(word, other) || sharesStem(other, word));
  return text.split(/([\p{L}\p{M}\p{N}]+)/u).map((piece) => ({ piece, isMarked: isWanted(folded(piece)) }));
}

/** A tile has room for two short lines, so a late match moves to the front. */
export function shortened(snippet, query) {
  const pieces = piecesOf(snippet, query);
  const first = Math.max(pieces.findIndex(({ isMarked }) => isMarked), 0);
  const start = pieces.slice(0, first).reduce((sum, { piece }) => sum + piece.length, 0);
  if (start <= 1.5 * LEAD) return snippet;
  const space = snippet.indexOf(" ", start - LEAD);
  return `…${snippet.slice(space >= 0 && space < start ? space + 1 : start)}`;
}

const drawn = new WeakMap(); // by element. Drawing the same again would end a selection in it

/** Put `text` in `element`, with the words of `query` marked. All of it stays text. */
export function sayMarked(element, text, query) {
  const key = JSON.stringify([text, query]);
  if (drawn.get(element) === key) return;
  drawn.set(element, key);
  const nodes = piecesOf(text ?? "", query).map(({ piece, isMarked }) => {
    return isMarked ? Object.assign(document.createElement("mark"), { textContent: piece }) : piece;
  });
  element.replaceChildren(...nodes.filter(Boolean));
}
