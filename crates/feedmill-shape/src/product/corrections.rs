//! Checks the values of an override, and brings them into the form that the feed's records have.

use feedmill_model::{Code, Error, Time, clip, closest};
use serde_json::Value as Json;

use super::stock::{AVAILABILITIES, CONDITIONS};
use crate::Result;
use crate::record::names::eq_ignore_case;
use crate::rules::shape::{PRODUCT_FIELDS, Shape};
use crate::text::barcode::{Barcode, barcode};
use crate::text::number::canonical;
use crate::text::units::currency_code;

impl Shape {
    /// The name and the value that a record gets from an override of this field.
    pub fn corrected(&self, name: &str, value: &Json) -> Result<(String, Json)> {
        let name = self.field_named(name.trim())?;
        let corrected = match value {
            _ if has_nul(value) => Err("text without a NUL".to_owned()),
            Json::Null => Ok(Json::Null),
            Json::String(text) if text.trim().is_empty() => Ok(Json::Null),
            _ if self.is_product && PRODUCT_FIELDS.contains(&name) => product_value(name, value),
            _ if self.numbers.iter().any(|field| eq_ignore_case(field.name(), name)) => {
                number(value).map(Json::from).ok_or_else(|| "a number such as 342.02".to_owned())
            }
            _ => Ok(value.clone()),
        };
        corrected.map(|value| (name.to_owned(), value)).map_err(|wanted| {
            let cause = format!("`{name}` cannot be {}", clip(&value.to_string(), 60));
            Error::new(Code::BadCommand, cause).hint(format!("give {wanted}"))
        })
    }

    /// The spelling that records have for a field's name.
    fn field_named<'a>(&'a self, name: &'a str) -> Result<&'a str> {
        let refuse =
            || Error::new(Code::BadCommand, format!("the records have no field `{}`", clip(name, 60)));
        // Records have such names only with a backslash before them.
        if name.is_empty() || name.contains('\0') || name.starts_with("__") || name.starts_with("_aj_") {
            return Err(refuse().hint("name it as `feedmill export` does"));
        }
        if !self.replaces_fields() {
            return Ok(name);
        }

        self.defined_fields().find(|known| eq_ignore_case(known, name)).ok_or_else(|| {
            refuse().hint(match closest(name, self.defined_fields()) {
                Some(known) => format!("did you mean `{known}`?"),
                None => format!("use one of {}", Vec::from_iter(self.defined_fields()).join(", ")),
            })
        })
    }
}

/// The error says what the field can be.
fn product_value(name: &str, value: &Json) -> Result<Json, String> {
    let text = text_of(value);
    let word = |words: &[&str]| {
        let typed = text.as_ref().map(|text| text.to_lowercase().replace([' ', '-'], "_"));
        (
            typed.filter(|typed| words.contains(&typed.as_str())).map(Json::from),
            format!("one of {}", words.join(", ")),
        )
    };
    let or_else = |found: Option<String>, wanted: &str| (found.map(Json::from), wanted.to_owned());
    let all =
        |items: Option<&Vec<Json>>, test: fn(&Json) -> bool| items.is_some_and(|it| it.iter().all(test));
    let (found, wanted) = match name {
        "price" | "sale_price" => or_else(
            number(value).filter(|it| it != "0" && !it.starts_with('-')),
            "a number above 0, such as 342.02",
        ),
        "quantity" => or_else(number(value), "a number"),
        "availability" => word(&AVAILABILITIES),
        "condition" => word(&CONDITIONS),
        "currency" => or_else(
            text.as_deref().and_then(currency_code).map(str::to_owned),
            "an ISO 4217 code, such as EUR",
        ),
        "gtin" => or_else(text.and_then(gtin), "a barcode with a valid length and check digit"),
        "sale_starts" | "sale_ends" => or_else(
            text.and_then(|it| it.parse::<Time>().ok()).map(|time| time.to_string()),
            "a time such as 2027-02-01T00:00:00Z",
        ),
        "additional_image_link" => {
            let list = value.as_str().map_or_else(|| value.clone(), |link| [link].into());
            (Some(list).filter(|list| all(list.as_array(), Json::is_string)), "a list of links".to_owned())
        }
        "shipping" => {
            let is_rate =
                |rate: &Json| rate.as_object().is_some_and(|rate| rate.values().all(Json::is_string));
            (all(value.as_array(), is_rate).then(|| value.clone()), "a list of objects of texts".to_owned())
        }
        "attributes" => {
            let is_text = |it: &Json| it.is_string() || all(it.as_array(), Json::is_string);
            let is_valid = value.as_object().is_some_and(|object| object.values().all(is_text));
            (is_valid.then(|| value.clone()), "an object of texts".to_owned())
        }
        _ => or_else(text, "text"),
    };
    found.ok_or(wanted)
}

fn text_of(value: &Json) -> Option<String> {
    value.as_str().map(|text| text.trim().to_owned()).or_else(|| value.as_number().map(ToString::to_string))
}

/// A JSON number always has a point, while a person's text is judged as a feed's is.
fn number(value: &Json) -> Option<String> {
    canonical(&text_of(value)?, value.is_number().then_some('.')).ok()
}

fn gtin(text: String) -> Option<String> {
    match barcode(&text) {
        Barcode::AsTyped => Some(text),
        Barcode::Cleaned(code) => Some(code),
        Barcode::Bad | Barcode::Absent => None,
    }
}

fn has_nul(value: &Json) -> bool {
    match value {
        Json::String(text) => text.contains('\0'),
        Json::Array(items) => items.iter().any(has_nul),
        Json::Object(fields) => fields.iter().any(|(name, value)| name.contains('\0') || has_nul(value)),
        _ => false,
    }
}
