//! The pass table. Each group of passes lists its own.

pub(crate) mod checks;
mod harden;
mod induction;
mod motion;
mod nests;
mod restructure;
mod runtime;
pub(crate) mod scalar;
mod vectorize;

use crate::Error;
use crate::driver::Context;
use crate::pipeline::Args;
use loopwright_ir::Module;

/// Every pass.
pub fn passes() -> impl Iterator<Item = &'static Pass> {
    [
        scalar::PASSES,
        restructure::PASSES,
        motion::PASSES,
        induction::PASSES,
        runtime::PASSES,
        checks::PASSES,
        nests::PASSES,
        vectorize::PASSES,
        harden::PASSES,
    ]
    .into_iter()
    .flatten()
}

/// A pass that a pipeline can name.
#[derive(Debug)]
pub struct Pass {
    pub(crate) name: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) options: &'static [PassOption],
    pub(crate) kind: Kind,
    pub(crate) run: fn(&mut Context<'_>),
}

/// How the driver schedules a pass.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    /// Works on a whole function as one step, and leaves nothing for a second run.
    Function,
    /// The same, and calls functions that the module may lack. A pass cannot add a symbol while others read
    /// the table, so the driver calls this before any pass runs.
    Declaring(fn(&mut Module, &Args) -> Result<(), Error>),
    /// Reads the bodies of callees, so functions are visited bottom-up.
    Calls,
    /// Works through [`Context::each_loop`], and is skipped in functions without loops.
    Loop,
}

impl Kind {
    pub fn is_bottom_up(self) -> bool {
        matches!(self, Self::Calls)
    }

    pub fn is_on_loops(self) -> bool {
        matches!(self, Self::Loop)
    }

    /// Whether the pass takes a whole function in one step, and reads no other.
    pub fn is_on_functions(self) -> bool {
        matches!(self, Self::Function | Self::Declaring(_))
    }
}

impl Pass {
    /// Its name in a pipeline.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it does, in one line.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// What may follow its name in angle brackets.
    pub fn options(&self) -> &'static [PassOption] {
        self.options
    }
}

/// An option of a pass.
#[derive(Debug)]
#[non_exhaustive]
pub struct PassOption {
    /// Its name.
    pub name: &'static str,
    /// The values that it takes.
    pub kind: OptionKind,
    /// What it does, in one line.
    pub help: &'static str,
}

/// The values that an option takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OptionKind {
    /// `name` or `no-name`.
    Flag,
    /// `name=N`, from the first number to the second.
    Number(u32, u32),
    /// `name=WORD`, for one of these words.
    Choice(&'static [&'static str]),
    /// `name=TEXT`.
    Text,
}
