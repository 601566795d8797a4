//! Linear inequalities over whole numbers, and a bounded search for what they imply.

use smallvec::{SmallVec, smallvec};

/// How many inequalities one bound may combine.
const MAX_CHAIN: u32 = 5;
/// How many combinations the search for one bound may try.
const MAX_TRIES: u32 = 32;
const MAX_INEQUALITIES: usize = 64;
const LOOSE: u128 = 1 << 30;

/// A constant plus multiples of variables. Arithmetic that overflows gives `None`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Form {
    constant: i128,
    /// By rising variable, without zeros.
    terms: SmallVec<[(u32, i64); 4]>,
}

impl Form {
    pub fn constant(constant: i128) -> Self {
        Self { constant, terms: SmallVec::new() }
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn offset(&self, by: i128) -> Option<Self> {
        Some(Self { constant: self.constant.checked_add(by)?, terms: SmallVec::from_slice(&self.terms) })
    }

    pub fn times(&self, factor: i128) -> Option<Self> {
        Self::constant(0).plus(self, factor)
    }

    /// `self + factor * other`
    pub fn plus(&self, other: &Self, factor: i128) -> Option<Self> {
        match i64::try_from(factor) {
            Ok(factor) => self.combine(1, other, factor),
            Err(_) => self.offset(other.as_constant()?.checked_mul(factor)?),
        }
    }

    /// `scale * self + factor * other`
    fn combine(&self, scale: i64, other: &Self, factor: i64) -> Option<Self> {
        let mut sum =
            Self::constant(multiply(self.constant, scale)?.checked_add(multiply(other.constant, factor)?)?);
        let (mut ours, mut theirs) = (&self.terms[..], &other.terms[..]);
        while let Some(variable) = ours.first().into_iter().chain(theirs.first()).map(|term| term.0).min() {
            let take = |terms: &mut &[(u32, i64)], by: i64| match **terms {
                [(first, coefficient), ..] if first == variable => {
                    *terms = &terms[1..];
                    coefficient.checked_mul(by)
                }
                _ => Some(0),
            };
            let coefficient = take(&mut ours, scale)?.checked_add(take(&mut theirs, factor)?)?;
            if coefficient != 0 {
                sum.terms.push((variable, coefficient));
            }
        }
        Some(sum)
    }

    fn coefficient(&self, variable: u32) -> i64 {
        self.terms.iter().find(|term| term.0 == variable).map_or(0, |term| term.1)
    }
}

/// Most factors are 1 or -1, and a checked product of 128 bits is slow.
fn multiply(number: i128, factor: i64) -> Option<i128> {
    match factor {
        1 => Some(number),
        -1 => number.checked_neg(),
        _ => number.checked_mul(factor.into()),
    }
}

/// Rounds down.
fn divide(number: i128, divisor: u64) -> i128 {
    if divisor == 1 { number } else { number.div_euclid(divisor.into()) }
}

struct Variable {
    least: i128,
    most: i128,
    /// Two forms over earlier variables, one of which it equals.
    cases: Option<Box<[Form; 2]>>,
    /// The inequalities in which its coefficient is negative, and positive, as sets of bits.
    occurs_in: [u64; 2],
}

/// Variables with bounds, and forms that are known not to be negative.
#[derive(Default)]
pub(super) struct System {
    variables: Vec<Variable>,
    inequalities: Vec<Form>,
    /// Those with a huge constant, as a set of bits. They come from the limits of types, and seldom decide an order.
    loose: u64,
}

impl System {
    pub fn variable(&mut self, (least, most): (i128, i128), cases: Option<[Form; 2]>) -> Form {
        self.variables.push(Variable { least, most, cases: cases.map(Box::new), occurs_in: [0; 2] });
        Form { constant: 0, terms: smallvec![(self.variables.len() as u32 - 1, 1)] }
    }

