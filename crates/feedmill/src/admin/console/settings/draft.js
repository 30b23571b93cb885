// A draft of a feed's own settings: the text that a form holds, and the values and the patch that it stands for.

import { isObject, parse } from "../base/api.js";
import { field } from "../records/difference.js";

/** `known` is the answer of `/settings`. A secret that is in `own` stays unless it is typed over or `removed`. */
export function draft(known, own = {}) {
  const texts = new Map(known.settings.map((setting) => [setting.name, setting.secret ? "" : toText(setting, own[setting.name])]));
  const [initial, removed] = [new Map(texts), new Set()];
  /** Why a control's content is not yet a setting, by the setting's name. */
  const unfinished = new Map();

  function isChanged({ name }) {
    return texts.get(name) !== initial.get(name) || removed.has(name) || unfinished.has(name);
  }

  const named = (name) => known.settings.find((setting) => setting.name === name);

  /** It throws if a text cannot be read. */
  function value(name) {
    return toValue(named(name), texts.get(name));
  }

  function set(name, value) {
    texts.set(name, toText(named(name), value));
    unfinished.delete(name);
  }

  /** The feed's own value, or else the one that it inherits. */
  function effective(name) {
    return texts.get(name) || inherited(name)?.value;
  }

  function applyFix({ setting, entry, value }) {
    if (entry == null) return set(setting, value);
    // A word that is mapped joins those that were mapped before.
    const earlier = field(rules() ?? {}, entry);
    const hasMap = (rule) => isObject(rule) && isObject(rule.map);
    setRule(entry, hasMap(value) && hasMap(earlier) ? { ...earlier, map: { ...earlier.map, ...value.map } } : value);
  }

  /** A JSON merge patch. It leaves out all that is as it was, so that no masked secret is sent back. */
  function patch() {
    for (const [name, message] of unfinished) throw { code: "bad_setting", message: `\`${name}\`: ${message}` };
    const change = ({ name, secret }) => [name, secret ? value(name) : mergePatch(own[name] ?? null, value(name))];
    return Object.fromEntries(known.settings.filter(isChanged).map(change).filter(([, change]) => change !== undefined));
  }

  /** The `{value, source}` that the feed has without a setting of its own. */
  function inherited(name) {
    const profile = texts.get("profile") || known.defaults.profile;
    const sources = [[field(known.profiles, profile), `profile ${profile}`], [known.defaults, "defaults"]];
    const [settings, source] = sources.find(([settings]) => settings?.[name] !== undefined) ?? [];
    return settings && { value: settings[name], source };
  }

  /** The rules of `fields`, or null while their text cannot be read. */
  function rules() {
    try {
      const rules = value("fields") ?? {};
      return isObject(rules) ? rules : null;
    } catch {
      return null;
    }
  }

  function setRule(name, rule) {
    const all = Object.entries({ ...rules(), [name]: rule }).filter(([, rule]) => rule !== null);
    texts.set("fields", all.length ? toText({ kind: "table" }, Object.fromEntries(all)) : "");
  }

  const isEdited = () => known.settings.some(isChanged);
  /** What the controls of tables hold, which may be more than their texts say. */
  const models = new Map();
  return { known, own, texts, removed, unfinished, models, isChanged, isEdited, value, set, effective, applyFix, patch, inherited, rules, setRule };
}

export function toText({ kind }, value) {
  if (value == null) return "";
  if (kind === "list") return [value].flat().join("\n") || "[]";
  if (typeof value === "string") return value;
  if (kind !== "table") return JSON.stringify(value);
  // One entry on each line is easier to change than a fully indented table.
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const line = ([name, item]) => `  ${open === "{" ? `${JSON.stringify(name)}: ` : ""}${JSON.stringify(item)}`;
  const lines = isObject(value) || open === "[" ? Object.entries(value).map(line) : [];
  return lines.length ? `${open}\n${lines.join(",\n")}\n${close}` : JSON.stringify(value);
}

function toValue({ name, kind, secret }, typed) {
  const text = secret || name === "delimiter" ? typed : typed.trim();
  if (text === "") return null;
  if (name === "url") return withScheme(text);
  if (text === "[]" && kind === "list") return [];
  if (kind === "list") return text.split("\n").map((line) => line.trim()).filter(Boolean);
  if (kind === "switch") return text === "true";
  // What is no number goes as text, and the daemon says what is wrong with it.
  if (kind === "number") return /^\d+$/.test(text) ? Number(text) : text;
  if (kind !== "table" || /^[a-z]+$/.test(text)) return text;
  try {
    return parse(text);
  } catch ({ message }) {
    throw { code: "bad_setting", message: `\`${name}\`: ${message}`, hint: 'write it as JSON, such as {"name": "value"}' };
  }
}

/** A browser's address bar leaves the scheme out. A port of its own usually means plain HTTP. */
export function withScheme(url) {
  const [, host, port] = url.match(/^([^\s/:?#@.][^\s/:?#@]*)(?::(\d+))?(?:[/?#]|$)/) ?? [];
  if (!host || !(port || host.includes("."))) return url;
  return `${port && !port.endsWith("443") ? "http" : "https"}://${url}`;
}

/** It is undefined if there is no difference. */
function mergePatch(old, now) {
  if (JSON.stringify(old) === JSON.stringify(now)) return undefined;
  if (!isObject(old) || !isObject(now)) return now;
  const change = (name) => [name, mergePatch(field(old, name), field(now, name))];
  const changes = Object.keys({ ...old, ...now }).map(change).filter(([, change]) => change !== undefined);
  return changes.length ? Object.fromEntries(changes) : undefined;
}
