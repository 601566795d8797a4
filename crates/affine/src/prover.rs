//! The state of the reasoning about one nest, and what it asks of its client.

use crate::domain::{Fact, Limit};
use crate::exact::LateStart;
use crate::lift::Lifted;
use crate::{Clauses, Span, Symbols};
use loopwright_cfg::DomTree;
use loopwright_ir::{Block, Function, Inst, Int, Value};
use loopwright_loops::{Loop, LoopForest};
use loopwright_scev::Scev;
use rustc_hash::FxHashMap;
use std::fmt;
use std::rc::Rc;

/// The deepest that queries nest.
const MAX_DEPTH: u32 = 64;
/// The queries that one test may take, and those that each block of the nest adds.
const BASE_FUEL: usize = 3000;
const FUEL_PER_BLOCK: usize = 150;
const MAX_FUEL: usize = 30_000;
/// The most clauses of one test. Every step of a proof looks at all of them.
const MAX_CLAUSES: usize = 32;

/// A set of instructions, such as loads, that the client would run ahead of the nest. It numbers the bits.
pub type Hoists = u64;

/// A number that stays the same while the nest runs.
#[derive(Clone, Copy, Debug)]
pub struct Invariant<K> {
    /// The client's name for a number. Equal keys are equal numbers.
    pub key: K,
    /// What is added to that number, as to the address of a global for one of its elements.
    pub offset: i64,
    /// The value of the key, if that is known.
    pub constant: Option<Int>,
    /// The key's signed range, unless it is poison.
    pub span: Option<Span>,
    /// What must run ahead of the nest to compute it.
    pub hoists: Hoists,
}

/// What the answers are for. This only chooses among answers that are all right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// The test should pass whenever the program's own checks would. So an invariant stays whole, since its
    /// parts may well wrap, and a stride of unknown sign is bounded for both signs.
    Checks,
    /// The polynomials of different accesses should cancel. So invariants are multiplied out, sizes are taken
    /// to be positive, and a counter with a stride is bounded by its limit without rounding.
    Subscripts,
}

/// The client's view of what does not change in the nest.
pub trait Invariants {
    /// How it names an invariant.
    type Key: PartialEq;

    /// What it wants the answers for.
    const PURPOSE: Purpose;

    /// Whether `value` is the same throughout the nest.
    fn is_invariant(&mut self, value: Value) -> bool;

    /// What is known of an integer or a pointer that [is invariant](Self::is_invariant).
    fn describe(&mut self, value: Value) -> Option<Invariant<Self::Key>>;

    /// The low `width` bits of the counter of `lp`, which is a loop around the nest.
    fn outer_counter(&mut self, _lp: Loop, _width: u32) -> Option<Invariant<Self::Key>> {
        None
    }

    /// Whether invariant sums and products of 32 bits are multiplied out, whatever the purpose. A stride of `n << 3`
    /// then shows that it is a row of `n`.
    fn opens_narrow_products(&self) -> bool {
        false
    }

    /// The operand of a `freeze`, if it can be read in its place.
    fn thaw(&mut self, _freeze: Inst) -> Option<Value> {
        None
    }

    /// The operand that a minimum, a maximum or a `select` is in all iterations that the client cares about. For a
    /// saturating difference, the first operand says that it does not saturate.
    fn usual_operand(&self, _choice: Inst) -> Option<Value> {
        None
    }

    /// If bit `index` of [`Hoists`] is a load: that, and the stores of the nest that must be tested to miss it.
    fn conflicts(&self, _index: u32) -> Option<(Inst, Vec<Inst>)> {
        None
    }
}

/// The reasoning about one nest, and the clauses that it has gathered so far.
pub struct Prover<'a, I: Invariants> {
    pub(crate) func: &'a Function,
    pub(crate) dom: &'a DomTree<Block>,
    pub(crate) loops: &'a LoopForest<Block>,
    pub(crate) scev: &'a Scev<'a>,
    pub(crate) root: Loop,
    /// The last of the neighbours of `root` that count as part of the nest, or else `root`.
    last: Loop,
    pub(crate) allows_late_starts: bool,
    pub(crate) invariants: I,
    pub(crate) symbols: Symbols<I::Key>,
    depth: u32,
    fuel: usize,
    pub(crate) max_clauses: usize,

    // What is known of the nest, whatever the test.
    pub(crate) lifted: FxHashMap<Value, Option<Lifted>>,
    pub(crate) limits: FxHashMap<Loop, Option<Limit>>,
    pub(crate) late_starts: FxHashMap<Loop, Option<LateStart>>,
    pub(crate) entry_facts: FxHashMap<Block, Vec<Rc<Fact>>>,
    pub(crate) facts: FxHashMap<Block, Rc<[Rc<Fact>]>>,

    // The test.
    pub(crate) clauses: Clauses,
    /// What the client tests in any case.
    pub(crate) granted: Clauses,
    pub(crate) hoists: Hoists,
    /// The facts whose provisos it covers. The first `unconditional` of them needed no clause.
    pub(crate) assumed: Vec<Rc<Fact>>,
    unconditional: usize,
}

