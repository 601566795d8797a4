//! Finds the values that memory holds too. Reading them from there undoes what earlier passes have done:
//!
//! ```text
//!   s = y[i]                                   for k
//!   for k                               =>       y[i] = y[i] - a[k] * y[k]
//!     s = s - a[k] * y[k];  y[i] = s
//! ```
//! These are only candidates. Each comes with the place since which the cell must have stayed as it was, and
//! [`statements`](super::statements) checks that.

use super::outline::{Outline, is_access};
use super::rows::Element;
use super::webs::{Web, Webs};
use super::{Coordinates, Place, Position, deepest_dim};
use loopwright_ir::{Function, Inst, Op, Value};
use loopwright_memory::Pointer;
use rustc_hash::FxHashMap;

/// A load or a store after which its cell holds `value`.
struct Witness {
    value: Value,
    inst: Inst,
    position: Position,
    is_store: bool,
}

pub struct Mirrors {
    /// The addresses that are linear in the indices.
    pointers: FxHashMap<Inst, Pointer>,
    witnesses: Vec<Witness>,
}

/// The cell that holds what the variable of a web would.
pub struct WebMirror {
    pub place: Place,
    /// For each write of the web, where the cell has last been seen with its value.
    pub origins: Vec<Position>,
}

impl Mirrors {
    pub fn new(func: &Function, outline: &Outline, webs: &Webs, coordinates: &mut Coordinates<'_>) -> Self {
        let mut mirrors = Self { pointers: FxHashMap::default(), witnesses: Vec::new() };
        for inst in outline.insts(func).filter(|&inst| is_access(func, inst)) {
            let in_row = coordinates.element(inst).map(Element::pointer);
            let pointer =
                in_row.unwrap_or_else(|| coordinates.pointer(func.args(inst)[0], func.block_of(inst)));
            let (Some(pointer), Some(position)) = (pointer, outline.position(func, inst)) else { continue };
            let is_store = matches!(func.op(inst), Op::Store(_));
            let value = if is_store { webs.source(func.args(inst)[1]) } else { func.result(inst) };
            mirrors.pointers.insert(inst, pointer);
            mirrors.witnesses.push(Witness { value, inst, position, is_store });
        }
        mirrors
    }

    /// What `access` loads or stores, if its address is linear.
    pub fn place(&self, access: Inst) -> Option<Place> {
        Some(Place::Affine { model: access, pointer: self.pointers.get(&access)?.clone() })
    }

    pub fn is_stored(&self, value: Value) -> bool {
        self.witnesses.iter().any(|seen| seen.is_store && seen.value == value)
    }

    /// The accesses of `value` that have run when `position` does, the last first.
    fn seen<'m>(
        &'m self,
        outline: &'m Outline,
        value: Value,
        position: Position,
    ) -> impl Iterator<Item = &'m Witness> {
        self.witnesses
            .iter()
            .rev()
            .filter(move |seen| seen.value == value && outline.has_run(seen.position, position))
    }

    /// A cell to which `value` has been stored when `position` runs, and the position of that store.
    pub fn of_value(&self, outline: &Outline, value: Value, position: Position) -> Option<(Place, Position)> {
        let store = self.seen(outline, value, position).find(|seen| seen.is_store)?;
        Some((self.place(store.inst)?, store.position))
    }

    /// A cell that has been given, or has given, each value that is written to `web`.
    pub fn of_web(&self, func: &Function, outline: &Outline, web: &Web) -> Option<WebMirror> {
        let depth_at = |position: Position| outline.sites[position.site].loops.len();
        let scope = web.writes.iter().map(|write| depth_at(write.position)).min()?;
        let mut inner = web.writes.iter().filter(|write| depth_at(write.position) > scope);
        let store = inner
            .find_map(|write| self.seen(outline, write.value, write.position).find(|seen| seen.is_store))?;
        let cell =
            Some(&self.pointers[&store.inst]).filter(|cell| deepest_dim(&cell.offset) < Some(scope))?;

        let (mut origins, mut witnesses) = (Vec::new(), Vec::new());
        for write in &web.writes {
            if web.members.contains(&write.value) {
                origins.push(outline.origin(func, write.value)?);
            } else {
                let mut seen = self.seen(outline, write.value, write.position);
                origins
                    .push(witnesses.push_mut(seen.find(|seen| self.pointers[&seen.inst] == *cell)?).position);
            }
        }
        // The analysis speaks of an access only where that runs, so one must come before all new reads.
        let first = witnesses.iter().min_by_key(|seen| seen.position)?;
        // Those reads get its type, which a store may have changed.
        let tag = |seen: &Witness| func.notes(seen.inst).type_tag;
        witnesses.iter().all(|seen| tag(first).is_none() || tag(seen) == tag(first)).then_some(())?;
        let precedes = |&member: &Value| {
            outline.origin(func, member).is_some_and(|at| outline.has_run(first.position, at))
        };
        web.members.iter().all(precedes).then_some(WebMirror { place: self.place(first.inst)?, origins })
    }
}
