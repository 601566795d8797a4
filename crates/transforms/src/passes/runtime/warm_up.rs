//! Prepares a nest whose checks load their lengths under a branch, or with loads that may trap.
//!
//! ```text
//!   for i in 0..n {                   while i < n and the load has not run { the original's iteration }
//!       if valid[i] {          =>     for the rest {                 here `v.len` can be loaded ahead
//!           check i < v.len               if valid[i] { check i < v.len
//! ```
//! A test cannot make such a load, since `v` may be no address at all unless the program uses it. Once the load
//! has run, it can run again: no call has come between that could free the memory.

use crate::driver::LoopView;
use crate::passes::checks::hoist::Hoister;
use crate::passes::checks::site::{Role, Site};
use crate::tools::body::LoopBody;
use crate::tools::clone::clone_blocks;
use crate::tools::linear::LinearAccess;
use crate::tools::ssa::Variable;
use crate::tools::version::is_quiet_poll;
use loopwright_ir::{BinOp, Block, Disabled, Flags, Function, Inst, LoopRole, Op, Traits, Type, Value};
use loopwright_loops::Loop;
use rustc_hash::FxHashSet;

/// The most blocks that must all have run. With more, the copy might never hand over.
const MAX_BLOCKS: usize = 2;
/// How many operations may lie between an element and its check.
const ELEMENT_DEPTH: u32 = 4;

pub struct WarmUp {
    loads: Vec<Inst>,
    /// If each of these has run, so have all the loads.
    blocks: Vec<Block>,
    /// A call in one of these may free the memory, so the copy then goes on to the end.
    detours: Vec<Block>,
}

impl WarmUp {
    pub fn plan(
        view: &LoopView<'_>,
        root: Loop,
        body: &LoopBody,
        detours: &FxHashSet<Block>,
    ) -> Option<Self> {
        let LoopView { func, dom, .. } = *view;
        let is_fixed_load = |&inst: &Inst| {
            matches!(func.op(inst), Op::Load(_))
                && view.is_invariant(root, func.args(inst)[0])
                && !detours.contains(&func.block_of(inst))
                && (!func.flags(inst).contains(Flags::VOLATILE) || is_quiet_poll(func, inst))
                && LinearAccess::of(func, inst).is_none()
        };
        let mut hoister = Hoister::new(view, root, true);
        hoister.hoists_polls = true;
        let checks = Site::all(view, &body.blocks).filter(|site| site.role == Role::Check);
        let compared = checks.flat_map(|site| site.parts).filter_map(|part| part.comparison(func));
        let operands = compared.flat_map(|(_, a, b)| [a, b]).filter(|&value| !view.is_invariant(root, value));
        let mut lengths: Vec<Inst> =
            operands.filter_map(|value| func.def_inst(value)).filter(is_fixed_load).collect();
        let is_twin = |a: Inst, b: Inst| view.aliases.distance(func.args(a)[0], func.args(b)[0]) == Some(0);
        // The test cannot tell whether the first iteration passes a check of an element.
        let tests_element = |site: &Site| {
            site.role != Role::Choice
                && site.parts.iter().any(|part| reads_element(view, root, part.value, ELEMENT_DEPTH))
        };
        let unforeseen: Vec<Block> =
            Site::all(view, &body.blocks).filter(tests_element).map(|site| site.block).collect();
        let is_foreseen =
            |load: Inst| !unforeseen.iter().any(|&block| dom.strictly_dominates(block, func.block_of(load)));
        let early: Vec<Inst> = lengths
            .iter()
            .copied()
            .filter(|&load| runs_at_once(view, root, load) && is_foreseen(load))
            .collect();
        lengths.retain(|&load| !early.iter().any(|&other| is_twin(load, other)));
        // The hoister knows of more loads that are safe, but the calls of detours leave it nothing invariant.
        lengths.retain(|&load| !detours.is_empty() || hoister.invariant(func.result(load)).is_none());
        if lengths.is_empty() || view.globals.traits(func).contains(Traits::WATCHED) {
            return None;
        }
        // The data pointer is loaded behind the check, so the wait is for that too.
        let is_beside_length = |&load: &Inst| {
            let is_near =
                |&length: &Inst| view.aliases.distance(func.args(load)[0], func.args(length)[0]).is_some();
            lengths.iter().any(is_near)
        };
        let mut blocks: Vec<Block> = Vec::new();
        for block in
            body.insts(func).filter(is_fixed_load).filter(is_beside_length).map(|load| func.block_of(load))
        {
            blocks.retain(|&earlier| !dom.dominates(earlier, block));
            blocks.push(block);
        }
        let has_run = |&load: &Inst| blocks.iter().any(|&block| dom.dominates(func.block_of(load), block));
        let loads = body.insts(func).filter(is_fixed_load).filter(has_run).collect();
        let detours = body.blocks.iter().copied().filter(|block| detours.contains(block)).collect();
        (blocks.len() <= MAX_BLOCKS).then_some(Self { loads, blocks, detours })
    }

