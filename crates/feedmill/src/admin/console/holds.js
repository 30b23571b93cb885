// What the guards hold back of a feed, and deciding about it.

import { mayOperate } from "./access.js";
import { now } from "./api.js";
import { heldTable, oldToNew } from "./changes.js";
import { confirm } from "./dialogs.js";
import { h } from "./dom.js";
import { ago, count, counted, share } from "./format.js";
import { button, pager, table } from "./parts.js";
import { clipped, recordLink, recordTable } from "./records.js";

export function holdsChanges({ hold, scan_hold, record_hold }) {
  return Boolean(hold || scan_hold || record_hold);
}

/** One command decides about all that is held, so it shares a card. */
export function holdCard(page, feed, held) {
  const { hold, scan_hold: scan, record_hold: ofRecords } = feed;
  const version = Math.min(feed.version, held.version);
  const records = ofRecords && counted(ofRecords.keys, "record");
  const [removals, named] = [hold && counted(hold.keys, "removal"), () => h("bdi", feed.id)];
  const subject = [scan && "the scan", removals, records].filter(Boolean).join(" and ");
  const isFree = !page.busy.has("approve") && !page.busy.has("reject");

  /** It names the version on show, so whatever is held later stays held. */
  async function decide(op, label, consequence, report) {
    if (await confirm([`${label} ${subject} of `, named(), "?"], consequence, label)) {
      await page.command(op, { version }, report);
    }
  }

  const approve = () =>
    decide(
      "approve",
      "Approve",
      [
        (scan || records) && "The app will get the held changes as they are shown here. ",
        hold && "The app will be told that these records are gone. Any that leave later are not part of this.",
      ],
      (after) => {
        if (after.scan_hold?.approved) return ["The approval is stored, but ", named(), " stays held until a download succeeds."];
        return holdsChanges(after) ? [named(), " is still held. See what is held now."] : ["Approved. ", named(), " is no longer held."];
      },
    );
  const reject = () =>
    decide(
      "reject",
      "Reject",
      "Nothing is sent, and time no longer releases it. The hold lasts until the feed recovers or you approve it.",
      ({ hold, scan_hold, record_hold }) => {
        if (!hold && !scan_hold && !record_hold) return [named(), " is no longer held."];
        const isTimed = hold?.release_at || record_hold?.release_at || (scan_hold && !scan_hold.rejected);
        return isTimed ? ["More of ", named(), " is held than you rejected."] : ["Rejected. ", named(), " stays held."];
      },
    );

  return h(
    "section.card.hold",
    { "data-key": "hold" },
    h(
      "header",
      h(
        "div",
        h("h2", [scan && "Scan", removals, records].filter(Boolean).join(" and "), " held"),
        scan && h("p", "The export began to look wrong ", ago(scan.since), ", and the app has none of it. ", scanRelease(feed)),
        hold && h("p", "Records began to leave ", ago(hold.since), ", and the app has not been told. ", release(feed, hold)),
        records && h("p", "Records began to look wrong ", ago(ofRecords.since), ", and the app has the rest. ", release(feed, ofRecords)),
      ),
      mayOperate() &&
        h(
          "div.actions",
          button("button", page.busy.has("reject") ? "Rejecting…" : "Reject", isFree && reject),
          button("button.primary", page.busy.has("approve") ? "Approving…" : `Approve ${subject}`, isFree && approve),
        ),
    ),
    scan?.findings.map((finding) => findingPart(feed.id, finding)),
    scan && h("h3", "The held changes"),
    scan || records ? heldTable(held.changes, feed.id) : recordTable(held.changes, feed.id),
    pager(page, held),
  );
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

function findingPart(id, finding) {
  const row = ({ key, previous, value }) =>
    h("tr", { "data-key": key }, h("td.key", recordLink(id, key)), h("td", oldToNew(previous, value)));
  return [h("h3", describeFinding(finding)), table("records", ["Key", "Old → new"], finding.samples.map(row))];
}
