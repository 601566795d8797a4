//! Cuts an alloca into slots, and its accesses into loads and stores of whole slots.

use crate::tools::fold::build;
use crate::tools::prune::is_dead;
use loopwright_ir::{Access, BinOp, Builder, CastOp, Constant, Flags, Function, Inst, Op, Type, Use, Value};
use std::ops::Range;

/// An alloca that is cut into more pieces than this stays in memory.
const MAX_SLOTS: usize = 128;

/// Bytes that are always accessed together.
pub struct Slot {
    bytes: Range<u64>,
    pub ty: Type,
    pub accesses: Vec<Inst>,
}

/// One access to the alloca, through this operand.
struct Slice {
    inst: Inst,
    operand: usize,
    bytes: Range<u64>,
    /// The type that is loaded or stored; none for a copy or a fill.
    ty: Option<Type>,
}

/// All uses of an alloca that does not escape.
pub struct Layout {
    base: Value,
    size: u64,
    slices: Vec<Slice>,
    slots: Vec<Slot>,
    /// The address arithmetic, each after its operand.
    addresses: Vec<Inst>,
    pub markers: Vec<Inst>,
    /// What is left of copies and fills: those that write bytes outside all slots, and whether any reads them.
    gap_writes: Vec<Inst>,
    has_gap_reads: bool,
}

impl Layout {
    pub fn of(func: &Function, alloca: Inst) -> Option<Self> {
        let Op::Alloca(access) = func.op(alloca) else { return None };
        let (base, size) = (func.result(alloca), u64::from(access.size()));
        let (mut slices, mut addresses, mut markers) = (Vec::new(), Vec::new(), Vec::new());
        let mut work = smallvec::SmallVec::<[(Value, u64); 8]>::from_elem((base, 0), 1);
        while let Some((pointer, offset)) = work.pop() {
            for site in func.uses(pointer) {
                let Use::Operand(inst, operand) = site else { return None };
                let (length, ty) = match (func.op(inst), operand, func.args(inst)) {
                    _ if func.flags(inst).contains(Flags::VOLATILE) => return None,
                    (Op::Load(access), 0, _) => (access.size().into(), Some(func.ty(func.result(inst)))),
                    (Op::Store(access), 0, &[_, value]) => (access.size().into(), Some(func.ty(value))),
                    (Op::MemSet, 0, &[_, byte, length]) => {
                        (func.as_int(byte).and(func.as_int(length))?.unsigned(), None)
                    }
                    // A copy may trap at its other address, so it can be neither cut nor dropped.
                    (Op::MemCopy | Op::MemMove, ..) if func.effects(inst).may_leave() => return None,
                    (Op::MemCopy | Op::MemMove, 0 | 1, &[_, _, length]) => {
                        (func.as_int(length)?.unsigned(), None)
                    }
                    (Op::PtrAdd, 0, &[_, bytes]) => {
                        work.push((
                            func.result(inst),
                            offset.checked_add_signed(func.as_int(bytes)?.signed().try_into().ok()?)?,
                        ));
                        addresses.push(inst);
                        continue;
                    }
                    (Op::LifetimeStart | Op::LifetimeEnd, ..) if pointer == base => {
                        markers.push(inst);
                        continue;
                    }
                    _ => return None,
                };
                let end =
                    offset.checked_add(length.try_into().ok()?).filter(|&end| end <= size && end > offset)?;
                slices.push(Slice { inst, operand, bytes: offset..end, ty });
            }
        }
        // A copy within the alloca would be cut twice.
        let mut copies: Vec<Inst> =
            slices.iter().filter(|slice| slice.ty.is_none()).map(|slice| slice.inst).collect();
        copies.sort_unstable();
        if copies.windows(2).any(|pair| pair[0] == pair[1]) {
            return None;
        }
        let slots = cut(&slices, func.pointer_bits())?;
        if slots.iter().any(|slot| is_copied_through(func, &slices, slot)) {
            return None;
        }
        Some(Self {
            base,
            size,
            slices,
            slots,
            addresses,
            markers,
            gap_writes: Vec::new(),
            has_gap_reads: false,
        })
    }

