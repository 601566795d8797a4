//! A first look at the CLIF, which says what nests are worth the passes. It decides no question of legality.

use super::outline::is_failure;
use super::{Flow, is_inside};
use crate::Options;
use cranelift_codegen::ir::{Block, BlockCall, Function, Inst, InstructionData, Opcode, Value, ValueDef};
use cranelift_entity::EntityRef;
use loopwright_loops::Loop;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The most instructions of one nest, and the most nests of one function.
const MAX_SIZE: usize = 2000;
const MAX_NESTS: usize = 32;
/// The most branches and exits of a loop that only steers those inside it.
const MAX_BRANCHES: usize = 8;
const MAX_EXITS: usize = 2;
/// The most block parameters that one value is followed through.
const MAX_COPIES: usize = 24;

/// How a value changes in a loop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Course {
    Fixed,
    /// It is a sum of counters and fixed values, or compares such sums.
    Counting,
    Unknown,
    /// It comes from the last iteration, by operations that could be regrouped at most.
    Carried,
    /// It comes from the last iteration by other operations.
    Chained,
}

/// What a loop means for the nest around it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Prospect {
    Obstacle,
    /// It can come along, but is not worth the passes by itself.
    Harmless,
    /// Each iteration waits for the last, so it gains only if the nest is reordered.
    Serial,
    Gain,
}

/// The nests to optimize, within the budget, each after those that dominate it.
pub(super) fn nests(func: &Function, flow: &Flow, options: &Options) -> Vec<Loop> {
    let loops = &flow.loops;
    let insts = |lp: Loop| flow.blocks(lp).flat_map(|block| func.layout.block_insts(block));
    let mut budget = options.budget.unwrap_or(usize::MAX);
    // Inner loops come first here. A loop is taken whole if all the loops in it could be, and one of them may gain.
    let (mut sizes, mut prospects) = (vec![0; loops.len()], vec![Prospect::Obstacle; loops.len()]);
    for lp in loops.loops().rev() {
        let inner = || loops.children(lp).map(|inner| prospects[inner.index()]);
        if inner().any(|prospect| prospect == Prospect::Obstacle) {
            continue;
        }
        sizes[lp.index()] = insts(lp).take(MAX_SIZE + 1).count();
        if sizes[lp.index()] <= MAX_SIZE.min(budget)
            && !func.layout.is_cold(flow.header(lp))
            && !loops.has_irreducible_cycle(lp)
            && insts(lp).all(|inst| can_outline(func, flow, inst))
        {
            let own = if options.memories.is_empty() { Prospect::Gain } else { prospect(func, flow, lp) };
            let best = inner().max().map(|best| if best == Prospect::Serial { Prospect::Gain } else { best });
            prospects[lp.index()] = own.min(best.unwrap_or(own));
        }
    }
    let is_taken = |lp: Loop| prospects[lp.index()] == Prospect::Gain;
    let mut nests: Vec<Loop> =
        loops.loops().filter(|&lp| is_taken(lp) && !loops.parent(lp).is_some_and(is_taken)).collect();
    // The short loops of a decoder or an interpreter would lose more by their tests than they could gain.
    let mut is_irregular = FxHashMap::default();
    nests.retain(|&lp| {
        let outer = loops.parent(lp).filter(|_| !options.memories.is_empty());
        !outer.is_some_and(|outer| {
            *is_irregular.entry(outer).or_insert_with(|| decides_much(func, flow, outer))
        })
    });
    if !nests.is_empty() && !can_cut(func, options) {
        return Vec::new();
    }
    nests.sort_by_key(|&lp| (Reverse(loops.depth(lp) + loops.height(lp)), sizes[lp.index()]));
    nests.retain(|lp| budget.checked_sub(sizes[lp.index()]).map(|left| budget = left).is_some());
    nests.truncate(MAX_NESTS);
    nests.sort_by_key(|&lp| flow.dom.rpo_index(loops.header(lp)));
    nests
}

/// Whether `lp` has many branches of its own, and many exits or no count.
fn decides_much(func: &Function, flow: &Flow, lp: Loop) -> bool {
    let is_own = |block: &Block| flow.loops.innermost(block.index()) == Some(lp);
    let forks = flow.blocks(lp).filter(is_own).filter(|&block| func.block_successors(block).nth(1).is_some());
    let targets = flow.blocks(lp).flat_map(|block| func.block_successors(block));
    let exits = targets.filter(|&target| !flow.contains(lp, target) && !is_failure(func, target));
    forks.count() > MAX_BRANCHES
        && (exits.count() > MAX_EXITS || prospect(func, flow, lp) == Prospect::Obstacle)
}

