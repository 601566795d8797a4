//! Rows behind pointers, as in `T**` and `Vec<Vec<T>>`.
//!
//! `a[i][j]` loads a pointer from slot `i` of a table and adds `j`. If no two rows overlap and nothing writes the table,
//! that is a two-dimensional array like any other. Its offset is written `ROW * (slot + 1) + column`, with a symbol
//! [`ROW`] that stands for "far apart", and the generator turns that back into a load.
//!
//! A loop ahead of the region tests all this, and the lengths against which the region checks its indices. It may load
//! only slots that the original does, and that one could fail a check and leave before it gets to a slot. So the
//! [probes](Probe) run in the order of the source, and each skips just the iterations that come back to the same slots:
//!
//! ```text
//!   for i, j, k:                       for i:  probe c[i];  probe a[i]
//!     c[i][j] += a[i][k] * b[k][j]       if i == 0:  for k:  probe b[k]
//! ```
//! When a probe runs, all checks before it are known to pass and all stores before it to miss the tables.

use super::super::Reason;
use super::outline::{Outline, is_access};
use super::{Access, Coordinates, Node, Place, Statement, deepest_dim, depth_of, dim};
use loopwright_affine::{Atom, Extent, Poly, Polyhedron, gcd};
use loopwright_ir::{Block, Condition, Function, Inst, IntPred, Op, Type, Value};
use loopwright_memory::{Meeting, Pointer};
use loopwright_scev::Expr;

/// The distance from one byte of a table to the next, in the array that its rows would make.
pub const ROW: Atom = Atom::Symbol(u32::MAX);
/// No column lies further from the start of its row, so the test can add one to an address.
const MAX_COLUMN: i128 = 1 << 60;
const MAX_TABLES: usize = 6;

/// An access to a row.
#[derive(Clone)]
pub struct Element {
    pub access: Inst,
    /// The load of the row's pointer, and what that reads.
    load: Inst,
    slot: Pointer,
    /// The bytes from the start of the row, and those that it may touch.
    pub column: Poly,
    columns: Extent,
    pub size: i128,
    pub table: usize,
}

/// Slots that lie a multiple of `stride` apart.
pub struct Table {
    pub base: Expr,
    pub stride: i128,
    /// What is left of the offset of each slot by `stride`.
    residue: Poly,
    /// A load of one slot.
    pub model: Inst,
    pub columns: Vec<Extent>,
    pub is_written: bool,
    /// The memory that none of its rows may overlap, other rows aside.
    pub apart: Vec<Extent>,
}

/// What is tested of a value that the region loads.
pub enum Probe {
    /// It is a row of this table.
    Row(usize),
    /// It is a length, which must be above this number.
    Length(Poly),
}

#[derive(Default)]
pub struct Rows {
    elements: Vec<Element>,
    pub tables: Vec<Table>,
    /// In the order of the source. The value of each statement is the load, and it writes nothing.
    pub probes: Vec<(Statement, Probe)>,
}

/// The load that gives `value`, and its address, if that is linear with constant strides and runs whatever the data.
fn slot_of(
    func: &Function,
    outline: &Outline,
    coordinates: &mut Coordinates<'_>,
    value: Value,
) -> Option<(Inst, Pointer)> {
    let load = func
        .def_inst(value)
        .filter(|&inst| matches!(func.op(inst), Op::Load(access) if access.size() == 8))?;
    let site = outline.position(func, load)?.site;
    let slot = (outline.sites[site].anchor == site)
        .then(|| coordinates.pointer(func.args(load)[0], func.block_of(load)))??;
    let is_aligned = slot.offset.terms().all(|(_, factor)| factor % 4 == 0);
    (slot.base.is_some() && is_aligned && has_constant_strides(&slot.offset)).then_some((load, slot))
}

fn has_constant_strides(offset: &Poly) -> bool {
    offset.terms().all(|(atoms, _)| atoms.len() < 2 || atoms.iter().all(|&atom| depth_of(atom).is_none()))
}