    pub fn is_one_variable(&self) -> bool {
        matches!(&self.slots[..], [slot] if slot.bytes == (0..self.size))
    }

    /// Rewrites each access into loads and stores of whole slots, of the slots' own types.
    pub fn split_accesses(&mut self, func: &mut Function, big_endian: bool) -> Vec<Slot> {
        for slice in std::mem::take(&mut self.slices) {
            let covered = covered(&self.slots, &slice.bytes);
            match (slice.ty, &mut self.slots[covered.clone()]) {
                (Some(ty), [slot]) if slot.ty == ty => slot.accesses.push(slice.inst),
                (Some(ty), slots) => split_scalar(func, self.base, &slice, ty, slots, big_endian),
                (None, []) => self.keep_in_memory(slice.inst, slice.operand),
                (None, _) => self.split_block_access(func, &slice, covered),
            }
        }
        std::mem::take(&mut self.slots)
    }

    fn keep_in_memory(&mut self, inst: Inst, operand: usize) {
        self.has_gap_reads |= operand == 1;
        self.gap_writes.extend((operand == 0).then_some(inst));
    }

    /// Turns a copy or a fill into an access for each slot, and smaller ones for the bytes between them.
    fn split_block_access(&mut self, func: &mut Function, slice: &Slice, covered: Range<usize>) {
        let Slice { inst, operand, .. } = *slice;
        let (op, &[to, from, length]) = (func.op(inst), func.args(inst)) else { return };
        let notes = func.notes(inst).part();
        let mut b = func.before(inst).annotated(notes);
        let at = |b: &mut Builder<'_>, pointer: Value, offset: u64| {
            let ty = b.func().offset_type();
            let bytes = b.int(ty, (offset - slice.bytes.start).into());
            let b = &mut b.func().before(inst);
            build(b, Op::PtrAdd, Flags::INBOUNDS | Flags::NSW, &[pointer, bytes], Type::Ptr)
        };
        let mut gaps = Vec::new();
        let mut done = slice.bytes.start;
        for slot in &mut self.slots[covered] {
            gaps.push(done..slot.bytes.start);
            done = slot.bytes.end;
            // What was promised of the other address's alignment is in the bridge's payload.
            let access = slot.access();
            if operand == 1 {
                let (address, value) = (at(&mut b, to, slot.bytes.start), slot.load(&mut b, self.base));
                b.store(access, address, value);
                continue;
            }
            let value = if let Some(byte) = b.func().as_int(from) {
                let pattern =
                    b.func().constant(slot.integer(), Constant::Bits(u128::MAX / 255 * byte.unsigned()));
                convert(&mut b, pattern, slot.ty)
            } else {
                let address = at(&mut b, from, slot.bytes.start);
                b.load(slot.ty, access, address)
            };
            slot.store(&mut b, self.base, value);
        }
        gaps.push(done..slice.bytes.end);
        for gap in gaps.into_iter().filter(|gap| !gap.is_empty()) {
            let ty = b.func().ty(length);
            let (to, length) = (at(&mut b, to, gap.start), b.int(ty, (gap.end - gap.start).into()));
            let from = if op == Op::MemSet { from } else { at(&mut b, from, gap.start) };
            self.addresses
                .extend(b.func().def_inst([to, from][operand]).filter(|_| gap.start > slice.bytes.start));
            self.keep_in_memory(b.inst(op, Flags::empty(), &[to, from, length], &[]), operand);
        }
        func.remove_inst(inst);
    }

    /// Removes the alloca, unless bytes outside its slots are still copied out of it.
    pub fn remove_leftovers(self, func: &mut Function, alloca: Inst) {
        if !self.has_gap_reads {
            self.gap_writes.iter().chain(&self.markers).for_each(|&inst| func.remove_inst(inst));
        }
        for &inst in self.addresses.iter().rev().chain([&alloca]) {
            if is_dead(func, inst) {
                func.remove_inst(inst);
            }
        }
    }
}

