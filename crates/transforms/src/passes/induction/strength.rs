//! Strength reduction, for a back end that has none.
//!
//! ```text
//!   head(i):                              head(q):
//!     load p + 8 * (i * n)        =>        load q
//!     load p + 8 * (i * n + 1)              load q + 8
//!     jump head(i + 1)                      jump head(q + 8 * n)
//! ```
//! Addresses that differ by constants form a *stream* and share one register; the constants become displacements.
//! A stream that is alone with its step gets a running pointer. Streams with one step share one index, so that
//! the loop pays for one addition: an existing counter that an addressing mode can scale, or a new one.
//! The new code has no flags, so it is right wherever the old addresses were, wrapped or not.

use super::counters::{Counter, add_counter, branch_of, counters, live_values, remove_dead};
use crate::driver::{self, Assessment, Impact, LoopView, Refusal};
use crate::report::counted;
use crate::tools::blame;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::expand::{Expander, adds_no_poison};
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{BinOp, Effects, Flags, Function, Inst, Int, Op, Use, Value};
use loopwright_loops::Loop;
use loopwright_scev::{Affine, Expr};
use rustc_hash::FxHashSet;

const MAX_STREAMS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("a collector may move objects in the loop")]
    Safepoint,
    #[error("no address or product would become cheaper within the register budget")]
    NothingToReduce,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::Safepoint => blame::with_effects(view, lp, Effects::SAFEPOINT),
            Self::NothingToReduce => Vec::new(),
        }
    }

    fn assess(&self, _: &LoopView<'_>, _: Loop) -> Assessment {
        Assessment::INAPPLICABLE
    }
}

/// Loads and stores, with their displacements.
type Accesses = Vec<(Inst, Int)>;

/// Accesses whose addresses differ by constants.
struct Stream {
    address: Affine,
    accesses: Accesses,
}

/// A value that goes up with each iteration.
#[derive(Clone, Copy)]
enum Running {
    /// A counter, shifted left.
    Existing(Value, u32),
    New {
        start: Term,
        step: Term,
    },
}

enum Reduction {
    /// Each list of accesses is at its displacements from the running value, plus its base if it has one.
    Addresses(Vec<(Option<Term>, Accesses)>),
    Product(Value),
}

pub struct Plan {
    body: LoopBody,
    recipe: Recipe,
    reductions: Vec<(Running, Reduction)>,
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        format!("addresses and products now follow {}", counted(self.reductions.len(), "running value"))
    }

    fn impact(&self) -> Impact {
        Impact::Routine
    }
}

struct Planner<'a> {
    view: &'a LoopView<'a>,
    lp: Loop,
    body: &'a LoopBody,
    counters: Vec<Counter>,
    registers: usize,
    recipe: Recipe,
    reductions: Vec<(Running, Reduction)>,
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let body = LoopBody::new(view, lp)?;
    if body.effects.contains(Effects::SAFEPOINT) {
        return Err(Reason::Safepoint);
    }
    if !view.force && view.func.is_cold(body.header()) {
        return Err(Obstacle::Cold.into());
    }
    // What an outer loop keeps running takes registers from the loops inside it.
    let usable = if view.loops.height(lp) == 0 || view.force { view.target.int_registers } else { 0 };
    let usual = (usable as usize).saturating_sub(view.target.reserved_registers());
    let registers = view.args.number("registers").map_or(usual, |registers| registers as usize);
    if registers == 0 {
        return Err(Reason::NothingToReduce);
    }
    let counters = counters(view, lp, &body);
    let mut planner = Planner {
        view,
        lp,
        body: &body,
        counters,
        registers,
        recipe: Recipe::default(),
        reductions: Vec::new(),
    };
    let mut streams = planner.streams();
    streams.sort_by_key(|stream| std::cmp::Reverse(stream.accesses.len()));
    while let Some(step) = streams.first().map(|stream| stream.address.step) {
        let family = streams.extract_if(.., |stream| stream.address.step == step).collect();
        planner.reduce_addresses(family, step);
    }
    planner.reduce_products();
    let Planner { recipe, reductions, .. } = planner;
    if reductions.is_empty() { Err(Reason::NothingToReduce) } else { Ok(Plan { body, recipe, reductions }) }
}

