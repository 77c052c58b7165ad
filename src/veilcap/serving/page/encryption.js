// The Encryption view: one photo, encrypted, damaged as the sliders say, and decrypted.

import { fromBase64, json, upload } from "./common/api.js";
import { byId, describeConfidence, say, setPicture } from "./common/dom.js";
import { offerChooser } from "./common/files.js";
import { Latest, pause, Store } from "./common/store.js";

const SETTLING = 100; // milliseconds for which a slider must rest

const settings = new Store({ noise: 0, loss: 0, repair: false, notice: "" });
const clean = new Latest(({ file }, signal) => json(upload("v1/drpe", file, signal)));
const damaged = new Latest(async ({ whole, noise, loss, repair }, signal) => {
  if (!noise && !loss) return whole;
  await pause(SETTLING);
  // Undamaged, a photo comes back exactly. So that copy stands in for a file of many megabytes.
  const query = new URLSearchParams({ noise, pixel_loss: loss / 100, repair });
  return json(upload(`v1/drpe?${query}`, new Blob([fromBase64(whole.decrypted)]), signal));
});

export const hasPhoto = () => clean.state.question !== null;

export function encrypt(files) {
  const [first, ...others] = files.filter(({ file }) => file);
  const several = others.length ? `This view takes one photo at a time, so it took the first of ${others.length + 1}.` : "";
  settings.set({ notice: first ? several : "There is no picture in that." });
  if (first) clean.ask(first);
}

Store.watch([clean, settings], () => {
  const { noise, loss, repair } = settings.state;
  damaged.ask(clean.state.answer && { whole: clean.state.answer, noise, loss, repair });
});

// The settings change `damaged`, so the two are always drawn together.
Store.watch([damaged], () => {
  const [{ noise, loss, notice }, { question: photo, answer: whole }, { answer }] = [settings.state, clean.state, damaged.state];
  const [busy, error] = [clean.state.busy || damaged.state.busy, clean.state.error ?? damaged.state.error];
  say(byId("noise-value"), noise.toFixed(2));
  say(byId("loss-value"), `${loss}%`);
  byId("loss").setAttribute("aria-valuetext", `${loss}%`);
  say(byId("cipher-notice"), notice);
  say(byId("cipher-error"), error && `${photo.name}: ${error.message}`);
  say(byId("cipher-progress"), busy && "Encrypting…");
  byId("cipher-retry").hidden = !error;
  byId("experiment").hidden = !photo || Boolean(clean.state.error);
  byId("stages").setAttribute("aria-busy", busy);
  say(byId("original-name"), photo?.name);
  showPicture("original", whole?.decrypted);
  showCaption("original", whole);
  for (const stage of ["amplitude", "phase", "decrypted"]) showPicture(stage, answer?.[stage]);
  showCaption("decrypted", answer);
  say(byId("psnr"), answer && (answer.psnr === null ? "exactly" : `PSNR ${answer.psnr.toFixed(1)} dB`));
});

function showPicture(stage, base64) {
  setPicture(byId(stage), base64 && `data:image/png;base64,${base64}`);
}

function showCaption(stage, answer) {
  const result = answer?.result;
  say(byId(`${stage}-caption`), result?.caption);
  const none = answer && "No caption: this server's model reads only ciphertexts.";
  say(byId(`${stage}-confidence`), result ? describeConfidence(result.confidence) : none);
}

offerChooser(byId("choose-one"), byId("file"), encrypt);
for (const name of ["noise", "loss"]) {
  byId(name).addEventListener("input", ({ target }) => settings.set({ [name]: target.valueAsNumber }));
}
byId("repair").addEventListener("change", ({ target }) => settings.set({ repair: target.checked }));
byId("cipher-retry").addEventListener("click", () => {
  (clean.state.error ? clean : damaged).again();
  byId("choose-one").focus();
});
