//! Where a value cannot be poison, because the program would have been undefined.

use crate::{Expr, Kind, Point, Scev};
use loopwright_ir::{Constant, Inst, Op, Use, Value, ValueDef};
use loopwright_loops::Loop;
use smallvec::{SmallVec, smallvec};

/// How many uses or definitions one question looks at.
const MAX_VISITED: usize = 40;

impl Scev<'_> {
    /// Whether poison in `value` reaches an instruction that it makes undefined, and that `runs` accepts.
    fn trips(&self, value: Value, runs: impl Fn(Inst) -> bool) -> bool {
        let func = self.func;
        let mut poisoned: SmallVec<[Value; 8]> = smallvec![value];
        let mut fuel = MAX_VISITED;
        while let Some(value) = poisoned.pop() {
            for site in func.uses(value).take(fuel) {
                fuel -= 1;
                let Use::Operand(inst, index) = site else { continue };
                let (is_fatal, spreads) = match func.op(inst) {
                    Op::Branch | Op::Switch | Op::Load(_) | Op::Store(_) | Op::TrapIf(_) | Op::Assume => {
                        (index == 0, false)
                    }
                    Op::Binary(op) => (op.is_division() && index == 1, true),
                    Op::Unary(_) | Op::Cast(_) | Op::ICmp(_) | Op::PtrAdd | Op::Overflow(_) => (false, true),
                    Op::Select => (false, index == 0),
                    _ => (false, false),
                };
                if is_fatal && runs(inst) {
                    return true;
                }
                poisoned.extend(func.results(inst).filter(|_| spreads));
            }
        }
        false
    }

    /// Whether every way to `at` passes an instruction that is undefined if `value` is poison.
    pub fn is_tested(&self, value: Value, at: impl Into<Point>) -> bool {
        let at = at.into();
        self.trips(value, |inst| self.has_run(inst, at))
    }

    /// Whether every iteration of `lp` that begins reaches an instruction that is undefined if `value` is poison.
    pub(crate) fn is_always_tested(&self, value: Value, lp: Loop) -> bool {
        let (func, header) = (self.func, self.loops.header(lp));
        self.trips(value, |test| {
            let mut before = func.insts(header).take_while(|&inst| inst != test).enumerate();
            func.block_of(test) == header
                && before.all(|(count, inst)| count < 200 && !func.effects(inst).may_leave())
        })
    }

    /// Whether poison in any unknown of `expr` makes `first` poison too. That it merely names the unknown is not
    /// enough: a step may never be taken, and the expander freezes a divisor.
    pub(crate) fn shows_unknowns_of(&self, first: Expr, expr: Expr) -> bool {
        let is_shown = |unknown: Value| self.is_poisoned_by(first, unknown, None);
        !self.any_part(expr, |part| matches!(self.kind(part), Kind::Unknown(value) if !is_shown(value)))
    }

    /// Whether `value` can be used at `at` without being taken out of a loop.
    pub fn is_available(&self, value: Value, at: impl Into<Point>) -> bool {
        let at = at.into();
        let Some(home) = self.func.def_block(value) else { return self.func.is_constant(value) };
        let block = self.block_at(at);
        !self.func.is_edge_result(value)
            && self.loops.innermost(home).is_none_or(|lp| self.loops.contains(lp, block))
            && self
                .func
                .def_inst(value)
                .map_or_else(|| self.dom.dominates(home, block), |inst| self.has_run(inst, at))
    }

    /// A value that can stand for `expr` at `at`, among those that the analysis has met.
    pub fn existing_value(&self, expr: Expr, at: impl Into<Point>) -> Option<Value> {
        let at = at.into();
        self.cache
            .values
            .get(expr)?
            .into_iter()
            .find(|&value| self.is_available(value, at) && self.is_exact(value, at))
    }

    /// Whether `value` may stand for its expression at `at`: it is poison there only if an unknown in that
    /// expression is, and for an unknown in a step, only once that step is taken. A value with no-wrap flags or
    /// other promises is exact only where poison in it would have been undefined.
    pub fn is_exact(&self, value: Value, at: impl Into<Point>) -> bool {
        let Some(expr) = self.expr(value) else { return false };
        let func = self.func;
        // Each with the outermost loop whose back edge was followed to come to it.
        let mut parts: SmallVec<[(Value, Point, Option<Loop>); 8]> = smallvec![(value, at.into(), None)];
        let mut next = 0;
        while let Some(&(part, at, stepped)) = parts.get(next) {
            next += 1;
            // An unknown of an earlier iteration is not the one that the expression names.
            let is_earlier =
                stepped.zip(func.def_block(part)).is_some_and(|(lp, home)| self.loops.contains(lp, home));
            if matches!(func.as_constant(part), Some(Constant::Bits(_) | Constant::Address(..)))
                || !is_earlier && self.is_poisoned_by(expr, part, stepped)
                || self.is_tested(part, at)
            {
                continue;
            }
            let sources: SmallVec<[_; 4]> = match func.def(part) {
                ValueDef::Param(block, index) if block != func.entry() => func
                    .incoming(block)
                    .iter()
                    .map(|&edge| {
                        let repeated = self
                            .loops
                            .loop_with_header(block)
                            .filter(|&lp| self.loops.contains(lp, func.source(edge)));
                        let around = stepped.filter(|&lp| self.loops.contains(lp, block));
                        (func.edge_args(edge)[index], edge.into(), around.or(repeated).or(stepped))
                    })
                    .collect(),
                ValueDef::Result(inst, _) if func.promises_nothing(inst) => {
                    let inputs =
                        if func.op(inst) == Op::Select { func.args(inst).into() } else { self.inputs(part) };
                    inputs.iter().map(|&input| (input, at, stepped)).collect()
                }
                _ => SmallVec::new(),
            };
            let is_opaque = self.expr(part).is_some_and(|own| self.kind(own) == Kind::Unknown(part));
            if sources.is_empty() || is_opaque || parts.len() > MAX_VISITED {
                return false;
            }
            for source in sources {
                if !parts.contains(&source) {
                    parts.push(source);
                }
            }
        }
        true
    }

    /// Whether poison in `unknown` makes `expr` poison, given that the loop `stepped` has gone round.
    fn is_poisoned_by(&self, expr: Expr, unknown: Value, stepped: Option<Loop>) -> bool {
        match self.kind(expr) {
            Kind::Unknown(value) => value == unknown,
            Kind::Recurrence { lp, start, step } => {
                self.is_poisoned_by(start, unknown, stepped)
                    || stepped == Some(lp) && self.is_poisoned_by(step, unknown, None)
            }
            Kind::SequentialMin(first, _) | Kind::UDiv(first, _) | Kind::URem(first, _) => {
                self.is_poisoned_by(first, unknown, stepped)
            }
            kind => kind.operands().any(|operand| self.is_poisoned_by(operand, unknown, stepped)),
        }
    }
}
