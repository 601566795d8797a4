//! Copies that no optimizer sees through. A vector takes a trip through the stack, which needs no vector
//! operation of the bridge and also gives access to its lanes.

use loopwright_ir::{Access, BinOp, Builder, CastOp, Flags, Globals, Op, Type, Value};
use rustc_hash::FxHashMap;

/// A comparison costs some instructions for each lane, so longer vectors are not copied.
const MAX_LANES: u32 = 256;

#[derive(Clone, Copy)]
pub(super) struct Vector {
    lane: Type,
    lane_size: u32,
    count: u32,
}

impl Vector {
    pub fn of(globals: &Globals, ty: Type) -> Option<Self> {
        let (lane, count) = globals.lanes(ty).filter(|(_, count)| (1..=MAX_LANES).contains(count))?;
        Some(Self { lane, lane_size: lane.bits(globals.pointer_bits())? / 8, count })
    }

    fn access(self) -> Access {
        Access::new(self.lane_size * self.count, 16)
    }
}

pub(super) struct Hider<'a> {
    pub globals: &'a Globals,
    /// One for each vector type. Each use is over before the next begins.
    slots: FxHashMap<Type, Value>,
}

impl<'a> Hider<'a> {
    pub fn new(globals: &'a Globals) -> Self {
        Self { globals, slots: FxHashMap::default() }
    }

    pub fn hide(&mut self, at: &mut Builder<'_>, value: Value) -> Value {
        let ty = at.func().ty(value);
        match Vector::of(self.globals, ty) {
            Some(vector) => {
                let address = self.spill(at, value, vector);
                at.load(ty, vector.access(), address)
            }
            // Not every target has a register for it.
            None if ty.int_width().is_some_and(|width| width > 64) => {
                let high = at.binary_int(BinOp::LShr, value, 64);
                let [low, high] = [value, high].map(|half| {
                    let half = at.cast(CastOp::Trunc, half, Type::I64);
                    let half = self.hide(at, half);
                    at.cast(CastOp::ZExt, half, ty)
                });
                let high = at.binary_int(BinOp::Shl, high, 64);
                at.binary(BinOp::Or, low, high)
            }
            None => at.value(Op::Hide, Flags::empty(), &[value], ty),
        }
    }

    /// A frozen copy of `value`. LLVM's code generator can forget a `freeze` of lanes or fields that it knows to
    /// be undefined, and give each use its own garbage. So what the IR does not model is also hidden.
    pub fn pin(&mut self, at: &mut Builder<'_>, value: Value) -> Value {
        let func = at.func();
        let is_opaque = matches!(func.ty(value), Type::Opaque(_))
            || matches!(func.def_op(value), Some((Op::Opaque(..), _)));
        let frozen = at.freeze(value);
        if is_opaque { self.hide(at, frozen) } else { frozen }
    }

    pub fn lanes(&mut self, at: &mut Builder<'_>, value: Value, vector: Vector) -> Vec<Value> {
        let (address, offset_type) = (self.spill(at, value, vector), at.func().offset_type());
        let lane = |index: u32| {
            let offset = at.int(offset_type, (index * vector.lane_size).into());
            let address = at.ptr_add(address, offset);
            at.load(vector.lane, Access::new(vector.lane_size, 1), address)
        };
        (0..vector.count).map(lane).collect()
    }

    /// Stores `value`, and returns a hidden pointer to it.
    fn spill(&mut self, at: &mut Builder<'_>, value: Value, vector: Vector) -> Value {
        let func = at.func();
        let slot = *self.slots.entry(func.ty(value)).or_insert_with(|| {
            func.at_start(func.entry()).value(Op::Alloca(vector.access()), Flags::empty(), &[], Type::Ptr)
        });
        at.store(vector.access(), slot, value);
        self.hide(at, slot)
    }
}
