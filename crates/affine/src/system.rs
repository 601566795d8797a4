//! Small systems of linear constraints over the integers: Fourier-Motzkin elimination, made exact as in Pugh's
//! Omega test.
//!
//! A variable `x` goes by pairing each lower bound `a*x >= L` with each upper bound `b*x <= U`:
//!
//! | | condition | meaning |
//! | --- | --- | --- |
//! | real shadow | `a*U - b*L >= 0` | there is a rational `x` |
//! | dark shadow | `a*U - b*L >= (a - 1)*(b - 1)` | there is surely an integer `x` |
//!
//! The two agree if `a` or `b` is 1, as in most loop nests. Otherwise a solution outside the dark shadow lies
//! close above some lower bound, on one of the few planes `a*x = L + k`. These splinters are tried one by one.

use crate::poly::gcd;
use smallvec::{SmallVec, smallvec};

/// The constraints that one query may create or copy.
const BUDGET: usize = 20_000;
/// The most constraints of one system. Normalizing compares them pair by pair.
const MAX_ROWS: usize = 200;
/// No number is larger, so that sums and negations cannot overflow.
const MAX_NUMBER: u128 = 1 << 120;

/// A query needed too many constraints, or too large numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the system of constraints is too large")]
pub struct OutOfBudget;

/// The least and the greatest value. An end is `None` if there is no bound on that side.
pub type Bounds = (Option<i128>, Option<i128>);

/// `constant + Σ coefficient * variable`, which is 0 if `is_equality` and otherwise at least 0.
#[derive(Clone, Debug)]
struct Row {
    coefficients: SmallVec<[i128; 10]>,
    constant: i128,
    is_equality: bool,
}

/// `a*x + b*y`
fn weighted(a: i128, x: i128, b: i128, y: i128) -> Result<i128, OutOfBudget> {
    // Most factors are tiny, and a checked product of 128 bits is slow.
    let times = |factor: i128, number: i128| match (i64::try_from(factor), i64::try_from(number)) {
        (Ok(factor), Ok(number)) => Some(i128::from(factor) * i128::from(number)),
        _ => factor.checked_mul(number),
    };
    let sum = times(a, x).zip(times(b, y)).and_then(|(left, right)| left.checked_add(right));
    sum.filter(|sum| sum.unsigned_abs() <= MAX_NUMBER).ok_or(OutOfBudget)
}

impl Row {
    /// A positive multiple of this row plus a multiple of `other`, in which `variable` cancels.
    fn cancelled(&self, other: &Self, variable: usize) -> Result<Self, OutOfBudget> {
        let (ours, theirs) = (self.coefficients[variable], other.coefficients[variable]);
        let (a, b) = (theirs.abs(), -ours * theirs.signum());
        debug_assert!(a > 0 && (b > 0 || other.is_equality));
        let mut row = Self { constant: weighted(a, self.constant, b, other.constant)?, ..self.clone() };
        for (x, &y) in row.coefficients.iter_mut().zip(&other.coefficients) {
            *x = weighted(a, *x, b, y)?;
        }
        Ok(row)
    }

    /// Divides by the common factor, which tightens an inequality: `2x - 1 >= 0` becomes `x - 1 >= 0`. Returns
    /// its truth if that is the same for all values of the variables.
    fn normalize(&mut self) -> Option<bool> {
        match self.coefficients.iter().fold(0, |factor, &coefficient| gcd(factor, coefficient)) {
            0 => Some(self.constant == 0 || self.constant > 0 && !self.is_equality),
            1 => None,
            factor if self.is_equality && self.constant % factor != 0 => Some(false),
            factor => {
                self.coefficients.iter_mut().for_each(|coefficient| *coefficient /= factor);
                self.constant = self.constant.div_euclid(factor);
                None
            }
        }
    }
}

/// A conjunction of linear equations and inequalities in integer variables, which are numbered from 0.
#[derive(Clone, Debug, Default)]
pub struct System {
    variables: usize,
    rows: Vec<Row>,
    is_contradictory: bool,
    is_too_large: bool,
}

