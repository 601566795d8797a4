//! Parameters whose values the generator knows and the optimizer does not.

use super::{CALLS, Generator};
use crate::dice::Dice;
use loopwright_ir::{Attributes, Int, IntPred, Op, Type, Value};
use std::array::from_fn;

/// A parameter, and its argument in each call.
#[derive(Clone)]
pub(super) struct Input {
    pub name: &'static str,
    pub value: Value,
    pub ty: Type,
    pub texts: [String; CALLS],
}

/// An integer with its least and greatest signed value in each call.
#[derive(Clone, Copy)]
pub(super) struct Spanned {
    pub value: Value,
    pub spans: [(i128, i128); CALLS],
}

impl Spanned {
    pub fn least(self) -> i128 {
        self.spans.iter().map(|span| span.0).min().unwrap_or(0)
    }

    pub fn greatest(self) -> i128 {
        self.spans.iter().map(|span| span.1).max().unwrap_or(0)
    }
}

impl Generator<'_, '_> {
    /// A parameter with these arguments; an earlier one if it is the same.
    pub(super) fn input(&mut self, name: &'static str, ty: Type, texts: [String; CALLS]) -> Value {
        if let Some(known) =
            self.inputs.iter().find(|input| (input.name, input.ty, &input.texts) == (name, ty, &texts))
        {
            return known.value;
        }
        let value = self.func.add_param(self.func.entry(), ty);
        self.func.set_value_name(value, name);
        self.inputs.push(Input { name, value, ty, texts });
        if let Some(callable) = self.globals[self.func.symbol()].callable_mut() {
            callable.params.push(Attributes::default());
        }
        value
    }

    /// A new parameter that holds these numbers. Now and then the optimizer is told their range.
    pub(super) fn hidden(&mut self, name: &'static str, numbers: [Int; CALLS]) -> Spanned {
        let (count, ty) = (self.inputs.len(), numbers[0].ty());
        let value = self.input(name, ty, numbers.map(|number| number.to_string()));
        let spanned = Spanned { value, spans: numbers.map(|number| (number.signed(), number.signed())) };
        let [least, greatest] = [spanned.least(), spanned.greatest()].map(|end| numbers[0].with(end as u128));
        let past = greatest + greatest.with(1);
        let promises =
            self.globals[self.func.symbol()].callable_mut().and_then(|callable| callable.params.last_mut());
        match (self.dice.below(16), promises.filter(|_| self.inputs.len() > count)) {
            (13, Some(promises)) => promises.noundef = true,
            (14, Some(promises)) if least != past => {
                promises.range = Some((least.unsigned(), past.unsigned()))
            }
            (15, _) => {
                let (pred, bound) = self.dice.pick(&[(IntPred::Sge, least), (IntPred::Sle, greatest)]);
                let bound = self.func.int_constant(bound);
                let holds = self.at().icmp(pred, value, bound);
                self.emit(Op::Assume, &[holds]);
            }
            _ => {}
        }
        spanned
    }

    pub(super) fn known(&mut self, number: Int) -> Spanned {
        Spanned { value: self.func.int_constant(number), spans: [(number.signed(), number.signed()); CALLS] }
    }

    /// A constant if the numbers are all the same and the dice agree, and otherwise a parameter.
    pub(super) fn known_or_hidden(&mut self, name: &'static str, numbers: [Int; CALLS]) -> Spanned {
        if numbers == [numbers[0]; CALLS] && !self.dice.one_in(8) {
            self.known(numbers[0])
        } else {
            self.hidden(name, numbers)
        }
    }

    /// A parameter for which `draw` gives the number in each call.
    pub(super) fn drawn(
        &mut self,
        name: &'static str,
        ty: Type,
        mut draw: impl FnMut(&mut Dice<'_>, usize) -> i128,
    ) -> Spanned {
        let numbers = from_fn(|call| Int::from_signed(width(ty), draw(self.dice, call)));
        self.hidden(name, numbers)
    }

    /// A parameter that is `safe` where gated code runs, and `harmful` elsewhere.
    pub(super) fn hazard(&mut self, name: &'static str, ty: Type, safe: &str, harmful: &str) -> Value {
        let texts = self.shared.unlocked.map(|unlocked| if unlocked { safe } else { harmful }.to_owned());
        self.input(name, ty, texts)
    }
}

pub(super) fn width(ty: Type) -> u32 {
    ty.int_width().unwrap_or(64)
}

/// The end of a span, kept so small that sums of such do not overflow.
pub(super) fn clamped(end: i128) -> i128 {
    end.clamp(-1 << 100, 1 << 100)
}
