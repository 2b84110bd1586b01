//! Respells a pattern of RE2 for the `regex` engine, and refuses what RE2 refuses.
//!
//! Before:  \Qa.\E\d{,2}
//!
//! After:   \x{61}\x{2e}[[0-9]]\x{7b}\x{2c}\x{32}\x{7d}

use crate::unicode::{class_ranges, is_script_name};

type Result<T> = std::result::Result<T, String>;

const MOST_REPEATS: u32 = 1000;
const CATEGORIES: &str = "C Cc Cf Co L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps \
    S Sc Sk Sm So Z Zl Zp Zs Any";
const POSIX: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word \
    xdigit";
const NOTHING: &str = r"[^\x00-\x{10ffff}]";
/// RE2's class C has the surrogates too, but not what is unassigned.
const OTHER: &str = r"\p{Cc}\p{Cf}\p{Co}";
const SURROGATES: &str = r"\xed[\xa0-\xbf][\x80-\xbf]";
/// Forms that are too long or too large, which RE2 lets through with all that is not ASCII.
const MALFORMED: &str =
    r"\xe0[\x80-\x9f][\x80-\xbf]|\xf0[\x80-\x8f][\x80-\xbf]{2}|\xf4[\x90-\xbf][\x80-\xbf]{2}";

pub fn from_re2(source: &str) -> Result<String> {
    let (out, outer, repeats) = (String::new(), Vec::new(), Repeats::default());
    let mut reader = Reader { rest: source, out, outer, repeats, atom: None, is_repeated: false };
    while !reader.rest.is_empty() {
        reader.item()?;
    }
    if reader.outer.is_empty() { Ok(reader.out) } else { Err("a ( is not closed".into()) }
}

/// The largest product of nested counts in the open group, and in its last item.
#[derive(Clone, Copy, Default)]
struct Repeats {
    group: u32,
    last: u32,
}

struct Reader<'a> {
    rest: &'a str,
    out: String,
    /// For each open group, where it begins in `out`, and the counts before it.
    outer: Vec<(usize, Repeats)>,
    repeats: Repeats,
    /// Where the item begins that a repetition would apply to.
    atom: Option<usize>,
    is_repeated: bool,
}

impl Reader<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Result<char> {
        let next = self.rest.chars().next().ok_or("it ends too early")?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    fn push_atom(&mut self, text: &str) {
        (self.atom, self.repeats.last) = (Some(self.out.len()), 1);
        self.out += text;
    }

    fn item(&mut self) -> Result<()> {
        let was_repeated = std::mem::take(&mut self.is_repeated);
        if let Some((operator, count)) = self.repetition()? {
            let atom = self.atom.filter(|_| !was_repeated);
            atom.ok_or_else(|| format!("{operator} has nothing to repeat"))?;
            self.repeats.last = self.repeats.last.saturating_mul(count.max(1));
            self.repeats.group = self.repeats.group.max(self.repeats.last);
            if self.repeats.last > MOST_REPEATS {
                return Err(format!("it repeats more than {MOST_REPEATS} times"));
            }
            let lazy = if self.eat("?") { "?" } else { "" };
            self.out.extend([&operator, lazy]);
            self.is_repeated = true;
        } else if let Some(class) = self.named_class()? {
            self.push_atom(&with_stray_bytes(&format!("[{class}]")));
        } else {
            match self.next()? {
                '(' => self.open()?,
                ')' => {
                    let (start, before) = self.outer.pop().ok_or("a ) closes nothing")?;
                    let last = self.repeats.group.max(1);
                    self.repeats = Repeats { group: before.group.max(last), last };
                    self.atom = Some(start);
                    self.out.push(')');
                }
                '|' => {
                    self.atom = None;
                    self.out.push('|');
                }
                '^' => self.push_atom("(?:^)"),
                '$' => self.push_atom("(?:$)"),
                '.' => self.push_atom(&format!("(?:.|(?-u:{SURROGATES}|{MALFORMED}))")),
                '[' => {
                    let class = self.class()?;
                    self.push_atom(&with_stray_bytes(&class));
                }
                '\\' => self.escaped_item()?,
                plain => self.push_atom(&literal(plain.into())),
            }
        }
        Ok(())
    }

