//! The part of a feed's address that may be shown to the app.

use feedmill_model::MaskedUrl;
use url::Url;

/// A feed's address as a base for links. Its credentials and query are left out, since links are sent to the app.
pub fn link_base(address: &MaskedUrl) -> Option<Url> {
    let mut url = Url::parse(address.expose()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    url.set_username("").and(url.set_password(None)).ok()?;
    url.set_query(None);
    Some(url)
}
