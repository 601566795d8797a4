//! Unroll-and-jam: run several iterations of an outer loop in one pass over the inner one.
//!
//! ```text
//!   for i                    for i step 2
//!     fore(i)                  fore(i); fore(i + 1)
//!     for j: body(i, j)  =>    for j: body(i, j); body(i + 1, j)
//!     aft(i)                   aft(i); aft(i + 1)
//!                            the original, for the iterations that are left
//! ```
//! Within a group, the fore code of a later iteration overtakes the body and the aft code of an earlier one,
//! its body overtakes that aft code, and its early inner iterations overtake late ones. No dependence may
//! lie between such a pair. Each copy keeps its own accumulators, so no sum is reordered.

mod build;
mod profit;
mod sharing;

pub use build::apply;

use super::Reason;
use super::nest::{Nest, Place, chain, insts};
use super::values::{Slice, Thread, body_operands};
use crate::driver::{LoopView, Plan};
use loopwright_ir::{Disabled, Function, Inst, Op, Request};
use loopwright_loops::Loop;
use loopwright_memory::{Dependences, Distance};
use rustc_hash::FxHashMap;
use sharing::{Accesses, Sharing};

/// The factor of a jam that is asked for without one.
const DEFAULT_FACTOR: usize = 4;
/// The greatest factor that a hint can ask for.
const MAX_FACTOR: usize = 32;

/// The distances of the dependences between accesses of the inner loop, in both orders.
type Conflicts = FxHashMap<(Inst, Inst), [Distance; 2]>;

pub struct Jam {
    nest: Nest,
    factor: usize,
    flow: Flow,
    sharing: Sharing,
}

/// How the parameters of the outer loop get from one copy to the next.
struct Flow {
    /// The aft code that the next copy's fore code waits for, and which therefore runs early.
    early: Slice,
    /// The values that pass through both loops, and the operations that update them.
    reductions: Vec<Thread>,
    updates: Vec<Inst>,
}

impl Plan for Jam {
    fn summary(&self) -> String {
        format!("jammed by {}", self.factor)
    }

