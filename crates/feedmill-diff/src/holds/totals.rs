//! Sums up held changes as they are stored, so that showing their totals reads none of them.

use twox_hash::XxHash3_64;

use crate::change::json::{RawFields, unquote};
use crate::report::HeldTotals;
use crate::{Change, Op};

const MAX_FIELDS: usize = 32;
const MAX_NAME_BYTES: usize = 200;

#[derive(Default)]
pub struct Tally {
    totals: HeldTotals,
    digest: u64,
    key: String,
}

impl Tally {
    pub fn add(&mut self, json: &[u8], is_rejected: bool) {
        let Some(change) = Change::parse(json, &mut self.key) else { return };
        let totals = &mut self.totals;
        self.digest = self.digest.wrapping_add(XxHash3_64::oneshot(json));
        totals.rejected += u64::from(is_rejected);
        *match change.op {
            Some(Op::Added) => &mut totals.added,
            Some(Op::Removed) => &mut totals.removed,
            _ => &mut totals.updated,
        } += 1;
        for name in change.previous.into_iter().flat_map(RawFields::new).filter_map(|(name, _)| unquote(name))
        {
            if let Some(count) = totals.fields.get_mut(&*name) {
                *count += 1;
            } else if totals.fields.len() < MAX_FIELDS && name.len() <= MAX_NAME_BYTES {
                totals.fields.insert(name.into_owned(), 1);
            }
        }
    }

    pub fn finish(self) -> HeldTotals {
        let digest = if self.digest == 0 { String::new() } else { format!("{:016x}", self.digest) };
        HeldTotals { digest, ..self.totals }
    }
}
