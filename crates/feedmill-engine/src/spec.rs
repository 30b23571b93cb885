//! A feed's settings, resolved into what each stage needs.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use feedmill_diff::{CompareSpec, READER_VERSION, ReadSpec};
use feedmill_fetch::SourceSpec;
use feedmill_model::{Affects, Code, Error, Settings};
use twox_hash::XxHash3_64;

const MAX_META_BYTES: usize = 16 << 10;

/// A feed's settings after they have been checked.
///
/// [`Settings`] are what users type and the database stores. A spec is resolved from them each time the feed is
/// scanned, so idle feeds take no memory. Each part is defined by the crate that uses it.
pub struct FeedSpec {
    /// The settings that this was resolved from.
    pub settings: Arc<Settings>,
    /// Where the feed is, and how to ask for it.
    pub source: SourceSpec,
    read: OnceLock<Result<Box<ReadSpec>, Error>>,
    /// How its records are compared with the snapshot.
    pub compare: CompareSpec,
}

impl FeedSpec {
    /// Resolves settings that already include the defaults, or returns every error in them.
    pub fn resolve(settings: impl Into<Arc<Settings>>) -> Result<FeedSpec, Vec<Error>> {
        let settings = settings.into();
        match (SourceSpec::resolve(&settings), ReadSpec::resolve(&settings), check_meta(&settings)) {
            (Ok(source), Ok(read), Ok(())) => {
                let read = Ok(Box::new(read)).into();
                Ok(FeedSpec { source, read, compare: CompareSpec::new(&settings), settings })
            }
            (source, read, meta) => {
                Err([source.err(), read.err()].into_iter().flatten().flatten().chain(meta.err()).collect())
            }
        }
    }

    /// Resolves settings for a caller that can report only one error.
    pub(crate) fn resolve_or_first_error(settings: impl Into<Arc<Settings>>) -> Result<FeedSpec, Error> {
        FeedSpec::resolve(settings).map_err(first_error)
    }

    /// Resolves settings that an earlier scan has used. Most polls get no body, so the rules are not compiled yet.
    pub(crate) fn resolve_for_poll(settings: Arc<Settings>) -> Result<FeedSpec, Error> {
        let source = SourceSpec::resolve(&settings).map_err(first_error)?;
        Ok(FeedSpec { source, read: OnceLock::new(), compare: CompareSpec::new(&settings), settings })
    }

    /// How the feed's bytes become records.
    pub(crate) fn read(&self) -> Result<&ReadSpec, Error> {
        let resolve = || ReadSpec::resolve(&self.settings).map(Box::new).map_err(first_error);
        self.read.get_or_init(resolve).as_deref().map_err(Error::clone)
    }
}

pub(crate) fn first_error(mut errors: Vec<Error>) -> Error {
    errors.swap_remove(0)
}

/// The size of `meta` as JSON.
pub(crate) fn meta_bytes(settings: &Settings) -> usize {
    serde_json::to_vec(&settings.meta).map_or(0, |json| json.len())
}

fn check_meta(settings: &Settings) -> Result<(), Error> {
    if settings.meta.is_none() || meta_bytes(settings) <= MAX_META_BYTES {
        return Ok(());
    }
    let cause = format!("`meta`: it is over {MAX_META_BYTES} bytes, and every message repeats it");
    Err(Error::new(Code::BadSetting, cause).hint("keep only what finds the rest in the app"))
}

/// A hash of every setting that can change the records of a scan.
pub(crate) fn fingerprint(settings: &Settings) -> u64 {
    hash(settings, &[Affects::Request, Affects::Reading, Affects::Verdict], 0)
}

/// A hash of the settings that decide how a body becomes records.
pub(crate) fn reading_fingerprint(settings: &Settings) -> u32 {
    // A new token in one of `more_urls` changes nothing, so only their number counts.
    let more_urls = settings.more_urls.as_ref().map_or(0, |urls| urls.0.len());
    hash(settings, &[Affects::Reading], more_urls as u64) as u32
}

/// Whether the two differ in any setting that affects `stage`.
pub(crate) fn differ_in(stage: Affects, one: &Settings, other: &Settings) -> bool {
    hash(one, &[stage], 0) != hash(other, &[stage], 0)
}

/// These hashes are stored, so their inputs must stay stable. They cover the reader's version, and never the value of
/// a variable.
fn hash(settings: &Settings, stages: &[Affects], extra: u64) -> u64 {
    thread_local! {
        static TEXT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    }
    TEXT.with_borrow_mut(|text| {
        text.clear();
        settings.write_affecting(stages, text);
        XxHash3_64::oneshot_with_seed(u64::from(READER_VERSION) | extra << 32, text)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_errors_of_every_stage_are_reported_together() {
        let settings =
            json!({"url": "gopher://a.example", "encoding": "none", "meta": {"a": "x".repeat(20_000)}});
        let errors = FeedSpec::resolve(serde_json::from_value::<Settings>(settings).unwrap()).err().unwrap();
        let names: Vec<_> = errors.iter().map(|error| error.message.split('`').nth(1).unwrap()).collect();
        assert_eq!(names, ["url", "encoding", "meta"]);
    }

    #[test]
    fn only_settings_that_can_change_the_records_are_in_the_fingerprints() {
        let changes = |change: serde_json::Value| {
            let [plain, changed] =
                [json!({}), change].map(|it| serde_json::from_value::<Settings>(it).unwrap());
            (
                fingerprint(&plain) != fingerprint(&changed),
                reading_fingerprint(&plain) != reading_fingerprint(&changed),
            )
        };
        for same in [
            json!({"timeout": "14m"}),
            json!({"max_size": "1GiB"}),
            json!({"every": "5m"}),
            json!({"meta": {}}),
        ] {
            assert_eq!(changes(same), (false, false));
        }
        assert_eq!(changes(json!({"headers": {"X-Shop": "2"}})), (true, false));
        assert_eq!(changes(json!({"max_removed": "5%"})), (true, false));
        assert_eq!(changes(json!({"ignore": "price"})), (true, true));
    }
}
