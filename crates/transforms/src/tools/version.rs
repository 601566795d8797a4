//! The loop versioner: one test chooses between a loop and its copy.
//!
//! ```text
//!      pre                  pre: br condition
//!       |                    /            \
//!     loop        =>    preheader      preheader'
//!       |                   |              |
//!     exit(x)             loop           loop'
//!                            \            /
//!                                exit(x)
//! ```
//! Values leave a closed loop only as exit arguments, so the code after it needs no repair.

use super::body::LoopBody;
use super::clone::{Copies, clone_blocks};
use loopwright_ir::{Block, Disabled, Edge, Function, Value};

/// The two versions of a loop. They share their exit blocks until the driver restores the form.
pub struct Versions {
    /// The loop that runs if the condition is false.
    pub copy: LoopBody,
    pub copies: Copies,
    /// The edges of the test, toward the original and toward the copy.
    pub arms: [Edge; 2],
}

/// Makes `body` run only if `condition` holds, and a copy of it otherwise. The condition is available at the
/// end of the preheader and is neither poison nor undef. `body` stays valid, with a new preheader.
pub fn version(func: &mut Function, body: &LoopBody, condition: Value) -> Versions {
    let copies = clone_blocks(func, &body.blocks);
    let test = body.preheader(func);
    let jump = func.terminator(test).expect("a preheader ends in a jump");
    let notes = func.notes(jump);
    let (preheader, copy_preheader) = (func.split_block(jump), func.add_block());
    let args = func.edge_args(body.entry).to_vec();
    let entry = func.at_end(copy_preheader).located(notes).jump(copies.block(body.header()), &args);
    let arms = func.at_end(test).branch(condition, (preheader, &[]), (copy_preheader, &[]));
    Versions { copy: body.copied(&copies, entry), copies, arms }
}

/// Versions a loop on a condition that is expected to hold. The copy is cold, and no pass grows it again.
pub fn version_with_fallback(func: &mut Function, body: &LoopBody, condition: Value) -> Versions {
    let versions = version(func, body, condition);
    func.set_weight(versions.arms[0], Some(2000));
    func.set_weight(versions.arms[1], Some(1));
    func.set_cold(versions.copy.preheader(func), true);
    mark_slow(func, &versions.copy.blocks);
    versions
}

/// Marks these blocks cold, and the loops among them as not to be grown.
pub fn mark_slow(func: &mut Function, blocks: &[Block]) {
    for &block in blocks {
        func.set_cold(block, true);
        // The driver clears the hints of blocks that are no headers.
        if func.incoming(block).len() > 1 {
            func.loop_hints_mut(block).disabled |= Disabled::GROWTH | Disabled::UNROLL;
        }
    }
}
