//! The text by which a search finds each feed.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::db::{Connection, Value, sql, tuple};
use crate::error::Result;

/// Removes the differences of letter case and accents. Going through upper case makes `ß` and `ss`, or `ς` and `σ`, the same.
pub(crate) fn fold(text: &str) -> String {
    // No id contains a NUL, and PostgreSQL rejects a parameter that does.
    text.nfd()
        .filter(|c| *c != '\0' && !is_combining_mark(*c))
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}

/// A feed's row in the `search` table. An international host is there in both of its spellings.
pub(crate) fn row(id: &str, host: &str) -> [Value; 2] {
    let readable = host.contains("xn--").then(|| url::quirks::domain_to_unicode(host));
    tuple![id, fold(format!("{id} {host} {}", readable.unwrap_or_default()).trim_end())]
}

pub(crate) async fn store(db: &mut Connection, rows: Vec<[Value; 2]>) -> Result<()> {
    let upsert = sql!(
        "INSERT INTO search SELECT * FROM {rows id:text text:text} WHERE TRUE
         ON CONFLICT (id) DO UPDATE SET text = excluded.text"
    );
    db.run_batched(upsert, rows).await.map(drop)
}
