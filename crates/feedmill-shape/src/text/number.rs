//! Converts prices and amounts, as people write them, to plain decimals.

use std::borrow::Cow;
use std::fmt::Write;

use feedmill_model::{Fix, Hint, hint};
use rust_decimal::Decimal;

use super::units::{Unit, unit};
use crate::record::names::eq_ignore_case;
use crate::record::problem::{ProblemKind, ProblemLog};
use crate::record::tree::{Span, TEXT, Tree, Value};

/// Words after a number that scale it: thousands, millions, and hundredths of a currency.
const SCALES: [&str; 22] = [
    "k", "m", "mn", "bn", "thousand", "million", "millions", "billion", "tsd", "mio", "mrd", "tys", "mln",
    "тыс", "млн", "млрд", "p", "c", "ct", "cent", "cents", "pence",
];

/// The largest power of ten that is written out.
const MAX_EXPONENT: u32 = 40;

/// Why a text is not read as a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// It has other text, or no digits.
    NotANumber,
    /// Its separator could be a decimal or a thousands one, as in `1,299`.
    Separator,
    /// A word after it may scale it, as in `1.5k`.
    Scale,
}

/// `1.299,90 €` gives `1299.9`. A number may have a sign, and one currency or unit before or after it.
pub fn canonical(text: &str, decimal: Option<char>) -> Result<String, Refusal> {
    amount(text, decimal).map(|(number, _)| number)
}

/// The same, with the code of the currency if the text names one.
fn amount(text: &str, decimal: Option<char>) -> Result<(String, Option<&'static str>), Refusal> {
    let text = narrow(text);
    let start = text.find(|c: char| c.is_ascii_digit()).ok_or(Refusal::NotANumber)?;
    let length = text[start..].find(|c: char| !c.is_ascii_digit() && !SEPARATORS.contains(&c));
    let digits = text[start..start + length.unwrap_or(text.len() - start)].trim_end_matches(SEPARATORS);
    // The dot of "Rs.100" ends a word.
    let has_point =
        text[..start].strip_suffix(['.', ',']).is_some_and(|it| !it.ends_with(char::is_alphabetic));
    let (before, number) = text[..start + digits.len()].split_at(start - usize::from(has_point));
    let (exponent, after) = split_exponent(&text[start + digits.len()..])?;
    let (is_negative, currency) = check_surroundings(before, after)?;
    let (whole, fraction) =
        match split_digits(number, decimal.or(exponent.and(number.chars().find(|c| ".,".contains(*c))))) {
            // The number is well formed, but not with the separator that is set.
            Err(Refusal::NotANumber) if split_digits(number, None).is_ok() => Err(Refusal::Separator),
            split => split,
        }?;
    Ok((write(is_negative, &whole, fraction, exponent.unwrap_or(0)), currency))
}

/// An exact number, and the currency that was written beside it.
#[derive(Clone, Copy)]
pub struct Amount {
    pub number: Decimal,
    pub currency: Option<&'static str>,
}

/// How a feed's numbers are read.
#[derive(Clone, Copy, Default)]
pub struct NumberFormat {
    /// The `decimal` setting, which every number must agree with.
    pub decimal: Option<char>,
    /// The separator that the feed's other numbers have. It decides only what could be read in two ways.
    pub usual_decimal: Option<char>,
}

impl NumberFormat {
    /// Reads a value, or the first of a list. Returns `None` if it has no text.
    pub fn read(self, tree: &Tree, value: Value) -> Option<Result<Amount, Refusal>> {
        match value {
            Value::Empty => None,
            Value::Text(span) => Some(self.read_text(tree.str(span), self.decimal)),
            Value::Number(span) | Value::Literal(span) => Some(self.read_text(tree.str(span), Some('.'))),
            Value::Object(_) => self.read(tree, tree.get(value, TEXT)),
            Value::List(_) => self.read(tree, tree.items(value).next()?),
        }
    }

    #[inline]
    pub fn read_text(self, text: &str, decimal: Option<char>) -> Result<Amount, Refusal> {
        if let Some(number) = plain(text, decimal) {
            return Ok(Amount { number, currency: None });
        }
        let (number, currency) = match amount(text, decimal) {
            Err(Refusal::Separator) if decimal.is_none() => amount(text, self.usual_decimal),
            read => read,
        }?;
        let number = Decimal::from_str_exact(&number).map_err(|_| Refusal::NotANumber)?;
        Ok(Amount { number, currency })
    }

    /// Like `read`, but a value that is not a number is a problem of this field.
    #[inline]
    pub fn read_or_log(self, tree: &Tree, value: Value, field: &str, log: &mut ProblemLog) -> Option<Amount> {
        self.read(tree, value)?.map_err(|refusal| refusal.log(field, tree.text_of(value), log, || None)).ok()
    }
}

