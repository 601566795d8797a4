//! Inlining, bottom-up: which calls. `splice` does the copying, and `scopes` keeps what was known of aliasing.
//!
//! A call is inlined if the callee is no larger than a threshold, which is higher inside loops and for
//! constant arguments, or if it is the only use of an internal function.

mod scopes;
mod splice;

pub(crate) use scopes::PendingScopes;

use crate::driver::Context;
use crate::tools::cost;
use crate::{Level, Outcome};
use loopwright_cfg::reverse_postorder;
use loopwright_ir::{
    Block, Callable, Effects, Flags, Function, Globals, Inst, Linkage, Op, Symbol, Traits, Type,
};
use rustc_hash::FxHashMap;
use scopes::{Instance, Restrictions};
use std::cell::OnceCell;

/// Inlining stops once the caller has this many instructions more than it began with, or twice as many.
const MAX_GROWTH: usize = 6000;
/// The most bytes that all callees together may add to a frame. Any function may recur through a pointer or another
/// module, and then needs its frame once for each level, where a callee's was needed only at the last.
const MAX_FRAME_GROWTH: u64 = 1024;
/// The same for a function that is seen to recur.
const MAX_RECURSIVE_FRAME_GROWTH: u64 = 64;
/// The alignment that a frame has without padding.
const STACK_ALIGN: u64 = 16;
/// How many arguments of a call count as passed in registers, and the bytes of stack that each further one takes.
const REGISTER_ARGUMENTS: usize = 6;
const ARGUMENT_SIZE: u64 = 8;
/// The cost up to which the only call of an internal function is inlined.
const SINGLE_USE_THRESHOLD: usize = 400;

/// A loop with more instructions of its own, such as an interpreter's, spends little of its time in any one
/// call, and loop passes would gain nothing by seeing into them. Its calls count as outside loops.
const LARGE_LOOP: [usize; 2] = [80, 400];

/// How often a call that inlining has brought into a loop is itself considered.
const MAX_GENERATIONS: u32 = 3;

/// A call, the number of loops around it unless the nearest is large, and the number of inlinings that brought it here.
#[derive(Clone, Copy)]
struct Site {
    call: Inst,
    depth: usize,
    generation: u32,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
enum Reason {
    #[error("the call closes a cycle of calls")]
    Recursive,
    #[error("the call or the callee is marked as not to be inlined")]
    Forbidden,
    #[error("the linker may replace the callee")]
    Replaceable,
    #[error("the call does not match the callee's signature")]
    Mismatch,
    #[error("the callee needs another processor, mode or exception routine")]
    Incompatible,
    #[error("the callee has something that must not be copied")]
    NotDuplicable,
    #[error("the callee may unwind from an operation that cannot be given a handler")]
    OpaqueUnwinding,
    #[error("the callee may loop forever, which would be undefined in the caller")]
    MayNotProgress,
    #[error(
        "a load may take the callee's copy of an argument for unchanging, and all calls would share one copy"
    )]
    InvariantCopy,
    #[error("the callee's frame is too large for what the caller may still add to its own")]
    LargeFrame,
    #[error("the iterations of a parallel loop would share the callee's frame")]
    SharedFrame,
    #[error("the callee's accesses belong to a parallel loop of its own, and cannot join the caller's too")]
    NestedParallel,
    #[error("the callee's loops know more from its `noalias` parameters than alias scopes could tell them")]
    LosesNoalias,
    #[error("the callee costs more than the threshold of {0}")]
    TooLarge(usize),
    #[error("the caller's growth budget is used up")]
    Budget,
}

/// What inlining needs to know of a body.
struct Summary {
    /// The reachable blocks in reverse postorder.
    order: Vec<Block>,
    cost: usize,
    /// The bytes of its locals, and of the arguments that it passes on the stack.
    frame: u64,
    has_locals: bool,
    has_parallel_access: bool,
    effects: Effects,
    has_cycle: bool,
    is_recursive: bool,
    unwinds_opaquely: bool,
    /// The types of the exceptions that it passes on.
    resumed: Vec<Type>,
    restrictions: OnceCell<Restrictions>,
}

/// How large the caller may become.
#[derive(Clone, Copy)]
struct Room {
    /// In instructions.
    size: usize,
    /// The bytes that may still be added to its frame.
    frame: u64,
}

