//! Which function refers to which.

use super::Unit;
use loopwright_ir::{Constant, Flags, Function, Globals, Symbol, Value};
use std::sync::OnceLock;

/// References between the bodies of a module, which are named by their position.
#[derive(Default)]
pub(super) struct CallGraph {
    /// The position of each symbol's body.
    bodies: Vec<Option<usize>>,
    /// For each body, the bodies that it calls, and those that it names otherwise.
    references: Vec<Vec<Reference>>,
    /// Whether something other than a body may reach it.
    rooted: Vec<bool>,
    /// The bodies that call through a pointer, and those whose address a pointer may hold.
    indirect_callers: Vec<usize>,
    indirect_callees: Vec<usize>,
    /// The references to each body when the stage began, and now.
    reference_counts: Vec<u32>,
    remaining: Vec<u32>,
    /// Whether any body has an `invariant` load.
    pub has_invariant_load: bool,
    /// Whether each body lies on a cycle of references, or between two.
    is_cyclic: OnceLock<Vec<bool>>,
}

/// The functions that one body names, and whether it calls them there.
#[derive(Default)]
pub(super) struct Mentions {
    list: Vec<(Symbol, bool)>,
    calls_indirectly: bool,
    has_invariant_load: bool,
    revision: Option<u64>,
}

impl Mentions {
    /// Costs least right after a pass, while the function is in the processor's cache.
    pub fn refresh(&mut self, func: &Function, globals: &Globals) {
        if self.revision.replace(func.revision()) == Some(func.revision()) {
            return;
        }
        self.list.clear();
        (self.calls_indirectly, self.has_invariant_load) = (false, false);
        let mut note = |value: Value, is_call: bool| {
            if let Some(Constant::Address(symbol, _)) = func.as_constant(value)
                && globals[symbol].data().is_none()
            {
                self.list.push((symbol, is_call));
            }
        };
        for block in func.blocks() {
            for inst in func.insts(block) {
                self.has_invariant_load |= func.flags(inst).contains(Flags::INVARIANT);
                // An alias hides its function as a pointer does.
                self.calls_indirectly |= func.op(inst).is_call()
                    && func.callee(inst).is_none_or(|symbol| globals[symbol].callable().is_none());
                for (index, &arg) in func.args(inst).iter().enumerate() {
                    note(arg, index == 0 && func.op(inst).is_call());
                }
            }
            let passed = func.outgoing(block).iter().flat_map(|&edge| func.edge_args(edge));
            passed.for_each(|&arg| note(arg, false));
        }
    }

    fn references(&self, bodies: &[Option<usize>]) -> Vec<Reference> {
        let resolve =
            |&(symbol, is_call): &(Symbol, bool)| Some(Reference { to: bodies[symbol.index()]?, is_call });
        self.list.iter().filter_map(resolve).collect()
    }
}

#[derive(Clone, Copy)]
struct Reference {
    to: usize,
    is_call: bool,
}

impl CallGraph {
    pub fn new(globals: &Globals, units: &[Option<Unit>]) -> Self {
        let mut bodies = vec![None; globals.symbols().len()];
        let mut rooted = vec![false; units.len()];
        let (mut indirect_callers, mut indirect_callees) = (Vec::new(), Vec::new());
        for (at, unit) in units.iter().enumerate() {
            let Some(Unit { func, mentions, .. }) = unit else { continue };
            let symbol = &globals[func.symbol()];
            bodies[func.symbol().index()] = Some(at);
            rooted[at] = !symbol.linkage.is_removable() || symbol.hidden_uses;
            indirect_callers.extend(mentions.calls_indirectly.then_some(at));
            indirect_callees.extend(symbol.hidden_uses.then_some(at));
        }
        let initializers = globals.symbols().filter_map(|(_, symbol)| symbol.data()?.initializer.as_ref());
        for at in initializers.flat_map(|data| &data.pointers).filter_map(|(_, to, _)| bodies[to.index()]) {
            rooted[at] = true;
            indirect_callees.push(at);
        }
        let of_unit = |unit: &Option<Unit>| unit.as_ref().map(|unit| unit.mentions.references(&bodies));
        let references: Vec<_> = units.iter().map(|unit| of_unit(unit).unwrap_or_default()).collect();
        let mut reference_counts = vec![0; units.len()];
        for reference in references.iter().flatten() {
            reference_counts[reference.to] += 1;
            indirect_callees.extend((!reference.is_call).then_some(reference.to));
        }
        Self {
            bodies,
            references,
            rooted,
            indirect_callers,
            indirect_callees,
            remaining: reference_counts.clone(),
            reference_counts,
            has_invariant_load: units.iter().flatten().any(|unit| unit.mentions.has_invariant_load),
            is_cyclic: OnceLock::new(),
        }
    }

