//! A feed's settings, under the one set of names that TOML, commands and flags share.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::secrets::{MASK, VisitSecrets};
use super::types::{FieldRule, Format, Mode, Names, Paths, ShapeName};
use crate::text::closest;
use crate::{
    Body, Code, CredentialHosts, Error, Every, Guards, Headers, MaskedUrl, OAuth2, PageRules, Pages, S3,
    Secret, Sensitive, Share, Size, Span, Urls,
};

/// One row of the settings reference, which the flags and the docs are made from.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Setting {
    /// The name in TOML and in commands. The flag has hyphens in place of its underscores.
    pub name: &'static str,
    /// The shape of the value.
    pub kind: SettingKind,
    /// Whether the whole value is a secret, which is never shown.
    #[serde(rename = "secret")]
    pub is_secret: bool,
    /// One line of help.
    pub help: &'static str,
}

impl Setting {
    /// The settings that a feed itself can have.
    pub fn of_feeds() -> impl Iterator<Item = &'static Setting> {
        SETTINGS.iter().filter(|setting| setting.name != "credential_hosts")
    }

    /// The setting with this name, or an error that suggests one.
    pub fn named(name: &str) -> Result<&'static Setting, Error> {
        SETTINGS.iter().find(|setting| setting.name == name).ok_or_else(|| {
            let hint = match closest(name, SETTINGS.iter().map(|setting| setting.name)) {
                Some(known) => format!("did you mean `{known}`?"),
                None => "`feedmill scan --help` lists the feed settings".to_owned(),
            };
            Error::new(Code::BadSetting, format!("unknown setting `{name}`")).hint(hint)
        })
    }
}

/// The shape of a setting's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SettingKind {
    /// A string.
    Text,
    /// A whole number.
    Number,
    /// A boolean.
    Switch,
    /// A name, or a list of names.
    List,
    /// An object.
    Table,
}

/// What a change of a setting can make different.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Affects {
    /// Nothing about the next scan.
    Nothing,
    /// When the feed is due.
    Schedule,
    /// Whether a download succeeds, but not what it gets.
    Transfer,
    /// What the server is asked for.
    Request,
    /// How a body becomes records.
    Reading,
    /// Whether those records are accepted, and which changes are sent.
    Verdict,
}

/// A setting that is named like a keyword is a raw identifier here.
const fn unescaped(name: &str) -> &str {
    if matches!(name.as_bytes(), [b'r', b'#', ..]) { name.split_at(2).1 } else { name }
}

