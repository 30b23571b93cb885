//! What a problem means, for a shop that has never heard of Feedmill.

use feedmill_model::Problem;

/// What is wrong, and what the shop can do about it.
pub fn explain(problem: &Problem) -> (String, &'static str) {
    let field = problem.field.as_deref().unwrap_or("value").replace('_', " ");
    let (wrong, advice) = match problem.code.as_str() {
        "required_field" if problem.value.is_some() && field == "price" => (
            "The price is not a clear amount above 0, so the product is not listed.",
            "Give the price that a buyer pays.",
        ),
        "required_field" if problem.value.is_some() => {
            ("The {} cannot be used, so the product is not listed.", "Correct the value.")
        }
        "required_field" => ("The product has no {}, so it is not listed.", "Fill in the field."),
        "missing_key" => {
            ("The product has no identifier, so it is not listed.", "Give it one that never changes.")
        }
        "partial_key" => ("A part of the product's identifier is empty.", "Fill in every part."),
        "bad_key" => (
            "The identifier is too long or is not text, so the product is not listed.",
            "Give it a short one.",
        ),
        "duplicate_key" => {
            ("Another product has the same identifier, and only one of them is listed.", "Give each its own.")
        }
        "bad_gtin" => (
            "The barcode has a wrong length or check digit, and is not shown.",
            "Copy it from the packaging.",
        ),
        "not_a_number" => ("The {} is not a number.", "Write only the number, such as 19.90."),
        "ambiguous_number" => (
            "The {} could be read as more than one number.",
            "Write it without a thousands separator, such as 1299.00.",
        ),
        "unknown_value" => (
            "The {} is not understood, and is not shown.",
            "Use a usual word or form, or tell us what it means.",
        ),
        "other_currency" => (
            "The amount is in another currency than the price, and is not shown.",
            "Use one currency for each product.",
        ),
        "long_row" => (
            "The row has more cells than the header, so it is not read.",
            "Put any text that contains the separator in quotes.",
        ),
        "short_row" => ("The row has fewer cells than the header.", "Give every row all of the columns."),
        "stray_quote" => {
            ("A quote inside a quoted cell is not doubled.", "Write \"\" for a quote in a text.")
        }
        "total_row" | "key_only" => {
            ("The row looks like a heading or a total, so it is not read.", "Leave such rows out.")
        }
        "bare_ampersand" | "bare_bracket" | "html_entity" | "unclosed_html" => (
            "A text has HTML or a special character that is not escaped. It was repaired.",
            "Put such texts in CDATA.",
        ),
        "bad_bytes" => (
            "Some characters are not in the file's encoding, and are shown wrongly.",
            "Save the file as UTF-8.",
        ),
        "unmatched_key" => {
            ("No product in the main file has this identifier.", "Use the same identifiers in both files.")
        }
        "ambiguous_key" => ("Several products in the main file have this identifier.", "Give each its own."),
        _ => return (sentence(&problem.message), ""),
    };
    (wrong.replacen("{}", &field, 1), advice)
}

fn sentence(message: &str) -> String {
    let mut letters = message.chars().filter(|letter| *letter != '`');
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}
