// Work outlives a reload, even on a phone that gives no warning. What is secret is sealed first,
// under a key that the server gives only to those whom it lets in.

import { fromBase64, session, toBase64 } from "./api.js";
import { namesFrom, read, write } from "./storage.js";
import { Store, workOff } from "./store.js";

const NONCE_BYTES = 12;
export const CAN_SEAL = Boolean(crypto.subtle); // browsers offer it only over HTTPS and on localhost

/**
 * Records in the browser's storage. Each has a slot of its own, so that a change costs the same
 * however many there are. A slot's name is random, and it holds a list: as JSON, or sealed.
 *
 * The state tells what went wrong: `locked` counts the slots that this server's keys do not open,
 * which stay as they are, and `refused` says that the browser would not store a record.
 */
export class Drafts extends Store {
  #name;
  #slots = new Map(); // by the record's key
  #toSeal = new Map(); // records, by slot
  #refused = new Set(); // slots

  constructor(name) {
    super({ locked: 0, refused: false });
    this.#name = name;
    const wanted = () => (session.state.draftKeys ? this.#toSeal.keys() : []);
    workOff([this, session], 1, wanted, (slot) => this.#seal(slot));
    // Closing the tab ends its storage, and a page cannot tell that from a reload.
    addEventListener("beforeunload", (event) => {
      if (this.#slots.size || this.state.locked) event.preventDefault();
    });
  }

  put(key, record, isSecret) {
    if (!this.#slots.has(key)) this.#slots.set(key, `${this.#name} ${toBase64(randomBytes(12))}`);
    const slot = this.#slots.get(key);
    this.#toSeal.delete(slot);
    if (isSecret && CAN_SEAL) {
      this.#toSeal.set(slot, record);
      this.set({});
    } else {
      this.#write(slot, isSecret ? null : JSON.stringify([record]));
    }
  }

  delete(key) {
    const slot = this.#slots.get(key);
    if (!this.#slots.delete(key)) return;
    this.#toSeal.delete(slot);
    this.#write(slot, null);
  }

  /** Give `take` each record from before the reload: the open ones now, the sealed ones later. */
  async restore(keyOf, take) {
    const adopt = (slot, records) => {
      if (this.#slots.has(keyOf(records[0]))) return; // newer work has its place
      this.#slots.set(keyOf(records[0]), slot);
      records.forEach((record) => take(record));
    };
    let sealed = [];
    for (const slot of namesFrom(this.#name)) {
      if (read(slot).startsWith("[")) adopt(slot, JSON.parse(read(slot)));
      else sealed.push(slot);
    }
    // The server may start again while the page is open, this time with the right key.
    for (let tried = null; sealed.length; ) {
      while (session.state.draftKeys === tried) await session.changed();
      const keys = (tried = session.state.draftKeys);
      const opened = await Promise.all(sealed.map((slot) => unseal(read(slot), keys)));
      sealed.forEach((slot, place) => opened[place] && adopt(slot, opened[place]));
      sealed = sealed.filter((_, place) => !opened[place]);
      this.set({ locked: sealed.length });
    }
  }

  async #seal(slot) {
    const record = this.#toSeal.get(slot);
    const text = await seal([record], session.state.draftKeys[0]);
    if (this.#toSeal.has(slot)) this.#write(slot, text);
    if (this.#toSeal.get(slot) === record) this.#toSeal.delete(slot);
  }

  #write(slot, text) {
    if (write(slot, text) || text === null) this.#refused.delete(slot);
    else this.#refused.add(slot);
    this.set({ refused: this.#refused.size > 0 });
  }
}

const randomBytes = (count) => crypto.getRandomValues(new Uint8Array(count));

function importKey(hex) {
  const bytes = Uint8Array.from(hex.match(/../g), (pair) => parseInt(pair, 16));
  return crypto.subtle.importKey("raw", bytes, "AES-GCM", false, ["encrypt", "decrypt"]);
}

async function seal(records, key) {
  const iv = randomBytes(NONCE_BYTES);
  const text = new TextEncoder().encode(JSON.stringify(records));
  const sealed = await crypto.subtle.encrypt({ name: "AES-GCM", iv }, await importKey(key), text);
  return toBase64(iv) + toBase64(new Uint8Array(sealed)); // 12 bytes need no padding
}

/** Null if none of the keys opens it. */
async function unseal(text, keys) {
  for (const key of keys) {
    try {
      const bytes = fromBase64(text);
      const [iv, sealed] = [bytes.subarray(0, NONCE_BYTES), bytes.subarray(NONCE_BYTES)];
      const opened = await crypto.subtle.decrypt({ name: "AES-GCM", iv }, await importKey(key), sealed);
      return JSON.parse(new TextDecoder().decode(opened));
    } catch {
      // It was sealed under another key.
    }
  }
  return null;
}
