//! No branch folds the condition of a Spectre guard, or the address of a `can_move` load.

use crate::trips::{in_loops, optimized, passes, with_opcode};
use cranelift_codegen::ir::{Function, Opcode, Value, ValueDef};
use loopwright_cranelift::{ClifFile, Level, Options, Program};

/// A loop of `v1` iterations that counts in `v10` and sums what `body` passes to `block2`.
fn summing(body: &str) -> String {
    format!(
        "function %f(i64, i64) -> i64 {{
            ss0 = explicit_slot 64
        block0(v0: i64, v1: i64):
            v2 = iconst.i64 0
            v3 = stack_addr.i64 ss0
            v4 = iconst.i64 1
            v5 = iconst.i64 0x4000000000000000
            store notrap v2, v3
            jump block1(v2, v2)
        block1(v10: i64, v11: i64):
            {body}
        block2(v12: i64):
            v13 = iadd v10, v4
            v14 = iadd v11, v12
            v15 = icmp ult v13, v1
            brif v15, block1(v13, v14), block9
        block9:
            return v14
        }}"
    )
    .replace(';', "\n")
}

fn levels() -> [Options; 4] {
    let forced = Options::new(Level::O3).force(true);
    [Options::new(Level::O1), Options::new(Level::O2), Options::new(Level::O3), forced]
}

/// Whether an instruction with this opcode takes part in computing `value`, on each path. A parameter that an
/// anchor has made gets a constant along the edge that is never taken.
fn is_computed_by(func: &Function, value: Value, opcode: Opcode, depth: usize) -> bool {
    let dfg = &func.dfg;
    let follow = |value| depth > 0 && is_computed_by(func, value, opcode, depth - 1);
    match dfg.value_def(value) {
        ValueDef::Result(inst, _) => {
            dfg.insts[inst].opcode() == opcode || dfg.inst_args(inst).iter().copied().any(follow)
        }
        ValueDef::Param(block, index) => {
            let ends = func.layout.blocks().filter_map(|block| func.layout.last_inst(block));
            let mut passed = ends
                .filter_map(|end| {
                    let calls = dfg.insts[end].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
                    calls.iter().find(|call| call.block(&dfg.value_lists) == block)
                })
                .map(|call| call.args(&dfg.value_lists).nth(index).unwrap().as_value().unwrap())
                .peekable();
            passed.peek().is_some() && passed.all(follow)
        }
        ValueDef::Union(..) => false,
    }
}

#[test]
fn a_guard_keeps_all_that_computes_its_condition() {
    use Opcode::{Icmp, Load, UaddOverflow, Umin};
    // Each computes the condition `v30` from the index `v20`.
    let conditions = [
        (UaddOverflow, "v21, v22 = uadd_overflow v20, v0; v23 = icmp ugt v21, v1; v30 = bor v22, v23; trapnz v30, user1"),
        (Icmp, "v21 = icmp ugt v20, v1; trapnz v21, user1; v22 = icmp ugt v20, v1; v30 = uextend.i32 v22"),
        (Icmp, "v21 = icmp ugt v20, v1; trapnz v21, user1; v30 = select v21, v4, v2"),
        (Load, "trapnz v20, user1; v30 = iadd v20, v2"),
        (
            Icmp,
            "v21 = icmp ugt v20, v1; trapnz v21, user1; v22 = iadd v3, v10; store notrap v21, v22
            v23 = iadd v3, v10; v30 = load.i8 notrap v23",
        ),
        (Load, "trapnz v20, user1; v21 = ireduce.i32 v20; jump block3(v21); block3(v30: i32):"),
        (
            Load,
            "v21 = icmp ne v20, v4; trapnz v21, user1; store notrap v20, v3+16; v22 = load.i64 notrap v3+16
            v30 = icmp ugt v22, v5",
        ),
        (Load, "v21 = icmp ne v20, v4; trapnz v21, user1; v30 = icmp ugt v20, v5"),
        (Umin, "v21 = icmp ugt v20, v4; trapnz v21, user1; v22 = umin v20, v5; v30 = icmp ne v22, v20"),
        (
            Icmp,
            "v21 = icmp ugt v20, v1; brif v21, block3, block4; block3: v22 = icmp ule v20, v1; jump block5(v22)
            block4: v23 = icmp ugt v20, v1; jump block5(v23); block5(v30: i8):",
        ),
        (Icmp, "v21 = icmp ugt v20, v1; trapnz v21, user1; store notrap v21, v3+8; v30 = load.i8 notrap v3+8"),
    ];
    for (opcode, condition) in conditions {
        let body = format!(
            "v19 = iadd v0, v10; v20 = load.i64 notrap v19; {condition}
            v31 = iadd v0, v20; v32 = select_spectre_guard v30, v2, v31; v33 = load.i64 v32; jump block2(v33)"
        );
        for options in levels() {
            let func = optimized(&summing(&body), options);
            let guards = with_opcode(&func, Opcode::SelectSpectreGuard);
            assert!(!guards.is_empty(), "{func}");
            for guard in guards {
                assert!(
                    is_computed_by(&func, func.dfg.inst_args(guard)[0], opcode, 8),
                    "{condition}\n{func}"
                );
            }
        }
    }
}