    fn growth(&self) -> usize {
        self.factor * self.nest.root().body.size + self.nest.test.cost()
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Jam, Reason> {
    let loops = chain(view, lp)?;
    if loops.len() > 2 {
        return Err(Reason::TooDeep);
    }
    let mut nest = Nest::new(view, &loops, Disabled::UNROLL_AND_JAM)?;
    let flow = Flow::of(view.func, &nest)?;
    let deps = Dependences::new(view.scev, &view.aliases, view.loops, lp);
    let (conflicts, legal) = check_memory(view, &mut nest, &deps)?;
    let trips = nest.constant_last(0).and_then(|last| usize::try_from(last + 1).ok());
    if trips == Some(1) {
        return Err(Reason::FewTrips);
    }
    let limit = legal.min(trips.unwrap_or(usize::MAX));
    let accesses = Accesses::new(view, &nest, &deps, conflicts);
    let requested = match view.func.loop_hints(nest.root().body.header()).unroll_and_jam {
        Request::Factor(factor @ 2..) => Some(factor as usize),
        Request::Full => trips.or(Some(DEFAULT_FACTOR)),
        Request::Enable => Some(DEFAULT_FACTOR),
        _ => view.force.then_some(DEFAULT_FACTOR),
    };
    let factor = match view.args.number("factor").map(|factor| factor as usize).or(requested) {
        Some(factor) => factor.min(limit),
        None => profit::choose_factor(view, &nest, &accesses, limit, trips)?,
    };
    let sharing = accesses.share(factor).planned(view, &mut nest, &accesses)?;
    nest.test.require_at_least(nest.root().last, factor as u128 - 1);
    Ok(Jam { nest, factor, flow, sharing })
}

impl Flow {
    fn of(func: &Function, nest: &Nest) -> Result<Self, Reason> {
        let (outer, inner) = (nest.root(), nest.innermost());
        let threads =
            inner.params.iter().filter(|param| param.step.is_none()).map(|param| Thread::of(nest, param));
        let reductions: Vec<Thread> = threads.filter(|thread| thread.depth == 0).collect();
        let updates = reductions.iter().map(|thread| thread.reduction(func, nest));
        let updates = updates.collect::<Option<Vec<_>>>().ok_or(Reason::Recurrence)?.concat();

        let is_reduced = |value| reductions.iter().any(|thread| thread.params.contains(&value));
        let starts = inner.params.iter().filter(|param| !is_reduced(param.value)).map(|param| param.first);
        let fore: Vec<Inst> = insts(&outer.fore).collect();
        let mut needs: Vec<_> = body_operands(func, nest).into_iter().chain(starts).collect();
        let mut awaited = Vec::new();
        let early = loop {
            let inputs = Slice::with(func, nest, &fore, &needs).inputs;
            let params = outer.params.iter().filter(|param| inputs.contains(&param.value));
            let nexts: Vec<_> = params.map(|param| param.next).collect();
            if nexts == awaited {
                break Slice::of(func, nest, awaited);
            }
            needs.extend(&nexts);
            awaited = nexts;
        };
        let is_aft_load =
            |&inst: &Inst| nest.place(inst) == Some(Place::Aft(0)) && matches!(func.op(inst), Op::Load(_));
        let aft = Slice::with(func, nest, &insts(&outer.aft).collect::<Vec<_>>(), &[]);
        let others = outer.params.iter().filter(|param| param.step.is_none() && !is_reduced(param.value));
        let carried = Slice::of(func, nest, others.map(|param| param.next));
        let exit = Slice::of(func, nest, func.edge_args(outer.body.exits[0]).iter().copied());
        let shows_partial_result = |thread: &Thread| {
            [&aft, &carried].iter().any(|slice| slice.inputs.contains(&thread.next))
                || [&aft, &carried, &exit].iter().any(|slice| slice.inputs.contains(&thread.params[1]))
                || reductions.iter().filter(|other| other.params[1] == thread.params[1]).count() > 1
        };
        let waits_for_inner_loop = early.inputs.iter().any(|&input| !inner.body.is_invariant(func, input));
        if waits_for_inner_loop
            || early.insts.iter().any(is_aft_load)
            || reductions.iter().any(shows_partial_result)
        {
            return Err(Reason::Recurrence);
        }
        Ok(Self { early, reductions, updates })
    }
}

/// The conflicts within the inner loop, and the greatest legal factor.
fn check_memory(
    view: &LoopView<'_>,
    nest: &mut Nest,
    deps: &Dependences<'_>,
) -> Result<(Conflicts, usize), Reason> {
    let mut accesses = nest.accesses(deps.references());
    accesses.sort_by_key(|&(_, place)| (matches!(place, Place::Aft(_)), place == Place::Body));
    let (mut conflicts, mut legal) = (Conflicts::default(), MAX_FACTOR);
    for (at, &(a, a_place)) in accesses.iter().enumerate() {
        for &(b, b_place) in accesses[at..].iter().filter(|(b, _)| a.is_store() || b.is_store()) {
            if a_place == b_place && a_place != Place::Body {
                continue;
            }
            let dependence = deps.between(a, b);
            nest.test.assume(view, dependence.assumptions())?;
            let overtakes = |gap: i128| match dependence.distances() {
                Some(&[outer, inner]) => {
                    (outer.allows(gap) && inner.may_be_backward())
                        || (outer.allows(-gap) && inner.may_be_forward())
                }
                distances => distances.is_some_and(|distances| distances[0].allows(-gap)),
            };
            legal = (1..legal).find(|&gap| overtakes(gap as i128)).unwrap_or(legal);
            if legal == 1 {
                return Err(Reason::Dependence);
            }
            if let Some(&[outer, inner]) = dependence.distances() {
                conflicts.insert((a.inst(), b.inst()), [outer, inner]);
                conflicts.insert((b.inst(), a.inst()), [outer.reversed(), inner.reversed()]);
            }
        }
    }
    Ok((conflicts, legal))
}
