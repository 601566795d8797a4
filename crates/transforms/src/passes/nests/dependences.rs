//! The pairs of statement instances that must keep their order.
//!
//! For `a[i][j] = a[i - 1][j + 1]`, one dependence is `{ (i, j) -> (i + 1, j - 1) }`, within the domain. Each is
//! carried by one loop of the source, or by none, so that it is convex.

use super::region::{Access, Coordinates, Place, Region, Statement, at_instance, precedences, second_dim};
use loopwright_affine::{Poly, Polyhedron};
use loopwright_ir::Inst;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

/// An access, by its statement and its position in that.
pub type End = (usize, usize);

type Answers<Q, A> = RefCell<FxHashMap<Q, Option<A>>>;

/// The pairs of instances of two statements in which some accesses meet, in either order.
struct Contact {
    pairs: Polyhedron,
    is_optional: bool,
    conflicts: Vec<[End; 2]>,
}

/// A set of pairs. The first instance is in terms of the statement's own indices.
#[derive(Clone, PartialEq, Eq)]
pub struct Pairs {
    pub constraints: Polyhedron,
    /// The indices of the second instance. Where an equation gives one, it stands here and not in the constraints.
    second: Vec<Poly>,
}

pub struct Dependence {
    /// The statement that must run first, and the other.
    pub from: usize,
    pub to: usize,
    /// The accesses that conflict in just these pairs.
    pub conflicts: Vec<[End; 2]>,
    pub pairs: Pairs,
    /// Whether it only orders the updates of a variable that may be regrouped, and so need not be kept.
    pub is_optional: bool,
    /// The search asks the same questions for many candidates.
    least: Answers<Poly, i128>,
    narrowed: Answers<(Poly, u32), Rc<Self>>,
}

impl Pairs {
    /// `None` if it is known to be empty.
    fn new(mut constraints: Polyhedron, mut second: Vec<Poly>) -> Option<Self> {
        for index in (0..second.len()).map(second_dim) {
            let Some(equation) = constraints.equalities().find(|equation| equation.coefficient(index) == -1)
            else {
                continue;
            };
            let value = equation + &index.into();
            let replaced = second.iter().map(|poly| poly.with(index, &value)).collect::<Option<_>>();
            if let Some(both) = constraints.map(|poly| poly.with(index, &value)).zip(replaced) {
                (constraints, second) = both;
            }
        }
        (!constraints.is_empty()).then_some(Self { constraints, second })
    }

    /// How much greater `later` is for the second instance than `earlier` is for the first.
    pub fn distance(&self, earlier: &Poly, later: &Poly) -> Option<Poly> {
        Some(&at_instance(later, &self.second)? - earlier)
    }

    /// The pairs whose `distance` is less than `size`, unless there are none.
    pub fn nearer_than(&self, distance: &Poly, size: u32) -> Option<Self> {
        match distance.as_constant() {
            Some(number) => (number < size.into()).then(|| self.clone()),
            None => {
                let bounds = [distance.clone(), &-distance + (i128::from(size) - 1)];
                Self::new(self.constraints.meet(&Polyhedron::from_iter(bounds)), self.second.clone())
            }
        }
    }
}

impl Dependence {
    fn new([from, to]: [usize; 2], conflicts: Vec<[End; 2]>, pairs: Pairs, is_optional: bool) -> Self {
        Self {
            from,
            to,
            conflicts,
            pairs,
            is_optional,
            least: RefCell::default(),
            narrowed: RefCell::default(),
        }
    }

    /// The least value of a [distance](Pairs::distance), if it is known to have one.
    pub fn least(&self, distance: &Poly) -> Option<i128> {
        distance.as_constant().or_else(|| {
            let find = || self.pairs.constraints.range(distance).map_or(Some(0), |range| range.0);
            *self.least.borrow_mut().entry(distance.clone()).or_insert_with(find)
        })
    }

    /// The part of it whose `distance` is from 0 to less than `size`.
    pub fn nearer_than(self: &Rc<Self>, distance: &Poly, size: u32) -> Option<Rc<Self>> {
        if let Some(number) = distance.as_constant() {
            return (0..size.into()).contains(&number).then(|| Rc::clone(self));
        }
        let narrow = || {
            let pairs = self.pairs.nearer_than(distance, size)?;
            Some(Rc::new(Self::new([self.from, self.to], self.conflicts.clone(), pairs, self.is_optional)))
        };
        self.narrowed.borrow_mut().entry((distance.clone(), size)).or_insert_with(narrow).clone()
    }

    /// The load or the store at each end, where it has one.
    pub fn culprits(&self, region: &Region) -> [Option<Inst>; 2] {
        let model = |(statement, access): End| region.statements[statement].accesses[access].place.model();
        self.conflicts.first().map_or([None; 2], |ends| ends.map(model))
    }
}

pub fn find(region: &Region, coordinates: &mut Coordinates<'_>) -> Vec<Rc<Dependence>> {
    let mut all = Vec::new();
    for (from, first) in region.statements.iter().enumerate() {
        for (to, second) in region.statements.iter().enumerate() {
            let common = first.common_depth(second);
            if common == 0 && from >= to {
                continue;
            }
            for Contact { pairs: contacts, is_optional, conflicts } in
                contacts(region, [from, to], coordinates)
            {
                let (contacts, indices) =
                    (contacts.meet(&region.context), (0..second.depth()).map(|d| second_dim(d).into()));
                let ordered =
                    |order: Polyhedron| Pairs::new(contacts.meet(&order), indices.clone().collect());
                let pairs = precedences(0, common, from < to).filter_map(ordered);
                all.extend(pairs.map(|pairs| {
                    Rc::new(Dependence::new([from, to], conflicts.clone(), pairs, is_optional))
                }));
            }
        }
    }
    all
}

/// The load and the store of an update meet other accesses in the same pairs, and then share a contact.
fn contacts(region: &Region, [from, to]: [usize; 2], coordinates: &mut Coordinates<'_>) -> Vec<Contact> {
    let (first, second) = (&region.statements[from], &region.statements[to]);
    let mut found: Vec<Contact> = Vec::new();
    for (at, a) in first.accesses.iter().enumerate() {
        for (other, b) in second.accesses.iter().enumerate().filter(|(_, b)| a.is_write || b.is_write) {
            let Some(pairs) = coordinates.contacts(&region.variables, (first, a), (second, b)) else {
                continue;
            };
            let (is_optional, ends) = (from == to && is_regroupable(first, a), [(from, at), (to, other)]);
            match found.iter_mut().find(|known| known.pairs == pairs && known.is_optional == is_optional) {
                Some(known) => known.conflicts.push(ends),
                None => found.push(Contact { pairs, is_optional, conflicts: vec![ends] }),
            }
        }
    }
    if let Some((a, b)) = first.errno.zip(second.errno)
        && !(a == b && a.has_one_error)
    {
        found.push(Contact { pairs: first.beside(second), is_optional: false, conflicts: Vec::new() });
    }
    found
}

fn is_regroupable(statement: &Statement, access: &Access) -> bool {
    statement.reduction.is_some()
        && matches!(access.place, Place::Variable(_))
        && access.place == statement.write().place
}
