//! The bytes that each access touches, in the terms of the affine library.

use super::assumptions::Lowering;
use super::{Reference, Shape};
use loopwright_affine::{Clause, Clauses, Extent, Invariant, Invariants, Poly, Proof, Prover, Purpose};
use loopwright_ir::{Block, Constant, Int, Value};
use loopwright_loops::Loop;
use loopwright_scev::{Expr, Kind, Scev, Sign};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Invariants as scalar evolution sees them, so that two spellings of one size are one symbol.
pub struct Expressions<'a> {
    scev: &'a Scev<'a>,
    root: Loop,
    /// The invariants that the client tests to be 1.
    units: Vec<Expr>,
}

impl Expressions<'_> {
    fn invariant(&self, expr: Expr) -> Invariant<Expr> {
        let expr = if self.units.contains(&expr) { self.scev.constant_like(expr, 1) } else { expr };
        let range = (!self.scev.is_pointer(expr)).then(|| self.scev.range(expr));
        let span = range.map(|range| (range.min(Sign::Signed).signed(), range.max(Sign::Signed).signed()));
        Invariant { key: expr, offset: 0, constant: self.scev.as_constant(expr), span, hoists: 0 }
    }
}

impl Invariants for Expressions<'_> {
    type Key = Expr;

    const PURPOSE: Purpose = Purpose::Subscripts;

    fn is_invariant(&mut self, value: Value) -> bool {
        self.scev.expr(value).is_some_and(|expr| self.scev.is_invariant(expr, self.root))
    }

    fn describe(&mut self, value: Value) -> Option<Invariant<Expr>> {
        let (expr, (func, ..)) = (self.scev.expr(value)?, self.scev.subject());
        let Some(Constant::Address(_, offset)) = func.as_constant(value) else {
            return Some(self.invariant(expr));
        };
        Some(Invariant { offset, ..self.invariant(self.scev.add_constant(expr, -i128::from(offset))) })
    }

    fn outer_counter(&mut self, lp: Loop, width: u32) -> Option<Invariant<Expr>> {
        let [zero, one] = [0, 1].map(|number| self.scev.constant(Int::new(width, number)));
        Some(self.invariant(self.scev.recurrence(lp, zero, one)))
    }
}

/// An address that is congruent to `start + Σ stride * counter`, if the clauses hold.
pub struct Address {
    pub whole: Poly,
    pub start: Poly,
    /// One for each loop around the access. None has a counter in it.
    pub strides: Vec<Poly>,
    pub clauses: Clauses,
    /// The pointer that it is an offset from.
    pub base: Expr,
    /// A pointer that is made from integers has no base of its own. The symbols that are added unscaled stand
    /// for one, also those of 32 bits, which are the pointers into a linear memory.
    integer_base: Poly,
}

impl Address {
    pub fn is_in_same_array(&self, other: &Self) -> bool {
        self.base == other.base && self.integer_base == other.integer_base
    }
}

/// An access with the iterations in which it runs and the bytes that it may touch, if the clauses hold.
pub struct Footprint {
    pub reference: Reference,
    pub address: Rc<Address>,
    /// Polynomials that are not negative whenever it runs.
    pub domain: Vec<Poly>,
    pub extent: Extent,
    pub clauses: Clauses,
}

/// The least and the greatest value of a polynomial, if the clauses hold.
pub type Range = (Poly, Poly, Clauses);

/// Asks the prover, and remembers the answers. Each answer has a test of its own, so none depends on what was
/// asked before it.
pub struct Footprints<'a> {
    scev: &'a Scev<'a>,
    pub prover: Prover<'a, Expressions<'a>>,
    addresses: FxHashMap<Shape, Option<Rc<Address>>>,
    footprints: FxHashMap<Shape, Option<Rc<Footprint>>>,
    ranges: FxHashMap<(Poly, Block), Option<Rc<Range>>>,
}

impl<'a> Footprints<'a> {
    pub fn new(scev: &'a Scev<'a>, root: Loop) -> Self {
        Self::with(scev, Prover::new(scev, root, Expressions { scev, root, units: Vec::new() }))
    }

    pub fn for_region(scev: &'a Scev<'a>, roots: [Loop; 2], units: Vec<Expr>) -> Self {
        Self::with(scev, Prover::for_region(scev, roots, Expressions { scev, root: roots[0], units }))
    }

    fn with(scev: &'a Scev<'a>, prover: Prover<'a, Expressions<'a>>) -> Self {
        Self {
            scev,
            prover,
            addresses: FxHashMap::default(),
            footprints: FxHashMap::default(),
            ranges: FxHashMap::default(),
        }
    }

    pub fn address(&mut self, reference: &Reference) -> Option<Rc<Address>> {
        if !self.addresses.contains_key(&reference.shape()) {
            let address = self.lift(reference).map(Rc::new);
            self.addresses.insert(reference.shape(), address);
        }
        self.addresses[&reference.shape()].clone()
    }

