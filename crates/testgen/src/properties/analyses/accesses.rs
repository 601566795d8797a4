//! Claims that two accesses share no byte, or do so only at certain distances.

use super::Ledger;
use super::evaluate::Moment;
use loopwright_ir::{Block, Inst, Op};
use loopwright_loops::{Loop, LoopForest};
use loopwright_memory::{Alias, Aliases, Dependence, Dependences, Location};
use loopwright_scev::Scev;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// How many earlier accesses to the same bytes an access is compared with.
const REMEMBERED: usize = 12;

/// One execution of a load or a store.
struct Touch {
    inst: Inst,
    location: Location,
    bytes: Range<u128>,
    is_store: bool,
    /// The iteration of each loop, by index.
    iterations: Vec<u128>,
}

pub(super) struct Claims<'a> {
    aliases: Aliases<'a>,
    /// For each loop as the root of a nest.
    nests: Vec<Dependences<'a>>,
    dependences: FxHashMap<(Loop, Inst, Inst), Option<Dependence>>,
    touches: Vec<Touch>,
    /// The positions in `touches` of those that reach into each aligned word.
    by_word: FxHashMap<u128, Vec<usize>>,
    /// The position in `touches` at which the present block began, and the present run of each loop.
    block_start: usize,
    run_starts: Vec<usize>,
}

impl<'a> Claims<'a> {
    pub fn new(scev: &'a Scev<'a>, aliases: Aliases<'a>, loops: &'a LoopForest<Block>) -> Self {
        Self {
            nests: loops.loops().map(|root| Dependences::new(scev, &aliases, loops, root)).collect(),
            aliases,
            dependences: FxHashMap::default(),
            touches: Vec::new(),
            by_word: FxHashMap::default(),
            block_start: 0,
            run_starts: vec![0; loops.len()],
        }
    }

    /// Forgets all accesses so far, as when their addresses may be given to new objects.
    pub fn forget(&mut self) {
        self.by_word.clear();
        self.block_start = self.touches.len();
    }

    pub fn enter(&mut self, now: Moment<'_>, header_of: Option<Loop>) {
        self.block_start = self.touches.len();
        if let Some(lp) = header_of.filter(|lp| now.iterations[lp.index()] == 0) {
            self.run_starts[lp.index()] = self.touches.len();
        }
    }

    pub fn before(&mut self, now: Moment<'_>, inst: Inst, ledger: &mut Ledger<'_>) {
        let func = now.frame.func();
        if func.op(inst) == Op::StackRestore {
            self.forget();
        }
        let Some(location) = Location::of(func, inst) else { return };
        let Some((start, size)) = now.frame.value(location.pointer).bits().zip(location.size) else { return };
        let (bytes, is_store) = (start..start + u128::from(size), matches!(func.op(inst), Op::Store(_)));
        let new = Touch { inst, location, bytes, is_store, iterations: now.iterations.to_vec() };
        for old in self.touches[self.block_start..].iter().rev().take(REMEMBERED) {
            if self.aliases.alias(old.location, location) == Alias::Must {
                ledger.note("equal addresses", old.bytes == new.bytes, || describe(now, old, &new));
            }
        }
        for word in new.bytes.start / 4..new.bytes.end.div_ceil(4) {
            let earlier = self.by_word.entry(word).or_default();
            let recent = earlier[earlier.len().saturating_sub(REMEMBERED)..].to_vec();
            earlier.push(self.touches.len());
            recent.into_iter().for_each(|position| self.compare(now, position, &new, ledger));
        }
        self.touches.push(new);
    }

    fn compare(&mut self, now: Moment<'_>, position: usize, new: &Touch, ledger: &mut Ledger<'_>) {
        let (old, func, loops) = (&self.touches[position], now.frame.func(), now.loops);
        // `noalias` and type tags promise nothing about bytes that are only read.
        if !(old.is_store || new.is_store)
            || old.bytes.end <= new.bytes.start
            || new.bytes.end <= old.bytes.start
        {
            return;
        }
        // Memory may change its type, so tags show only that a load does not read the last store.
        let is_last_store = |word| {
            self.by_word[&word].iter().rfind(|&&at| self.touches.get(at).is_some_and(|touch| touch.is_store))
                == Some(&position)
        };
        let earlier = if !new.is_store && is_last_store(new.bytes.start / 4) {
            old.location
        } else {
            old.location.untyped()
        };
        let mut may_meet = |aliases: &Aliases<'_>| {
            ledger.note("aliasing", aliases.alias(earlier, new.location) != Alias::No, || {
                describe(now, old, new)
            });
        };
        may_meet(&if position >= self.block_start {
            self.aliases.clone()
        } else {
            self.aliases.across_cycles()
        });
        let around = std::iter::successors(loops.innermost(func.block_of(new.inst)), |&lp| loops.parent(lp));
        for root in around.filter(|root| position >= self.run_starts[root.index()]) {
            let nest = &self.nests[root.index()];
            let find = |inst| nest.references().iter().find(|reference| reference.inst() == inst);
            let entry = self.dependences.entry((root, old.inst, new.inst));
            let dependence = entry.or_insert_with(|| Some(nest.between(find(old.inst)?, find(new.inst)?)));
            let Some((dependence, reference)) = dependence.as_ref().zip(find(new.inst)) else { continue };
            let apart = |lp: &Loop| new.iterations[lp.index()] as i128 - old.iterations[lp.index()] as i128;
            let is_allowed = dependence.distances().is_some_and(|distances| {
                distances.iter().zip(reference.loops()).all(|(distance, lp)| distance.allows(apart(lp)))
            });
            ledger.note("a dependence", is_allowed || !now.satisfies(dependence.assumptions()), || {
                let observed: Vec<i128> = reference.loops().iter().map(apart).collect();
                format!(
                    "{}, at distances {observed:?} and not {:?}",
                    describe(now, old, new),
                    dependence.distances()
                )
            });
        }
    }
}

fn describe(now: Moment<'_>, old: &Touch, new: &Touch) -> String {
    let name = |touch: &Touch| now.frame.func().value_name(touch.location.pointer).unwrap_or("a constant");
    format!("%{} reaches {:?} and %{} reaches {:?}", name(old), old.bytes, name(new), new.bytes)
}
