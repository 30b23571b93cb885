//! Replaces the stored defaults, unless stored feeds would lose credentials by it.

use std::collections::{BTreeMap, BTreeSet};

use feedmill_model::{Code, Defaults, Error, Permission, Principal, Table, Time};
use feedmill_store::{Origin, Transaction};

use super::audit::defaults_changed;

/// The most hosts that the hint lists for one table.
const MAX_NAMED_HOSTS: usize = 50;

/// Returns the earlier defaults if they differ.
pub async fn change_defaults(
    transaction: &mut Transaction,
    defaults: &Defaults,
    by: &Principal,
    now: Time,
) -> Result<Option<Defaults>, Error> {
    let Some(earlier) = transaction.defaults_unless(defaults) else { return Ok(None) };
    by.authorize(Permission::Administer, None)?;
    check_credential_hosts(transaction, &earlier, defaults).await?;
    transaction.set_defaults(defaults).await?;
    transaction.audit(defaults_changed(&earlier, defaults), by, now).await?;
    Ok(Some(earlier))
}

/// Without its credentials a feed would fail or, worse, get a public catalogue with other prices.
async fn check_credential_hosts(
    transaction: &mut Transaction,
    earlier: &Defaults,
    defaults: &Defaults,
) -> Result<(), Error> {
    if !defaults.profiles.values().chain([&defaults.settings]).any(|table| table.has_credentials()) {
        return Ok(());
    }
    let mut hosts: BTreeMap<Table, BTreeSet<String>> = BTreeMap::new();
    let mut example = None;
    for origin in [Origin::Command, Origin::Unlisted] {
        let mut after = 0;
        loop {
            let feeds = transaction.feeds_from(origin, after).await?;
            let Some(last) = feeds.last() else { break };
            after = last.no;
            for feed in &feeds {
                for table in defaults.tables_that_forget(&feed.own_settings, earlier) {
                    hosts.entry(table).or_default().insert(feed.own_settings.url().host());
                    example.get_or_insert_with(|| feed.id().to_owned());
                }
            }
        }
    }
    let Some(example) = example else { return Ok(()) };
    let line = |(table, hosts): (Table, BTreeSet<String>)| {
        let known =
            defaults.table(&table).and_then(|table| table.credential_hosts.clone()).unwrap_or_default();
        let listed = known.patterns().iter().chain(hosts.iter().take(MAX_NAMED_HOSTS));
        let listed: Vec<_> = listed.map(|host| format!("\"{host}\"")).collect();
        let more = match hosts.len().saturating_sub(MAX_NAMED_HOSTS) {
            0 => String::new(),
            more => format!(", with {more} more hosts or a pattern such as \"*.partner.example\""),
        };
        format!("`credential_hosts = [{}]` under {table}{more}", listed.join(", "))
    };
    let lines: Vec<_> = hosts.into_iter().map(line).collect();
    let cause = format!("stored feeds such as {example} would lose the credentials that they inherit");
    Err(Error::new(Code::BadConfig, cause).hint(format!(
        "write {}; to take the credentials away, write a host as \"!HOST\", or end the list with \"!*\"",
        lines.join(", and ")
    )))
}