    /// Takes an operator, and gives it with its count. A brace that begins none is a literal.
    fn repetition(&mut self) -> Result<Option<(String, u32)>> {
        if let Some(operator) = ["*", "+", "?"].into_iter().find(|operator| self.eat(operator)) {
            return Ok(Some((operator.into(), 1)));
        }
        let number = |text: &str| {
            let is_plain = text == "0" || text.starts_with(|c| matches!(c, '1'..='9'));
            text.parse::<u32>().ok().filter(|_| is_plain && text.len() <= 9)
        };
        let counted = self.rest.strip_prefix('{').and_then(|rest| {
            let length = rest.find(|c: char| !c.is_ascii_digit() && c != ',')?;
            let (inside, after) = (&rest[..length], rest[length..].strip_prefix('}')?);
            let (least, most) = inside.split_once(',').unwrap_or((inside, inside));
            let most = if most.is_empty() { least } else { most };
            Some((inside, after, number(least)?, number(most)?))
        });
        let Some((inside, after, least, most)) = counted else { return Ok(None) };
        self.rest = after;
        match least <= most {
            true => Ok(Some((format!("{{{inside}}}"), most))),
            false => Err(format!("the count {{{inside}}} runs backwards")),
        }
    }

    fn open(&mut self) -> Result<()> {
        let start = self.out.len();
        self.atom = None;
        if self.rest.starts_with("?<=") || self.rest.starts_with("?<!") {
            return Err("RE2 cannot look behind".into());
        } else if self.eat("?P<") || self.eat("?<") {
            let (name, rest) = self.rest.split_once('>').unwrap_or_default();
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
                return Err("a group has a bad name".into());
            }
            self.rest = rest;
            self.out.push('(');
        } else if self.eat("?") {
            let length = self.rest.find(|c| !"imsU-".contains(c)).unwrap_or(self.rest.len());
            let (flags, rest) = self.rest.split_at(length);
            let (set, cleared) = flags.split_once('-').unwrap_or((flags, ""));
            self.rest = rest;
            let end = self.next()?;
            if !":)".contains(end) || flags.ends_with('-') || cleared.contains('-') {
                return Err(format!("RE2 has no (?{flags}{end}"));
            }
            // The engine takes each flag once.
            let on: String =
                "imsU".chars().filter(|&c| set.contains(c) && !cleared.contains(c)).collect();
            let off: String = "imsU".chars().filter(|&c| cleared.contains(c)).collect();
            let minus = if off.is_empty() { "" } else { "-" };
            if end == ':' || !flags.is_empty() {
                self.out += &format!("(?{on}{minus}{off}{end}");
            }
            if end == ')' {
                return Ok(());
            }
        } else {
            self.out.push('(');
        }
        self.outer.push((start, std::mem::take(&mut self.repeats)));
        Ok(())
    }

    fn escaped_item(&mut self) -> Result<()> {
        const SPECIAL: [(&str, &str); 5] = [
            ("b", r"(?-u:\b)"),
            ("B", r"(?-u:\B)"),
            ("A", r"(?:\A)"),
            ("z", r"(?:\z)"),
            ("C", "(?s-u:.)"),
        ];
        if let Some((_, spelling)) = SPECIAL.into_iter().find(|(letter, _)| self.eat(letter)) {
            self.push_atom(spelling);
        } else if self.eat("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            quoted.chars().for_each(|plain| self.push_atom(&literal(plain.into())));
        } else {
            let code = self.escaped_character()?;
            self.push_atom(&literal(code));
        }
        Ok(())
    }

    /// Takes what follows a backslash.
    fn escaped_character(&mut self) -> Result<u32> {
        let is_octal = |c: char| c.is_digit(8);
        Ok(match self.next()? {
            first @ '0'..='7' if first == '0' || self.rest.starts_with(is_octal) => {
                let mut code = u32::from(first) - u32::from('0');
                for _ in 0..self.rest.chars().take(2).take_while(|&c| is_octal(c)).count() {
                    code = code * 8 + u32::from(self.next()?) - u32::from('0');
                }
                code
            }
            'x' => {
                let split = match self.eat("{") {
                    true => self.rest.split_once('}'),
                    false => self.rest.split_at_checked(2),
                };
                let (digits, rest) = split.unwrap_or_default();
                self.rest = rest;
                let code = u32::from_str_radix(digits, 16).ok().filter(|_| !digits.contains('+'));
                code.filter(|&code| code <= char::MAX.into()).ok_or(r"a \x has bad digits")?
            }
            'a' => 7,
            't' => 9,
            'n' => 10,
            'v' => 11,
            'f' => 12,
            'r' => 13,
            plain if plain.is_ascii() && !plain.is_ascii_alphanumeric() => plain.into(),
            other => return Err(format!(r"RE2 has no \{other}")),
        })
    }

    /// Takes a class such as `\d` or `\p{Greek}`, and gives it as an item of a class.
    fn named_class(&mut self) -> Result<Option<String>> {
        let letter = self.rest.strip_prefix('\\').and_then(|rest| rest.chars().next());
        let Some(letter) = letter.filter(|&letter| "dDsSwWpP".contains(letter)) else {
            return Ok(None);
        };
        self.rest = &self.rest[2..];
        let mut is_negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".into(),
            's' => r"\t\n\f\r ".into(),
            'w' => "0-9A-Za-z_".into(),
            _ => {
                let split = match self.eat("{") {
                    true => self.rest.split_once('}'),
                    false => self.rest.split_at_checked(1),
                };
                let (name, rest) = split.unwrap_or_default();
                self.rest = rest;
                is_negated ^= name.starts_with('^');
                match name.strip_prefix('^').unwrap_or(name) {
                    "C" => OTHER.into(),
                    "Cs" => NOTHING.into(),
                    name if CATEGORIES.split(' ').any(|known| known == name) => {
                        format!(r"\p{{{name}}}")
                    }
                    name if is_script_name(name) => format!(r"\p{{sc={name}}}"),
                    name => return Err(format!("there is no Unicode class '{name}'")),
                }
            }
        };
        Ok(Some(format!("[{}{members}]", if is_negated { "^" } else { "" })))
    }

    /// Takes what follows a `[`.
    fn class(&mut self) -> Result<String> {
        let mut class = String::from(if self.eat("^") { "[^" } else { "[" });
        let mut is_first = true;
        while std::mem::take(&mut is_first) || !self.eat("]") {
            if let Some((name, rest)) =
                self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"))
            {
                if !POSIX.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name)) {
                    return Err(format!("there is no class [:{name}:]"));
                }
                class += &format!("[:{name}:]");
                self.rest = rest;
            } else if let Some(named) = self.named_class()? {
                class += &named;
            } else {
                let low = self.class_character()?;
                let is_range = !self.rest.starts_with("-]") && self.eat("-");
                let high = if is_range { self.class_character()? } else { low };
                if low > high {
                    return Err("a range runs backwards".into());
                }
                let is_surrogate = |code| char::from_u32(code).is_none();
                let low = if is_surrogate(low) { 0xe000 } else { low };
                let high = if is_surrogate(high) { 0xd7ff } else { high };
                class +=
                    &if low <= high { literal(low) + "-" + &literal(high) } else { NOTHING.into() };
            }
        }
        Ok(class + "]")
    }

    fn class_character(&mut self) -> Result<u32> {
        match self.next().map_err(|_| "a [ is not closed")? {
            '\\' => self.escaped_character(),
            plain => Ok(plain.into()),
        }
    }
}

fn literal(code: u32) -> String {
    if char::from_u32(code).is_some() { format!(r"\x{{{code:x}}}") } else { NOTHING.into() }
}

/// A class, with the sequences that are not UTF-8 and that RE2 takes for members of it.
fn with_stray_bytes(class: &str) -> String {
    let ranges = class_ranges(class);
    let has = |code: char| ranges.iter().any(|range| range.contains(&code));
    let above_ascii = ranges.iter().filter(|range| !range.end().is_ascii());
    let count: usize =
        above_ascii.map(|range| (*range.start().max(&'\u{80}')..=*range.end()).count()).sum();
    if count == ('\u{80}'..=char::MAX).count() {
        format!("(?:{class}|(?-u:{SURROGATES}|{MALFORMED}))")
    } else if has('\u{e000}') && (has('\u{d7ff}') || class.contains(OTHER)) {
        format!("(?:{class}|(?-u:{SURROGATES}))")
    } else {
        class.into()
    }
}
