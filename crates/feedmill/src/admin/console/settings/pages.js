// The control of `pages`.

import { isObject } from "../base/api.js";
import { h } from "../base/dom.js";
import { input, labelled, select } from "../base/parts.js";

const TOTAL = ["total", "Where the total is (optional)", "total, or header:X-WP-Total"];
/** Each way of paging: its label, what it starts with, and the name, label and example of each of its entries. */
const WAYS = {
  "": ["not set"],
  auto: ["follow the link that each page gives"],
  number: ["count pages: 1, 2, 3", { param: "page" }, ["param", "Parameter", "page"], ["start", "First page", "1"], TOTAL],
  offset: [
    "count records: 0, 100, 200",
    { param: "offset", start: 0, step: 100 },
    ["param", "Parameter", "offset"],
    ["start", "First record", "0"],
    ["step", "Records on a page", "100"],
    TOTAL,
  ],
  cursor: [
    "pass on a cursor",
    { cursor: "next_cursor", param: "cursor" },
    ["cursor", "Where the cursor is", "meta/next_cursor"],
    ["param", "Parameter", "cursor"],
    ["more", "Where it says that more follow (optional)", "has_more"],
    TOTAL,
  ],
  link: ["follow a link in a field that I name", { next: "next" }, ["next", "Where the link is", "links/next"], TOTAL],
  none: ["there is only one page"],
};

export const pages = {
  read(value) {
    if (!isObject(value)) return { way: value ?? "", rules: {} };
    return { way: value.cursor ? "cursor" : value.next ? "link" : value.step > 1 ? "offset" : "number", rules: { ...value } };
  },

  write({ way, rules }) {
    if (!WAYS[way]?.[1]) return way || null;
    const entry = ([name, value]) => [name, ["start", "step"].includes(name) && /^\d+$/.test(value) ? Number(value) : value];
    return Object.fromEntries(Object.entries(rules).filter(([, value]) => value !== "").map(entry));
  },

  render(model, { change, attributes }) {
    const choose = change((way) => Object.assign(model, { way, rules: { ...WAYS[way][1] } }));
    const entry = ([name, label, placeholder]) =>
      labelled(label, input({ placeholder }, model.rules[name], change((text) => (model.rules[name] = text.trim()))));
    return [
      h("div.controls", select(attributes, Object.entries(WAYS).map(([way, [label]]) => [way, label]), model.way, choose)),
      h("div.controls", WAYS[model.way]?.slice(2).map(entry)),
    ];
  },
};
