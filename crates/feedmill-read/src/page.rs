//! Reads what one page of a feed says about the next. Its records are counted, and not parsed.

use feedmill_model::{Code, Error, Format, Identity, Mode, Names, PageRules, Paths, Settings};
use feedmill_shape::{Field, ProblemSet, Tree, Value};
use feedmill_spool::{Paging, Part, SpoolDir};
use memchr::memmem;
use twox_hash::XxHash3_64;

use crate::bytes::Text;
use crate::checks::page_signs::{MorePages, PageSigns, flag};
use crate::error::excerpt;
use crate::formats::sniff::sniff_sheet;
use crate::record::{ParseOptions, Syntax};
use crate::stream::reader::Reader;
use crate::stream::shared::Shared;
use crate::vocabulary::{Meaning, Role};
use crate::{Chunk, OpenOptions, Output, Parser, ReadSpec, RecordStream, Result};

/// How much of a page shows whether it is a sitemap index or only a list of errors.
const HEAD_BYTES: usize = 16 << 10;
/// The most sitemaps that the protocol allows in an index.
const MAX_SITEMAPS: u64 = 50_000;

/// What a page says.
#[derive(Default)]
pub struct Page {
    /// How many records it has.
    pub records: u64,
    /// A hash of its first and last keys, by which a repeat of it is told.
    pub keys: u64,
    /// The size of its text.
    pub text_bytes: u64,
    /// The next page's link, or every link of a sitemap index.
    pub links: Vec<String>,
    /// Whether it is a sitemap index, and so no part of the feed itself.
    pub is_index: bool,
    /// Whether it is a workbook, whose records are not counted.
    pub is_workbook: bool,
    /// The value at `cursor`.
    pub cursor: Option<serde_json::Value>,
    /// A hash of each of its raw records.
    pub hashes: Vec<u64>,
    /// The value at `more`.
    pub more: Option<bool>,
    /// The value of a field with a usual name for that.
    pub seems_more: Option<bool>,
    /// The value at `total`, or else of a field or a header with a usual name for that.
    pub total: Option<u64>,
    /// The number of pages that it states.
    pub pages: Option<u64>,
    /// The same, even if the number may be that of its records.
    pub possible_pages: Option<u64>,
    /// Present if it is a page of a `full` feed that names a next page.
    pub next: Option<MorePages>,
    /// The failure that it reports in place of records.
    pub error: Option<Error>,
}

/// Reads the pages of one feed, in their order. It blocks.
pub struct PageReader {
    spec: ReadSpec,
    rules: PageRules,
    spool: SpoolDir,
    identity: Option<Identity>,
    /// Whether pages are asked for by POST, as those of GraphQL are.
    is_posted: bool,
}

impl PageReader {
    /// `stored` is the feed's identity, if it has been scanned before.
    pub fn new(
        spec: &ReadSpec,
        settings: &Settings,
        stored: Option<&Identity>,
        spool: &SpoolDir,
    ) -> PageReader {
        PageReader {
            spec: spec.clone(),
            rules: settings.page_rules().cloned().unwrap_or_default(),
            spool: spool.clone(),
            identity: stored.filter(|stored| !spec.changes_identity(stored)).cloned(),
            is_posted: settings.body.is_some(),
        }
    }

