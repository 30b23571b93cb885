//! Splits a field's name into words, and scores those for a role.

use std::cell::RefCell;
use std::collections::HashMap;

use unicode_normalization::char::is_combining_mark;

use super::lexicon::{Concepts, LEXICON, NEUTRAL, NUMBER, UNKNOWN};
use super::role::Role;
use crate::record::names::fold;
use crate::text::units::currency_code;

/// A longer name is a sentence, and a longer word is no compound.
const MAX_NAME_BYTES: usize = 200;
const MAX_COMPOUND_BYTES: usize = 60;
/// What each step of a path below the first costs.
const DEPTH_COST: i32 = 4;

/// How many names a thread remembers before it starts over.
const MAX_REMEMBERED: usize = 512;

thread_local! {
    /// Every scan of a feed asks about the same few names, and splitting a compound is slow.
    static REMEMBERED: RefCell<HashMap<String, Name>> = RefCell::default();
}

/// A field's name or path, as words.
#[derive(Clone, Debug, Default)]
pub struct Name {
    words: Vec<String>,
    concepts: Concepts,
    unknown: i32,
    depth: i32,
    currency: Option<&'static str>,
}

impl Name {
    /// Splits a name at punctuation, at changes of letter case and script, and within compounds.
    pub fn new(name: &str) -> Name {
        if name.len() > MAX_NAME_BYTES {
            return Name::default();
        }
        REMEMBERED.with_borrow_mut(|remembered| {
            if let Some(known) = remembered.get(name) {
                return known.clone();
            }
            if remembered.len() == MAX_REMEMBERED {
                remembered.clear();
            }
            remembered.entry(name.to_owned()).or_insert(Name::split(name)).clone()
        })
    }

    fn split(name: &str) -> Name {
        let mut split = Name { depth: name.matches('/').count() as i32, ..Name::default() };
        for step in name.split('/') {
            let has_prefix = |(prefix, local): &(&str, &str)| {
                !prefix.contains(' ') && local.starts_with(char::is_alphabetic)
            };
            let local = step.split_once(':').filter(has_prefix).map_or(step, |(_, local)| local);
            tokens(local).into_iter().for_each(|token| split.add(token));
        }
        if name.contains('%') {
            split.concepts |= LEXICON.concept("percent");
        }
        let sign = name.matches(['€', '£', '₽', '₺', '₴', '₹']).next();
        split.currency = split.currency.or_else(|| currency_code(sign?));
        split
    }

    /// The words, without letter case and accents.
    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// How well the name suits a role, up to about 100, or `None` if it does not.
    pub fn score(&self, role: Role) -> Option<i32> {
        let rule = LEXICON.rule(role);
        let with_head = |&(head, mut score): &(Concepts, i32)| {
            let mut rest = self.concepts & !head & !NEUTRAL;
            for (concept, weight) in &rule.modifiers {
                if rest & concept != 0 {
                    score += weight * if *concept == UNKNOWN { self.unknown } else { 1 };
                    rest &= !concept;
                }
            }
            (rest == 0).then_some(score - DEPTH_COST * self.depth)
        };
        let heads = rule.heads.iter().filter(|(head, _)| self.concepts & head == *head);
        heads.filter_map(with_head).max().filter(|score| *score > 0)
    }

    /// Whether the name would suit a role without its unknown words, however deep it lies.
    pub(crate) fn may_be(&self, role: Role) -> bool {
        Name { unknown: 0, depth: 0, ..self.clone() }.score(role).is_some()
    }

    /// Whether one of the words is listed under this concept in `words.txt`.
    pub(crate) fn has(&self, concept: &str) -> bool {
        self.concepts & LEXICON.concept(concept) != 0
    }

    /// Whether no word says anything, beyond that it is about a product or a link.
    pub(crate) fn is_unknown(&self) -> bool {
        self.concepts & !(UNKNOWN | NUMBER | NEUTRAL | LEXICON.concept("link")) == 0
    }

    /// Whether it states no currency, unit or taxes.
    pub(crate) fn is_plain_amount(&self) -> bool {
        self.currency.is_none() && !["net", "gross", "cents", "micros"].iter().any(|it| self.has(it))
    }

