//! Times, durations, sizes and shares, as people write them in settings.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A moment, in Unix milliseconds. It is written as RFC 3339 in UTC, to the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    /// The system's time. Outside tests, ask a [`Clock`](crate::Clock) that was passed in.
    #[expect(clippy::disallowed_methods, reason = "this is what the system's clock asks")]
    pub fn now() -> Self {
        Self(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    /// How long after `earlier` this is, or zero.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}

/// The whole milliseconds of a duration, capped so that they fit an `i64` too.
pub fn millis(duration: Duration) -> u64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX).unsigned_abs()
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add_unsigned(millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;
    fn sub(self, duration: Duration) -> Time {
        Time(self.0.saturating_sub_unsigned(millis(duration)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from_second(self.0.div_euclid(1000)).unwrap_or(jiff::Timestamp::MAX).fmt(f)
    }
}

impl FromStr for Time {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        // A date alone is the start of that day in UTC.
        let time = text.parse::<jiff::Timestamp>().or_else(|_| format!("{text}T00:00:00Z").parse());
        time.map(|time| Time(time.as_millisecond())).map_err(|_| {
            format!("{:?} is not a time such as 2027-02-01T14:30:00Z or 2027-02-01", crate::clip(text, 60))
        })
    }
}

/// A length of time such as `90s`, `10m` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

const SPAN_UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// A century: longer than any use, and short enough that adding it to a clock cannot overflow.
const MAX_SPAN_MILLIS: f64 = 100.0 * 365.0 * 86_400_000.0;

/// The usual spelling of a unit. A capital M alone may mean months, and so is none.
fn span_unit(typed: &str) -> Option<&'static str> {
    match typed.to_ascii_lowercase().as_str() {
        "d" | "day" | "days" => Some("d"),
        "h" | "hr" | "hrs" | "hour" | "hours" => Some("h"),
        "m" | "min" | "mins" | "minute" | "minutes" if typed != "M" => Some("m"),
        "s" | "sec" | "secs" | "second" | "seconds" => Some("s"),
        "ms" => Some("ms"),
        _ => None,
    }
}

impl FromStr for Span {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let wrong =
            || format!("{text:?} is not a duration; write it like \"90s\", \"10m\", \"1h30m\" or \"7d\"");
        let mut rest = text.trim().trim_matches(['"', '\'']);
        let mut total = 0.0;
        loop {
            let (number, after) = split_number(rest).ok_or_else(wrong)?;
            let (unit, after) =
                after.split_at(after.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(after.len()));
            let (_, scale) =
                SPAN_UNITS.iter().find(|(name, _)| Some(*name) == span_unit(unit)).ok_or_else(wrong)?;
            total += number * *scale as f64;
            rest = after.trim_start();
            if total > MAX_SPAN_MILLIS {
                return Err(format!("{text:?} is longer than 100 years"));
            }
            if rest.is_empty() {
                return Ok(Span(Duration::from_millis(total.round() as u64)));
            }
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = millis(self.0);
        if rest == 0 {
            return f.write_str("0s");
        }
        for (name, scale) in SPAN_UNITS {
            if rest >= scale {
                write!(f, "{}{name}", rest / scale)?;
                rest %= scale;
            }
        }
        Ok(())
    }
}

/// An interval or `never`, such as how often a feed is scanned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Every {
    /// Never by itself.
    Never,
    /// At about this interval.
    Interval(Duration),
}

impl Every {
    /// The interval, unless it is `never`.
    pub fn interval(self) -> Option<Duration> {
        if let Every::Interval(interval) = self { Some(interval) } else { None }
    }
}

impl FromStr for Every {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().trim_matches(['"', '\'']).eq_ignore_ascii_case("never") {
            return Ok(Every::Never);
        }
        match text.parse::<Span>()?.0 {
            Duration::ZERO => Err("the interval must be above zero; \"never\" scans only when asked".into()),
            interval => Ok(Every::Interval(interval)),
        }
    }
}

impl fmt::Display for Every {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Every::Never => f.write_str("never"),
            Every::Interval(interval) => Span(*interval).fmt(f),
        }
    }
}

/// A number of bytes such as `16MiB` or `500MB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

const SIZE_UNITS: [(&str, u64); 9] = [
    ("TiB", 1 << 40),
    ("TB", 1_000_000_000_000),
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1000),
    ("B", 1),
];

impl FromStr for Size {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("{text:?} is not a size; write it like \"500MB\" or \"16MiB\"");
        let (number, unit) = split_number(text.trim()).ok_or_else(wrong)?;
        let unit = if unit.is_empty() { "B" } else { unit };
        let (_, scale) =
            SIZE_UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)).ok_or_else(wrong)?;
        Ok(Size((number * *scale as f64).round() as u64))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exact = SIZE_UNITS.iter().find(|(_, scale)| self.0 > 0 && self.0.is_multiple_of(*scale));
        let (name, scale) = exact.unwrap_or(&("B", 1));
        write!(f, "{}{name}", self.0 / scale)
    }
}

/// A percentage from `0%` to `100%`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Share {
    /// The number before the percent sign.
    pub percent: f64,
}

impl FromStr for Share {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match split_number(text.trim()) {
            Some((percent, "%")) if percent <= 100.0 => Ok(Share { percent }),
            _ => Err(format!("{text:?} is not a share; write it like \"20%\", up to \"100%\"")),
        }
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.percent)
    }
}

fn split_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..end].parse().ok()?, text[end..].trim_start()))
}

/// Passes a bare number on as text, so that `every = 60` earns the same advice as `every = "60"`.
struct AsText;

impl de::Visitor<'_> for AsText {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number with its unit, in quotes")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

macro_rules! serde_as_text {
    ($($unit:ty),*) => {$(
        impl Serialize for $unit {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $unit {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(AsText)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}

serde_as_text!(Time, Span, Every, Size, Share);

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten<T: FromStr + ToString>(text: &str) -> Option<String> {
        text.parse::<T>().ok().map(|value| value.to_string())
    }

    #[test]
    fn spans() {
        for (text, want) in
            [("90s", "1m30s"), ("1h 30m", "1h30m"), ("1.5d", "1d12h"), ("250ms", "250ms"), ("0s", "0s")]
        {
            assert_eq!(rewritten::<Span>(text).as_deref(), Some(want));
        }
        for text in ["", "60", "-1s", "1 fortnight", "h", "99999999999d", "1é"] {
            assert_eq!(rewritten::<Span>(text), None, "{text}");
        }
        assert_eq!(rewritten::<Every>("0s"), None);
        assert_eq!("never".parse(), Ok(Every::Never));
    }

    #[test]
    fn sizes_and_shares() {
        assert_eq!("16MiB".parse(), Ok(Size(16 << 20)));
        assert_eq!("1.5 kb".parse(), Ok(Size(1500)));
        assert_eq!(serde_json::from_str::<Size>("2048").unwrap().to_string(), "2KiB");
        assert_eq!(rewritten::<Share>("12.5%").as_deref(), Some("12.5%"));
        assert_eq!(rewritten::<Share>("20"), None);
        assert_eq!(rewritten::<Share>("101%"), None);
    }

    #[test]
    fn times_are_written_in_utc_seconds() {
        assert_eq!(Time(1_798_192_800_999).to_string(), "2026-12-25T10:00:00Z");
        assert_eq!("2026-12-25T12:00:00+02:00".parse(), Ok(Time(1_798_192_800_000)));
    }
}
