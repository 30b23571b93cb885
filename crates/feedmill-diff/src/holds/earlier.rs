//! Finds out whether a change was held before this scan, and on which terms.

use super::list::ListReader;
use crate::snapshot::{HeldList, Terms};
use crate::{Blocks, Result};

/// It is packed, since there is one for each held change.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Mark {
    cause: u64,
    content: u64,
    group: u32,
}

/// The changes that were held when a scan began.
#[derive(Default)]
pub struct Earlier {
    pub list: HeldList,
    /// In the order of their causes.
    marks: Vec<Mark>,
}

impl Earlier {
    pub fn memory(list: &HeldList) -> usize {
        list.blocks.iter().map(|block| block.changes as usize * size_of::<Mark>()).sum()
    }

    pub fn read(list: HeldList, blocks: &mut dyn Blocks) -> Result<Earlier> {
        let mut marks = Vec::with_capacity(Earlier::memory(&list) / size_of::<Mark>());
        let mut reader = ListReader::new(&list);
        while let Some((item, group, _)) = reader.next(blocks)? {
            marks.push(Mark { cause: item.cause, content: item.content, group });
        }
        marks.sort_unstable_by_key(|mark| mark.cause);
        Ok(Earlier { list, marks })
    }

    pub fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    /// The terms and the content's hash of the held change that has this cause.
    pub fn find(&self, cause: u64) -> Option<(&Terms, u64)> {
        let mark = self.marks[self.marks.binary_search_by_key(&cause, |mark| mark.cause).ok()?];
        Some((&self.list.groups[mark.group as usize].terms, mark.content))
    }
}
