//! Counts what the feed's `guards` watch for, from the changed records alone.

mod fields;
mod keys;
mod pairs;
mod products;

use feedmill_model::{GuardFinding, Span};

pub use self::fields::{FieldGuards, Versions};
pub use self::keys::KeyGuards;
pub use self::pairs::Pairs;
pub use self::products::ProductGuard;

/// How many examples a finding has.
const SAMPLES: usize = 5;
/// The length at which a value in an example is cut.
const SAMPLE_LENGTH: usize = 200;

/// A finding, and its guard's `hold_for`.
pub type Tripped = (GuardFinding, Option<Span>);
