//! `loopwright explain`: for each loop of the source, what was done, what stands in the way, and what to change.
//!
//! The optimizer judges loops of the IR. [`gather()`] turns that into [`facts`] about loops of the source, from
//! which the text, the JSON and the report are all made.

mod facts;
mod gather;
mod span;
mod text;
mod wording;

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use annotate_snippets::Renderer;

pub use facts::{Explanation, SourceLoop};
pub use gather::gather;
pub use wording::counted;

use crate::args::{Explain, Notation, Selection};
use crate::document::{self, Document};
use crate::failure::Result;
use crate::source::Source;
use crate::{names, output};

pub fn explain(Explain { input, selection, format, optimization }: &Explain) -> Result {
    optimization.start_threads()?;
    let source = Source::read(input)?;
    let mut document = Document::parse(&source)?;
    let mut explanation =
        optimization.explain(&mut document, optimization.options(source.format.backend()))?.1;
    explanation.select(selection, optimization.all, &source.name)?;
    explanation.print(*format, optimization.all)
}

impl Explanation {
    /// Keeps the loops of the function that is asked for, or else the user's own or `all`.
    pub fn select(&mut self, Selection { function }: &Selection, all: bool, input: &str) -> Result {
        if let Some(name) = function {
            self.loops.retain(|lp| lp.belongs_to(name));
            let path = names::plain_path(name.trim_start_matches(['@', '%']));
            if self.loops.is_empty() && !self.functions.iter().any(|known| names::is_named(known, &path)) {
                return Err(document::no_such_function(input, name, self.functions.iter().cloned()));
            }
        }
        let is_asked_for =
            |lp: &SourceLoop| function.as_ref().is_some_and(|name| names::is_named(&lp.function, name));
        let total = self.loops.len();
        self.loops.retain(|lp| all || !lp.in_library || is_asked_for(lp));
        if total > self.loops.len() {
            self.notices.insert(format!(
                "`--all` also shows {} of libraries",
                counted(total - self.loops.len(), "loop")
            ));
        }
        let marks = self.loops.iter().flat_map(|lp| {
            lp.obstacles.iter().chain(&lp.changes).flat_map(|point| &point.marks).chain([&lp.at])
        });
        let files: HashSet<&String> = marks.map(|mark| &mark.location.file).collect();
        self.sources.retain(|file, _| files.contains(file));
        Ok(())
    }

    pub fn print(mut self, format: Notation, all: bool) -> Result {
        output::to_stdout(|out| match format {
            Notation::Text => {
                let is_coloured = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
                text::write(
                    out,
                    &self,
                    all,
                    &if is_coloured { Renderer::styled() } else { Renderer::plain() },
                )
            }
            Notation::Json => {
                self.loops
                    .iter_mut()
                    .for_each(|lp| lp.history.retain(|event| all || event.outcome != "inapplicable"));
                writeln!(out, "{:#}", serde_json::json!({ "loops": self.loops, "notices": self.notices }))
            }
        })
    }
}
