//! Makes a nest perfect, by moving the code between its loops inward or into loops of its own.
//!
//! ```text
//!   for j                         for j: c[j] = 0                  the prologue
//!     s = 0                =>     for j: for k: c[j] += f(j, k)    the band, whose loops can be reordered
//!     for k: s += f(j, k)         for j: c[j] = g(c[j])            the epilogue
//!     c[j] = g(s)
//! ```
//! Stores in fore code go to the prologue, and those in aft code to the epilogue. Arithmetic, and loads that no
//! store disturbs, are repeated wherever they are needed. An accumulator such as `s` lives in the cell to which
//! its result goes.
//!
//! This is legal if every value can still be had where it is used, which [`Distribution::assign`] checks, and if
//! every byte sees its accesses in the old order, which [`Distribution::check_memory`] does. Each step of those
//! two shows a loop that it rules out.

use super::Reason;
use super::dependences::NestDependences;
use super::nest::{Nest, Place, Step, insts};
use super::values::{CarriedScalar, Slice, body_operands};
use crate::driver::LoopView;
use loopwright_ir::{Function, Inst, Op, Value};
use loopwright_memory::{Alias, Distance, Location, Reference};

/// A scalar that is kept in memory while the band runs.
pub struct Accumulator {
    pub scalar: CarriedScalar,
    /// The store whose address it borrows: one in aft code, or one that writes each new value through.
    pub cell: Inst,
    /// Whether its first value must be stored there, rather than being loaded from there.
    pub needs_init: bool,
}

#[derive(Default)]
pub struct Distribution {
    pub accumulators: Vec<Accumulator>,
    /// The scalars that pass through the whole nest, and the operations that update them.
    pub reductions: Vec<CarriedScalar>,
    pub updates: Vec<Inst>,
    /// The fore and aft code of each part, and that for the values with which the nest is left.
    pub prologue: Slice,
    pub band: Slice,
    pub epilogue: Slice,
    pub exit: Slice,
    /// The dependences within the band, with a distance for each loop.
    pub dependences: Vec<Vec<Distance>>,
}

/// The parts, in the order in which they run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Prologue,
    Band,
    Epilogue,
}

/// What becomes of a load or a store.
#[derive(Clone, Copy)]
struct Access<'r> {
    reference: &'r Reference,
    /// For a cell, the aft code in which its accumulator is complete.
    place: Place,
    part: Part,
    is_cell: bool,
    /// Whether it is a load that is repeated in a part other than its own.
    is_repeated: bool,
}

/// The stores between the loops.
struct Stores {
    fore: Vec<Inst>,
    aft: Vec<Inst>,
}

fn stores_in<'s>(func: &'s Function, steps: &'s [Step]) -> impl Iterator<Item = Inst> {
    insts(steps).filter(|&inst| matches!(func.op(inst), Op::Store(_)))
}

impl Distribution {
    pub fn new(view: &LoopView<'_>, nest: &Nest, deps: &NestDependences<'_>) -> Result<Self, Reason> {
        let mut distribution = Self::assign(view, nest)?;
        distribution.check_memory(nest, deps)?;
        Ok(distribution)
    }

    /// Assigns the code to the parts, as far as the flow of values decides that.
    fn assign(view: &LoopView<'_>, nest: &Nest) -> Result<Self, Reason> {
        let func = view.func;
        let mut stores = Stores {
            fore: nest.levels.iter().flat_map(|level| stores_in(func, &level.fore)).collect(),
            aft: nest.levels.iter().flat_map(|level| stores_in(func, &level.aft)).collect(),
        };
        let mut parts = Self::default();
        for param in nest.innermost().params.iter().filter(|param| param.step.is_none()) {
            parts.place_scalar(view, nest, CarriedScalar::of(nest, param), &mut stores)?;
        }
        if !parts.covers_each_parameter_once(nest) {
            return Err(Reason::Recurrence);
        }
        parts.slice(func, nest, &stores);
        let is_separable = parts.starts_without_results()
            && stores.aft.iter().all(|&store| parts.needs_only_final_results(func, nest, store))
            && parts.accumulators.iter().all(|accumulator| accumulator.fits_its_cell(func, nest))
            && parts.leaves_with_last_iteration(func, nest);
        if is_separable { Ok(parts) } else { Err(Reason::Imperfect) }
    }

