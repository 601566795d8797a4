//! Finds the memory that an innermost loop can keep in registers.
//!
//! ```text
//!   for k:  c[I][j] += a[I][k] * b[k][j]              c[I][j] and c[I + 1][j] live for the whole loop,
//!           c[I + 1][j] += a[I + 1][k] * b[k][j]      and b[k][j] is loaded once in each iteration
//! ```
//! Accesses with equal addresses are one cell. It can stay in a register for as long as no other cell shares a byte with
//! it, unless both are only read. That is asked once for each pair of accesses and not for each pair of copies: the
//! answer is a range for the difference of each offset, which for `c` above is 0 to 0.

use super::pending::within;
use super::{Cell, Code, Life, MAX_LEVELS, Run};
use crate::passes::nests::dependences::End;
use crate::passes::nests::region::{Access, Coordinates, MAX_DEPTH, Place, Region, depth_of, second_dim};
use crate::passes::nests::storage::Layout;
use loopwright_affine::{Atom, Bounds, Poly, Polyhedron};
use loopwright_ir::Function;
use rustc_hash::FxHashMap;

/// A loop that may have no loop inside it.
pub struct Innermost<'i> {
    pub region: &'i Region,
    pub layouts: &'i [Layout],
    pub index: Atom,
    pub level: usize,
    /// What holds in each of its iterations.
    pub context: &'i Polyhedron,
}

/// One access of one copy of a statement.
#[derive(Clone, Copy)]
struct Touch<'t> {
    /// Its position in the body, unless it stands under a guard.
    at: Option<usize>,
    run: &'t Run,
    end: End,
    access: &'t Access,
}

/// For two accesses that meet: how much greater the second's offset in each block may be.
type Gaps = Option<Vec<(Atom, Bounds)>>;

impl Touch<'_> {
    fn address(&self) -> &Poly {
        &self.run.polys[self.end.1]
    }

    fn lanes(&self) -> Option<(Atom, u16)> {
        self.run.lanes.filter(|lanes| self.address().mentions(lanes.0))
    }

    fn is_same_cell(&self, other: &Self) -> bool {
        let is_same_array = match (&self.access.place, &other.access.place) {
            (Place::Affine { pointer: a, .. }, Place::Affine { pointer: b, .. }) => a.base == b.base,
            (Place::Variable(a), Place::Variable(b)) => a == b,
            _ => false,
        };
        is_same_array
            && (self.access.ty, self.address(), self.lanes())
                == (other.access.ty, other.address(), other.lanes())
    }
}

