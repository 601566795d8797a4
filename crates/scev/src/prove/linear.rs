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
        loop {
            let term;
            (term, ours, theirs) = match (ours, theirs) {
                ([], []) => break,
                ([(a, x), ours @ ..], [(b, y), theirs @ ..]) if a == b => {
                    ((*a, x.checked_mul(scale)?.checked_add(y.checked_mul(factor)?)?), ours, theirs)
                }
                ([(a, _), ..], [(b, y), theirs @ ..]) if b < a => {
                    ((*b, y.checked_mul(factor)?), ours, theirs)
                }
                ([], [(b, y), theirs @ ..]) => ((*b, y.checked_mul(factor)?), ours, theirs),
                ([(a, x), ours @ ..], _) => ((*a, x.checked_mul(scale)?), ours, theirs),
            };
            if term.1 != 0 {
                sum.terms.push(term);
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
            let is_over = |best: Option<i128>, tries: u32| best >= Some(enough) || tries == 0;
            if is_over(best, *tries) || candidates != 0 && used.count_ones() == MAX_CHAIN {
                return best;
            }
            let ranks = self.ranks(&form, candidates);
            while let Some(at) = ranks.iter().find_map(|rank| (candidates & rank).checked_ilog2()) {
                (candidates, *tries) = (candidates ^ 1 << at, *tries - 1);
                best = best.max(self.eliminate(&form, at, enough, used, tries));
                if is_over(best, *tries) {
                    return best;
                }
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

    /// The order in which to try these inequalities on `form`, as growing sets of bits. Those that bring in a further
    /// variable come later, and those that bring in a huge number last.
    fn ranks(&self, form: &Form, candidates: u64) -> [u64; 3] {
        if candidates & candidates.wrapping_sub(1) == 0 {
            return [candidates; 3];
        }
        let sharp = if form.constant.unsigned_abs() < LOOSE { candidates & !self.loose } else { candidates };
        let (mut closed, mut left) = (0, sharp);
        while let Some(at) = left.checked_ilog2() {
            let terms = &self.inequalities[at as usize].terms;
            closed |= u64::from(terms.iter().all(|term| form.coefficient(term.0) != 0)) << at;
            left ^= 1 << at;
        }
        [closed, sharp, candidates]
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
