// Numbers and times in words.

import { now } from "./api.js";
import { h } from "./dom.js";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const count = whole.format;

export function short(number) {
  return number < 10_000 && number >= 10 ? count(number) : brief.format(number);
}

export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function bytes(number) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(number, 1)) / 10));
  return `${short(number / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(ms) {
  if (ms < 1000) return `${count(ms)}\u00a0ms`;
  return ms < 10_000 ? `${(ms / 1000).toFixed(1)}\u00a0s` : span(ms);
}

export function span(ms) {
  const units = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"]];
  const [size, unit] = units.find(([size]) => ms >= 1.5 * size) ?? [1000, "s"];
  return `${count(ms / size)}\u00a0${unit}`;
}

export function age(time) {
  return Math.max(0, now() - Date.parse(time));
}

export function ago(time) {
  if (!time) return h("span.soft", "–");
  const ms = now() - Date.parse(time);
  const words = Math.abs(ms) < 1500 ? "now" : ms > 0 ? `${span(ms)} ago` : `in ${span(-ms)}`;
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, words);
}

/** The time of day, after the date unless that is today's. */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date(now()).toDateString();
  const day = isToday ? "" : `${date.toLocaleDateString("en", { month: "short", day: "numeric" })}, `;
  return day + date.toLocaleTimeString("en-GB");
}

export function changeCount(stats) {
  return stats.added + stats.updated + stats.removed;
}

/** What a scan came to, in the fewest signs. */
export function result({ outcome, stats, code, failure }) {
  if (outcome === "failed") return h("code.bad", code ?? failure.code);
  const kinds = [["added", "+"], ["updated", "~"], ["removed", "−"], ["held", ""]];
  const part = ([kind, sign]) =>
    h(`span.${kind}`, { title: `${count(stats[kind])} ${kind}` }, sign + short(stats[kind]), !sign && " held");
  const parts = kinds.filter(([kind]) => stats[kind] > 0).map(part);
  return parts.length ? h("span.delta", parts) : h("span.soft", outcome.replace("_", " "));
}

/** A feed's last scan, without any hold that has ended since. */
export function lastResult({ last, hold, scan_hold }) {
  if (!last) return h("span.soft", "–");
  if (last.outcome === "held" && !hold && !scan_hold) return h("span.soft", "no longer held");
  return result({ ...last, stats: { ...last.stats, held: hold?.keys ?? 0 } });
}

/** What a scan came to, in words. */
export function summary({ outcome, stats, failure }) {
  if (failure) return `it failed with ${failure.code}`;
  const kinds = ["added", "updated", "removed", "held"].filter((kind) => stats[kind] > 0);
  if (outcome === "held" && !stats.held) return "it is held";
  return kinds.map((kind) => `${count(stats[kind])} ${kind}`).join(", ") || "nothing changed";
}

export function share(part, all) {
  return `${count(Math.floor((100 * part) / Math.max(all, 1)))}%`;
}

/** Everything that is wrong with a feed, or else its address. */
export function reason({ failure, scan_hold, hold, record_hold, stale, status, changed_at, due_at, url, host_paused_until }) {
  const reasons = [
    scan_hold && `scan held: ${scan_hold.findings.map(({ on, field }) => `${on} ${field ?? "keys"}`).join(", ")}`,
    hold && `${counted(hold.keys, "removal")} held`,
    record_hold && `${counted(record_hold.keys, "record")} held`,
    host_paused_until && `its host is paused until ${clock(host_paused_until)}`,
    failure?.message.replaceAll("`", ""),
    stale && `no change for ${span(age(changed_at))}`,
    status === "late" && `due ${span(age(due_at))} ago`,
  ];
  return reasons.filter(Boolean).join(" · ") || url;
}
