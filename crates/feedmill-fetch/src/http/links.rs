//! Reads a reply's `Link` headers.

use feedmill_model::FeedLinks;
use http::header::{HeaderMap, LINK};
use url::Url;

/// The target of the first link with this relation, as it was sent.
pub fn find<'a>(headers: &'a HeaderMap, relation: &str) -> Option<&'a str> {
    let has_relation = |parameter: &str| {
        parameter.split_once('=').is_some_and(|(name, value)| {
            name.trim().eq_ignore_ascii_case("rel")
                && value.split(['"', ' ', ',']).any(|own| own.eq_ignore_ascii_case(relation))
        })
    };
    let lines = headers.get_all(LINK).into_iter().filter_map(|line| line.to_str().ok());
    // A line is split at its angle brackets, because a URL may contain commas.
    let mut links = lines.flat_map(|line| line.split('<')).filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.split(';').any(has_relation)).map(|(url, _)| url)
}

/// The hub and the `self` link of the reply from `url`, if it names a hub.
pub fn of_hub(headers: &HeaderMap, url: &Url) -> Option<FeedLinks> {
    // A hub may compare topics as text, so a whole URL stays as it was written.
    let absolute = |link: &str| match Url::parse(link) {
        Ok(_) => Some(link.to_owned()),
        Err(_) => url.join(link).ok().map(String::from),
    };
    let hub = Some(absolute(find(headers, "hub")?)?);
    Some(FeedLinks { hub, own: find(headers, "self").and_then(absolute), guid: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(lines: &[&str]) -> HeaderMap {
        lines.iter().map(|line| (LINK, line.parse().unwrap())).collect()
    }

    #[test]
    fn the_next_link_is_found_among_others_and_keeps_its_commas() {
        let header = r#"</p?f=a,b&page=1>; rel="previous", </p?f=a,b&page=3>; title="x"; REL=next"#;
        assert_eq!(find(&headers(&[header]), "next"), Some("/p?f=a,b&page=3"));
        assert_eq!(
            find(&headers(&[r#"</wp-json/>; rel="https://api.w.org/", </next>; rel="hub""#]), "next"),
            None
        );
    }

    #[test]
    fn a_hub_and_its_topic_may_be_on_several_lines_and_relative() {
        let url = "https://a.example/feed".parse().unwrap();
        let links = of_hub(&headers(&["</feed.json>; rel=self", "<https://hub.example>; rel=\"hub\""]), &url)
            .unwrap();
        assert_eq!(
            [links.own.unwrap(), links.hub.unwrap()],
            ["https://a.example/feed.json", "https://hub.example"]
        );
        assert_eq!(of_hub(&headers(&["</feed.json>; rel=self"]), &url), None);
    }
}
