//! The dependences of a nest, and the clauses on which the answers so far rest.

use super::Reason;
use super::test::NestTest;
use super::tile::is_permutable;
use crate::driver::LoopView;
use loopwright_affine::Clauses;
use loopwright_ir::Inst;
use loopwright_loops::Loop;
use loopwright_memory::{Dependences, Distance, Reference, Subscripted};
use std::cell::{OnceCell, RefCell};

/// The most clauses that are gathered for one nest.
const MAX_CLAUSES: usize = 160;

pub struct NestDependences<'a> {
    view: &'a LoopView<'a>,
    root: Loop,
    own: Dependences<'a>,
    /// Those of the larger nest that this one is the inner part of, if there is one.
    outer: OnceCell<Option<Dependences<'a>>>,
    clauses: RefCell<Clauses>,
}

impl<'a> NestDependences<'a> {
    pub fn new(view: &'a LoopView<'a>, root: Loop) -> Self {
        let own = Dependences::new(view.scev, &view.aliases, view.loops, root);
        Self { view, root, own, outer: OnceCell::new(), clauses: RefCell::default() }
    }

    pub fn references(&self) -> &[Reference] {
        self.own.references()
    }

    /// The likely address of `reference`, for a cost model.
    pub fn guess_address(&self, reference: &Reference) -> Option<Subscripted> {
        self.own.address_assuming(reference, &mut Clauses::default())
    }

    /// Has the test make sure of the [guess](Self::guess_address).
    pub fn rely_on_address(&self, reference: &Reference) {
        self.own.address_assuming(reference, &mut self.clauses.borrow_mut());
    }

    /// The distances from `first` to `second`, unless they are independent. The test will make sure of them.
    pub fn between(&self, first: &Reference, second: &Reference) -> Result<Option<Vec<Distance>>, Reason> {
        let mut needed = Clauses::default();
        let distances = self.own.between_assuming(first, second, &mut needed);
        if distances.is_none() && !needed.is_empty() && self.were_tested_apart([first, second]) {
            return Ok(None);
        }
        let mut clauses = self.clauses.borrow_mut();
        clauses.include(&needed);
        if clauses.as_slice().len() > MAX_CLAUSES { Err(Reason::CostlyTest) } else { Ok(distances) }
    }

    /// Whether the test of the larger nest has shown two accesses to be independent. Once a matrix product has
    /// been interchanged because its matrices are apart, jamming its inner loops need not test that of each row.
    fn were_tested_apart(&self, pair: [&Reference; 2]) -> bool {
        let Some(outer) = self.outer.get_or_init(|| self.analyze_outer()) else { return false };
        let find = |own: &Reference| outer.references().iter().find(|other| other.inst() == own.inst());
        let ([Some(first), Some(second)], mut needed) = (pair.map(find), Clauses::default()) else {
            return false;
        };
        outer.between_assuming(first, second, &mut needed).is_none() && {
            outer.simplify(&mut needed);
            needed.is_empty()
        }
    }

    /// Only loops with no other loop beside this nest count, which keeps the work near the nest's size.
    fn analyze_outer(&self) -> Option<Dependences<'a>> {
        let LoopView { scev, loops, .. } = *self.view;
        let around = loops.ancestors(self.root).skip(1);
        let top = around.take_while(|&lp| loops.children(lp).nth(1).is_none()).last()?;
        Some(Dependences::new(scev, &self.view.aliases, loops, top))
    }

    /// Adds the clauses to `test`, but for those that an earlier test has established.
    pub fn finish(&self, test: &mut NestTest) -> Result<(), Reason> {
        let mut clauses = self.clauses.take();
        self.own.simplify(&mut clauses);
        test.require_clauses(self.view, &self.own.symbols(), &clauses)
    }
}

/// The first two accesses of a nest whose dependence may go forward in one loop and backward in another. Only
/// such a dependence ties the loops to their order.
pub fn crossing_pair(view: &LoopView<'_>, root: Loop) -> Option<[Inst; 2]> {
    let deps = Dependences::new(view.scev, &view.aliases, view.loops, root);
    let all = deps.references();
    let mut pairs = all.iter().enumerate().flat_map(|(at, a)| all[at..].iter().map(move |b| [a, b]));
    let crosses = |&[a, b]: &[&Reference; 2]| {
        (a.is_store() || b.is_store())
            && deps
                .between_assuming(a, b, &mut Clauses::default())
                .is_some_and(|found| !is_permutable(&found))
    };
    pairs.find(crosses).map(|pair| pair.map(Reference::inst))
}
