//! Distances, directions and run-time conditions between the two accesses of a nest.

use loopwright_affine::Clauses;
use loopwright_cfg::DomTree;
use loopwright_ir::text::parse;
use loopwright_ir::{Function, Module, Symbol, Value};
use loopwright_loops::{Loop, LoopForest};
use loopwright_memory::{Aliases, Dependence, Dependences};
use loopwright_scev::{Environment, Scev};

/// Runs `body`, which has a store and then a load, for `i` and within it `j` from 0 up to `columns`.
fn nest(columns: &str, body: &str) -> String {
    format!(
        "fn @f(%p: ptr, %q: ptr, %own: ptr [noalias], %n: i64, %pitch: i64, %start: i32) {{
        entry:
            jump rows(0)
        rows(%i: i64):
            jump columns(0)
        columns(%j: i64):
            {body}
            %j1 = add %j, 1
            %more = icmp slt %j1, {columns}
            br %more, columns(%j1), latch
        latch:
            %i1 = add %i, 1
            %again = icmp slt %i1, 10
            br %again, rows(%i1), done
        done:
            ret
        }}"
    )
}

/// Stores four bytes at `p + pitch * i + step * j`, and loads as many from that offset of `from`, plus `shift`.
fn walk(pitch: &str, step: i32, from: &str, shift: &str) -> String {
    format!(
        "%row = mul %i, {pitch}
        %column = mul %j, {step}
        %offset = add %row, %column
        %to = ptradd %p, %offset
        store %to, i32 1
        %shifted = add %offset, {shift}
        %from = ptradd {from}, %shifted
        %x: i32 = load %from"
    )
}

/// The values of some parameters, by name.
struct Arguments<'a>(&'a Function, &'a [(&'a str, i64)]);

impl Environment for Arguments<'_> {
    fn value(&self, value: Value) -> Option<u128> {
        let (_, number) = self.1.iter().find(|(name, _)| self.0.value_name(value) == Some(name))?;
        Some(*number as u128)
    }

    fn symbol(&self, _: Symbol) -> Option<u128> {
        None
    }

    fn iteration(&self, _: Loop) -> Option<u64> {
        None
    }
}

fn spell(dependence: &Dependence) -> String {
    let Some(distances) = dependence.distances() else { return "none".to_owned() };
    distances.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

/// Checks the dependence from the store to the load. `runs` are arguments, each with whether they meet its
/// assumptions; without any, it must assume nothing.
#[track_caller]
fn check(text: &str, expected: &str, runs: &[(&[(&str, i64)], bool)]) {
    let Module { functions, globals, .. } = &parse(text).unwrap();
    let (func, dom) = (&functions[0], DomTree::new(&functions[0]));
    let loops = LoopForest::new(func, &dom);
    let (scev, root) = (Scev::new(func, globals, &dom, &loops), loops.roots().next().unwrap());
    let dependences = Dependences::new(&scev, &Aliases::new(func, globals), &loops, root);
    let [store, load] = dependences.references() else { panic!("there are not two accesses") };
    assert!(store.is_store() && !load.is_store());

    let (forward, backward) = (dependences.between(store, load), dependences.between(load, store));
    assert_eq!(spell(&forward), expected);
    let reversed = |all: &[_]| all.iter().copied().map(loopwright_memory::Distance::reversed).collect();
    assert_eq!(forward.distances().map(reversed), backward.distances().map(<[_]>::to_vec));

    let assumptions = forward.assumptions();
    let shown: Vec<_> = assumptions.iter().map(|one| scev.display_assumption(one).to_string()).collect();
    assert_eq!(assumptions.is_empty(), runs.is_empty(), "{shown:?}");
    for &(arguments, are_met) in runs {
        let state = Arguments(func, arguments);
        let found = assumptions.iter().all(|one| scev.is_met(one, &state).unwrap());
        assert_eq!(found, are_met, "{arguments:?} in {shown:?}");
    }
}

#[test]
fn constant_shifts_give_exact_distances() {
    for (shift, expected) in [("0", "0 0"), ("-8", "0 2"), ("12", "0 -3"), ("-396", "1 -1"), ("800", "-2 0")]
    {
        check(&nest("20", &walk("400", 4, "%p", shift)), expected, &[]);
    }
}

#[test]
fn accesses_that_never_meet_are_independent() {
    // The odd and the even elements, the two halves of each row, rows past the last, and another object.
    for (step, from, shift) in [(8, "%p", "4"), (4, "%p", "80"), (4, "%p", "4000"), (4, "%own", "0")] {
        check(&nest("20", &walk("400", step, from, shift)), "none", &[]);
    }
}

#[test]
fn a_partial_overlap_gives_a_direction() {
    for (shift, expected) in [("-2", "0 <="), ("-6", "0 <"), ("2", "0 >="), ("6", "0 >")] {
        check(&nest("20", &walk("400", 4, "%p", shift)), expected, &[]);
    }
}

#[test]
fn a_loop_that_does_not_move_the_address_has_every_direction() {
    check(&nest("20", &walk("0", 4, "%p", "-4")), "* 1", &[]);
    check(&nest("20", &walk("400", 0, "%p", "-400")), "1 *", &[]);
}

#[test]
fn an_address_that_is_not_linear_has_every_direction() {
    check(&nest("20", &walk("%j", 4, "%p", "0")), "* *", &[]);
}

#[test]
fn two_arrays_are_independent_if_they_are_apart() {
    // Each covers 9 * 400 + 80 bytes.
    let at = |q| [("p", 10_000), ("q", q)];
    check(
        &nest("20", &walk("400", 4, "%q", "0")),
        "none",
        &[(&at(13_680), true), (&at(13_679), false), (&at(6_320), true), (&at(6_321), false)],
    );
}

#[test]
fn rows_of_a_symbolic_pitch_must_not_overlap() {
    let rows = |n, pitch| [("n", n), ("pitch", pitch)];
    check(
        &nest("%n", &format!("%bytes = mul %pitch, 4\n{}", walk("%bytes", 4, "%p", "0"))),
        "0 0",
        &[(&rows(30, 30), true), (&rows(30, 29), false), (&rows(30, 0), false), (&rows(30, 1 << 62), false)],
    );
}

#[test]
fn a_narrow_index_must_not_wrap() {
    let body = "%narrow: i32 = trunc %j
        %index = add %start, %narrow
        %wide: i64 = sext %index
        %to = ptradd %p, %wide
        store %to, i8 1
        %before = add %index, -1
        %wide_before: i64 = sext %before
        %from = ptradd %p, %wide_before
        %x: i8 = load %from";
    let start = |number: i32| [("start", number.into())];
    check(
        &nest("20", body),
        "* 1",
        &[
            (&start(0), true),
            (&start(i32::MAX - 19), true),
            (&start(i32::MAX - 18), false),
            (&start(i32::MIN), false),
        ],
    );
}

/// Stores `a[i][j]` and loads `a[j][i]`, in `n` rows of `n` doubles, for `j` from `first` up to `end`.
fn mirror(first: &str, end: &str) -> String {
    format!(
        "fn @f(%a: ptr, %narrow: i16) {{
        entry:
            %n: i64 = zext %narrow
            %any = icmp sgt %n, 0
            br %any, rows(0), done
        rows(%i: i64):
            %i1 = add nsw %i, 1
            %enters = icmp slt {first}, {end}
            br %enters, enter, latch
        enter:
            jump columns({first})
        columns(%j: i64):
            %row = mul %i, %n
            %cell = add %row, %j
            %offset = shl %cell, 3
            %to = ptradd %a, %offset
            store %to, i64 1
            %other_row = mul %j, %n
            %other_cell = add %other_row, %i
            %other_offset = shl %other_cell, 3
            %from = ptradd %a, %other_offset
            %x: i64 = load %from
            %j1 = add nsw %j, 1
            %more = icmp slt %j1, {end}
            br %more, columns(%j1), latch
        latch:
            %again = icmp slt %i1, %n
            br %again, rows(%i1), done
        done:
            ret
        }}"
    )
}

