//! Widening: a counter that is extended to the pointer's width gets that width itself.
//!
//! ```text
//!   head(i: i32):                         head(w: i64):
//!     k = add nsw i, c          =>          k = add nsw w, sext(c)
//!     load p + sext(k)                      load p + k
//! ```
//! An extension moves into an operation only if that cannot wrap, or is poison when it does. The wide
//! operations mirror the narrow ones, so that they can keep no-wrap flags for the back end. What still wants
//! the narrow counter gets a truncation.

use crate::driver::{self, Assessment, Impact, LoopView, Refusal};
use crate::passes::induction::counters::{Counter, add_counter, branch_of, counters, remove_dead};
use crate::report::counted;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::expand::Expander;
use crate::tools::fold::build;
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{BinOp, CastOp, Flags, Function, Inst, IntPred, Op, OverflowOp, Value};
use loopwright_loops::Loop;
use loopwright_scev::{Point, Sign};
use rustc_hash::FxHashMap;

/// How many operations may lie between a counter and its extension.
const MAX_DEPTH: u32 = 8;

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the loop has no counter that is narrower than a pointer")]
    NoNarrowCounter,
    #[error("no counter is extended, or it may wrap before it is")]
    NoExtension,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            _ => Vec::new(),
        }
    }

    fn assess(&self, _: &LoopView<'_>, _: Loop) -> Assessment {
        Assessment::INAPPLICABLE
    }
}

/// The wide form of an operand.
#[derive(Clone, Copy)]
enum Operand {
    /// That of an earlier step.
    Widened(Value),
    Extended(Value, Sign),
}

enum Step {
    Counter { narrow: Counter, sign: Sign, step: Term, flags: Flags },
    Operation(Inst, BinOp, Sign, [Operand; 2]),
    Extension(Inst, Value),
    Comparison(Inst, [Operand; 2]),
}

pub struct Plan {
    body: LoopBody,
    recipe: Recipe,
    steps: Vec<Step>,
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        let count = self.steps.iter().filter(|step| matches!(step, Step::Counter { .. })).count();
        format!("widened {}", counted(count, "counter"))
    }

    fn impact(&self) -> Impact {
        Impact::Routine
    }
}

struct Planner<'a> {
    view: &'a LoopView<'a>,
    lp: Loop,
    body: &'a LoopBody,
    /// The counters that may still be widened.
    narrow: Vec<Counter>,
    /// The extension that each widened value equals.
    widened: FxHashMap<Value, Sign>,
    tried: FxHashMap<(Value, Sign), bool>,
    recipe: Recipe,
    steps: Vec<Step>,
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let func = view.func;
    let is_narrow = |value| {
        func.ty(value).int_width().is_some_and(|width| (2..=func.pointer_bits() / 2).contains(&width))
    };
    let is_narrow_counter = |&param: &Value| {
        is_narrow(param) && view.scev.expr(param).is_some_and(|expr| view.scev.loop_of(expr) == Some(lp))
    };
    if !func.params(view.loops.header(lp)).iter().any(is_narrow_counter) {
        return Err(Reason::NoNarrowCounter);
    }
    let body = LoopBody::new(view, lp)?;
    let narrow = counters(view, lp, &body).into_iter().filter(|counter| is_narrow(counter.param)).collect();
    let (widened, tried, recipe) = Default::default();
    let mut planner = Planner { view, lp, body: &body, narrow, widened, tried, recipe, steps: Vec::new() };
    for inst in body.insts(func) {
        let signs: &[Sign] = match func.op(inst) {
            Op::Cast(CastOp::SExt) => &[Sign::Signed],
            Op::Cast(CastOp::ZExt) if func.flags(inst).contains(Flags::NNEG) => {
                &[Sign::Signed, Sign::Unsigned]
            }
            Op::Cast(CastOp::ZExt) => &[Sign::Unsigned],
            _ => continue,
        };
        let source = func.args(inst)[0];
        if func.ty(func.result(inst)) == func.offset_type()
            && signs.iter().any(|&sign| planner.widen(source, sign, MAX_DEPTH))
        {
            planner.steps.push(Step::Extension(inst, source));
        }
    }
    if planner.steps.is_empty() {
        return Err(Reason::NoExtension);
    }
    planner.narrow.clear();
    for inst in body.insts(func) {
        if let Op::ICmp(pred) = func.op(inst)
            && is_narrow(func.args(inst)[0])
        {
            planner.widen_comparison(inst, pred);
        }
    }
    let Planner { recipe, steps, .. } = planner;
    Ok(Plan { body, recipe, steps })
}