impl Refusal {
    /// `hint` is the advice for a value that is not a number at all.
    pub(crate) fn log(
        self,
        field: &str,
        value: Option<&str>,
        log: &mut ProblemLog,
        hint: impl FnOnce() -> Option<Hint>,
    ) {
        let separators = || {
            let [comma, point] = [",", "."].map(|separator| Fix::new("decimal", separator));
            Some(hint!("set {comma} or {point}", comma, point))
        };
        match self {
            Refusal::NotANumber => log.add(ProblemKind::NotANumber, field, value, hint),
            Refusal::Separator => log.add(ProblemKind::AmbiguousNumber, field, value, separators),
            Refusal::Scale => log.add(ProblemKind::AmbiguousNumber, field, value, || None),
        }
    }
}

/// Reads nearly every price and quantity without allocating: digits, and perhaps one or two decimals.
#[inline]
fn plain(text: &str, decimal: Option<char>) -> Option<Decimal> {
    let mut digits = 0_i64;
    let mut point = None;
    for (at, byte) in text.bytes().enumerate().take(if text.len() > 18 { 0 } else { usize::MAX }) {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' | b',' if point.is_none() && at > 0 && decimal.is_none_or(|set| set == char::from(byte)) => {
                point = Some(at)
            }
            _ => return None,
        }
    }
    let scale = point.map_or(0, |point| text.len() - point - 1);
    (scale <= 2 && (1..=18).contains(&text.len())).then(|| Decimal::new(digits, scale as u32))
}

/// Adds a number to the tree as a canonical decimal.
pub fn add_number(tree: &mut Tree, number: Decimal) -> Value {
    let start = tree.text.len();
    _ = write!(tree.text, "{}", number.normalize());
    Value::Number(Span::new(start, tree.text.len()))
}

/// The decimal separator of a number that can be read in only one way.
pub fn shown_decimal(text: &str) -> Option<char> {
    let readable = |separator| canonical(text, Some(separator)).is_ok();
    match (readable('.'), readable(',')) {
        (true, false) => Some('.'),
        (false, true) => Some(','),
        _ => None,
    }
}

const SEPARATORS: [char; 8] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// Replaces full-width, Arabic, Persian, Devanagari and Bengali digits, and their punctuation, by the ASCII forms.
fn narrow(text: &str) -> Cow<'_, str> {
    let ascii = |c: char| match c {
        '＋'..='９' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        '٫' => '.',
        '٬' => ',',
        _ => {
            let digit = |zero: char| char::from_digit(u32::from(c).checked_sub(zero.into())?, 10);
            ['٠', '۰', '०', '০'].into_iter().find_map(digit).unwrap_or(c)
        }
    };
    if text.is_ascii() { text.into() } else { text.chars().map(ascii).collect() }
}

fn split_exponent(after: &str) -> Result<(Option<i32>, &str), Refusal> {
    let Some(rest) = after.strip_prefix(['e', 'E']) else { return Ok((None, after)) };
    let tail = rest.strip_prefix(['+', '-']).unwrap_or(rest).trim_start_matches(|c: char| c.is_ascii_digit());
    match rest[..rest.len() - tail.len()].parse::<i32>() {
        Ok(exponent) if exponent.unsigned_abs() > MAX_EXPONENT => Err(Refusal::NotANumber),
        Ok(exponent) => Ok((Some(exponent), tail)),
        Err(_) => Ok((None, after)),
    }
}

/// Checks the text around the digits, and returns whether it makes them negative, and its currency.
fn check_surroundings(before: &str, after: &str) -> Result<(bool, Option<&'static str>), Refusal> {
    const SIGNS: [char; 3] = ['-', '−', '+'];
    let before = before.trim();
    let prefix = before.strip_prefix(SIGNS).or(before.strip_suffix(SIGNS)).unwrap_or(before).trim();
    // A dash stands for no cents, as in `12,-`.
    let dash = after.strip_prefix([',', '.', ':']).filter(|rest| rest.starts_with(['-', '–', '—']));
    let suffix =
        dash.map_or(after, |rest| rest.trim_start_matches(['-', '–', '—'])).trim_matches([' ', '.']).trim();
    let known =
        |word: &str| if word.is_empty() { Ok(None) } else { unit(word).map(Some).ok_or(Refusal::NotANumber) };
    if !suffix.is_empty() && SCALES.iter().any(|scale| eq_ignore_case(scale, suffix)) {
        return known(prefix).and(Err(Refusal::Scale));
    }
    let units = (known(prefix)?, known(suffix)?);
    match units {
        (None, _) | (Some(Unit::Currency(_)), None) => {}
        // One currency may be named twice, as in `$12.90 USD`.
        (Some(Unit::Currency(sign)), Some(Unit::Currency(Some(code))))
            if sign.is_none_or(|sign| sign == code) => {}
        (Some(Unit::Measure), None) if prefix.len() > 1 => {}
        _ => return Err(Refusal::NotANumber),
    }
    let code = |unit| if let Some(Unit::Currency(code)) = unit { code } else { None };
    Ok((before.contains(['-', '−']), code(units.1).or(code(units.0))))
}

