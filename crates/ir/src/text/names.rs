//! Names: looking them up in the parser, and making them unique in the printer.

use super::Result;
use super::lexer::{Kind, Token, is_name_byte};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

/// The names of one kind that a text defines. The hash function withstands chosen names.
pub(super) struct Namespace<'a, T>(HashMap<Cow<'a, str>, T>);

impl<T> Default for Namespace<'_, T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<'a, T: Copy> Namespace<'a, T> {
    pub fn define(&mut self, name: Token<'a>, meaning: T) -> Result<()> {
        match self.0.insert(name.name()?, meaning) {
            Some(_) => Err(name.error(format!("`{}` is defined twice", spelt(name)))),
            None => Ok(()),
        }
    }

    pub fn get(&self, name: Token<'a>) -> Result<T> {
        let missing = || name.error(format!("`{}` is not defined", spelt(name)));
        self.0.get(&name.name()?).copied().ok_or_else(missing)
    }
}

fn spelt(name: Token<'_>) -> String {
    let sigil = match name.kind {
        Kind::Local => "%",
        Kind::Global => "@",
        _ => "",
    };
    format!("{sigil}{}", name.text)
}

/// Unique names for `wishes`, in their order. The first to want a name gets it, the others get it with
/// `.1`, `.2` and so on, and those without a wish get `anonymous` with a number.
pub(super) fn unique(wishes: &[Option<&str>], anonymous: &str) -> Vec<String> {
    let mut copies: FxHashMap<&str, Option<u32>> =
        wishes.iter().flatten().map(|&name| (name, None)).collect();
    let mut anonymous_count = 0;
    let mut name_for = |wish: Option<&str>| loop {
        let candidate = match wish.and_then(|name| Some((name, copies.get_mut(name)?))) {
            Some((name, Some(count))) => {
                *count += 1;
                format!("{name}.{count}")
            }
            Some((name, unused)) => {
                *unused = Some(0);
                return name.to_owned();
            }
            None => {
                anonymous_count += 1;
                format!("{anonymous}{anonymous_count}")
            }
        };
        if !copies.contains_key(candidate.as_str()) {
            return candidate;
        }
    };
    wishes.iter().map(|&wish| name_for(wish)).collect()
}

/// `name`, in quotes if it needs them.
pub(super) fn display_name(name: &str) -> impl fmt::Display {
    let is_bare = !name.is_empty() && name.bytes().all(is_name_byte);
    fmt::from_fn(move |f| if is_bare { f.write_str(name) } else { write!(f, "{}", quoted(name.as_bytes())) })
}

pub(super) fn quoted(bytes: &[u8]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        f.write_str("\"")?;
        bytes.iter().try_for_each(|&byte| match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => write!(f, "{}", char::from(byte)),
            _ => write!(f, "\\{byte:02x}"),
        })?;
        f.write_str("\"")
    })
}
