// Scanning, pausing and resuming several feeds at once.

import { feedPath, get, send } from "./api.js";
import { confirm, toast, toastFailure } from "./dialogs.js";
import { h } from "./dom.js";
import { count, counted } from "./format.js";
import { button } from "./parts.js";

const MAX_SELECTED = 10_000;
/** A larger selection cannot be seen on one page, so acting on it asks first. */
const UNASKED = 50;
const AT_ONCE = 4;
const ACTIONS = [
  { op: "scan", label: "Scan", done: "Asked for a scan of" },
  { op: "pause", label: "Pause", done: "Paused" },
  { op: "resume", label: "Resume", done: "Resumed" },
];

export function selection(page) {
  const ids = new Set();
  let progress = null;

  function checkbox(label, covered) {
    const onchange = ({ target }) => {
      covered.forEach((id) => (target.checked ? ids.add(id) : ids.delete(id)));
      page.redraw();
    };
    const checked = covered.length > 0 && covered.every((id) => ids.has(id));
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  }

  async function selectAll(query) {
    const found = [];
    for (let after = ""; after !== null; ) {
      const { feeds, next } = await get("feeds", { ...query, after, limit: 1000 });
      found.push(...feeds.map((feed) => feed.id));
      if (found.length > MAX_SELECTED) {
        throw { message: `More than ${count(MAX_SELECTED)} feeds match.`, hint: "narrow the search" };
      }
      after = next;
    }
    found.forEach((id) => ids.add(id));
    page.redraw();
  }

  /** A feed that the command fails for stays selected. */
  async function apply({ op, label, done }) {
    const [waiting, total, failures] = [[...ids], ids.size, []];
    if (total > UNASKED && !(await confirm(`${label} ${counted(total, "feed")}?`, "Not all are on this page.", label))) return;
    const work = async () => {
      for (let id; (id = waiting.shift()) !== undefined; ) {
        progress = `${count(total - waiting.length)} of ${count(total)}…`;
        if (waiting.length % 20 === 0 || waiting.length === total - 1) page.redraw();
        await send("POST", `${feedPath(id)}/${op}`).then(() => ids.delete(id), (failure) => failures.push(failure));
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, work));
    progress = null;
    await page.refresh();
    const failed = failures.length > 0 && [` ${count(failures.length)} failed: `, h("bdi", failures[0].message)];
    toast(`${done} ${counted(total - failures.length, "feed")}.`, failed);
  }

  /** `query` selects the whole list. */
  function bar(query) {
    const isReady = ids.size > 0 && !progress;
    const clear = () => {
      ids.clear();
      page.redraw();
    };
    return h(
      "div.selection",
      { role: "group", "aria-label": "Selected feeds" },
      h("span.soft", progress ?? `${count(ids.size)} selected`),
      button("button.plain", "Select all that match", () => selectAll(query).catch(toastFailure)),
      button("button.plain", "Clear", isReady && clear),
      h("div.actions", ACTIONS.map((action) => button("button", action.label, isReady && (() => apply(action))))),
    );
  }

  return { checkbox, bar, clear: () => ids.clear() };
}