/// Whether the rest of the function bears it that a nest is replaced.
fn can_cut(func: &Function, options: &Options) -> bool {
    // What the passes fold in a nest must not reach the condition of a Spectre guard elsewhere. Where a linear memory
    // is described, the manual asks that each guard compares what its own address is computed from.
    let is_guard = |inst: Inst| func.dfg.insts[inst].opcode() == Opcode::SelectSpectreGuard;
    let mut insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    func.dfg.values_labels.is_none() && (!options.memories.is_empty() || !insts.any(is_guard))
}

/// Whether a copy of `inst` in another function is the same, and is worth making.
fn can_outline(func: &Function, flow: &Flow, inst: Inst) -> bool {
    let data = &func.dfg.insts[inst];
    // Wasmtime marks only the first block of an interrupt's slow path.
    let is_rare = |block: Block| {
        func.layout.is_cold(block)
            || flow.predecessors(block).iter().all(|&source| func.layout.is_cold(source))
    };
    let is_rare_call = || {
        func.dfg.user_stack_map_entries(inst).is_none() && func.layout.inst_block(inst).is_some_and(is_rare)
    };
    data.exception_table().is_none()
        && data.opcode() != Opcode::GetExceptionHandlerAddress
        && !func.debug_tags.has(inst)
        && (!data.opcode().is_call() || is_rare_call())
}

/// A loop must be counted. An innermost one must also walk through memory in step with its counter, and not search.
fn prospect(func: &Function, flow: &Flow, lp: Loop) -> Prospect {
    use Opcode::*;
    let dfg = &func.dfg;
    let mut courses = counters(func, flow, lp);
    let (mut counted_exits, mut other_exits, mut checks) = (0, 0, 0);
    let (mut walks, mut jumps_about, mut updates_cell) = (false, false, false);
    let mut is_remainder = header_args(func, flow, lp, false).any(|(param, first)| {
        courses.get(&param) == Some(&Course::Counting) && is_remainder_count(func, first)
    });
    for (block, inst) in
        flow.blocks(lp).flat_map(|block| func.layout.block_insts(block).map(move |inst| (block, inst)))
    {
        let course_of = |value: Value| {
            let value = origin(func, flow, lp, value);
            let unlisted = || if is_inside(func, flow, lp, value) { Course::Unknown } else { Course::Fixed };
            courses.get(&value).copied().unwrap_or_else(unlisted)
        };
        let (data, args) = (&dfg.insts[inst], dfg.inst_args(inst));
        let operands = args.iter().map(|&arg| course_of(arg)).max().unwrap_or(Course::Fixed);
        if let InstructionData::Load { arg: address, .. } | InstructionData::Store { args: [_, address], .. } =
            *data
            && data.memflags_trap_code(dfg).is_some()
        {
            walks |= course_of(address) == Course::Counting;
            jumps_about |= course_of(address) >= Course::Unknown;
            updates_cell |= data.opcode().can_store() && course_of(address) == Course::Fixed;
        }
        if data.opcode().is_branch() {
            match func.block_successors(block).find(|&target| !flow.contains(lp, target)) {
                Some(target) if is_failure(func, target) => checks += 1,
                Some(_) if data.opcode() == Brif && operands == Course::Counting => counted_exits += 1,
                Some(_) => other_exits += 1,
                None => {}
            }
        }
        is_remainder |= data.opcode() == Icmp
            && operands == Course::Counting
            && args.iter().any(|&arg| is_remainder_count(func, arg));
        let course = match data.opcode() {
            Imul | Ishl if operands >= Course::Carried => Course::Chained,
            Iadd | Isub | Imul | Ishl | Bor | Bxor | Uextend | Sextend | Ireduce | Icmp => operands,
            SelectSpectreGuard | UaddOverflowTrap => operands,
            Select | Band if operands >= Course::Carried => operands,
            _ if operands >= Course::Carried => Course::Chained,
            _ if operands == Course::Fixed && !data.opcode().is_call() => Course::Fixed,
            _ => Course::Unknown,
        };
        courses.extend(dfg.inst_results(inst).iter().map(|&result| (result, course)));
    }
    let is_chained =
        |(_, next): (Value, Value)| courses.get(&origin(func, flow, lp, next)) == Some(&Course::Chained);
    let is_serial = checks == 0 && !updates_cell && header_args(func, flow, lp, true).any(is_chained);
    let searches = counted_exits + other_exits > 1 && checks == 0;
    match flow.loops.height(lp) {
        _ if counted_exits == 0 => Prospect::Obstacle,
        0 if jumps_about || searches => Prospect::Obstacle,
        0 if is_remainder || !walks => Prospect::Harmless,
        0 if is_serial => Prospect::Serial,
        _ => Prospect::Gain,
    }
}

