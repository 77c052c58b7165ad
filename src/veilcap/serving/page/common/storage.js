// The only door to the browser's storage. It belongs to one tab, but may well be written to disk.

const named = (name) => `veilcap ${location.pathname} ${name}`;

export function read(name) {
  try {
    return sessionStorage.getItem(named(name));
  } catch {
    return null; // storage is switched off
  }
}

/** Null removes it. False if the browser refuses. */
export function write(name, text) {
  try {
    if (text === null) sessionStorage.removeItem(named(name));
    else sessionStorage.setItem(named(name), text);
    return true;
  } catch {
    return false;
  }
}

/** The names that are stored, of those that begin with `prefix`. */
export function namesFrom(prefix) {
  try {
    const keys = Object.keys(sessionStorage).filter((key) => key.startsWith(named(prefix)));
    return keys.map((key) => key.slice(named("").length));
  } catch {
    return [];
  }
}
