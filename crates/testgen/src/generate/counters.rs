//! Chooses how a loop counts, by trying the numbers until it ends soon in every call.

use super::inputs::{Spanned, clamped, width};
use super::{CALLS, Generator};
use crate::dice::Dice;
use loopwright_ir::{Flags, Int, IntPred, OverflowOp, Type, Value};

/// Where the loop's own test stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Top,
    Middle,
    Bottom,
    /// At the bottom, and once more before the loop.
    Guarded,
}

/// The loop goes on while `counter pred limit` holds.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub shape: Shape,
    pub pred: IntPred,
    /// Whether the counter is tested after its step.
    pub tests_next: bool,
    /// The type in which it is compared, and whether it gets there with its sign.
    pub compared_as: (Type, bool),
}

#[derive(Clone, Copy)]
pub(super) struct Counter {
    pub test: Test,
    pub start: Value,
    pub step: Value,
    pub limit: Value,
    /// Flags that hold for each step whose result is used.
    pub flags: Flags,
    /// The values that the body sees.
    pub spans: [(i128, i128); CALLS],
    pub most_trips: i128,
    /// The calls in which the loop never takes a back edge.
    pub is_idle: [bool; CALLS],
}

#[derive(Clone, Copy)]
struct Numbers {
    start: Int,
    step: Int,
    limit: Int,
}

/// What a loop does in one call.
struct Course {
    trips: i128,
    /// Whether the result of a step is ever used.
    has_stepped: bool,
    span: (i128, i128),
    flags: Flags,
}

impl Shape {
    /// Whether a loop whose body runs this often takes no back edge.
    fn is_idle(self, trips: i128) -> bool {
        trips <= i128::from(self != Self::Top)
    }
}

impl Test {
    fn compared(self, counter: Int) -> Int {
        let (ty, signed) = self.compared_as;
        if signed { counter.sext(width(ty)) } else { counter.zext(width(ty)) }
    }

    /// Runs the loop, unless it takes more than `most` trips.
    fn simulate(self, Numbers { start, step, limit }: Numbers, most: i128) -> Option<Course> {
        let holds = |counter| self.pred.holds(self.compared(counter), limit);
        let mut course = Course {
            trips: 0,
            has_stepped: false,
            span: (start.signed(), start.signed()),
            flags: Flags::NSW | Flags::NUW,
        };
        let is_tested_first = matches!(self.shape, Shape::Top | Shape::Guarded);
        let mut counter = start;
        while !is_tested_first || holds(counter) {
            course.trips = Some(course.trips + 1).filter(|&trips| trips <= most)?;
            course.span = (course.span.0.min(counter.signed()), course.span.1.max(counter.signed()));
            if !is_tested_first && !self.tests_next && !holds(counter) {
                break;
            }
            for kind in
                [OverflowOp::SAdd, OverflowOp::UAdd].into_iter().filter(|kind| kind.apply(counter, step).1)
            {
                course.flags.remove(kind.parts().1);
            }
            (counter, course.has_stepped) = (counter + step, true);
            if self.tests_next && !holds(counter) {
                break;
            }
        }
        Some(course)
    }
}

/// Draws the numbers for one call. Those that are `fixed` stay as in the `first` call.
fn draw(
    dice: &mut Dice<'_>,
    test: Test,
    first: Numbers,
    fixed: [bool; 3],
    is_wild: bool,
    most: i128,
) -> Numbers {
    let number = |value: i128| Int::from_signed(first.start.width(), value);
    let step = match dice.below(12) {
        _ if fixed[1] => first.step,
        9 if is_wild => -first.step,
        10 if is_wild => number(0),
        11 if is_wild => dice.number(first.step.width()),
        _ => number(first.step.signed().signum() * dice.pick(&[1, 1, 2, 3, 4])),
    };
    let distance = number(dice.between(0..=most - 1)) * step + number(dice.pick(&[0, 0, 0, 1, -1]));
    let anchor = if is_wild { dice.extreme(step.width()) } else { number(dice.pick(&[0, 0, 0, 1, 2])) };
    let starts_there = if is_wild { dice.flip() } else { !step.is_negative() };
    let start = match fixed {
        [true, ..] => first.start,
        [_, _, true] => first.limit.sext(step.width()) - distance,
        _ if starts_there => anchor,
        _ => anchor - distance,
    };
    let limit = match dice.below(10) {
        _ if fixed[2] => first.limit,
        7 => test.compared(start),
        8 => test.compared(start - step),
        9 if is_wild => dice.extreme(width(test.compared_as.0)),
        _ => test.compared(start + distance),
    };
    Numbers { start, step, limit }
}

impl Generator<'_, '_> {
    fn loop_test(&mut self, ty: Type, is_rising: bool, is_wild: bool) -> Test {
        use IntPred::*;
        let shape = self.dice.weighted(&[
            (4, Shape::Guarded),
            (3, Shape::Bottom),
            (4, Shape::Top),
            (1, Shape::Middle),
        ]);
        let natural = self.dice.pick(&[Slt, Ult, Ne, Slt, Ult, Sle, Ule]);
        let pred = if is_wild && self.dice.one_in(6) {
            self.dice.pick(IntPred::ALL)
        } else if is_rising {
            natural
        } else {
            natural.swapped()
        };
        let tests_next = shape == Shape::Guarded || shape == Shape::Bottom && !self.dice.one_in(3);
        let compared = if self.dice.one_in(8) { self.int_type() } else { ty };
        Test { shape, pred, tests_next, compared_as: (compared, self.dice.flip()) }
    }

