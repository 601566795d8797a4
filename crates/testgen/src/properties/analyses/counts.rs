//! Claims about how often back edges are taken, and about the values that loops leave.

use super::Ledger;
use super::evaluate::Moment;
use loopwright_ir::{Block, Edge, Function, Int};
use loopwright_loops::{Loop, LoopForest};
use loopwright_scev::{Assumption, CountError, Expr, Kind, Scev};

/// When a loop takes exactly as many back edges as a count says. It never takes more.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exact {
    Never,
    AtAnyExit,
    At(Edge),
}

struct Count {
    claim: &'static str,
    expr: Expr,
    assumptions: Vec<Assumption>,
    exact: Exact,
    /// Its value in this run of the loop, unless it is poison or an assumption is false.
    value: Option<u128>,
}

struct LoopClaims {
    counts: Vec<Count>,
    multiple: u128,
    /// The exits that are said never to be taken.
    dead_exits: Vec<Edge>,
}

pub(super) struct Claims(Vec<LoopClaims>);

impl Claims {
    pub fn new(func: &Function, scev: &Scev<'_>, loops: &LoopForest<Block>) -> Self {
        let of_loop = |lp: Loop| {
            let (mut counts, mut dead_exits) = (Vec::new(), Vec::new());
            let mut add = |claim, exact, ask: &dyn Fn(&mut Vec<Assumption>) -> Option<Expr>| {
                let mut assumptions = Vec::new();
                counts.extend(ask(&mut assumptions).map(|expr| Count {
                    claim,
                    expr,
                    assumptions,
                    exact,
                    value: None,
                }));
            };
            add("a count", Exact::AtAnyExit, &|_| scev.count(lp).ok());
            add("a count with assumptions", Exact::AtAnyExit, &|list| scev.count_assuming(lp, list).ok());
            add("a maximum count", Exact::Never, &|_| {
                Some(scev.constant(Int::new(128, scev.max_count(lp)?)))
            });
            add("a maximum count", Exact::Never, &|_| scev.symbolic_max(lp));
            add("a count with assumptions", Exact::Never, &|list| scev.symbolic_max_assuming(lp, list));
            let edges = loops.blocks(lp).iter().flat_map(|&block| func.outgoing(block));
            for &exit in edges.filter(|&&edge| !loops.contains(lp, func.target(edge))) {
                add("an exit's count", Exact::At(exit), &|_| scev.exit_count(lp, exit).ok());
                add("a maximum count", Exact::Never, &|_| scev.exit_symbolic_max(lp, exit));
                add("a count with assumptions", Exact::At(exit), &|list| {
                    scev.exit_count_assuming(lp, exit, list).ok()
                });
                let answers = [
                    scev.exit_count(lp, exit),
                    scev.exit_count_assuming(lp, exit, &mut Vec::new()),
                    scev.count_assuming(lp, &mut Vec::new()),
                ];
                dead_exits.extend(answers.contains(&Err(CountError::NeverTaken)).then_some(exit));
            }
            LoopClaims { counts, multiple: scev.trip_multiple(lp), dead_exits }
        };
        Self(loops.loops().map(of_loop).collect())
    }

    /// Checks the loops that `edge`, which has just been taken, leaves or repeats.
    pub fn take_edge(&mut self, now: Moment<'_>, edge: Edge, ledger: &mut Ledger<'_>) {
        let (func, loops) = (now.frame.func(), now.loops);
        let (target, entered) = (func.target(edge), loops.loop_with_header(func.target(edge)));
        let around = std::iter::successors(loops.innermost(func.source(edge)), |&lp| loops.parent(lp));
        for lp in around.take_while(|&lp| !loops.contains(lp, target)) {
            self.compare(now, lp, Some(edge), ledger);
            // In a header, the parameters have already moved on to the next iteration.
            if entered.is_none() {
                check_exit_values(now, lp, edge, ledger);
            }
        }
        let Some(lp) = entered else { return };
        for count in self.0[lp.index()].counts.iter_mut().filter(|_| now.iterations[lp.index()] == 0) {
            count.value =
                now.evaluate(count.expr).filter(|_| now.satisfies(&count.assumptions)).map(Int::unsigned);
        }
        self.compare(now, lp, None, ledger);
    }

    fn compare(&self, now: Moment<'_>, lp: Loop, exit: Option<Edge>, ledger: &mut Ledger<'_>) {
        let (LoopClaims { counts, multiple, dead_exits }, taken) =
            (&self.0[lp.index()], now.iterations[lp.index()]);
        let place = || {
            format!(
                "the loop at {} has taken {taken} back edges",
                now.frame.func().block_label(now.loops.header(lp))
            )
        };
        for count in counts {
            let Some(value) = count.value else { continue };
            let is_due =
                exit.is_some_and(|exit| count.exact == Exact::AtAnyExit || count.exact == Exact::At(exit));
            ledger.note(count.claim, if is_due { taken == value } else { taken <= value }, || {
                let assumed = count
                    .assumptions
                    .iter()
                    .map(|assumption| format!(", given {}", now.scev.display_assumption(assumption)));
                format!(
                    "{}, and {} is {value}{}",
                    place(),
                    now.scev.display(count.expr),
                    assumed.collect::<String>()
                )
            });
        }
        if let Some(exit) = exit.filter(|_| !dead_exits.is_empty()) {
            ledger.note("a dead exit", !dead_exits.contains(&exit), || {
                format!("{}, and leaves by it", place())
            });
        }
        if exit.is_some() && *multiple > 1 {
            ledger.note("a trip multiple", (taken + 1).is_multiple_of(*multiple), || {
                format!("{}; the multiple is {multiple}", place())
            });
        }
    }
}

fn has_poison_step(now: Moment<'_>, expr: Expr) -> bool {
    now.scev.any_part(
        expr,
        |part| matches!(now.scev.kind(part), Kind::Recurrence { step, .. } if now.evaluate(step).is_none()),
    )
}

fn check_exit_values(now: Moment<'_>, lp: Loop, exit: Edge, ledger: &mut Ledger<'_>) {
    let (func, scev) = (now.frame.func(), now.scev);
    for (&arg, &param) in func.edge_args(exit).iter().zip(func.params(func.target(exit))) {
        let Some((expr, observed)) = scev.expr(arg).zip(now.observed(param)) else { continue };
        for closed in [scev.value_at_exit(expr, lp, exit), scev.value_after(expr, lp)].into_iter().flatten() {
            let details = || {
                format!(
                    "{} leaves its loop as {observed}, not as {}",
                    scev.display(expr),
                    scev.display(closed)
                )
            };
            // A closed form multiplies a step that was never taken by zero, and so takes on its poison.
            let holds =
                now.evaluate(closed).map_or_else(|| has_poison_step(now, expr), |value| value == observed);
            ledger.note("an exit value", holds, details);
        }
    }
}
