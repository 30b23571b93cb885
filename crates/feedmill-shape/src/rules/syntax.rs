//! Reads the values that rules are written with. Each error names its place, such as `fields.price.multiply`.

use feedmill_model::{Error, clip, closest};
use rust_decimal::Decimal;
use serde_json::{Map, Value as Json};

use crate::Result;
use crate::record::field::Field;

/// A value in a setting, and the path to it.
#[derive(Clone)]
pub struct Syntax<'a> {
    pub value: &'a Json,
    pub place: String,
}

impl<'a> Syntax<'a> {
    pub fn error(&self, cause: &str, hint: &str) -> Error {
        Error::bad_setting(&self.place, cause, hint)
    }

    pub fn inner(&self, name: &str, value: &'a Json) -> Syntax<'a> {
        Syntax { value, place: format!("{}.{}", self.place, clip(name, 60)) }
    }

    /// A table that has only the `known` keys. `what` is the word for such a key.
    pub fn table(&self, known: &[&str], what: &str) -> Result<&'a Map<String, Json>> {
        let all = || format!("the {what}s are `{}`", known.join("`, `"));
        let table = self.value.as_object().filter(|table| !table.is_empty());
        let table = table
            .ok_or_else(|| self.error(&format!("it must be a table with at least one {what}"), &all()))?;
        let Some(unknown) = table.keys().find(|key| !known.contains(&key.as_str())) else { return Ok(table) };
        let hint = closest(unknown, known.iter().copied())
            .map_or_else(all, |meant| format!("did you mean `{meant}`?"));
        Err(self.error(&format!("`{}` is no {what}", clip(unknown, 60)), &hint))
    }

    /// The items of a list, or any other value alone.
    pub fn each<T>(&self, read: impl Fn(&Syntax<'a>) -> Result<T>) -> Result<Vec<T>> {
        match self.value {
            Json::Array(items) if items.is_empty() => {
                Err(self.error("the list is empty", "leave it out, or add an item"))
            }
            Json::Array(items) => items.iter().map(|value| read(&Syntax { value, ..self.clone() })).collect(),
            _ => Ok(vec![read(self)?]),
        }
    }

    /// A text, or a number or a boolean as text.
    pub fn text(&self) -> Result<String> {
        match self.value {
            Json::String(text) => Ok(text.clone()),
            Json::Number(_) => Ok(self.number()?.normalize().to_string()),
            Json::Bool(truth) => Ok(truth.to_string()),
            _ => Err(self.error("it must be a text, a number or a boolean", "put a text in quotes")),
        }
    }

    pub fn field(&self) -> Result<Field> {
        let name = self.value.as_str().filter(|name| !name.trim().is_empty());
        name.map(Field::new)
            .ok_or_else(|| self.error("a name is empty or not text", "name a field of the source"))
    }

    /// A number as it was typed, and not as its nearest binary fraction.
    pub fn number(&self) -> Result<Decimal> {
        let text = self.value.as_str().map_or_else(|| self.value.to_string(), str::to_owned);
        let number = Decimal::from_str_exact(&text).or_else(|_| Decimal::from_scientific(&text));
        number.map_err(|_| {
            self.error(
                &format!("{} is not a number", clip(&self.value.to_string(), 60)),
                "write it as in 1.19",
            )
        })
    }

    pub fn boolean(&self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.error("it must be true or false", "write it without quotes"))
    }
}
