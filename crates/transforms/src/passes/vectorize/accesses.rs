//! Loads and stores, grouped into the windows of memory that vectors move.
//!
//! ```text
//!   z[2i] = ...;  z[2i+1] = ...        one window with two slots; four lanes store z[2i..2i+8] at once
//!   if c { a[i] = x } else { a[i] = y }    one window with one slot, stored once with a selection
//! ```
//! A window is stored where its last store stood. Every slot must be stored on every path, so no byte is written that
//! the original leaves alone.
//!
//! A store that only publishes a carried value, as in `*total = sum += a[i]`, is [`Deferred`] until the vectors are done.

use super::Reason;
use super::flow::{BlockSet, Flow};
use crate::driver::LoopView;
use crate::tools::expand::Expander;
use crate::tools::recipe::{Recipe, Term};
use loopwright_affine::Clauses;
use loopwright_ir::{BinOp, Inst, IntPred, Lane, Notes, Op, Traits};
use loopwright_memory::{Base, Dependences, Reference};
use loopwright_scev::{Expr, Kind};

/// Accesses are compared pair by pair.
const MAX_ACCESSES: usize = 48;
/// The most elements from the address of one iteration to that of the next.
const MAX_SLOTS: i128 = 4;

/// A load or a store.
pub struct Member {
    pub reference: Reference,
    pub block: BlockSet,
    /// The address in the first iteration, and the bytes that each iteration adds.
    pub start: Expr,
    pub step: i128,
    /// The first member whose start is a constant away, and the bytes from there.
    pub family: usize,
    pub offset: i128,
    pub window: usize,
    pub slot: u16,
}

impl Member {
    pub fn size(&self) -> i128 {
        self.reference.size().into()
    }
}

/// The bytes that each iteration passes over, as a few slots of one type.
pub struct Window {
    /// The address of the first slot in the first iteration, and its offset within its family.
    pub start: Term,
    pub offset: i128,
    /// The bytes that an iteration adds. It is 0 for a load from an invariant address.
    pub step: i128,
    pub lane: Lane,
    pub slots: u16,
    pub align: u64,
    pub notes: Notes,
    /// The member that comes last in an iteration.
    pub last: usize,
}

/// A store to an invariant address, which every iteration makes with the next value of a parameter of the header.
pub struct Deferred {
    pub reference: Reference,
    pub address: Term,
    /// The index of the parameter.
    pub param: usize,
}

impl Deferred {
    fn of(view: &LoopView<'_>, flow: &Flow<'_>, reference: &Reference, ahead: &mut Recipe) -> Option<Self> {
        let (func, inst) = (view.func, reference.inst());
        let &[address, value] = func.args(inst) else { return None };
        let param = func.edge_args(flow.body.back_edge).iter().position(|&next| next == value)?;
        // A search may end the vectors before their first iteration, and then nothing may be stored.
        let is_certain = flow.covers(flow.set([func.block_of(inst)])) && !flow.is_speculative();
        (reference.is_store() && is_certain && flow.body.is_invariant(func, address)).then(|| Self {
            reference: reference.clone(),
            address: ahead.value(func, address),
            param,
        })
    }
}

#[derive(Default)]
pub struct Accesses {
    /// In the order of an iteration.
    pub members: Vec<Member>,
    pub windows: Vec<Window>,
    pub deferred: Vec<Deferred>,
    /// Whether a window ends in unused slots, which are readable only if another iteration follows.
    pub reads_ahead: bool,
    /// Numbers of iterations for which speculated windows are readable, if the `conditions` hold.
    pub limits: Vec<Term>,
    pub conditions: Vec<Term>,
}