    fn lift(&mut self, reference: &Reference) -> Option<Address> {
        let (scev, pointer) = (self.scev, reference.location.pointer);
        let base = scev.pointer_base(scev.expr(pointer)?)?;
        if !scev.is_invariant(base, self.prover.invariants().root) {
            return None;
        }
        let (whole, clauses) = (self.prover.lift(pointer, reference.block), self.prover.finish_test());
        let (whole, mut strides) = (whole?, Vec::new());
        let mut start = whole.clone();
        for &lp in &reference.loops {
            let (stride, rest) = start.along(lp)?;
            strides.push(stride);
            start = rest;
        }
        if strides.iter().chain([&start]).any(|poly| poly.innermost_loop().is_some()) {
            return None;
        }
        let could_be_base = |&(&expr, _): &(&Expr, Sign)| {
            scev.width(expr) >= scev.width(base).min(32) && scev.loop_of(expr).is_none()
        };
        let integer_base = start.filter(|atoms, coefficient| {
            matches!((atoms, coefficient, scev.kind(base)), (&[atom], 1, Kind::Anywhere)
                if self.prover.symbols().invariant(atom).as_ref().is_some_and(could_be_base))
        });
        Some(Address { whole, start, strides, clauses, base, integer_base })
    }

    pub fn of(&mut self, reference: &Reference) -> Option<Rc<Footprint>> {
        if !self.footprints.contains_key(&reference.shape()) {
            let footprint = self.bound(reference).map(Rc::new);
            self.footprints.insert(reference.shape(), footprint);
        }
        self.footprints[&reference.shape()].clone()
    }

    fn bound(&mut self, reference: &Reference) -> Option<Footprint> {
        let address = self.address(reference)?;
        let ends = self.ends(&address.whole, reference.block);
        // The limits that the ends have needed are part of the test now, so the domain has them.
        let (domain, mut clauses) = (self.prover.domain(reference.block), self.prover.finish_test());
        let (start, last) = ends?;
        clauses.include(&address.clauses);
        let extent = Extent { start, end: &last + i128::from(reference.size) };
        Some(Footprint { reference: reference.clone(), address, domain, extent, clauses })
    }

    pub fn ends(&mut self, poly: &Poly, place: Block) -> Option<(Poly, Poly)> {
        Some((self.prover.lower_bound(poly, place)?, -&self.prover.lower_bound(&-poly, place)?))
    }

    /// The values of `poly` whenever `place` runs.
    pub fn range(&mut self, poly: Poly, place: Block) -> Option<Rc<Range>> {
        let key = (poly, place);
        if let Some(known) = self.ranges.get(&key) {
            return known.clone();
        }
        let (ends, clauses) = (self.ends(&key.0, place), self.prover.finish_test());
        self.ranges.entry(key).or_insert(ends.map(|(low, high)| Rc::new((low, high, clauses)))).clone()
    }

    /// The clauses under which none of `polys` is negative whenever `place` runs.
    pub fn require(&mut self, polys: &[Poly], place: Block) -> Option<Clauses> {
        let is_possible = polys.iter().all(|poly| self.prover.require(poly, place) != Proof::Unknown);
        Some(self.prover.finish_test()).filter(|_| is_possible)
    }

    /// Takes the two accesses to lie less than the address space apart. Then bytes with congruent addresses have
    /// equal polynomials.
    pub fn require_no_wrap(&mut self, [a, b]: [&Footprint; 2], clauses: &mut Clauses) -> Option<()> {
        let space = 1 << self.scev.width(a.address.base);
        let rooms = [(a, b), (b, a)].map(|(low, high)| &(&low.extent.start - &high.extent.end) + space);
        clauses.include(&self.require(&rooms, a.reference.block)?);
        Some(())
    }

    /// Drops the clauses that follow from others, or from the branches ahead of the nest.
    pub fn simplify(&mut self, clauses: &mut Clauses) {
        clauses.minimize(self.prover.symbols());
        self.prover.drop_established(clauses);
        // Scalar evolution also knows the limits of the loops around the nest.
        clauses.retain(|clause| {
            let mut lowering = Lowering::new(self.scev, self.prover.invariants().root);
            let is_simple =
                matches!(clause, Clause::AnyOf(polys) if polys.iter().all(|poly| poly.degree() < 2));
            !is_simple
                || lowering.assume(self.prover.symbols(), clause).is_none()
                || !lowering.assumptions.is_empty()
        });
    }

    /// Takes the two accesses to share no byte.
    pub fn require_apart(&mut self, both: [&Footprint; 2], clauses: &mut Clauses) -> Option<()> {
        let extents = both.map(|footprint| footprint.extent.clone());
        if !extents.iter().all(|Extent { start, end }| start.is_computable() && end.is_computable()) {
            return None;
        }
        // The clause itself rules out wrapping at 64 bits.
        if self.scev.width(both[0].address.base) < 64 {
            self.require_no_wrap(both, clauses)?;
        }
        clauses.push(Clause::Apart(Box::new(extents)));
        Some(())
    }
}
