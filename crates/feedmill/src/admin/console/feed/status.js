// A feed's first tab: what is wrong with it, its facts, and how it has been doing.

import { mayAdminister, mayUpload } from "../base/access.js";
import { feedPath, get } from "../base/api.js";
import { STAGES, columns, describeTimes, legend, stageTimes, steps } from "../base/charts.js";
import { h } from "../base/dom.js";
import { ago, bytes, count, duration, lastResult, short } from "../base/format.js";
import { feedHref, href } from "../base/navigation.js";
import { card, empty, feedItem, notice } from "../base/parts.js";
import { holdsChanges, review } from "../holds/review.js";
import { changeTable } from "../records/changes.js";
import { fixButtons, tryInSettings } from "../records/fixes.js";
import { problemCard } from "../records/problems.js";
import { uploader } from "./upload.js";

const CHANGES_SHOWN = 8;
const ORIGINS = { config: "the config file", command: "a command", unlisted: "not listed" };

export function statusTab(page) {
  const { id, path, list } = page;
  const [holds, uploadCard] = [review(page), uploader(page)];

  async function load(feed) {
    const [{ scans }, recent, held, supplements] = await Promise.all([
      get(`${path}/history`),
      list("changes", feed, { limit: CHANGES_SHOWN }),
      holdsChanges(feed) && holds.load(feed),
      Promise.all(feed.supplements.map((id) => get(feedPath(id)).catch(() => null))),
    ]);
    return { scans: scans.reverse(), recent, held, supplements: supplements.filter(Boolean) };
  }

  function render(feed, { scans, recent, held, supplements }) {
    const apply = tryInSettings(feed);
    const failing = feed.failing_since ? ["Started failing ", ago(feed.failing_since)] : "Failing";
    return [
      feed.failure && notice("bad", failing, feed.failure, fixButtons(feed.failure, apply)),
      held && holds.render(feed, held),
      feed.url === "upload:" && mayUpload() && uploadCard(feed),
      feed.stale && staleness(feed),
      facts(feed),
      h("div.split.even", recordCounts(feed, scans), timings(scans)),
      !feed.failure && lastError(scans),
      problemCard(feed, { feed: id, apply }),
      supplementCard(feed, supplements),
      card(
        "Recent changes",
        recent.next && h("a", { href: feedHref(id, { tab: "changes" }) }, "See all"),
        recent.changes.length ? changeTable(recent.changes, id) : empty("No change is retained."),
      ),
    ];
  }

  return { load, render };
}

function supplementCard({ id, primary, identity }, supplements) {
  const mayAdd = mayAdminister() && !primary && identity?.key.length > 0;
  return (
    (mayAdd || supplements.length > 0) &&
    card(
      "Supplements",
      mayAdd && h("a", { href: href("add", { primary: id }) }, "Add a supplement"),
      supplements.length ? h("ul.attention", supplements.map(feedItem)) : h("p.soft", "A second file, such as one with the stock, can add to these records."),
    )
  );
}

function staleness({ changed_at }) {
  return notice("warn", ["Stale: the last change was ", ago(changed_at)], {
    message: "No record has changed for longer than stale_after, although the feed could be read.",
    hint: "ask the publisher whether its export still runs",
  });
}

function facts(feed) {
  const fact = (name, value) => h("div", h("dt", name), h("dd", value));
  const { identity } = feed;
  return h(
    "dl.card.facts",
    fact("Records", count(feed.records)),
    fact("Last good scan", ago(feed.good_at)),
    fact("Last change", ago(feed.changed_at)),
    fact("Next scan", ago(feed.due_at)),
    fact("Target", feed.every === "never" ? "on request" : `every ${feed.relaxed ?? feed.every}`),
    fact("Last result", lastResult(feed)),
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
