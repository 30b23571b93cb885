//! The settings that a hint proposes, as flags that can be pasted into a shell.

use feedmill_model::{Fix, Setting, SettingKind};
use serde_json::{Value, json};

use super::format::unquoted;

/// The alternatives on one line. It is `None` if no flag can say any of them.
pub fn as_flags(fixes: &[Fix]) -> Option<String> {
    let all = Vec::from_iter(fixes.iter().filter_map(flags));
    (!all.is_empty()).then(|| all.join("   or   "))
}

fn flags(Fix { setting, entry, value }: &Fix) -> Option<String> {
    let name = setting.replace('_', "-");
    let texts = match (Setting::named(setting).ok()?.kind, entry, value) {
        (_, Some(entry), _) => vec![json!({ entry: value }).to_string()],
        (SettingKind::Switch, _, Value::Bool(true)) => return Some(format!("--{name}")),
        (SettingKind::List, _, Value::Array(items)) => items.iter().map(unquoted).collect(),
        _ => vec![unquoted(value)],
    };
    let flag = |text: &String| Some(format!("--{name}={}", shlex::try_quote(text).ok()?));
    let flags: Vec<_> = texts.iter().map(flag).collect::<Option<_>>()?;
    (!flags.is_empty()).then(|| flags.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_each_value_back_as_one_word() {
        let fix = Fix::new("key", ["-a b", "$(x)'`y`"]);
        assert_eq!(shlex::split(&flags(&fix).unwrap()).unwrap(), ["--key=-a b", "--key=$(x)'`y`"]);
        let fix = Fix::rule("price", json!({"from": "VK"}));
        assert_eq!(shlex::split(&flags(&fix).unwrap()).unwrap(), [r#"--fields={"price":{"from":"VK"}}"#]);
    }
}
