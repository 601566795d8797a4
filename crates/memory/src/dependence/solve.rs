//! The exact test: one system of the subscripts and of both iteration domains, projected on the distances.

use super::Distance;
use super::footprint::Footprint;
use super::subscripts::{Counter, Subscript};
use loopwright_affine::{Atom, OutOfBudget, Poly, Symbols, System};
use loopwright_scev::Expr;

/// A bound on a symbol that is further out comes from its type, and only makes the system larger.
const FAR_BOUND: i128 = i32::MAX as i128;

/// What a variable of the system stands for. A product of atoms is a variable of its own, which forgets what
/// relates it to its factors, and so can only add solutions.
#[derive(PartialEq)]
enum Variable {
    /// The iteration of the second access less that of the first, in the loop at this depth.
    Distance(usize),
    /// A product of symbols, which both accesses share.
    Shared(Vec<Atom>),
    /// A product with counters, as this access sees them.
    Own(usize, Vec<Atom>),
}

#[derive(Default)]
struct Problem {
    system: System,
    variables: Vec<Variable>,
}

/// For each loop around both accesses, the distances at which they meet. `None` if they never do.
pub fn distances(
    symbols: &Symbols<Expr>,
    both: [&Footprint; 2],
    subscripts: &[Subscript],
) -> Option<Vec<Distance>> {
    let [first, second] = both.map(|footprint| &footprint.reference.loops);
    let mut problem = Problem::default();
    let mut distances = Vec::new();
    for (depth, (&lp, _)) in first.iter().zip(second).take_while(|(a, b)| a == b).enumerate() {
        let [from, to] = [0, 1].map(|access| problem.counter(Counter { access, lp }));
        distances.push(problem.variable(Variable::Distance(depth)));
        problem.system.add_equality(&[(to, 1), (from, -1), (distances[depth], -1)], 0);
    }
    for (access, footprint) in both.iter().enumerate() {
        for poly in &footprint.domain {
            let terms = problem.terms(poly, access);
            problem.system.add_inequality(&terms, poly.constant_term());
        }
    }
    subscripts.iter().for_each(|subscript| problem.add_subscript(subscript));
    problem.bound_symbols(symbols);
    problem.solve(&distances).unwrap_or_else(|OutOfBudget| Some(vec![Distance::ANY; distances.len()]))
}

impl Problem {
    fn variable(&mut self, variable: Variable) -> usize {
        self.variables.iter().position(|known| *known == variable).unwrap_or_else(|| {
            self.variables.push(variable);
            self.variables.len() - 1
        })
    }

    fn counter(&mut self, Counter { access, lp }: Counter) -> usize {
        self.variable(Variable::Own(access, vec![Atom::Counter(lp)]))
    }

    /// The terms of `poly` but for its constant, with the counters of `access`.
    fn terms(&mut self, poly: &Poly, access: usize) -> Vec<(usize, i128)> {
        let term = |(atoms, coefficient): (&[Atom], i128)| {
            let has_counter = matches!(atoms.last()?, Atom::Counter(_));
            let variable = if has_counter {
                Variable::Own(access, atoms.to_vec())
            } else {
                Variable::Shared(atoms.to_vec())
            };
            Some((self.variable(variable), coefficient))
        };
        poly.terms().filter_map(term).collect()
    }

    fn add_subscript(&mut self, Subscript { terms, offset, window }: &Subscript) {
        debug_assert!(offset.innermost_loop().is_none());
        let mut sum = self.terms(offset, 0);
        sum.extend(terms.iter().map(|&(counter, coefficient)| (self.counter(counter), coefficient)));
        self.add_between(
            sum,
            (Some(window.0 - offset.constant_term()), Some(window.1 - offset.constant_term())),
        );
    }

    fn bound_symbols(&mut self, symbols: &Symbols<Expr>) {
        for at in 0..self.variables.len() {
            let Variable::Shared(atoms) = &self.variables[at] else { continue };
            let Some(span) = symbols.span(atoms) else { continue };
            let near = |end: i128| (end.unsigned_abs() < FAR_BOUND as u128).then_some(end);
            self.add_between(vec![(at, 1)], (near(span.0), near(span.1)));
        }
    }

    fn add_between(&mut self, mut sum: Vec<(usize, i128)>, (low, high): (Option<i128>, Option<i128>)) {
        low.into_iter().for_each(|low| self.system.add_inequality(&sum, -low));
        sum.iter_mut().for_each(|term| term.1 = -term.1);
        high.into_iter().for_each(|high| self.system.add_inequality(&sum, high));
    }

    fn solve(&self, distances: &[usize]) -> Result<Option<Vec<Distance>>, OutOfBudget> {
        let projection = self.system.project(distances)?;
        distances.iter().map(|&distance| Ok(projection.bounds(distance)?.map(Distance::between))).collect()
    }
}
