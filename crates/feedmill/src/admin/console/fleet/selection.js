// Scanning, pausing and resuming several feeds at once.

import { get, send, withQuery } from "../base/api.js";
import { confirm, toast, toastFailure } from "../base/dialogs.js";
import { h, prose } from "../base/dom.js";
import { count, counted } from "../base/format.js";
import { button } from "../base/parts.js";

/** A larger selection cannot be seen on one page, so acting on it asks first. */
const UNASKED = 50;
const ACTIONS = [
  { op: "scan", label: "Scan", done: "Asked for a scan of" },
  { op: "pause", label: "Pause", done: "Paused" },
  { op: "resume", label: "Resume", done: "Resumed" },
];

/** It outlives the view, so that it is still there after a look at one feed. It belongs to the list that it was made in. */
let kept = { list: null, ids: new Set() };

/** `chosen` gives the query that selects the whole list. */
export function selection(page, chosen) {
  let isBusy = false;

  function selected() {
    const list = JSON.stringify(chosen());
    if (kept.list !== list) kept = { list, ids: new Set() };
    return kept.ids;
  }

  function checkbox(label, covered) {
    const onchange = ({ target }) => {
      covered.forEach((id) => (target.checked ? selected().add(id) : selected().delete(id)));
      page.redraw();
    };
    const checked = covered.length > 0 && covered.every((id) => selected().has(id));
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  }

  /** If another list is chosen meanwhile, the result goes to a selection that is no longer used. */
  async function selectAll() {
    const ids = selected();
    const { feeds, next } = await get("selection", chosen());
    if (next) throw { message: `More than ${count(feeds.length)} feeds match.`, hint: "narrow the search" };
    feeds.forEach((id) => ids.add(id));
    page.redraw();
  }

  /** Lets go of the feeds that have left the list. Of a very long one, the daemon skips them when it acts. */
  async function follow() {
    const ids = selected();
    if (!ids.size || !(chosen().status || chosen().code)) return;
    const { feeds, next } = await get("selection", chosen());
    const listed = new Set(feeds);
    for (const id of next ? [] : ids) if (!listed.has(id)) ids.delete(id);
  }

  /** A feed that refuses the command stays selected. */
  async function apply({ op, label, done }) {
    const [ids, { search, ...filter }] = [selected(), chosen()];
    if (ids.size > UNASKED && !(await confirm(`${label} ${counted(ids.size, "feed")}?`, "Not all are on this page.", label))) return;
    isBusy = true;
    page.redraw();
    const sending = send("POST", withQuery("selection", filter), { op, feeds: [...ids] });
    const { applied, skipped, refused } = await sending.finally(() => (isBusy = false));
    for (const id of ids) if (!Object.hasOwn(refused, id)) ids.delete(id);
    await page.refresh();
    const errors = Object.values(refused);
    const failed = errors.length > 0 && [` ${count(errors.length)} failed: `, prose(errors[0].message)];
    toast(`${done} ${counted(applied, "feed")}.`, skipped > 0 && ` ${count(skipped)} had left this list.`, failed);
  }

  function bar(shown) {
    const isReady = selected().size > 0 && !isBusy;
    const change = (action) => () => {
      action();
      page.redraw();
    };
    return h(
      "div.selection",
      { role: "group", "aria-label": "Selected feeds" },
      h("span.soft", isBusy ? "Working…" : `${count(selected().size)} selected`),
      button("button.plain", "Select this page", change(() => shown.forEach((id) => selected().add(id)))),
      button("button.plain", "Select all that match", () => selectAll().catch(toastFailure)),
      button("button.plain", "Clear", isReady && change(() => selected().clear())),
      h("div.actions", ACTIONS.map((action) => button("button", action.label, isReady && (() => apply(action).catch(toastFailure))))),
    );
  }

  return { checkbox, bar, follow };
}
