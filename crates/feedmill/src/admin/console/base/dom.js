// Building and updating elements. Strings only ever become text nodes, so a feed cannot inject markup.

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = ["onchange", "onclick", "oninput", "onsubmit"];
const CONTROLS = new Set(["INPUT", "SELECT", "TEXTAREA"]);

/**
 * `h("a.button", {href}, "Text")`. The attributes are optional; null and false children are left out.
 * `data-key` tells an element from its siblings, so that it stays the same element when they come and go.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const { value, checked, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (HANDLERS.includes(name)) element[name] = value;
    else set(element, name, value);
  }
  element.append(...present(children));
  if (value != null) element.value = value;
  if (checked) element.checked = true;
  return element;
}

/** A message or a hint of the daemon's, with what it has in backticks set as code. */
export function prose(text = "") {
  return h("bdi", text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", piece) : piece)));
}

/** Makes `parent` hold `children` by changing it in place, which keeps focus, selection and scrolling. */
export function update(parent, children) {
  const before = [...parent.childNodes];
  const olds = new Map();
  for (const old of before) (olds.get(kind(old)) ?? olds.set(kind(old), []).get(kind(old))).push(old);
  const nodes = present([children]).map((node) => {
    const old = olds.get(kind(node))?.shift();
    return old ? morph(old, node) : node;
  });
  for (const old of [...olds.values()].flat()) {
    // A row that has left its list stays while it has the focus, so that the next key cannot act on another.
    const stays = old.matches?.(":is(tr, li)[data-key]") && hasFocus(old);
    if (stays) nodes.splice(before.indexOf(old), 0, old);
    if (stays) old.dataset.left = "";
    else old.remove();
  }
  arrange(parent, nodes);
}

function kind(node) {
  return `${node.nodeName} ${node.classList?.[0]} ${node.id} ${node.dataset?.key}`;
}

function hasFocus(node) {
  return node.contains(document.activeElement);
}

/** Moving an element would take its focus, so the others are moved around the one that has it. */
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node !== next && hasFocus(node)) {
      while (node.previousSibling && node.previousSibling !== next) node.previousSibling.remove();
      next.remove();
      next = node;
    }
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function morph(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  // A list that moves holds still while somebody aims at one of its links.
  if (old.matches(".moving") && old.querySelector("a:hover, a:focus-visible")) return old;
  const { value, checked } = node;
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) set(old, name, value);
  for (const name of HANDLERS) old[name] = node[name];
  update(old, [...node.childNodes]);
  if (CONTROLS.has(old.nodeName) && old.type !== "file" && old.value !== value) old.value = value;
  if (old.type === "checkbox") old.checked = checked;
  return old;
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
