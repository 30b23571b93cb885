// Finds the innermost values in which two versions of a record differ. Paths are written as rules write them.

import { isObject } from "../base/api.js";

/** Names that tell the items of a list apart. */
const ITEM_KEYS = /^@?(id|sku|variationid|guid|name)$/i;

export function field(object, name) {
  return Object.hasOwn(object, name) ? object[name] : null;
}

/** Each `{path, old, now}` of an update. */
export function differences({ previous, record }) {
  return Object.entries(previous ?? {}).flatMap(([path, old]) => {
    const found = compare(path, old, field(record, path));
    // Only the order has changed, or an empty value has come or gone.
    return found.length ? found : [{ path, old, now: field(record, path) }];
  });
}

/** Each `{path, value}` that has nothing inside it. */
export function leaves(value, path = "") {
  const parts = isObject(value)
    ? Object.entries(value).map(([name, item]) => [item, path ? `${path}/${name}` : name])
    : Array.isArray(value) && value.map((item, index) => [item, `${path}[${index}]`]);
  return parts.length ? parts.flatMap(([item, path]) => leaves(item, path)) : [{ path, value }];
}

function isSame(a, b) {
  return JSON.stringify(a) === JSON.stringify(b);
}

function compare(path, old, now) {
  if (isSame(old, now)) return [];
  if (isObject(old) && isObject(now)) {
    const names = new Set([...Object.keys(now), ...Object.keys(old)]);
    return [...names].flatMap((name) => compare(`${path}/${name}`, field(old, name), field(now, name)));
  }
  // In XML, an element that occurs once is not a list.
  if ((Array.isArray(old) || Array.isArray(now)) && old !== null && now !== null) {
    return pairs([old].flat(), [now].flat()).flatMap(([label, old, now]) => compare(`${path}[${label}]`, old, now));
  }
  return [{ path, old, now }];
}

/** Pairs the items of two lists by a key that they all have, or else by place, between the ends that are the same. */
function pairs(olds, news) {
  const byKey = (items, name) => new Map(items.map((item) => [isObject(item) ? field(item, name) : null, item]));
  const isKeyOf = (items, name) => {
    const keys = [...byKey(items, name).keys()];
    return keys.length === items.length && keys.every((key) => key !== null && typeof key !== "object");
  };
  const names = isObject(news[0]) ? Object.keys(news[0]).filter((name) => ITEM_KEYS.test(name)) : [];
  const name = names.find((name) => isKeyOf(olds, name) && isKeyOf(news, name));
  if (name) {
    const [before, after] = [byKey(olds, name), byKey(news, name)];
    const pair = (key) => [`${name}=${key}`, before.get(key) ?? null, after.get(key) ?? null];
    return [...new Set([...after.keys(), ...before.keys()])].map(pair);
  }
  let [start, end] = [0, 0];
  const shorter = Math.min(olds.length, news.length);
  while (start < shorter && isSame(olds[start], news[start])) start++;
  while (start + end < shorter && isSame(olds.at(-1 - end), news.at(-1 - end))) end++;
  const [before, after] = [olds, news].map((items) => items.slice(start, items.length - end));
  const pair = (_, index) => [start + index, before[index] ?? null, after[index] ?? null];
  return Array.from({ length: Math.max(before.length, after.length) }, pair);
}
