//! Restates what the affine library finds in the indices of statements.
//!
//! The library counts each loop from 0. In `for j in i + 1..n`, that counter is `j - i - 1`, and to exchange it with
//! the counter of `i` would walk along a diagonal. So a loop's index is its variable where it has one that steps by
//! 1, and the negation of one that steps by -1.

use super::rows::Element;
use super::{
    Access, MAX_DEPTH, Place, Statement, Variable, as_second, at_instance, dim, second_dim, second_instance,
};
use loopwright_affine::{Atom, Clause, Poly, Polyhedron};
use loopwright_ir::{Block, Condition, Function, Inst, Value};
use loopwright_loops::Loop;
use loopwright_memory::{AffineRegion, Meeting, Pointer};
use rustc_hash::FxHashMap;

/// The greatest factor of an index in a constraint. It keeps eliminations far from overflow.
const MAX_FACTOR: u128 = 1 << 16;

pub struct Coordinates<'a> {
    pub affine: AffineRegion<'a>,
    /// The accesses to rows behind pointers. The test keeps those apart from each other and from all else.
    pub elements: Vec<Element>,
    /// The library's counter of each loop, in the indices.
    counters: FxHashMap<Loop, Poly>,
    meetings: FxHashMap<(Inst, Inst), Option<Polyhedron>>,
}

/// Whether each index stands alone in its term, with a modest factor.
fn is_linear(poly: &Poly) -> bool {
    poly.terms().all(|(atoms, factor)| match atoms {
        [Atom::Index(_)] => factor.unsigned_abs() <= MAX_FACTOR,
        _ => atoms.iter().all(|atom| matches!(atom, Atom::Symbol(_))),
    })
}

impl<'a> Coordinates<'a> {
    pub fn new(affine: AffineRegion<'a>) -> Self {
        Self { affine, elements: Vec::new(), counters: FxHashMap::default(), meetings: FxHashMap::default() }
    }

    /// Chooses the index of `lp`, which lies at `depth` inside loops that have theirs. Returns its bounds.
    pub fn enter(&mut self, func: &Function, lp: Loop, header: Block, depth: usize) -> Option<Vec<Poly>> {
        let bounds = self.affine.bounds(lp)?;
        let mut integers = func.params(header).iter().filter(|&&param| func.ty(param).is_int());
        let start = integers.find_map(|&param| {
            let (step, start) = self.affine.integer(param, header)?.along(lp)?;
            let start = self.restated(&start.times(&step)?)?;
            let is_near = start
                .terms()
                .all(|(atoms, factor)| factor.abs() <= if atoms.is_empty() { 1 << 32 } else { 4 });
            (step.as_constant()?.abs() == 1 && is_linear(&start) && is_near).then_some(start)
        });
        self.counters.insert(lp, &Poly::from(dim(depth)) - &start.unwrap_or_default());
        self.constraints(&bounds)
    }

    /// Has the test show that `poly >= 0`, unless ranges do.
    pub fn require(&mut self, poly: Poly) {
        if !self.affine.symbols().is_non_negative(&poly) {
            self.affine.require(Clause::AnyOf(vec![poly]));
        }
    }

    pub fn element(&self, access: Inst) -> Option<&Element> {
        self.elements.iter().find(|element| element.access == access)
    }

    /// `poly` in the indices.
    pub fn restated(&self, poly: &Poly) -> Option<Poly> {
        let counter = |atom: Atom| if let Atom::Counter(lp) = atom { self.counters.get(&lp) } else { None };
        poly.substituted(counter).filter(|poly| poly.innermost_loop().is_none())
    }

    fn constraints(&self, polys: &[Poly]) -> Option<Vec<Poly>> {
        polys.iter().map(|poly| self.restated(poly).filter(is_linear)).collect()
    }

    /// Constraints that hold just when `condition` does.
    pub fn condition(&mut self, condition: Condition, place: Block) -> Option<Vec<Poly>> {
        let polys = self.affine.condition(condition, place)?;
        self.constraints(&polys)
    }