/// The loaded length that `check` compares an index with, the index, and whether they may be equal.
pub fn length_check(func: &Function, check: Condition) -> Option<(Value, Value, bool)> {
    let is_loaded =
        |value: Value| func.ty(value) == Type::I64 && matches!(func.def_op(value), Some((Op::Load(_), _)));
    let (pred, a, b) = check.comparison(func)?;
    let (pred, index, length) = if is_loaded(b) { (pred, a, b) } else { (pred.swapped(), b, a) };
    let is_below = matches!(pred, IntPred::Ult | IntPred::Ule | IntPred::Ne);
    (is_below && is_loaded(length)).then_some((length, index, pred == IntPred::Ule))
}

impl Element {
    fn new(
        func: &Function,
        outline: &Outline,
        coordinates: &mut Coordinates<'_>,
        access: Inst,
    ) -> Option<Self> {
        let (Op::Load(bytes) | Op::Store(bytes)) = func.op(access) else { return None };
        let (mut pointer, mut offsets, place) = (func.args(access)[0], Vec::new(), func.block_of(access));
        while let Some((Op::PtrAdd, &[base, offset])) =
            func.def_op(pointer).filter(|_| outline.origin(func, pointer).is_some())
        {
            offsets.push(offset);
            pointer = base;
        }
        let (load, slot) = slot_of(func, outline, coordinates, pointer)?;
        let counted = offsets.into_iter().try_fold(Poly::default(), |sum, offset| {
            Some(&sum + &coordinates.affine.integer(offset, place)?)
        })?;
        let column = coordinates.restated(&counted).filter(has_constant_strides)?;
        let ((start, last), size) = (coordinates.affine.range(&counted, place)?, i128::from(bytes.size()));
        let columns = Extent { start, end: &last + size };
        for room in
            [&columns.start, &columns.end].into_iter().flat_map(|end| [end + MAX_COLUMN, &-end + MAX_COLUMN])
        {
            coordinates.require(room);
        }
        Some(Self { access, load, slot, column, columns, size, table: 0 })
    }

    pub fn slot(&self) -> &Poly {
        &self.slot.offset
    }

    /// Its address as if the rows were one array.
    pub fn pointer(&self) -> Option<Pointer> {
        let mut pointer = self.slot.clone();
        pointer.offset = &(&pointer.offset + 1).times(&ROW.into())? + &self.column;
        Some(pointer)
    }
}

impl Rows {
    /// Finds the accesses to rows, and sees to it that the checks of the region pass.
    pub fn new(
        func: &Function,
        outline: &Outline,
        coordinates: &mut Coordinates<'_>,
    ) -> Result<Self, Reason> {
        let (mut rows, mut lengths) = (Self::default(), Vec::new());
        let accesses: Vec<Inst> = outline.insts(func).filter(|&inst| is_access(func, inst)).collect();
        rows.elements
            .extend(accesses.iter().filter_map(|&access| Element::new(func, outline, coordinates, access)));
        for (part, place) in outline
            .checks
            .iter()
            .flat_map(|&(check, place)| check.conjuncts(func).map(move |part| (part, place)))
        {
            if !coordinates.affine.ensure(part, place) {
                lengths.push(least_length(func, outline, coordinates, part, place).ok_or(Reason::Exits)?);
            }
        }
        rows.gather_tables(func).ok_or(Reason::TooLarge)?;
        let mut loads = lengths;
        for element in &rows.elements {
            if loads.iter().all(|other| other.0 != element.load) {
                loads.push((element.load, element.slot.clone(), Probe::Row(element.table)));
            }
        }
        let read: Vec<Inst> = loads.iter().map(|load| load.0).collect();
        rows.keep_apart(func, &accesses, &read, coordinates).ok_or(Reason::CostlyTest)?;
        loads.sort_by_key(|load| outline.position(func, load.0));
        for (load, slot, probe) in loads {
            rows.probes.push((first_loads(func, outline, load, slot).ok_or(Reason::CostlyTest)?, probe));
        }
        coordinates.elements.clone_from(&rows.elements);
        Ok(rows)
    }