    /// Takes note of what these bodies mention now. Returns the bodies that have thereby lost their last
    /// reference, directly or through each other.
    pub fn update<'m>(&mut self, changed: impl Iterator<Item = (usize, &'m Mentions)>) -> Vec<usize> {
        let mut dropped = Vec::new();
        for (at, mentions) in changed {
            let references = mentions.references(&self.bodies);
            references.iter().for_each(|reference| self.remaining[reference.to] += 1);
            dropped.extend(std::mem::replace(&mut self.references[at], references));
        }
        let mut unused = Vec::new();
        while let Some(Reference { to, .. }) = dropped.pop() {
            self.remaining[to] -= 1;
            if self.remaining[to] == 0 && !self.rooted[to] {
                unused.push(to);
                dropped.append(&mut self.references[to]);
            }
        }
        unused
    }

    /// Whether the body of `symbol` calls a function that has one.
    pub fn calls_a_body(&self, symbol: Symbol) -> bool {
        self.body(symbol).is_some_and(|at| self.references[at].iter().any(|reference| reference.is_call))
    }

    pub fn body(&self, symbol: Symbol) -> Option<usize> {
        *self.bodies.get(symbol.index())?
    }

    /// Whether the body at `at` can go once its only reference does.
    pub fn has_single_use(&self, at: usize) -> bool {
        !self.rooted[at] && self.reference_counts[at] == 1
    }

    /// Whether the body at `at` may reach itself.
    pub fn may_recur(&self, at: usize) -> bool {
        self.is_cyclic.get_or_init(|| {
            let mut callees: Vec<Vec<usize>> = self
                .references
                .iter()
                .map(|list| list.iter().map(|reference| reference.to).collect())
                .collect();
            // One more node stands for all calls through pointers.
            let pointer = callees.len();
            self.indirect_callers.iter().for_each(|&from| callees[from].push(pointer));
            callees.push(self.indirect_callees.clone());
            let mut callers = vec![Vec::new(); callees.len()];
            for (from, list) in callees.iter().enumerate() {
                list.iter().for_each(|&to| callers[to].push(from));
            }
            follows_cycle(&callees)
                .into_iter()
                .zip(follows_cycle(&callers))
                .map(|(after, before)| after && before)
                .collect()
        })[at]
    }

    /// Groups of bodies, each after those that it calls, except for the calls that close a cycle.
    pub fn bottom_up(&self) -> Vec<Vec<usize>> {
        let count = self.references.len();
        let (mut seen, mut wave_of) = (vec![false; count], vec![None; count]);
        let mut waves: Vec<Vec<usize>> = Vec::new();
        let callees = |at: usize| self.references[at].iter().filter(|r| r.is_call).map(|r| r.to);
        for root in 0..count {
            if std::mem::replace(&mut seen[root], true) {
                continue;
            }
            let mut stack = vec![(root, callees(root))];
            while let Some((at, rest)) = stack.last_mut() {
                if let Some(next) = rest.find(|&next| !std::mem::replace(&mut seen[next], true)) {
                    stack.push((next, callees(next)));
                    continue;
                }
                let wave = callees(*at)
                    .filter_map(|callee| wave_of[callee])
                    .max()
                    .map_or(0, |below: usize| below + 1);
                wave_of[*at] = Some(wave);
                waves.resize_with(waves.len().max(wave + 1), Vec::new);
                waves[wave].push(*at);
                stack.pop();
            }
        }
        waves
    }

    /// The bodies that nothing can reach.
    pub fn unused(&self) -> Vec<usize> {
        let mut reached = self.rooted.clone();
        let mut work: Vec<usize> = (0..reached.len()).filter(|&at| reached[at]).collect();
        while let Some(at) = work.pop() {
            work.extend(
                self.references[at]
                    .iter()
                    .map(|r| r.to)
                    .filter(|&to| !std::mem::replace(&mut reached[to], true)),
            );
        }
        (0..reached.len()).filter(|&at| !reached[at]).collect()
    }
}

/// Whether a cycle leads to each node. Those are what remains when nodes that nothing enters are taken away in turn.
fn follows_cycle(successors: &[Vec<usize>]) -> Vec<bool> {
    let mut entering = vec![0usize; successors.len()];
    successors.iter().flatten().for_each(|&to| entering[to] += 1);
    let mut free: Vec<usize> = (0..successors.len()).filter(|&at| entering[at] == 0).collect();
    while let Some(at) = free.pop() {
        for &to in &successors[at] {
            entering[to] -= 1;
            free.extend((entering[to] == 0).then_some(to));
        }
    }
    entering.into_iter().map(|count| count > 0).collect()
}