impl Summary {
    fn of(callee: &Function, globals: &Globals) -> Self {
        let order = reverse_postorder(callee);
        let mut seen = fixedbitset::FixedBitSet::with_capacity(callee.block_bound());
        let (mut cost, mut frame, mut effects) = (0, 0u64, Effects::empty());
        let (mut has_cycle, mut is_recursive, mut unwinds_opaquely) = (false, false, false);
        let (mut outgoing, mut has_parallel_access) = (0, false);
        let mut resumed = Vec::new();
        for &block in &order {
            seen.insert(block.as_u32() as usize);
            has_cycle |= callee
                .outgoing(block)
                .iter()
                .any(|&edge| seen.contains(callee.target(edge).as_u32() as usize));
            effects.set(
                Effects::NO_DUPLICATE,
                effects.contains(Effects::NO_DUPLICATE) || callee.is_address_taken(block),
            );
            for inst in callee.insts(block) {
                let op = callee.op(inst);
                cost += cost::of_inst(callee, inst);
                effects |= callee.effects(inst);
                is_recursive |= callee.callee(inst) == Some(callee.symbol());
                unwinds_opaquely |=
                    callee.effects(inst).contains(Effects::MAY_UNWIND) && !op.is_call() && op != Op::Resume;
                has_parallel_access |= callee.notes(inst).parallel.is_some();
                if op == Op::Resume {
                    resumed.push(callee.ty(callee.args(inst)[0]));
                } else if op.is_call() {
                    outgoing = outgoing.max(stack_arguments(callee, globals, inst));
                } else if let Op::Alloca(access) = op {
                    // One of variable size is freed where the callee returns.
                    let count = callee.args(inst).first().and_then(|&count| callee.as_int(count));
                    let count = count.map_or(1, |count| u64::try_from(count.unsigned()).unwrap_or(u64::MAX));
                    frame = frame
                        .saturating_add(padded(count.saturating_mul(access.size().into()), access.align()));
                }
            }
        }
        resumed.dedup();
        Self {
            order,
            cost,
            frame: frame.saturating_add(outgoing),
            has_locals: frame > 0,
            has_parallel_access,
            effects,
            has_cycle,
            is_recursive,
            unwinds_opaquely,
            resumed,
            restrictions: OnceCell::new(),
        }
    }
}

/// The most bytes of a frame that an object takes, with the padding that its alignment may need.
fn padded(size: u64, align: u64) -> u64 {
    size.max(align).saturating_add(align.saturating_sub(STACK_ALIGN))
}

/// The bytes that `call` needs in its function's frame for its arguments.
fn stack_arguments(func: &Function, globals: &Globals, call: Inst) -> u64 {
    let declared = func.callee(call).and_then(|symbol| globals[symbol].callable());
    let params = declared.into_iter().flat_map(|declared| &declared.params);
    let spilled = func.args(call)[1..].len().saturating_sub(REGISTER_ARGUMENTS) as u64 * ARGUMENT_SIZE;
    params.filter_map(|param| Some(padded(param.byval?, param.align))).fold(spilled, u64::saturating_add)
}

pub(super) fn run(cx: &mut Context<'_>) {
    let has_body =
        |cx: &Context<'_>, inst: Inst| cx.func.callee(inst).is_some_and(|symbol| cx.is_defined(symbol));
    if !cx.func.blocks().any(|block| cx.func.insts(block).any(|inst| has_body(cx, inst))) {
        return;
    }
    let graphs = cx.graphs();
    let mut sites: Vec<Site> = Vec::new();
    let mut own_sizes = vec![0; graphs.loops.len()];
    for (block, lp) in cx.func.blocks().filter_map(|block| Some((block, graphs.loops.innermost(block)?))) {
        own_sizes[lp.index()] += cx.func.insts(block).count();
    }
    let large = LARGE_LOOP[usize::from(cx.level >= Level::O3)];
    for &block in graphs.dom.reverse_postorder() {
        let around = graphs.loops.innermost(block).filter(|lp| own_sizes[lp.index()] <= large);
        let depth = around.map_or(0, |lp| graphs.loops.depth(lp));
        sites.extend(cx.func.insts(block).filter(|&inst| has_body(cx, inst)).map(|call| Site {
            call,
            depth,
            generation: 0,
        }));
    }
    // The deepest calls get the budget first. Within a block the last goes first, so that splitting it is cheap.
    sites.sort_by_key(|site| site.depth);
    let mut room = Room {
        size: cx.func.size() + cx.func.size().max(MAX_GROWTH),
        frame: if cx.may_recur() { MAX_RECURSIVE_FRAME_GROWTH } else { MAX_FRAME_GROWTH },
    };
    let mut summaries = FxHashMap::default();
    while let Some(site @ Site { call, depth, generation }) = sites.pop() {
        let Some(symbol) = cx.func.callee(call) else { continue };
        let name = &cx.globals[symbol].name;
        match judge(cx, site, symbol, room, &mut summaries) {
            Ok((callee, declared)) => {
                cx.remark_on(call, Outcome::Applied, format_args!("inlined {name}"));
                cx.personality = cx.personality.or(declared.personality);
                room.frame = room.frame.saturating_sub(summaries[&symbol].frame);
                let calls = apply(cx, call, callee, declared, &summaries[&symbol]);
                // The callee judged its own calls without knowing that they would be in a loop.
                if depth > 0 && generation < MAX_GENERATIONS {
                    let calls = calls.into_iter().filter(|&call| has_body(cx, call));
                    sites.extend(calls.map(|call| Site { call, depth, generation: generation + 1 }));
                }
            }
            Err(reason) if depth > 0 => cx.remark_on(call, Outcome::Missed, format_args!("{name}: {reason}")),
            Err(_) => {}
        }
    }
}

