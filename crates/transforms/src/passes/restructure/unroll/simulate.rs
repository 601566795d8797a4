//! Predicts the size of a fully unrolled loop, by running it on what is known at compile time.

use crate::driver::LoopView;
use crate::passes::restructure::counts::Counts;
use crate::tools::body::LoopBody;
use crate::tools::cost;
use loopwright_ir::semantics::{Outcome, Shape, evaluate};
use loopwright_ir::{Access, BinOp, Block, Constant, Edge, Flags, Function, Inst, Int, Op, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// What unrolling a loop completely comes to.
#[derive(Clone, Copy, Default)]
pub struct Prediction {
    /// The cost of the code that remains.
    pub unrolled: usize,
    /// The cost of the code that the loop runs through today.
    pub rolled: usize,
    /// The instructions that are made, those that later passes remove included.
    pub insts: usize,
    /// Whether local variables come to be accessed at constant offsets, so that they can live in registers.
    pub frees_locals: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    Int(Int),
    /// A value from outside the loop, plus a constant.
    Offset(Value, Int),
}

struct Simulation<'a> {
    view: &'a LoopView<'a>,
    body: &'a LoopBody,
    /// The values of the current iteration.
    known: FxHashMap<Value, Known>,
    /// The pure instructions on invariants, which all copies share.
    shared: FxHashSet<Value>,
    prediction: Prediction,
}

/// Runs `trips` iterations, unless the code that remains comes to cost more than `limit`.
pub fn predict(
    view: &LoopView<'_>,
    body: &LoopBody,
    counts: &Counts,
    trips: usize,
    limit: usize,
) -> Option<Prediction> {
    let func = view.func;
    let mut run = Simulation {
        view,
        body,
        known: FxHashMap::default(),
        shared: FxHashSet::default(),
        prediction: Prediction::default(),
    };
    let position: FxHashMap<Block, usize> = body.blocks.iter().copied().zip(0..).collect();
    let mut taken = FxHashSet::from_iter([body.entry]);
    for number in 0..trips {
        let way_in = if number == 0 { body.entry } else { body.back_edge };
        if !taken.contains(&way_in) {
            break;
        }
        let params = func.params(body.header()).iter().zip(func.edge_args(way_in));
        run.known = params.filter_map(|(&param, &arg)| Some((param, run.get(arg)?))).collect();
        taken.clear();
        let decided = counts.taken_in(number);
        for (at, &block) in body.blocks.iter().enumerate() {
            let closes_cycle = |edge: &Edge| position[&func.source(*edge)] >= at;
            let incoming = func.incoming(block);
            if at > 0 && !incoming.iter().any(closes_cycle) {
                run.merge(block, incoming.iter().copied().filter(|edge| taken.contains(edge)).collect());
            }
            if at == 0 || incoming.iter().any(|edge| taken.contains(edge)) {
                taken.extend(run.block(block, &decided));
            }
        }
        if run.prediction.unrolled > limit {
            return None;
        }
    }
    Some(run.prediction)
}

