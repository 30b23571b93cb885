// Records and their values, as text and as tables.

import { isObject } from "../base/api.js";
import { h } from "../base/dom.js";
import { count } from "../base/format.js";
import { feedHref } from "../base/navigation.js";
import { table } from "../base/parts.js";
import { field, leaves } from "./difference.js";

export const MAX_CHARACTERS = 160;
const MAX_CHARACTERS_IN_FULL = 5000;
const MAX_FIELDS = 1000;
const OTHER_COLUMNS = 3;
/** A value of up to this length is never broken across lines. */
const SHORT = 16;
/** What feeds call a record's title, the most certain first. */
const TITLES = [
  /^(\w+:)?title$/i,
  /^(\w+:)?(product|item|article)?[ _-]?(name|title)$/i,
  /^(titel|bezeichnung|(produkt|artikel)name|nom|titre|nombre|t[ií]tulo|nome|titolo|naam|nazwa|n[aá]zev|название)$/i,
];
const TELLING = /price|preis|prix|availab|stock/i;

export function text(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** Isolated, so that a feed's direction marks cannot reorder the text around it. */
export function clipped(value, { from = 0, length = MAX_CHARACTERS } = {}) {
  if (value == null) return h("em", "none");
  const whole = text(value);
  const shown = whole.slice(from, from + length);
  const tip = shown !== whole && whole.slice(0, 2000);
  return h(whole.length > SHORT ? "bdi" : "bdi.whole", { title: tip }, from > 0 && "…", shown, whole.length > from + length && "…");
}

/** A field's name, and then what is shown of it. */
export function namedLine(name, shown) {
  return h("div", h("span.soft", clipped(name)), " ", shown);
}

export function recordLink(feed, key) {
  return h("a", { href: feedHref(feed, { key }) }, clipped(key));
}

/** A field's text, also if its element has attributes or repeats. */
function words(value) {
  if (Array.isArray(value)) return words(value[0]);
  return isObject(value) ? words(field(value, "#text")) : typeof value === "string" ? value : null;
}

/** The field with the record's title. Failing a known name, it is the first that reads like a few words. */
function titleField({ key, record }) {
  const names = Object.keys(record).filter((name) => words(record[name]));
  const isWords = (text) => text !== key && /^\P{N}*\p{L}{2}.* .*\p{L}{2}/u.test(text.slice(0, 200)) && !text.includes("://");
  return (
    TITLES.map((pattern) => names.find((name) => pattern.test(name))).find(Boolean) ??
    names.find((name) => !TELLING.test(name) && isWords(words(record[name])))
  );
}

export function title(item) {
  const name = titleField(item);
  return item.entry?.title ?? (name === undefined ? null : words(item.record[name]));
}

export function titleCell(item) {
  return h("td", title(item) === null ? h("span.soft", "–") : clipped(title(item)));
}

/** Records with their key, title and a few telling fields. Their keys are links if they are those of a stored `feed`. */
export function recordTable(records, feed) {
  const others = (item) => {
    const named = titleField(item);
    return Object.keys(item.record).filter((name) => name !== named && text(item.record[name]) !== item.key);
  };
  const all = [...new Set(records.flatMap(others))];
  const names = [...new Set([...all.filter((name) => TELLING.test(name)), ...all])].slice(0, OTHER_COLUMNS);
  const row = (item) =>
    h(
      "tr",
      { "data-key": item.key },
      h("td.key", feed ? recordLink(feed, item.key) : clipped(item.key)),
      titleCell(item),
      names.map((name) => h("td", Object.hasOwn(item.record, name) && clipped(item.record[name]))),
    );
  // The space keeps a field's name from being read as a mark of the table's.
  return table("records", ["Key", "Record", ...names.map((name) => ` ${name.slice(0, 60)}`)], records.map(row));
}

/** Every value of one record. `note` gives what to say beside those of a top-level field. */
export function fieldList(record, note = () => null) {
  const all = Object.entries(record).flatMap(([name, value]) => leaves(value, name).map((leaf) => ({ ...leaf, name })));
  const item = ({ name, path, value }) =>
    h("div", h("dt", clipped(path)), h("dd", clipped(value, { length: MAX_CHARACTERS_IN_FULL })), h("dd.origin", note(name)));
  return [
    h("dl.fields", all.slice(0, MAX_FIELDS).map(item)),
    all.length > MAX_FIELDS && h("p.soft", `It has ${count(all.length - MAX_FIELDS)} more values.`),
  ];
}
