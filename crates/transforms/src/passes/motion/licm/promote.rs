//! Promotion: a location that the loop writes only through one invariant address lives in a register.
//!
//! The loads always go. The stores move to the exits only if nothing else in the loop can see the location,
//! whether by reading it or by leaving without an edge. An exit must not store where the program would not
//! have, so where a store may not have run, a flag says whether it has. Even writing the old value back would spread
//! poison from some of its bytes to all. The flag also keeps type tags honest, since they speak only of accesses
//! that run.

use super::hoist::Hoisting;
use super::{Survey, landing};
use crate::tools::body::LoopBody;
use crate::tools::ssa::Variable;
use loopwright_ir::{Access, Block, Constant, Edge, Effects, Flags, Function, Inst, Notes, Op, Type, Value};
use loopwright_memory::{Alias, Location};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// Each promotion walks the loop, and more than this would not find registers anyway.
const MAX_PROMOTIONS: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stores {
    /// They stay in the loop.
    Stay,
    /// One has run before any exit, which stores again.
    Certain,
    /// The exits store if the loop would have.
    Flagged,
}

pub(super) struct Promotion {
    /// The loads and stores, in order within each block.
    members: Vec<Inst>,
    /// A store whose address is available in the preheader.
    leader: Inst,
    ty: Type,
    access: Access,
    /// Whether the preheader loads the first value.
    loads_first: bool,
    /// A load that is certain to read the first value, so that its promises hold in the preheader too.
    first_load: Option<Inst>,
    stores: Stores,
}

impl Promotion {
    pub fn growth(&self, body: &LoopBody) -> usize {
        body.exits.len()
            * match self.stores {
                Stores::Stay => 0,
                Stores::Certain => 1,
                Stores::Flagged => 4,
            }
    }
}

pub(super) fn plan(survey: &Survey<'_>, hoisting: &Hoisting, mut budget: usize) -> Vec<Promotion> {
    let func = survey.view.func;
    let (mut promotions, mut tried, mut taken) = (Vec::new(), FxHashSet::default(), FxHashSet::default());
    for &leader in survey.memory.writers().iter().filter(|_| !survey.has_safepoint()) {
        if promotions.len() == MAX_PROMOTIONS || survey.memory.is_exhausted() {
            break;
        }
        if matches!(func.op(leader), Op::Store(_))
            && hoisting.is_invariant(survey, func.args(leader)[0])
            && !taken.contains(&leader)
            && tried.insert(func.args(leader)[0])
            && let Some(promotion) = Candidate::gather(survey, hoisting, leader).and_then(Candidate::decide)
            && promotion.growth(survey.body) <= budget
            && promotion.members.iter().all(|member| !taken.contains(member))
        {
            budget -= promotion.growth(survey.body);
            taken.extend(promotion.members.iter().copied());
            promotions.push(promotion);
        }
    }
    promotions
}

/// The accesses to one location, which nothing else in the loop writes.
struct Candidate<'a> {
    survey: &'a Survey<'a>,
    hoisting: &'a Hoisting,
    leader: Inst,
    location: Location,
    loads: Vec<Inst>,
    stores: Vec<Inst>,
    is_read_otherwise: bool,
}

fn accessed_type(func: &Function, inst: Inst) -> Type {
    func.ty(func.args(inst).get(1).copied().unwrap_or_else(|| func.result(inst)))
}

impl<'a> Candidate<'a> {
    fn gather(survey: &'a Survey<'a>, hoisting: &'a Hoisting, leader: Inst) -> Option<Self> {
        let (func, memory) = (survey.view.func, &survey.memory);
        let location = Location::of(func, leader)?;
        let is_member = |inst: Inst| {
            Location::of(func, inst).is_some_and(|other| {
                other.pointer == location.pointer || memory.aliases().alias(other, location) == Alias::Must
            }) && accessed_type(func, inst) == accessed_type(func, leader)
                && !func.flags(inst).intersects(Flags::VOLATILE | Flags::TRAPS)
                && !hoisting.moves(inst)
        };
        let mut found = Self {
            survey,
            hoisting,
            leader,
            location,
            loads: Vec::new(),
            stores: Vec::new(),
            is_read_otherwise: false,
        };
        // Members may carry different tags, and each must be apart from everything else by its own.
        let (mut views, mut seen): (SmallVec<[Location; 2]>, _) =
            ([location].into_iter().collect(), FxHashSet::default());
        let mut next = 0;
        while let Some(&view) = views.get(next) {
            let writers = memory.writers_of(view).map(|inst| (inst, true));
            for (inst, writes) in writers.chain(memory.readers_of(view).map(|inst| (inst, false))) {
                if !is_member(inst) {
                    found.is_read_otherwise = (!writes).then_some(true)?;
                } else if seen.insert(inst) {
                    if writes { &mut found.stores } else { &mut found.loads }.push(inst);
                    let mut own = Location::of(func, inst)?;
                    (own.pointer, own.invariant) = (location.pointer, false);
                    views.extend((!views.contains(&own)).then_some(own));
                }
            }
            next += 1;
        }
        (seen.contains(&leader) && !memory.is_exhausted()).then_some(found)
    }

