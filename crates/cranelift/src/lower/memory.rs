//! Loads, stores, stack slots and block copies.

use super::{Lowering, int_container};
use crate::error::{Refusal, refuse};
use cranelift_codegen::ir::{
    self as clif, InstBuilder, MemFlagsData, Opcode, StackSlotData, StackSlotKind, TrapCode, types,
};
use loopwright_ir::{Access, BinOp, CastOp, Flags, Function, Inst, Op, Type, Use, Value};
use smallvec::SmallVec;

/// The alignment that every back end gives a stack slot that asks for it.
pub(super) const STACK_ALIGN: u64 = 16;
/// The largest stack slot; offsets in a frame must fit in 32 bits.
const LARGEST_SLOT: u128 = 1 << 30;
/// Two of these and the size of an access still fit in 32 bits.
const LARGEST_DISPLACEMENT: i64 = 1 << 29;
/// Copies and fills of up to this many bytes need no call.
const LARGEST_INLINE: u128 = 64;

/// The offsets and types of integers that cover `size` bytes, the largest first.
pub(super) fn pieces(size: u32) -> impl Iterator<Item = (i32, clif::Type)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let bytes = 1 << (size - done).min(8).checked_ilog2()?;
        done += bytes;
        Some(((done - bytes) as i32, int_container(8 * bytes)))
    })
}

fn small(func: &Function, value: Value) -> Option<i64> {
    let number = i64::try_from(func.as_int(value)?.signed()).ok();
    number.filter(|number| number.unsigned_abs() < LARGEST_DISPLACEMENT as u64)
}

/// The offset `(index + first) * scale`, where the scale is a power of two and a narrow index is signed.
struct Element {
    index: Value,
    scale: i64,
    first: i64,
}

impl Element {
    fn of(func: &Function, offset: Value) -> Option<Self> {
        let (position, scale) = match func.def_op(offset)? {
            (Op::Binary(BinOp::Shl), &[x, amount]) => {
                (x, 1 << small(func, amount).filter(|n| (0..8).contains(n))?)
            }
            (Op::Binary(BinOp::Mul), &[x, factor]) => {
                (x, small(func, factor).filter(|&n| n > 0 && n.count_ones() == 1)?)
            }
            _ => (offset, 1),
        };
        let sum =
            if let (Op::Cast(CastOp::SExt), &[narrow]) = func.def_op(position)? { narrow } else { position };
        let (Op::Binary(BinOp::Add), &[index, first]) = func.def_op(sum)? else { return None };
        let is_exact = sum == position || func.flags(func.def_inst(sum)?).contains(Flags::NSW);
        Some(Self { index, scale, first: small(func, first).filter(|_| is_exact)? })
    }
}

