//! Loops that only fill or copy memory become calls of the library, which moves many bytes at a time.
//!
//! ```text
//!   for i in 0..n {                  memset a, 0, 4 * n
//!       a[i] = 0             =>      memcopy b, c, 8 * n
//!       b[i] = c[i]
//!   }
//! ```
//! Legal because every iteration makes every access, the accesses leave no gaps, and no two of them meet, but
//! for a copy that reads ahead of what it writes.

use super::counters::exit_branch;
use crate::driver::{self, Assessment, Context, Impact, LoopView, Refusal, Visit};
use crate::tools::blame;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::clone::keep_scope_declarations;
use crate::tools::expand::Expander;
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{
    BinOp, Block, Constant, Edge, Effects, Flags, Function, Inst, Int, Notes, Op, Traits, Type, Value,
};
use loopwright_loops::Loop;
use loopwright_memory::{Alias, Location};
use loopwright_scev::{Expr, Sign};

const MAX_STORES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the function may not call the library")]
    NoLibrary,
    #[error("the loop does more than fill or copy memory")]
    OtherWork,
    #[error("an access does not move by its own size")]
    Gaps(Inst),
    #[error("the accesses may overlap")]
    Overlap(Inst, Inst),
    #[error("the number of trips cannot be computed ahead of the loop")]
    NoCount,
    #[error("the loop makes too few trips")]
    FewTrips,
    #[error("a value of the loop is used after it")]
    ValueEscapes,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::OtherWork => blame::beyond_plain_accesses(view, lp),
            Self::Gaps(access) => vec![access],
            Self::Overlap(store, other) => vec![store, other],
            Self::NoCount => blame::uncounted_exits(view, lp),
            Self::ValueEscapes => blame::escaping(view, lp),
            _ => Vec::new(),
        }
    }

    fn assess(&self, _: &LoopView<'_>, _: Loop) -> Assessment {
        if let Self::Overlap(..) = self { Assessment::DECLINED } else { Assessment::INAPPLICABLE }
    }
}

pub struct Plan {
    entry: Edge,
    exit: Block,
    exit_args: Vec<Term>,
    recipe: Recipe,
    calls: Vec<(Op, [Term; 3], Notes)>,
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        let name = |&(op, ..): &(Op, _, _)| match op {
            Op::MemSet => "memset",
            Op::MemCopy => "memcpy",
            _ => "memmove",
        };
        format!("replaced the loop by {}", self.calls.iter().map(name).collect::<Vec<_>>().join(" and "))
    }

    fn impact(&self) -> Impact {
        Impact::Removal
    }
}

/// A store, and where its bytes come from.
#[derive(Clone, Copy)]
struct Transfer {
    store: Inst,
    origin: Origin,
}

#[derive(Clone, Copy)]
enum Origin {
    Byte(Value),
    RepeatedByte(u8),
    Load(Inst),
}

/// The addresses of an access that moves by its own size.
#[derive(Clone, Copy)]
struct Stream {
    start: Expr,
    step: i128,
}

pub fn run(cx: &mut Context<'_>) {
    if cx.globals.traits(cx.func).contains(Traits::NO_BUILTINS)
        || matches!(cx.func.name(), "memset" | "memcpy" | "memmove")
    {
        cx.refuse_all(Reason::NoLibrary);
    } else {
        cx.each_loop(Visit::InnerFirst, plan, apply);
    }
}

fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let LoopView { func, scev, .. } = *view;
    if view.loops.blocks(lp).len() > 1 {
        return Err(Reason::OtherWork);
    }
    let body = LoopBody::new(view, lp)?;
    let transfers = transfers(func, &body).ok_or(Reason::OtherWork)?;
    let &[exit] = &body.exits[..] else { return Err(Reason::NoCount) };
    let count = exit_branch(func, exit).and_then(|_| scev.count(lp).ok()).ok_or(Reason::NoCount)?;
    if !view.force && scev.max_count(lp).is_some_and(|most| most < view.target.library_call_trips()) {
        return Err(Reason::FewTrips);
    }
    if scev.width(count) > func.pointer_bits() {
        return Err(Reason::NoCount);
    }
    let count = scev.resize(count, Sign::Unsigned, func.pointer_bits());

    let mut recipe = Recipe::default();
    let call = |&transfer: &Transfer| {
        let (op, args) = call_for(view, lp, &body, &mut recipe, count, transfer, &transfers)?;
        let source = if let Origin::Load(load) = transfer.origin { load } else { transfer.store };
        Ok((op, args, func.notes(transfer.store).merged(func.notes(source)).part()))
    };
    let calls = transfers.iter().map(call).collect::<Result<_, Reason>>()?;
    let exit_arg = |&value: &Value| {
        if body.is_invariant(func, value) {
            return Some(recipe.value(func, value));
        }
        let expr = scev.expr(value)?;
        let mut expander = Expander::new(view, &mut recipe, body.entry);
        expander.freeze_steps(expr);
        expander.expr_as(scev.value_at_exit(expr, lp, exit)?, func.ty(value))
    };
    let exit_args =
        func.edge_args(exit).iter().map(exit_arg).collect::<Option<_>>().ok_or(Reason::ValueEscapes)?;
    Ok(Plan { entry: body.entry, exit: func.target(exit), exit_args, recipe, calls })
}

