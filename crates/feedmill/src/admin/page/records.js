// Records and changes, as tables.

import { badge, h, table } from "./dom.js";
import { ago } from "./format.js";

const MAX_CHARACTERS = 160;
const MAX_COLUMNS = 5;
/** How much of the common start to keep before the place where two long values differ. */
const CONTEXT = 30;
const TELLING = /title|name|price/i;

function text(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** Isolated, so that a feed's direction marks cannot reorder the text around it. */
function clipped(value, from = 0) {
  if (value == null) return h("em.soft", "none");
  const whole = text(value);
  const [shown, isCut] = [whole.slice(from, from + MAX_CHARACTERS), whole.length > from + MAX_CHARACTERS];
  return h("bdi", { title: shown !== whole && whole.slice(0, 2000) }, from > 0 && "…", shown, isCut && "…");
}

/** The fields that say most about what a record is, without the one that repeats its key. */
function tellingFields({ key, record }) {
  const names = Object.keys(record).filter((name) => record[name] !== key);
  return [...names.filter((name) => TELLING.test(name)), ...names.filter((name) => !TELLING.test(name))];
}

function field(record, name) {
  return Object.hasOwn(record, name) ? record[name] : null;
}

export function recordTable(records) {
  const names = [...new Set(records.flatMap(tellingFields))].slice(0, MAX_COLUMNS);
  const row = ({ key, record }) =>
    h("tr", h("td.key", clipped(key)), names.map((name) => h("td", clipped(field(record, name)))));
  // The space keeps a field's name from being read as a mark of the table's.
  return table("records", ["Key", ...names.map((name) => ` ${name}`)], records.map(row));
}

export function changeTable(changes) {
  const row = (change) =>
    h(
      "tr",
      h("td.soft.tight", ago(change.at)),
      h("td.tight", badge(change.op)),
      h("td.key", clipped(change.key)),
      h("td", summary(change)),
      h("td", Object.entries(change.previous ?? {}).map(([name, old]) => difference(name, old, change.record))),
    );
  return table("records", ["When", "Change", "Key", "Record", "Old → new"], changes.map(row));
}

function summary(change) {
  const [name] = tellingFields(change);
  return clipped(change.entry?.title ?? field(change.record, name));
}

function difference(name, old, record) {
  const now = field(record, name);
  const [before, after] = [old, now].map((value) => text(value ?? ""));
  let same = 0;
  while (same < before.length && before[same] === after[same]) same++;
  const from = same > MAX_CHARACTERS - CONTEXT ? same - CONTEXT : 0;
  return h("div", h("bdi.soft", name), " ", h("del", clipped(old, from)), " → ", h("ins", clipped(now, from)));
}
