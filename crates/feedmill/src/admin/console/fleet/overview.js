// The overview: what needs attention, how much is done, and where the time goes.

import { mayAdminister } from "../base/access.js";
import { get } from "../base/api.js";
import { STAGES, bar, columns, describeTimes, legend, stageTimes, total } from "../base/charts.js";
import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { card, empty, feedItem, feedLink, notice, table } from "../base/parts.js";

const { age, count, counted, duration, short, span } = format;

const ATTENTION_SHOWN = 6;
const SCANS_SHOWN = 14;
/** Of ten seconds each. */
const RATE_PERIODS = 30;

const ADVICE = {
  download: "Most time goes to the feeds’ servers and the network.",
  wait: "Most time goes to waiting for a core or for memory. More of either would help.",
  process: "Most time goes to reading and comparing.",
  commit: "Most time goes to the database.",
};

export function overview() {
  return { title: "Overview", section: "#/", load, render };
}

async function load() {
  const status = await get("status");
  const conditions = ["held", "failing", "late", "stale"].filter((condition) => status.totals[condition] > 0);
  const limit = Math.floor(ATTENTION_SHOWN / conditions.length);
  const pages = await Promise.all(conditions.map((status) => get("feeds", { status, limit })));
  const byId = new Map(pages.flatMap((page) => page.feeds).map((feed) => [feed.id, feed]));
  return { ...status, troubled: [...byId.values()], hasMore: pages.some((page) => page.next) };
}

function render(status) {
  const facts = [
    counted(status.totals.feeds, "feed"),
    status.totals.paused > 0 && `${count(status.totals.paused)} paused`,
    `delivering to ${status.sink === "redis" ? "Redis" : "standard output"}`,
  ];
  return [
    h("div.heading", h("div", h("h1", "Overview"), h("p.soft", facts.filter(Boolean).join(" · ")))),
    h("div.stack", alarms(status)),
    h("div.tiles", tiles(status)),
    longDownloads(status.scans.long_downloads),
    h("div.split", throughput(status), whereTimeGoes(status)),
    h("div.split", timeline(status.activity), h("div.stack.side", attention(status), queues(status), daemon(status))),
  ];
}

function alarms({ outbox, scans, totals, reload_failure }) {
  const stalled = { message: "Work is waiting and makes no progress.", hint: "see the daemon’s log" };
  const full = { message: "The outbox is above max_outbox.", hint: "check Redis and the app’s workers" };
  const damaged = { message: `Unreadable rows: ${count(totals.quarantined)}.`, hint: "run feedmill quarantine" };
  return [
    scans.stalled && notice("bad", "The scheduler has stalled", scans.failure ?? stalled),
    !scans.stalled && scans.failure && notice("bad", "The database is failing", scans.failure),
    outbox.stalled && notice("bad", "Delivery has stalled", outbox.failure ?? stalled),
    !outbox.stalled && outbox.failure && notice("bad", "Messages are waiting in the outbox", outbox.failure),
    totals.quarantined > 0 && notice("bad", "Damaged rows were set aside", damaged),
    outbox.full && notice("bad", "Feeds with waiting messages are not scanned", full),
    reload_failure && notice("warn", "The last reload was refused, so the old config stays", reload_failure),
  ];
}

function tiles({ totals, freshness: { fresh, scheduled, late_since }, outbox }) {
  const tile = (label, value, note, { href, tone } = {}) =>
    h(href ? "a.tile" : "div.tile", { href, "data-tone": tone }, h("span", label), h("strong", value), note);
  const small = (text) => h("small", text);
  const condition = (label, tone, note, calm) => {
    const [status, number] = [label.toLowerCase(), totals[label.toLowerCase()]];
    const options = { href: `#/feeds?status=${status}`, tone: number > 0 && tone };
    return tile(label, count(number), small(number > 0 ? note : calm), options);
  };
  // Rounded down, so that 100% means every feed.
  const share = scheduled ? `${Math.floor((1000 * fresh) / scheduled) / 10}%` : "–";
  const onTarget = `${count(fresh)} of ${count(scheduled)} on target`;
  const singles = totals.held_records > 0 && `and ${counted(totals.held_records, "single record")}`;
  const toReview = singles || (totals.held > 0 ? "with changes to review" : "nothing to review");
  const waiting = outbox.oldest ? `oldest waits ${span(age(outbox.oldest))}` : "all is delivered";
  return [
    tile("Fresh", share, [small(onTarget), bar([["ok", fresh]], scheduled, onTarget)]),
    condition("Failing", "bad", "last scan failed", "no errors"),
    condition("Late", "warn", late_since ? `by up to ${span(age(late_since))}` : "overdue", "none overdue"),
    tile("Held", count(totals.held), small(toReview), { href: "#/held", tone: totals.held + totals.held_records > 0 && "warn" }),
    condition("Stale", "warn", "not changing any more", "none standing still"),
    tile("Outbox", count(outbox.messages), small(waiting), { tone: outbox.failure && "bad" }),
  ];
}

