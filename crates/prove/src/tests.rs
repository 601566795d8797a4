//! Planted faults, which the prover must refute. `cargo test -p loopwright-prove -- --ignored` runs them.

use crate::accesses::{self, Dependence};
use crate::claims::{self, Claim, Count, Invariant, Statement};
use crate::exposed::{self, RunTimeTest, Vectors};
use crate::induction::Induction;
use crate::loops::{Aim, prove_function};
use crate::rewrites::prove_refinement;
use crate::smt::{Answer, Formulas, Theory};
use crate::{Ledger, Solver, Subject, Topic, Verdict, probes, transformed, transformed_with_roles};
use loopwright_cfg::DomTree;
use loopwright_ir::text::parse;
use loopwright_ir::{Condition, Function, Globals, Inst, Module};
use loopwright_loops::LoopForest;
use loopwright_scev::Scev;

fn solver() -> Solver {
    Solver::start(1_000_000).unwrap()
}

/// Asserts that what `passes` make of `text` has its claims on `topic` proved, but not after any of the replacements.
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
        ledger.proved(topic) > 0 && ledger.unproved.is_empty()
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

const LINEAR_FILL: &str = "fn @main(%memory: ptr, %start: i32, %n: i32) {
entry:
    %length_at = alloca 8
    store %length_at, i64 4096
    %base = linear_memory %memory, %length_at
    jump head(%start, 0)
head(%p: i32, %i: i32):
    %offset: i64 = zext %p
    %at = ptradd %base, %offset
    store traps %at, %i
    %on = add %p, 4
    %next = add %i, 1
    %more = icmp ne %next, %n
    br %more, head(%on, %next), done
done:
    ret
}";

#[test]
#[ignore = "needs z3"]
fn an_access_that_may_leave_its_memory_or_has_moved_is_not_proved() {
    let replacements = [("4294967296", "4294967300"), ("ptradd %memory", "ptradd %length_at")];
    assert_only_the_emitted_test_is_proved(
        LINEAR_FILL,
        probes::insert_behind_traps,
        "fast-copy",
        Topic::LinearAccess,
        replacements,
    );
}

#[test]
#[ignore = "needs z3"]
fn a_widened_exit_that_is_early_or_late_is_not_proved() {
    let replacements = [("icmp slt", "icmp sle"), (", -1\n", ", -2\n")];
    assert_only_the_emitted_test_is_proved(
        LINEAR_FILL,
        probes::insert,
        "fast-copy",
        Topic::RemovedTest,
        replacements,
    );
}

/// The one run-time test that some passes put into a function.
struct Tested {
    subject: Subject,
    passes: &'static str,
    module: Module,
    test: RunTimeTest,
}

impl Tested {
    fn new(text: &str, passes: &'static str) -> Self {
        let original = parse(text).unwrap();
        let mut module = transformed_with_roles(&original, passes);
        let [test] = exposed::expose(&mut module.functions[0]).try_into().unwrap();
        Self { subject: Subject::runnable(original), passes, module, test }
    }

    fn is_proved(&self, module: Module, test: &RunTimeTest) -> bool {
        let mut ledger = Ledger::default();
        prove_function(&mut solver(), &self.subject, module, Aim::Test(self.passes, test), &mut ledger)
            .unwrap();
        ledger.unproved.is_empty()
    }

    /// Asserts that the test is proved, but not once any of the conditions at these `positions` is left out.
    fn assert_needs_conditions(&self, positions: &[usize]) {
        assert!(self.is_proved(self.module.clone(), &self.test), "{}", self.module);
        let func = &self.module.functions[0];
        let parts = |&branch: &Inst| Condition { value: func.args(branch)[0], truth: true }.conjuncts(func);
        let conditions: Vec<Condition> = self.test.branches.iter().flat_map(parts).collect();
        for Condition { value, truth } in positions.iter().map(|&at| conditions[at]) {
            let mut weakened = self.module.clone();
            let truth = weakened.functions[0].int_constant(truth);
            weakened.functions[0].replace_uses(value, truth);
            assert!(!self.is_proved(weakened.clone(), &self.test), "{weakened}");
        }
    }
}

#[test]
#[ignore = "needs z3"]
fn vectors_are_proved_only_with_their_whole_test_and_their_own_lanes() {
    let text = "fn @main(%p: ptr, %q: ptr, %first: i32, %n: i32) {
    entry:
        jump head(0)
    head(%i: i32):
        %index = add %first, %i
        %wide: i64 = sext %index
        %offset = mul %wide, 4
        %from = ptradd %q, %offset
        %to = ptradd %p, %offset
        %x: i32 = load %from
        store %to, %x
        %next = add %i, 1
        %more = icmp slt %next, %n
        br %more, head(%next), done
    done:
        ret
    }";
    let tested = Tested::new(text, "vectorize");
    // The store does not run just ahead of the load, and the index does not wrap.
    tested.assert_needs_conditions(&[1, 3]);
    let vectors = tested.test.vectors.unwrap();
    for wrong in [Vectors { lanes: vectors.lanes + 1, ..vectors }, Vectors { is_all: false, ..vectors }] {
        let test = RunTimeTest { vectors: Some(wrong), ..tested.test.clone() };
        assert!(!tested.is_proved(tested.module.clone(), &test), "{wrong:?}");
    }
}

#[test]
#[ignore = "needs z3"]
fn vectors_that_could_end_an_endless_loop_are_not_proved() {
    let text = "fn @main(%p: ptr, %n: i32) {
    entry:
        jump head(%p, 0)
    head(%at: ptr, %i: i32):
        store %at, i32 1
        %on = ptradd %at, 4
        %next = add %i, 1
        %more = icmp ule %next, %n
        br %more, head(%on, %next), done
    done:
        ret
    }";
    // The limit is not the greatest number.
    Tested::new(text, "vectorize").assert_needs_conditions(&[1]);
}

#[test]
#[ignore = "needs z3"]
fn a_schedule_is_proved_only_with_its_whole_test() {
    let text = "fn @main(%p: ptr, %q: ptr, %n: i32, %m: i32) {
    entry:
        jump columns(0)
    columns(%j: i32):
        jump rows(0)
    rows(%i: i32):
        %row = mul %i, 64
        %index = add %row, %j
        %offset: i64 = sext %index
        %from = ptradd %q, %offset
        %to = ptradd %p, %offset
        %x: i8 = load %from
        store %to, %x
        %below = add %i, 1
        %more = icmp slt %below, %n
        br %more, rows(%below), latch
    latch:
        %beside = add %j, 1
        %again = icmp slt %beside, %m
        br %again, columns(%beside), done
    done:
        ret
    }";
    // Both loops run, the index does not wrap, the arrays and the rows are apart, and the ends do not overflow.
    Tested::new(text, "schedule").assert_needs_conditions(&[0, 1, 2, 3, 4, 5]);
}
