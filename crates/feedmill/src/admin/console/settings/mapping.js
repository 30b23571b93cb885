// Which of the shop's fields gives each value of a product, and the means to correct that.

import { isObject } from "../base/api.js";
import { h, prose } from "../base/dom.js";
import { share } from "../base/format.js";
import { card, input, table, tick } from "../base/parts.js";
import { field } from "../records/difference.js";
import { fixButtons } from "../records/fixes.js";
import { clipped } from "../records/records.js";
import { fieldPicker } from "./controls.js";

const CENT = 0.01;
const AMOUNTS = ["price", "sale_price"];

/** A shop that names a former price has its current one as the sale price while that is lower. */
function automaticSource({ sources }, name) {
  const [own, current, former] = [name, "price", "was_price"].map((role) => field(sources, role)?.join(", "));
  if (!former || !AMOUNTS.includes(name)) return own;
  return name === "price" ? `${former} if higher, else ${current}` : [own, `${current} while below ${former}`].filter(Boolean).join(", ");
}

/** A rule as these controls see it, or null if they cannot express it. */
function simple(rule) {
  if (!isObject(rule)) return [rule].flat().length > 1 ? null : { from: [rule].flat()[0] ?? "" };
  const steps = Object.keys(rule).sort().join();
  if (["value", "template"].includes(steps) && typeof rule[steps] === "string") return { from: "", constant: rule[steps] };
  return steps === "from,multiply" && rule.multiply === CENT && typeof rule.from === "string" ? { from: rule.from, isInCents: true } : null;
}

export function fillCells(found, { records }) {
  return [h("td.number", share(found?.filled ?? 0, records)), h("td", found && clipped(found.example))];
}

export function mappingCard(page, inspection, draft) {
  const { mapping = { sources: {} }, sampled_fields: sampled, suggestions = [], fields, stats } = inspection;
  const rules = draft.rules();
  const row = (name) => {
    const set = (rule) => {
      draft.setRule(name, rule);
      page.redraw();
    };
    const rule = rules && simple(field(rules, name));
    const { from = "", constant, isInCents } = rule ?? {};
    const found = field(draft.inherited("fields")?.value ?? {}, name) ? "inherited rule" : automaticSource(mapping, name);
    const none = !rule ? "set in fields" : found && !from && !constant ? `automatic: ${found}` : "automatic";
    const take = (from, isInCents) => set(from ? (isInCents ? { from, multiply: CENT } : from) : null);
    const amount = from || field(mapping.sources, name)?.[0];
    const type = (typed) => set(typed ? { [/\{.+\}/.test(typed) ? "template" : "value"]: typed } : null);
    return h(
      "tr",
      h("td.tight", h("code", name)),
      h(
        "td",
        fieldPicker({ "aria-label": `Source of ${name}`, disabled: !rule }, sampled, from, (from) => take(from, isInCents), none),
        rule && amount && AMOUNTS.includes(name) && tick(`The ${name.replace("_", " ")} is in cents`, isInCents, (is) => take(amount, is)),
      ),
      h("td", input({ "aria-label": `Text of ${name}`, disabled: !rule }, constant, type)),
      fillCells(fields.find((found) => found.name === name), stats),
    );
  };
  return card(
    "Product mapping",
    mapping.dialect && `read as ${mapping.dialect}`,
    suggestions.length > 0 && h("ul.advice", suggestions.map((advice) => h("li", prose(advice)))),
    !inspection.failure && fixButtons(inspection, page.tryFix),
    table(
      "records.mapping",
      ["Field", "Comes from", "Or this text, with {field}", ">Filled", "Example"],
      draft.known.product_fields.filter((name) => name !== "id").map(row),
    ),
  );
}
