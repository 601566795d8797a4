//! A cursor over LLVM's tokens. It borrows the text and is cheap to copy, which is how one looks ahead.

use crate::error::{ReadError, Result};
use std::borrow::Cow;
use std::hash::{Hash, Hasher};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    Number,
    String,
    /// A word, number or string with a colon.
    Label,
    /// `%name`
    Local,
    /// `@name`
    Global,
    /// `!name` or `!7`
    Meta,
    /// `#7` or `#dbg_value`
    Hash,
    Punct(u8),
    /// The end of the text, or a string that is never closed.
    End,
}

/// The name of a value, block, type or symbol, without sigil and quotes. Two spellings of one name are equal.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Name<'a> {
    Number(u32),
    Text(&'a str),
    /// It has a backslash.
    Escaped(&'a str),
}

impl PartialEq for Name<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Number(a), Self::Number(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Text(a) | Self::Escaped(a), Self::Text(b) | Self::Escaped(b)) => {
                unescape(a) == unescape(b)
            }
            _ => false,
        }
    }
}

impl Eq for Name<'_> {}

impl Hash for Name<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match *self {
            Self::Number(number) => state.write_u32(number),
            Self::Text(text) => state.write(text.as_bytes()),
            Self::Escaped(text) => state.write(&unescape(text)),
        }
    }
}

impl<'a> Name<'a> {
    pub(crate) fn new(spelling: &'a str) -> Self {
        match spelling.as_bytes() {
            [b'"', .., b'"'] => Self::quoted(&spelling[1..spelling.len() - 1]),
            [b'0'..=b'9', ..] => spelling.parse().map_or(Self::Text(spelling), Self::Number),
            _ => Self::Text(spelling),
        }
    }

    /// The name that has this text between quotes.
    pub(crate) fn quoted(text: &'a str) -> Self {
        if text.contains('\\') { Self::Escaped(text) } else { Self::Text(text) }
    }

    /// The name without escapes, if it is that of an intrinsic.
    pub(crate) fn as_intrinsic(self) -> Option<Cow<'a, str>> {
        let name = match self {
            Self::Number(_) => return None,
            Self::Text(text) => Cow::Borrowed(text),
            Self::Escaped(text) => Cow::Owned(String::from_utf8(unescape(text)).ok()?),
        };
        name.starts_with("llvm.").then_some(name)
    }

    pub(crate) fn with_text<T>(self, use_text: impl FnOnce(&str) -> T) -> T {
        match self {
            Self::Number(number) => use_text(itoa::Buffer::new().format(number)),
            Self::Text(text) | Self::Escaped(text) => use_text(text),
        }
    }
}

impl std::fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.with_text(|text| f.write_str(text))
    }
}

const fn byte_set(members: &[u8]) -> [bool; 256] {
    let (mut set, mut index) = ([false; 256], 0);
    while index < members.len() {
        set[members[index] as usize] = true;
        index += 1;
    }
    set
}

static IN_NAME: [bool; 256] = byte_set(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-$._");

/// Whether `byte` may stand in a name without quotes.
pub(crate) fn is_name_byte(byte: u8) -> bool {
    IN_NAME[usize::from(byte)]
}

/// The offset of the first byte from `at` on that is one of `wanted`. It is written so that it compiles to
/// vector instructions; `memchr` stops at three bytes.
fn find_any(bytes: &[u8], mut at: usize, wanted: [u8; 5]) -> Option<usize> {
    let is_wanted = |byte: u8| wanted.iter().fold(false, |found, &other| found | (byte == other));
    while let Some(chunk) = bytes[at..].first_chunk::<16>() {
        let mut marks = [0; 16];
        for (mark, &byte) in marks.iter_mut().zip(chunk) {
            *mark = if is_wanted(byte) { u8::MAX } else { 0 };
        }
        match u128::from_le_bytes(marks) {
            0 => at += chunk.len(),
            marks => return Some(at + marks.trailing_zeros() as usize / 8),
        }
    }
    bytes[at..].iter().position(|&byte| is_wanted(byte)).map(|distance| at + distance)
}

#[derive(Clone, Copy)]
pub(crate) struct Lexer<'a> {
    input: &'a str,
    /// The kind of the current token.
    pub kind: Kind,
    /// Where the current token starts.
    pub start: usize,
    end: usize,
    /// Where the token before it ends.
    pub last_end: usize,
}

impl<'a> Lexer<'a> {
    pub(crate) fn new(input: &'a str) -> Self {
        Self::at(input, 0)
    }

    pub(crate) fn at(input: &'a str, offset: usize) -> Self {
        let mut lexer = Self { input, kind: Kind::End, start: offset, end: offset, last_end: offset };
        lexer.advance();
        lexer
    }

