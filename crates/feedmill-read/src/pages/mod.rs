//! What a reply says about the other pages of its feed.

mod page;
mod signs;

pub use self::page::{Page, PageReader};
pub use self::signs::{MORE_PAGES, MorePages, PageSigns, is_full_shopify_page};
