// The settings that hints propose, as buttons.

import { mayAdminister } from "../base/access.js";
import { isObject } from "../base/api.js";
import { h } from "../base/dom.js";
import { feedHref, go } from "../base/navigation.js";
import { button } from "../base/parts.js";
import { text } from "./records.js";

const MAX_VALUE_CHARACTERS = 60;

/** The fix that a feed's Settings tab is to try once it opens, by the feed's id. */
export const fixesToTry = new Map();

/** `apply` is given the fix that is chosen. Without it, there are no buttons. */
export function fixButtons({ fixes = [] }, apply) {
  const offer = (fix) => button("button.fix", h("bdi", describe(fix)), () => apply(fix));
  return Boolean(apply) && fixes.length > 0 && h("div.actions", fixes.map(offer));
}

/** What applies a fix from outside a feed's Settings tab, if the feed can be changed here. */
export function tryInSettings({ id, origin }) {
  if (!mayAdminister() || origin === "config") return null;
  return (fix) => {
    fixesToTry.set(id, fix);
    go(feedHref(id, { tab: "settings" }));
  };
}

function quoted(value) {
  const words = [value].flat().map(text).join(" + ");
  return `“${words.length > MAX_VALUE_CHARACTERS ? `${words.slice(0, MAX_VALUE_CHARACTERS)}…` : words}”`;
}

function describe({ setting, entry, value }) {
  if (setting === "fields") return describeRule(entry, value);
  const words = {
    key: () => `Use ${quoted(value)} as the key`,
    expand_key: () => `Tell the variants apart by ${quoted(value)}`,
    record: () => `Read the records at ${quoted(value)}`,
    sheet: () => (value === "*" ? "Read all sheets" : `Read the sheet ${quoted(value)}`),
    pages: () => (value === "none" ? "Read only this page" : "Read every page"),
    mode: () => value === "partial" && "Never remove what the file lacks",
    decimal: () => `The decimal separator is a ${value === "," ? "comma" : "point"}`,
    quote: () => "Read quotes as plain text",
    group_rows: () => "Make one record of such rows",
    drafts: () => "Keep the drafts",
    rekey: () => "Start the feed afresh",
    ignore: () => `Ignore ${quoted(value)}`,
    required: () => (value.length ? `Require only ${quoted(value)}` : "Require nothing"),
    numbers: () => (value.length ? `Read only ${quoted(value)} as numbers` : "Read nothing as a number"),
    where: () => "Correct the filter",
    guards: () => "Correct the guard",
    host_key: () => "Trust the new key",
  }[setting];
  return words?.() || `Set ${setting} to ${quoted(value)}`;
}

function describeRule(field, rule) {
  if (!isObject(rule)) return `Take ${field} from ${quoted(rule)}`;
  const mapped = Object.entries(rule.map ?? {});
  if (mapped.length === 1) return `Read ${quoted(mapped[0][0])} as ${mapped[0][1]}`;
  return rule.from ? `Take ${field} from ${quoted(rule.from)}` : `Set ${field} to ${quoted(rule.value ?? rule.template ?? rule)}`;
}
