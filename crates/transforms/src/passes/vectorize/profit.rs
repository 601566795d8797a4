//! How many lanes the loop gets, if any.

use super::Reason;
use super::accesses::Accesses;
use super::convert::{Carried, Kernel};
use super::flow::Flow;
use super::groups::Layout;
use super::hazards::Hazards;
use super::stage::{Action, Stage};
use crate::Target;
use crate::driver::LoopView;
use crate::target::VectorInst;
use crate::tools::cost;
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{CastOp, Inst, Lane, Op, Request, Type, VectorOp};
use rustc_hash::FxHashMap;

/// Vectors must save a fifth of the instructions, since they add a test and a remainder.
const GAIN: (usize, usize) = (5, 4);
/// The most registers that a vector of the narrowest lanes takes up.
const MAX_INTERLEAVING: u16 = 4;
/// Narrow elements get a last stage in a part of a register, which leaves the original no more than words do.
const TAIL_LANES: u16 = 4;

/// One vector iteration.
struct Estimate {
    cost: usize,
    /// The registers that grow with the lanes, and those that do not.
    registers: usize,
    invariants: usize,
}

/// The stages, the widest first.
pub fn choose(
    view: &LoopView<'_>,
    flow: &Flow<'_>,
    accesses: &Accesses,
    kernel: &Kernel,
    hazards: &Hazards,
) -> Result<Vec<Stage>, Reason> {
    let (target, hints) = (view.target, view.func.loop_hints(flow.body.header()));
    let factor = |request: Request| {
        if let Request::Factor(factor @ 1..) = request { Some(factor.min(u16::MAX.into())) } else { None }
    };
    let most_trips = flow.most_trips(view);
    if most_trips < 2 {
        return Err(Reason::FewTrips);
    }
    let fit =
        |lanes: u32| 1 << u128::from(lanes.min(hazards.max_lanes.into())).min(most_trips).max(2).ilog2();
    let build_as = |lanes: u16, layout: Layout| {
        let stage =
            Stage::new(kernel, accesses, view.func.offset_type(), lanes, layout).ok_or(Reason::Recurrence)?;
        let estimate = estimate(target, &stage).ok_or(Reason::Unsupported)?;
        Ok::<_, Reason>((stage, estimate))
    };
    let has_groups = kernel.stores.iter().any(|(_, slots)| slots.len() > 1);
    let build = |lanes: u16| {
        let apart = build_as(lanes, Layout::Apart);
        match has_groups.then(|| build_as(lanes, Layout::Grouped)) {
            Some(Ok(grouped)) if !apart.as_ref().is_ok_and(|apart| apart.1.cost <= grouped.1.cost) => {
                Ok(grouped)
            }
            _ => apart,
        }
    };
    let (scalar, chain) = (scalar_cost(view, flow), serial_time(view, kernel));
    let pays = |lanes: u16, vector: &Estimate| {
        let lanes = usize::from(lanes);
        vector.cost.max(chain * lanes) * GAIN.0 <= scalar.max(chain) * lanes * GAIN.1
    };
    // The narrowest elements in memory fill one register.
    let walked = accesses.windows.iter().filter(|window| window.step != 0);
    let natural = target.vector_bits / walked.map(|window| window.lane.bits()).min().unwrap_or(32);
    let wished = view.args.number("lanes").or(factor(hints.vectorize));
    let lanes: u16 = fit(wished.unwrap_or(natural));
    let (narrow, one) = build(lanes)?;
    if !view.force && wished.is_none() && hints.vectorize == Request::None {
        if most_trips < target.min_vector_trips() {
            return Err(Reason::FewTrips);
        }
        if !pays(lanes, &one) {
            return Err(Reason::Unprofitable);
        }
    }
    let is_roomy = |&factor: &u16| {
        let factor = usize::from(factor);
        factor * one.cost <= target.interleaved_cost()
            && factor * one.registers + one.invariants + target.reserved_registers()
                <= target.float_registers as usize
    };
    let chosen =
        [MAX_INTERLEAVING, 2].into_iter().find(is_roomy).filter(|_| wished.is_none() && kernel.serial == 0);
    let wide_lanes = fit(u32::from(lanes) * factor(hints.interleave).or(chosen.map(u32::from)).unwrap_or(1));
    let wide = Some(wide_lanes).filter(|&wide| wide > lanes).and_then(|wide| build(wide).ok());
    let tail =
        (lanes > TAIL_LANES && wished.is_none() && !flow.is_speculative()).then(|| build(TAIL_LANES).ok());
    let tail = tail.flatten().filter(|(_, estimate)| pays(TAIL_LANES, estimate));
    Ok(wide.into_iter().chain([(narrow, one)]).chain(tail).map(|(stage, _)| stage).collect())
}

/// The instructions of an iteration once it is unrolled, when counters and addresses cost next to nothing.
fn scalar_cost(view: &LoopView<'_>, flow: &Flow<'_>) -> usize {
    let (func, scev) = (view.func, view.scev);
    let is_free = |inst: Inst| {
        let advances = |value| scev.expr(value).is_some_and(|expr| scev.affine(expr, flow.lp).is_some());
        let is_loaded = |value| matches!(func.def_op(value), Some((Op::Load(_), _)));
        match func.op(inst) {
            Op::Load(_) | Op::Store(_) => false,
            // A load extends its value by itself.
            Op::Cast(_) if func.ty(func.result(inst)).is_int() && is_loaded(func.args(inst)[0]) => true,
            Op::Branch => func.block_of(inst) == flow.body.latch(func) && flow.searches.is_empty(),
            _ => func.args(inst).iter().all(|&arg| advances(arg)),
        }
    };
    // A block that some iterations skip counts half, but the branch to it is not always predicted.
    let halves = |inst: Inst| {
        cost::of_inst(func, inst) * if flow.covers(flow.set([func.block_of(inst)])) { 2 } else { 1 }
    };
    flow.body.insts(func).filter(|&inst| !is_free(inst)).map(halves).sum::<usize>() / 2 + flow.blocks.len()
}

