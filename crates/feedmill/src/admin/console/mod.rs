//! The console's files, which are part of the binary.
//!
//! `app.js` routes to the views of all feeds in `fleet`, and of one in `feed`. Those show `records`, `holds` and
//! `settings`, and everything is built from `base`.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! assets {
    ($($type:literal: $($name:literal)*;)*) => {
        &[$($((concat!("/assets/", $name), $type, include_str!($name)),)*)*]
    };
}

const INDEX: (&str, &str, &str) = ("/", "text/html; charset=utf-8", include_str!("index.html"));
const ASSETS: &[(&str, &str, &str)] = assets! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "base.css" "forms.css" "views.css";
    "text/javascript; charset=utf-8":
        "app.js"
        "base/access.js" "base/api.js" "base/charts.js" "base/dialogs.js" "base/dom.js" "base/format.js"
        "base/navigation.js" "base/parts.js" "base/searching.js"
        "feed/audit.js" "feed/feed.js" "feed/lists.js" "feed/record.js" "feed/status.js" "feed/upload.js"
        "feed/waiting.js"
        "fleet/failures.js" "fleet/feeds.js" "fleet/overview.js" "fleet/selection.js"
        "holds/decisions.js" "holds/held.js" "holds/review.js"
        "records/changes.js" "records/corrections.js" "records/difference.js" "records/fixes.js"
        "records/problems.js" "records/records.js"
        "settings/controls.js" "settings/draft.js" "settings/editor.js" "settings/filter.js" "settings/form.js"
        "settings/inspection.js" "settings/mapping.js" "settings/pages.js" "settings/saving.js"
        "settings/tables.js";
};

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    [INDEX].iter().chain(ASSETS).fold(Router::new(), |router, &(path, kind, text)| {
        router.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], text) }))
    })
}
