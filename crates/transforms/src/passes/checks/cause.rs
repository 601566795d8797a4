//! Why a check stays in its loop. This runs only when remarks are wanted.
//!
//! The prover says only that it cannot decide a condition. So the condition's operands are followed back, through
//! the arithmetic that the prover understands, to the values that it does not:
//!
//! ```text
//!   check at[i] + 1 < len        at[i] is loaded from another place each time: the index is loaded
//!   check i < v.len;  f(v)       v.len is loaded from one place, which the call may write
//! ```

use super::site::{Role, Site};
use super::test::TestBuilder;
use crate::driver::{LoopView, advice};
use crate::tools::blame;
use crate::{Miss, Remark};
use loopwright_ir::{BinOp, Block, Condition, Edge, Inst, IntPred, Op, Value, ValueDef};
use loopwright_loops::Loop;
use loopwright_memory::{Location, LoopMemory};
use loopwright_scev::Kind;
use rustc_hash::FxHashSet;

/// The passes whose refusals are about checks, which a later pass or round may still remove.
pub const REMOVERS: [&str; 2] = ["predicate", "rce"];
/// Each search may cost the size of the loop, so no more of its checks are examined.
pub const MAX_CHECKS: usize = 32;
/// The most values that are looked at for one condition.
const MAX_VALUES: usize = 200;

/// The most telling cause comes first. Each completes "the check stays, because".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Cause {
    #[error("its index is loaded from memory")]
    LoadedIndex(Inst),
    #[error("its limit is loaded from another place in each iteration")]
    LoadedLimit(Inst),
    #[error("it tests a value that is loaded in each iteration")]
    LoadedData(Inst),
    #[error("it tests the result of a call")]
    CallResult(Inst),
    #[error("it tests a value in memory that the loop itself changes")]
    Changed(Inst, Inst),
    #[error("it reloads a value that a call may change")]
    ReloadedAfterCall(Inst, Inst),
    #[error("it needs a load that may trap, which therefore cannot run ahead of the loop")]
    TrappingLoad(Inst),
    #[error("it reloads a value that a store may overwrite")]
    ReloadedAfterStore(Inst, Inst),
    #[error("it needs a load that is not safe to run ahead of the loop")]
    UnsafeLoad(Inst),
    #[error("it tests a value that is clamped or chosen in each iteration")]
    Chosen,
    #[error("it tests a value that does not change by a fixed step")]
    Irregular,
    #[error("it tests a value that is not linear in the loop's counter")]
    NotLinear,
    #[error("nothing tells ahead of the loop how far its counter goes")]
    NoLimit,
    #[error("no test ahead of the loop could show that it passes")]
    Undecidable,
}

impl Cause {
    pub fn advice(self) -> Option<&'static str> {
        Some(match self {
            Self::LoadedIndex(_) => {
                "put the index in range by construction: mask it, or give it a type that the table's size covers"
            }
            Self::LoadedLimit(_) => {
                "keep all rows in one flat array, or make the loop along a row the inner one"
            }
            Self::CallResult(_) => "let the callee be inlined, or call it before the loop",
            Self::Changed(..) | Self::ReloadedAfterStore(..) => {
                "keep the value in a local variable while the loop runs; for a length, take a slice before the loop"
            }
            Self::ReloadedAfterCall(..) => advice::RELOAD,
            Self::UnsafeLoad(_) | Self::TrappingLoad(_) => {
                "read the value into a local variable before the loop"
            }
            Self::Irregular => "index by the counter of a range, or use an iterator",
            Self::NotLinear => {
                "index by the loop's counter, or put the index in range by construction, as with a mask"
            }
            Self::Chosen => {
                "clamp on both sides to bounds that the loop does not change, or give the borders loops of their own"
            }
            Self::NoLimit => advice::COUNT,
            Self::LoadedData(_) | Self::Undecidable => return None,
        })
    }

    /// The check, and then what keeps it in `lp`.
    pub fn culprits(self, view: &LoopView<'_>, lp: Loop, check: Inst) -> Vec<Inst> {
        let witnesses = match self {
            Self::LoadedIndex(inst)
            | Self::LoadedLimit(inst)
            | Self::LoadedData(inst)
            | Self::CallResult(inst)
            | Self::TrappingLoad(inst)
            | Self::UnsafeLoad(inst) => vec![inst],
            Self::Changed(load, writer)
            | Self::ReloadedAfterCall(load, writer)
            | Self::ReloadedAfterStore(load, writer) => vec![writer, load],
            Self::NoLimit => blame::exits(view, lp, |exit| !view.func.is_unlikely(exit)),
            Self::Irregular | Self::Chosen | Self::NotLinear | Self::Undecidable => Vec::new(),
        };
        [check].into_iter().chain(witnesses).collect()
    }
}

