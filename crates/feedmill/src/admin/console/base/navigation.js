// The address and the browser's history. All that selects what a view shows is in the address, so that it can be
// shared, reloaded and come back to.

const MAX_PLACES = 200;

let entry;

history.scrollRestoration = "manual";

export function href(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return `#/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

export function feedHref(id, query) {
  return href(`feeds/${encodeURIComponent(id)}`, query);
}

export function address() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { path, query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Unlike a link, it shows the view before it returns. */
export function go(hash, { replace } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", hash);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Changes the address's query without leaving the view. A null removes a parameter. */
export function setQuery(changes, trail = []) {
  const { path, query } = address();
  history.replaceState({ ...history.state, trail }, "", href(path, { ...query, ...changes }));
}

/** The position in a view's paged list. The address has the page's cursor, and the history the ones before it. */
export function paging() {
  const [{ after }, trail] = [address().query, history.state?.trail ?? []];
  return {
    after,
    /** It is not known for an address that came from elsewhere. */
    number: after == null ? 1 : trail[0] === null ? trail.length + 1 : null,
    forward: (cursor) => cursor !== after && setQuery({ after: cursor }, [...trail, after ?? null]),
    back: () => setQuery({ after: trail.at(-1) }, trail.slice(0, -1)),
  };
}

function places() {
  return JSON.parse(sessionStorage.getItem("places")) ?? {};
}

/** Notes the scroll position and the focused link of the history entry that is being left. */
export function leavePlace() {
  const place = { top: scrollY, link: document.activeElement.closest("main a")?.getAttribute("href") };
  const kept = Object.entries({ ...places(), [entry]: place }).slice(-MAX_PLACES);
  sessionStorage.setItem("places", JSON.stringify(Object.fromEntries(kept)));
}

/** Returns what was noted when the current history entry was last left, if it ever was. */
export function enterPlace() {
  entry = history.state?.entry ?? `e${Math.random()}`;
  history.replaceState({ ...history.state, entry }, "");
  return places()[entry];
}

/** Loads the page that the address names, or the first if its list has become too short for that. */
export async function existingPage(load, isEmpty) {
  const found = await load(paging().after);
  if (paging().after == null || paging().after !== found.after || !isEmpty(found)) return found;
  setQuery({ after: null });
  return load(undefined);
}
