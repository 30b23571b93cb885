//! Compiles the regular expressions of `matches`, within a limit for each one and for a feed's total.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use feedmill_model::{Error, Size};
use regex_automata::meta::{BuildError, Config, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::util::syntax;

use super::syntax::Syntax;
use crate::Result;

const MAX_PATTERN_BYTES: usize = 1000;
/// This limits the size of a compiled pattern, and so the work for each character that it is matched against.
const MAX_REGEX_BYTES: usize = 512 << 10;
/// The least that a pattern counts as, since each thread that matches it also builds tables for it.
const MIN_REGEX_BYTES: usize = 64 << 10;
const MAX_TABLE_BYTES: usize = 256 << 10;
const MAX_FEED_BYTES: usize = 16 << 20;
const MAX_CACHED_BYTES: usize = 2 * MAX_FEED_BYTES;

/// A feed's rules are compiled for each scan, and a regular expression would take longer than a poll.
static CACHE: LazyLock<Mutex<Compiled>> = LazyLock::new(Mutex::default);

/// Patterns by their text, and what they count as together.
#[derive(Default)]
struct Compiled {
    by_text: HashMap<String, Arc<Regex>>,
    bytes: usize,
}

impl Compiled {
    fn add(&mut self, text: &str, regex: &Arc<Regex>) {
        if self.by_text.insert(text.to_owned(), regex.clone()).is_none() {
            self.bytes += regex.memory_usage().max(MIN_REGEX_BYTES);
        }
    }
}

/// The patterns of one feed. One that it uses several times counts once.
#[derive(Default)]
pub struct Patterns(RefCell<Compiled>);

impl Patterns {
    pub fn compile(&self, syntax: &Syntax) -> Result<Arc<Regex>> {
        let text = syntax.text()?;
        if text.len() > MAX_PATTERN_BYTES {
            let cause = format!("it is over {MAX_PATTERN_BYTES} bytes");
            return Err(syntax.error(&cause, "use a list of values instead"));
        }
        if let Some(known) = self.0.borrow().by_text.get(&text) {
            return Ok(known.clone());
        }
        let regex = cached(&text).map_err(|error| {
            // Finding out that a pattern is too large takes as long as compiling the largest.
            self.0.borrow_mut().bytes += error.size_limit().unwrap_or(MIN_REGEX_BYTES);
            refusal(syntax, &error)
        })?;
        self.0.borrow_mut().add(&text, &regex);
        if !self.are_too_large() {
            return Ok(regex);
        }
        let limit = Size(MAX_FEED_BYTES as u64);
        Err(syntax.error(
            &format!("the feed's regular expressions take more than {limit} in all once they are compiled"),
            "use `[a-z0-9]` in place of `\\w`, join patterns with `|`, or use `contains` or a list of values",
        ))
    }

    /// Whether the limit has been passed, after which nothing more should be compiled.
    pub fn are_too_large(&self) -> bool {
        self.0.borrow().bytes > MAX_FEED_BYTES
    }

    pub fn memory(&self) -> usize {
        self.0.borrow().bytes
    }
}

fn cached(text: &str) -> Result<Arc<Regex>, Box<BuildError>> {
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = cache().by_text.get(text) {
        return Ok(known.clone());
    }
    // Nothing asks where a group matched, and keeping track of that takes memory for each group in each state.
    let config = Config::new()
        .which_captures(WhichCaptures::Implicit)
        .nfa_size_limit(Some(MAX_REGEX_BYTES))
        .hybrid_cache_capacity(MAX_TABLE_BYTES);
    let syntax = syntax::Config::new().case_insensitive(true);
    let regex = Arc::new(Regex::builder().configure(config).syntax(syntax).build(text)?);
    let mut cache = cache();
    if cache.bytes >= MAX_CACHED_BYTES {
        *cache = Compiled::default();
    }
    cache.add(text, &regex);
    Ok(regex)
}

fn refusal(syntax: &Syntax, error: &BuildError) -> Error {
    let Some(report) = error.syntax_error().map(ToString::to_string) else {
        let hint = "use smaller counts, or `[a-z0-9]` in place of `\\w`";
        return syntax.error("the regular expression is too large", hint);
    };
    let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
    syntax.error(
        &format!("it is no regular expression: {cause}"),
        "escape a special character with a backslash",
    )
}
