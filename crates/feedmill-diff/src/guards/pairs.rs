//! Finds the added records that are old ones under a new key.

use std::collections::HashMap;

use twox_hash::XxHash3_64;

use crate::change::json::RawFields;
use crate::snapshot::tables::slot_table::Slot;

const BARCODES: [&str; 5] = ["gtin", "g:gtin", "ean", "barcode", "upc"];
const LINKS: [&str; 3] = ["link", "g:link", "url"];

/// The hashes of a record's barcode and of its link. Each is 0 if the record has none.
type Marks = [u64; 2];

#[derive(Default)]
pub struct Pairs {
    added: Vec<(Slot, Marks)>,
    /// The barcodes and the links of the records that left.
    left: [Vec<(u64, Slot)>; 2],
}

impl Pairs {
    pub fn added(&mut self, slot: Slot, record: &[u8]) {
        self.added.extend(Some((slot, marks(record))).filter(|(_, marks)| *marks != [0, 0]));
    }

    pub fn may_have_any(&self) -> bool {
        !self.added.is_empty()
    }

    pub fn left(&mut self, slot: Slot, record: &[u8]) {
        if self.may_have_any() {
            for (list, mark) in self.left.iter_mut().zip(marks(record)).filter(|(_, mark)| *mark != 0) {
                list.push((mark, slot));
            }
        }
    }

    /// The most memory that it takes, if `leaving` records are still to come.
    pub fn memory(&self, leaving: usize) -> usize {
        self.added.capacity() * size_of::<(Slot, Marks)>() + usize::from(self.may_have_any()) * leaving * 56
    }

    /// For each added record, the only one that left with its barcode, or else with its link.
    pub fn finish(mut self) -> HashMap<Slot, Slot> {
        self.left.iter_mut().for_each(|list| list.sort_unstable());
        let only = |(list, mark): (&Vec<(u64, Slot)>, u64)| {
            let same = &list[list.partition_point(|(other, _)| *other < mark)..];
            let mut same = same.iter().take_while(|(other, _)| *other == mark);
            same.next().filter(|_| same.next().is_none()).map(|(_, slot)| *slot)
        };
        let pair =
            |(slot, marks): &(Slot, Marks)| Some((*slot, self.left.iter().zip(*marks).find_map(only)?));
        self.added.iter().filter_map(pair).collect()
    }
}

fn marks(record: &[u8]) -> Marks {
    let mut marks = [0, 0];
    for (name, value) in RawFields::new(record).filter(|(name, value)| name.len() <= 9 && value.len() > 4) {
        let is_among = |names: &[&str]| {
            names.iter().any(|it| name[1..name.len() - 1].eq_ignore_ascii_case(it.as_bytes()))
        };
        if let Some(kind) =
            [&BARCODES[..], &LINKS].into_iter().position(is_among).filter(|kind| marks[*kind] == 0)
        {
            marks[kind] = XxHash3_64::oneshot(value);
        }
    }
    marks
}
