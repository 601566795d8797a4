//! Redundant loads and stores.
//!
//! The writes that lie between a block and the entry form a chain, the *history*. A load can reuse an earlier
//! access to its address if nothing in the history since then may write there. The writes on the side paths
//! into a join are collected only when a question crosses it.

use super::scoped::{Scope, Scoped};
use loopwright_cfg::DomTree;
use loopwright_ir::{Block, Effects, Flags, Function, Globals, Inst, Op, Type, Value};
use loopwright_memory::{Alias, AliasCache, Location};
use rustc_hash::FxHashSet;

/// The most writes that one question looks at, and the most blocks on the side paths into a join.
const MAX_WRITES: usize = 150;
const MAX_SIDE_BLOCKS: usize = 40;
/// How far back a store looks for one that it overwrites.
const MAX_OVERWRITE_DISTANCE: usize = 40;

/// A point in the history: the index of its latest event, from 1.
type Time = usize;

enum Event {
    Write(Inst),
    Join(Block),
    /// The writes on the side paths into a join, and whether one of those is a cycle; none for too many.
    Sides(Option<(Vec<Inst>, bool)>),
}

pub struct Memory<'a> {
    globals: &'a Globals,
    dom: &'a DomTree<Block>,
    aliases: AliasCache,
    /// Each event, and the time before it.
    history: Vec<(Event, Time)>,
    now: Time,
    at_end: Vec<Time>,
    /// The latest load or store of each address and type.
    accesses: Scoped<(Value, Type), (Inst, Time)>,
    /// The accesses of this block since the last instruction that could show memory.
    unseen: Vec<Inst>,
}

/// Whether `inst` belongs in the history.
fn writes(func: &Function, inst: Inst) -> bool {
    matches!(func.op(inst), Op::DeclareScope(_))
        || func.effects(inst).intersects(Effects::WRITES | Effects::SAFEPOINT | Effects::RETURNS_TWICE)
}

impl<'a> Memory<'a> {
    pub fn new(func: &Function, globals: &'a Globals, dom: &'a DomTree<Block>) -> Self {
        let (history, at_end) = (Vec::new(), vec![0; func.block_bound()]);
        Self {
            globals,
            dom,
            aliases: AliasCache::default(),
            history,
            now: 0,
            at_end,
            accesses: Scoped::default(),
            unseen: Vec::new(),
        }
    }

    pub fn enter(&mut self, func: &Function, block: Block) {
        self.now = self.dom.idom(block).map_or(0, |idom| self.at_end[idom.index()]);
        self.unseen.clear();
        if func.incoming(block).len() > 1 {
            self.record(Event::Join(block));
        }
    }

    pub fn leave(&mut self, block: Block) {
        self.at_end[block.index()] = self.now;
    }

    fn record(&mut self, event: Event) {
        self.history.push((event, self.now));
        self.now = self.history.len();
    }

    pub fn visit(&mut self, func: &mut Function, scope: Scope<'_>, inst: Inst) {
        let location = Location::of(func, inst).filter(|_| !func.flags(inst).contains(Flags::VOLATILE));
        let value = |func: &Function, access: Inst| {
            func.args(access).get(1).copied().unwrap_or_else(|| func.result(access))
        };
        if let Some(location) = location {
            let key = (func.args(inst)[0], func.ty(value(func, inst)));
            let earlier = self.accesses.get(scope, &key).filter(|&(earlier, _)| func.has_inst(earlier));
            let is_load = matches!(func.op(inst), Op::Load(_));
            // A store that may trap stays unless a store has shown the memory to be writable. A store also
            // gives allocated memory its type, and may be what undoes a store of another type.
            let watched = if is_load { location } else { location.untagged() };
            let is_redundant = |earlier: Inst| {
                is_load
                    || value(func, earlier) == value(func, inst)
                        && func.notes(earlier).type_tag == func.notes(inst).type_tag
                        && (writes(func, earlier)
                            || !func.effects(inst).may_leave()
                                && self.globals.is_one_type(func.notes(inst).type_tag))
            };
            if let Some((earlier, _)) = earlier
                .filter(|&(earlier, since)| is_redundant(earlier) && self.is_intact(func, watched, since))
            {
                return match func.op(earlier) {
                    _ if !is_load => func.remove_inst(inst),
                    Op::Load(_) => self.replace(func, inst, earlier),
                    _ => func.replace_inst(inst, value(func, earlier)),
                };
            }
            if !is_load {
                self.remove_overwritten(func, location, inst);
                self.record(Event::Write(inst));
            }
            self.accesses.insert(scope, key, (inst, self.now));
        } else if writes(func, inst) {
            self.record(Event::Write(inst));
        }
        let effects = func.effects(inst);
        if effects.may_leave()
            || effects.intersects(Effects::OBSERVABLE | Effects::SAFEPOINT | Effects::RETURNS_TWICE)
            // Scopes say nothing of accesses on either side of a declaration.
            || matches!(func.op(inst), Op::DeclareScope(_))
        {
            self.unseen.clear();
        } else if effects.reads() || location.is_some() {
            self.unseen.push(inst);
        }
    }

