// What the guards hold back of a feed, and deciding about it.

import { mayOperate } from "../base/access.js";
import { get, now, send, sleep } from "../base/api.js";
import { confirm, toast, toastFailure } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { ago, changeCount, count, counted, share } from "../base/format.js";
import { address, existingPage } from "../base/navigation.js";
import { button, empty, paged } from "../base/parts.js";
import { addressSearch, gatherer } from "../base/searching.js";
import { heldTable } from "../records/changes.js";
import { clipped } from "../records/records.js";
import { CONSEQUENCES, LABELS, heldSelection } from "./decisions.js";

const PAGE = 20;
const FIELDS_NAMED = 8;
/** A decision needs no download, so it rarely takes longer. */
const DECISION_MS = 30_000;

export function holdsChanges({ hold, scan_hold, record_hold }) {
  return Boolean(hold || scan_hold || record_hold);
}

/** Such as "1 addition, 20 updates (price in 12, title in 20) and 9 removals". */
export function describeTotals({ added, updated, removed, fields }) {
  const named = Object.entries(fields).sort((a, b) => b[1] - a[1]).slice(0, FIELDS_NAMED);
  const ofField = ([name, number], index) => [index > 0 && ", ", clipped(name), ` in ${count(number)}`];
  const parts = [
    added > 0 && counted(added, "addition"),
    updated > 0 && [counted(updated, "update"), " (", named.map(ofField), Object.keys(fields).length > FIELDS_NAMED && ", and more", ")"],
    removed > 0 && counted(removed, "removal"),
  ].filter(Boolean);
  return parts.map((part, index) => [index > 0 && (index < parts.length - 1 ? ", " : " and "), part]);
}

