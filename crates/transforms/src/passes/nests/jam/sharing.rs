//! Which accesses of the fused loop can be left out.
//!
//! The run-time test proves accesses apart that later passes cannot tell apart, so this is done here: a value
//! that was just loaded or stored is reused, a store that is overwritten goes, and a place that the inner loop
//! does not move from lives in a register.

use super::super::Reason;
use super::super::dependences::NestDependences;
use super::super::nest::{Nest, Place};
use super::super::values::accessed_value;
use super::Conflicts;
use crate::driver::LoopView;
use crate::tools::recipe::Term;
use loopwright_ir::{Inst, Type};
use loopwright_memory::Subscripted;
use loopwright_scev::{Expr, Kind, Scev};

pub struct Access {
    pub inst: Inst,
    pub is_store: bool,
    pub ty: Type,
    address: Option<Subscripted>,
}

/// The accesses of the inner loop, in order. There are none if it has branches, and some may not run.
pub struct Accesses<'a> {
    scev: &'a Scev<'a>,
    max_displacement: u128,
    pub list: Vec<Access>,
    conflicts: Conflicts,
}

/// What becomes of one copy of an access. Copies are numbered in the order in which they run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Kept,
    /// A load gets the value of this earlier access.
    Forwarded(usize),
    /// A store is overwritten before anything reads it, or is made after the loop.
    Dropped,
    /// A load gets the value that this register has when the iteration begins.
    Register(usize),
}

/// A place that is kept in a register while the inner loop runs.
pub struct Register {
    /// The first copy that touches it, and the last that stores to it.
    pub first: usize,
    pub last_store: Option<usize>,
}

/// A pointer `start + outer * i + inner * j`, where `i` is the first outer iteration of a group.
#[derive(Clone, Copy)]
pub struct Stream<T> {
    pub start: T,
    pub outer: T,
    pub inner: T,
}

pub struct Sharing<T = Term> {
    /// The accesses of one copy of the body.
    pub insts: Vec<Inst>,
    pub fates: Vec<Fate>,
    /// For each copy of an access, its stream and its distance from that.
    pub addresses: Vec<Option<(usize, i128)>>,
    pub streams: Vec<Stream<T>>,
    pub registers: Vec<Register>,
    /// Whether each stream keeps to one object. Pointers made from integers may be close and yet in two.
    pub has_bases: bool,
}

impl<'a> Accesses<'a> {
    pub fn new(view: &LoopView<'a>, nest: &Nest, deps: &NestDependences<'_>, conflicts: Conflicts) -> Self {
        let (func, body) = (view.func, &nest.innermost().body);
        let is_straight = body.blocks.iter().all(|&b| b == body.latch(func) || func.outgoing(b).len() == 1);
        let inside = nest.accesses(deps.references()).into_iter().filter(|&(_, place)| place == Place::Body);
        let list = inside.filter(|_| is_straight).map(|(reference, _)| {
            let (inst, is_store) = (reference.inst(), reference.is_store());
            Access {
                inst,
                is_store,
                ty: func.ty(accessed_value(func, inst)),
                address: deps.guess_address(reference),
            }
        });
        Self {
            scev: view.scev,
            max_displacement: view.target.max_displacement(),
            list: list.collect(),
            conflicts,
        }
    }

    /// The access of which `copy` is one.
    pub fn of(&self, copy: usize) -> &Access {
        &self.list[copy % self.list.len()]
    }

    /// Whether two copies, one a store, may touch a common byte: in one inner iteration, or in `any` two.
    fn may_meet(&self, a: usize, b: usize, any: bool) -> bool {
        let gap = (b / self.list.len()) as i128 - (a / self.list.len()) as i128;
        let distances = self.conflicts.get(&(self.of(a).inst, self.of(b).inst));
        distances.is_some_and(|[outer, inner]| outer.allows(gap) && (any || inner.allows(0)))
    }

