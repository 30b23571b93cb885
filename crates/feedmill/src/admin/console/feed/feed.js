// One feed: its heading, the commands that it takes, and its tabs.

import { mayOperate } from "../base/access.js";
import { feedPath, get, send, settled, sleep } from "../base/api.js";
import { toast, toastFailure } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { summary } from "../base/format.js";
import { address, feedHref } from "../base/navigation.js";
import { badge, badges, button } from "../base/parts.js";
import { editFeed } from "../settings/editor.js";
import { auditTab } from "./audit.js";
import { changesTab, recordsTab } from "./lists.js";
import { recordTab } from "./record.js";
import { statusTab } from "./status.js";
import { waitingNotices } from "./waiting.js";

const TABS = [
  [undefined, "Status", statusTab],
  ["records", "Records", recordsTab],
  ["changes", "Changes", changesTab],
  ["settings", "Settings", editFeed],
  ["audit", "Audit log", auditTab],
];
/** A button stays disabled for at least this long, so that a key that is pressed twice acts once. */
const BUSY_MS = 700;

/** A tab is `{load, render}`. Both are given the feed, and it is made from the page with `id`, `list` and `command`. */
export function feed(page, id) {
  const [path, { tab: wanted, key }] = [feedPath(id), address().query];
  const [name, , makeTab] = TABS.find(([name]) => name === (key == null ? wanted : "records")) ?? TABS[0];
  const [busy, lists] = [new Set(), new Map()];
  const tab = (key == null ? makeTab : recordTab)({ ...page, id, path, list, command, busy });

  /** Reading a big snapshot is costly, so a list is read again only once the feed has moved on. */
  async function list(route, { version, hold, records, changed_at }, query) {
    const stamp = JSON.stringify([version, hold?.keys, records, changed_at, query]);
    if (lists.get(route)?.stamp !== stamp) lists.set(route, { stamp, found: await get(`${path}/${route}`, query) });
    return { ...lists.get(route).found, after: query.after };
  }

  /** Sends a command. Once the page shows its result, `report` is given the feed and says what became of it. */
  async function command(op, body, report) {
    const [isAtOnce, least] = [op === "pause" || op === "resume", sleep(BUSY_MS)];
    busy.add(op);
    page.redraw();
    try {
      await send("POST", `${path}/${op}`, body);
      const feed = await (isAtOnce ? get(path) : settled(id, page.signal));
      await page.refresh();
      if (feed) toast(report(feed));
    } catch (failure) {
      toastFailure(failure);
    }
    await least;
    busy.delete(op);
    page.redraw();
  }

  function actions(feed) {
    const [named, isScanning] = [h("bdi", id), busy.has("scan")];
    const toggle = () =>
      command(feed.paused ? "resume" : "pause", {}, ({ paused }) => [paused ? "Paused " : "Resumed ", named, "."]);
    const scan = () => command("scan", {}, ({ last }) => ["Scanned ", named, last && [": ", summary(last), "."]]);
    return h(
      "div.actions",
      button("button", feed.paused ? "Resume" : "Pause", !busy.has("pause") && !busy.has("resume") && toggle),
      button("button", !isScanning ? "Scan now" : feed.host_paused_until ? "Waiting…" : "Scanning…", !isScanning && scan),
    );
  }

  async function load() {
    const feed = await get(path);
    return { feed, loaded: await tab.load(feed) };
  }

  function render({ feed, loaded }) {
    const link = ([tab, label]) => h("a", { href: feedHref(id, { tab }), "aria-current": tab === name && "page" }, label);
    return [
      h(
        "div.heading",
        h(
          "div",
          h("div.title", h("h1", h("bdi", id)), badges(feed), feed.scanning && badge("scanning")),
          h("p.soft", h("bdi", feed.url), feed.moved_to && [" → moved to ", h("bdi", feed.moved_to)]),
          feed.primary && h("p.soft", "A supplement of ", h("a", { href: feedHref(feed.primary) }, h("bdi", feed.primary))),
        ),
        mayOperate() && actions(feed),
      ),
      h("nav.tabs", { "aria-label": "This feed" }, TABS.map(link)),
      h("div.stack", { "data-key": "waiting" }, waitingNotices(feed)),
      h("div.stack", { "data-key": `${name} ${key == null}` }, tab.render(feed, loaded)),
    ];
  }

  return { title: key == null ? id : `${key.slice(0, 80)} · ${id}`, section: "#/feeds", frame: path, load, render };
}
