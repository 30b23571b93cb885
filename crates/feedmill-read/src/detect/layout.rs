//! Finds the records in the start of a feed, in whichever format it has.

use std::cell::LazyCell;
use std::ops::Range;

use feedmill_model::{Code, Error, Format, Identity, Paths, hint};

use crate::Result;
use crate::error::{ErrorAt, excerpt, setting};
use crate::finding::{Finding, note};
use crate::formats::json::split::RecordLocation;
use crate::formats::lists::Guess;
use crate::formats::sniff::{refuse_binary, sniff};
use crate::formats::splitter::Splitter;
use crate::formats::{csv, json, xml};
use crate::record::Syntax;
use crate::spec::read_spec::ReadSpec;
use crate::spec::record_path::{ANY, RecordPath, agree, starts_with_any};

/// How much of the sample is tried first when only one record has to be found.
pub const PREFIX_BYTES: usize = 8 << 10;

/// The start of a feed, with its settings and its stored identity.
pub struct Sample<'a> {
    pub text: &'a [u8],
    pub is_whole: bool,
    pub spec: &'a ReadSpec,
    pub stored: Option<&'a Identity>,
    /// Whether finding the first record is enough, as it is when nothing has to be chosen from the records.
    pub is_brief: bool,
}

/// Where a feed's records are, and how to split and parse them.
pub struct Layout {
    /// A splitter that is still at the start of the feed.
    pub splitter: Splitter,
    pub syntax: Syntax,
    pub record: Option<Paths>,
    /// Whether the document is RSS, RDF, Atom or JSON Feed.
    pub is_syndicated: bool,
    /// The ranges of the records that were found in the sample.
    pub records: Vec<Range<usize>>,
    /// The error that stopped the search for more records.
    pub error: Option<ErrorAt>,
    /// True if a longer sample could not change the layout.
    pub is_sure: bool,
    /// The error to return if the whole feed has no records. `None` means that it is simply an empty feed.
    pub if_empty: Option<Error>,
}

