// Correcting or hiding one record, which the API calls an override.

import { mayOperate } from "../base/access.js";
import { get, send, sleep } from "../base/api.js";
import { confirm, toast } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { clock } from "../base/format.js";
import { button, card, input, labelled, notice, select, table } from "../base/parts.js";
import { field } from "./difference.js";
import { clipped, namedLine, recordLink, text } from "./records.js";

const PATIENCE_MS = 5000;
const POLL_MS = 100;

function describe({ set, hide }) {
  const line = ([name, value]) => namedLine(name, clipped(value));
  return [hide && h("div", "hidden"), Object.entries(set).map(line)];
}

export function overrideTable(overrides, feed) {
  const row = (override) =>
    h(
      "tr",
      { "data-key": override.key },
      h("td.key", recordLink(feed, override.key)),
      h("td", describe(override)),
      h("td", override.until ? clock(override.until) : "somebody ends it"),
      h("td", h("bdi", override.actor ?? "The app"), `, ${clock(override.at)}`, override.note && h("div.soft", clipped(override.note))),
    );
  return table("records", ["Key", "Correction", "Lasts until", "Made by"], overrides.map(row));
}

export function corrections(page, key) {
  const typed = { name: null, value: "", until: "", note: "" };
  let known;
  let refusal = null;
  let isBusy = false;

  async function override(body, done) {
    [isBusy, refusal] = [true, null];
    page.redraw();
    try {
      await send("POST", `${page.path}/override`, { key, ...body });
      let isWaiting = true;
      for (let waited = 0; isWaiting && waited < PATIENCE_MS; waited += POLL_MS) {
        await sleep(POLL_MS);
        isWaiting = (await get(page.path)).pending > 0;
      }
      Object.assign(typed, { value: "", until: "", note: "" });
      toast(isWaiting ? "That is stored, and is applied in its turn." : done);
    } catch (failure) {
      refusal = failure;
    }
    isBusy = false;
    await page.refresh();
  }

  /** A new override replaces the old one, so it repeats all of that which is to stay. */
  function withTerms(earlier, change) {
    const until = typed.until ? new Date(typed.until).toISOString() : earlier?.until;
    return { set: earlier?.set, hide: earlier?.hide, until, note: typed.note.trim() || earlier?.note, ...change };
  }

  function form(feed, record, earlier) {
    const isProduct = Boolean(feed.identity?.mapping);
    const isKey = (name) => (isProduct ? name === "id" : feed.identity?.key.includes(name));
    const all = [...new Set([...Object.keys(record), ...(isProduct ? known.product_fields : [])])];
    const names = all.filter((name) => !isKey(name) && !["shipping", "attributes"].includes(name));
    const name = typed.name ?? (names.includes("price") ? "price" : names[0]);
    const type = (part) => (text) => {
      Object.assign(typed, { [part]: text }, part === "name" && { value: "" });
      page.redraw();
    };
    const words = isProduct && field(known.product_words, name);
    const onsubmit = async (event) => {
      event.preventDefault();
      if (isBusy || (!typed.value.trim() && !(await confirm(["Take ", clipped(name), " away?"], "No new value is given.", "Take it away")))) return;
      override(withTerms(earlier, { set: { ...earlier?.set, [name]: typed.value.trim() || null } }), "Corrected.");
    };
    const hide = async () => {
      if (await confirm("Hide this record?", "The app is told that it is removed, until the correction ends.", "Hide")) {
        override(withTerms(earlier, { hide: true }), "Hidden.");
      }
    };
    return h(
      "form.stack",
      { onsubmit, "aria-label": "Correct this record" },
      h(
        "div.controls",
        labelled("Field", select({}, names.map((name) => [name, name.slice(0, 60)]), name, type("name"))),
        labelled(
          "New value",
          words
            ? select({}, [["", "none"], ...words.map((word) => [word, word])], typed.value, type("value"))
            : input({ placeholder: text(field(record, name) ?? "").slice(0, 60) }, typed.value, type("value")),
        ),
        labelled("Until (optional)", input({ type: "datetime-local" }, typed.until, type("until"))),
        labelled("Note (optional)", input({}, typed.note, type("note"))),
      ),
      h(
        "div.actions",
        h("button.primary", { "aria-disabled": isBusy && "true" }, "Correct it"),
        !earlier?.hide && button("button.danger", "Hide it", !isBusy && hide),
      ),
    );
  }

  /** `record` is null if the feed has none to correct. */
  function render(feed, record, earlier) {
    const mayCorrect = mayOperate() && !feed.primary && record;
    if (mayCorrect && known === undefined) {
      known = null;
      get("settings").then((answer) => (known = answer), () => (known = undefined)).then(() => known && page.redraw());
    }
    const end = () => override({ clear: true }, "The correction has ended.");
    return (
      Boolean(mayCorrect || earlier) &&
      card(
        "Correction",
        earlier && mayOperate() && button("button", "End the correction", !isBusy && end),
        earlier && overrideTable([earlier], page.id),
        mayCorrect && known && form(feed, record, earlier),
        h("div.refusal", { role: "alert" }, refusal && notice("bad", "That did not work", refusal)),
      )
    );
  }

  return { render };
}
