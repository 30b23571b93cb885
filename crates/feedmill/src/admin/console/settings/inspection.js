// How a feed would be read.

import { h, prose } from "../base/dom.js";
import { bytes, changeCount, count, counted } from "../base/format.js";
import { button, card, notice, table } from "../base/parts.js";
import { describeFinding, describeTotals } from "../holds/review.js";
import { fixButtons } from "../records/fixes.js";
import { problemCounts, problemTable } from "../records/problems.js";
import { clipped, recordTable } from "../records/records.js";
import { fillCells, mappingCard } from "./mapping.js";

const FIELDS_SHOWN = 100;

/** What a scan would send, as a sentence. */
export function describeEffect({ effect, stats: { records, filtered } }) {
  const kept = filtered > 0 && `It keeps ${count(records)} of ${counted(records + filtered, "record")}.`;
  if (!effect) return kept || `It has ${counted(records, "record")}.`;
  const { added, updated, removed, held_changes: held } = effect;
  return [
    kept && `${kept} `,
    `The next scan would add ${count(added)}, update ${count(updated)} and remove ${counted(removed, "record")}.`,
    changeCount(held) > 0 && [" Guards would hold ", describeTotals(held), "."],
  ];
}

export function inspectionCards(page, inspection, draft, form) {
  const { failure, stats, effect, samples, problems, mapping, info, detected, fields, sampled_fields: sampled } = inspection;
  const mayBeProducts = !failure && !mapping && !info && !draft.effective("shape");
  const useShape = () => page.tryFix({ setting: "shape", value: "product" });
  const hasMapping = mapping || (failure?.code === "no_products" && sampled.length > 0);
  return [
    failure && notice("bad", "The feed cannot be read like this", failure, fixButtons(failure, page.tryFix)),
    !failure &&
      card(
        "Preview",
        `${counted(stats.records, "record")} in ${bytes(stats.bytes)}`,
        h("p.effect", describeEffect(inspection)),
        effect?.findings.map((finding) => h("p.soft", describeFinding(finding), ".")),
        samples.length > 0 && recordTable(samples),
        mayBeProducts && h("div.actions", button("button", "Use the product shape", useShape)),
      ),
    problems.samples.length > 0 && card("Problems", problemCounts(problems.counts), problemTable(problems.samples, { apply: page.tryFix })),
    hasMapping ? mappingCard(page, inspection, draft) : fields.length > 0 && fieldCard(inspection),
    sampled.length > 0 && (failure || mapping) && sampleCard(sampled),
    detected.length > 0 && detectedCard(inspection, draft, form),
  ];
}

function firstOf(list) {
  return list.length > FIELDS_SHOWN && `the first ${FIELDS_SHOWN} of ${count(list.length)}`;
}

function sampleCard(sampled) {
  const row = ({ path, rows }) => h("tr", h("td", clipped(path)), rows.map((value) => h("td", value !== null && clipped(value))));
  const headings = ["Field", "First record", "Second", "Third"];
  return card("The shop’s own fields", firstOf(sampled), table("records", headings, sampled.slice(0, FIELDS_SHOWN).map(row)));
}

function detectedCard({ detected }, { texts }, form) {
  const row = ({ name, value, why }) =>
    h(
      "tr",
      h("td.tight", h("code", name)),
      h("td", clipped(value)),
      h("td.soft", prose(why)),
      h("td.tight", texts.has(name) && button("button.plain", `Set ${name}`, () => form.reveal(name))),
    );
  return card("How it is read", null, table("records", ["Property", "Value", "Because", "Correct it"], detected.map(row)));
}

function fieldCard({ fields, stats }) {
  const row = (found) => h("tr", h("td", clipped(found.name)), fillCells(found, stats));
  return card("Fields", firstOf(fields), table("records", ["Field", ">Filled", "Example"], fields.slice(0, FIELDS_SHOWN).map(row)));
}
