//! Refuses a `where` that tests a product's field for what it can never be, since that would silently keep or drop all.

use feedmill_model::{Error, Fix, Hint, clip, hint};
use serde_json::{Value as Json, json};

use super::range::Range;
use crate::Result;

/// Checks a filter whose syntax is known to be right. The error proposes the filter with the likely value.
pub fn check_filter(filter: &Json) -> Result<()> {
    let mut corrected = filter.clone();
    let mut faults = Vec::new();
    for table in items(&mut corrected).iter_mut().filter_map(Json::as_object_mut) {
        for (name, test) in table {
            if let Some(range) = Range::of(name) {
                check_test(name, range, test, &mut faults);
            }
        }
    }
    let Some(Fault { field, cause, range, .. }) = faults.first() else { return Ok(()) };
    let hint: Hint = if faults.iter().all(|fault| fault.is_corrected) {
        let fix = Fix::new("where", corrected);
        hint!("it is {range}; you may mean {fix}", fix)
    } else {
        format!("it is {range}").into()
    };
    Err(Error::bad_setting(&format!("where.{}", field.trim()), cause, hint))
}

struct Fault {
    field: String,
    cause: String,
    range: Range,
    is_corrected: bool,
}

fn items(value: &mut Json) -> &mut [Json] {
    match value {
        Json::Array(items) => items,
        one => std::slice::from_mut(one),
    }
}

/// Notes what is wrong with one field's test, and puts what was probably meant in its place.
fn check_test(field: &str, range: Range, test: &mut Json, faults: &mut Vec<Fault>) {
    let fault = |cause, is_corrected| Fault { field: field.to_owned(), cause, range, is_corrected };
    let never =
        |verb: &str, value: &Json| format!("a product's value never {verb} {}", clip(&value.to_string(), 60));
    if let Some(bound) = test.as_str().filter(|_| range == Range::Number).and_then(comparison) {
        faults.push(fault(never("is", test), true));
        *test = bound;
        return;
    }
    let Some(tests) = test.as_object_mut() else {
        for value in items(test).iter_mut().filter(|value| !range.has(&text(value))) {
            let meant = range.meant_by(&text(value));
            faults.push(fault(never("is", value), meant.is_some()));
            meant.into_iter().for_each(|meant| *value = meant.into());
        }
        return;
    };
    for (name, operand) in tests {
        match name.as_str() {
            "not" => check_test(field, range, operand, faults),
            "contains" => {
                let foreign = items(operand).iter().filter(|piece| !range.may_contain(&text(piece)));
                faults.extend(foreign.map(|piece| fault(never("contains", piece), false)));
            }
            "gt" | "gte" | "lt" | "lte" if range != Range::Number => {
                faults.push(fault(format!("`{name}` compares numbers"), false));
            }
            _ => {}
        }
    }
}

fn text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_lowercase())
}

/// The test that a text such as `>= 5` stands for.
fn comparison(text: &str) -> Option<Json> {
    let signs = [(">=", "gte"), ("<=", "lte"), (">", "gt"), ("<", "lt")];
    let (rest, test) =
        signs.into_iter().find_map(|(sign, test)| Some((text.trim().strip_prefix(sign)?, test)))?;
    Some(json!({ test: rest.trim().parse::<serde_json::Number>().ok()? }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_a_field_cannot_have_is_refused_with_what_was_meant() {
        for (filter, meant) in [
            (json!({"price": ">= 5"}), Some(json!({"price": {"gte": 5}}))),
            (
                json!({"Availability": {"not": "sold out"}}),
                Some(json!({"Availability": {"not": "out_of_stock"}})),
            ),
            (
                json!([{"condition": ["new", "Gebraucht"]}, {"currency": "€"}]),
                Some(json!([{"condition": ["new", "used"]}, {"currency": "EUR"}])),
            ),
            (json!({"quantity": ["1", "many"]}), None),
            (json!({"availability": {"contains": "sold"}}), None),
            (json!({"availability": {"gt": 0}}), None),
        ] {
            let fixes = check_filter(&filter).unwrap_err().fixes;
            assert_eq!(fixes.first().map(|fix| &fix.value), meant.as_ref(), "{filter}");
            meant.iter().for_each(|meant| check_filter(meant).unwrap());
        }
        let possible = json!({"price": [5, "19.9"], "availability": {"not": "OUT_OF_STOCK", "contains": "order"},
            "currency": "eur", "title": "sold out", "sale_price": {"not": {"lt": 5}}});
        assert_eq!(check_filter(&possible), Ok(()));
    }
}
