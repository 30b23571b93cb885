// What was repaired or left out of a feed, and the report about it for its shop.

import { download, feedPath } from "../base/api.js";
import { toastFailure } from "../base/dialogs.js";
import { h, prose } from "../base/dom.js";
import { count } from "../base/format.js";
import { button, card, table } from "../base/parts.js";
import { fixButtons } from "./fixes.js";
import { clipped, recordLink } from "./records.js";

/** The keys are links if they are those of a stored `feed`, and `apply` tries a fix. */
export function problemTable(samples, { feed, apply } = {}) {
  const advised = new Set();
  const row = (problem) => {
    const { code, line, part, key, hint } = problem;
    const isNewHint = hint && advised.size < advised.add(hint).size;
    return h(
      "tr",
      h("td.tight", h("code", code)),
      h("td", part && [clipped(part), line && ", "], line ? h("span.whole", `line ${count(line)}`) : !part && "–"),
      h("td.key", feed && key ? recordLink(feed, key) : clipped(key ?? "–")),
      h("td.detail", describeProblem(problem), isNewHint && [h("div.soft", "Hint: ", prose(hint)), fixButtons(problem, apply)]),
    );
  };
  return table("records", ["Problem", "Where", "Key", "Detail"], samples.map(row));
}

export function describeProblem({ message, field, source, value }) {
  return [prose(message), field && [" (", clipped(source ?? field), value != null && [": ", clipped(value)], ")"]];
}

export function problemCounts(counts) {
  return Object.entries(counts).map(([code, number]) => `${count(number)} ${code}`).join(" · ");
}

export function problemCard({ id, problems: { counts, samples } }, options) {
  if (!samples.length) return null;
  const save = (format) => () =>
    download(`${feedPath(id)}/problems?format=${format}`, `${id.slice(0, 100)}-problems.${format}`).catch(toastFailure);
  const downloads = [button("button", "Download the report", save("xlsx")), button("button.plain", "As CSV", save("csv"))];
  return card("Rejected and repaired records", [h("span", problemCounts(counts)), downloads], problemTable(samples, options));
}
