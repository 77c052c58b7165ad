// The second view: one photo, encrypted, damaged as the sliders say, and decrypted.

import { post } from "./api.js";
import { offerChooser } from "./files.js";
import { byId, describeConfidence } from "./widgets.js";

let chosen = null; // {name, file}; after the first answer, also `small`, the copy that is encrypted
let stale = false;
let busy = false;

export const hasPhoto = () => chosen !== null;

export function encrypt([first]) {
  if (!first) return;
  chosen = { name: first.name, file: first.file };
  refresh();
}

/** One request at a time. However fast a slider moves, its last position is the one shown. */
async function refresh() {
  byId("noise-value").textContent = Number(byId("noise").value).toFixed(2);
  byId("loss-value").textContent = `${byId("loss").value}%`;
  byId("loss").setAttribute("aria-valuetext", `${byId("loss").value}%`);
  stale = true;
  if (busy) return;
  byId("stages").setAttribute("aria-busy", (busy = true));
  while (stale) {
    stale = false;
    const photo = chosen;
    try {
      if (!photo.small) await begin(photo);
      const query = new URLSearchParams({ noise: byId("noise").value, pixel_loss: byId("loss").value / 100 });
      showDamaged(await post(`v1/drpe?${query}`, photo.small));
      byId("cipher-error").textContent = "";
    } catch (error) {
      byId("cipher-error").textContent = `${photo.name}: ${error.message}`;
    }
    byId("cipher-progress").textContent = "";
    byId("experiment").hidden = !photo.small;
  }
  byId("stages").setAttribute("aria-busy", (busy = false));
}

/** Undamaged, a photo comes back exactly. So that copy stands in for a file of many megabytes. */
async function begin(photo) {
  if (byId("experiment").hidden) byId("cipher-progress").textContent = "Encrypting…";
  const answer = await post("v1/drpe", photo.file);
  photo.small = new Blob([Uint8Array.from(atob(answer.decrypted), (byte) => byte.charCodeAt(0))]);
  byId("original-name").textContent = photo.name;
  showPicture("original", answer.decrypted);
  showCaption("original", answer.result);
  showDamaged(answer);
}

function showDamaged(answer) {
  for (const stage of ["amplitude", "phase", "decrypted"]) showPicture(stage, answer[stage]);
  byId("psnr").textContent = answer.psnr === null ? "exactly" : `PSNR ${answer.psnr.toFixed(1)} dB`;
  showCaption("decrypted", answer.result);
}

function showPicture(stage, base64) {
  byId(stage).src = `data:image/png;base64,${base64}`;
}

function showCaption(stage, result) {
  byId(`${stage}-caption`).textContent = result?.caption ?? "";
  byId(`${stage}-confidence`).textContent = result
    ? describeConfidence(result.confidence)
    : "No caption: this server's model reads only ciphertexts.";
}

offerChooser(byId("choose-one"), byId("file"), encrypt);
for (const slider of ["noise", "loss"]) byId(slider).addEventListener("input", refresh);
