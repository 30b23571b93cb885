// The list of feeds. The database searches and pages it, so its length does not matter.

import { mayAdminister, mayOperate } from "./access.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { ago, count, reason, result } from "./format.js";
import { address, paging, setQuery } from "./navigation.js";
import { badges, button, empty, feedLink, filters, pager, table } from "./parts.js";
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
  const selected = selection(page);
  let typed = address().query.search ?? "";
  let typing;

  function chosen() {
    const { status, code, host, search } = address().query;
    return { status, code, host, search: search?.trim() };
  }

  function choose(changes) {
    if (page.signal.aborted) return;
    setQuery({ ...changes, search: typed || null, after: null });
    selected.clear();
    page.redraw();
    page.refresh();
  }

  function type({ target }) {
    typed = target.value;
    clearTimeout(typing);
    typing = setTimeout(choose, TYPING_PAUSE_MS);
  }

  async function load() {
    const { after } = paging();
    const [list, { totals }] = await Promise.all([get("feeds", { ...chosen(), after, limit: PAGE }), get("status")]);
    return { ...list, after, totals };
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
      h("td", feed.last ? result(feed.last) : h("span.soft", "–")),
      h("td", ago(feed.last?.at)),
      h("td", ago(feed.changed_at)),
      h("td", feed.relaxed ?? feed.every),
      h("td", feed.scanning ? "scanning" : ago(feed.due_at)),
    );
  }

  function list(data) {
    const all = selected.checkbox("Select this page", data.feeds.map((feed) => feed.id));
    const headings = [mayOperate() ? all : "", "Feed", "Status", ">Records", "Last result", "Scanned", "Changed", "Every", "Next"];
    return h(
      "section.card.flush",
      { "aria-label": "Feeds" },
      mayOperate() && selected.bar(chosen()),
      table("feeds", headings, data.feeds.map(row)),
      !data.feeds.length && empty("No feed matches."),
      pager(page, data),
    );
  }

  function render(data) {
    return [
      h("div.heading", h("h1", "Feeds"), mayAdminister() && h("a.button.primary", { href: "#/add" }, "Add a feed")),
      toolbar(data?.totals),
      data && list(data),
    ];
  }

  return { title: "Feeds", section: "#/feeds", isEager: true, load, render };
}
