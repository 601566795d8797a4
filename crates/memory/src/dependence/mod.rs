//! Dependence analysis: in which iterations two accesses of a nest may touch the same bytes.
//!
//! An address is lifted to an exact linear form in iteration numbers ([`lift`]). The difference of two is cut
//! into subscripts ([`subscripts`]), each of which narrows the distances ([`solve`]). What a step cannot
//! prove, it assumes ([`condition`]), so an answer holds only where its assumptions do.

mod condition;
mod distance;
mod lift;
mod poly;
mod solve;
mod subscripts;

pub use distance::Distance;

use crate::{Alias, Aliases, Location};
use condition::{Condition, Conditions, Extent};
use lift::{Lifter, Linear};
use loopwright_ir::{Block, Inst, Op};
use loopwright_loops::{Loop, LoopForest};
use loopwright_scev::{Assumption, Expr, Kind, Scev};
use poly::Poly;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::fmt;
use subscripts::{Counter, Term};

/// A load or a store of a nest.
#[derive(Clone, Debug)]
pub struct Reference {
    inst: Inst,
    location: Location,
    size: u32,
    is_store: bool,
    loops: Vec<Loop>,
    form: Option<Form>,
}

/// An address that is `base + offset`, up to wrapping, if the conditions hold.
#[derive(Clone, Debug)]
struct Form {
    base: Expr,
    offset: Linear,
    conditions: Conditions,
}

impl Form {
    /// A pointer that is made from integers has no base of its own. The unknowns that are added unscaled stand
    /// for one, so that different arrays are compared by their extents.
    fn anchored(mut self, scev: &Scev<'_>) -> Self {
        if scev.kind(self.base) == Kind::Anywhere {
            for (coefficient, factors) in self.offset.constant.clone().terms() {
                if let (1, &[factor]) = (coefficient, factors)
                    && scev.width(factor.expr) == scev.width(self.base)
                    && scev.loop_of(factor.expr).is_none()
                {
                    self.base = scev.add(self.base, factor.expr);
                    self.offset.constant = &self.offset.constant - &factor.into();
                }
            }
        }
        self
    }
}

impl Reference {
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
pub struct Dependences<'a> {
    lifter: Lifter<'a>,
    aliases: Aliases<'a>,
    references: Vec<Reference>,
    is_reducible: bool,
    lowered: RefCell<FxHashMap<Condition, Option<Vec<Assumption>>>>,
}

impl fmt::Debug for Dependences<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dependences").field("references", &self.references).finish_non_exhaustive()
    }
}

impl<'a> Dependences<'a> {
    /// Walks the nest of `root` once.
    pub fn new(scev: &'a Scev<'a>, aliases: &Aliases<'a>, loops: &'a LoopForest<Block>, root: Loop) -> Self {
        let (func, lifter) = (aliases.func, Lifter::new(scev, loops, root));
        let describe = |inst: Inst| {
            let location = Location::of(func, inst)?;
            let path = lifter.path(loops, loops.innermost(func.block_of(inst))?);
            let parts = scev.expr(location.pointer).and_then(|address| scev.base_and_offset(address));
            let form = parts.filter(|&(base, _)| scev.is_invariant(base, root)).and_then(|(base, offset)| {
                let mut conditions = Conditions::default();
                let offset = lifter.lift(offset, &path, &mut conditions)?;
                Some(Form { base, offset, conditions }.anchored(scev))
            });
            let form = form.filter(|Form { offset, .. }| {
                !offset.constant.is_lost() && !offset.strides.iter().any(Poly::is_lost)
            });
            let (size, is_store) = (location.size? as u32, matches!(func.op(inst), Op::Store(_)));
            Some(Reference { inst, location, size, is_store, loops: path, form })
        };
        let references =
            loops.blocks(root).iter().flat_map(|&block| func.insts(block)).filter_map(describe).collect();
        let (aliases, is_reducible) = (aliases.across(loops, root), !loops.has_irreducible_cycle(root));
        Self { lifter, aliases, references, is_reducible, lowered: RefCell::default() }
    }

    /// The loads and stores, each after those that dominate it.
    pub fn references(&self) -> &[Reference] {
        &self.references
    }