    /// A counter that takes at most `most` trips. A wild one starts or ends where its type wraps.
    pub(super) fn counter(&mut self, most: i128) -> Counter {
        for _ in 0..6 {
            if let Some(counter) = self.try_counter(most) {
                return counter;
            }
        }
        self.upward_counter(Type::I32, Shape::Top, 0, [most.min(3); CALLS])
    }

    fn try_counter(&mut self, most: i128) -> Option<Counter> {
        let is_wild = self.dice.below(5) >= 3;
        // Four bits wrap within the trips that there is time for.
        let ty = if is_wild && most > 16 && self.dice.flip() {
            Type::Int(4)
        } else if is_wild {
            self.int_type()
        } else {
            self.dice.pick(&[Type::I64, Type::I32, Type::I64, Type::I32, Type::I8, Type::I16])
        };
        let size = if is_wild && self.dice.one_in(8) {
            self.dice.number(width(ty)).signed()
        } else {
            self.dice.pick(&[1, 1, 1, 1, 2, 3, 4])
        };
        let step = Int::from_signed(width(ty), if self.dice.one_in(3) { size.wrapping_neg() } else { size });
        let test = self.loop_test(ty, !step.is_negative(), is_wild);
        let fixed = [!self.dice.one_in(3), !self.dice.one_in(6), self.dice.one_in(3)];

        let (mut first, mut calls) = (Numbers { start: step, step, limit: step }, Vec::new());
        for call in 0..CALLS {
            let fixed = if call == 0 { [false, true, false] } else { fixed };
            let found = (0..4).find_map(|_| {
                let numbers = draw(self.dice, test, first, fixed, is_wild, most);
                Some((numbers, test.simulate(numbers, most)?))
            });
            calls.push(found.or_else(|| Some((first, test.simulate(first, most).filter(|_| call > 0)?)))?);
            first = calls[0].0;
        }
        let numbers = |part: fn(Numbers) -> Int| std::array::from_fn(|call| part(calls[call].0));
        let (steps, is_unused) =
            (numbers(|numbers| numbers.step), std::array::from_fn(|call| !calls[call].1.has_stepped));
        let step = if is_unused.contains(&true) && self.dice.one_in(4) {
            self.poisoned(steps, is_unused)
        } else {
            self.known_or_hidden("step", steps).value
        };
        Some(Counter {
            test,
            start: self.known_or_hidden("start", numbers(|numbers| numbers.start)).value,
            step,
            limit: self.known_or_hidden("limit", numbers(|numbers| numbers.limit)).value,
            flags: calls.iter().fold(Flags::all(), |flags, (_, course)| flags & course.flags),
            spans: std::array::from_fn(|call| (clamped(calls[call].1.span.0), clamped(calls[call].1.span.1))),
            most_trips: calls.iter().map(|(_, course)| course.trips).max()?,
            is_idle: std::array::from_fn(|call| test.shape.is_idle(calls[call].1.trips)),
        })
    }

    /// `for i in start..limit`, with small numbers.
    pub(super) fn upward_counter(
        &mut self,
        ty: Type,
        shape: Shape,
        start: i128,
        limits: [i128; CALLS],
    ) -> Counter {
        let start = self.known(Int::from_signed(width(ty), start));
        let limit = self.known_or_hidden("n", limits.map(|limit| Int::from_signed(width(ty), limit)));
        self.counter_between(shape, start, limit)
    }

    /// `for i in start..limit`, for ends that are small and not negative.
    pub(super) fn counter_between(&mut self, shape: Shape, start: Spanned, limit: Spanned) -> Counter {
        let ty = self.func.ty(start.value);
        let is_tested_first = matches!(shape, Shape::Top | Shape::Guarded);
        let reaches_limit =
            (0..CALLS).all(|call| start.spans[call].1 < limit.spans[call].0 + i128::from(is_tested_first));
        let pred = self.dice.pick(&[
            IntPred::Slt,
            IntPred::Ult,
            if reaches_limit { IntPred::Ne } else { IntPred::Slt },
        ]);
        let span = |call: usize| (start.spans[call].0, start.spans[call].1.max(limit.spans[call].1 - 1));
        Counter {
            test: Test { shape, pred, tests_next: shape != Shape::Top, compared_as: (ty, true) },
            start: start.value,
            step: self.func.int(ty, 1),
            limit: limit.value,
            flags: Flags::NSW | Flags::NUW,
            spans: std::array::from_fn(span),
            most_trips: (limit.greatest() - start.least()).max(1),
            is_idle: std::array::from_fn(|call| shape.is_idle(limit.spans[call].1 - start.spans[call].0)),
        }
    }
}
