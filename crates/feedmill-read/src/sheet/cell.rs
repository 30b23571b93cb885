//! The text of a cell's number, date or time.

use std::fmt::Write;

use calamine::ExcelDateTime;

const MAX_PADDING: usize = 40;

/// Writes a plain decimal of up to 15 significant digits, which is all that a spreadsheet keeps exactly.
/// A whole number keeps a sixteenth, since it is likely a code and no result of rounding.
pub fn write_number(number: f64, out: &mut String) {
    let start = out.len();
    // Adding zero turns a negative zero into a plain one.
    _ = write!(out, "{}", number + 0.0);
    if out.len() - start > 15 && (number.fract() != 0.0 || number.abs() >= 1e16) {
        out.truncate(start);
        _ = write!(out, "{}", format!("{number:.14e}").parse().unwrap_or(number));
    }
}

/// How many digits a number format such as `000000` pads a code to, or 0 for any other format.
pub fn padded_width(format: &str) -> usize {
    let positive = format.split(';').next().unwrap_or_default();
    if (2..=MAX_PADDING).contains(&positive.len()) && positive.bytes().all(|byte| byte == b'0') {
        positive.len()
    } else {
        0
    }
}

pub fn write_excel_time(time: ExcelDateTime, out: &mut String) {
    let days = time.as_f64();
    if time.is_duration() || (0.0..1.0).contains(&days) {
        return write_seconds(days * 86_400.0, out);
    }
    // A number outside the calendar shows as `####`, and has no date.
    if !(0.0..2_958_466.0).contains(&days) {
        return write_number(days, out);
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    write_iso_time(
        &format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}"),
        out,
    );
}

/// Writes an ISO 8601 date and time without the parts that are zero.
pub fn write_iso_time(text: &str, out: &mut String) {
    let text = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
    let text = text.strip_suffix("T00:00:00").unwrap_or(text);
    // XML Spreadsheet 2003 puts a time of day on this date.
    out.push_str(text.strip_prefix("1899-12-31T").unwrap_or(text));
}

/// Writes an ISO 8601 duration as a time, which is what OpenDocument uses it for.
pub fn write_iso_duration(text: &str, out: &mut String) {
    match text.parse::<jiff::SignedDuration>() {
        Ok(duration) => write_seconds(duration.as_secs_f64(), out),
        Err(_) => out.push_str(text),
    }
}

fn write_seconds(seconds: f64, out: &mut String) {
    let sign = if seconds < 0.0 { "-" } else { "" };
    let millis = (seconds.abs() * 1000.0).round() as u64;
    let hours = millis / 3_600_000;
    let minutes = millis / 60_000 % 60;
    let seconds = millis / 1000 % 60;
    write_iso_time(&format!("{sign}{hours:02}:{minutes:02}:{seconds:02}.{:03}", millis % 1000), out);
}
