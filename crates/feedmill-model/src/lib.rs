//! The types that every other crate shares. Nothing here reads a file or uses the network.
//!
//! [`Settings`] describe a feed. A scan of it ends in an [`Outcome`] or an [`Error`]. The app learns of that through
//! a [`Message`], and asks for work with a [`Command`].
//!
//! ```
//! use feedmill_model::{Action, Command, Principal, Via};
//!
//! let json = br#"{"op":"put","feed":{"id":"shop","url":"https://shop.example/f?key=abc"}}"#;
//! let command = Command::parse(json, Principal::admin(Via::Redis, None));
//! let Ok(Action::Put(settings)) = command.action else { panic!("the command is valid") };
//! assert_eq!(settings.url().to_string(), "https://shop.example/f?key=***");
//! ```

mod access;
mod clock;
mod command;
mod credentials;
mod default_guards;
mod defaults;
mod error;
mod file_pattern;
mod guards;
mod hint;
mod identity;
mod message;
mod patch;
mod problem;
mod random;
mod redact;
mod route;
mod scan;
mod secrets;
mod setting_types;
mod settings;
mod source_types;
mod units;
mod wholeness;

pub use access::{Permission, Principal, Role, Via};
pub use clock::Clock;
pub use command::{Action, Command, Decision, Verb};
pub use defaults::{Author, Defaults, Table};
pub use error::{Code, Error};
pub use file_pattern::FilePattern;
pub use guards::{
    ClearCause, Guard, GuardFinding, GuardKind, GuardSample, Guards, HeldFinding, Hold, HoldScope, ScanHold,
    Verdict,
};
pub use hint::{closest, setting_hint, toml_key};
pub use identity::{ChosenSheet, GuessedEncoding, Identity, Mapping, PartChoices, SaleClock};
pub use message::{ChangeCause, EncodedMessage, Event, Message, MoveCause, WindowTotals};
pub use patch::Patch;
pub use problem::{MAX_LISTED_PROBLEMS, MAX_PROBLEMS, Problem, Problems};
pub use random::random;
pub use redact::Redactor;
pub use route::{Route, RouteFacts};
pub use scan::{FeedStats, Outcome, Reason, Stats};
pub use secrets::{
    Body, CredentialHosts, Headers, MAX_HOST_BYTES, MaskedUrl, Secret, Sensitive, clip, expand_variables,
    printable,
};
pub use setting_types::{FieldRule, Format, Mode, Names, Paths, ShapeName};
pub use settings::{Affects, SETTINGS, Setting, SettingKind, Settings};
pub use source_types::{OAuth2, PageRules, Pages, Urls};
pub use units::{Every, Share, Size, Span, Time, millis};
pub use wholeness::{Revisit, SETTLING_TIME};