impl Sample<'_> {
    /// Finds the layout. Returns `None` if the sample is too short to tell.
    pub fn locate(&self, findings: &mut Vec<Finding>) -> Result<Option<Layout>> {
        let (format, start, why) = sniff(self.text, self.spec.format, self.given(None).is_some())?;
        match format {
            Format::Xml => {
                note(findings, "format", "xml".to_owned(), why);
                Ok(Some(self.xml(start, findings)))
            }
            Format::Csv | Format::Sheet => {
                if self.spec.format.is_none() && self.spec.delimiter.is_none() {
                    refuse_binary(self.text)?;
                }
                note(findings, "format", "csv".to_owned(), why);
                self.csv(findings)
            }
            Format::Json | Format::Jsonl => Ok(Some(self.json(format, why, findings))),
        }
    }

    /// The record path from the settings, else the stored one, else `entries`, which is the news format's
    /// own. A news feed ignores its stored path, so that it can switch between RSS and Atom.
    fn given(&self, entries: Option<&str>) -> Option<Guess> {
        let guess = |path: &Paths, why| Guess { path: path.clone(), why, is_sure: true };
        let stored = self.stored.filter(|stored| !stored.key.is_empty() || entries.is_none());
        let stored = stored.and_then(|stored| stored.record.as_ref());
        // The stored path is the one that was set, with any `*` that it turned out to need.
        let is_refined =
            |set, stored: &&Paths| agree(set, stored) && stored.0.iter().any(|it| it.contains(ANY));
        let set = self.spec.record.as_ref().map(|set| stored.filter(|it| is_refined(set, it)).unwrap_or(set));
        set.map(|path| guess(path, "it is set"))
            .or_else(|| Some(guess(stored?, "it is stored")))
            .or_else(|| Some(guess(&entries?.to_owned().into(), "the format has its entries there")))
    }

    /// The key's fields, if they are set or stored.
    fn key(&self) -> &[String] {
        self.spec.known_key(self.stored)
    }

    /// Splits the sample with a copy of `splitter`, to see which records it finds.
    fn split_sample(&self, splitter: Splitter, mut syntax: Syntax) -> Layout {
        let mut trial = splitter.clone();
        let mut records = Vec::new();
        let prefix = &self.text[..if self.is_brief { PREFIX_BYTES.min(self.text.len()) } else { 0 }];
        let error = match trial.split(prefix, false, &mut records) {
            Ok(_) if !records.is_empty() => None,
            Ok(used) => {
                let error = trial.split(&self.text[used..], self.is_whole, &mut records).err();
                records.iter_mut().for_each(|record| *record = record.start + used..record.end + used);
                error.map(|(at, error)| (used + at, error))
            }
            Err(error) => Some(error),
        };
        if let Splitter::Xml(trial) = trial {
            syntax = Syntax::Xml(trial.record_scope);
        }
        let is_sure = !records.is_empty();
        Layout {
            splitter,
            syntax,
            record: None,
            is_syndicated: false,
            records,
            error,
            is_sure,
            if_empty: None,
        }
    }

    /// Tries a path as it is spelt, then regardless of letter case and prefixes. Several paths are always tried in
    /// the second way, since the sample may not reach them all.
    fn try_path(&self, guess: Option<&Guess>, splitter: impl Fn(Vec<RecordPath>) -> Splitter) -> Layout {
        let paths = guess.map_or(&[][..], |guess| &guess.path.0);
        let split = |is_loose| {
            let paths = paths.iter().map(|path| RecordPath::new(path, is_loose)).collect();
            self.split_sample(splitter(paths), Syntax::Json)
        };
        let mut layout = split(paths.len() > 1);
        if paths.len() == 1 && layout.records.is_empty() {
            layout = split(true);
        }
        layout.is_sure &= guess.is_none_or(|guess| guess.is_sure);
        Layout { record: guess.map(|guess| guess.path.clone()), ..layout }
    }

    fn xml(&self, start: usize, findings: &mut Vec<Finding>) -> Layout {
        let document = &self.text[start..];
        let limits = self.spec.limits;
        let outline = || xml::detect::Outline::new(document, limits.depth, self.key());
        let entries = xml::detect::entry_element(document);
        let guess = self.given(entries).or_else(|| outline().guess());
        let splitter = |path| Splitter::Xml(xml::split::Splitter::new(path, start, limits).into());
        let mut layout = self.try_path(guess.as_ref(), splitter);
        layout.is_syndicated = entries.is_some();
        if layout.records.is_empty() {
            let outline = outline();
            let elsewhere = outline.guess().filter(|other| other.is_sure || entries.is_none());
            if let Some(other) = elsewhere.as_ref().filter(|_| self.given(None).is_none()) {
                note(findings, "record", other.path.to_string(), other.why);
                return self.try_path(Some(other), splitter);
            }
            let may_be_empty = elsewhere.is_none() && (entries.is_some() || outline.may_be_empty());
            layout.if_empty = (!may_be_empty).then(|| no_records(guess.as_ref(), elsewhere.as_ref()));
        }
        guess.inspect(|guess| note(findings, "record", guess.path.to_string(), guess.why));
        layout
    }

    fn json(&self, format: Format, why: &str, findings: &mut Vec<Finding>) -> Layout {
        let start = json::detect::Start::new(self.text);
        let outline = LazyCell::new(|| json::outline::Outline::new(self.text, self.key()));
        let splitter = |location| Splitter::Json(json::split::Splitter::new(location, self.spec.limits));
        let is_array = self.text.trim_ascii_start().starts_with(b"[");
        let mut guess = match (self.given(start.is_json_feed.then_some("items")), self.stored) {
            _ if format == Format::Jsonl || start.is_followed => None,
            (_, Some(stored)) if is_array && !stored.record.as_ref().is_some_and(starts_with_any) => None,
            (Some(given), _) => Some(given),
            // A key that is a path shows that each record wraps an object, and that object may hold lists.
            (None, Some(stored))
                if !outline.0[0].children.iter().any(|child| is_key_in(&outline.0[*child].name, stored)) =>
            {
                outline.moved_records()
            }
            (None, Some(_)) => None,
            (None, None) => outline.guess(),
        };
        if self.stored.is_none() && self.spec.record.is_some() {
            for path in guess.iter_mut().flat_map(|guess| &mut guess.path.0) {
                *path = outline.keyed_at(path).unwrap_or_else(|| path.clone());
            }
        }
        let is_lines = format == Format::Jsonl || guess.is_none() && !is_array;
        match is_lines && format != Format::Jsonl {
            true => note(findings, "format", "jsonl".to_owned(), "each object at the top is a record"),
            false => note(findings, "format", if is_lines { "jsonl" } else { "json" }.to_owned(), why),
        }
        let at_the_top = || {
            let location = if is_lines { RecordLocation::Lines } else { RecordLocation::TopArray };
            self.split_sample(splitter(location), Syntax::Json)
        };
        let Some(guess) = guess else { return at_the_top() };
        let mut layout = self.try_path(Some(&guess), |paths| splitter(RecordLocation::Under(paths)));
        if is_array && !starts_with_any(&guess.path) {
            if layout.records.is_empty() || guess.path.0 == [ANY] {
                return at_the_top();
            }
            layout.record = Some(Paths(guess.path.0.iter().map(|path| format!("{ANY}/{path}")).collect()));
        }
        layout.is_syndicated = start.is_json_feed;
        if layout.records.is_empty() {
            layout.if_empty = Some(no_records(Some(&guess), outline.guess().as_ref()));
        }
        note(findings, "record", guess.path.to_string(), guess.why);
        layout
    }

    fn csv(&self, findings: &mut Vec<Finding>) -> Result<Option<Layout>> {
        let key = self.key();
        let Some(found) = csv::detect::detect(self.text, self.is_whole, self.spec, key, findings)? else {
            return Ok(None);
        };
        let columns = &found.table.columns;
        let has_key = |column: &String| crate::vocabulary::names_key(key, column);
        // An error text such as "Service unavailable" also reads as a header without rows, but it names no
        // key.
        let if_empty = if found.splitter.trailer.is_some() {
            None
        } else if !columns.iter().any(has_key) {
            let start = excerpt(String::from_utf8_lossy(&self.text[..self.text.len().min(400)]).trim());
            let message = format!("the body has no rows, and no header that names a key: {start:?}");
            Some(
                Error::new(Code::NotAFeed, message)
                    .hint("open the URL in a browser: it may be an error message"),
            )
        } else if !self.text.iter().any(|byte| matches!(byte, b'\r' | b'\n')) {
            Some(crate::error::truncated("the file ends within its header"))
        } else {
            None
        };
        Ok(Some(Layout {
            if_empty,
            ..self.split_sample(Splitter::Csv(found.splitter), Syntax::Csv(found.table))
        }))
    }
}

fn is_key_in(object: &str, identity: &Identity) -> bool {
    identity.key.iter().any(|key| key.split_once('/').is_some_and(|(first, _)| first == object))
}

fn no_records(expected: Option<&Guess>, elsewhere: Option<&Guess>) -> Error {
    let Some(expected) = expected else {
        return Error::new(Code::NotAFeed, "the document holds no list of records")
            .hint("it may be an error message; if it is the feed, set `record`");
    };
    let message = format!("there is no `{}` record", excerpt(&expected.path.to_string()));
    let error = Error::new(Code::RecordMissing, message);
    match elsewhere {
        Some(other) => {
            let fix = setting("record", &other.path.0);
            error.hint(hint!(
                "the records seem to be elsewhere; set {fix}, and `rekey = true` if the feed was scanned before",
                fix
            ))
        }
        None => error.hint("the document may be an error message; `feedmill inspect` shows how it reads"),
    }
}
