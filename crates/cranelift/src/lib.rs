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
//! - A load that may be an interrupt poll is repeated after a bounded amount of work, and what computes the condition of a Spectre guard
//!   or the address of a `can_move` load is not folded by a branch.
//! - One lowering turns the IR into CLIF, whether it came from CLIF or not.

mod error;
mod export;
#[cfg(feature = "reader")]
mod file;
mod guards;
mod import;
mod lower;
mod memory;
mod options;
mod polls;
#[cfg(any(feature = "jit", feature = "object"))]
#[cfg_attr(
    not(feature = "object"),
    allow(dead_code, reason = "only an object file has sections and aliases")
)]
mod program;
mod regions;
#[cfg(feature = "reader")]
mod runnable;
mod scratch;

pub use error::Error;
#[cfg(feature = "reader")]
pub use file::{ClifFile, Imported};
pub use loopwright_transforms::{Level, Outcome, Pipeline, PipelineError, Remark, Report};
pub use memory::LinearMemory;
pub use options::Options;
#[cfg(feature = "jit")]
pub use program::Jit;
#[cfg(any(feature = "jit", feature = "object"))]
pub use program::Program;
pub use scratch::Scratch;

use cranelift_codegen::ir::{Function, SourceLoc};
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
    optimize_with(func, options, &mut Scratch::default())
}

/// Like [`optimize`], with the same result, but builds the new function in memory that earlier calls have left in
/// `scratch`.
///
/// # Errors
/// As for [`optimize`].
pub fn optimize_with(func: &mut Function, options: &Options, scratch: &mut Scratch) -> Result<Report, Error> {
    if options.driver.verify_each {
        error::verify(func).map_err(|errors| Error::Invalid { message: errors.to_string(), offset: None })?;
    }
    let order = import::Order::new(func);
    if order.blocks().is_empty() || !(options.without_loops || order.has_cycle(func)) {
        return Ok(Report::default());
    }
    let size = || order.blocks().iter().map(|&block| func.layout.block_insts(block).count()).sum::<usize>();
    let is_over_budget = options.budget.is_some_and(|budget| size() > budget);
    if !is_over_budget && (options.memories.is_empty() || options.without_loops) {
        return optimize_whole(func, &order, options, scratch);
    }
    let (optimized, report) = regions::optimize(func, &order, options, scratch)?;
    if let Some(optimized) = optimized {
        if options.driver.verify_each {
            error::verify_output(&optimized)?;
        }
        scratch.recycle(std::mem::replace(func, optimized));
    }
    Ok(report)
}

fn optimize_whole(
    func: &mut Function,
    order: &import::Order,
    options: &Options,
    scratch: &mut Scratch,
) -> Result<Report, Error> {
    let mut module = Module::new(import::pointer_bits([&*func]));
    let origin =
        import::import(&mut module, func, order, options, options.driver.remarks, &Default::default());
    let report = loopwright_transforms::optimize(&mut module, &options.pipeline, &options.driver)?;
    if !is_improved(&report, options.driver.decisive_pass) {
        return Ok(report);
    }
    if !origin.guarded.is_empty() {
        guards::restore(&mut module.functions[0], &origin.guarded);
    }
    let optimized = export::export(&module.functions[0], func, &origin, scratch)?;
    if options.driver.verify_each {
        error::verify_output(&optimized)?;
    }
    scratch.recycle(std::mem::replace(func, optimized));
    Ok(report)
}

/// Whether the pass of this name has improved a loop, if there is one.
fn is_improved(report: &Report, pass: Option<&str>) -> bool {
    pass.is_none_or(|pass| report.improved.iter().any(|improved| improved.passes.contains(&pass)))
}

/// The source location of the loop that a remark of [`optimize`] is about, if its instructions have one.
pub fn source_loc(remark: &Remark) -> Option<SourceLoc> {
    remark.location.map(|bits| SourceLoc::new(bits.as_u32()))
}
