//! Rotation: move a loop's test from its top to its bottom.
//!
//! ```text
//!     pre                    pre; head'  -----+
//!      |                         |            |
//!    head <--+ ---+            body <--+      |
//!      |     |    |     =>       |     |      |
//!    body ---+    |            head ---+      |
//!                 |              |            |
//!    exit(x) <----+            exit(x) <------+
//! ```
//! The header's first run is copied into the preheader, so every instruction runs as often as before and in
//! the same order. The header's values reach the body as parameters, and leave the loop as exit arguments.
//!
//! Where the header cannot move, a latch that only steps a counter is folded into the exit test before it,
//! which also leaves the loop tested at its bottom.

use crate::driver::{self, Assessment, LoopView, Refusal};
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::clone::{Cloner, declares_scope, forget_scopes};
use crate::tools::cost;
use crate::tools::form::is_jump;
use crate::tools::known::is_harmless;
use crate::tools::prune::drop_trivial_params;
use loopwright_ir::{Block, Constant, Disabled, Edge, Effects, Function, Inst, Op, Type, Use, Value};
use loopwright_loops::Loop;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const MAX_HEADER_COST: usize = 16;
/// For cold loops and small code: a comparison, a branch and little else.
const MAX_FRUGAL_HEADER_COST: usize = 4;
/// A folded latch also runs on the way out.
const MAX_LATCH_COST: usize = 2;

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the loop is already tested at its bottom")]
    AlreadyRotated,
    #[error("the header does not choose between an exit and one way on")]
    HeaderDoesNotExit,
    #[error("the header has size {0}, over the limit of {1}")]
    HeaderTooLarge(usize, usize),
    #[error("the header's accesses would leave their iteration of a loop that may be declared parallel")]
    ParallelHeader,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            _ => Vec::new(),
        }
    }

    fn assess(&self, view: &LoopView<'_>, lp: Loop) -> Assessment {
        match self {
            Self::Obstacle(obstacle) => obstacle.assess(view, lp),
            Self::HeaderTooLarge(..) | Self::ParallelHeader => Assessment::DECLINED,
            Self::AlreadyRotated | Self::HeaderDoesNotExit => Assessment::INAPPLICABLE,
        }
    }
}

pub enum Plan {
    /// `onward` is the header's only edge into the loop.
    Rotate {
        body: LoopBody,
        onward: Edge,
        growth: usize,
    },
    FoldLatch {
        into_latch: Edge,
        back_edge: Edge,
    },
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        match self {
            Self::Rotate { .. } => "moved the header's test to the bottom",
            Self::FoldLatch { .. } => "folded the latch into the exit test before it",
        }
        .to_owned()
    }

    fn growth(&self) -> usize {
        if let Self::Rotate { growth, .. } = *self { growth } else { 0 }
    }

    fn is_improvement(&self) -> bool {
        false
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let (func, body) = (view.func, LoopBody::new(view, lp)?);
    let (header, latch) = (body.header(), body.latch(func));
    // The header of a loop over strips is the test of the nest inside, which later passes add to.
    if func.loop_hints(header).disabled.is_all() {
        return Err(Obstacle::Disabled.into());
    }
    if only_way_on(func, &body, latch).is_some()
        && (latch == header
            || only_way_on(func, &body, header).is_none()
            || !view.force && !has_better_test_on_top(func, &body))
    {
        return Err(Reason::AlreadyRotated);
    }
    match foldable_latch(view, lp, &body) {
        // A check in the header is not the loop's test.
        Some(folding) if only_way_on(func, &body, header).is_some() && only_fails(func, &body, header) => {
            Ok(folding)
        }
        folding => plan_header(view, body).or_else(|reason| folding.ok_or(reason)),
    }
}

/// Plans to move the header of a loop that has other blocks too, wherever else the loop is tested.
pub fn plan_header(view: &LoopView<'_>, body: LoopBody) -> Result<Plan, Reason> {
    let onward = check_header(view, &body)?;
    Ok(Plan::Rotate { growth: view.func.insts(body.header()).count(), body, onward })
}