impl Lowering<'_> {
    /// A base and a displacement that leaves room for the pieces of an access.
    pub(super) fn place(&mut self, mut address: Value) -> Result<(clif::Value, i32), Refusal> {
        let (func, mut displacement) = (self.func, 0);
        if let Some((Op::PtrAdd, &[base, bytes])) = func.def_op(address)
            && let Some(bytes) = small(func, bytes)
        {
            (address, displacement) = (base, bytes);
        }
        // The copies of an unrolled `a[i]` then share one index.
        if let Some((Op::PtrAdd, &[base, offset])) = func.def_op(address)
            && let Some(Element { index, scale, first }) = Element::of(func, offset)
            && (first * scale).abs() < LARGEST_DISPLACEMENT
        {
            let (base, index) = (self.value(base)?, self.number(index, true)?);
            let index = self.resize(index, self.type_of(base), true);
            let offset =
                if scale == 1 { index } else { self.emit_with(Opcode::Ishl, index, scale.ilog2().into()) };
            return Ok((self.at.ins().iadd(base, offset), (displacement + first * scale) as i32));
        }
        Ok((self.value(address)?, displacement as i32))
    }

    /// What the IR says now decides, since a pass may have made this access from another.
    pub(super) fn access_flags(&mut self, inst: Inst, is_aligned: bool) -> Result<MemFlagsData, Refusal> {
        let (flags, kept) = (self.func.flags(inst), self.env.mem_flags(self.func.notes(inst)));
        // A load that may trap is not removed, and so stands for a volatile one. A poll keeps its own `notrap`.
        let trap = if flags.contains(Flags::TRAPS) {
            kept.trap_code().or(Some(TrapCode::HEAP_OUT_OF_BOUNDS))
        } else {
            kept.trap_code().filter(|_| flags.contains(Flags::VOLATILE))
        };
        let mut new = without_promises(kept).with_trap_code(trap);
        if is_aligned {
            new.set_aligned();
        }
        if flags.contains(Flags::INVARIANT) {
            new.set_readonly();
        }
        if flags.contains(Flags::CAN_MOVE) {
            new.set_can_move();
        }
        // The builder would panic on a full table.
        self.at.func.dfg.mem_flags.insert(new).or_else(|_| refuse("one more set of memory flags"))?;
        Ok(new)
    }

    pub(super) fn load(&mut self, inst: Inst, access: Access) -> Result<clif::Value, Refusal> {
        let result = self.func.result(inst);
        let ty = self.container(self.func.ty(result))?;
        let (base, at) = self.place(self.func.args(inst)[0])?;
        let flags = self.access_flags(inst, access.align() >= ty.bytes().into())?;
        let Type::Int(width) = self.func.ty(result) else {
            return Ok(self.at.ins().load(ty, flags, base, at));
        };
        if let Some(Use::Operand(user, _)) = self.func.single_use(result)
            && let Some((opcode, wide)) = self.extending_load(width, user)
        {
            let flags = self.at.func.dfg.mem_flags.insert_unchecked(flags);
            let (new, dfg) = self.at.ins().Load(opcode, wide, flags, at.into(), base);
            let extended = dfg.first_result(new);
            self.values[self.func.result(user)] = extended.into();
            return Ok(self.at.ins().ireduce(ty, extended));
        }
        let mut whole;
        if access.size() == ty.bytes() {
            whole = self.at.ins().load(ty, flags, base, at);
        } else {
            whole = self.constant(ty, 0);
            for (offset, piece) in pieces(access.size()) {
                let part = self.at.ins().load(piece, flags, base, at + offset);
                let part = self.resize(part, ty, false);
                let part = self.emit_with(Opcode::Ishl, part, 8 * offset as u128);
                whole = self.at.ins().bor(whole, part);
            }
        }
        Ok(self.wrap(whole, width.into()))
    }

    /// The load of `width` bits that does the work of `user` too, and the type of its result.
    fn extending_load(&self, width: u8, user: Inst) -> Option<(Opcode, clif::Type)> {
        let opcode = match (self.func.op(user), width) {
            (Op::Cast(CastOp::ZExt), 8) => Opcode::Uload8,
            (Op::Cast(CastOp::SExt), 8) => Opcode::Sload8,
            (Op::Cast(CastOp::ZExt), 16) => Opcode::Uload16,
            (Op::Cast(CastOp::SExt), 16) => Opcode::Sload16,
            _ => return None,
        };
        let wide = self.width(self.func.result(user));
        matches!(wide, 32 | 64).then_some((opcode, int_container(wide)))
    }

    pub(super) fn store(&mut self, inst: Inst, access: Access) -> Result<(), Refusal> {
        let args = self.func.args(inst);
        let ((base, at), value) = (self.place(args[0])?, self.value(args[1])?);
        let ty = self.type_of(value);
        let flags = self.access_flags(inst, access.align() >= ty.bytes().into())?;
        if access.size() == ty.bytes() || !self.func.ty(args[1]).is_int() {
            self.at.ins().store(flags, value, base, at);
            return Ok(());
        }
        for (offset, piece) in pieces(access.size()) {
            let part = self.emit_with(Opcode::Ushr, value, 8 * offset as u128);
            let part = self.resize(part, piece, false);
            self.at.ins().store(flags, part, base, at + offset);
        }
        Ok(())
    }

    /// `memcpy`, `memmove` or `memset`.
    pub(super) fn bulk(&mut self, inst: Inst) -> Result<(), Refusal> {
        let (op, args) = (self.func.op(inst), self.func.args(inst));
        let Some(size) =
            self.func.as_int(args[2]).map(|size| size.unsigned()).filter(|&n| n <= LARGEST_INLINE)
        else {
            let (mut args, pointer) = (self.all(args)?, self.container(Type::Ptr)?);
            args[2] = self.resize(args[2], pointer, false);
            let name = match op {
                Op::MemCopy => "memcpy",
                Op::MemMove => "memmove",
                _ => {
                    args[1] = self.resize(args[1], types::I32, false);
                    "memset"
                }
            };
            return self.env.library(&mut self.at, name, &args, pointer).map(drop);
        };
        let flags = self.access_flags(inst, false)?;
        // All loads come before the first store, in case the ranges overlap.
        let parts: SmallVec<[clif::Value; 8]> = if op == Op::MemSet {
            let byte = self.value(args[1])?;
            let byte = self.resize(byte, types::I64, false);
            let pattern = self.emit_with(Opcode::Imul, byte, u128::MAX / 255);
            pieces(size as u32).map(|(_, piece)| self.resize(pattern, piece, false)).collect()
        } else {
            let (from, at) = self.place(args[1])?;
            pieces(size as u32)
                .map(|(offset, piece)| self.at.ins().load(piece, flags, from, at + offset))
                .collect()
        };
        let (to, at) = self.place(args[0])?;
        for ((offset, _), part) in pieces(size as u32).zip(parts) {
            self.at.ins().store(flags, part, to, at + offset);
        }
        Ok(())
    }

    pub(super) fn alloca(&mut self, inst: Inst, element: Access) -> Result<clif::Value, Refusal> {
        let (func, block) = (self.func, self.func.block_of(inst));
        if let Some(&slot) = self.shared_slots.get(&inst) {
            let pointer = self.container(Type::Ptr)?;
            return Ok(self.at.ins().stack_addr(pointer, slot, 0));
        }
        let count = match func.args(inst).first().map(|&count| func.as_int(count)) {
            None => 1,
            Some(Some(count)) => count.unsigned(),
            Some(None) => return refuse("`alloca` of a variable size"),
        };
        if block != func.entry() && (self.loops.innermost(block).is_some() || !self.loops.is_reducible()) {
            return refuse("`alloca` in a loop");
        }
        let slack = element.align().saturating_sub(STACK_ALIGN);
        let size = count.saturating_mul(element.size().into()).saturating_add(slack.into());
        if size > LARGEST_SLOT {
            return refuse("`alloca` of more than 1 GiB");
        }
        let address = self.stack_slot((size as u32).max(1), element.align().min(STACK_ALIGN))?;
        if slack == 0 {
            return Ok(address);
        }
        let beyond = self.emit_with(Opcode::Iadd, address, slack.into());
        Ok(self.emit_with(Opcode::Band, beyond, u128::from(element.align()).wrapping_neg()))
    }

    fn stack_slot(&mut self, size: u32, align: u64) -> Result<clif::Value, Refusal> {
        let pointer = self.container(Type::Ptr)?;
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, size, align.ilog2() as u8);
        let slot = self.at.func.create_sized_stack_slot(slot);
        Ok(self.at.ins().stack_addr(pointer, slot, 0))
    }

    /// Passes a value through the stack, across a barrier that Cranelift forwards no store over.
    pub(super) fn hide(&mut self, value: Value) -> Result<clif::Value, Refusal> {
        let value = self.value(value)?;
        let ty = self.type_of(value);
        let address = self.stack_slot(ty.bytes(), STACK_ALIGN.min(ty.bytes().into()))?;
        self.at.ins().store(MemFlagsData::trusted(), value, address, 0);
        self.at.ins().sequence_point();
        Ok(self.at.ins().load(ty, MemFlagsData::trusted(), address, 0))
    }
}

/// `flags` without `aligned`, `readonly` and `can_move`.
pub(crate) fn without_promises(flags: MemFlagsData) -> MemFlagsData {
    let bare = MemFlagsData::new().with_trap_code(flags.trap_code()).with_alias_region(flags.alias_region());
    flags.explicit_endianness().map_or(bare, |order| bare.with_endianness(order))
}
