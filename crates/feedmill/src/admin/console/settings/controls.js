// What the controls of settings are made of.
//
// The control of a table is `{read, write, render}`. `read` makes a model of the setting's value, or gives null if
// the control cannot show it. `write` makes the value again, or throws a text that says what is unfinished. `render`
// is given the model and a context, whose `change(action)` makes a handler that runs the action and then saves.

import { h } from "../base/dom.js";
import { button, input, select } from "../base/parts.js";

const MAX_OPTION_CHARACTERS = 90;

/** Chooses among `fields`, each `{path, examples}`. Before any are known, the name is typed. */
export function fieldPicker(attributes, fields, value, pick, none = "Choose a field…") {
  if (!fields.length) return input({ ...attributes, placeholder: "a field’s name; Preview lists them" }, value, pick);
  const choice = ({ path, label = path, examples = [] }) => {
    const words = examples.length ? `${label} — ${examples.slice(0, 3).join(", ")}` : label;
    return [path, words.slice(0, MAX_OPTION_CHARACTERS)];
  };
  return select(attributes, [["", none], ...fields.map(choice)], value, pick);
}

/** One line of controls for an item of `list`, with a button that takes it out. */
export function line({ change }, list, index, what, ...controls) {
  const remove = button("button.plain", "Remove", change(() => list.splice(index, 1)));
  remove.ariaLabel = `Remove ${what}`;
  return h("div.controls", controls, remove);
}

export function adder({ change }, label, list, item) {
  return button("button.plain.add", label, change(() => list.push(item)));
}

/** A list of the shop's fields, such as the parts of a key. */
export const names = {
  read: (value) => (value?.length === 0 ? null : (value ?? [""])),
  write: (names) => (names.some(Boolean) ? names.filter(Boolean) : null),
  render(names, context) {
    const { name, change, fields, attributes } = context;
    const picker = (value, index) => {
      const labelled = index ? { "aria-label": `${name}, field ${index + 1}` } : attributes;
      const chooser = fieldPicker(labelled, fields, value, change((path) => (names[index] = path)), index ? undefined : "not set");
      return index ? line(context, names, index, `field ${index + 1} of ${name}`, chooser) : h("div.controls", chooser);
    };
    return [names.map(picker), names.every(Boolean) && adder(context, name.endsWith("key") ? "Add a part to the key" : "Add a field", names, "")];
  },
};