#[test]
fn the_halves_of_a_triangle_are_independent() {
    check(&mirror("0", "%i"), "none", &[]);
    check(&mirror("%i1", "%n"), "none", &[]);
}

#[test]
fn halves_that_include_the_diagonal_meet_only_there() {
    check(&mirror("0", "%i1"), "0 0", &[]);
    check(&mirror("%i", "%n"), "0 0", &[]);
}

#[test]
fn a_whole_square_meets_its_mirror_in_every_direction() {
    check(&mirror("0", "%n"), "* *", &[]);
}

/// Whether the store and the load still need a test, after a branch on `%tested`.
fn needs_test_after(test: &str) -> bool {
    let body = "%to = ptradd %p, %j
        store %to, i8 1
        %from = ptradd %q, %j
        %x: i8 = load %from";
    let ahead = format!(
        "%a: i64 = ptrtoint %p
        %b: i64 = ptrtoint %q
        {test}
        %below = icmp sge %b, %a_end
        %above = icmp sge %a, %b_end
        %apart = or %below, %above
        %exact = xor %wraps, true
        %tested = and %apart, %exact
        br %tested, passed, done
        passed: jump rows(0)"
    );
    let Module { functions, globals, .. } =
        &parse(&nest("20", body).replace("jump rows(0)", &ahead)).unwrap();
    let (func, dom) = (&functions[0], DomTree::new(&functions[0]));
    let loops = LoopForest::new(func, &dom);
    let (scev, root) = (Scev::new(func, globals, &dom, &loops), loops.roots().next().unwrap());
    let dependences = Dependences::new(&scev, &Aliases::new(func, globals), &loops, root);
    let [store, load] = dependences.references() else { panic!("there are not two accesses") };
    let mut clauses = Clauses::default();
    assert_eq!(dependences.between_assuming(store, load, &mut clauses), None);
    dependences.simplify(&mut clauses);
    !clauses.is_empty()
}

#[test]
fn what_an_earlier_test_has_established_is_not_tested_again() {
    let ends = |bytes: u32, wraps: &str| {
        format!(
            "%a_end, %a_wraps = sadd_overflow %a, {bytes}
            %b_end, %b_wraps = sadd_overflow %b, {bytes}
            %wraps = or %a_wraps, {wraps}"
        )
    };
    assert!(!needs_test_after(&ends(20, "%b_wraps")));
    assert!(!needs_test_after(&ends(32, "%b_wraps")));
    assert!(needs_test_after(&ends(19, "%b_wraps")));
    assert!(needs_test_after(&ends(20, "%a_wraps")));
}

#[test]
fn constant_addresses_in_one_global_cancel() {
    let body = "%bytes = mul %j, 4
        %to = ptradd @table+8, %bytes
        store %to, i32 1
        %from = ptradd @table, %bytes
        %x: i32 = load %from";
    check(&format!("data @table [size(100)]\n{}", nest("20", body)), "* 2", &[]);
}
