// What the batch still needs from its files and from the server.

import { facts, jpeg, json, PassingError, upload } from "../common/api.js";
import { checksum, cipherOf, unreadable } from "../common/files.js";
import { workOff } from "../common/store.js";
import { drawAmplitude } from "./amplitude.js";
import { batch, isWaiting, items, keywordingOf, shownWhere } from "./batch.js";

const AT_ONCE = 4; // of a browser's six connections to a server

let hasAttention; // unknown until the server has been asked once

const fail = (id, error) => items.update(id, { error, isUnusable: !(error instanceof PassingError) });

async function examine(id) {
  const { file, cipher: known } = items.get(id);
  try {
    const cipher = known === undefined ? await cipherOf(file) : known;
    const picture = cipher ? null : URL.createObjectURL(file);
    items.update(id, { cipher, picture, preview: cipher === "drpe" ? "wanted" : null });
  } catch (error) {
    fail(id, error);
  }
}

async function caption(id) {
  const { file } = items.get(id);
  try {
    if (file.size <= (await facts()).max_upload_bytes) {
      items.update(id, { checksum: await checksum(file).catch(unreadable) });
    }
    // The server needs some seconds to trace attention the first time. Captions do not wait.
    const asked = hasAttention;
    const options = `attention=${!!asked}${batch.state.wantsKeywords ? "&keywords=true" : ""}`;
    const { attention, attention_failed, ...answer } = await json(upload(`v1/captions?${options}`, file));
    items.update(id, { answer, keywording: keywordingOf(answer), looks: asked === undefined || attention_failed ? "wanted" : attention });
  } catch (error) {
    fail(id, error);
  }
}

async function trace(id) {
  try {
    if (hasAttention === false) return items.update(id, { looks: null });
    const { attention, attention_failed } = await json(upload("v1/captions?attention=true", items.get(id).file));
    if (attention_failed) throw new Error("The server's log says why.");
    hasAttention ||= Boolean(attention);
    items.update(id, { looks: attention });
  } catch (error) {
    items.update(id, { looks: error });
  }
}

async function addKeywords(id) {
  const { file, answer } = items.get(id);
  try {
    const { keywords } = await json(upload("v1/captions?keywords=true", file));
    items.update(id, { answer: { ...answer, keywords }, keywording: null });
  } catch (error) {
    items.update(id, { keywording: error });
  }
}

async function preview(id) {
  const { file, cipher, picture } = items.get(id);
  URL.revokeObjectURL(picture);
  try {
    const made = await (cipher ? drawAmplitude(file) : jpeg(upload("v1/preview", file)));
    items.update(id, { picture: made, preview: "made" });
  } catch (error) {
    items.update(id, { preview: error });
  }
}

function workOn(atOnce, isWanted, work) {
  const ids = shownWhere((item) => item.file && isWanted(item));
  workOff([items], atOnce, () => ids, work);
}

workOn(AT_ONCE, (x) => x.picture === undefined && !x.error, examine);
workOn(AT_ONCE, (x) => x.picture !== undefined && isWaiting(x), caption);
workOn(AT_ONCE, (x) => x.keywording === "wanted", addKeywords);
workOn(1, (x) => x.looks === "wanted", trace);
workOn(1, (x) => x.preview === "wanted" && x.answer, preview);
