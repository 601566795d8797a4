//! The driver: which function gets which pass when.
//!
//! A pipeline is cut into stages. Inlining and the clean-up after it form a stage that runs bottom-up over
//! the call graph, so that a callee is small when it is judged. Other stages take all functions at once.

mod analyses;
mod call_graph;
mod context;
mod each_loop;
mod refusal;
mod sources;
mod verdicts;

pub(crate) use analyses::Graphs;
pub(crate) use context::Context;
pub(crate) use each_loop::{Caveat, LoopView, Plan, Visit};
pub(crate) use refusal::{Assessment, Refusal, advice};
pub(crate) use verdicts::{COLD_ROLES, Impact};

use crate::passes::Kind;
use crate::passes::scalar::inline::PendingScopes;
use crate::pipeline::Entry;
use crate::{Error, Options, PassCost, Pipeline, Report, Step};
use call_graph::{CallGraph, Mentions};
use context::{Journal, Shared};
use loopwright_ir::{Function, Globals, Module, Symbol, SymbolKind, Traits};
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Mutex;

/// Runs `pipeline` on every function of a module that verifies.
///
/// # Errors
/// If `harden` is given a handler that it cannot call, or if [`Options::verify_each`] finds that a pass broke
/// a function.
pub fn optimize(module: &mut Module, pipeline: &Pipeline, options: &Options) -> Result<Report, Error> {
    for Entry { pass, args } in &pipeline.entries {
        if let Kind::Declaring(declare) = pass.kind {
            declare(module, args)?;
        }
    }
    // The inliner and the inference of effects already respect this trait. It is lent for the run.
    let is_skipped = |func: &&Function| {
        options.skip_functions.contains(func.name())
            && !module.globals.traits(func).contains(Traits::NO_OPTIMIZE)
    };
    let skipped: Vec<Symbol> = module.functions.iter().filter(is_skipped).map(Function::symbol).collect();
    let set_skipped = |module: &mut Module, is_skipped: bool| {
        for &symbol in &skipped {
            if let Some(callable) = module.globals[symbol].callable_mut() {
                callable.traits.set(Traits::NO_OPTIMIZE, is_skipped);
            }
        }
    };
    set_skipped(module, true);
    let report = run_stages(module, pipeline, options);
    set_skipped(module, false);
    report
}

/// Runs `pipeline` on one function that verifies, as a JIT would. Nothing is inlined and `globals` is only read,
/// so several threads can each optimize a function of their own.
///
/// # Errors
/// As for [`optimize`]. A handler for `harden` must be declared in `globals`.
pub fn optimize_function(
    func: &mut Function,
    globals: &Globals,
    pipeline: &Pipeline,
    options: &Options,
) -> Result<Report, Error> {
    for Entry { pass, args } in &pipeline.entries {
        if let Kind::Declaring(declare) = pass.kind {
            let mut trial = Module::default();
            trial.globals = globals.clone();
            declare(&mut trial, args)?;
            if let Some((_, missing)) = trial.globals.symbols().nth(globals.symbols().len()) {
                return Err(Error::Handler { name: missing.name.clone() });
            }
        }
    }
    let last_step = Mutex::new(None);
    let mut unit =
        Unit::new(std::mem::replace(func, Function::new(globals, func.symbol(), &[], &[])), options);
    if !options.skip_functions.contains(unit.func.name()) {
        let calls = &CallGraph::default();
        let shared = Shared { globals, options, pipeline, units: &[], calls, last_step: &last_step };
        for stage in stages(&pipeline.entries) {
            shared.run(&mut unit, stage);
        }
    }
    *func = unit.func;
    sources::forget_names(func);
    report(pipeline, options, last_step, [unit.journal])
}

