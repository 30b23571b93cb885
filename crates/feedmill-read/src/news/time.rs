//! Dates and durations as publishers write them.

use jiff::Timestamp;
use jiff::civil::Date;

/// How each month starts in English, German, French, Spanish, Italian, Portuguese, Dutch and Russian.
const MONTHS: [&str; 12] = [
    "jan jän ene gen янв",
    "feb fév fev фев",
    "mar mär mrz maa mrt мар",
    "apr avr abr апр",
    "may mai mag mei мая май",
    "jun juin giu июн",
    "jul juil lug июл",
    "aug aoû aou ago авг",
    "sep set сен",
    "oct okt ott out окт",
    "nov ноя",
    "dec dez déc dic дек",
];
/// How the name of a zone such as `America/Los_Angeles` starts.
const AREAS: [&str; 12] = [
    "africa/",
    "america/",
    "antarctica/",
    "arctic/",
    "asia/",
    "atlantic/",
    "australia/",
    "canada/",
    "europe/",
    "indian/",
    "pacific/",
    "us/",
];
/// Minutes east of UTC. An abbreviation that several zones share has its most common meaning in feeds.
const ZONES: [(&str, i64); 27] = [
    ("hst", -600),
    ("akst", -540),
    ("pst akdt", -480),
    ("mst pdt", -420),
    ("cst mdt", -360),
    ("est cdt cot pet", -300),
    ("edt ast clt vet", -240),
    ("nst", -210),
    ("adt art brt clst uyt", -180),
    ("ndt", -150),
    ("brst", -120),
    ("bst cet mez met wat west", 60),
    ("cat cest mesz mest eet sast", 120),
    ("eat eest idt msk trt", 180),
    ("irst", 210),
    ("pkt", 300),
    ("ist", 330),
    ("npt", 345),
    ("ict wib", 420),
    ("awst hkt myt pht sgt wita", 480),
    ("jst kst wit", 540),
    ("acst", 570),
    ("aest", 600),
    ("acdt", 630),
    ("aedt", 660),
    ("nzst", 720),
    ("nzdt", 780),
];

/// A date without a known zone is taken as UTC. One that could be two days, such as `03/04/2024`, gives None. So does one
/// whose zone is only named after a place, since its offset takes a database of zones.
pub fn date(text: &str) -> Option<Timestamp> {
    let text = text.split('(').next()?.trim().to_lowercase();
    if matches!(text.len(), 10 | 13) && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Timestamp::from_second(text[..10].parse().ok()?).ok();
    }
    let (before, seconds, after) = clock(&text).unwrap_or((&text, 0, ""));
    let (words, offset) = zone(&after.replace("a.m", "am").replace("p.m", "pm"))?;
    let hour = seconds / 3600;
    let seconds = match words.split(|c: char| !c.is_alphabetic()).find(|word| matches!(*word, "am" | "pm")) {
        Some("pm") if hour < 12 => seconds + 12 * 3600,
        Some("am") if hour == 12 => seconds - 12 * 3600,
        _ => seconds,
    };
    let midnight = day(&format!("{before} {words}"))?.at(0, 0, 0, 0);
    let midnight = jiff::tz::Offset::UTC.to_timestamp(midnight).ok()?.as_second();
    Timestamp::from_second(midnight + seconds - offset * 60).ok()
}

/// The text before the time of day, the time in seconds, and the text after it.
fn clock(text: &str) -> Option<(&str, i64, &str)> {
    let is_digit = |c: char| c.is_ascii_digit();
    let colon = text.match_indices(':').map(|(at, _)| at).find(|at| text[..*at].ends_with(is_digit))?;
    let before = text[..colon].trim_end_matches(is_digit);
    let after = text[colon..].trim_start_matches(|c: char| is_digit(c) || c == ':');
    let mut parts =
        text[before.len()..text.len() - after.len()].split(':').map(|part| part.parse::<u8>().ok());
    let hour = parts.next()??;
    let minute = parts.next()??;
    let second = parts.next().flatten().unwrap_or(0);
    let after =
        after.strip_prefix(['.', ',']).map_or(after, |fraction| fraction.trim_start_matches(is_digit));
    let seconds = i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
    (hour <= 24 && minute < 60 && second <= 60).then_some((before, seconds, after))
}

/// What follows the time of day, less any numeric offset, and the offset in minutes.
fn zone(text: &str) -> Option<(String, i64)> {
    let place = text.split([' ', '[']).find(|word| AREAS.iter().any(|area| word.starts_with(area)));
    let text = &place.map_or(text.to_owned(), |place| text.replace(place, ""));
    if let Some(at) = text.find(['+', '-']) {
        let rest = text[at + 1..].trim_start_matches(|c: char| c.is_ascii_digit() || c == ':');
        let digits = text[at + 1..text.len() - rest.len()].replace(':', "");
        if let Ok(number) = digits.parse::<i64>() {
            let minutes = if digits.len() <= 2 { number * 60 } else { number / 100 * 60 + number % 100 };
            let minutes = if text[at..].starts_with('-') { -minutes } else { minutes };
            return (minutes.abs() <= 14 * 60).then(|| (format!("{} {rest}", &text[..at]), minutes));
        }
    }
    let named = |word: &str| ZONES.iter().find(|(names, _)| names.split(' ').any(|name| name == word));
    let minutes = text.split(|c: char| !c.is_alphabetic()).find_map(named).map(|(_, minutes)| *minutes);
    let is_utc = place.is_none() || text.starts_with('z');
    Some((text.to_owned(), minutes.or(is_utc.then_some(0))?))
}

