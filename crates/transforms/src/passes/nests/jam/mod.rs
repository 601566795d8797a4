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
use super::dependences::NestDependences;
use super::nest::{Nest, Place, chain, insts};
use super::values::{CarriedScalar, Slice, body_operands};
use crate::driver::{LoopView, Plan};
use loopwright_ir::{Disabled, Function, Inst, Op, Request, Value};
use loopwright_loops::Loop;
use loopwright_memory::{Distance, Reference};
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
    reductions: Vec<CarriedScalar>,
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
    let deps = NestDependences::new(view, lp);
    let (conflicts, legal) = check_memory(&nest, &deps)?;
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
    let sharing = accesses.share(factor).planned(view, &mut nest)?;
    let is_shared =
        |reference: &&Reference| accesses.list.iter().any(|access| access.inst == reference.inst());
    deps.references().iter().filter(is_shared).for_each(|reference| deps.rely_on_address(reference));
    deps.finish(&mut nest.test)?;
    nest.test.require_at_least(nest.root().last, factor as u128 - 1);
    Ok(Jam { nest, factor, flow, sharing })
}

impl Flow {
    fn of(func: &Function, nest: &Nest) -> Result<Self, Reason> {
        // A scalar that passes through both loops is updated by the copies in turn, so it must be a reduction.
        let carried = nest.innermost().params.iter().filter(|param| param.step.is_none());
        let scalars = carried.map(|param| CarriedScalar::of(nest, param));
        let reductions: Vec<CarriedScalar> = scalars.filter(|scalar| scalar.depth == 0).collect();
        let updates = reductions.iter().map(|scalar| scalar.reduction(func, nest));
        let updates = updates.collect::<Option<Vec<_>>>().ok_or(Reason::Recurrence)?.concat();

        let mut flow = Self { early: Slice::default(), reductions, updates };
        flow.early = flow.awaited_aft_code(func, nest);
        let is_legal = flow.can_run_early(func, nest) && !flow.shows_partial_result(func, nest);
        if is_legal { Ok(flow) } else { Err(Reason::Recurrence) }
    }

    fn is_reduced(&self, param: Value) -> bool {
        self.reductions.iter().any(|scalar| scalar.params.contains(&param))
    }

    /// The code for the next values of those outer parameters that the next copy needs before its aft code. In
    /// `for i: { for j: a[i][j] = t; t = t * 3 }`, that is the product. It may need further parameters in turn.
    fn awaited_aft_code(&self, func: &Function, nest: &Nest) -> Slice {
        let (outer, inner) = (nest.root(), nest.innermost());
        let starts =
            inner.params.iter().filter(|param| !self.is_reduced(param.value)).map(|param| param.first);
        let fore: Vec<Inst> = insts(&outer.fore).collect();
        let mut needs: Vec<_> = body_operands(func, nest).into_iter().chain(starts).collect();
        let mut awaited = Vec::new();
        loop {
            let inputs = Slice::with(func, nest, &fore, &needs).inputs;
            let params = outer.params.iter().filter(|param| inputs.contains(&param.value));
            let nexts: Vec<_> = params.map(|param| param.next).collect();
            if nexts == awaited {
                return Slice::of(func, nest, awaited);
            }
            debug_assert!(nexts.len() > awaited.len(), "the set only grows, so the search ends");
            needs.extend(&nexts);
            awaited = nexts;
        }
    }

    /// Whether the awaited code can run ahead of the inner loop: it needs no result of that, and loads nothing.
    ///
    /// This rules out `for i: { s = 0; for j: s += a[i][j] * t; t = s }`.
    fn can_run_early(&self, func: &Function, nest: &Nest) -> bool {
        let is_aft_load =
            |&inst: &Inst| nest.place(inst) == Some(Place::Aft(0)) && matches!(func.op(inst), Op::Load(_));
        self.early.inputs.iter().all(|&input| nest.innermost().body.is_invariant(func, input))
            && !self.early.insts.iter().any(is_aft_load)
    }

    /// Whether anything sees a reduction between two outer iterations, where it now has parts of later ones.
    ///
    /// This rules out `for i: { for j: s += a[i][j]; b[i] = s }`.
    fn shows_partial_result(&self, func: &Function, nest: &Nest) -> bool {
        let outer = nest.root();
        let aft = Slice::with(func, nest, &insts(&outer.aft).collect::<Vec<_>>(), &[]);
        let others =
            outer.params.iter().filter(|param| param.step.is_none() && !self.is_reduced(param.value));
        let carried = Slice::of(func, nest, others.map(|param| param.next));
        let exit = Slice::of(func, nest, func.edge_args(outer.body.exits[0]).iter().copied());
        self.reductions.iter().any(|scalar| {
            let (before, after) = (scalar.params[1], scalar.next);
            [&aft, &carried].iter().any(|slice| slice.inputs.contains(&after))
                || [&aft, &carried, &exit].iter().any(|slice| slice.inputs.contains(&before))
                || self.reductions.iter().filter(|other| other.params[1] == before).count() > 1
        })
    }
}

/// The conflicts within the inner loop, and the greatest legal factor.
///
/// With `a[i][j] = a[i - 3][j + 1]`, the fourth copy would read a cell before the first has written it, so the
/// factor is at most 3.
fn check_memory(nest: &Nest, deps: &NestDependences<'_>) -> Result<(Conflicts, usize), Reason> {
    let mut accesses = nest.accesses(deps.references());
    accesses.sort_by_key(|&(_, place)| (matches!(place, Place::Aft(_)), place == Place::Body));
    let (mut conflicts, mut legal) = (Conflicts::default(), MAX_FACTOR);
    for (at, &(a, a_place)) in accesses.iter().enumerate() {
        for &(b, b_place) in accesses[at..].iter().filter(|(b, _)| a.is_store() || b.is_store()) {
            if a_place == b_place && a_place != Place::Body {
                continue;
            }
            let Some(distances) = deps.between(a, b)? else { continue };
            let overtakes = |gap: i128| match distances[..] {
                // Both are in the inner loop. The copy that is `gap` later runs first if its inner iteration is earlier.
                [outer, inner] => {
                    (outer.allows(gap) && inner.may_be_backward())
                        || (outer.allows(-gap) && inner.may_be_forward())
                }
                // All copies of `a` now run before all copies of `b`.
                _ => distances[0].allows(-gap),
            };
            legal = (1..legal).find(|&gap| overtakes(gap as i128)).unwrap_or(legal);
            if legal == 1 {
                return Err(Reason::Dependence);
            }
            if let [outer, inner] = distances[..] {
                conflicts.insert((a.inst(), b.inst()), [outer, inner]);
                conflicts.insert((b.inst(), a.inst()), [outer.reversed(), inner.reversed()]);
            }
        }
    }
    Ok((conflicts, legal))
}