/** The card with all that a feed holds. */
export function review(page) {
  const { id, path } = page;
  const [gather, selected] = [gatherer(page, `${path}/held`, "changes", PAGE), heldSelection(page)];
  const named = () => h("bdi", id);
  const search = addressSearch(page, "Find a held change");
  let doing = null;

  function load(feed) {
    const stamp = JSON.stringify([feed.version, feed.hold, feed.scan_hold, feed.record_hold, feed.pending]);
    const read = (after) => gather({ search: address().query.search, after }, stamp);
    return existingPage(read, (found) => !found.changes.length && !found.isSearching);
  }

  async function standing(version) {
    const feed = await get(path);
    return { feed, ...(await get(`${path}/held`, { limit: 1, version })) };
  }

  /** A scan that was already waiting, as one for a paused host may, is not waited for. */
  async function outcome(before) {
    for (let waited = 0, wait = 100; waited < DECISION_MS && !page.signal.aborted; waited += wait, wait = Math.min(2 * wait, 1000)) {
      const after = await standing();
      const isOvertaken = after.feed.host_paused_until && after.feed.pending <= before.feed.pending;
      if (after.feed.pending === 0 || isOvertaken) return after;
      await sleep(wait);
    }
    return null;
  }

  /** It compares what was held just before and after, since the shop may have changed its file since the page was drawn. */
  function report(op, { keys }, before, after) {
    if (!after) return ["The decision about ", named(), " is stored, and waits for its turn."];
    if (after.feed.scan_hold?.approved) return ["The approval is stored, but ", named(), " stays held until a download succeeds."];
    if (!holdsChanges(before.feed)) return ["Nothing was sent: ", named(), " was no longer held."];
    const [left, fewer] = [changeCount(after.totals), changeCount(before.totals) - changeCount(after.totals)];
    const rest = left ? [named(), ` still holds ${count(left)}.`] : [named(), " is no longer held."];
    // A scan that was under way may have come first, and one that follows spoils a count by difference.
    const wasBusy = before.feed.scanning || (before.feed.pending > 0 && !before.feed.host_paused_until);
    if (wasBusy || (keys && before.feed.good_at !== after.feed.good_at)) return ["The feed was scanned meanwhile. ", rest];
    if (op === "reject") return [`Rejected ${counted(keys ? after.totals.rejected - before.totals.rejected + fewer : before.covered, "change")}. `, rest];
    const gone = keys ? fewer : before.covered;
    return [gone ? `Sent ${counted(gone, "change")}. ` : "Nothing was sent, since those changes are no longer held as you saw them. ", rest];
  }

  /** It names the version on show, so whatever is held later stays held. */
  async function decide(op, subject, covered, body) {
    if (!(await confirm([`${LABELS[op]} ${subject} of `, named(), "?"], [covered, CONSEQUENCES[op]], LABELS[op]))) return false;
    doing = op;
    page.redraw();
    try {
      const before = await standing(body.version);
      await send("POST", `${path}/${op}`, body);
      const after = await outcome(before);
      doing = null;
      await page.refresh();
      toast(report(op, body, before, after));
      return true;
    } catch (failure) {
      doing = null;
      toastFailure(failure);
      return false;
    }
  }

  function render(feed, held) {
    const { hold, scan_hold: scan, record_hold: ofRecords } = feed;
    const { totals, isSearching } = held;
    const version = Math.min(feed.version, held.version);
    const [removals, records] = [hold && counted(hold.keys, "removal"), ofRecords && counted(ofRecords.keys, "record")];
    const subject = [scan && "the scan", removals, records].filter(Boolean).join(" and ");
    const all = (op) => !doing && (() => decide(op, subject, changeCount(totals) > 0 && ["That is ", describeTotals(totals), ". "], { version }));
    const some = (op, [{ version, keys }], number) => decide(op, counted(number, "change"), null, { version, keys });
    const items = held.changes.map((change) => ({ feed: id, version, change }));
    const cause = scan?.follows_settings ? "A change of settings made the scan look wrong " : "The export began to look wrong ";
    return h(
      "section.card.hold",
      { "data-key": "hold" },
      h(
        "header",
        h(
          "div",
          h("h2", [scan && "Scan", removals, records].filter(Boolean).join(" and "), " held"),
          scan && h("p", cause, ago(scan.since), ", and the app has none of it. ", scanRelease(feed)),
          hold && h("p", "Records began to leave ", ago(hold.since), ", and the app has not been told. ", release(feed, hold)),
          records && h("p", "Records began to look wrong ", ago(ofRecords.since), ", and the app has the rest. ", release(feed, ofRecords)),
        ),
        mayOperate() &&
          h(
            "div.actions",
            button("button", doing === "reject" ? "Rejecting…" : "Reject", all("reject")),
            button("button.primary", doing === "approve" ? "Approving…" : `Approve ${subject}`, all("approve")),
          ),
      ),
      changeCount(totals) > 0 && h("p.effect", "Held: ", describeTotals(totals), ".", totals.rejected > 0 && ` ${count(totals.rejected)} rejected.`),
      scan?.findings.map((finding) => h("p", describeFinding(finding), ".")),
      search(),
      selected.bar(items, !doing, some),
      paged(page, isSearching ? { after: held.after } : held, items.length > 0 && heldTable(items, { checkbox: selected.checkbox() })),
      (isSearching || !items.length) && empty(isSearching ? "Searching…" : "No held change matches."),
    );
  }

  return { load, render };
}

function scanRelease(feed) {
  const { approved, rejected } = feed.scan_hold;
  if (approved) return "It is approved, and waits for a good download.";
  return [rejected && "It was rejected. ", release(feed, feed.scan_hold)];
}

/** Only a good scan releases a hold, so a time is named only if one is coming. */
function release({ paused, due_at, failure }, { release_at }) {
  if (!release_at) return "Unless the feed recovers, only approving ends the hold.";
  if (!due_at) return `Time releases nothing while the feed ${paused ? "is paused" : "has no scan scheduled"}.`;
  if (failure) return "Time releases nothing while the feed is failing.";
  const isDue = Date.parse(release_at) <= Math.max(now(), Date.parse(due_at));
  return ["Unless the feed recovers, its release starts ", isDue ? "with the next scan" : ago(release_at), "."];
}

export function describeFinding({ on, field, factor, to, over, count: found, records }) {
  const name = () => h("code", h("bdi", field));
  const what = {
    lost: () => ["lost their ", name()],
    jump: () => ["moved their ", name(), ` by a factor of ${Number(factor.rawJSON ?? factor)} or more`],
    change: () => ["changed their ", name(), to != null && [" to ", clipped(to)]],
    mapping: () => ["would get another ", name(), ", which now comes from another field"],
    replaced: () => "were replaced under new keys",
    shrink: () => `would be gone within ${over}`,
  }[on];
  return [`${count(found)} of ${counted(records, "record")} (${share(found, records)}) `, what?.() ?? on];
}
