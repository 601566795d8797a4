//! How many back edges a loop takes.

mod compare;
mod condition;
mod plain;
mod reload;
mod simulate;

pub use plain::constant_count;

use crate::assume::attempt;
use crate::{Assumption, Expr, Scev, Sign};
use condition::Test;
use loopwright_ir::{Block, Edge, Effects, Traits};
use loopwright_loops::Loop;
use std::rc::Rc;

/// How many exits of one loop are counted.
const MAX_COUNTED_EXITS: usize = 24;

/// Why there is no count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CountError {
    /// The exit is never taken, or the loop has none that is.
    #[error("no exit is ever taken")]
    NeverTaken,
    /// Some iterations go round without passing the exit.
    #[error("an exit is not tested in every iteration")]
    Conditional,
    /// The exit depends on something other than comparisons of integers or pointers.
    #[error("an exit does not depend on a comparison of integers")]
    NotAComparison,
    /// The test has the same outcome in every iteration.
    #[error("an exit is taken at once or never")]
    Invariant,
    /// What is compared is no affine recurrence.
    #[error("an exit tests a value that does not change by a fixed step")]
    NotAffine,
    /// The bound is not invariant.
    #[error("the bound changes in the loop")]
    VaryingBound,
    /// The step may be 0, or lead away from the bound.
    #[error("the counter may not move toward its bound")]
    Direction,
    /// The counter may pass its bound without failing the test.
    #[error("the counter may wrap or step over its bound")]
    MayWrap,
    /// The loop is too large or too entangled.
    #[error("the analysis ran out of its budget")]
    Budget,
}

/// What is known of one exit, or of one part of its condition.
#[derive(Clone, Copy)]
struct Count {
    exact: Result<Expr, CountError>,
    max: Option<Expr>,
}

