//! Makes a record of each item of a product. A product that gives a lot of JSON is handed out in several turns.

use feedmill_shape::{Detail, Expand, Input, ProblemKind, ProblemSet, Value};

use super::expansion::{Expansion, Progress};
use super::key;
use super::options::ParseOptions;
use super::output::{Output, Record};
use super::parser::Parser;
use crate::Result;

/// A turn ends with the record that takes it past this much output.
const TURN_BYTES: usize = 1 << 20;
/// What copying one member of a product counts as, against the size limit of its records.
const MEMBER_BYTES: usize = 4;

impl Parser {
    /// Gives the first turn of a product's records, or one rejected record if they would be too large in all.
    pub(super) fn expand(
        &mut self,
        options: &ParseOptions,
        expand: &Expand,
        raw: &[u8],
        out: &mut Output,
        records: &mut Vec<Record>,
    ) -> Result<Progress> {
        let mut expansion = self.start_expansion(options, expand, raw)?;
        let start = out.mark();
        let first_record = records.len();
        let copies = self.tree.count_members(expansion.product).saturating_mul(expansion.items.len());
        if copies.saturating_mul(MEMBER_BYTES) <= options.limits.expanded_size() {
            self.write_turn(options, &mut expansion, out, records)?;
            if self.rest_fits(options, &mut expansion, out.bytes_since(start), out)? {
                return Ok(self.keep(expansion));
            }
        }
        out.rewind(start);
        records.truncate(first_record);
        expansion.problems.add(ProblemKind::ProductTooLarge);
        records.push(out.start_record(&expansion.product_key, &expansion.prefix, expansion.problems));
        Ok(Progress::Done)
    }

    /// Appends further records of the raw record that the latest call left [`Progress::Paused`].
    pub fn resume(
        &mut self,
        options: &ParseOptions,
        out: &mut Output,
        records: &mut Vec<Record>,
    ) -> Result<Progress> {
        let Some(mut expansion) = self.paused.take() else { return Ok(Progress::Done) };
        self.write_turn(options, &mut expansion, out, records)?;
        Ok(self.keep(expansion))
    }

    /// Writes only the items that have this key, which collects the details of their problems.
    pub(super) fn explain_items(
        &mut self,
        options: &ParseOptions,
        expand: &Expand,
        raw: &[u8],
        key: &str,
    ) -> Result<()> {
        let mut expansion = self.start_expansion(options, expand, raw)?;
        if expansion.items.len() > 1 && !key.is_empty() && key == expansion.product_key {
            self.details.get_or_insert_default().push(Detail {
                kind: ProblemKind::ProductTooLarge,
                field: expand.field().name().to_owned(),
                value: None,
                hint: Some(options.limits.expansion_hint().into()),
                source: None,
            });
            return Ok(());
        }
        let mut out = Output::default();
        while out.bytes() < TURN_BYTES
            && let Some(item) = expansion.advance(options, &self.tree)
        {
            if expansion.key == key {
                self.write_item(options, &expansion, item, &mut out)?;
            }
        }
        Ok(())
    }

    fn start_expansion(&mut self, options: &ParseOptions, expand: &Expand, raw: &[u8]) -> Result<Expansion> {
        self.paused = None;
        let mut problems = ProblemSet::default();
        let mut product_key = String::new();
        let product = self.build_product(options, raw, &mut product_key, &mut problems)?;
        options.names.as_ref().inspect(|names| names.see(&self.tree, product));
        let mut items = Vec::new();
        let product = expand.take_items(&mut self.tree, product, &mut items);
        items.extend(items.is_empty().then_some(Value::Empty));
        let mut prefix = String::new();
        match options.key.len() {
            1 => key::write_part(&product_key, &mut prefix),
            _ => prefix.clone_from(&product_key),
        }
        Ok(Expansion { product, items, next: 0, problems, product_key, prefix, key: String::new() })
    }

    fn keep(&mut self, expansion: Expansion) -> Progress {
        self.paused = Some(expansion).filter(|it| !it.is_done());
        if self.paused.is_some() { Progress::Paused } else { Progress::Done }
    }

    fn write_turn(
        &mut self,
        options: &ParseOptions,
        expansion: &mut Expansion,
        out: &mut Output,
        records: &mut Vec<Record>,
    ) -> Result<()> {
        let start = out.mark();
        let first_record = records.len();
        while out.bytes_since(start) + size_of_val(&records[first_record..]) < TURN_BYTES
            && let Some(item) = expansion.advance(options, &self.tree)
        {
            records.push(self.write_item(options, expansion, item, out)?);
        }
        Ok(())
    }

    /// Whether the product stays within its limit, when its items so far have given `written` bytes. The others are
    /// written and discarded, because a record that has been handed out cannot be taken back.
    fn rest_fits(
        &mut self,
        options: &ParseOptions,
        expansion: &mut Expansion,
        mut written: usize,
        out: &mut Output,
    ) -> Result<bool> {
        let resume_at = expansion.next;
        let start = out.mark();
        loop {
            // A whole record's worth of items shows where the total is heading, so a refusal need not wait for it.
            let projected = (written / expansion.next).saturating_mul(expansion.items.len());
            if written > options.limits.size && projected > options.limits.expanded_size() {
                return Ok(false);
            }
            let Some(item) = expansion.advance(options, &self.tree) else { break };
            self.write_item(options, expansion, item, out)?;
            written += out.bytes_since(start);
            out.rewind(start);
        }
        expansion.next = resume_at;
        Ok(true)
    }

    fn write_item(
        &mut self,
        options: &ParseOptions,
        expansion: &Expansion,
        item: Value,
        out: &mut Output,
    ) -> Result<Record> {
        let mark = self.tree.mark();
        let own = self.tree.copy(expansion.product);
        let input = Input {
            record: self.tree.overlay(own, item),
            product: expansion.product,
            key: &expansion.key,
            product_key: Some(&expansion.product_key),
        };
        let record = self.write_one(options, input, &expansion.prefix, expansion.problems, out);
        self.tree.rewind(mark);
        record
    }
}
