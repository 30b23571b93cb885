//! The placeholders of a feed's `body`, and whether they fit its `pages`.

use feedmill_model::{Body, Error, PageRules, Settings};
use serde_json::Value;

pub const CURSOR: &str = "{cursor}";
pub const PAGE: &str = "{page}";

pub fn visit_texts(value: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_texts(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| visit_texts(field, visit)),
        text => visit(text),
    }
}

/// Fails if the options of `pages` and the placeholders of `body` do not fit together.
pub fn check(settings: &Settings) -> Result<(), Error> {
    let mut has_cursor = false;
    let mut has_page = false;
    visit_texts(&mut settings.body.as_ref().map(Body::expose).into(), &mut |text| {
        has_cursor |= text == CURSOR;
        has_page |= text == PAGE;
    });
    let rules = settings.page_rules().cloned().unwrap_or_default();
    let PageRules { next, cursor, param, more, start, step, total } = &rules;
    let is_numbered = start.is_some() || step.is_some();
    let (cause, hint) = if [next, cursor, param, more, total]
        .into_iter()
        .flatten()
        .any(|text| text.trim().is_empty())
    {
        ("an option is empty", "give it a value, or leave it out")
    } else if next.is_some() && (cursor.is_some() || param.is_some() || is_numbered)
        || cursor.is_some() && is_numbered
    {
        (
            "it mixes ways to find the next page",
            "give `next`, or `cursor`, or `param` with any `start` and `step`",
        )
    } else if cursor.is_some() && param.is_none() && !has_cursor {
        ("nothing takes the cursor", "name a query parameter in `param`, or put \"{cursor}\" in `body`")
    } else if rules.counts() && param.is_none() && !has_page {
        ("nothing takes the page's number", "name a query parameter in `param`, or put \"{page}\" in `body`")
    } else if has_cursor && cursor.is_none() {
        (
            "`body` has \"{cursor}\", but no `cursor` is set",
            "set it as in pages = { cursor = \"pageInfo/endCursor\" }",
        )
    } else if has_page && !rules.counts() {
        ("`body` has \"{page}\", but the pages are not counted", "set pages = { start = 1 }")
    } else if *step == Some(0) {
        ("`step` is 0", "leave it out to count by 1")
    } else if settings.max_pages() == 0 {
        return Err(Error::bad_setting("max_pages", "it is 0", "leave it out to get the default"));
    } else {
        return Ok(());
    };
    Err(Error::bad_setting("pages", cause, hint))
}
