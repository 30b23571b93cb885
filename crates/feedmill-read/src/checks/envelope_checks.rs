//! Reads what a feed holds besides its records, once all of it has been split.

use feedmill_model::{Error, Identity, Problem};
use feedmill_shape::{ProblemSet, Tree, Value};
use feedmill_spool::Paging;

use super::page_signs::{MorePages, PageSigns, is_full_shopify_page};
use super::unread_lists::other_records;
use crate::ReadSpec;
use crate::formats::{json, xml};
use crate::news::Info;
use crate::record::{ParseOptions, Parser, Syntax};
use crate::spec::limits::Limits;

/// A longer first record is not kept for comparing other lists with.
const MAX_RECORD_BYTES: usize = 256 << 10;
/// A feed has no other list if what surrounds its records is shorter than this.
const MIN_LIST_BYTES: usize = 40;

pub struct EnvelopeChecks {
    first_record: Vec<u8>,
    paging: Paging,
    page_size: Option<u64>,
    is_http: bool,
    is_one_page: bool,
    /// What the links of a news feed's root are relative to.
    pub base: Option<url::Url>,
    limits: Limits,
}

/// What surrounds a feed's records.
pub struct EnvelopeFacts {
    /// A news feed's own fields.
    pub info: Option<Info>,
    /// A problem for each kind of record that was passed over.
    pub problems: Vec<Problem>,
    /// The names of the records' fields.
    pub source_fields: Vec<String>,
    pub more: Option<MorePages>,
    pub error: Option<Error>,
}

impl EnvelopeChecks {
    pub fn new(
        first_record: Option<&[u8]>,
        syntax: &Syntax,
        paging: Paging,
        spec: &ReadSpec,
    ) -> EnvelopeChecks {
        let kept =
            first_record.filter(|raw| raw.len() <= MAX_RECORD_BYTES && !matches!(syntax, Syntax::Csv(_)));
        let first_record = kept.unwrap_or_default().to_vec();
        EnvelopeChecks {
            first_record,
            paging,
            page_size: spec.page_size,
            is_http: spec.address.is_some(),
            is_one_page: spec.is_one_page,
            base: None,
            limits: spec.limits,
        }
    }

    pub fn read(
        &self,
        envelope: &[u8],
        options: &ParseOptions,
        identity: &Identity,
        records: u64,
    ) -> EnvelopeFacts {
        let is_xml = matches!(options.syntax(), Syntax::Xml(_));
        let mut parser = Parser::default();
        let mut signs = PageSigns::from_headers(&self.paging);
        let mut parse = |syntax, raw: &[u8]| {
            let options = (!raw.is_empty()).then(|| ParseOptions::bare(syntax, self.limits))?;
            parser.build(&options, raw, &mut ProblemSet::default()).ok()
        };
        let document = parse(envelope_syntax(options), envelope);
        let first = parse(options.syntax().clone(), if options.is_news() { &[] } else { &self.first_record });
        let tree = &parser.tree;
        let fields: Vec<_> =
            first.iter().flat_map(|first| tree.fields(*first)).map(|(name, _)| name.to_owned()).collect();
        let lists = match is_xml {
            _ if options.is_news() || envelope.len() < MIN_LIST_BYTES => Vec::new(),
            true => xml::detect::Outline::new(envelope, self.limits.depth, &identity.key).other_lists(),
            false => json::outline::Outline::new(envelope, &identity.key).other_lists(),
        };
        let others = other_records(lists, &fields, identity);
        document.inspect(|document| signs.add_envelope(tree, *document));
        signs.is_full_shopify_page = !is_xml && is_full_shopify_page(&fields, records, self.page_size);
        let info = document
            .filter(|_| options.is_news())
            .map(|document| Info::new(tree, document, self.base.as_ref()));
        let fields = if let Syntax::Csv(table) = options.syntax() { table.columns.clone() } else { fields };
        let is_settled = self.is_one_page || self.paging.is_walked;
        let more = signs.more_pages(records, identity.mode, self.is_http).filter(|_| !is_settled);
        let problems = others.into_iter().chain(more.as_ref().map(MorePages::problem)).collect();
        let error = signs.error().filter(|_| records == 0);
        EnvelopeFacts { info, problems, source_fields: fields, more, error }
    }
}

/// Parses a document that has had its records taken out.
pub fn parse_envelope(envelope: &[u8], options: &ParseOptions, limits: Limits) -> Option<(Tree, Value)> {
    let mut parser = Parser::default();
    let bare = ParseOptions::bare(envelope_syntax(options), limits);
    let document =
        (!envelope.is_empty()).then(|| parser.build(&bare, envelope, &mut ProblemSet::default()))?.ok()?;
    Some((parser.tree, document))
}

fn envelope_syntax(options: &ParseOptions) -> Syntax {
    if matches!(options.syntax(), Syntax::Xml(_)) { Syntax::Xml(Default::default()) } else { Syntax::Json }
}
