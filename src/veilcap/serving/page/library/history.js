// A picture's earlier captions, in the larger view. Any of them can be brought back.

import { byId, fromTemplate, onFirstClick, say } from "../common/dom.js";

let drawn = "[]";

/** `versions` are {caption, replaced}. One that never reached the index has no `replaced`. */
export function drawHistory(versions, bringBack) {
  byId("history").hidden = !versions.length;
  if (JSON.stringify(versions) === drawn) return;
  drawn = JSON.stringify(versions);
  say(byId("history-count"), `Earlier versions (${versions.length})`);
  byId("versions").replaceChildren(...versions.map((version) => makeRow(version, bringBack)));
}

function makeRow({ caption, replaced }, bringBack) {
  const row = fromTemplate("version");
  const time = replaced && new Date(replaced).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
  say(row.querySelector(".earlier"), caption);
  say(row.querySelector(".muted"), time ? `Replaced ${time}` : "Not saved");
  row.querySelector("button").setAttribute("aria-label", `Use this: ${caption}`);
  onFirstClick(row.querySelector("button"), () => bringBack(caption));
  return row;
}
