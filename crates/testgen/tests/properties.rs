//! The properties, on fixed seeds.

use loopwright_testgen::{Case, Property, Tally, bytes_from_seed, check_parsers, damage};
use quickcheck::{Gen, QuickCheck, TestResult};

fn check_cases(property: Property, cases: impl Iterator<Item = Case>) -> Tally {
    let mut tally = Tally::default();
    for case in cases {
        if let Err(failure) = property.check(&case, &mut tally) {
            panic!("{failure}\n{}", property.shrink(&case).unwrap_or_default());
        }
    }
    assert!(tally.inconclusive_share() < 0.1, "{tally}");
    tally
}

fn quickcheck(tests: u64) -> QuickCheck {
    QuickCheck::new().rng(Gen::from_size_and_seed(1500, 1)).tests(tests)
}

#[test]
fn every_pass_fires_and_keeps_behaviour() {
    for pass in loopwright_transforms::passes().map(|pass| pass.name()) {
        let case = |seed| Case::with_passes(&bytes_from_seed(seed), pass).unwrap();
        let tally = check_cases(Property::Passes, (0..150).map(case));
        // The target is 5%, which so small a sample cannot promise.
        assert!(tally.fire_rates().all(|(_, rate)| rate >= 0.02), "{tally:#}");
    }
}

#[test]
fn sequences_of_passes_keep_behaviour() {
    fn holds(bytes: Vec<u8>) -> TestResult {
        let case = Case::generate(&bytes);
        Property::Passes.shrink(&case).map_or(TestResult::passed(), TestResult::error)
    }
    quickcheck(500).quickcheck(holds as fn(Vec<u8>) -> TestResult);
}

#[test]
fn analyses_agree_with_runs() {
    let tally = check_cases(Property::Analyses, (0..300).map(|seed| Case::generate(&bytes_from_seed(seed))));
    for claim in ["a count", "a range", "wrapping", "aliasing", "a dependence"] {
        assert!(tally.to_string().contains(claim), "{tally}");
    }
}

#[test]
fn parsers_take_any_bytes() {
    quickcheck(300).quickcheck((|bytes| check_parsers(&bytes).is_ok()) as fn(Vec<u8>) -> bool);
}

#[test]
fn parsers_take_damaged_programs() {
    const LLVM: &str = r#"
        %pair = type { i32, [2 x ptr] }
        @text = private constant [2 x i8] c"a\00", align 1
        define i32 @f(ptr noalias %p, i32 %n) #0 {
        entry:
          br label %head
        head:
          %i = phi i32 [ 0, %entry ], [ %next, %head ]
          %at = getelementptr inbounds %pair, ptr %p, i32 %i, i32 1, i64 1
          store ptr @text, ptr %at, align 8
          %next = add nsw i32 %i, 1
          %more = icmp slt i32 %next, %n
          br i1 %more, label %head, label %exit, !llvm.loop !0
        exit:
          ret i32 %next
        }
        attributes #0 = { nounwind }
        !0 = distinct !{!0}
    "#;
    assert!(loopwright_llvm::read(LLVM).is_ok());
    for program in 0..20 {
        let ours = Case::generate(&bytes_from_seed(program)).module().to_string();
        for (seed, text) in (100 * program..).zip([ours.as_str(), LLVM].repeat(50)) {
            let damaged = damage(text, &bytes_from_seed(seed));
            assert_eq!(check_parsers(&damaged), Ok(()), "{}", String::from_utf8_lossy(&damaged));
        }
    }
}

#[test]
fn bytes_of_any_length_give_a_valid_program() {
    for length in 0..600 {
        let text = Case::generate(&bytes_from_seed(length as u64)[..length]).to_string();
        assert!(loopwright_ir::text::parse(&text).is_ok(), "{text}");
    }
}
