//! Neighbouring nests in the terms of the affine library, exactly enough to build them anew.

use super::footprint::{Footprint, Footprints};
use super::subscripts::{self, Subscript};
use super::{Reference, Shape, walk_alike};
use crate::{Alias, Aliases, Location};
use loopwright_affine::{Atom, Clause, Clauses, Extent, Poly, Symbols};
use loopwright_ir::{Block, Condition, Inst, Value};
use loopwright_loops::Loop;
use loopwright_scev::{Expr, Kind, Scev};
use rustc_hash::FxHashMap;
use std::fmt;

/// A pointer as an offset from an invariant one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Pointer {
    /// The pointer that it is derived from. `None` if it is made from an integer.
    pub base: Option<Expr>,
    /// The bytes from there, modulo the size of the address space.
    pub offset: Poly,
}

/// The iterations in which two accesses share a byte.
#[derive(Clone, Debug)]
pub enum Meeting {
    /// There are none.
    Never,
    /// Only those in which no sum `first + second` is negative. Each part has the counters of its own access.
    /// With no sums, nothing is known.
    Where(Vec<[Poly; 2]>),
}

/// Questions about some sibling loops and the code between them. All answers hold if one test passes ahead of the
/// first loop, and [`finish`](Self::finish) gives its clauses.
pub struct AffineRegion<'a> {
    scev: &'a Scev<'a>,
    aliases: Aliases<'a>,
    footprints: Footprints<'a>,
    meetings: FxHashMap<[Shape; 2], Meeting>,
    clauses: Clauses,
}

impl fmt::Debug for AffineRegion<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AffineRegion").field("clauses", &self.clauses).finish_non_exhaustive()
    }
}

impl<'a> AffineRegion<'a> {
    /// For the loops from `roots[0]` to `roots[1]`, which have no irreducible cycles. The caller tests that the
    /// invariants `units` are 1.
    pub fn new(scev: &'a Scev<'a>, aliases: &Aliases<'a>, roots: [Loop; 2], units: Vec<Expr>) -> Self {
        let aliases = if roots[0] == roots[1] {
            aliases.across(scev.subject().2, roots[0])
        } else {
            aliases.across_cycles()
        };
        let footprints = Footprints::for_region(scev, roots, units);
        Self { scev, aliases, footprints, meetings: FxHashMap::default(), clauses: Clauses::default() }
    }

    /// Adds what the prover has just assumed to the test, if it found an answer.
    fn keep<T>(&mut self, answer: Option<T>) -> Option<T> {
        let clauses = self.footprints.prover.finish_test();
        answer.inspect(|_| {
            self.footprints.prover.grant(&clauses);
            self.clauses.include(&clauses);
        })
    }

    /// A polynomial that is congruent to the integer `value` at `place`.
    pub fn integer(&mut self, value: Value, place: Block) -> Option<Poly> {
        let poly = self.footprints.prover.lift(value, place);
        self.keep(poly)
    }

    /// The pointer `value` at `place`.
    pub fn pointer(&mut self, value: Value, place: Block) -> Option<Pointer> {
        let (scev, whole) = (self.scev, self.footprints.prover.lift(value, place));
        let pointer = whole.and_then(|whole| {
            let base = scev.pointer_base(scev.expr(value)?)?;
            if scev.kind(base) == Kind::Anywhere {
                return Some(Pointer { base: None, offset: whole });
            }
            whole.atoms().find_map(|atom| {
                let (&start, _) = self.symbols().invariant(atom).filter(|_| whole.coefficient(atom) == 1)?;
                let is_derived = scev.is_pointer(start) && scev.pointer_base(start) == Some(base);
                is_derived.then(|| Pointer { base: Some(start), offset: &whole - &atom.into() })
            })
        });
        self.keep(pointer)
    }

    /// Polynomials of which none is negative just when `condition` holds at `place`.
    pub fn condition(&mut self, condition: Condition, place: Block) -> Option<Vec<Poly>> {
        let polys = self.footprints.prover.exact_condition(condition, place);
        self.keep(polys)
    }

    /// Polynomials of which none is negative in just the iterations that `lp` runs once it is entered. It must
    /// leave from its latch alone.
    pub fn bounds(&mut self, lp: Loop) -> Option<Vec<Poly>> {
        let polys = self.footprints.prover.exact_bounds(lp);
        self.keep(polys)
    }