macro_rules! settings {
    ($(#[doc = $help:literal] $name:ident: $type:ty, $kind:ident, $affects:ident;)*) => {
        /// Settings as a user gave them. Those with a fixed default have a method of the same name.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Settings {
            $(#[doc = $help] #[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<$type>,)*
        }

        /// Every feed setting.
        pub const SETTINGS: &[Setting] =
            &[$(Setting {
                name: unescaped(stringify!($name)),
                kind: SettingKind::$kind,
                is_secret: matches!(stringify!($type).as_bytes(), b"Secret"),
                help: $help.trim_ascii(),
            }),*];

        impl Settings {
            /// These settings, with `defaults` for what they leave out.
            #[must_use]
            pub fn or(self, defaults: &Settings) -> Settings {
                Settings { $($name: self.$name.or_else(|| defaults.$name.clone()),)* }
            }

            /// Appends the name and the JSON of each setting that is set and affects one of `stages`. A variable is
            /// written by its name.
            pub fn write_affecting(&self, stages: &[Affects], out: &mut Vec<u8>) {
                $(if let Some(value) = self.$name.as_ref().filter(|_| stages.contains(&Affects::$affects)) {
                    out.extend_from_slice(concat!("\n", stringify!($name), "=").as_bytes());
                    serde_json::to_writer(&mut *out, value).expect("settings have only text keys");
                })*
            }

            /// Calls `visit` with the name and the value of each setting that is a secret or may contain one.
            pub fn visit_secrets(&mut self, mut visit: impl FnMut(&str, Sensitive<'_>)) {
                $(if let Some(value) = &mut self.$name {
                    value.visit_secrets(stringify!($name), &mut visit);
                })*
            }
        }
    };
}

settings! {
    /// The feed's name in messages and commands
    id: String, Text, Nothing;
    /// An http(s)://, ftp(s)://, ftpes://, sftp:// or s3:// URL, a file path, or "upload:"
    url: MaskedUrl, Text, Request;
    /// Further files of the same feed
    more_urls: Urls, List, Request;
    /// A pattern for the files to read when the source is a folder or a zip, such as "*.csv"
    files: String, Text, Reading;
    /// Reads only the latest of those files
    newest: bool, Switch, Reading;
    /// How to find an API's further pages: "auto", or a table of next, cursor, param, more, start, step and total
    pages: Pages, Table, Reading;
    /// The most pages or files in one scan (default 10000)
    max_pages: u64, Number, Transfer;
    /// JSON to POST, in which "{cursor}" and "{page}" are replaced
    body: Body, Table, Reading;
    /// The target interval between scans, or "never" (default "1h")
    every: Every, Text, Schedule;
    /// Lets a feed that rarely changes relax up to this interval
    max_every: Span, Text, Schedule;
    /// The [profiles.NAME] table to take settings from
    profile: String, Text, Nothing;
    /// Makes this feed a supplement, whose fields replace those of the feed with this id
    primary: String, Text, Verdict;
    /// The primary's field that a supplement's key matches (default: the primary's key)
    join: String, Text, Verdict;
    /// xml, csv, json, jsonl or sheet (detected)
    format: Format, Text, Reading;
    /// The record element or path, or several to read as one feed (detected)
    record: Paths, List, Reading;
    /// The sheets of a workbook to read, or "*" for all (default: the first with a table)
    sheet: Names, List, Reading;
    /// The key field, or several for a composite key (detected)
    key: Names, List, Reading;
    /// Allows one change of key or record, which starts the feed afresh
    rekey: bool, Switch, Verdict;
    /// What an absent record means: full (removed), rolling (aged out) or partial (nothing)
    mode: Mode, Text, Reading;
    /// Sends an entry that vanishes from a rolling feed while an older one stays as removed
    withdraw: bool, Switch, Verdict;
    /// A list whose items each become a record, or "rows" for a Shopify export
    expand: String, Text, Reading;
    /// The field or fields that tell those items apart (detected)
    expand_key: Names, List, Reading;
    /// "product" gives any shop's records the same fields; "none" turns that off
    shape: ShapeName, Text, Reading;
    /// Keep the products that the shop marks as drafts, archived or private
    drafts: bool, Switch, Reading;
    /// The fields to keep or add, each from a name, a list of names or a table of steps
    fields: BTreeMap<String, FieldRule>, Table, Reading;
    /// Conditions that a record must meet; any other counts as absent
    r#where: Value, Table, Reading;
    /// Fields that a record must have; any other counts as absent
    required: Names, List, Reading;
    /// Fields dropped from the record
    ignore: Names, List, Reading;
    /// Fields that are a list even with one value
    lists: Names, List, Reading;
    /// Fields made canonical decimals
    numbers: Names, List, Reading;
    /// The decimal separator of the numbers fields, "." or ","
    decimal: String, Text, Reading;
    /// The text encoding, such as windows-1251 (detected)
    encoding: String, Text, Reading;
    /// The CSV delimiter: one character, or "tab" (detected)
    delimiter: String, Text, Reading;
    /// The CSV quote: one character, or "none" (default ")
    quote: String, Text, Reading;
    /// Rows above the CSV header (detected)
    skip_rows: u64, Number, Reading;
    /// The column names of a CSV file without a header
    columns: Names, List, Reading;
    /// Rows sharing a key form one record (on for Shopify exports)
    group_rows: bool, Switch, Reading;
    /// The share of keys a scan may remove before removals are held (default "20%")
    max_removed: Share, Text, Verdict;
    /// How long removals and doubtful records are held (default "24h")
    hold_for: Span, Text, Verdict;
    /// Tests that hold changes which look wrong, beside the default ones; [] turns them all off
    guards: Guards, Table, Verdict;
    /// Sends feed.stale once no record has changed for this long
    stale_after: Span, Text, Nothing;
    /// Removes the records once the publisher has failed for this long, or "never" (default "30d" for products)
    expire_after: Every, Text, Nothing;
    /// How long to keep what changed, for exports as of a time, or "never" (default: "30d" with the product shape)
    keep_history: Every, Text, Nothing;
    /// The first scan stores without sending
    baseline: bool, Switch, Verdict;
    /// Extra request headers
    headers: Headers, Table, Request;
    /// The user name for basic authentication, FTP or SFTP, or the access key for S3
    username: Secret, Text, Request;
    /// The password for basic authentication, FTP or SFTP, or the secret key for S3
    password: Secret, Text, Request;
    /// Client credentials: token_url, client_id, client_secret, and optionally scope, header and params
    oauth2: OAuth2, Table, Request;
    /// Where an s3:// bucket is: its region, and the endpoint of another provider than Amazon
    s3: S3, Table, Request;
    /// In [defaults] or a profile: the hosts whose feeds from commands inherit its credentials
    credential_hosts: CredentialHosts, List, Nothing;
    /// The text of a private key for SFTP
    ssh_key: Secret, Text, Transfer;
    /// The SFTP server's fingerprint, such as "SHA256:…" (default: the first one seen)
    host_key: String, Text, Transfer;
    /// An http(s):// or socks5:// proxy for this feed
    proxy: MaskedUrl, Text, Request;
    /// The deadline for a whole download (default "15m")
    timeout: Span, Text, Transfer;
    /// The largest body to download (default "4GiB")
    max_size: Size, Text, Transfer;
    /// The largest body after unpacking (default "4GiB")
    max_decoded_size: Size, Text, Verdict;
    /// The most records in the feed (default 50000000)
    max_records: u64, Number, Verdict;
    /// The largest record (default "16MiB")
    max_record_size: Size, Text, Verdict;
    /// The deepest nesting (default 64)
    max_depth: u64, Number, Verdict;
    /// The most fields in a record, nested ones included (default 250000)
    max_fields: u64, Number, Verdict;
    /// Any object, echoed in every message
    meta: Map<String, Value>, Table, Nothing;
}

macro_rules! without_secrets {
    ($($type:ty),*) => { $(impl VisitSecrets for $type {})* };
}

without_secrets!(bool, u64, String, Names, Paths, Format, Mode, Every, Share, Size, Span);
without_secrets!(BTreeMap<String, FieldRule>, Map<String, Value>, ShapeName, Value, Guards);
without_secrets!(CredentialHosts);

const HOUR: Duration = Duration::from_secs(3600);
const MAX_ID_BYTES: usize = 512;

impl Settings {
    /// The id, or an empty string if there is none.
    pub fn id(&self) -> &str {
        self.id.as_deref().unwrap_or_default()
    }

    /// The source, which is empty if there is none.
    pub fn url(&self) -> &MaskedUrl {
        self.url.as_ref().unwrap_or(MaskedUrl::EMPTY)
    }

    /// `url` and `more_urls`.
    pub fn urls(&self) -> impl Iterator<Item = &MaskedUrl> {
        self.url.iter().chain(self.more_urls.iter().flat_map(|urls| &urls.0))
    }

    /// The server that `s3` names in place of Amazon's.
    pub fn s3_endpoint(&self) -> Option<&MaskedUrl> {
        self.s3.as_ref()?.endpoint.as_ref()
    }

    /// Whether the records have the product shape.
    pub fn has_product_shape(&self) -> bool {
        self.shape == Some(ShapeName::Product)
    }

    /// The `every` setting, or its default.
    pub fn every(&self) -> Every {
        self.every.unwrap_or(Every::Interval(HOUR))
    }

    /// The rules of `pages`, if the feed has pages.
    pub fn page_rules(&self) -> Option<&PageRules> {
        if let Some(Pages::Some(rules)) = &self.pages { Some(rules) } else { None }
    }

    /// The `max_pages` setting, or its default.
    pub fn max_pages(&self) -> u64 {
        self.max_pages.unwrap_or(10_000)
    }

    /// The `max_removed` setting, or its default.
    pub fn max_removed(&self) -> Share {
        self.max_removed.unwrap_or(Share { percent: 20.0 })
    }

    /// The `hold_for` setting, or its default.
    pub fn hold_for(&self) -> Duration {
        self.hold_for.map_or(24 * HOUR, |span| span.0)
    }

    /// How long the publisher's failures may last before the records of a feed in this mode expire.
    pub fn expire_after(&self, mode: Mode) -> Option<Duration> {
        let default = (mode == Mode::Full && self.has_product_shape()).then_some(30 * 24 * HOUR);
        self.expire_after.map_or(default, Every::interval)
    }

    /// How long the feed's changes are kept, if they are. Those of a supplement are in the history of its primary.
    pub fn keep_history(&self) -> Option<Duration> {
        let default = (self.has_product_shape() && self.primary.is_none()).then_some(30 * 24 * HOUR);
        self.keep_history.map_or(default, Every::interval)
    }

    /// The fields that a record must have: those that are set, or else those of the shape. A supplement needs none.
    pub fn required(&self) -> Option<Names> {
        let of_products = || Names(vec!["title".to_owned(), "price".to_owned()]);
        self.required
            .clone()
            .or_else(|| (self.has_product_shape() && self.primary.is_none()).then(of_products))
    }

    /// The `timeout` setting, or its default.
    pub fn timeout(&self) -> Duration {
        self.timeout.map_or(HOUR / 4, |span| span.0)
    }

    /// The `max_size` setting, or its default.
    pub fn max_size(&self) -> u64 {
        self.max_size.map_or(4 << 30, |size| size.0)
    }

    /// The `max_decoded_size` setting, or its default.
    pub fn max_decoded_size(&self) -> u64 {
        self.max_decoded_size.map_or(4 << 30, |size| size.0)
    }

    /// The `max_records` setting, or its default.
    pub fn max_records(&self) -> u64 {
        self.max_records.unwrap_or(50_000_000)
    }

    /// The `max_record_size` setting, or its default.
    pub fn max_record_size(&self) -> u64 {
        self.max_record_size.map_or(16 << 20, |size| size.0)
    }

    /// The `max_depth` setting, or its default.
    pub fn max_depth(&self) -> u64 {
        self.max_depth.unwrap_or(64)
    }

    /// The `max_fields` setting, or its default.
    pub fn max_fields(&self) -> u64 {
        self.max_fields.unwrap_or(250_000)
    }

    /// These settings as they may be shown. A masked value is refused as a setting, so they cannot be saved by mistake.
    #[must_use]
    pub fn masked(mut self) -> Settings {
        self.visit_secrets(|_, value| value.mask());
        self
    }

    /// Gives each secret that was stored as `${NAME}` its value from this process's variables. One whose variable is
    /// not set stays empty, and the first of those is the error.
    pub fn expand_variables(&mut self) -> Result<(), Error> {
        let mut result = Ok(());
        self.visit_secrets(|_, mut value| {
            result = std::mem::replace(&mut result, Ok(())).and(value.expand_variables())
        });
        result
    }

    /// Reads one setting. Reading them one by one lets a caller report every error, each at its place.
    pub fn parse_one(name: &str, value: Value) -> Result<Settings, Error> {
        let help = Setting::named(name)?.help;
        let wrong = |cause: String| Error::bad_setting(name, &cause, format!("{name}: {help}"));
        // Apps often number their shops.
        let value = match value {
            Value::Number(number) if matches!(name, "id" | "primary") && !number.is_f64() => {
                number.to_string().into()
            }
            value => value,
        };
        let object = Value::Object(Map::from_iter([(name.to_owned(), value)]));
        let mut settings: Settings =
            serde_json::from_value(object).map_err(|error| wrong(error.to_string()))?;
        // Only the database holds references. From a command, one would send any variable to any server.
        let mut has_reference = false;
        settings.visit_secrets(|_, value| has_reference |= value.template().is_some());
        if has_reference {
            return Err(wrong("it must be text".to_owned()));
        }
        let mut is_masked = false;
        settings.visit_secrets(|_, value| match value {
            Sensitive::Secret(secret) | Sensitive::Text(secret) => is_masked |= secret.expose() == MASK,
            Sensitive::Url(url) => is_masked |= url.is_masked(),
        });
        if is_masked {
            let hint = "give the real value, or use `patch` and leave this setting out to keep it";
            return Err(Error::bad_setting(name, &format!("it has {MASK} in place of a secret"), hint));
        }
        match settings.id.as_ref().or(settings.primary.as_ref()).or(settings.join.as_ref()) {
            Some(id) if id.trim().is_empty() || id.len() > MAX_ID_BYTES || id.contains(char::is_control) => {
                Err(wrong(format!("it must be 1 to {MAX_ID_BYTES} bytes without control characters")))
            }
            _ => Ok(settings),
        }
    }

    /// Reads an object of settings, and stops at the first error.
    pub fn parse(object: Map<String, Value>) -> Result<Settings, Error> {
        object
            .into_iter()
            .try_fold(Settings::default(), |all, (name, value)| Ok(Self::parse_one(&name, value)?.or(&all)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(value: Value) -> Result<Settings, Error> {
        Settings::parse(value.as_object().unwrap().clone())
    }

    #[test]
    fn own_settings_beat_defaults() {
        let defaults = parse(json!({"every": "10m", "key": "sku"})).unwrap();
        let settings = parse(json!({"key": ["a", "b"]})).unwrap().or(&defaults);
        assert_eq!(serde_json::to_value(settings).unwrap(), json!({"every": "10m", "key": ["a", "b"]}));
    }

    #[test]
    fn only_the_secrets_of_a_body_and_of_headers_are_masked() {
        let body = json!({"query": "{ products }", "sortKey": "ID", "first": 5, "pageToken": "{cursor}",
            "login": [{"password": "hunter2"}], "k": "9f86d081884c7d659a2feaa0"});
        let given = json!({"body": body, "headers": {"Accept": "text/csv", "X-Shop": "7"}});
        let settings = parse(given.clone()).unwrap();
        assert_eq!(serde_json::to_string(&settings).unwrap(), given.to_string());
        let body = json!({"query": "{ products }", "sortKey": "ID", "first": 5, "pageToken": "{cursor}",
            "login": [{"password": "***"}], "k": "***"});
        assert_eq!(
            json!(settings.masked()),
            json!({"body": body, "headers": {"Accept": "text/csv", "X-Shop": "***"}})
        );
    }

    #[test]
    fn a_slip_gets_a_suggestion() {
        let error = parse(json!({"max_remove": "5%"})).unwrap_err();
        assert_eq!(error.hint.as_deref(), Some("did you mean `max_removed`?"));
    }

    #[test]
    fn a_wrong_value_names_its_setting_but_never_a_secret() {
        assert!(
            parse(json!({"every": 60})).unwrap_err().message.starts_with("`every`: \"60\" is not a duration")
        );
        assert!(!parse(json!({"password": 123456})).unwrap_err().message.contains("123456"));
        assert_eq!(parse(json!({"id": "a\nb"})).unwrap_err().code, Code::BadSetting);
    }
}
