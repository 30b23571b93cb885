//! `${NAME}` in a setting, which stands for an environment variable.

use super::mask::MASK;
use crate::{Code, Error};

/// A variable's value is not looked for in other text if it is shorter than this, since it would match by chance.
pub(crate) const SHORTEST_CONCEALED: usize = 4;

/// Replaces each `${NAME}` in `template` by what `lookup` gives for the name. `$${` stands for a literal `${`.
pub fn expand_variables(
    mut template: &str,
    mut lookup: impl FnMut(&str) -> Option<String>,
) -> Result<String, Error> {
    let wrong = |cause: String| {
        Error::new(Code::BadConfig, cause).hint("set the variable, or write $${ for a literal ${")
    };
    let mut expanded = String::with_capacity(template.len());
    while let Some((before, after)) = template.split_once("${") {
        expanded += before;
        template = after;
        if before.ends_with('$') {
            expanded.push('{');
            continue;
        }
        let (name, after) = after.split_once('}').ok_or_else(|| wrong("a ${ is not closed".to_owned()))?;
        expanded += &lookup(name).ok_or_else(|| wrong(format!("the variable {name} is not set")))?;
        template = after;
    }
    Ok(expanded + template)
}

/// The value of one of this process's variables.
pub(crate) fn from_environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// The template with a mask in place of each reference.
pub(crate) fn masked(template: &str) -> String {
    expand_variables(template, |_| Some(MASK.to_owned())).unwrap_or_else(|_| MASK.to_owned())
}

/// The names of the variables that `template` refers to.
pub(crate) fn names(template: &str) -> Vec<String> {
    let mut names = Vec::new();
    let _ = expand_variables(template, |name| {
        names.push(name.to_owned());
        Some(String::new())
    });
    names
}

/// Replaces the values of the variables `names` by references to them, wherever `text` has one.
pub(crate) fn conceal(text: &str, names: &[String], lookup: &dyn Fn(&str) -> Option<String>) -> String {
    let values = names.iter().filter_map(|name| Some((name, lookup(name)?)));
    let found = values.filter(|(_, value)| value.len() >= SHORTEST_CONCEALED && text.contains(value));
    match found.max_by_key(|(_, value)| value.len()) {
        Some((name, value)) => {
            let pieces: Vec<_> = text.split(&value).map(|piece| conceal(piece, names, lookup)).collect();
            pieces.join(&format!("${{{name}}}"))
        }
        None => text.replace("${", "$${"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn concealed_text_expands_to_what_it_was() {
        let lookup = |name: &str| Some(if name == "A" { "secret" } else { "top-secret" }.to_owned());
        let text = "https://a.example/top-secret?k=secret&x=${literal}";
        let concealed = conceal(text, &names("${A} $${C} ${B}"), &lookup);
        assert_eq!(concealed, "https://a.example/${B}?k=${A}&x=$${literal}");
        assert_eq!(expand_variables(&concealed, lookup).unwrap(), text);
    }
}