    /// Adds to the test what makes `condition` hold whenever `place` runs. Returns whether that was possible.
    pub fn ensure(&mut self, condition: Condition, place: Block) -> bool {
        let holds = self.footprints.prover.ensure(condition, place);
        self.keep(holds.then_some(())).is_some()
    }

    /// Polynomials without counters between which `poly` lies whenever `place` runs.
    pub fn range(&mut self, poly: &Poly, place: Block) -> Option<(Poly, Poly)> {
        let ends = self.footprints.ends(poly, place);
        self.keep(ends)
    }

    /// The addresses that a load or a store may touch.
    pub fn extent(&mut self, access: Inst) -> Option<Extent> {
        let footprint = self.footprints.of(&Reference::new(self.aliases.func, &self.footprints, access)?)?;
        self.clauses.include(&footprint.clauses);
        Some(footprint.extent.clone())
    }

    /// Whether alias analysis allows two loads or stores to share a byte.
    pub fn may_alias(&self, first: Inst, second: Inst) -> bool {
        let both = Location::of(self.aliases.func, first).zip(Location::of(self.aliases.func, second));
        both.is_none_or(|(first, second)| self.aliases.alias(first.untyped(), second) != Alias::No)
    }

    /// Where two loads or stores meet.
    pub fn meeting(&mut self, first: Inst, second: Inst) -> Meeting {
        let unknown = || Meeting::Where(Vec::new());
        let [Some(first), Some(second)] =
            [first, second].map(|inst| Reference::new(self.aliases.func, &self.footprints, inst))
        else {
            return unknown();
        };
        if !self.may_alias(first.inst, second.inst) {
            return Meeting::Never;
        }
        let key = [first.shape(), second.shape()];
        if !self.meetings.contains_key(&key) {
            let meeting = self.compare([&first, &second]).unwrap_or_else(unknown);
            self.meetings.insert(key, meeting);
        }
        self.meetings[&key].clone()
    }

    fn compare(&mut self, pair: [&Reference; 2]) -> Option<Meeting> {
        let (first, second) = (self.footprints.of(pair[0])?, self.footprints.of(pair[1])?);
        let (both, mut clauses) = ([&*first, &*second], first.clauses.clone());
        clauses.include(&second.clauses);
        if first.address.is_in_same_array(&second.address) && !differ_in_origin(both) {
            let mut clauses = clauses.clone();
            self.footprints.require_no_wrap(both, &mut clauses)?;
            let subscripts = subscripts::recover(&mut self.footprints, both, &mut clauses);
            let is_offset_unknown = subscripts.first().is_none_or(|outermost| outermost.offset.degree() > 0);
            if !(is_offset_unknown && walk_alike(both)) {
                self.clauses.include(&clauses);
                return Some(Meeting::Where(
                    subscripts.iter().map(inequalities).collect::<Option<Vec<_>>>()?.concat(),
                ));
            }
        }
        self.footprints.require_apart(both, &mut clauses)?;
        self.clauses.include(&clauses);
        Some(Meeting::Never)
    }

    /// Adds a clause of the caller's own to the test.
    pub fn require(&mut self, clause: Clause) {
        self.clauses.push(clause);
    }

    /// The symbols of all its polynomials.
    pub fn symbols(&self) -> &Symbols<Expr> {
        self.footprints.prover.symbols()
    }

    /// The clauses of the test, but for those that an earlier test has established.
    pub fn finish(&mut self) -> Clauses {
        let mut clauses = std::mem::take(&mut self.clauses);
        self.footprints.simplify(&mut clauses);
        clauses
    }
}

/// Whether the accesses begin a number of bytes apart that is not counted in elements. That is how two arrays lie
/// in one allocation or one linear memory.
fn differ_in_origin([first, second]: [&Footprint; 2]) -> bool {
    let gap = &first.address.start - &second.address.start;
    first.reference.size > 1 && gap.terms().any(|(atoms, factor)| atoms.len() == 1 && factor.abs() == 1)
}

/// That a subscript is not below its window, and not above it.
fn inequalities(Subscript { terms, offset, window }: &Subscript) -> Option<[[Poly; 2]; 2]> {
    let mut sides = [offset.clone(), Poly::default()];
    for &(counter, coefficient) in terms {
        let term = Poly::from(Atom::Counter(counter.lp)).times(&coefficient.into())?;
        sides[counter.access] = &sides[counter.access] + &term;
    }
    let [first, second] = sides;
    Some([[&first - window.0, second.clone()], [&-&first + window.1, -&second]])
}
