//! Parses a product that may have several rows.

use feedmill_shape::{Input, ProblemKind, ProblemLog, ProblemSet, ROWS, Tree, Value};

use super::key;
use super::options::{ParseOptions, ROW_SEPARATOR, Syntax};
use super::output::{Output, Record};
use super::parser::Parser;
use crate::Result;
use crate::formats::rows::{merge_plain, merge_shopify, merge_variants, shopify_handle};

/// Makes one product of the rows that share a key.
pub fn merge_rows(tree: &mut Tree, rows: &[Value], syntax: &Syntax) -> Value {
    match (syntax.variants(), syntax) {
        (Some(columns), _) => merge_variants(tree, rows, columns),
        (None, Syntax::Csv(table)) if shopify_handle(&table.columns).is_some() => merge_shopify(tree, rows),
        (None, _) => merge_plain(tree, rows),
    }
}

impl Parser {
    /// Makes one record of a product's rows.
    pub(super) fn parse_product(
        &mut self,
        options: &ParseOptions,
        raw: &[u8],
        out: &mut Output,
    ) -> Result<Record> {
        let mut problems = ProblemSet::default();
        let mut key = String::new();
        let product = self.build_product(options, raw, &mut key, &mut problems)?;
        // The rules may name the columns of the first variant.
        let first = self.tree.items(self.tree.get(product, ROWS)).next().unwrap_or(Value::Empty);
        let input =
            Input { record: self.tree.overlay(product, first), product, key: &key, product_key: None };
        self.write_one(options, input, "", problems, out)
    }

    pub(super) fn build_product(
        &mut self,
        options: &ParseOptions,
        raw: &[u8],
        key: &mut String,
        problems: &mut ProblemSet,
    ) -> Result<Value> {
        self.tree.clear();
        let mut rows = Vec::new();
        for row in raw.split(|byte| options.group_rows && *byte == ROW_SEPARATOR) {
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

    /// Writes a product or one of its items. `prefix` is what the keys of all those items start with.
    pub(super) fn write_one(
        &mut self,
        options: &ParseOptions,
        input: Input,
        prefix: &str,
        problems: ProblemSet,
        out: &mut Output,
    ) -> Result<Record> {
        let mut record = out.start_record(input.key, prefix, problems);
        if !key::is_usable(input.key) {
            record.problems.add(ProblemKind::BadKey);
        }
        let depth = self.write_record(options, input, &mut record.problems, &mut out.bodies)?;
        record.body.end = out.bodies.len();
        options.limits.check_written(depth, record.body.len())?;
        Ok(record)
    }
}
