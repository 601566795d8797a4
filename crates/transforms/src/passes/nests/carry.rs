//! Carrying loads: keep in a register what the next iteration would load again.
//!
//! ```text
//!                                       left = a[0]; mid = a[1]
//!   for j in 1..                 =>     for j in 1..
//!     b[j] = a[j-1] + a[j] + a[j+1]       right = a[j+1];  b[j] = left + mid + right
//!                                         left = mid; mid = right
//! ```
//! Legal if both accesses run in every iteration and no other store reaches the bytes between them. The first
//! iteration would have made the load that now stands ahead of the loop.

use crate::driver::{Assessment, LoopView, Plan, Refusal};
use crate::passes::vectorize;
use crate::tools::blame;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::expand::Expander;
use crate::tools::recipe::{Recipe, Term};
use loopwright_affine::Clauses;
use loopwright_ir::{Effects, Flags, Function, Inst, LoopRole, Op, Value};
use loopwright_loops::Loop;
use loopwright_memory::{Dependences, Reference};

/// Accesses are compared pair by pair.
const MAX_ACCESSES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the loop is not one block")]
    Branches,
    #[error("the loop has an effect other than a plain load or store")]
    Effects,
    #[error("the loop has too many memory accesses")]
    TooLarge,
    #[error("no load is sure to read what the iteration before it loaded or stored")]
    NoReuse,
    #[error("the loads are left for the vectorizer")]
    Vectorizable,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::Effects => blame::beyond_plain_accesses(view, lp),
            _ => Vec::new(),
        }
    }

    /// Few loops have a load to carry, so no refusal is worth a reader's time.
    fn assess(&self, _: &LoopView<'_>, _: Loop) -> Assessment {
        Assessment::INAPPLICABLE
    }
}

pub struct Carry {
    body: LoopBody,
    recipe: Recipe,
    /// Each load, its address in the first iteration, and the access whose value it gets.
    links: Vec<(Inst, Term, Inst)>,
}

impl Plan for Carry {
    fn summary(&self) -> String {
        format!("kept {} of its loads in registers for the next iteration", self.links.len())
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Carry, Reason> {
    let (func, scev) = (view.func, view.scev);
    if view.loops.blocks(lp).len() > 1 {
        return Err(Reason::Branches);
    }
    let body = LoopBody::new(view, lp)?;
    let is_access = |inst: Inst| matches!(func.op(inst), Op::Load(_) | Op::Store(_));
    let is_plain = |inst: Inst| match is_access(inst) {
        true => !func.flags(inst).intersects(Flags::VOLATILE | Flags::TRAPS),
        false => (func.effects(inst) - Effects::MARKER).is_pure(),
    };
    if !body.insts(func).all(is_plain) {
        return Err(Reason::Effects);
    }
    let accesses: Vec<Inst> = body.insts(func).filter(|&inst| is_access(inst)).collect();
    if accesses.len() > MAX_ACCESSES {
        return Err(Reason::TooLarge);
    }
    let walks: Vec<_> =
        accesses.iter().map(|&inst| scev.affine(scev.expr(func.args(inst)[0])?, lp)).collect();
    let follows = |&(load, source): &(usize, usize)| {
        walks[load].zip(walks[source]).is_some_and(|(behind, ahead)| {
            behind.step == ahead.step
                && !scev.is_zero(behind.step)
                && scev.add(behind.start, behind.step) == ahead.start
        }) && func.ty(accessed_value(func, accesses[load])) == func.ty(accessed_value(func, accesses[source]))
    };
    let loads = (0..accesses.len()).filter(|&at| matches!(func.op(accesses[at]), Op::Load(_)));
    let pairs = loads.filter_map(|load| (0..accesses.len()).rev().map(|source| (load, source)).find(follows));
    let mut pairs: Vec<(usize, usize)> = pairs.collect();
    if pairs.is_empty() {
        return Err(Reason::NoReuse);
    }

    let deps = Dependences::new(scev, &view.aliases, view.loops, lp);
    pairs.retain(|&(load, source)| is_undisturbed(&deps, load, source));
    pairs.truncate(view.target.carried_values());
    let mut recipe = Recipe::default();
    let mut expander = Expander::new(view, &mut recipe, body.entry);
    let link = |(load, source): (usize, usize)| {
        Some((accesses[load], expander.expr(walks[load]?.start)?, accesses[source]))
    };
    let links: Vec<_> = pairs.into_iter().filter_map(link).collect();
    if links.is_empty() {
        return Err(Reason::NoReuse);
    }
    // A loop that reads what it has just stored cannot be vectorized anyway.
    let is_recurrence = links.iter().any(|&(_, _, source)| matches!(func.op(source), Op::Store(_)));
    // LLVM carries such a load itself while a check uses its index, so a fast version must not fall behind that.
    let is_shifted = |load: Inst| match func.op(load) {
        Op::Load(access) => view.target.shifts_lanes_for_less(access.size()),
        _ => false,
    };
    let suits_vectors = func.loop_hints(body.header()).role.contains(LoopRole::FAST)
        && links.iter().all(|&(load, ..)| is_shifted(load));
    let spoils_vectors = || match view.target.vectorizer_follows() {
        true => !is_recurrence && !suits_vectors,
        false => vectorize::is_expected(view, lp),
    };
    if !view.force && spoils_vectors() {
        return Err(Reason::Vectorizable);
    }
    Ok(Carry { body, recipe, links })
}

/// Whether no store touches the bytes after `source` in one iteration, or before `load` in the next.
fn is_undisturbed(deps: &Dependences<'_>, load: usize, source: usize) -> bool {
    let references = deps.references();
    let may_hit = |store: &Reference, iterations_later: i128| {
        let mut clauses = Clauses::default();
        let distances = deps.between_assuming(store, &references[load], &mut clauses);
        deps.simplify(&mut clauses);
        !clauses.is_empty() || distances.is_some_and(|distances| distances[0].allows(iterations_later))
    };
    let mut stores = references.iter().enumerate().filter(|(_, reference)| reference.is_store());
    !stores.any(|(at, store)| (at > source && may_hit(store, 1)) || (at < load && may_hit(store, 0)))
}

pub fn apply(func: &mut Function, Carry { body, mut recipe, links }: Carry) {
    // The value of a source now stands for another access, which promised nothing of it. This comes first,
    // because a source may be carried itself, and its load ahead of the loop gets its notes.
    links.iter().for_each(|&(.., source)| func.notes_mut(source).facts = None);
    let mut params = Vec::new();
    for &(load, address, source) in &links {
        let (op, notes, ty) = (func.op(load), func.notes(load).in_new_scope(), func.ty(func.result(load)));
        let mut preheader = func.at_end(body.preheader(func));
        let address = recipe.emit(&mut preheader, address);
        let first = preheader.annotated(notes).value(op, Flags::empty(), &[address], ty);
        params.push(func.add_param(body.header(), ty));
        func.push_edge_arg(body.entry, first);
        func.push_edge_arg(body.back_edge, accessed_value(func, source));
    }
    links.iter().zip(params).for_each(|(&(load, ..), param)| func.replace_inst(load, param));
}

/// What a load or a store loads or stores.
fn accessed_value(func: &Function, access: Inst) -> Value {
    func.args(access).get(1).copied().unwrap_or_else(|| func.result(access))
}