    /// Records that `a + gap <= b`.
    pub fn order(&mut self, a: &Form, gap: i128, b: &Form) {
        let Some(form) = b.plus(a, -1).and_then(|form| form.offset(-gap)) else { return };
        match form.terms[..] {
            [] => {}
            [(variable, coefficient)] => {
                let variable = &mut self.variables[variable as usize];
                let bound = divide(form.constant, coefficient.unsigned_abs());
                if coefficient > 0 {
                    variable.least = variable.least.max(bound.saturating_neg());
                } else {
                    variable.most = variable.most.min(bound);
                }
            }
            _ if self.inequalities.len() < MAX_INEQUALITIES && !self.inequalities.contains(&form) => {
                for &(variable, coefficient) in &form.terms {
                    self.variables[variable as usize].occurs_in[usize::from(coefficient > 0)] |=
                        1 << self.inequalities.len();
                }
                self.loose |= u64::from(form.constant.unsigned_abs() >= LOOSE) << self.inequalities.len();
                self.inequalities.push(form);
            }
            _ => {}
        }
    }

    pub fn equate(&mut self, a: &Form, b: &Form) {
        self.order(a, 0, b);
        self.order(b, 0, a);
    }

    /// Whether `a + gap <= b` follows.
    pub fn implies(&self, a: &Form, gap: i128, b: &Form) -> bool {
        b.plus(a, -1).and_then(|form| self.lower_bound(form, Some(gap))).is_some_and(|bound| bound >= gap)
    }

    /// The best lower bound that the search finds; it stops at one that is `enough`.
    pub fn lower_bound(&self, form: Form, enough: Option<i128>) -> Option<i128> {
        self.search(form, enough.unwrap_or(i128::MAX), 0, &mut { MAX_TRIES })
    }

    /// The least value of one term.
    fn least(&self, (variable, coefficient): (u32, i64)) -> Option<i128> {
        let variable = &self.variables[variable as usize];
        multiply(if coefficient > 0 { variable.least } else { variable.most }, coefficient)
    }

    /// Gets rid of the newest variable in each possible way: by an inequality that is not `used` yet, by cases,
    /// or by its own bound.
    fn search(&self, mut form: Form, enough: i128, used: u64, tries: &mut u32) -> Option<i128> {
        let mut best =
            form.terms.iter().try_fold(form.constant, |sum, &term| sum.checked_add(self.least(term)?));
        while let Some(&(variable, own)) = form.terms.last() {
            let Variable { cases, occurs_in, .. } = &self.variables[variable as usize];
            let mut candidates = occurs_in[usize::from(own > 0)] & !used;
            let others = (0..).zip(&self.variables).filter(|&(other, _)| form.coefficient(other) == 0);
            let widening = others.fold(0, |all, (_, other)| all | other.occurs_in[0] | other.occurs_in[1]);
            // Inequalities that bring in a further variable are tried later, and those that bring in a huge number last.
            let sharp = if form.constant.unsigned_abs() < LOOSE { !self.loose } else { u64::MAX };
            let ranks = [sharp & !widening, sharp, u64::MAX];
            while let Some(at) = ranks.iter().find_map(|rank| (candidates & rank).checked_ilog2()) {
                if best >= Some(enough) || *tries == 0 || used.count_ones() == MAX_CHAIN {
                    return best;
                }
                (candidates, *tries) = (candidates ^ 1 << at, *tries - 1);
                best = best.max(self.eliminate(&form, at, enough, used, tries));
            }
            if best >= Some(enough) || *tries == 0 {
                return best;
            }
            form.terms.pop();
            if let Some(cases) = cases {
                *tries -= 1;
                let [a, b] =
                    [0, 1].map(|case| self.search(form.combine(1, &cases[case], own)?, enough, used, tries));
                best = best.max(a.min(b));
            }
            match self.least((variable, own)).and_then(|least| form.constant.checked_add(least)) {
                Some(constant) => form.constant = constant,
                None => break,
            }
        }
        best
    }

    /// Searches on with the newest variable of `form` cancelled by the inequality `at`.
    fn eliminate(&self, form: &Form, at: u32, enough: i128, used: u64, tries: &mut u32) -> Option<i128> {
        let (&(variable, own), known) = (form.terms.last()?, &self.inequalities[at as usize]);
        let scale = known.coefficient(variable).checked_abs()?;
        let rest = form.combine(scale, known, -own.checked_abs()?)?;
        let needed = match scale {
            1 => enough,
            _ => enough.saturating_sub(1).saturating_mul(scale.into()).saturating_add(1),
        };
        let bound = self.search(rest, needed, used | 1 << at, tries)?;
        Some(divide(bound.checked_add((scale - 1).into())?, scale.unsigned_abs()))
    }
}
