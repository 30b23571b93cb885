//! Connects a comparison to the feed's stored snapshot.

mod overlay;
mod payloads;
mod recorder;
mod stager;
mod staging;
mod stored;

pub use self::overlay::OverlayBlocks;
pub use self::payloads::StagedPayload;
pub use self::stager::{Changes, Found, Stager};
pub use self::stored::Stored;
