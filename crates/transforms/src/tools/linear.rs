//! Accesses to a linear memory, such as WebAssembly's.

use loopwright_ir::{CastOp, Flags, Function, Inst, Op, Value};

/// The most additions between a memory's base and an address.
const MAX_ADDITIONS: usize = 4;

/// A load or a store at `base + index + offset`, which traps if that is beyond the memory's length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinearAccess {
    /// The [`Op::LinearMemory`] that yields the base.
    pub memory: Inst,
    /// An unsigned number of 32 or 64 bits.
    pub index: Option<Value>,
    pub offset: u32,
    pub size: u32,
}

impl LinearAccess {
    pub fn of(func: &Function, inst: Inst) -> Option<Self> {
        let (Op::Load(access) | Op::Store(access)) = func.op(inst) else { return None };
        if !func.flags(inst).contains(Flags::TRAPS) || func.pointer_bits() != 64 {
            return None;
        }
        let (mut address, mut index, mut offset) = (func.args(inst)[0], None, 0u32);
        for _ in 0..=MAX_ADDITIONS {
            let step = func.def_inst(address)?;
            match (func.op(step), func.args(step)) {
                (Op::LinearMemory, _) => {
                    return Some(Self { memory: step, index, offset, size: access.size() });
                }
                (Op::PtrAdd, &[base, bytes]) if func.flags(step).is_empty() => {
                    address = base;
                    match func.as_int(bytes) {
                        Some(bytes) => offset = offset.checked_add(bytes.unsigned().try_into().ok()?)?,
                        None if index.is_none() => index = Some(unextended(func, bytes)),
                        None => return None,
                    }
                }
                _ => return None,
            }
        }
        None
    }

    /// The bytes from the index to the end of the access.
    pub fn end(self) -> i128 {
        i128::from(self.offset) + i128::from(self.size)
    }
}

fn unextended(func: &Function, index: Value) -> Value {
    match func.def_op(index) {
        Some((Op::Cast(CastOp::ZExt), &[narrow])) if func.ty(narrow).int_width() == Some(32) => narrow,
        _ => index,
    }
}
