//! The lexer: spaces, comments, punctuation, names and strings.

use std::borrow::Cow;

use super::Parser;
use crate::text::{continues_identifier, starts_identifier};
use crate::{Error, Name, Result};

impl<'a> Parser<'a> {
    pub(super) fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    /// The byte `ahead` of the position, or 0 past the end.
    pub(super) fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.position + ahead).copied().unwrap_or(0)
    }

    /// The first byte of the next token, or 0 at the end.
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.byte(0) {
                b' ' | b'\n' | b'\t' | b'\r' => self.position += 1,
                b'/' if self.byte(1) == b'/' => {
                    self.position += self.rest().find(['\n', '\r']).unwrap_or(self.rest().len());
                }
                byte => return byte,
            }
        }
    }

    /// The position of the next token.
    pub fn mark(&mut self) -> usize {
        self.peek();
        self.position
    }

    /// Whether a `{` comes next that does not begin the file's resources.
    pub(crate) fn is_at_brace(&mut self) -> bool {
        self.peek() == b'{' && !self.rest().starts_with("{-#")
    }

    pub(super) fn is_at_end(&mut self) -> bool {
        self.mark() == self.text.len()
    }

    /// Takes ASCII bytes while they are `wanted`.
    pub(super) fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.bytes().position(|byte| !wanted(byte)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    /// Takes `token`, punctuation or a whole keyword, if it comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        let first = self.peek();
        let found = token.as_bytes().first() == Some(&first)
            && self.rest().starts_with(token)
            && !(starts_identifier(first) && continues_identifier(self.byte(token.len())));
        if found {
            self.position += token.len();
        }
        found
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("'{token}'"))) }
    }

    /// Takes all the tokens in `text`, which spaces separate, or none of them.
    pub fn eat_all(&mut self, text: &str) -> bool {
        let start = self.position;
        let found = text.split_ascii_whitespace().all(|token| self.eat(token));
        if !found {
            self.position = start;
        }
        found
    }

    pub fn expect_all(&mut self, text: &str) -> Result<()> {
        text.split_ascii_whitespace().try_for_each(|token| self.expect(token))
    }

    /// The error that `what` should come next, which says what does.
    pub fn expected(&mut self, what: &str) -> Error {
        self.peek();
        let mut characters = self.rest().chars();
        let found = match characters.next() {
            None => "the end of the text".into(),
            Some(first) if first.is_ascii_alphanumeric() || "%@#!^_".contains(first) => {
                let rest =
                    characters.take_while(|&c| c.is_ascii() && continues_identifier(c as u8));
                format!("'{first}{}'", rest.take(40).collect::<String>())
            }
            Some(first) => format!("{first:?}"),
        };
        self.error(format!("expected {what}, but found {found}"))
    }

    /// A bare word, if one comes next.
    pub fn optional_identifier(&mut self) -> Option<&'a str> {
        starts_identifier(self.peek()).then(|| self.take_while(continues_identifier))
    }

    /// A bare word; `what` describes it for the error.
    pub fn identifier(&mut self, what: &str) -> Result<&'a str> {
        self.optional_identifier().ok_or_else(|| self.expected(what))
    }

    /// A name that starts with `sigil`, such as `%0` or `^bb1`, with the sigil.
    pub(super) fn prefixed(&mut self, sigil: u8, what: &str) -> Result<&'a str> {
        let in_name = |byte| continues_identifier(byte) || byte == b'-';
        if self.peek() != sigil || !in_name(self.byte(1)) {
            return Err(self.expected(what));
        }
        let start = self.position;
        self.position += 1;
        if self.take_while(|byte| byte.is_ascii_digit()).is_empty() {
            self.take_while(in_name);
        }
        Ok(&self.text[start..self.position])
    }

    /// `@name` or `@"name"`, without the `@`.
    pub fn symbol_name(&mut self) -> Result<Name> {
        if !self.eat("@") {
            return Err(self.expected("a symbol, such as @main"));
        }
        self.key("a symbol's name")
    }

    /// A bare word or a string.
    pub(super) fn key(&mut self, what: &str) -> Result<Name> {
        if self.peek() == b'"' { self.utf8_string() } else { self.identifier(what).map(Name::new) }
    }

    pub(super) fn utf8_string(&mut self) -> Result<Name> {
        let start = self.mark();
        let bytes = self.string()?;
        let text = std::str::from_utf8(&bytes);
        text.map(Name::new).map_err(|_| self.error_at(start, "a name must be UTF-8"))
    }

    /// What is between the quotes of a string, with its escapes as they are.
    pub(super) fn raw_string(&mut self) -> Result<&'a str> {
        let start = self.mark();
        if !self.eat("\"") {
            return Err(self.expected("a string"));
        }
        while let Some(length) = self.rest().find('"') {
            let part = &self.rest()[..length];
            if part.contains('\n') {
                break;
            }
            self.position += length + 1;
            if part.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0 {
                return Ok(&self.text[start + 1..self.position - 1]);
            }
        }
        Err(self.error_at(start, "this string does not end on its line"))
    }

    /// The bytes that a string stands for.
    pub fn string(&mut self) -> Result<Cow<'a, [u8]>> {
        let mut rest = self.raw_string()?;
        if !rest.contains('\\') {
            return Ok(rest.as_bytes().into());
        }
        let mut bytes = Vec::with_capacity(rest.len());
        while let Some((plain, escape)) = rest.split_once('\\') {
            let decoded = match *escape.as_bytes() {
                [b'n', ..] => Some((b'\n', 1)),
                [b't', ..] => Some((b'\t', 1)),
                [byte @ (b'"' | b'\\'), ..] => Some((byte, 1)),
                [high, low, ..] => hex_byte([high, low]).map(|byte| (byte, 2)),
                _ => None,
            };
            let Some((byte, length)) = decoded else {
                let message = r#"an escape must be \n, \t, \", \\ or two hexadecimal digits"#;
                return Err(self.error_at(self.position - escape.len() - 2, message));
            };
            bytes.extend(plain.as_bytes());
            bytes.push(byte);
            rest = &escape[length..];
        }
        bytes.extend(rest.as_bytes());
        Ok(bytes.into())
    }

    /// Items between brackets, separated by commas.
    pub fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        let mut is_done = self.eat(close);
        while !is_done {
            items.push(item(self)?);
            is_done = self.ends_list(close)?;
        }
        Ok(items)
    }

    /// Takes a comma, or else `close`, and says whether it was `close`.
    pub(super) fn ends_list(&mut self, close: &str) -> Result<bool> {
        if self.eat(",") {
            return Ok(false);
        }
        if self.eat(close) { Ok(true) } else { Err(self.expected(&format!("',' or '{close}'"))) }
    }
}

/// The byte that two hexadecimal digits stand for.
pub(super) fn hex_byte([high, low]: [u8; 2]) -> Option<u8> {
    // A table, because the digits of weights are too random for branches.
    const DIGITS: [u8; 256] = {
        let (mut table, mut byte) = ([0xff; 256], 0);
        while byte < 256 {
            if let Some(digit) = (byte as u8 as char).to_digit(16) {
                table[byte] = digit as u8;
            }
            byte += 1;
        }
        table
    };
    let (high, low) = (DIGITS[high as usize], DIGITS[low as usize]);
    (high | low < 16).then_some(high << 4 | low)
}
