// The tabs, and which view gets the files that are dropped or pasted.

import { facts } from "./api.js";
import { addFiles, firstPhoto } from "./captions.js";
import { encrypt, hasPhoto } from "./cipher.js";
import { dropped, named } from "./files.js";
import { byId, moveByArrows } from "./widgets.js";

const take = (files) => (byId("cipher").hidden ? addFiles(files) : encrypt(files));
const holdsFiles = (event) => event.dataTransfer.types.includes("Files");

function open(chosen) {
  for (const tab of byId("tabs").children) {
    tab.setAttribute("aria-selected", tab === chosen);
    byId(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  if (chosen.id === "cipher-tab" && !hasPhoto()) encrypt([firstPhoto()]);
}

moveByArrows(byId("tabs"));
for (const tab of byId("tabs").children) {
  for (const type of ["focus", "click"]) tab.addEventListener(type, () => open(tab));
}

byId("cards").addEventListener("encrypt", ({ detail: card }) => {
  encrypt([card]);
  byId("cipher-tab").focus();
});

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
addEventListener("paste", ({ clipboardData, target }) => {
  // Text that is copied from a spreadsheet comes with a picture of itself.
  if (!target.matches?.("textarea, input")) take(named(clipboardData.files));
});

facts().then(
  ({ model, accepts }) => {
    byId("model").textContent = `Model ${model} · `;
    byId("invitation").textContent = `Drop ${accepts.map((kind) => `${kind}s`).join(" or ")} here`;
  },
  () => (byId("model").textContent = "No answer from the server · "),
);
