//! A media URL without what changes while its file stays the same: its scheme, tracking prefixes and signature.

use feedmill_model::unsigned_pairs;

/// Hosts that count a download and redirect to the URL that follows in their path.
const TRACKERS: [&str; 14] = [
    "podtrac.com",
    "chtbl.com",
    "chrt.fm",
    "op3.dev",
    "pdst.fm",
    "prfx.byspotify.com",
    "pdcn.co",
    "pscrb.fm",
    "verifi.podscribe.com",
    "mgln.ai",
    "arttrk.com",
    "claritaspod.com",
    "pfx.vpixl.com",
    "media.blubrry.com",
];
/// Query parameters that time or count a download, in lower case. Any other may be what names the episode.
const VOLATILE: [&str; 7] = ["expires", "updated", "aid", "feed", "awcollectionid", "awepisodeid", "dest-id"];
const VOLATILE_STARTS: [&str; 3] = ["x-amz-", "x-goog-", "utm_"];
/// These name the episode if the path is a script's, so they are dropped only beside a file's name.
const MAY_NAME_EPISODE: [&str; 3] = ["aid", "feed", "awepisodeid"];

/// Two URLs with the same result lead to the same file. It is hashed into snapshots, so a change here makes a URL
/// that it affects match by other evidence only, until its entry is parsed again.
pub fn stable_url(url: &str) -> String {
    let url = url.trim().split('#').next().unwrap_or_default();
    let (mut place, query) = url.split_once('?').unwrap_or((url, ""));
    place = without_scheme(place);
    while let Some(inner) = behind_tracker(place) {
        place = inner;
    }
    let is_file = has_media_ending(place);
    let is_volatile = |pair: &&str| {
        let name = pair.split('=').next().unwrap_or_default().to_ascii_lowercase();
        let is_known =
            VOLATILE.contains(&&*name) || VOLATILE_STARTS.iter().any(|start| name.starts_with(start));
        name.is_empty() || is_known && (is_file || !MAY_NAME_EPISODE.contains(&&*name))
    };
    let kept: Vec<_> = unsigned_pairs(query).filter(|pair| !is_volatile(pair)).collect();
    let (host, path) = place.split_once('/').unwrap_or((place, ""));
    format!("{}/{path}?{}", host.to_ascii_lowercase(), kept.join("&"))
}

/// Whether a URL's path ends as an audio or video file's does.
pub fn has_media_ending(url: &str) -> bool {
    const ENDINGS: [&str; 12] =
        ["mp3", "m4a", "m4b", "aac", "ogg", "oga", "opus", "wav", "flac", "mp4", "m4v", "mov"];
    let path = url.split(['?', '#']).next().unwrap_or_default();
    let ending = path.rsplit('.').next().unwrap_or_default();
    ENDINGS.iter().any(|known| known.eq_ignore_ascii_case(ending))
}

fn without_scheme(url: &str) -> &str {
    let rest = |scheme: &str| {
        url.get(..scheme.len())
            .filter(|start| start.eq_ignore_ascii_case(scheme))
            .map(|_| &url[scheme.len()..])
    };
    ["https:", "http:", "https%3A", "http%3A"]
        .into_iter()
        .find_map(rest)
        .unwrap_or(url)
        .trim_start_matches('/')
}

/// The URL in a tracker's path, which starts at the first step that is a scheme or a host with a path after it.
fn behind_tracker(place: &str) -> Option<&str> {
    let (host, mut path) = place.split_once('/')?;
    let host = host.to_ascii_lowercase();
    TRACKERS.iter().find(|tracker| {
        host.strip_suffix(*tracker).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    })?;
    loop {
        let (step, rest) = without_scheme(path).split_once('/')?;
        if step.contains('.') && !step.starts_with("redirect.") && !step.contains([',', '=']) {
            return Some(without_scheme(path));
        }
        path = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::stable_url;

    #[test]
    fn a_file_is_the_same_behind_any_scheme_tracker_or_signature() {
        for url in [
            "http://CDN.example/a/1.mp3",
            "https://dts.podtrac.com/redirect.mp3/cdn.example/a/1.mp3",
            "https://www.podtrac.com/pts/redirect.m4a/chtbl.com/track/AB12/op3.dev/e,pg=1.2/https://cdn.example/a/1.mp3",
            "https://op3.dev/e/pg=ab-cd/https%3A//pdst.fm/e/https:/cdn.example/a/1.mp3?updated=17",
            "https://media.blubrry.com/show/cdn.example/a/1.mp3?Expires=1&Signature=x~&Key-Pair-Id=K#t=1",
            "https://cdn.example/a/1.mp3?X-Amz-Date=1&token-hash=2&aid=rss_feed&awEpisodeId=3",
            "https://cdn.example/a/1.mp3?sig=a1&exp=17",
            "https://cdn.example/a/1.mp3?hmac=a1&token-time=17",
        ] {
            assert_eq!(stable_url(url), stable_url("https://cdn.example/a/1.mp3"), "{url}");
        }
    }

    #[test]
    fn what_may_name_the_episode_stays() {
        for template in [
            "https://a.example/get.php?id=N",
            "https://a.example/get.php?aid=N",
            "https://a.example/N/cdn.example/a.mp3",
            "https://pdst.fm/e/N.mp3",
        ] {
            assert_ne!(
                stable_url(&template.replace('N', "1")),
                stable_url(&template.replace('N', "2")),
                "{template}"
            );
        }
    }
}
