//! Finds the secrets in a URL, and hides them.

use url::Url;

use super::names::names_a_secret;

pub(crate) const MASK: &str = "***";
/// The parameters that give the size of a page, which is no secret.
const PAGE_SIZES: [&str; 4] = ["limit", "per_page", "page_size", "pageSize"];

/// A URL for diagnostics, without its password, query values and token-like path segments.
/// A file path comes back as it is.
pub(crate) fn mask_url(text: &str) -> String {
    let Some((scheme, _)) = text.split_once("://") else {
        return text.to_owned();
    };
    let Ok(url) = Url::parse(text) else {
        // Where the secret is in a URL that does not parse cannot be known.
        return format!("{scheme}://{MASK}");
    };
    let mut masked = format!("{}://", url.scheme());
    match (url.username(), url.password()) {
        ("", None) => {}
        // A user name without a password is usually a token.
        (_, None) => masked += "***@",
        (user, Some(_)) => masked += &format!("{user}:{MASK}@"),
    }
    masked += url.host_str().unwrap_or_default();
    if let Some(port) = url.port() {
        masked += &format!(":{port}");
    }
    let mut rest = url.path();
    for piece in secret_path_pieces(url.path()) {
        let start = piece.as_ptr().addr() - rest.as_ptr().addr();
        masked += &rest[..start];
        masked += MASK;
        rest = &rest[start + piece.len()..];
    }
    masked += rest;
    if let Some(query) = url.query() {
        let pair = |pair: &str| match pair.split_once('=') {
            Some((name, size)) if PAGE_SIZES.contains(&name) && size.parse::<u16>().is_ok() => {
                pair.to_owned()
            }
            Some((name, _)) => format!("{name}={MASK}"),
            None => MASK.to_owned(),
        };
        masked += &format!("?{}", query.split('&').map(pair).collect::<Vec<_>>().join("&"));
    }
    masked
}

/// `typed` with the pieces of `stored` in place of the masks that it has kept. It is `None` on another origin.
pub(crate) fn unmask_url(typed: &str, stored: &str) -> Option<String> {
    let [mut typed, shown, stored] = [typed, &mask_url(stored), stored].map(Url::parse).map(Result::ok);
    let (typed, shown, stored) = (typed.as_mut()?, shown?, stored?);
    let origin = |url: &Url| (url.scheme().to_owned(), url.host_str().map(str::to_owned), url.port());
    if origin(typed) != origin(&stored) {
        return None;
    }
    if (typed.username(), typed.password()) == (shown.username(), shown.password()) {
        typed.set_username(stored.username()).ok()?;
        typed.set_password(stored.password()).ok()?;
    }
    let restore = |[typed, shown, stored]: [&str; 3], separator: &str| {
        let mut known = Vec::from_iter(shown.split(separator).zip(stored.split(separator)));
        let piece = |piece| match known.iter().position(|(shown, _)| *shown == piece) {
            Some(at) => known.remove(at).1,
            None => piece,
        };
        Vec::from_iter(typed.split(separator).map(piece)).join(separator)
    };
    let path = restore([&*typed, &shown, &stored].map(Url::path), "/");
    let query = restore([&*typed, &shown, &stored].map(|url| url.query().unwrap_or_default()), "&");
    typed.set_path(&path);
    typed.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    Some(typed.to_string())
}

/// The slices of a path that may be secrets, in their order: a segment that looks like a token or follows one such
/// as `key`, and the value of a parameter, as in `/feed;session=abc`.
pub(crate) fn secret_path_pieces(path: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut is_announced = false;
    for segment in path.split('/') {
        let mut parameters = segment.split(';');
        let name = parameters.next().unwrap_or_default();
        let stem =
            name.rsplit_once('.').filter(|(_, ending)| ending.len() <= 5).map_or(name, |(stem, _)| stem);
        match stem.split_once('=') {
            Some((name, value)) if names_a_secret(name) => pieces.push(value),
            _ if is_announced || is_token_like(stem) => pieces.push(stem),
            _ => {}
        }
        pieces.extend(parameters.map(|it| it.split_once('=').map_or(it, |(_, value)| value)));
        is_announced = names_a_secret(name);
    }
    pieces.retain(|piece| !piece.is_empty());
    pieces
}

/// Words joined by punctuation are names. A long run, or one that keeps switching between digits,
/// capitals and small letters, is a token.
pub(crate) fn is_token_like(stem: &str) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let runs = || stem.split(|c: char| !c.is_ascii_alphanumeric()).map(str::as_bytes);
    let switches: usize =
        runs().map(|run| run.windows(2).filter(|pair| class(&pair[0]) != class(&pair[1])).count()).sum();
    let longest = runs().map(<[u8]>::len).max().unwrap_or(0);
    let has_digit = stem.bytes().any(|byte| byte.is_ascii_digit());
    longest >= 24
        || (longest >= 16 && has_digit)
        || (stem.len() >= 10 && switches >= 4 && (has_digit || switches >= 7))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_lose_their_secrets() {
        for (url, want) in [
            (
                "https://shop.example/feeds/google-shopping-2024.xml",
                "https://shop.example/feeds/google-shopping-2024.xml",
            ),
            (
                "https://ann:pw@shop.example:8443/f?key=abc&raw#x",
                "https://ann:***@shop.example:8443/f?key=***&***",
            ),
            ("redis://:pw@cache/0", "redis://:***@cache/0"),
            ("https://t0ken@shop.example/", "https://***@shop.example/"),
            ("https://p.example/rss/9f86d081884c7d65/a.xml", "https://p.example/rss/***/a.xml"),
            ("https://p.example/3602b6b4-68e4-47a6-81b9-323cc79ed87f.rss", "https://p.example/***.rss"),
            ("https://p.example/f;token=abcdefghij", "https://p.example/f;token=***"),
            ("https://p.example/export/key/sommer2024/feed.csv", "https://p.example/export/key/***/feed.csv"),
            ("https://p.example/apikey=summer/a/feed.csv", "https://p.example/apikey=***/a/feed.csv"),
            ("https://p.example/shops/turkey/feed.csv", "https://p.example/shops/turkey/feed.csv"),
            ("postgres://ann:p/w@db:x/feeds", "postgres://***"),
            ("feeds/shop.xml", "feeds/shop.xml"),
        ] {
            assert_eq!(mask_url(url), want);
        }
    }
}