    fn gather_tables(&mut self, func: &Function) -> Option<()> {
        for at in 0..self.elements.len() {
            let Element { access, load, ref slot, ref columns, .. } = self.elements[at];
            let beside = self
                .elements
                .iter()
                .filter(|other| other.slot.base == slot.base)
                .flat_map(|other| other.slot().terms());
            // One load serves as the model of all, with its alignment.
            let is_alike =
                |other: &Element| other.slot.base != slot.base || func.op(other.load) == func.op(load);
            self.elements.iter().all(is_alike).then_some(())?;
            let steps = beside.filter(|(atoms, _)| atoms.iter().any(|&atom| depth_of(atom).is_some()));
            let stride = steps.map(|term| term.1.abs()).reduce(gcd).unwrap_or(8);
            let symbolic = slot.offset.filter(|atoms, factor| !atoms.is_empty() && factor % stride != 0);
            let (base, residue) = (slot.base?, &symbolic + slot.offset.constant_term().rem_euclid(stride));
            let table = self
                .tables
                .iter()
                .position(|table| (table.base, &table.residue) == (base, &residue))
                .unwrap_or_else(|| {
                    self.tables.push(Table {
                        base,
                        stride,
                        residue,
                        model: load,
                        columns: Vec::new(),
                        is_written: false,
                        apart: Vec::new(),
                    });
                    self.tables.len() - 1
                });
            let own = &mut self.tables[table];
            own.is_written |= matches!(func.op(access), Op::Store(_));
            own.columns.extend((!own.columns.contains(columns)).then(|| columns.clone()));
            self.elements[at].table = table;
        }
        (self.tables.len() <= MAX_TABLES).then_some(())
    }

    /// Has the test keep the rows apart from all other accesses, and all stores from the loads that are `probed`.
    fn keep_apart(
        &mut self,
        func: &Function,
        accesses: &[Inst],
        probed: &[Inst],
        coordinates: &mut Coordinates<'_>,
    ) -> Option<()> {
        let is_store = |inst: Inst| matches!(func.op(inst), Op::Store(_));
        for &other in
            accesses.iter().filter(|&&access| self.elements.iter().all(|element| element.access != access))
        {
            let misses = |load: &Inst| matches!(coordinates.affine.meeting(other, *load), Meeting::Never);
            (!is_store(other) || probed.iter().all(misses)).then_some(())?;
            for element in self.elements.iter().filter(|element| is_store(other) || is_store(element.access))
            {
                if coordinates.affine.may_alias(element.access, other) {
                    let (extent, apart) =
                        (coordinates.affine.extent(other)?, &mut self.tables[element.table].apart);
                    apart.extend((!apart.contains(&extent)).then_some(extent));
                }
            }
        }
        Some(())
    }
}

/// The load of the length that `check` compares with, and the number that this must be above for it to pass at `place`.
fn least_length(
    func: &Function,
    outline: &Outline,
    coordinates: &mut Coordinates<'_>,
    check: Condition,
    place: Block,
) -> Option<(Inst, Pointer, Probe)> {
    let (length, index, may_be_equal) = length_check(func, check)?;
    let (load, slot) = slot_of(func, outline, coordinates, length)?;
    let index = coordinates.affine.integer(index, place)?;
    let (least, greatest) = coordinates.affine.range(&index, place)?;
    coordinates.require(least);
    Some((load, slot, Probe::Length(&greatest - i128::from(may_be_equal))))
}

/// A statement that makes `load` in the first iteration of each loop that does not change its slots.
fn first_loads(func: &Function, outline: &Outline, load: Inst, slot: Pointer) -> Option<Statement> {
    let position = outline.position(func, load)?;
    let (site, ty) = (&outline.sites[position.site], func.ty(func.result(load)));
    let [whole] = &site.domain[..] else { return None };
    let (mut domain, mut full_loops) = (whole.clone(), 0);
    for depth in 0..site.loops.len() {
        let bounds = || whole.constraints().iter().filter(|bound| bound.mentions(dim(depth)));
        let is_needed =
            slot.offset.mentions(dim(depth)) || bounds().any(|bound| deepest_dim(bound) > Some(depth));
        match bounds().filter(|bound| bound.coefficient(dim(depth)) > 0).collect::<Vec<_>>()[..] {
            [start] if !is_needed && start.coefficient(dim(depth)) == 1 => domain.push(-start),
            _ => full_loops += 1,
        }
    }
    // The test must be cheap beside the work of the region.
    outline.sites.iter().any(|site| site.loops.len() > full_loops).then_some(())?;
    let place = Place::Affine { model: load, pointer: slot };
    let read = Access { place, ty, is_write: false, is_certain: true, within: Polyhedron::default() };
    Some(Statement {
        domain,
        ..Statement::new(site.loops.clone(), position, vec![(Node::Read(0), ty)], vec![read], 0)
    })
}
