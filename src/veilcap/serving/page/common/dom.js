// Small helpers for drawing. Users' text reaches the page by `textContent` alone.

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

/** Anything falsy empties it. Screen readers speak again whenever a text is set, even the same. */
export function say(element, text) {
  if (element.textContent !== (text || "")) element.textContent = text || "";
}

export function setPicture(image, url) {
  if (!url) image.removeAttribute("src");
  else if (image.getAttribute("src") !== url) image.src = url;
}

/** The second click of a double one would land on whatever has moved under the pointer. */
export function onFirstClick(button, act) {
  button.addEventListener("click", ({ detail }) => detail > 1 || act());
}

/**
 * `drawAll(items)` gives `list` one child for each item, and items must keep their order. A child
 * that stays is never moved, so it keeps the focus. `make(item)` returns {element, draw}, and
 * `get(key)` finds that again.
 */
export function drawList(list, keyOf, make) {
  const children = new Map();
  function drawAll(items) {
    const keys = new Set(items.map(keyOf));
    for (const [key, { element }] of children) {
      if (!keys.has(key) && children.delete(key)) element.remove();
    }
    let next = list.firstElementChild;
    for (const item of items) {
      if (!children.has(keyOf(item))) children.set(keyOf(item), make(item));
      const { element, draw } = children.get(keyOf(item));
      if (element === next) next = next.nextElementSibling;
      else list.insertBefore(element, next);
      draw(item);
    }
  }
  return { drawAll, get: (key) => children.get(key) };
}

export const number = (n) => n.toLocaleString("en");

export const some = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** A caption as downloads and the index hold it. */
export const oneLine = (text) => text.replace(/\s+/g, " ").trim();

export const describeConfidence = (confidence) => `Confidence ${confidence.toFixed(2)}`;

/** Make a row of buttons one stop for Tab, within which the arrow keys, Home and End move. */
export function moveByArrows(row) {
  const buttons = () => [...row.children].filter(({ hidden }) => !hidden);
  row.addEventListener("focusin", ({ target }) => {
    for (const button of buttons()) button.tabIndex = button === target ? 0 : -1;
  });
  row.addEventListener("keydown", (event) => {
    const here = buttons().indexOf(event.target);
    const next = { ArrowLeft: here - 1, ArrowRight: here + 1, Home: 0, End: -1 }[event.key];
    if (next === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    buttons().at(next % buttons().length).focus();
  });
}