fn run_stages(module: &mut Module, pipeline: &Pipeline, options: &Options) -> Result<Report, Error> {
    let functions = std::mem::take(&mut module.functions);
    let mut units: Vec<Option<Unit>> =
        functions.into_iter().map(|func| Some(Unit::new(func, options))).collect();
    let last_step = Mutex::new(None);
    let mut retired = Vec::new();
    let starts_inlining =
        |at: usize| pipeline.entries.get(at).is_some_and(|entry| entry.pass.kind.is_bottom_up());
    for stage in stages(&pipeline.entries) {
        let inlines = starts_inlining(stage.start);
        if inlines {
            let mut all: Vec<&mut Unit> = units.iter_mut().flatten().collect();
            for_each(&mut all, options, |unit| unit.mentions.refresh(&unit.func, &module.globals));
        }
        let mut calls = CallGraph::new(&module.globals, if inlines { &units } else { &[] });
        let waves = if inlines { calls.bottom_up() } else { vec![(0..units.len()).collect()] };
        for mut wave in waves {
            if options.bisect_limit.is_none() {
                // A large function that starts last would leave the other threads idle.
                wave.sort_by_cached_key(|&at| Reverse(units[at].as_ref().map(|unit| unit.func.size())));
            }
            let mut batch: Vec<_> =
                wave.iter().filter_map(|&at| Some((at, units[at].take()?, None))).collect();
            let (globals, last_step) = (&module.globals, &last_step);
            let shared = Shared { globals, options, pipeline, units: &units, calls: &calls, last_step };
            for_each(&mut batch, options, |(_, unit, learnt)| {
                *learnt = shared.run(unit, stage.clone());
                if inlines || starts_inlining(stage.end) {
                    unit.mentions.refresh(&unit.func, globals);
                }
            });
            let mut unused = Vec::new();
            for (at, mut unit, learnt) in batch {
                unit.install_scopes(&mut module.globals);
                if let Some(callable) = learnt {
                    module.globals[unit.func.symbol()].kind = SymbolKind::Function(callable);
                }
                units[at] = Some(unit);
            }
            if inlines {
                let bodies = wave.iter().filter_map(|&at| Some((at, &units[at].as_ref()?.mentions)));
                unused = calls.update(bodies);
            }
            // Bodies go as soon as nothing refers to them, so that their callers grow into the same memory.
            retired.extend(unused.into_iter().filter_map(|at| Some((at, units[at].take()?.journal))));
        }
        retired.extend(calls.unused().into_iter().filter_map(|at| Some((at, units[at].take()?.journal))));
    }

    for (at, unit) in units.into_iter().enumerate() {
        if let Some(Unit { mut func, journal, .. }) = unit {
            sources::forget_names(&mut func);
            module.functions.push(func);
            retired.push((at, journal));
        }
    }
    retired.sort_by_key(|&(at, _)| at);
    report(pipeline, options, last_step, retired.into_iter().map(|(_, journal)| journal))
}

fn report(
    pipeline: &Pipeline,
    options: &Options,
    last_step: Mutex<Option<Step>>,
    journals: impl IntoIterator<Item = Journal>,
) -> Result<Report, Error> {
    let mut report = Report { last_step: last_step.into_inner().unwrap_or_default(), ..Report::default() };
    if options.time_passes {
        report.costs =
            pipeline.passes().map(|pass| PassCost { pass: pass.name, ..PassCost::default() }).collect();
    }
    journals.into_iter().try_for_each(|journal| journal.add_to(&mut report))?;
    Ok(report)
}

/// A function and what has happened to it.
struct Unit {
    func: Function,
    journal: Journal,
    pending_scopes: PendingScopes,
    mentions: Mentions,
}

impl Unit {
    fn new(func: Function, options: &Options) -> Self {
        Self {
            journal: Journal::new(&func, options),
            func,
            pending_scopes: PendingScopes::default(),
            mentions: Mentions::default(),
        }
    }
}

/// A stage starts at `inline`, and again at the first loop pass after it.
fn stages(entries: &[Entry]) -> Vec<Range<usize>> {
    let mut stages: Vec<Range<usize>> = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        match (stages.last_mut(), entry.pass.kind) {
            (Some(stage), kind) if kind.is_on_functions() => stage.end += 1,
            (Some(stage), Kind::Loop) if entries[stage.start].pass.kind.is_on_loops() => stage.end += 1,
            _ => stages.push(at..at + 1),
        }
    }
    stages
}

fn for_each<T: Send>(items: &mut [T], options: &Options, work: impl Fn(&mut T) + Sync) {
    // Steps are numbered in one order, so a bisection keeps to one thread.
    if items.len() > 1 && options.bisect_limit.is_none() {
        #[cfg(feature = "parallel")]
        {
            use rayon::prelude::*;
            return items.par_iter_mut().with_max_len(1).for_each(&work);
        }
    }
    items.iter_mut().for_each(work);
}
