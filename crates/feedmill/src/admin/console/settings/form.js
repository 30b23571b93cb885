// The rows of a feed's settings: each with the feed's own value beside the inherited one.

import { h } from "../base/dom.js";
import { button, tick } from "../base/parts.js";
import { clipped } from "../records/records.js";
import { fieldPicker, names } from "./controls.js";
import { toText } from "./draft.js";
import { filter } from "./filter.js";
import { pages } from "./pages.js";
import { TABLES } from "./tables.js";

const ALWAYS_SHOWN = ["every", "shape", "key", "pages", "where"];
const CONTROLS = { ...TABLES, pages, where: filter, key: names, expand_key: names, ignore: names, lists: names, numbers: names, required: names };
/** What the settings that lead the form are for. */
const CAPTIONS = { url: "Address", id: "Name", every: "How often", shape: "Kind", key: "Identifier", pages: "Pages", where: "Filter", fields: "Mapping", join: "Matched by" };
const CHOICES = {
  format: ["xml", "csv", "json", "jsonl", "sheet"],
  mode: ["full", "rolling", "partial"],
  shape: ["product", "none"],
  decimal: [".", ","],
};

/** `first` names the settings that lead the form, `onChange` is told of every edit, and `inspection` gives the last preview. */
export function settingsForm(page, draft, { first, onChange, inspection }) {
  const { known, own, texts, removed } = draft;
  const profiles = Object.keys(known.profiles);
  const shown = new Set([...first, ...ALWAYS_SHOWN, ...(profiles.length ? ["profile"] : [])]);
  const offered = known.settings.filter(({ name }) => name !== "id" || first.includes("id"));
  const asText = new Set();
  let wanted = "";

  function edit(name, text) {
    texts.set(name, text);
    removed.delete(name);
    draft.unfinished.delete(name);
    onChange(name);
    page.redraw();
  }

  /** Adds a setting's row, and moves the focus to it. */
  function reveal(name) {
    shown.add(name);
    page.redraw();
    document.querySelector(`.setting[data-key=${name}] :is(input, select, textarea, button)`)?.focus();
  }

  /** What a control needs to know of the shop's fields, and of those of the records that are made of them. */
  function fieldsKnown() {
    const { sampled_fields: fields = [], fields: filled = [] } = inspection() ?? {};
    const isProduct = draft.effective("shape") === "product";
    const ofResult = (path) => ({ path, examples: filled.filter(({ name }) => name === path).map(({ example }) => example) });
    const made = [...new Set([...(isProduct ? known.product_fields : []), ...Object.keys(draft.rules() ?? {})])];
    const resultFields = [...made.map(ofResult), ...fields.filter(({ path }) => !made.includes(path.toLowerCase()))];
    return { fields, resultFields, isProduct, words: isProduct ? known.product_words : {} };
  }

  /** The model of a setting's control. It is null if only text can show the value. */
  function modelOf(name) {
    if (draft.models.get(name)?.text !== texts.get(name)) {
      let model = null;
      try {
        model = CONTROLS[name].read(draft.value(name));
      } catch {
        // The text is still being typed.
      }
      draft.models.set(name, { text: texts.get(name), model });
    }
    return draft.models.get(name).model;
  }

  function control(name, model) {
    const change = (action) => (value) => {
      action(value);
      try {
        draft.set(name, CONTROLS[name].write(model));
      } catch (unfinished) {
        draft.unfinished.set(name, unfinished);
      }
      draft.models.set(name, { text: texts.get(name), model });
      onChange(name);
      page.redraw();
    };
    const attributes = { id: `set-${name}`, "aria-describedby": `help-${name}` };
    const context = { ...fieldsKnown(), name, change, attributes };
    if (name === "required") context.fields = context.resultFields;
    return h("div.control", { role: "group", "aria-label": name, "data-key": name }, CONTROLS[name].render(model, context));
  }

  function editor(setting) {
    const { name, kind } = setting;
    const model = Object.hasOwn(CONTROLS, name) && modelOf(name);
    const toggle = () => {
      asText.has(name) ? asText.delete(name) : asText.add(name);
      page.redraw();
    };
    return [
      model && !asText.has(name) ? control(name, model) : input(setting),
      model && kind === "table" && button("button.plain.aside", asText.has(name) ? "Use the controls" : "Show as JSON", toggle),
    ];
  }

  function input({ name, kind, secret }) {
    const value = texts.get(name);
    const oninput = ({ target }) => edit(name, target.value);
    const common = { id: `set-${name}`, "aria-describedby": `help-${name}`, value, oninput };
    if (name === "join" && draft.effective("shape") === "product") {
      const fields = ["gtin", "mpn", "link", "item_group_id"].map((path) => ({ path }));
      return fieldPicker({ id: common.id }, fields, value, (path) => edit(name, path), "the main file’s key");
    }
    const choices = kind === "switch" ? ["true", "false"] : name === "profile" ? profiles : CHOICES[name];
    if (choices) {
      const option = (choice) => h("option", { value: choice }, choice || "not set");
      return h("select", common, [...new Set(["", ...choices, value])].map(option));
    }
    const placeholder = secret && name in own ? (removed.has(name) ? "will be removed" : "set; type to replace it") : null;
    const typed = { ...common, placeholder, spellcheck: "false", autocomplete: secret ? "new-password" : "off" };
    if (kind === "list" || kind === "table" || name === "ssh_key") {
      const rows = Math.min(12, value.split("\n").length);
      return h("textarea", { ...typed, rows, placeholder: placeholder ?? { list: "one on each line", table: "JSON" }[kind] });
    }
    return h("input", { ...typed, type: name === "password" ? "password" : "text" });
  }

  function removal({ name }) {
    return tick(`Remove ${name}`, removed.has(name), (isRemoved) => {
      edit(name, "");
      if (isRemoved) removed.add(name);
      page.redraw();
    });
  }

  function row(setting) {
    const { name, help, secret } = setting;
    return h(
      "div.setting",
      { "data-key": name, "data-changed": draft.isChanged(setting) && "" },
      h("label", { for: `set-${name}` }, h("code", name), h("small", CAPTIONS[name])),
      h("div", editor(setting), name === "url" && uploadChoice(), secret && name in own && removal(setting), h("small", { id: `help-${name}` }, help)),
      inheritedValue(draft, setting, (value) => edit(name, toText(setting, value))),
    );
  }

  function uploadChoice() {
    return tick("The shop uploads a file", texts.get("url") === "upload:", (is) => edit("url", is ? "upload:" : ""));
  }

  function render() {
    for (const { name } of offered) if (name in own || texts.get(name) || draft.inherited(name)) shown.add(name);
    const option = ({ name, help }) => h("option", { value: name }, `${name}: ${help}`);
    const choose = ({ target }) => {
      wanted = target.value;
      page.redraw();
    };
    const add = () => {
      const name = wanted;
      wanted = "";
      reveal(name);
    };
    return [
      h("div.settings", headings(), [...shown].map((name) => row(offered.find((setting) => setting.name === name)))),
      h(
        "div.more",
        h(
          "select",
          { "aria-label": "Another setting", value: wanted, oninput: choose },
          h("option", { value: "" }, "Another setting…"),
          offered.filter(({ name }) => !shown.has(name)).map(option),
        ),
        button("button", "Show it", wanted !== "" && add),
      ),
    ];
  }

  return { render, edit, reveal };
}

