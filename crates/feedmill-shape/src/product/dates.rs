//! Reads the times at which a sale starts and ends.

use feedmill_model::Time;
use jiff::civil::Date;
use jiff::tz::Offset;

const WITH_MONTH_NAMES: [&str; 5] = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"];
const DAY_MILLIS: i64 = 86_400_000;

/// Which end of a sale a time is. A day without a time is wholly within the sale.
#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    Start,
    End,
}

/// A text that is no time, or could be either of two.
#[derive(Debug, PartialEq)]
pub struct Unclear;

/// How a feed writes its dates.
#[derive(Clone, Copy, Default)]
pub struct DateFormat {
    /// Whether `3/4/27` is in March.
    pub is_month_first: bool,
    /// Whether a time of midnight only stands for its day.
    pub has_whole_days: bool,
}

impl DateFormat {
    /// Reads two times with a slash between them.
    pub fn range(self, text: &str) -> Result<[Option<Time>; 2], Unclear> {
        let (start, end) = text.split_once('/').ok_or(Unclear)?;
        Ok([self.time(start, Edge::Start)?, self.time(end, Edge::End)?])
    }

    /// Reads a time, which is in UTC unless it has an offset. A date of zeros is none.
    pub fn time(self, text: &str, edge: Edge) -> Result<Option<Time>, Unclear> {
        let text = text.trim();
        if !text.contains(|c: char| c.is_alphanumeric() && c != '0') {
            return Ok(None);
        }
        if let (10 | 13, Ok(number @ 0..)) = (text.len(), text.parse::<i64>()) {
            return Ok(Some(Time(if text.len() == 10 { number * 1000 } else { number })));
        }
        let (date, clock) = match text.find(':').and_then(|colon| text[..colon].rfind(['T', ' '])) {
            Some(gap) => (text[..gap].trim_end(), &text[gap + 1..]),
            None => (text, ""),
        };
        let day = Offset::UTC.to_timestamp(self.date(date).ok_or(Unclear)?.into());
        // The last day of the calendar stands for "never".
        let Ok(day) = day else { return Ok(None) };
        let seconds = seconds(clock.trim()).ok_or(Unclear)?;
        let is_whole_day = clock.is_empty() || self.has_whole_days && seconds == 0;
        let rest = if is_whole_day && edge == Edge::End { DAY_MILLIS } else { seconds * 1000 };
        Ok(Some(Time(day.as_millisecond() + rest)).filter(|it| it.0 < 253_000_000_000_000))
    }

    fn date(self, text: &str) -> Option<Date> {
        if text.contains(char::is_alphabetic) {
            let words: Vec<_> = text.split([' ', '-', ',', '.']).filter(|word| !word.is_empty()).collect();
            let read =
                |format| Date::strptime(format, words.join(" ")).ok().filter(|date| date.year() >= 1000);
            return WITH_MONTH_NAMES.into_iter().find_map(read);
        }
        // A spreadsheet counts days, and shows that number once the cell has lost its format.
        if let Ok(days @ 30_000..100_000) = text.parse::<i32>() {
            return jiff::civil::date(1899, 12, 30).checked_add(jiff::Span::new().days(days)).ok();
        }
        let parts: Vec<i16> = text
            .trim_end_matches(',')
            .splitn(4, ['-', '/', '.'])
            .map(|it| it.parse().ok())
            .collect::<Option<_>>()?;
        let (year, month, day) = match parts[..] {
            [year @ 1000..=9999, month, day] => (year, month, day),
            [month, day, year] if text.contains('/') && month <= 12 && (self.is_month_first || day > 12) => {
                (year, month, day)
            }
            [day, month, year] if !text.contains('/') || day > 12 || day == month => (year, month, day),
            _ => return None,
        };
        Date::new(if year < 100 { year + 2000 } else { year }, month.try_into().ok()?, day.try_into().ok()?)
            .ok()
    }
}

/// The seconds from midnight in UTC until a time such as `13:00`, `1:00 PM` or `13:00:00.5-0800`.
fn seconds(text: &str) -> Option<i64> {
    let (clock, zone) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !":.".contains(c)).unwrap_or(text.len()));
    let parts = clock.split('.').next()?.split(':').filter(|part| !part.is_empty());
    let seconds = parts
        .zip([3600, 60, 1])
        .map(|(part, unit)| Some(i64::from(part.parse::<u8>().ok()?) * unit))
        .sum::<Option<i64>>()?;
    match zone.trim().trim_start_matches("UTC").trim_start_matches("GMT").trim() {
        "" | "Z" => Some(seconds),
        "AM" | "am" => Some(seconds % 43_200),
        "PM" | "pm" => Some(seconds % 43_200 + 43_200),
        offset => {
            let digits = offset.strip_prefix(['+', '-'])?.replace(':', "");
            let number = i64::from(digits.parse::<u16>().ok()?) * if digits.len() <= 2 { 100 } else { 1 };
            let shift = number / 100 * 3600 + number % 100 * 60;
            Some(if offset.starts_with('-') { seconds + shift } else { seconds - shift })
        }
    }
}
