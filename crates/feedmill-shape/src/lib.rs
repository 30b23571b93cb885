//! Reshapes and filters parsed records by a feed's rules. It knows nothing of files or formats.
//!
//! A reader builds each record in a [`Tree`]. A [`Shape`] is compiled once from the feed's settings, and a
//! [`Shaper`] applies it to one record at a time, on any thread.
//!
//! ```
//! use feedmill_shape::{Input, ProblemLog, ProblemSet, Shape, Shaper, Tree, Value};
//!
//! let settings = serde_json::json!({"fields": {"price": {"from": "cents", "multiply": 0.01}}});
//! let shape = Shape::compile(&serde_json::from_value(settings).unwrap()).unwrap();
//!
//! let mut tree = Tree::default();
//! let (name, cents) = (tree.add_text("cents"), tree.add_text("1290"));
//! tree.push(name, Value::Text(cents));
//! let record = Input::plain(tree.object(0));
//!
//! let log = &mut ProblemLog { set: &mut ProblemSet::default(), details: None };
//! let shaped = Shaper::default().apply(&shape, None, &mut tree, record, log)?;
//! assert_eq!(tree.text_of(tree.get(shaped, "price")), Some("12.9"));
//! # Ok::<(), feedmill_model::Error>(())
//! ```

mod product;
mod record;
mod rules;
mod shaper;
mod text;
pub mod words;

pub use product::{
    Input, ProductMap, Range, SampledField, Survey, check_filter, no_products, suggestions, unmapped_fields,
};
pub use record::field::Field;
pub use record::names::{eq_ignore_case, fold, split_prefix};
pub use record::problem::{Detail, ProblemKind, ProblemLog, ProblemSet};
pub use record::tree::{Member, Span, TEXT, Tree, Value};
pub use rules::deferred::OPEN_ALTERNATIVES;
pub use rules::expand::{Expand, ROWS};
pub use rules::origin::Origin;
pub use rules::shape::{PRODUCT_FIELDS, Shape};
pub use rules::used_name::UsedName;
pub use shaper::Shaper;
pub use text::html::plain_text;
pub use text::number::{Refusal, canonical};

type Result<T, E = feedmill_model::Error> = std::result::Result<T, E>;
