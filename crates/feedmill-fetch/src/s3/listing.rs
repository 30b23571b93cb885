//! Lists the objects under a prefix, page by page.

use feedmill_model::{Code, Error, FilePattern};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use rusty_s3::S3Action;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::Instant;

use super::client::Client;
use crate::FetchError;
use crate::files::names::{MAX_LISTING_BYTES, listing_too_large};
use crate::source::s3::is_addressable;
use crate::transport::{SmallRequest, read_small};

/// A page has at most 1,000 keys of 1 KiB, each of which may be percent-encoded.
const MAX_PAGE_BYTES: u64 = 4 << 20;
const MAX_PAGES: usize = 10_000;

/// The reply to `ListObjectsV2`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    is_truncated: bool,
    next_continuation_token: Option<String>,
    encoding_type: Option<String>,
    #[serde(default)]
    contents: Vec<Listed>,
    #[serde(default)]
    common_prefixes: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    key: String,
    e_tag: Option<String>,
    size: u64,
    last_modified: String,
}

#[derive(PartialEq)]
pub struct Object {
    /// The key without the prefix.
    pub name: String,
    pub etag: Option<String>,
    pub size: u64,
    pub modified: Timestamp,
}

/// The objects that `pattern` chooses. It is `None` if there is none at all under `prefix`.
pub async fn list(
    client: &Client<'_>,
    prefix: &str,
    pattern: &FilePattern,
) -> Result<Option<Vec<Object>>, FetchError> {
    let mut objects = Vec::new();
    let (mut name_bytes, mut is_empty) = (0, true);
    let mut token = None::<String>;
    for _ in 0..MAX_PAGES {
        let page = read_page(client, prefix, pattern, token.as_deref()).await?;
        is_empty &= page.contents.is_empty() && page.common_prefixes.is_empty();
        for object in page.contents {
            let key = match page.encoding_type.as_deref() {
                Some("url") => {
                    percent_decode_str(&object.key.replace('+', " ")).decode_utf8_lossy().into_owned()
                }
                _ => object.key,
            };
            let name =
                key.strip_prefix(prefix).filter(|name| is_addressable(name)).ok_or_else(not_a_listing)?;
            if pattern.matches(name) {
                name_bytes += name.len() + size_of::<Object>();
                let modified = object.last_modified.parse().map_err(|_| not_a_listing())?;
                objects.push(Object {
                    name: name.to_owned(),
                    etag: object.e_tag,
                    size: object.size,
                    modified,
                });
            }
        }
        match page.next_continuation_token {
            _ if name_bytes > MAX_LISTING_BYTES => break,
            _ if !page.is_truncated && is_empty => return Ok(None),
            _ if !page.is_truncated => {
                return Ok(Some(pattern.choose(objects, |object| (&object.name, object.modified))?));
            }
            Some(next) if !next.is_empty() && token.as_ref() != Some(&next) => token = Some(next),
            _ => return Err(not_a_listing().into()),
        }
    }
    Err(listing_too_large().into())
}

async fn read_page(
    client: &Client<'_>,
    prefix: &str,
    pattern: &FilePattern,
    token: Option<&str>,
) -> Result<Page, FetchError> {
    // A listing is a GET of the bucket itself.
    let mut action = client.spec.bucket.get_object(client.credentials.as_ref(), "");
    let always = [("list-type", "2"), ("encoding-type", "url"), ("prefix", prefix)];
    let delimiter = (!pattern.has_folders()).then_some(("delimiter", "/"));
    for (name, value) in
        always.into_iter().chain(delimiter).chain(token.map(|token| ("continuation-token", token)))
    {
        action.query_mut().insert(name, value);
    }
    let timeout = client.request.deadline().saturating_duration_since(Instant::now());
    let request = SmallRequest {
        spec: client.sign(&action),
        timeout,
        max_size: MAX_PAGE_BYTES,
        typed: client.request.typed,
    };
    let page = read_small(client.http, request).await?;
    Ok(quick_xml::de::from_reader(&page[..]).map_err(|_| not_a_listing())?)
}

fn not_a_listing() -> Error {
    Error::new(Code::File, "the store's reply is not a usable list of objects")
        .hint("check that `endpoint` in `s3` is the provider's S3 address, without the bucket")
}