fn day(text: &str) -> Option<Date> {
    let month_of =
        |word: &str| MONTHS.iter().position(|starts| starts.split(' ').any(|start| word.starts_with(start)));
    // The last match is the month, because a weekday comes first and "mar" is Tuesday in three languages.
    let named = text.rsplit(|c: char| !c.is_alphabetic()).find_map(month_of).map(|index| index as i16 + 1);
    let digits: Vec<&str> =
        text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).collect();
    let numbers: Vec<i16> = digits.iter().map_while(|digits| digits.parse().ok()).collect();
    let (year, month, day) = match (named, &numbers[..]) {
        (Some(month), &[year @ (1000..), day, ..]) | (Some(month), &[day, year, ..]) => (year, month, day),
        (None, &[year @ (1000..), month, day, ..]) => (year, month, day),
        (None, &[day, month, year, ..]) if text.contains('.') || day > 12 || day == month => {
            (year, month, day)
        }
        (None, &[month, day @ (13..), year, ..]) => (year, month, day),
        _ => return None,
    };
    let year = match year {
        0..70 if digits.iter().all(|digits| digits.len() <= 2) => year + 2000,
        70..100 => year + 1900,
        1000.. => year,
        _ => return None,
    };
    Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()
}

/// In seconds: `3723`, `1:02:03`, `62:03`, `1h 2m 3s`, `62 min` or `PT1H2M3S`.
pub fn duration(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase().replace(',', ".");
    let is_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut seconds = 0.0;
    if text.contains(':') {
        // A fourth part, as in `1:02:03:10`, counts video frames and is ignored.
        for part in text.trim_end_matches(|c: char| !c.is_ascii_digit()).split(':').take(3) {
            let part = Some(part.trim()).filter(|part| part.chars().all(is_number))?;
            seconds = seconds * 60.0 + if part.is_empty() { 0.0 } else { part.parse::<f64>().ok()? };
        }
    } else {
        let mut rest = text.trim_start_matches(['p', 't']);
        while !rest.is_empty() {
            let (number, after) = rest.split_at(rest.find(|c| !is_number(c)).unwrap_or(rest.len()));
            let (unit, after) =
                after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
            let scale = match unit.trim().chars().next() {
                Some('h') => 3600.0,
                Some('m') if unit.trim() != "ms" => 60.0,
                Some('s') | None => 1.0,
                _ => return None,
            };
            seconds += number.parse::<f64>().ok()? * scale;
            rest = after;
        }
    }
    (0.5..1e9).contains(&seconds).then(|| seconds.round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_read_in_their_many_forms() {
        let cases = [
            "Tue, 05 Mar 2024 14:30:00 GMT",
            "Fri, 5 March 2024 09:30 EST",
            "05 Mar 24 15:30:00 +0100",
            "2024-03-05T20:00:00.250+05:30",
            "2024-03-05T14:30:00Z",
            "2024-03-05 14:30:00",
            "2024/3/5 14:30",
            "March 5th, 2024 2:30 PM",
            "Tue Mar 05 2024 06:30:00 GMT-0800 (Pacific Standard Time)",
            "Tue Mar 5 14:30:00 +0000 2024",
            "Di, 05 Mär 2024 15:30:00 MEZ",
            "mar, 05 mars 2024 16:30:00 +02",
            "05.03.2024 14:30",
            "Wed, 06 Mar 2024 03:30:00 NZDT",
            "Wed, 06 Mar 2024 00:00:00 ACST",
            "Tue, 05 Mar 2024 22:30:00 SGT",
            "Tue, 05 Mar 2024 11:30:00 BRT",
            "March 5, 2024 2:30:00 p.m.",
            "Tue, 05 Mar 2024 09:30:00 -0500 America/Port-au-Prince",
            "2024-03-05T15:30:00+01:00[Europe/Sarajevo]",
            "Tue, 05 Mar 2024 14:30:00 Etc/UTC",
            "1709649000",
        ];
        for text in cases {
            assert_eq!(
                date(text).map(|time| time.to_string()).as_deref(),
                Some("2024-03-05T14:30:00Z"),
                "{text}"
            );
        }
        assert_eq!(date("mar, 02 abr 2024").unwrap().to_string(), "2024-04-02T00:00:00Z");
    }

    #[test]
    fn a_doubtful_date_is_left_out() {
        for zone in ["America/Los_Angeles", "America/Marigot"] {
            assert_eq!(date(&format!("Sat, 03 Oct 2026 20:21:00 {zone}")), None, "{zone}");
        }
        for text in ["03/04/2024", "yesterday", "31 Feb 2024", "Mon, 01 Jan 0001 00:00:00 GMT", "", "99999:1"]
        {
            assert_eq!(date(text), None, "{text}");
        }
    }

    #[test]
    fn durations_read_in_their_many_forms() {
        for text in
            ["3723", "3723.4", "1:02:03", "01:02:03.000", "62:03", "1h 2m 3s", "PT1H2M3S", "62 min 3 sec"]
        {
            assert_eq!(duration(text), Some(3723), "{text}");
        }
        for text in ["", "0", "00:00", "unknown", "-5", "nan:inf"] {
            assert_eq!(duration(text), None, "{text}");
        }
    }
}
