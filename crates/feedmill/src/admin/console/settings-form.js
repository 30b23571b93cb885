// The rows of a feed's settings: each with the feed's own value beside the inherited one.

import { h } from "./dom.js";
import { button } from "./parts.js";
import { clipped } from "./records.js";
import { toText } from "./settings.js";

const ALWAYS_SHOWN = ["every", "shape", "key"];
const CHOICES = {
  format: ["xml", "csv", "json", "jsonl", "sheet"],
  mode: ["full", "rolling", "partial"],
  shape: ["product", "none"],
  decimal: [".", ","],
};

/** `first` names the settings that lead the form, and `onChange` is told of every edit. */
export function settingsForm(page, draft, first, onChange) {
  const { known, own, texts, removed } = draft;
  const profiles = Object.keys(known.profiles);
  const shown = new Set([...first, ...ALWAYS_SHOWN, ...(profiles.length ? ["profile"] : [])]);
  const offered = known.settings.filter(({ name }) => name !== "id" || first.includes("id"));
  let wanted = "";

  function edit(name, text) {
    texts.set(name, text);
    removed.delete(name);
    onChange(name);
    page.redraw();
  }

  /** Adds a setting's row, and moves the focus to it. */
  function reveal(name) {
    shown.add(name);
    page.redraw();
    document.getElementById(`set-${name}`)?.focus();
  }

  function input({ name, kind, secret }) {
    const value = texts.get(name);
    const oninput = ({ target }) => edit(name, target.value);
    const common = { id: `set-${name}`, "aria-describedby": `help-${name}`, value, oninput };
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
    const onchange = ({ target }) => {
      edit(name, "");
      if (target.checked) removed.add(name);
      page.redraw();
    };
    return h("label.soft", h("input", { type: "checkbox", checked: removed.has(name), onchange }), ` Remove ${name}`);
  }

  function row(setting) {
    const { name, help, secret } = setting;
    return h(
      "div.setting",
      { "data-key": name, "data-changed": draft.isChanged(setting) && "" },
      h("label", { for: `set-${name}` }, h("code", name)),
      h("div", input(setting), secret && name in own && removal(setting), h("small", { id: `help-${name}` }, help)),
      inheritedValue(draft, setting),
    );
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

function inheritedValue(draft, { name }) {
  const { value, source } = draft.inherited(name) ?? {};
  return h("div.inherited", source && [h("code", clipped(value, { length: 600 })), h("small", "from ", h("bdi", source))]);
}
