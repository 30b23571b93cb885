// Adding, changing and removing a feed.

import { mayAdminister } from "../base/access.js";
import { feedPath, get, send, settled } from "../base/api.js";
import { confirm, toast, toastFailure } from "../base/dialogs.js";
import { h, prose } from "../base/dom.js";
import { changeCount, counted } from "../base/format.js";
import { address, feedHref, go } from "../base/navigation.js";
import { button, card, notice } from "../base/parts.js";
import { holdsChanges } from "../holds/review.js";
import { fixesToTry } from "../records/fixes.js";
import { draft as newDraft, withScheme } from "./draft.js";
import { settingsList } from "./form.js";
import { describeEffect } from "./inspection.js";
import { previewedForm } from "./saving.js";

/** The settings that change no record, and so need no preview. */
const HARMLESS = ["every", "max_every", "stale_after", "hold_for", "timeout", "meta"];
const APPROVAL_MS = 15 * 60_000;

/** What has been typed and not saved outlives its view. */
const drafts = new Map();

addEventListener("beforeunload", (event) => [...drafts.values()].some((draft) => draft.isEdited()) && event.preventDefault());

export function addFeed(page) {
  const { primary } = address().query;
  const [title, place] = [primary ? "Add a supplement" : "Add a feed", `add ${primary}`];
  let form;

  async function load() {
    if (!mayAdminister()) throw { message: "Only an admin's token may add feeds.", isRefusal: true };
    // It is asked for each time, so that the page notices when the daemon is gone.
    const known = await get("settings");
    if (!drafts.has(place)) drafts.set(place, await firstDraft(known));
    return (form ??= create(drafts.get(place)));
  }

  async function firstDraft(known) {
    const draft = newDraft(known);
    if (!primary) return draft;
    const { effective } = await get(`${feedPath(primary)}/settings`);
    Object.entries({ primary, id: `${primary}-stock`, shape: effective.shape }).forEach(([name, value]) => draft.set(name, value));
    return draft;
  }

  function create(draft) {
    let isNamed = draft.texts.get("id") !== "";
    const forget = () => (form = null) ?? drafts.delete(place);
    return previewedForm(page, draft, {
      first: primary ? ["url", "id", "primary", "join"] : ["url", "id"],
      label: primary ? "Add the supplement" : "Add the feed",
      onChange(name) {
        if (name === "id") isNamed = draft.texts.get("id") !== "";
        if (name === "url" && !isNamed) draft.texts.set("id", suggestedId(draft.texts.get("url")));
      },
      // With the id, the preview would be of a change to any feed that has it already.
      inspected: ({ id, ...settings }) => settings,
      inspectPath: "inspect",
      needsPreview: ({ url }) => url !== "upload:",
      question: doubtAbout,
      discard: () => forget() && page.refresh(),
      async save(settings) {
        if (!settings.id) throw { code: "bad_setting", message: "The feed needs an id." };
        await send("PUT", feedPath(settings.id), settings, { headers: { "If-None-Match": "*" } });
        forget();
        toast("Added ", h("bdi", settings.id), ".");
        if (!page.signal.aborted) go(feedHref(settings.id), { replace: true });
      },
    });
  }

  const render = (form) => [h("div.heading", h("h1", title)), form.render()];
  return { title, section: "#/feeds", load, render };
}

function doubtAbout({ failure, stats, problems }) {
  const partial = problems.samples.find(({ code }) => code === "more_pages");
  if (failure) return ["Add a feed that cannot be read?", prose(failure.message)];
  if (partial) return ["Add a feed of which only a part is read?", prose(partial.message)];
  return stats.records === 0 && ["Add a feed without any record?", "The app would get nothing from it."];
}

