// The timeline and the list of folders. Each is a tree that is open along the chosen branch.

import { json, request, send } from "../common/api.js";
import { byId, drawList, fromTemplate, number, say } from "../common/dom.js";
import { Latest, Store } from "../common/store.js";
import { folded, monthName } from "./describing.js";
import { isSearch, listing, totals } from "./listing.js";
import { ask } from "./questions.js";

const MOST_ROWS = 200; // of one folder's subfolders

// A month or a folder is {name, files}.
const timeline = new Latest((scope, signal) => json(send("POST", "v1/library/timeline", scope, { signal })));
const folders = new Latest((_, signal) => json(request("v1/library/folders", { signal })));

// The last answers stay in sight until the next have come, so that the focus keeps its place.
let shown = { months: [], undated: 0, folders: [] };

const parentOf = (folder) => folder.slice(0, Math.max(folder.lastIndexOf("/"), 0));
const isWithin = (folder, outer) => !outer || `${folder}/`.startsWith(`${outer}/`);

/** The server takes `rome` for `trips/Rome`. If that is the only such folder, the list marks it. */
function folderCalled(typed) {
  const wanted = typed.replace(/\/+$/, "");
  const names = shown.folders.map(({ name }) => name);
  if (!wanted || names.includes(wanted)) return wanted;
  const alike = names.filter((name) => folded(`/${name}`).endsWith(folded(`/${wanted}`)));
  return alike.length === 1 ? alike[0] : wanted;
}

function timelineRows({ after, before }) {
  const years = new Map();
  for (const month of shown.months) {
    const year = month.name.slice(0, 4);
    years.set(year, [...(years.get(year) ?? []), month]);
  }
  const chosen = after === before ? after : "";
  const openYear = (after || before).slice(0, 4) || years.keys().next().value;
  const row = (name, label, files, depth) => {
    const period = name === chosen ? "" : name;
    return { key: name, label, files, depth, isChosen: name === chosen, changes: { after: period, before: period } };
  };
  return [...years].flatMap(([year, months]) => {
    const files = months.reduce((sum, month) => sum + month.files, 0);
    // A file that is dated by its year alone is in no month.
    const listed = year === openYear ? months.filter(({ name }) => name !== year) : [];
    return [row(year, year, files, 0), ...listed.map(({ name, files }) => row(name, monthName(name), files, 1))];
  });
}

function folderRows(question) {
  const chosen = folderCalled(question.folder);
  const children = new Map();
  for (const folder of shown.folders) {
    // A URL's host has no folder above it.
    const parent = parentOf(folder.name).endsWith(":/") ? "" : parentOf(folder.name);
    if (!isWithin(chosen, parent)) continue;
    if (!children.has(parent)) children.set(parent, []);
    children.get(parent).push(folder);
  }
  let leftOut = 0;
  function rowsIn(parent, depth) {
    const all = children.get(parent) ?? [];
    const listed = all.filter(({ name }, place) => place < MOST_ROWS || isWithin(chosen, name));
    leftOut += all.length - listed.length;
    return listed.flatMap(({ name, files }) => {
      const isChosen = name === chosen;
      const label = name.slice(name.lastIndexOf("/") + 1);
      return [{ key: name, label, files, depth, isChosen, changes: { folder: isChosen ? "" : name } }, ...rowsIn(name, depth + 1)];
    });
  }
  return { rows: rowsIn("", 0), leftOut };
}

function makeRow() {
  const element = fromTemplate("branch");
  const button = element.querySelector("button");
  let changes;
  button.addEventListener("click", () => ask(changes));

  function draw(row) {
    changes = row.changes;
    say(element.querySelector("bdi"), row.label);
    say(element.querySelector(".muted"), number(row.files));
    button.title = row.key;
    button.setAttribute("aria-pressed", row.isChosen);
    button.style.setProperty("--depth", row.depth);
    button.style.setProperty("--share", row.share ?? 0);
  }

  return { element, draw };
}

const monthList = drawList(byId("months"), ({ key }) => key, makeRow);
const folderList = drawList(byId("folders"), ({ key }) => key, makeRow);

// Counting reads the whole index, so it is done again only if its answer could be another.
let counted = null;
Store.watch([listing, totals], () => {
  const [{ question, answer }, { counts }] = [listing.state, totals.state];
  if (!answer || !counts) return;
  const { folder, uncertain } = question;
  const wanted = JSON.stringify([folder, uncertain, counts.files, uncertain && counts.uncertain]);
  if (wanted !== counted || timeline.state.error) timeline.ask({ folder, uncertain });
  if (counts.files !== folders.state.question || folders.state.error) folders.ask(counts.files);
  counted = wanted;
});

Store.watch([timeline, folders, listing], () => {
  const { question } = listing.state;
  if (!question) return;
  shown = { ...shown, ...timeline.state.answer, ...folders.state.answer };
  const periods = timelineRows(question);
  const most = Math.max(...periods.map(({ files }) => files));
  const { rows, leftOut } = folderRows(question);
  const error = timeline.state.error ?? folders.state.error;
  monthList.drawAll(periods.map((row) => ({ ...row, share: row.files / most })));
  folderList.drawAll(rows);
  say(byId("undated"), shown.undated && `${number(shown.undated)} without a date`);
  say(byId("more-folders"), leftOut ? `And ${number(leftOut)} more. Type a name under Filters.` : folders.state.answer && !rows.length && "None");
  say(byId("overview-error"), error && `The counts did not come. ${error.message}`);
  byId("overview-note").hidden = !isSearch(question);
});