/// The instructions that could be issued while an iteration waits for its serial values, with or without vectors.
fn serial_time(view: &LoopView<'_>, kernel: &Kernel) -> usize {
    let latency = |carried: &Carried| match *carried {
        Carried::Serial { next } => match kernel.graph.as_op(next) {
            Some((VectorOp::Binary(op), _)) => view.target.latency(op),
            _ if kernel.graph.ty(next).is_float() => view.target.latency(loopwright_ir::BinOp::FAdd),
            _ => 2,
        },
        _ => 0,
    };
    kernel.carried.iter().map(latency).max().unwrap_or(0) * view.target.issue_width as usize / 2
}

/// `None` if the target cannot do all that the stage does, before and after its loop too.
fn estimate(target: &Target, stage: &Stage) -> Option<Estimate> {
    let recipe = &stage.recipe;
    let registers = |term: Term| recipe.ty(term).lanes().map_or(1, |shape| target.vector_registers(shape));
    let around: Vec<Term> = stage
        .params
        .iter()
        .map(|param| param.first)
        .chain(stage.scalars.iter().map(|scalar| scalar.1))
        .collect();
    operations_cost(target, stage, &around)?;
    let (mut moves, mut loaded, mut most_loaded) = (0, 0, 0);
    for action in &stage.actions {
        match *action {
            Action::Load { value, .. } => {
                (moves, loaded) = (moves + registers(value), loaded + registers(value))
            }
            Action::Store { value, .. } => (moves, loaded) = (moves + registers(value), 0),
            Action::Leave(_) => moves += 1,
        }
        most_loaded = most_loaded.max(loaded);
    }
    // The invariant vectors are made before the loop.
    let all = operations_cost(target, stage, &[&stage.roots()[..], &stage.splats].concat())?;
    Some(Estimate {
        cost: all.saturating_sub(operations_cost(target, stage, &stage.splats)?) + moves + 1,
        registers: most_loaded + stage.params.iter().map(|param| registers(param.current)).sum::<usize>(),
        invariants: stage.splats.len(),
    })
}

fn operations_cost(target: &Target, stage: &Stage, roots: &[Term]) -> Option<usize> {
    let recipe = &stage.recipe;
    // A mask is as wide as what was compared, and has to be resized for lanes of another width.
    let mut masks: FxHashMap<Term, Lane> = FxHashMap::default();
    let mut total = 0;
    for (term, op, flags, args) in recipe.operations(roots) {
        let own_shape =
            |term: Term| recipe.ty(term).lanes().or(Lane::of(recipe.ty(term)).map(|lane| (lane, 1)));
        let is_mask = |term: Term| matches!(recipe.ty(term), Type::Vector(Lane::I1, _));
        if is_mask(term) {
            let width = |&arg: &Term| {
                masks.get(&arg).copied().or(recipe
                    .ty(arg)
                    .lanes()
                    .map(|shape| shape.0)
                    .filter(|&lane| lane != Lane::I1))
            };
            masks.extend(
                args.iter()
                    .filter_map(width)
                    .min_by_key(|lane| lane.bits())
                    .map(|lane| (term, integer_lane(lane))),
            );
        }
        let Op::Vector(op) = op else {
            total += cost::of_op(op);
            continue;
        };
        if matches!(op, VectorOp::Stride { .. }) && is_mask(term) {
            return None;
        }
        let shape = |term: Term| {
            own_shape(term).map(|(lane, count)| {
                (if is_mask(term) { masks.get(&term).copied().unwrap_or(Lane::I8) } else { lane }, count)
            })
        };
        let (mut from, to) = (shape(args[0])?, shape(term)?);
        if op == VectorOp::Select {
            let (mask_registers, data_registers) =
                (target.vector_registers(from), target.vector_registers(to));
            total +=
                if masks.contains_key(&args[0]) { 2 * mask_registers.abs_diff(data_registers) } else { 0 };
            from = to;
        } else if is_mask(args[0]) && matches!(op, VectorOp::Cast(_)) && from.0.bits() > to.0.bits() {
            total += target.vector_registers(from);
            from = to;
        }
        let is_by_splat = args
            .get(1)
            .is_some_and(|arg| matches!(recipe.as_op(*arg), Some((Op::Vector(VectorOp::Splat), _))));
        let (operands, is_widening) = (args.len(), is_widening(recipe, args));
        total +=
            target.vector_cost(VectorInst { op, flags, from, to, operands, is_by_splat, is_widening })?;
    }
    Some(total)
}

/// Whether two operands are words that are extended alike. A constant may stand for an unsigned one.
fn is_widening(recipe: &Recipe, args: &[Term]) -> bool {
    let extension = |arg: Term| match recipe.as_op(arg)? {
        (Op::Vector(VectorOp::Cast(kind @ (CastOp::ZExt | CastOp::SExt))), &[source]) => {
            (recipe.ty(source).lanes()?.0 == Lane::I32).then_some(kind)
        }
        (Op::Vector(VectorOp::Splat), &[scalar]) => {
            (recipe.as_int(scalar)?.unsigned() >> 32 == 0).then_some(CastOp::ZExt)
        }
        _ => None,
    };
    matches!(*args, [a, b] if extension(a).is_some() && extension(a) == extension(b))
}

fn integer_lane(lane: Lane) -> Lane {
    Lane::of(Type::Int(lane.bits() as u8)).unwrap_or(lane)
}
