//! Strings copies of a loop's iterations together, for unrolling and peeling.
//!
//! Everything here works on an *open edge*: one whose arguments are the header's parameters for the next
//! iteration. A copy is put on the open edge, and its own back edge is the open edge from then on. Each copy
//! leaves for the original exit blocks with arguments of its own, so the code after the loop needs no repair.

use crate::tools::body::LoopBody;
use crate::tools::clone::{Copies, clone_iteration};
use crate::tools::form::is_jump;
use crate::tools::prune::{drop_trivial_params, sweep};
use loopwright_ir::{BinOp, Block, Edge, Flags, Function, Inst, Int, IntPred, Op, OverflowOp, Value};
use smallvec::SmallVec;

/// Copies of one loop's iterations.
pub struct Replicator<'a> {
    pub body: &'a LoopBody,
    /// The new blocks, each after those that dominate it.
    blocks: Vec<Block>,
    /// The instructions that add a constant to a parameter of the header.
    steps: SmallVec<[Inst; 4]>,
}

/// When a new loop stops.
#[derive(Clone, Copy)]
pub enum Stop {
    /// After this many iterations, where 0 stands for 2^N. Each trip makes the second number of them.
    After(Value, usize),
    /// When the parameter of this index is about to take this value.
    At(usize, Value),
}

impl<'a> Replicator<'a> {
    pub fn new(func: &Function, body: &'a LoopBody) -> Self {
        let indices = 0..func.params(body.header()).len();
        let steps = indices.filter_map(|index| Some(step_of(func, body, index)?.0)).collect();
        Self { body, blocks: Vec::new(), steps }
    }

    /// Puts one iteration on `open`. The copy is sure to take its version of the edges in `taken`. Returns
    /// the next open edge, unless the copy always leaves.
    pub fn iteration(&mut self, func: &mut Function, open: Edge, taken: &[Edge]) -> (Copies, Option<Edge>) {
        let args: SmallVec<[Value; 8]> = func.edge_args(open).into();
        let copy = clone_iteration(func, self.body, &args);
        func.redirect(open, copy.entry, &[]);
        self.blocks.push(copy.entry);
        self.blocks.extend(copy.copies.new_blocks.iter().filter(|&&block| block != copy.entry));
        for edge in taken.iter().filter_map(|&edge| copy.copies.edge(edge)) {
            if func.has_edge(edge) {
                func.keep_only_edge(edge);
            }
        }
        for step in self.steps.iter().filter_map(|&step| copy.copies.inst(step)) {
            merge_steps(func, step);
        }
        let next = copy.back_edge.filter(|&edge| func.has_edge(edge)).map(|edge| {
            // The result of a terminator cannot stand in for a parameter.
            let carries_result = func.edge_args(edge).iter().any(|&arg| func.is_edge_result(arg));
            if carries_result { self.through_block(func, edge) } else { edge }
        });
        (copy.copies, next)
    }

    /// Puts the loop's last iterations on `open`, one for each item of `taken`. The final one must leave.
    pub fn last_iterations(&mut self, func: &mut Function, open: Edge, taken: &[Taken]) {
        let end = taken.iter().try_fold(open, |open, taken| self.iteration(func, open, taken).1);
        if let Some(end) = end {
            let never = func.add_block();
            func.at_end(never).unreachable();
            func.redirect(end, never, &[]);
        }
    }

    /// Puts a block with parameters on `edge`, and returns the jump that leads on from it.
    pub fn through_block(&mut self, func: &mut Function, edge: Edge) -> Edge {
        let block = func.split_edge(edge);
        self.blocks.push(block);
        func.outgoing(block)[0]
    }

    /// Makes `open` go on only if `condition` holds, and else to `bypass`. Returns the open edge after the test.
    pub fn only_if(&mut self, func: &mut Function, open: Edge, condition: Value, bypass: Block) -> Edge {
        let open = if is_jump(func, open) { open } else { self.through_block(func, open) };
        let args = func.edge_args(open).to_vec();
        let (test, onward) = self.cut_before_terminator(func, open);
        func.at_end(test).branch(condition, (onward, &[]), (bypass, &args));
        open
    }

    /// Leads `open` into the header of a new loop, which has the hints of the original. Returns the header
    /// and the open edge out of it.
    pub fn begin_loop(&mut self, func: &mut Function, open: Edge) -> (Block, Edge) {
        let original = self.body.header();
        let header = func.add_block_like(original);
        *func.loop_hints_mut(header) = func.loop_hints(original);
        let mut params = func.params(original).to_vec();
        for param in &mut params {
            let model = std::mem::replace(param, func.add_param(header, func.ty(*param)));
            func.copy_value_name(model, *param);
        }
        func.set_target(open, header);
        self.blocks.push(header);
        (header, func.at_end(header).jump(original, &params))
    }

