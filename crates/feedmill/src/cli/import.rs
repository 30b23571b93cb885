//! Reading a list of feeds from OPML, CSV, JSON lines, or URLs a line each.

use std::io::{self, Read};
use std::path::Path;

use feedmill_model::{Code, Error, SETTINGS, Settings};
use quick_xml::events::{BytesStart, Event};
use serde_json::Value;

use crate::config::setting_from_text;

/// The schemes that open a feed in a reader or a podcast app, each with the scheme that fetches it.
const LINK_SCHEMES: [(&str, &str); 8] = [
    ("feed", "http"),
    ("feeds", "https"),
    ("rss", "http"),
    ("podcast", "http"),
    ("podcasts", "https"),
    ("pcast", "http"),
    ("itpc", "http"),
    ("itms-pcast", "http"),
];

/// Each feed, or what is wrong with it, with its line.
pub type Entries<'a> = Box<dyn Iterator<Item = (u64, Result<Settings, Error>)> + 'a>;

pub fn read(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let read = match path.to_str() {
        Some("-") => io::stdin().read_to_end(&mut bytes),
        _ => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    read.map_err(|error| {
        Error::new(Code::File, format!("cannot read the file: {error}"))
            .at(path.display().to_string())
            .hint("check the path")
    })?;
    feedmill_read::decode_text(bytes).map_err(|error| error.at(path.display().to_string()))
}

pub fn entries(text: &str) -> Result<Entries<'_>, Error> {
    let with_http_url = |mut feed: Settings| {
        if let Some(url) = http_address(feed.url().expose()) {
            feed.url = Some(url.into());
        }
        feed
    };
    Ok(Box::new(parse(text)?.map(move |(line, entry)| (line, entry.map(with_http_url)))))
}

/// The HTTP address that a subscription link such as `feed://host/path` or `feed:https://host/path` stands for.
fn http_address(link: &str) -> Option<String> {
    let (scheme, rest) = link.split_once(':')?;
    let (_, http_scheme) = LINK_SCHEMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(scheme))?;
    let address = rest.strip_prefix("//");
    match address.unwrap_or(rest) {
        wrapped if is_http(wrapped) => Some(wrapped.to_owned()),
        _ => address.map(|address| format!("{http_scheme}://{address}")),
    }
}

fn is_http(url: &str) -> bool {
    url.split_once("://")
        .is_some_and(|(scheme, _)| ["http", "https"].iter().any(|http| http.eq_ignore_ascii_case(scheme)))
}

fn parse(text: &str) -> Result<Entries<'_>, Error> {
    let start = text.trim_start();
    let lines = || {
        (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
    };
    match start.chars().next() {
        None => Err(malformed("the file is empty")),
        Some('<') => opml(text),
        Some('[') => {
            let feeds: Vec<Value> =
                serde_json::from_str(text).map_err(|error| malformed(error.to_string()))?;
            Ok(Box::new(feeds.into_iter().map(|feed| (1, object(Ok(feed))))))
        }
        Some('{') => Ok(Box::new(lines().map(|(number, line)| (number, object(serde_json::from_str(line)))))),
        _ if lines().all(|(_, line)| is_http(line) || http_address(line).is_some()) => {
            Ok(Box::new(lines().map(|(number, url)| (number, Settings::parse_one("url", url.into())))))
        }
        _ => csv(text),
    }
}

fn object(json: serde_json::Result<Value>) -> Result<Settings, Error> {
    let Value::Object(feed) = json.map_err(|error| malformed(error.to_string()))? else {
        return Err(malformed("a feed must be a JSON object"));
    };
    Settings::parse(feed)
}

/// The header names a setting for each column.
fn csv(text: &str) -> Result<Entries<'_>, Error> {
    let header = text.trim_start().lines().next().unwrap_or_default();
    let delimiter = [b'\t', b';'].into_iter().find(|byte| header.as_bytes().contains(byte)).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .trim(csv::Trim::All)
        .flexible(true)
        .from_reader(text.as_bytes());
    let names: Vec<String> = reader
        .headers()
        .map_err(|error| malformed(error.to_string()))?
        .iter()
        .map(str::to_lowercase)
        .collect();
    if !names.iter().any(|name| name == "url") {
        return Err(malformed("the header has no `url` column"));
    }
    if let Some(name) =
        names.iter().find(|name| !name.is_empty() && !SETTINGS.iter().any(|known| known.name == *name))
    {
        return Settings::parse_one(name, Value::Null).map(|_| -> Entries { Box::new(std::iter::empty()) });
    }
    let entry = move |row: csv::Result<csv::StringRecord>| match row {
        Err(error) => {
            Some((error.position().map_or(0, csv::Position::line), Err(malformed(error.to_string()))))
        }
        Ok(row) if row.iter().all(str::is_empty) => None,
        Ok(row) => {
            let name = |column: usize| names.get(column).map_or("", String::as_str);
            let mut cells = row.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
            let settings = cells.try_fold(Settings::default(), |all, (column, cell)| match name(column) {
                "" => Err(malformed(format!("column {} has a value but no name", column + 1))),
                name => Ok(setting_from_text(name, cell)?.or(&all)),
            });
            Some((row.position().map_or(0, csv::Position::line), settings))
        }
    };
    Ok(Box::new(reader.into_records().filter_map(entry)))
}

