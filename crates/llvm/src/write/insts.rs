//! Writing the instructions that are no calls.

use super::function::{Piece, Typed, Writer, put};
use super::symbols::result_type;
use crate::spelling::{ARITHMETIC, FLAGS, allowed_flags};
use loopwright_ir::{Access, BinOp, Block, Flags, Function, Inst, Op, Type, UnOp, Use, Value};

/// An offset that is an index times a constant, which `getelementptr` can compute itself.
pub(super) struct Scaled {
    index: Value,
    scale: u64,
}

impl Scaled {
    fn of(func: &Function, offset: Value) -> Option<Self> {
        let (Op::Binary(op @ (BinOp::Mul | BinOp::Shl)), &[index, amount]) = func.def_op(offset)? else {
            return None;
        };
        let amount = u32::try_from(func.as_int(amount)?.signed()).ok()?;
        let scale = if op == BinOp::Mul { amount } else { 1u32.checked_shl(amount)? };
        (scale > 1 && u128::from(scale) < 1 << (func.pointer_bits() - 1))
            .then_some(Self { index, scale: scale.into() })
    }

    /// Whether `inst` is a product that all its users compute themselves, so that it is not written.
    pub(super) fn absorbs(func: &Function, inst: Inst) -> bool {
        if !matches!(func.op(inst), Op::Binary(BinOp::Mul | BinOp::Shl)) {
            return false;
        }
        let offset = func.result(inst);
        let Some(Self { scale, .. }) = Self::of(func, offset) else { return false };
        // Addressing modes scale by these for nothing. Any other product stays where it was put.
        let is_free = matches!(scale, 2 | 4 | 8);
        let folds = |site: Use| {
            let Use::Operand(user, 1) = site else { return false };
            let mut promised = func.flags(user) & (Flags::NSW | Flags::NUW);
            promised.set(Flags::NSW, func.flags(user).intersects(Flags::NSW | Flags::INBOUNDS));
            func.op(user) == Op::PtrAdd
                && func.flags(inst).contains(promised)
                && (is_free || func.block_of(user) == func.block_of(inst))
        };
        func.is_used(offset) && func.uses(offset).all(folds)
    }
}

/// How many unnamed values the text of `inst` defines before its results.
pub(super) fn temporaries(func: &Function, inst: Inst) -> u32 {
    match func.op(inst) {
        Op::Overflow(_) => 1,
        Op::Vector(op) => super::vectors::temporaries(func, inst, op),
        Op::Call(_) if func.results(inst).len() > 1 => 1,
        Op::Invoke(..) if func.results(inst).len() > 2 => 1,
        Op::Return if func.args(inst).len() > 1 => func.args(inst).len() as u32,
        Op::Hide if super::calls::register_type(func.ty(func.result(inst))).is_some() => 2,
        _ => 0,
    }
}

impl Piece for Flags {
    fn put(mut self, writer: &mut Writer<'_>) {
        for &(word, flags) in FLAGS {
            if self.is_empty() {
                break;
            } else if self.contains(flags) {
                put!(writer, " ", word);
                self -= flags;
            }
        }
    }
}

/// What fills a hole of an opaque terminator.
enum Filler {
    Operand(Value),
    Target(Block),
}

impl Piece for Filler {
    fn put(self, writer: &mut Writer<'_>) {
        match self {
            Self::Operand(value) => put!(writer, value),
            Self::Target(block) => put!(writer, block),
        }
    }
}

