// One feed: its state, its history, its changes, and what can be done to it.

import { command, get } from "./api.js";
import { STAGES, columns, describeTimes, legend, stageTimes, steps } from "./charts.js";
import { badge, button, card, confirm, empty, h, notice, pager, table, toast } from "./dom.js";
import { ago, bytes, count, counted, duration, result, short } from "./format.js";
import { changeTable, recordTable } from "./records.js";

const HELD_PAGE = 10;
const CHANGES_PAGE = 15;
const ORIGINS = { config: "the config file", command: "a command", unlisted: "not listed" };

export function feed(id, refresh) {
  const path = `feeds/${encodeURIComponent(id)}`;
  const [heldCursors, changeCursors] = [[], []];
  const kept = {};

  /** Reading a big snapshot is costly, so a list is read again only once the feed has moved on. */
  async function list(route, { version, hold }, query) {
    const stamp = JSON.stringify([version, hold?.keys, query]);
    if (kept[route]?.stamp !== stamp) kept[route] = { stamp, page: await get(`${path}/${route}`, query) };
    return kept[route].page;
  }

  async function load() {
    const feed = await get(path);
    if (!feed.hold) heldCursors.length = 0;
    const [{ scans }, changes, held] = await Promise.all([
      get(`${path}/history`),
      list("changes", feed, { after: changeCursors.at(-1), limit: CHANGES_PAGE }),
      feed.hold && list("records", feed, { held: true, after: heldCursors.at(-1), limit: HELD_PAGE }),
    ]);
    return { feed, scans: scans.reverse(), changes, held };
  }

  async function send(fields, done) {
    const failure = await command({ ...fields, feed: id }).then(() => null, (failure) => failure);
    toast(failure ? `That did not work: ${failure.message}` : done);
    refresh();
  }

  /** It names the version on show, so removals that are held later stay held. */
  async function approve({ hold, version }) {
    const removals = counted(hold.keys, "removal");
    const text = `The app will be told that these records are gone. Any that leave later are not part of this.`;
    if (await confirm(`Approve ${removals}?`, text, "Approve")) {
      await send({ op: "approve", version }, `Approved ${removals}.`);
    }
  }

  function heldRemovals(feed, { records, next }) {
    const { keys, since, release_at } = feed.hold;
    const release = release_at ? ["Unless they return, removals start ", ago(release_at), "."] : "Only approving sends them.";
    return h(
      "section.card.hold",
      h(
        "header",
        h(
          "div",
          h("h2", `${counted(keys, "removal")} held`),
          h("p.soft", "Records began to leave ", ago(since), ", and the app has not been told. ", release),
        ),
        button("button.primary", `Approve ${counted(keys, "removal")}`, () => approve(feed)),
      ),
      recordTable(records),
      pager(heldCursors, next, refresh),
    );
  }

  function render({ feed, scans, changes, held }) {
    const [op, label, done] = feed.paused ? ["resume", "Resume", "Resumed."] : ["pause", "Pause", "Paused."];
    return [
      h(
        "div.heading",
        h(
          "div",
          h("div.title", h("h1", h("bdi", id)), badge(feed.status), feed.scanning && badge("scanning")),
          h("p.soft", h("bdi", feed.url), feed.moved_to && [" → moved to ", h("bdi", feed.moved_to)]),
        ),
        h(
          "div.actions",
          button("button", label, () => send({ op }, done)),
          button("button", "Scan now", () => send({ op: "scan" }, "A scan is on its way.")),
        ),
      ),
      h(
        "div.stack",
        feed.failure && notice("bad", ["Started failing ", ago(feed.failing_since)], feed.failure),
        held && heldRemovals(feed, held),
      ),
      facts(feed),
      h("div.split.even", recordCounts(feed, scans), timings(scans)),
      h("div.stack", !feed.failure && lastError(scans), problems(feed.problems)),
      card(
        "Recent changes",
        null,
        changes.changes.length ? changeTable(changes.changes) : empty("No change is retained."),
        pager(changeCursors, changes.next, refresh),
      ),
    ];
  }

  return { title: id, load, render };
}

function facts(feed) {
  const fact = (name, value) => h("div", h("dt", name), h("dd", value));
  const { identity, last } = feed;
  return h(
    "dl.card.facts",
    fact("Records", count(feed.records)),
    fact("Last good scan", ago(feed.good_at)),
    fact("Last change", ago(feed.changed_at)),
    fact("Next scan", ago(feed.due_at)),
    fact("Target", feed.every === "never" ? "on request" : `every ${feed.relaxed ?? feed.every}`),
    fact("Last result", last ? result(last) : "–"),
    fact("Key", identity ? h("bdi", identity.key.join(" | ") || "guid") : "–"),
    fact("Mode", identity?.mode ?? "–"),
    fact("Listed by", ORIGINS[feed.origin]),
  );
}

function recordCounts({ last }, scans) {
  // The history leaves out routine 304s, so the last scan is what carries the line up to now.
  const good = [...scans, last].filter((scan) => scan && scan.outcome !== "failed");
  if (!good.length) return card("Records", null, empty("No scan has succeeded yet."));
  const points = good.map(({ at, stats }) => ({ at, value: stats.records }));
  const size = good.findLast((scan) => scan.stats.bytes > 0)?.stats.bytes;
  return card("Records", size ? `${bytes(size)} download` : null, steps("Records over time", points, short));
}

function timings(scans) {
  if (!scans.length) return card("Scan times", null, empty("There is no scan yet."));
  const column = ({ at, stats, failure }) => {
    const parts = failure ? [["failed", stats.download_ms + stats.wait_ms + stats.process_ms]] : stageTimes(stats);
    return { at, parts, title: describeTimes(parts) + (failure ? ` (${failure.code})` : "") };
  };
  const names = scans.some((scan) => scan.failure) ? [...STAGES, "failed"] : STAGES;
  return card("Scan times", legend(names), columns("Time of each scan", scans.map(column), duration));
}

function lastError(scans) {
  const scan = scans.findLast((scan) => scan.failure);
  return scan && notice("past", ["Last error, ", ago(scan.at)], scan.failure);
}

function problems({ counts, samples }) {
  if (!samples.length) return null;
  const row = ({ code, line, key, message, field, value, hint }) =>
    h(
      "tr",
      h("td.tight", h("code", code)),
      h("td.number", line ? count(line) : "–"),
      h("td.key", h("bdi", key ?? "–")),
      h("td", h("bdi", value ? `${message} (${field}: ${value})` : message), hint && h("div", h("bdi", `Hint: ${hint}`))),
    );
  const totals = Object.entries(counts).map(([code, number]) => `${count(number)} ${code}`).join(" · ");
  const rows = table("records", ["Problem", ">Line", "Key", "Detail"], samples.map(row));
  return card("Rejected and repaired records", totals, rows);
}