impl System {
    /// Adds the constraint `constant + Σ coefficient * variable >= 0`.
    pub fn add_inequality(&mut self, terms: &[(usize, i128)], constant: i128) {
        self.add(terms, constant, false);
    }

    /// Adds the constraint `constant + Σ coefficient * variable == 0`.
    pub fn add_equality(&mut self, terms: &[(usize, i128)], constant: i128) {
        self.add(terms, constant, true);
    }

    fn add(&mut self, terms: &[(usize, i128)], constant: i128, is_equality: bool) {
        let variables = terms.iter().map(|term| term.0 + 1).fold(self.variables, usize::max);
        if variables > self.variables {
            self.variables = variables;
            self.rows.iter_mut().for_each(|row| row.coefficients.resize(variables, 0));
        }
        let mut row = Row { coefficients: smallvec![0; variables], constant, is_equality };
        for &(variable, coefficient) in terms {
            row.coefficients[variable] = row.coefficients[variable].saturating_add(coefficient);
        }
        self.is_too_large |=
            row.coefficients.iter().chain([&constant]).any(|n| n.unsigned_abs() > MAX_NUMBER);
        self.rows.push(row);
    }

    /// Whether no integers satisfy it.
    ///
    /// # Errors
    /// If the answer takes too much work.
    pub fn is_empty(&self) -> Result<bool, OutOfBudget> {
        self.clone().has_no_solution(&mut { BUDGET })
    }

    /// The system whose solutions give the `kept` variables exactly the values that the solutions of this one do.
    ///
    /// Another variable is still [mentioned](Self::mentions) only if inequalities alone cannot say what it
    /// does, as `y` in `x == 2y`.
    ///
    /// # Errors
    /// If the answer takes too much work.
    pub fn project(&self, kept: &[usize]) -> Result<Self, OutOfBudget> {
        let mut projection = self.clone();
        projection.eliminate_exactly(kept, &mut { BUDGET })?;
        Ok(projection)
    }

    /// Whether a constraint has `variable` in it.
    pub fn mentions(&self, variable: usize) -> bool {
        variable < self.variables && self.rows.iter().any(|row| row.coefficients[variable] != 0)
    }

    /// The least and the greatest value that `variable` has in a solution, unless there is no solution.
    ///
    /// # Errors
    /// If the answer takes too much work.
    pub fn bounds(&self, variable: usize) -> Result<Option<Bounds>, OutOfBudget> {
        let (projection, budget) = (self.project(&[variable])?, &mut { BUDGET });
        let is_exact = (0..self.variables).all(|other| other == variable || !projection.mentions(other));
        if projection.is_contradictory || !is_exact && projection.clone().has_no_solution(budget)? {
            return Ok(None);
        }
        let mut shadow = projection.clone();
        shadow.eliminate_loosely(&[variable], budget)?;
        let mut bounds = [None, None];
        for (bound, sign) in bounds.iter_mut().zip([1, -1]) {
            // What is left is of the form `±variable + constant`, at most once for each side.
            let on_side = |row: &&Row| row.is_equality || row.coefficients[variable] == sign;
            let Some(row) = shadow.rows.iter().find(on_side) else { continue };
            let loose = -row.constant * row.coefficients[variable] * sign;
            *bound =
                Some(sign * if is_exact { loose } else { projection.least(variable, sign, loose, budget)? });
        }
        Ok(Some(bounds.into()))
    }

    /// The least value of `sign * variable`, which is `low` or more. The system has a solution.
    fn least(
        &self,
        variable: usize,
        sign: i128,
        mut low: i128,
        budget: &mut usize,
    ) -> Result<i128, OutOfBudget> {
        // It is mostly near `low`, so the steps start small, and start so again after each overshoot.
        let mut step = 1;
        loop {
            let (mut below, end) = (self.clone(), weighted(1, low, 1, step)?);
            below.add_inequality(&[(variable, -sign)], end - 1);
            match below.has_no_solution(budget)? {
                true => (low, step) = (end, 2 * step),
                false if step == 1 => return Ok(low),
                false => step = 1,
            }
        }
    }

