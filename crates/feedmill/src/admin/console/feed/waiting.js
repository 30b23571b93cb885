// What a feed's scans or messages are waiting for.

import { age, clock, counted, span } from "../base/format.js";
import { notice } from "../base/parts.js";

/** Delivering normally takes far less. */
const SLOW_DELIVERY_MS = 10_000;

/** Whether the app lacks some of what the console shows. */
export function isBehind({ unsent }) {
  return Boolean(unsent && (unsent.failure || age(unsent.oldest) > SLOW_DELIVERY_MS));
}

export function waitingNotices(feed) {
  const { host_paused_until: until, pending, scanning, status, unsent } = feed;
  const asked = pending > 0 ? "A scan is waiting for that." : "Its feeds are not scanned until then.";
  return [
    until && notice("warn", `This host is paused until ${clock(until)}`, { message: `It has asked for fewer requests. ${asked}` }),
    !until &&
      !scanning &&
      status === "late" &&
      notice("warn", "A scan is waiting", {
        message: `It has been due for ${span(age(feed.due_at))}, and waits for a free download or for a core.`,
        hint: "Failures lists the hosts whose feeds are late",
      }),
    isBehind(feed) &&
      notice("warn", `${counted(unsent.messages, "message")} waiting to reach the app`, {
        message: `The app lacks the changes since ${clock(unsent.oldest)}. None is lost. ${unsent.failure?.message ?? ""}`,
        hint: unsent.failure?.hint ?? "check the app’s workers",
      }),
  ];
}