/// Every outline with an `xmlUrl`, at any depth.
fn opml(text: &str) -> Result<Entries<'_>, Error> {
    let mut reader = quick_xml::Reader::from_str(text);
    reader.config_mut().allow_dangling_amp = true;
    let mut feeds = Vec::new();
    let mut is_whole = false;
    let mut line = 1;
    let mut counted = 0;
    loop {
        let position = reader.buffer_position() as usize;
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..position]).count() as u64;
        counted = position;
        match reader.read_event().map_err(|error| malformed(format!("line {line}: {error}")))? {
            Event::Start(element) | Event::Empty(element) => {
                feeds.extend(xml_url(&element).map(|url| (line, url)))
            }
            Event::End(element) => is_whole |= element.name().as_ref().eq_ignore_ascii_case("opml"),
            Event::Eof if is_whole => break,
            Event::Eof => return Err(malformed("the file is not OPML, or is cut short")),
            _ => {}
        }
    }
    let entry = |(line, url): (u64, String)| match url.contains("://") {
        true => (line, Settings::parse_one("url", url.into())),
        // A subscription list comes from anywhere, so it must not name local files.
        false => (line, Err(malformed("`xmlUrl` is not a URL"))),
    };
    Ok(Box::new(feeds.into_iter().map(entry)))
}

fn xml_url(element: &BytesStart) -> Option<String> {
    let url = element
        .html_attributes()
        .flatten()
        .find(|attribute| attribute.key.as_ref().eq_ignore_ascii_case("xmlUrl"))?;
    // Exporters often leave a bare `&` in a query, and then nothing is escaped.
    let url = quick_xml::escape::unescape(&url.value).unwrap_or(url.value.clone());
    Some(url.trim().to_owned()).filter(|url| !url.is_empty())
}

fn malformed(cause: impl Into<String>) -> Error {
    Error::new(Code::Malformed, cause)
        .hint("import OPML, CSV with a header of setting names such as id,url,every, or a JSON object of settings a line")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls(text: &str) -> Vec<(u64, Result<String, Code>)> {
        let url = |entry: Result<Settings, Error>| {
            entry.map(|feed| feed.url().expose().to_owned()).map_err(|error| error.code)
        };
        entries(text).unwrap().map(|(line, entry)| (line, url(entry))).collect()
    }

    #[test]
    fn each_form_gives_the_same_feeds_and_a_bad_entry_spoils_no_other() {
        let good = |line, name: &str| (line, Ok(format!("https://a.example/?{name}&b")));
        let opml = "<opml><body><outline text='A & B'>\n<outline xmlUrl='https://a.example/?x&amp;b'/>\n\
                    <outline xmlUrl='/etc/hosts'/></outline>\n<outline xmlurl='https://a.example/?y&b'/></body></opml>";
        assert_eq!(urls(opml), [good(2, "x"), (3, Err(Code::Malformed)), good(4, "y")]);
        let csv =
            "URL;every\nhttps://a.example/?x&b;10m\nhttps://a.example/;soon\nhttps://a.example/?y&b\n;\n";
        assert_eq!(urls(csv), [good(2, "x"), (3, Err(Code::BadSetting)), good(4, "y")]);
        let jsonl =
            "\n{\"id\":7,\"url\":\"https://a.example/?x&b\"}\n{\n{\"url\":\"https://a.example/?y&b\"}";
        assert_eq!(urls(jsonl), [good(2, "x"), (3, Err(Code::Malformed)), good(4, "y")]);
        assert_eq!(urls("# mine\nhttps://a.example/?x&b\n"), [good(2, "x")]);
    }

    #[test]
    fn a_subscription_link_becomes_an_http_address_in_each_form() {
        for (link, url) in [
            ("feed://a.example/f?u=http://b", "http://a.example/f?u=http://b"),
            ("feed:https://a.example/f", "https://a.example/f"),
            ("FEED://https://a.example/f", "https://a.example/f"),
            ("feeds://a.example/f", "https://a.example/f"),
            ("podcast://a.example/f", "http://a.example/f"),
            ("itpc://a.example/f", "http://a.example/f"),
        ] {
            let opml = format!("<opml><outline xmlUrl='{link}'/></opml>");
            for text in [opml, format!("url\n{link}"), format!("{{\"url\":\"{link}\"}}"), link.to_owned()] {
                assert_eq!(urls(&text)[0].1, Ok(url.to_owned()), "{text}");
            }
        }
        assert_eq!(
            ["feed:/etc/hosts", "ftp://a.example/f", "feed.xml"].map(http_address),
            [None, None, None]
        );
    }

    #[test]
    fn a_list_is_decoded_as_a_feed_would_be() {
        let csv = "id,url\nкнижный-магазин,https://a.example\nмагазин-игрушек,https://b.example\n";
        let utf16 = csv.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let damaged = [csv.as_bytes(), b"\xff,https://c.example\n"].concat();
        for bytes in [encoding_rs::WINDOWS_1251.encode(csv).0.into_owned(), utf16, damaged] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            let text = read(file.path()).unwrap();
            assert_eq!(entries(&text).unwrap().next().unwrap().1.unwrap().id(), "книжный-магазин");
        }
    }

    #[test]
    fn a_file_that_cannot_be_a_list_is_refused_whole() {
        for text in ["", "<opml><outline xmlUrl='https://a.example'/>", "id,link\n1,2", "url,evry\na,1h"] {
            assert!(entries(text).is_err(), "{text}");
        }
    }
}
