//! Merges a primary's records with its supplements and overrides.
//!
//! The primary's own snapshot stays what its publisher sent, and the guards judge that. A second one, the merge snapshot,
//! has an entry for each key that another input touches: those inputs, and how the record that the app was sent differs
//! from the primary's own. A change of any input is merged again with the others, and compared with what was sent.

mod entries;
mod entry;
mod inputs;
mod layers;
mod merger;
mod origins;
mod problems;
mod scan;
mod sent;

pub use self::inputs::{ReadPayload, merge_inputs};
pub use self::merger::without_notes;
pub use self::origins::{Absence, Origins};
pub use self::problems::merge_problems;
pub use self::scan::{Merging, merge_own};
pub use self::sent::with_sent_records;
