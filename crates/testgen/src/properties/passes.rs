//! Passes keep a program valid, and its behaviour as it was.

use super::Failure;
use super::FailureKind::{InvalidIr, Miscompiled};
use super::endless::CycleFinder;
use super::scopes::ScopeWatcher;
use crate::case::STEP_LIMIT;
use crate::{Case, Tally};
use loopwright_cfg::DomTree;
use loopwright_interp::Stop;
use loopwright_interp::trial::{Trial, TrialError, Verdict};
use loopwright_ir::{Function, Module};
use loopwright_loops::LoopForest;
use loopwright_transforms::{Report, optimize};

/// The module after at most `steps` steps of the case's passes.
pub(crate) fn optimized(case: &Case, steps: u64) -> Result<(Module, Report), Failure> {
    let mut module = case.module.clone();
    let pipeline = case.recipe.pipeline().expect("a case holds a valid pipeline");
    let report = optimize(&mut module, &pipeline, &case.recipe.options(steps));
    Ok((module, report.map_err(|error| InvalidIr.because(error))?))
}

pub(crate) fn check(case: &Case, steps: u64, tally: &mut Tally) -> Result<(), Failure> {
    let (module, report) = optimized(case, steps)?;
    tally.record(&report);
    if module.to_string() == case.module.to_string() {
        return Ok(());
    }
    super::parsers::check_round_trip(&module)?;
    if let Some(last @ ("loop-simplify" | "lcssa")) =
        report.costs.last().map(|cost| cost.pass).filter(|_| steps == u64::MAX)
    {
        module.functions.iter().try_for_each(|func| check_form(func, last == "lcssa"))?;
    }
    for trial in case.trials() {
        tally.runs += 1;
        match judge(&trial, case, &module).map_err(|error| Miscompiled.because(error))? {
            Verdict::Differs(difference) => return Err(Miscompiled.because(difference)),
            Verdict::Inconclusive => tally.inconclusive += 1,
            Verdict::FailsEarly => tally.failed_early += 1,
            _ if breaks_scopes(&trial, &module) && !breaks_scopes(&trial, &case.module) => {
                return Err(Miscompiled.because("two accesses meet that alias scopes keep apart"));
            }
            _ => {}
        }
    }
    Ok(())
}

fn judge(trial: &Trial, case: &Case, changed: &Module) -> Result<Verdict, TrialError> {
    let (original, mut cycles) = (&case.module, CycleFinder::default());
    let old = trial.run(original, case.step_limit, &mut cycles)?;
    if !cycles.must_stay_endless(original) {
        return trial.judge(original, &old, changed);
    }
    let new = trial.run(changed, STEP_LIMIT, &mut ())?;
    let is_endless = new.ending() == Err(&Stop::StepLimit);
    Ok(if is_endless {
        Verdict::Same
    } else {
        Verdict::Differs(format!("the outcome `endless` became `{new}`"))
    })
}

fn breaks_scopes(trial: &Trial, module: &Module) -> bool {
    module.globals.scope_sets().len() > 0 && {
        let mut watcher = ScopeWatcher::new(module);
        trial.run(module, STEP_LIMIT, &mut watcher).is_ok() && watcher.is_broken
    }
}

fn check_form(func: &Function, is_closed: bool) -> Result<(), Failure> {
    let loops = LoopForest::new(func, &DomTree::new(func));
    for lp in loops.loops() {
        let is_inside = |block| loops.contains(lp, block);
        let is_dedicated = |exit| func.incoming(exit).iter().all(|&edge| is_inside(func.source(edge)));
        let mut values = loops.blocks(lp).iter().flat_map(|&block| {
            func.params(block).iter().copied().chain(func.insts(block).flat_map(|inst| func.results(inst)))
        });
        let fault = if loops.preheader(func, lp).is_none() || func.incoming(loops.header(lp)).len() != 2 {
            "lacks a preheader or a single back edge"
        } else if !loops.exit_blocks(func, lp).into_iter().all(is_dedicated) {
            "shares an exit block"
        } else if is_closed
            && !values.all(|value| func.uses(value).all(|site| is_inside(func.use_block(site))))
        {
            "has a value that is used outside it"
        } else {
            continue;
        };
        return Err(InvalidIr.because(format!("the loop at {} {fault}", func.block_label(loops.header(lp)))));
    }
    Ok(())
}
