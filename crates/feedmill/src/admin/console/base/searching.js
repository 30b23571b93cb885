// Searching a long list, whose results are shown as they are found.

import { get } from "./api.js";
import { h } from "./dom.js";
import { address, setQuery } from "./navigation.js";
import { input } from "./parts.js";

/**
 * Returns a function that gives the first `limit` of the `items` that a route finds for a query. Its result grows
 * while it `isSearching`. It is read again only once the query or the `stamp` differs.
 */
export function gatherer(page, route, items, limit) {
  let latest;
  let shown;

  async function step(found, query) {
    const answer = await get(route, { ...query, partial: true, after: found.next, limit: limit - found[items].length });
    const all = [...found[items], ...answer[items]];
    // What was found first was seen at the oldest version.
    const version = found.version ?? answer.version;
    Object.assign(found, answer, { [items]: all, version, isSearching: answer.next !== null && all.length < limit });
  }

  async function finish(found, query) {
    while (found.isSearching && latest === found && !page.signal.aborted) await step(found, query).then(page.redraw);
  }

  return async (query, stamp) => {
    const asked = JSON.stringify(query);
    if (shown?.asked === asked && shown === latest && (shown.isSearching || shown.stamp === stamp)) return shown;
    const found = (latest = { asked, stamp, after: query.after, next: query.after, [items]: [] });
    await step(found, query);
    // A finished list stays until its successor is finished too, or it would shrink and lose its pager at each refresh.
    if (shown?.asked === asked && !shown.isSearching) await finish(found, query);
    shown = found;
    // After a failure, the next refresh starts again.
    finish(found, query).catch(() => (found.asked = null));
    return found;
  };
}

/** Returns a function that draws the form. `submit` is given what was typed, or null. */
export function searchForm(label, typed, submit) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(typed.trim() || null);
  };
  const attributes = { id: "find", type: "search", placeholder: "title, barcode or key" };
  return () =>
    h(
      "form.look-up",
      { role: "search", onsubmit },
      h("label", { for: "find" }, label),
      input(attributes, typed, (text) => (typed = text)),
      h("button", "Search"),
    );
}

/** A search form whose text is kept in the address. */
export function addressSearch(page, label) {
  return searchForm(label, address().query.search ?? "", (search) => {
    setQuery({ search, after: null });
    page.refresh();
  });
}
