//! Reads ever more of the start of a feed until its layout and identity are clear.

use std::ops::Range;
use std::sync::OnceLock;

use feedmill_model::Identity;
use feedmill_shape::SampledField;

use super::identity::{identify, identify_memory};
use super::layout::{Layout, Sample};
use super::survey::{lacks_expand_key, lacks_mapping, mapping_is_stale, may_have_items, sampled_fields};
use crate::bytes::Text;
use crate::error::{ErrorAt, truncated};
use crate::finding::Finding;
use crate::record::chunk::LineEnd;
use crate::{ReadSpec, Result};

/// The sample sizes that detection tries while it is unsure. A last attempt adds the record size limit.
const SAMPLE_SIZES: [usize; 3] = [256 << 10, 2 << 20, 8 << 20];

pub fn detect(
    text: &mut Text,
    spec: &ReadSpec,
    stored: Option<&Identity>,
    sampled: Option<&OnceLock<Vec<SampledField>>>,
    findings: &mut Vec<Finding>,
) -> Result<(Layout, Identity)> {
    let noted = findings.len();
    let line = 1 + text.dropped.1 as u64;
    let needs_items = lacks_expand_key(spec, stored);
    let keeps_grouping = |stored: &Identity| stored.group_rows || spec.group_rows != Some(true);
    let is_brief = stored.is_some_and(keeps_grouping)
        && !needs_items
        && !lacks_mapping(spec, stored)
        && sampled.is_none();
    for size in SAMPLE_SIZES.into_iter().chain([spec.limits.size.saturating_add(SAMPLE_SIZES[2])]) {
        text.peek(size)?;
        let (start, is_whole) = text.peeked();
        let line_end = LineEnd::of(start);
        // Detection lists the sample's records, and may copy its header.
        let listing = start.len() + size_of::<Range<usize>>() * line_end.count(start) as usize;
        text.report(listing)?;
        let mut sample = Sample { text: start, is_whole, spec, stored, is_brief };
        let place = |(at, error): ErrorAt| error.at(format!("line {}", line + line_end.count(&start[..at])));
        findings.truncate(noted);
        let mut located = sample.locate(findings);
        if sample.is_brief && matches!(&located, Ok(Some(layout)) if mapping_is_stale(&sample, layout)) {
            sample.is_brief = false;
            findings.truncate(noted);
            located = sample.locate(findings);
        }
        let mut layout = match located {
            // A structural error is reported first, because any other error would only be a result of it.
            Ok(Some(Layout { error: Some(error), .. })) => return Err(place(error)),
            Ok(Some(layout)) => layout,
            Ok(None) if is_whole => return Err(truncated("the file ends within its header")),
            Ok(None) => continue,
            Err(error) => return Err(error),
        };
        let is_key_given = stored.is_some() || spec.key.is_some() && layout.record.is_some();
        let has_seen_enough = size >= SAMPLE_SIZES[2] && (is_key_given || !layout.records.is_empty());
        let has_items =
            || layout.records.iter().any(|it| may_have_items(spec, &layout.syntax, &start[it.clone()]));
        if layout.is_sure && (!needs_items || has_items()) || is_whole || has_seen_enough {
            text.report(listing + identify_memory(&sample, &layout))?;
            crate::detect::error_response::check(&sample, &layout)?;
            sampled.inspect(|sampled| _ = sampled.get_or_init(|| sampled_fields(&sample, &layout)));
            let identity = identify(&sample, &mut layout, findings).map_err(place)?;
            return Ok((layout, identity));
        }
    }
    Err(spec.limits.too_large())
}