    fn members(&self) -> impl Iterator<Item = Inst> {
        self.loads.iter().chain(&self.stores).copied()
    }

    fn decide(self) -> Option<Promotion> {
        let Self { survey, hoisting, location, .. } = self;
        let (func, is_certain) = (survey.view.func, |inst: Inst| hoisting.certain.contains(&inst));
        let accesses = self.members().filter_map(|inst| match func.op(inst) {
            Op::Load(access) | Op::Store(access) => Some(access),
            _ => None,
        });
        let access = accesses.min_by_key(|access| access.align())?;
        let is_readable =
            self.members().any(is_certain) || hoisting.is_readable(survey, location, access.align());
        let before_exits = |store: Inst| {
            let mut sources = survey.body.exits.iter().map(|&exit| func.source(exit));
            sources.all(|source| survey.view.dom.dominates(func.block_of(store), source))
        };
        let in_each_iteration =
            |store: Inst| survey.view.dom.dominates(func.block_of(store), survey.body.latch(func));
        let stores = if !self.may_delay_stores() {
            Stores::Stay
        } else if self.stores.iter().any(|&store| is_certain(store))
            || self.stores.iter().take(8).any(|&store| before_exits(store))
        {
            Stores::Certain
        } else if survey.view.force || self.stores.iter().any(|&store| in_each_iteration(store)) {
            Stores::Flagged
        } else {
            // Tracking a conditional store costs every iteration more than the store costs some.
            Stores::Stay
        };
        let loads_first = self.loads.iter().any(|&load| !survey.precedes(self.leader, load));
        // Cold code is not worth a register.
        let is_hot = |inst: Inst| !survey.cold.contains(&func.block_of(inst));
        let pays = if stores == Stores::Stay {
            self.loads.iter().copied().any(is_hot)
        } else {
            self.members().any(is_hot)
        };
        if !pays || (loads_first && !is_readable) {
            return None;
        }
        let mut members: Vec<Inst> = self.members().collect();
        members.sort_by(|&a, &b| {
            let by_block = func.block_of(a).cmp(&func.block_of(b));
            by_block.then_with(|| func.precedes(b, a).cmp(&func.precedes(a, b)))
        });
        let is_first =
            |load: Inst| is_certain(load) && self.stores.iter().all(|&store| survey.precedes(load, store));
        // A broken promise without `noundef` spoils only the one load, and not the others that are to share its value.
        let speaks_for_all =
            |load: Inst| func.notes(load).facts.is_none_or(|facts| survey.view.globals[facts].noundef);
        Some(Promotion {
            first_load: self.loads.iter().copied().find(|&load| is_first(load) && speaks_for_all(load)),
            members,
            leader: self.leader,
            ty: accessed_type(func, self.leader),
            access,
            loads_first,
            stores,
        })
    }

    /// Whether nothing can see the location before an exit edge is taken.
    fn may_delay_stores(&self) -> bool {
        let Survey { view, body, .. } = self.survey;
        let stops = body.effects.intersects(Effects::MAY_TRAP | Effects::MAY_NOT_RETURN);
        let is_seen = self.is_read_otherwise
            || (stops && view.aliases.is_visible_after_trap(self.location))
            || (body.effects.contains(Effects::MAY_UNWIND)
                && view.aliases.is_visible_after_unwinding(self.location));
        !is_seen
            && !body.exits.is_empty()
            && !body.exits.iter().any(|&exit| view.func.is_fixed(exit))
            && self.has_last_word()
    }