/// The digits before and after the decimal separator.
fn split_digits(number: &str, decimal: Option<char>) -> Result<(String, &str), Refusal> {
    let (whole, fraction) = match decimal.map_or_else(|| separator(number), |set| Ok(Some(set)))? {
        Some(separator) => number.split_once(separator).unwrap_or((number, "")),
        None => (number, ""),
    };
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let groups: Vec<&str> = whole.split(SEPARATORS).collect();
    // India groups by two above the thousands.
    let is_grouped = match &groups[..] {
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| matches!(group.len(), 2 | 3))
                && last.len() == 3
        }
        _ => true,
    };
    if !is_grouped || !is_digits(fraction) || !groups.iter().all(|group| is_digits(group)) {
        return Err(Refusal::NotANumber);
    }
    Ok((groups.concat(), fraction))
}

fn write(is_negative: bool, whole: &str, fraction: &str, exponent: i32) -> String {
    let zeros = "0".repeat(exponent.unsigned_abs() as usize);
    let digits = format!("{zeros}{whole}{fraction}{zeros}");
    let (whole, fraction) =
        digits.split_at((zeros.len() + whole.len()).saturating_add_signed(exponent as isize));
    let whole = whole.trim_start_matches('0');
    let fraction = fraction.trim_end_matches('0');
    let sign = if is_negative && !(whole.is_empty() && fraction.is_empty()) { "-" } else { "" };
    let point = if fraction.is_empty() { "" } else { "." };
    format!("{sign}{}{point}{fraction}", if whole.is_empty() { "0" } else { whole })
}

/// Finds the decimal separator, if there is one. It fails if that is ambiguous, as in `1,299`.
fn separator(number: &str) -> Result<Option<char>, Refusal> {
    let Some(at) = number.rfind(['.', ',']) else { return Ok(None) };
    let before = &number[..at];
    let last = char::from(number.as_bytes()[at]);
    let after = &number[at + 1..];
    if before.contains(last) {
        return Ok(None);
    }
    let may_group = after.len() == 3 && (1..=3).contains(&before.len()) && !before.starts_with('0');
    if may_group { Err(Refusal::Separator) } else { Ok(Some(last)) }
}

#[cfg(test)]
mod tests {
    use super::{Refusal, canonical};

    #[test]
    fn amounts_become_canonical() {
        let cases = "1.299,90 €=1299.9|$1,299.90=1299.9|1 299,00 Kč=1299|CHF 1'299.50=1299.5|12,-=12|12,- €=12|\
            1.234.567=1234567|Rs.1,23,456.70=123456.7|0.125=0.125|1234.567=1234.567|-0,50=-0.5|-0.0=0|.5=0.5|007=7|\
            1.5E+3=1500|1e5=100000|4,00638E+12=4006380000000|1.234e-2=0.01234|１２００=1200|１，２００．５円=1200.5|\
            EUR 12.90=12.9|12eur=12|$12.90 USD=12.9|-$5=-5|€-5=-5|2.5 kg=2.5|3 Stk.=3|5 m²=5|100 руб.=100|12.=12";
        for (text, number) in cases.split('|').map(|case| case.split_once('=').unwrap()) {
            assert_eq!(canonical(text, None).as_deref(), Ok(number), "{text}");
        }
    }

    #[test]
    fn text_that_only_has_digits_in_it_is_not_a_number() {
        let cases = "#DIV/0!|Err:502|see page 4|POA 2026|A4|from 12.90|50%|10-20|2 x 5|free|1.2.3|(5.00)|<5|5+|5-|\
            10 20|1½|50¢|4 left|2nd|L4|€5 USD|$5 kg|12.90 €/kg|--5|1e999|2026-03-01|12:30|~5|true";
        for text in cases.split('|') {
            assert_eq!(canonical(text, None), Err(Refusal::NotANumber), "{text}");
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for text in ["1,299", "1.299 €"] {
            assert_eq!(canonical(text, None), Err(Refusal::Separator), "{text}");
        }
        for text in ["1.5k", "$1.5M", "2 million", "99p"] {
            assert_eq!(canonical(text, None), Err(Refusal::Scale), "{text}");
        }
    }

    #[test]
    fn a_set_separator_settles_it_but_never_misreads() {
        assert_eq!(canonical("1.299", Some(',')).as_deref(), Ok("1299"));
        assert_eq!(canonical("1.299", Some('.')).as_deref(), Ok("1.299"));
        assert_eq!(canonical("12.90", Some(',')), Err(Refusal::Separator));
    }
}
