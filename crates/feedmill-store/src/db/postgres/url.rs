//! Reads a PostgreSQL URL as libpq does, and refuses one that asks for something that Feedmill cannot do.
//!
//! sqlx ignores the parameters that it does not know, which would silently drop a demand for security.

use std::collections::BTreeMap;
use std::env;
use std::net::IpAddr;
use std::time::Duration;

use feedmill_model::{Code, Error, MaskedUrl};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use super::tls::Trust;
use crate::error::Result;

/// The parameters that sqlx reads correctly.
const PASSED_ON: &[&str] = &[
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "statement-cache-capacity",
    "user",
];

/// The parameters that [`Target::parse`] applies itself.
const APPLIED: &[&str] =
    &["connect_timeout", "fallback_application_name", "sslcert", "sslkey", "sslmode", "sslrootcert"];

/// The parameters that demand no protection, and tune something that Feedmill does in its own way or not at all.
const WITHOUT_EFFECT: &[&str] = &[
    "client_encoding",
    "gssdelegation",
    "gsslib",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "krbsrvname",
    "load_balance_hosts",
    "max_protocol_version",
    "sslcompression",
    "sslpassword",
    "sslsni",
    "tcp_user_timeout",
];

/// The other parameters of libpq, each with the values that Feedmill satisfies.
const RESTRICTED: &[(&str, &[&str])] = &[
    ("channel_binding", &["disable", "prefer"]),
    ("gssencmode", &["disable", "prefer"]),
    ("min_protocol_version", &["3.0"]),
    ("passfile", &[]),
    ("replication", &["0", "false", "no", "off"]),
    ("require_auth", &[]),
    ("requirepeer", &[]),
    ("service", &[]),
    ("ssl_max_protocol_version", &["TLSv1.3"]),
    ("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("sslcertmode", &["allow"]),
    ("sslcrl", &[]),
    ("sslcrldir", &[]),
    ("sslnegotiation", &["postgres"]),
    ("target_session_attrs", &["any", "prefer-standby", "primary", "read-write"]),
];

/// The variables that give a parameter its default, apart from those that sqlx reads correctly.
const VARIABLES: &[(&str, &str)] = &[
    ("PGREQUIRESSL", "requiressl"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGREQUIREAUTH", "require_auth"),
    ("PGREQUIREPEER", "requirepeer"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLCERTMODE", "sslcertmode"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLMAXPROTOCOLVERSION", "ssl_max_protocol_version"),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
];

type Parameters = BTreeMap<String, String>;

/// A server, and how to connect to it.
pub struct Target {
    pub options: PgConnectOptions,
    /// The address to connect to instead of looking up the host's name.
    pub address: Option<IpAddr>,
    /// Set if the server's certificate must come from a root file, which sqlx cannot enforce.
    pub trust: Option<Trust>,
    pub connect_timeout: Option<Duration>,
}

impl Target {
    /// Reads a URL, with the defaults that libpq takes from the environment and from `~/.postgresql`.
    pub fn parse(text: &str) -> Result<Target> {
        let invalid = || {
            refusal(
                format!("{} is not a valid PostgreSQL URL", MaskedUrl::from(text)),
                "give a SQLite file path or postgres://USER@HOST/DATABASE",
            )
        };
        let authority = text.split(['/', '?']).nth(2).unwrap_or_default();
        check_one_host(authority.rsplit('@').next().unwrap_or_default())?;
        // libpq knows no fragments, so to it the text after a `#` may hold parameters.
        let mut url = Url::parse(text).ok().filter(|url| url.fragment().is_none()).ok_or_else(invalid)?;
        let parameters = parameters(&url)?;
        let get = |name: &str| parameters.get(name).map(String::as_str);

        let passed_on = parameters.iter().filter(|(name, _)| is_passed_on(name));
        url.query_pairs_mut().clear().extend_pairs(passed_on);
        let mut options = PgConnectOptions::from_url(&url)
            .map_err(|_| invalid())?
            .disable_statement_logging()
            // PgBouncer refuses this startup parameter by default, and Feedmill stores no floats.
            .extra_float_digits(None);
        check_one_host(options.get_host())?;
        if options.get_application_name().is_none() {
            options = options.application_name(get("fallback_application_name").unwrap_or("feedmill"));
        }
        let address: Option<IpAddr> = get("hostaddr").map(str::parse).transpose().map_err(|_| invalid())?;
        if let Some(address) = address.filter(|_| options.get_host().starts_with('/')) {
            options = options.host(&address.to_string());
        }
        let seconds: Option<i64> =
            get("connect_timeout").map(str::parse).transpose().map_err(|_| invalid())?;
        let connect_timeout =
            seconds.filter(|seconds| *seconds > 0).map(|seconds| Duration::from_secs(seconds.max(2) as u64));
        let (options, trust) = with_tls(options, &parameters)?;
        Ok(Target { options, address, trust, connect_timeout })
    }
}

/// The URL's parameters on top of the environment's, checked and under libpq's current names.
fn parameters(url: &Url) -> Result<Parameters> {
    let inherited =
        VARIABLES.iter().filter_map(|(variable, name)| Some(((*name).into(), env::var(variable).ok()?)));
    let given = url.query().unwrap_or_default().split('&').flat_map(|pair| {
        // To libpq a plus sign is not a space. In `options` it is of no use as anything else.
        let pair = if pair.starts_with("options=") { pair.to_owned() } else { pair.replace('+', "%2B") };
        url::form_urlencoded::parse(pair.as_bytes()).into_owned().next()
    });
    let mut parameters = Parameters::new();
    for (name, value) in inherited.chain(given) {
        let (name, value) = match (name.as_str(), value.as_str()) {
            ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
            ("requiressl", "0") => ("sslmode", "prefer"),
            ("ssl-mode", value) => ("sslmode", value),
            ("ssl-root-cert" | "ssl-ca", value) => ("sslrootcert", value),
            ("ssl-cert", value) => ("sslcert", value),
            ("ssl-key", value) => ("sslkey", value),
            pair => pair,
        };
        parameters.insert(name.into(), value.into());
    }
    parameters.iter().try_for_each(|(name, value)| check(name, value))?;
    parameters.retain(|_, value| !value.is_empty());
    Ok(parameters)
}

fn is_passed_on(name: &str) -> bool {
    PASSED_ON.contains(&name) || name.starts_with("options[") && name.ends_with(']')
}

fn check(name: &str, value: &str) -> Result<()> {
    if name == "sslmode" && value.parse::<PgSslMode>().is_err() {
        return Err(refusal(
            "PostgreSQL's `sslmode` has an unknown value",
            "use disable, allow, prefer, require, verify-ca or verify-full",
        ));
    }
    if is_passed_on(name) || APPLIED.contains(&name) || WITHOUT_EFFECT.contains(&name) {
        return Ok(());
    }
    let Some((_, allowed)) = RESTRICTED.iter().find(|(known, _)| *known == name) else {
        // A name with other characters may be the rest of a password that was not escaped.
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(&byte));
        return Err(refusal(
            format!("the PostgreSQL URL has the unknown parameter `{}`", if is_word { name } else { "***" }),
            "correct its spelling, or remove it",
        ));
    };
    if value.is_empty() || allowed.contains(&value) {
        return Ok(());
    }
    let hint = match name {
        "channel_binding" => "remove it, and use sslmode=verify-full to be sure of the server".into(),
        "passfile" => "name the file in PGPASSFILE instead".into(),
        _ if allowed.is_empty() => "remove it from the URL and from the PG variables".into(),
        _ => format!("remove it, or use one of: {}", allowed.join(", ")),
    };
    Err(refusal(format!("Feedmill cannot do what PostgreSQL's `{name}` asks for"), hint))
}

fn check_one_host(host: &str) -> Result<()> {
    if host.contains(',') {
        return Err(refusal(
            "the PostgreSQL URL names several hosts",
            "give one name or address that always leads to the primary",
        ));
    }
    Ok(())
}

/// Applies the TLS parameters.
fn with_tls(
    mut options: PgConnectOptions,
    parameters: &Parameters,
) -> Result<(PgConnectOptions, Option<Trust>)> {
    use PgSslMode::{Disable, Prefer, Require, VerifyCa, VerifyFull};

    // libpq never uses TLS on a Unix socket.
    if options.get_socket().is_some() || options.get_host().starts_with('/') {
        return Ok((options.ssl_mode(Disable), None));
    }
    let file = |name: &str, default: &str| parameters.get(name).cloned().or_else(|| default_file(default));
    let roots = file("sslrootcert", "root.crt");
    let is_system = roots.as_deref() == Some("system");
    let mode = parameters.get("sslmode").and_then(|mode| mode.parse().ok());
    let mode = mode.unwrap_or(if is_system { VerifyFull } else { Prefer });
    if is_system && !matches!(mode, VerifyFull) || roots.is_none() && matches!(mode, VerifyCa) {
        return Err(refusal(
            "this `sslmode` with the system's roots would accept a certificate that was issued to anybody",
            "use sslmode=verify-full, or name your own root certificate in `sslrootcert`",
        ));
    }
    let identity = file("sslcert", "postgresql.crt").zip(file("sslkey", "postgresql.key"));
    if identity.is_none() && parameters.contains_key("sslcert") {
        return Err(refusal("PostgreSQL's `sslcert` has no key", "name the key's file in `sslkey`"));
    }
    if let (Some(roots), false, Require | VerifyCa | VerifyFull) = (roots, is_system, mode) {
        if let Some(list) = default_file("root.crl") {
            return Err(refusal(format!("Feedmill cannot check the revocation list {list}"), "move it away"));
        }
        let trust = Trust { roots, identity, checks_name: matches!(mode, VerifyFull) };
        return Ok((options.ssl_mode(Disable), Some(trust)));
    }
    if let Some((certificate, key)) = identity {
        options = match super::tls::is_pem(&certificate) {
            true => options.ssl_client_cert_from_pem(certificate),
            false => options.ssl_client_cert(certificate),
        };
        options = match super::tls::is_pem(&key) {
            true => options.ssl_client_key_from_pem(key),
            false => options.ssl_client_key(key),
        };
    }
    // sqlx adds the file in PGSSLROOTCERT to the system's roots unless it is given other certificates.
    Ok((options.ssl_mode(mode).ssl_root_cert_from_pem(Vec::new()), None))
}

fn default_file(name: &str) -> Option<String> {
    let path = env::home_dir()?.join(".postgresql").join(name);
    path.exists().then(|| path.to_string_lossy().into_owned())
}

fn refusal(cause: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(Code::BadConfig, cause.into()).hint(hint.into())
}
