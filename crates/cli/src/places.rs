//! Where in the user's program a position of the IR is, and what stands there.
//!
//! A position is a stack of frames: a line of `Range::next`, inlined at a line of `kernel`, inlined at a line of
//! `main`. People want the innermost frame that they wrote themselves. Without debug information, the input is the source.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, fmt, fs};

use loopwright_ir::Payload;
use loopwright_transforms::{Position, SourceLoop};
use serde::{Deserialize, Serialize};

use crate::document::{Document, Location};
use crate::names;

/// The input names the files, so it could name one that is too large to hold.
const MAX_FILE_BYTES: u64 = 64 << 20;
/// Generated code can have a whole program on one line.
const MAX_LINE_CHARS: usize = 500;

/// A place in a file. Lines and columns count from 1, and a column is 0 if it is unknown.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        if self.column > 0 { write!(f, ":{}", self.column) } else { Ok(()) }
    }
}

/// Who wrote a file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Author {
    User,
    Dependency,
    StandardLibrary,
}

impl Author {
    fn of(path: &str) -> Self {
        const SYSTEM_ROOTS: [&str; 5] =
            ["/rustc/", "/rust/deps/", "/usr/include/", "/usr/lib/", "/usr/local/include/"];
        const SYSTEM_FOLDERS: [&str; 4] =
            ["/rustlib/src/", "/include/c++/", "/lib/clang/", ".sdk/usr/include/"];
        const CRATE_FOLDERS: [&str; 2] = ["/registry/src/", "/git/checkouts/"];
        let is_in = |folders: &[&str]| folders.iter().any(|folder| path.contains(folder));
        if SYSTEM_ROOTS.iter().any(|root| path.starts_with(root)) || is_in(&SYSTEM_FOLDERS) {
            Self::StandardLibrary
        } else if path.ends_with(".rs") && is_in(&CRATE_FOLDERS) {
            Self::Dependency
        } else {
            Self::User
        }
    }
}

/// One level of a position.
pub struct Frame {
    pub place: Place,
    pub author: Author,
    /// The plain path of the function that it was written in. It is empty in the text of the input.
    pub function: String,
    /// The line on which that function starts.
    pub function_line: u32,
    /// As the debug information has it.
    pub location: Option<Location>,
}

impl Frame {
    /// Whether it lies in the same function as `other`, or in a closure inside that.
    pub fn is_within(&self, other: &Self) -> bool {
        let rest = self.function.strip_prefix(&other.function).filter(|_| !other.function.is_empty());
        self.place.file == other.place.file
            && (self.function_line == other.function_line && self.function == other.function
                || rest.is_some_and(|rest| rest.starts_with("::") || rest.starts_with('(')))
    }
}

pub struct Places<'a> {
    document: &'a Document<'a>,
    home: PathBuf,
    /// A location and the calls that the input says it was inlined at.
    stacks: RefCell<HashMap<Payload, Vec<Rc<Frame>>>>,
    /// By [`Place::file`]. A file that cannot be read has no lines.
    files: RefCell<HashMap<String, Vec<String>>>,
    outline: OnceCell<Outline>,
}

/// The lines of the input.
struct Outline {
    /// The offset of each.
    starts: Vec<usize>,
    /// The numbers of those that start a function.
    functions: Vec<u32>,
}

impl<'a> Places<'a> {
    pub fn new(document: &'a Document<'a>) -> Self {
        let home = env::current_dir().unwrap_or_default();
        Self {
            document,
            home,
            stacks: RefCell::default(),
            files: RefCell::default(),
            outline: OnceCell::new(),
        }
    }

    /// The frames that the debug information gives, innermost first.
    pub fn frames(&self, location: Option<Payload>, inlined_at: &[Payload]) -> Vec<Rc<Frame>> {
        let (mut stacks, mut frames) = (self.stacks.borrow_mut(), Vec::new());
        for &payload in location.iter().chain(inlined_at) {
            let spell =
                || self.document.frames(payload).map(|location| Rc::new(self.frame(location))).collect();
            frames.extend_from_slice(stacks.entry(payload).or_insert_with(spell));
        }
        frames
    }

    /// The same, or else the place in the input.
    pub fn frames_or_input(&self, position: &Position) -> Vec<Rc<Frame>> {
        let frames = self.frames(position.location, &position.inlined_at);
        if frames.is_empty() { vec![self.in_input(position.offset)] } else { frames }
    }

