//! Intervals of integers.

use crate::Sign;
use loopwright_ir::{Int, IntPred};

const SIGNS: [Sign; 2] = [Sign::Unsigned, Sign::Signed];

/// The least and the greatest value that an integer can have, read with and without a sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    /// For each reading, the distances of both ends from the least number.
    ends: [[u128; 2]; 2],
    width: u8,
}

impl Range {
    pub(crate) fn full(width: u32) -> Self {
        Self { ends: [[0, Int::unsigned_max(width).unsigned()]; 2], width: width as u8 }
    }

    /// The numbers that are met on counting up from `first` to `last`, which may wrap.
    pub(crate) fn between(first: Int, last: Int) -> Self {
        let full = Self::full(first.width());
        // Counting from the least signed number instead of from zero flips the top bit.
        let ends = [0, 1 << (first.width() - 1)].map(|flip: u128| {
            let ends = [first.unsigned() ^ flip, last.unsigned() ^ flip];
            if ends[0] <= ends[1] { ends } else { full.ends[0] }
        });
        Self { ends, ..full }
    }

    /// What is left of the whole numbers from `least` to `most` in `width` bits.
    pub(crate) fn wrapping(width: u32, (least, most): (i128, i128)) -> Self {
        Self::spanning(Int::from_signed(width, least), Some(most.abs_diff(least)))
    }

    fn spanning(first: Int, span: Option<u128>) -> Self {
        match span.filter(|&span| first.with(span).unsigned() == span) {
            Some(span) => Self::between(first, first + first.with(span)),
            None => Self::full(first.width()),
        }
    }

    fn end(self, sign: Sign, index: usize) -> Int {
        let least = sign.least(self.width.into());
        least + least.with(self.ends[sign as usize][index])
    }

    /// The least value.
    pub fn min(self, sign: Sign) -> Int {
        self.end(sign, 0)
    }

    /// The greatest value.
    pub fn max(self, sign: Sign) -> Int {
        self.end(sign, 1)
    }

    /// Whether `int` is not ruled out.
    pub fn contains(self, int: Int) -> bool {
        SIGNS.iter().all(|&sign| {
            sign.at_most().holds(self.min(sign), int) && sign.at_most().holds(int, self.max(sign))
        })
    }

    /// Whether the top bit is clear.
    pub fn is_non_negative(self) -> bool {
        !self.min(Sign::Signed).is_negative()
    }

    /// Whether truncation to `width` bits loses nothing.
    pub fn fits(self, sign: Sign, width: u32) -> bool {
        let survives =
            |end: Int| end == sign.pick(end.zext(width).zext(end.width()), end.sext(width).sext(end.width()));
        survives(self.min(sign)) && survives(self.max(sign))
    }

    /// Whether `pred` holds between every value of this range and every value of `other`.
    pub fn always(self, pred: IntPred, other: Self) -> bool {
        let sign = Sign::of(pred);
        match pred {
            IntPred::Eq => self.always(IntPred::Ule, other) && other.always(IntPred::Ule, self),
            IntPred::Ne => {
                SIGNS.iter().any(|sign| self.always(sign.less(), other) || other.always(sign.less(), self))
            }
            _ if pred.is_less() => pred.holds(self.max(sign), other.min(sign)),
            _ => pred.holds(self.min(sign), other.max(sign)),
        }
    }

    /// Both ends as whole numbers.
    pub(crate) fn interval(self, sign: Sign) -> Option<(i128, i128)> {
        sign.read(self.min(sign)).zip(sign.read(self.max(sign)))
    }

    fn span(self, sign: Sign) -> u128 {
        let [least, most] = self.ends[sign as usize];
        most - least
    }

    fn tighter_sign(self) -> Sign {
        if self.span(Sign::Unsigned) < self.span(Sign::Signed) { Sign::Unsigned } else { Sign::Signed }
    }

    pub(crate) fn intersect(mut self, other: Self) -> Self {
        self.narrow(other);
        for sign in [Sign::Unsigned, Sign::Signed, Sign::Unsigned] {
            self.narrow(Self::between(self.min(sign), self.max(sign)));
        }
        self
    }

    /// Ranges that do not meet describe code that never runs, of which anything may be said.
    fn narrow(&mut self, other: Self) {
        for (own, other) in self.ends.iter_mut().zip(other.ends) {
            let common = [own[0].max(other[0]), own[1].min(other[1])];
            if common[0] <= common[1] {
                *own = common;
            }
        }
    }

    pub(crate) fn union(mut self, other: Self) -> Self {
        for (own, other) in self.ends.iter_mut().zip(other.ends) {
            *own = [own[0].min(other[0]), own[1].max(other[1])];
        }
        self
    }

    pub(crate) fn add(self, other: Self) -> Self {
        let (a, b) = (self.tighter_sign(), other.tighter_sign());
        Self::spanning(self.min(a) + other.min(b), self.span(a).checked_add(other.span(b)))
    }

    pub(crate) fn mul(self, other: Self) -> Self {
        let intervals = self.interval(self.tighter_sign()).zip(other.interval(other.tighter_sign()));
        let width = self.width.into();
        intervals
            .and_then(|(a, b)| product(a, b))
            .map_or(Self::full(width), |product| Self::wrapping(width, product))
    }

    pub(crate) fn truncate(self, width: u32) -> Self {
        let sign = self.tighter_sign();
        Self::spanning(self.min(sign).zext(width), Some(self.span(sign)))
    }

    /// The image under a function that never falls as its argument rises.
    pub(crate) fn map_rising(self, sign: Sign, function: impl Fn(Int) -> Int) -> Self {
        Self::between(function(self.min(sign)), function(self.max(sign)))
    }
}

/// The product of two intervals of whole numbers.
pub(crate) fn product(a: (i128, i128), b: (i128, i128)) -> Option<(i128, i128)> {
    let corners =
        [a.0.checked_mul(b.0)?, a.0.checked_mul(b.1)?, a.1.checked_mul(b.0)?, a.1.checked_mul(b.1)?];
    corners.into_iter().min().zip(corners.into_iter().max())
}

/// The sum of two intervals of whole numbers.
pub(crate) fn sum(a: (i128, i128), b: (i128, i128)) -> Option<(i128, i128)> {
    a.0.checked_add(b.0).zip(a.1.checked_add(b.1))
}

/// Whether an interval of whole numbers can be held in `width` bits.
pub(crate) fn is_representable((least, most): (i128, i128), sign: Sign, width: u32) -> bool {
    [least, most].iter().all(|&end| sign.read(Int::from_signed(width, end)) == Some(end))
}
