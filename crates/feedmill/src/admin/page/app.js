// Routing, refreshing and the keyboard. A view is `{title, load, render}`.

import { h, notice, update } from "./dom.js";
import { feed } from "./feed.js";
import { feeds } from "./feeds.js";
import { overview } from "./overview.js";

const REFRESH_MS = 2000;
const THEMES = { auto: "Auto theme", light: "Light theme", dark: "Dark theme" };

const [main, trouble, live, theme] = ["main", "#trouble", "#live", "#theme"].map((selector) =>
  document.querySelector(selector),
);

let view;
let timer;
let latest = 0;
let isPaused = false;
let wantsSearch = false;

function route() {
  const [, id, query] = location.hash.match(/^#\/feeds(?:\/(.+)|\?(.*))?$/) ?? [null];
  const isOverview = !location.hash.startsWith("#/feeds");
  view = isOverview ? overview() : id ? feed(decode(id), refresh) : feeds(new URLSearchParams(query), refresh);
  document.title = `${view.title} · Feedmill`;
  document.querySelector("#to-overview").ariaCurrent = isOverview ? "page" : null;
  document.querySelector("#to-feeds").ariaCurrent = isOverview ? null : "page";
  main.replaceChildren();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  refresh();
}

function decode(id) {
  try {
    return decodeURIComponent(id);
  } catch {
    return id;
  }
}

/** Only the latest call draws, so a slow answer cannot replace a newer one. */
async function refresh() {
  const turn = ++latest;
  clearTimeout(timer);
  const { data, failure } = await view.load().then((data) => ({ data }), (failure) => ({ failure }));
  if (turn !== latest) return;
  if (!isPaused && !document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  const isMissing = failure?.code === "unknown_feed";
  const isOffline = failure && !isMissing;
  const title = main.hasChildNodes() ? "What you see is out of date" : "Nothing can be shown";
  update(trouble, isOffline ? notice("bad", title, failure) : null);
  live.dataset.state = isOffline ? "offline" : isPaused ? "paused" : "live";
  live.textContent = isOffline ? "Offline" : isPaused ? "Updates paused" : "Live";
  if (isMissing) update(main, [h("div.heading", h("h1", "No such feed")), notice("past", view.title, failure)]);
  if (data) update(main, view.render(data));
  if (wantsSearch) document.querySelector("#search")?.focus();
  wantsSearch = false;
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const search = document.querySelector("#search");
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    wantsSearch = !search;
    if (search) search.focus();
    else location.hash = "#/feeds";
  } else if (search) {
    // The arrows walk from the search box down the list, and Enter in the box goes to the first feed.
    const stops = [search, ...main.querySelectorAll("a.name")];
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: event.target === search ? 1 : NaN }[event.key];
    const next = stops.includes(event.target) && stops[stops.indexOf(event.target) + step];
    if (!next) return;
    event.preventDefault();
    next.focus();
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
  isPaused = !isPaused;
  refresh();
};
addEventListener("hashchange", route);
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", () => document.hidden || isPaused || refresh());

setTheme(localStorage.getItem("theme") in THEMES ? localStorage.getItem("theme") : "auto");
route();
