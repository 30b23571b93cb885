//! The `[[feeds]]` block that `inspect` prints for pasting into a config file.

use feedmill_model::{SETTINGS, Sensitive, SettingKind, Settings, printable};
use serde_json::Value;
use toml_writer::{ToTomlKey, ToTomlValue, TomlKeyBuilder, TomlStringBuilder};

/// The prefix of the variables that stand in for secrets.
const VARIABLE: &str = "${FEED_";

/// Replaces each secret by a variable and masks URLs, because the output gets pasted into files and chats.
///
/// A `url` that the person has just typed stays usable, unless it has a password. A stored one is always masked.
pub fn without_secrets(mut settings: Settings, has_stored_url: bool) -> Settings {
    settings.visit_secrets(|name, value| match value {
        Sensitive::Secret(secret) => {
            let name = name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            *secret = format!("{VARIABLE}{name}}}").into()
        }
        Sensitive::Text(_) => value.mask(),
        Sensitive::Url(url) if name == "url" && !has_stored_url && !url.has_password() => {}
        Sensitive::Url(url) => *url = url.to_string().into(),
    });
    settings
}

/// Writes settings that have been through [`without_secrets`] so that a config file reads them back the same.
pub fn to_toml(settings: &Settings) -> String {
    let mut variables = Vec::new();
    settings.clone().visit_secrets(|_, value| {
        variables.extend(matches!(value, Sensitive::Secret(_)).then(|| value.expose().to_owned()));
    });
    let json = serde_json::to_value(settings).unwrap_or_default();
    let mut block = "[[feeds]]\n".to_owned();
    for setting in SETTINGS {
        let value = match &json[setting.name] {
            // A list of one name is easier to read as just that name.
            Value::Array(names) if setting.kind == SettingKind::List && names.len() == 1 => &names[0],
            value => value,
        };
        if let Some(value) = inline(value, &variables) {
            block += &format!("{} = {}\n", setting.name, escape_unprintable(&value));
        }
    }
    block
}

/// A value as inline TOML. TOML has no null, so a null is left out.
fn inline(value: &Value, variables: &[String]) -> Option<String> {
    let string = |text: &str| TomlStringBuilder::new(text).as_basic().to_toml_value();
    Some(match value {
        Value::Null => return None,
        Value::String(text) if variables.contains(text) => string(text),
        Value::String(text) => string(&text.replace("${", "$${")),
        Value::Array(items) => {
            format!(
                "[{}]",
                items.iter().filter_map(|item| inline(item, variables)).collect::<Vec<_>>().join(", ")
            )
        }
        Value::Object(fields) => {
            let field = |(name, value): (&String, _)| {
                Some(format!(
                    "{} = {}",
                    TomlKeyBuilder::new(name).as_basic().to_toml_key(),
                    inline(value, variables)?
                ))
            };
            format!("{{ {} }}", fields.iter().filter_map(field).collect::<Vec<_>>().join(", "))
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    })
}

/// Escapes the characters that TOML allows in a string but that would act on a terminal, such as direction marks.
fn escape_unprintable(toml: &str) -> String {
    let escape = |c: char| match printable(c.encode_utf8(&mut [0; 4])).len() > c.len_utf8() {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.to_string(),
    };
    toml.chars().map(escape).collect()
}
