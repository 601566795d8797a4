//! What `explain` and the report say, in the terms of the source. Serialized, it is the JSON of `explain`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::names;
use crate::places::Place;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Explanation {
    /// In source order.
    pub loops: Vec<SourceLoop>,
    /// What holds of the whole input.
    pub notices: BTreeSet<String>,
    /// The lines around the loops, by file and number.
    pub sources: BTreeMap<String, BTreeMap<u32, String>>,
    /// The plain paths of all functions, with loops or without.
    pub functions: BTreeSet<String>,
}

/// A loop as it was written, however often it has been instantiated, inlined or copied.
#[derive(Clone, Serialize, Deserialize)]
pub struct SourceLoop {
    /// The plain path of the function that it was written in.
    pub function: String,
    /// The symbols of the functions that have it, after inlining or before.
    pub symbols: BTreeSet<String>,
    #[serde(flatten)]
    pub at: Mark,
    /// The first and the last line of its body.
    pub lines: [u32; 2],
    /// The line from which it is worth quoting, such as the start of its function.
    pub lead: u32,
    pub in_library: bool,
    pub status: Status,
    pub verdict: String,
    pub checks: Checks,
    pub changes: Vec<Point>,
    pub routine_changes: Vec<Point>,
    /// The checks that stay come first.
    pub obstacles: Vec<Point>,
    pub declined: Vec<Point>,
    pub notes: Vec<String>,
    pub history: Vec<Event>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Blocked,
    PartlyImproved,
    Improved,
    /// It has only had what any optimizer does.
    Tidied,
    Unchanged,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Blocked => "blocked",
            Self::PartlyImproved => "partly improved",
            Self::Improved => "improved",
            Self::Tidied => "tidied",
            Self::Unchanged => "unchanged",
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Checks {
    pub removed: usize,
    pub staying: usize,
}

/// A change, or what stood in the way of one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub passes: Vec<String>,
    /// A clause that can stand alone.
    pub text: String,
    /// The same as a label for the first mark.
    pub reason: String,
    pub advice: Option<String>,
    pub marks: Vec<Mark>,
}

/// Something to point at.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub location: Place,
    /// The characters of the line to underline, from 0.
    pub span: Range<usize>,
    pub label: String,
}

/// One remark.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Event {
    pub pass: String,
    /// `applied`, `blocked`, `declined` or `inapplicable`.
    pub outcome: String,
    /// Such as `fast version`. It is empty for the loop itself.
    pub copy: String,
    pub text: String,
}

impl SourceLoop {
    /// Whether `name` is the function that it was written in, or one that it was inlined into.
    pub fn belongs_to(&self, name: &str) -> bool {
        names::is_named(&self.function, name)
            || self.symbols.iter().any(|symbol| names::answers_to(symbol, name))
    }
}

impl Explanation {
    /// Adds another module of the same build. A generic or inline function can be in several, and its loops are
    /// then told once for each verdict.
    pub fn merge(&mut self, other: Self) {
        self.loops.extend(other.loops);
        self.sort();
        self.loops.dedup_by(|later, first| {
            let is_same = later.at == first.at && later.verdict == first.verdict;
            if is_same {
                first.symbols.append(&mut later.symbols);
            }
            is_same
        });
        self.notices.extend(other.notices);
        self.functions.extend(other.functions);
        other
            .sources
            .into_iter()
            .for_each(|(file, lines)| self.sources.entry(file).or_default().extend(lines));
    }

    pub fn sort(&mut self) {
        self.loops
            .sort_by_cached_key(|lp| (lp.in_library, lp.at.location.clone(), lp.status, lp.verdict.clone()));
    }
}
