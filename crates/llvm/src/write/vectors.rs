//! Writing the operations on the IR's own vectors.

use super::function::{Typed, Writer, put};
use crate::spelling::allowed_flags;
use loopwright_ir::{BinOp, Flags, Function, Inst, Op, Type, Value, VectorOp};

/// How many unnamed values the text of `inst` defines before its result.
pub(super) fn temporaries(func: &Function, inst: Inst, op: VectorOp) -> u32 {
    match op {
        VectorOp::Splat => 1,
        VectorOp::AddPairs => 2,
        VectorOp::Interleave if func.args(inst).len() > 2 => 2,
        VectorOp::Average => 3,
        VectorOp::Pack => func.args(inst).len() as u32 - 1,
        _ => 0,
    }
}

/// How the name of an intrinsic spells a type.
pub(super) fn mangled(ty: Type) -> String {
    ty.lanes().map_or_else(|| ty.to_string(), |(lane, count)| format!("v{count}{}", lane.ty()))
}

impl Writer<'_> {
    /// Writes an operation that is no scalar one in each lane.
    pub(super) fn vector(&mut self, inst: Inst, op: VectorOp) {
        let func = self.func;
        let (args, ty) = (func.args(inst), func.ty(func.result(inst)));
        let count = ty.lanes().map_or(1, |(_, count)| usize::from(count));
        let [first, second, third] = [0, 1, 2].map(|index| self.names.temporary(inst, index));
        match op {
            VectorOp::SAddSat => return self.arithmetic_intrinsic(inst, "sadd.sat"),
            VectorOp::SSubSat => return self.arithmetic_intrinsic(inst, "ssub.sat"),
            // The mean, rounded up, is `(a | b) - ((a ^ b) >> 1)`, which cannot overflow.
            VectorOp::Average => {
                put!(self, "\n  ", first, " = or ", Typed(args[0]), ", ", args[1]);
                put!(self, "\n  ", second, " = xor ", Typed(args[0]), ", ", args[1]);
                let lane = ty.lanes().map_or(ty, |(lane, _)| lane.ty());
                put!(self, "\n  ", third, " = lshr ", ty, " ", second, ", splat (", lane, " 1)");
                self.begin(inst);
                put!(self, "sub ", ty, " ", first, ", ", third);
            }
            VectorOp::AddPairs => {
                for (start, half) in [first, second].into_iter().enumerate() {
                    put!(self, "\n  ", half, " = ");
                    self.shuffle(args, (0..count).map(|at| 2 * at + start).collect());
                }
                self.begin(inst);
                put!(self, "add ", ty, " ", first, ", ", second);
            }
            VectorOp::Splat => {
                put!(self, "\n  ", first, " = insertelement ", ty, " poison, ", Typed(args[0]), ", i32 0");
                self.begin(inst);
                put!(
                    self,
                    "shufflevector ",
                    ty,
                    " ",
                    first,
                    ", ",
                    ty,
                    " poison, <",
                    count as u64,
                    " x i32> zeroinitializer"
                );
            }
            VectorOp::Pack => {
                let mut so_far = super::names::Label::None;
                for (at, &arg) in args.iter().enumerate() {
                    let is_last = at + 1 == count;
                    let next = if is_last {
                        self.names.value(func.result(inst))
                    } else {
                        self.names.temporary(inst, at as u32)
                    };
                    put!(
                        self,
                        "\n  ",
                        next,
                        " = insertelement ",
                        ty,
                        " ",
                        so_far,
                        ", ",
                        Typed(arg),
                        ", i32 ",
                        at as u64
                    );
                    so_far = next;
                }
            }
            VectorOp::Extract(lane) => {
                self.begin(inst);
                put!(self, "extractelement ", Typed(args[0]), ", i32 ", u64::from(lane));
            }
            // A shuffle has two operands, so ours are first joined in pairs. LLVM has intrinsics for three and four,
            // but its x86 back end crashes on them.
            VectorOp::Interleave if args.len() > 2 => {
                let length = count / args.len();
                for (pair, joined) in args.chunks(2).zip([first, second]) {
                    put!(self, "\n  ", joined, " = ");
                    self.shuffle(pair, (0..2 * length).collect());
                }
                let joined = ty.lanes().map_or(ty, |(lane, _)| Type::Vector(lane, 2 * length as u16));
                let lanes = (0..count).map(|at| op.source_lane(args.len(), length, at)).collect();
                let lanes = self.known(lanes);
                self.begin(inst);
                put!(self, "shufflevector ", joined, " ", first, ", ", joined, " ", second);
                self.shuffle_mask(lanes);
            }
            VectorOp::Reduce(kind) => {
                let name = format!("llvm.vector.reduce.{}.{}", kind.name(), mangled(func.ty(args[0])));
                let flags = func.flags(inst) & allowed_flags(Op::Binary(kind)) & Flags::FAST_MATH;
                self.begin(inst);
                // LLVM declares the intrinsic by itself.
                put!(self, "call", flags, " ", ty, " @", &*name, "(");
                if kind.is_float() {
                    put!(self, ty, if kind == BinOp::FMul { " 1.0, " } else { " -0.0, " });
                }
                put!(self, Typed(args[0]), ")");
            }
            _ => {
                let length = func.ty(args[0]).lanes().map_or(1, |(_, length)| length.into());
                let lanes = (0..count).map(|at| op.source_lane(args.len(), length, at)).collect();
                let lanes = self.known(lanes);
                self.begin(inst);
                self.shuffle(args, lanes);
            }
        }
        self.location(inst);
    }

    fn shuffle(&mut self, operands: &[Value], lanes: Vec<usize>) {
        let ty = self.func.ty(operands[0]);
        put!(self, "shufflevector ", Typed(operands[0]), ", ", ty, " ", operands.get(1).copied());
        self.shuffle_mask(lanes);
    }

    fn shuffle_mask(&mut self, lanes: Vec<usize>) {
        put!(self, ", <", lanes.len() as u64, " x i32> <");
        for (at, lane) in lanes.into_iter().enumerate() {
            put!(self, if at == 0 { "i32 " } else { ", i32 " }, lane as u64);
        }
        put!(self, ">");
    }
}
