//! Reads the headers by which a reply says that it is one page of several.

use feedmill_spool::Paging;
use http::header::{HeaderMap, LINK};

const TOTAL_HEADERS: [&str; 2] = ["x-wp-total", "x-total-count"];

/// `total_header` takes the place of the usual headers for the total.
pub fn from_headers(headers: &HeaderMap, total_header: Option<&str>) -> Paging {
    let links = headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let number = |name: &str| headers.get(name)?.to_str().ok()?.trim().parse().ok();
    let total = total_header.map_or_else(|| TOTAL_HEADERS.into_iter().find_map(number), number);
    Paging { next: links.filter_map(next_link).next().map(str::to_owned), total, base: None }
}

/// The header is split at its angle brackets, because a URL may contain commas.
fn next_link(header: &str) -> Option<&str> {
    let is_next = |parameter: &str| {
        parameter.split_once('=').is_some_and(|(name, value)| {
            name.trim().eq_ignore_ascii_case("rel")
                && value.split(['"', ' ', ',']).any(|relation| relation.eq_ignore_ascii_case("next"))
        })
    };
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.split(';').any(is_next)).map(|(url, _)| url)
}

#[cfg(test)]
mod tests {
    use super::next_link;

    #[test]
    fn the_next_link_is_found_among_others_and_keeps_its_commas() {
        let header = r#"</p?f=a,b&page=1>; rel="previous", </p?f=a,b&page=3>; title="x"; REL=next"#;
        assert_eq!(next_link(header), Some("/p?f=a,b&page=3"));
        assert_eq!(next_link(r#"</wp-json/>; rel="https://api.w.org/", </next>; rel="hub""#), None);
    }
}