function suggestedId(url) {
  return withScheme(url.trim()).match(/^[a-z]+:\/\/(?:[^/]*@)?(?:www\.)?([^/:?#\s]+)/i)?.[1].toLowerCase() ?? "";
}

export function editFeed(page) {
  const { id, path } = page;
  const named = () => h("bdi", id);
  let draft;
  let form;
  let isHeld = false;

  async function load(feed) {
    const [known, { own }] = await Promise.all([get("settings"), get(`${path}/settings`)]);
    const earlier = drafts.get(path);
    const isSame = JSON.stringify([known, own]) === JSON.stringify([earlier?.known, earlier?.own]);
    // What somebody has begun to type is never replaced.
    const next = isSame || earlier?.isEdited() ? earlier : newDraft(known, own);
    if (next !== draft) start(next);
    isHeld = holdsChanges(feed);
    const fix = fixesToTry.get(id);
    if (fixesToTry.delete(id)) form.tryFix(fix);
  }

  /** Only what the settings cause is approved with them, so nothing may have been held before. */
  function approves({ failure, effect }) {
    return !isHeld && !failure && effect && changeCount(effect.held_changes) > 0;
  }

  function question(inspection) {
    const effect = inspection.failure ? ["The feed cannot be read with them: ", prose(inspection.failure.message)] : describeEffect(inspection);
    return [["Save the settings of ", named(), "?"], [effect, approves(inspection) && " Saving approves just that."]];
  }

  async function save(patch, inspection) {
    const [sent, approved] = [new Map(draft.texts), inspection && approves(inspection) && inspection.effect.held_changes];
    await send("PATCH", path, patch);
    const next = newDraft(draft.known, (await get(`${path}/settings`)).own);
    for (const [name, text] of draft.texts) if (text !== sent.get(name)) next.texts.set(name, text);
    start(next);
    await page.refresh();
    toast("Saved the settings of ", named(), ".", next.isEdited() && " What you typed since is not saved yet.");
    if (approved) approveAsPreviewed(id, approved).catch(toastFailure);
  }

  function start(next) {
    drafts.set(path, (draft = next));
    const inspected = (patch) => Object.fromEntries(Object.entries(patch).filter(([name]) => !HARMLESS.includes(name)));
    form = previewedForm(page, draft, {
      first: ["url"],
      label: "Save",
      inspected,
      inspectPath: `${path}/inspect`,
      needsPreview: (patch) => Object.keys(inspected(patch)).length > 0,
      question,
      save,
      discard: () => drafts.delete(path) && page.refresh(),
    });
  }

  async function remove() {
    const text = "Its records and history are deleted here, and the app is told that the feed is gone. This cannot be undone.";
    if (!(await confirm(["Remove ", named(), "?"], text, "Remove"))) return;
    await send("DELETE", path);
    drafts.delete(path);
    toast("Removed ", named(), ".");
    if (!page.signal.aborted) go("#/feeds", { replace: true });
  }

  function render(feed) {
    if (!mayAdminister()) return card("Settings", null, settingsList(draft));
    if (feed.origin !== "config") {
      return [form.render(), h("div.actions", button("button.danger", "Remove this feed", () => remove().catch(toastFailure)))];
    }
    const where = notice("past", "This feed is in the config file", {
      message: `To change or remove it, edit its [[feeds]] table in ${draft.known.config_file ?? "the config file of the daemon that lists it"}.`,
      hint: "then reload the daemon, with SIGHUP or systemctl reload",
    });
    return [where, card("Settings", null, settingsList(draft))];
  }

  return { load, render };
}

/** Approves what the next scan holds, if that is change for change what the preview showed. It goes on in any view. */
async function approveAsPreviewed(id, previewed) {
  const [path, signal] = [feedPath(id), AbortSignal.timeout(APPROVAL_MS)];
  await send("POST", `${path}/scan`);
  if (!(await settled(id, signal))) return;
  const { version, totals } = await get(`${path}/held`, { limit: 1 });
  if (totals.digest !== previewed.digest) {
    if (changeCount(totals) > 0) toast(h("bdi", id), " has changed since the preview, so its changes are held for a review.");
    return;
  }
  await send("POST", `${path}/approve`, { version });
  await settled(id, signal);
  toast(`Approved the ${counted(changeCount(totals), "change")} of `, h("bdi", id), " that the preview showed.");
}
