// How a feed would be read, with the means to correct its product mapping.

import { isObject } from "./api.js";
import { field } from "./difference.js";
import { h } from "./dom.js";
import { bytes, count, counted, share } from "./format.js";
import { describeFinding } from "./holds.js";
import { button, card, notice, table } from "./parts.js";
import { clipped, problemCounts, problemTable, recordTable } from "./records.js";

const FIELDS_SHOWN = 100;

/** What a scan would send, as a sentence. */
export function describeEffect({ effect, stats }) {
  if (!effect) return `It has ${counted(stats.records, "record")}.`;
  const { added, updated, removed, held, findings } = effect;
  return [
    `The next scan would add ${count(added)}, update ${count(updated)} and remove ${counted(removed, "record")}`,
    held > 0 ? `, and hold ${counted(held, "removal")}.` : ".",
    findings.length > 0 && " Guards would hold it for your approval.",
  ];
}

export function inspectionCards(page, inspection, draft, form) {
  const { failure, stats, effect, samples, problems, mapping, info, detected, fields } = inspection;
  const mayBeProducts = !failure && !mapping && !info && draft.texts.get("shape") === "";
  return [
    failure && notice("bad", "The feed cannot be read like this", failure),
    !failure &&
      card(
        "Preview",
        `${counted(stats.records, "record")} in ${bytes(stats.bytes)}`,
        h("p.effect", describeEffect(inspection)),
        effect?.findings.map((finding) => h("p.soft", describeFinding(finding), ".")),
        samples.length > 0 && recordTable(samples),
        mayBeProducts && h("div.actions", button("button", "Use the product shape", () => page.tryWith("shape", "product"))),
      ),
    problems.samples.length > 0 && card("Problems", problemCounts(problems.counts), problemTable(problems.samples)),
    mapping ? mappingCard(page, inspection, draft) : fields.length > 0 && fieldCard(inspection),
    detected.length > 0 && detectedCard(inspection, draft, form),
  ];
}

function detectedCard({ detected }, { texts }, form) {
  const row = ({ name, value, why }) =>
    h(
      "tr",
      h("td.tight", h("code", name)),
      h("td", clipped(value)),
      h("td.soft", h("bdi", why)),
      h("td.tight", texts.has(name) && button("button.plain", `Set ${name}`, () => form.reveal(name))),
    );
  return card("How it is read", null, table("records", ["Property", "Value", "Because", "Correct it"], detected.map(row)));
}

function fillCells(found, { records }) {
  return [h("td.number", share(found?.filled ?? 0, records)), h("td", found && clipped(found.example))];
}

function fieldCard({ fields, stats }) {
  const row = (found) => h("tr", h("td", clipped(found.name)), fillCells(found, stats));
  const aside = fields.length > FIELDS_SHOWN && `the first ${FIELDS_SHOWN} of ${count(fields.length)}`;
  return card("Fields", aside, table("records", ["Field", ">Filled", "Example"], fields.slice(0, FIELDS_SHOWN).map(row)));
}

function mappingCard(page, { mapping, source_fields = [], suggestions = [], fields, stats }, draft) {
  const rules = draft.rules();
  const set = (name, rule) => {
    draft.setRule(name, rule);
    page.redraw();
  };
  const row = (name) => {
    const rule = rules && field(rules, name);
    const [names, steps] = isObject(rule) ? [[], Object.keys(rule)] : [[rule ?? []].flat(), []];
    const isConstant = ["value", "template"].includes(steps.join()) && typeof rule[steps[0]] === "string";
    // A rule that these two controls cannot express is changed in the form's `fields`.
    const disabled = !rules || names.length > 1 || (steps.length > 0 && !isConstant);
    const found = field(draft.inherited("fields")?.value ?? {}, name) ? "inherited rule" : mapping.sources[name]?.join(", ");
    const option = (source) => h("option", { value: source }, source.slice(0, 80));
    const source = h(
      "select",
      { "aria-label": `Source of ${name}`, disabled, value: names[0] ?? "", oninput: ({ target }) => set(name, target.value || null) },
      h("option", { value: "" }, disabled ? "set in fields" : rule === null && found ? `automatic: ${found}` : "automatic"),
      [...new Set([...names, ...source_fields])].map(option),
    );
    const constant = h("input", {
      "aria-label": `Text of ${name}`,
      disabled,
      value: isConstant ? rule[steps[0]] : "",
      oninput: ({ target }) => set(name, target.value ? { [/\{.+\}/.test(target.value) ? "template" : "value"]: target.value } : null),
    });
    const filled = fields.find((found) => found.name === name);
    return h("tr", h("td.tight", h("code", name)), h("td", source), h("td", constant), fillCells(filled, stats));
  };
  const rows = draft.known.product_fields.filter((name) => name !== "id").map(row);
  return card(
    "Product mapping",
    `read as ${mapping.dialect}`,
    suggestions.length > 0 && h("ul.advice", suggestions.map((advice) => h("li", h("bdi", advice)))),
    table("records.mapping", ["Field", "Comes from", "Or this text, with {field}", ">Filled", "Example"], rows),
  );
}
