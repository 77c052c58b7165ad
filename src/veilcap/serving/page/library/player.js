// Playing a video from the frame that is open. Nothing of it is fetched until the person asks.

import { byId, onFirstClick, say } from "../common/dom.js";
import { Store } from "../common/store.js";
import { describeTime, isVideo } from "./describing.js";
import { linkTo } from "./originals.js";

const CANNOT_PLAY = "This browser cannot play this video. Its frames are shown here, and you can download the original.";
const WOULD_WRITE = "To play this encrypted video, this browser may write it, decrypted, to a temporary file on its disk. Chromium keeps it in memory.";
// Firefox and WebKit buffer a video on disk despite `Cache-Control: no-store`. No page can ask a
// browser about that, so its name has to tell.
const BUFFERS_IN_MEMORY = /Chrome\//.test(navigator.userAgent);
const RENEWAL = 5000; // milliseconds. A link that fails sooner than this has not run out

const video = byId("player");

/** `stage` is "still", "loading" or "playing". */
const player = new Store({ entry: null, stage: "still", message: null });
let loading = new AbortController();
let linkedAt = 0;
let mayWriteToDisk = false; // the person has agreed, for this video

function stop(message = null) {
  loading.abort();
  if (video.hasAttribute("src")) {
    video.removeAttribute("src");
    video.load(); // which ends its request, and frees what it holds
  }
  player.set({ stage: "still", message });
}

/** Another frame of the video that is playing moves the player there. */
export function showVideo(entry, isSameFile) {
  if (entry === player.state.entry) return;
  mayWriteToDisk &&= isSameFile;
  if (isSameFile && player.state.stage === "playing") video.currentTime = entry.time;
  else stop(isSameFile ? player.state.message : null);
  player.set({ entry });
}

async function playFrom(time) {
  const { signal } = (loading = new AbortController());
  if (player.state.stage === "still") player.set({ stage: "loading", message: null });
  const link = await linkTo(player.state.entry, signal).catch((error) => ({ error }));
  if (signal.aborted) return;
  if (link.error) return stop(link.error.message);
  if (link.is_secret && !BUFFERS_IN_MEMORY && !mayWriteToDisk) return stop(WOULD_WRITE);
  linkedAt = performance.now();
  video.src = link.url;
  video.currentTime = time;
  video.play().catch(() => {}); // if the browser wants another press, its own controls take it
}

video.addEventListener("loadedmetadata", () => {
  // A browser that knows only the sound's codec plays that alone, and reports no error.
  if (video.videoWidth) player.set({ stage: "playing" });
  else stop(CANNOT_PLAY);
});

video.addEventListener("error", () => {
  if (player.state.stage === "still") return;
  const mayHaveRunOut = player.state.stage === "playing" && performance.now() > linkedAt + RENEWAL;
  if (mayHaveRunOut) playFrom(video.currentTime);
  else stop(video.error.code === MediaError.MEDIA_ERR_NETWORK ? "The video broke off. Try again, or download the original." : CANNOT_PLAY);
});

Store.watch([player], () => {
  const { entry, stage, message } = player.state;
  const focused = document.activeElement;
  const isPlaying = stage === "playing";
  video.hidden = !isPlaying;
  byId("stage").hidden = isPlaying;
  byId("zoom").hidden = isPlaying;
  byId("play").hidden = !isVideo(entry) || isPlaying;
  const offer = isVideo(entry) && `Play ${message === WOULD_WRITE ? "anyway " : ""}from ${describeTime(entry.time)}`;
  say(byId("play"), stage === "loading" ? "Loading…" : offer);
  say(byId("player-message"), message);
  if (isPlaying && focused === byId("play")) video.focus();
  if (!isPlaying && focused === video) byId("viewer").focus();
});

onFirstClick(byId("play"), () => {
  const { entry, stage, message } = player.state;
  mayWriteToDisk ||= message === WOULD_WRITE;
  if (stage === "still") playFrom(entry.time);
});
