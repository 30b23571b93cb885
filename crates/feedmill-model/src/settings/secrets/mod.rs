//! What counts as a secret, and how one is stored and shown.

mod body;
mod hosts;
pub(crate) mod mask;
pub(crate) mod names;
pub(crate) mod secret;
pub(crate) mod variables;

pub use self::body::Body;
pub use self::hosts::CredentialHosts;
pub(crate) use self::mask::MASK;

pub(crate) use self::secret::VisitSecrets;
pub use self::secret::{Headers, MAX_HOST_BYTES, MaskedUrl, Secret, Sensitive};
pub use self::variables::expand_variables;
