// The controls of the other settings that are tables.

import { isObject } from "../base/api.js";
import { h } from "../base/dom.js";
import { input, labelled, select, tick } from "../base/parts.js";
import { clipped } from "../records/records.js";
import { adder, fieldPicker, line } from "./controls.js";

const GUARDS = [["jump", "a number jumps"], ["lost", "a field is lost"], ["change", "a field changes"], ["replaced", "keys are replaced"], ["shrink", "the feed shrinks"]];
const SCOPES = [["", "hold the whole scan"], ["record", "hold only those records"]];

/** A table whose entries are named freely. `control` draws one that is text, and any other value stays as it is. */
function entries(what, control, isEditable = (value) => typeof value === "string") {
  return {
    read: (value) => (value === null || isObject(value) ? Object.entries(value ?? {}) : null),
    write(pairs) {
      if (pairs.some(([name]) => !name.trim())) throw `give each ${what} a name, or remove it`;
      return pairs.length ? Object.fromEntries(pairs.map(([name, value]) => [name.trim(), value])) : null;
    },
    render(pairs, context) {
      const row = (pair, index) => {
        const [label, put] = [`${what} ${index + 1}`, (place) => context.change((typed) => (pair[place] = typed))];
        const value = isEditable(pair[1]) ? control({ "aria-label": `Value of ${label}` }, pair[1], put(1), context) : h("code", clipped(pair[1]));
        return line(context, pairs, index, label, input({ "aria-label": `Name of ${label}`, placeholder: "name" }, pair[0], put(0)), value);
      };
      return [pairs.map(row), adder(context, `Add a ${what}`, pairs, ["", ""])];
    },
  };
}

/** A table with known entries, each `[name, label]`. */
function known(...inputs) {
  return {
    read: (value) => (value === null || isObject(value) ? { ...value } : null),
    write(table) {
      const given = Object.entries(table).filter(([, value]) => value !== "");
      return given.length ? Object.fromEntries(given) : null;
    },
    render(table, { change }) {
      const entry = ([name, label]) => {
        const attributes = name.endsWith("secret") ? { type: "password", autocomplete: "new-password" } : {};
        return labelled(label, input(attributes, table[name], change((typed) => (table[name] = typed.trim()))));
      };
      return h("div.controls", inputs.map(entry));
    },
  };
}

const guards = {
  read: (value) => (value === null || (Array.isArray(value) && value.every(isObject)) ? { isOff: value?.length === 0, list: (value ?? []).map((guard) => ({ ...guard })) } : null),
  write: ({ isOff, list }) => (isOff ? [] : list.length ? list : null),
  render(model, context) {
    const { change, resultFields } = context;
    const row = (guard, index) => {
      const label = (part) => ({ "aria-label": `Guard ${index + 1}: ${part}` });
      const put = (name, convert = String) => change((typed) => (typed === "" ? delete guard[name] : (guard[name] = convert(typed))));
      const [isOnField, watched] = [!["replaced", "shrink"].includes(guard.on), [guard.field ?? ""].flat()];
      return line(
        context,
        model.list,
        index,
        `guard ${index + 1}`,
        select(label("when"), GUARDS, guard.on, change((on) => (model.list[index] = { on }))),
        isOnField && (watched.length > 1 ? h("code", clipped(watched.join(", "))) : fieldPicker(label("field"), resultFields, watched[0], put("field"))),
        guard.on === "jump" && input({ ...label("factor"), type: "number", step: "any", placeholder: "by a factor of 3" }, guard.factor, put("factor", Number)),
        guard.on === "change" && input({ ...label("to"), placeholder: "to any value" }, guard.to, put("to")),
        isOnField && select(label("scope"), SCOPES, guard.hold === "record" ? "record" : "", put("hold")),
      );
    };
    return [
      h("div.controls", tick("Turn all guards off", model.isOff, change((isOff) => (model.isOff = isOff)))),
      !model.isOff && [model.list.map(row), adder(context, "Add a guard", model.list, { on: "jump" })],
    ];
  },
};

export const TABLES = {
  fields: entries("rule", (attributes, value, pick, { fields }) => fieldPicker(attributes, fields, value, pick)),
  guards,
  headers: entries("header", input),
  meta: entries("note", input),
  oauth2: known(["token_url", "Token URL"], ["client_id", "Client id"], ["client_secret", "Client secret"], ["scope", "Scope (optional)"], ["header", "Header (optional)"]),
  s3: known(["region", "Region"], ["endpoint", "Endpoint (optional)"]),
};
