//! The script of each character, by ICU's numbers.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::class_ranges;

/// In the order of their numbers. A dash stands for a script that has no characters.
const NAMES: &str = "\
    Common Inherited Arabic Armenian Bengali Bopomofo Cherokee Coptic Cyrillic Deseret \
    Devanagari Ethiopic Georgian Gothic Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana \
    Kannada Katakana Khmer Lao Latin Malayalam Mongolian Myanmar Ogham Old_Italic Oriya Runic \
    Sinhala Syriac Tamil Telugu Thaana Thai Tibetan Canadian_Aboriginal Yi Tagalog Hanunoo Buhid \
    Tagbanwa Braille Cypriot Limbu Linear_B Osmanya Shavian Tai_Le Ugaritic - Buginese \
    Glagolitic Kharoshthi Syloti_Nagri New_Tai_Lue Tifinagh Old_Persian Balinese Batak - Brahmi \
    Cham - - - - Egyptian_Hieroglyphs - - - Pahawh_Hmong Old_Hungarian - Javanese Kayah_Li - - \
    Lepcha Linear_A Mandaic - Meroitic_Hieroglyphs Nko Old_Turkic Old_Permic Phags_Pa Phoenician \
    Miao - - - - - - Vai - Cuneiform - - Carian - Tai_Tham Lycian Lydian Ol_Chiki Rejang \
    Saurashtra SignWriting Sundanese - Meetei_Mayek Imperial_Aramaic Avestan Chakma - Kaithi \
    Manichaean Inscriptional_Pahlavi Psalter_Pahlavi - Inscriptional_Parthian Samaritan Tai_Viet \
    - - Bamum Lisu - Old_South_Arabian Bassa_Vah Duployan Elbasan Grantha - - Mende_Kikakui \
    Meroitic_Cursive Old_North_Arabian Nabataean Palmyrene Khudawadi Warang_Citi - - Mro Nushu \
    Sharada Sora_Sompeng Takri Tangut - Anatolian_Hieroglyphs Khojki Tirhuta Caucasian_Albanian \
    Mahajani Ahom Hatran Modi Multani Pau_Cin_Hau Siddham Adlam Bhaiksuki Marchen Newa Osage - - \
    - Masaram_Gondi Soyombo Zanabazar_Square Dogra Gunjala_Gondi Makasar Medefaidrin \
    Hanifi_Rohingya Sogdian Old_Sogdian Elymaic Nyiakeng_Puachue_Hmong Nandinagari Wancho \
    Chorasmian Dives_Akuru Khitan_Small_Script Yezidi";
/// RE2 knows these, which came after TensorFlow's version of ICU.
const LATER_NAMES: &str = "Cypro_Minoan Kawi Nag_Mundari Old_Uyghur Tangsa Toto Vithkuqi";
const UNKNOWN: i32 = 103;

pub(crate) fn is_script_name(name: &str) -> bool {
    name != "-" && NAMES.split(' ').chain(LATER_NAMES.split(' ')).any(|known| known == name)
}

/// The number of a code point's script in Unicode 13, or -1 if it is no code point.
pub fn script(code: i32) -> i32 {
    static RANGES: LazyLock<Vec<(RangeInclusive<char>, i32)>> = LazyLock::new(|| {
        let mut ranges = Vec::new();
        for (name, number) in NAMES.split(' ').zip(0..).filter(|&(name, _)| name != "-") {
            let members = class_ranges(&format!(r"\p{{sc={name}}}"));
            ranges.extend(members.into_iter().map(|range| (range, number)));
        }
        ranges.sort_by_key(|(range, _)| *range.start());
        ranges
    });
    static KNOWN: LazyLock<Vec<RangeInclusive<char>>> =
        LazyLock::new(|| class_ranges(r"\p{age=13.0}"));
    let Some(character) = char::from_u32(code as u32) else {
        return if (0..=char::MAX as i32).contains(&code) { UNKNOWN } else { -1 };
    };
    let known = KNOWN.get(KNOWN.partition_point(|range| *range.end() < character));
    let is_known = known.is_some_and(|range| range.contains(&character));
    match RANGES.get(RANGES.partition_point(|(range, _)| *range.end() < character)) {
        Some((range, number)) if is_known && range.contains(&character) => *number,
        _ => UNKNOWN,
    }
}
