//! Loopwright's transforms: [`optimize`] runs a [`Pipeline`] of passes over a module, and
//! [`optimize_function`] over one function. The IR is re-exported as [`ir`], so this is the only dependency that a
//! compiler with its own IR needs.
//!
//! Invariants:
//! - No pass knows LLVM or Cranelift; a [`Target`] tells the cost models what comes after us.
//! - A loop pass is a read-only `plan`, which returns a plan or a typed reason, and an `apply` that cannot
//!   fail. Only the driver computes analyses, and it hands a pass loops in simplified, loop-closed form.
//! - Work on one loop costs that loop's size. Nothing recurses on the depth of the input.
//! - The output and the remarks are the same for any number of threads.

mod driver;
mod options;
mod passes;
mod pipeline;
mod report;
mod target;
mod tools;

pub use driver::{optimize, optimize_function};
pub use loopwright_ir as ir;
pub use options::{Level, Options};
pub use passes::{OptionKind, Pass, PassOption, passes};
pub use pipeline::{Pipeline, PipelineError};
pub use report::{
    Culprit, Error, Finding, ImprovedLoop, Miss, Outcome, PassCost, Position, Remark, Report, SourceLoop,
    Step, Verdict,
};
pub use target::{Architecture, Backend, Target};
