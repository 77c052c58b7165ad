// The grid. It is as tall as all its rows, but holds tiles only for those in sight.

import { byId, drawList, fromTemplate, say, setPicture } from "../common/dom.js";
import { Store } from "../common/store.js";
import { describeDate, describeTime, isVideo, sayMarked, shortened } from "./describing.js";
import { current, known, unsaved } from "./edits.js";
import { entryAt, listing, placesInSight, sight } from "./listing.js";
import { thumbnails } from "./thumbnails.js";
import { open } from "./viewer.js";

const TALLEST = 15e6; // pixels. Browsers lay out no more, so a taller grid scrolls faster instead
const SPARE_ROWS = 2;

const [grid, tiles] = [byId("grid"), byId("tiles")];
const { drawAll: drawTiles } = drawList(tiles, (place) => place, makeTile);
let revealed = 0; // the cursor that was last scrolled to
const length = () => listing.state.answer?.length ?? 0;
const clamp = (value, least, most) => Math.max(Math.min(value, most), least);

/** The style sheet decides the columns and the rows' height. */
function measure() {
  const style = getComputedStyle(tiles);
  const columns = style.gridTemplateColumns.split(" ").length;
  const pitch = parseFloat(style.gridAutoRows) + parseFloat(style.rowGap);
  const whole = Math.ceil(length() / columns) * pitch;
  const height = Math.min(whole, TALLEST);
  const speed = whole > height ? (whole - innerHeight) / (height - innerHeight) : 1;
  const scrolled = -grid.getBoundingClientRect().top;
  // How far the rows are moved up, beyond what scrolling does.
  const lead = clamp(scrolled, 0, Math.max(height - innerHeight, 0)) * (speed - 1);
  return { columns, pitch, height, speed, scrolled, lead };
}

function layOut() {
  if (!tiles.offsetWidth) return; // another view is open
  grid.style.height = `${measure().height}px`;
  const { columns, pitch, scrolled, lead } = measure();
  const top = Math.max(Math.floor((scrolled + lead) / pitch) - SPARE_ROWS, 0);
  const bottom = Math.ceil((scrolled + lead + innerHeight) / pitch) + SPARE_ROWS;
  tiles.style.top = `${top * pitch - lead}px`;
  const [first, end] = [top * columns, bottom * columns];
  if (first !== sight.state.first || end !== sight.state.end) sight.set({ first, end });
}

function reveal(place) {
  holdStill();
  const { columns, pitch, speed, scrolled, lead } = measure();
  const top = Math.floor(place / columns) * pitch - lead - scrolled;
  scrollBy(0, (top < 0 ? top : Math.max(top + pitch - innerHeight, 0)) / speed);
  layOut();
}

/** Go back to where the person was, once the grid has its height. */
export function scrollGridTo(cursor, scroll) {
  revealed = cursor;
  sight.set({ cursor });
  layOut();
  scrollTo(0, scroll);
}

/** When and where it was taken, or else the file's name. */
function whereabouts({ taken, place, original_name }) {
  const facts = [taken && describeDate(taken, { isShort: true }), place?.split(",")[0]];
  return facts.filter(Boolean).join(" · ") || original_name;
}

function makeTile(place) {
  const tile = fromTemplate("tile");
  const part = (selector) => tile.querySelector(selector);
  tile.id = `tile-${place}`;
  tile.setAttribute("aria-posinset", place + 1);
  tile.addEventListener("click", () => open(place));

  function draw() {
    const entry = entryAt(place) && current(entryAt(place));
    const url = thumbnails.state.urls.get(entry?.id);
    const failed = unsaved.get(entry?.content)?.error;
    tile.setAttribute("aria-setsize", length());
    tile.setAttribute("aria-selected", place === sight.state.cursor);
    tile.dataset.mark = failed ? "failed" : entry?.uncertain ? "uncertain" : "";
    setPicture(part("img"), url);
    say(part(".badge"), failed ? "Not saved" : entry?.edited ? "Yours" : entry?.uncertain && "Uncertain");
    const query = listing.state.question?.query ?? "";
    const isLookAlike = Boolean(query) && entry?.matched === "meaning";
    tile.classList.toggle("look-alike", isLookAlike);
    say(part(".match"), isLookAlike && "Look-alike");
    say(part(".moment"), isVideo(entry) ? `▶ ${describeTime(entry.time)}` : entry?.page && `Page ${entry.page}`);
    // A caption that has been corrected since the search takes the snippet's place.
    const snippet = entry?.caption === entryAt(place)?.caption && entry?.snippet;
    if (snippet) sayMarked(part(".caption"), shortened(snippet, query), query);
    else sayMarked(part(".caption"), entry && (entry.caption ?? entry.file), "");
    say(part(".whereabouts"), entry && whereabouts(entry));
  }

  return { element: tile, draw };
}

Store.watch([listing], layOut);
Store.watch([listing, sight, thumbnails, known, unsaved], () => {
  drawTiles(placesInSight());
  grid.tabIndex = length() ? 0 : -1;
  grid.setAttribute("aria-busy", listing.state.busy);
  grid.setAttribute("aria-activedescendant", byId(`tile-${sight.state.cursor}`)?.id ?? "");
});

Store.watch([sight], () => {
  if (sight.state.cursor !== revealed && length()) reveal(sight.state.cursor);
  revealed = sight.state.cursor;
});

// Focus stays on the grid itself, since any tile may go as it scrolls.
grid.addEventListener("keydown", (event) => {
  if (event.altKey || event.metaKey || !length()) return;
  const [{ cursor }, { columns, pitch }] = [sight.state, measure()];
  const screen = columns * Math.max(Math.floor(innerHeight / pitch), 1);
  const step = {
    ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns,
    PageUp: -screen, PageDown: screen, Home: -Infinity, End: Infinity,
  }[event.key];
  if (step) {
    sight.set({ cursor: clamp(cursor + step, 0, length() - 1) });
    reveal(sight.state.cursor);
  } else if (event.key === "Enter" || event.key === " ") open(cursor);
  else return;
  event.preventDefault();
});

// A late message above the grid must not push away what is in sight. Browsers cannot see to
// that here, since the tile that they would hold in place may go.
let offset = 0;
function holdStill() {
  if (!tiles.offsetWidth) return;
  if (offset && scrollY > offset) scrollBy(0, grid.offsetTop - offset);
  offset = grid.offsetTop;
}

addEventListener("scroll", layOut, { passive: true });
addEventListener("resize", layOut);
new ResizeObserver(() => {
  holdStill();
  requestAnimationFrame(layOut);
}).observe(byId("library"));