/// The checks in these blocks of `lp`. A loop's only way out is none, though it may lead to the program's end.
pub fn checks(view: &LoopView<'_>, lp: Loop, blocks: &[Block]) -> Vec<Site> {
    let sites: Vec<Site> = Site::all(view, blocks).collect();
    let is_real = |site: &Site| site.parts.iter().any(|part| !part.is_widenable(view.func));
    let is_check = |site: &Site| {
        matches!(site.role, Role::Check | Role::Guard)
            && is_real(site)
            && !is_in_handler(view, lp, site.block)
    };
    let may_end_by_check = sites.iter().any(is_check) && !sites.iter().any(|site| site.role == Role::Exit);
    let limit =
        may_end_by_check.then(|| TestBuilder::new(view, lp, false).prover.limiting_exit(lp)).flatten();
    sites.into_iter().filter(|site| is_check(site) && Some(site.inst) != limit).collect()
}

/// Whether `block` comes soon after the start of a handler of exceptions, whose tests choose a `catch`.
fn is_in_handler(view: &LoopView<'_>, lp: Loop, block: Block) -> bool {
    const NEAR: usize = 8;
    let func = view.func;
    let unwinds = |&edge: &Edge| {
        let source = func.source(edge);
        func.terminator(source).is_some_and(|inst| matches!(func.op(inst), Op::Invoke(..)))
            && func.outgoing(source)[0] != edge
    };
    let dominators = std::iter::successors(Some(block), |&inner| view.dom.idom(inner)).take(NEAR);
    dominators
        .take_while(|&above| view.loops.contains(lp, above))
        .any(|above| func.incoming(above).iter().all(unwinds))
}

/// What keeps a test ahead of `lp` from deciding the check, if anything does.
pub fn find(view: &LoopView<'_>, lp: Loop, site: &Site) -> Option<Cause> {
    let mut search = Search { view, lp, test: TestBuilder::new(view, lp, true) };
    let mut parts = site.parts.iter().filter(|part| !part.is_widenable(view.func));
    let Some(&part) = parts.find(|&&part| !search.test.ensure_with_clamps(part, site.block)) else {
        return search.test.finish(&[]).is_none().then_some(Cause::Undecidable);
    };
    Some(search.cause(part).unwrap_or_else(|| {
        let own = view.loops.innermost(site.block).unwrap_or(lp);
        if search.test.prover.limiting_exit(own).is_none() { Cause::NoLimit } else { Cause::Undecidable }
    }))
}

/// Why a check is still there that a test ahead of its loop could decide, by the remarks on that loop.
pub fn last_refusal(history: &[Remark]) -> (String, Option<&'static str>) {
    match history.iter().rfind(|remark| remark.pass == "rce" && remark.miss != Some(Miss::Inapplicable)) {
        Some(remark) if remark.miss.is_some() && remark.culprits.is_empty() => {
            (remark.reason.clone(), remark.advice)
        }
        _ if history.iter().any(|remark| remark.pass == "rce") => {
            ("it could be decided only after later passes had simplified the loop".to_owned(), None)
        }
        _ => ("the pass `rce` did not run".to_owned(), None),
    }
}

/// What a value is to the comparison that a check makes.
#[derive(Clone, Copy)]
enum Side {
    Index,
    Limit,
    Data,
}

struct Search<'a> {
    view: &'a LoopView<'a>,
    lp: Loop,
    test: TestBuilder<'a>,
}

