//! The names of the product shape, which rules may set too.

/// The fields of a product, in the order in which they are written.
pub const PRODUCT_FIELDS: [&str; 23] = [
    "id",
    "item_group_id",
    "title",
    "description",
    "link",
    "image_link",
    "additional_image_link",
    "price",
    "sale_price",
    "sale_starts",
    "sale_ends",
    "currency",
    "availability",
    "quantity",
    "condition",
    "brand",
    "gtin",
    "mpn",
    "product_type",
    "color",
    "size",
    "shipping",
    "attributes",
];
