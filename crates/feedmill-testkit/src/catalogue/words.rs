//! The vocabulary of generated products: Greek and Latin text, with the characters that need escaping.

use fastrand::Rng;

/// Each kind of product: its name, URL slug and category path.
pub const KINDS: &[(&str, &str, &str)] = &[
    ("Κινητό", "kinito", "Τεχνολογία > Κινητά"),
    ("Laptop", "laptop", "Τεχνολογία > Laptops"),
    ("Οθόνη", "othoni", "Τεχνολογία > Οθόνες"),
    ("Ακουστικά", "akoustika", "Ήχος & Εικόνα > Audio"),
    ("Τηλεόραση", "tileorasi", "Ήχος & Εικόνα > TV"),
    ("Καφετιέρα", "kafetiera", "Σπίτι > Καφές, Τσάι"),
    ("Τηγάνι", "tigani", "Σπίτι > Κουζίνα"),
    ("Σκούπα", "skoupa", "Σπίτι > Συσκευές"),
    ("Δράπανο", "drapano", "Κήπος > Εργαλεία"),
    ("Μπουφάν", "boufan", "Μόδα > Ρούχα"),
    ("Sneakers", "sneakers", "Μόδα > Παπούτσια"),
    ("Ρολόι", "roloi", "Μόδα > Ρολόγια"),
    ("Ποδήλατο", "podilato", "Hobby > Ποδηλασία"),
    ("Παζλ", "pazl", "Παιδικά > Παιχνίδια"),
    ("Άρωμα", "aroma", "Ομορφιά > Αρώματα"),
];
pub const BRANDS: &[&str] = &[
    "Aeolus", "Borea", "Castor", "Delta", "Elara", "Faros", "Gaia", "Helix", "Ionic", "Juno", "Kyma", "Lyra",
    "Meltemi", "Nova", "Orion", "Pyxis", "Quanta", "Rhea", "Sirius", "Thalis", "Ursa", "Vega", "B&K",
];
pub const COLOURS: &[&str] =
    &["Μαύρο", "Λευκό", "Μπλε", "Γκρι", "Κόκκινο", "Ασημί", "Black", "White", "Navy", "Inox"];
pub const VARIANTS: &[&str] = &["15.6\"", "27\"", "128GB", "1,5L", "XL", "Pro", "Mini", "900W", "28cm"];
pub const AVAILABILITY: &[&str] = &["Άμεσα διαθέσιμο", "1 έως 3 ημέρες", "In stock", "Upon order"];
pub const VAT: &[&str] = &["24.00", "24.00", "24.00", "13.00", "6.00"];

const COMMON_WORDS: &str = "με και για από σε το την που χωρίς έως υψηλή ποιότητα εγγύηση ιδανικό καθημερινή \
    χρήση ανθεκτικό ελαφρύ κομψό σχεδίαση μπαταρία αυτονομία γρήγορη φόρτιση οθόνη ανάλυση ήχος άνεση \
    βαμβάκι δέρμα ατσάλι ξύλο γυαλί αδιάβροχο εύκολο καθάρισμα ισχύς κατανάλωση αθόρυβο ασύρματο σύνδεση \
    θήκη δώρο σπίτι γραφείο ταξίδι παιδιά χρώμα μέγεθος βάρος διαστάσεις προστασία νέο μοντέλο with and for \
    premium wireless Bluetooth USB-C LED smart compact design fast charge steel cotton eco ultra slim \
    portable warranty edition sensor display battery comfort classic outdoor IP68 Wi-Fi HDR 4K";
const GREEK_SYLLABLES: &[&str] = &[
    "κα", "λο", "τε", "ρι", "μα", "νο", "πα", "στρο", "φι", "δυ", "να", "μι", "θε", "ρα", "γω", "χρο", "συ",
    "προ", "λει", "το", "με", "τρι", "ξε", "βα",
];
const GREEK_ENDINGS: &[&str] = &["τικό", "μένο", "τητα", "ση", "σμός", "ρια", "κές", "νος"];
const LATIN_SYLLABLES: &[&str] =
    &["ter", "ma", "flex", "or", "vi", "ta", "lu", "men", "co", "tra", "air", "so", "ni", "dur", "pro", "ex"];

pub fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// Words that occur by Zipf's law, so that descriptions compress as real ones do.
pub struct Words(Vec<String>);

impl Words {
    pub fn new(rng: &mut Rng) -> Self {
        let mut words: Vec<String> = COMMON_WORDS.split_whitespace().map(str::to_owned).collect();
        for _ in 0..4000 {
            let stem: String = (0..rng.u8(1..=3)).map(|_| pick(rng, GREEK_SYLLABLES)).collect();
            words.push(stem + pick(rng, GREEK_ENDINGS));
            words.push((0..3).map(|_| pick(rng, LATIN_SYLLABLES)).collect());
        }
        Self(words)
    }

    /// The word of rank `r` has the weight `1 / (r + 5)`.
    fn word(&self, rng: &mut Rng) -> &str {
        let rank = 4.5 * ((self.0.len() as f64 + 4.5) / 4.5).powf(rng.f64()) - 4.5;
        &self.0[(rank as usize).min(self.0.len() - 1)]
    }

    /// A short text, often with a comma, sometimes with a quote, markup or a line end.
    pub fn description(&self, rng: &mut Rng) -> String {
        let count = rng.usize(6..=30);
        let comma_before = (rng.f64() < 0.6).then(|| rng.usize(1..count));
        let quoted = (rng.f64() < 0.1).then_some(count - 1);
        let mut text = String::with_capacity(count * 14);
        let mut first = self.word(rng).chars();
        text.extend(first.next().into_iter().flat_map(char::to_uppercase));
        text += first.as_str();
        for index in 1..count {
            let quote = if quoted == Some(index) { "\"" } else { "" };
            text += if comma_before == Some(index) { ", " } else { " " };
            text.extend([quote, self.word(rng), quote]);
        }
        text.push('.');
        if rng.f64() < 0.1 {
            text += &format!("\n<b>Εγγύηση</b> {} έτη", rng.u8(2..=5));
        }
        text
    }
}