    /// The text of the current token.
    #[inline]
    pub(crate) fn text(&self) -> &'a str {
        &self.input[self.start..self.end]
    }

    /// The text from `start` to the end of the last token that was taken.
    pub(crate) fn since(&self, start: usize) -> &'a str {
        &self.input[start..self.last_end.max(start)]
    }

    pub(crate) fn advance(&mut self) {
        let bytes = self.input.as_bytes();
        self.last_end = self.end;
        // Most tokens follow one space or none, and are a name or a comma. Those skip the general case.
        let at = self.end + usize::from(bytes.get(self.end) == Some(&b' '));
        let (kind, end) = match bytes.get(at..at + 2) {
            Some(&[b'a'..=b'z', _]) => (Kind::Word, self.name_end(at + 1)),
            Some(&[b'%', second]) if is_name_byte(second) => (Kind::Local, self.name_end(at + 2)),
            Some(&[punct @ (b',' | b'='), _]) => (Kind::Punct(punct), at + 1),
            _ => return self.advance_from(at),
        };
        if bytes.get(end) == Some(&b':') {
            return self.advance_from(at);
        }
        (self.kind, self.start, self.end) = (kind, at, end);
    }

    #[inline(never)]
    fn advance_from(&mut self, mut at: usize) {
        let bytes = self.input.as_bytes();
        let first = loop {
            match bytes.get(at) {
                Some(b' ' | b'\t' | b'\r' | b'\n') => at += 1,
                Some(b';') => at = self.line_end(at).unwrap_or(bytes.len()),
                Some(b'/') if let Some(end) = self.comment_end(at) => at = end + 1,
                Some(&byte) => break byte,
                None => {
                    (self.kind, self.start, self.end) = (Kind::End, at, at);
                    return;
                }
            }
        };
        self.start = at;
        let second = bytes.get(at + 1).copied().unwrap_or(0);
        let (kind, end) = match first {
            b'%' | b'@' if second == b'"' || is_name_byte(second) => {
                let kind = if first == b'%' { Kind::Local } else { Kind::Global };
                if second == b'"' { self.quoted(kind, at + 1) } else { (kind, self.name_end(at + 1)) }
            }
            b'!' if is_name_byte(second) => (Kind::Meta, self.name_end(at + 1)),
            b'#' => (Kind::Hash, self.name_end(at + 1)),
            b'"' => self.quoted(Kind::String, at),
            b'0'..=b'9' | b'-' | b'+' => {
                let end = self.name_end(at + 1);
                (Kind::Number, if bytes.get(end) == Some(&b'+') { self.name_end(end + 1) } else { end })
            }
            _ if is_name_byte(first) => (Kind::Word, self.name_end(at + 1)),
            ..0x80 => (Kind::Punct(first), at + 1),
            _ => (Kind::Punct(first), self.input.ceil_char_boundary(at + 1)),
        };
        let is_label =
            bytes.get(end) == Some(&b':') && matches!(kind, Kind::Word | Kind::Number | Kind::String);
        (self.kind, self.end) = if is_label { (Kind::Label, end + 1) } else { (kind, end) };
    }

    /// The last byte of a `/* */` comment that begins at `start`.
    #[cold]
    fn comment_end(&self, start: usize) -> Option<usize> {
        let inside = self.input[start..].strip_prefix("/*")?;
        // One that is never closed takes the rest, so that no text is searched twice.
        Some(inside.find("*/").map_or(self.input.len() - 1, |length| start + length + 3))
    }

    fn line_end(&self, from: usize) -> Option<usize> {
        memchr::memchr2(b'\n', b'\r', &self.input.as_bytes()[from..]).map(|distance| from + distance)
    }

    fn find(&self, byte: u8, from: usize) -> Option<usize> {
        memchr::memchr(byte, &self.input.as_bytes()[from..]).map(|distance| from + distance)
    }

    #[inline(always)]
    fn name_end(&self, mut at: usize) -> usize {
        while self.input.as_bytes().get(at).is_some_and(|&byte| is_name_byte(byte)) {
            at += 1;
        }
        at
    }

    fn quoted(&self, kind: Kind, quote: usize) -> (Kind, usize) {
        self.find(b'"', quote + 1).map_or((Kind::End, self.input.len()), |close| (kind, close + 1))
    }

    /// The cursor one token further on.
    pub(crate) fn peek(mut self) -> Self {
        self.advance();
        self
    }

    /// Whether the token after this one is `=`.
    pub(crate) fn precedes_equals(&self) -> bool {
        match self.input.as_bytes()[self.end..] {
            [b' ', b'=', ..] => true,
            [b'(' | b',', ..] => false,
            _ => self.peek().is(b'='),
        }
    }

    /// Takes the current token.
    #[inline]
    pub(crate) fn take(&mut self) -> &'a str {
        let text = self.text();
        self.advance();
        text
    }

    /// The current token if it is a word, or else nothing.
    #[inline]
    pub(crate) fn word(&self) -> &'a str {
        if self.kind == Kind::Word { self.text() } else { "" }
    }

    #[inline]
    pub(crate) fn is(&self, punct: u8) -> bool {
        self.kind == Kind::Punct(punct)
    }

    #[inline]
    pub(crate) fn eat(&mut self, punct: u8) -> bool {
        let found = self.is(punct);
        if found {
            self.advance();
        }
        found
    }

    #[inline]
    pub(crate) fn eat_word(&mut self, word: &str) -> bool {
        let found = self.word() == word;
        if found {
            self.advance();
        }
        found
    }

    /// Takes a comma that is followed by more operands, not by an attachment.
    pub(crate) fn eat_operand_comma(&mut self) -> bool {
        let more = self.is(b',').then(|| self.peek()).filter(|next| next.kind != Kind::Meta);
        more.map(|next| *self = next).is_some()
    }

    /// Steps through a list whose opening bracket was taken: whether another item precedes `close`.
    pub(crate) fn next_item(&mut self, is_first: bool, close: u8) -> Result<bool> {
        if self.eat(close) {
            Ok(false)
        } else if is_first || self.eat(b',') {
            Ok(true)
        } else {
            Err(self.expected(&format!("`,` or `{}`", char::from(close))))
        }
    }

    #[inline]
    pub(crate) fn expect(&mut self, punct: u8) -> Result<()> {
        if self.eat(punct) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(punct)))) }
    }

    pub(crate) fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    pub(crate) fn number(&mut self) -> Result<u64> {
        let number = self.text().parse().map_err(|_| self.expected("a number"))?;
        self.advance();
        Ok(number)
    }

    /// Takes `(number)`.
    pub(crate) fn number_in_parens(&mut self) -> Result<u64> {
        self.expect(b'(')?;
        let number = self.number()?;
        self.expect(b')').map(|()| number)
    }

    /// Takes a string, and returns what stands between its quotes.
    pub(crate) fn string(&mut self) -> Result<&'a str> {
        if self.kind != Kind::String {
            return Err(self.expected("a string"));
        }
        Ok(self.take().trim_matches('"'))
    }

    /// Takes a label, or a name with the sigil of `kind`.
    #[inline]
    pub(crate) fn name(&mut self, kind: Kind) -> Result<Name<'a>> {
        if self.kind != kind {
            return Err(self.expected(if kind == Kind::Global {
                "a name with `@`"
            } else {
                "a name with `%`"
            }));
        }
        let text = self.take();
        Ok(Name::new(if kind == Kind::Label { &text[..text.len() - 1] } else { &text[1..] }))
    }

    /// Takes one token, or a bracket with all that it encloses.
    pub(crate) fn skip(&mut self) -> Result<()> {
        match self.kind {
            Kind::Punct(b'(') => self.end = self.group_end(b'(', b')')?,
            Kind::Punct(b'[') => self.end = self.group_end(b'[', b']')?,
            Kind::Punct(b'{') => self.end = self.group_end(b'{', b'}')?,
            Kind::Punct(b'<') => self.end = self.group_end(b'<', b'>')?,
            Kind::End => return Err(self.expected("more")),
            _ => {}
        }
        self.advance();
        Ok(())
    }

    fn group_end(&self, open: u8, close: u8) -> Result<usize> {
        let bytes = self.input.as_bytes();
        let unclosed = || self.error(format!("this `{}` is never closed", self.text()));
        let (mut at, mut depth) = (self.end, 1usize);
        while depth > 0 {
            at = find_any(bytes, at, [open, close, b'"', b';', b'/']).ok_or_else(unclosed)?;
            match bytes[at] {
                b'"' => at = self.find(b'"', at + 1).ok_or_else(unclosed)?,
                b';' => at = self.line_end(at).ok_or_else(unclosed)?,
                b'/' => at = self.comment_end(at).unwrap_or(at),
                byte if byte == open => depth += 1,
                _ => depth -= 1,
            }
            at += 1;
        }
        Ok(at)
    }

    #[cold]
    pub(crate) fn error(&self, message: impl Into<String>) -> ReadError {
        ReadError::new(self.start, message)
    }

    #[cold]
    pub(crate) fn expected(&self, wanted: &str) -> ReadError {
        let text = self.text();
        self.error(match self.kind {
            Kind::End if text.is_empty() => format!("expected {wanted}, found the end of the input"),
            Kind::End => "this string is never closed".to_owned(),
            _ => format!("expected {wanted}, found `{}`", &text[..text.floor_char_boundary(40)]),
        })
    }
}

/// The bytes that the inside of a string stands for.
pub(crate) fn unescape(text: &str) -> Vec<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text.as_bytes());
    loop {
        let (byte, length) = match *rest {
            [] => return bytes,
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high, low, ..] => {
                digit(high).zip(digit(low)).map_or((b'\\', 1), |(high, low)| ((high * 16 + low) as u8, 3))
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