impl Slot {
    fn access(&self) -> Access {
        Access::new((self.bytes.end - self.bytes.start) as u32, 1)
    }

    fn integer(&self) -> Type {
        Type::Int(8 * self.access().size() as u8)
    }

    /// The address does not matter: the access is promoted before anything else sees it.
    fn load(&mut self, b: &mut Builder<'_>, base: Value) -> Value {
        let load = b.inst(Op::Load(self.access()), Flags::empty(), &[base], &[self.ty]);
        self.accesses.push(load);
        b.func().result(load)
    }

    fn store(&mut self, b: &mut Builder<'_>, base: Value, value: Value) {
        self.accesses.push(b.store(self.access(), base, value));
    }
}

/// The slots within `bytes`, whose ends are borders of slots or lie between them.
fn covered(slots: &[Slot], bytes: &Range<u64>) -> Range<usize> {
    slots.partition_point(|slot| slot.bytes.start < bytes.start)
        ..slots.partition_point(|slot| slot.bytes.start < bytes.end)
}

/// Finds the slots. Integers of whole bytes can be cut anywhere; they, floats and pointers can be
/// converted into each other; any other type must have its slot to itself.
fn cut(slices: &[Slice], pointer_bits: u32) -> Option<Vec<Slot>> {
    if let [Slice { bytes, ty: Some(ty), .. }, rest @ ..] = slices
        && rest.iter().all(|slice| slice.bytes == *bytes && slice.ty == Some(*ty))
    {
        return Some(vec![Slot {
            bytes: bytes.clone(),
            ty: *ty,
            accesses: Vec::with_capacity(slices.len()),
        }]);
    }
    let mut borders: Vec<u64> =
        slices.iter().flat_map(|slice| [slice.bytes.start, slice.bytes.end]).collect();
    borders.sort_unstable();
    borders.dedup();
    if borders.len() > MAX_SLOTS + 1 {
        return None;
    }
    let pieces = |bytes: &Range<u64>| {
        borders.partition_point(|&at| at < bytes.start)..borders.partition_point(|&at| at < bytes.end)
    };
    let is_plain = |ty: Type, piece: usize| {
        ty.bits(pointer_bits).map(u64::from) == Some(8 * (borders[piece + 1] - borders[piece]))
    };
    let mut types: Vec<Option<Type>> = vec![None; borders.len()];
    for slice in slices {
        let (Some(ty), pieces) = (slice.ty, pieces(&slice.bytes)) else { continue };
        if pieces.len() > 1 && !matches!(ty, Type::Int(width) if width % 8 == 0) {
            return None;
        }
        for piece in pieces.clone() {
            let ty = if pieces.len() > 1 {
                Type::Int(8 * (borders[piece + 1] - borders[piece]) as u8)
            } else {
                ty
            };
            // The order of types puts pointers last, so a slot that ever holds one keeps what it may reach.
            types[piece] = Some(match types[piece] {
                Some(other) if other != ty => {
                    (is_plain(ty, piece) && is_plain(other, piece)).then(|| ty.max(other))?
                }
                _ => ty,
            });
        }
    }
    let mut block_pieces =
        slices.iter().filter(|slice| slice.ty.is_none()).flat_map(|slice| pieces(&slice.bytes));
    if block_pieces.any(|piece| types[piece].is_some_and(|ty| !is_plain(ty, piece))) {
        return None;
    }
    let slot = |(piece, ty): (usize, Option<Type>)| {
        Some(Slot { ty: ty?, bytes: borders[piece]..borders[piece + 1], accesses: Vec::new() })
    };
    Some(types.into_iter().enumerate().filter_map(slot).collect())
}

