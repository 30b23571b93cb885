// Talking to /api/v1. Paths are relative, so the page also works under a proxy's prefix.

import { show } from "./dialogs.js";

const READ_PATIENCE_MS = 15_000;
const WRITE_PATIENCE_MS = 60_000;

let clockError = 0;
let signingIn;

/** The daemon's time, which the browser's clock may be far from. */
export function now() {
  return Date.now() + clockError;
}

export function feedPath(id) {
  return `feeds/${encodeURIComponent(id)}`;
}

export function get(path, query = {}) {
  return request(withQuery(path, query), { patience: READ_PATIENCE_MS }).then(json);
}

export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== false);
  return `${path}?${new URLSearchParams(given)}`;
}

export function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** The feed once no command waits for it, or null if `signal` ends the wait first. */
export async function settled(id, signal) {
  for (let wait = 100; !signal.aborted; wait = Math.min(2 * wait, 2000)) {
    const feed = await get(feedPath(id)).catch((failure) => (failure.isRefusal ? Promise.reject(failure) : null));
    if (feed?.pending === 0) return feed;
    await sleep(wait);
  }
  return null;
}

/** With a `signal` among the options, it waits for as long as the answer takes. */
export function send(method, path, body = {}, options = {}) {
  return request(path, { method, body: JSON.stringify(body), patience: WRITE_PATIENCE_MS, ...options }).then(json);
}

/** Sends a file as it is, however long that takes. */
export function sendFile(path, file) {
  return request(path, { method: "PUT", body: file, signal: new AbortController().signal }).then(json);
}

/** Saves an answer as a file. A plain link could not send the token. */
export async function download(path, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await request(path, { patience: WRITE_PATIENCE_MS })).blob());
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), WRITE_PATIENCE_MS);
}

async function request(path, options) {
  const token = sessionStorage.getItem("token");
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const signal = options.signal ?? AbortSignal.timeout(options.patience);
  const reply = await fetch(`api/v1/${path}`, { ...options, headers, signal }).catch(noAnswer);
  if (reply.status === 401) {
    if (token === sessionStorage.getItem("token")) await (signingIn ??= signIn(token !== null));
    return request(path, options);
  }
  // The header counts whole seconds, so a small difference is no error.
  const difference = Date.parse(reply.headers.get("date")) - Date.now();
  clockError = Math.abs(difference) > 3000 ? difference : 0;
  if (reply.ok) return reply;
  const error = (await json(reply).catch(() => null))?.error ?? { message: `The answer was HTTP ${reply.status}.` };
  throw { ...error, isRefusal: reply.status < 500 };
}

function json(reply) {
  return reply.text().then(parse).catch(noAnswer);
}

function noAnswer() {
  throw { message: "The daemon does not answer." };
}

/** Keeps every digit, since a number in a feed may have more than JavaScript's do. */
export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    const isRounded = typeof value === "number" && context && context.source !== String(value);
    return isRounded ? JSON.rawJSON(context.source) : value;
  });
}

/** Whether a value from `parse` is a JSON object. */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);
}

async function signIn(wasRefused) {
  const dialog = document.querySelector("#sign-in");
  const input = dialog.querySelector("input");
  dialog.querySelector(".bad").hidden = !wasRefused;
  const isGiven = (await show(dialog)) === "yes";
  if (isGiven) sessionStorage.setItem("token", input.value.trim());
  input.value = "";
  signingIn = null;
  if (!isGiven) throw { message: "You need a token to see this.", isRefusal: true, isSignedOut: true };
}
