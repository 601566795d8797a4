//! Proves what scalar evolution claims of a program's loops, and that the tests which passes remove were needless.

use crate::claims::{self, Claim, Statement};
use crate::induction::Induction;
use crate::run::{literals, variables};
use crate::smt::{Answer, Formulas, Solver, Theory};
use crate::{Ledger, Topic, Verdict, nests, probes, transformed};
use loopwright_cfg::DomTree;
use loopwright_ir::{Function, Globals, Module, Traits, Type, Value};
use loopwright_loops::LoopForest;
use loopwright_scev::Scev;
use loopwright_testgen::{Case, Dice, Property, bytes_from_seed};
use rustc_hash::FxHashSet;
use std::io;

/// What gives the loops of a front end their usual form.
const PREPARATION: &str = "mem2reg,inline,mem2reg,simplify,gvn,rotate,licm,simplify,lcssa";
/// The passes that remove tests because of a run-time test, a trip count or a proof.
const PASSES: [&str; 6] = ["rce", "rce<strategy=split>", "predicate", "indvars", "peel", "unroll<factor=2>"];
/// An example with at most this many iterations of each loop is quick to run.
const FEW_ITERATIONS: i128 = 30;

/// After so many invariants of one function have timed out, the rest count as that too. Likewise the other claims.
const MAX_TIME_OUTS: usize = 4;

/// A program whose loops are to be proved.
#[derive(Clone, Debug)]
pub struct Subject {
    module: Module,
    /// The function that is looked at.
    name: String,
    /// Arguments with which the interpreter can run it, if it is `main`.
    call: Option<Vec<String>>,
}

impl Subject {
    /// A small nest with checks and without memory, whose numbers the solver is free to choose.
    pub fn nest(seed: u64) -> Self {
        let module = nests::draw(&mut Dice::new(&bytes_from_seed(seed)));
        let module = transformed(&module, if seed.is_multiple_of(2) { PREPARATION } else { "lcssa" });
        Self::runnable(module)
    }

    /// A module whose `main` takes only integers.
    pub(crate) fn runnable(module: Module) -> Self {
        let call = module.function("main").map(|main| vec!["0".to_owned(); main.params(main.entry()).len()]);
        Self { module, name: "main".into(), call }
    }

    /// A program of the fuzzer.
    pub fn generated(seed: u64) -> Self {
        let case = Case::generate(&bytes_from_seed(seed));
        let call = case.trials().next().map(|trial| trial.args().to_vec());
        Self { module: transformed(case.module(), PREPARATION), name: "main".into(), call }
    }

    /// The functions of a module as a front end has left it, but for those with these names.
    pub fn functions(module: &Module, except: &[&str]) -> Vec<Self> {
        let module = transformed(module, PREPARATION);
        let subject = |func: &Function| Self { module: module.clone(), name: func.name().into(), call: None };
        module.functions.iter().filter(|func| !except.contains(&func.name())).map(subject).collect()
    }

    fn function_in<'m>(&self, module: &'m mut Module) -> &'m mut Function {
        module
            .functions
            .iter_mut()
            .find(|func| func.name() == self.name)
            .expect("no loop pass removes a function")
    }

    /// The file test in which the interpreter shows a fault with these arguments. Arrays stay as they were.
    fn confirm(&self, passes: Option<&str>, args: Vec<Option<String>>) -> Option<String> {
        let main = self.module.function("main")?;
        let merge = |((old, new), &param): ((&String, Option<String>), _)| {
            new.filter(|_| main.ty(param).is_int()).unwrap_or_else(|| old.clone())
        };
        let args = self.call.as_ref()?.iter().zip(args).zip(main.params(main.entry())).map(merge).collect();
        let case = Case::from_parts(self.module.clone(), passes.unwrap_or("lcssa"), args).ok()?;
        passes.map_or(Property::Analyses, |_| Property::Passes).shrink(&case)
    }
}

/// Proves the claims about the loops of `subject`, and then what each of several passes makes of it.
///
/// # Errors
/// If the solver fails.
pub fn prove_loops(solver: &mut Solver, subject: &Subject, ledger: &mut Ledger) -> io::Result<()> {
    // That a loop must end is a fact about its future, of which an induction knows nothing.
    let mut subject = subject.clone();
    for func in &mut subject.module.functions {
        func.blocks()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|block| func.loop_hints_mut(block).must_progress = false);
        if let Some(callable) = subject.module.globals[func.symbol()].callable_mut() {
            callable.traits -= Traits::MUST_PROGRESS;
        }
    }
    prove_function(solver, &subject, subject.module.clone(), None, ledger)?;
    let mut probed = subject.module.clone();
    probes::insert(subject.function_in(&mut probed));
    for passes in PASSES {
        prove_function(solver, &subject, transformed(&probed, passes), Some(passes), ledger)?;
    }
    Ok(())
}

