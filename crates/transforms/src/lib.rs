//! Loopwright's transforms: [`optimize`] runs a [`Pipeline`] of passes over a module.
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

pub use driver::optimize;
pub use options::{Level, Options};
pub use passes::{OptionKind, Pass, PassOption, passes};
pub use pipeline::{Pipeline, PipelineError};
pub use report::{Error, ImprovedLoop, Outcome, PassCost, Remark, Report, Step};
pub use target::{Architecture, Backend, Target};
