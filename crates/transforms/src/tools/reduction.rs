//! The reduction recogniser.
//!
//! A reduction is a parameter of the header whose running value the loop only ever combines with other
//! things by one associative and commutative operation, and never looks at. Its updates may run in any order.
//!
//! ```text
//!   head(s):  t = add s, x          the chain is s, t, u and v
//!             u = sub t, y          subtracting is adding the negation, but `sub y, t` would end the chain
//!             v = select c, t, u    either arm holds the running value exactly once
//!             jump head(v)          a comparison of t, or a store of it, would look at a partial result
//! ```
//! Members of the chain may leave the loop. What a transform owes to those uses is its own concern.

use super::body::LoopBody;
use crate::Target;
use loopwright_ir::{BinOp, Constant, Flags, Function, Inst, Op, Type, Use, Value};
use smallvec::{SmallVec, smallvec};

/// The most running values that a reduction may have in one iteration.
const MAX_MEMBERS: usize = 32;

pub struct Reduction {
    /// Its position among the header's parameters.
    pub index: usize,
    /// The operation that puts partial results together.
    pub op: BinOp,
    /// The chain: the values that hold the running result, the parameter first.
    pub members: SmallVec<[Value; 4]>,
}

impl Reduction {
    /// The reduction that the header's parameter of this index is, if it is one. Floating-point operations
    /// count only if they may be regrouped.
    pub fn find(func: &Function, body: &LoopBody, index: usize) -> Option<Self> {
        Self::find_without(func, body, index, |_| false)
    }

    /// Like [`find`](Self::find), for a transform that takes some instructions out of the loop.
    pub fn find_without(
        func: &Function,
        body: &LoopBody,
        index: usize,
        is_removed: impl Fn(Inst) -> bool,
    ) -> Option<Self> {
        let mut members: SmallVec<[Value; 4]> = smallvec![func.params(body.header())[index]];
        let (mut op, mut next) = (None, 0);
        // Forward: every use of a member inside the loop makes another member.
        while let Some(&member) = members.get(next) {
            next += 1;
            for site in func.uses(member) {
                let heir = match site {
                    Use::Argument(edge, at) if edge == body.back_edge && at != index => return None,
                    Use::Argument(edge, _) if edge == body.back_edge || !body.contains(func.target(edge)) => {
                        continue;
                    }
                    Use::Argument(edge, at) => func.params(func.target(edge))[at],
                    Use::Operand(inst, _) if is_removed(inst) => continue,
                    Use::Operand(inst, 1 | 2) if func.op(inst) == Op::Select => func.result(inst),
                    Use::Operand(inst, at) => {
                        let kind = combiner(func.op(inst), func.flags(inst), at)?;
                        (*op.get_or_insert(kind) == kind).then(|| func.result(inst))?
                    }
                };
                if !members.contains(&heir) {
                    members.push(heir);
                }
            }
            if members.len() > MAX_MEMBERS {
                return None;
            }
        }
        // Backward: the running result goes into each member exactly once, whichever way is taken.
        let is_member = |value: &Value| members.contains(value);
        let is_sound = |&member: &Value| match (func.def_op(member), func.def_block(member)) {
            (Some((Op::Select, [condition, a, b])), _) => {
                !is_member(condition) && is_member(a) && is_member(b)
            }
            (Some((_, args)), _) => args.iter().filter(|arg| is_member(arg)).count() == 1,
            (None, block) => block.is_some_and(|block| {
                let at = func.params(block).iter().position(|&param| param == member);
                at.is_some_and(|at| {
                    func.incoming(block).iter().all(|&edge| is_member(&func.edge_args(edge)[at]))
                })
            }),
        };
        let is_closed =
            is_member(&func.edge_args(body.back_edge)[index]) && members[1..].iter().all(is_sound);
        is_closed.then_some(Self { index, op: op?, members })
    }

    /// Roughly the cycles that one iteration adds to the chain.
    pub fn latency(&self, func: &Function, target: &Target) -> usize {
        let cycles = |&member: &Value| match func.def_op(member) {
            Some((Op::Binary(op), _)) => target.latency(op),
            Some(_) => 1,
            None => 0,
        };
        self.members.iter().map(cycles).sum()
    }

    /// The instructions of the chain. When they are reordered, they must
    /// [drop their promises](super::promises::drop_promises), since one may overflow or leave a range where none did.
    pub fn updates(&self, func: &Function) -> Vec<Inst> {
        self.members.iter().filter_map(|&member| func.def_inst(member)).collect()
    }

    /// The value with which a further accumulator begins.
    pub fn identity(&self, func: &mut Function) -> Value {
        let ty = func.ty(self.members[0]);
        func.constant(ty, Self::identity_of(self.op, ty))
    }

    /// The constant of type `ty` that `op` leaves everything unchanged with.
    pub fn identity_of(op: BinOp, ty: Type) -> Constant {
        let float: f32 = if op == BinOp::FMul { 1.0 } else { -0.0 };
        Constant::Bits(match ty.int_width().and_then(|width| op.identity(width)) {
            Some(int) => int.unsigned(),
            None if ty == Type::F32 => float.to_bits().into(),
            None => f64::from(float).to_bits().into(),
        })
    }
}

/// The operation that puts partial results together, if the running one is the operand `at` of `op`.
fn combiner(op: Op, flags: Flags, at: usize) -> Option<BinOp> {
    match op {
        Op::Binary(kind) if kind.is_associative() => Some(kind),
        Op::Binary(BinOp::Sub) if at == 0 => Some(BinOp::Add),
        _ if !flags.contains(Flags::REASSOC) => None,
        Op::Binary(kind @ (BinOp::FAdd | BinOp::FMul)) => Some(kind),
        Op::Binary(BinOp::FSub) if at == 0 => Some(BinOp::FAdd),
        Op::MulAdd if at == 2 => Some(BinOp::FAdd),
        _ => None,
    }
}
