//! Linear inequalities over whole numbers, and a bounded search for what they imply.

use smallvec::{SmallVec, smallvec};

/// How many inequalities one bound may combine.
const MAX_CHAIN: u32 = 5;
/// How many combinations the search for one bound may try.
const MAX_TRIES: u32 = 32;
const MAX_INEQUALITIES: usize = 64;

/// A constant plus multiples of variables. Arithmetic that overflows gives `None`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Form {
    constant: i128,
    /// By rising variable, without zeros.
    terms: SmallVec<[(u32, i64); 3]>,
}

impl Form {
    pub fn constant(constant: i128) -> Self {
        Self { constant, terms: SmallVec::new() }
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn offset(&self, by: i128) -> Option<Self> {
        Some(Self { constant: self.constant.checked_add(by)?, terms: self.terms.clone() })
    }

    pub fn times(&self, factor: i128) -> Option<Self> {
        Self::constant(0).plus(self, factor)
    }

    /// `self + factor * other`
    pub fn plus(&self, other: &Self, factor: i128) -> Option<Self> {
        let mut sum = self.offset(other.constant.checked_mul(factor)?)?;
        for &(variable, coefficient) in &other.terms {
            let change = i64::try_from(factor).ok()?.checked_mul(coefficient)?;
            match sum.terms.binary_search_by_key(&variable, |term| term.0) {
                Ok(at) => sum.terms[at].1 = sum.terms[at].1.checked_add(change)?,
                Err(at) => sum.terms.insert(at, (variable, change)),
            }
        }
        sum.terms.retain(|term| term.1 != 0);
        Some(sum)
    }

    fn coefficient(&self, variable: u32) -> i128 {
        self.terms.iter().find(|term| term.0 == variable).map_or(0, |term| term.1.into())
    }
}

struct Variable {
    least: i128,
    most: i128,
    /// Two forms over earlier variables, one of which it equals.
    cases: Option<Box<[Form; 2]>>,
}

/// Variables with bounds, and forms that are known not to be negative.
#[derive(Default)]
pub(super) struct System {
    variables: Vec<Variable>,
    inequalities: Vec<Form>,
}

impl System {
    pub fn variable(&mut self, (least, most): (i128, i128), cases: Option<[Form; 2]>) -> Form {
        self.variables.push(Variable { least, most, cases: cases.map(Box::new) });
        Form { constant: 0, terms: smallvec![(self.variables.len() as u32 - 1, 1)] }
    }

    /// Records that `a + gap <= b`.
    pub fn order(&mut self, a: &Form, gap: i128, b: &Form) {
        let Some(form) = b.plus(a, -1).and_then(|form| form.offset(-gap)) else { return };
        match form.terms[..] {
            [] => {}
            [(variable, coefficient)] => {
                let variable = &mut self.variables[variable as usize];
                let bound = form.constant.div_euclid(i128::from(coefficient).abs());
                if coefficient > 0 {
                    variable.least = variable.least.max(bound.saturating_neg());
                } else {
                    variable.most = variable.most.min(bound);
                }
            }
            _ if self.inequalities.len() < MAX_INEQUALITIES && !self.inequalities.contains(&form) => {
                self.inequalities.push(form)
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
        b.plus(a, -1).and_then(|form| self.lower_bound(&form, Some(gap))).is_some_and(|bound| bound >= gap)
    }

    /// The best lower bound that the search finds; it stops at one that is `enough`.
    pub fn lower_bound(&self, form: &Form, enough: Option<i128>) -> Option<i128> {
        self.search(form, enough.unwrap_or(i128::MAX), 0, &mut { MAX_TRIES })
    }

    /// The least value of one term.
    fn least(&self, (variable, coefficient): (u32, i64)) -> Option<i128> {
        let variable = &self.variables[variable as usize];
        if coefficient > 0 { variable.least } else { variable.most }.checked_mul(coefficient.into())
    }

    /// Gets rid of the newest variable in each possible way: by an inequality that is not `used` yet, by cases,
    /// or by its own bound.
    fn search(&self, form: &Form, enough: i128, used: u64, tries: &mut u32) -> Option<i128> {
        let mut best =
            form.terms.iter().try_fold(form.constant, |sum, &term| sum.checked_add(self.least(term)?));
        let mut form = form.clone();
        while let Some(&(variable, coefficient)) = form.terms.last() {
            let own = i128::from(coefficient);
            let candidates =
                self.inequalities.iter().enumerate().rev().filter(|&(at, _)| used >> at & 1 == 0);
            for (at, known) in
                candidates.filter(|(_, known)| known.coefficient(variable).signum() == own.signum())
            {
                if best >= Some(enough) || *tries == 0 || used.count_ones() == MAX_CHAIN {
                    return best;
                }
                *tries -= 1;
                let scale = known.coefficient(variable).abs();
                let rest = form.times(scale).and_then(|scaled| scaled.plus(known, -own.abs()));
                let needed = enough.saturating_sub(1).saturating_mul(scale).saturating_add(1);
                let bound = rest.and_then(|rest| self.search(&rest, needed, used | 1 << at, tries));
                best =
                    best.max(bound.and_then(|bound| Some(bound.checked_add(scale - 1)?.div_euclid(scale))));
            }
            if best >= Some(enough) || *tries == 0 {
                return best;
            }
            form.terms.pop();
            if let Some(cases) = &self.variables[variable as usize].cases {
                *tries -= 1;
                let [a, b] =
                    [0, 1].map(|case| self.search(&form.plus(&cases[case], own)?, enough, used, tries));
                best = best.max(a.min(b));
            }
            let Some(rest) = self.least((variable, coefficient)).and_then(|least| form.offset(least)) else {
                break;
            };
            form = rest;
        }
        best
    }
}
