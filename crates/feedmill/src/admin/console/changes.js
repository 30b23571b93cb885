// Changes as tables, with each value from old to new.

import { differences } from "./difference.js";
import { h } from "./dom.js";
import { ago, clock, count } from "./format.js";
import { badge, table } from "./parts.js";
import { MAX_CHARACTERS, clipped, recordLink, text, titleCell } from "./records.js";

/** How much of the common start to keep before the place where two long values differ. */
const CONTEXT = 30;
const REASONS = { first: " by the first scan", resync: " again, by a resync" };
const VALUES_IN_A_LIST = 6;
const VALUES_IN_A_HISTORY = 200;

/** The changes of many records. */
export function changeTable(changes, feed) {
  const row = (change) =>
    h(
      "tr",
      { "data-key": `${change.version} ${change.key}` },
      h("td.soft.tight", ago(change.at)),
      h("td.tight", badge(change.op)),
      h("td.key", recordLink(feed, change.key)),
      titleCell(change),
      h("td.wide", changedValues(change, VALUES_IN_A_LIST)),
    );
  return table("records", ["When", "Change", "Key", "Record", "Old → new"], changes.map(row));
}

/** Changes that are held, each with why. */
export function heldTable(changes, feed) {
  const row = (change) =>
    h(
      "tr",
      { "data-key": change.key },
      h("td.tight", badge(change.op)),
      h("td.key", recordLink(feed, change.key)),
      titleCell(change),
      h("td.wide", changedValues(change, VALUES_IN_A_LIST)),
      h("td.soft.tight", change.finding.on, " ", change.finding.field && clipped(change.finding.field)),
    );
  return table("records", ["Change", "Key", "Record", "Old → new", "Held by"], changes.map(row));
}

/** The changes of one record. */
export function historyTable(changes) {
  const row = (change) =>
    h(
      "tr",
      h("td.tight", h("time", { datetime: change.at }, clock(change.at))),
      h("td.tight", badge(change.op), h("span.soft", REASONS[change.reason])),
      h("td", changedValues(change, VALUES_IN_A_HISTORY)),
    );
  return table("records", ["When", "Change", "Old → new"], changes.map(row));
}

function changedValues(change, most) {
  const all = differences(change);
  const line = ({ path, old, now }) => h("div", h("span.soft", clipped(path)), " ", oldToNew(old, now));
  return [all.slice(0, most).map(line), all.length > most && h("div.soft", `and ${count(all.length - most)} more`)];
}

export function oldToNew(old, now) {
  // Values that would look the same, such as 1 and "1", are shown as JSON.
  const looks = (value) => text(value ?? "").replace(/\s+/g, " ").trim();
  const shown = [old, now].map((value) => (value != null && looks(old) === looks(now) ? JSON.stringify(value) : value));
  const [before, after] = shown.map((value) => text(value ?? ""));
  let same = 0;
  while (same < before.length && before[same] === after[same]) same++;
  const from = same > MAX_CHARACTERS - CONTEXT ? same - CONTEXT : 0;
  return [h("del", clipped(shown[0], { from })), " → ", h("ins", clipped(shown[1], { from }))];
}