    /// The currency that the name states, as `price_eur` does.
    pub(crate) fn currency(&self) -> Option<&'static str> {
        self.currency
    }

    fn add(&mut self, token: &str) {
        let word = fold(token);
        if let Some(concept) = LEXICON.word(&word) {
            return self.push(&word, concept);
        }
        if word.bytes().all(|byte| byte.is_ascii_digit()) {
            return self.push(&word, NUMBER);
        }
        // These codes are ordinary words too.
        if let Some(code) =
            currency_code(token).filter(|_| !["all", "top", "cup", "pen", "mad"].contains(&&*word))
        {
            self.currency = Some(code);
            return self.words.push(word);
        }
        for (part, concept) in compound(&word) {
            self.push(part, concept);
        }
    }

    fn push(&mut self, word: &str, concept: Concepts) {
        self.words.push(word.to_owned());
        self.concepts |= concept;
        self.unknown += i32::from(concept == UNKNOWN);
    }
}

/// Whether a letter is of a script that is written without spaces, or whose words are very short.
fn is_dense(letter: char) -> bool {
    ('\u{e00}'..'\u{1200}').contains(&letter) || letter >= '\u{3000}'
}

fn tokens(name: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    for run in
        name.split(|c: char| !c.is_alphanumeric() && !is_combining_mark(c)).filter(|run| !run.is_empty())
    {
        let letters: Vec<_> = run.char_indices().collect();
        let mut start = 0;
        // `B2C` is one word.
        for at in (1..letters.len()).filter(|_| run.len() > 3 || LEXICON.word(&fold(run)).is_none()) {
            let before = letters[at - 1].1;
            let (offset, letter) = letters[at];
            let is_lower = |at: usize| letters.get(at).is_some_and(|(_, it)| it.is_lowercase());
            let ends_capitals = before.is_uppercase() && is_lower(at + 1) && is_lower(at + 2);
            if letter.is_uppercase() && (before.is_lowercase() || ends_capitals)
                || before.is_numeric() != letter.is_numeric()
                || is_dense(before) != is_dense(letter)
            {
                tokens.push(&run[start..offset]);
                start = offset;
            }
        }
        tokens.push(&run[start..]);
    }
    tokens
}

/// The cheapest way to read a word as known ones. A short word counts only if nothing unknown is left over.
fn compound(word: &str) -> Vec<(&str, Concepts)> {
    let ends: Vec<_> = word.char_indices().map(|(at, _)| at).chain([word.len()]).collect();
    let count = ends.len() - 1;
    let is_dense = word.starts_with(is_dense);
    let split = |least: usize, takes_unknown: bool| {
        // For each position: the cost of the rest from there, where its first part ends, and that part's concept.
        let mut best: Vec<Option<(usize, usize, Concepts)>> = vec![None; count + 1];
        best[count] = Some((0, count, 0));
        for from in (0..count).rev() {
            for to in from + 1..=count {
                let Some((rest, ..)) = best[to] else { continue };
                let known =
                    |to: usize| LEXICON.word(&word[ends[from]..ends[to]]).filter(|_| to - from >= least);
                let stem = || (1..=2).filter(|cut| to - from >= cut + 4).find_map(|cut| known(to - cut));
                let part = (known(to).map(|concept| (2, concept)))
                    .or_else(|| stem().map(|concept| (3, concept)))
                    .or(takes_unknown.then_some((4 + 2 * (to - from), UNKNOWN)));
                if let Some((cost, concept)) =
                    part.filter(|(cost, _)| best[from].is_none_or(|it| rest + cost < it.0))
                {
                    best[from] = Some((rest + cost, to, concept));
                }
            }
        }
        let mut parts = Vec::new();
        let mut from = 0;
        while from < count {
            let (_, to, concept) = best[from]?;
            parts.push((&word[ends[from]..ends[to]], concept));
            from = to;
        }
        Some(parts)
    };
    // Many words can be spelled with short ones alone, as `paid` can.
    let is_plausible = |parts: &Vec<(&str, Concepts)>| {
        let long = parts.iter().filter(|(part, _)| part.chars().count() >= 4).count();
        let short = parts.len() - long;
        long > 0 && short <= 2 || parts.len() == 2 && count >= 5
    };
    let parts = match () {
        () if word.len() > MAX_COMPOUND_BYTES => None,
        () if is_dense => split(1, true),
        () => split(2, false).filter(is_plausible).or_else(|| split(5, true)),
    };
    parts.unwrap_or_else(|| vec![(word, UNKNOWN)])
}