    /// Makes a scalar that the innermost loop carries a reduction or an accumulator.
    ///
    /// One that passes through all loops is updated in the new order, so it must be a reduction. That rules out
    /// `for j: for k: h = h * 31 + a[k][j]`. One that starts afresh further in keeps its order, but many
    /// instances of it are under way at once, so each needs a cell. That rules out
    /// `for j: { s = 0; for k: s += a[k][j]; m = max(m, s) }`.
    fn place_scalar(
        &mut self,
        view: &LoopView<'_>,
        nest: &Nest,
        scalar: CarriedScalar,
        stores: &mut Stores,
    ) -> Result<(), Reason> {
        let func = view.func;
        if scalar.depth == 0 {
            self.updates.extend(scalar.reduction(func, nest).ok_or(Reason::Recurrence)?);
            self.reductions.push(scalar);
            return Ok(());
        }
        let cell = self.find_cell(view, nest, &scalar).ok_or(Reason::Recurrence)?;
        // A store in fore code might change the cell after the first value was loaded from it.
        let needs_init = !stores.fore.is_empty() || !is_loaded_from(view, nest, &scalar, cell);
        // If all that the aft code does is to store the result, the band has done that already.
        if stores.aft == [cell] && nest.source(func.args(cell)[1]) == scalar.next {
            stores.aft.clear();
        }
        self.accumulators.push(Accumulator { scalar, cell, needs_init });
        Ok(())
    }

    /// A store, of no other accumulator, that takes each new value of `scalar` or something made from its last.
    /// Of several, as in `c[k][j] = c[j][k] = s`, the band does best with the one that moves least.
    fn find_cell(&self, view: &LoopView<'_>, nest: &Nest, scalar: &CarriedScalar) -> Option<Inst> {
        let func = view.func;
        let takes_result = |&store: &Inst| {
            let stored = func.args(store)[1];
            func.ty(stored) == func.ty(scalar.next)
                && !self.is_cell(store)
                && Slice::of(func, nest, [stored]).inputs.contains(&scalar.next)
        };
        let around = &nest.levels[scalar.depth - 1];
        let stride = |&store: &Inst| {
            let address = view.scev.affine(view.scev.expr(func.args(store)[0])?, around.lp)?;
            Some(view.scev.as_constant(address.step)?.signed().unsigned_abs())
        };
        let in_aft_code = || {
            stores_in(func, &around.aft)
                .filter(takes_result)
                .min_by_key(|store| stride(store).unwrap_or(u128::MAX))
        };
        writes_through(view, nest, scalar).or_else(in_aft_code).filter(|&store| !self.is_cell(store))
    }

    /// Whether each parameter of a header is a counter or belongs to exactly one carried scalar.
    ///
    /// This rules out `for j: { t = t * 3; for k: a[k][j] = t }`, where only an outer loop carries `t`.
    fn covers_each_parameter_once(&self, nest: &Nest) -> bool {
        let scalars =
            || self.accumulators.iter().map(|accumulator| &accumulator.scalar).chain(&self.reductions);
        let mut carried =
            nest.levels.iter().flat_map(|level| &level.params).filter(|param| param.step.is_none());
        carried.all(|param| scalars().filter(|scalar| scalar.params.contains(&param.value)).count() == 1)
    }

    /// Gathers the fore and aft code that each part needs.
    fn slice(&mut self, func: &Function, nest: &Nest, stores: &Stores) {
        let address = |accumulator: &Accumulator| func.args(accumulator.cell)[0];
        let cells: Vec<Value> = self.accumulators.iter().map(address).collect();
        let initialized = self.accumulators.iter().filter(|accumulator| accumulator.needs_init);
        let inits: Vec<Value> = initialized.flat_map(|a| [a.scalar.first, address(a)]).collect();
        let counters =
            nest.levels.iter().flat_map(|level| &level.params).filter(|param| param.step.is_some());
        let operands = body_operands(func, nest).into_iter().chain(counters.map(|counter| counter.first));

        self.prologue = Slice::with(func, nest, &stores.fore, &inits);
        self.band = Slice::of(func, nest, operands.chain(cells.iter().copied()));
        // The epilogue reads the results back, also from cells that are no stores of its own.
        self.epilogue = Slice::with(func, nest, &stores.aft, &cells);
        self.exit = Slice::of(func, nest, func.edge_args(nest.root().body.exits[0]).iter().copied());
    }

