//! Keeps the run-time tests that the scheduler and the vectorizer have emitted, and takes their new loops away.
//!
//! ```text
//!   br is_wanted, test, original                  br is_wanted, test, original
//!   test: br is_legal, new loops, original   =>   test: br is_legal, original, original
//! ```
//! The function then does what it did before the pass. Where the first edge of the last test has been taken, all that
//! the pass has assumed must be true of the original loops.

use loopwright_cfg::DomTree;
use loopwright_ir::{BinOp, Block, Edge, Function, Inst, LoopRole, Op, Value};
use loopwright_loops::{Loop, LoopForest};

#[derive(Clone, Debug, PartialEq)]
pub struct RunTimeTest {
    /// Its branches, in their order.
    pub branches: Vec<Inst>,
    /// The edge that has led to the new loops.
    pub passed: Edge,
    /// The headers of the nests that those stood for, in their order.
    pub headers: Vec<Block>,
    /// Absent for a test of the scheduler.
    pub vectors: Option<Vectors>,
}

impl RunTimeTest {
    pub fn covers(&self, loops: &LoopForest<Block>, lp: Loop) -> bool {
        loops.ancestors(lp).any(|outer| self.headers.contains(&loops.header(outer)))
    }
}

/// What the vector loops behind a test did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Vectors {
    /// The most iterations that ran at once.
    pub lanes: i128,
    /// The most that they ran in all.
    pub count: Value,
    /// Whether they took the loop to end after just so many.
    pub is_all: bool,
}

/// Leads all tests of `func` to the original loops, which it knows by their roles, and returns them.
pub fn expose(func: &mut Function) -> Vec<RunTimeTest> {
    let dom = DomTree::new(&*func);
    let loops = LoopForest::new(&*func, &dom);
    let mut tests = Vec::<RunTimeTest>::new();
    for &header in dom.reverse_postorder() {
        let (Some(lp), role) = (loops.loop_with_header(header), func.loop_hints(header).role) else {
            continue;
        };
        let is_covered = |test: &RunTimeTest| {
            let original = func.target(func.outgoing(func.source(test.passed))[1]);
            test.vectors.is_none() && dom.dominates(original, header)
        };
        if let Some(test) = tests.iter_mut().find(|test| is_covered(test)) {
            let is_neighbour = loops.innermost(func.source(test.passed)) == loops.parent(lp);
            test.headers.extend(is_neighbour.then_some(header));
        } else if role.intersects(LoopRole::ORIGINAL | LoopRole::REMAINDER) {
            tests.extend(test_ahead_of(func, &dom, header));
        }
    }

    for test in &tests {
        let failing = func.outgoing(func.source(test.passed))[1];
        let (original, args) = (func.target(failing), func.edge_args(failing).to_vec());
        func.redirect(test.passed, original, &args);
        // Only the tests lead there now, and all with the same values.
        for (param, arg) in func.params(original).to_vec().into_iter().zip(args) {
            func.replace_uses(param, arg);
        }
        func.retain_params(original, |_, _| false);
    }
    let dom = DomTree::new(&*func);
    let new_code: Vec<Block> = func.blocks().filter(|&block| !dom.is_reachable(block)).collect();
    new_code.into_iter().for_each(|block| func.remove_block(block));
    tests.retain(|test| func.has_edge(test.passed));
    tests
}

/// The row of branches whose second edges lead to the loop of `header`.
fn test_ahead_of(func: &Function, dom: &DomTree<Block>, header: Block) -> Option<RunTimeTest> {
    let ends_in = |block: Block, op: Op| func.terminator(block).filter(|&last| func.op(last) == op);
    let mut original = dom.idom(header)?;
    while let &[edge] = func.incoming(original)
        && ends_in(func.source(edge), Op::Jump).is_some()
    {
        original = func.source(edge);
    }
    let branch_of = |block: Block| {
        ends_in(block, Op::Branch).filter(|_| func.target(func.outgoing(block)[1]) == original)
    };
    let passing = |branch: Inst| func.outgoing(func.block_of(branch))[0];
    let next = |&branch: &Inst| {
        Some(func.target(passing(branch)))
            .filter(|&block| func.incoming(block).len() == 1)
            .and_then(branch_of)
    };
    let branches: Vec<Inst> = std::iter::successors(branch_of(dom.idom(original)?), next).collect();
    let passed = passing(*branches.last()?);
    let mut vectors = None;
    if func.loop_hints(header).role.contains(LoopRole::REMAINDER) {
        // The widest loop begins by rounding the count down to whole vectors.
        let is_empty = func.args(ends_in(func.target(passed), Op::Branch)?)[0];
        let (Op::Binary(BinOp::And), &[count, mask]) = func.def_op(*func.def_op(is_empty)?.1.last()?)? else {
            return None;
        };
        let mut ways_in = func.incoming(original).iter().filter_map(|&edge| branch_of(func.source(edge)));
        let is_all = ways_in.any(|branch| !branches.contains(&branch));
        vectors = Some(Vectors { lanes: -func.as_int(mask)?.signed(), count, is_all });
    }
    Some(RunTimeTest { branches, passed, headers: vec![header], vectors })
}
