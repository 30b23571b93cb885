//! Lays the fields of one JSON object over those of another. A field that is `null` is taken away.

use std::collections::HashMap;

use super::json::{NULL, RawField, RawFields};

/// Searching for each of more fields than this would take longer than indexing the record's.
const FEW_FIELDS: usize = 16;

/// The fields of a record that is being changed. Each name is still a JSON string.
#[derive(Default)]
pub struct Fields<'a>(Vec<RawField<'a>>);

impl<'a> Fields<'a> {
    pub fn of(record: &'a [u8]) -> Fields<'a> {
        Fields(RawFields::new(record).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = RawField<'a>> {
        self.0.iter().copied()
    }

    pub fn retain(&mut self, is_kept: impl Fn(&[u8]) -> bool) {
        self.0.retain(|(name, _)| is_kept(name));
    }

    /// The value of a field, unless it has none.
    pub fn get(&self, name: &[u8]) -> Option<&'a [u8]> {
        self.iter().find(|(own, value)| *own == name && *value != NULL).map(|(_, value)| value)
    }

    /// Replaces a field in its place, or else adds it at the end.
    pub fn set(&mut self, name: &'a [u8], value: &'a [u8]) {
        match self.0.iter_mut().find(|(own, _)| *own == name) {
            Some(field) => field.1 = value,
            None => self.0.push((name, value)),
        }
    }

    /// Sets each field of `layer`.
    pub fn overlay(&mut self, layer: &Fields<'a>) {
        if layer.0.len() <= FEW_FIELDS {
            return layer.iter().for_each(|(name, value)| self.set(name, value));
        }
        let positions: HashMap<_, _> = self.0.iter().map(|(name, _)| *name).zip(0..).collect();
        for (name, value) in layer.iter() {
            match positions.get(name) {
                Some(position) => self.0[*position as usize].1 = value,
                None => self.0.push((name, value)),
            }
        }
    }

    /// Gives each field the spelling that it has in `other`, if only its letter case differs there.
    pub fn spell_as(&mut self, other: &Fields<'a>) {
        let is_few = self.0.len() <= FEW_FIELDS;
        if is_few && self.iter().all(|(name, _)| other.iter().any(|(known, _)| known == name)) {
            return;
        }
        let lower = |name: &[u8]| String::from_utf8_lossy(name).to_lowercase();
        let mut spellings = HashMap::<_, Vec<_>>::new();
        other.iter().for_each(|(name, _)| spellings.entry(lower(name)).or_default().push(name));
        for (name, _) in &mut self.0 {
            if let Some(spellings) = spellings.get(&lower(name)).filter(|known| !known.contains(name)) {
                *name = spellings[0];
            }
        }
    }

    /// The record as compact JSON.
    pub fn to_record(&self) -> Vec<u8> {
        object(self.iter().filter(|(_, value)| *value != NULL))
    }
}

/// An object of these fields, as compact JSON.
pub fn object<'a>(fields: impl IntoIterator<Item = RawField<'a>>) -> Vec<u8> {
    let mut json = vec![b'{'];
    for (name, value) in fields {
        json.extend_from_slice(name);
        json.push(b':');
        json.extend_from_slice(value);
        json.push(b',');
    }
    json.pop_if(|last| *last == b',');
    json.push(b'}');
    json
}

/// The record with the fields of `layer`. With an update's `previous`, that gives the record as it was.
pub fn overlaid(record: &[u8], layer: &[u8]) -> Vec<u8> {
    let mut fields = Fields::of(record);
    fields.overlay(&Fields::of(layer));
    fields.to_record()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_replaced_in_place_added_and_taken_away_however_many_there_are() {
        for padding in [0, FEW_FIELDS] {
            let absent = String::from_iter((0..padding).map(|no| format!(r#","x{no}":null"#)));
            let layer = format!(r#"{{"d":[1],"b":null,"a":{{"z":"}}"}}{absent}}}"#);
            let record = overlaid(br#"{"a":"1","b":"2","c":3}"#, layer.as_bytes());
            assert_eq!(str::from_utf8(&record).unwrap(), r#"{"a":{"z":"}"},"c":3,"d":[1]}"#);
        }
    }

    #[test]
    fn a_name_takes_the_other_spelling_only_if_its_own_is_unknown() {
        let mut layer = Fields::of(r#"{"PRICE":1,"size":2,"ΤΙΜΉ":3,"new":4}"#.as_bytes());
        layer.spell_as(&Fields::of(r#"{"Price":0,"Size":0,"size":0,"Τιμή":0}"#.as_bytes()));
        assert_eq!(str::from_utf8(&layer.to_record()).unwrap(), r#"{"Price":1,"size":2,"Τιμή":3,"new":4}"#);
    }
}