/// Whether `value` is like the `n & 3` of what an unrolled loop leaves over.
fn is_remainder_count(func: &Function, value: Value) -> bool {
    let data = |value: Value| {
        func.dfg.value_def(func.dfg.resolve_aliases(value)).inst().map(|inst| func.dfg.insts[inst])
    };
    let Some(InstructionData::Binary { opcode: Opcode::Band, args: [_, mask] }) = data(value) else {
        return false;
    };
    matches!(data(mask), Some(InstructionData::UnaryImm { imm, .. }) if (0..8).contains(&imm.bits()))
}

/// The edges into `block`, each with its source.
fn edges_into<'f>(
    func: &'f Function,
    flow: &Flow,
    block: Block,
) -> impl Iterator<Item = (Block, &'f BlockCall)> {
    let dfg = &func.dfg;
    flow.predecessors(block).into_iter().flat_map(move |source| {
        let branch = func.layout.last_inst(source).map(|inst| &dfg.insts[inst]);
        let calls = branch
            .into_iter()
            .flat_map(|data| data.branch_destination(&dfg.jump_tables, &dfg.exception_tables));
        calls.filter(move |call| call.block(&dfg.value_lists) == block).map(move |call| (source, call))
    })
}

/// The parameters of the header, each with what the back edges give it, or else the edges from outside.
fn header_args(func: &Function, flow: &Flow, lp: Loop, back: bool) -> impl Iterator<Item = (Value, Value)> {
    let (dfg, header) = (&func.dfg, flow.header(lp));
    let edges = edges_into(func, flow, header).filter(move |&(source, _)| flow.contains(lp, source) == back);
    let pairs =
        edges.flat_map(move |(_, call)| dfg.block_params(header).iter().zip(call.args(&dfg.value_lists)));
    pairs.filter_map(|(&param, arg)| Some((param, arg.as_value()?)))
}

/// What `value` is a copy of. Cranelift's front end leaves parameters that only hand a variable round inner loops and
/// branches.
fn origin(func: &Function, flow: &Flow, lp: Loop, value: Value) -> Value {
    let (dfg, value) = (&func.dfg, func.dfg.resolve_aliases(value));
    let inner_param = |value: Value| match dfg.value_def(value) {
        ValueDef::Param(block, index) if block != flow.header(lp) && flow.contains(lp, block) => {
            Some((block, index))
        }
        _ => None,
    };
    let (mut params, mut done, mut found) = (Vec::from_iter(inner_param(value)), 0, None);
    while let Some(&(block, index)) = params.get(done) {
        done += 1;
        for (_, call) in edges_into(func, flow, block) {
            let Some(arg) = call.args(&dfg.value_lists).nth(index).and_then(|arg| arg.as_value()) else {
                return value;
            };
            let arg = dfg.resolve_aliases(arg);
            match inner_param(arg) {
                Some(param) if params.contains(&param) => {}
                Some(param) if params.len() < MAX_COPIES => params.push(param),
                None if *found.get_or_insert(arg) == arg => {}
                _ => return value,
            }
        }
    }
    found.unwrap_or(value)
}

/// How the parameters of the header change.
fn counters(func: &Function, flow: &Flow, lp: Loop) -> FxHashMap<Value, Course> {
    let mut courses = FxHashMap::default();
    for (param, next) in header_args(func, flow, lp, true) {
        let course = courses.entry(param).or_insert(Course::Fixed);
        *course = course_toward(func, flow, lp, param, next).max(*course);
    }
    courses
}

/// How `param` changes if it becomes `next`.
fn course_toward(func: &Function, flow: &Flow, lp: Loop, param: Value, mut next: Value) -> Course {
    const MAX_STEPS: usize = 8;
    let dfg = &func.dfg;
    let is_fixed = |value: Value| {
        let inst = dfg.value_def(value).inst();
        !is_inside(func, flow, lp, value)
            || inst.is_some_and(|inst| dfg.insts[inst].opcode() == Opcode::Iconst)
    };
    for step in 0..MAX_STEPS {
        next = origin(func, flow, lp, next);
        match dfg.value_def(next).inst().map(|inst| dfg.insts[inst]) {
            _ if next == param => return if step == 0 { Course::Fixed } else { Course::Counting },
            Some(InstructionData::Binary { opcode: Opcode::Iadd | Opcode::Isub, args }) => {
                match args.map(|arg| origin(func, flow, lp, arg)) {
                    [rest, added] | [added, rest] if is_fixed(added) => next = rest,
                    _ => break,
                }
            }
            _ => break,
        }
    }
    Course::Carried
}
