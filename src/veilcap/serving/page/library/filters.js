// The fields for dates and the folder. What is wrong with one is said beside it, and asks nothing.

import { byId, say } from "../common/dom.js";

export const FILTERS = ["after", "before", "folder"];
const LABELS = { after: "Taken from", before: "Taken until" };

function isPeriod(text) {
  if (!/^(?!0000)\d{4}(-\d\d){0,2}$/.test(text)) return false;
  const day = `${text}-01-01`.slice(0, 10);
  return new Date(day).toJSON()?.startsWith(day) ?? false; // 30 February would become a day in March
}

function showFilters(isOpen) {
  byId("filters").hidden = !isOpen;
  byId("filters-toggle").setAttribute("aria-expanded", isOpen);
}

export function clearComplaint() {
  for (const name of FILTERS) byId(name).removeAttribute("aria-invalid");
  say(byId("filters-error"), "");
}

function complain(name, message) {
  showFilters(true);
  byId(name).setAttribute("aria-invalid", true);
  byId(name).focus();
  say(byId("filters-error"), message);
  return null;
}

/** {after, before, folder}, or null if a field is wrong. */
export function readFilters() {
  const [after, before, folder] = FILTERS.map((name) => byId(name).value.trim());
  clearComplaint();
  for (const [name, text] of Object.entries({ after, before })) {
    if (text && !isPeriod(text)) return complain(name, `${LABELS[name]}: write a date with its year first, such as 2024, 2024-05 or 2024-05-17.`);
  }
  if (after && before && after.slice(0, before.length) > before) return complain("before", `${LABELS.before}: this date is earlier than the one in “${LABELS.after}”.`);
  return { after, before, folder };
}

byId("filters-toggle").addEventListener("click", () => showFilters(byId("filters").hidden));
