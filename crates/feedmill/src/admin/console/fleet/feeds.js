// The list of feeds. The database searches and pages it, so its length does not matter.

import { mayAdminister, mayOperate } from "../base/access.js";
import { get } from "../base/api.js";
import { h } from "../base/dom.js";
import { ago, count, lastResult, reason } from "../base/format.js";
import { address, existingPage, setQuery } from "../base/navigation.js";
import { badges, button, empty, feedLink, filters, paged, table } from "../base/parts.js";
import { selection } from "./selection.js";

const PAGE = 50;
const FILTERS = [
  [undefined, "All"],
  ["attention", "Needs attention"],
  ["failing", "Failing"],
  ["held", "Held"],
  ["late", "Late"],
  ["stale", "Stale"],
  ["paused", "Paused"],
];
const TYPING_PAUSE_MS = 150;

export function feeds(page) {
  const selected = selection(page, chosen);
  let typed = address().query.search ?? "";
  let typing;
  let searching;

  function chosen() {
    const { status, code, host, search } = address().query;
    return { status, code, host, search: search?.trim() };
  }

  function choose(changes) {
    if (page.signal.aborted) return;
    clearTimeout(typing);
    typing = null;
    setQuery({ ...changes, search: typed || null, after: null });
    page.redraw();
    searching = page.refresh();
  }

  /** Resolves once the list is that of what has been typed. */
  function catchUp() {
    if (typing) choose();
    return searching;
  }

  function type({ target }) {
    typed = target.value;
    clearTimeout(typing);
    typing = setTimeout(choose, TYPING_PAUSE_MS);
  }

  async function load() {
    const read = async (after) => ({ ...(await get("feeds", { ...chosen(), after, limit: PAGE })), after });
    const [list, { totals }] = await Promise.all([existingPage(read, ({ feeds }) => !feeds.length), get("status"), selected.follow()]);
    return { ...list, totals };
  }

  function toolbar(totals) {
    const { status, code, host } = chosen();
    const label = "Search by id, host or URL";
    const attributes = { id: "search", type: "search", placeholder: label, "aria-label": label, autocomplete: "off" };
    const counts = FILTERS.map(([status, label]) => {
      const number = totals?.[status ?? "feeds"];
      return [status, label, number === undefined ? null : count(number)];
    });
    return [
      h(
        "div.toolbar",
        h(
          "div.search",
          h("input", { ...attributes, "aria-keyshortcuts": "/", value: typed, oninput: type }),
          h("kbd", { "aria-hidden": "true" }, "/"),
        ),
        filters(counts, status, (status) => choose({ status, code: null, host: null })),
      ),
      code &&
        h(
          "p.narrowed",
          ["Only those that fail with ", h("code", code), host != null && [" on ", h("bdi", host || "local files")], ". "],
          button("button.plain", "Show every failure", () => choose({ code: null, host: null })),
        ),
    ];
  }

  function row(feed) {
    return h(
      "tr",
      { "data-key": feed.id },
      h("td.check", mayOperate() && selected.checkbox(`Select ${feed.id}`, [feed.id])),
      h("td.main", feedLink(feed.id), h("small", { title: reason(feed) }, h("bdi", reason(feed)))),
      h("td", badges(feed)),
      h("td.number", count(feed.records)),
      h("td", lastResult(feed)),
      h("td", ago(feed.last?.at)),
      h("td", ago(feed.changed_at)),
      h("td", feed.relaxed ?? feed.every),
      h("td", feed.scanning ? "scanning" : ago(feed.due_at)),
    );
  }

  function list(data) {
    const headings = ["", "Feed", "Status", ">Records", "Last result", "Scanned", "Changed", "Every", "Next"];
    return h(
      "section.card.flush",
      { "aria-label": "Feeds" },
      mayOperate() && selected.bar(data.feeds.map((feed) => feed.id)),
      paged(page, data, table("feeds", headings, data.feeds.map(row))),
      !data.feeds.length && empty("No feed matches."),
    );
  }

  function render(data) {
    return [
      h("div.heading", h("h1", "Feeds"), mayAdminister() && h("a.button.primary", { href: "#/add" }, "Add a feed")),
      toolbar(data?.totals),
      data && list(data),
    ];
  }

  return { title: "Feeds", section: "#/feeds", isEager: true, catchUp, load, render };
}
