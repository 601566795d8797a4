//! Reads integers and addresses of a nest as polynomials in its counters.
//!
//! A polynomial equals its value modulo 2^width. Where an extension needs more than that, the missing
//! inequalities become provisos for the prover, so counters need no flags.

use super::Prover;
use super::hoist::Risks;
use super::numbers::Span;
use super::poly::{Atom, Poly};
use crate::driver::LoopView;
use loopwright_ir::{BinOp, CastOp, Flags, Op, Type, Value, ValueDef};
use loopwright_loops::Loop;
use loopwright_scev::Sign;

/// The most additions between a counter and its next value.
const MAX_INCREMENTS: usize = 16;
const MAX_PROVISOS: usize = 12;
const EXACT: Flags = Flags::NSW.union(Flags::NUW);

/// The numbers that `sign` reads from `width` bits.
fn span(sign: Sign, width: u32) -> Span {
    sign.pick((0, (1 << width) - 1), (-1 << (width - 1), (1 << (width - 1)) - 1))
}

/// A value as a polynomial.
#[derive(Clone, Debug, Default)]
pub struct Linear {
    pub poly: Poly,
    /// It rests on these not being negative where the value is used.
    pub provisos: Vec<Poly>,
    pub risks: Risks,
    pub width: u32,
    /// `NSW` if the polynomial is the signed value itself, and `NUW` if the unsigned one, poison aside.
    exact: Flags,
}

impl Linear {
    /// Adds the proviso under which the value is at most the polynomial.
    pub fn bound_above(&mut self, sign: Sign) {
        if !self.exact.contains(sign.no_wrap()) {
            self.provisos.push(&self.poly + -span(sign, self.width).0);
        }
    }

    /// Adds the proviso under which the value is at least the polynomial.
    pub fn bound_below(&mut self, sign: Sign) {
        if !self.exact.contains(sign.no_wrap()) {
            self.provisos.push(&-&self.poly + span(sign, self.width).1);
        }
    }

    /// Adds the provisos under which the value is the polynomial.
    pub fn exactly(mut self, sign: Sign) -> Self {
        self.bound_above(sign);
        self.bound_below(sign);
        Self { exact: self.exact | sign.no_wrap(), ..self }
    }

    /// `self op other`, where `flags` say how the operation does not wrap.
    pub fn combine(mut self, op: BinOp, flags: Flags, other: Self) -> Option<Self> {
        self.poly = match op {
            BinOp::Add => &self.poly + &other.poly,
            BinOp::Sub => &self.poly - &other.poly,
            _ => self.poly.times(&other.poly)?,
        };
        for proviso in other.provisos {
            if !self.provisos.contains(&proviso) {
                self.provisos.push(proviso);
            }
        }
        Some(Self { risks: self.risks | other.risks, exact: self.exact & other.exact & flags, ..self })
    }
}

