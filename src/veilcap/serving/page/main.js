// The tabs, and which view gets the files that are dropped or pasted.

import { add, shownItems } from "./captions/batch.js";
import "./captions/view.js";
import { facts } from "./common/api.js";
import { byId, moveByArrows, say } from "./common/dom.js";
import { dropped, named } from "./common/files.js";
import { arrivals, changeEntry } from "./common/navigation.js";
import { pause, Store } from "./common/store.js";
import { encrypt, hasPhoto } from "./encryption.js";
import { begin } from "./library/questions.js";
import "./library/view.js";

const RECONNECT = 3000; // milliseconds

/** `chosen` is in the address too, so that a reload comes back to it. */
const tabs = new Store({ chosen: location.hash.slice(1), hasLibrary: false });

function openView() {
  const views = [...(tabs.state.hasLibrary ? ["library"] : []), "captions", "encryption"];
  return views.includes(tabs.state.chosen) ? tabs.state.chosen : views[0];
}

function choose(view) {
  tabs.set({ chosen: view });
  changeEntry({}, `#${view}`);
}

Store.watch([arrivals], () => tabs.set({ chosen: location.hash.slice(1) }));

Store.watch([tabs], () => {
  byId("library-tab").hidden = !tabs.state.hasLibrary;
  for (const tab of byId("tabs").children) {
    const isOpen = tab.name === openView();
    tab.setAttribute("aria-selected", isOpen);
    tab.tabIndex = isOpen ? 0 : -1;
    byId(tab.getAttribute("aria-controls")).hidden = !isOpen;
  }
  const photo = shownItems().find(({ file, cipher, answer }) => file && answer && !cipher);
  if (openView() === "encryption" && photo && !hasPhoto()) encrypt([photo]);
});

moveByArrows(byId("tabs"));
for (const tab of byId("tabs").children) {
  for (const type of ["focus", "click"]) tab.addEventListener(type, () => choose(tab.name));
}

byId("cards").addEventListener("encrypt", ({ detail: item }) => {
  encrypt([item]);
  byId("cipher-tab").focus();
});

function take(files) {
  if (openView() === "encryption") return encrypt(files);
  if (openView() === "library") {
    byId("viewer").close();
    choose("captions");
  }
  add(files);
}

const holdsFiles = (event) => event.dataTransfer.types.includes("Files");

addEventListener("dragover", (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", async (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dragging");
  take(await dropped(event.dataTransfer));
});
addEventListener("paste", ({ clipboardData: { files, types }, target }) => {
  // Text that is copied from a spreadsheet comes with a picture of itself.
  const isTyping = target.matches?.("textarea, input:not([type=range])") && (types.includes("text/plain") || !files.length);
  if (!isTyping && (files.length || openView() !== "library")) take(named(files));
});

for (;;) {
  const known = await facts().catch(() => null);
  say(byId("model"), known ? `Model ${known.model} · ` : "No answer from the server · ");
  if (known) {
    say(byId("invitation"), `Drop ${known.accepts.map((kind) => `${kind}s`).join(" or ")} here`);
    tabs.set({ hasLibrary: known.library });
    if (known.library) begin();
    break;
  }
  await pause(RECONNECT);
}
