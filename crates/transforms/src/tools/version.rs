//! The loop versioner: a test ahead of a loop chooses what runs.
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
//!
//! # One test and one cold original
//!
//! The first pass that needs an assumption makes the copy, as a [`Fallback`]. Later passes add a branch to the
//! same copy:
//!
//! ```text
//!   br (n <= len) and open, else cold        from rce
//!   br a and b are apart,   else cold        from schedule
//!   the fast version
//! ```
//! This needs two things. Nothing observable may happen between the branches, which [`Fallback::find`] checks.
//! And the passes in between must not have simplified the cold copy by the knowledge that `n > len`. So the
//! first branch also tests `open`, a widenable condition: it may be false at any time, and hence its failing
//! edge shows nothing. [`close_tests`] removes it when the passes are done.

use super::body::LoopBody;
use super::clone::{Copies, clone_blocks};
use super::prune::remove_unreachable;
use crate::driver::LoopView;
use loopwright_ir::{
    BinOp, Block, Condition, Disabled, Edge, Flags, Function, Inst, LoopRole, Op, Type, Use, Value,
};
use loopwright_loops::Loop;

/// The weights of the passing and the failing edge of a test that is expected to pass.
const EXPECTED: [u32; 2] = [2000, 1];
/// Tells our widenable conditions from those of the input, which must stay.
const OPEN: Flags = Flags::COLD;
/// The most blocks between a nest and its test.
const MAX_DISTANCE: usize = 32;

/// The two versions of a loop. They share their exit blocks until the driver restores the form.
pub struct Versions {
    /// The loop that runs if the condition is false.
    pub copy: LoopBody,
    pub copies: Copies,
    /// The edges of the test, toward the original and toward the copy.
    pub arms: [Edge; 2],
}

/// One of the two edges of a test.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arm {
    Passing,
    Failing,
}

/// Puts `body` on one `arm` of a branch on `condition`. The other arm leads to `other`, or else to a new, empty
/// block. Returns the passing edge and the failing one.
///
/// The condition is available at the end of the preheader and is neither poison nor undef. `body` stays valid,
/// with a new preheader.
pub fn fork(
    func: &mut Function,
    body: &LoopBody,
    condition: Value,
    arm: Arm,
    other: Option<(Block, &[Value])>,
) -> [Edge; 2] {
    let test = body.preheader(func);
    let own = (func.split_block(func.terminator(test).expect("a preheader ends in a jump")), &[][..]);
    let other = other.unwrap_or_else(|| (func.add_block(), &[]));
    let (passing, failing) = if arm == Arm::Passing { (own, other) } else { (other, own) };
    func.at_end(test).branch(condition, passing, failing)
}

/// Makes `body` run only if `condition` holds, as it is expected to, and goes to `other` otherwise.
pub fn divert(func: &mut Function, body: &LoopBody, condition: Value, other: (Block, &[Value])) {
    let arms = fork(func, body, condition, Arm::Passing, Some(other));
    expect_first(func, arms);
}

fn expect_first(func: &mut Function, arms: [Edge; 2]) {
    arms.into_iter().zip(EXPECTED).for_each(|(arm, weight)| func.set_weight(arm, Some(weight)));
}

/// Makes `body` run only if `condition` holds, and a new copy of it otherwise.
pub fn version(func: &mut Function, body: &LoopBody, condition: Value) -> Versions {
    let copies = clone_blocks(func, &body.blocks);
    let notes = func.notes(func.terminator(body.preheader(func)).expect("a preheader ends in a jump"));
    let arms = fork(func, body, condition, Arm::Passing, None);
    let (preheader, args) = (func.target(arms[1]), func.edge_args(body.entry).to_vec());
    let entry = func.at_end(preheader).located(notes).jump(copies.block(body.header()), &args);
    Versions { copy: body.copied(&copies, entry), copies, arms }
}

/// What runs in place of a nest if one of its assumptions is false: a cold copy, which no pass grows again.
#[derive(Clone, Copy, Debug)]
pub enum Fallback {
    /// There is no copy yet. Its test `stays_open` if a later pass may add to it.
    Missing { stays_open: bool },
    /// This failing edge of an earlier test leads to the copy.
    Behind(Edge),
}

impl Fallback {
    /// The fallback that an earlier pass has left for `lp`, if it can still be used.
    pub fn find(view: &LoopView<'_>, lp: Loop, body: &LoopBody) -> Self {
        let LoopView { func, loops, .. } = *view;
        // Inside another loop, a widenable condition would keep unswitching from taking the test further out.
        let stays_open = loops.parent(lp).is_none() && loops.height(lp) > 0;
        // To poll once more does no harm.
        let is_observable = |inst| func.effects(inst).has_side_effects() && !is_quiet_poll(func, inst);
        let mut block = body.preheader(func);
        for _ in 0..MAX_DISTANCE {
            let &[entry] = func.incoming(block) else { break };
            if func.insts(block).any(is_observable) {
                break;
            }
            block = func.source(entry);
            if let Some(failing) = open_test(func, block).filter(|&failing| failing != entry) {
                return Self::Behind(failing);
            }
        }
        Self::Missing { stays_open }
    }

