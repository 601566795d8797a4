//! The bytes that one access touches.

use loopwright_ir::{Flags, Function, Inst, Op, ScopeSet, TypeTag, Value};

/// Bytes of memory, and what the front end says about the access to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Location {
    /// The address of the first byte.
    pub pointer: Value,
    /// The number of bytes. Without one, any byte of the object may be meant, also before the pointer.
    pub size: Option<u64>,
    /// The type of the access.
    pub type_tag: Option<TypeTag>,
    /// The alias scopes of the access.
    pub scopes: Option<ScopeSet>,
    /// Whether the access promises that the bytes do not change.
    pub invariant: bool,
}

impl Location {
    /// Bytes of which only the place is known.
    pub fn new(pointer: Value, size: Option<u64>) -> Self {
        Self { pointer, size, type_tag: None, scopes: None, invariant: false }
    }

    /// What a load reads or a store writes.
    pub fn of(func: &Function, inst: Inst) -> Option<Self> {
        let (Op::Load(access) | Op::Store(access)) = func.op(inst) else { return None };
        Some(Self::operand(func, inst, 0, Some(access.size().into())))
    }

    /// What a load, a `memcopy` or a `memmove` reads.
    pub fn source(func: &Function, inst: Inst) -> Option<Self> {
        match func.op(inst) {
            Op::Load(_) => Self::of(func, inst),
            Op::MemCopy | Op::MemMove => Some(Self::operand(func, inst, 1, byte_count(func, inst))),
            _ => None,
        }
    }

    /// What a store, a `memcopy`, a `memmove` or a `memset` writes.
    pub fn destination(func: &Function, inst: Inst) -> Option<Self> {
        match func.op(inst) {
            Op::Store(_) => Self::of(func, inst),
            Op::MemCopy | Op::MemMove | Op::MemSet => {
                Some(Self::operand(func, inst, 0, byte_count(func, inst)))
            }
            _ => None,
        }
    }

    /// The same access without its type. A store gives allocated memory a new type, so types show only that a
    /// load does not read an earlier store. Ask with this before a store overtakes a load or another store.
    pub fn untyped(self) -> Self {
        Self { type_tag: None, ..self }
    }

    /// The same bytes without the promises of the access.
    pub fn untagged(self) -> Self {
        Self::new(self.pointer, self.size)
    }

    pub(crate) fn operand(func: &Function, inst: Inst, index: usize, size: Option<u64>) -> Self {
        let notes = func.notes(inst);
        Self {
            pointer: func.args(inst)[index],
            size,
            type_tag: notes.type_tag,
            scopes: notes.scopes,
            invariant: matches!(func.op(inst), Op::Load(_)) && func.flags(inst).contains(Flags::INVARIANT),
        }
    }
}

fn byte_count(func: &Function, inst: Inst) -> Option<u64> {
    func.as_int(func.args(inst)[2])?.unsigned().try_into().ok()
}
