//! Finds the one file in a zip archive that can be the feed.

use std::sync::Arc;

use feedmill_model::{Code, Error};
use zip::ZipArchive;
use zip::result::ZipError;

use super::Body;
use super::gauge::{Gauge, GaugedOutput};
use super::read_ahead::ReadAhead;
use super::stream::{Stream, decode_error};
use crate::Result;
use crate::error::{CHECK_URL, not_a_feed};

const FEED_ENDINGS: [&str; 13] =
    ["xml", "csv", "tsv", "json", "jsonl", "ndjson", "yml", "rss", "atom", "gz", "zip", "zst", "bz2"];
const OTHER_ENDINGS: [&str; 11] =
    ["md", "pdf", "html", "png", "jpg", "jpeg", "gif", "xsd", "dtd", "md5", "sha256"];
const NOTES: [&str; 5] = ["readme", "license", "licence", "changelog", "notice"];

/// A spreadsheet file that is not text.
pub enum Workbook {
    Xls(Body),
    Xlsx(ZipArchive<Body>),
    Xlsb(ZipArchive<Body>),
    Ods(ZipArchive<Body>),
}

/// What an archive turns out to hold.
pub enum Member {
    File(Stream),
    Workbook(Workbook),
}

pub fn open_archive(body: Body) -> Result<ZipArchive<Body>> {
    ZipArchive::new(body).map_err(|error| match error {
        ZipError::InvalidArchive(_) => crate::error::truncated("the zip archive lacks its directory"),
        error => unreadable(error),
    })
}

pub fn open(body: Body, gauge: Arc<Gauge>) -> Result<Member> {
    let mut archive = open_archive(body)?;
    let names = archive.file_names_raw().map(|name| String::from_utf8_lossy(name).into_owned());
    let names: Vec<_> = names.collect();
    let has = |wanted: &str| names.iter().any(|name| name.replace('\\', "/").eq_ignore_ascii_case(wanted));
    if has("xl/workbook.bin") {
        return Ok(Member::Workbook(Workbook::Xlsb(archive)));
    } else if has("xl/workbook.xml") || has("[Content_Types].xml") && has("xl/styles.xml") {
        return Ok(Member::Workbook(Workbook::Xlsx(archive)));
    } else if has("META-INF/manifest.xml") && has("encrypted-package")
        || has("mimetype") && has("content.xml")
    {
        return Ok(Member::Workbook(Workbook::Ods(archive)));
    } else if has("[Content_Types].xml") {
        return Err(not_a_feed("an Office document", CHECK_URL));
    }
    let index = choose(&names)?;
    // A zip entry borrows its archive and cannot be returned, so a thread owns both and passes the bytes on.
    let ahead = ReadAhead::spawn(move |producer| {
        let file = archive.by_index(index).map_err(|error| std::io::Error::other(unreadable(error)))?;
        producer.copy(GaugedOutput(file, gauge))
    });
    Ok(Member::File(Box::new(ahead.map_err(decode_error)?)))
}

fn choose(names: &[String]) -> Result<usize> {
    let mut candidates: Vec<usize> = (0..names.len()).filter(|index| may_be_feed(&names[*index])).collect();
    match candidates.len() {
        0 => Err(not_a_feed("a zip archive with no data file", "check what the publisher packs")),
        1 => Ok(candidates[0]),
        count => {
            candidates.truncate(5);
            let listed: Vec<&str> = candidates.iter().map(|index| &*names[*index]).collect();
            let message = format!("the zip archive holds {count} possible feeds: {}", listed.join(", "));
            Err(Error::new(Code::AmbiguousArchive, message)
                .hint("name the ones to read in `files`, which takes a pattern such as *.csv"))
        }
    }
}

fn may_be_feed(path: &str) -> bool {
    let name = path.rsplit(['/', '\\']).next().unwrap_or_default().to_lowercase();
    let (stem, ending) = name.rsplit_once('.').unwrap_or((&name, ""));
    let is_litter = path.contains("__MACOSX") || stem.is_empty() || name.starts_with('.');
    let is_note = OTHER_ENDINGS.contains(&ending) || NOTES.contains(&stem) && !FEED_ENDINGS.contains(&ending);
    !is_litter && !is_note && name != "thumbs.db" && name != "desktop.ini"
}

pub fn unreadable(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => decode_error(error),
        error => Error::new(Code::Malformed, format!("the zip archive cannot be read: {error}"))
            .hint("publish it with ordinary deflate compression and no password"),
    }
}
