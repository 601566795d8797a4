//! Shows that the code after an unrolled loop runs further iterations of its template.
//!
//! ```text
//!   loop ──> br runs ──> one iteration, or a loop of them ──> join
//!                  └──────────────────────────────────────────^
//! ```
//! Other ways into these blocks, such as the one round the loop, do not matter: only the way from the loop is read,
//! and only the loop's exit is led straight to the join.

use super::copies::{Comparison, Place, Template};
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use loopwright_ir::{Block, Condition, Edge, Inst, Op, Value};
use loopwright_loops::Loop;
use loopwright_scev::{Expr, Kind};
use rustc_hash::FxHashMap;

/// The most blocks on the way from the loop to the join.
const MAX_BLOCKS: usize = 8;

/// The code after a loop.
pub struct Tail {
    /// What makes the remainder run.
    pub runs: Condition,
    /// The remainder, unless it is straight code.
    pub own_loop: Option<Loop>,
    pub join: Block,
    skipping: Path,
    running: Path,
}

/// A way from the exit of the loop.
#[derive(Clone)]
struct Path {
    blocks: Vec<Block>,
    /// What the parameters of the blocks receive. Those of a loop are not among them.
    bindings: FxHashMap<Value, Value>,
    /// The edge at its end.
    edge: Edge,
}

impl Path {
    fn resolve(&self, value: Value) -> Value {
        self.bindings.get(&value).copied().unwrap_or(value)
    }

    /// Goes into the block at the end, and on along its jump if it has one.
    fn enter(&mut self, view: &LoopView<'_>, around: Option<Loop>) -> Option<Inst> {
        let (func, block) = (view.func, view.func.target(self.edge));
        let is_plain = view.loops.innermost(block) == around && view.loops.loop_with_header(block).is_none();
        (is_plain && self.blocks.len() < MAX_BLOCKS && !self.blocks.contains(&block)).then_some(())?;
        for (&param, &arg) in func.params(block).iter().zip(func.edge_args(self.edge)) {
            self.bindings.insert(param, self.resolve(arg));
        }
        self.blocks.push(block);
        let last = func.terminator(block)?;
        if func.op(last) == Op::Jump {
            self.edge = func.outgoing(block)[0];
        }
        Some(last)
    }

    fn insts(&self, view: &LoopView<'_>) -> impl Iterator<Item = Inst> {
        self.blocks.iter().flat_map(|&block| view.func.insts(block))
    }
}

impl Tail {
    pub fn find(view: &LoopView<'_>, lp: Loop, body: &LoopBody) -> Option<Self> {
        let (func, around) = (view.func, view.loops.parent(lp));
        let mut common = Path { blocks: Vec::new(), bindings: FxHashMap::default(), edge: body.exits[0] };
        let branch =
            std::iter::from_fn(|| common.enter(view, around)).find(|&last| func.op(last) != Op::Jump)?;
        let &[yes, no] = func.outgoing(func.block_of(branch)) else { return None };
        (func.op(branch) == Op::Branch).then_some(())?;
        [(true, yes, no), (false, no, yes)].into_iter().find_map(|(truth, running, skipping)| {
            let mut skipping = Path { edge: skipping, ..common.clone() };
            while func.incoming(func.target(skipping.edge)).len() == 1 {
                skipping.enter(view, around).filter(|&last| func.op(last) == Op::Jump)?;
            }
            skipping.insts(view).all(|inst| func.effects(inst).is_empty()).then_some(())?;
            let (join, mut running, mut own_loop) =
                (func.target(skipping.edge), Path { edge: running, ..common.clone() }, None);
            while func.target(running.edge) != join {
                let block = func.target(running.edge);
                let is_remainder =
                    |&other: &Loop| view.loops.blocks(other) == [block] && view.loops.parent(other) == around;
                if let Some(other) =
                    view.loops.loop_with_header(block).filter(|_| own_loop.is_none()).filter(is_remainder)
                {
                    let &[exit] = &LoopBody::new(view, other).ok()?.exits[..] else { return None };
                    running.blocks.push(block);
                    (own_loop, running.edge) = (Some(other), exit);
                } else {
                    running.enter(view, around).filter(|&last| func.op(last) == Op::Jump)?;
                }
            }
            Some(Self {
                runs: Condition { value: func.args(branch)[0], truth },
                own_loop,
                join,
                skipping,
                running,
            })
        })
    }

