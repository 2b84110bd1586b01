//! Reads JSON with `NaN` and `Infinity`, value by value, so that no tree of a request is built.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use crate::error::{Error, Result, error};

/// Twice the highest rank of a tensor.
const MAX_DEPTH: usize = 64;

pub enum Token<'a> {
    Null,
    Bool(bool),
    /// As it is written, so that it is rounded only once.
    Number(&'a str),
    String(Cow<'a, str>),
    /// The opening bracket; [`Reader::items`] reads the rest.
    List,
    /// The opening brace; [`Reader::members`] reads the rest.
    Object,
}

impl Token<'_> {
    pub fn describe(&self) -> String {
        match self {
            Token::Null => "null".into(),
            Token::Bool(value) => value.to_string(),
            Token::Number(text) => format!("{text:.40}"),
            Token::String(_) => "a string".into(),
            Token::List => "a list".into(),
            Token::Object => "an object".into(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Reader<'a> {
    /// Checks a whole document, which must be an object, and finds the values of these keys.
    pub fn open<const N: usize>(
        bytes: &'a [u8],
        keys: [&str; N],
    ) -> Result<[Option<Reader<'a>>; N]> {
        let text = str::from_utf8(bytes).map_err(|cause| {
            Reader { text: "", position: cause.valid_up_to() }.expected("UTF-8")
        })?;
        let (mut reader, mut found) = (Reader { text, position: 0 }, [None; N]);
        if !reader.eat(b'{') {
            return Err(reader.expected("an object"));
        }
        reader.members(|reader, key| {
            if let Some(position) = keys.iter().position(|&known| known == key) {
                found[position].get_or_insert(*reader);
            }
            reader.skip()
        })?;
        reader.peek().map_or(Ok(found), |_| Err(reader.expected("the end of the document")))
    }

    pub fn token(&mut self) -> Result<Token<'a>> {
        match self.peek() {
            Some(b'"') => return self.string().map(Token::String),
            Some(opening @ (b'[' | b'{')) => {
                self.position += 1;
                return Ok(if opening == b'[' { Token::List } else { Token::Object });
            }
            _ => {}
        }
        let rest = &self.text[self.position..];
        let is_part =
            |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+');
        let word = &rest[..rest.bytes().take_while(is_part).count()];
        let token = match word {
            _ if is_number(word.as_bytes()) => Token::Number(word),
            "true" | "false" => Token::Bool(word == "true"),
            "null" => Token::Null,
            _ => return Err(self.expected("a value")),
        };
        self.position += word.len();
        Ok(token)
    }

    /// Has `read` read each item of a list that is open, and gives their number.
    pub fn items(&mut self, mut read: impl FnMut(&mut Self, usize) -> Result<()>) -> Result<usize> {
        self.sequence(b']', &mut read)
    }

    /// Has `read` read each value of an object that is open.
    pub fn members(&mut self, mut read: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        let mut member = |reader: &mut Self, _| {
            let key = reader.string()?;
            if reader.eat(b':') { read(reader, &key) } else { Err(reader.expected("':'")) }
        };
        self.sequence(b'}', &mut member).map(drop)
    }

    /// Whether an object is next that is not `{"b64": "..."}`.
    pub fn is_at_object(mut self) -> bool {
        self.eat(b'{') && self.encoded().is_none()
    }

    /// The bytes of an object that is open, if it is `{"b64": "..."}`.
    pub fn base64(&mut self) -> Option<Result<Vec<u8>>> {
        let mut text = self.encoded()?;
        if text.contains('\n') {
            text = text.split_ascii_whitespace().collect::<String>().into();
        }
        let digits = text.trim_end_matches('=');
        let bytes = STANDARD_NO_PAD.decode(digits).or_else(|_| URL_SAFE_NO_PAD.decode(digits));
        Some(bytes.map_err(|_| error!(InvalidArgument, "the value of 'b64' is not base64")))
    }

    pub fn skip(&mut self) -> Result<()> {
        self.skip_within(MAX_DEPTH)
    }

    fn skip_within(&mut self, depth: usize) -> Result<()> {
        match self.token()? {
            Token::List | Token::Object if depth == 0 => {
                Err(self.expected(&format!("no more than {MAX_DEPTH} levels of nesting")))
            }
            Token::List => self.items(|reader, _| reader.skip_within(depth - 1)).map(drop),
            Token::Object => self.members(|reader, _| reader.skip_within(depth - 1)),
            _ => Ok(()),
        }
    }

    fn encoded(&mut self) -> Option<Cow<'a, str>> {
        let is_key = self.string().is_ok_and(|key| key == "b64") && self.eat(b':');
        is_key.then(|| self.string().ok())?.filter(|_| self.eat(b'}'))
    }

    fn sequence(
        &mut self,
        end: u8,
        read: &mut impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<usize> {
        let mut count = 0;
        while !self.eat(end) {
            if count > 0 && !self.eat(b',') {
                return Err(self.expected(&format!("',' or '{}'", end as char)));
            }
            read(self, count)?;
            count += 1;
        }
        Ok(count)
    }

    fn string(&mut self) -> Result<Cow<'a, str>> {
        if !self.eat(b'"') {
            return Err(self.expected("a string"));
        }
        let (bytes, start) = (self.text.as_bytes(), self.position);
        let (mut end, mut has_escapes) = (start, false);
        loop {
            let next = bytes.get(end..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest));
            end += next.ok_or_else(|| self.expected("a string that ends"))?;
            if bytes[end] == b'"' {
                break;
            }
            (end, has_escapes) = (end + 2, true);
        }
        let string = match has_escapes {
            true => serde_json::from_str::<String>(&self.text[start - 1..=end])
                .map_err(|_| self.expected("a string with valid escapes"))?
                .into(),
            false => self.text[start..end].into(),
        };
        self.position = end + 1;
        Ok(string)
    }

    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.position)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.position += 1,
                byte => return Some(byte),
            }
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.position += usize::from(is_next);
        is_next
    }

    #[cold]
    fn expected(&self, what: &str) -> Error {
        error!(InvalidArgument, "JSON Parse error: expected {what} at offset: {}", self.position)
    }
}

fn is_number(word: &[u8]) -> bool {
    fn after_digits(text: &[u8]) -> Option<&[u8]> {
        let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| &text[count..])
    }
    let unsigned = word.strip_prefix(b"-").unwrap_or(word);
    let rest = after_digits(unsigned).and_then(|rest| match rest {
        [b'.', fraction @ ..] => after_digits(fraction),
        _ => Some(rest),
    });
    let rest = rest.and_then(|rest| match rest {
        [b'e' | b'E', b'+' | b'-', power @ ..] | [b'e' | b'E', power @ ..] => after_digits(power),
        _ => Some(rest),
    });
    rest.is_some_and(<[u8]>::is_empty) || matches!(unsigned, b"NaN" | b"Infinity" | b"Inf")
}
