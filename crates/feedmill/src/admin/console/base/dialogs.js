// What appears over the page: questions, and the results of actions.

import { h, prose, update } from "./dom.js";

const TOAST_MS = 8000;

let toastTimer;

export function toast(...content) {
  const element = document.querySelector("#toast");
  update(element, content);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), TOAST_MS);
}

export function toastFailure({ message, hint }) {
  toast("That did not work: ", prose(message), hint && h("div", "Hint: ", prose(hint)));
}

/** Resolves to the value of the button that closed the dialog. */
export function show(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

export async function confirm(title, text, action) {
  const dialog = document.querySelector("#confirm");
  if (dialog.open) return false;
  update(dialog.querySelector("h2"), title);
  update(dialog.querySelector("p"), text);
  update(dialog.querySelector(".primary"), action);
  return (await show(dialog)) === "yes";
}

/** Answers an open question with no, for when the view that asked it is left. */
export function cancelQuestion() {
  document.querySelector("#confirm").close("no");
}