    /// Whether the prologue and the code that feeds the band need nothing that the band computes.
    ///
    /// This rules out `for j: { b[j] = s; for k: s += a[k][j] }`, whose fore code looks at a partial sum.
    fn starts_without_results(&self) -> bool {
        self.prologue.inputs.is_empty() && self.band.inputs.is_empty()
    }

    /// Whether a `store` in aft code takes from the loops inside it only accumulators that are complete there.
    /// Nothing else is left of the band when the epilogue runs.
    ///
    /// This rules out `for j: { for k: t = a[k][j]; b[j] = t }`, where `t` has no cell, and
    /// `for i: { s = 0; for j: { for k: s += a[k][j]; b[i][j] = s } }`, where `s` goes on after the store.
    fn needs_only_final_results(&self, func: &Function, nest: &Nest, store: Inst) -> bool {
        let Some(Place::Aft(depth)) = nest.place(store) else { return false };
        let is_final = |&input: &Value| {
            let mut sources = self.accumulators.iter().filter(|a| a.scalar.next == input).peekable();
            sources.peek().is_some() && sources.all(|a| depth < a.scalar.depth)
        };
        let slice = Slice::with(func, nest, &[store], &[]);
        slice.depth <= depth && slice.inputs.iter().all(is_final)
    }

    /// Whether the values that leave the nest come from the last iteration of the innermost loop, which is the
    /// last in any order.
    ///
    /// This rules out `for j: { old = s; for k: s += a[k][j] }; return old`.
    fn leaves_with_last_iteration(&self, func: &Function, nest: &Nest) -> bool {
        self.exit.inputs.iter().all(|&input| !nest.innermost().body.is_invariant(func, input))
    }

    pub fn is_cell(&self, store: Inst) -> bool {
        self.accumulators.iter().any(|accumulator| accumulator.cell == store)
    }

    /// The accesses that the new loops make, earlier parts first.
    fn accesses<'r>(&self, nest: &Nest, references: &'r [Reference]) -> Vec<Access<'r>> {
        let mut accesses = Vec::new();
        for (reference, place) in nest.accesses(references) {
            let owner = self.accumulators.iter().find(|accumulator| accumulator.cell == reference.inst());
            let place = owner.map_or(place, |accumulator| Place::Aft(accumulator.scalar.depth - 1));
            let is_in = |slice: &Slice| slice.insts.contains(&reference.inst());
            let (part, stays, crosses_band) = match place {
                Place::Body => (Part::Band, true, false),
                _ if owner.is_some() => (Part::Band, true, false),
                Place::Fore(_) => (Part::Prologue, is_in(&self.prologue), is_in(&self.epilogue)),
                Place::Aft(_) => (Part::Epilogue, is_in(&self.epilogue), is_in(&self.prologue)),
            };
            let is_repeated = crosses_band || is_in(&self.band) || is_in(&self.exit);
            if stays || is_repeated {
                accesses.push(Access { reference, place, part, is_cell: owner.is_some(), is_repeated });
            }
        }
        accesses.sort_by_key(|access| access.part);
        accesses
    }

    /// Checks the dependences between the parts, and records those within the band for whoever reorders it.
    fn check_memory(&mut self, nest: &Nest, deps: &NestDependences<'_>) -> Result<(), Reason> {
        let accesses = self.accesses(nest, deps.references());
        for (at, a) in accesses.iter().enumerate() {
            for b in accesses[at..].iter().filter(|b| a.reference.is_store() || b.reference.is_store()) {
                // The prologue and the epilogue each keep their own order.
                if a.part == b.part && a.part != Part::Band && !a.is_repeated && !b.is_repeated {
                    continue;
                }
                let Some(mut distances) = deps.between(a.reference, b.reference)? else { continue };
                if !is_preserved(a, b, &distances) {
                    return Err(Reason::Imperfect);
                }
                if (a.part, b.part) == (Part::Band, Part::Band) {
                    distances.resize(nest.levels.len(), Distance::ANY);
                    self.dependences.push(distances);
                }
            }
        }
        Ok(())
    }
}

