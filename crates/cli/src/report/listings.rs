//! The lines of the source program that a report quotes.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::document::Location;

/// The input names the files, so it could name one that is too large to hold.
const MAX_FILE_BYTES: u64 = 64 << 20;
/// Generated code can have a whole program on one line.
const MAX_LINE_CHARS: usize = 200;

/// The places that a report mentions. Each is listed once, and each file is read once.
#[derive(Default)]
pub struct Listings {
    files: HashMap<PathBuf, Vec<String>>,
    numbers: HashMap<Location, usize>,
    places: Vec<Value>,
}

impl Listings {
    /// The index in [`Self::into_json`] of the first of `frames` that can be quoted, or else of the first. A
    /// loop whose test was inlined from a library without sources is thus shown in the user's own code.
    pub fn number(&mut self, frames: impl Iterator<Item = Location>) -> Option<usize> {
        let mut quoted = frames.map(|frame| (self.line(&frame), frame));
        let innermost = quoted.next()?;
        let (text, location) = match innermost {
            (None, _) => quoted.find(|(text, _)| text.is_some()).unwrap_or(innermost),
            _ => innermost,
        };
        Some(*self.numbers.entry(location).or_insert_with_key(|location| {
            self.places.push(json!({ "at": location.to_string(), "text": text }));
            self.places.len() - 1
        }))
    }

    fn line(&mut self, location: &Location) -> Option<String> {
        let path = Path::new(&location.directory).join(&location.file);
        let lines = self.files.entry(path).or_insert_with_key(|path| read_lines(path).unwrap_or_default());
        lines.get((location.line as usize).checked_sub(1)?).cloned()
    }

    pub fn into_json(self) -> Value {
        self.places.into()
    }
}

fn read_lines(path: &Path) -> Option<Vec<String>> {
    // A pipe or a device might never end, and files of the kernel's claim to be empty.
    fs::metadata(path).ok().filter(|file| file.is_file() && (1..=MAX_FILE_BYTES).contains(&file.len()))?;
    let bytes = fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).lines().map(excerpt).collect())
}

fn excerpt(line: &str) -> String {
    let line = line.trim_start_matches('\u{feff}').trim();
    match line.char_indices().nth(MAX_LINE_CHARS) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line.to_owned(),
    }
}