/// Inlines one call, and returns the calls that the copy makes, in order.
fn apply(
    cx: &mut Context<'_>,
    call: Inst,
    callee: &Function,
    declared: &Callable,
    summary: &Summary,
) -> Vec<Inst> {
    let (func, globals) = (&mut *cx.func, cx.globals);
    let (block, parallel) = (func.block_of(call), func.notes(call).parallel);
    let of_call = cx.pending_scopes.take(func, globals, call);
    let copies = splice::inline(func, call, callee, declared, &summary.order);
    let restrictions = summary.restrictions.get_or_init(|| Restrictions::of(callee, globals, &summary.order));
    let instance = Instance { callee, restrictions, block, of_call, copies: &copies };
    let declarations = cx.pending_scopes.renew(func, globals, &instance);
    let copies: Vec<Inst> =
        copies.into_iter().map(|(_, copy)| copy).filter(|&copy| func.has_inst(copy)).collect();
    // What the call did met no other iteration, and neither does any part of that.
    for &inst in copies.iter().chain(&declarations).filter(|_| parallel.is_some()) {
        if !func.effects(inst).is_pure() {
            func.notes_mut(inst).parallel = parallel;
        }
    }
    copies.into_iter().filter(|&copy| func.op(copy).is_call()).collect()
}

fn judge<'a>(
    cx: &Context<'a>,
    Site { call, depth, generation }: Site,
    symbol: Symbol,
    room: Room,
    summaries: &mut FxHashMap<Symbol, Summary>,
) -> Result<(&'a Function, &'a Callable), Reason> {
    let func = &*cx.func;
    let (callee, is_only_use) = cx.callee(symbol).ok_or(Reason::Recursive)?;
    // A call that inlining brought here is still in the body that it came from.
    let is_only_use = is_only_use && generation == 0;
    let declared = cx.globals[symbol].callable().ok_or(Reason::Mismatch)?;
    check_interface(cx, call, callee, declared)?;
    let is_required =
        func.flags(call).contains(Flags::ALWAYS_INLINE) || declared.traits.contains(Traits::ALWAYS_INLINE);
    let threshold = (!is_required && !cx.options.force)
        .then(|| threshold(cx, call, callee, declared, depth, is_only_use));
    // Few instructions are free, so a callee far above the threshold is not worth a walk.
    if let Some(threshold) = threshold.filter(|&threshold| callee.size() > 4 * threshold + 16) {
        return Err(Reason::TooLarge(threshold));
    }
    if func.size() + callee.size() > if is_required { 8 * room.size } else { room.size } {
        return Err(Reason::Budget);
    }
    let summary = summaries.entry(symbol).or_insert_with(|| Summary::of(callee, cx.globals));
    let gains_promise = (cx.globals.traits(func) - declared.traits).contains(Traits::MUST_PROGRESS);
    let has_frame = summary.has_locals || declared.copies_an_argument();
    let caught = func.results(call).last().filter(|_| func.op(call).is_terminator());
    match threshold {
        _ if caught.is_some_and(|exception| summary.resumed.iter().any(|&ty| ty != func.ty(exception))) => {
            Err(Reason::Mismatch)
        }
        _ if summary.is_recursive => Err(Reason::Recursive),
        _ if summary.effects.intersects(Effects::NO_DUPLICATE | Effects::RETURNS_TWICE) => {
            Err(Reason::NotDuplicable)
        }
        _ if summary.unwinds_opaquely && func.op(call).is_terminator() => Err(Reason::OpaqueUnwinding),
        _ if summary.has_cycle && gains_promise => Err(Reason::MayNotProgress),
        _ if declared.copies_an_argument() && cx.has_invariant_load() => Err(Reason::InvariantCopy),
        _ if has_frame && func.notes(call).parallel.is_some() => Err(Reason::SharedFrame),
        _ if summary.has_parallel_access && func.notes(call).parallel.is_some() => {
            Err(Reason::NestedParallel)
        }
        _ if summary.frame > room.frame && !is_required => Err(Reason::LargeFrame),
        Some(threshold) if summary.cost > threshold => Err(Reason::TooLarge(threshold)),
        Some(_) if summary.has_cycle && declared.params.iter().filter(|param| param.noalias).count() > 1 => {
            Err(Reason::LosesNoalias)
        }
        _ => Ok((callee, declared)),
    }
}

