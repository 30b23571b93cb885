// What is held in all feeds.

import { get, send } from "../base/api.js";
import { confirm, toast, toastFailure } from "../base/dialogs.js";
import { h, prose } from "../base/dom.js";
import { count, counted } from "../base/format.js";
import { address, existingPage } from "../base/navigation.js";
import { card, empty, feedItem, paged } from "../base/parts.js";
import { addressSearch, gatherer } from "../base/searching.js";
import { heldTable } from "../records/changes.js";
import { CONSEQUENCES, LABELS, heldSelection } from "./decisions.js";

const PAGE = 25;
const FEEDS_SHOWN = 8;

export function held(page) {
  const [gather, selected] = [gatherer(page, "held", "held", PAGE), heldSelection(page)];
  const search = addressSearch(page, "Find a held record");
  let loads = 0;

  async function load() {
    // No version covers all feeds, so a finished list is read again each time.
    const read = (after) => gather({ search: address().query.search, after }, ++loads);
    const [records, whole, { totals }] = await Promise.all([
      existingPage(read, (found) => !found.held.length && !found.isSearching),
      get("feeds", { status: "held", limit: FEEDS_SHOWN }),
      get("status"),
    ]);
    return { records, whole, totals };
  }

  async function decide(op, feeds, number) {
    const subject = `${counted(number, "change")} of ${counted(feeds.length, "feed")}`;
    if (!(await confirm(`${LABELS[op]} ${subject}?`, CONSEQUENCES[op], LABELS[op]))) return false;
    const answer = await send("POST", "selection", { op, feeds }).catch(toastFailure);
    if (!answer) return false;
    const [refusal] = Object.values(answer.refused);
    await page.refresh();
    toast(refusal ? ["Not all were taken: ", prose(refusal.message)] : `Asked to ${op} ${subject}.`);
    return true;
  }

  function wholeFeeds({ feeds, next }, totals) {
    const all = next && h("a", { href: "#/feeds?status=held" }, `See all ${count(totals.held)}`);
    return feeds.length > 0 && card("Held scans and removals", all, h("ul.attention", feeds.map(feedItem)));
  }

  function render({ records, whole, totals }) {
    const { held: items, isSearching, after } = records;
    const none = address().query.search ? "No held record matches." : "No single record is held.";
    return [
      h("div.heading", h("h1", "Held")),
      wholeFeeds(whole, totals),
      card(
        "Held records",
        `${counted(totals.held_records, "record")} in all feeds`,
        search(),
        selected.bar(items, true, decide),
        paged(page, isSearching ? { after } : records, items.length > 0 && heldTable(items, { checkbox: selected.checkbox(), namesFeed: true })),
        (isSearching || !items.length) && empty(isSearching ? "Searching…" : none),
      ),
    ];
  }

  return { title: "Held", section: "#/held", load, render };
}
