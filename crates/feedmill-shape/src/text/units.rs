//! The currencies and units that may stand beside a number.

use std::collections::HashMap;
use std::sync::LazyLock;

/// The codes of ISO 4217, with those that shops still write for a currency that has been replaced.
const CODES: &str = "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN \
    BZD CAD CDF CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ \
    GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD \
    LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR \
    PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SYP SZL THB TJS TMT TND TOP TRY TTD \
    TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG";

/// Signs and words that name one currency.
const SIGNS: [(&str, &str); 35] = [
    ("EUR", "€ euro euros eura ευρώ евро"),
    ("GBP", "£"),
    ("USD", "US$ U$S"),
    ("CAD", "C$ CA$ CAN$"),
    ("AUD", "A$ AU$"),
    ("NZD", "NZ$"),
    ("HKD", "HK$"),
    ("BRL", "R$"),
    ("MXN", "MX$"),
    ("PLN", "zł zl"),
    ("CZK", "Kč Kc"),
    ("HUF", "Ft"),
    ("BGN", "лв"),
    ("RUB", "₽ руб р рублей RUR"),
    ("UAH", "₴ грн"),
    ("KZT", "₸ тг"),
    ("TRY", "₺ TL"),
    ("INR", "₹"),
    ("JPY", "円"),
    ("CNY", "元 RMB"),
    ("KRW", "₩ 원"),
    ("ILS", "₪"),
    ("VND", "₫ đ"),
    ("THB", "฿"),
    ("BDT", "৳ Tk"),
    ("AMD", "֏"),
    ("GEL", "₾"),
    ("AZN", "₼"),
    ("MNT", "₮"),
    ("CRC", "₡"),
    ("PYG", "₲"),
    ("GHS", "₵ GH₵"),
    ("KES", "KSh"),
    ("PEN", "S/"),
    ("MKD", "ден"),
];

/// Signs and words that several currencies share.
const SHARED_SIGNS: &str = "$ ¥ ￥ ＄ ₱ ₦ ₨ kr Rs Rp RM Fr SFr lei kn din дин dollar dollars S$ NT$ DH DT сум сом \
    ريال ریال درهم دينار جنيه تومان";

const UNITS: &str = "mg g gr kg kgs t oz lb lbs gram grams gramm kilo mm cm dm km in inch inches zoll \" ″ ft yd mi \
    metre metres meter meters m2 m3 m² m³ cm² cm³ ccm qm sqm sqft ml cl dl l ltr litre litres liter liters gal \
    w kw kwh wh v mah ah hz khz mhz ghz hp ps kb mb gb tb rpm bar db ° °c °f sec min h hrs hour hours day days tag tage \
    week weeks month months year years pc pcs piece pieces unit units item items ea each pack packs pair pairs set \
    sets box boxes st stk stck stück stuks pz pezzi ud uds un unités pièces szt ks adet buc kpl τεμ \
    шт г гр кг т мм см км л мл вт уп 個";

/// What a word beside a number is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// A currency, with its code if the word names only one.
    Currency(Option<&'static str>),
    Measure,
}

/// Each word in lower case.
static WORDS: LazyLock<HashMap<String, Unit>> = LazyLock::new(|| {
    let all = |words: &'static str, unit| words.split(' ').map(move |word| (word.to_lowercase(), unit));
    let codes = CODES.split(' ').map(|code| (code.to_lowercase(), Unit::Currency(Some(code))));
    let signs = SIGNS.iter().flat_map(|(code, signs)| all(signs, Unit::Currency(Some(code))));
    all(UNITS, Unit::Measure)
        .chain(all(SHARED_SIGNS, Unit::Currency(None)))
        .chain(signs)
        .chain(codes)
        .collect()
});

pub fn unit(word: &str) -> Option<Unit> {
    match word.trim().trim_end_matches('.') {
        // `Ft` is the forint.
        "ft" => Some(Unit::Measure),
        word if word.len() > 16 => None,
        word => WORDS.get(&word.to_lowercase()).copied(),
    }
}

/// The code of the one currency that a word or a sign names.
pub fn currency_code(word: &str) -> Option<&'static str> {
    if let Some(Unit::Currency(code)) = unit(word) { code } else { None }
}
