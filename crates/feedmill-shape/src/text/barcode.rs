//! Finds a valid GTIN in the ways that shops and spreadsheets write one.

/// What a text holds by way of a barcode.
pub enum Barcode {
    AsTyped,
    Cleaned(String),
    Bad,
    /// It is a placeholder, such as `0` or `n/a`.
    Absent,
}

/// The first valid barcode in a text such as `4,006,381,333,931` or `ean:4006381333931; upc:036000291452`.
pub fn barcode(text: &str) -> Barcode {
    if is_gtin(text) {
        return Barcode::AsTyped;
    }
    let cleaned = |part: &str| {
        let part = part.rsplit(':').next()?.trim();
        let whole =
            [".0", ".00", ",0", ",00"].iter().find_map(|zeros| part.strip_suffix(zeros)).unwrap_or(part);
        let code: String = whole.chars().filter(|c| !" -,.'\"=\u{a0}".contains(*c)).collect();
        // A spreadsheet drops the zero that most UPCs start with.
        let code = if code.len() == 11 { format!("0{code}") } else { isbn_13(&code).unwrap_or(code) };
        is_gtin(&code).then_some(code)
    };
    match cleaned(text)
        .filter(|_| !text.contains(';'))
        .or_else(|| text.split([';', ',', '|', ' ']).find_map(cleaned))
    {
        Some(code) => Barcode::Cleaned(code),
        None if text.contains(|c: char| ('1'..='9').contains(&c)) => Barcode::Bad,
        None => Barcode::Absent,
    }
}

fn check_digit(digits: &[u8]) -> u8 {
    let sum: u32 = digits
        .iter()
        .rev()
        .zip([3, 1].into_iter().cycle())
        .map(|(digit, weight)| u32::from(digit - b'0') * weight)
        .sum();
    b'0' + ((10 - sum % 10) % 10) as u8
}

fn is_gtin(code: &str) -> bool {
    let digits = code.as_bytes();
    matches!(digits.len(), 8 | 12..=14)
        && digits.iter().all(u8::is_ascii_digit)
        && digits.iter().any(|digit| *digit != b'0')
        && digits.split_last().is_some_and(|(last, rest)| *last == check_digit(rest))
}

/// The barcode of a book with a valid ISBN of ten digits.
fn isbn_13(code: &str) -> Option<String> {
    let digit = |(at, c): (usize, char)| {
        Some(if at == 9 && c == 'X' { 10 } else { c.to_digit(10)? } * (10 - at as u32))
    };
    let sum = Some(code).filter(|code| code.len() == 10)?.char_indices().map(digit).sum::<Option<u32>>()?;
    let start = format!("978{}", &code[..9]);
    (sum > 0 && sum % 11 == 0).then(|| format!("{start}{}", char::from(check_digit(start.as_bytes()))))
}
