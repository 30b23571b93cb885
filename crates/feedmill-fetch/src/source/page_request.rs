//! The URL and the posted data by which one page of a feed is asked for.

use bytes::Bytes;
use feedmill_model::{Code, Error, MaskedUrl, PageRules};
use serde_json::{Map, Value};
use url::{Url, form_urlencoded};

use crate::source::http::is_http;
use crate::source::placeholders::{CURSOR, PAGE, visit_texts};
use crate::source::spec::{Protocol, SourceSpec};

/// A request for one page. Two that are equal get the same page.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PageRequest {
    pub(crate) url: Url,
    pub(crate) post_data: Option<Bytes>,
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
        Some(PageRequest {
            url,
            post_data: spec.options().json.as_ref().map(|template| fill(template, position)),
        })
    }

    /// The request for a `link` in the page that was answered from `base`. It posts the same data as this one.
    pub fn follow(&self, base: Option<&MaskedUrl>, link: &str) -> Result<PageRequest, Error> {
        let base = base.and_then(|base| Url::parse(base.expose()).ok());
        let url = base.as_ref().unwrap_or(&self.url).join(link.trim()).ok().filter(is_http);
        let mut url = url.ok_or_else(|| {
            Error::new(Code::Redirect, "the link to the next page is not an HTTP URL").hint("check `pages`")
        })?;
        url.set_fragment(None);
        Ok(PageRequest { url, post_data: self.post_data.clone() })
    }

    /// Whether both requests go to the same origin.
    pub fn has_origin_of(&self, other: &PageRequest) -> bool {
        self.url.origin() == other.url.origin()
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
