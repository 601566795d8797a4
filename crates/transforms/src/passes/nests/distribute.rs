//! Makes a nest perfect, by moving the code between its loops inward or into loops of its own.
//!
//! ```text
//!   for j                         for j: c[j] = 0                  the prologue
//!     s = 0                =>     for j: for k: c[j] += f(j, k)    the band, whose loops can be reordered
//!     for k: s += f(j, k)         for j: c[j] = g(c[j])            the epilogue
//!     c[j] = g(s)
//! ```
//! Arithmetic, and loads that no store disturbs, are repeated wherever they are needed. An accumulator lives
//! in the place to which its result goes, if each has a place of its own that nothing else looks at meanwhile.

use super::Reason;
use super::nest::{Nest, Place, insts};
use super::values::{Slice, Thread, body_operands};
use crate::driver::LoopView;
use loopwright_ir::{Function, Inst, Op, Value};
use loopwright_memory::{Alias, Dependences, Distance, Location, Reference};

/// A value that is kept in memory while the band runs.
pub struct Accumulator {
    pub thread: Thread,
    /// The store whose address it borrows: one in aft code, or one that writes each new value through.
    pub home: Inst,
    /// Whether its first value must be stored there, rather than being loaded from there.
    pub needs_init: bool,
}

pub struct Distribution {
    pub accumulators: Vec<Accumulator>,
    /// The values that pass through the whole nest, and the operations that update them.
    pub reductions: Vec<Thread>,
    pub updates: Vec<Inst>,
    /// The fore and aft code of each part.
    pub prologue: Slice,
    pub band: Slice,
    pub epilogue: Slice,
    pub exit: Slice,
    /// The dependences within the band, with a distance for each loop.
    pub dependences: Vec<Vec<Distance>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Prologue,
    Band,
    Epilogue,
}

/// One role of an access in the distributed nest.
#[derive(Clone, Copy)]
struct Role<'r> {
    reference: &'r Reference,
    place: Place,
    part: Part,
    /// Whether it is a load that no longer runs where it was written.
    is_moved: bool,
}

impl Distribution {
    /// Adds what it assumes to the test of `nest`.
    pub fn new(view: &LoopView<'_>, nest: &mut Nest, deps: &Dependences<'_>) -> Result<Self, Reason> {
        let mut distribution = Self::split(view, nest)?;
        distribution.check_memory(view, nest, deps)?;
        Ok(distribution)
    }