/// The stores of a loop whose only effects are plain stores, and loads for them alone.
fn transfers(func: &Function, body: &LoopBody) -> Option<Vec<Transfer>> {
    let is_plain = |inst| {
        !func.flags(inst).intersects(Flags::VOLATILE | Flags::TRAPS) && func.notes(inst).kept.is_none()
    };
    let (mut transfers, mut unused_loads) = (Vec::new(), 0);
    for inst in body.insts(func) {
        match (func.op(inst), func.args(inst)) {
            (Op::Load(_), _) if is_plain(inst) && func.single_use(func.result(inst)).is_some() => {
                unused_loads += 1
            }
            (Op::Store(access), &[_, value])
                if is_plain(inst)
                    && func.ty(value).bits(func.pointer_bits()) == access.size().checked_mul(8) =>
            {
                let origin = origin(func, body, value, access.size())?;
                unused_loads -= i32::from(matches!(origin, Origin::Load(_)));
                transfers.push(Transfer { store: inst, origin });
            }
            _ if (Effects::MAY_BE_UNDEFINED | Effects::MARKER).contains(func.effects(inst)) => {}
            _ => return None,
        }
    }
    (unused_loads == 0 && (1..=MAX_STORES).contains(&transfers.len())).then_some(transfers)
}

fn origin(func: &Function, body: &LoopBody, value: Value, size: u32) -> Option<Origin> {
    if let Some(Constant::Bits(bits)) = func.as_constant(value) {
        let bytes = bits.to_le_bytes();
        let is_repeated = bytes.iter().take(size as usize).all(|&byte| byte == bytes[0]);
        is_repeated.then_some(Origin::RepeatedByte(bytes[0]))
    } else if body.is_invariant(func, value) {
        (func.ty(value) == Type::I8).then_some(Origin::Byte(value))
    } else {
        func.def_inst(value).filter(|&inst| matches!(func.op(inst), Op::Load(_))).map(Origin::Load)
    }
}

/// The operation and the operands that do the work of `transfer` in all `count + 1` iterations.
fn call_for(
    view: &LoopView<'_>,
    lp: Loop,
    body: &LoopBody,
    recipe: &mut Recipe,
    count: Expr,
    transfer: Transfer,
    all: &[Transfer],
) -> Result<(Op, [Term; 3]), Reason> {
    let LoopView { func, scev, .. } = *view;
    let aliases = view.aliases.across(view.loops, lp);
    let is_apart = |other: Inst| {
        let pair = Location::of(func, transfer.store).zip(Location::of(func, other));
        pair.is_some_and(|(written, other)| aliases.alias(written.untyped(), other) == Alias::No)
    };
    let load_of =
        |transfer: &Transfer| if let Origin::Load(load) = transfer.origin { Some(load) } else { None };
    let others = all.iter().filter(|other| other.store != transfer.store);
    let mut accesses = others.flat_map(|other| [Some(other.store), load_of(other)]).flatten();
    if let Some(other) = accesses.find(|&access| !is_apart(access)) {
        return Err(Reason::Overlap(transfer.store, other));
    }
    let written = stream(view, lp, transfer.store).ok_or(Reason::Gaps(transfer.store))?;
    let lowest = |recipe: &mut Recipe, Stream { start, step }| {
        let back = scev.mul(count, scev.constant_like(count, step.min(0)));
        Expander::new(view, recipe, body.entry)
            .expr_as(scev.add(start, back), Type::Ptr)
            .ok_or(Reason::Gaps(transfer.store))
    };
    let (op, source) = match transfer.origin {
        Origin::Byte(byte) => (Op::MemSet, recipe.value(func, byte)),
        Origin::RepeatedByte(byte) => (Op::MemSet, recipe.int(Int::new(8, byte.into()))),
        Origin::Load(load) => {
            let read =
                stream(view, lp, load).filter(|read| read.step == written.step).ok_or(Reason::Gaps(load))?;
            let lead = scev.as_constant(scev.sub(scev.address(read.start), scev.address(written.start)));
            let op = match lead {
                Some(lead) if lead.signed().signum() == written.step.signum() => Op::MemMove,
                _ if is_apart(load) => Op::MemCopy,
                _ => return Err(Reason::Overlap(transfer.store, load)),
            };
            (op, lowest(recipe, read)?)
        }
    };
    let trips = scev.add_constant(count, 1);
    let trips = Expander::new(view, recipe, body.entry).expr(trips).ok_or(Reason::NoCount)?;
    Ok((op, [lowest(recipe, written)?, source, recipe.binary_int(BinOp::Mul, trips, written.step.abs())]))
}

fn stream(view: &LoopView<'_>, lp: Loop, access: Inst) -> Option<Stream> {
    let location = Location::of(view.func, access)?;
    let affine = view.scev.affine(view.scev.expr(location.pointer)?, lp)?;
    let step = view.scev.as_constant(affine.step)?.signed();
    (step.unsigned_abs() == location.size?.into()).then_some(Stream { start: affine.start, step })
}

fn apply(func: &mut Function, Plan { entry, exit, exit_args, mut recipe, calls }: Plan) {
    let preheader = func.source(entry);
    keep_scope_declarations(func, &[func.target(entry)], preheader);
    for (op, args, notes) in calls {
        let mut at = func.at_end(preheader).located(notes);
        let args = args.map(|term| recipe.emit(&mut at, term));
        at.annotated(notes).inst(op, Flags::empty(), &args, &[]);
    }
    let args: Vec<Value> =
        exit_args.into_iter().map(|term| recipe.emit(&mut func.at_end(preheader), term)).collect();
    func.redirect(entry, exit, &args);
}
