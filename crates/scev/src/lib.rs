//! Scalar evolution: integers and pointers as functions of iteration numbers, their ranges, and trip counts.
//!
//! Invariants:
//! - An [`Expr`] is wrapping arithmetic on values and iteration numbers. It carries no flags, so it means the
//!   same wherever it is used, and equal handles are equal numbers.
//! - **A value is poison or equals its expression.** No-wrap flags are used only while a flagged value is
//!   read: `sext(add nsw a, b)` is `sext a + sext b`. So code for an expression may replace a value, but a
//!   value may stand for its expression only if it is [exact](Scev::is_exact).
//! - What is said of a recurrence holds in the iterations that really begin. It says nothing of those that a
//!   failing check or another exit cuts off.
//! - Counts are of back edges, since trips can be 2^N. Traps and calls that do not return are not exits.
//! - All work is lazy and cached. Recursion, expression size and proof effort have budgets; running out makes
//!   an answer vaguer, never wrong.

mod algebra;
mod assume;
mod bounds;
mod cache;
mod casts;
mod count;
mod counters;
mod display;
mod evaluate;
mod expr;
mod poison;
mod prove;
mod range;
mod values;

pub use algebra::Affine;
pub use assume::Assumption;
pub use count::{CountError, constant_count};
pub use evaluate::Environment;
pub use expr::{Expr, Kind, Sign};
pub use prove::Point;
pub use range::Range;

use loopwright_cfg::DomTree;
use loopwright_ir::{Block, Function, Globals};
use loopwright_loops::LoopForest;
use std::cell::RefCell;
use std::fmt;

/// The analysis of one function as it stands. Loops need no special form.
pub struct Scev<'a> {
    func: &'a Function,
    globals: &'a Globals,
    dom: &'a DomTree<Block>,
    loops: &'a LoopForest<Block>,
    arena: RefCell<expr::Arena>,
    cache: cache::Cache,
}

impl<'a> Scev<'a> {
    /// Takes constant time and allocates nothing.
    pub fn new(
        func: &'a Function,
        globals: &'a Globals,
        dom: &'a DomTree<Block>,
        loops: &'a LoopForest<Block>,
    ) -> Self {
        Self::resume(func, globals, dom, loops, Memo::default())
    }

    /// Goes on from [`into_memo`](Self::into_memo). Nothing that the other arguments name may have changed since.
    pub fn resume(
        func: &'a Function,
        globals: &'a Globals,
        dom: &'a DomTree<Block>,
        loops: &'a LoopForest<Block>,
        Memo { arena, cache }: Memo,
    ) -> Self {
        Self { func, globals, dom, loops, arena, cache }
    }

    /// Ends the borrows, and keeps what has been found out.
    pub fn into_memo(self) -> Memo {
        Memo { arena: self.arena, cache: self.cache }
    }

    /// The function that it describes, with its dominators and loops.
    pub fn subject(&self) -> (&'a Function, &'a DomTree<Block>, &'a LoopForest<Block>) {
        (self.func, self.dom, self.loops)
    }
}

/// What a [`Scev`] has found out, for a caller that may edit the function, and turns out not to.
#[derive(Default)]
pub struct Memo {
    arena: RefCell<expr::Arena>,
    cache: cache::Cache,
}

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memo").finish_non_exhaustive()
    }
}

impl fmt::Debug for Scev<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scev").field("function", &self.func.name()).finish_non_exhaustive()
    }
}
