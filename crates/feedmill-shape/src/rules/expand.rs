//! `expand`: makes a record of each item of a list.

use crate::record::field::Field;

use crate::record::tree::{Span, TEXT, Tree, Value};

/// The name of the list that holds the rows of a group.
pub const ROWS: &str = "rows";

/// The list that `expand` names.
#[derive(Clone, Debug)]
pub struct Expand(Field);

impl Expand {
    pub(crate) fn new(path: &str) -> Expand {
        Expand(Field::new(path))
    }

    /// The list's field.
    pub fn field(&self) -> &Field {
        &self.0
    }

    /// Whether the items are the rows of a group.
    pub fn is_rows(&self) -> bool {
        self.0.name() == ROWS
    }

    /// Appends the list's items to `items`, each as an object, and returns the product without the list.
    pub fn take_items(&self, tree: &mut Tree, product: Value, items: &mut Vec<Value>) -> Value {
        let list = self.0.get(tree, product);
        let first = items.len();
        items.extend(tree.items(list));
        // XML puts the items in an element of their own, which users often name instead of the items.
        if let [wrapper @ Value::Object(span)] = items[first..]
            && span.range().len() == 1
            && let Some((_, inner)) = tree.fields(wrapper).next()
            && tree.items(inner).all(|item| matches!(item, Value::Object(_)) && tree.text_of(item).is_none())
        {
            items.truncate(first);
            items.extend(tree.items(inner));
        }
        for item in &mut items[first..] {
            *item = self.as_object(tree, *item);
        }
        self.0.edit(tree, product, |_, _| Value::Empty)
    }

    /// An item's text becomes a field that is named after the list, as `size` is for `sizes/size`.
    fn as_object(&self, tree: &mut Tree, item: Value) -> Value {
        let is_object = matches!(item, Value::Object(_));
        if is_object && tree.get(item, TEXT) == Value::Empty {
            return item;
        }
        let start = tree.pending();
        let name = tree.add_text(self.0.last_step());
        let members = if let Value::Object(span) = item { span } else { Span::default() };
        for index in members.range() {
            let member = tree.members[index];
            tree.push(if tree.str(member.name) == TEXT { name } else { member.name }, member.value);
        }
        tree.push(name, if is_object { Value::Empty } else { item });
        tree.object_with_last(start)
    }
}