    pub fn integer(&mut self, value: Value, place: Block) -> Option<Poly> {
        let poly = self.affine.integer(value, place)?;
        self.restated(&poly)
    }

    /// `value` as a pointer whose strides are invariant.
    pub fn pointer(&mut self, value: Value, place: Block) -> Option<Pointer> {
        let mut pointer = self.affine.pointer(value, place)?;
        pointer.offset = self.restated(&pointer.offset)?;
        let indices = |atoms: &[Atom]| atoms.iter().filter(|atom| matches!(atom, Atom::Index(_))).count();
        let has_invariant_strides = pointer.offset.terms().all(|(atoms, _)| indices(atoms) <= 1);
        has_invariant_strides.then_some(pointer)
    }

    /// A set that holds each pair of instances in which the accesses share a byte. `None` if there is no such pair.
    pub fn meeting(&mut self, variables: &[Variable], first: &Place, second: &Place) -> Option<Polyhedron> {
        match (first, second) {
            (&Place::Variable(a), &Place::Variable(b)) if a == b => Some(same_iteration(variables[a].scope)),
            _ => {
                let key = (first.model()?, second.model()?);
                if !self.meetings.contains_key(&key) {
                    let meeting = self.meeting_in_memory(key.0, key.1);
                    self.meetings.insert(key, meeting);
                }
                self.meetings[&key].clone()
            }
        }
    }

    fn meeting_in_memory(&mut self, first: Inst, second: Inst) -> Option<Polyhedron> {
        match (self.element(first), self.element(second)) {
            (Some(a), Some(b)) if a.table == b.table => {
                return Some(meeting_in_rows(a, b).unwrap_or_default());
            }
            (None, None) => {}
            _ => return None,
        }
        // Both orders get one answer, and so need one set of clauses.
        let Meeting::Where(sums) = self.affine.meeting(first.min(second), first.max(second)) else {
            return None;
        };
        let (own, later) = (usize::from(first > second), second_instance());
        let constraint = |parts: &[Poly; 2]| {
            Some(&self.restated(&parts[own])? + &at_instance(&self.restated(&parts[1 - own])?, &later)?)
        };
        Some(sums.iter().filter_map(constraint).collect())
    }

    /// The [`meeting`](Self::meeting) of two accesses, within the domains of their statements.
    pub fn contacts(
        &mut self,
        variables: &[Variable],
        (first, a): (&Statement, &Access),
        (second, b): (&Statement, &Access),
    ) -> Option<Polyhedron> {
        let meeting = self.meeting(variables, &a.place, &b.place)?;
        Some(meeting.meet(&first.beside(second)).meet(&a.within).meet(&as_second(&b.within)))
    }
}

fn meeting_in_rows(a: &Element, b: &Element) -> Option<Polyhedron> {
    let (mut pairs, later) = (Polyhedron::default(), second_instance());
    pairs.push_equality(&at_instance(b.slot(), &later)? - a.slot());
    let gap = &at_instance(&b.column, &later)? - &a.column;
    pairs.extend([&gap + (b.size - 1), &-&gap + (a.size - 1)]);
    Some(pairs)
}

/// The pairs of instances that agree in their first `depth` indices.
pub fn same_iteration(depth: usize) -> Polyhedron {
    debug_assert!(depth <= MAX_DEPTH);
    let mut pairs = Polyhedron::default();
    (0..depth).for_each(|depth| pairs.push_equality(&Poly::from(second_dim(depth)) - &dim(depth).into()));
    pairs
}

/// The ways in which the source runs one instance before another, if they agree in their first `shared` indices. Their
/// statements have `common` loops, and the first may be the `earlier` one in the body.
pub fn precedences(shared: usize, common: usize, is_earlier: bool) -> impl Iterator<Item = Polyhedron> {
    let carried_by =
        |depth| same_iteration(depth).and(&(&Poly::from(second_dim(depth)) - &dim(depth).into()) - 1);
    (shared..common).map(carried_by).chain(is_earlier.then(|| same_iteration(common)))
}
