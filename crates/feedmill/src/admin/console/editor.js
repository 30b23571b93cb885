// Adding, changing and removing a feed, with a preview before anything is saved.

import { mayAdminister } from "./access.js";
import { feedPath, get, send } from "./api.js";
import { confirm, toast, toastFailure } from "./dialogs.js";
import { h } from "./dom.js";
import { describeEffect, inspectionCards } from "./inspection.js";
import { feedHref, go } from "./navigation.js";
import { button, card, notice } from "./parts.js";
import { settingsForm, settingsList } from "./settings-form.js";
import { draft as newDraft } from "./settings.js";

/** The settings that change no record, and so need no preview. */
const HARMLESS = ["every", "max_every", "stale_after", "hold_for", "timeout", "meta"];

export function addFeed(page) {
  let form;

  async function load() {
    if (!mayAdminister()) throw { message: "Only an admin's token may add feeds.", isRefusal: true };
    // It is asked for each time, so that the page notices when the daemon is gone.
    const known = await get("settings");
    return (form ??= create(known));
  }

  function create(known) {
    const draft = newDraft(known);
    let isNamed = false;
    return editor(page, draft, {
      first: ["url", "id"],
      label: "Add the feed",
      onChange(name) {
        if (name === "id") isNamed = draft.texts.get("id") !== "";
        if (name === "url" && !isNamed) draft.texts.set("id", suggestedId(draft.texts.get("url")));
      },
      // With the id, the preview would be of a change to any feed that has it already.
      inspected: ({ id, ...settings }) => settings,
      inspectPath: "inspect",
      question: ({ failure }) => failure && ["Add a feed that cannot be read?", h("bdi", failure.message)],
      async save(settings) {
        if (!settings.id) throw { code: "bad_setting", message: "The feed needs an id." };
        await send("PUT", feedPath(settings.id), settings, { headers: { "If-None-Match": "*" } });
        toast("Added ", h("bdi", settings.id), ".");
        if (!page.signal.aborted) go(feedHref(settings.id), { replace: true });
      },
    });
  }

  const render = (form) => [h("div.heading", h("h1", "Add a feed")), form.render()];
  return { title: "Add a feed", section: "#/feeds", load, render };
}

function suggestedId(url) {
  return url.match(/^\s*[a-z]+:\/\/(?:[^/]*@)?(?:www\.)?([^/:?#\s]+)/i)?.[1].toLowerCase() ?? "";
}

export function editFeed(page) {
  const { id, path } = page;
  const named = () => h("bdi", id);
  let draft;
  let form;

  async function load() {
    const [known, { own }] = await Promise.all([get("settings"), get(`${path}/settings`)]);
    const isSame = JSON.stringify([known, own]) === JSON.stringify([draft?.known, draft?.own]);
    // What somebody has begun to type is never replaced.
    if (!isSame && !draft?.isEdited()) start(known, own);
  }

  function start(known, own) {
    draft = newDraft(known, own);
    form = editor(page, draft, {
      first: ["url"],
      label: "Save",
      inspected: (patch) => Object.fromEntries(Object.entries(patch).filter(([name]) => !HARMLESS.includes(name))),
      inspectPath: `${path}/inspect`,
      needsPreview: (patch) => Object.keys(patch).some((name) => !HARMLESS.includes(name)),
      question: (inspection) => [
        ["Save the settings of ", named(), "?"],
        inspection.failure ? ["The feed cannot be read with them: ", h("bdi", inspection.failure.message)] : describeEffect(inspection),
      ],
      async save(patch) {
        await send("PATCH", path, patch);
        start(known, (await get(`${path}/settings`)).own);
        await page.refresh();
        toast("Saved the settings of ", named(), ".");
      },
    });
  }

  async function remove() {
    const text = "Its records and history are deleted here, and the app is told that the feed is gone. This cannot be undone.";
    if (!(await confirm(["Remove ", named(), "?"], text, "Remove"))) return;
    await send("DELETE", path);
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

/** A form with its preview. `inspected` gives the part of the draft's patch that the preview depends on. */
function editor(page, draft, { first, label, onChange, inspected, inspectPath, needsPreview = () => true, question, save }) {
  const form = settingsForm(page, draft, first, onChange ?? (() => {}));
  let preview;
  let refusal;
  let doing = null;

  function isPreviewCurrent() {
    try {
      return preview?.of === JSON.stringify(inspected(draft.patch()));
    } catch {
      return false;
    }
  }

  async function inspect(patch) {
    const settings = inspected(patch);
    const inspection = await send("POST", inspectPath, settings, { signal: page.signal });
    preview = { inspection, of: JSON.stringify(settings) };
  }

  async function commit(patch) {
    if (needsPreview(patch)) {
      if (!isPreviewCurrent()) await inspect(patch);
      page.redraw();
      if (preview.inspection.failure?.code === "rekey_required") throw preview.inspection.failure;
      const asked = question(preview.inspection);
      if (asked && !(await confirm(...asked, label))) return;
    }
    await save(patch);
  }

  async function run(action) {
    if (doing) return;
    [doing, refusal] = [action, null];
    page.redraw();
    try {
      await action(draft.patch());
    } catch (failure) {
      refusal = failure;
    }
    doing = null;
    page.redraw();
    if ((refusal ?? preview?.inspection.failure)?.code === "rekey_required") form.reveal("rekey");
  }

  function tryWith(name, text) {
    form.edit(name, text);
    run(inspect);
  }

  function state() {
    if (doing) return doing === inspect ? "Reading the feed…" : "Checking and saving…";
    if (refusal || !preview) return "";
    if (!isPreviewCurrent()) return "The settings have changed since the preview.";
    return preview.inspection.failure ? "The feed cannot be read like this." : describeEffect(preview.inspection);
  }

  function render() {
    const onsubmit = (event) => {
      event.preventDefault();
      run(inspect);
    };
    return h(
      "form.stack",
      { onsubmit, "aria-label": "Settings" },
      card("Settings", null, form.render()),
      preview && inspectionCards({ ...page, tryWith }, preview.inspection, draft, form),
      h(
        "div.decision",
        h("div.refusal", { role: "alert" }, refusal && notice("bad", "That did not work", refusal)),
        h("p", { role: "status" }, state()),
        h(
          "div.actions",
          h("button", { "aria-disabled": doing && "true" }, "Preview"),
          button("button.primary", label, draft.isEdited() && !doing && (() => run(commit))),
        ),
      ),
    );
  }

  return { render };
}
