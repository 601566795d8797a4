//! Dependence analysis: in which iterations two accesses of a nest may touch the same bytes.
//!
//! ```text
//!   for i in 0..n, j in 0..i:   store a[i*n + j];  load a[j*n + i]       the load is in iteration (i', j')
//!
//!   lift         8n*j' + 8i' - 8n*i - 8j      the difference of the addresses, in -7..=7 where they meet
//!   subscripts   j' = i  and  i' = j          because i' - j stays within a row
//!   solve        with j < i and j' < i'       no solution: the halves of the triangle are independent
//! ```
//! The affine library lifts the addresses and knows the iteration domain. What a step cannot prove, it adds to
//! the clauses of a run-time test, so an answer holds only where those do.

mod assumptions;
mod distance;
mod footprint;
mod region;
mod solve;
mod subscripts;

pub use distance::Distance;
pub use region::{AffineRegion, Meeting, Pointer};

use crate::{Alias, Aliases, Location};
use assumptions::Lowering;
use footprint::{Footprint, Footprints};
use loopwright_affine::{Clause, Clauses, Symbols};
use loopwright_ir::{Block, Function, Inst, Op, Value};
use loopwright_loops::{Loop, LoopForest};
use loopwright_scev::{Assumption, Expr, Scev};
use rustc_hash::FxHashMap;
use std::cell::{Ref, RefCell};
use std::fmt;

/// A load or a store of a nest.
#[derive(Clone, Debug)]
pub struct Reference {
    inst: Inst,
    block: Block,
    location: Location,
    size: u32,
    is_store: bool,
    loops: Vec<Loop>,
}

/// All that the distances of an access depend on: its pointer, its size and its block. The load and the store of
/// an update have the same, and share the work.
type Shape = (Value, u32, Block);

/// The distances of two accesses unless they are independent, and the clauses on which that rests.
type Answer = (Option<Vec<Distance>>, Clauses);

impl Reference {
    fn new(func: &Function, footprints: &Footprints<'_>, inst: Inst) -> Option<Self> {
        let (location, block) = (Location::of(func, inst)?, func.block_of(inst));
        let (size, is_store) = (location.size? as u32, matches!(func.op(inst), Op::Store(_)));
        Some(Self { inst, block, location, size, is_store, loops: footprints.prover.loops_around(block) })
    }

    fn shape(&self) -> Shape {
        (self.location.pointer, self.size, self.block)
    }

    /// The load or the store.
    pub fn inst(&self) -> Inst {
        self.inst
    }

    /// Whether it writes.
    pub fn is_store(&self) -> bool {
        self.is_store
    }

    /// The number of bytes.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The loops around it, from the root of the nest inward.
    pub fn loops(&self) -> &[Loop] {
        &self.loops
    }
}

/// An address as `start + Σ stride * iteration`, where iterations count from 0.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Subscripted {
    /// The pointer for the first iteration of every loop. It is invariant in the nest, as the strides are.
    pub start: Expr,
    /// The bytes that an iteration adds, for each of [`Reference::loops`].
    pub strides: Vec<Expr>,
    /// What must hold before the nest, such as that a narrow index does not wrap.
    pub assumptions: Vec<Assumption>,
}

/// What is known of two accesses.
#[derive(Clone, Debug)]
pub struct Dependence {
    distances: Option<Vec<Distance>>,
    assumptions: Vec<Assumption>,
}

impl Dependence {
    /// For each loop around both, from the root inward, how far apart the iterations are in which they touch
    /// a common byte. `None` if they never do within one run of the nest.
    pub fn distances(&self) -> Option<&[Distance]> {
        self.distances.as_deref()
    }

    /// What must hold on entry to the nest. Otherwise nothing is known.
    pub fn assumptions(&self) -> &[Assumption] {
        &self.assumptions
    }
}

/// The dependences among the loads and stores of one nest. Other instructions that touch memory are the
/// caller's concern.
///
/// Each question has two forms. One states what it assumes as [`Assumption`]s of scalar evolution. The other adds
/// it to [`Clauses`], of which the affine library makes a shorter test.
pub struct Dependences<'a> {
    scev: &'a Scev<'a>,
    root: Loop,
    aliases: Aliases<'a>,
    references: Vec<Reference>,
    is_reducible: bool,
    footprints: RefCell<Footprints<'a>>,
    answers: RefCell<FxHashMap<[Shape; 2], Option<Answer>>>,
}

impl fmt::Debug for Dependences<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dependences").field("references", &self.references).finish_non_exhaustive()
    }
}

impl<'a> Dependences<'a> {
    /// Walks the nest of `root` once.
    pub fn new(scev: &'a Scev<'a>, aliases: &Aliases<'a>, loops: &'a LoopForest<Block>, root: Loop) -> Self {
        let (func, footprints) = (aliases.func, Footprints::new(scev, root));
        let insts = loops.blocks(root).iter().flat_map(|&block| func.insts(block));
        let references = insts.filter_map(|inst| Reference::new(func, &footprints, inst)).collect();
        let (aliases, is_reducible) = (aliases.across(loops, root), !loops.has_irreducible_cycle(root));
        Self {
            scev,
            root,
            aliases,
            references,
            is_reducible,
            footprints: footprints.into(),
            answers: RefCell::default(),
        }
    }