/// Whether what one copy brings to `slot` may leave by another. Copies keep poison in its own bytes, and on the way
/// through one value it would spread to their neighbours.
fn is_copied_through(func: &Function, slices: &[Slice], slot: &Slot) -> bool {
    let is_copy = |slice: &Slice| matches!(func.op(slice.inst), Op::MemCopy | Op::MemMove);
    let is_write = |slice: &Slice| slice.operand == 0;
    let mut accesses: Vec<&Slice> = slices
        .iter()
        .filter(|slice| {
            slice.bytes.contains(&slot.bytes.start) && !matches!(func.op(slice.inst), Op::Load(_))
        })
        .collect();
    if !accesses.iter().any(|slice| is_write(slice) && is_copy(slice)) {
        return false;
    }
    let in_order = |a: Inst, b: Inst| func.precedes(b, a).cmp(&func.precedes(a, b));
    let block = |slice: &Slice| func.block_of(slice.inst);
    accesses.sort_unstable_by(|a, b| block(a).cmp(&block(b)).then_with(|| in_order(a.inst, b.inst)));
    accesses.chunk_by(|a, b| block(a) == block(b)).any(|accesses| {
        // A block may begin with what any copy has brought.
        let mut holds_copy = true;
        accesses.iter().any(|slice| {
            if is_write(slice) {
                holds_copy = is_copy(slice);
            }
            holds_copy && !is_write(slice)
        })
    })
}

/// Replaces a load or a store that has another type than its slot, or covers several.
fn split_scalar(
    func: &mut Function,
    base: Value,
    slice: &Slice,
    ty: Type,
    slots: &mut [Slot],
    big_endian: bool,
) {
    let stored = func.args(slice.inst).get(1).copied();
    let mut b = func.before(slice.inst);
    let is_whole = slots.len() == 1;
    let mut loaded = None;
    for slot in slots {
        let offset =
            if big_endian { slice.bytes.end - slot.bytes.end } else { slot.bytes.start - slice.bytes.start };
        let shift = |b: &mut Builder<'_>, op: BinOp, value: Value| {
            let amount = b.int(ty, (8 * offset).into());
            build(b, Op::Binary(op), Flags::empty(), &[value, amount], ty)
        };
        if let Some(mut value) = stored {
            if !is_whole {
                value = shift(&mut b, BinOp::LShr, value);
                value = b.cast(CastOp::Trunc, value, slot.integer());
            }
            value = convert(&mut b, value, slot.ty);
            slot.store(&mut b, base, value);
            continue;
        }
        let mut value = slot.load(&mut b, base);
        value = convert(&mut b, value, if is_whole { ty } else { slot.integer() });
        if !is_whole {
            value = b.cast(CastOp::ZExt, value, ty);
            value = shift(&mut b, BinOp::Shl, value);
        }
        loaded = Some(loaded.map_or(value, |others| b.binary(BinOp::Or, others, value)));
    }
    match loaded {
        Some(value) => func.replace_inst(slice.inst, value),
        None => func.remove_inst(slice.inst),
    }
}

/// The same bits as another type of the same width.
fn convert(b: &mut Builder<'_>, mut value: Value, to: Type) -> Value {
    let (from, pointer_bits) = (b.func().ty(value), b.func().pointer_bits());
    if from == to {
        return value;
    }
    let cast = |ty: Type, pointer_cast: CastOp| {
        Op::Cast(if ty == Type::Ptr { pointer_cast } else { CastOp::Bitcast })
    };
    if !from.is_int() {
        let integer = Type::Int(from.bits(pointer_bits).unwrap_or_default() as u8);
        value = build(b, cast(from, CastOp::PtrToInt), Flags::empty(), &[value], integer);
    }
    if to.is_int() { value } else { build(b, cast(to, CastOp::IntToPtr), Flags::empty(), &[value], to) }
}
