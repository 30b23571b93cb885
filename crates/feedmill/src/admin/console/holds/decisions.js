// Choosing held changes, and approving or rejecting just those.

import { mayOperate } from "../base/access.js";
import { h } from "../base/dom.js";
import { count } from "../base/format.js";
import { button } from "../base/parts.js";

/** An item is `{feed, version, change}`. It stays chosen at the version that was seen, whatever is held later. */
export function heldSelection(page) {
  const chosen = new Map();
  const name = ({ feed, change }) => JSON.stringify([feed, change.key]);

  function choose(items, isChosen) {
    items.forEach((item) => (isChosen ? chosen.set(name(item), item) : chosen.delete(name(item))));
    page.redraw();
  }

  function checkbox(item) {
    // A change that has other values by now must be looked at again.
    if (chosen.get(name(item))?.change.version !== item.change.version) chosen.delete(name(item));
    const onchange = ({ target }) => choose([item], target.checked);
    return h("input", { type: "checkbox", "aria-label": `Select ${item.change.key}`, checked: chosen.has(name(item)), onchange });
  }

  /** The `{feed, version, keys}` of each feed's command. */
  function commands() {
    const command = ([feed, items]) => ({
      feed,
      version: Math.min(...items.map((item) => item.version)),
      keys: items.map((item) => item.change.key),
    });
    return [...Map.groupBy(chosen.values(), (item) => item.feed)].map(command);
  }

  /** `decide` is given the op, the commands and how many changes those cover. It returns whether it has acted. */
  function bar(shown, isFree, decide) {
    const act = (op) => isFree && chosen.size > 0 && (async () => (await decide(op, commands(), chosen.size)) && choose([...chosen.values()], false));
    return (
      mayOperate() &&
      h(
        "div.selection",
        { role: "group", "aria-label": "Selected changes" },
        h("span.soft", `${count(chosen.size)} selected`),
        button("button.plain", "Select this page", shown.length > 0 && (() => choose(shown, true))),
        button("button.plain", "Clear", chosen.size > 0 && (() => choose([...chosen.values()], false))),
        h("div.actions", button("button", "Reject the selected", act("reject")), button("button", "Approve the selected", act("approve"))),
      )
    );
  }

  return { bar, checkbox: () => mayOperate() && checkbox };
}

export const LABELS = { approve: "Approve", reject: "Reject" };

export const CONSEQUENCES = {
  approve: "The app gets these changes as they are shown here. Anything that is held later is not part of this.",
  reject: "Nothing is sent, and time no longer releases them. They stay held until the feed recovers or you approve them.",
};
