// Charts, made of elements that the style sheet colours.

import { h } from "./dom.js";
import { clock, duration } from "./format.js";

export const STAGES = ["download", "wait", "process"];

/** A scan's time as `[stage, milliseconds]` pairs. */
export function stageTimes(stats) {
  return STAGES.map((stage) => [stage, stats[`${stage}_ms`]]);
}

export function total(parts) {
  return parts.reduce((sum, [, value]) => sum + value, 0);
}

export function describeTimes(parts) {
  return parts.map(([stage, ms]) => `${stage} ${duration(ms)}`).join(", ");
}

export function legend(names) {
  return h("span.legend", names.map((name) => h("span", h(`i.fill-${name}`), name)));
}

function segments(parts, side, top) {
  const segment = ([name, value]) => h(`i.fill-${name}`, { style: `${side}: ${(100 * value) / top}%` });
  return parts.filter(([, value]) => value > 0).map(segment);
}

/** One stacked bar, which is full at `top`. */
export function bar(parts, top, label) {
  return h("div.bar", { role: "img", "aria-label": label, title: label }, segments(parts, "width", top));
}

/** Stacked columns of `{at, parts, title}`, oldest first. */
export function columns(label, items, format) {
  const top = roundUp(Math.max(...items.map((item) => total(item.parts))));
  const column = ({ at, parts, title }) =>
    h("div", { title: `${clock(at)}: ${title}` }, segments(parts, "height", top));
  return frame(label, top, format, h("div.columns", items.map(column)), items);
}

/** A line through `{at, value}` points, oldest first, which holds each value until the next. */
export function steps(label, points, format) {
  const top = roundUp(Math.max(...points.map((point) => point.value)));
  const [first, last] = [points[0], points.at(-1)].map((point) => Date.parse(point.at));
  const y = (point) => 100 - (100 * point.value) / top;
  const step = (point) => `H${(100 * (Date.parse(point.at) - first)) / (last - first || 1)}V${y(point)}`;
  const line = `M0 ${y(points[0])}${points.map(step).join("")}H100`;
  const paths = [h("path.area", { d: `${line}V100H0Z` }), h("path.line", { d: line })];
  return frame(label, top, format, h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, paths), points);
}

function frame(label, top, format, plot, items) {
  return h(
    "div.chart",
    { role: "img", "aria-label": label },
    h("div.scale", [top, top / 2, 0].map((value) => h("span", value ? format(value) : "0"))),
    h("div.plot", plot),
    h("div.times", h("span", clock(items[0].at)), h("span", clock(items.at(-1).at))),
  );
}

/** The next round number whose half is round too. */
function roundUp(value) {
  if (value <= 10) return Math.max(2, 2 * Math.ceil(value / 2));
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((factor) => unit * factor >= value);
}
