//! Remembered answers, and the limit on how deeply queries may nest.
//!
//! Counts and expressions depend on each other: a count reads the exit test, and an extension in that test
//! asks whether a counter wraps, which the count would tell. The inner query then gets no count, and what is
//! learnt from that moment on is forgotten once the count is there.

use crate::count::Exit;
use crate::counters::Counter;
use crate::prove::Fact;
use crate::{CountError, Expr, Range, Scev, Sign};
use loopwright_ir::{Block, Edge, Effects, IntPred, Value};
use loopwright_loops::Loop;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::rc::Rc;

/// Keeps the deepest chain of queries within a stack of 256 KB, in an optimized build.
const MAX_DEPTH: u32 = 40;
/// Enough for a small loop, which spares a table its first few growths.
pub(crate) const FIRST_CAPACITY: usize = 28;

pub(crate) struct Table<K, V> {
    entries: RefCell<FxHashMap<K, V>>,
    provisional: RefCell<Vec<K>>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { entries: RefCell::default(), provisional: RefCell::default() }
    }
}

impl<K: Copy + Eq + Hash, V: Clone> Table<K, V> {
    pub fn get(&self, key: K) -> Option<V> {
        self.entries.borrow().get(&key).cloned()
    }

    pub fn set(&self, key: K, value: V) {
        let mut entries = self.entries.borrow_mut();
        if entries.is_empty() {
            entries.reserve(FIRST_CAPACITY);
        }
        entries.insert(key, value);
    }

    fn forget_provisional(&self) {
        let mut entries = self.entries.borrow_mut();
        for key in self.provisional.take() {
            entries.remove(&key);
        }
    }
}

#[derive(Default)]
pub(crate) struct Cache {
    pub exprs: Table<Value, Expr>,
    /// The two values that were last found to have an expression.
    pub values: Table<Expr, [Value; 2]>,
    pub extensions: Table<(Value, Sign, u32), Expr>,
    pub counters: Table<Value, Counter>,
    /// Values whose expression grew too large. So would that of all that is computed from them.
    pub oversized: RefCell<FxHashSet<Value>>,
    pub ranges: Table<Expr, Range>,
    pub no_wrap: Table<(Expr, Sign), bool>,
    pub drifts: Table<(Value, Sign), Option<(IntPred, Value)>>,
    /// `None` while they are being counted.
    pub exits: Table<Loop, Option<Rc<[Exit]>>>,
    pub exit_positions: Table<(Loop, Edge), usize>,
    pub counts: Table<Loop, Result<Expr, CountError>>,
    pub max_counts: Table<Loop, Option<u128>>,
    pub effects: Table<Loop, Effects>,
    pub entry_facts: Table<Block, Option<Rc<[Fact]>>>,
    pub checks: Table<Block, Option<Rc<[Fact]>>>,
    pub is_finding_drift: Cell<bool>,
    depth: Cell<u32>,
    counting: Cell<u32>,
    missed_a_count: Cell<bool>,
}

impl Scev<'_> {
    /// Runs a query inside another, unless they are nested too deeply.
    pub(crate) fn nested<T>(&self, query: impl FnOnce() -> T) -> Option<T> {
        let depth = self.depth();
        (depth < MAX_DEPTH).then(|| {
            self.cache.depth.set(depth + 1);
            let answer = query();
            self.cache.depth.set(depth);
            answer
        })
    }

    pub(crate) fn depth(&self) -> u32 {
        self.cache.depth.get()
    }

    /// Stores an answer that a missing count may have made vaguer.
    pub(crate) fn remember<K: Copy + Eq + Hash, V: Clone>(&self, table: &Table<K, V>, key: K, value: V) -> V {
        if self.cache.missed_a_count.get() {
            table.provisional.borrow_mut().push(key);
        }
        table.set(key, value.clone());
        value
    }

    /// The remembered answer to a query, or else a new one. A query that meets itself gets `vague`.
    pub(crate) fn memoized<K: Copy + Eq + Hash, V: Clone>(
        &self,
        table: &Table<K, V>,
        key: K,
        vague: V,
        query: impl FnOnce() -> V,
    ) -> V {
        let compute = || {
            table.set(key, vague.clone());
            self.remember(table, key, query())
        };
        table.get(key).or_else(|| self.nested(compute)).unwrap_or(vague)
    }

    /// The exits of `lp`, which `count` works out once. There are none to be had while it runs.
    pub(crate) fn counted_once(&self, lp: Loop, count: impl FnOnce() -> Rc<[Exit]>) -> Option<Rc<[Exit]>> {
        let cache = &self.cache;
        if let Some(known) = cache.exits.get(lp) {
            cache.missed_a_count.set(cache.missed_a_count.get() || known.is_none());
            return known;
        }
        self.nested(|| {
            cache.exits.set(lp, None);
            cache.counting.set(cache.counting.get() + 1);
            let exits = count();
            cache.exits.set(lp, Some(Rc::clone(&exits)));
            cache.counting.set(cache.counting.get() - 1);
            if cache.counting.get() == 0 && cache.missed_a_count.take() {
                cache.exprs.forget_provisional();
                cache.extensions.forget_provisional();
                cache.ranges.forget_provisional();
                cache.no_wrap.forget_provisional();
                cache.drifts.forget_provisional();
                cache.counts.forget_provisional();
                cache.max_counts.forget_provisional();
            }
            exits
        })
    }
}
