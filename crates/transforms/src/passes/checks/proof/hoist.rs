//! Computes values of a nest ahead of it, also those that take a load or a division.
//!
//! Such an operation is a [`Risk`]. It may run ahead once the tests that the first iteration passes before it
//! have been made there too. A load stands for all its executions if no store of the nest hits it, which alias
//! analysis shows or the prover adds to the test.

use super::Prover;
use super::trace::{Position, Trace};
use crate::driver::LoopView;
use crate::tools::known::is_well_defined;
use crate::tools::recipe::Term;
use loopwright_ir::{BinOp, Condition, Effects, Flags, Inst, Int, IntPred, Op, Value, ValueDef};
use loopwright_memory::{Location, LoopMemory};
use smallvec::SmallVec;
use std::rc::Rc;

/// The most stores that one load is tested against.
const MAX_RIVALS: usize = 4;
/// How far back the definitions of a frozen value are searched for poison.
const POISON_DEPTH: u32 = 5;

/// A set of [`Risk`]s, one bit for each.
pub type Risks = u64;

/// What a value is in the first iteration.
#[derive(Clone, Copy, Debug)]
pub struct Hoisted {
    pub term: Term,
    pub risks: Risks,
    /// Whether later iterations may have another value.
    pub varies: bool,
}

/// An instruction that is undefined for some operands, or reads memory.
#[derive(Clone, Debug)]
pub struct Risk {
    pub inst: Inst,
    pub args: SmallVec<[Term; 2]>,
    pub result: Term,
    /// What must hold before it runs.
    pub requires: Vec<Term>,
    /// Whether the nest would then run it as well, so that its promises hold.
    pub is_certain: bool,
    /// The stores that may change what it reads.
    pub rivals: SmallVec<[Inst; MAX_RIVALS]>,
}

