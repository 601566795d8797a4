//! Tokens, and a cursor that reads them one ahead.

use super::{ParseError, Result, error};
use crate::{Lane, Payload, Type};
use std::borrow::Cow;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A keyword, a label or a number.
    Word,
    /// `"text"`
    Quoted,
    /// `%name`
    Local,
    /// `@name`
    Global,
    Punctuation,
    /// Something that is no token. Reporting it is left to whoever expects one, so that a later version
    /// of the format is refused for its version line.
    Invalid,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// Without sigil and quotes, but with escapes.
    pub text: &'a str,
    pub offset: usize,
    pub starts_line: bool,
}

impl<'a> Token<'a> {
    pub fn error(self, message: impl Into<String>) -> ParseError {
        error(self.offset, message)
    }

    pub fn expected(self, what: &str) -> ParseError {
        let shown: String = self.text.chars().take(40).flat_map(char::escape_debug).collect();
        self.error(match self.kind {
            Kind::End => format!("expected {what}, found the end of the input"),
            Kind::Invalid if self.text == "\"" => "the string does not end on its line".to_owned(),
            Kind::Local => format!("expected {what}, found `%{shown}`"),
            Kind::Global => format!("expected {what}, found `@{shown}`"),
            _ => format!("expected {what}, found `{shown}`"),
        })
    }

    pub fn is(self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Punctuation) && self.text == text
    }

    pub fn word(self) -> Option<&'a str> {
        (self.kind == Kind::Word).then_some(self.text)
    }

    pub fn is_number(self) -> bool {
        self.word().is_some_and(|word| word.starts_with(|c: char| c.is_ascii_digit()))
    }

    pub fn number<T: FromStr>(self) -> Result<T> {
        self.word().and_then(|word| word.parse().ok()).ok_or_else(|| self.expected("a number in range"))
    }

    pub fn payload(self) -> Result<Payload> {
        self.word().and_then(payload).ok_or_else(|| self.expected("the number of a payload"))
    }

    pub fn as_type(self) -> Option<Type> {
        if let Some((lane, count)) = self.word()?.split_once('x').filter(|(_, count)| !count.contains('x')) {
            let count = count.parse().ok().filter(|count| (2..=Lane::MAX_COUNT).contains(count))?;
            return Some(Type::Vector(Lane::of(Self { text: lane, ..self }.as_type()?)?, count));
        }
        Some(match self.word()? {
            "f32" => Type::F32,
            "f64" => Type::F64,
            "ptr" => Type::Ptr,
            "token" => Type::Token,
            word => match word.strip_prefix("opaque") {
                Some(number) => Type::Opaque(payload(number)?),
                None => Type::Int(word.strip_prefix('i')?.parse().ok().filter(|w| (1..=128).contains(w))?),
            },
        })
    }

    /// The text with each `\XX` replaced by that byte.
    pub fn bytes(self) -> Result<Vec<u8>> {
        let mut pieces = self.text.split('\\');
        let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
        for piece in pieces {
            let byte = piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
            bytes.push(byte.ok_or_else(|| self.error("a backslash takes two hexadecimal digits"))?);
            bytes.extend_from_slice(&piece.as_bytes()[2..]);
        }
        Ok(bytes)
    }

    pub fn name(self) -> Result<Cow<'a, str>> {
        if !self.text.contains('\\') {
            return Ok(self.text.into());
        }
        String::from_utf8(self.bytes()?).map(Cow::from).map_err(|_| self.error("a name must be UTF-8"))
    }
}

