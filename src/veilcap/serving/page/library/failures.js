// The bar of edits that could not be saved, with their texts. It is in sight in every view.

import { byId, drawList, fromTemplate, onFirstClick, say } from "../common/dom.js";
import { CAN_SEAL } from "../common/drafts.js";
import { Store } from "../common/store.js";
import { drafts, overrule, saveNow, unsaved } from "./edits.js";
import { setAside, viewer } from "./viewer.js";

const bar = byId("unsaved");
const rows = drawList(byId("failures"), ({ id }) => id, makeRow);
const quoted = (text) => (text ? `“${text}”` : "the model's caption");

function makeRow({ id }) {
  const row = fromTemplate("failure");
  const part = (selector) => row.querySelector(selector);
  onFirstClick(part(".again"), saveNow);
  onFirstClick(part(".overrule"), () => overrule(id));
  onFirstClick(part(".discard"), () => {
    setAside(id);
    unsaved.delete(id);
  });

  function draw({ file, text, error, conflict }) {
    say(part(".error"), `Not saved: ${file}. ${error.message}`);
    say(part(".mine"), `Yours: ${quoted(text)}`);
    say(part(".theirs"), conflict && `Now stored: ${quoted(conflict.correction)}`);
    part(".again").hidden = Boolean(conflict) || error.status === 404;
    part(".overrule").hidden = !conflict;
    say(part(".discard"), conflict ? "Keep the stored one" : "Discard yours");
  }

  return { element: row, draw };
}

Store.watch([unsaved, viewer, drafts], () => {
  const hadFocus = bar.contains(document.activeElement);
  const failed = unsaved.all().filter(({ error }) => error);
  // An open dialog covers everything outside it.
  const home = viewer.state.isOpen ? byId("viewer") : document.querySelector("main");
  if (bar.parentElement !== home) home.append(bar);
  rows.drawAll(failed);
  bar.hidden = !failed.length;
  say(byId("unsaved-warning"), (!CAN_SEAL || drafts.state.refused) && "This browser cannot keep these over a reload.");
  if (hadFocus && !bar.contains(document.activeElement)) byId(viewer.state.isOpen ? "viewer" : "grid").focus({ preventScroll: true });
});
