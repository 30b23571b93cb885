// Routing, refreshing and the keyboard.
//
// A view is made from a `page`, which is `{refresh, redraw, signal}`, and is `{title, section, load, render}`.
// With `isEager`, it also renders before it has data. Views with the same `frame` replace each other without clearing
// the screen.

import { identify, ownFeed, takeTokenFromAddress } from "./base/access.js";
import { now } from "./base/api.js";
import { cancelQuestion } from "./base/dialogs.js";
import { h, update } from "./base/dom.js";
import { clock } from "./base/format.js";
import { address, enterPlace, go, leavePlace } from "./base/navigation.js";
import { button, notice } from "./base/parts.js";
import { feed } from "./feed/feed.js";
import { uploadView } from "./feed/upload.js";
import { failures } from "./fleet/failures.js";
import { feeds } from "./fleet/feeds.js";
import { overview } from "./fleet/overview.js";
import { held } from "./holds/held.js";
import { addFeed } from "./settings/editor.js";

const REFRESH_MS = 2000;
const THEMES = { auto: "Auto theme", light: "Light theme", dark: "Dark theme" };
const VIEWS = new Map([["feeds", feeds], ["held", held], ["failures", failures], ["add", addFeed], ["upload", uploadView]]);

const [main, trouble, live, theme] = ["main", "#trouble", "#live", "#theme"].map((selector) =>
  document.querySelector(selector),
);

/** The view on show, with its `data`, when that was `loadedAt`, and the `place` to return to once it is drawn. */
let current;
let timer;
let latest = 0;
let isPaused = false;
let isOffline = false;

function route() {
  takeTokenFromAddress();
  const earlier = current;
  if (earlier?.data) leavePlace();
  earlier?.leaving.abort();
  cancelQuestion();
  const [{ path }, leaving] = [address(), new AbortController()];
  const ifShown = (action) => () => leaving.signal.aborted || action();
  const page = { refresh: ifShown(refresh), redraw: ifShown(redraw), signal: leaving.signal };
  const id = path.match(/^feeds\/(.+)/s)?.[1];
  const view = id ? feed(page, decode(id)) : (VIEWS.get(path) ?? overview)(page);
  current = { view, leaving, place: enterPlace() };
  document.title = `\u2068${view.title}\u2069 · Feedmill`;
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.hash === view.section ? "page" : null;
  }
  if (!view.frame || view.frame !== earlier?.view.frame) {
    main.replaceChildren();
    main.focus({ preventScroll: true });
  }
  scrollTo(0, 0);
  redraw();
  refresh();
}

function decode(id) {
  try {
    return decodeURIComponent(id);
  } catch {
    return id;
  }
}

function redraw() {
  const { view, data } = current;
  if (data || view.isEager) update(main, view.render(data));
}

/** Only the latest call draws, so a slow answer cannot replace a newer one. */
async function refresh() {
  const turn = ++latest;
  clearTimeout(timer);
  const { view } = current;
  const loading = identify().then(() => (Boolean(ownFeed()) === Boolean(view.isForShop) ? view.load() : turnAway()));
  const { data, failure } = await loading.then((data) => ({ data }), (failure) => ({ failure }));
  if (turn !== latest) return;
  isOffline = Boolean(failure && !failure.isRefusal);
  if ((isOffline || !isPaused) && !document.hidden && !failure?.isSignedOut) timer = setTimeout(refresh, REFRESH_MS);
  if (data) Object.assign(current, { data, loadedAt: now() });
  showConnection(failure);
  if (failure?.isRefusal) showRefusal(failure);
  if (!data) return;
  redraw();
  returnToPlace();
}

/** A shop's own token has one view, which no other token has. */
function turnAway() {
  go(ownFeed() ? "#/upload" : "#/", { replace: true });
}

function showConnection(failure) {
  const title = current.data
    ? `What you see is out of date. It is from ${clock(current.loadedAt)}.`
    : "Nothing new can be shown";
  update(trouble, isOffline && notice("bad", title, { hint: "the page tries again by itself", ...failure }));
  main.classList.toggle("outdated", isOffline);
  live.dataset.state = isOffline ? "offline" : isPaused ? "paused" : "live";
  live.textContent = isOffline ? "Offline" : isPaused ? "Updates paused" : "Live";
  live.title = isOffline ? "Try again now" : isPaused ? "Resume updates" : "Pause updates";
}

function showRefusal(failure) {
  const heading = failure.code === "unknown_feed" ? "No such feed" : "This cannot be shown";
  current.data = null;
  const signIn = failure.isSignedOut && h("div.actions", button("button.primary", "Sign in", refresh));
  update(main, [h("div.heading", h("h1", heading)), notice("past", h("bdi", current.view.title), failure), signIn]);
}

function returnToPlace() {
  const { place } = current;
  current.place = null;
  if (!place) return;
  const links = document.activeElement === main ? [...main.querySelectorAll("a")] : [];
  links.find((link) => link.getAttribute("href") === place.link)?.focus({ preventScroll: true });
  scrollTo(0, place.top);
}

async function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const search = () => document.querySelector("#search");
  if (event.key === "/" && !event.target.matches("input:not([type=checkbox]), textarea, select")) {
    event.preventDefault();
    if (!search()) go("#/feeds");
    search().focus();
    search().select();
  } else if (search()) {
    // The arrows walk from the search box down the list, and Enter in the box goes to the first feed.
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: event.target === search() ? 1 : 0 }[event.key];
    if (!step || !event.target.matches("#search, a.name")) return;
    event.preventDefault();
    // What has just been typed may not have been searched for yet.
    await current.view.catchUp();
    const stops = [search(), ...main.querySelectorAll("a.name")];
    if (document.activeElement === event.target) stops[stops.indexOf(event.target) + step]?.focus();
  }
}

function setTheme(name) {
  document.documentElement.dataset.theme = name;
  theme.textContent = THEMES[name];
  localStorage.setItem("theme", name);
}

theme.onclick = () => {
  const names = Object.keys(THEMES);
  setTheme(names[(names.indexOf(document.documentElement.dataset.theme) + 1) % names.length]);
};
live.onclick = () => {
  if (!isOffline) isPaused = !isPaused;
  refresh();
};
addEventListener("popstate", route);
addEventListener("pagehide", () => current.data && leavePlace());
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", () => document.hidden || (isPaused && !isOffline) || refresh());

setTheme(Object.hasOwn(THEMES, localStorage.getItem("theme")) ? localStorage.getItem("theme") : "auto");
route();