impl Search<'_> {
    fn cause(&mut self, condition: Condition) -> Option<Cause> {
        use IntPred::*;
        let mut pending = match condition.comparison(self.view.func) {
            Some((Ult | Ule | Slt | Sle, a, b) | (Ugt | Uge | Sgt | Sge, b, a)) => {
                // In `0 <= i`, the index is the greater.
                vec![
                    (a, Side::Index),
                    (b, if self.view.func.is_constant(a) { Side::Index } else { Side::Limit }),
                ]
            }
            _ => vec![(condition.value, Side::Data)],
        };
        let (mut seen, mut causes) = (FxHashSet::default(), Vec::new());
        while let Some((value, side)) = pending.pop().filter(|_| seen.len() < MAX_VALUES) {
            if seen.insert(value) && !self.is_known_ahead(value) {
                causes.extend(self.judge(value, side, |operand| pending.push((operand, side))));
            }
        }
        causes.into_iter().min()
    }

    fn is_known_ahead(&mut self, value: Value) -> bool {
        let first = self.test.hoister().invariant(value);
        first.is_some_and(|first| self.test.prover.hoist(first.hoists))
    }

    /// What is wrong with `value` itself. The operands that may be to blame as well go to `follow`.
    fn judge(&mut self, value: Value, side: Side, mut follow: impl FnMut(Value)) -> Option<Cause> {
        let LoopView { func, loops, scev, .. } = *self.view;
        let inst = match func.def(value) {
            ValueDef::Result(inst, _) => inst,
            ValueDef::Param(block, index) => {
                let passed = func.incoming(block).iter().map(|&edge| func.edge_args(edge)[index]);
                let Some(own) = loops.loop_with_header(block) else {
                    passed.for_each(follow);
                    return (func.incoming(block).len() > 1).then_some(Cause::Chosen);
                };
                let is_counter = |part| matches!(scev.kind(part), Kind::Recurrence { lp, .. } if lp == own);
                if !scev.expr(value).is_some_and(|expr| scev.any_part(expr, is_counter)) {
                    return Some(Cause::Irregular);
                }
                passed.for_each(follow);
                return None;
            }
            _ => return None,
        };
        let (op, args) = (func.op(inst), func.args(inst));
        match op {
            Op::Load(_) => return self.judge_load(inst, side, follow),
            _ if op.is_call() => return Some(Cause::CallResult(inst)),
            _ => args.iter().copied().for_each(&mut follow),
        }
        let mut varies = |arg: Value| self.test.hoister().invariant(arg).is_none();
        match op {
            Op::Binary(BinOp::Mul) => args.iter().all(|&arg| varies(arg)).then_some(Cause::NotLinear),
            Op::Binary(BinOp::Shl) => varies(args[1]).then_some(Cause::NotLinear),
            Op::Binary(BinOp::Add | BinOp::Sub) => None,
            Op::Overflow(_) | Op::ICmp(_) | Op::Cast(_) | Op::PtrAdd | Op::Freeze => None,
            Op::Select | Op::Binary(BinOp::SMin | BinOp::SMax | BinOp::UMin | BinOp::UMax) => {
                Some(Cause::Chosen)
            }
            _ => args.iter().any(|&arg| varies(arg)).then_some(Cause::NotLinear),
        }
    }

    fn judge_load(&mut self, load: Inst, side: Side, mut follow: impl FnMut(Value)) -> Option<Cause> {
        let LoopView { func, loops, scev, .. } = *self.view;
        let address = func.args(load)[0];
        if !self.is_known_ahead(address) {
            if self.moves(address) {
                return Some(match side {
                    Side::Index => Cause::LoadedIndex(load),
                    Side::Limit => Cause::LoadedLimit(load),
                    Side::Data => Cause::LoadedData(load),
                });
            }
            // The address is itself reloaded, as for `self.rows[0].len`.
            follow(address);
            return None;
        }
        let memory = LoopMemory::new(&self.view.aliases, loops, self.lp).with_ranges(scev);
        let writers = Location::of(func, load).into_iter().flat_map(|location| memory.writers_of(location));
        let blame = |writer: Inst| match func.op(writer) {
            Op::Store(_) if memory.aliases().distance(func.args(writer)[0], address).is_some() => {
                Cause::Changed(load, writer)
            }
            op if op.is_call() => Cause::ReloadedAfterCall(load, writer),
            _ => Cause::ReloadedAfterStore(load, writer),
        };
        let may_trap = func.effects(load).may_leave().then_some(Cause::TrappingLoad(load));
        match writers.take(MAX_VALUES).map(blame).chain(may_trap).min() {
            // A test for overlap would deal with the store, if only the load could run ahead.
            Some(Cause::ReloadedAfterStore(..)) if self.test.hoister().position(load).is_none() => {
                Some(Cause::UnsafeLoad(load))
            }
            cause => cause.or(Some(Cause::UnsafeLoad(load))),
        }
    }

    /// Whether `address` would differ between iterations even if memory did not change.
    fn moves(&self, address: Value) -> bool {
        let (func, mut pending, mut seen) = (self.view.func, vec![address], FxHashSet::default());
        while let Some(value) = pending.pop().filter(|_| seen.len() < MAX_VALUES) {
            if seen.insert(value) && !self.view.is_invariant(self.lp, value) {
                match func.def_inst(value) {
                    Some(inst) if !func.op(inst).is_call() => pending.extend(func.args(inst)),
                    _ => return true,
                }
            }
        }
        false
    }
}