/// Proves the probes of a `module` that `passes` have made of the subject, or else the claims about its loops.
pub(crate) fn prove_function(
    solver: &mut Solver,
    subject: &Subject,
    mut module: Module,
    passes: Option<&str>,
    ledger: &mut Ledger,
) -> io::Result<()> {
    let func = subject.function_in(&mut module);
    let dom = DomTree::new(&*func);
    let loops = LoopForest::new(&*func, &dom);
    loops.loops().for_each(|_| _ = func.add_param(func.entry(), Type::I64));
    let func = module.function(&subject.name).expect("it has just been found");
    let probes = probes::untested(func);
    if !loops.is_reducible() || passes.is_some() && probes.is_empty() {
        return Ok(());
    }
    let scev = Scev::new(func, &module.globals, &dom, &loops);
    let mut order: Vec<_> = loops.loops().collect();
    order.sort_by_key(|&lp| dom.rpo_index(loops.header(lp)));
    let mut claims: Vec<Claim> = order.into_iter().flat_map(|lp| claims::of_loop(&scev, lp)).collect();
    if passes.is_some() {
        // Only the invariants of the loops on the way to a probe are of use.
        let precedes_probe = |lp| {
            probes.iter().any(|&probe| dom.rpo_index(loops.header(lp)) <= dom.rpo_index(func.block_of(probe)))
        };
        claims.retain(|claim| matches!(claim.statement, Statement::Invariant(lp, _) if precedes_probe(lp)));
        claims.iter_mut().for_each(|claim| claim.topic = None);
        claims.extend(
            probes
                .iter()
                .map(|&probe| Claim { statement: Statement::Probe(probe), topic: Some(Topic::RemovedTest) }),
        );
    }

    let tested = claims::tested_values(func);
    let mut prover = Prover { solver, globals: &module.globals, scev: &scev, tested, proved: Vec::new() };
    claims.retain(|claim| claim.topic.is_some() || prover.steers(&claim.statement));
    let answers = prover.prove_all(&claims)?;

    // A claim that fails may only lack an invariant on which the solver gave up.
    let is_lacking =
        |(claim, answer): (&Claim, &Answer)| *answer == Answer::TimedOut && claim.statement.is_invariant();
    let unconfirmed =
        if claims.iter().zip(&answers).any(is_lacking) { Verdict::TimedOut } else { Verdict::Open };
    for (claim @ Claim { statement, topic }, answer) in claims.iter().zip(answers) {
        let Some(topic) = *topic else { continue };
        let verdict = match answer {
            Answer::Never => Verdict::Proved,
            Answer::TimedOut => Verdict::TimedOut,
            Answer::With(late) => {
                let values = if let Answer::With(early) = prover.ask(claim, Question::EarlyFailure)? {
                    early
                } else {
                    late
                };
                subject.confirm(passes, literals(func, &values)).map_or(unconfirmed.clone(), Verdict::Refuted)
            }
        };
        ledger.note(topic, verdict, || {
            let mut shown = module.clone();
            shown.functions.retain(|func| func.name() == subject.name);
            probes::remove_unless(&mut shown.functions[0], |probe| *statement == Statement::Probe(probe));
            let origin = passes.map(|passes| format!(", after {passes}")).unwrap_or_default();
            format!("; in @{}{origin}: {}\n{shown}", subject.name, statement.describe(&scev))
        });
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Question {
    /// Whether a claim can fail, with only the loops around it run. That is mostly enough, and far quicker.
    LocalFailure,
    Failure,
    /// Whether it can fail within a few iterations, so that the interpreter can follow.
    EarlyFailure,
}

struct Prover<'a> {
    solver: &'a mut Solver,
    globals: &'a Globals,
    scev: &'a Scev<'a>,
    tested: FxHashSet<Value>,
    /// The invariants that are known to hold.
    proved: Vec<&'a Statement>,
}

impl<'a> Prover<'a> {
    /// Whether a statement bears on the way that a run takes. One about a plain sum would only distract the solver.
    fn steers(&self, statement: &Statement) -> bool {
        statement.param().is_none_or(|param| self.tested.contains(&param))
    }

    /// Whether each claim can fail. Invariants come first, and get a second turn, since one may rest on a later one.
    fn prove_all(&mut self, claims: &'a [Claim]) -> io::Result<Vec<Answer>> {
        let mut answers: Vec<Answer> = claims.iter().map(|_| Answer::With(Vec::new())).collect();
        for is_invariant in [true, false] {
            let mut time_outs = 0;
            for question in [Question::LocalFailure, Question::Failure] {
                for (claim, answer) in claims.iter().zip(&mut answers) {
                    if claim.statement.is_invariant() == is_invariant && matches!(answer, Answer::With(_)) {
                        *answer = if time_outs < MAX_TIME_OUTS {
                            self.ask(claim, question)?
                        } else {
                            Answer::TimedOut
                        };
                        time_outs += usize::from(*answer == Answer::TimedOut);
                        self.proved
                            .extend((is_invariant && *answer == Answer::Never).then_some(&claim.statement));
                    }
                }
            }
        }
        Ok(answers)
    }

    fn ask(&mut self, Claim { statement, topic }: &Claim, question: Question) -> io::Result<Answer> {
        let helps = |known: &&Statement| {
            self.steers(known)
                || known.param() == statement.param()
                || known.is_closed_form() && statement.is_closed_form()
        };
        let given: Vec<&Statement> = self.proved.iter().copied().filter(helps).chain([statement]).collect();
        let (formulas, focus) =
            (Formulas::default(), (question == Question::LocalFailure).then(|| statement.place(self.scev)));
        let mut induction = Induction::new(&formulas, self.globals, self.scev, &given, focus);
        let mut goal = induction.failure(statement);
        if question == Question::EarlyFailure {
            goal = goal & induction.is_early(FEW_ITERATIONS);
        }
        // Where integers fail at wide arithmetic, bits fail too.
        let (func, _, loops) = self.scev.subject();
        let mut params = loops.loops().flat_map(|lp| func.params(loops.header(lp)));
        let may_help = params.all(|&param| func.ty(param) != Type::I32 && func.ty(param) != Type::I64)
            || !Solver::is_exact(goal, Theory::Integers);
        let theories = &[Theory::Integers, Theory::Bits][..if topic.is_some() && may_help { 2 } else { 1 }];
        self.solver.solve(goal, &variables(&induction.call.args), theories)
    }
}
