//! The interpreter, its C library, and trials.

use loopwright_interp::trial::{Trial, Verdict};
use loopwright_interp::{Datum, Frame, Libc, Machine, Observer, Settings, Stop};
use loopwright_ir::Inst;
use loopwright_ir::text::parse;

const OUTSIDE: &str = r#"
    data @g [size(8)] = "\01\02"
    data @k [constant] = "\07" (8: @g+1)
    fn @log [effects(observable)]
    fn @throw [effects(may_unwind)]
"#;

/// A function of `%p`, an array of four `i32`, and of `%n`. `|` separates its lines.
fn module(body: &str) -> loopwright_ir::Module {
    let text = format!("{OUTSIDE} fn @f(%p: ptr, %n: i8) -> i8 {{ {} }}", body.replace('|', "\n"));
    parse(&text).unwrap_or_else(|error| panic!("{error}: {body}"))
}

fn trial() -> Trial {
    "@f([i32 1, 2, 3, 4], 100)".parse().unwrap()
}

#[test]
fn runs_end_as_the_semantics_say() {
    for (body, ending) in [
        ("%r = add nsw %n, %n | ret %r", "poison"),
        ("%r = select false, poison, %n | ret %r", "100"),
        ("%r = freeze i8 poison | ret %r", "0"),
        ("br poison, a, a | a: ret 0", "poison or undef"),
        ("%r = udiv %n, 0 | ret %r", "a division has no result"),
        ("%r = udiv traps %n, 0 | ret %r", "trap in a division"),
        ("%r = sdiv traps i8 poison, -1 | ret %r", "a division has no result"),
        ("trap_if 3, true | ret 0", "trap 3"),
        ("guard 2, false | ret 0", "guard 2"),
        ("assume false | ret 0", "an assumption is false"),
        ("jump a | a: jump a", "endless"),
        ("%r = call @f(%p, %n) | ret %r", "endless"),
        ("jump a(1, 2, true) | a(%x: i8, %y: i8, %c: i1): br %c, a(%y, %x, false), b | b: ret %y", "1"),
        ("switch %n, a(1), 7: a(2), 100: a(3) | a(%r: i8): ret %r", "3"),
        ("%q = ptradd %p, 16 | %r: i8 = load %q | ret %r", "out of bounds"),
        ("%q = ptradd %p, 16 | %r: i8 = load traps %q | ret %r", "trap in a memory access"),
        ("%q = ptradd inbounds %p, 17 | %r: i8 = ptrtoint %q | ret %r", "poison"),
        ("%q = ptradd %p, 99 | %s = ptradd %q, -95 | %r: i8 = load %s | ret %r", "2"),
        ("%i: i64 = ptrtoint %p | %q = inttoptr %i | %r: i8 = load %q | ret %r", "1"),
        ("%q = ptradd %p, 2 | store %q, i32 0 | ret 0", "misaligned"),
        ("store @k, %n | ret 0", "a constant is written"),
        ("%q: ptr = load @k+8 | %r: i8 = load %q | ret %r", "2"),
        ("store @g+1, i8 poison | %w: i16 = load @g | %r: i8 = trunc %w | ret %r", "poison"),
        ("store @g, i16 poison | store @g, %n | %r: i8 = load @g | ret %r", "100"),
        ("%r: i8 = load %p [range(2, 1)] | ret %r", "poison"),
        ("%s = alloca 1 | %r: i8 = load %s | ret %r", "undef"),
        ("%s = alloca 1 | lifetime_end %s | store %s, %n | ret 0", "outside its lifetime"),
        (
            "%h = stack_save | %s = alloca 1 | stack_restore %h | %t = alloca 1 | store %s, %n | ret 0",
            "lifetime",
        ),
        (
            "%s = alloca 8 | memcpy %s, @k+8, 8 | %q: ptr = load %s | store %q, i64 0 [align(1)] | ret 0",
            "out of bounds",
        ),
        ("memcpy @g, @g+1, 2 | ret 0", "overlap"),
        ("%e: i8 = invoke @throw(%n) to a(0), a(%e) | a(%r: i8): ret %r", "100"),
        ("call @throw(%n) | ret 0", "unwind"),
        ("%r = add %n, const1 | ret %r", "cannot run"),
    ] {
        let actual = trial().run(&module(body), 1000, &mut ()).unwrap().to_string();
        assert!(
            if ending.len() > 6 { actual.contains(ending) } else { actual == ending },
            "{body}: {actual}"
        );
    }
}

