//! Proves what scalar evolution claims of a program's loops, and what the run-time tests of the passes must imply.

use crate::claims::{self, Claim, Invariant, Statement};
use crate::exposed::{self, RunTimeTest};
use crate::induction::Induction;
use crate::nests::Work;
use crate::run::{literals, variables};
use crate::smt::{Answer, Formulas, Solver, Theory};
use crate::{
    Ledger, Topic, Verdict, accesses, assumptions, nests, probes, transformed, transformed_with_roles,
};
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
const REMOVE_TESTS: &[&str] =
    &["rce", "rce<strategy=split>", "predicate", "indvars", "peel", "unroll<factor=2>", "fast-copy"];
/// The passes that take loads out of a loop because of a run-time test.
const HOIST_LOADS: &[&str] = &["rce", "reloads"];
/// The passes that build new loops behind a run-time test. Tiles suit many a nest that has no better order.
const BUILD_LOOPS: &[&str] = &["schedule,tile<size=4>", "vectorize"];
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
    /// A small nest with checks or with accesses, whose numbers the solver is free to choose.
    pub fn nest(seed: u64) -> Self {
        let work = [Work::Checks, Work::Reloads, Work::Copies, Work::LinearMemory][(seed / 2 % 4) as usize];
        let module = nests::draw(&mut Dice::new(&bytes_from_seed(seed)), work);
        // The scheduler takes only loops that are tested at the bottom.
        let is_prepared = seed.is_multiple_of(2) || work == Work::Copies;
        Self::runnable(transformed(&module, if is_prepared { PREPARATION } else { "lcssa" }))
    }

    /// A module whose `main` takes integers, and arrays of the size that drawn nests expect.
    pub(crate) fn runnable(module: Module) -> Self {
        let literal =
            |ty: Type| if ty == Type::Ptr { format!("[i8 x {}]", nests::ARRAY_SIZE) } else { "0".to_owned() };
        let call = module
            .function("main")
            .map(|main| main.params(main.entry()).iter().map(|&param| literal(main.ty(param))).collect());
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

/// Proves the claims about the loops of `subject`, and then what each of several passes makes of it. With `only`,
/// it proves just the output of the passes whose name contains that.
///
/// # Errors
/// If the solver fails.
pub fn prove_loops(
    solver: &mut Solver,
    subject: &Subject,
    only: Option<&str>,
    ledger: &mut Ledger,
) -> io::Result<()> {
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
    let is_chosen = |passes: &&&str| only.is_none_or(|name| passes.contains(name));
    for aim in [Aim::Loops, Aim::Dependences].into_iter().filter(|_| only.is_none()) {
        prove_function(solver, &subject, subject.module.clone(), aim, ledger)?;
    }
    let kinds = [
        (probes::insert as fn(&mut Function), REMOVE_TESTS),
        (probes::insert_behind_loads, HOIST_LOADS),
        (probes::insert_behind_traps, &["fast-copy"]),
    ];
    for (insert_probes, lists) in kinds {
        let mut probed = subject.module.clone();
        insert_probes(subject.function_in(&mut probed));
        for passes in lists.iter().filter(is_chosen) {
            prove_function(solver, &subject, transformed(&probed, passes), Aim::Probes(passes), ledger)?;
        }
    }
    for passes in BUILD_LOOPS.iter().filter(is_chosen) {
        let mut module = transformed_with_roles(&subject.module, passes);
        for test in exposed::expose(subject.function_in(&mut module)) {
            prove_function(solver, &subject, module.clone(), Aim::Test(passes, &test), ledger)?;
        }
    }
    Ok(())
}

/// What is to be proved of a function.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Aim<'a> {
    /// What scalar evolution claims.
    Loops,
    Dependences,
    /// The probes, after these passes.
    Probes(&'a str),
    /// What a test of these passes must imply.
    Test(&'a str, &'a RunTimeTest),
}

/// Proves one `aim` for a `module` that is the subject's, or has been made of it.
pub(crate) fn prove_function(
    solver: &mut Solver,
    subject: &Subject,
    mut module: Module,
    aim: Aim<'_>,
    ledger: &mut Ledger,
) -> io::Result<()> {
    let func = subject.function_in(&mut module);
    let dom = DomTree::new(&*func);
    let loops = LoopForest::new(&*func, &dom);
    loops.loops().for_each(|_| _ = func.add_param(func.entry(), Type::I64));
    let func = module.function(&subject.name).expect("it has just been found");
    if !loops.is_reducible() {
        return Ok(());
    }
    let scev = Scev::new(func, &module.globals, &dom, &loops);
    let passes = if let Aim::Probes(passes) | Aim::Test(passes, _) = aim { Some(passes) } else { None };
    let mut claims = claims_for(aim, &scev, &module.globals);
    let tested = claims::tested_values(func, &claims);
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

/// The claims of `aim`, after the invariants that may help to prove them.
fn claims_for(aim: Aim<'_>, scev: &Scev<'_>, globals: &Globals) -> Vec<Claim> {
    let (func, dom, loops) = scev.subject();
    let mut order: Vec<_> = loops.loops().collect();
    order.sort_by_key(|&lp| dom.rpo_index(loops.header(lp)));
    let of_loops = order.into_iter().flat_map(|lp| claims::of_loop(scev, lp));
    let goals = match aim {
        Aim::Loops => return of_loops.collect(),
        Aim::Dependences => accesses::dependences(scev, globals),
        Aim::Probes(_) => {
            let claim = |probe| Claim { statement: Statement::Probe(probe), topic: Some(Topic::RemovedTest) };
            probes::untested(func)
                .into_iter()
                .map(claim)
                .chain(accesses::hoisted_loads(scev, globals))
                .chain(accesses::linear_accesses(scev))
                .collect()
        }
        Aim::Test(_, test) => assumptions::behind(test, scev, globals),
    };
    // Only the invariants of the loops on the way to a goal are of use.
    let places = goals.iter().flat_map(|Claim { statement, .. }| {
        statement
            .accesses()
            .into_iter()
            .flatten()
            .map(|access| func.block_of(access))
            .chain([statement.place(scev)])
    });
    let Some(last) = places.map(|block| dom.rpo_index(block)).max() else { return goals };
    let helps = |claim: &Claim| matches!(claim.statement, Statement::Invariant(lp, _) if dom.rpo_index(loops.header(lp)) <= last);
    // A guess about the loops behind a test may hold only once that has passed.
    let as_guess = |Claim { statement, topic }| match (statement, topic, aim) {
        (Statement::Invariant(lp, guess), None, Aim::Test(_, test)) if test.covers(loops, lp) => {
            Statement::Invariant(lp, Invariant::Behind(test.passed, Box::new(guess)))
        }
        (statement, ..) => statement,
    };
    of_loops
        .filter(helps)
        .map(|claim| Claim { statement: as_guess(claim), topic: None })
        .chain(goals)
        .collect()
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
                || known.is_closed_form(self.scev) && statement.is_closed_form(self.scev)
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
