//! A text to parse, and errors that quote it.

use std::borrow::Cow;

use crate::{Error, Location, LocationKind, Name, Result, error};

/// How many characters of a long line are shown on each side of the caret.
const CONTEXT: usize = 70;

/// A file, or one part of it.
#[derive(Debug, Clone)]
pub struct Source<'a> {
    pub(super) name: Name,
    pub(super) text: Cow<'a, str>,
    pub(super) first_line: u32,
}

impl<'a> Source<'a> {
    /// `name` is what locations and errors call the file.
    pub fn new(name: impl Into<Name>, text: &'a str) -> Source<'a> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Source { name: name.into(), text: text.into(), first_line: 1 }
    }

    /// Decodes UTF-8, or UTF-16 that starts with a byte order mark.
    pub fn from_bytes(name: impl Into<Name>, bytes: &'a [u8]) -> Result<Source<'a>> {
        let name = name.into();
        let (decode, rest): (fn([u8; 2]) -> u16, _) = match bytes {
            [0xff, 0xfe, rest @ ..] => (u16::from_le_bytes, rest),
            [0xfe, 0xff, rest @ ..] => (u16::from_be_bytes, rest),
            _ => return Source::from_utf8(name, bytes),
        };
        let (units, odd) = rest.as_chunks::<2>();
        let text: Result<String, _> =
            char::decode_utf16(units.iter().copied().map(decode)).collect();
        match text {
            Ok(text) if odd.is_empty() => Ok(Source { name, text: text.into(), first_line: 1 }),
            _ => Err(error!("the text starts as UTF-16, but is not").at(&Location::file(name))),
        }
    }

    fn from_utf8(name: Name, bytes: &'a [u8]) -> Result<Source<'a>> {
        match std::str::from_utf8(bytes) {
            Ok(text) => Ok(Source::new(name, text)),
            Err(fault) => {
                let (valid, rest) = bytes.split_at(fault.valid_up_to());
                let lines = || valid.rsplit(|&byte| byte == b'\n');
                let column = lines().next().map_or(0, <[u8]>::len) + 1;
                Err(error!("expected UTF-8 text, but found the byte {:#04x}", rest[0])
                    .at(&Location::text(name, lines().count() as u32, column as u32)))
            }
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The lines, each with its number in the file.
    pub fn lines(&self) -> impl Iterator<Item = (u32, &str)> {
        (self.first_line..).zip(self.text.lines())
    }

    /// The parts between the lines that read `// -----`. They keep their line numbers.
    pub fn split(&self) -> Vec<Source<'_>> {
        let part = |range: std::ops::Range<usize>, first_line| Source {
            name: self.name.clone(),
            text: self.text[range].into(),
            first_line,
        };
        let mut parts = Vec::new();
        let (mut start, mut end, mut first_line) = (0, 0, self.first_line);
        for (number, line) in (self.first_line..).zip(self.text.split_inclusive('\n')) {
            if line.trim() == "// -----" {
                parts.push(part(start..end, first_line));
                (start, first_line) = (end + line.len(), number + 1);
            }
            end += line.len();
        }
        parts.push(part(start..end, first_line));
        parts
    }

    /// Adds the line that `error` points at, with a caret, if it is in this text.
    pub fn quote(&self, error: Error) -> Error {
        let Some(LocationKind::File { file, line, column, .. }) = error.location.kind() else {
            return error;
        };
        let found = self.lines().find(|(number, _)| number == line && *file == self.name);
        let Some((_, text)) = found else { return error };
        let (shown, caret) = excerpt(text, column.saturating_sub(1) as usize);
        let margin = " ".repeat(line.to_string().len());
        let quoted = [format!("{line} | {shown}"), format!("{margin} | {}^", " ".repeat(caret))];
        if error.notes.starts_with(&quoted) {
            return error;
        }
        let notes = quoted.into_iter().chain(error.notes.iter().cloned());
        let bare = Error::new(&error.message).at(&error.location);
        error.help.iter().fold(notes.fold(bare, Error::note), Error::help)
    }
}

/// The part of `line` around a byte offset, and how many characters of it come before that.
fn excerpt(line: &str, offset: usize) -> (String, usize) {
    let (before, after) = line.split_at(line.floor_char_boundary(offset));
    let start = before.char_indices().nth_back(CONTEXT).map_or(0, |(index, _)| index);
    let end = after.char_indices().nth(CONTEXT).map_or(after.len(), |(index, _)| index);
    let dots = |is_cut: bool| if is_cut { "..." } else { "" };
    let before = format!("{}{}", dots(start > 0), &before[start..]);
    let shown = format!("{before}{}{}", &after[..end], dots(end < after.len()));
    (shown.replace(char::is_control, " "), before.chars().count())
}
