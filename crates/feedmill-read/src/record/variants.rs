//! Parses a product that has several rows, or that `expand` makes several records of.

use feedmill_shape::{Input, ProblemKind, ProblemLog, ProblemSet, ROWS, Tree, Value, is_default_option};

use super::key;
use super::options::{ParseOptions, ROW_SEPARATOR, Syntax};
use super::output::{Output, Record};
use super::parser::Parser;
use crate::Result;
use crate::keys::shopify_handle;

/// What copying one member of a product counts as, against the size limit of its records.
const MEMBER_BYTES: usize = 4;

/// Makes one product of the rows that share a key.
pub fn merge_rows(tree: &mut Tree, rows: &[Value], syntax: &Syntax) -> Value {
    let is_shopify = matches!(syntax, Syntax::Csv(table) if shopify_handle(&table.columns).is_some());
    feedmill_shape::merge_rows(tree, rows, is_shopify)
}

impl Parser {
    pub(super) fn parse_product(
        &mut self,
        options: &ParseOptions,
        raw: &[u8],
        out: &mut Output,
        records: &mut Vec<Record>,
    ) -> Result<()> {
        let (mut problems, mut product_key, body_start) =
            (ProblemSet::default(), String::new(), out.bodies.len());
        let (product, mut items) =
            (self.build_product(options, raw, &mut product_key, &mut problems)?, Vec::new());
        let Some(expand) = &options.shape.expand else {
            // The rules may name the columns of the first variant.
            let first = self.tree.items(self.tree.get(product, ROWS)).next().unwrap_or(Value::Empty);
            let input = Input {
                record: self.tree.overlay(product, first),
                product,
                key: &product_key,
                product_key: None,
            };
            return self.write_one(options, input, 0, problems, out).map(|record| records.push(record));
        };
        options.names.as_ref().inspect(|names| names.see(&self.tree, product));
        let product = expand.take_items(&mut self.tree, product, &mut items);
        items.extend(items.is_empty().then_some(Value::Empty));
        let (mut key, mut prefix, mut copied) = (String::new(), String::new(), 0);
        match options.key.len() {
            1 => key::write_part(&product_key, &mut prefix),
            _ => prefix.clone_from(&product_key),
        }
        for item in &items {
            let mark = self.tree.mark();
            key.clone_from(&prefix);
            // An only item needs no key of its own.
            match write_item_key(options, &self.tree, *item, &mut key) {
                true if !product_key.is_empty() => {}
                false if items.len() == 1 => key.clone_from(&product_key),
                _ => key.clear(),
            }
            let own = self.tree.copy(product);
            copied += MEMBER_BYTES * (self.tree.members.len() - mark[1]);
            let input = Input {
                record: self.tree.overlay(own, *item),
                product,
                key: &key,
                product_key: Some(&product_key),
            };
            records.push(self.write_one(options, input, prefix.len(), problems, out)?);
            self.tree.rewind(mark);
            if copied.max(out.bodies.len() - body_start) > options.limits.size {
                return Err(options.limits.too_large_expanded(&product_key));
            }
        }
        Ok(())
    }

    fn build_product(
        &mut self,
        options: &ParseOptions,
        raw: &[u8],
        key: &mut String,
        problems: &mut ProblemSet,
    ) -> Result<Value> {
        self.tree.clear();
        let mut rows = Vec::new();
        for row in raw.split(|byte| *byte == ROW_SEPARATOR) {
            let mut row = self.build(options, row, problems)?;
            if rows.is_empty() {
                key::write(&options.key, options.needed_key_parts, &self.tree, row, key, problems);
            }
            if !options.group_rows {
                return Ok(row);
            } else if self.tree.members.len() > options.limits.fields {
                return Err(options.limits.group_too_wide(key));
            } else if self.tree.text.len() > options.limits.size.saturating_mul(4) {
                return Err(options.limits.group_too_large(key));
            } else if !options.expands() {
                row =
                    options.shape.edit(&mut self.tree, row, &mut ProblemLog { set: problems, details: None });
            }
            rows.push(row);
        }
        Ok(merge_rows(&mut self.tree, &rows, &options.syntax))
    }

    fn write_one(
        &mut self,
        options: &ParseOptions,
        input: Input,
        prefix: usize,
        mut problems: ProblemSet,
        out: &mut Output,
    ) -> Result<Record> {
        let (key_start, body_start) = (out.keys.len(), out.bodies.len());
        out.keys.push_str(input.key);
        if !key::is_usable(input.key) {
            problems.add(ProblemKind::BadKey);
        }
        let depth = self.write_record(options, input, &mut problems, &mut out.bodies)?;
        options.limits.check_written(depth, out.bodies.len() - body_start)?;
        Ok(Record {
            key: key_start..out.keys.len(),
            body: body_start..out.bodies.len(),
            product_key_bytes: prefix.min(input.key.len()),
            problems,
            entry_hashes: None,
        })
    }
}

/// Appends the parts of an item's key, up to its last one that has a value. Returns whether any has.
fn write_item_key(options: &ParseOptions, tree: &Tree, item: Value, key: &mut String) -> bool {
    let (start, mut end) = (key.len(), key.len());
    for field in &options.expand_key {
        key.push('|');
        if let Some(part) = field.text(tree, item).filter(|part| !is_default_option(part)) {
            key::write_part(part, key);
            end = key.len();
        }
    }
    key.truncate(end);
    end > start
}