impl Accesses {
    pub fn new(
        view: &LoopView<'_>,
        flow: &Flow<'_>,
        deps: &Dependences<'_>,
        ahead: &mut Recipe,
        clauses: &mut Clauses,
    ) -> Result<Self, Reason> {
        let mut accesses = Self::default();
        let mut references: Vec<&Reference> = deps.references().iter().collect();
        if references.len() > MAX_ACCESSES {
            return Err(Reason::TooLarge);
        }
        references.sort_by_key(|reference| flow.set([view.func.block_of(reference.inst())]));
        for reference in references {
            if let Some(deferred) = Deferred::of(view, flow, reference, ahead) {
                accesses.deferred.push(deferred);
                continue;
            }
            let member = accesses.describe(view, flow, deps, reference, clauses);
            accesses.members.push(member.ok_or(Reason::Scattered(reference.inst()))?);
        }
        // Each window begins at the lowest address that has none yet.
        let mut pending: Vec<usize> = (0..accesses.members.len()).collect();
        pending.sort_by_key(|&at| accesses.members[at].offset);
        while let Some(&first) = pending.first() {
            let members: Vec<usize> =
                pending.extract_if(.., |&mut at| accesses.shares_window(view, first, at)).collect();
            accesses.add_window(view, flow, &members, ahead)?;
        }
        Ok(accesses)
    }

    pub fn is_deferred(&self, inst: Inst) -> bool {
        self.deferred.iter().any(|deferred| deferred.reference.inst() == inst)
    }

    fn describe(
        &self,
        view: &LoopView<'_>,
        flow: &Flow<'_>,
        deps: &Dependences<'_>,
        reference: &Reference,
        clauses: &mut Clauses,
    ) -> Option<Member> {
        let (scev, address) = (view.scev, deps.address_assuming(reference, clauses)?);
        let (step, size) =
            (scev.as_constant(*address.strides.first()?)?.signed(), i128::from(reference.size()));
        let fewest_slots = i128::from(reference.is_store());
        if size == 0 || step % size != 0 || !(fewest_slots..=MAX_SLOTS).contains(&(step / size).abs()) {
            return None;
        }
        let past = |(at, other): (usize, &Member)| {
            Some((at, scev.as_constant(scev.sub(address.start, other.start))?.signed()))
        };
        let founders = self.members.iter().enumerate().filter(|&(at, other)| other.family == at);
        let (family, offset) = { founders }.find_map(past).unwrap_or((self.members.len(), 0));
        let block = flow.set([view.func.block_of(reference.inst())]);
        Some(Member {
            reference: reference.clone(),
            block,
            start: address.start,
            step,
            family,
            offset,
            window: 0,
            slot: 0,
        })
    }

    fn shares_window(&self, view: &LoopView<'_>, first: usize, other: usize) -> bool {
        let (func, [first, other]) = (view.func, [first, other].map(|at| &self.members[at]));
        let key = |member: &Member| {
            let inst = member.reference.inst();
            // Pointers that are equal need not reach the same object.
            let base = view.scev.pointer_base(member.start);
            (
                member.family,
                base,
                member.step,
                member.reference.is_store(),
                lane_of(view, inst),
                func.notes(inst).kept,
            )
        };
        let distance = other.offset - first.offset;
        key(first) == key(other) && distance < first.step.abs().max(1) && distance % first.size() == 0
    }

