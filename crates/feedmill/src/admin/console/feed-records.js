// The tabs that show a feed's records and changes, and the page of one record.

import { get } from "./api.js";
import { changeTable, historyTable } from "./changes.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { address, feedHref, go, paging } from "./navigation.js";
import { card, empty, pager } from "./parts.js";
import { clipped, fieldList, recordTable, title } from "./records.js";

const PAGE = 25;

export function recordsTab(page) {
  const lookUp = lookUpForm(page.id, "");
  return {
    load: (feed) => page.list("records", feed, { after: paging().after, limit: PAGE }),
    render: (feed, found) => [
      lookUp(),
      card(
        "Records",
        `${counted(feed.records, "record")} at the last scan`,
        found.records.length ? recordTable(found.records, page.id) : empty("There is no record here."),
        pager(page, found),
      ),
    ],
  };
}

export function changesTab(page) {
  return {
    load: (feed) => page.list("changes", feed, { after: paging().after, limit: PAGE }),
    render: (_, found) =>
      card(
        "Changes",
        "newest first",
        found.changes.length ? changeTable(found.changes, page.id) : empty("No change is retained."),
        pager(page, found),
      ),
  };
}

export function recordTab(page) {
  const { key } = address().query;
  const lookUp = lookUpForm(page.id, key);
  let history;

  /** A large feed's changes take a while to search, so they are shown as they are found. */
  async function search(stamp, after) {
    const found = { stamp, after, changes: [], next: after, isSearching: true };
    const step = async () => {
      const query = { key, partial: true, after: found.next, limit: PAGE - found.changes.length };
      const { changes, next } = await get(`${page.path}/changes`, query);
      found.changes.push(...changes);
      Object.assign(found, { next, isSearching: next !== null && found.changes.length < PAGE });
    };
    const rest = async () => {
      while (found.isSearching && history === found && !page.signal.aborted) await step().then(page.redraw);
    };
    await step();
    history = found;
    // Without its stamp, the next refresh starts the search again.
    rest().catch(() => Object.assign(found, { stamp: null }));
  }

  async function load(feed) {
    const { after } = paging();
    const stamp = JSON.stringify([feed.version, after]);
    const isRunning = history?.isSearching && history.stamp !== null && history.after === after;
    const searching = history?.stamp !== stamp && !isRunning && search(stamp, after);
    return (await Promise.all([page.list("records", feed, { key }), searching]))[0];
  }

  function render(_, { records: [item] }) {
    const { changes, isSearching } = history;
    const absent = changes[0]?.op === "removed" ? "It was removed." : "Check its spelling, or browse the records.";
    return [
      lookUp(),
      h(
        "section.card.record",
        h("header", h("h2", clipped((item && title(item)) ?? key)), item && h("div.aside", "as the app has it")),
        item ? fieldList(item.record) : empty("The feed has no record with this key. ", absent),
      ),
      card(
        "History",
        isSearching ? "searching older changes…" : "newest first",
        changes.length > 0 && historyTable(changes),
        !changes.length && !isSearching && empty("No change of this record is retained."),
        !isSearching && pager(page, history),
      ),
    ];
  }

  return { load, render };
}

function lookUpForm(id, typed) {
  const onsubmit = (event) => {
    event.preventDefault();
    go(feedHref(id, typed.trim() ? { key: typed.trim() } : { tab: "records" }));
  };
  const oninput = ({ target }) => (typed = target.value);
  return () =>
    h(
      "form.look-up",
      { role: "search", onsubmit },
      h("label", { for: "key" }, "Record key"),
      h("input", { id: "key", dir: "auto", autocomplete: "off", value: typed, oninput }),
      h("button", "Look up"),
    );
}