impl Planner<'_> {
    /// Plans a wide value that equals this extension of `value`, if it needs none of a counter.
    fn widen(&mut self, value: Value, sign: Sign, depth: u32) -> bool {
        if self.body.is_invariant(self.view.func, value) || depth == 0 {
            return false;
        }
        if let Some(&known) = self.tried.get(&(value, sign)) {
            return known;
        }
        let found = match self.widened.get(&value) {
            Some(&own) => own == sign || self.is_natural(value),
            None => {
                self.mirror(value, sign, depth).is_some()
                    || self.may_be_derived(value)
                        && self.is_natural(value)
                        && self.mirror(value, sign.other(), depth).is_some()
            }
        };
        self.tried.insert((value, sign), found);
        found
    }

    fn may_be_derived(&self, value: Value) -> bool {
        let scev = self.view.scev;
        scev.expr(value).is_some_and(|expr| scev.any_part(expr, |part| scev.loop_of(part) == Some(self.lp)))
    }

    fn is_natural(&self, value: Value) -> bool {
        let (func, scev) = (self.view.func, self.view.scev);
        let at = func.def_inst(value).map_or(Point::from(self.body.header()), Point::from);
        let wide = scev.extension(value, Sign::Signed, func.pointer_bits());
        scev.proves(IntPred::Sge, wide, scev.constant_like(wide, 0), at)
    }

    fn mirror(&mut self, value: Value, sign: Sign, depth: u32) -> Option<()> {
        let (func, scev) = (self.view.func, self.view.scev);
        let step = match func.def_inst(value) {
            None => {
                let narrow = *self.narrow.iter().find(|counter| counter.param == value)?;
                let wide = scev.affine(scev.extension(value, sign, func.pointer_bits()), self.lp)?;
                let step = Expander::new(self.view, &mut self.recipe, self.body.entry).expr(wide.step)?;
                let rises_from_zero =
                    [wide.start, wide.step].iter().all(|&part| scev.range(part).is_non_negative());
                Step::Counter {
                    narrow,
                    sign,
                    step,
                    flags: if rises_from_zero { Flags::NSW | Flags::NUW } else { Flags::NSW },
                }
            }
            Some(inst) => {
                let (Op::Binary(op), &[a, b]) = (func.op(inst), func.args(inst)) else { return None };
                let op = if op == BinOp::Or && func.flags(inst).contains(Flags::DISJOINT) {
                    BinOp::Add
                } else {
                    op
                };
                let flag = sign.no_wrap();
                let checked = OverflowOp::ALL.iter().find(|checked| checked.parts() == (op, flag));
                let is_shift = op == BinOp::Shl
                    && func.as_int(b).is_some_and(|amount| amount.unsigned() < amount.width().into());
                let is_flagged =
                    func.flags(inst).intersects(flag | Flags::DISJOINT) && (checked.is_some() || is_shift);
                if !is_flagged
                    && !checked.is_some_and(|&checked| {
                        self.may_be_derived(value) && scev.never_overflows(checked, a, b, inst)
                    })
                {
                    return None;
                }
                Step::Operation(inst, op, sign, self.operands(inst, sign, depth - 1)?)
            }
        };
        self.widened.insert(value, sign);
        self.steps.push(step);
        Some(())
    }

    /// The wide operands of `inst`, if at least one comes from a counter.
    fn operands(&mut self, inst: Inst, sign: Sign, depth: u32) -> Option<[Operand; 2]> {
        let args = self.view.func.args(inst);
        let operands = [args[0], args[1]].map(|arg| {
            if self.widen(arg, sign, depth) { Operand::Widened(arg) } else { Operand::Extended(arg, sign) }
        });
        operands.iter().any(|operand| matches!(operand, Operand::Widened(_))).then_some(operands)
    }

    /// Sign extension keeps both orders, and zero extension the unsigned one.
    fn widen_comparison(&mut self, inst: Inst, pred: IntPred) {
        let is_free = |operand: &Operand, this: &Self| match *operand {
            Operand::Widened(_) => true,
            Operand::Extended(value, _) => this.body.is_invariant(this.view.func, value),
        };
        let signs: &[Sign] = if pred.is_signed() { &[Sign::Signed] } else { &[Sign::Unsigned, Sign::Signed] };
        let found = signs.iter().find_map(|&sign| {
            self.operands(inst, sign, MAX_DEPTH)
                .filter(|both| both.iter().all(|operand| is_free(operand, self)))
        });
        self.steps.extend(found.map(|operands| Step::Comparison(inst, operands)));
    }
}

