// Building and updating elements. Strings only ever become text nodes, so a feed cannot inject markup.

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = ["onclick", "oninput", "onsubmit"];

/** `h("a.button", {href}, "Text")`. The attributes are optional; null and false children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (HANDLERS.includes(name)) element[name] = value;
    else set(element, name, value);
  }
  element.append(...present(children));
  return element;
}

/** Makes `parent` hold `children` by changing it in place, which keeps focus, selection and scrolling. */
export function update(parent, children) {
  const [olds, news] = [[...parent.childNodes], present([children])];
  olds.slice(news.length).forEach((old) => old.remove());
  news.forEach((node, index) => (olds[index] ? morph(olds[index], node) : parent.append(node)));
}

function morph(old, node) {
  if (old.nodeName !== node.nodeName) return old.replaceWith(node);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  // A list that moves holds still while somebody aims at one of its links.
  if (old.matches(".moving") && old.querySelector("a:hover, a:focus-visible")) return;
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) set(old, name, value);
  for (const name of HANDLERS) old[name] = node[name];
  update(old, [...node.childNodes]);
}

function set(element, name, value) {
  // The content security policy allows a style only through the object model.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

function present(children) {
  const kept = children.flat(Infinity).filter((child) => child != null && child !== false);
  return kept.map((child) => (child instanceof Node ? child : new Text(child)));
}

export function card(title, aside, ...body) {
  return h("section.card", h("header", h("h2", title), aside && h("div.aside", aside)), body);
}

/** A heading that starts with ">" belongs to a column of numbers. */
export function table(kind, headings, rows) {
  const heading = (text) => h(text[0] === ">" ? "th.number" : "th", { scope: "col" }, text.replace(">", ""));
  return h("div.scroll", h(`table.${kind}`, h("thead", h("tr", headings.map(heading))), h("tbody", rows)));
}

export function badge(word) {
  return h("span.badge", { "data-state": word }, word.replace("_", " "));
}

export function empty(text) {
  return h("p.empty", text);
}

export function notice(tone, title, { code, message, place, hint }) {
  return h(
    `section.notice.${tone}`,
    h("h2", title, code && h("code", code)),
    h("p", message, place && h("span.soft", ` (${place})`)),
    hint && h("p.soft", h("strong", "Hint: "), hint),
  );
}

export function feedLink(id) {
  return h("a.name", { href: `#/feeds/${encodeURIComponent(id)}`, title: id }, id);
}

/** Unlike `disabled`, it lets the button keep the keyboard's focus. */
export function button(selector, text, action) {
  return h(selector, { type: "button", "aria-disabled": !action && "true", onclick: action }, text);
}

/** Steps through a paged list, whose `cursors` lead to the page on show. */
export function pager(cursors, next, refresh) {
  const go = (move) => () => {
    move();
    refresh();
  };
  const page = cursors.length;
  if (!page && !next) return null;
  return h(
    "div.pager",
    h("span.soft", `Page ${page + 1}`),
    button("button", "Previous", page > 0 && go(() => cursors.splice(page - 1))),
    button("button", "Next", next && go(() => cursors.splice(page, Infinity, next))),
  );
}

let toastTimer;

export function toast(text) {
  const element = document.querySelector("#toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 5000);
}

/** Resolves to the value of the button that closed the dialog. */
export function show(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

export async function confirm(title, text, action) {
  const dialog = document.querySelector("#confirm");
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("p").textContent = text;
  dialog.querySelector(".primary").textContent = action;
  return (await show(dialog)) === "yes";
}
