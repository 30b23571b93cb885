// Changes as tables, with each value from old to new.

import { h } from "../base/dom.js";
import { ago, clock, count } from "../base/format.js";
import { badge, feedLink, table } from "../base/parts.js";
import { differences, field } from "./difference.js";
import { MAX_CHARACTERS, clipped, namedLine, recordLink, text, titleCell } from "./records.js";

/** How much of the common start to keep before the place where two long values differ. */
const CONTEXT = 30;
const REASONS = { first: " by the first scan", resync: " again, by a resync" };
const CAUSES = { settings: " by a change of settings", override: " by a correction", supplement: " by a supplement" };
/** What is shown of a record that came or went, if it has them. Otherwise its first fields are. */
const TELLING = ["price", "sale_price", "currency", "availability"];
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

/** Why a change is held, in a few words. */
function heldBy({ hold, finding: { on, field }, rejected }) {
  const why = {
    jump: () => [clipped(field), " jumped"],
    lost: () => [clipped(field), " is gone"],
    change: () => [clipped(field), " changed"],
    mapping: () => [clipped(field), " has a new source"],
    replaced: () => "keys were replaced",
    shrink: () => "the feed shrank",
    unreadable: () => "its row is unreadable",
  }[on];
  return [hold === "removals" ? "too many removals" : (why?.() ?? on), rejected && [" ", badge("rejected")]];
}

/** Held changes, each as `{feed, change}`. `checkbox` draws the one for a row, if rows can be selected. */
export function heldTable(items, { checkbox, namesFeed } = {}) {
  const row = (item) => {
    const { feed, change } = item;
    return h(
      "tr",
      { "data-key": `${feed} ${change.key}` },
      checkbox && h("td.tight.check", checkbox(item)),
      namesFeed && h("td", feedLink(feed)),
      h("td.tight", badge(change.op)),
      h("td.key", recordLink(feed, change.key)),
      titleCell(change),
      h("td", changedValues(change, VALUES_IN_A_HISTORY)),
      h("td.soft.why", heldBy(change)),
    );
  };
  const headings = [checkbox && "Select", namesFeed && "Feed", "Change", "Key", "Record", "Old → new", "Held because"];
  return table("records", headings.filter(Boolean), items.map(row));
}

/** The changes of one record. */
export function historyTable(changes) {
  const row = (change) =>
    h(
      "tr",
      h("td.tight", h("time", { datetime: change.at }, clock(change.at))),
      h("td", badge(change.op), h("span.soft", change.why ? ` as ${change.why}` : (CAUSES[change.cause] ?? REASONS[change.reason]))),
      h("td", changedValues(change, VALUES_IN_A_HISTORY)),
    );
  return table("records", ["When", "Change", "Old → new"], changes.map(row));
}

function someValues({ key, record }) {
  const others = Object.keys(record).filter((name) => text(record[name]) !== key && text(record[name]).length < 40);
  const telling = TELLING.filter((name) => field(record, name) !== null);
  const line = (name) => namedLine(name, clipped(record[name]));
  return (telling.length ? telling : others.slice(0, TELLING.length)).map(line);
}

function changedValues(change, most) {
  if (change.op !== "updated") return someValues(change);
  const all = differences(change);
  const line = ({ path, old, now }) => namedLine(path, oldToNew(old, now));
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