    /// Whether no store of another type can overwrite the location after our last one.
    fn has_last_word(&self) -> bool {
        let Survey { view, body, memory, .. } = self.survey;
        let func = view.func;
        let closes_every_run =
            |store: Inst| body.exits.iter().all(|&exit| func.source(exit) == func.block_of(store));
        let comes_before = |rival: Inst, store: Inst| {
            func.block_of(rival) != func.block_of(store) || func.precedes(rival, store)
        };
        let mut rivals =
            memory.writers_of(self.location.untyped()).filter(|rival| !self.stores.contains(rival));
        rivals.all(|rival| {
            self.stores.iter().any(|&store| closes_every_run(store) && comes_before(rival, store))
        })
    }
}

pub(super) fn apply(
    func: &mut Function,
    body: &LoopBody,
    promotion: &Promotion,
    outside: impl Fn(Notes) -> Notes,
) {
    let Promotion { ref members, leader, ty, access, loads_first, first_load, stores } = *promotion;
    // A load that nothing used has been sunk away.
    let members: &[Inst] = &members.iter().copied().filter(|&inst| func.has_inst(inst)).collect::<Vec<_>>();
    let (pointer, preheader) = (func.args(leader)[0], body.preheader(func));
    let is_store = |func: &Function, inst: Inst| matches!(func.op(inst), Op::Store(_));
    let store_notes = members.iter().filter(|&&inst| is_store(func, inst)).map(|&inst| func.notes(inst));
    let notes = outside(store_notes.fold(func.notes(leader), Notes::merged));
    let load = members.iter().copied().find(|&inst| !is_store(func, inst));

    let mut value = Variable::new(ty);
    let first = if let Some(load) = first_load.filter(|&load| loads_first && func.has_inst(load)) {
        let notes = outside(func.notes(load));
        func.at_end(preheader).annotated(notes).load(ty, access, pointer)
    } else if loads_first {
        let mut load_notes = load.map_or(notes.part(), |load| func.notes(load).speculated());
        // A store with this tag runs before the loop is left, so the memory has this type.
        load_notes.type_tag = notes.type_tag.filter(|_| {
            stores == Stores::Certain
                && members.iter().all(|&inst| func.notes(inst).type_tag == notes.type_tag)
        });
        func.at_end(preheader).annotated(load_notes).load(ty, access, pointer)
    } else {
        func.constant(ty, Constant::Poison)
    };
    value.define(preheader, first);
    let (mut flag, [no, yes]) =
        (Variable::new(Type::I1), [false, true].map(|truth| func.int_constant(truth)));
    flag.define(preheader, no);
    for &store in members.iter().filter(|&&inst| is_store(func, inst)) {
        value.define(func.block_of(store), func.args(store)[1]);
        flag.define(func.block_of(store), yes);
    }

    let mut replacements = Vec::new();
    let mut latest: Option<(Block, Value)> = None;
    for &inst in members {
        let block = func.block_of(inst);
        if is_store(func, inst) {
            latest = Some((block, func.args(inst)[1]));
        } else {
            let stored = latest.filter(|&(at, _)| at == block).map(|(_, stored)| stored);
            replacements.push((inst, stored.unwrap_or_else(|| value.at_start(func, block))));
        }
    }
    for &exit in body.exits.iter().filter(|_| stores != Stores::Stay) {
        let last = value.at_end(func, func.source(exit));
        let has_stored = if stores == Stores::Flagged { flag.at_end(func, func.source(exit)) } else { yes };
        if has_stored != no {
            let block =
                if has_stored == yes { landing(func, exit) } else { landing_if(func, exit, has_stored) };
            func.at_start(block).annotated(notes).store(access, pointer, last);
        }
    }
    for (load, replacement) in replacements {
        func.replace_inst(load, replacement);
    }
    for &store in members.iter().filter(|_| stores != Stores::Stay) {
        if func.has_inst(store) {
            func.remove_inst(store);
        }
    }
}

/// A new block that `exit` passes through when `condition` holds.
fn landing_if(func: &mut Function, exit: Edge, condition: Value) -> Block {
    let test = func.split_edge(exit);
    let (rest, block) = (func.split_edge(func.outgoing(test)[0]), func.add_block());
    let args = func.params(test).to_vec();
    func.at_end(block).jump(rest, &args);
    func.at_end(test).inst(Op::Branch, Flags::empty(), &[condition], &[]);
    func.add_edge(test, block, &[]);
    func.add_edge(test, rest, &args);
    block
}