impl Simulation<'_> {
    fn get(&self, value: Value) -> Option<Known> {
        let func = self.view.func;
        if let Some(int) = func.as_int(value) {
            Some(Known::Int(int))
        } else if self.body.is_invariant(func, value) {
            let (base, offset) = match func.def_op(value) {
                Some((Op::PtrAdd, &[base, offset])) if let Some(offset) = func.as_int(offset) => {
                    (base, offset)
                }
                _ => (value, Int::new(func.ty(value).bits(func.pointer_bits())?, 0)),
            };
            Some(Known::Offset(base, offset))
        } else {
            self.known.get(&value).copied()
        }
    }

    fn int(&self, value: Value) -> Option<Int> {
        if let Known::Int(int) = self.get(value)? { Some(int) } else { None }
    }

    /// Learns the parameters on which all of these edges agree.
    fn merge(&mut self, block: Block, edges: SmallVec<[Edge; 4]>) {
        let func = self.view.func;
        for (index, &param) in func.params(block).iter().enumerate() {
            let mut args = edges.iter().map(|&edge| self.get(func.edge_args(edge)[index]));
            if let Some(Some(first)) = args.next()
                && args.all(|arg| arg == Some(first))
            {
                self.known.insert(param, first);
            }
        }
    }

    /// Accounts for `block`, and returns the edges by which it may be left.
    fn block(&mut self, block: Block, decided: &[Edge]) -> SmallVec<[Edge; 4]> {
        let func = self.view.func;
        let (edges, end) = (func.outgoing(block), func.terminator(block));
        let sure = edges.iter().copied().find(|edge| decided.contains(edge));
        // A counted exit goes, and takes its comparison along.
        let unused =
            sure.and(end).map(|end| func.args(end)[0]).filter(|&test| func.single_use(test).is_some());
        for inst in func.insts(block).filter(|&inst| Some(inst) != end) {
            let is_gone = unused.is_some_and(|test| func.def_inst(test) == Some(inst)) || self.inst(inst);
            self.account(inst, is_gone);
        }
        let Some(end) = end else { return SmallVec::new() };
        let sure = sure.or_else(|| Some(edges[self.chosen_edge(end)?]));
        self.account(end, sure.is_some());
        sure.as_ref().map_or(edges, std::slice::from_ref).into()
    }

    fn account(&mut self, inst: Inst, is_gone: bool) {
        let func = self.view.func;
        let cost = cost::of_inst(func, inst);
        let is_constant = func.results(inst).next().is_some_and(|result| self.int(result).is_some());
        self.prediction.rolled += cost;
        self.prediction.unrolled += if is_gone { 0 } else { cost };
        self.prediction.insts += usize::from(!is_constant);
    }

    fn chosen_edge(&self, terminator: Inst) -> Option<usize> {
        let func = self.view.func;
        let (&subject, cases) = func.args(terminator).split_first()?;
        let subject = self.int(subject)?;
        match func.op(terminator) {
            Op::Branch => Some(subject.is_zero().into()),
            Op::Switch => {
                Some(cases.iter().position(|&case| func.as_int(case) == Some(subject)).map_or(0, |at| at + 1))
            }
            _ => None,
        }
    }

    /// Runs `inst`, and says whether it will leave no code.
    fn inst(&mut self, inst: Inst) -> bool {
        let func = self.view.func;
        let (op, args) = (func.op(inst), func.args(inst));
        if let Some(known) = self.evaluate(inst) {
            self.known.insert(func.result(inst), known);
            // An offset from a pointer becomes part of an address, and one from an integer is still a sum.
            return matches!(known, Known::Int(_)) || op == Op::PtrAdd;
        }
        match op {
            Op::Load(_) | Op::Store(_) if self.is_local(args[0]) => {
                self.prediction.frees_locals |= !self.body.is_invariant(func, args[0]);
                true
            }
            Op::Select | Op::TrapIf(_) | Op::Guard(_) => self.int(args[0]).is_some(),
            // The constant joins the offset of whatever the pointer is computed from.
            Op::PtrAdd if self.int(args[1]).is_some() => true,
            Op::Binary(kind)
                if let Some(int) = self.int(args[1])
                    && kind.identity(int.width()) == Some(int) =>
            {
                true
            }
            _ => {
                let is_fixed = |arg: &Value| self.body.is_invariant(func, *arg) || self.shared.contains(arg);
                let is_shared = func.effects(inst).is_pure()
                    && func.results(inst).len() == 1
                    && args.iter().all(is_fixed);
                is_shared && !self.shared.insert(func.result(inst))
            }
        }
    }

    fn is_local(&self, address: Value) -> bool {
        let func = self.view.func;
        matches!(self.get(address), Some(Known::Offset(base, _)) if matches!(func.def_op(base), Some((Op::Alloca(_), _))))
    }

    fn evaluate(&self, inst: Inst) -> Option<Known> {
        let func = self.view.func;
        let (op, args) = (func.op(inst), func.args(inst));
        let ty = func.ty(func.results(inst).next()?);
        let known: SmallVec<[Known; 3]> = args.iter().map(|&arg| self.get(arg)).collect::<Option<_>>()?;
        match (op, &known[..]) {
            (Op::PtrAdd | Op::Binary(BinOp::Add), &[Known::Offset(base, at), Known::Int(more)]) => {
                Some(Known::Offset(base, at + more))
            }
            (Op::ICmp(pred), &[Known::Offset(a, x), Known::Offset(b, y)]) if a == b && pred.is_equality() => {
                Some(Known::Int(pred.holds(x, y).into()))
            }
            (Op::Load(access), &[Known::Offset(base, at)]) if !func.flags(inst).contains(Flags::VOLATILE) => {
                self.read_constant(base, at, access, ty).map(Known::Int)
            }
            _ => evaluate_ints(func, inst, &known).map(Known::Int),
        }
    }

    /// What a load finds in a variable that is never written.
    fn read_constant(&self, base: Value, offset: Int, access: Access, ty: Type) -> Option<Int> {
        let LoopView { func, globals, .. } = *self.view;
        let Constant::Address(symbol, start) = func.as_constant(base)? else { return None };
        let bytes = &globals[symbol].fixed_contents()?.bytes;
        let first = usize::try_from(offset.signed().checked_add(start.into())?).ok()?;
        let (width, size) = (ty.int_width()?, access.size() as usize);
        let byte = |at: usize| {
            let at = if globals.is_big_endian() { size - 1 - at } else { at };
            u128::from(bytes.get(first.saturating_add(at)).copied().unwrap_or(0))
        };
        Some(Int::new(width, (0..size).rev().fold(0, |bits, at| bits << 8 | byte(at))))
    }
}

fn evaluate_ints(func: &Function, inst: Inst, args: &[Known]) -> Option<Int> {
    let scalar = |known: &Known| if let Known::Int(int) = known { Some(Some(int.unsigned())) } else { None };
    let scalars: SmallVec<[_; 3]> = args.iter().map(scalar).collect::<Option<_>>()?;
    let ty = func.ty(func.result(inst));
    let shape = Shape::new(func.ty(*func.args(inst).first()?), ty, func.pointer_bits());
    match evaluate(func.op(inst), func.flags(inst), shape, &scalars)? {
        Outcome::One(Some(bits)) => Some(Int::new(ty.int_width()?, bits)),
        _ => None,
    }
}
