// One item of the batch on the page: its picture, its caption, and what can be done with them.

import { describeConfidence, fromTemplate, onFirstClick, say, setPicture } from "../common/dom.js";
import { showAttention } from "./attention.js";
import { canRetry, hasNamesake, isWaiting, items, recordOf, redoEdit, remove, retry, undoEdit } from "./batch.js";

/** The card sends the events "encrypt", with its item as detail, and "leaving". */
export function makeCard({ id }) {
  const card = fromTemplate("card");
  const part = (selector) => card.querySelector(selector);
  const [box, image] = [part("textarea"), part("img")];
  const tell = (type) => card.dispatchEvent(new CustomEvent(type, { bubbles: true, detail: items.get(id) }));
  const actions = {
    retry() {
      retry([id]);
      if (items.get(id).looks instanceof Error) items.update(id, { looks: "wanted" });
      if (items.get(id).keywording instanceof Error) items.update(id, { keywording: "wanted" });
      card.focus();
    },
    undo() {
      undoEdit(id);
      box.focus();
    },
    redo() {
      redoEdit(id);
      box.focus();
    },
    encrypt: () => tell("encrypt"),
    remove() {
      tell("leaving");
      remove([id]);
    },
  };
  for (const [name, action] of Object.entries(actions)) onFirstClick(part(`.${name}`), action);
  box.addEventListener("input", () => items.update(id, { edit: box.value }));
  image.addEventListener("error", () => {
    if (items.get(id) && !items.get(id).preview) items.update(id, { preview: "wanted" });
  });

  let drawn = {};
  function draw(item) {
    say(part(".note"), notesOf(item)); // which depend on other items too
    if (item === drawn) return;
    const { name, file, cipher, answer, error, looks, keywording, preview } = item;
    const record = answer && recordOf(item);
    card.setAttribute("aria-busy", isWaiting(item));
    card.setAttribute("aria-label", name);
    box.setAttribute("aria-label", `Caption of ${name}`);
    for (const x of card.querySelectorAll(".actions button")) x.setAttribute("aria-label", `${x.textContent}: ${name}`);
    say(part(".name"), name);
    setPicture(image, preview && preview !== "made" ? null : item.picture);
    say(part(".badge"), badgeOf(item));
    say(part(".error"), error?.message);
    part(".waiting").hidden = !isWaiting(item);
    part(".result").hidden = !answer;
    part(".tracing").hidden = looks !== "wanted";
    part(".retry").hidden = !(canRetry(item) || looks instanceof Error || keywording instanceof Error);
    part(".undo").hidden = !record?.edited;
    part(".redo").hidden = !item.undone.length;
    part(".encrypt").hidden = !(answer && file && !cipher);
    if (record) {
      box.spellcheck = !cipher; // some browsers check spelling on their maker's servers
      if (box.value !== (item.edit ?? answer.caption)) box.value = item.edit ?? answer.caption;
      part(".uncertain").hidden = !record.uncertain;
      say(part(".visible"), record.text && `Text: ${record.text}`);
      say(part(".keywords"), describeKeywords(item));
      say(part(".confidence span"), record.edited ? "Edited" : describeConfidence(record.confidence));
      Object.assign(part("meter"), { value: record.confidence ?? 0, hidden: record.edited });
    }
    if (Array.isArray(looks) && looks !== drawn.looks) showAttention(card, looks);
    drawn = item;
  }

  return { element: card, draw };
}

function badgeOf({ file, cipher, error, preview }) {
  if (cipher) return "Ciphertext";
  if (!file) return "Add the file again to see it";
  return preview instanceof Error || (preview === "wanted" && error) ? "No preview" : "";
}

function describeKeywords({ file, answer: { keywords }, keywording }) {
  if (keywords) return keywords.length ? `Keywords: ${keywords.join("; ")}` : "No keyword fits.";
  return keywording === "wanted" && (file ? "Choosing keywords…" : "Add the file again to get its keywords.");
}

function notesOf(item) {
  const { name, looks, keywording, answer } = item;
  return [
    hasNamesake(item) && `Another file is called ${name} too. Drop their folders here to tell them apart.`,
    answer?.pages && `Only the first of its ${answer.pages} pages is captioned.`,
    answer?.warning && `${answer.warning.replace(/^the upload/, "This video").replace(/\.$/, "")}.`,
    keywording instanceof Error && `The keywords did not come. ${keywording.message}`,
    answer && !recordOf(item).caption && "Left out of downloads: the caption is empty.",
    looks instanceof Error && `Where it looked cannot be shown. ${looks.message}`,
  ].filter(Boolean).join(" ");
}