impl Prover<'_> {
    /// `value`, if it is the same throughout the nest.
    pub fn invariant(&mut self, value: Value) -> Option<Hoisted> {
        self.first(value).filter(|hoisted| !hoisted.varies)
    }

    /// `value` in the first iteration, if computing it ahead is harmless.
    pub fn first_value(&mut self, value: Value) -> Option<Term> {
        self.first(value).filter(|hoisted| hoisted.risks == 0).map(|hoisted| hoisted.term)
    }

    /// `value` in the first iteration.
    fn first(&mut self, value: Value) -> Option<Hoisted> {
        if self.view.is_invariant(self.region, value) {
            return Some(Hoisted {
                term: self.numbers.recipe.value(self.view.func, value),
                risks: 0,
                varies: false,
            });
        }
        if let Some(&known) = self.hoisted.get(&value) {
            return known;
        }
        self.hoisted.insert(value, None);
        let hoisted = self.nested(|prover| prover.hoist(value));
        self.hoisted.insert(value, hoisted);
        hoisted
    }

    /// Whether `part` has its outcome in the first iteration, as a term that is safe to branch on.
    pub fn first_outcome(&mut self, part: Condition) -> Option<Hoisted> {
        let mut all = Hoisted { term: self.numbers.recipe.int(true), risks: 0, varies: false };
        // A widenable condition may be taken to be true.
        for part in part.conjuncts(self.view.func).filter(|part| !part.is_widenable(self.view.func)) {
            let Hoisted { term, risks, varies } = self.first(part.value)?;
            let term = self.frozen(part.value, term);
            let term = self.numbers.recipe.binary_int(BinOp::Xor, term, (!part.truth).into());
            let term = self.numbers.recipe.binary(BinOp::And, all.term, term);
            all = Hoisted { term, risks: all.risks | risks, varies: all.varies | varies };
        }
        Some(all)
    }

    /// `term`, which stands for `value`, made safe to branch on.
    pub(super) fn frozen(&mut self, value: Value, term: Term) -> Term {
        let LoopView { func, globals, .. } = *self.view;
        if is_well_defined(func, self.view.is_invariant(self.region, value).then_some(globals), value) {
            term
        } else {
            self.numbers.recipe.freeze(term)
        }
    }

    pub fn position(&self, inst: Inst) -> Option<Position> {
        self.trace().positions.get(&inst).copied()
    }

    pub(super) fn trace(&self) -> Rc<Trace> {
        Rc::clone(self.trace.get_or_init(|| Rc::new(Trace::new(self.view, self.region))))
    }

    fn hoist(&mut self, value: Value) -> Option<Hoisted> {
        let LoopView { func, loops, .. } = *self.view;
        let inst = match func.def(value) {
            ValueDef::Param(block, index) => {
                let Some(lp) = loops.loop_with_header(block) else {
                    let &[edge] = func.incoming(block) else { return None };
                    return self.invariant(func.edge_args(edge)[index]);
                };
                let (start, _) = self.recurrence_ends(lp, index)?;
                return Some(Hoisted { varies: true, ..self.first(start)? });
            }
            ValueDef::Result(inst, 0) if func.results(inst).len() == 1 => inst,
            _ => return None,
        };
        let (op, effects) = (func.op(inst), func.effects(inst));
        let is_load = matches!(op, Op::Load(_));
        if !(effects - Effects::READS_ARGS).is_pure()
            || op.is_call()
            || matches!(op, Op::Opaque(..) | Op::OpaqueTerminator(..))
        {
            return None;
        }
        if op == Op::Freeze {
            return self.thawed(inst).and_then(|operand| self.first(operand));
        }
        let (mut args, mut risks, mut varies) = (SmallVec::<[Term; 2]>::new(), 0, false);
        for &arg in func.args(inst) {
            let arg = self.first(arg)?;
            args.push(arg.term);
            (risks, varies) = (risks | arg.risks, varies | arg.varies);
        }
        if !is_load && effects.is_empty() {
            let term = self.numbers.recipe.op(op, Flags::empty(), &args, func.ty(value));
            return Some(Hoisted { term, risks, varies });
        }
        if varies { None } else { self.take_risk(inst, args, risks) }
    }

    fn take_risk(&mut self, inst: Inst, args: SmallVec<[Term; 2]>, mut risks: Risks) -> Option<Hoisted> {
        let func = self.view.func;
        let location = Location::of(func, inst);
        let rivals = location.map_or(Some(SmallVec::new()), |location| self.rivals(inst, location))?;
        let ty = func.ty(func.result(inst));
        let twin = self.risks.iter().position(|risk| {
            func.op(risk.inst) == func.op(inst)
                && risk.args == args
                && self.numbers.recipe.ty(risk.result) == ty
                && func.notes(risk.inst).kept == func.notes(inst).kept
                // A broken promise makes poison, which a twin without that promise does not yield.
                && (func.notes(risk.inst).facts.is_none() || func.notes(risk.inst).facts == func.notes(inst).facts)
        });
        let is_harmless = twin.is_some() || risks == 0 && self.can_load_anywhere(inst);
        let position = self.position(inst).filter(|_| !is_harmless || !rivals.is_empty());
        let mut requires = Vec::new();
        match position {
            Some(position) => {
                let trace = self.trace();
                for &condition in trace.conditions[..position.conditions].iter().filter(|_| !is_harmless) {
                    let passed = self.first_outcome(condition)?;
                    requires.push(passed.term);
                    risks |= passed.risks;
                }
                // What the load yields may decide whether later ones are safe, so it must not be stale.
                for &store in trace.writers[..position.writers].iter().filter(|store| rivals.contains(store))
                {
                    let apart = self.first_misses(store, args[0], location?.size?)?;
                    requires.push(apart.term);
                    risks |= apart.risks;
                }
            }
            None if is_harmless => {}
            None => return None,
        }
        if requires.iter().any(|&term| self.numbers.recipe.as_int(term).is_some_and(Int::is_zero)) {
            return None;
        }
        risks |=
            twin.map_or(0, |twin| self.risk_sets[twin]) | Risks::checked_shl(1, self.risks.len() as u32)?;
        let result = match twin {
            Some(twin) => self.risks[twin].result,
            None => self.numbers.recipe.input(ty),
        };
        self.risks.push(Risk { inst, args, result, requires, is_certain: !is_harmless, rivals });
        self.risk_sets.push(risks);
        Some(Hoisted { term: result, risks, varies: false })
    }

    /// The stores that may hit `load`, unless there are too many or anything else may write there.
    fn rivals(&self, load: Inst, location: Location) -> Option<SmallVec<[Inst; MAX_RIVALS]>> {
        let LoopView { func, loops, .. } = *self.view;
        let memory = self.memory.get_or_init(|| {
            LoopMemory::new(&self.view.aliases, loops, self.region).with_ranges(self.view.scev)
        });
        let limit = if self.tests_overlap { MAX_RIVALS } else { 0 };
        let rivals: SmallVec<_> = memory.writers_of(location).take(limit + 1).collect();
        // At a fixed distance, the store is meant to hit.
        let is_chance = |&store: &Inst| {
            matches!(func.op(store), Op::Store(_))
                && memory.aliases().distance(func.args(store)[0], func.args(load)[0]).is_none()
        };
        let moves_objects = memory.effects().contains(Effects::SAFEPOINT) && !location.invariant;
        (rivals.len() <= limit && rivals.iter().all(is_chance) && !moves_objects).then_some(rivals)
    }

    fn can_load_anywhere(&self, inst: Inst) -> bool {
        let func = self.view.func;
        let (Op::Load(access), Some(location), Some(memory)) =
            (func.op(inst), Location::of(func, inst), self.memory.get())
        else {
            return false;
        };
        func.flags(inst).contains(Flags::CAN_MOVE) && self.view.is_invariant(self.region, location.pointer)
            || self.view.loops.preheader(func, self.region).is_some_and(|preheader| {
                memory.aliases().is_dereferenceable(location, access.align(), preheader)
            })
    }

    /// Whether the first execution of `store` misses `size` bytes at `address`.
    fn first_misses(&mut self, store: Inst, address: Term, size: u64) -> Option<Hoisted> {
        let written = Location::of(self.view.func, store)?;
        let target = self.first(written.pointer)?;
        let (recipe, bits) = (&mut self.numbers.recipe, self.view.func.pointer_bits());
        let mut ends_before = |start: Term, size: u64, other: Term| {
            let size = recipe.int(Int::new(bits, size.into()));
            let end = recipe.ptr_add(start, size);
            recipe.icmp(IntPred::Ule, end, other)
        };
        let (below, above) =
            (ends_before(target.term, written.size?, address), ends_before(address, size, target.term));
        let apart = recipe.binary(BinOp::Or, below, above);
        Some(Hoisted { term: recipe.freeze(apart), ..target })
    }

    /// The operand of a `freeze` that does nothing. Any other may differ from a copy of it.
    pub(super) fn thawed(&mut self, freeze: Inst) -> Option<Value> {
        let operand = self.view.func.args(freeze)[0];
        self.is_never_poison(operand, POISON_DEPTH).then(|| {
            self.idle_freezes.push(freeze);
            operand
        })
    }

    fn is_never_poison(&self, value: Value, depth: u32) -> bool {
        let LoopView { func, globals, loops, .. } = *self.view;
        let all = |values: &[Value]| depth > 0 && values.iter().all(|&v| self.is_never_poison(v, depth - 1));
        is_well_defined(func, Some(globals), value)
            || match func.def(value) {
                ValueDef::Result(inst, 0) => {
                    matches!(func.op(inst), Op::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul))
                        && func.flags(inst).is_empty()
                        && all(func.args(inst))
                }
                ValueDef::Param(block, index) => loops.loop_with_header(block).is_some_and(|lp| {
                    let Some((start, next)) = self.recurrence_ends(lp, index) else { return false };
                    let Some((Op::Binary(BinOp::Add | BinOp::Sub), &[counter, step])) = func.def_op(next) else {
                        return false;
                    };
                    // A counter that has overflowed does not get past the branch that compares it.
                    let latch = loops.latch(func, lp).and_then(|latch| func.terminator(latch));
                    let is_compared = latch.filter(|&inst| func.op(inst) == Op::Branch).is_some_and(|branch| {
                        matches!(func.def_op(func.args(branch)[0]), Some((Op::ICmp(_), args)) if args.contains(&next))
                    });
                    let is_plain = func.def_inst(next).is_some_and(|inst| func.flags(inst).is_empty());
                    counter == value && (is_plain || is_compared) && all(&[start, step])
                }),
                _ => false,
            }
    }
}
