// The failing feeds, grouped by cause and host.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, counted } from "./format.js";
import { address, href, paging, setQuery } from "./navigation.js";
import { empty, feedLink, filters, pager, table } from "./parts.js";

const PAGE = 25;

export function failures(page) {
  async function load() {
    const [{ code }, { after }] = [address().query, paging()];
    return { ...(await get("failures", { code, after, limit: PAGE })), after };
  }

  function choose(code) {
    setQuery({ code, after: null });
    page.refresh();
  }

  function render(data) {
    const [{ codes, groups }, { code }] = [data, address().query];
    const cause = codes.find((cause) => cause.code === code);
    const total = codes.reduce((sum, cause) => sum + cause.feeds, 0);
    const choices = [[undefined, "All", count(total)], ...codes.map(({ code, feeds }) => [code, code, count(feeds)])];
    const listed = cause ? `${counted(cause.feeds, "feed")} on ${counted(cause.hosts, "host")}` : counted(total, "feed");
    return [
      h("div.heading", h("h1", "Failures")),
      h(
        "div.toolbar",
        filters(choices, code, choose),
        groups.length > 0 && h("a", { href: href("feeds", { status: "failing", code }) }, `List ${listed}`),
      ),
      h(
        "section.card.flush",
        table("records", ["Cause", "Host", ">Feeds", "For example"], groups.map(row)),
        !groups.length && empty("No feed is failing."),
        pager(page, data),
      ),
    ];
  }

  return { title: "Failures", section: "#/failures", load, render };
}

function row({ code, host, feeds, example, failure }) {
  return h(
    "tr",
    { "data-key": `${code} ${host}` },
    h("td.tight", h("code.bad", code)),
    h("td", h("bdi", host || "local files")),
    h("td.number", h("a", { href: href("feeds", { status: "failing", code, host }) }, counted(feeds, "feed"))),
    h("td.wide", h("div", feedLink(example), h("bdi.soft", failure?.message))),
  );
}
