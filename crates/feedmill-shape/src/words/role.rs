//! What a field can be to a product.

macro_rules! roles {
    ($($role:ident = $name:literal,)*) => {
        /// A value that a product is built from. Its name is a key of the data files and of a stored mapping.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Role { $(#[doc = concat!("`", $name, "`")] $role,)* }

        impl Role {
            /// Every role.
            pub const ALL: &[Role] = &[$(Role::$role,)*];

            /// The role's name.
            pub fn name(self) -> &'static str {
                match self { $(Role::$role => $name,)* }
            }
        }
    };
}

roles! {
    Id = "id",
    Group = "item_group_id",
    Title = "title",
    TitleParts = "title_parts",
    Description = "description",
    Link = "link",
    Image = "image",
    Images = "images",
    Price = "price",
    SalePrice = "sale_price",
    WasPrice = "was_price",
    Surcharge = "surcharge",
    DiscountAmount = "discount_amount",
    DiscountPercent = "discount_percent",
    Discount = "discount",
    DiscountMode = "discount_mode",
    OnSale = "on_sale",
    SaleStarts = "sale_starts",
    SaleEnds = "sale_ends",
    SaleDates = "sale_dates",
    MinorUnit = "minor_unit",
    Currency = "currency",
    Availability = "availability",
    SoldOut = "sold_out",
    Preorder = "preorder",
    Quantity = "quantity",
    Stocks = "stocks",
    Tracker = "tracker",
    Tracked = "tracked",
    Unlimited = "unlimited",
    Policy = "policy",
    Published = "published",
    Status = "status",
    Hidden = "hidden",
    Brand = "brand",
    Gtin = "gtin",
    Mpn = "mpn",
    ProductType = "product_type",
    Color = "color",
    Size = "size",
    Condition = "condition",
    Shipping = "shipping",
    Attributes = "attributes",
}

impl Role {
    /// Whether a record that lacks the best source may take the next. An amount may not, since the next one is
    /// often another amount, such as the net price.
    pub(crate) fn has_fallbacks(self) -> bool {
        !self.is_price() && !matches!(self, Role::Quantity | Role::Currency | Role::Group)
    }

    pub(crate) fn is_of_stock(self) -> bool {
        (Role::Availability..=Role::Policy).contains(&self)
    }

    /// The fields of a product that are made from it.
    pub(crate) fn fields(self) -> Vec<&'static str> {
        match self {
            _ if (Role::Price..=Role::MinorUnit).contains(&self) => vec!["price", "sale_price"],
            _ if self.is_of_stock() => vec!["availability"],
            Role::Image | Role::Images => vec!["image_link"],
            Role::TitleParts => vec!["title"],
            _ => vec![self.name()],
        }
    }

    pub(crate) fn is_discount(self) -> bool {
        matches!(self, Role::Discount | Role::DiscountAmount | Role::DiscountPercent)
    }

    pub(crate) fn is_price(self) -> bool {
        matches!(self, Role::Price | Role::SalePrice | Role::WasPrice)
    }
}