impl From<Result<Expr, CountError>> for Count {
    fn from(exact: Result<Expr, CountError>) -> Self {
        Self { exact, max: exact.ok() }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Exit {
    edge: Edge,
    exact: Result<Expr, CountError>,
    /// No iteration with a greater number begins.
    pub max: Option<Expr>,
}

impl Scev<'_> {
    /// The exits of `lp`. Those that every iteration passes are in the order in which it does.
    pub(crate) fn exits(&self, lp: Loop) -> Option<Rc<[Exit]>> {
        self.counted_once(lp, || {
            let func = self.func;
            let edges = self.loops.blocks(lp).iter().flat_map(|&block| func.outgoing(block)).copied();
            let edges: Vec<Edge> =
                edges.filter(|&edge| !self.loops.contains(lp, func.target(edge))).collect();
            let last = self.last_common_block(lp);
            let mut counted = 0;
            let exit = |&edge: &Edge| {
                let is_passed = self.dom.dominates(func.source(edge), last);
                counted += usize::from(is_passed);
                let Count { exact, max } = match is_passed {
                    _ if self.is_dead(edge) => Err(CountError::NeverTaken).into(),
                    false => Err(CountError::Conditional).into(),
                    true if counted > MAX_COUNTED_EXITS => Err(CountError::Budget).into(),
                    true => Test::new(self, lp, edges.len() == 1, None).exit(edge),
                };
                Exit { edge, exact, max }
            };
            edges.iter().map(exit).collect()
        })
    }

    /// The last block that every iteration passes on its way to a back edge.
    fn last_common_block(&self, lp: Loop) -> Block {
        let latches = self.back_edges(lp).map(|edge| self.func.source(edge));
        latches.reduce(|a, b| self.dom.common_dominator(a, b).unwrap_or(a)).unwrap_or(self.loops.header(lp))
    }

    fn is_dead(&self, edge: Edge) -> bool {
        self.condition_of(edge)
            .is_some_and(|(condition, taken_if)| self.func.as_int(condition) == Some((!taken_if).into()))
    }

    /// The number of back edges after which `exit` is taken, unless the loop has been left another way by then.
    /// It is unsigned and invariant, and mostly as wide as what the exit compares.
    pub fn exit_count(&self, lp: Loop, exit: Edge) -> Result<Expr, CountError> {
        let exits = self.exits(lp).ok_or(CountError::Budget)?;
        self.find_exit(lp, &exits, exit).ok_or(CountError::NeverTaken)?.exact
    }

    /// A number of back edges that `exit` does not let the loop exceed.
    pub fn exit_symbolic_max(&self, lp: Loop, exit: Edge) -> Option<Expr> {
        self.find_exit(lp, &self.exits(lp)?, exit)?.max
    }

    /// Passes ask about each exit in turn, so a loop with many has an index.
    fn find_exit(&self, lp: Loop, exits: &[Exit], edge: Edge) -> Option<Exit> {
        if exits.len() <= MAX_COUNTED_EXITS {
            return exits.iter().copied().find(|known| known.edge == edge);
        }
        let positions = &self.cache.exit_positions;
        if positions.get((lp, exits[0].edge)).is_none() {
            exits.iter().enumerate().for_each(|(at, exit)| positions.set((lp, exit.edge), at));
        }
        positions.get((lp, edge)).map(|at| exits[at])
    }

    /// The number of back edges that `lp` takes before it leaves by an edge.
    pub fn count(&self, lp: Loop) -> Result<Expr, CountError> {
        let exits = self.exits(lp).ok_or(CountError::Budget)?;
        let earliest = || self.earliest(exits.iter().map(|exit| exit.exact));
        match exits.len() {
            ..=2 => earliest(),
            _ => {
                self.cache.counts.get(lp).unwrap_or_else(|| self.remember(&self.cache.counts, lp, earliest()))
            }
        }
    }

    /// The least of these counts, which are in the order of their tests.
    fn earliest(&self, counts: impl Iterator<Item = Result<Expr, CountError>>) -> Result<Expr, CountError> {
        let mut least = Err(CountError::NeverTaken);
        for count in counts.filter(|&count| count != Err(CountError::NeverTaken)) {
            least = match (least, count) {
                (_, Ok(zero)) if self.is_zero(zero) => return count,
                (Ok(a), Ok(b)) => {
                    let width = self.width(a).max(self.width(b));
                    let [a, b] = [a, b].map(|count| self.resize(count, Sign::Unsigned, width));
                    Ok(self.sequential_min(a, b))
                }
                (Ok(_) | Err(CountError::NeverTaken), _) => count,
                (Err(_), _) => least,
            };
        }
        least
    }

    /// A number of back edges that `lp` does not exceed, from those exits that can be counted.
    pub fn symbolic_max(&self, lp: Loop) -> Option<Expr> {
        self.earliest(self.exits(lp)?.iter().filter_map(|exit| exit.max).map(Ok)).ok()
    }

    /// A constant number of back edges that `lp` does not exceed.
    pub fn max_count(&self, lp: Loop) -> Option<u128> {
        let exits = self.exits(lp)?;
        self.memoized(&self.cache.max_counts, lp, None, || {
            let most = |count| self.most_at(count, self.loops.header(lp).into());
            exits.iter().filter_map(|exit| exit.max).map(most).min()
        })
    }

    /// A number that divides the trips, which are one more than the [count](Self::count); 1 if none is known.
    pub fn trip_multiple(&self, lp: Loop) -> u128 {
        self.count(lp).map_or(1, |count| self.trip_multiple_of(count, lp))
    }

    /// A number that divides `count + 1`, computed without wrapping, for a count of `lp` or of one of its exits.
    pub fn trip_multiple_of(&self, count: Expr, lp: Loop) -> u128 {
        if let Some(int) = self.as_constant(count) {
            return int.unsigned().checked_add(1).unwrap_or(1 << 127);
        }
        let (trips, header) = (self.add_constant(count, 1), self.loops.header(lp));
        let multiple = self.known_multiple_at(trips, header);
        // Trips that wrap to 0 are a power of two.
        if multiple.is_power_of_two()
            || self.proves(loopwright_ir::IntPred::Ne, trips, self.constant_like(trips, 0), header)
        {
            multiple
        } else {
            1 << multiple.trailing_zeros()
        }
    }

    /// Like [`exit_count`](Self::exit_count), under assumptions that can be tested before `lp`. An error comes with
    /// no assumptions, so [`CountError::NeverTaken`] holds without any.
    pub fn exit_count_assuming(
        &self,
        lp: Loop,
        exit: Edge,
        assumptions: &mut Vec<Assumption>,
    ) -> Result<Expr, CountError> {
        match self.exit_count(lp, exit) {
            Err(obstacle @ (CountError::NotAffine | CountError::Direction | CountError::MayWrap)) => {
                let count = attempt(assumptions, |assumptions| {
                    Test::new(self, lp, false, Some(assumptions)).exit(exit).exact
                });
                count.map_err(|error| if error == CountError::NeverTaken { obstacle } else { error })
            }
            settled => settled,
        }
    }

    /// Like [`count`](Self::count), under assumptions that can be tested before `lp`.
    pub fn count_assuming(&self, lp: Loop, assumptions: &mut Vec<Assumption>) -> Result<Expr, CountError> {
        let exits = self.exits(lp).ok_or(CountError::Budget)?;
        attempt(assumptions, |assumptions| {
            self.earliest(exits.iter().map(|exit| {
                exit.exact.or_else(|reason| match reason {
                    CountError::Conditional | CountError::Budget => Err(reason),
                    _ => self.exit_count_assuming(lp, exit.edge, assumptions),
                })
            }))
        })
    }

    /// A tight bound on the back edges: the count of the last exit that has one, if need be under assumptions.
    /// Earlier exits are mostly checks, whose counts would only make the bound dearer to compute.
    pub fn symbolic_max_assuming(&self, lp: Loop, assumptions: &mut Vec<Assumption>) -> Option<Expr> {
        let exits = self.exits(lp)?;
        let func = self.func;
        let candidates = || {
            exits
                .iter()
                .rev()
                .filter(|exit| !matches!(exit.exact, Err(CountError::Conditional | CountError::Budget)))
        };
        let goes_on = |exit: &&Exit| {
            !func.outgoing(func.target(exit.edge)).is_empty() || {
                func.terminator(func.target(exit.edge))
                    .is_some_and(|inst| func.op(inst) == loopwright_ir::Op::Return)
            }
        };
        let mut ordinary_first = candidates().filter(goes_on).chain(candidates());
        ordinary_first
            .find_map(|exit| self.exit_count_assuming(lp, exit.edge, assumptions).ok())
            .or_else(|| self.symbolic_max(lp))
    }

    /// The value that `expr` has when `lp` is left by `exit`, in terms that are invariant in the loop.
    /// It is poison if a step of `expr` is, even one that the loop never took.
    pub fn value_at_exit(&self, expr: Expr, lp: Loop, exit: Edge) -> Option<Expr> {
        if self.is_invariant(expr, lp) {
            return Some(expr);
        }
        let count = self.exit_count(lp, exit).or_else(|_| self.count(lp)).ok()?;
        self.at_iteration(expr, lp, count).filter(|&value| self.is_invariant(value, lp))
    }

    /// The value that `expr` has in the last iteration of `lp`, in terms that are invariant in the loop.
    pub fn value_after(&self, expr: Expr, lp: Loop) -> Option<Expr> {
        if self.is_invariant(expr, lp) {
            return Some(expr);
        }
        self.at_iteration(expr, lp, self.count(lp).ok()?).filter(|&value| self.is_invariant(value, lp))
    }

    fn effects(&self, lp: Loop) -> Effects {
        self.memoized(&self.cache.effects, lp, Effects::all(), || {
            let insts = self.loops.blocks(lp).iter().flat_map(|&block| self.func.insts(block));
            insts.fold(Effects::empty(), |all, inst| all | self.func.effects(inst))
        })
    }

    /// Whether it would be undefined for `lp` to run forever.
    fn must_end(&self, lp: Loop) -> bool {
        (self.func.loop_hints(self.loops.header(lp)).must_progress
            || self.globals.traits(self.func).contains(Traits::MUST_PROGRESS))
            && !self.effects(lp).intersects(Effects::OBSERVABLE | Effects::MAY_NOT_RETURN)
    }

    /// Whether `lp` takes finitely many back edges. The loops inside it are another matter.
    pub fn is_finite(&self, lp: Loop) -> bool {
        self.must_end(lp) || self.exits(lp).is_some_and(|exits| exits.iter().any(|exit| exit.max.is_some()))
    }

    /// Whether every iteration of `lp` reaches a back edge or an exit: nothing in it traps, unwinds or hangs.
    pub fn runs_to_an_exit(&self, lp: Loop) -> bool {
        let all_must_end =
            self.globals.traits(self.func).contains(Traits::MUST_PROGRESS) && self.must_end(lp);
        let inner_loops_end = || self.loops.nest(lp).skip(1).all(|inner| self.is_finite(inner));
        !self.effects(lp).may_leave()
            && (all_must_end || !self.loops.has_irreducible_cycle(lp) && inner_loops_end())
    }
}