fn displacement(view: &LoopView<'_>, address: Affine, from: Affine) -> Option<Int> {
    let scev = view.scev;
    let is_alike =
        address.step == from.step && scev.pointer_base(address.start) == scev.pointer_base(from.start);
    is_alike
        .then(|| scev.as_constant(scev.sub(address.start, from.start)))?
        .filter(|gap| gap.signed().unsigned_abs() <= view.target.max_displacement())
}

impl Planner<'_> {
    fn expand(&mut self, expr: Expr) -> Option<Term> {
        Expander::new(self.view, &mut self.recipe, self.body.entry).expr(expr)
    }

    fn varying(&self, value: Value) -> Option<Affine> {
        let scev = self.view.scev;
        scev.affine(scev.expr(value)?, self.lp).filter(|affine| !scev.is_zero(affine.step))
    }

    fn streams(&self) -> Vec<Stream> {
        let LoopView { func, scev, .. } = *self.view;
        let mut streams: Vec<Stream> = Vec::new();
        for inst in self.body.insts(func).filter(|&inst| matches!(func.op(inst), Op::Load(_) | Op::Store(_)))
        {
            let Some(address) =
                self.varying(func.args(inst)[0]).filter(|address| scev.is_pointer(address.start))
            else {
                continue;
            };
            if let Some((gap, stream)) = streams
                .iter_mut()
                .find_map(|stream| Some((displacement(self.view, address, stream.address)?, stream)))
            {
                stream.accesses.push((inst, gap));
            } else if streams.len() < MAX_STREAMS {
                streams.push(Stream { address, accesses: vec![(inst, Int::new(func.pointer_bits(), 0))] });
            }
        }
        streams
    }

    fn usable_counters(&self) -> impl Iterator<Item = &Counter> {
        self.counters.iter().filter(|counter| self.view.scev.is_exact(counter.param, self.body.header()))
    }

    /// Plans the streams that have one step.
    fn reduce_addresses(&mut self, mut family: Vec<Stream>, step: Expr) -> Option<()> {
        let LoopView { func, scev, .. } = *self.view;
        family.retain(|stream| !self.follow_pointer(stream));
        family.truncate(self.registers.checked_sub(1)?);
        if let [only] = &mut family[..] {
            let running = Running::New { start: self.expand(only.address.start)?, step: self.expand(step)? };
            self.registers -= 1 + usize::from(scev.as_constant(step).is_none());
            self.reductions
                .push((running, Reduction::Addresses(vec![(None, std::mem::take(&mut only.accesses))])));
            return None;
        }
        family.first()?;
        let scaled = |counter: &Counter, shift: u32, part| {
            (func.ty(counter.param) == func.offset_type())
                .then(|| scev.mul(part, scev.constant_like(part, 1 << shift)))
        };
        let existing = self.usable_counters().find_map(|counter| {
            let shift = (0..4).find(|&shift| scaled(counter, shift, counter.affine.step) == Some(step))?;
            let is_harmless = |stream: &Stream| {
                adds_no_poison(self.view, counter.affine.start, stream.address.start, self.body.entry)
            };
            family.iter().all(is_harmless).then_some(())?;
            Some((Running::Existing(counter.param, shift), scaled(counter, shift, counter.affine.start)?))
        });
        let zero = scev.constant_like(step, 0);
        let (running, origin) = match existing {
            Some(index) => index,
            None => (Running::New { start: self.expand(zero)?, step: self.expand(step)? }, zero),
        };
        let based = |stream: Stream| {
            Some((Some(self.expand(scev.sub(stream.address.start, origin))?), stream.accesses))
        };
        let streams: Vec<_> = family.into_iter().filter_map(based).collect();
        self.registers -= streams.len() + 1;
        self.reductions.push((running, Reduction::Addresses(streams)));
        None
    }

    /// Lets a stream use a pointer that already runs along with it, and says whether there is one.
    fn follow_pointer(&mut self, stream: &Stream) -> bool {
        let LoopView { func, .. } = *self.view;
        let near = |counter: &Counter| {
            Some((counter.param, displacement(self.view, stream.address, counter.affine)?))
        };
        let Some((pointer, gap)) = self.usable_counters().find_map(near) else { return false };
        let is_direct = |inst: Inst| {
            let address = func.args(inst)[0];
            address == pointer
                || matches!(func.def_op(address), Some((Op::PtrAdd, &[base, bytes])) if base == pointer && func.is_constant(bytes))
        };
        let accesses: Vec<_> = stream
            .accesses
            .iter()
            .filter(|access| !is_direct(access.0))
            .map(|&(inst, own)| (inst, own + gap))
            .collect();
        if !accesses.is_empty() {
            self.reductions
                .push((Running::Existing(pointer, 0), Reduction::Addresses(vec![(None, accesses)])));
        }
        self.registers = self.registers.saturating_sub(1);
        true
    }

    /// Plans a running sum for each product that more than the reduced addresses need, in every iteration.
    fn reduce_products(&mut self) {
        let (&LoopView { func, dom, .. }, body) = (self.view, self.body);
        let streams = self.reductions.iter().filter_map(|(_, reduction)| {
            if let Reduction::Addresses(streams) = reduction { Some(streams) } else { None }
        });
        let reduced: FxHashSet<Use> =
            streams.flatten().flat_map(|stream| &stream.1).map(|access| Use::Operand(access.0, 0)).collect();
        let live = live_values(func, body, |site| reduced.contains(&site));
        let is_wanted = |&inst: &Inst| {
            func.op(inst) == Op::Binary(BinOp::Mul)
                && live.contains(&func.result(inst))
                && dom.dominates(func.block_of(inst), body.latch(func))
        };
        for product in body.insts(func).filter(is_wanted).map(|inst| func.result(inst)) {
            if self.registers >= 2
                && let Some(affine) = self.varying(product)
                && let Some((start, step)) = self.expand(affine.start).zip(self.expand(affine.step))
            {
                self.registers -= 2;
                self.reductions.push((Running::New { start, step }, Reduction::Product(product)));
            }
        }
    }
}