impl Innermost<'_> {
    /// The cells of `body`, whose runs are told of them.
    pub fn assign(&self, func: &Function, body: &mut [Code], coordinates: &mut Coordinates<'_>) -> Vec<Cell> {
        let (mut groups, mut has_loop) = (Vec::<Vec<Touch<'_>>>::new(), false);
        for (at, top) in body.iter().enumerate() {
            top.walk(&mut |code| {
                has_loop |= matches!(code, Code::Loop(_));
                let (Code::Run(run), false) = (code, has_loop) else { return };
                for (position, access) in self.region.statements[run.statement].accesses.iter().enumerate() {
                    let touch = Touch {
                        at: matches!(top, Code::Run(_)).then_some(at),
                        run,
                        end: (run.statement, position),
                        access,
                    };
                    match groups.iter_mut().find(|group| group[0].is_same_cell(&touch)) {
                        Some(group) => group.push(touch),
                        None => groups.push(vec![touch]),
                    }
                }
            });
        }
        let (mut gaps, mut cells, mut members) = (FxHashMap::default(), Vec::new(), Vec::new());
        for (own, group) in groups.iter().enumerate().filter(|_| !has_loop) {
            let mut is_alone = |in_one_iteration: bool| {
                let others =
                    groups.iter().enumerate().filter(|other| other.0 != own).flat_map(|other| other.1);
                let mut pairs = others.flat_map(|other| group.iter().map(move |touch| (touch, other)));
                !pairs.any(|(a, b)| {
                    (a.access.is_write || b.access.is_write)
                        && self.may_overlap(func, [a, b], in_one_iteration, &mut gaps, coordinates)
                })
            };
            let first = group[0];
            let is_sure = group.iter().all(|touch| touch.at.is_some() && touch.access.is_certain);
            let life = match first.access.place {
                Place::Computed { .. } => continue,
                _ if !is_sure => continue,
                Place::Variable(variable)
                    if self.level < self.layouts[variable].private_depth && is_alone(true) =>
                {
                    Life::Private
                }
                _ if !first.address().mentions(self.index) && is_alone(false) => Life::Loop,
                _ if group.len() > 1 && is_alone(true) => Life::Iteration,
                _ => continue,
            };
            members.extend(group.iter().filter_map(|touch| Some((touch.at?, touch.end.1, cells.len()))));
            let position = |touch: &Touch<'_>| (touch.at.unwrap_or_default(), touch.end.1);
            let last_store = group.iter().rfind(|touch| touch.access.is_write).map(position);
            cells.push(Cell { first: position(&first), last_store, life });
        }
        for (at, access, cell) in members {
            if let Code::Run(run) = &mut body[at] {
                run.cells[access] = Some(cell);
            }
        }
        cells
    }

    fn may_overlap(
        &self,
        func: &Function,
        [a, b]: [&Touch<'_>; 2],
        in_one_iteration: bool,
        known: &mut FxHashMap<(End, End, bool), Gaps>,
        coordinates: &mut Coordinates<'_>,
    ) -> bool {
        if let (&Place::Variable(first), &Place::Variable(second)) = (&a.access.place, &b.access.place) {
            // Different cells of a variable may share a slot, so here the addresses count.
            let size = self.region.variables[first].size(func);
            let span = |touch: &Touch<'_>| {
                let Some((offset, count)) = touch.lanes() else { return (touch.address().clone(), 0, size) };
                let (reach, mut start) =
                    (touch.address().coefficient(offset) * (i128::from(count) - 1), touch.address().clone());
                start = start.filter(|atoms, _| atoms != [offset]);
                (start, reach.min(0), reach.max(0) + size)
            };
            let (ours, theirs) = (span(a), span(b));
            let gap = (&theirs.0 - &ours.0)
                .as_constant()
                .filter(|_| in_one_iteration || !a.address().mentions(self.index));
            return first == second
                && gap.is_none_or(|gap| gap + theirs.1 < ours.2 && ours.1 < gap + theirs.2);
        }
        let gaps = known
            .entry((a.end, b.end, in_one_iteration))
            .or_insert_with(|| self.gaps([a, b], in_one_iteration, coordinates));
        gaps.as_ref().is_some_and(|gaps| {
            gaps.iter().all(|&(offset, (least, greatest))| {
                let [Some(ours), Some(theirs)] =
                    [a, b].map(|touch| touch.run.copies.iter().find(|copy| copy.offset == offset))
                else {
                    return true;
                };
                let (low, high) = (
                    i128::from(theirs.first) - i128::from(ours.last),
                    i128::from(theirs.last) - i128::from(ours.first),
                );
                least.is_none_or(|least| least <= high) && greatest.is_none_or(|greatest| low <= greatest)
            })
        })
    }

    fn gaps(
        &self,
        [a, b]: [&Touch<'_>; 2],
        in_one_iteration: bool,
        coordinates: &mut Coordinates<'_>,
    ) -> Gaps {
        let meeting = coordinates.meeting(&self.region.variables, &a.access.place, &b.access.place)?;
        // The second access has offsets of its own, and perhaps an iteration.
        let twin = |atom: Atom| {
            if let Atom::Index(index) = atom { Atom::Index(index + 4 * MAX_LEVELS as u32) } else { atom }
        };
        let own =
            b.run.copies.iter().map(|copy| copy.offset).chain((!in_one_iteration).then_some(self.index));
        let twins: Vec<(Atom, Poly)> = own.map(|atom| (atom, twin(atom).into())).collect();
        let as_second = |poly: &Poly| {
            poly.substituted(|atom| twins.iter().find(|pair| pair.0 == atom).map(|pair| &pair.1))
        };
        let mut pairs = self.context.clone();
        pairs.extend(self.context.constraints().iter().filter_map(as_second));
        pairs.extend(a.run.copies.iter().flat_map(|copy| within(copy.offset, copy.size)));
        pairs.extend(b.run.copies.iter().flat_map(|copy| within(twin(copy.offset), copy.size)));
        if let Some(second) = b.run.pattern.iter().map(as_second).collect::<Option<Vec<Poly>>>() {
            let index = |atom: Atom| match depth_of(atom) {
                Some(depth) => a.run.pattern.get(depth),
                None => second.get((0..MAX_DEPTH).position(|depth| second_dim(depth) == atom)?),
            };
            pairs.extend(meeting.constraints().iter().filter_map(|poly| poly.substituted(index)));
        }
        let gap = |offset: Atom| Some((offset, pairs.range(&(&Poly::from(twin(offset)) - &offset.into()))?));
        (!pairs.is_empty()).then(|| b.run.copies.iter().map(|copy| gap(copy.offset)).collect())?
    }
}