    /// Reads a page. It fails with `rate_limited` if the page only says to ask again later.
    pub fn read(&mut self, mut part: Part) -> Result<Page> {
        let paging = std::mem::take(&mut part.paging);
        let mut text = Text::open(part, &self.spec, &self.spool, &|_| Ok(()))?;
        text.peek(HEAD_BYTES)?;
        let (head, is_whole) = text.peeked();
        if self.rules.is_auto() && is_sitemap_index(head) {
            return self.read_index(text);
        }
        if is_whole && let Ok(serde_json::Value::Object(reply)) = serde_json::from_slice(head) {
            let errors =
                reply.get("errors").filter(|errors| errors.as_array().is_some_and(|list| !list.is_empty()));
            errors.map_or(Ok(()), |errors| Err(reply_error(&errors.to_string())))?;
            if reply.keys().all(|name| self.is_about_pages(name)) && !reply.values().any(has_list) {
                return self.read_without_list(head, &paging);
            }
        }

        // A workbook has nothing around its rows, so only its headers can name a next page.
        let is_workbook = text.layers.workbook.is_some() || sniff_sheet(head, self.spec.format).is_some();
        if is_workbook && self.rules.is_auto() {
            return Ok(Page { links: Vec::from_iter(paging.next), is_workbook: true, ..Page::default() });
        }

        let options =
            OpenOptions { stored: self.identity.as_ref(), ..OpenOptions::new(&self.spec, &self.spool) };
        let mut reader =
            Reader::open(text, options, Paging::default(), &Shared::new(&self.spec), &mut Vec::new())?;
        let mut page = Page::default();
        let mut chunk = Chunk::default();
        let mut last = 0;
        while reader.next_chunk(&mut chunk)? {
            if page.records == 0 {
                page.keys = key_hash(&chunk, 0)?;
            }
            page.records += chunk.count() as u64;
            page.hashes.extend((0..chunk.count()).map(|index| XxHash3_64::oneshot(&chunk.raw(index))));
            last = key_hash(&chunk, chunk.count() - 1)?;
        }
        page.keys ^= last.rotate_left(1);
        page.text_bytes = reader.text_bytes();
        if page.records > 0 {
            self.identity = Some(reader.identity().clone());
        }
        let (tree, document) = reader.document().unwrap_or((Tree::default(), Value::Empty));
        self.read_document(&tree, document, &paging, &mut page).map(|()| page)
    }

    /// Whether a field of this name can be in a reply that has nothing but facts about its pages.
    fn is_about_pages(&self, name: &str) -> bool {
        let PageRules { next, cursor, more, total, .. } = &self.rules;
        let roles =
            [Role::NextPage, Role::NextCursor, Role::HasMore, Role::Total, Role::Count, Role::PageCount];
        roles.into_iter().any(|role| Meaning::listed(name).is(role))
            || [next, cursor, more, total].into_iter().flatten().any(|path| path == name)
    }

    /// Reads a page that leaves its list out because it is empty, as JSON made from protocol buffers does.
    fn read_without_list(&self, text: &[u8], paging: &Paging) -> Result<Page> {
        let mut parser = Parser::default();
        let mut page = Page::default();
        let options = ParseOptions::bare(Syntax::Json, self.spec.limits);
        let document = parser.build(&options, text.trim_ascii(), &mut ProblemSet::default())?;
        self.read_document(&parser.tree, document, paging, &mut page).map(|()| page)
    }