pub fn apply(func: &mut Function, Plan { body, mut recipe, reductions }: Plan) {
    let preheader = body.preheader(func);
    let mut emit = |func: &mut Function, term| recipe.emit(&mut func.at_end(preheader), term);
    for (running, reduction) in reductions {
        let running = match running {
            Running::Existing(counter, 0) => counter,
            Running::Existing(counter, shift) => {
                func.at_start(body.header()).binary_int(BinOp::Shl, counter, shift.into())
            }
            Running::New { start, step } => {
                let parts = [start, step].map(|term| emit(func, term));
                add_counter(func, &body, parts, Flags::empty(), branch_of(func, body.back_edge))[0]
            }
        };
        match reduction {
            Reduction::Product(product) => func.replace_uses(product, running),
            Reduction::Addresses(streams) => {
                for (base, accesses) in streams {
                    let base = base.map(|base| emit(func, base));
                    for (access, gap) in accesses {
                        let bytes = func.int_constant(gap);
                        let mut code = func.before(access);
                        let origin = base.map_or(running, |base| code.ptr_add(base, running));
                        let address = if gap.is_zero() { origin } else { code.ptr_add(origin, bytes) };
                        func.set_arg(access, 0, address);
                    }
                }
            }
        }
    }
    remove_dead(func, &body);
}