    /// Assigns the code to the parts, as far as the flow of values decides that.
    fn split(view: &LoopView<'_>, nest: &Nest) -> Result<Self, Reason> {
        let func = view.func;
        let stores = |steps| insts(steps).filter(|&inst| matches!(func.op(inst), Op::Store(_)));
        let fore_stores: Vec<Inst> = nest.levels.iter().flat_map(|level| stores(&level.fore)).collect();
        let mut aft_stores: Vec<Inst> = nest.levels.iter().flat_map(|level| stores(&level.aft)).collect();

        let (mut accumulators, mut reductions, mut updates) =
            (Vec::<Accumulator>::new(), Vec::new(), Vec::new());
        for param in nest.innermost().params.iter().filter(|param| param.step.is_none()) {
            let thread = Thread::of(nest, param);
            if thread.depth == 0 {
                updates.extend(thread.reduction(func, nest).ok_or(Reason::Recurrence)?);
                reductions.push(thread);
                continue;
            }
            let is_home = |&store: &Inst| {
                let stored = func.args(store)[1];
                func.ty(stored) == func.ty(param.value)
                    && accumulators.iter().all(|other| other.home != store)
                    && Slice::of(func, nest, [stored]).inputs.contains(&thread.next)
            };
            let home = writes_through(view, nest, &thread)
                .or_else(|| stores(&nest.levels[thread.depth - 1].aft).find(is_home));
            let home = home
                .filter(|&home| accumulators.iter().all(|other| other.home != home))
                .ok_or(Reason::Recurrence)?;
            let needs_init = !fore_stores.is_empty() || !is_loaded_from(view, nest, &thread, home);
            if aft_stores == [home] && nest.source(func.args(home)[1]) == thread.next {
                aft_stores.clear();
            }
            accumulators.push(Accumulator { thread, home, needs_init });
        }
        let threads = || accumulators.iter().map(|accumulator| &accumulator.thread).chain(&reductions);
        let params = || nest.levels.iter().flat_map(|level| &level.params);
        let owners = |value| threads().filter(|thread| thread.params.contains(&value)).count();
        if params().any(|param| param.step.is_none() && owners(param.value) != 1) {
            return Err(Reason::Recurrence);
        }

        let address = |accumulator: &Accumulator| func.args(accumulator.home)[0];
        let initialized = accumulators.iter().filter(|accumulator| accumulator.needs_init);
        let inits: Vec<Value> = initialized.flat_map(|a| [a.thread.first, address(a)]).collect();
        let prologue = Slice::with(func, nest, &fore_stores, &inits);
        let starts = params().filter(|param| param.step.is_some()).map(|param| param.first);
        let needs =
            body_operands(func, nest).into_iter().chain(starts).chain(accumulators.iter().map(address));
        let band = Slice::of(func, nest, needs);
        // The epilogue reads the results back, also from homes that are no stores of its own.
        let homes: Vec<Value> = accumulators.iter().map(address).collect();
        let epilogue = Slice::with(func, nest, &aft_stores, &homes);
        let exit = Slice::of(func, nest, func.edge_args(nest.root().body.exits[0]).iter().copied());

        // Only the finished value of an accumulator is left when the epilogue runs.
        let sees_results_only = |&store: &Inst| {
            let slice = Slice::with(func, nest, &[store], &[]);
            let Some(Place::Aft(depth)) = nest.place(store) else { return false };
            slice.depth <= depth
                && slice.inputs.iter().all(|&input| {
                    let mut sources = accumulators.iter().filter(|a| a.thread.next == input).peekable();
                    sources.peek().is_some() && sources.all(|a| depth < a.thread.depth)
                })
        };
        let is_of_body = |&input: &Value| !nest.innermost().body.is_invariant(func, input);
        let is_closed = prologue.inputs.is_empty()
            && band.inputs.is_empty()
            && aft_stores.iter().all(sees_results_only)
            && accumulators.iter().all(|accumulator| is_of_body(&accumulator.thread.next))
            && accumulators.iter().all(|a| stays_put(func, nest, &a.thread, a.home))
            && exit.inputs.iter().all(is_of_body);
        if !is_closed {
            return Err(Reason::Imperfect);
        }
        Ok(Self {
            accumulators,
            reductions,
            updates,
            prologue,
            band,
            epilogue,
            exit,
            dependences: Vec::new(),
        })
    }

