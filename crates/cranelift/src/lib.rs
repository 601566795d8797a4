//! Loop optimization for Cranelift in one call, and machine code for Loopwright's IR.
//!
//! ```
//! # use cranelift_codegen::ir::Function;
//! # fn compile(func: &mut Function) -> Result<(), loopwright_cranelift::Error> {
//! loopwright_cranelift::optimize(func, &Default::default())?;
//! # Ok(()) }
//! ```
//!
//! Invariants:
//! - The caller's function is replaced whole or not at all. Its stack slots, global values, signatures and
//!   other entities keep their numbers.
//! - The import promises nothing that CLIF does not: no flag that makes poison, and no object that is
//!   distinct from another. So guessing wrongly which values are addresses costs only optimizations.
//! - What the IR has no operation for stays an instruction of the input, named by a payload.
//! - A load that may be an interrupt poll stays in its loop, and what computes the condition of a Spectre guard
//!   or the address of a `can_move` load is not folded by a branch.
//! - One lowering turns the IR into CLIF, whether it came from CLIF or not.

mod error;
mod export;
#[cfg(feature = "reader")]
mod file;
mod import;
mod lower;
mod options;
mod polls;
#[cfg(any(feature = "jit", feature = "object"))]
mod program;
#[cfg(feature = "reader")]
mod runnable;

pub use error::Error;
#[cfg(feature = "reader")]
pub use file::{ClifFile, Imported};
pub use loopwright_transforms::{Level, Outcome, Pipeline, PipelineError, Remark, Report};
pub use options::Options;
#[cfg(feature = "jit")]
pub use program::Jit;
#[cfg(any(feature = "jit", feature = "object"))]
pub use program::Program;

use cranelift_codegen::ir::Function;
use loopwright_ir::Module;

/// Optimizes the loops of `func`, which Cranelift's verifier must accept. A function without a loop is left
/// as it is.
///
/// # Errors
/// If the result cannot be expressed in CLIF, or [`Options::verify`] finds a fault. `func` is then unchanged.
///
/// # Panics
/// Like Cranelift itself, it may panic on a function that the verifier rejects, unless [`Options::verify`]
/// is set.
pub fn optimize(func: &mut Function, options: &Options) -> Result<Report, Error> {
    if options.driver.verify_each {
        error::verify(func).map_err(|errors| Error::Invalid { message: errors.to_string(), offset: None })?;
    }
    let order = import::Order::new(func);
    if order.blocks().is_empty() || !(options.without_loops || order.has_cycle(func)) {
        return Ok(Report::default());
    }
    let mut module = Module::new(import::pointer_bits([&*func]));
    let origin =
        import::import(&mut module, func, &order, options, options.driver.remarks, &Default::default());
    let report = loopwright_transforms::optimize(&mut module, &options.pipeline, &options.driver)?;
    let optimized = export::export(&module.functions[0], func, &origin)?;
    if options.driver.verify_each {
        error::verify_output(&optimized)?;
    }
    *func = optimized;
    Ok(report)
}
