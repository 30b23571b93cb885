// The page of one record: its values and where they come from, why the app may lack it, and its past.

import { get, now, sleep } from "../base/api.js";
import { steps } from "../base/charts.js";
import { h } from "../base/dom.js";
import { clock } from "../base/format.js";
import { address, feedHref, go, paging } from "../base/navigation.js";
import { card, empty, input, notice, paged } from "../base/parts.js";
import { gatherer } from "../base/searching.js";
import { holdsChanges } from "../holds/review.js";
import { heldTable, historyTable } from "../records/changes.js";
import { corrections } from "../records/corrections.js";
import { field } from "../records/difference.js";
import { describeProblem } from "../records/problems.js";
import { clipped, fieldList, text, title } from "../records/records.js";
import { recordSearch } from "./lists.js";
import { isBehind } from "./waiting.js";

const HISTORY_PAGE = 100;
/** The values are shown after this long, even if a large feed's history is still being read. */
const HISTORY_WAIT_MS = 100;
const ABSENCES = {
  hidden: "It is hidden by a correction.",
  filtered: "The feed lists it, but the filter leaves it out, or the shop marks it as a draft.",
  rejected: "The feed lists it, but it lacks a value that it needs.",
};

export function recordTab(page) {
  const { id, path } = page;
  const { key, at } = address().query;
  const [form, correcting] = [recordSearch(page, key), corrections(page, key)];
  const gatherHistory = gatherer(page, `${path}/changes`, "changes", HISTORY_PAGE);
  const gatherHeld = gatherer(page, `${path}/held`, "changes", 1);
  const timeForm = timeChooser(id, key, at);
  let history = { changes: [], isSearching: true };
  let reading;

  function readHistory({ version }) {
    const show = (found) => {
      history = found;
      page.redraw();
    };
    // After a failure, the next refresh tries again.
    reading ??= gatherHistory({ key, after: paging().after }, version).then(show, () => {}).finally(() => (reading = null));
    return Promise.race([reading, sleep(HISTORY_WAIT_MS)]);
  }

  async function load(feed) {
    const stamp = JSON.stringify([feed.version, feed.pending]);
    const orRefusal = (failure) => (failure.isRefusal ? { failure } : Promise.reject(failure));
    const [{ records }, origins, held, then] = await Promise.all([
      page.list("records", feed, { key }),
      get(`${path}/origins`, { key }),
      holdsChanges(feed) && gatherHeld({ key }, stamp),
      at && get(`${path}/records`, { key, at }).catch(orRefusal),
      readHistory(feed),
    ]);
    return { item: records[0], origins, held, then };
  }

  function values(feed, { item, origins, held }) {
    const latest = history.after == null ? history.changes[0] : null;
    const record = item?.record ?? origins.own ?? held?.changes?.[0]?.record ?? latest?.record;
    const name = (record && title({ key, ...item, record })) ?? origins.problems[0]?.title ?? key;
    const has = isBehind(feed) ? "as the app will have it" : "as the app has it";
    const whose = item ? has : origins.own ? "as the shop gives it" : held?.changes?.length ? "as it is held" : "its last values";
    return h(
      "section.card.record",
      h("header", h("h2", clipped(name)), record && h("div.aside", whose)),
      !item && h("p.effect", "The app does not have this record. ", absence(origins, latest, held, history)),
      origins.problems.map((problem) => h("p.warn", describeProblem(problem))),
      record && fieldList(record, (name) => item && origin(feed, origins, name, record)),
    );
  }

  function render(feed, loaded) {
    const { item, origins, held, then } = loaded;
    const { changes, isSearching, after } = history;
    const review = h("a", { href: feedHref(id, { search: key }) }, "Review it");
    return [
      form(),
      values(feed, loaded),
      held?.changes?.length > 0 && card("A change is held", review, heldTable([{ feed: id, change: held.changes[0] }])),
      correcting.render(feed, item?.record ?? origins.own, origins.override),
      after == null && priceChart(changes),
      card("At an earlier time", then?.records && `as the app had it at ${clock(at)}`, timeForm(), then && earlier(then)),
      card(
        "History",
        isSearching ? "searching older changes…" : "newest first",
        paged(page, isSearching ? { after } : history, changes.length > 0 && historyTable(changes)),
        !changes.length && !isSearching && empty("No change of this record is retained."),
      ),
    ];
  }

  return { load, render };
}

function absence({ absent, problems }, latest, held, { isSearching }) {
  if (absent) return ABSENCES[absent];
  if (held?.changes?.length) return "Its addition is held.";
  if (latest?.op !== "removed") return problems.length ? "Its row cannot be read." : !isSearching && "The feed does not list this key.";
  const why = { expired: "the feed had failed for too long", withdrawn: "its publisher withdrew it" }[latest.why];
  return `It was removed at ${clock(latest.at)}, since ${why ?? "the feed no longer listed it"}.`;
}

/** Where a value comes from. That goes without saying in a feed that has one input. */
function origin({ supplements }, { own, supplemented, overridden, override }, name, record) {
  const supplement = field(supplemented, name);
  if (!supplement && !overridden.includes(name)) return (supplements.length > 0 || override) && "the main file";
  const theirs = field(own, name);
  return [
    supplement ? h("a", { href: feedHref(supplement) }, h("bdi", supplement)) : "a correction",
    theirs !== null && text(theirs) !== text(record[name]) && ["; the main file has ", clipped(theirs, { length: 60 })],
  ];
}

/** What the buyer paid, which is the sale price while there is one. */
function priceChart(changes) {
  const paid = ({ sale_price, price }) => Number(text(sale_price ?? price ?? "none"));
  const sent = changes.filter(({ op }) => op !== "removed").reverse();
  const points = sent.map(({ at, record }) => ({ at, value: paid(record) })).filter(({ value }) => value > 0);
  if (!points.length) return null;
  const prices = points.map(({ value }) => value);
  const [least, most] = [Math.min(...prices), Math.max(...prices)];
  const end = changes[0].op === "removed" ? changes[0].at : new Date(now()).toISOString();
  const range = least === most ? `always ${least}` : `from ${least} to ${most}`;
  return card("Price", range, steps(`The price over time, ${range}`, [...points, { ...points.at(-1), at: end }], String));
}

function earlier({ failure, records }) {
  if (failure) return notice("past", "That time is not known", failure);
  return records.length ? fieldList(records[0].record) : empty("The app did not have this record then.");
}

function timeChooser(id, key, at) {
  const date = new Date(at);
  let typed = isNaN(date) ? "" : new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
  const onsubmit = (event) => {
    event.preventDefault();
    go(feedHref(id, { key, at: typed ? new Date(typed).toISOString() : null }));
    document.querySelector("#at")?.focus();
  };
  return () =>
    h(
      "form.look-up",
      { onsubmit },
      h("label", { for: "at" }, "Time"),
      input({ id: "at", type: "datetime-local", step: 1 }, typed, (text) => (typed = text)),
      h("button", "Show"),
    );
}
