//! Polynomials over the integers, in the counters and the invariants of a nest.

use crate::semantics::Scalar;
use crate::smt::{Formulas, Term};
use loopwright_ir::{Int, IntPred};
use loopwright_loops::Loop;
use loopwright_scev::{Expr, Scev, Sign};
use std::ops::Add;

/// A number of at most 64 bits.
#[derive(Clone, Debug, PartialEq)]
pub enum Factor {
    Invariant(Expr, Sign),
    /// The back edges that the loop has taken.
    Counter(Loop),
    /// The same at the first of two accesses.
    FirstCounter(Loop),
    /// The greatest of 0 and these.
    Greatest(Vec<Sum>),
}

/// Products of factors, each with its coefficient.
#[derive(Clone, Debug, PartialEq)]
pub struct Sum(Vec<(i128, Vec<Factor>)>);

/// A symbolic run, which knows what each factor is at present.
pub trait State<'f> {
    fn formulas(&self) -> &'f Formulas;
    fn expr(&mut self, expr: Expr) -> Scalar<'f>;
    fn counter(&self, lp: Loop) -> Term<'f>;
    fn first_counter(&self, lp: Loop) -> Term<'f>;
}

impl From<i128> for Sum {
    fn from(number: i128) -> Self {
        Self(vec![(number, Vec::new())])
    }
}

impl From<Factor> for Sum {
    fn from(factor: Factor) -> Self {
        Self(vec![(1, vec![factor])])
    }
}

impl<T: Into<Self>> Add<T> for Sum {
    type Output = Self;

    fn add(self, other: T) -> Self {
        Self([self.0, other.into().0].concat())
    }
}

impl Sum {
    pub fn times(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        let pairs = self.0.iter().flat_map(|left| other.0.iter().map(move |right| (left, right)));
        Self(pairs.map(|((a, left), (b, right))| (a * b, [&left[..], right].concat())).collect())
    }

    /// What is not negative just when this is.
    pub fn complement(&self) -> Self {
        self.times(-1) + -1
    }

    /// Its low `width` bits, which are poison if a factor is.
    pub fn wrapped<'f>(&self, width: u32, state: &mut impl State<'f>) -> Scalar<'f> {
        let formulas = state.formulas();
        let number = |number| formulas.number(Int::from_signed(width.min(128), number)).resize(width, true);
        let mut sum = Scalar::defined(number(0));
        for &(coefficient, ref factors) in &self.0 {
            let mut product = number(coefficient);
            for factor in factors {
                let (Scalar { bits, poison }, is_unsigned) =
                    (factor.value(state), matches!(factor, Factor::Invariant(_, Sign::Unsigned)));
                (product, sum.poison) = (product * bits.resize(width, !is_unsigned), sum.poison | poison);
            }
            sum.bits = sum.bits + product;
        }
        sum
    }

    /// Whether none of the `sums` is negative, and whether one is poison.
    pub fn are_non_negative<'f>(sums: &[Self], state: &mut impl State<'f>) -> [Term<'f>; 2] {
        let formulas = state.formulas();
        sums.iter().fold([formulas.truth(true), formulas.truth(false)], |[all_hold, any_poison], sum| {
            let Scalar { bits, poison } = sum.wrapped(sum.exact_width(), state);
            let zero = formulas.number(false.into()).resize(bits.width(), true);
            [all_hold & bits.compare(IntPred::Sge, zero), any_poison | poison]
        })
    }

    /// Enough bits for it not to wrap.
    fn exact_width(&self) -> u32 {
        let width = |(coefficient, factors): &(i128, Vec<Factor>)| {
            129 - coefficient.unsigned_abs().leading_zeros() + 65 * factors.len() as u32
        };
        self.0.iter().map(width).max().unwrap_or(1) + self.0.len() as u32
    }

    pub fn describe(&self, scev: &Scev<'_>) -> String {
        let (func, _, loops) = scev.subject();
        let factor = |factor: &Factor| match *factor {
            Factor::Invariant(expr, sign) => format!(" * {sign:?}({})", scev.display(expr)),
            Factor::Counter(lp) => format!(" * {}", func.block_label(loops.header(lp))),
            Factor::FirstCounter(lp) => format!(" * first {}", func.block_label(loops.header(lp))),
            Factor::Greatest(ref sums) => {
                format!(
                    " * max(0{})",
                    sums.iter().map(|sum| format!(", {}", sum.describe(scev))).collect::<String>()
                )
            }
        };
        let term = |(coefficient, factors): &(i128, Vec<Factor>)| {
            format!("{coefficient}{}", factors.iter().map(factor).collect::<String>())
        };
        self.0.iter().filter(|term| term.0 != 0).map(term).collect::<Vec<_>>().join(" + ")
    }
}

impl Factor {
    fn value<'f>(&self, state: &mut impl State<'f>) -> Scalar<'f> {
        match *self {
            Self::Invariant(expr, _) => state.expr(expr),
            Self::Counter(lp) => Scalar::defined(state.counter(lp)),
            Self::FirstCounter(lp) => Scalar::defined(state.first_counter(lp)),
            Self::Greatest(ref sums) => {
                // A sum that wrapped here as it does in the program would hide that.
                let width = sums.iter().map(Sum::exact_width).fold(64, u32::max);
                let greatest = sums.iter().fold(Sum::from(0).wrapped(width, state), |a, sum| {
                    let b = sum.wrapped(width, state);
                    let bits = a.bits.compare(IntPred::Slt, b.bits).choose(b.bits, a.bits);
                    Scalar { bits, poison: a.poison | b.poison }
                });
                Scalar { bits: greatest.bits.resize(64, true), ..greatest }
            }
        }
    }
}
