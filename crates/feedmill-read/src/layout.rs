//! Finds the records in the start of a feed, in whichever format it has.

use std::ops::Range;

use feedmill_model::{Code, Error, Format, Identity};

use crate::Result;
use crate::envelope::Envelope;
use crate::error::{ErrorAt, excerpt};
use crate::finding::{Finding, Guess, note};
use crate::json::split::RecordLocation;
use crate::record::Syntax;
use crate::record_path::RecordPath;
use crate::sniff::sniff;
use crate::spec::ReadSpec;
use crate::splitter::Splitter;
use crate::{csv, json, xml};

/// How much of the sample is tried first when only one record has to be found.
const PREFIX_BYTES: usize = 8 << 10;

/// The start of a feed, with its settings and its stored identity.
pub struct Sample<'a> {
    pub text: &'a [u8],
    pub is_whole: bool,
    pub spec: &'a ReadSpec,
    pub stored: Option<&'a Identity>,
}

/// Where a feed's records are, and how to split and parse them.
pub struct Layout {
    /// A splitter that is still at the start of the feed.
    pub splitter: Splitter,
    pub syntax: Syntax,
    pub record: Option<String>,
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
        let (format, start, why) = sniff(self.text, self.spec.format)?;
        match format {
            Format::Xml => {
                note(findings, "format", "xml".to_owned(), why);
                Ok(Some(self.xml(start, findings)))
            }
            Format::Csv => {
                note(findings, "format", "csv".to_owned(), why);
                self.csv(findings)
            }
            Format::Json | Format::Jsonl => Ok(Some(self.json(format, why, findings))),
        }
    }

    /// The record path from the settings, else the stored one, else `entries`, which is the news format's
    /// own. A news feed ignores its stored path, so that it can switch between RSS and Atom.
    fn given(&self, entries: Option<&str>) -> Option<Guess> {
        let guess = |path: &str, why| Guess { path: path.to_owned(), why, is_sure: true };
        let stored = self.stored.filter(|stored| !stored.key.is_empty() || entries.is_none());
        let set = self.spec.record.as_deref().map(|path| guess(path, "it is set"));
        set.or_else(|| Some(guess(stored?.record.as_deref()?, "it is stored")))
            .or_else(|| Some(guess(entries?, "the format has its entries there")))
    }

    /// Splits the sample with a copy of `splitter`, to see which records it finds.
    fn split_sample(&self, splitter: Splitter, mut syntax: Syntax) -> Layout {
        let (mut trial, mut records) = (splitter.clone(), Vec::new());
        // With a stored identity no key has to be chosen, so finding the first record is enough.
        let prefix = &self.text[..if self.stored.is_some() { PREFIX_BYTES.min(self.text.len()) } else { 0 }];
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

    /// Tries the path as it is spelt, then regardless of letter case and prefixes.
    fn try_path(&self, guess: Option<&Guess>, splitter: impl Fn(Option<RecordPath>) -> Splitter) -> Layout {
        let mut path = guess.map(|guess| RecordPath::new(&guess.path));
        let mut layout = self.split_sample(splitter(path.clone()), Syntax::Json);
        if let Some(path) = path.as_mut().filter(|_| layout.records.is_empty()) {
            path.is_loose = true;
            layout = self.split_sample(splitter(Some(path.clone())), Syntax::Json);
        }
        layout.is_sure &= guess.is_none_or(|guess| guess.is_sure);
        Layout { record: guess.map(|guess| guess.path.clone()), ..layout }
    }

    fn xml(&self, start: usize, findings: &mut Vec<Finding>) -> Layout {
        let (document, limits) = (&self.text[start..], self.spec.limits);
        let outline = || xml::detect::Outline::new(document, limits.depth);
        let entries = xml::detect::entry_element(document);
        let guess = self.given(entries).or_else(|| outline().guess());
        let splitter =
            |path| Splitter::Xml(xml::split::Splitter::new(path, start, limits, Envelope::default()).into());
        let mut layout = self.try_path(guess.as_ref(), splitter);
        layout.is_syndicated = entries.is_some();
        if layout.records.is_empty() {
            let outline = outline();
            let elsewhere = outline.guess().filter(|other| other.is_sure || entries.is_none());
            if let Some(other) = elsewhere.as_ref().filter(|_| self.given(None).is_none()) {
                note(findings, "record", other.path.clone(), other.why);
                return self.try_path(Some(other), splitter);
            }
            let may_be_empty = elsewhere.is_none() && (entries.is_some() || outline.may_be_empty());
            layout.if_empty = (!may_be_empty).then(|| no_records(guess.as_ref(), elsewhere.as_ref()));
        }
        guess.inspect(|guess| note(findings, "record", guess.path.clone(), guess.why));
        layout
    }

    fn json(&self, format: Format, why: &str, findings: &mut Vec<Finding>) -> Layout {
        let outline = json::detect::Outline::new(self.text);
        let splitter = |location| {
            Splitter::Json(json::split::Splitter::new(location, self.spec.limits, Envelope::default()))
        };
        let is_array = self.text.trim_ascii_start().starts_with(b"[") && format != Format::Jsonl;
        let given = self.given(outline.is_json_feed.then_some("items"));
        // A JSON Lines feed may shrink to one line. An array in that line must not be taken for the records.
        let is_one_line = self.stored.is_some() && given.is_none() && outline.has_id;
        let guess = given.or_else(|| outline.guess().filter(|_| !is_one_line));
        let is_lines = format == Format::Jsonl || outline.is_followed || guess.is_none() && !is_array;
        match is_lines && format != Format::Jsonl {
            true => note(findings, "format", "jsonl".to_owned(), "each object at the top is a record"),
            false => note(findings, "format", if is_lines { "jsonl" } else { "json" }.to_owned(), why),
        }
        if is_lines || is_array {
            return self.split_sample(
                splitter(if is_lines { RecordLocation::Lines } else { RecordLocation::TopArray }),
                Syntax::Json,
            );
        }
        let mut layout = self.try_path(guess.as_ref(), |path| {
            splitter(path.map_or(RecordLocation::Nowhere, RecordLocation::Under))
        });
        layout.is_syndicated = outline.is_json_feed;
        layout.if_empty = Some(no_records(guess.as_ref(), outline.guess().as_ref()));
        guess.inspect(|guess| note(findings, "record", guess.path.clone(), guess.why));
        layout
    }

    fn csv(&self, findings: &mut Vec<Finding>) -> Result<Option<Layout>> {
        let set = self.spec.key.as_ref().map(|names| &names.0);
        let key = set.or(self.stored.map(|stored| &stored.key)).map_or(&[][..], Vec::as_slice);
        let Some(found) = csv::detect::detect(self.text, self.is_whole, self.spec, key, findings)? else {
            return Ok(None);
        };
        let columns = &found.table.columns;
        let has_key = |column: &String| match key.is_empty() {
            true => crate::keys::is_id_name(column),
            false => key.iter().any(|name| crate::names::eq_ignore_case(name.trim(), column)),
        };
        // An error text such as "Service unavailable" also reads as a header without rows, but it names no
        // key.
        let if_empty = if !columns.iter().any(has_key) {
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

fn no_records(expected: Option<&Guess>, elsewhere: Option<&Guess>) -> Error {
    let Some(expected) = expected else {
        return Error::new(Code::NotAFeed, "the document holds no list of records")
            .hint("it may be an error message; if it is the feed, set `record`");
    };
    let error = Error::new(Code::RecordMissing, format!("there is no `{}` record", excerpt(&expected.path)));
    match elsewhere {
        Some(other) => error.hint(format!(
            "the records seem to be `{}`; set `record`, and `rekey` if the feed was scanned before",
            excerpt(&other.path)
        )),
        None => error.hint("the document may be an error message; `feedmill inspect` shows how it reads"),
    }
}