/// The header's edge into the loop, if the header can move.
fn check_header(view: &LoopView<'_>, body: &LoopBody) -> Result<Edge, Reason> {
    let (func, header) = (view.func, body.header());
    let onward = only_way_on(func, body, header).ok_or(Reason::HeaderDoesNotExit)?;
    let effects = func.insts(header).fold(Effects::empty(), |all, inst| all | func.effects(inst));
    let is_stranded =
        |value| func.ty(value) == Type::Token && uses_beyond(func, header, value).next().is_some();
    if effects.intersects(Effects::NO_DUPLICATE | Effects::RETURNS_TWICE)
        || func.is_address_taken(header)
        || values_of(func, header).any(is_stranded)
    {
        return Err(Obstacle::NotDuplicable.into());
    }
    if effects.contains(Effects::CONVERGENT) {
        return Err(Obstacle::Convergent.into());
    }
    // In any other loop the note speaks of the loops around it, whose iterations stay as they are.
    if func.loop_hints(header).disabled.contains(Disabled::GROWTH)
        && func.insts(header).any(|inst| func.notes(inst).parallel.is_some())
    {
        return Err(Reason::ParallelHeader);
    }
    let default =
        if body.check_worth_growing(view).is_ok() { MAX_HEADER_COST } else { MAX_FRUGAL_HEADER_COST };
    let limit = view.args.number("max-header-size").map_or(default, |limit| limit as usize);
    let size = cost::of_block(func, header);
    if size > limit && !view.force { Err(Reason::HeaderTooLarge(size, limit)) } else { Ok(onward) }
}

/// The one edge by which a branch or a switch that can leave the loop stays in it.
fn only_way_on(func: &Function, body: &LoopBody, block: Block) -> Option<Edge> {
    let edges = func.outgoing(block);
    let mut staying = edges.iter().copied().filter(|&edge| body.contains(func.target(edge)));
    let is_test = edges.len() > 1 && matches!(func.op(func.terminator(block)?), Op::Branch | Op::Switch);
    staying.next().filter(|_| is_test && staying.next().is_none())
}

/// For a loop that is tested at both ends: the latch only fails a check while the header ends the loop, or
/// a parameter is carried around for the header's exit alone.
fn has_better_test_on_top(func: &Function, body: &LoopBody) -> bool {
    let header = body.header();
    let leaves_at_top = |site| matches!(site, Use::Argument(edge, _) if func.source(edge) == header && !body.contains(func.target(edge)));
    let is_for_exit = |&param: &Value| func.is_used(param) && func.uses(param).all(leaves_at_top);
    !only_fails(func, body, header)
        && (only_fails(func, body, body.latch(func)) || func.params(header).iter().any(is_for_exit))
}

fn only_fails(func: &Function, body: &LoopBody, block: Block) -> bool {
    body.exits.iter().all(|&exit| func.source(exit) != block || func.is_unlikely(exit))
}

fn foldable_latch(view: &LoopView<'_>, lp: Loop, body: &LoopBody) -> Option<Plan> {
    let func = view.func;
    let latch = body.latch(func);
    let &[into_latch] = func.incoming(latch) else { return None };
    let exiting = func.source(into_latch);
    let is_foldable = is_jump(func, body.back_edge)
        && !func.is_address_taken(latch)
        && view.loops.innermost(exiting) == Some(lp)
        && only_way_on(func, body, exiting).is_some()
        && func.insts(latch).all(|inst| is_harmless(func, inst))
        && (view.force || cost::of_block(func, latch) <= MAX_LATCH_COST);
    is_foldable.then_some(Plan::FoldLatch { into_latch, back_edge: body.back_edge })
}

pub fn apply(func: &mut Function, plan: Plan) {
    match plan {
        Plan::Rotate { body, onward, .. } => rotate(func, &body, onward),
        Plan::FoldLatch { into_latch, back_edge } => fold_latch(func, into_latch, back_edge),
    }
}

