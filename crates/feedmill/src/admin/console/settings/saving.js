// A form of settings with its preview. Nothing that can change records is saved without a fresh one.

import { send } from "../base/api.js";
import { confirm } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { button, card, notice } from "../base/parts.js";
import { fixButtons } from "../records/fixes.js";
import { settingsForm } from "./form.js";
import { describeEffect, inspectionCards } from "./inspection.js";

/** An interval of under a minute. */
const HASTY = /^\W*([\d.]+\s*ms|[0-5]?\d(\.\d+)?\s*s[a-z]*|0\.\d+\s*m[a-z]*)\W*$/i;

/**
 * `inspected` gives the part of the draft's patch that the preview depends on, and `question` what to ask about a
 * preview. `save` is given the patch and that preview.
 */
export function previewedForm(page, draft, { first, label, onChange = () => {}, inspected, inspectPath, needsPreview, question, save, discard }) {
  const form = settingsForm(page, draft, { first, onChange, inspection: () => lastRead });
  let preview;
  /** The latest inspection that got as far as the feed's fields. */
  let lastRead;
  let refusal;
  let doing = null;
  let cancelling;

  function isCurrent(patch, part = (all) => all) {
    try {
      return JSON.stringify(part(patch)) === JSON.stringify(part(draft.patch()));
    } catch {
      return false;
    }
  }

  async function inspect(patch) {
    const signal = AbortSignal.any([page.signal, cancelling.signal]);
    const inspection = await send("POST", inspectPath, inspected(patch), { signal });
    preview = { inspection, patch };
    if (inspection.sampled_fields.length) lastRead = inspection;
  }

  async function commit(patch) {
    const isPreviewed = needsPreview(patch);
    if (isPreviewed) await inspect(patch);
    if (!isCurrent(patch)) throw { message: "Nothing is saved, since the settings were changed while they were checked." };
    page.redraw();
    if (isPreviewed && preview.inspection.failure?.code === "rekey_required") return;
    const haste = HASTY.test(patch.every) && [["Ask the shop every ", h("bdi", patch.every), "?"], "Many shops block a client that asks more than once a minute."];
    for (const asked of [haste, isPreviewed && question(preview.inspection)].filter(Boolean)) {
      if (!(await confirm(...asked, label))) return;
    }
    cancelling = null;
    await save(patch, isPreviewed && preview.inspection);
  }

  async function run(action) {
    if (doing) return;
    [doing, refusal, cancelling] = [action, null, new AbortController()];
    page.redraw();
    try {
      await action(draft.patch());
    } catch (failure) {
      refusal = cancelling?.signal.aborted ? null : failure;
    }
    doing = null;
    page.redraw();
    const problem = !refusal && preview?.inspection.failure && document.querySelector("form .notice.bad");
    if (problem) problem.scrollIntoView({ block: "nearest" });
  }

  function tryFix(fix) {
    draft.applyFix(fix);
    run(inspect);
  }

  function state() {
    if (doing) return doing === inspect ? "Reading the feed…" : "Checking and saving…";
    if (refusal || !preview) return "";
    if (!isCurrent(preview.patch, inspected)) return "The settings have changed since the preview.";
    return preview.inspection.failure ? "The feed cannot be read like this." : describeEffect(preview.inspection);
  }

  function render() {
    const onsubmit = (event) => {
      event.preventDefault();
      run(inspect);
    };
    return h(
      "form.stack",
      { onsubmit, "aria-label": "Settings" },
      card("Settings", null, form.render()),
      preview && inspectionCards({ ...page, tryFix }, preview.inspection, draft, form),
      h(
        "div.decision",
        h("div.refusal", { role: "alert" }, refusal && notice("bad", "That did not work", refusal, fixButtons(refusal, tryFix))),
        h("p", { role: "status" }, state()),
        h(
          "div.actions",
          doing ? button("button.plain", "Stop", cancelling && (() => cancelling.abort())) : button("button.plain", "Discard changes", draft.isEdited() && discard),
          h("button", { "data-key": "preview", "aria-disabled": doing && "true" }, "Preview"),
          button("button.primary", label, draft.isEdited() && !doing && (() => run(commit))),
        ),
      ),
    );
  }

  return { render, tryFix };
}
