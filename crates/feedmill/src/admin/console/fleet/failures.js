// The failing feeds, grouped by cause and host.

import { get } from "../base/api.js";
import { h, prose } from "../base/dom.js";
import { clock, count, counted } from "../base/format.js";
import { address, existingPage, href, setQuery } from "../base/navigation.js";
import { card, empty, feedLink, filters, paged, table } from "../base/parts.js";

const PAGE = 25;

export function failures(page) {
  async function load() {
    const { code } = address().query;
    const read = async (after) => ({ ...(await get("failures", { code, after, limit: PAGE })), after });
    const found = await existingPage(read, ({ groups }) => !groups.length);
    if (!code || found.groups.length || code !== address().query.code) return found;
    // The feeds with this cause have recovered, and others may not have.
    setQuery({ code: null });
    return load();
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
        paged(page, data, table("records", ["Cause", "Host", ">Feeds", "For example"], groups.map(row))),
        !groups.length && empty("No feed is failing."),
      ),
      data.late_hosts.length > 0 &&
        card("Hosts with late feeds", null, table("records", ["Host", ">Feeds", "For example"], data.late_hosts.map(lateRow))),
    ];
  }

  return { title: "Failures", section: "#/failures", load, render };
}

function row({ code, host, feeds, example, failure, host_paused_until }) {
  return h(
    "tr",
    { "data-key": `${code} ${host}` },
    h("td.tight", h("code.bad", code)),
    h("td", h("bdi", host || "local files")),
    h("td.number", h("a", { href: href("feeds", { status: "failing", code, host }) }, counted(feeds, "feed"))),
    h("td.detail", feedLink(example), prose(failure?.message), pause(host_paused_until), failure?.hint && h("div.soft", "Hint: ", prose(failure.hint))),
  );
}

function pause(until) {
  return until && h("div", `This host is paused until ${clock(until)}.`);
}

function lateRow({ host, feeds, example, host_paused_until }) {
  const hint = "Hint: its server may hang, so that a few downloads keep the rest waiting. Ask its owner, or lower `timeout`.";
  return h(
    "tr",
    { "data-key": host },
    h("td", h("bdi", host || "local files")),
    h("td.number", h("a", { href: href("feeds", { status: "late", search: host || null }) }, counted(feeds, "feed"))),
    h("td.detail", feedLink(example), pause(host_paused_until) ?? h("div.soft", prose(hint))),
  );
}