    fn read_document(&self, tree: &Tree, document: Value, paging: &Paging, page: &mut Page) -> Result<()> {
        let text = |path: &Option<String>| Field::new(path.as_ref()?).text(tree, document);
        if self.is_posted
            && let errors @ Value::List(_) = tree.get(document, "errors")
        {
            let texts = tree.items(errors).flat_map(|error| {
                [tree.get(error, "message"), tree.get(tree.get(error, "extensions"), "code")]
            });
            return Err(reply_error(
                &texts.filter_map(|text| tree.text_of(text)).collect::<Vec<_>>().join(" "),
            ));
        }
        let mut signs = PageSigns::from_headers(paging);
        signs.add_envelope(tree, document);
        if self.rules.is_auto() && (signs.has_more != Some(false) || paging.next.is_some()) {
            page.links.extend(signs.next_link.clone());
        }
        let is_full = self.spec.mode.or(self.identity.as_ref().map(|it| it.mode)) == Some(Mode::Full);
        page.next = signs.more_pages(page.records, Mode::Full, true).filter(|more| more.has_next && is_full);
        page.error = signs.error().filter(|_| page.records == 0);
        page.seems_more = signs.has_more;
        page.pages = signs.pages(page.records).filter(|_| !self.rules.ignores_total());
        page.possible_pages = signs.possible_pages();
        page.links.extend(text(&self.rules.next).map(str::to_owned));
        page.cursor = text(&self.rules.cursor).map(|cursor| {
            // A cursor that is a JSON number goes back as one.
            let is_number =
                Field::new(self.rules.cursor.as_deref().unwrap_or_default()).is_literal(tree, document);
            cursor.parse::<i64>().ok().filter(|_| is_number).map_or_else(|| cursor.into(), Into::into)
        });
        page.more = text(&self.rules.more).and_then(flag);
        page.total = match self.rules.total_header() {
            Some(_) => paging.total,
            None if self.rules.total.is_none() => signs.total,
            None if self.rules.ignores_total() => None,
            None => text(&self.rules.total).and_then(|total| total.parse().ok()),
        };
        let options = [
            ("more", &self.rules.more, page.more.is_none()),
            ("total", &self.rules.total, page.total.is_none() && !self.rules.ignores_total()),
        ];
        match options
            .into_iter()
            .find(|(_, path, is_missing)| path.is_some() && *is_missing && page.records > 0)
        {
            Some((name, path, _)) => {
                let cause = format!("the page has no `{}`", excerpt(path.as_deref().unwrap_or_default()));
                Err(Error::new(Code::Malformed, cause).hint(format!("check `{name}` in `pages`")))
            }
            None => Ok(()),
        }
    }

    fn read_index(&self, text: Text) -> Result<Page> {
        let spec = ReadSpec {
            format: Some(Format::Xml),
            record: Some(Paths(vec!["sitemap".to_owned()])),
            key: Some(Names(vec!["loc".to_owned()])),
            max_records: MAX_SITEMAPS,
            ..ReadSpec::default()
        };
        let options = OpenOptions::new(&spec, &self.spool);
        let mut reader =
            Reader::open(text, options, Paging::default(), &Shared::new(&spec), &mut Vec::new())?;
        let mut page = Page { is_index: true, ..Page::default() };
        let mut chunk = Chunk::default();
        while reader.next_chunk(&mut chunk)? {
            for index in 0..chunk.count() {
                let link =
                    Some(key(&chunk, index)?).filter(|link| (1..=crate::MAX_KEY_BYTES).contains(&link.len()));
                let unusable = || Error::new(Code::Malformed, "a sitemap of the index has no usable `loc`");
                page.links.push(link.ok_or_else(|| unusable().hint("tell the feed's owner"))?);
            }
        }
        Ok(page)
    }
}

fn has_list(value: &serde_json::Value) -> bool {
    value.is_array() || value.as_object().is_some_and(|fields| fields.values().any(has_list))
}

fn is_sitemap_index(head: &[u8]) -> bool {
    let at = memmem::find(head, b"<sitemapindex");
    at.is_some_and(|at| {
        head[..at]
            .split(|byte| *byte == b'<')
            .skip(1)
            .all(|tag| tag.starts_with(b"?") || tag.starts_with(b"!"))
    })
}

fn key(chunk: &Chunk, index: usize) -> Result<String> {
    let mut output = Output::default();
    let record = Parser::default().parse(&chunk.options, &chunk.raw(index), &mut output)?;
    Ok(output.key(&record).to_owned())
}

fn key_hash(chunk: &Chunk, index: usize) -> Result<u64> {
    key(chunk, index).map(|key| XxHash3_64::oneshot(key.as_bytes()))
}

/// GraphQL reports failures, and throttling too, with status 200.
fn reply_error(errors: &str) -> Error {
    if errors.to_ascii_lowercase().contains("throttled") {
        return Error::new(Code::RateLimited, "the API is throttling the requests")
            .hint("ask for smaller pages, or raise `timeout` so that the scan can wait");
    }
    Error::new(Code::NotAFeed, format!("the reply reports errors: {:?}", feedmill_model::clip(errors, 200)))
        .hint("check `body`, the URL and the credentials")
}
