//! The console's files, which are part of the binary.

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
        "access.js" "api.js" "app.js" "audit.js" "changes.js" "charts.js" "corrections.js" "decisions.js" "dialogs.js"
        "difference.js" "dom.js" "failures.js" "feed.js" "feed-records.js" "feed-status.js" "feeds.js" "fixes.js" "format.js"
        "held.js" "holds.js" "navigation.js" "overview.js" "parts.js" "problems.js" "record.js" "records.js" "searching.js"
        "selection.js" "upload.js" "waiting.js"
        "settings/controls.js" "settings/draft.js" "settings/editor.js" "settings/filter.js" "settings/form.js"
        "settings/inspection.js" "settings/mapping.js" "settings/pages.js" "settings/saving.js" "settings/tables.js";
};

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    [INDEX].iter().chain(ASSETS).fold(Router::new(), |router, &(path, kind, text)| {
        router.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], text) }))
    })
}
