//! Planted faults, which the prover must refute. `cargo test -p loopwright-prove -- --ignored` runs them.

use crate::accesses::{self, Dependence};
use crate::claims::{self, Claim, Count, Invariant, Statement};
use crate::induction::Induction;
use crate::loops::{Aim, prove_function};
use crate::rewrites::prove_refinement;
use crate::smt::{Answer, Formulas, Theory};
use crate::{Ledger, Solver, Subject, Topic, Verdict, probes, transformed};
use loopwright_cfg::DomTree;
use loopwright_ir::text::parse;
use loopwright_ir::{Function, Globals, Module};
use loopwright_loops::LoopForest;
use loopwright_scev::Scev;

fn solver() -> Solver {
    Solver::start(1_000_000).unwrap()
}

/// Asserts that what `passes` make of `text` has one proved claim on `topic`, and none after any of the replacements.
fn assert_only_the_emitted_test_is_proved(
    text: &str,
    insert_probes: fn(&mut Function),
    passes: &str,
    topic: Topic,
    replacements: [(&str, &str); 2],
) {
    let mut probed = parse(text).unwrap();
    let subject = Subject::runnable(probed.clone());
    insert_probes(&mut probed.functions[0]);
    let emitted = transformed(&probed, passes).to_string();
    let is_proved = |text: &str| {
        let mut ledger = Ledger::default();
        prove_function(&mut solver(), &subject, parse(text).unwrap(), Aim::Probes(passes), &mut ledger)
            .unwrap();
        assert!(ledger.unproved.iter().all(|(verdict, _)| *verdict == Verdict::Open), "{ledger}");
        ledger.proved(topic) == 1
    };
    assert!(is_proved(&emitted), "{emitted}");
    for (right, wrong) in replacements {
        assert!(!is_proved(&emitted.replace(right, wrong)), "{wrong} in\n{emitted}");
    }
}

/// Whether `statement` can fail where the `known` invariants hold.
fn failure(globals: &Globals, scev: &Scev<'_>, known: &[&Statement], statement: &Statement) -> Answer {
    let (formulas, given) = (Formulas::default(), [known, &[statement]].concat());
    let failure = Induction::new(&formulas, globals, scev, &given, None).failure(statement);
    solver().solve(failure, &[], &[Theory::Integers]).unwrap()
}

#[test]
#[ignore = "needs z3"]
fn wrong_rewrites_are_refuted() {
    let function = |body: &str| {
        parse(&format!("fn @f(%x: i64, %y: i64, %c: i1) -> i64 {{\n{}\nret %r\n}}", body.replace("; ", "\n")))
            .unwrap()
    };
    // Each has a right and a wrong replacement.
    let rewrites = [
        (
            "%r = sub nsw %x, 0x8000000000000000",
            "%r = add %x, 0x8000000000000000",
            "%r = add nsw %x, 0x8000000000000000",
        ),
        ("%r = sdiv exact %x, 4", "%r = ashr exact %x, 2", "%r = lshr exact %x, 2"),
        (
            "%r = select %c, %x, 0",
            "%m: i64 = sext %c; %f = freeze %x; %r = and %m, %f",
            "%m: i64 = sext %c; %r = and %m, %x",
        ),
        ("%r = freeze %x", "%f = freeze %x; %r = xor %f, 0", "%r = xor %x, 0"),
        ("%r = udiv traps %x, %y", "%z = icmp eq %y, 0; trap_if %z; %r = udiv %x, %y", "%r = udiv %x, %y"),
    ];
    for (old, right, wrong) in rewrites {
        let verdict = |new| prove_refinement(&mut solver(), &function(old), &function(new)).unwrap();
        assert_eq!(verdict(right), Verdict::Proved, "{right}");
        assert!(matches!(verdict(wrong), Verdict::Refuted(_)), "{wrong}");
    }
}

const CHECKED_SUM: &str = "fn @main(%n: i64, %len: i64, %spare: i64) -> i64 {
entry:
    %any = icmp sgt %n, 0
    br %any, head(0, 0), done(0)
head(%i: i64, %sum: i64):
    %at = mul %i, 3
    %bad = icmp uge %at, %len
    trap_if 1, %bad
    %more_sum = add %sum, %len
    %next = add %i, 1
    %more = icmp slt %next, %n
    br %more, head(%next, %more_sum), done(%more_sum)
done(%total: i64):
    ret %total
}";

