//! Splits a reduction: the copies of an unrolled loop take turns at several accumulators, which are put
//! together on every way out.

use crate::tools::promises::drop_promises;
use crate::tools::reduction::Reduction;
use loopwright_ir::{Edge, Flags, Function, Op, Value};

/// The accumulators of one reduction while the copies are made. The current one travels on the open edge.
pub struct Accumulators<'a> {
    reduction: &'a Reduction,
    /// The others, in the order of their next turns.
    waiting: Vec<Value>,
}

impl<'a> Accumulators<'a> {
    /// Gives the new loop that `entry` enters `count` accumulators in all.
    pub fn new(func: &mut Function, reduction: &'a Reduction, count: usize, entry: Edge) -> Self {
        for inst in reduction.updates(func) {
            drop_promises(func, inst);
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