/** The same rows, for a feed that cannot be changed here. */
export function settingsList(draft) {
  const row = (setting) =>
    h(
      "div.setting",
      h("code", setting.name),
      h("pre", h("bdi", toText(setting, draft.own[setting.name]) || "–")),
      inheritedValue(draft, setting),
    );
  const given = draft.known.settings.filter(({ name }) => name !== "id" && (name in draft.own || draft.inherited(name)));
  return h("div.settings", headings(), given.map(row));
}

function headings() {
  return h("div.headings", h("span", "Setting"), h("span", "This feed’s own"), h("span", "Inherited"));
}

/** Only the rules of `fields` join those of a profile. `copy` makes an inherited filter the feed's own, to add to it. */
function inheritedValue(draft, { name }, copy) {
  const { value, source } = draft.inherited(name) ?? {};
  if (!source) return h("div.inherited");
  const hasOwn = Boolean(draft.texts.get(name)) || draft.unfinished.has(name);
  const isReplaced = hasOwn && !(name === "fields" && source !== "defaults");
  return h(
    "div.inherited",
    h(isReplaced ? "s" : "span", h("code", clipped(value, { length: 600 }))),
    h("small", "from ", h("bdi", source), isReplaced && ". It does not apply, since this feed’s own replaces it."),
    copy && name === "where" && button("button.plain", "Start from this filter", () => copy(value)),
  );
}