fn check_interface(
    cx: &Context<'_>,
    call: Inst,
    callee: &Function,
    declared: &Callable,
) -> Result<(), Reason> {
    let func = &*cx.func;
    let caller = cx.globals[func.symbol()].callable().ok_or(Reason::Mismatch)?;
    let results =
        func.results(call).take(func.results(call).len() - usize::from(func.op(call).is_terminator()));
    let params = callee.params(callee.entry()).iter().map(|&param| callee.ty(param));
    if func.flags(call).intersects(Flags::NO_INLINE | Flags::MUST_TAIL)
        || func.effects(call).contains(Effects::SAFEPOINT)
        || declared.traits.intersects(Traits::NO_INLINE | Traits::NO_OPTIMIZE)
    {
        Err(Reason::Forbidden)
    } else if cx.globals[callee.symbol()].linkage == Linkage::Replaceable {
        Err(Reason::Replaceable)
    } else if !func.args(call)[1..].iter().map(|&arg| func.ty(arg)).eq(params)
        || !results.map(|result| func.ty(result)).eq(callee.returns().iter().copied())
        || declared.params.iter().any(|param| param.byval.is_some_and(|size| size > u32::MAX.into()))
    {
        Err(Reason::Mismatch)
    } else if declared.target != caller.target
        || (declared.traits - caller.traits)
            .intersects(Traits::NULL_IS_VALID | Traits::NO_BUILTINS | Traits::NO_PREDICATE | Traits::WATCHED)
        || cx.personality.zip(declared.personality).is_some_and(|(ours, theirs)| ours != theirs)
    {
        Err(Reason::Incompatible)
    } else {
        Ok(())
    }
}

/// The greatest cost of a callee that is worth inlining here.
fn threshold(
    cx: &Context<'_>,
    call: Inst,
    callee: &Function,
    declared: &Callable,
    depth: usize,
    is_only_use: bool,
) -> usize {
    let func = &*cx.func;
    let block = func.block_of(call);
    let call_cost = cost::of_inst(func, call) + 1;
    let ends_program =
        func.terminator(block).is_some_and(|inst| matches!(func.op(inst), Op::Unreachable | Op::Resume));
    let is_rare = func.flags(call).contains(Flags::COLD)
        || func.is_cold(block)
        || ends_program
        || declared.traits.contains(Traits::COLD);
    if is_rare {
        return call_cost;
    }
    if is_only_use && (depth > 0 || cx.level == Level::O3) {
        return SINGLE_USE_THRESHOLD;
    }
    if cx.globals.traits(func).intersects(Traits::OPTIMIZE_SIZE | Traits::COLD) {
        return call_cost;
    }
    let base = cx
        .args
        .number("threshold")
        .map_or(if cx.level == Level::O3 { 30 } else { 8 }, |given| given as usize);
    let factor = 1 + 3 * depth.min(2) + usize::from(declared.traits.contains(Traits::INLINE_HINT));
    // What uses a constant or the address of a local is likely to fold.
    let helps = |arg| func.is_constant(arg) || matches!(func.def_op(arg), Some((Op::Alloca(_), _)));
    let bound =
        func.args(call)[1..].iter().zip(callee.params(callee.entry())).filter(|&(&arg, _)| helps(arg));
    call_cost + base * factor + bound.map(|(_, &param)| 2 * callee.uses(param).take(8).count()).sum::<usize>()
}
