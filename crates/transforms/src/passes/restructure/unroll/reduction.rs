//! Reductions, and their splitting over several accumulators.
//!
//! A reduction is a parameter of the header whose running value the loop only ever combines with other
//! things by one associative and commutative operation, and never looks at. The copies of an unrolled loop
//! may then take turns at several accumulators, which are put together on every way out.

use crate::Target;
use crate::tools::body::LoopBody;
use loopwright_ir::{BinOp, Constant, Edge, Flags, Function, Op, Type, Use, Value};
use smallvec::{SmallVec, smallvec};

/// The most running values that a reduction may have in one iteration.
const MAX_MEMBERS: usize = 32;

pub struct Reduction {
    /// Its position among the header's parameters.
    index: usize,
    op: BinOp,
    /// The values that hold the running result.
    members: SmallVec<[Value; 4]>,
}

impl Reduction {
    /// The reduction that the header's parameter of this index is, if it is one. Floating-point operations
    /// count only if they may be regrouped.
    pub fn find(func: &Function, body: &LoopBody, index: usize) -> Option<Self> {
        let mut members: SmallVec<[Value; 4]> = smallvec![func.params(body.header())[index]];
        let (mut op, mut next) = (None, 0);
        while let Some(&member) = members.get(next) {
            next += 1;
            for site in func.uses(member) {
                let heir = match site {
                    Use::Argument(edge, at) if edge == body.back_edge && at != index => return None,
                    Use::Argument(edge, _) if edge == body.back_edge || !body.contains(func.target(edge)) => {
                        continue;
                    }
                    Use::Argument(edge, at) => func.params(func.target(edge))[at],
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
        // The running result goes into each member exactly once, whichever way is taken.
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

    fn identity(&self, func: &mut Function) -> Value {
        let ty = func.ty(self.members[0]);
        let float: f32 = if self.op == BinOp::FMul { 1.0 } else { -0.0 };
        let bits = match ty.int_width().and_then(|width| self.op.identity(width)) {
            Some(int) => int.unsigned(),
            None if ty == Type::F32 => float.to_bits().into(),
            None => f64::from(float).to_bits().into(),
        };
        func.constant(ty, Constant::Bits(bits))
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

/// The accumulators of one reduction while the copies are made. The current one travels on the open edge.
pub struct Accumulators<'a> {
    reduction: &'a Reduction,
    /// The others, in the order of their next turns.
    waiting: Vec<Value>,
}

impl<'a> Accumulators<'a> {
    /// Gives the new loop that `entry` enters `count` accumulators in all.
    pub fn new(func: &mut Function, reduction: &'a Reduction, count: usize, entry: Edge) -> Self {
        // A partial result may overflow where the whole did not.
        for inst in reduction.members.iter().filter_map(|&member| func.def_inst(member)).collect::<Vec<_>>() {
            func.set_flags(inst, func.flags(inst) - Flags::POISON);
            func.notes_mut(inst).facts = None;
        }
        let (model, identity) = (reduction.members[0], reduction.identity(func));
        let add = |_| {
            let param = func.add_param(func.target(entry), func.ty(model));
            func.copy_value_name(model, param);
            func.push_edge_arg(entry, identity);
            param
        };
        Self { reduction, waiting: (1..count).map(add).collect() }
    }

    /// Hands the next accumulator to the copy that will be put on `open`.
    pub fn take_turn(&mut self, func: &mut Function, open: Edge) {
        self.waiting.push(func.edge_args(open)[self.reduction.index]);
        func.set_edge_arg(open, self.reduction.index, self.waiting.remove(0));
    }

    /// Completes the arguments of the back edge. It takes a last turn, so that each accumulator comes back to
    /// its own parameter and can keep its register.
    pub fn carry_around(&self, args: &mut Vec<Value>) {
        let current = std::mem::replace(&mut args[self.reduction.index], self.waiting[0]);
        args.extend(self.waiting[1..].iter().chain([&current]));
    }

    /// Whether `edge` of the original loop carries the running result.
    pub fn travels_on(&self, func: &Function, edge: Edge) -> bool {
        func.edge_args(edge).iter().any(|arg| self.reduction.members.contains(arg))
    }

    /// Makes `jump`, which stands for the edge `original`, carry the whole result.
    pub fn complete(&self, func: &mut Function, original: Edge, jump: Edge) {
        let Reduction { op, ref members, .. } = *self.reduction;
        let flags = if op.is_float() { Flags::REASSOC } else { Flags::empty() };
        for at in 0..func.edge_args(original).len() {
            if members.contains(&func.edge_args(original)[at]) {
                let (part, source) = (func.edge_args(jump)[at], func.source(jump));
                let ty = func.ty(part);
                let mut builder = func.at_end(source);
                let add = |whole, &other: &Value| builder.value(Op::Binary(op), flags, &[whole, other], ty);
                let whole = self.waiting.iter().fold(part, add);
                func.set_edge_arg(jump, at, whole);
            }
        }
    }
}
