// The only door to the browser's history, which is written to disk. An entry holds the open tab
// in its address, and in its state only numbers, flags and random names.

import { Store } from "./store.js";

/** It changes when the person presses Back or Forward, and not by the functions below. */
export const arrivals = new Store({ count: 0 });

export const entryState = () => history.state ?? {};

let lastChange = Promise.resolve();
let endOwnStep = null;

/** Going back takes a while, and a change that overtook it would land on the wrong entry. */
function inTurn(change) {
  // Safari refuses changes that come too fast. The page then works on, and Back skips a step.
  lastChange = lastChange.then(change).catch(() => {});
}

export const addEntry = (changes) => inTurn(() => history.pushState({ ...entryState(), ...changes }, ""));

export const changeEntry = (changes, address) => inTurn(() => history.replaceState({ ...entryState(), ...changes }, "", address));

/** Go back one step if this entry has that flag. The open tab stays. */
export function leaveEntryWith(flag) {
  inTurn(async () => {
    if (!entryState()[flag]) return;
    const address = location.href;
    await new Promise((resolve) => {
      endOwnStep = resolve;
      history.back();
    });
    history.replaceState(history.state, "", address);
  });
}

addEventListener("popstate", () => {
  if (endOwnStep) endOwnStep();
  else arrivals.set({ count: arrivals.state.count + 1 });
  endOwnStep = null;
});
