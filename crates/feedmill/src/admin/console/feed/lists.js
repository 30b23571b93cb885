// The tabs that list a feed's records and its changes.

import { get } from "../base/api.js";
import { h } from "../base/dom.js";
import { counted } from "../base/format.js";
import { address, feedHref, go, paging } from "../base/navigation.js";
import { card, empty, paged } from "../base/parts.js";
import { gatherer, searchForm } from "../base/searching.js";
import { changeTable } from "../records/changes.js";
import { overrideTable } from "../records/corrections.js";
import { recordLink, recordTable } from "../records/records.js";

const PAGE = 25;
const OVERRIDES_SHOWN = 100;

/** A whole key leads straight to its record. */
export function recordSearch({ id, path, signal }, typed) {
  return searchForm("Find a record", typed, async (search) => {
    const exact = search && (await get(`${path}/records`, { key: search }).catch(() => null));
    if (!signal.aborted) go(feedHref(id, exact?.records.length ? { key: search } : { tab: "records", search }));
  });
}

export function recordsTab(page) {
  const { search } = address().query;
  const [form, gather] = [recordSearch(page, search ?? ""), gatherer(page, `${page.path}/records`, "records", PAGE)];
  let known = false;

  /** A search finds only what the app has, so a key that it lacks is looked up by itself. */
  async function isKnownKey(feed) {
    const [origins, past, held] = await Promise.all([
      page.list("origins", feed, { key: search }),
      page.list("changes", feed, { key: search, limit: 1, partial: true }),
      page.list("held", feed, { key: search, partial: true }),
    ]);
    return Boolean(origins.absent || origins.problems.length || past.changes.length || held.changes.length);
  }

  async function load(feed) {
    const { after } = paging();
    const [found, { overrides }] = await Promise.all([
      search ? gather({ search, after }, feed.version) : page.list("records", feed, { after, limit: PAGE }),
      search ? { overrides: [] } : get(`${page.path}/overrides`, { limit: OVERRIDES_SHOWN }),
    ]);
    // The results do not wait for it.
    if (search) isKnownKey(feed).then((is) => (known = is), () => {}).then(page.redraw);
    return { found, overrides };
  }

  function render(feed, { found, overrides }) {
    const { records, isSearching, after } = found;
    const isListed = records.some((record) => record.key === search);
    return [
      form(),
      known && !isListed && h("p", "The app has no record with the key ", recordLink(page.id, search), ". Its page says why."),
      card(
        "Records",
        isSearching ? "searching…" : `${counted(feed.records, "record")} at the last scan`,
        paged(page, isSearching ? { after } : found, records.length > 0 && recordTable(records, page.id)),
        !records.length && !isSearching && empty(search ? "No title, barcode or key has this text." : "There is no record here."),
      ),
      overrides.length > 0 &&
        card("Corrections", overrides.length === OVERRIDES_SHOWN && `the first ${OVERRIDES_SHOWN}`, overrideTable(overrides, page.id)),
    ];
  }

  return { load, render };
}

export function changesTab(page) {
  return {
    load: (feed) => page.list("changes", feed, { after: paging().after, limit: PAGE }),
    render: (_, found) =>
      card("Changes", "newest first", paged(page, found, found.changes.length ? changeTable(found.changes, page.id) : empty("No change is retained."))),
  };
}
