// Uploading a feed's file, and the one view that a shop's own token has.

import { ownFeed } from "../base/access.js";
import { feedPath, get, sendFile, settled } from "../base/api.js";
import { toast, toastFailure } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { ago, counted, summary } from "../base/format.js";
import { badges, card, notice } from "../base/parts.js";
import { problemCard } from "../records/problems.js";

/** Returns a function that draws the card for a feed. */
export function uploader(page) {
  let doing = null;

  function say(words) {
    doing = words;
    page.redraw();
  }

  async function upload(id, file) {
    say(`Sending ${file.name}…`);
    await sendFile(`${feedPath(id)}/content`, file);
    say(`${file.name} is stored, and is being read…`);
    const feed = await settled(id, page.signal);
    await page.refresh();
    if (feed) toast("Uploaded ", h("bdi", file.name), feed.paused ? ". It is read once the feed is resumed." : `: ${summary(feed.last)}.`);
  }

  return ({ id }) => {
    const onchange = async ({ target }) => {
      if (target.files.length && !doing) await upload(id, target.files[0]).catch(toastFailure).finally(() => say(null));
      // Otherwise the same file could not be chosen again.
      target.value = "";
    };
    const chooser = h("input", { id: "file", type: "file", onchange });
    return card("Upload", null, h("div.look-up", h("label", { for: "file" }, "New file"), chooser), h("p.soft", { role: "status" }, doing));
  };
}

export function uploadView(page) {
  const uploadCard = uploader(page);
  const render = (feed) => [
    h(
      "div.heading",
      h(
        "div",
        h("div.title", h("h1", h("bdi", feed.id)), badges(feed)),
        h("p.soft", counted(feed.records, "record"), feed.good_at && [", read ", ago(feed.good_at)]),
      ),
    ),
    feed.failure && notice("bad", "The last file could not be read", feed.failure),
    feed.status === "held" && notice("warn", "Some changes wait for a review", { message: "They differ a lot from the file before." }),
    uploadCard(feed),
    problemCard(feed),
  ];
  return { title: "Upload", isForShop: true, load: () => get(feedPath(ownFeed())), render };
}