    /// Lets `earlier` do the work of `inst` too, so it keeps only the promises that both make.
    pub fn replace(&mut self, func: &mut Function, inst: Inst, earlier: Inst) {
        let common = func.flags(earlier) & (func.flags(inst) | !(Flags::POISON | Flags::FAST_MATH));
        let facts = func.notes(earlier).merged(func.notes(inst)).facts;
        if (common, facts) != (func.flags(earlier), func.notes(earlier).facts) {
            func.set_flags(earlier, common);
            func.notes_mut(earlier).facts = facts;
            self.aliases.forget_pointers();
        }
        func.results(inst).zip(func.results(earlier)).for_each(|(old, new)| func.replace_uses(old, new));
        func.remove_inst(inst);
    }

    /// Removes an earlier store to the bytes of `store` that nothing can have seen.
    fn remove_overwritten(&mut self, func: &mut Function, location: Location, store: Inst) {
        let is_twin = |&inst: &Inst| {
            func.has_inst(inst)
                && func.op(inst) == func.op(store)
                && func.args(inst)[0] == func.args(store)[0]
        };
        let Some(back) = self.unseen.iter().rev().take(MAX_OVERWRITE_DISTANCE).position(is_twin) else {
            return;
        };
        let at = self.unseen.len() - 1 - back;
        let (aliases, twin) = (self.aliases.view(func, self.globals), self.unseen[at]);
        let Some(written) =
            Location::of(func, twin).filter(|&written| aliases.alias(written, location) == Alias::Must)
        else {
            return;
        };
        if !func.effects(store).may_leave()
            && !self.unseen[at + 1..]
                .iter()
                .any(|&inst| func.has_inst(inst) && aliases.may_read(inst, written))
        {
            func.remove_inst(twin);
        }
    }

    /// Whether nothing since the time `since` may have written `location`.
    fn is_intact(&mut self, func: &Function, mut location: Location, since: Time) -> bool {
        let aliases = self.aliases.view(func, self.globals);
        let (mut time, mut budget) = (self.now, MAX_WRITES);
        while time > since {
            if let Event::Join(block) = self.history[time - 1].0 {
                self.history[time - 1].0 = Event::Sides(side_writes(func, self.dom, block));
            }
            let (event, before) = &self.history[time - 1];
            let (writers, is_cyclic) = match event {
                Event::Write(inst) => (std::slice::from_ref(inst), false),
                Event::Sides(Some((writers, is_cyclic))) => (&writers[..], *is_cyclic),
                _ => return false,
            };
            let Some(left) = budget.checked_sub(writers.len().max(1)) else { return false };
            // Beyond a cycle or a declaration, an alias scope may be another instance of itself.
            let declares = |&inst: &Inst| func.has_inst(inst) && matches!(func.op(inst), Op::DeclareScope(_));
            location.scopes = location.scopes.filter(|_| !is_cyclic && !writers.iter().any(declares));
            let clobbers = |&inst: &Inst| {
                func.has_inst(inst)
                    && (func.effects(inst).intersects(Effects::SAFEPOINT | Effects::RETURNS_TWICE)
                        || aliases.may_write(inst, location))
            };
            if writers.iter().any(clobbers) {
                return false;
            }
            (time, budget) = (*before, left);
        }
        true
    }
}

/// The writes on the paths from the immediate dominator of `join` to it.
fn side_writes(func: &Function, dom: &DomTree<Block>, join: Block) -> Option<(Vec<Inst>, bool)> {
    let mut seen = FxHashSet::from_iter(dom.idom(join));
    let (mut work, mut writers, mut is_cyclic) = (vec![join], Vec::new(), false);
    while let Some(block) = work.pop() {
        for &edge in func.incoming(block) {
            let source = func.source(edge);
            is_cyclic |= dom.rpo_index(source) >= dom.rpo_index(block);
            if seen.insert(source) {
                writers.extend(func.insts(source).filter(|&inst| writes(func, inst)).take(MAX_WRITES + 1));
                work.push(source);
            }
            if seen.len() > MAX_SIDE_BLOCKS || writers.len() > MAX_WRITES {
                return None;
            }
        }
    }
    Some((writers, is_cyclic))
}
