//! Spectre guards on the accesses to a [guarded](crate::LinearMemory::guarded) linear memory.
//!
//! The import drops those guards, so that the passes see plain accesses that trap beyond the length. Here, after the
//! last pass, each access gets a guard again:
//!
//! ```text
//!   load p;  load p + 16     =>     q = select_spectre_guard (p - base >=u length - 31), 0, p
//!                                   load q;  load q + 16
//! ```
//! An access that may trap has a guard of its own, which is its bounds check, unless guard pages still confine it. Those that cannot trap share one where
//! they are neighbours. It never fails but on a mispredicted path, where it leaves them the first page, which is not
//! mapped. Its condition is computed from the very address, and no pass runs that could fold it.

use crate::LinearMemory;
use loopwright_cfg::DomTree;
use loopwright_ir::{
    Access, BinOp, Block, Builder, CastOp, Flags, Function, Inst, IntPred, Notes, Op, Payload, Type, Value,
};
use loopwright_loops::LoopForest;
use rustc_hash::FxHashMap;

/// The most bytes behind one guard.
const PAGE: i128 = 4096;
/// A payload has the index of the memory flags below this, and a [`Mark`] above.
const FLAGS: usize = 1 << 16;

/// What the payload of an access says about its memory.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub memory: usize,
    pub protection: Protection,
}

/// What kept an access of the input within its memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protection {
    GuardPages,
    /// A Spectre guard, which the import has dropped.
    Guard,
    /// The embedder's own code, so that it cannot trap.
    Embedder,
}

impl Protection {
    const ALL: [Self; 3] = [Self::GuardPages, Self::Guard, Self::Embedder];
}

impl Mark {
    pub fn added_to(self, flags: Payload) -> Payload {
        Payload::new(
            flags.index() + FLAGS * (1 + Protection::ALL.len() * self.memory + self.protection as usize),
        )
    }

    fn of(payload: Payload) -> Option<Self> {
        let (number, kinds) = ((payload.index() / FLAGS).checked_sub(1)?, Protection::ALL.len());
        Some(Self { memory: number / kinds, protection: Protection::ALL[number % kinds] })
    }
}

/// The index of the memory flags that the payload of an access stands for.
pub(crate) fn flags_index(payload: Payload) -> usize {
    payload.index() % FLAGS
}

/// Accesses of one block at constant distances from one pointer.
struct Group {
    memory: usize,
    pointer: Value,
    bytes: (i128, i128),
    /// Whether a test ahead of the loop has shown them to lie below the length.
    is_tested: bool,
    members: Vec<(Inst, i128)>,
}

/// `memories` has the notes for the loads of each one that is guarded.
pub(crate) fn restore(func: &mut Function, memories: &FxHashMap<usize, (LinearMemory, Notes)>) {
    let dom = DomTree::new(func);
    let loops = LoopForest::new(func, &dom);
    let mut limits = FxHashMap::default();
    for &block in dom.reverse_postorder() {
        // Nothing moves the memory in such a loop. It has no test either, which might see that another thread has grown it.
        let is_like_length =
            |inst: Inst| memories.values().any(|(_, notes)| func.notes(inst).kept == notes.kept);
        let reads_length = |inst: Inst| matches!(func.op(inst), Op::Load(_)) && is_like_length(inst);
        let is_quiet = |&lp: &_| {
            let mut insts = loops.blocks(lp).iter().flat_map(|&block| func.insts(block));
            loops.height(lp) == 0 && insts.all(|inst| !func.op(inst).is_call() && !reads_length(inst))
        };
        let header = loops.innermost(block).filter(is_quiet).map(|lp| (lp, loops.header(lp)));
        let ahead = header.and_then(|(lp, _)| loops.preheader(func, lp));
        for group in groups(func, block) {
            let (first, size) = (group.members[0].0, group.bytes.1 - group.bytes.0);
            let memory = &memories[&group.memory];
            let [base, limit] = match ahead.filter(|_| group.is_tested) {
                Some(ahead) => *limits
                    .entry((ahead, group.memory, size))
                    .or_insert_with(|| bounds(func.at_end(ahead), memory, size)),
                None => bounds(func.before(first), memory, size),
            };
            let mut builder = func.before(first);
            let start = displaced(&mut builder, group.pointer, group.bytes.0);
            let number = builder.cast(CastOp::PtrToInt, start, Type::I64);
            let (offset, null) = (builder.binary(BinOp::Sub, number, base), builder.int(Type::I64, 0));
            let is_outside = builder.icmp(IntPred::Uge, offset, limit);
            let guarded = builder.value(Op::Select, Flags::VOLATILE, &[is_outside, null, number], Type::I64);
            let guarded = builder.cast(CastOp::IntToPtr, guarded, Type::Ptr);
            for (access, at) in group.members {
                let address = displaced(&mut func.before(access), guarded, at - group.bytes.0);
                func.set_arg(access, 0, address);
            }
        }
    }
}

