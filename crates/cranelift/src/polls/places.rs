//! What the cycles of a function store, by where they store it. A flag may pass through memory on its way to
//! a branch.

use loopwright_ir::{CastOp, Function, Inst, Op, Value};
use rustc_hash::FxHasher;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

/// The size of a vector, which no access exceeds.
const WIDEST: i128 = 16;
/// How deep two bases must be computed alike to count as one.
const DEPTH: usize = 4;

/// By the [`spelling`] of a base, an offset and the end of the bytes.
#[derive(Default)]
pub(super) struct Stored(BTreeMap<(u64, i128, i128), Vec<Value>>);

impl Stored {
    /// Notes `inst` if it is a store.
    pub fn add(&mut self, func: &Function, inst: Inst) {
        let (effects, args) = (func.effects(inst), func.args(inst));
        let (address, value) = match (func.op(inst), args) {
            (Op::Store(_), &[address, value]) => (address, value),
            // A store in the other byte order has its operands as CLIF has them.
            (Op::Opaque(..), &[value, address]) if effects.writes() && !effects.reads() => (address, value),
            _ => return,
        };
        self.0.entry(bytes(func, inst, address)).or_default().push(value);
    }

    /// The values of which `load` may read a part. Each is told only once.
    pub fn take(&mut self, func: &Function, load: Inst) -> Vec<Value> {
        let (base, start, end) = bytes(func, load, func.args(load)[0]);
        let near = (base, start - WIDEST, i128::MIN)..(base, end, i128::MIN);
        self.0.extract_if(near, |&(.., until), _| until > start).flat_map(|(_, values)| values).collect()
    }
}

fn bytes(func: &Function, inst: Inst, address: Value) -> (u64, i128, i128) {
    let (base, offset) = split(func, address);
    let size = match func.op(inst) {
        Op::Load(access) | Op::Store(access) => access.size().into(),
        _ => WIDEST,
    };
    (spelling(func, base), offset, offset + size)
}

/// A hash of how `base` is computed, since a JIT computes or loads it anew for each access. A collision
/// only keeps a load in its loop.
fn spelling(func: &Function, base: Value) -> u64 {
    let (mut hasher, mut pending) = (FxHasher::default(), vec![(base, DEPTH)]);
    while let Some((value, depth)) = pending.pop() {
        let (value, offset) = split(func, value);
        offset.hash(&mut hasher);
        match func.def_op(value) {
            Some((op, args)) if depth > 0 && args.len() <= 3 => {
                std::mem::discriminant(&op).hash(&mut hasher);
                pending.extend(args.iter().map(|&arg| (arg, depth - 1)));
            }
            _ => value.hash(&mut hasher),
        }
    }
    hasher.finish()
}

/// An address as a base and a constant offset.
pub(super) fn split(func: &Function, mut address: Value) -> (Value, i128) {
    const MAX_STEPS: usize = 8;
    let mut offset = 0;
    for _ in 0..MAX_STEPS {
        match func.def_op(address) {
            Some((Op::PtrAdd, &[base, bytes])) if let Some(bytes) = func.as_int(bytes) => {
                (address, offset) = (base, offset + bytes.signed());
            }
            Some((Op::Cast(CastOp::IntToPtr | CastOp::PtrToInt), &[same])) => address = same,
            _ => break,
        }
    }
    (address, offset)
}
