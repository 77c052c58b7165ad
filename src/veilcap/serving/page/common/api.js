// Talking to the server: the token, and waiting out a full queue.

import { byId, say } from "./dom.js";
import { read, write } from "./storage.js";
import { pause, Store } from "./store.js";

const TOKEN = /^[!-~]+$/; // no other can be right, and a browser cannot even send some
const REFUSALS = {
  link: "The token in that link was refused. The link may be cut short, have a stray character, or be from an earlier start. Open the one that the server printed last, or paste it here.",
  ticket: "You are no longer signed in: the server has a new token, or 12 hours have passed. Open the link that it printed last in this tab, or paste the link or the token here.",
  typed: "That is not this server's token.",
};

// The token stays in memory. The server's own link brings one. After a reload, a ticket stands in.
const linked = new URLSearchParams(location.search).get("token");
if (linked !== null) history.replaceState(null, "", location.pathname + location.hash);
let credential = linked?.trim() ?? read("ticket");
let refusal = linked === null ? credential && REFUSALS.ticket : REFUSALS.link; // what a 401 would mean
let asking = null;
let knownFacts = null;

/** `draftKeys` is null until the server has let us in. The first seals, and all of them open. */
export const session = new Store({ draftKeys: null });

/** A failure that the same request might not meet again. */
export class PassingError extends Error {}

/** What the server takes and gives. */
export function facts() {
  knownFacts ??= openSession()
    .then(() => json(request("v1/model")))
    .catch((error) => {
      knownFacts = null;
      throw error;
    });
  return knownFacts;
}

export async function upload(path, file, signal) {
  // A browser that is refused in mid-upload may report only a broken connection.
  const limit = (await facts()).max_upload_bytes;
  if (file.size > limit) throw new Error(`Past this server's limit of ${limit / 2 ** 20} MiB.`);
  const headers = { "Content-Type": "application/octet-stream" };
  return request(path, { method: "POST", body: file, headers, signal });
}

export function send(method, path, fields, options) {
  const body = JSON.stringify(fields, (_, value) => value?.toWellFormed?.() ?? value);
  return request(path, { method, body, headers: { "Content-Type": "application/json" }, ...options });
}

export const json = async (response) => (await response).json().catch(cutOff);

/** As a data URL, which stays in memory. A browser may move blobs to its disk. */
export async function jpeg(response) {
  const bytes = new Uint8Array(await (await response).arrayBuffer().catch(cutOff));
  return `data:image/jpeg;base64,${toBase64(bytes)}`;
}

export function toBase64(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(text);
}

export const fromBase64 = (text) => Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0));

export async function request(path, options = {}) {
  for (;;) {
    const used = credential;
    const headers = { ...options.headers, ...(TOKEN.test(used ?? "") && { Authorization: `Bearer ${used}` }) };
    const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(cutOff);
    if (response.ok) return response;
    const answer = await response.json().catch(() => null);
    if (response.status === 401) {
      if (used === credential) await askForToken();
    } else if (response.status === 503 && response.headers.has("Retry-After")) {
      await pause(1000 * ((Number(response.headers.get("Retry-After")) || 1) + Math.random()));
    } else {
      const cause = answer?.error?.replace(/^the upload: (is |was )?/, "");
      const text = cause ?? `the server answered with status ${response.status}`;
      const kind = [404, 409, 413, 422].includes(response.status) ? Error : PassingError;
      const error = new kind(`${text[0].toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`);
      throw Object.assign(error, { status: response.status });
    }
  }
}

/** A reload breaks off requests too. The pause lets the page end before it records a false cause. */
async function cutOff() {
  await pause(200);
  throw new PassingError("The server cannot be reached.");
}

async function openSession() {
  const { ticket, draft_key, other_draft_keys } = await json(request("v1/session", { method: "POST" }));
  write("ticket", ticket);
  session.set({ draftKeys: [draft_key, ...other_draft_keys] });
  refusal = ticket && REFUSALS.ticket;
}

function askForToken() {
  asking ??= new Promise((resolve) => {
    const [form, field] = [byId("sign-in"), byId("token")];
    document.querySelector("dialog[open]")?.close(); // which would keep the form out of reach
    form.hidden = false;
    say(byId("token-error"), refusal);
    field.focus();
    form.onsubmit = (event) => {
      event.preventDefault();
      credential = field.value.trim().replace(/^http.*[?]token=/, "");
      refusal = REFUSALS.typed;
      asking = null;
      form.reset();
      form.hidden = true;
      // The server may have started again, with another token. Failing that, drafts keep the old key.
      if (session.state.draftKeys) openSession().catch(() => {});
      resolve();
    };
  });
  return asking;
}
