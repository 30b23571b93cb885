//! Drops parameters from a URL's query, and leaves the rest of it as it was typed.

/// `url` without the parameters whose names match a pattern, in which `*` stands for any text.
pub fn strip(url: &str, patterns: &[String]) -> String {
    let (address, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
    let Some((base, query)) = address.split_once('?') else { return url.to_owned() };
    let is_kept = |parameter: &&str| {
        let name = parameter.split('=').next().unwrap_or_default().to_lowercase();
        !parameter.is_empty() && !patterns.iter().any(|pattern| matches(pattern, &name))
    };
    let kept = query.split('&').filter(is_kept).collect::<Vec<_>>().join("&");
    format!("{base}{}{kept}{fragment}", if kept.is_empty() { "" } else { "?" })
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    between
        .and_then(|name| middle.split('*').try_fold(name, |name, piece| Some(name.split_once(piece)?.1)))
        .is_some()
}
