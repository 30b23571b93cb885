//! Takes a feed's secrets out of text that a server may have put them in.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::settings::secrets::mask::{MASK, is_token_like, secret_path_pieces};
use crate::settings::secrets::names::names_a_secret;
use crate::settings::secrets::secret::{MaskedUrl, Sensitive};
use crate::settings::secrets::variables;
use crate::{Code, Error, Fix, Problem, Settings};

/// Masking anything shorter would hide ordinary words.
const SHORTEST_SECRET: usize = 5;

/// Replaces the value of each of a feed's variables by its reference, and each of its other secrets by a mask.
#[derive(Default)]
pub struct Redactor {
    /// The longest comes first, since one secret may contain another.
    secrets: Vec<Spelling>,
}

/// One way in which a server may write a secret.
struct Spelling {
    text: String,
    replacement: String,
    kind: Kind,
}

/// Each kind is looked for in fewer places than the one before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Variable,
    Credential,
    /// A user name or a query value. It is often an ordinary word, and so is masked only where a reply is quoted.
    Doubtful,
}

impl Redactor {
    /// The redactor for work that has no secrets to hide.
    pub const NONE: &Redactor = &Redactor { secrets: Vec::new() };

    /// The redactor for the secrets of these settings.
    pub fn new(settings: &Settings) -> Redactor {
        let mut redactor = Redactor::default();
        settings.clone().visit_secrets(|name, value| {
            for variable in value.template().into_iter().flat_map(variables::names) {
                let text = variables::from_environment(&variable).unwrap_or_default();
                redactor.add(&text, &format!("${{{variable}}}"), Kind::Variable);
            }
            match value {
                Sensitive::Secret(secret) if name == "username" => {
                    redactor.add(secret.expose(), MASK, Kind::Doubtful);
                }
                Sensitive::Secret(secret) => redactor.add_credential(secret.expose()),
                Sensitive::Url(url) => redactor.add_url(url),
                Sensitive::Text(_) => {}
            }
        });
        // Each of these two settings takes the place of its part of a URL's login.
        let [username, password] =
            [&settings.username, &settings.password].map(|part| part.as_ref().map(|part| part.expose()));
        redactor.add_login(username.unwrap_or_default(), password.unwrap_or_default());
        for url in settings.urls().filter_map(|url| Url::parse(url.expose()).ok()) {
            let [own_username, own_password] = login_of(&url);
            redactor.add_login(
                username.map_or(own_username, Vec::from),
                password.map_or(own_password, Vec::from),
            );
        }
        if let Some(oauth2) = &settings.oauth2 {
            redactor.add_login(oauth2.client_id.expose(), oauth2.client_secret.expose());
        }
        redactor
    }

    /// Adds a credential that is in no setting, such as an access token.
    pub fn add_credential(&mut self, text: &str) {
        self.add(text, MASK, Kind::Credential);
        // The last word of `Bearer abc` is the secret. A private key has a piece of it on each line.
        let pieces = text.split_whitespace().chain(text.split([';', '=', ',']).map(str::trim));
        let last = text.split_whitespace().last();
        for piece in pieces.filter(|piece| *piece != text) {
            let is_certain = is_token_like(piece) || Some(piece) == last;
            self.add(piece, MASK, if is_certain { Kind::Credential } else { Kind::Doubtful });
        }
    }

    /// Whether the settings have anything that is surely a secret, such as a token in the URL.
    pub fn has_secrets(&self) -> bool {
        self.secrets.iter().any(|secret| secret.kind <= Kind::Credential)
    }

    /// The error without secrets.
    #[must_use]
    pub fn error(&self, mut error: Error) -> Error {
        self.fixes(&mut error.fixes);
        let quotes_reply = matches!(error.code, Code::NotAFeed | Code::Login | Code::File);
        let kind = if quotes_reply { Kind::Doubtful } else { Kind::Credential };
        let redact = |text: String| self.text(text, Kind::Credential);
        Error {
            message: self.text(error.message, kind),
            place: error.place.map(redact),
            hint: error.hint.map(redact),
            ..error
        }
    }