    /// If the remainder is more of `template`, whose loop takes `count` back edges: the values of the template that
    /// the join then receives.
    pub fn repeats(&self, view: &LoopView<'_>, template: &Template, count: Expr) -> Option<Vec<Value>> {
        let LoopView { func, loops, .. } = *view;
        let own_body = self.own_loop.map(|lp| LoopBody::new(view, lp)).transpose().ok()?;
        let (mut stores, mut epochs) = (Vec::new(), FxHashMap::default());
        for inst in self.running.insts(view).filter(|&inst| !func.effects(inst).is_empty()) {
            match func.op(inst) {
                _ if own_body.as_ref().is_some_and(|body| !body.contains(func.block_of(inst))) => {
                    return None;
                }
                Op::Load(_) => {
                    _ = epochs.insert(inst, template.factor * template.stores.len() + stores.len())
                }
                Op::Store(_) => stores.push(inst),
                _ => return None,
            }
        }
        let place = After { view, tail: self, lp: template.lp, count, epochs };
        let mut copy = Comparison::new(view, template, &place, template.factor);
        (copy.same_stores(&stores) && self.is_self_contained(view)).then_some(())?;

        let mut results = Vec::new();
        for (&skipped, &ran) in
            func.edge_args(self.skipping.edge).iter().zip(func.edge_args(self.running.edge))
        {
            let skipped = Some(self.skipping.resolve(skipped));
            let is_older = |&value: &Value| {
                func.def_block(value).is_none_or(|block| !self.skipping.blocks.contains(&block))
            };
            let own = template.in_last_copy(view, skipped.filter(is_older)?)?;
            results.push(copy.same(own, ran).then_some(own)?);
        }

        // The remainder must start from what the last copy hands on, and a loop must hand on the same in turn.
        let body = LoopBody::new(view, template.lp).ok()?;
        let mut waiting: Vec<usize> =
            (0..template.next.len()).filter(|&at| template.next[at].is_some()).collect();
        let params = func.params(loops.header(template.lp));
        while let Some(next) = waiting.iter().position(|&at| copy.image(params[at]).is_some()) {
            let at = waiting.swap_remove(next);
            let mut start = copy.image(params[at])?;
            if let Some(own_body) = &own_body {
                let twin = func.params(own_body.header()).iter().position(|&param| param == start)?;
                copy.same(template.next[at]?, func.edge_args(own_body.back_edge)[twin]).then_some(())?;
                start = self.running.resolve(func.edge_args(own_body.entry)[twin]);
            }
            (start == func.edge_args(body.back_edge)[at]).then_some(())?;
        }
        // The rolled loop makes all loads of the template, so the remainder must have made them too.
        let found: Vec<Inst> = copy.loads().collect();
        let is_load = |inst: &&Inst| template.epochs.contains_key(inst);
        let is_made = |&load: &Inst| copy.image(func.result(load)).is_some();
        (place.epochs.keys().all(|load| found.contains(load))
            && template.insts.iter().filter(is_load).all(is_made))
        .then_some(results)
    }

    /// Whether no value of these blocks is used after them, but as an argument for the join.
    fn is_self_contained(&self, view: &LoopView<'_>) -> bool {
        let func = view.func;
        let blocks = || self.skipping.blocks.iter().chain(&self.running.blocks).copied();
        let results = |block| func.insts(block).flat_map(|inst| func.results(inst));
        let mut values = blocks().flat_map(|block| func.params(block).iter().copied().chain(results(block)));
        values.all(|value| func.uses(value).all(|site| blocks().any(|block| block == func.use_block(site))))
    }
}

/// The remainder as a copy of the template. Recurrences of the loop have the values of its last iteration.
struct After<'a> {
    view: &'a LoopView<'a>,
    tail: &'a Tail,
    lp: Loop,
    count: Expr,
    epochs: FxHashMap<Inst, usize>,
}

impl After<'_> {
    /// `expr` with what the parameters on the way receive.
    fn substituted(&self, expr: Expr) -> Option<Expr> {
        let scev = self.view.scev;
        match scev.kind(expr) {
            Kind::Unknown(value) if self.resolve(value) != value => {
                self.substituted(scev.expr(self.resolve(value))?)
            }
            _ => scev.map_operands(expr, |operand| self.substituted(operand)),
        }
    }
}

impl Place for After<'_> {
    fn resolve(&self, value: Value) -> Value {
        self.tail.running.resolve(value)
    }

    fn agrees(&self, found: Expr, expected: Expr, step: Expr) -> bool {
        let scev = self.view.scev;
        let start = match self.tail.own_loop {
            Some(lp) => {
                scev.affine(found, lp).filter(|affine| affine.step == step).map(|affine| affine.start)
            }
            None => Some(found),
        };
        let at_end = |expr| scev.at_iteration(expr, self.lp, self.count);
        start.and_then(|start| self.substituted(start)).is_some_and(|start| {
            start == expected || at_end(start).is_some_and(|start| Some(start) == at_end(expected))
        })
    }

    fn epoch(&self, load: Inst) -> Option<usize> {
        self.epochs.get(&load).copied()
    }
}
