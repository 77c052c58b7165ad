// The open picture, at any size. A sharper copy is fetched when the one at hand is too coarse.

import { jpeg, request } from "../common/api.js";
import { byId, say, setPicture } from "../common/dom.js";
import { Latest, Store } from "../common/store.js";
import { isVideo } from "./describing.js";
import { thumbnails } from "./thumbnails.js";

const SIDES = [1600, 4096, 8192]; // the longer sides, in pixels, that the server is asked for
const STEP = 1.5;
const READABLE_WIDTH = 520; // pixels at which a document opens, if there is room
const WIDEST = 4096;

const [stage, image] = [byId("stage"), byId("viewer-picture")];

/** `width` is in pixels, or "whole" to fit the picture in, or null until the person has chosen. */
const zoom = new Store({ entry: null, width: null, url: null, side: 0 });

export const large = new Latest(({ id, side }, signal) => jpeg(request(`v1/library/${id}/picture?side=${side}`, { signal })));

export function showPicture(entry) {
  if (entry?.id === zoom.state.entry?.id) return;
  zoom.set({ entry, width: null, url: null, side: 0 });
  large.ask(entry && { id: entry.id, side: SIDES[0] });
  stage.scrollTo(0, 0);
}

const shape = () => image.naturalWidth / image.naturalHeight;
const fittingWidth = () => Math.min(stage.offsetWidth, stage.offsetHeight * shape());

function chosenWidth() {
  const { entry, width } = zoom.state;
  const isDocument = !isVideo(entry) && (shape() < 0.5 || (shape() < 1 && entry.text?.includes("\n")));
  if (width === null && isDocument) return Math.max(Math.min(READABLE_WIDTH, stage.clientWidth), fittingWidth());
  return typeof width === "number" ? Math.max(width, fittingWidth()) : fittingWidth();
}

const isMeasurable = () => zoom.state.entry && image.naturalWidth && stage.offsetWidth;

function layOut() {
  if (!isMeasurable()) return;
  stage.parentElement.style.setProperty("--shape", shape()); // on a phone, the stage's height follows it
  const width = chosenWidth();
  const isWhole = width < fittingWidth() + 1;
  stage.classList.toggle("zoomed", !isWhole);
  image.style.width = `${Math.floor(width)}px`;
  say(byId("zoom-level"), `${Math.round((100 * width) / fittingWidth())}%`);
  // Unlike a disabled button, such a one keeps the focus.
  for (const id of ["zoom-out", "zoom-whole"]) byId(id).setAttribute("aria-disabled", isWhole);
  byId("zoom-in").setAttribute("aria-disabled", width >= WIDEST);
  sharpen(width);
}

function sharpen(width) {
  const { entry, side } = zoom.state;
  const hasMore = image.complete && Math.max(image.naturalWidth, image.naturalHeight) >= side;
  if (!side || !hasMore || large.state.question?.side !== side) return;
  const needed = Math.max(width, width / shape()) * Math.min(devicePixelRatio, 2);
  const wanted = SIDES.find((one) => one >= needed) ?? SIDES.at(-1);
  if (wanted > side) large.ask({ id: entry.id, side: wanted });
}

/** The point of the picture that is at (x, y) in the window stays there. It is the middle by default. */
function zoomBy(factor, { clientX, clientY } = {}) {
  if (!isMeasurable()) return;
  const [frame, before] = [stage.getBoundingClientRect(), image.getBoundingClientRect()];
  const [x, y] = [clientX ?? frame.left + frame.width / 2, clientY ?? frame.top + frame.height / 2];
  const width = Math.min(chosenWidth() * factor, WIDEST);
  zoom.set({ width: width > fittingWidth() + 1 ? width : "whole" });
  layOut();
  const after = image.getBoundingClientRect();
  const grown = after.width / before.width;
  stage.scrollBy(after.left + (x - before.left) * grown - x, after.top + (y - before.top) * grown - y);
}

/** Whether `key` is one of those that zoom. */
export function zoomByKey(key) {
  const factor = { "+": STEP, "=": STEP, "-": 1 / STEP, 0: 0 }[key];
  if (factor !== undefined) zoomBy(factor);
  return factor !== undefined;
}

export const canPanSideways = (element) => element === stage && stage.scrollWidth > stage.clientWidth;

Store.watch([large], () => {
  const { question, answer } = large.state;
  if (answer) zoom.set({ url: answer, side: question.side });
});

Store.watch([zoom, thumbnails], () => {
  const { entry, url } = zoom.state;
  setPicture(image, url ?? thumbnails.state.urls.get(entry?.id));
  layOut();
});

image.addEventListener("load", layOut);
new ResizeObserver(() => requestAnimationFrame(layOut)).observe(stage);

byId("zoom-in").addEventListener("click", () => zoomBy(STEP));
byId("zoom-out").addEventListener("click", () => zoomBy(1 / STEP));
byId("zoom-whole").addEventListener("click", () => zoomBy(0));
stage.addEventListener("dblclick", (event) => zoomBy(stage.classList.contains("zoomed") ? 0 : STEP * STEP, event));

// A pinch on a touchpad comes as the wheel with Ctrl.
function zoomByWheel(event) {
  if (!event.ctrlKey) return;
  event.preventDefault();
  zoomBy(STEP ** Math.max(Math.min(-event.deltaY / 50, 1), -1), event);
}
stage.addEventListener("wheel", zoomByWheel, { passive: false });

// A finger scrolls the stage by itself.
stage.addEventListener("pointermove", ({ pointerType, buttons, movementX, movementY, target }) => {
  if (pointerType === "mouse" && buttons === 1 && target === image) stage.scrollBy(-movementX, -movementY);
});