impl Accumulator {
    /// Whether the band computes each new value, and knows the cell before the loops that the scalar passes through.
    ///
    /// This rules out `for j: { s = 0; for k: s += a[k][j]; c[s] = s }`.
    fn fits_its_cell(&self, func: &Function, nest: &Nest) -> bool {
        !nest.innermost().body.is_invariant(func, self.scalar.next)
            && stays_put(func, nest, &self.scalar, self.cell)
    }
}

/// Whether distribution respects a dependence from `a` to `b` at these `distances`.
fn is_preserved(a: &Access<'_>, b: &Access<'_>, distances: &[Distance]) -> bool {
    debug_assert!(a.part <= b.part);
    match (a.is_cell, b.is_cell) {
        // A load that is repeated must find the same value at any time. This rules out
        // `for j: { t = x[j]; for k: x[k] += t }`.
        _ if a.is_repeated || b.is_repeated => false,
        // Each instance of an accumulator needs a cell of its own. This rules out `c[j / 2] = s`.
        (true, true) => a.reference.inst() == b.reference.inst() && is_within_one_instance(a, distances),
        (true, false) => may_share_cell(a, b, distances),
        (false, true) => may_share_cell(b, a, distances),
        // All of `a` now runs before all of `b`, so no `b` may have come first. This rules out
        // `for j: { b[j] = c[j - 1]; for k: c[j] += a[k][j] }`.
        (false, false) => a.part == b.part || !may_run_backward(distances),
    }
}

/// Whether the second access may come in an earlier iteration than the first.
fn may_run_backward(distances: &[Distance]) -> bool {
    // A loop decides the order only if all those around it can be in the same iteration.
    let deciding =
        distances.iter().position(|distance| !distance.allows(0)).map_or(distances.len(), |at| at + 1);
    distances[..deciding].iter().any(|distance| distance.may_be_backward())
}

/// Whether a dependence stays within one iteration of the loops in which the accumulator of `cell` starts afresh.
fn is_within_one_instance(cell: &Access<'_>, distances: &[Distance]) -> bool {
    let Place::Aft(depth) = cell.place else { return false };
    distances.iter().take(depth + 1).all(|distance| distance.exact() == Some(0))
}

/// Whether `other` may touch a `cell`, which holds partial results from the end of the prologue to the epilogue.
/// It may do so in the fore code of the same instance, before those, or overwrite it in the same aft code.
///
/// This rules out `for j: { s = 0; for k: s += a[k][j]; c[j] = c[j] + s }`, which needs the old `c[j]` afterwards.
fn may_share_cell(cell: &Access<'_>, other: &Access<'_>, distances: &[Distance]) -> bool {
    is_within_one_instance(cell, distances)
        && match (cell.place, other.place) {
            (Place::Aft(depth), Place::Fore(other_depth)) => depth == other_depth,
            (place, other_place) => place == other_place && other.reference.is_store(),
        }
}

/// A store that every innermost iteration makes of the new value of `scalar`, always to one place.
fn writes_through(view: &LoopView<'_>, nest: &Nest, scalar: &CarriedScalar) -> Option<Inst> {
    let (func, body) = (view.func, &nest.innermost().body);
    body.insts(func).find(|&inst| {
        matches!(func.op(inst), Op::Store(_))
            && func.args(inst)[1] == scalar.next
            && view.dom.dominates(func.block_of(inst), body.latch(func))
            && stays_put(func, nest, scalar, inst)
    })
}

/// Whether the address of `store` is known before the loops that `scalar` passes through.
fn stays_put(func: &Function, nest: &Nest, scalar: &CarriedScalar, store: Inst) -> bool {
    let address = Slice::of(func, nest, [func.args(store)[0]]);
    address.inputs.is_empty() && address.depth < scalar.depth
}

/// Whether the first value of `scalar` is what its own iteration finds at the address of `cell`. The band
/// loads it with the type tag of `cell`, which must therefore be true of what was there before.
fn is_loaded_from(view: &LoopView<'_>, nest: &Nest, scalar: &CarriedScalar, cell: Inst) -> bool {
    let load = view.func.def_inst(scalar.first).filter(|&inst| matches!(view.func.op(inst), Op::Load(_)));
    let load = load.filter(|&load| nest.place(load) == Some(Place::Fore(scalar.depth - 1)));
    let locations = load.and_then(|load| Location::of(view.func, load)).zip(Location::of(view.func, cell));
    locations.is_some_and(|(a, b)| a.type_tag == b.type_tag && view.aliases.alias(a, b) == Alias::Must)
}
