//! What counts as a secret, where one may be sent, and how it is kept out of what is stored and shown.

mod body;
mod credentials;
mod hosts;
mod mask;
mod names;
mod redact;
mod secret;
mod variables;

pub use self::body::Body;
pub use self::hosts::CredentialHosts;
pub(crate) use self::mask::MASK;
pub use self::mask::{clip, printable};
pub use self::redact::Redactor;
pub(crate) use self::secret::VisitSecrets;
pub use self::secret::{Headers, MAX_HOST_BYTES, MaskedUrl, Secret, Sensitive};
pub use self::variables::expand_variables;
