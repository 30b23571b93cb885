//! Chooses the sheets to read once all of them have been seen, and reports the tables that are passed over.

use feedmill_model::{ChosenSheet, Code, Error, Problem, hint};

use super::sheets::{ALL, Seen, Sheet, Sheets, is_same_name};
use super::summary::Content;
use crate::Result;
use crate::error::{excerpt, not_a_feed, setting};

/// The most sheets that a hint names.
const MAX_LISTED: usize = 20;

/// The sheets to read, and the problems of the workbook.
pub struct Selection {
    pub sheets: Vec<Sheet>,
    pub why: &'static str,
    pub problems: Vec<Problem>,
}

impl Sheets<'_> {
    pub fn finish(mut self) -> Result<Selection> {
        self.end()?;
        let tables = self.names(|seen| seen.content >= Content::Table);
        let (places, why) = self.choose()?;
        let only = match places[..] {
            [place] => Some(&self.seen[place]),
            _ => None,
        };
        let only = only.map(|seen| ChosenSheet { name: seen.name.clone(), header: seen.header.clone() });
        self.choices.update(|part| part.sheet = only);
        let seen = std::mem::take(&mut self.seen).into_iter().enumerate();
        let chosen = seen
            .filter(|(place, seen)| places.contains(place) && seen.content > Content::Nothing)
            .filter_map(|(_, seen)| Some((seen.name, seen.grid?)))
            .collect();
        let sheets = self.write_out(chosen)?;
        if sheets.is_empty() {
            let hint = "the publisher may be writing the file; if the table is in a hidden sheet, name it in `sheet`";
            return Err(not_a_feed("a workbook with no table to read", hint));
        }
        let others: Vec<_> =
            tables.iter().filter(|name| sheets.iter().all(|it| it.name != **name)).take(MAX_LISTED).collect();
        let passed_over = others.first().map(|other| {
            let read = sheets.iter().map(|sheet| &sheet.name);
            let both: Vec<_> = read.clone().chain(others.iter().copied()).collect();
            let message = format!("the sheet {:?} also holds a table, and is not read", excerpt(other));
            let all = setting("sheet", &both);
            let own = setting("sheet", &read.collect::<Vec<_>>());
            Problem::new("other_records", message).hint(hint!(
                "set {all} to read it too, or {own} to leave it out",
                all,
                own
            ))
        });
        let uncalculated = self.signs.has_formula_without_result.then(|| {
            Problem::new(
                "formula_without_result",
                "a formula has no stored result, so its cell reads as empty",
            )
            .hint("ask the publisher to write values, or to save the workbook with a spreadsheet program")
        });
        Ok(Selection { sheets, why, problems: passed_over.into_iter().chain(uncalculated).collect() })
    }

    /// The places of the sheets to read, and the reason.
    fn choose(&self) -> Result<(Vec<usize>, &'static str)> {
        if let Some(stored) = self.stored() {
            return self.find_stored(stored).map(|(place, why)| (vec![place], why));
        }
        let best =
            self.seen.iter().map(|seen| seen.content).fold(Content::Notes, |a, b| if b > a { b } else { a });
        if self.spec.sheet.is_some() {
            let is_there =
                |name: &String| name == ALL || self.seen.iter().any(|seen| is_same_name(name, &seen.name));
            if let Some(missing) = self.set_names().iter().find(|name| !is_there(name)) {
                return Err(missing_sheet(missing, &self.names(|_| true)));
            }
            let is_set = |seen: &Seen| self.is_named(&seen.name) || seen.content == best && self.takes_all();
            return Ok((self.places(is_set), "it is set"));
        }
        let mut first = self.places(|seen| seen.content == best);
        first.truncate(1);
        let further = self.names(|seen| seen.continues_first);
        // A further sheet may hold the rest of the range or what is no longer sold, and only a person can tell.
        if let ([place], [_, ..], true) = (&first[..], &further[..], self.choices.is_new_feed()) {
            return Err(several_sheets(&self.seen[*place].name, &further));
        }
        Ok((first, "it is the first visible sheet with a table of records"))
    }

    fn find_stored(&self, stored: &ChosenSheet) -> Result<(usize, &'static str)> {
        let settled = self.places(|seen| self.settles_choice(seen));
        let alike = self.places(|seen| seen.header == stored.header);
        let named = self.places(|seen| self.is_named(&seen.name));
        match (&settled[..], &alike[..], &named[..]) {
            ([place, ..], _, _) | (_, [], [place, ..]) => Ok((*place, "it is stored")),
            (_, [place], _) => Ok((*place, "it is the only one with the header of the stored sheet")),
            _ => {
                let tables = self.names(|seen| seen.content >= Content::Table);
                let offered = if tables.is_empty() { self.names(|_| true) } else { tables };
                Err(missing_sheet(&stored.name, &offered))
            }
        }
    }

    fn places(&self, is_wanted: impl Fn(&Seen) -> bool) -> Vec<usize> {
        (0..self.seen.len()).filter(|place| is_wanted(&self.seen[*place])).collect()
    }

    fn names(&self, is_wanted: impl Fn(&Seen) -> bool) -> Vec<String> {
        self.seen.iter().filter(|seen| is_wanted(seen)).map(|seen| seen.name.clone()).collect()
    }
}

fn several_sheets(first: &str, further: &[String]) -> Error {
    let all: Vec<_> = [first].into_iter().chain(further.iter().map(String::as_str)).collect();
    let all = setting("sheet", if all.len() > MAX_LISTED { &[ALL] } else { &all[..] });
    let message = format!(
        "the sheets {:?} and {:?} hold different records of the same kind",
        excerpt(first),
        excerpt(&further[0])
    );
    let one = setting("sheet", &[first]);
    let hint = hint!("set {all} to read them as one feed, or {one} to read only that", all, one);
    Error::new(Code::AmbiguousArchive, message).hint(hint)
}

fn missing_sheet(name: &str, all: &[String]) -> Error {
    let error = Error::new(Code::RecordMissing, format!("the workbook has no sheet {:?}", excerpt(name)));
    let nearest =
        feedmill_model::closest(name, all.iter().map(String::as_str)).or(all.first().map(String::as_str));
    let listed: Vec<_> = all.iter().take(10).map(|name| format!("{:?}", excerpt(name))).collect();
    let (listed, fix) = (listed.join(", "), setting("sheet", &[nearest.unwrap_or(ALL)]));
    error.hint(hint!("it has {listed}; set one, as in {fix}", fix))
}