    /// Returns the loads that can now be made ahead of the nest.
    pub fn apply(self, func: &mut Function, body: &LoopBody) -> Vec<Inst> {
        let copies = clone_blocks(func, &body.blocks);
        let (header, before) = (copies.block(body.header()), body.preheader(func));
        let back_edge = copies.edge(body.back_edge).expect("a plain copy has every edge");

        // The nest keeps its edge from the preheader, which now begins where the copy hands over.
        let initial = func.edge_args(body.entry).to_vec();
        let handover = func.split_block(func.terminator(before).expect("a preheader ends in a jump"));
        let state: Vec<Value> =
            initial.iter().map(|&value| func.add_param(handover, func.ty(value))).collect();
        func.set_edge_args(body.entry, &state);
        func.redirect(func.incoming(handover)[0], header, &initial);
        let latch = func.split_edge(back_edge);
        let state = func.params(latch).to_vec();

        let [no, yes] = [false, true].map(|truth| func.int_constant(truth));
        let mut is_warm = yes;
        let wanted = self.blocks.chunks(1).map(|block| (block, [no, yes]));
        for (blocks, [at_first, afterwards]) in wanted.chain([(&self.detours[..], [yes, no])]) {
            let mut is_met = Variable::new(Type::I1);
            is_met.define(before, at_first);
            blocks.iter().for_each(|&block| is_met.define(copies.block(block), afterwards));
            let is_met = is_met.at_end(func, latch);
            is_warm = func.at_end(latch).binary(BinOp::And, is_warm, is_met);
        }
        let going_round = func.edge_args(func.outgoing(latch)[0]).to_vec();
        func.at_end(latch).branch(is_warm, (handover, &state), (header, &going_round));
        for &block in &copies.new_blocks {
            let hints = func.loop_hints_mut(block);
            hints.disabled |= Disabled::UNROLL | Disabled::PEEL | Disabled::VECTORIZE;
            hints.role |= LoopRole::REMAINDER;
        }
        self.loads
    }
}

/// Whether `value` is computed from a load whose address changes in the nest.
fn reads_element(view: &LoopView<'_>, root: Loop, value: Value, depth: u32) -> bool {
    match view.func.def_op(value).filter(|_| depth > 0 && !view.is_invariant(root, value)) {
        Some((Op::Load(_), args)) => !view.is_invariant(root, args[0]),
        Some((_, args)) => args.iter().any(|&arg| reads_element(view, root, arg, depth - 1)),
        None => false,
    }
}

/// Whether `load` cannot trap, and the first iteration gets to it with no choice and no whole loop on the way.
fn runs_at_once(view: &LoopView<'_>, root: Loop, load: Inst) -> bool {
    let LoopView { func, loops, dom, .. } = *view;
    let block = func.block_of(load);
    let latch = loops.innermost(block).and_then(|lp| loops.latch(func, lp));
    let precedes =
        |lp: Loop| !loops.contains(lp, block) && dom.rpo_index(loops.header(lp)) < dom.rpo_index(block);
    !func.flags(load).contains(Flags::TRAPS)
        && latch.is_some_and(|latch| dom.dominates(block, latch))
        && !loops.nest(root).any(precedes)
}
