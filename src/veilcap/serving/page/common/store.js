// How every view holds its state. Events change a store, and the page is drawn from stores alone,
// so that what is shown cannot drift from what is true.

export class Store {
  #watchers = new Set();
  #due = false;

  constructor(state) {
    this.state = state;
  }

  /** Watchers hear of several changes at once, before the browser paints. */
  set(changes) {
    this.state = { ...this.state, ...changes };
    if (this.#due) return;
    this.#due = true;
    queueMicrotask(() => {
      this.#due = false;
      for (const watcher of this.#watchers) watcher();
    });
  }

  /** Resolves at the next change. */
  changed() {
    return new Promise((resolve) => {
      const once = () => resolve(this.#watchers.delete(once));
      this.#watchers.add(once);
    });
  }

  /** Call `watcher` soon, and after every change to one of `stores`. */
  static watch(stores, watcher) {
    for (const store of stores) store.#watchers.add(watcher);
    queueMicrotask(watcher);
  }
}

/** Rows by their `id`. A change to one costs the same however many there are. */
export class Table extends Store {
  #rows = new Map();
  #rowWatchers = [];

  constructor() {
    super({});
  }

  get(id) {
    return this.#rows.get(id);
  }

  all() {
    return [...this.#rows.values()];
  }

  put(row) {
    this.#replace(row.id, row);
  }

  /** A row that has been deleted stays deleted. */
  update(id, changes) {
    if (this.#rows.has(id)) this.put({ ...this.get(id), ...changes });
  }

  delete(id) {
    this.#replace(id, undefined);
  }

  /** Call `watcher(id, row, before)` for each row, now and at once when it changes. */
  watchRows(watcher) {
    this.#rowWatchers.push(watcher);
    for (const [id, row] of this.#rows) watcher(id, row, undefined);
  }

  /** A set of the ids whose rows pass `test`, which is kept up to date. */
  where(test) {
    const ids = new Set();
    this.watchRows((id, row) => (row && test(row) ? ids.add(id) : ids.delete(id)));
    return ids;
  }

  /** A function that gives the rows which have a key. */
  indexBy(keyOf) {
    const groups = new Map();
    this.watchRows((id, row, before) => {
      if (before) groups.get(keyOf(before)).delete(id);
      if (row) groups.set(keyOf(row), (groups.get(keyOf(row)) ?? new Map()).set(id, row));
    });
    return (key) => groups.get(key)?.values() ?? [];
  }

  #replace(id, row) {
    const before = this.get(id);
    if (row) this.#rows.set(id, row);
    else this.#rows.delete(id);
    for (const watcher of this.#rowWatchers) watcher(id, row, before);
    this.set({});
  }
}

/** A question and its answer. A new question ends the old one, whose answer is never seen. */
export class Latest extends Store {
  #asking = new AbortController();

  constructor(find) {
    super({ question: null, answer: null, error: null, busy: false });
    this.find = find;
  }

  /** Null asks nothing. */
  async ask(question) {
    this.#asking.abort();
    const { signal } = (this.#asking = new AbortController());
    this.set({ question, answer: null, error: null, busy: question !== null });
    if (question === null) return;
    const outcome = await this.find(question, signal).then(
      (answer) => ({ answer }),
      (error) => ({ error }),
    );
    if (!signal.aborted) this.set({ ...outcome, busy: false });
  }

  again() {
    return this.ask(this.state.question);
  }
}

/**
 * Do the work that the state calls for, `atOnce` at a time. `wanted()` lists its keys, the most
 * pressing first. `work(key)` must record how it ended, even if it failed, or it is done again.
 */
export function workOff(stores, atOnce, wanted, work) {
  const running = new Set();
  const advance = () => {
    for (const key of wanted()) {
      if (running.size >= atOnce) return;
      if (running.has(key)) continue;
      running.add(key);
      work(key).then(() => {
        running.delete(key);
        advance();
      });
    }
  };
  Store.watch(stores, advance);
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
