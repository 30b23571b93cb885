//! Converts prices and amounts, as people write them, to plain decimals.

use crate::names::eq_ignore_case;

/// Words after a number that scale it: thousands, millions, and hundredths of a currency.
const SCALES: [&str; 22] = [
    "k", "m", "mn", "bn", "thousand", "million", "millions", "billion", "tsd", "mio", "mrd", "tys", "mln",
    "тыс", "млн", "млрд", "p", "c", "ct", "cent", "cents", "pence",
];

/// `1.299,90 €` gives `1299.9`. None if the text is no number, or could be two different ones.
pub fn canonical(text: &str, decimal: Option<char>) -> Option<String> {
    let mut start = text.find(|c: char| c.is_ascii_digit())?;
    let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
    // The dot of "Rs.100" ends a word.
    if text[..start].strip_suffix(['.', ',']).is_some_and(|before| !before.ends_with(char::is_alphabetic)) {
        start -= 1;
    }
    let (before, number, after) = (&text[..start], &text[start..end], &text[end..]);
    // Refuse text around the digits that changes their meaning, as in `<5`, `(5.00)`, `5-`, `1½` or `5k`.
    let word = after.trim_start().split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    if before.contains(['<', '>', '(', '≤', '≥'])
        || after.starts_with(['-', '+'])
        || after.contains(|c: char| c.is_numeric() || c == '¢')
        || SCALES.iter().any(|scale| eq_ignore_case(scale, word))
    {
        return None;
    }
    let (whole, fraction) = match decimal.map(Some).or_else(|| separator(number))? {
        Some(separator) => number.split_once(separator).unwrap_or((number, "")),
        None => (number, ""),
    };
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let groups: Vec<&str> =
        whole.split(['.', ',', ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’']).collect();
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
        return None;
    }
    let whole = groups.concat();
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let is_negative = before.contains(['-', '−']) && !(whole.is_empty() && fraction.is_empty());
    let (sign, point) = (if is_negative { "-" } else { "" }, if fraction.is_empty() { "" } else { "." });
    Some(format!("{sign}{}{point}{fraction}", if whole.is_empty() { "0" } else { whole }))
}

/// Finds the decimal separator. `Some(None)` means that there is none, and `None` that it is ambiguous, as
/// in `1,299`.
fn separator(number: &str) -> Option<Option<char>> {
    let Some(at) = number.rfind(['.', ',']) else { return Some(None) };
    let (before, last, after) = (&number[..at], char::from(number.as_bytes()[at]), &number[at + 1..]);
    if before.contains(last) {
        return Some(None);
    }
    let may_group = after.len() == 3 && (1..=3).contains(&before.len()) && !before.starts_with('0');
    (!may_group).then_some(Some(last))
}

#[cfg(test)]
mod tests {
    use super::canonical;

    #[test]
    fn amounts_become_canonical() {
        let cases = [
            ("1.299,90 €", "1299.9"),
            ("$1,299.90", "1299.9"),
            ("1 299,00 Kč", "1299"),
            ("CHF 1'299.50", "1299.5"),
            ("12,-", "12"),
            ("1.234.567", "1234567"),
            ("Rs.1,23,456.70", "123456.7"),
            ("0.125", "0.125"),
            ("1234.567", "1234.567"),
            ("-0,50", "-0.5"),
            ("-0.0", "0"),
            (".5", "0.5"),
            ("007", "7"),
        ];
        for (text, number) in cases {
            assert_eq!(canonical(text, None).as_deref(), Some(number), "{text}");
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for text in [
            "1,299",
            "1.299",
            "10-20",
            "2 x 5",
            "free",
            "1.2.3",
            "(5.00)",
            "<5",
            "1e5",
            "10 20",
            "1½",
            "1.5k",
            "1.5M",
            "2 million",
            "99p",
            "50¢",
        ] {
            assert_eq!(canonical(text, None), None, "{text}");
        }
    }

    #[test]
    fn a_set_separator_settles_it_but_never_misreads() {
        assert_eq!(canonical("1.299", Some(',')).as_deref(), Some("1299"));
        assert_eq!(canonical("1.299", Some('.')).as_deref(), Some("1.299"));
        assert_eq!(canonical("12.90", Some(',')), None);
    }
}
