//! Looks up what a field's or an element's name says about it. The names are in `vocabulary.txt`.

use std::collections::HashMap;
use std::sync::LazyLock;

use feedmill_shape::fold;
use feedmill_shape::words::{Name, Role as Field};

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
    Parent = "[parent]",
    RowType = "[row_type]",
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
    /// A bit for each [`Role`].
    roles: u64,
    /// The position among the names of ids, where the likeliest comes first.
    pub id_rank: Option<usize>,
}

/// The rank of a name that is made of two words, which comes after all the listed ones.
const COMPOUND_RANK: usize = 1000;
/// What such a name scores at least, unless it has a word that is unknown or about something else.
const PLAIN_ID_SCORE: i32 = 75;

static NAMES: LazyLock<HashMap<String, Meaning>> = LazyLock::new(|| {
    let mut names = HashMap::<String, Meaning>::new();
    let mut role = 0;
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

impl Meaning {
    pub fn of(name: &str) -> Meaning {
        let listed = Meaning::listed(name);
        let is_compound = listed.roles == 0 && name.len() <= MAX_NAME_BYTES && is_compound_id(name);
        Meaning { id_rank: listed.id_rank.or(is_compound.then_some(COMPOUND_RANK)), ..listed }
    }

    /// The same without asking whether its words make it an id, which costs more.
    pub fn listed(name: &str) -> Meaning {
        let known = (name.len() <= MAX_NAME_BYTES).then(|| NAMES.get(&fold(name)));
        known.flatten().copied().unwrap_or_default()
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
    Meaning::listed(name).is(role)
}

/// Whether the name is made of words that say no more than "the product's id", as `Produktnummer` is.
fn is_compound_id(name: &str) -> bool {
    let words = Name::new(name);
    words.words().len() > 1 && words.score(Field::Id) >= Some(PLAIN_ID_SCORE) && !is_other_thing(name)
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
