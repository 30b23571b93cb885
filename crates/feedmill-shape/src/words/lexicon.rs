//! Reads `words.txt`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use super::role::Role;
use crate::record::names::fold;

/// A set of concepts, as one bit for each.
pub type Concepts = u128;

/// What one role makes of a name.
#[derive(Default)]
pub struct Scoring {
    pub heads: Vec<(Concepts, i32)>,
    pub modifiers: Vec<(Concepts, i32)>,
    pub values: &'static str,
}

pub struct Lexicon {
    concepts: Vec<&'static str>,
    words: HashMap<Cow<'static, str>, Concepts>,
    /// The words in other scripts than Latin. Few feeds need them, so they are folded and indexed on first use.
    non_latin: Vec<(&'static str, Concepts)>,
    non_latin_index: OnceLock<HashMap<String, Concepts>>,
    rules: Vec<Scoring>,
}

pub const UNKNOWN: Concepts = 1;
pub const NUMBER: Concepts = 2;
/// `product` and `filler`, which any name may have.
pub const NEUTRAL: Concepts = 4 | 8;

pub static LEXICON: LazyLock<Lexicon> = LazyLock::new(|| {
    let mut lexicon = Lexicon {
        concepts: vec!["?", "#", "product", "filler"],
        words: HashMap::with_capacity(1700),
        non_latin: Vec::new(),
        non_latin_index: OnceLock::new(),
        rules: Role::ALL.iter().map(|_| Scoring::default()).collect(),
    };
    let mut role = None;
    for line in include_str!("words.txt").lines().filter(|line| !line.starts_with('#')) {
        if let Some(name) = line.strip_prefix('[') {
            role = Role::ALL.iter().find(|role| role.name() == name.trim_end_matches(']'));
        }
        match (line.split_once(" = "), role) {
            (None, _) => {}
            (Some((concept, words)), None) => lexicon.add_words(concept, words),
            (Some(("is", terms)), Some(role)) => lexicon.rules[*role as usize].heads = lexicon.terms(terms),
            (Some(("with", terms)), Some(role)) => {
                lexicon.rules[*role as usize].modifiers = lexicon.terms(terms)
            }
            (Some((_, values)), Some(role)) => lexicon.rules[*role as usize].values = values,
        }
    }
    lexicon
});

impl Lexicon {
    fn add_words(&mut self, concept: &'static str, words: &'static str) {
        if !self.concepts.contains(&concept) {
            self.concepts.push(concept);
        }
        let concept = self.concept(concept);
        for word in words.split(' ') {
            if is_non_latin(word) {
                self.non_latin.push((word, concept));
                continue;
            }
            self.words
                .entry(if word.is_ascii() { word.into() } else { fold(word).into() })
                .or_insert(concept);
        }
    }

    fn terms(&self, terms: &str) -> Vec<(Concepts, i32)> {
        let term = |term: &str| {
            let (names, score) = term.split_once(' ').expect("a term has a score");
            (
                names.split('+').map(|name| self.concept(name)).sum(),
                score.parse().expect("a score is a number"),
            )
        };
        terms.split(" | ").map(term).collect()
    }

    pub fn concept(&self, name: &str) -> Concepts {
        1 << self.concepts.iter().position(|known| *known == name).expect("the concept has words")
    }

    pub fn word(&self, folded: &str) -> Option<Concepts> {
        if !is_non_latin(folded) {
            return self.words.get(folded).copied();
        }
        // In reverse, so that a word that is listed twice has its first concept.
        let index = || self.non_latin.iter().rev().map(|(word, concept)| (fold(word), *concept)).collect();
        self.non_latin_index.get_or_init(index).get(folded).copied()
    }

    pub fn rule(&self, role: Role) -> &Scoring {
        &self.rules[role as usize]
    }
}

fn is_non_latin(word: &str) -> bool {
    word.contains(|letter| matches!(letter, '\u{370}'..'\u{1e00}' | '\u{3000}'..))
}