fn payload(number: &str) -> Option<Payload> {
    number.parse().ok().filter(|&number| number != u32::MAX).map(Payload::from_u32)
}

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$')
}

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    position: usize,
    next: Token<'a>,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        let position = text.len() - text.trim_start_matches('\u{feff}').len();
        let next = Token { kind: Kind::End, text: "", offset: 0, starts_line: true };
        let mut cursor = Self { text, position, next };
        cursor.take();
        cursor
    }

    pub fn peek(&self) -> Token<'a> {
        self.next
    }

    pub fn peek_second(&self) -> Token<'a> {
        self.clone().scan()
    }

    pub fn take(&mut self) -> Token<'a> {
        let following = self.scan();
        std::mem::replace(&mut self.next, following)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.next.is(text) && self.take().is(text)
    }

    /// Like [`eat`](Self::eat), for a word that could also open the next line.
    pub fn eat_on_line(&mut self, text: &str) -> bool {
        !self.next.starts_line && self.eat(text)
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.next.expected(&format!("`{text}`"))) }
    }

    pub fn take_kind(&mut self, kinds: &[Kind], what: &str) -> Result<Token<'a>> {
        if kinds.contains(&self.next.kind) { Ok(self.take()) } else { Err(self.next.expected(what)) }
    }

    pub fn label(&mut self) -> Result<Token<'a>> {
        self.take_kind(&[Kind::Word, Kind::Quoted], "a label")
    }

    pub fn ty(&mut self) -> Result<Type> {
        let token = self.take();
        token.as_type().ok_or_else(|| token.expected("a type"))
    }

    /// One or more items, separated by commas.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list in these brackets; an empty one if they are absent.
    pub fn enclosed<T>(
        &mut self,
        [open, close]: [&str; 2],
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if !self.eat(open) || self.eat(close) {
            return Ok(Vec::new());
        }
        let items = self.list(item)?;
        self.expect(close).map(|()| items)
    }

    pub fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.enclosed(["(", ")"], item)
    }

    /// Skips white space and comments, and says whether a line ended.
    fn skip_blank(&mut self) -> bool {
        let mut starts_line = false;
        loop {
            let rest = &self.text.as_bytes()[self.position..];
            match rest.first() {
                Some(b';') => {
                    self.position += rest.iter().take_while(|&&byte| !matches!(byte, b'\n' | b'\r')).count()
                }
                Some(&byte) if byte.is_ascii_whitespace() => {
                    starts_line |= matches!(byte, b'\n' | b'\r');
                    self.position += 1;
                }
                _ => return starts_line,
            }
        }
    }

    fn scan(&mut self) -> Token<'a> {
        let starts_line = self.skip_blank();
        let offset = self.position;
        let rest = &self.text[offset..];
        let bytes = rest.as_bytes();
        let name_end = |from: usize| from + bytes[from..].iter().take_while(|&&b| is_name_byte(b)).count();
        let quoted = |kind: Kind, from: usize| match rest[from..].find(['"', '\n']).map(|len| from + len) {
            Some(end) if bytes[end] == b'"' => (kind, from..end, end + 1),
            _ => (Kind::Invalid, from - 1..from, rest.len()),
        };
        let plain = |kind: Kind, end: usize| (kind, 0..end, end);
        let (kind, range, length) = match *bytes {
            [] => plain(Kind::End, 0),
            [b'"', ..] => quoted(Kind::Quoted, 1),
            [b'%', b'"', ..] => quoted(Kind::Local, 2),
            [b'@', b'"', ..] => quoted(Kind::Global, 2),
            [b'%', next, ..] if is_name_byte(next) => (Kind::Local, 1..name_end(1), name_end(1)),
            [b'@', next, ..] if is_name_byte(next) => (Kind::Global, 1..name_end(1), name_end(1)),
            [b'-', b'>', ..] => plain(Kind::Punctuation, 2),
            [b'(' | b')' | b'[' | b']' | b'{' | b'}' | b',' | b':' | b'=', ..] => plain(Kind::Punctuation, 1),
            [first, ..] if is_name_byte(first) || matches!(first, b'-' | b'+') => {
                let end = name_end(1);
                let has_exponent = matches!(bytes[end - 1..], [b'e' | b'E', b'-' | b'+', ..]);
                plain(Kind::Word, if has_exponent { name_end(end + 1) } else { end })
            }
            _ => plain(Kind::Invalid, rest.ceil_char_boundary(1)),
        };
        self.position += length;
        Token { kind, text: &rest[range], offset, starts_line: starts_line || kind == Kind::End }
    }
}
