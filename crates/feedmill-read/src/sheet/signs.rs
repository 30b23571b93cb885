//! What the XML of an xlsx sheet shows while it is inflated, which saves parsing every sheet twice.

use memchr::memmem;

/// How a cell goes on after its formula if no result is stored.
const NO_RESULT: [&[u8]; 4] = [b"<v></v>", b"<v/>", b"<v />", b"</c>"];
/// How far before its end a formula's cell is looked for.
const MAX_FORMULA_BYTES: usize = 1024;

#[derive(Clone, Copy, Default)]
pub struct Signs {
    pub has_merges: bool,
    pub has_formula_without_result: bool,
}

impl Signs {
    /// Looks at one block. A list of merges has the word three times, so the end of a block cannot hide it.
    pub fn see(&mut self, xml: &[u8]) {
        self.has_merges = self.has_merges || memmem::find(xml, b"mergeCell").is_some();
        self.has_formula_without_result = self.has_formula_without_result
            || memmem::find_iter(xml, b"</f>").any(|end| lacks_result(&xml[..end], &xml[end + 4..]));
    }
}

fn lacks_result(before: &[u8], after: &[u8]) -> bool {
    let near = &before[before.len().saturating_sub(MAX_FORMULA_BYTES)..];
    // An empty text is a result.
    let is_number = |cell: usize| memmem::find(&near[cell..], br#"t="str""#).is_none();
    NO_RESULT.iter().any(|rest| after.starts_with(rest)) && memmem::rfind(near, b"<c ").is_some_and(is_number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_text_is_a_result_and_an_empty_number_is_not() {
        let cases = [
            (r#"r="A1""#, "<v></v>", true),
            (r#"t="str""#, "<v></v>", false),
            (r#"r="A1""#, "<v>2</v>", false),
        ];
        for (attribute, result, is_missing) in cases {
            let mut signs = Signs::default();
            signs.see(format!("<c {attribute}><f>1+1</f>{result}</c>").as_bytes());
            assert_eq!(signs.has_formula_without_result, is_missing);
        }
    }
}
