// The parts that views are made of.

import { h, prose } from "./dom.js";
import { reason } from "./format.js";
import { feedHref, paging } from "./navigation.js";

export function card(title, aside, ...body) {
  return h("section.card", { "data-key": title }, h("header", h("h2", title), aside && h("div.aside", aside)), body);
}

/** A heading that starts with ">" belongs to a column of numbers. On a narrow screen each cell shows its own. */
export function table(kind, headings, rows) {
  const words = headings.map((heading) => (heading instanceof Node ? "" : heading.replace(/^>/, "")));
  const heading = (text, index) =>
    h(text[0] === ">" ? "th.number" : "th", { scope: "col" }, text instanceof Node ? text : h(words[index].length > 12 ? "bdi" : "bdi.whole", words[index]));
  for (const row of rows) [...row.children].forEach((cell, index) => (cell.dataset.label = words[index]));
  return h("div.table", h(`table.${kind}`, h("thead", h("tr", headings.map(heading))), h("tbody", rows)));
}

export function badge(word) {
  return h("span.badge", { "data-state": word }, word.replace("_", " "));
}

/** One for each condition that the feed is in, since its `status` names only the first. */
export function badges(feed) {
  const conditions = [feed.paused && "paused", feed.failure && "failing", (feed.hold || feed.scan_hold) && "held"];
  const all = [...new Set([...conditions, feed.status, feed.stale && "stale"])].filter(Boolean);
  return h("span.badges", all.filter((word) => word !== "ok" || all.length === 1).map(badge));
}

/** A feed in a list of those that need a look. */
export function feedItem(feed) {
  return h("li", { "data-key": feed.id }, feedLink(feed.id), badges(feed), h("p.soft", h("bdi", reason(feed))));
}

export function empty(...text) {
  return h("p.empty", text);
}

export function notice(tone, title, { code, message, place, hint }, ...more) {
  return h(
    `section.notice.${tone}`,
    h("h2", title, code && h("code", code)),
    h("p", prose(message), place && h("span.soft", " (", h("bdi", place), ")")),
    hint && h("p.soft", h("strong", "Hint: "), prose(hint)),
    more,
  );
}

export function labelled(label, control) {
  return h("label.labelled", h("span.soft", label), control);
}

/** A checkbox with its label after it. */
export function tick(label, checked, change) {
  const onchange = ({ target }) => change(target.checked);
  return h("label.tick", h("input", { type: "checkbox", checked, onchange }), label);
}

/** Each choice is `[value, label]`. A value that is none of them is offered too. */
export function select(attributes, choices, value, choose) {
  const all = choices.some(([known]) => known === value) ? choices : [...choices, [value, value]];
  const options = all.map(([value, label]) => h("option", { value }, label));
  return h("select", { ...attributes, value, oninput: ({ target }) => choose(target.value) }, options);
}

export function input(attributes, value, type) {
  const oninput = ({ target }) => type(target.value);
  return h("input", { spellcheck: "false", autocomplete: "off", dir: "auto", ...attributes, value: value ?? "", oninput });
}

export function feedLink(id) {
  return h("a.name", { href: feedHref(id), title: id }, h("bdi", id));
}

/**
 * Without an action it is disabled, in a way that lets it keep the keyboard's focus. The second click of a double
 * click does nothing, since the button may by then stand for something else.
 */
export function button(selector, text, action) {
  const onclick = action && ((event) => event.detail < 2 && action());
  return h(selector, { type: "button", "aria-disabled": !action && "true", onclick }, text);
}

/** A row of buttons of which one is pressed. Each choice is `[value, label, count]`. */
export function filters(choices, chosen, choose) {
  const filter = ([value, label, count]) =>
    h(
      "button",
      { "data-key": label, "aria-pressed": String(value === chosen), onclick: () => choose(value) },
      label,
      count != null && h("span", count),
    );
  return h("div.filters", { role: "group", "aria-label": "Filter" }, choices.map(filter));
}

/** A list between two pagers, so that the keyboard need not walk through it to go on. */
export function paged(page, cursors, ...list) {
  return [pager(page, cursors, "top"), list, pager(page, cursors, "bottom")];
}

/** Steps through the view's paged list. `after` and `next` are the cursors of the page on show. */
function pager(page, { after, next }, place) {
  const { number, forward, back, after: wanted } = paging();
  const step = (label, move) => {
    const onclick = async ({ currentTarget }) => {
      // Until the wanted page has arrived, its `next` is not known.
      if (paging().after !== after) return;
      const list = currentTarget.closest("section");
      move();
      await page.refresh();
      const first = list.querySelector(`.pager [data-key=${label}]`);
      if (list.getBoundingClientRect().top < 0) list.scrollIntoView();
      first?.focus();
    };
    return h("button", { type: "button", "data-key": label, "aria-disabled": !move && "true", onclick: move && onclick }, label);
  };
  if (wanted == null && !next) return null;
  return h(
    "div.pager",
    { "data-key": place },
    h("span.soft", number ? `Page ${number}` : "A later page"),
    step("Previous", wanted != null && back),
    step("Next", next && (() => forward(next))),
  );
}
