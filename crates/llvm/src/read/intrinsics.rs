//! Reading the intrinsics that the IR has operations for, or that constrain the function around them.

use super::attributes::Behaviour;
use super::body::Body;
use super::calls::Call;
use super::notes::Details;
use crate::error::Result;
use crate::spelling::{ARITHMETIC, DEOPTIMIZE, allowed_flags, flag_operand};
use crate::types::Ty;
use loopwright_ir::{CastOp, Effects, Flags, IntPred, Op, Traits, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intrinsic {
    Arithmetic(Op),
    /// A copy or a fill, whose text holds the alignments.
    Memory(Op),
    Lifetime(Op),
    /// An operation with the operands and the result of the call.
    Plain(Op),
    /// It gives -1, 0 or 1, and -1 where this holds.
    ThreeWay(IntPred),
    Assume,
    Guard,
    DeclareScope,
    Expect,
    Deoptimize,
    /// It depends on the frame that it is called in.
    Pinned,
    /// LLVM lowers it before it optimizes, and expects the function as the front end wrote it.
    LoweredEarly,
    /// It stays a call, and may be copied like any other.
    Ordinary,
}

/// The counters of profiles and coverage, BPF's relocations, and the parts of a coroutine's own body.
const LOWERED_EARLY: [&str; 6] = ["instrprof.", "preserve.", "bpf.", "coro.id", "coro.begin", "coro.suspend"];
/// The intrinsics that may be invoked.
const UNWINDING: [&str; 8] = [
    "experimental.gc.statepoint",
    "experimental.patchpoint",
    "coro.resume",
    "coro.destroy",
    "coro.await",
    "wasm.throw",
    "wasm.rethrow",
    "seh.",
];
/// The targets whose intrinsics work on many threads at once.
const GRAPHICS: [&str; 5] = ["amdgcn.", "r600.", "nvvm.", "spv.", "dx."];

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether the function `name` has an operand that makes a call volatile, which its attributes do not show.
pub(super) fn may_be_volatile(name: &str) -> bool {
    starts_with_any(name, &["llvm.mem", "llvm.experimental.memset.", "llvm.matrix.column.major."])
}

/// What a call of the intrinsic `llvm.NAME` may do, given what its declaration states.
///
/// LLVM replaces the stated attributes by those of its own table, so their absence proves nothing.
pub(super) fn behaviour(name: &str, is_known: bool, mut stated: Behaviour) -> Behaviour {
    let is_speculatable = !stated.effects().contains(Effects::MAY_BE_UNDEFINED);
    if name.starts_with("coro.") {
        // Their attributes are true only once coroutines are split.
        stated = Behaviour::default();
    } else if !is_known && stated.is_unstated() {
        stated = stated.with(Effects::CONVERGENT | Effects::NO_DUPLICATE);
    } else if starts_with_any(name, &GRAPHICS) && !is_speculatable {
        stated = stated.with(Effects::CONVERGENT);
    }
    if name == "eh.sjlj.setjmp" {
        stated = stated.with(Effects::RETURNS_TWICE);
    }
    if starts_with_any(name, &UNWINDING) { stated } else { stated.without(Effects::MAY_UNWIND) }
}

impl Intrinsic {
    pub(super) fn named(full_name: &str) -> Option<Self> {
        let mut name = full_name.strip_prefix("llvm.")?;
        // Only the scalar types and the default address space are dropped, so other overloads stay calls.
        while let Some((rest, suffix)) = name.rsplit_once('.')
            && (matches!(suffix, "p0" | "f32" | "f64")
                || suffix
                    .strip_prefix('i')
                    .and_then(|bits| bits.parse::<u8>().ok())
                    .is_some_and(|bits| bits <= 128))
        {
            name = rest;
        }
        let pinned = [
            "va_start",
            "local",
            "frameaddress",
            "returnaddress",
            "addressofreturnaddress",
            "sponentry",
            "icall.branch.funnel",
            "gcroot",
            "eh.sjlj",
            "eh.unwind.init",
            "eh.dwarf",
            "eh.return",
            "stackprotector",
        ];
        Some(match name {
            "memcpy" => Self::Memory(Op::MemCopy),
            "memmove" => Self::Memory(Op::MemMove),
            "memset" => Self::Memory(Op::MemSet),
            "lifetime.start" => Self::Lifetime(Op::LifetimeStart),
            "lifetime.end" => Self::Lifetime(Op::LifetimeEnd),
            "stacksave" => Self::Plain(Op::StackSave),
            "stackrestore" => Self::Plain(Op::StackRestore),
            "experimental.widenable.condition" => Self::Plain(Op::WidenableCondition),
            "ucmp" => Self::ThreeWay(IntPred::Ult),
            "scmp" => Self::ThreeWay(IntPred::Slt),
            "assume" => Self::Assume,
            "experimental.guard" => Self::Guard,
            "experimental.noalias.scope.decl" => Self::DeclareScope,
            "expect" => Self::Expect,
            _ if full_name.starts_with(DEOPTIMIZE) => Self::Deoptimize,
            "trap" | "debugtrap" | "ubsantrap" => Self::Ordinary,
            _ if starts_with_any(name, &pinned) => Self::Pinned,
            _ if starts_with_any(name, &LOWERED_EARLY) => Self::LoweredEarly,
            _ => Self::Arithmetic(ARITHMETIC.iter().find(|&&(known, _)| known == name)?.1),
        })
    }
}

impl<'a> Body<'_, 'a> {
    /// Finishes a call of an intrinsic and returns its result, or returns nothing if it is to stay a call.
    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        call: &mut Call<'a>,
    ) -> Result<Option<Option<Value>>> {
        // A name without its suffix does not say whether the operands are vectors or in another address space.
        let is_opaque = |ty: Ty| matches!(self.ir(ty), Type::Opaque(_));
        let has_opaque_type = call.argument_types.iter().copied().any(is_opaque)
            || (call.result != Ty::VOID && is_opaque(call.result) && self.fields(call.result).is_none());
        let (op, mut flags) = match (intrinsic, &call.argument_types[..]) {
            (Intrinsic::LoweredEarly, _) => {
                self.reader.restricted.push((self.func.symbol(), Traits::NO_OPTIMIZE));
                return Ok(None);
            }
            (Intrinsic::Pinned | Intrinsic::Deoptimize, _) => {
                self.is_pinned = true;
                if intrinsic == Intrinsic::Deoptimize {
                    call.flags |= Flags::MUST_TAIL;
                }
                return Ok(None);
            }
            (Intrinsic::Guard, [Ty::I1, ..]) => (Op::Guard(0), Flags::empty()),
            _ if call.has_bundles || has_opaque_type => return Ok(None),
            (Intrinsic::Expect, &[a, b]) if a == b && a == call.result => {
                self.expected.extend(self.func.as_int(self.args[2]).map(|expected| (self.args[1], expected)));
                return self.emit_nothing(self.args[1]).map(Some);
            }
            (Intrinsic::ThreeWay(less), &[a, b]) => {
                let (ty, operands) = (self.ir(call.result), self.ir(a));
                if a != b || !operands.is_int() || ty.int_width() < Some(2) {
                    return Ok(None);
                }
                // The metadata of a call may not stand on a `select`.
                let notes = self.attachments(Details::new(Op::Select))?.notes;
                let (a, b, mut builder) =
                    (self.args[1], self.args[2], self.func.at_end(self.block).located(notes));
                let (is_less, is_greater) = (builder.icmp(less, a, b), builder.icmp(less.swapped(), a, b));
                let (minus_one, rest) = (builder.int(ty, -1), builder.cast(CastOp::ZExt, is_greater, ty));
                return Ok(Some(Some(builder.select(is_less, minus_one, rest))));
            }
            (Intrinsic::DeclareScope, []) => {
                match call.metadata.and_then(|list| self.reader.scopes(list)).as_deref() {
                    Some(&[scope]) => (Op::DeclareScope(scope), Flags::empty()),
                    _ => return Ok(None),
                }
            }
            (Intrinsic::Lifetime(op), [.., Ty::PTR]) => {
                // Before LLVM 22 a size came first.
                self.args.drain(1..self.args.len() - 1);
                (op, Flags::empty())
            }
            (Intrinsic::Assume, _) => (Op::Assume, Flags::empty()),
            (Intrinsic::Arithmetic(op) | Intrinsic::Memory(op) | Intrinsic::Plain(op), _) => {
                (op, call.flags & allowed_flags(op))
            }
            _ => return Ok(None),
        };
        if let Some(flag) = flag_operand(op) {
            // Copies and fills once had an operand for the alignment, and the bit counts had no flag.
            if call.argument_types.len() != if matches!(intrinsic, Intrinsic::Memory(_)) { 4 } else { 2 } {
                return Err(super::age::outdated_call(self.start));
            }
            let Some(is_set) = self.args.last().and_then(|&last| self.func.as_int(last)) else {
                return Ok(None);
            };
            flags.set(flag, !is_set.is_zero());
            self.args.pop();
            self.holes.pop();
        }
        self.args.remove(0);
        self.holes.remove(0);
        match intrinsic {
            Intrinsic::Memory(_) | Intrinsic::Guard => {
                let details = self.call_details(op, call);
                self.emit_with(details, flags, call.result)
            }
            _ => self.emit(op, flags, call.result),
        }
        .map(Some)
    }
}
