//! What the analyses claim of the entry function agrees with what its runs show.

mod accesses;
mod counts;
mod evaluate;
mod values;

use super::FailureKind::FalseClaim;
use super::{Failure, passes};
use crate::case::STEP_LIMIT;
use crate::generate::ENTRY;
use crate::{Case, Tally};
use evaluate::Moment;
use loopwright_cfg::DomTree;
use loopwright_interp::{Frame, Observer};
use loopwright_ir::{Block, Edge, Inst, Module};
use loopwright_loops::LoopForest;
use loopwright_memory::Aliases;
use loopwright_scev::Scev;
use std::collections::BTreeMap;

pub(super) fn check(case: &Case, tally: &mut Tally) -> Result<(), Failure> {
    check_module(case, &case.module, tally)?;
    // Passes leave shapes that the generator does not make. Forced ones leave too much code to be worth it.
    if case.recipe.force { Ok(()) } else { check_module(case, &passes::optimized(case, u64::MAX)?.0, tally) }
}

fn check_module(case: &Case, module: &Module, tally: &mut Tally) -> Result<(), Failure> {
    let Some(func) = module.function(ENTRY) else { return Ok(()) };
    let dom = DomTree::new(func);
    let loops = LoopForest::new(func, &dom);
    let scev = Scev::new(func, &module.globals, &dom, &loops);
    let mut watcher = Watcher {
        scev: &scev,
        loops: &loops,
        iterations: vec![0; loops.len()],
        values: values::Claims::new(&module.globals),
        counts: counts::Claims::new(func, &scev, &loops),
        accesses: accesses::Claims::new(&scev, Aliases::new(func, &module.globals), &loops),
        ledger: Ledger { checked: &mut tally.claims, broken: None },
    };
    for trial in case.trials() {
        let behaviour =
            trial.run(module, STEP_LIMIT, &mut watcher).map_err(|error| FalseClaim.because(error))?;
        tally.runs += 1;
        // An analysis may reason from undefined behaviour that is still to come.
        tally.inconclusive += u64::from(!behaviour.is_conclusive());
        if let Some(claim) = watcher.ledger.broken.take().filter(|_| behaviour.is_conclusive()) {
            return Err(FalseClaim.because(claim));
        }
    }
    Ok(())
}

/// Counts the claims that were put to the test, and keeps the first that failed it.
struct Ledger<'a> {
    checked: &'a mut BTreeMap<&'static str, u64>,
    broken: Option<String>,
}

impl Ledger<'_> {
    fn note(&mut self, claim: &'static str, holds: bool, details: impl FnOnce() -> String) {
        *self.checked.entry(claim).or_default() += 1;
        if !holds && self.broken.is_none() {
            self.broken = Some(format!("a claim about {claim} is false: {}", details()));
        }
    }
}

struct Watcher<'a> {
    scev: &'a Scev<'a>,
    loops: &'a LoopForest<Block>,
    /// The back edges that each loop has taken since it was last entered.
    iterations: Vec<u128>,
    values: values::Claims<'a>,
    counts: counts::Claims,
    accesses: accesses::Claims<'a>,
    ledger: Ledger<'a>,
}

impl Observer for Watcher<'_> {
    fn enter(&mut self, frame: Frame<'_>, block: Block, by: Option<Edge>) {
        if frame.depth() > 0 {
            return;
        }
        let Some(edge) = by else { return self.accesses.forget() };
        let (source, entered) = (frame.func().source(edge), self.loops.loop_with_header(block));
        if let Some(lp) = entered {
            let is_back_edge = self.loops.contains(lp, source);
            self.iterations[lp.index()] = if is_back_edge { self.iterations[lp.index()] + 1 } else { 0 };
        }
        let now = Moment { scev: self.scev, loops: self.loops, frame, iterations: &self.iterations };
        self.accesses.enter(now, entered);
        self.counts.take_edge(now, edge, &mut self.ledger);
    }

    fn before(&mut self, frame: Frame<'_>, inst: Inst) {
        if frame.depth() == 0 {
            let now = Moment { scev: self.scev, loops: self.loops, frame, iterations: &self.iterations };
            self.values.before(now, inst, &mut self.ledger);
            self.accesses.before(now, inst, &mut self.ledger);
        }
    }
}
