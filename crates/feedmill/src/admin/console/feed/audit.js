// A feed's audit log: who changed or decided what.

import { get } from "../base/api.js";
import { h } from "../base/dom.js";
import { clock } from "../base/format.js";
import { paging } from "../base/navigation.js";
import { card, empty, paged, table } from "../base/parts.js";
import { oldToNew } from "../records/changes.js";
import { field } from "../records/difference.js";

const PAGE = 25;
const WAYS = { api: "the console or the API", redis: "Redis", cli: "the command line", import: "an import", reload: "the config file" };
const DEEDS = {
  put: "Set all settings",
  patch: "Changed settings",
  remove: "Removed the feed",
  pause: "Paused",
  resume: "Resumed",
  approve: "Approved",
  reject: "Rejected",
  override: "Corrected a record",
  resync: "Sent everything again",
  upload: "Uploaded a file",
  unlist: "Took it out of the config file",
  add_token: "Made a token",
  remove_token: "Removed a token",
};

export function auditTab(page) {
  async function load() {
    const { after } = paging();
    return { ...(await get("audit", { feed: page.id, after, limit: PAGE })), after };
  }

  function render(_, found) {
    const rows = table("records", ["When", "Who", "What", "Old → new"], found.entries.map(row));
    return card("Audit log", "kept for a year", paged(page, found, found.entries.length ? rows : empty("Nothing is recorded.")));
  }

  return { load, render };
}

function row({ at, actor, via, op, before, after }) {
  const line = (name) =>
    h("div", h("span.soft", name), " ", oldToNew(field(before ?? {}, name), field(after ?? {}, name)));
  return h(
    "tr",
    h("td.tight", h("time", { datetime: at }, clock(at))),
    h("td", h("bdi", actor ?? "The app"), h("span.soft", ` by ${WAYS[via] ?? via}`)),
    h("td", op === "put" && !before ? "Added the feed" : (DEEDS[op] ?? op)),
    h("td.wide", Object.keys({ ...before, ...after }).map(line)),
  );
}
