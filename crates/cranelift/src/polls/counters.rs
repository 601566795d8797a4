//! Which values follow a counter.
//!
//! Scalar evolution is not asked: it costs more, and knows neither a counter that moves only sometimes nor
//! the element that a counter picks. A counter that is missed here only keeps a load in its loop.

use loopwright_cfg::DomTree;
use loopwright_ir::{BinOp, Block, Effects, Function, Inst, Op, Type, Value, ValueDef};
use loopwright_loops::{Loop, LoopForest};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most values that are looked at between a parameter and what the back edges pass to it.
const MAX_CYCLE: usize = 256;

/// A parameter of a loop's header that goes up or down by steps.
#[derive(Clone, Copy)]
struct Counter {
    lp: Loop,
    /// Whether it moves in every iteration. The cursor of a filter does not, and neither does a deadline.
    is_steady: bool,
}

pub(super) struct Counters<'a> {
    func: &'a Function,
    loops: &'a LoopForest<Block>,
    /// By block: whether it lies in a cycle with several entries, which no counter is known to end.
    is_tangled: Vec<bool>,
    /// By value: the depth of the innermost loop that changes it, if memory does not change.
    varies_at: Vec<usize>,
    /// By value: the innermost counter that it is computed from.
    follows: Vec<Option<Counter>>,
    steps: FxHashMap<Value, Vec<Value>>,
}

impl<'a> Counters<'a> {
    pub fn new(func: &'a Function, dom: &DomTree<Block>, loops: &'a LoopForest<Block>) -> Self {
        let mut this = Self {
            func,
            loops,
            is_tangled: vec![false; func.block_bound()],
            varies_at: vec![0; func.value_bound()],
            follows: vec![None; func.value_bound()],
            steps: FxHashMap::default(),
        };
        for block in loops.irreducible_cycles().iter().flat_map(|cycle| cycle.blocks()) {
            this.is_tangled[block.index()] = true;
        }
        let blocks =
            || dom.reverse_postorder().iter().filter_map(|&block| Some((block, loops.innermost(block)?)));
        blocks().for_each(|(block, lp)| this.find_variation(block, loops.depth(lp)));
        for (block, lp) in blocks() {
            for (index, &param) in func.params(block).iter().enumerate() {
                let joined = || {
                    let args = func.incoming(block).iter().map(|&edge| func.edge_args(edge)[index]);
                    let counters = args.filter(|&arg| arg != param).map(|arg| this.seen_from(arg, block));
                    counters.min_by_key(|&counter| this.rank(counter)).flatten()
                };
                let joined = joined();
                let own = if loops.header(lp) == block { this.recognize(lp, index) } else { None };
                this.follows[param.index()] = own.or(joined);
            }
            for inst in func.insts(block) {
                let counter = this.through(inst, block);
                func.results(inst).for_each(|result| this.follows[result.index()] = counter);
            }
        }
        this
    }

    /// Whether `block` lies in a cycle.
    pub fn repeats(&self, block: Block) -> bool {
        self.loops.innermost(block).is_some() || self.is_tangled[block.index()]
    }

    /// What is added to `value`, if it is a counter.
    pub fn steps(&self, value: Value) -> &[Value] {
        self.steps.get(&value).map_or(&[], Vec::as_slice)
    }

    /// Whether a counter drives a decision on `value` in `block` that leaves all but the `stays_in` outermost loops.
    ///
    /// A counter that moves in each iteration does. One that may stand still does so only if the decision
    /// leaves its loop, as a failed bounds check does: `while load tick < i {}` waits for the tick.
    pub fn drives(&self, value: Value, block: Block, stays_in: usize) -> bool {
        self.seen_from(value, block)
            .is_some_and(|counter| self.moves_at(counter, block) || self.loops.depth(counter.lp) > stays_in)
    }

    fn moves_at(&self, counter: Counter, block: Block) -> bool {
        counter.is_steady && self.loops.innermost(block) == Some(counter.lp)
    }

    fn seen_from(&self, value: Value, block: Block) -> Option<Counter> {
        self.follows[value.index()]
            .filter(|counter| self.loops.contains(counter.lp, block) && !self.is_tangled[block.index()])
    }

    fn rank(&self, counter: Option<Counter>) -> Option<(usize, bool)> {
        counter.map(|counter| (self.loops.depth(counter.lp), counter.is_steady))
    }

