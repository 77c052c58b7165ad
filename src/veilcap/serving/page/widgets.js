// Small helpers that both views use. Users' text reaches the page by `textContent` alone.

export const byId = (id) => document.getElementById(id);

export const describeConfidence = (confidence) => `Confidence ${confidence.toFixed(2)}`;

/** Make a row of buttons one stop for Tab, within which the arrow keys, Home and End move. */
export function moveByArrows(row) {
  const buttons = () => [...row.children];
  row.addEventListener("focusin", ({ target }) => {
    for (const button of buttons()) button.tabIndex = button === target ? 0 : -1;
  });
  row.addEventListener("keydown", (event) => {
    const here = buttons().indexOf(event.target);
    const next = { ArrowLeft: here - 1, ArrowRight: here + 1, Home: 0, End: -1 }[event.key];
    if (next === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    buttons().at(next % row.children.length).focus();
  });
}