fn groups(func: &Function, block: Block) -> Vec<Group> {
    let (mut groups, mut open) = (Vec::<Group>::new(), 0);
    for inst in func.insts(block) {
        let may_trap = func.effects(inst).may_leave();
        if let (Op::Load(access) | Op::Store(access), Some(mark)) =
            (func.op(inst), func.notes(inst).kept.and_then(Mark::of))
            && let is_tested = !may_trap
            && mark.protection != Protection::Embedder
            && (is_tested || mark.protection == Protection::Guard || !is_confined(func, func.args(inst)[0]))
        {
            let (mut pointer, mut at) = (func.args(inst)[0], 0);
            while let Some((Op::PtrAdd, &[inner, bytes])) = func.def_op(pointer)
                && let Some(bytes) = func.as_int(bytes)
            {
                (pointer, at) = (inner, at + bytes.signed());
            }
            let own = (at, at + i128::from(access.size()));
            let joined = |group: &Group| (group.bytes.0.min(own.0), group.bytes.1.max(own.1));
            let fits = |group: &&mut Group| {
                is_tested
                    && group.is_tested
                    && (group.memory, group.pointer) == (mark.memory, pointer)
                    && joined(group).1 - joined(group).0 <= PAGE
            };
            match groups[open..].iter_mut().find(fits) {
                Some(group) => {
                    group.bytes = joined(group);
                    group.members.push((inst, at));
                }
                None => groups.push(Group {
                    memory: mark.memory,
                    pointer,
                    bytes: own,
                    is_tested,
                    members: vec![(inst, at)],
                }),
            }
        }
        // What follows need not run, and so need not be in bounds.
        if may_trap {
            open = groups.len();
        }
    }
    groups
}

/// Whether `address` is still a memory's base plus an index of 32 bits, and so cannot get past the guard pages. A pass may
/// have widened the index by what it knows of the loop's exit, which a mispredicted path ignores.
fn is_confined(func: &Function, mut address: Value) -> bool {
    let (mut indices, mut offset) = (0, 0);
    while let Some((Op::PtrAdd, &[inner, bytes])) = func.def_op(address) {
        match (func.as_int(bytes), func.def_op(bytes)) {
            (Some(bytes), _) => offset += bytes.signed(),
            (_, Some((Op::Cast(CastOp::ZExt), &[index]))) if func.ty(index).int_width() <= Some(32) => {
                indices += 1
            }
            _ => return false,
        }
        address = inner;
    }
    // Without an index, the constant may be the whole address.
    let most = if indices == 0 { u32::MAX.into() } else { PAGE };
    matches!(func.def_op(address), Some((Op::LinearMemory, _)))
        && indices <= 1
        && (0..=most).contains(&offset)
}

/// The base of a memory, and the least offset at which `size` bytes do not fit.
fn bounds(builder: Builder<'_>, (memory, notes): &(LinearMemory, Notes), size: i128) -> [Value; 2] {
    let mut builder = builder.annotated(*notes);
    let func = builder.func();
    let mut holder = func.params(func.entry())[memory.param];
    let mut load = |from: Value, offset: i32, flags: Flags| {
        let is_pointer = builder.func().ty(from) == Type::Ptr;
        let pointer = if is_pointer { from } else { builder.cast(CastOp::IntToPtr, from, Type::Ptr) };
        let address = displaced(&mut builder, pointer, offset.into());
        builder.value(Op::Load(Access::new(8, 8)), flags, &[address], Type::I64)
    };
    for &offset in &memory.path {
        holder = load(holder, offset, Flags::INVARIANT | Flags::CAN_MOVE);
    }
    let (base, length) =
        (load(holder, memory.base, Flags::empty()), load(holder, memory.length, Flags::empty()));
    let length = builder.binary_int(BinOp::UMax, length, size - 1);
    [base, builder.binary_int(BinOp::Sub, length, size - 1)]
}

fn displaced(builder: &mut Builder<'_>, pointer: Value, bytes: i128) -> Value {
    let bytes_value = builder.int(Type::I64, bytes);
    if bytes == 0 { pointer } else { builder.ptr_add(pointer, bytes_value) }
}
