//! Connects a comparison to the feed's stored snapshot.

mod payloads;
mod recorder;
mod scratch;
mod stager;
mod staging;
mod stored;

pub use self::payloads::StagedPayload;
pub use self::scratch::OverlayBlocks;
pub use self::stager::{Changes, Found, Stager};
pub use self::stored::Stored;