    /// The address of `reference`, if it is linear in the iterations.
    pub fn address(&self, reference: &Reference) -> Option<Subscripted> {
        let (scev, Form { base, offset, conditions }) = (self.lifter.scev, reference.form.as_ref()?);
        let bytes = |poly: &Poly| poly.to_expr(scev, scev.width(*base));
        Some(Subscripted {
            start: scev.add(*base, bytes(&offset.constant)),
            strides: offset.strides.iter().map(bytes).collect(),
            assumptions: self.lower(conditions)?,
        })
    }

    /// The dependence from `first` to `second`, which may be the same access.
    pub fn between(&self, first: &Reference, second: &Reference) -> Dependence {
        if self.aliases.alias(first.location.untyped(), second.location) == Alias::No {
            return Dependence { distances: None, assumptions: Vec::new() };
        }
        let common = first.loops.iter().zip(&second.loops).take_while(|(a, b)| a == b).count();
        let known = self.is_reducible.then(|| self.compare([first, second], common)).flatten();
        let unknown = || Dependence { distances: Some(vec![Distance::ANY; common]), assumptions: Vec::new() };
        known.filter(|dependence| dependence.distances != unknown().distances).unwrap_or_else(unknown)
    }

    fn compare(&self, pair: [&Reference; 2], common: usize) -> Option<Dependence> {
        let mut conditions = Conditions::default();
        let extents = [self.extent(pair[0], &mut conditions)?, self.extent(pair[1], &mut conditions)?];
        if extents[0].base == extents[1].base {
            let mut conditions = conditions.clone();
            let (distances, is_offset_unknown) = self.solve(pair, common, &mut conditions)?;
            if distances.is_none() || !is_offset_unknown {
                return Some(Dependence { distances, assumptions: self.lower(&conditions)? });
            }
        }
        conditions.push(Condition::Apart(Box::new(extents)));
        Some(Dependence { distances: None, assumptions: self.lower(&conditions)? })
    }

    /// The bytes that `reference` may touch. They are taken to be few enough that a difference of two
    /// offsets does not wrap.
    fn extent(&self, reference: &Reference, conditions: &mut Conditions) -> Option<Extent> {
        let form = reference.form.as_ref()?;
        conditions.include(&form.conditions);
        let (start, last) = self.lifter.span(&form.offset, &reference.loops, conditions)?;
        let end = &last + &i64::from(reference.size).into();
        let bits = self.lifter.scev.width(form.base);
        conditions.fits(start.clone(), bits)?;
        conditions.fits(end.clone(), bits)?;
        Some(Extent { base: form.base, start, end })
    }

    /// The distances of two accesses with one base, and whether they walk alike at an unknown offset, as they
    /// do through two arrays in one allocation. Others would mostly fail a test for being apart.
    fn solve(
        &self,
        [first, second]: [&Reference; 2],
        common: usize,
        conditions: &mut Conditions,
    ) -> Option<(Option<Vec<Distance>>, bool)> {
        let (a, b) = (&first.form.as_ref()?.offset, &second.form.as_ref()?.offset);
        let subtracted = self.lifter.terms(a, &first.loops, conditions)?.into_iter();
        let added = self.lifter.terms(b, &second.loops, conditions)?.into_iter();
        let subtracted = subtracted.map(|term| Term { stride: -&term.stride, ..term });
        let added = added.map(|term| Term { counter: Counter { second: true, ..term.counter }, ..term });
        let window = (1 - i64::from(second.size), i64::from(first.size) - 1);
        let terms = subtracted.chain(added).collect();
        let subscripts = subscripts::recover(&b.constant - &a.constant, terms, window, conditions);
        let mut distances = vec![Distance::ANY; common];
        let meets = subscripts.iter().try_for_each(|subscript| solve::narrow(subscript, &mut distances));
        let is_offset_unknown = subscripts.first().is_none_or(|subscript| subscript.constant.degree() > 0);
        Some((
            meets.map(|()| distances),
            is_offset_unknown && a.strides == b.strides && a.constant != b.constant,
        ))
    }

    fn lower(&self, conditions: &Conditions) -> Option<Vec<Assumption>> {
        let (mut lowered, mut all) = (self.lowered.borrow_mut(), Vec::new());
        for condition in &conditions.0 {
            let entry = lowered.entry(condition.clone());
            let assumptions = entry.or_insert_with(|| condition.lower(self.lifter.scev, self.lifter.root));
            assumptions.as_ref()?.iter().for_each(|assumption| assumption.clone().add_to(&mut all));
        }
        Some(all)
    }
}