impl Prover<'_> {
    /// `value` as a polynomial. `sign` is how it will be compared, which only guides the choice among equally
    /// right answers.
    pub fn linear(&mut self, value: Value, sign: Sign) -> Option<Linear> {
        let func = self.view.func;
        let width = Some(func.ty(value))
            .filter(|ty| !ty.is_float())?
            .bits(func.pointer_bits())
            .filter(|&w| w <= 64)?;
        if let Some(known) = self.linears.get(&value) {
            return known.clone();
        }
        let is_invariant = self.invariant(value).is_some();
        if !is_invariant {
            self.linears.insert(value, None);
        }
        let linear = self.nested(|prover| {
            let opened = (!is_invariant || prover.is_worth_opening(value)).then(|| prover.open(value, sign));
            let mut linear =
                Linear { width, ..opened.flatten().or_else(|| prover.whole(value, sign, width))? };
            linear.provisos.retain(|proviso| !prover.numbers.is_non_negative(proviso));
            linear.exact = prover.exactness(&linear);
            Some(linear).filter(|linear| linear.poly.is_tame() && linear.provisos.len() <= MAX_PROVISOS)
        });
        // One reading of a counter serves all its uses, so that their polynomials cancel.
        if !is_invariant {
            self.linears.insert(value, linear.clone());
        }
        linear
    }

    /// The first and the next value of parameter `index` of the header of `lp`.
    pub(super) fn recurrence_ends(&self, lp: Loop, index: usize) -> Option<(Value, Value)> {
        let LoopView { func, loops, .. } = *self.view;
        let &[a, b] = func.incoming(loops.header(lp)) else { return None };
        let (entry, back) = if loops.contains(lp, func.source(a)) { (b, a) } else { (a, b) };
        Some((func.edge_args(entry)[index], func.edge_args(back)[index]))
    }

    fn exactness(&self, linear: &Linear) -> Flags {
        let (least, greatest) = (self.numbers.least(&linear.poly), self.numbers.greatest(&linear.poly));
        let fits = |sign: Sign| {
            let (low, high) = span(sign, linear.width);
            let above = least.is_some_and(|least| least >= low) || linear.exact.contains(Flags::NUW);
            above && (greatest.is_some_and(|greatest| greatest <= high) || linear.exact.contains(Flags::NSW))
        };
        [Sign::Signed, Sign::Unsigned]
            .into_iter()
            .filter(|&sign| fits(sign))
            .map(Sign::no_wrap)
            .collect::<Flags>()
            | linear.exact
    }

    /// An invariant is taken apart only where that lets it cancel, since its parts may well wrap.
    fn is_worth_opening(&self, value: Value) -> bool {
        let func = self.view.func;
        match func.def_op(value) {
            Some((Op::Binary(BinOp::Add | BinOp::Sub) | Op::PtrAdd, &[_, b])) => {
                func.as_int(b).is_some_and(|b| b.signed().unsigned_abs() < 1 << (b.width() / 2))
            }
            Some((Op::Cast(CastOp::SExt | CastOp::ZExt), _)) => true,
            _ => false,
        }
    }

    /// An invariant as one atom.
    fn whole(&mut self, value: Value, sign: Sign, width: u32) -> Option<Linear> {
        let hoisted = self.invariant(value)?;
        let mut term = hoisted.term;
        if self.view.func.ty(value) == Type::Ptr {
            term = self.numbers.recipe.cast(CastOp::PtrToInt, term, self.view.func.offset_type());
        }
        let signed_span = self.signed_span(value, width);
        let frozen = if self.numbers.recipe.as_int(term).is_some() { term } else { self.frozen(value, term) };
        if frozen != term {
            // Frozen poison is in no range, and one condition of the test may stand for others by that range.
            let above = self.numbers.recipe.binary_int(BinOp::SMax, frozen, signed_span.0);
            term = self.numbers.recipe.binary_int(BinOp::SMin, above, signed_span.1);
        }
        let is_signed = sign == Sign::Signed || signed_span.0 >= 0 || width == 64;
        let term = self.numbers.recipe.resize(term, Type::I64, is_signed);
        let poly = match self.numbers.recipe.as_int(term) {
            Some(int) if sign == Sign::Unsigned => Poly::from(int.unsigned() as i128),
            _ => self.numbers.atom(term, if is_signed { signed_span } else { span(sign, width) }),
        };
        Some(Linear { poly, risks: hoisted.risks, ..Linear::default() })
    }

    /// The signed range of an invariant, unless it is poison.
    fn signed_span(&self, value: Value, width: u32) -> Span {
        let scev = self.view.scev;
        // The promises of a load in the nest need not hold where it is hoisted to.
        match scev
            .expr(value)
            .filter(|&expr| self.view.is_invariant(self.region, value) && !scev.is_pointer(expr))
        {
            Some(expr) => {
                let range = scev.range(expr);
                (range.min(Sign::Signed).signed(), range.max(Sign::Signed).signed())
            }
            None => span(Sign::Signed, width),
        }
    }

    /// `value` in terms of its operands.
    fn open(&mut self, value: Value, sign: Sign) -> Option<Linear> {
        let LoopView { func, loops, .. } = *self.view;
        let inst = match func.def(value) {
            ValueDef::Result(inst, 0) => inst,
            ValueDef::Param(block, index) => {
                if let Some(lp) = loops.loop_with_header(block) {
                    return self.recurrence(lp, value, index, sign);
                }
                let &[edge] = func.incoming(block) else { return None };
                let linear = self.linear(func.edge_args(edge)[index], sign)?;
                // The counter of a loop that has ended means nothing here.
                let is_running = |poly: &Poly| poly.last_loop().is_none_or(|lp| loops.contains(lp, block));
                let is_meaningful = linear.provisos.iter().chain([&linear.poly]).all(is_running);
                return is_meaningful.then_some(linear);
            }
            _ => return None,
        };
        let (args, flags) = (func.args(inst), func.flags(inst));
        if let Some((op, flags)) = self.arithmetic(value) {
            let [a, b] = [0, 1].map(|at| {
                // A constant or an offset to a counter is as likely to be negative as not.
                let is_offset = func.is_constant(args[at])
                    || self.invariant(args[at]).is_some() && self.invariant(args[1 - at]).is_none();
                let is_unsigned =
                    sign == Sign::Unsigned && flags.contains(Flags::NUW) && !flags.contains(Flags::NSW);
                self.linear(args[at], if is_offset && !is_unsigned { Sign::Signed } else { sign })
            });
            return a?.combine(op, flags, b?);
        }
        match func.op(inst) {
            Op::Binary(BinOp::Shl) => {
                let amount =
                    func.as_int(args[1]).filter(|amount| amount.unsigned() < amount.width().into())?;
                let factor =
                    Linear { poly: (1 << amount.unsigned()).into(), exact: EXACT, ..Linear::default() };
                self.linear(args[0], sign)?.combine(BinOp::Mul, flags, factor)
            }
            Op::Binary(BinOp::Xor) if func.as_int(args[1])?.is_all_ones() => {
                let linear = self.linear(args[0], Sign::Signed)?;
                Some(Linear { poly: &-&linear.poly + -1, exact: linear.exact & Flags::NSW, ..linear })
            }
            Op::Cast(CastOp::ZExt) => {
                let sign = if flags.contains(Flags::NNEG) { Sign::Signed } else { Sign::Unsigned };
                Some(Linear { exact: EXACT, ..self.linear(args[0], sign)?.exactly(sign) })
            }
            Op::Cast(CastOp::SExt) => Some(Linear {
                exact: Flags::NSW,
                ..self.linear(args[0], Sign::Signed)?.exactly(Sign::Signed)
            }),
            Op::Cast(CastOp::Trunc | CastOp::PtrToInt | CastOp::IntToPtr) => {
                let (linear, width) =
                    (self.linear(args[0], sign)?, func.ty(value).bits(func.pointer_bits())?);
                if width > linear.width {
                    return Some(Linear { exact: EXACT, ..linear.exactly(Sign::Unsigned) });
                }
                Some(Linear { exact: linear.exact & flags, ..linear })
            }
            Op::Freeze => self.thawed(inst).and_then(|operand| self.linear(operand, sign)),
            _ => None,
        }
    }

    /// The sum, difference or product that `value` is, and how that does not wrap.
    fn arithmetic(&self, value: Value) -> Option<(BinOp, Flags)> {
        let func = self.view.func;
        let flags = func.flags(func.def_inst(value)?);
        match func.def_op(value)?.0 {
            Op::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul)) => Some((op, flags)),
            Op::Binary(BinOp::Or) if flags.contains(Flags::DISJOINT) => Some((BinOp::Add, EXACT)),
            Op::Overflow(op) => Some((op.parts().0, Flags::empty())),
            Op::PtrAdd => Some((BinOp::Add, Flags::empty())),
            _ => None,
        }
    }

    /// `start + step * counter`, if each iteration adds the same to `param`.
    fn recurrence(&mut self, lp: Loop, param: Value, index: usize, sign: Sign) -> Option<Linear> {
        let func = self.view.func;
        let (start, mut link) = self.recurrence_ends(lp, index)?;
        let mut step = Linear { exact: EXACT, ..Linear::default() };
        for _ in 0..MAX_INCREMENTS {
            if link == param {
                let counter = Linear { poly: Atom::Counter(lp).into(), exact: EXACT, ..Linear::default() };
                let travelled = step.combine(BinOp::Mul, EXACT, counter)?;
                return self.linear(start, sign)?.combine(BinOp::Add, EXACT, travelled);
            }
            if let ValueDef::Param(block, index) = func.def(link) {
                let &[edge] = func.incoming(block) else { return None };
                link = func.edge_args(edge)[index];
                continue;
            }
            let (op, flags) = self.arithmetic(link).filter(|&(op, _)| op != BinOp::Mul)?;
            let (_, &[a, b]) = func.def_op(link)? else { return None };
            let is_steady = |prover: &mut Self, value| {
                prover.view.is_invariant(lp, value) || prover.invariant(value).is_some()
            };
            let (rest, added) = if op == BinOp::Add && is_steady(self, a) { (b, a) } else { (a, b) };
            if !is_steady(self, added) {
                return None;
            }
            step = step.combine(op, flags, self.linear(added, Sign::Signed)?)?;
            link = rest;
        }
        None
    }
}