#[test]
fn a_change_may_only_refine() {
    let judge = |old: &str, new: &str| {
        let old = module(old);
        trial().judge(&old, &trial().run(&old, 1000, &mut ()).unwrap(), &module(new)).unwrap()
    };
    let guarded = "guard 1, true | call @log(%n) | guard 1, false | ret 0";
    assert_eq!(judge("ret poison", "ret 1"), Verdict::Same);
    assert_eq!(judge("unreachable", "ret 1"), Verdict::Inconclusive);
    assert_eq!(judge("%r = freeze i8 poison | ret %r", "ret 1"), Verdict::Inconclusive);
    assert_eq!(judge(guarded, "guard 1, false | ret 0"), Verdict::FailsEarly);
    for (old, new) in [
        ("ret 1", "ret poison"),
        ("ret 0", "%r = freeze i8 poison | ret %r"),
        ("ret 0", "jump a | a: jump a"),
        ("store %p, %n | trap 1", "trap 1"),
        ("trap 1", "trap 2"),
        ("call @log(%n) | call @log(i8 1) | ret 0", "call @log(i8 1) | call @log(%n) | ret 0"),
        ("%r: i8 = load volatile %p | ret 0", "ret 0"),
        (guarded, "ret 0"),
        (guarded, "store %p, %n | guard 1, false | ret 0"),
    ] {
        assert!(matches!(judge(old, new), Verdict::Differs(_)), "{old} became {new}");
    }
}

#[test]
fn deep_recursion_ends_at_the_memory_limit() {
    let module = parse("fn @f() { call @f()\n ret }").unwrap();
    let mut settings = Settings::default();
    settings.memory = 1 << 25;
    let mut machine = Machine::new(&module, settings, &mut ()).unwrap();
    assert_eq!(machine.call(&module.functions[0], &[], &mut (), &mut ()), Err(Stop::MemoryLimit));
    assert!(machine.steps() > 100_000);
}

#[test]
fn an_observer_can_change_a_result() {
    struct FlipLowBit;
    impl Observer for FlipLowBit {
        fn after(&mut self, _: Frame<'_>, _: Inst, results: &mut [Datum]) {
            results[0] = results[0].with_bits(results[0].bits().unwrap() ^ 1);
        }
    }
    assert_eq!(
        trial().run(&module("%r = add %n, 2 | ret %r"), 10, &mut FlipLowBit).unwrap().to_string(),
        "103"
    );
}

#[test]
fn the_c_library_prints_allocates_and_computes() {
    let module = parse(
        r#"data @format = "%5d|%-3u|%016lx|%+.2f|%e|%g %g|%.2s|%c%%\00"
           fn @printf
           fn @calloc
           fn @free
           fn @llvm.floor.f64
           fn @main() {
               %x: f64 = call @llvm.floor.f64(f64 1234.5)
               call @printf(@format, i32 -7, i32 7, i64 -2, f64 0.126, %x, %x, f64 1e-5, @format, i32 65)
               %p: ptr = call @calloc(i64 2, i64 4)
               call @free(%p)
               call @free(%p)
               ret
           }"#,
    )
    .unwrap();
    let mut out = Vec::new();
    let mut libc = Libc::new(&mut out, std::io::sink());
    let mut machine = Machine::new(&module, Settings::default(), &mut libc).unwrap();
    let stop = machine.call(&module.functions[0], &[], &mut libc, &mut ()).unwrap_err();
    assert!(stop.to_string().contains("not an allocation"), "{stop}");
    assert_eq!(
        String::from_utf8_lossy(&out),
        "   -7|7  |fffffffffffffffe|+0.13|1.234000e+03|1234 1e-05|%5|A%"
    );
}

#[test]
fn a_widenable_branch_may_fail_early_in_each_call() {
    let module = |condition: &str, last: u32| {
        let text = format!(
            "fn @log [effects(observable)]
             fn @check(%n: i32) {{
             entry:  %wide = widenable_condition
                     br {condition}, passed, failed
             passed: ret
             failed: call @log(%n)
                     ret
             }}
             fn @f() {{
                 call @check(i32 1)
                 call @check(i32 {last})
                 ret
             }}"
        );
        parse(&text).unwrap()
    };
    let (trial, original) = ("@f()".parse::<Trial>().unwrap(), module("%wide", 2));
    let expected = trial.run(&original, 100, &mut ()).unwrap();
    let judge = |last| trial.judge(&original, &expected, &module("false", last)).unwrap();
    assert_eq!(judge(2), Verdict::FailsEarly);
    assert!(matches!(judge(3), Verdict::Differs(_)));
}