    fn has_no_solution(self, budget: &mut usize) -> Result<bool, OutOfBudget> {
        let mut cases = vec![self];
        while let Some(mut case) = cases.pop() {
            case.eliminate_exactly(&[], budget)?;
            if case.is_contradictory {
                continue;
            }
            debug_assert!(case.rows.iter().all(|row| !row.is_equality));
            let Some((variable, _)) = case.cheapest(&[]) else { return Ok(false) };
            let mut real = case.clone();
            real.eliminate_loosely(&[], budget)?;
            if !real.is_contradictory {
                case.splinter(variable, &mut cases, budget)?;
                case.shadow(variable, Shadow::Dark)?;
                cases.push(case);
            }
        }
        Ok(true)
    }

    /// Adds to `cases` the planes that hold all solutions outside the dark shadow of `variable`.
    fn splinter(
        &self,
        variable: usize,
        cases: &mut Vec<Self>,
        budget: &mut usize,
    ) -> Result<(), OutOfBudget> {
        let steepest = self.rows.iter().map(|row| -row.coefficients[variable]).max().unwrap_or(1);
        for lower in self.rows.iter().filter(|row| row.coefficients[variable] > 0) {
            let a = lower.coefficients[variable];
            for above in 0..=weighted(a, steepest - 1, -1, steepest)?.div_euclid(steepest) {
                *budget = budget.checked_sub(self.rows.len()).ok_or(OutOfBudget)?;
                let mut case = self.clone();
                case.rows.push(Row { constant: lower.constant - above, is_equality: true, ..lower.clone() });
                cases.push(case);
            }
        }
        Ok(())
    }

    /// Removes those variables, other than the `kept` ones, that can go without adding a solution.
    fn eliminate_exactly(&mut self, kept: &[usize], budget: &mut usize) -> Result<(), OutOfBudget> {
        loop {
            self.normalize(budget)?;
            if self.use_equality(kept)? {
                continue;
            }
            let Some((variable, true)) = self.cheapest(kept) else { return Ok(()) };
            self.shadow(variable, Shadow::Real)?;
        }
    }

    /// Removes all variables but the `kept` ones. This may add solutions.
    fn eliminate_loosely(&mut self, kept: &[usize], budget: &mut usize) -> Result<(), OutOfBudget> {
        loop {
            self.eliminate_exactly(kept, budget)?;
            // An equation that still has another variable only says that something is a multiple.
            self.rows.retain(|row| !row.is_equality || others(row, kept).next().is_none());
            let Some((variable, _)) = self.cheapest(kept) else { return Ok(()) };
            self.shadow(variable, Shadow::Real)?;
        }
    }

    /// Tightens each row, keeps the stricter of parallel ones, and finds equations and contradictions among
    /// opposite ones.
    fn normalize(&mut self, budget: &mut usize) -> Result<(), OutOfBudget> {
        let is_affordable = !self.is_too_large && self.rows.len() <= MAX_ROWS;
        *budget = budget.checked_sub(self.rows.len()).filter(|_| is_affordable).ok_or(OutOfBudget)?;
        let mut rows: Vec<Row> = Vec::with_capacity(self.rows.len());
        for mut row in std::mem::take(&mut self.rows) {
            if let Some(truth) = row.normalize() {
                self.is_contradictory |= !truth;
                continue;
            }
            // The row allows its linear part the values from `low` to `high`, and so do those along it.
            let (mut low, mut high) =
                (-row.constant, if row.is_equality { -row.constant } else { i128::MAX });
            rows.retain(|old| {
                let pairs = || old.coefficients.iter().zip(&row.coefficients);
                let is_parallel = pairs().all(|(a, b)| a == b);
                if !is_parallel && !pairs().all(|(a, b)| *a == -b) {
                    return true;
                }
                let end = if is_parallel { -old.constant } else { old.constant };
                low = if is_parallel || old.is_equality { low.max(end) } else { low };
                high = if !is_parallel || old.is_equality { high.min(end) } else { high };
                false
            });
            self.is_contradictory |= low > high;
            if low < high && high < i128::MAX {
                let coefficients = row.coefficients.iter().map(|coefficient| -coefficient).collect();
                rows.push(Row { coefficients, constant: high, is_equality: false });
            }
            rows.push(Row { constant: -low, is_equality: low == high, ..row });
        }
        // The one row of a contradiction is kept in the flag, so that no variable is left to work on.
        self.rows = if self.is_contradictory { Vec::new() } else { rows };
        Ok(())
    }