pub fn apply(func: &mut Function, Plan { body, mut recipe, steps }: Plan) {
    let (preheader, ty) = (body.preheader(func), func.offset_type());
    let mut wide: FxHashMap<Value, Value> = FxHashMap::default();
    let mut increments: FxHashMap<Inst, Value> = FxHashMap::default();
    let mut replacements = Vec::new();
    let extend = |func: &mut Function, recipe: &mut Recipe, value: Value, sign: Sign, user: Inst| {
        let (value, cast) = (func.resolve(value), sign.pick(CastOp::ZExt, CastOp::SExt));
        if !body.is_invariant(func, value) {
            return build(&mut func.before(user), Op::Cast(cast), Flags::empty(), &[value], ty);
        }
        let narrow = recipe.value(func, value);
        let term = recipe.cast(cast, narrow, ty);
        recipe.emit(&mut func.at_end(preheader), term)
    };
    for step in steps {
        let mut operands = |func: &mut Function, inst: Inst, operands: [Operand; 2]| {
            operands.map(|operand| match operand {
                Operand::Widened(value) => wide[&value],
                Operand::Extended(value, sign) => extend(func, &mut recipe, value, sign, inst),
            })
        };
        match step {
            Step::Counter { narrow, sign, step, flags } => {
                let latch = branch_of(func, body.back_edge);
                let start = extend(func, &mut recipe, narrow.initial, sign, latch);
                let step = recipe.emit(&mut func.at_end(preheader), step);
                let [param, next] =
                    add_counter(func, &body, [start, step], flags, narrow.increment.unwrap_or(latch));
                func.copy_value_name(narrow.param, param);
                wide.insert(narrow.param, param);
                increments.extend(narrow.increment.map(|inst| (inst, next)));
                let narrow_ty = func.ty(narrow.param);
                let low = func.at_start(body.header()).value(
                    Op::Cast(CastOp::Trunc),
                    sign.no_wrap(),
                    &[param],
                    narrow_ty,
                );
                replacements.push((narrow.param, low));
            }
            Step::Operation(inst, op, sign, args) => {
                let args = operands(func, inst, args);
                let is_increment = |&next: &Value| func.def_op(next) == Some((Op::Binary(op), &args[..]));
                let flags = Flags::NSW | sign.pick(Flags::NUW, Flags::empty());
                let value = increments.get(&inst).copied().filter(is_increment);
                let value =
                    value.unwrap_or_else(|| func.before(inst).value(Op::Binary(op), flags, &args, ty));
                func.copy_value_name(func.result(inst), value);
                wide.insert(func.result(inst), value);
            }
            Step::Extension(inst, source) => replacements.push((func.result(inst), wide[&source])),
            Step::Comparison(inst, args) => {
                let args = operands(func, inst, args);
                func.set_args(inst, &args);
            }
        }
    }
    for (old, new) in replacements {
        func.replace_uses(old, new);
    }
    remove_dead(func, &body);
}
