//! Tells what a field is from the words of its name and from its values.
//!
//! ```
//! use feedmill_shape::words::{Name, Role, score};
//!
//! assert_eq!(Name::new("VKPreis").words(), ["vk", "preis"]);
//! assert!(score(Role::Price, "VKPreis", &["49,00"]).is_some());
//! assert_eq!(score(Role::Price, "EKPreis", &["20,00"]), None);
//! assert!(score(Role::Id, "Artikelnummer", &["A1", "A2"]) > score(Role::Id, "EAN", &["1", "2"]));
//! ```

mod evidence;
mod lexicon;
mod name;
mod role;

pub(crate) use evidence::{fits, has_image_ending};
pub use name::Name;
pub use role::Role;

/// The least score at which a field is taken for a role without being asked for.
pub const LIKELY: i32 = 40;

/// How well a field suits a role, up to about 100, or `None` if its name or its values rule that out.
///
/// `name` may be a path. `values` are samples that are not empty, and with none the name alone decides.
pub fn score(role: Role, name: &str, values: &[&str]) -> Option<i32> {
    Name::new(name).score(role).filter(|_| fits(role, values))
}