    /// `members` begin with one of the lowest address.
    fn add_window(
        &mut self,
        view: &LoopView<'_>,
        flow: &Flow<'_>,
        members: &[usize],
        ahead: &mut Recipe,
    ) -> Result<(), Reason> {
        let (offset, size) = (self.members[members[0]].offset, self.members[members[0]].size());
        for &at in members {
            let member = &mut self.members[at];
            (member.window, member.slot) = (self.windows.len(), ((member.offset - offset) / size) as u16);
        }
        let first = &self.members[members[0]];
        let (inst, start, step, is_store) =
            (first.reference.inst(), first.start, first.step, first.reference.is_store());
        let lane = lane_of(view, inst).ok_or(Reason::NoVectorForm(inst))?;
        let slots = (step.abs() / size).max(1) as u16;
        let is_used = |slot: u16| members.iter().any(|&at| self.members[at].slot == slot);
        let is_certain = members.iter().all(|&at| flow.covers(self.blocks_touching(view, &self.members[at])));
        let (has_gaps, ends_in_gap) = (!(0..slots).all(is_used), !is_used(slots - 1));
        // What lies between two elements that the loop reads is in the same object.
        let may_read_gaps = step > 0 && !view.globals.traits(view.func).contains(Traits::WATCHED);
        let (start, align) = if is_store && (has_gaps || !is_certain) {
            return Err(Reason::PartialStore(inst));
        } else if is_store || is_certain && !flow.is_speculative() && (!has_gaps || may_read_gaps) {
            self.reads_ahead |= ends_in_gap;
            let start =
                Expander::new(view, ahead, flow.body.entry).expr(start).ok_or(Reason::Scattered(inst))?;
            // An access that never runs may claim any alignment, so all that could vouch for the address count.
            let align_of = |member: &Member| match view.func.op(member.reference.inst()) {
                Op::Load(access) | Op::Store(access) if member.family == first.family => access.align(),
                _ => u64::MAX,
            };
            (start, self.members.iter().map(align_of).fold(size as u64, u64::min))
        } else {
            let width = size * i128::from(slots);
            (
                self.stay_in_object(view, flow, (start, step, width), ahead)
                    .ok_or(Reason::Unreadable(inst))?,
                1,
            )
        };
        let (mut notes, last) =
            (view.func.notes(inst).speculated(), members.iter().copied().fold(0, usize::max));
        // The other members may not be declared parallel.
        notes.parallel = None;
        self.windows.push(Window { start, offset, step, lane, slots, align, notes, last });
        Ok(())
    }

    /// The blocks that show the bytes of `member` to be readable, or, for a store, to be written.
    fn blocks_touching(&self, view: &LoopView<'_>, member: &Member) -> BlockSet {
        let place = |member: &Member| {
            (
                member.start,
                member.step,
                lane_of(view, member.reference.inst()),
                view.func.notes(member.reference.inst()).kept,
            )
        };
        let counts = |other: &&Member| {
            place(other) == place(member) && other.reference.is_store() >= member.reference.is_store()
        };
        self.members.iter().filter(counts).fold(0, |blocks, other| blocks | other.block)
    }

    /// Limits the vectors to the iterations in which `width` bytes lie in an object of known size. Returns their
    /// first address, which is no poison even if the original never forms it.
    fn stay_in_object(
        &mut self,
        view: &LoopView<'_>,
        flow: &Flow<'_>,
        (start, step, width): (Expr, i128, i128),
        ahead: &mut Recipe,
    ) -> Option<Term> {
        let (pointer, offset) = view.scev.base_and_offset(start)?;
        let base = match view.scev.kind(pointer) {
            Kind::Symbol(symbol) => Base::Symbol(symbol),
            Kind::Unknown(value) => Base::Value(value),
            _ => return None,
        };
        let bytes = i128::from(view.aliases.readable_bytes(base, flow.body.preheader(view.func)));
        if bytes < width || bytes >> (view.scev.width(offset) - 1) != 0 {
            return None;
        }
        let mut expander = Expander::new(view, ahead, flow.body.entry);
        let (pointer, offset) = (expander.expr(pointer)?, expander.expr(offset)?);
        let (offset, last) = (ahead.freeze(offset), ahead.int_like(offset, bytes - width));
        self.conditions.push(ahead.icmp(IntPred::Ule, offset, last));
        if step != 0 {
            let room = if step > 0 { ahead.binary(BinOp::Sub, last, offset) } else { offset };
            let further = ahead.binary_int(BinOp::UDiv, room, width);
            self.limits.push(ahead.binary_int(BinOp::Add, further, 1));
        }
        Some(ahead.ptr_add(pointer, offset))
    }
}

/// The type of what `inst` loads or stores, if a lane holds just those bytes.
fn lane_of(view: &LoopView<'_>, inst: Inst) -> Option<Lane> {
    let (value, access) = match view.func.op(inst) {
        Op::Load(access) => (view.func.result(inst), access),
        Op::Store(access) => (view.func.args(inst)[1], access),
        _ => return None,
    };
    Lane::of(view.func.ty(value)).filter(|lane| u64::from(lane.bits()) == 8 * u64::from(access.size()))
}