    /// The stream of a copy, which is added if it is new, and its distance from that.
    fn locate(&self, copy: usize, streams: &mut Vec<Stream<Expr>>) -> Option<(usize, i128)> {
        let (scev, address) = (self.scev, self.of(copy).address.as_ref()?);
        let (outer, inner) = (address.strides[0], address.strides[1]);
        let skipped = scev.mul(outer, scev.constant_like(outer, (copy / self.list.len()) as i128));
        let start = scev.add(address.start, skipped);
        let found = streams.iter().enumerate().find_map(|(at, stream)| {
            let is_alike = (stream.outer, stream.inner) == (outer, inner)
                && scev.pointer_base(stream.start) == scev.pointer_base(start);
            let gap = is_alike.then(|| scev.as_constant(scev.sub(start, stream.start)))??.signed();
            (gap.unsigned_abs() <= self.max_displacement).then_some((at, gap))
        });
        found.or_else(|| {
            streams.push(Stream { start, outer, inner });
            Some((streams.len() - 1, 0))
        })
    }

    pub fn share(&self, factor: usize) -> Sharing<Expr> {
        let (copies, mut streams) = (0..factor * self.list.len(), Vec::new());
        let addresses: Vec<_> = copies.clone().map(|copy| self.locate(copy, &mut streams)).collect();
        let is_same = |a: usize, b: usize| {
            addresses[a].is_some() && addresses[a] == addresses[b] && self.of(a).ty == self.of(b).ty
        };
        let mut fates = vec![Fate::Kept; copies.len()];
        for load in copies.clone().filter(|&copy| !self.of(copy).is_store) {
            let source =
                (0..load).rfind(|&earlier| is_same(earlier, load) || self.may_meet(earlier, load, false));
            fates[load] = source.filter(|&source| is_same(source, load)).map_or(Fate::Kept, Fate::Forwarded);
        }
        for store in copies.clone().filter(|&copy| self.of(copy).is_store) {
            let ends_it = |&later: &usize| match self.of(later).is_store {
                true => is_same(store, later),
                false => {
                    fates[later] == Fate::Kept
                        && (is_same(store, later) || self.may_meet(store, later, false))
                }
            };
            if (store + 1..copies.end).find(ends_it).is_some_and(|later| self.of(later).is_store) {
                fates[store] = Fate::Dropped;
            }
        }
        let mut registers = Vec::new();
        for first in copies.clone().filter(|&copy| !(0..copy).any(|earlier| is_same(earlier, copy))) {
            let is_still =
                addresses[first].is_some_and(|(stream, _)| self.scev.is_zero(streams[stream].inner));
            let members: Vec<usize> =
                copies.clone().filter(|&copy| is_still && is_same(first, copy)).collect();
            let is_disturbed = |&member: &usize| {
                copies.clone().any(|other| !is_same(first, other) && self.may_meet(member, other, true))
            };
            if !is_still || members.iter().any(is_disturbed) {
                continue;
            }
            for &member in &members {
                fates[member] = match fates[member] {
                    _ if self.of(member).is_store => Fate::Dropped,
                    Fate::Kept => Fate::Register(registers.len()),
                    forwarded => forwarded,
                };
            }
            registers.push(Register {
                first,
                last_store: members.into_iter().rfind(|&copy| self.of(copy).is_store),
            });
        }
        Sharing {
            has_bases: streams.iter().all(|stream| {
                self.scev
                    .pointer_base(stream.start)
                    .is_some_and(|base| !matches!(self.scev.kind(base), Kind::Anywhere))
            }),
            insts: self.list.iter().map(|access| access.inst).collect(),
            fates,
            addresses,
            streams,
            registers,
        }
    }
}

impl Sharing<Expr> {
    /// Plans the code for the streams.
    pub fn planned(self, view: &LoopView<'_>, nest: &mut Nest) -> Result<Sharing, Reason> {
        let mut expand = |expr| nest.test.expand(view, expr);
        let streams = self.streams.iter().map(|stream| {
            Some(Stream {
                start: expand(stream.start)?,
                outer: expand(stream.outer)?,
                inner: expand(stream.inner)?,
            })
        });
        let streams = streams.collect::<Option<_>>().ok_or(Reason::Dependence)?;
        Ok(Sharing {
            insts: self.insts,
            fates: self.fates,
            addresses: self.addresses,
            streams,
            registers: self.registers,
            has_bases: self.has_bases,
        })
    }
}