    /// Takes one step toward solving an equation for a variable that is not `kept`. Returns whether there was one.
    fn use_equality(&mut self, kept: &[usize]) -> Result<bool, OutOfBudget> {
        for at in 0..self.rows.len() {
            let row = &self.rows[at];
            let smallest = others(row, kept).min_by_key(|&variable| row.coefficients[variable].abs());
            let Some(pivot) = smallest.filter(|_| row.is_equality) else { continue };
            let (size, second) = (row.coefficients[pivot], others(row, kept).find(|&other| other != pivot));
            if let Some(second) = second.filter(|_| size.abs() > 1) {
                // A step of Euclid's algorithm: `3x + 7y` is `3x' + y`, where `x' = x + 2y` is as free as `x` was.
                let quotient = row.coefficients[second] / size;
                for row in &mut self.rows {
                    row.coefficients[second] =
                        weighted(1, row.coefficients[second], -quotient, row.coefficients[pivot])?;
                }
                return Ok(true);
            }
            let is_elsewhere = self.rows.iter().filter(|row| row.coefficients[pivot] != 0).count() > 1;
            if is_elsewhere || size.abs() == 1 {
                let equation = self.rows.swap_remove(at);
                for row in self.rows.iter_mut().filter(|row| row.coefficients[pivot] != 0) {
                    *row = row.cancelled(&equation, pivot)?;
                }
                // With a larger coefficient, it goes on saying that the rest is a multiple of that.
                self.rows.extend((size.abs() > 1).then_some(equation));
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The variable of the inequalities to remove next, and whether its two shadows agree. Those for which they do
    /// come first, and then those with the fewest pairs of bounds.
    fn cheapest(&self, kept: &[usize]) -> Option<(usize, bool)> {
        let price = |variable: usize| {
            let (mut counts, mut is_steep) = ([0usize; 2], [false; 2]);
            for row in self.rows.iter().filter(|row| row.coefficients[variable] != 0) {
                let side = usize::from(row.coefficients[variable] > 0);
                counts[side] += Some(1).filter(|_| !row.is_equality)?;
                is_steep[side] |= row.coefficients[variable].abs() > 1;
            }
            (counts != [0; 2]).then_some((is_steep == [true; 2], counts[0] * counts[1], variable))
        };
        let (is_inexact, _, variable) =
            (0..self.variables).filter(|v| !kept.contains(v)).filter_map(price).min()?;
        Some((variable, !is_inexact))
    }

    /// Replaces the bounds of `variable`, which is in no equation, by one of its shadows.
    fn shadow(&mut self, variable: usize, shadow: Shadow) -> Result<(), OutOfBudget> {
        let bounds: Vec<Row> = self.rows.extract_if(.., |row| row.coefficients[variable] != 0).collect();
        debug_assert!(bounds.iter().all(|row| !row.is_equality));
        for lower in bounds.iter().filter(|row| row.coefficients[variable] > 0) {
            for upper in bounds.iter().filter(|row| row.coefficients[variable] < 0) {
                let mut row = lower.cancelled(upper, variable)?;
                if shadow == Shadow::Dark {
                    let (a, b) = (lower.coefficients[variable], -upper.coefficients[variable]);
                    row.constant = weighted(1, row.constant, 1 - a, b - 1)?;
                }
                self.rows.push(row);
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shadow {
    Real,
    Dark,
}

/// The variables of `row` that are not `kept`.
fn others<'r>(row: &'r Row, kept: &'r [usize]) -> impl Iterator<Item = usize> + 'r {
    (0..row.coefficients.len())
        .filter(|variable| row.coefficients[*variable] != 0 && !kept.contains(variable))
}