    /// Whether the cold copy is there already, so that an assumption costs only its test.
    pub fn exists(self) -> bool {
        matches!(self, Self::Behind(_))
    }

    /// Makes `body` run only if `condition` holds. The first call copies `body`, unless the fallback
    /// [`exists`](Self::exists), so it must come before any edit that relies on the condition.
    pub fn require(&mut self, func: &mut Function, body: &LoopBody, condition: Value) {
        match *self {
            _ if func.as_int(condition) == Some(true.into()) => {}
            Self::Behind(failing) => {
                let (target, args) = (func.target(failing), func.edge_args(failing).to_vec());
                divert(func, body, condition, (target, &args));
            }
            Self::Missing { stays_open } => *self = Self::create(func, body, condition, stays_open),
        }
    }

    /// Copies `body` to run if `condition` is false. With `stays_open` that is worth doing even for a condition
    /// that is true, as later ones can be added.
    pub fn create(func: &mut Function, body: &LoopBody, mut condition: Value, stays_open: bool) -> Self {
        if stays_open {
            let mut builder = func.at_end(body.preheader(func));
            let open = builder.value(Op::WidenableCondition, OPEN, &[], Type::I1);
            condition = builder.binary(BinOp::And, condition, open);
        }
        let Versions { copy, arms, .. } = version(func, body, condition);
        expect_first(func, arms);
        func.set_cold(copy.preheader(func), true);
        mark_slow(func, &copy.blocks);
        copy.add_role(func, LoopRole::ORIGINAL);
        body.add_role(func, LoopRole::FAST);
        Self::Behind(arms[1])
    }
}

/// Marks these blocks cold, and the loops among them as not to be grown.
fn mark_slow(func: &mut Function, blocks: &[Block]) {
    for &block in blocks {
        func.set_cold(block, true);
        // The driver clears the hints of blocks that are no headers.
        if func.incoming(block).len() > 1 {
            func.loop_hints_mut(block).disabled |= Disabled::GROWTH | Disabled::UNROLL;
        }
    }
}

/// Whether `inst` is a poll that cannot trap.
pub fn is_quiet_poll(func: &Function, inst: Inst) -> bool {
    matches!(func.op(inst), Op::Load(_)) && func.flags(inst) & (Flags::POLL | Flags::TRAPS) == Flags::POLL
}

fn is_opening(func: &Function, inst: Inst) -> bool {
    func.op(inst) == Op::WidenableCondition && func.flags(inst).contains(OPEN)
}

/// The failing edge of the branch that ends `block`, if that is a test which is still open.
fn open_test(func: &Function, block: Block) -> Option<Edge> {
    let branch = func.terminator(block).filter(|&inst| func.op(inst) == Op::Branch)?;
    let is_open = |part: Condition| {
        func.def_inst(part.value).is_some_and(|inst| is_opening(func, inst) && func.block_of(inst) == block)
            && is_private(func, part, branch)
    };
    Condition { value: func.args(branch)[0], truth: true }
        .conjuncts(func)
        .any(is_open)
        .then(|| func.outgoing(block)[1])
}

/// Whether `part` of the condition of `site` is a widenable condition whose outcome only `site` gets to see.
pub fn is_private(func: &Function, part: Condition, site: Inst) -> bool {
    let user = |value: Value| match func.single_use(value)? {
        Use::Operand(inst, _) => Some(inst),
        Use::Argument(..) => None,
    };
    part.is_widenable(func)
        && std::iter::successors(user(part.value), |&inst| user(func.results(inst).next()?))
            .any(|inst| inst == site)
}

/// Takes the widenable conditions out of the tests that were left open.
pub fn close_tests(func: &mut Function) {
    let openings: Vec<Inst> =
        func.blocks().flat_map(|block| func.insts(block)).filter(|&inst| is_opening(func, inst)).collect();
    let mut has_dead_copy = false;
    for opening in openings {
        let open = func.result(opening);
        let user = func.users(open).next().map(|user| (user, func.op(user), func.args(user)));
        match user {
            Some((and, Op::Binary(BinOp::And), &[a, b])) => {
                func.replace_inst(and, if a == open { b } else { a });
            }
            // The rest of the test has turned out to be true.
            Some((branch, Op::Branch, _)) => {
                func.keep_only_edge(func.outgoing(func.block_of(branch))[0]);
                has_dead_copy = true;
            }
            _ => {}
        }
        let yes = func.int_constant(true);
        func.replace_inst(opening, yes);
    }
    if has_dead_copy {
        remove_unreachable(func);
    }
}
