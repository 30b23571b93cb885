// The list of feeds. The database searches and pages it, so its length does not matter.

import { get } from "./api.js";
import { badge, empty, feedLink, h, pager, table } from "./dom.js";
import { ago, count, reason, result } from "./format.js";

const PAGE = 50;
const FILTERS = { "": "All", failing: "Failing", late: "Late", held: "Held", paused: "Paused" };
const TYPING_PAUSE_MS = 150;

export function feeds(query, refresh) {
  const chosen = { status: query.get("status") ?? "", search: query.get("search") ?? "" };
  const cursors = [];
  let typing;

  /** The address follows, so that the list can be linked to and come back to. */
  function choose(change, wait) {
    Object.assign(chosen, change);
    cursors.length = 0;
    const given = Object.entries(chosen).filter(([, value]) => value);
    history.replaceState(null, "", given.length ? `#/feeds?${new URLSearchParams(given)}` : "#/feeds");
    clearTimeout(typing);
    typing = setTimeout(refresh, wait);
  }

  async function load() {
    const asked = { status: chosen.status, search: chosen.search.trim(), after: cursors.at(-1), limit: PAGE };
    const [page, { totals }] = await Promise.all([get("feeds", asked), get("status")]);
    return { ...page, totals };
  }

  function render({ feeds, next, totals }) {
    const filter = ([status, label]) =>
      h(
        "button",
        { "aria-pressed": String(status === chosen.status), onclick: () => choose({ status }, 0) },
        label,
        h("span", count(totals[status || "feeds"])),
      );
    const search = h("input", {
      id: "search",
      type: "search",
      placeholder: "Search by id or host",
      "aria-label": "Search by id or host",
      "aria-keyshortcuts": "/",
      autocomplete: "off",
      value: chosen.search,
      oninput: (event) => choose({ search: event.target.value }, TYPING_PAUSE_MS),
    });
    const headings = ["Feed", "Status", ">Records", "Last result", "Scanned", "Changed", "Every", "Next"];
    return [
      h("div.heading", h("h1", "Feeds")),
      h(
        "div.toolbar",
        h("div.search", search, h("kbd", { "aria-hidden": "true" }, "/")),
        h("div.filters", { role: "group", "aria-label": "Filter" }, Object.entries(FILTERS).map(filter)),
      ),
      h(
        "section.card.flush",
        feeds.length ? table("feeds", headings, feeds.map(row)) : empty("No feed matches."),
        pager(cursors, next, refresh),
      ),
    ];
  }

  return { title: "Feeds", load, render };
}

function row(feed) {
  return h(
    "tr",
    h("td", feedLink(feed.id), h("small", { title: reason(feed) }, reason(feed))),
    h("td", badge(feed.status)),
    h("td.number", count(feed.records)),
    h("td", feed.last ? result(feed.last) : h("span.soft", "–")),
    h("td", ago(feed.last?.at)),
    h("td", ago(feed.changed_at)),
    h("td", feed.relaxed ?? feed.every),
    h("td", feed.scanning ? "scanning" : ago(feed.due_at)),
  );
}
