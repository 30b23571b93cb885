//! One field of the sampled records, and what its name and values say about it as a key.

use std::cell::OnceCell;

use feedmill_shape::words::{LIKELY, Name, Role as Field, score};

use crate::vocabulary::{Meaning, is_other_thing};

/// The longest value of a short id. A UUID has 36 characters.
const MAX_CODE_BYTES: usize = 64;
/// With fewer records, numbers may differ by chance.
const MIN_NUMBERS: usize = 20;
/// How many values the scorer is shown.
const SCORED_VALUES: usize = 12;

pub struct Column<'a> {
    pub name: &'a str,
    pub path: String,
    pub meaning: Meaning,
    /// The index of each record that has the field, and its value there.
    pub values: Vec<(usize, &'a str)>,
    /// How many values differ, which is how many records it would keep as the key.
    pub distinct: usize,
    words: OnceCell<Name>,
}

impl<'a> Column<'a> {
    pub fn new(name: &'a str, path: String) -> Column<'a> {
        Column {
            name,
            path,
            meaning: Meaning::of(name),
            values: Vec::new(),
            distinct: 0,
            words: OnceCell::new(),
        }
    }

    pub fn varies(&self) -> bool {
        self.distinct * 2 > self.values.len()
    }

    pub fn value(&self, record: usize) -> Option<&'a str> {
        self.values.binary_search_by_key(&record, |(index, _)| *index).ok().map(|at| self.values[at].1)
    }

    fn texts(&self) -> impl Iterator<Item = &'a str> + Clone {
        self.values.iter().map(|(_, text)| *text)
    }

    fn words(&self) -> &Name {
        self.words.get_or_init(|| Name::new(self.name))
    }

    /// How well the name and the values suit a role.
    pub fn score(&self, field: Field) -> Option<i32> {
        self.words().score(field)?;
        score(field, self.name, &self.texts().take(SCORED_VALUES).collect::<Vec<_>>())
    }

    pub fn is(&self, field: Field) -> bool {
        self.score(field) >= Some(LIKELY)
    }

    /// How likely it is the record's own id, by the words of its name.
    pub fn id_score(&self) -> Option<i32> {
        // `shop_id` is the shop's, but `Item number in shop` is the item's.
        let is_own = !is_other_thing(self.name) || self.words().words().len() > 2;
        // A column that is only called `Item` or `Artikel` may hold the title or the number.
        let bare = || self.words().score(Field::Title).filter(|score| *score < LIKELY && self.has_codes());
        let score = self.score(Field::Id).or_else(bare)?;
        (is_own && (score > LIKELY || self.has_codes() && !self.counts_rows())).then_some(score)
    }

    /// Whether it numbers the rows, so that one new row would change every key.
    pub fn counts_rows(&self) -> bool {
        let numbers = self.texts().map(|text| text.trim_end_matches('.').parse::<usize>().ok());
        [0, 1].iter().any(|first| numbers.clone().zip(*first..).all(|(own, count)| own == Some(count)))
    }

    fn has_codes(&self) -> bool {
        let is_code = |text: &&str| {
            text.len() <= MAX_CODE_BYTES && !text.contains(' ') && text.contains(|c: char| c.is_ascii_digit())
        };
        self.texts().filter(is_code).count() * 10 >= self.values.len() * 9
    }

    /// Whether its values change while the record stays the same, as prices, counts, dates and images do.
    pub fn may_change(&self) -> bool {
        let is_measure = |text: &str| {
            let mut marks = text.chars().filter(|c| !c.is_ascii_digit());
            let is_decimal = matches!((marks.next(), marks.next()), (Some('.' | ','), None));
            is_decimal || text.contains(':') && text.starts_with(|c: char| c.is_ascii_digit())
        };
        let values: Vec<_> = self.texts().take(SCORED_VALUES).collect();
        let is_date = score(Field::SaleStarts, "sale start", &values).is_some();
        is_date
            || values.iter().filter(|text| is_measure(text)).count() * 2 >= values.len()
            || [Field::Price, Field::SalePrice, Field::WasPrice, Field::Quantity, Field::Image, Field::Images]
                .into_iter()
                .any(|field| self.score(field).is_some())
    }

    /// Whether the values are plainly codes, whatever the field is called.
    pub fn looks_like_id(&self) -> bool {
        let is_plain = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
        let has_letters =
            self.texts().filter(|text| text.contains(char::is_alphabetic)).count() * 2 > self.values.len();
        let lengths = || self.texts().map(str::len);
        let is_long_number = self.values.len() >= MIN_NUMBERS
            && lengths().min().zip(lengths().max()).is_some_and(|(least, most)| least >= 4 && most == least);
        let is_file = || score(Field::Image, "image", &[self.values[0].1]).is_some();
        self.values.len() > 2
            && self.has_codes()
            && self.texts().take(SCORED_VALUES).all(is_plain)
            && (has_letters || is_long_number)
            && !(is_other_thing(self.name) || self.is(Field::Title) || self.is(Field::Size))
            && !(is_file() || self.may_change() || self.counts_rows())
    }
}