    /// The counter that the results of `inst` follow. A truth value follows none.
    fn through(&self, inst: Inst, block: Block) -> Option<Counter> {
        let (op, effects) = (self.func.op(inst), self.func.effects(inst));
        if matches!(op, Op::ICmp(_) | Op::FCmp(_))
            || effects.intersects(Effects::WRITES | Effects::OBSERVABLE)
        {
            return None;
        }
        let counters = self.func.args(inst).iter().map(|&arg| self.seen_from(arg, block));
        let counter = counters.max_by_key(|&counter| self.rank(counter)).flatten()?;
        // An inner loop may spin on `flags[i]`, where `i` counts in the outer one.
        (!effects.reads() || self.moves_at(counter, block)).then_some(counter)
    }

    fn find_variation(&mut self, block: Block, depth: usize) {
        let func = self.func;
        for (index, &param) in func.params(block).iter().enumerate() {
            let args = func.incoming(block).iter().map(|&edge| func.edge_args(edge)[index]);
            let mut others = args.filter(|&arg| arg != param);
            let only = others.next().filter(|&first| others.all(|other| other == first));
            self.varies_at[param.index()] =
                only.map_or(depth, |only| self.varies_at[only.index()].min(depth));
        }
        for inst in func.insts(block) {
            let of_args = func.args(inst).iter().map(|arg| self.varies_at[arg.index()]).max().unwrap_or(0);
            let is_function = !func.effects(inst).intersects(Effects::WRITES | Effects::OBSERVABLE);
            let level = if is_function { of_args.min(depth) } else { depth };
            func.results(inst).for_each(|result| self.varies_at[result.index()] = level);
        }
    }

    /// The counter that the parameter at `index` of the header is, judged by the paths from the back edges to it.
    fn recognize(&mut self, lp: Loop, index: usize) -> Option<Counter> {
        let (func, loops, header) = (self.func, self.loops, self.loops.header(lp));
        let param = func.params(header)[index];
        let is_inside = |value| func.def_block(value).is_some_and(|block| loops.contains(lp, block));
        let is_fixed = |value: Value| !is_inside(value) || self.varies_at[value.index()] < loops.depth(lp);
        let is_flag =
            |value| matches!(func.def_op(value), Some((Op::Cast(_), &[bit])) if func.ty(bit) == Type::I1);
        let back_edges = func.incoming(header).iter().filter(|&&edge| loops.contains(lp, func.source(edge)));
        // Each value comes with whether the path from it to the back edge has a step.
        let mut pending: Vec<_> = back_edges.map(|&edge| (func.edge_args(edge)[index], false)).collect();
        let (mut seen, mut steps) = (FxHashSet::default(), Vec::new());
        let (mut moves, mut is_steady) = (false, true);
        while let Some((value, has_step)) = pending.pop() {
            if !seen.insert((value, has_step)) {
                continue;
            } else if seen.len() > MAX_CYCLE {
                return None;
            }
            let is_step = |step| is_fixed(step) || is_flag(step);
            let (from, step) = match (func.def(value), func.def_op(value)) {
                _ if value == param => {
                    (moves, is_steady) = (moves || has_step, is_steady && has_step);
                    continue;
                }
                (ValueDef::Param(block, at), _) if block != header && is_inside(value) => {
                    pending.extend(
                        func.incoming(block).iter().map(|&edge| (func.edge_args(edge)[at], has_step)),
                    );
                    continue;
                }
                (_, Some((Op::Select, &[_, a, b]))) => {
                    pending.extend([(a, has_step), (b, has_step)]);
                    continue;
                }
                (_, Some((Op::Cast(_), &[from]))) => (from, None),
                (_, Some((Op::Binary(BinOp::And), &[from, mask]))) if is_fixed(mask) => (from, None),
                (_, Some((Op::Binary(BinOp::Add | BinOp::Sub) | Op::PtrAdd, &[from, step])))
                    if is_step(step) =>
                {
                    (from, Some(step))
                }
                (_, Some((Op::Binary(BinOp::Add) | Op::PtrAdd, &[step, from]))) if is_step(step) => {
                    (from, Some(step))
                }
                _ => {
                    is_steady = false;
                    continue;
                }
            };
            let step = step.filter(|&step| func.as_int(step).is_none_or(|int| !int.is_zero()));
            is_steady &= step.is_none_or(is_fixed);
            steps.extend(step);
            pending.push((from, has_step || step.is_some()));
        }
        moves.then(|| {
            self.steps.insert(param, steps);
            Counter { lp, is_steady }
        })
    }
}