impl<I: Invariants> fmt::Debug for Prover<'_, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prover")
            .field("root", &self.root)
            .field("clauses", &self.clauses)
            .finish_non_exhaustive()
    }
}

impl<'a, I: Invariants> Prover<'a, I> {
    /// A prover for the nest of `root`, whose test will stand ahead of that loop. All work is lazy.
    pub fn new(scev: &'a Scev<'a>, root: Loop, invariants: I) -> Self {
        let (func, dom, loops) = scev.subject();
        let mut prover = Self {
            func,
            dom,
            loops,
            scev,
            root,
            last: root,
            allows_late_starts: false,
            invariants,
            symbols: Symbols(Vec::new()),
            depth: 0,
            fuel: 0,
            max_clauses: MAX_CLAUSES,
            lifted: FxHashMap::default(),
            limits: FxHashMap::default(),
            late_starts: FxHashMap::default(),
            entry_facts: FxHashMap::default(),
            facts: FxHashMap::default(),
            clauses: Clauses::default(),
            granted: Clauses::default(),
            hoists: 0,
            assumed: Vec::new(),
            unconditional: 0,
        };
        prover.refuel();
        prover
    }

    /// A prover for the sibling loops from `root` to `last`, whose test will stand ahead of the first.
    ///
    /// Its counters name iterations and need not count them: that of a loop which starts at a maximum begins
    /// above 0. [`exact_bounds`](Self::exact_bounds) says where.
    pub fn for_region(scev: &'a Scev<'a>, [root, last]: [Loop; 2], invariants: I) -> Self {
        Self { last, allows_late_starts: true, ..Self::new(scev, root, invariants) }
    }

    /// Whether `lp` is part of the nest. Loops are numbered in preorder.
    pub(crate) fn is_own(&self, lp: Loop) -> bool {
        (self.root..self.last).contains(&lp) || self.loops.contains_loop(self.last, lp)
    }

    pub(crate) fn is_in_own_loop(&self, block: Block) -> bool {
        self.loops.innermost(block).is_some_and(|lp| self.is_own(lp))
    }

    fn refuel(&mut self) {
        self.fuel = MAX_FUEL.min(BASE_FUEL + FUEL_PER_BLOCK * self.loops.blocks(self.root).len());
    }

    /// Multiplies the budgets of the present test, for a client that has much to ask of it.
    pub fn enlarge_budgets(&mut self, factor: usize) {
        (self.fuel, self.max_clauses) = (self.fuel * factor, MAX_CLAUSES * factor);
    }

    /// The client's view, and the symbols that have been made of it.
    pub fn parts(&mut self) -> (&mut I, &mut Symbols<I::Key>) {
        (&mut self.invariants, &mut self.symbols)
    }

    /// The client's view.
    pub fn invariants(&self) -> &I {
        &self.invariants
    }

    /// The symbols of its polynomials.
    pub fn symbols(&self) -> &Symbols<I::Key> {
        &self.symbols
    }

    /// What the answers so far need to run ahead of the nest.
    pub fn hoists(&self) -> Hoists {
        self.hoists
    }

    /// Whether answers were given up for lack of budget.
    pub fn is_exhausted(&self) -> bool {
        self.fuel == 0
    }

    /// The clauses on which the answers so far rest. Later answers start a new test, with a new budget.
    pub fn finish_test(&mut self) -> Clauses {
        if self.clauses.is_empty() && self.hoists == 0 {
            self.unconditional = self.assumed.len();
        }
        self.assumed.truncate(self.unconditional);
        self.hoists = 0;
        self.refuel();
        std::mem::take(&mut self.clauses)
    }

    /// Promises that these clauses will be tested, so that all later answers may rest on them for free.
    pub fn grant(&mut self, clauses: &Clauses) {
        self.granted.include(clauses);
    }

    /// Runs a query that may start others, within the budgets.
    pub(crate) fn nested<T>(&mut self, query: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.fuel = self.fuel.checked_sub(1).filter(|_| self.depth < MAX_DEPTH)?;
        self.depth += 1;
        let answer = query(self);
        self.depth -= 1;
        answer
    }

    /// Runs `step`, and takes back what it added to the test if it fails.
    pub(crate) fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let (clauses, assumed, hoists) = (self.clauses.0.len(), self.assumed.len(), self.hoists);
        let answer = step(self);
        if answer.is_none() {
            self.clauses.0.truncate(clauses);
            self.assumed.truncate(assumed);
            self.hoists = hoists;
        }
        answer
    }

    /// Whether `step` succeeds without making the test any stricter.
    pub(crate) fn is_free(&mut self, step: impl FnOnce(&mut Self) -> Option<()>) -> bool {
        let before = self.strictness();
        self.attempt(|prover| step(prover).filter(|()| prover.strictness() == before)).is_some()
    }

    /// Changes whenever the test grows.
    pub(crate) fn strictness(&self) -> (usize, Hoists) {
        (self.clauses.0.len(), self.hoists)
    }

    pub(crate) fn is_outside(&self, lp: Loop, value: Value) -> bool {
        self.func.def_block(value).is_none_or(|block| !self.loops.contains(lp, block))
    }
}