    /// The loads and stores, each after those that dominate it.
    pub fn references(&self) -> &[Reference] {
        &self.references
    }

    /// The address of `reference`, if it is linear in the iterations.
    pub fn address(&self, reference: &Reference) -> Option<Subscripted> {
        let mut clauses = Clauses::default();
        let address = self.address_assuming(reference, &mut clauses)?;
        Some(Subscripted { assumptions: self.lower(clauses, [reference; 2])?, ..address })
    }

    /// Like [`address`](Self::address), but what it assumes is added to `clauses`.
    pub fn address_assuming(&self, reference: &Reference, clauses: &mut Clauses) -> Option<Subscripted> {
        let address = self.footprints.borrow_mut().address(reference)?;
        let (symbols, width) = (self.symbols(), self.scev.width(address.base));
        let bytes = |poly| assumptions::wrapped(self.scev, &symbols, poly, width);
        let start = assumptions::pointer(self.scev, address.base, bytes(&address.start)?);
        let strides = address.strides.iter().map(bytes).collect::<Option<_>>()?;
        clauses.include(&address.clauses);
        Some(Subscripted { start, strides, assumptions: Vec::new() })
    }

    /// The dependence from `first` to `second`, which may be the same access.
    pub fn between(&self, first: &Reference, second: &Reference) -> Dependence {
        let mut clauses = Clauses::default();
        let distances = self.between_assuming(first, second, &mut clauses);
        match self.lower(clauses, [first, second]) {
            Some(assumptions) => Dependence { distances, assumptions },
            None => Dependence { distances: Some(unknown([first, second])), assumptions: Vec::new() },
        }
    }

    /// The [distances](Dependence::distances) from `first` to `second`. What they assume is added to `clauses`.
    pub fn between_assuming(
        &self,
        first: &Reference,
        second: &Reference,
        clauses: &mut Clauses,
    ) -> Option<Vec<Distance>> {
        if self.aliases.alias(first.location.untyped(), second.location) == Alias::No {
            return None;
        }
        let has_every_direction = |distances: &Vec<Distance>| {
            distances.iter().all(|distance| distance.may_be_forward() && distance.may_be_backward())
        };
        let mut answers = self.answers.borrow_mut();
        let compare = || self.is_reducible.then(|| self.compare([first, second])).flatten();
        match answers.entry([first.shape(), second.shape()]).or_insert_with(compare) {
            // So vague an answer is not worth a test.
            Some((distances, needed))
                if needed.is_empty() || !distances.as_ref().is_some_and(has_every_direction) =>
            {
                clauses.include(needed);
                distances.clone()
            }
            _ => Some(unknown([first, second])),
        }
    }

    /// Drops the clauses that follow from others, or from the branches ahead of the nest, such as an earlier test.
    pub fn simplify(&self, clauses: &mut Clauses) {
        self.footprints.borrow_mut().simplify(clauses);
    }

    /// The symbols of which the clauses speak. Drop the borrow before the next question.
    pub fn symbols(&self) -> Ref<'_, Symbols<Expr>> {
        Ref::map(self.footprints.borrow(), |footprints| footprints.prover.symbols())
    }

    fn compare(&self, pair: [&Reference; 2]) -> Option<Answer> {
        let footprints = &mut *self.footprints.borrow_mut();
        let (first, second) = (footprints.of(pair[0])?, footprints.of(pair[1])?);
        let mut clauses = first.clauses.clone();
        clauses.include(&second.clauses);
        let both = [&*first, &*second];
        if first.address.is_in_same_array(&second.address) {
            let mut clauses = clauses.clone();
            footprints.require_no_wrap(both, &mut clauses)?;
            let subscripts = subscripts::recover(footprints, both, &mut clauses);
            let distances = solve::distances(footprints.prover.symbols(), both, &subscripts);
            let is_offset_unknown = subscripts.first().is_none_or(|outermost| outermost.offset.degree() > 0);
            if distances.is_none() || !(is_offset_unknown && walk_alike(both)) {
                return Some((distances, clauses));
            }
        }
        footprints.require_apart(both, &mut clauses)?;
        Some((None, clauses))
    }

    fn lower(&self, mut clauses: Clauses, pair: [&Reference; 2]) -> Option<Vec<Assumption>> {
        clauses.minimize(&self.symbols());
        let mut lowering = Lowering::new(self.scev, self.root);
        for clause in clauses.as_slice() {
            if let Clause::Apart(extents) = clause {
                let [a, b] = pair.map(|reference| self.footprints.borrow_mut().address(reference));
                lowering.assume_apart(&self.symbols(), extents, [a?.base, b?.base])?;
            } else {
                lowering.assume(&self.symbols(), clause)?;
            }
        }
        Some(lowering.assumptions)
    }
}

/// Whether two accesses go side by side, as they do through two arrays in one allocation. Then it is likely that
/// they are apart, whereas others with one base would mostly fail that test.
fn walk_alike([first, second]: [&Footprint; 2]) -> bool {
    first.address.strides == second.address.strides && first.address.start != second.address.start
}

fn unknown([first, second]: [&Reference; 2]) -> Vec<Distance> {
    first.loops.iter().zip(&second.loops).take_while(|(a, b)| a == b).map(|_| Distance::ANY).collect()
}