    /// Takes the secrets out of a problem. Its key stays, since that names a record.
    pub fn problem(&self, problem: &mut Problem) {
        let Problem { message, part, field, value, hint, fixes, title, source, .. } = problem;
        self.fixes(fixes);
        for text in [part, field, value, hint, title, source].into_iter().flatten().chain([message]) {
            *text = self.text(std::mem::take(text), Kind::Credential);
        }
    }

    /// Puts references in place of the variables' values, in what a feed says about itself.
    ///
    /// Other secrets stay. The app may need the feed's own address, and they are stored in its settings anyway.
    pub fn info(&self, info: &mut Value) {
        match info {
            Value::String(text) => *text = self.with_references(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.info(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.info(field)),
            _ => {}
        }
    }

    /// The text with references in place of the variables' values.
    #[must_use]
    pub fn with_references(&self, text: String) -> String {
        self.text(text, Kind::Variable)
    }

    /// A fix with a mask in it would mend nothing, so one that has a secret is dropped.
    fn fixes(&self, fixes: &mut Vec<Fix>) {
        fixes.retain(|fix| self.text(fix.to_string(), Kind::Credential) == fix.to_string());
    }

    fn text(&self, text: String, up_to: Kind) -> String {
        if self.secrets.is_empty() {
            return text;
        }
        // One pass, so that no replacement is taken for a secret in its turn.
        let mut redacted = String::with_capacity(text.len());
        let mut rest = text.as_str();
        while let Some(next) = rest.chars().next() {
            let wanted = self.secrets.iter().filter(|secret| secret.kind <= up_to);
            let found = wanted.filter_map(|secret| Some((secret.length_at(rest)?, secret))).next();
            let (length, replacement) = match found {
                Some((length, secret)) => (length, secret.replacement.as_str()),
                None => (next.len_utf8(), &rest[..next.len_utf8()]),
            };
            redacted += replacement;
            rest = &rest[length..];
        }
        redacted
    }

    fn add_url(&mut self, url: &MaskedUrl) {
        let Ok(url) = Url::parse(url.expose()) else { return };
        let [username, password] = login_of(&url);
        self.add_login(username, password);
        for (name, value) in url.query_pairs() {
            let is_certain = names_a_secret(&name) || is_token_like(&value);
            let kind = if is_certain { Kind::Credential } else { Kind::Doubtful };
            self.add(if value.is_empty() { &name } else { &value }, MASK, kind);
        }
        for piece in
            secret_path_pieces(url.path()).into_iter().chain([url.password().unwrap_or(url.username())])
        {
            self.add(piece, MASK, Kind::Credential);
            self.add(&percent_decode_str(piece).decode_utf8_lossy(), MASK, Kind::Credential);
        }
    }

    /// Adds the form that a login has in a header for basic authentication.
    fn add_login(&mut self, username: impl AsRef<[u8]>, password: impl AsRef<[u8]>) {
        let login = [username.as_ref(), password.as_ref()].join(&b':');
        if login != b":" {
            let encoded = BASE64_STANDARD.encode(login);
            self.add(encoded.trim_end_matches('='), MASK, Kind::Variable);
        }
    }

    fn add(&mut self, text: &str, replacement: &str, kind: Kind) {
        let shortest = if kind == Kind::Variable { variables::SHORTEST_CONCEALED } else { SHORTEST_SECRET };
        if text.trim().len() < shortest {
            return;
        }
        for text in spellings(text.trim()) {
            if !self.secrets.iter().any(|known| known.text == text && known.kind <= kind) {
                self.secrets.push(Spelling { text, replacement: replacement.to_owned(), kind });
            }
        }
        self.secrets.sort_by_key(|secret| (std::cmp::Reverse(secret.text.len()), secret.kind));
    }
}

impl Spelling {
    /// How many bytes at the start of `text` are this secret. A quotation may be cut off within it.
    fn length_at(&self, text: &str) -> Option<usize> {
        let same = self.text.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count();
        let is_cut = same >= SHORTEST_SECRET && text.get(same..).is_some_and(|rest| rest.starts_with('…'));
        (same == self.text.len() || is_cut).then_some(same)
    }
}

/// The user name and the password in a URL, as its server gets them.
fn login_of(url: &Url) -> [Vec<u8>; 2] {
    [url.username(), url.password().unwrap_or_default()].map(|part| percent_decode_str(part).collect())
}

/// The text as it is, and as a URL, a form, JSON and HTML write it.
fn spellings(text: &str) -> [String; 8] {
    let in_form: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
    let mut url = Url::parse("http://host/").expect("this is a URL");
    url.set_path(text);
    url.set_query(Some(text));
    let json = Value::from(text).to_string();
    let json = &json[1..json.len() - 1];
    let html = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    // Dots may shorten a path to nothing, and that would match everywhere.
    let in_path = Some(&url.path()[1..]).filter(|path| path.len() >= text.len()).unwrap_or(text);
    [
        text.to_owned(),
        in_form.replace('+', "%20"),
        in_form,
        in_path.to_owned(),
        url.query().filter(|query| query.len() >= text.len()).unwrap_or(text).to_owned(),
        json.to_owned(),
        json.replace('/', "\\/"),
        html,
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn redactor() -> Redactor {
        let settings = json!({
            "url": "https://a.example/9f86d081884c7d65.xml?key=QUERY%2BKEY&v=2&feed=products",
            "headers": {"Authorization": "Token HEADERKEY", "Accept": "application/json"},
            "username": "USERKEY",
            "password": "pa/ss w\"rd",
            "proxy": "http://ann:PROXYKEY@proxy.example",
            "body": {"query": "products", "auth": {"apiKey": "BODYKEY"}},
        });
        Redactor::new(&serde_json::from_value(settings).unwrap())
    }

    #[test]
    fn a_reply_loses_the_secrets_of_its_request_however_it_spells_them() {
        for (reply, want) in [
            (
                "2: QUERY+KEY, 9f86d081884c7d65, USERKEY, PROXYKEY or HEADERK…",
                "2: ***, ***, ***, *** or ***…",
            ),
            (
                "?key=QUERY%2BKEY wants application/json, not BODYKEY",
                "?key=*** wants application/json, not ***",
            ),
            (r#"pa\/ss w\"rd pa%2Fss+w%22rd pa/ss w&quot;rd"#, "*** *** ***"),
            ("Basic VVNFUktFWTpwYS9zcyB3InJk", "Basic ***"),
        ] {
            assert_eq!(redactor().error(Error::new(Code::NotAFeed, reply)).message, want);
        }
    }

    #[test]
    fn the_secrets_in_a_url_are_known_as_the_server_gets_them() {
        let url = "https://ann:s3cr%40t-w%C3%B6rd@a.example/key/open%20sesame/feed.csv";
        let basic = |login: &str| format!("Basic {}", BASE64_STANDARD.encode(login).trim_end_matches('='));
        for (settings, reply, want) in [
            (json!({"url": url}), "not s3cr@t-wörd or open sesame".to_owned(), "not *** or ***"),
            (json!({"url": url}), basic("ann:s3cr@t-wörd"), "Basic ***"),
            (json!({"url": url, "username": "bob"}), basic("bob:s3cr@t-wörd"), "Basic ***"),
            (json!({"url": url, "password": "other"}), basic("ann:other"), "Basic ***"),
        ] {
            let redactor = Redactor::new(&serde_json::from_value(settings).unwrap());
            assert_eq!(redactor.error(Error::new(Code::NotAFeed, reply)).message, want);
        }
    }

    #[test]
    fn our_own_words_lose_only_what_is_surely_secret() {
        let error =
            Error::new(Code::RecordMissing, "no products at HEADERKEY").hint("try products").at("BODYKEY");
        let want = Error::new(Code::RecordMissing, "no products at ***").hint("try products").at("***");
        assert_eq!(redactor().error(error), want);
    }
}
