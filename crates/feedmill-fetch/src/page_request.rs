//! The URL and the body by which one page of a feed is asked for.

use feedmill_model::{Code, Error, MaskedUrl, PageRules, Settings};
use hyper::body::Bytes;
use serde_json::{Map, Value};
use url::{Url, form_urlencoded};

use crate::source::{Protocol, SourceSpec, is_http};

const CURSOR: &str = "{cursor}";
const PAGE: &str = "{page}";

/// A request for one page. Two that are equal get the same page.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PageRequest {
    pub(crate) url: Url,
    pub(crate) body: Option<Bytes>,
}

/// Which page is wanted.
#[derive(Clone, Copy, Default)]
pub struct Position<'a> {
    /// The cursor that the page before gave.
    pub cursor: Option<&'a Value>,
    /// The page's number.
    pub number: u64,
}

impl PageRequest {
    /// The request for the page at `position`. It is `None` unless the source is an HTTP one.
    pub fn new(source: &SourceSpec, rules: &PageRules, position: Position) -> Option<PageRequest> {
        let Protocol::Http(spec) = &source.protocol else { return None };
        let mut url = spec.url.clone();
        let cursor =
            position.cursor.map(|cursor| cursor.as_str().map_or_else(|| cursor.to_string(), str::to_owned));
        let value = if rules.counts() { Some(position.number.to_string()) } else { cursor };
        if let Some((name, value)) = rules.param.as_ref().zip(value) {
            // The other parameters stay as they were typed, since a signature may cover them.
            let is_other =
                |pair: &&str| form_urlencoded::parse(pair.as_bytes()).all(|(other, _)| other != *name);
            let others: Vec<_> =
                url.query().into_iter().flat_map(|query| query.split('&')).filter(is_other).collect();
            let query = form_urlencoded::Serializer::new(others.join("&")).append_pair(name, &value).finish();
            url.set_query(Some(&query));
        }
        Some(PageRequest { url, body: spec.body.as_ref().map(|template| fill(template, position)) })
    }

    /// The request for a `link` in the page that was answered from `base`. It has the same body as this one.
    pub fn follow(&self, base: Option<&MaskedUrl>, link: &str) -> Result<PageRequest, Error> {
        let base = base.and_then(|base| Url::parse(base.expose()).ok());
        let url = base.as_ref().unwrap_or(&self.url).join(link.trim()).ok().filter(is_http);
        let mut url = url.ok_or_else(|| {
            Error::new(Code::Redirect, "the link to the next page is not an HTTP URL").hint("check `pages`")
        })?;
        url.set_fragment(None);
        Ok(PageRequest { url, body: self.body.clone() })
    }
}

/// The JSON of a `body`, with its placeholders replaced.
pub(crate) fn fill(template: &Map<String, Value>, position: Position) -> Bytes {
    let mut body = Value::Object(template.clone());
    visit_texts(&mut body, &mut |text| match text.as_str() {
        Some(CURSOR) => *text = position.cursor.cloned().unwrap_or_default(),
        Some(PAGE) => *text = position.number.into(),
        _ => {}
    });
    body.to_string().into()
}

fn visit_texts(value: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_texts(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| visit_texts(field, visit)),
        text => visit(text),
    }
}

/// Fails if the options of `pages` and the placeholders of `body` do not fit together.
pub(crate) fn check(settings: &Settings) -> Result<(), Error> {
    let (mut has_cursor, mut has_page) = (false, false);
    visit_texts(&mut settings.body.clone().into(), &mut |text| {
        (has_cursor, has_page) = (has_cursor || text == CURSOR, has_page || text == PAGE);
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