    /// Where a loop of the input was written.
    pub fn of_loop(&self, lp: &SourceLoop) -> Rc<Frame> {
        let stack = |position: &Position| self.frames(position.location, &position.inlined_at);
        let stacks: Vec<_> = lp.anchors.iter().map(stack).filter(|stack| !stack.is_empty()).collect();
        // The deeper frames are those of what the loop calls, such as its iterator.
        let depth = stacks.iter().map(Vec::len).min().unwrap_or(0);
        let frames =
            stacks.iter().filter_map(|stack| nearest_to_user(stack[stack.len() - depth..].iter().cloned()));
        let first = frames.min_by_key(|frame| (frame.author, frame.place.line, frame.place.column));
        first
            .or_else(|| nearest_to_user(stack(&lp.position)))
            .unwrap_or_else(|| self.label_before(&lp.header, lp.position.offset))
    }

    /// The one frame to show of a position.
    pub fn best(&self, position: &Position) -> Rc<Frame> {
        nearest_to_user(self.frames(position.location, &position.inlined_at))
            .unwrap_or_else(|| self.in_input(position.offset))
    }

    fn frame(&self, location: Location) -> Frame {
        let path = Path::new(&location.directory).join(&location.file);
        let file = path.strip_prefix(&self.home).or(path.strip_prefix(".")).unwrap_or(&path);
        Frame {
            place: Place { file: file.display().to_string(), line: location.line, column: location.column },
            author: Author::of(&path.to_string_lossy()),
            function: names::plain_debug_name(&location.function),
            function_line: location.function_line,
            location: Some(location),
        }
    }

    fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| {
            let text = &self.document.source.text;
            let starts: Vec<usize> =
                [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
            let opens = |start: usize| {
                ["define ", "function ", "fn "].iter().any(|word| text[start..].starts_with(word))
            };
            let functions =
                (1..).zip(&starts).filter(|&(_, &start)| opens(start)).map(|(line, _)| line).collect();
            Outline { starts, functions }
        })
    }

    pub fn in_input(&self, offset: u32) -> Rc<Frame> {
        let Outline { starts, functions } = self.outline();
        let line = starts.partition_point(|&start| start <= offset as usize) as u32;
        let column = offset - starts[line as usize - 1] as u32 + 1;
        Rc::new(Frame {
            place: Place { file: self.document.source.name.clone(), line, column },
            author: Author::User,
            function: String::new(),
            function_line: functions[..functions.partition_point(|&first| first <= line)]
                .last()
                .map_or(1, |&n| n),
            location: None,
        })
    }

    /// The place in the input of the block with this label, which comes before `offset` in the same function.
    fn label_before(&self, label: &str, offset: u32) -> Rc<Frame> {
        let (from, starts) = (self.in_input(offset), &self.outline().starts);
        let is_label = |&&start: &&usize| {
            let rest =
                self.document.source.text[start..].trim_start_matches([' ', '\t', '"']).strip_prefix(label);
            rest.is_some_and(|rest| {
                rest.starts_with([':', '(', '"']) || rest.starts_with(" cold") || rest.starts_with(" [")
            })
        };
        let earlier = &starts[from.function_line as usize - 1..from.place.line as usize];
        earlier.iter().rfind(is_label).map_or(from, |&start| self.in_input(start as u32))
    }

    /// The text of a line, if its file can be read.
    pub fn line(&self, file: &str, line: u32) -> Option<String> {
        let (source, index) = (self.document.source, (line as usize).checked_sub(1)?);
        if file == source.name {
            return source.text[*self.outline().starts.get(index)?..].lines().next().map(shortened);
        }
        let mut files = self.files.borrow_mut();
        let lines =
            files.entry(file.to_owned()).or_insert_with(|| read_lines(Path::new(file)).unwrap_or_default());
        lines.get(index).cloned()
    }
}

/// The innermost of the frames whose author is nearest to the user.
pub fn nearest_to_user(frames: impl IntoIterator<Item = Rc<Frame>>) -> Option<Rc<Frame>> {
    frames.into_iter().min_by_key(|frame| frame.author)
}

fn read_lines(path: &Path) -> Option<Vec<String>> {
    // A pipe or a device might never end, and files of the kernel's claim to be empty.
    fs::metadata(path).ok().filter(|file| file.is_file() && (1..=MAX_FILE_BYTES).contains(&file.len()))?;
    let bytes = fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().map(shortened).collect())
}

fn shortened(line: &str) -> String {
    match line.char_indices().nth(MAX_LINE_CHARS) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line.trim_end().to_owned(),
    }
}
