//! Counts that must be found.

use crate::analyse;
use loopwright_ir::{Int, IntPred};
use loopwright_scev::{CountError, constant_count};

/// Every start, step and bound. For one step and bound, each start's count follows from that of its successor.
#[test]
fn constant_counts_match_execution_for_all_bytes() {
    let bytes: Vec<Int> = (0..256).map(|bits| Int::new(8, bits)).collect();
    std::thread::scope(|scope| {
        for (&pred, bytes) in IntPred::ALL.iter().zip(std::iter::repeat(&bytes)) {
            scope.spawn(move || {
                for &bound in bytes {
                    let holds: Vec<bool> = bytes.iter().map(|&counter| pred.holds(counter, bound)).collect();
                    for step in 0..256 {
                        let mut counts = [None; 256];
                        for last in (0..256).filter(|&last| !holds[last]) {
                            let (mut start, mut count) = (last, 0);
                            while count == 0 || holds[start] {
                                counts[start] = Some(count);
                                (start, count) = ((start + 256 - step) % 256, count + 1);
                            }
                        }
                        for (&start, count) in bytes.iter().zip(counts) {
                            assert_eq!(
                                constant_count(start, bytes[step], pred, bound),
                                count,
                                "{start} + {step} {pred:?} {bound}"
                            );
                        }
                    }
                }
            });
        }
    });
}

#[test]
fn constant_counts_reach_128_bits() {
    let int = |bits| Int::new(128, bits);
    assert_eq!(constant_count(int(1), int(1), IntPred::Ne, int(0)), Some(u128::MAX));
    let count = constant_count(int(5), int(0x1234_5678_9abc_def1 << 60 | 1), IntPred::Ne, int(77)).unwrap();
    assert_eq!(int(5) + int(count) * int(0x1234_5678_9abc_def1 << 60 | 1), int(77));
}

/// A loop over `%i` from `%s`, which is entered if `guard` holds and goes on while `%more` does.
fn counted(guard: &str, body: &str) -> String {
    format!(
        "fn @f(%s: i32, %n: i32, %k: i32, %wide: i64) {{
        entry: %enters = {guard}
            br %enters, head(%s), done
        head(%i: i32):
            {body}
            br %more, head(%next), done
        done: ret
        }}"
    )
}

fn count(guard: &str, body: &str) -> Result<String, CountError> {
    analyse(&counted(guard, body), |_, loops, scev| {
        Ok(scev.display(scev.count(loops.loops().next().unwrap())?).to_string())
    })
}

const ANY: &str = "icmp ne %wide, 77";

#[test]
fn a_guard_removes_the_maximum() {
    let body = "%next = add nsw %i, 1\n %more = icmp slt %next, %n";
    assert_eq!(count("icmp slt %s, %n", body).unwrap(), "(((%s * -1) + %n) + -1)");
    assert!(count(ANY, body).unwrap().contains("smax"));
}

#[test]
fn a_stride_needs_a_reason_not_to_wrap() {
    let body = |flag| format!("%next = add {flag} %i, 3\n %more = icmp ult %i, %n");
    assert_eq!(count(ANY, &body("")), Err(CountError::MayWrap));
    assert!(count(ANY, &body("nuw")).is_ok());
    assert!(count("icmp ult %n, 1000", &body("")).is_ok());
}

#[test]
fn reasons_name_the_obstacle() {
    assert_eq!(count(ANY, "%next = mul %i, %k\n %more = icmp ult %i, %n"), Err(CountError::NotAffine));
    assert_eq!(count(ANY, "%next = add %i, %k\n %more = icmp ult %i, %n"), Err(CountError::Direction));
    assert_eq!(count(ANY, "%next = add %i, 1\n %more = icmp ult %k, %n"), Err(CountError::Invariant));
    assert_eq!(
        count(ANY, "%next = add %i, 1\n %x = xor %i, %k\n %more = icmp ult %i, %x"),
        Err(CountError::VaryingBound)
    );
}

#[test]
fn assumptions_count_what_proofs_cannot() {
    let assumed = |body| {
        analyse(&counted(ANY, body), |_, loops, scev| {
            let mut assumptions = Vec::new();
            scev.count_assuming(loops.loops().next().unwrap(), &mut assumptions).unwrap();
            assumptions
                .iter()
                .map(|assumption| scev.display_assumption(assumption).to_string())
                .collect::<Vec<_>>()
        })
    };
    assert_eq!(assumed("%next = add %i, 1\n %more = icmp ule %i, %n"), ["%n ule -2"]);
    assert_eq!(assumed("%next = add nsw %i, %k\n %more = icmp slt %i, %n"), ["%k sgt 0"]);
    assert_eq!(
        assumed("%next = add %i, 1\n %x: i64 = zext %i\n %more = icmp ult %x, %wide"),
        ["%wide ule 4294967295"]
    );
}

#[test]
fn flags_on_one_value_say_nothing_of_its_twin() {
    let body = "%next = add %i, 1\n %flagged = add nsw %i, %k\n %plain = add %i, %k
        %x: i64 = sext %flagged\n %y: i64 = sext %plain\n %more = icmp slt %i, %n";
    analyse(&counted(ANY, body), |module, loops, scev| {
        let (func, lp) = (&module.functions[0], loops.loops().next().unwrap());
        let exprs: Vec<_> =
            func.insts(loops.header(lp)).take(5).map(|inst| scev.expr(func.result(inst)).unwrap()).collect();
        assert_eq!(exprs[1], exprs[2]);
        assert!(scev.affine(exprs[3], lp).is_some());
        assert!(scev.affine(exprs[4], lp).is_none());
    });
}

#[test]
fn a_loop_that_leaves_at_once_has_a_count_though_its_step_is_poison() {
    struct StartsPastTheEnd(loopwright_ir::Value);

    impl loopwright_scev::Environment for StartsPastTheEnd {
        fn value(&self, value: loopwright_ir::Value) -> Option<u128> {
            (value == self.0).then_some(60)
        }

        fn symbol(&self, _: loopwright_ir::Symbol) -> Option<u128> {
            None
        }

        fn iteration(&self, _: loopwright_loops::Loop) -> Option<u64> {
            None
        }
    }

    let text = "fn @f(%start: i8, %poison: i8) {\nentry:\n%low = and %poison, 7\n%step = add %low, 1\njump head(%start)
        head(%i: i8):\n%more = icmp slt %i, 50\nbr %more, body, done
        body:\n%next = add nsw %i, %step\njump head(%next)\ndone:\nret\n}";
    crate::analyse(text, |module, loops, scev| {
        let func = &module.functions[0];
        let count = scev.count(loops.loops().next().unwrap()).unwrap();
        let state = StartsPastTheEnd(func.params(func.entry())[0]);
        assert_eq!(scev.evaluate(count, &state).map(|count| count.unsigned()), Some(0));
    });
}