fn rotate(func: &mut Function, body: &LoopBody, onward: Edge) {
    let (header, preheader) = (body.header(), body.preheader(func));
    // An instance of the scope would span the end of one iteration and the start of the next.
    if declares_scope(func, &[header]) {
        forget_scopes(func, &body.blocks);
    }
    for inst in code_of(func, header) {
        if func.effects(inst).is_empty() && func.args(inst).iter().all(|&arg| body.is_invariant(func, arg)) {
            speculate(func, inst, preheader);
        }
    }
    if func.incoming(func.target(onward)).len() > 1 || func.is_address_taken(func.target(onward)) {
        func.split_edge(onward);
    }
    let new_header = func.target(onward);
    pass_values_along(func, body, onward);
    *func.loop_hints_mut(new_header) = std::mem::take(func.loop_hints_mut(header));

    let args = func.edge_args(body.entry).to_vec();
    func.remove_inst(func.terminator(preheader).expect("a preheader ends in a jump"));
    Cloner::folding().region(func, &[header], &args, preheader);
    // The guard now accounts for one passage into the body for each one out of the loop.
    let leaving = func.outgoing(header).iter().filter(|&&edge| edge != onward);
    let entries = leaving.filter_map(|&edge| func.weight(edge)).fold(0, u32::saturating_add);
    func.set_weight(onward, func.weight(onward).map(|weight| weight.saturating_sub(entries).max(1)));

    if is_jump(func, body.back_edge) {
        func.merge_blocks(body.back_edge);
    } else {
        drop_trivial_params(func, header);
    }
}

/// Hands the header's values to the rest of the loop as arguments of `onward`, which dominates it.
fn pass_values_along(func: &mut Function, body: &LoopBody, onward: Edge) {
    let (header, new_header) = (body.header(), func.target(onward));
    let mut params = FxHashMap::default();
    for value in values_of(func, header).collect::<SmallVec<[Value; 16]>>() {
        let uses: SmallVec<[Use; 8]> = uses_beyond(func, header, value).collect();
        if !uses.is_empty() {
            let param = func.add_param(new_header, func.ty(value));
            func.copy_value_name(value, param);
            func.push_edge_arg(onward, value);
            uses.into_iter().for_each(|site| func.set_use(site, param));
            params.insert(value, param);
        }
    }
    // Debug records are not uses. Left alone, they would show the values of the next iteration.
    let insts = body.blocks[1..].iter().flat_map(|&block| func.insts_and_records(block));
    for record in insts.filter(|&inst| func.op(inst).is_record()).collect::<Vec<_>>() {
        for index in 0..func.args(record).len() {
            let value = func.resolve(func.args(record)[index]);
            if func.def_block(value) == Some(header) {
                let param = params.get(&value).copied();
                let shown = param.unwrap_or_else(|| func.constant(func.ty(value), Constant::Poison));
                func.set_arg(record, index, shown);
            }
        }
    }
}

fn fold_latch(func: &mut Function, into_latch: Edge, back_edge: Edge) {
    let (exiting, latch) = (func.source(into_latch), func.target(into_latch));
    drop_trivial_params(func, latch);
    for inst in code_of(func, latch) {
        speculate(func, inst, exiting);
    }
    let args = func.edge_args(back_edge).to_vec();
    func.redirect(into_latch, func.target(back_edge), &args);
    func.remove_block(latch);
}

/// Moves an instruction without effects to the end of a block that dominates it.
pub fn speculate(func: &mut Function, inst: Inst, block: Block) {
    func.move_to_end(inst, block);
    *func.notes_mut(inst) = func.notes(inst).speculated();
}

/// The instructions of `block` before its terminator.
fn code_of(func: &Function, block: Block) -> SmallVec<[Inst; 16]> {
    func.insts(block).filter(|&inst| !func.op(inst).is_terminator()).collect()
}

fn values_of(func: &Function, block: Block) -> impl Iterator<Item = Value> {
    func.params(block).iter().copied().chain(func.insts(block).flat_map(|inst| func.results(inst)))
}

fn uses_beyond(func: &Function, block: Block, value: Value) -> impl Iterator<Item = Use> {
    func.uses(value).filter(move |&site| func.use_block(site) != block)
}
