// Who is signed in, and what their role may do.

import { get } from "./api.js";

let me;

/** Takes the token out of a link that signs in, so that it stays in neither the address bar nor the history. */
export function takeTokenFromAddress() {
  const token = location.hash.match(/^#token=([!-~]+)$/)?.[1];
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", "#/");
}

/** Asks who the token's holder is, once for each token. */
export async function identify() {
  if (me && me.token === sessionStorage.getItem("token")) return;
  me = { ...(await get("me")), token: sessionStorage.getItem("token") };
  const signOut = document.querySelector("#sign-out");
  signOut.textContent = `Sign out ${me.name}`;
  signOut.title = `This token has the role ${me.role}`;
  signOut.hidden = false;
  document.querySelector(".top nav").classList.toggle("closed", Boolean(me.feed));
  signOut.onclick = () => {
    sessionStorage.removeItem("token");
    location.reload();
  };
}

/** Whether to offer scanning, pausing and deciding about holds. The daemon checks each request itself. */
export function mayOperate() {
  return Boolean(me?.routes.includes("POST /feeds/{id}/scan"));
}

/** Whether to offer adding, changing and removing feeds. */
export function mayAdminister() {
  return Boolean(me?.routes.includes("PUT /feeds/{id}"));
}

export function mayUpload() {
  return Boolean(me?.routes.includes("PUT /feeds/{id}/content"));
}

/** The only feed that a shop's own token may see. */
export function ownFeed() {
  return me?.feed;
}