    /// Closes the loop that `entry` enters, just ahead of the terminator that `open` belongs to. That
    /// terminator then runs once, after the loop. Returns the back edge, to which `args` are given.
    pub fn end_loop(
        &mut self,
        func: &mut Function,
        entry: Edge,
        open: Edge,
        args: &[Value],
        stop: Stop,
    ) -> Edge {
        let (header, mut args) = (func.target(entry), args.to_vec());
        let (latch, after) = self.cut_before_terminator(func, open);
        let (counter, end) = match stop {
            Stop::At(index, end) => (args[index], end),
            Stop::After(iterations, factor) => {
                let left = func.add_param(header, func.ty(iterations));
                func.set_value_name(left, "left");
                func.push_edge_arg(entry, iterations);
                let next = func.at_end(latch).binary_int(BinOp::Add, left, -(factor as i128));
                args.push(next);
                (next, func.int(func.ty(iterations), 0))
            }
        };
        let mut builder = func.at_end(latch);
        let more = builder.icmp(IntPred::Ne, counter, end);
        let [back_edge, _] = builder.branch(more, (header, &args), (after, &[]));
        sink_condition(func, after);
        back_edge
    }

    /// Puts a loop of one iteration on `entry`, which runs until `stop`. Returns the open edge after it.
    pub fn repeat(&mut self, func: &mut Function, entry: Edge, taken: &[Edge], stop: Stop) -> Option<Edge> {
        let (_, start) = self.begin_loop(func, entry);
        let back = self.iteration(func, start, taken).1?;
        let open = self.through_block(func, back);
        let args = func.edge_args(open).to_vec();
        self.end_loop(func, entry, open, &args, stop);
        Some(open)
    }

    fn cut_before_terminator(&mut self, func: &mut Function, edge: Edge) -> (Block, Block) {
        let head = func.source(edge);
        let tail = func.split_block(func.terminator(head).expect("an edge belongs to a terminator"));
        self.blocks.push(tail);
        (head, tail)
    }

    /// Removes the tests that were decided, and joins the blocks that now run in a straight line.
    pub fn finish(mut self, func: &mut Function) {
        self.blocks.retain(|&block| func.has_block(block));
        sweep(func, &self.blocks);
        for &block in &self.blocks {
            match *func.incoming(block) {
                [edge] if func.source(edge) == block => {}
                [edge] if is_jump(func, edge) => func.merge_blocks(edge),
                [_] => drop_trivial_params(func, block),
                _ => {}
            }
        }
    }
}

/// Edges of the original loop that a copy is sure to take.
pub type Taken = SmallVec<[Edge; 4]>;

/// Gives the loop a block of its own ahead of the header, with the header's parameters, where several ways
/// can meet. Returns the block and its jump into the header; `body.entry` now leads to the block.
pub fn add_join(func: &mut Function, body: &LoopBody) -> (Block, Edge) {
    let join = func.split_edge(body.entry);
    (join, func.outgoing(join)[0])
}

/// The instruction that advances the header's parameter of this index by a constant, and the constant.
pub fn step_of(func: &Function, body: &LoopBody, index: usize) -> Option<(Inst, Int)> {
    let inst = func.def_inst(func.edge_args(body.back_edge)[index])?;
    let (from, step) = as_offset(func, inst)?;
    (from == func.params(body.header())[index]).then_some((inst, step))
}

fn as_offset(func: &Function, inst: Inst) -> Option<(Value, Int)> {
    match (func.op(inst), func.args(inst)) {
        (Op::Binary(BinOp::Add) | Op::PtrAdd, &[base, offset]) => Some((base, func.as_int(offset)?)),
        _ => None,
    }
}

/// Turns `(x + a) + b` into `x + (a + b)`, so that the copies of a counter do not wait for each other.
fn merge_steps(func: &mut Function, second: Inst) {
    let Some((middle, b)) = as_offset(func, second) else { return };
    let Some(first) = func.def_inst(middle) else { return };
    let Some((base, a)) = as_offset(func, first) else { return };
    let mut flags = func.flags(first) & func.flags(second);
    if OverflowOp::SAdd.apply(a, b).1 {
        flags -= Flags::NSW | Flags::INBOUNDS;
    }
    if OverflowOp::UAdd.apply(a, b).1 {
        flags -= Flags::NUW;
    }
    let sum = func.int_constant(a + b);
    func.set_args(second, &[base, sum]);
    func.set_flags(second, flags);
}

/// Moves the comparison that only the terminator of `block` uses to that terminator.
fn sink_condition(func: &mut Function, block: Block) {
    if let Some(branch) = func.terminator(block).filter(|&inst| func.op(inst) == Op::Branch)
        && let condition = func.args(branch)[0]
        && func.single_use(condition).is_some()
        && let Some(compare) = func.def_inst(condition)
        && matches!(func.op(compare), Op::ICmp(_))
        && matches!(func.incoming(block), &[edge] if func.source(edge) == func.block_of(compare))
    {
        func.move_before(compare, branch);
    }
}