impl Writer<'_> {
    /// Begins the line of an instruction with at most one result.
    pub(super) fn begin(&mut self, inst: Inst) {
        put!(self, "\n  ");
        if let Some(result) = self.func.results(inst).next() {
            put!(self, result, " = ");
        }
    }

    pub(super) fn instruction(&mut self, inst: Inst) {
        let func = self.func;
        let (op, args, flags) = (func.op(inst), func.args(inst), func.flags(inst));
        // LLVM spells an operation on each lane as it does the scalar one.
        let op = match op {
            Op::Vector(kind) if let Some(scalar) = kind.scalar() => scalar,
            Op::Vector(kind) => return self.vector(inst, kind),
            op => op,
        };
        let is_intrinsic = match op {
            Op::Binary(kind) => matches!(
                kind,
                BinOp::UMin | BinOp::UMax | BinOp::SMin | BinOp::SMax | BinOp::UAddSat | BinOp::USubSat
            ),
            Op::Unary(kind) => kind != UnOp::FNeg,
            _ => matches!(op, Op::Overflow(_) | Op::FunnelLeft | Op::FunnelRight | Op::MulAdd),
        };
        if is_intrinsic {
            let name = self.known(ARITHMETIC.iter().find(|&&(_, known)| known == op).map(|&(name, _)| name));
            return self.arithmetic_intrinsic(inst, name);
        } else if op.is_terminator() {
            return self.terminator(inst);
        } else if self.call_like(inst) {
            return;
        }
        self.begin(inst);
        let (allowed, volatile) = (flags & allowed_flags(op), flags & Flags::VOLATILE);
        let result_type = || func.ty(func.result(inst));
        match op {
            Op::Binary(kind) => put!(self, kind.name(), allowed, " ", Typed(args[0]), ", ", args[1]),
            Op::Unary(kind) => put!(self, kind.name(), allowed, " ", Typed(args[0])),
            Op::Cast(kind) => put!(self, kind.name(), allowed, " ", Typed(args[0]), " to ", result_type()),
            Op::ICmp(pred) => {
                put!(self, "icmp", allowed, " ", pred.name(), " ", Typed(args[0]), ", ", args[1])
            }
            Op::FCmp(pred) => {
                put!(self, "fcmp", allowed, " ", pred.name(), " ", Typed(args[0]), ", ", args[1])
            }
            Op::Select => {
                let may_be_float =
                    result_type().lanes().map_or(result_type(), |(lane, _)| lane.ty()).is_float()
                        || matches!(result_type(), Type::Opaque(_));
                put!(
                    self,
                    "select",
                    if may_be_float { flags & Flags::FAST_MATH } else { Flags::empty() },
                    " "
                );
                self.list(args.iter().copied().map(Typed));
            }
            Op::Freeze => put!(self, "freeze ", Typed(args[0])),
            Op::LinearMemory => put!(self, "bitcast ptr ", args[0], " to ptr"),
            Op::PtrAdd => self.address(args[0], args[1], flags),
            Op::Alloca(access) => self.alloca(inst, access),
            Op::Load(access) => {
                put!(self, "load", volatile, " ", result_type(), ", ptr ", args[0]);
                self.alignment(result_type(), access);
            }
            Op::Store(access) => {
                put!(self, "store", volatile, " ", Typed(args[1]), ", ptr ", args[0]);
                self.alignment(func.ty(args[1]), access);
            }
            Op::Opaque(payload, _) => {
                let template = self.payload(payload);
                self.fill(template, args.iter().copied());
            }
            _ => self.is_foreign = true,
        }
        self.attachments(inst);
    }

    /// An alignment that we may have guessed is left to the target, whose own is no larger.
    fn alignment(&mut self, ty: Type, access: Access) {
        let guess = || Some(self.source.types.of(ty)?.storage.as_ref()?.align);
        if !(self.source.omits_alignment && guess() == Some(access.align())) {
            put!(self, ", align ", access.align());
        }
    }

    fn address(&mut self, base: Value, offset: Value, flags: Flags) {
        let signed = if flags.contains(Flags::INBOUNDS) {
            " inbounds"
        } else if flags.contains(Flags::NSW) {
            " nusw"
        } else {
            ""
        };
        put!(self, "getelementptr", signed, flags & Flags::NUW);
        let is_absorbed = self.names.value(offset) == super::names::Label::None;
        match Scaled::of(self.func, offset).filter(|_| is_absorbed) {
            Some(Scaled { index, scale }) => {
                put!(self, " [", scale, " x i8], ptr ", base, ", ", Typed(index))
            }
            None => put!(self, " i8, ptr ", base, ", ", Typed(offset)),
        }
    }

    fn alloca(&mut self, inst: Inst, access: Access) {
        let (types, size) = (&self.source.types, u64::from(access.size()));
        match self.kept(inst).and_then(|kept| kept.allocated).filter(|&ty| types.stride(ty) == Some(size)) {
            Some(ty) => put!(self, "alloca ", &*types[ty].text),
            None => put!(self, "alloca [", size, " x i8]"),
        }
        if let Some(&count) = self.func.args(inst).first() {
            put!(self, ", ", Typed(count));
        }
        put!(self, ", align ", access.align());
    }

    fn terminator(&mut self, inst: Inst) {
        let func = self.func;
        let (args, edges) = (func.args(inst), func.outgoing(func.block_of(inst)));
        let target = |index: usize| func.target(edges[index]);
        match func.op(inst) {
            Op::Jump => put!(self, "\n  br label ", target(0)),
            Op::Branch => put!(self, "\n  br i1 ", args[0], ", label ", target(0), ", label ", target(1)),
            Op::Switch => {
                put!(self, "\n  switch ", Typed(args[0]), ", label ", target(0), " [");
                for (index, &case) in args.iter().enumerate().skip(1) {
                    put!(self, "\n    ", Typed(case), ", label ", target(index));
                }
                put!(self, "\n  ]");
            }
            Op::IndirectJump => {
                put!(self, "\n  indirectbr ptr ", args[0], ", [");
                for index in 0..edges.len() {
                    put!(self, if index == 0 { "label " } else { ", label " }, target(index));
                }
                put!(self, "]");
            }
            Op::Return => self.ret(inst),
            Op::Unreachable => put!(self, "\n  unreachable"),
            Op::Trap(_) => {
                put!(self, "\n  ");
                self.intrinsic_call("llvm.trap", "void", Flags::empty(), &[], None);
                self.location(inst);
                put!(self, "\n  unreachable");
            }
            Op::Invoke(..) => {
                self.call(inst);
                put!(self, "\n          to label ", target(0), " unwind label ", target(1));
            }
            Op::Resume => put!(self, "\n  resume ", Typed(args[0])),
            Op::OpaqueTerminator(payload, _) => {
                let template = self.payload(payload);
                let targets = (0..edges.len()).map(|index| Filler::Target(target(index)));
                put!(self, "\n  ");
                self.fill(template, args.iter().copied().map(Filler::Operand).chain(targets));
            }
            _ => self.is_foreign = true,
        }
        self.attachments(inst);
    }

    fn ret(&mut self, inst: Inst) {
        match *self.func.args(inst) {
            [] => put!(self, "\n  ret void"),
            [value] => put!(self, "\n  ret ", Typed(value)),
            ref values => {
                let ty = self.known(result_type(self.source, self.func.returns().iter().copied()));
                let mut aggregate = super::names::Label::None;
                for (index, &value) in (0..).zip(values) {
                    let next = self.names.temporary(inst, index);
                    put!(self, "\n  ", next, " = insertvalue ", &*ty, " ", aggregate, ", ", Typed(value));
                    put!(self, ", ", u64::from(index));
                    aggregate = next;
                }
                put!(self, "\n  ret ", &*ty, " ", aggregate);
            }
        }
    }
}
