//! Finds a test, to be made ahead of a nest, under which a condition inside it holds in every iteration.
//!
//! Scalar evolution says what is always so, modulo 2^width. This module asks what would have to be so. It reads
//! values as polynomials over the integers, turns a comparison into inequalities that also rule out wrapping,
//! and removes the counters from those, innermost first, by the limits that exit tests and enclosing branches
//! set. What is left is invariant, and is the test. All its reasoning is about the program as it stands.

mod facts;
mod hoist;
mod linear;
mod numbers;
mod poly;
mod require;
mod test;
mod trace;
mod window;

pub use test::Test;
pub use window::{Trend, Window};

use crate::driver::LoopView;
use crate::tools::recipe::Term;
use facts::{Fact, Limit};
use hoist::{Hoisted, Risk, Risks};
use linear::Linear;
use loopwright_ir::{Block, Inst, Value};
use loopwright_loops::Loop;
use loopwright_memory::LoopMemory;
use numbers::Numbers;
use poly::Poly;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::rc::Rc;
use trace::Trace;

/// The deepest that queries nest.
const MAX_DEPTH: u32 = 64;
/// The queries that any nest may take, and those that each of its blocks adds.
const BASE_FUEL: usize = 3000;
const FUEL_PER_BLOCK: usize = 150;
const MAX_FUEL: usize = 30_000;

/// One conjunct of the test.
#[derive(Clone, Debug, PartialEq)]
enum Clause {
    /// One of these is not negative.
    AnyOf(Vec<Poly>),
    Holds {
        term: Term,
        overflows: Vec<Term>,
    },
}

/// The reasoning about one nest, and the test that it has gathered so far.
pub struct Prover<'a> {
    view: &'a LoopView<'a>,
    region: Loop,
    /// Whether a load may count as invariant on the condition that no store overlaps it.
    tests_overlap: bool,
    numbers: Numbers,
    depth: u32,
    fuel: usize,

    // What is known of the nest.
    memory: OnceCell<LoopMemory<'a>>,
    trace: OnceCell<Rc<Trace>>,
    hoisted: FxHashMap<Value, Option<Hoisted>>,
    risks: Vec<Risk>,
    /// Each risk together with those that it rests on.
    risk_sets: Vec<Risks>,
    linears: FxHashMap<Value, Option<Linear>>,
    limits: FxHashMap<Loop, Option<Limit>>,
    entry_facts: FxHashMap<Block, Vec<Rc<Fact>>>,
    facts: FxHashMap<Block, Rc<[Rc<Fact>]>>,
    idle_freezes: Vec<Inst>,

    // The test.
    conditions: Vec<Clause>,
    /// The facts whose provisos are part of it.
    assumed: Vec<Rc<Fact>>,
    taken: Risks,
}

impl<'a> Prover<'a> {
    pub fn new(view: &'a LoopView<'a>, region: Loop, tests_overlap: bool) -> Self {
        Self {
            view,
            region,
            tests_overlap,
            numbers: Numbers::default(),
            depth: 0,
            fuel: MAX_FUEL.min(BASE_FUEL + FUEL_PER_BLOCK * view.loops.blocks(region).len()),
            memory: OnceCell::new(),
            trace: OnceCell::new(),
            hoisted: FxHashMap::default(),
            risks: Vec::new(),
            risk_sets: Vec::new(),
            linears: FxHashMap::default(),
            limits: FxHashMap::default(),
            entry_facts: FxHashMap::default(),
            facts: FxHashMap::default(),
            idle_freezes: Vec::new(),
            conditions: Vec::new(),
            assumed: Vec::new(),
            taken: 0,
        }
    }

    /// Whether answers were given up for lack of budget.
    pub fn is_exhausted(&self) -> bool {
        self.fuel == 0
    }

    /// Runs a query that may start others, within the budgets.
    fn nested<T>(&mut self, query: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.fuel = self.fuel.checked_sub(1).filter(|_| self.depth < MAX_DEPTH)?;
        self.depth += 1;
        let answer = query(self);
        self.depth -= 1;
        answer
    }

    /// Runs `step`, and takes back what it added to the test if it fails.
    fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let (conditions, assumed, taken) = (self.conditions.len(), self.assumed.len(), self.taken);
        let answer = step(self);
        if answer.is_none() {
            self.conditions.truncate(conditions);
            self.assumed.truncate(assumed);
            self.taken = taken;
        }
        answer
    }

    /// Whether `step` succeeds without making the test any stricter.
    fn is_free(&mut self, step: impl FnOnce(&mut Self) -> Option<()>) -> bool {
        let before = (self.conditions.len(), self.taken);
        self.attempt(|prover| step(prover).filter(|()| (prover.conditions.len(), prover.taken) == before))
            .is_some()
    }
}
