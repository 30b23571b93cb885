//! What a mapping says about a feed as a whole.

use feedmill_model::{Code, Error, Fix, Hint, Mapping, Problem, hint};

/// A problem for each field that looks like a value which the products lack.
pub fn unmapped_fields(mapping: &Mapping) -> impl Iterator<Item = Problem> {
    mapping.unmapped.iter().map(|(field, source)| {
        let problem =
            Problem::new("unmapped_field", format!("no product has `{field}`, and this field may be it"));
        let fix = Fix::rule(field, source.as_str());
        Problem { field: Some(source.clone()), ..problem.hint(hint!("if it is, set {fix}", fix)) }
    })
}

/// How to give the products the title or the price that they lack.
pub fn advice_for(mapping: &Mapping, field: &str) -> Hint {
    let candidates = mapping.candidates.get(field).map_or(&[][..], Vec::as_slice);
    let best = candidates.first().map_or("NAME", |(path, _)| path);
    let shown: Vec<_> = candidates.iter().map(|(_, shown)| shown.as_str()).collect();
    let among =
        if shown.is_empty() { String::new() } else { format!("; the candidates are {}", shown.join(", ")) };
    let example = Fix::rule(field, best);
    Hint {
        text: format!("no product has a {field}; name its field in {example}{among}"),
        fixes: candidates.iter().map(|(path, _)| Fix::rule(field, path.as_str())).collect(),
    }
}

/// The error of a first scan whose every record lacks a required field. `problems` are examples of what they lack.
pub fn no_products(mapping: &Mapping, problems: &[Problem]) -> Error {
    let mut advice: Vec<_> = mapping.candidates.keys().map(|field| advice_for(mapping, field)).collect();
    if advice.is_empty() {
        let cause = problems
            .iter()
            .find(|it| it.code == "ambiguous_number")
            .or(problems.iter().find(|it| it.hint.is_some()));
        advice.extend(cause.map(|it| {
            let value = it.value.as_ref().map_or(String::new(), |value| format!(" is {value:?}"));
            let text = format!(
                "{}{value}: {}",
                it.field.as_deref().unwrap_or("a field"),
                it.hint.as_deref().unwrap_or(&it.message)
            );
            Hint { text, fixes: it.fixes.clone() }
        }));
    }
    Error::new(Code::NoProducts, "no record has the fields that a product needs").hint(Hint::join(advice))
}