function sum(periods, pick) {
  return periods.reduce((sum, period) => sum + pick(period), 0);
}

function throughput({ activity: { periods }, started_at, scans }) {
  const recent = periods.slice(-RATE_PERIODS);
  const seconds = Math.max(1, Math.min(age(recent[0].at), age(started_at)) / 1000);
  const rate = (pick) => sum(recent, pick) / seconds;
  const figure = (value, unit) => h("div", h("strong", value), h("span.soft", unit));
  const column = ({ at, scans, failed, stats }) => ({
    at,
    parts: [["good", scans - failed], ["failed", failed]],
    title: `${counted(scans, "scan")}, ${count(failed)} failed, ${counted(format.changeCount(stats), "change")}`,
  });
  return card(
    "Throughput",
    ["scans per 10 s", legend(["good", "failed"])],
    h(
      "div.figures",
      figure(short(60 * rate((period) => period.scans)), "scans/min"),
      figure(short(60 * rate((period) => format.changeCount(period.stats))), "changes/min"),
      figure(format.bytes(rate((period) => period.stats.bytes)), "per second"),
      figure(short(scans.running), "running"),
      figure(short(scans.waiting), "queued"),
    ),
    columns("Scans per ten seconds", periods.map(column), short),
  );
}

function whereTimeGoes({ activity }) {
  const periods = activity.periods.slice(-RATE_PERIODS);
  const scans = sum(periods, (period) => period.scans);
  if (!scans) return card("Where the time goes", null, empty("No scan in the last five minutes."));
  const mean = (stage) => sum(periods, (period) => period.stats[`${stage}_ms`] ?? period.commit_ms) / scans;
  const parts = [...STAGES, "commit"].map((stage) => [stage, mean(stage)]);
  const [slowest] = parts.reduce((most, part) => (part[1] > most[1] ? part : most));
  const all = total(parts) || 1;
  const row = ([stage, ms]) =>
    h("li", legend([stage]), h("span", duration(ms)), h("span.soft", `${count((100 * ms) / all)}%`));
  return card(
    "Where the time goes",
    "per scan, last 5 min",
    bar(parts, all, describeTimes(parts)),
    h("ul.shares", parts.map(row)),
    h("p.soft", `${ADVICE[slowest]} Scans start ${duration(mean("late"))} after they are due.`),
  );
}

function timeline(activity) {
  const scans = activity.scans.slice(0, SCANS_SHOWN).sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
  const top = Math.max(1, ...scans.map((scan) => total(stageTimes(scan.stats))));
  const row = (scan) => {
    const parts = stageTimes(scan.stats);
    return h(
      "tr",
      { "data-key": `${scan.at} ${scan.feed}` },
      h("td.soft", format.clock(scan.at)),
      h("td", feedLink(scan.feed)),
      h("td", format.result(scan)),
      h("td", bar(parts, top, describeTimes(parts))),
      h("td.number", duration(total(parts))),
    );
  };
  const rows = table("dense.moving", ["Started", "Feed", "Result", "Stages", ">Took"], scans.map(row));
  return card("Recent scans", legend(STAGES), scans.length ? rows : empty("This daemon has not scanned yet."));
}

function attention({ troubled, hasMore, totals }) {
  const calm = totals.feeds
    ? "No feed is failing, held, late or stale."
    : ["There are no feeds yet. ", mayAdminister() && [h("a", { href: "#/add" }, "Add a feed"), ", or list them in the config file."]];
  return card(
    "Needs attention",
    hasMore && h("a", { href: "#/feeds?status=attention" }, "See all"),
    h("ul.attention.moving", troubled.map(feedItem)),
    !troubled.length && empty(calm),
  );
}

function longDownloads(downloads) {
  if (!downloads.length) return null;
  const row = ({ feed, since, bytes }) =>
    h("tr", { "data-key": feed }, h("td.wide", feedLink(feed)), h("td.number", span(age(since))), h("td.number", format.bytes(bytes)));
  return card("Long downloads", "on this node", table("records", ["Feed", ">Running for", ">Received"], downloads.map(row)));
}

function queues({ sink, outbox }) {
  const item = ({ name, messages, oldest }) =>
    h("div", h("dt", h("bdi", name)), h("dd", messages ? `${counted(messages, "message")}, for ${span(age(oldest))}` : "none"));
  return sink === "redis" && card("Backlog", "waiting for each queue", h("dl.daemon", outbox.queues.map(item)));
}

function daemon({ version, started_at, database, memory }) {
  const fact = (name, value) => h("div", h("dt.soft", name), h("dd", { title: value }, value));
  const facts = [
    fact("Running for", span(age(started_at))),
    memory.resident_bytes && fact("Memory", format.bytes(memory.resident_bytes)),
    fact("Database", database),
  ];
  return card("This daemon", `version ${version}`, h("dl.daemon", facts));
}