#[test]
fn unswitching_does_not_fold_a_flag_that_a_guard_tests() {
    let body = "v20 = band v10, v4; brif v20, block3(v7), block3(v8); block3(v30: i8): trapnz v7, user1
        v32 = select_spectre_guard v30, v2, v0; v33 = load.i64 v32; jump block2(v33)";
    let flags = "v7 = load.i8 notrap v0; v8 = load.i8 notrap v0+1; jump block1(v2, v2)".replace(';', "\n");
    let text = summing(body).replace("jump block1(v2, v2)", &flags);
    for options in levels().into_iter().chain([passes("unswitch")]) {
        let func = optimized(&text, options);
        // The zero may be compared with, and be nothing else.
        let is_zero = |value| {
            let inst = func.dfg.value_def(value).inst();
            inst.is_some_and(|inst| func.dfg.display_inst(inst).to_string().ends_with("iconst.i8 0"))
        };
        for opcode in [Opcode::Select, Opcode::SelectSpectreGuard, Opcode::Jump, Opcode::Brif] {
            let mut operands =
                with_opcode(&func, opcode).into_iter().flat_map(|inst| func.dfg.inst_values(inst));
            assert!(!operands.any(is_zero), "{func}");
        }
    }
}

#[test]
fn a_movable_load_is_not_hoisted_with_a_folded_address() {
    // Each computes the offset `v30`, which is 0 as it is written, in a block that never runs.
    let offsets = [
        "v20 = icmp ult v0, v10; brif v20, block3, block2(v4); block3: v30 = select v20, v0, v2",
        "v20 = icmp ult v0, v10; brif v20, block3, block2(v4); block3: v21 = bmask.i64 v20; v30 = band v21, v0",
        "v20 = icmp ult v0, v1; brif v20, block3, block2(v4); block3: v30 = select v20, v0, v2",
        "v20 = icmp eq v0, v2; brif v20, block3, block2(v4); block3: v30 = isub v0, v5",
        "v20 = icmp ult v0, v10; brif v20, block4(v0), block4(v2); block4(v30: i64): brif v20, block3, block2(v4); block3:",
    ];
    for (offset, flags) in offsets.into_iter().flat_map(|offset| [(offset, ""), (offset, "readonly")]) {
        let body = format!(
            "{offset}; v31 = iadd v3, v30; v32 = load.i64 notrap {flags} can_move v31; jump block2(v32)"
        );
        for options in levels() {
            let mut program = Program::from_clif(&ClifFile::parse(&summing(&body)).unwrap()).unwrap();
            program.optimize(&options.verify(true)).unwrap();
            // SAFETY: as it is written, the function touches only its own stack slot.
            assert_eq!(
                unsafe { program.jit(&[]).unwrap().call("f", &[1 << 62, 10]) }.unwrap(),
                [10],
                "{body}"
            );
        }
    }
}

#[test]
fn a_movable_load_is_still_hoisted() {
    let loads = [
        "v32 = load.i64 notrap can_move v0+8",
        "v31 = load.i64 notrap readonly can_move v0; v32 = load.i64 notrap readonly can_move v31+8",
        "v29 = icmp ult v0, v4; v30 = select v29, v0, v2; v31 = iadd v3, v30; v32 = load.i64 notrap readonly can_move v31",
    ];
    for load in loads {
        let body =
            format!("v20 = band v10, v4; brif v20, block3, block2(v4); block3: {load}; jump block2(v32)");
        let func = optimized(&summing(&body), passes("licm"));
        assert_eq!(in_loops(&func, Opcode::Load), 0, "{func}");
    }
}

#[test]
fn a_movable_load_in_the_other_byte_order_stays_behind_its_branch() {
    let body = "v20 = icmp ult v10, v0; brif v20, block3, block2(v4); block3: v31 = select v20, v0, v3
        v32 = load.i64 notrap readonly can_move big v31; jump block2(v32)";
    let text = optimized(&summing(body), Options::new(Level::O1)).to_string();
    assert!(text.contains(" big ") && !text.contains("can_move"), "{text}");
}

/// Runs `text` at each level, with 0 for the offset from its stack slot.
fn assert_sum_of_three_iterations(text: &str, sum: u128) {
    for options in levels() {
        let mut program = Program::from_clif(&ClifFile::parse(text).unwrap()).unwrap();
        program.optimize(&options).unwrap();
        // SAFETY: with an offset of 0, the function touches only its own stack slot.
        assert_eq!(unsafe { program.jit(&[]).unwrap().call("f", &[0, 3]) }.unwrap(), [sum]);
    }
}

#[test]
fn a_load_without_a_region_sees_a_store_with_one() {
    // Only the store in the loop tells Cranelift that the slot may have changed since the first load.
    let body = "v20 = ireduce.i8 v10; v21 = uextend.i64 v20; v22 = iadd v3, v21; store notrap v20, v22+8
        v23 = load.i64 notrap v3; jump block2(v23)";
    let text = summing(body)
        .replace("explicit_slot 64", "explicit_slot 512\nregion0 = 0 \"heap\"")
        .replace("jump block1(v2, v2)", "v6 = iadd v3, v0\nstore notrap region0 v4, v6\njump block1(v2, v2)");
    assert_sum_of_three_iterations(&text, 3);
}

#[test]
fn a_promoted_cell_takes_no_region_from_an_access_that_never_runs() {
    let body = "v20 = iconst.i64 100; v21 = icmp ule v10, v20; brif v21, block3, block7
        block7: v22 = load.i64 notrap region0 v3; v23 = imul v22, v10; jump block8(v23)
        block3: v24 = load.i64 notrap region1 v3; jump block8(v24)
        block8(v25: i64): v26 = iadd v25, v25; store notrap v26, v3; jump block2(v25)";
    let text = summing(body)
        .replace("explicit_slot 64", "explicit_slot 64\nregion0 = 0 \"a\"\nregion1 = 1 \"b\"")
        .replace(
            "jump block1(v2, v2)",
            "store notrap v2, v3\nv6 = iadd v3, v0\nstore notrap region1 v4, v6\njump block1(v2, v2)",
        );
    assert_sum_of_three_iterations(&text, 1 + 2 + 4);
}