    fn roles<'r>(&self, nest: &Nest, references: &'r [Reference]) -> Vec<Role<'r>> {
        let mut roles = Vec::new();
        for (reference, place) in nest.accesses(references) {
            let owner = self.accumulators.iter().find(|accumulator| accumulator.home == reference.inst());
            let place = owner.map_or(place, |accumulator| Place::Aft(accumulator.thread.depth - 1));
            let is_in = |slice: &Slice| slice.insts.contains(&reference.inst());
            let (part, stays, is_moved) = match place {
                Place::Body => (Part::Band, true, false),
                _ if owner.is_some() => (Part::Band, true, false),
                Place::Fore(_) => (Part::Prologue, is_in(&self.prologue), is_in(&self.epilogue)),
                Place::Aft(_) => (Part::Epilogue, is_in(&self.epilogue), is_in(&self.prologue)),
            };
            let is_moved = is_moved || is_in(&self.band) || is_in(&self.exit);
            roles.extend((stays || is_moved).then_some(Role { reference, place, part, is_moved }));
        }
        roles
    }

    pub fn is_home(&self, reference: &Reference) -> bool {
        self.accumulators.iter().any(|accumulator| accumulator.home == reference.inst())
    }

    fn check_memory(
        &mut self,
        view: &LoopView<'_>,
        nest: &mut Nest,
        deps: &Dependences<'_>,
    ) -> Result<(), Reason> {
        let mut roles = self.roles(nest, deps.references());
        roles.sort_by_key(|role| role.part);
        for (at, a) in roles.iter().enumerate() {
            for b in roles[at..].iter().filter(|b| a.reference.is_store() || b.reference.is_store()) {
                if a.part == b.part && a.part != Part::Band && !a.is_moved && !b.is_moved {
                    continue;
                }
                let dependence = deps.between(a.reference, b.reference);
                nest.test.assume(view, dependence.assumptions())?;
                let Some(distances) = dependence.distances() else { continue };
                if a.is_moved || b.is_moved || !self.keeps(a, b, distances) {
                    return Err(Reason::Imperfect);
                }
                if (a.part, b.part) == (Part::Band, Part::Band) {
                    let mut distances = distances.to_vec();
                    distances.resize(nest.levels.len(), Distance::ANY);
                    self.dependences.push(distances);
                }
            }
        }
        Ok(())
    }

    /// Whether distribution respects a dependence from `a` to `b`, whose part is no earlier.
    fn keeps(&self, a: &Role<'_>, b: &Role<'_>, distances: &[Distance]) -> bool {
        let same_iteration = |home: &Role<'_>| matches!(home.place, Place::Aft(depth) if distances.iter().take(depth + 1).all(|d| d.exact() == Some(0)));
        let (home, other) = match (self.is_home(a.reference), self.is_home(b.reference)) {
            (true, true) => return same_iteration(a) && a.reference.inst() == b.reference.inst(),
            (true, false) => (a, b),
            (false, true) => (b, a),
            (false, false) => {
                let reachable =
                    distances.iter().position(|d| !d.allows(0)).map_or(distances.len(), |at| at + 1);
                return a.part == b.part || !distances[..reachable].iter().any(|d| d.may_be_backward());
            }
        };
        same_iteration(home)
            && match (home.place, other.place) {
                (Place::Aft(depth), Place::Fore(other_depth)) => depth == other_depth,
                (place, other_place) => place == other_place && other.reference.is_store(),
            }
    }
}

/// A store that every innermost iteration makes of the new value of `thread`, always to one place.
fn writes_through(view: &LoopView<'_>, nest: &Nest, thread: &Thread) -> Option<Inst> {
    let (func, body) = (view.func, &nest.innermost().body);
    body.insts(func).find(|&inst| {
        matches!(func.op(inst), Op::Store(_))
            && func.args(inst)[1] == thread.next
            && view.dom.dominates(func.block_of(inst), body.latch(func))
            && stays_put(func, nest, thread, inst)
    })
}

/// Whether the address of `store` is known before the loops that `thread` passes through.
fn stays_put(func: &Function, nest: &Nest, thread: &Thread, store: Inst) -> bool {
    let address = Slice::of(func, nest, [func.args(store)[0]]);
    address.inputs.is_empty() && address.depth < thread.depth
}

/// Whether the first value of `thread` is what its own iteration finds at the address of `home`. The band
/// loads it with the type tag of `home`, which must therefore be true of what was there before.
fn is_loaded_from(view: &LoopView<'_>, nest: &Nest, thread: &Thread, home: Inst) -> bool {
    let load = view.func.def_inst(thread.first).filter(|&inst| matches!(view.func.op(inst), Op::Load(_)));
    let load = load.filter(|&load| nest.place(load) == Some(Place::Fore(thread.depth - 1)));
    let locations = load.and_then(|load| Location::of(view.func, load)).zip(Location::of(view.func, home));
    locations.is_some_and(|(a, b)| a.type_tag == b.type_tag && view.aliases.alias(a, b) == Alias::Must)
}
