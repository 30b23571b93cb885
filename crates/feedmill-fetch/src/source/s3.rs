//! The settings of a source in an S3 bucket.

use std::env;

use feedmill_model::{Error, FilePattern, S3, Settings};
use rusty_s3::{Bucket, Credentials, UrlStyle};
use url::Url;

use crate::source::http::parse_url;

/// Amazon's first region, which other providers accept too.
const DEFAULT_REGION: &str = "us-east-1";
const MAX_BUCKET_BYTES: usize = 255;

pub struct S3Spec {
    pub bucket: Bucket,
    /// The object's key, or the prefix of those that `files` chooses among.
    pub key: String,
    pub files: Option<FilePattern>,
    pub login: Login,
    pub proxy: Option<Url>,
}

pub enum Login {
    Keys(Credentials),
    /// The machine's own credentials, if it has any.
    Machine,
    Anonymous,
}

impl S3Spec {
    /// The URL is read as Amazon's tools read it, so its key is not percent-encoded.
    pub fn new(settings: &Settings, proxy: Option<Url>) -> Result<S3Spec, Error> {
        let wrong = |cause| Error::bad_setting("url", cause, "write it like s3://bucket/folder/feed.csv");
        let path = &settings.url().expose()["s3://".len()..];
        let (name, key) = path.split_once('/').unwrap_or((path, ""));
        if !is_name(name, &['.', '_']) || name.len() > MAX_BUCKET_BYTES {
            return Err(wrong("it has no usable bucket"));
        }
        if !is_addressable(key) {
            return Err(wrong("its key has a step that is `.` or `..`"));
        }
        let files = FilePattern::new(settings);
        if files.is_none() && (key.is_empty() || key.ends_with('/')) {
            return Err(
                wrong("it is a folder").hint("name an object, or choose some with `files` or `newest`")
            );
        }
        let S3 { region, endpoint, is_trusted } = settings.s3.clone().unwrap_or_default();
        let login = match (&settings.username, &settings.password) {
            (Some(key), Some(secret)) => Login::Keys(Credentials::new(key.expose(), secret.expose())),
            (None, None) if is_trusted => Login::Machine,
            (None, None) => Login::Anonymous,
            _ => {
                let hint = "set `username` to the access key, and `password` to its secret";
                return Err(Error::bad_setting("username", "S3 needs both it and `password`", hint));
            }
        };
        let own_region =
            || ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(|name| env::var(name).ok());
        let region = region.or_else(|| own_region().filter(|region| is_trusted && !region.is_empty()));
        let region = region.unwrap_or_else(|| DEFAULT_REGION.to_owned());
        let example = r#"write it like { region = "eu-west-1", endpoint = "https://s3.provider.example" }"#;
        if !is_name(&region, &['_']) {
            return Err(Error::bad_setting("s3", "`region` is not the name of a region", example));
        }
        // Amazon's certificate covers only a bucket whose name is one label.
        let is_label = is_name(name, &[]) && !name.contains(char::is_uppercase);
        let style = if endpoint.is_none() && is_label { UrlStyle::VirtualHost } else { UrlStyle::Path };
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        // One from a variable that only the daemon has is checked there.
        let endpoint = endpoint.filter(|url| url.template().is_none() || !url.expose().is_empty());
        let endpoint = parse_url(&endpoint.unwrap_or_else(|| format!("https://s3.{region}.{domain}").into()));
        let bucket = endpoint.ok().and_then(|url| Bucket::new(url, style, name.to_owned(), region).ok());
        let bucket =
            bucket.ok_or_else(|| Error::bad_setting("s3", "`endpoint` is not an HTTP URL", example))?;
        Ok(S3Spec { bucket, key: key.to_owned(), files, login, proxy })
    }
}

fn is_name(text: &str, also: &[char]) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || it == '-' || also.contains(&it))
}

/// A URL would resolve such steps, and so lead to another object or bucket.
pub fn is_addressable(key: &str) -> bool {
    !key.split('/').any(|step| matches!(step, "." | ".."))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn address(settings: Value) -> Result<String, String> {
        let spec =
            S3Spec::new(&serde_json::from_value(settings).unwrap(), None).map_err(|error| error.message)?;
        Ok(spec.bucket.object_url(&spec.key).to_string())
    }

    #[test]
    fn a_bucket_is_found_at_amazon_or_at_its_endpoint() {
        for (url, s3, expected) in [
            ("s3://shop/a b+%.csv", json!({}), "https://shop.s3.us-east-1.amazonaws.com/a%20b%2B%25.csv"),
            ("s3://a.shop/f", json!({"region": "eu-west-1"}), "https://s3.eu-west-1.amazonaws.com/a.shop/f"),
            (
                "S3://shop/f",
                json!({"endpoint": "http://store.example:9000"}),
                "http://store.example:9000/shop/f",
            ),
        ] {
            assert_eq!(address(json!({"url": url, "s3": s3})).unwrap(), expected);
        }
    }

    #[test]
    fn settings_that_would_lead_elsewhere_are_refused() {
        for (settings, cause) in [
            (json!({"url": "s3://key:secret@shop/f"}), "no usable bucket"),
            (json!({"url": "s3://../f"}), "no usable bucket"),
            (json!({"url": "s3://shop/../other/f"}), "a step"),
            (json!({"url": "s3://shop/folder/"}), "a folder"),
            (json!({"url": "s3://shop/f", "username": "key"}), "needs both"),
            (json!({"url": "s3://shop/f", "s3": {"region": "a.example/"}}), "`region`"),
            (json!({"url": "s3://shop/f", "s3": {"endpoint": "store.example"}}), "`endpoint`"),
        ] {
            assert!(address(settings).unwrap_err().contains(cause), "{cause}");
        }
    }
}
