// Talking to /api/v1. Paths are relative, so the page also works under a proxy's prefix.

import { show } from "./dom.js";

const PATIENCE_MS = 30_000;

let clockError = 0;
let signingIn;

/** The daemon's time, which the browser's clock may be far from. */
export function now() {
  return Date.now() + clockError;
}

export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  return request(`${path}?${new URLSearchParams(given)}`);
}

export function command(fields) {
  return request("commands", { method: "POST", body: JSON.stringify(fields) });
}

async function request(path, options) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const reply = await fetch(`api/v1/${path}`, { ...options, headers, signal: AbortSignal.timeout(PATIENCE_MS) })
    .catch(() => Promise.reject({ message: "The daemon does not answer." }));
  if (reply.status === 401) {
    if (token === sessionStorage.getItem("token")) await (signingIn ??= signIn(token !== null));
    return request(path, options);
  }
  // The header counts whole seconds, so a small difference is no error.
  const difference = Date.parse(reply.headers.get("date")) - Date.now();
  clockError = Math.abs(difference) > 3000 ? difference : 0;
  const body = await reply.text().then((text) => JSON.parse(text, keepDigits)).catch(() => null);
  if (!reply.ok || !body) throw body?.error ?? { message: `The answer was HTTP ${reply.status}.` };
  return body;
}

/** A number in a feed may have more digits than JavaScript's do. */
function keepDigits(_, value, context) {
  const isRounded = typeof value === "number" && context && context.source !== String(value);
  return isRounded ? JSON.rawJSON(context.source) : value;
}

async function signIn(wasRefused) {
  const dialog = document.querySelector("#sign-in");
  const input = dialog.querySelector("input");
  dialog.querySelector(".bad").hidden = !wasRefused;
  await show(dialog);
  if (input.validity.valid) sessionStorage.setItem("token", input.value);
  input.value = "";
  signingIn = null;
}
