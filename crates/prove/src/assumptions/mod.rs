//! What the scheduler and the vectorizer assume of the loops behind a test, as statements to prove.
//!
//! The analyses are asked what the pass has asked them. The clauses that their answers need are thrown away, so the
//! answers must follow from the code that the pass has emitted.

mod schedules;
mod vectors;

use crate::Topic;
use crate::claims::{Claim, Invariant, Statement};
use crate::exposed::RunTimeTest;
use crate::sums::Sum;
use loopwright_ir::{Edge, Globals, Inst, Value};
use loopwright_loops::Loop;
use loopwright_memory::Aliases;
use loopwright_scev::Scev;

/// What holds of a nest once its test has passed, unless a part of it is poison.
#[derive(Clone, Debug, PartialEq)]
pub enum Assumed {
    /// Where the instruction is reached, the value has the low bits of the sum.
    Congruent(Inst, Value, Sum),
    /// Where the edge is taken, it has this truth that none of the sums is negative.
    Taken(Edge, Vec<Sum>, bool),
    /// Where none of the sums is negative, the accesses share no byte. The first is in the nest `root`.
    Apart { root: Loop, pair: [Inst; 2], wherever: Vec<Sum> },
}

#[derive(Default)]
struct Assumptions {
    invariants: Vec<(Loop, Invariant)>,
    others: Vec<Assumed>,
}

/// The claims about `test`, and about the loops behind it.
pub fn behind(test: &RunTimeTest, scev: &Scev<'_>, globals: &Globals) -> Vec<Claim> {
    let (func, _, loops) = scev.subject();
    let roots: Vec<Loop> = test.headers.iter().filter_map(|&header| loops.loop_with_header(header)).collect();
    let aliases = Aliases::new(func, globals);
    let (topic, Assumptions { invariants, others }) = match test.vectors {
        Some(vectors) => (Topic::Vectors, vectors::assumptions(scev, &aliases, roots[0], vectors)),
        None => (Topic::Schedule, schedules::assumptions(scev, &aliases, &roots, test)),
    };
    let conditional =
        |(lp, invariant)| Statement::Invariant(lp, Invariant::Behind(test.passed, Box::new(invariant)));
    let branches = test.branches.iter().filter(|&&branch| !func.is_constant(func.args(branch)[0]));
    invariants
        .into_iter()
        .map(conditional)
        .chain(branches.map(|&branch| Statement::Definite(branch)))
        .chain(others.into_iter().map(|assumed| Statement::Behind(test.passed, assumed)))
        .map(|statement| Claim { statement, topic: Some(topic) })
        .collect()
}

/// The instructions of these loops, each after those that can run before it in an iteration.
fn insts_of(scev: &Scev<'_>, roots: &[Loop]) -> Vec<Inst> {
    let (func, dom, loops) = scev.subject();
    let blocks = dom.reverse_postorder().iter().copied();
    let inside = blocks.filter(|&block| roots.iter().any(|&root| loops.contains(root, block)));
    inside.flat_map(|block| func.insts(block)).collect()
}
