//! Reads the text format.

use prost::encoding::{WireType, encode_key, encode_varint};
use tenfold_ir::{Error, Location, Name, Result, error};

use super::schema::{self, Fields, Kind};

/// As deep as the binary reader goes.
const MAX_DEPTH: usize = 100;

/// Whether `text` begins with a field of a GraphDef that holds a message.
pub fn is_text_graph_def(text: &[u8]) -> bool {
    let mut reader = Reader { file: &Name::default(), text, position: 0 };
    let is_field = matches!(reader.word(), b"node" | b"library" | b"versions");
    reader.eat(b':');
    is_field && matches!(reader.peek(), Some(b'{' | b'<' | b'['))
}

/// The binary form of the GraphDef in `text`, which is the file `name`.
pub fn graph_def_from_text(name: &Name, text: &[u8]) -> Result<Vec<u8>> {
    from_text(name, text, schema::graph())
}

/// The same for a message with any `fields`.
pub fn from_text(name: &Name, text: &[u8], fields: Fields) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    Reader { file: name, text, position: 0 }.fields(Some(fields), None, 0, &mut out)?;
    Ok(out)
}

struct Reader<'a> {
    file: &'a Name,
    text: &'a [u8],
    position: usize,
}

impl<'a> Reader<'a> {
    /// Reads fields up to the bracket `end`. Without a schema, any field is read and left out.
    fn fields(
        &mut self,
        schema: Option<Fields>,
        end: Option<u8>,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(
                self.error_at(self.position, format!("messages nest more than {MAX_DEPTH} deep"))
            );
        }
        while self.peek() != end {
            let (start, name) = (self.position, self.word());
            if name.is_empty() {
                return Err(self.expected(
                    start,
                    &end.map_or("a field".into(), |end| format!("a field or '{}'", end as char)),
                ));
            }
            let (number, kind) = match schema {
                None => (0, Kind::Ignored),
                Some(fields) => match fields.iter().find(|field| field.0.as_bytes() == name) {
                    Some(&(_, number, kind)) => (number, kind),
                    None => {
                        let name = String::from_utf8_lossy(name);
                        let error =
                            self.error_at(start, format!("there is no field '{name}' here"));
                        return Err(crate::formats::suggest(
                            error,
                            &name,
                            fields.iter().map(|field| field.0),
                        ));
                    }
                },
            };
            self.eat(b':');
            if self.eat(b'[') {
                while !self.eat(b']') {
                    self.value(number, kind, depth, out)?;
                    self.eat(b',');
                }
            } else {
                self.value(number, kind, depth, out)?;
            }
            let _ = self.eat(b',') || self.eat(b';');
        }
        self.position += usize::from(end.is_some());
        Ok(())
    }

    fn value(&mut self, number: u32, kind: Kind, depth: usize, out: &mut Vec<u8>) -> Result<()> {
        let mut contents = Vec::new();
        match (kind, self.peek()) {
            (Kind::Message(_) | Kind::Ignored, Some(open @ (b'{' | b'<'))) => {
                self.position += 1;
                let schema = if let Kind::Message(fields) = kind { Some(fields()) } else { None };
                self.fields(
                    schema,
                    Some(if open == b'{' { b'}' } else { b'>' }),
                    depth + 1,
                    &mut contents,
                )?;
            }
            (Kind::Bytes | Kind::Ignored, Some(b'"' | b'\'')) => self.strings(&mut contents)?,
            (Kind::Message(_), _) => return Err(self.expected(self.position, "'{'")),
            (Kind::Bytes, _) => return Err(self.expected(self.position, "a string")),
            _ => return self.scalar(number, kind, out),
        }
        if !matches!(kind, Kind::Ignored) {
            encode_key(number, WireType::LengthDelimited, out);
            encode_varint(contents.len() as u64, out);
            out.extend(contents);
        }
        Ok(())
    }

    fn scalar(&mut self, number: u32, kind: Kind, out: &mut Vec<u8>) -> Result<()> {
        let (start, word) = (self.position, std::str::from_utf8(self.word()).unwrap_or_default());
        let float = if word.ends_with("inf") { word } else { word.trim_end_matches(['f', 'F']) };
        let (value, what) = match kind {
            Kind::Float => {
                let value: f32 = float.parse().map_err(|_| self.expected(start, "a number"))?;
                prost::encoding::float::encode(number, &value, out);
                return Ok(());
            }
            Kind::Double => {
                let value: f64 = float.parse().map_err(|_| self.expected(start, "a number"))?;
                prost::encoding::double::encode(number, &value, out);
                return Ok(());
            }
            Kind::Ignored if !word.is_empty() => return Ok(()),
            Kind::Bool => match word {
                "true" | "True" | "t" | "1" => (Some(1), ""),
                "false" | "False" | "f" | "0" => (Some(0), ""),
                _ => (None, "true or false"),
            },
            Kind::DataType => (schema::data_type_number(word).or(integer(word)), "an element type"),
            _ => (integer(word), "an integer"),
        };
        prost::encoding::uint64::encode(
            number,
            &value.ok_or_else(|| self.expected(start, what))?,
            out,
        );
        Ok(())
    }

    /// Reads strings that stand side by side as one.
    fn strings(&mut self, out: &mut Vec<u8>) -> Result<()> {
        while let Some(quote @ (b'"' | b'\'')) = self.peek() {
            let start = self.position;
            self.position += 1;
            loop {
                match self.next() {
                    Some(byte) if byte == quote => break,
                    Some(b'\\') => self.escape(out)?,
                    None | Some(b'\n') => {
                        return Err(self.error_at(start, "this string does not end".into()));
                    }
                    Some(byte) => out.push(byte),
                }
            }
        }
        Ok(())
    }

    fn escape(&mut self, out: &mut Vec<u8>) -> Result<()> {
        const SIMPLE: &[u8; 22] = b"a\x07b\x08f\x0cn\nr\rt\tv\x0b\\\\''\"\"??";
        let (start, letter) = (self.position - 1, self.next().unwrap_or(0));
        let (radix, most) = match letter {
            b'0'..=b'7' => {
                self.position -= 1;
                (8, 3)
            }
            b'x' => (16, 2),
            b'u' => (16, 4),
            b'U' => (16, 8),
            _ => {
                let pair = SIMPLE.chunks(2).find(|pair| pair[0] == letter);
                out.push(pair.ok_or_else(|| self.expected(start, "an escape sequence"))?[1]);
                return Ok(());
            }
        };
        let digits = self.text[self.position..]
            .iter()
            .take(most)
            .map_while(|&byte| (byte as char).to_digit(radix));
        let (count, code) =
            digits.fold((0, 0), |(count, code), digit| (count + 1, code * radix + digit));
        self.position += count;
        match (char::from_u32(code).filter(|_| most > 3), u8::try_from(code)) {
            (Some(character), _) if count == most => {
                out.extend(character.encode_utf8(&mut [0; 4]).bytes())
            }
            (None, Ok(byte)) if count > 0 => out.push(byte),
            _ => return Err(self.expected(start, "an escape sequence")),
        }
        Ok(())
    }

    fn next(&mut self) -> Option<u8> {
        self.text.get(self.position).copied().inspect(|_| self.position += 1)
    }

    /// The next byte after spaces and comments.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.position)? {
                b'#' => while self.next().is_some_and(|byte| byte != b'\n') {},
                byte if byte.is_ascii_whitespace() => self.position += 1,
                byte => return Some(byte),
            }
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.position += usize::from(found);
        found
    }

    /// A name or a number, which may be empty.
    fn word(&mut self) -> &'a [u8] {
        self.peek();
        let rest = &self.text[self.position..];
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.+-".contains(byte);
        let length = rest.iter().take_while(is_part).count();
        self.position += length;
        &rest[..length]
    }

    fn expected(&self, position: usize, what: &str) -> Error {
        let found = self.text[position..].split(u8::is_ascii_whitespace).next().unwrap_or_default();
        let found = match found {
            [] => "the end of the file".into(),
            _ => format!("'{}'", String::from_utf8_lossy(&found[..found.len().min(40)])),
        };
        self.error_at(position, format!("expected {what}, but found {found}"))
    }

    fn error_at(&self, position: usize, message: String) -> Error {
        let lines = self.text[..position].split(|&byte| byte == b'\n');
        let (line, column) =
            lines.fold((0, 0), |(count, _), line| (count + 1, line.len() as u32 + 1));
        error!("{message}").at(&Location::text(self.file.clone(), line, column))
    }
}

/// The bits of a signed or unsigned 64-bit integer.
fn integer(word: &str) -> Option<u64> {
    let (is_negative, digits) =
        word.strip_prefix('-').map_or((false, word), |digits| (true, digits));
    let magnitude = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    match magnitude.ok()? {
        magnitude if is_negative => (magnitude <= 1 << 63).then(|| magnitude.wrapping_neg()),
        magnitude => Some(magnitude),
    }
}