#[test]
#[ignore = "needs z3"]
fn a_weakened_run_time_test_is_not_proved() {
    let replacements = [(", -2", ", -3"), ("smul_overflow", "sadd_overflow")];
    assert_only_the_emitted_test_is_proved(
        CHECKED_SUM,
        probes::insert,
        "rce<strategy=version>",
        Topic::RemovedTest,
        replacements,
    );
}

#[test]
#[ignore = "needs z3"]
fn counts_and_closed_forms_that_are_off_by_one_fail() {
    let Module { functions, globals, .. } = &parse(CHECKED_SUM).unwrap();
    let (func, dom) = (&functions[0], DomTree::new(&functions[0]));
    let loops = LoopForest::new(func, &dom);
    let (scev, lp) = (Scev::new(func, globals, &dom, &loops), loops.loops().next().unwrap());
    let (header, count) = (loops.header(lp), scev.count(lp).unwrap());
    let (&[counter, sum], exit) = (func.params(header), func.outgoing(header)[1]) else {
        panic!("two are expected")
    };
    let equals = |param, off| {
        let expr = scev.expr(param).unwrap();
        Statement::Invariant(lp, Invariant::Equals(param, scev.add(expr, scev.constant_like(expr, off))))
    };
    let count = |off| Count(scev.add(count, scev.constant_like(count, off)), Vec::new());
    let at_most = |off| Statement::Invariant(lp, Invariant::AtMost(count(off)));
    let claims = [
        (equals(counter, 0), equals(counter, 1)),
        (equals(sum, 0), equals(sum, -1)),
        (at_most(0), at_most(-1)),
        (Statement::Leaves(lp, exit, count(0)), Statement::Leaves(lp, exit, count(1))),
    ];
    let mut proved = Vec::new();
    for (right, wrong) in &claims {
        let answer = |statement| failure(globals, &scev, &proved, statement);
        assert_eq!(answer(right), Answer::Never, "{}", right.describe(&scev));
        assert_eq!(answer(wrong), Answer::With(Vec::new()), "{}", wrong.describe(&scev));
        proved.extend(right.param().is_none_or(|param| param == counter).then_some(right));
    }
}

const FILL: &str = "fn @main(%p: ptr, %limit: ptr, %n: i64, %spare: i64) {
entry:
    jump head(0)
head(%i: i64):
    %n_now: i64 = load %limit
    %offset = mul %i, 4
    %at = ptradd %p, %offset
    store %at, i32 1
    %next = add %i, 1
    %more = icmp slt %next, %n_now
    br %more, head(%next), done
done:
    ret
}";

#[test]
#[ignore = "needs z3"]
fn a_weakened_test_for_overlap_is_not_proved() {
    let replacements = [(", 8\n", ", 7\n"), ("smul_overflow", "sadd_overflow")];
    assert_only_the_emitted_test_is_proved(
        FILL,
        probes::insert_behind_loads,
        "reloads",
        Topic::HoistedLoad,
        replacements,
    );
}

#[test]
#[ignore = "needs z3"]
fn a_dependence_fails_without_its_test_or_its_distance() {
    let Module { functions, globals, .. } = &parse(&FILL.replace("%next, %n_now", "%next, %n")).unwrap();
    let (func, dom) = (&functions[0], DomTree::new(&functions[0]));
    let loops = LoopForest::new(func, &dom);
    let scev = Scev::new(func, globals, &dom, &loops);
    let of_loop = claims::of_loop(&scev, loops.loops().next().unwrap());
    let invariants = of_loop.iter().filter(|claim| claim.topic.is_some() && claim.statement.is_invariant());
    let known: Vec<&Statement> = invariants.map(|claim| &claim.statement).collect();
    let answer = |statement: &Statement| failure(globals, &scev, &known, statement);
    // The load never meets the store, and the store meets itself only in the same iteration.
    let claims = accesses::dependences(&scev, globals);
    assert_eq!(claims.len(), 2);
    for Claim { statement: right, .. } in &claims {
        let Statement::Meets(dependence) = right.clone() else { panic!("it is a dependence") };
        let wrong = match dependence.distances {
            None => Dependence { assumptions: Vec::new(), ..dependence },
            Some(_) => Dependence { distances: None, ..dependence },
        };
        assert_eq!(answer(right), Answer::Never, "{}", right.describe(&scev));
        assert_eq!(answer(&Statement::Meets(wrong)), Answer::With(Vec::new()), "{}", right.describe(&scev));
    }
}
