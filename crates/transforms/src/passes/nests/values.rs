//! How values flow through a nest: what an instruction needs, and what the loops carry.

use super::nest::{Level, Nest, Param, Place};
use crate::tools::reduction::Reduction;
use loopwright_ir::{Function, Inst, Op, Value};
use rustc_hash::FxHashSet;

/// What some values are computed from.
#[derive(Default)]
pub struct Slice {
    /// The fore and aft instructions.
    pub insts: FxHashSet<Inst>,
    /// The values of the innermost loop, and the parameters of outer headers that are no counters.
    pub inputs: FxHashSet<Value>,
    /// The depth of the deepest loop that one of the instructions, or a counter that they use, belongs to.
    pub depth: usize,
}

impl Slice {
    pub fn of(func: &Function, nest: &Nest, roots: impl IntoIterator<Item = Value>) -> Self {
        let (mut slice, mut work) = (Self::default(), Vec::from_iter(roots));
        let outer = &nest.levels[..nest.levels.len() - 1];
        while let Some(value) = work.pop() {
            let value = nest.source(value);
            let inst =
                func.def_inst(value).filter(|&inst| nest.place(inst).is_some_and(|p| p != Place::Body));
            let mut counters =
                outer.iter().flat_map(|level| &level.params).filter(|param| param.step.is_some());
            let around = |level: &&Level| !level.body.is_invariant(func, value);
            if inst.is_some() || counters.clone().any(|param| param.value == value) {
                slice.depth = slice.depth.max(outer[1..].iter().take_while(around).count());
            }
            if let Some(inst) = inst {
                work.extend(slice.insts.insert(inst).then(|| func.args(inst)).into_iter().flatten());
            } else if let Some(counter) = counters.find(|param| param.value == value) {
                work.push(counter.first);
            } else if !nest.is_invariant(func, value) {
                slice.inputs.insert(value);
            }
        }
        slice
    }

    /// These instructions with all that they need.
    pub fn with(func: &Function, nest: &Nest, insts: &[Inst], more: &[Value]) -> Self {
        let operands = insts.iter().flat_map(|&inst| func.args(inst)).chain(more);
        let mut slice = Self::of(func, nest, operands.copied());
        slice.insts.extend(insts);
        slice
    }

    /// The number of loops around the deepest store.
    pub fn store_depth(&self, func: &Function, nest: &Nest) -> usize {
        let stores = self.insts.iter().filter(|&&inst| matches!(func.op(inst), Op::Store(_)));
        let depths = stores.filter_map(|&store| match nest.place(store)? {
            Place::Fore(depth) | Place::Aft(depth) => Some(depth + 1),
            Place::Body => None,
        });
        depths.max().unwrap_or(0)
    }
}

/// The values from outside that the innermost loop reads, apart from the first values of its parameters.
pub fn body_operands(func: &Function, nest: &Nest) -> Vec<Value> {
    let body = &nest.innermost().body;
    let exit_test = func.terminator(body.latch(func));
    let operands = body.insts(func).filter(|&inst| Some(inst) != exit_test).flat_map(|inst| func.args(inst));
    let edges = body.blocks.iter().flat_map(|&block| func.outgoing(block)).filter(|&&e| e != body.exits[0]);
    let arguments = edges.flat_map(|&edge| func.edge_args(edge));
    operands.chain(arguments).copied().filter(|&value| body.is_invariant(func, value)).collect()
}

/// A value that the innermost loop updates, and that the loops around it, from `depth` on, only hand along.
pub struct CarriedScalar {
    pub depth: usize,
    /// Its parameter in each of those loops, from the inside out.
    pub params: Vec<Value>,
    pub first: Value,
    pub next: Value,
}

impl CarriedScalar {
    pub fn of(nest: &Nest, inner: &Param) -> Self {
        let depth = nest.levels.len() - 1;
        let mut scalar = Self { depth, params: vec![inner.value], first: inner.first, next: inner.next };
        for level in nest.levels[..depth].iter().rev() {
            let continues = |param: &&Param| param.value == scalar.first && param.next == scalar.next;
            let Some(outer) = level.params.iter().find(continues).filter(|param| param.step.is_none()) else {
                break;
            };
            scalar.params.push(outer.value);
            (scalar.depth, scalar.first) = (scalar.depth - 1, outer.first);
        }
        scalar
    }

    /// The operations that update the value, if it is a reduction of which only the last value of an iteration
    /// leaves the innermost loop. Any other partial result would differ in a new order.
    pub fn reduction(&self, func: &Function, nest: &Nest) -> Option<Vec<Inst>> {
        let body = &nest.innermost().body;
        let index = func.params(body.header()).iter().position(|&param| param == self.params[0])?;
        let reduction = Reduction::find(func, body, index)?;
        let is_partial = |value: &Value| *value != self.next && reduction.members.contains(value);
        (!func.edge_args(body.exits[0]).iter().any(is_partial)).then(|| reduction.updates(func))
    }
}

/// What a load or a store loads or stores.
pub fn accessed_value(func: &Function, access: Inst) -> Value {
    func.args(access).get(1).copied().unwrap_or_else(|| func.result(access))
}
