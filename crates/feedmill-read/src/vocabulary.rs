//! Looks up what a field's or an element's name says about it. The names are in `vocabulary.txt`.

use std::collections::HashMap;
use std::sync::LazyLock;

use feedmill_shape::fold;

/// No known name is longer, even if it is made of two words.
const MAX_NAME_BYTES: usize = 80;

macro_rules! roles {
    ($($role:ident = $section:literal,)*) => {
        /// A section of the vocabulary, which describes each.
        #[derive(Clone, Copy)]
        pub enum Role { $($role,)* }

        const SECTIONS: &[&str] = &[$($section,)*];
    };
}

roles! {
    Id = "[id]",
    IdWord = "[id_word]",
    Joiner = "[joiner]",
    Barcode = "[barcode]",
    KeyPart = "[key_part]",
    OptionalKeyPart = "[optional_key_part]",
    Place = "[place]",
    Option = "[option]",
    OtherThing = "[other_thing]",
    Product = "[product]",
    Record = "[record]",
    Vague = "[vague]",
    Products = "[products]",
    List = "[list]",
    Lookup = "[lookup]",
    Section = "[section]",
    Detail = "[detail]",
    Price = "[price]",
    Title = "[title]",
    NextPage = "[next_page]",
    HasMore = "[has_more]",
    Total = "[total]",
    PageCount = "[page_count]",
    NextCursor = "[next_cursor]",
    LastCursor = "[last_cursor]",
    PageLength = "[page_length]",
    IsLast = "[is_last]",
    Count = "[count]",
    Paging = "[paging]",
    Offset = "[offset]",
    Failure = "[failure]",
    Success = "[success]",
}

/// What is known about a name.
#[derive(Clone, Copy, Default)]
pub struct Meaning {
    roles: u32,
    /// The position among the names of ids, where the likeliest comes first.
    pub id_rank: Option<usize>,
}

/// The rank of a name that is made of two words, which comes after all the listed ones.
const COMPOUND_RANK: usize = 1000;

static NAMES: LazyLock<HashMap<String, Meaning>> = LazyLock::new(|| {
    let (mut names, mut role) = (HashMap::<String, Meaning>::new(), 0);
    let lines = include_str!("vocabulary.txt").lines().filter(|line| !line.starts_with('#'));
    for (position, word) in lines.flat_map(str::split_whitespace).enumerate() {
        if word.starts_with('[') {
            role = SECTIONS.iter().position(|section| *section == word).expect("each section has a role");
            continue;
        }
        let meaning = names.entry(fold(word)).or_default();
        meaning.roles |= 1 << role;
        if role == Role::Id as usize {
            meaning.id_rank.get_or_insert(position);
        }
    }
    names
});

static OTHER_THINGS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    NAMES.iter().filter(|(_, meaning)| meaning.is(Role::OtherThing)).map(|(name, _)| name.as_str()).collect()
});

/// Whether a field is plainly what a product costs, and not a price that may come and go, such as that of a sale.
pub fn is_plainly_price(name: &str) -> bool {
    let name = name.rsplit(':').next().unwrap_or(name);
    Meaning::of(name).is(Role::Price)
        && !["sale", "list", "unit", "prices"].iter().any(|it| fold(name).contains(it))
}

impl Meaning {
    pub fn of(name: &str) -> Meaning {
        if name.len() > MAX_NAME_BYTES {
            return Meaning::default();
        }
        let folded = fold(name);
        let meaning = NAMES.get(&folded).copied().unwrap_or_default();
        Meaning {
            id_rank: meaning.id_rank.or_else(|| is_compound_id(&folded).then_some(COMPOUND_RANK)),
            ..meaning
        }
    }

    pub fn is(self, role: Role) -> bool {
        self.roles & 1 << role as u32 != 0
    }

    pub fn is_record(self) -> bool {
        self.is(Role::Product) || self.is(Role::Record)
    }

    /// Whether it stands beside the records or groups them.
    pub fn is_aside(self) -> bool {
        self.is(Role::Lookup) || self.is(Role::Section)
    }
}

pub fn is(name: &str, role: Role) -> bool {
    Meaning::of(name).is(role)
}

fn is_compound_id(folded: &str) -> bool {
    let has = |word: &str, role| NAMES.get(word).is_some_and(|meaning| meaning.is(role));
    let splits = |text: &str| text.char_indices().skip(1).map(|(at, _)| at).collect::<Vec<_>>();
    let is_pair = |first, second| {
        splits(folded).into_iter().map(|at| folded.split_at(at)).any(|(start, rest)| {
            let after_joiner = |at: usize| has(&rest[..at], Role::Joiner) && has(&rest[at..], second);
            // A word of one letter would turn ordinary names, such as `no` and `on`, into ids.
            folded.len() > 4
                && has(start, first)
                && (has(rest, second) || splits(rest).into_iter().any(after_joiner))
        })
    };
    is_pair(Role::Product, Role::IdWord) || is_pair(Role::IdWord, Role::Product)
}

/// Whether the name is like `hotel_id` or `hotelId`.
pub fn ends_in_id(name: &str) -> bool {
    let lower = name.to_lowercase();
    let is_id = ["_id", "-id", " id"].iter().any(|ending| lower.ends_with(ending))
        || name
            .strip_suffix("Id")
            .or(name.strip_suffix("ID"))
            .is_some_and(|rest| rest.ends_with(char::is_lowercase));
    is_id && !is_other_thing(&lower)
}

/// Whether the name is about something other than the record, such as its category.
pub fn is_other_thing(name: &str) -> bool {
    let lower = name.to_lowercase();
    OTHER_THINGS.iter().any(|thing| lower.contains(thing))
}

/// Whether a field of this name could be the key.
pub fn is_id_name(name: &str) -> bool {
    let meaning = Meaning::of(name);
    meaning.id_rank.is_some() || meaning.is(Role::Barcode) || ends_in_id(name)
}

/// Whether a column is one of the `key`'s, or looks like an id if there is no key yet.
pub fn names_key(key: &[String], column: &str) -> bool {
    match key {
        [] => is_id_name(column),
        key => key.iter().any(|name| feedmill_shape::eq_ignore_case(name.trim(), column)),
    }
}
