// The strip of a document's pages, or of a video's frames, under the open picture.

import { jpeg, json, request } from "../common/api.js";
import { byId, drawList, fromTemplate, moveByArrows, say, setPicture } from "../common/dom.js";
import { Latest, Store, workOff } from "../common/store.js";
import { describeTime, isVideo } from "./describing.js";

const AT_ONCE = 2;

const strip = byId("parts");

export const parts = new Latest(({ id }, signal) => json(request(`v1/library/${id}/parts`, { signal })));

/** `inSight` holds the ids of the parts that the strip shows, and `urls` their thumbnails. */
const thumbnails = new Store({ inSight: new Set(), urls: new Map(), chosen: null });
const { inSight, urls } = thumbnails.state;

const watcher = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) {
    if (isIntersecting) inSight.add(Number(target.value));
    else inSight.delete(Number(target.value));
  }
  thumbnails.set({});
});

/** `listed` is the entry that was opened, and `shown` the part of its file that is in sight. */
export function showParts(listed, shown) {
  if (listed !== parts.state.question) {
    watcher.disconnect();
    inSight.clear();
    urls.clear();
    parts.ask(listed);
  }
  if (shown?.id !== thumbnails.state.chosen) thumbnails.set({ chosen: shown?.id });
}

function makePart(part) {
  const button = fromTemplate("part");
  button.value = part.id;
  say(button.querySelector("span"), isVideo(part) ? describeTime(part.time) : `Page ${part.page ?? 1}`);
  button.addEventListener("click", () => button.dispatchEvent(new CustomEvent("part", { detail: part, bubbles: true })));
  watcher.observe(button);

  function draw() {
    const isChosen = part.id === thumbnails.state.chosen;
    const isNewlyChosen = isChosen && button.getAttribute("aria-pressed") !== "true";
    setPicture(button.querySelector("img"), urls.get(part.id));
    button.setAttribute("aria-pressed", isChosen);
    if (!strip.contains(document.activeElement)) button.tabIndex = isChosen ? 0 : -1;
    if (isNewlyChosen) requestAnimationFrame(() => strip.scrollTo(button.offsetLeft - (strip.clientWidth - button.offsetWidth) / 2, 0));
  }

  return { element: button, draw };
}

const { drawAll } = drawList(strip, ({ id }) => id, makePart);

Store.watch([parts, thumbnails], () => {
  const entries = parts.state.answer?.entries ?? [];
  strip.hidden = entries.length < 2;
  strip.setAttribute("aria-label", isVideo(entries[0]) ? "Frames" : "Pages");
  drawAll(strip.hidden ? [] : entries);
});

workOff([thumbnails], AT_ONCE, () => [...inSight].filter((id) => !urls.has(id)), async (id) => {
  urls.set(id, await jpeg(request(`v1/library/${id}/thumbnail`)).catch(() => null));
  thumbnails.set({});
});

moveByArrows(strip);
