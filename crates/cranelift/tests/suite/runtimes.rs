//! What an embedder can say about its memories, checks and polls, and what that changes.

use crate::trips::{in_loops, optimized, with_opcode};
use cranelift_codegen::ir::{Function, Inst, Opcode, SourceLoc, TrapCode};
use loopwright_cranelift::{
    ClifFile, Level, LinearMemory, Options, Program, Scratch, optimize, optimize_with, source_loc,
};

/// Sums `v2` words from `v1` on, and returns early if the sum passes `v3`. `ADDRESS` makes `v20` of the index `v14`.
/// The context has the memory's base and length as its first two words.
const SUM: &str = "
function %f(i64, i32, i32, i32) -> i32 {
    region0 = 0 \"context\"
    region1 = 1 \"memory\"
block0(v0: i64, v1: i32, v2: i32, v3: i32):
    v4 = iconst.i32 0
    v5 = iconst.i32 1
    v6 = iconst.i32 4
@0007 v7 = imul v3, v3
    jump block1(v1, v4, v4)
block1(v10: i32, v11: i32, v12: i32):
    v14 = uextend.i64 v10
    v15 = load.i64 notrap aligned region0 v0
    v16 = iadd v15, v14
    ADDRESS
@0010 v21 = load.i32 region1 v20
    v22 = iadd v12, v21
    v23 = icmp uge v11, v3
    brif v23, block3, block2
block2:
    v24 = iadd v10, v6
    v25 = iadd v11, v5
    v26 = icmp ne v25, v2
@0020 brif v26, block1(v24, v25, v22), block4
block3 cold:
    jump block5
block4:
    jump block5
block5:
    v30 = iadd v22, v7
    return v30
}";

const PLAIN: &str = "v20 -> v16";
const CHECKED: &str = "v17 = load.i64 notrap aligned region0 v0+8; v18 = iconst.i64 4; v19 = isub v17, v18
    v40 = icmp ugt v14, v19; v41 = iconst.i64 0; v20 = select_spectre_guard v40, v41, v16";

fn sum(address: &str) -> String {
    SUM.replace("ADDRESS", &address.replace(';', "\n"))
}

fn memory() -> LinearMemory {
    LinearMemory::new(0, 0, 8)
}

/// The loads of elements that cannot trap.
fn safe_loads(func: &Function) -> Vec<Inst> {
    let is_safe = |&inst: &Inst| {
        func.srcloc(inst) == SourceLoc::new(0x10)
            && func.dfg.insts[inst].memflags_trap_code(&func.dfg).is_none()
    };
    with_opcode(func, Opcode::Load).into_iter().filter(is_safe).collect()
}

/// Sums the words 0, 1, 2 and so on of a memory.
fn run(func: Function, args: [u32; 3]) -> u128 {
    let mut program = Program::from_clif(&ClifFile::parse(&func.to_string()).unwrap()).unwrap();
    assert_eq!(program.functions_mut().count(), 1);
    let words: Vec<u32> = (0..100).collect();
    let context = [words.as_ptr().expose_provenance(), 400];
    let args = [context.as_ptr().expose_provenance() as u128, args[0].into(), args[1].into(), args[2].into()];
    // SAFETY: each caller keeps the loop within the 100 words.
    unsafe { program.jit(&[]).unwrap().call("f", &args).unwrap()[0] }
}

#[test]
fn a_described_memory_gets_a_copy_that_cannot_trap() {
    for (address, memory) in [(PLAIN, memory()), (PLAIN, memory().fixed()), (CHECKED, memory().guarded())] {
        let func = optimized(&sum(address), Options::default().memory(memory));
        assert!(!safe_loads(&func).is_empty(), "{func}");
        assert_eq!(run(func.clone(), [0, 100, 100]), 4950 + 100 * 100);
        assert_eq!(run(func.clone(), [40, 33, 50]), 858 + 50 * 50);
        assert_eq!(run(func, [4, 200, 2]), 6 + 2 * 2);
    }
    assert!(safe_loads(&optimized(&sum(PLAIN), Options::default())).is_empty());
}

#[test]
fn what_lies_outside_the_nests_that_gain_is_untouched() {
    let before = ClifFile::parse(&sum(PLAIN)).unwrap().functions()[0].clone();
    let after = optimized(&sum(PLAIN), Options::default().memory(memory()));
    assert_eq!(with_opcode(&after, Opcode::Imul)[0], with_opcode(&before, Opcode::Imul)[0]);
    let chasing = sum(PLAIN).replace("block1(v24,", "block1(v21,");
    let before = ClifFile::parse(&chasing).unwrap().functions()[0].to_string();
    assert_eq!(optimized(&chasing, Options::new(Level::O3).memory(memory())).to_string(), before);
}

#[test]
fn guards_stay_unless_the_memory_is_guarded_and_then_every_access_has_one() {
    assert!(safe_loads(&optimized(&sum(CHECKED), Options::default().memory(memory()))).is_empty());
    for address in [PLAIN, "v20 = iadd v14, v15", CHECKED] {
        let func = optimized(&sum(address), Options::default().memory(memory().guarded()));
        let is_guarded = |&load: &Inst| {
            let source = func.dfg.value_def(func.dfg.inst_args(load)[0]).inst();
            source.is_some_and(|inst| func.dfg.insts[inst].opcode() == Opcode::SelectSpectreGuard)
        };
        let (safe, mut loads) = (safe_loads(&func), with_opcode(&func, Opcode::Load));
        loads.retain(|&load| {
            func.srcloc(load) == SourceLoc::new(0x10) && (address == CHECKED || safe.contains(&load))
        });
        assert!(!safe.is_empty() && loads.iter().all(is_guarded), "{func}");
    }
}

#[test]
fn an_access_whose_index_is_widened_gets_a_guard() {
    const STRIDES: &str = "function %f(i64, i32) {
        region0 = 0 \"context\"
        region1 = 1 \"memory\"
        block0(v0: i64, v1: i32):
            v2 = iconst.i32 0
            v3 = iconst.i32 1
            v4 = iconst.i32 63
            v5 = iconst.i32 0x400_0001
            v6 = band v1, v4
            jump block1(v2)
        block1(v10: i32):
            v11 = imul v10, v5
            v12 = uextend.i64 v11
            v13 = load.i64 notrap aligned region0 v0
            v14 = iadd v13, v12
            istore8 region1 v10, v14
            v15 = iadd v10, v3
            v16 = icmp ult v15, v6
            brif v16, block1(v15), block2
        block2:
            return
        }";
    let guards = |passes: &str| {
        let options = Options::with_pipeline(passes.parse().unwrap()).force(true);
        with_opcode(&optimized(STRIDES, options.memory(memory().guarded())), Opcode::SelectSpectreGuard).len()
    };
    assert_eq!([guards("licm"), guards("licm,indvars")], [0, 1]);
}

#[test]
fn a_memory_that_may_move_is_found_once_for_a_nest_and_is_not_readonly() {
    const AGAIN: &str = "block2:
        v50 = load.i64 notrap aligned region0 v0
        v51 = iadd v50, v14
        @0010 v52 = load.i32 region1 v51
        v53 = iadd v22, v52";
    let reloading = sum(PLAIN).replace("block2:", AGAIN).replace("v25, v22)", "v25, v53)");
    let func = optimized(&reloading, Options::default().memory(memory()));
    let is_readonly = |&load: &Inst| {
        func.dfg.insts[load].memflags().is_some_and(|flags| func.dfg.mem_flags[flags].readonly())
    };
    assert!(
        !safe_loads(&func).is_empty() && !with_opcode(&func, Opcode::Load).iter().any(is_readonly),
        "{func}"
    );
    assert_eq!(run(func, [0, 100, 100]), 2 * 4950 - 99 + 100 * 100);
}

#[test]
fn a_counter_is_seen_through_parameters_that_only_hand_it_on() {
    const FORK: &str = "block2:
        brif v21, block6(v10, v11), block7
        block7:
        jump block6(v10, v11)
        block6(v50: i32, v51: i32):";
    let branching =
        sum(PLAIN).replace("block2:", FORK).replace("iadd v10", "iadd v50").replace("iadd v11", "iadd v51");
    let func = optimized(&branching, Options::default().memory(memory()));
    assert!(!safe_loads(&func).is_empty(), "{func}");
    assert_eq!(run(func, [0, 100, 100]), 4950 + 100 * 100);
}

#[test]
fn checked_accesses_do_not_trap() {
    let with = |code| safe_loads(&optimized(&sum(PLAIN), Options::default().checked(code))).len();
    assert!(with(TrapCode::HEAP_OUT_OF_BOUNDS) > 0);
    assert_eq!(with(TrapCode::INTEGER_OVERFLOW), 0);
}

#[test]
fn the_caller_can_say_which_loads_are_polls() {
    const WAIT: &str = "function %f(i64) {
        block0(v0: i64):
            jump block1
        block1:
            v1 = load.i64 notrap v0
            v2 = load.i64 notrap v0+8
            v3 = bor v1, v2
            brif v3, block2, block1
        block2:
            return
        }";
    let first = with_opcode(&ClifFile::parse(WAIT).unwrap().functions()[0], Opcode::Load)[0];
    let left = |options: Options| in_loops(&optimized(WAIT, options), Opcode::Load);
    let level = || Options::new(Level::O1);
    assert_eq!([left(level()), left(level().polls([first])), left(level().polls([]))], [2, 1, 0]);
}

#[test]
fn a_budget_leaves_single_nests_or_nothing() {
    let before = ClifFile::parse(&sum(PLAIN)).unwrap().functions()[0].clone();
    let with = |budget| optimized(&sum(PLAIN), Options::default().budget(budget));
    assert_eq!(with(5).to_string(), before.to_string());
    assert_ne!(with(12).to_string(), before.to_string());
    assert_eq!(with_opcode(&with(12), Opcode::Imul)[0], with_opcode(&before, Opcode::Imul)[0]);
    assert_eq!(run(with(12), [40, 33, 50]), 858 + 50 * 50);
}

#[test]
fn an_outlined_nest_gets_buffers_unless_its_function_may_recur() {
    // For each of `v2` columns: sums `v1` rows, and takes the sum from each.
    const CENTRE: &str = "function %f(i64, i32, i32) {
        region0 = 0 \"context\"
        region1 = 1 \"memory\"
        fn0 = %g()
        block0(v0: i64, v1: i32, v2: i32):
            v3 = iconst.i32 0
            v4 = iconst.i32 1
            v5 = iconst.i32 4
            v6 = imul v2, v5
            v7 = f32const 0.0
            v8 = load.i64 notrap aligned readonly can_move region0 v0
            jump block1(v3, v3)
        block1(v10: i32, v11: i32):
            jump block2(v3, v11, v7)
        block2(v20: i32, v21: i32, v22: f32):
            v23 = uextend.i64 v21
            v24 = iadd v8, v23
            v25 = load.f32 region1 v24
            v26 = fadd v22, v25
            v27 = iadd v21, v6
            v28 = iadd v20, v4
            v29 = icmp ne v28, v1
            brif v29, block2(v28, v27, v26), block3(v3, v11)
        block3(v30: i32, v31: i32):
            v33 = uextend.i64 v31
            v34 = iadd v8, v33
            v35 = load.f32 region1 v34
            v36 = fsub v35, v26
            store region1 v36, v34
            v37 = iadd v31, v6
            v38 = iadd v30, v4
            v39 = icmp ne v38, v1
            brif v39, block3(v38, v37), block4
        block4:
            v40 = iadd v10, v4
            v41 = iadd v11, v5
            v42 = icmp ne v40, v2
            brif v42, block1(v40, v41), block5
        block5:
            return
        }";
    let options = || Options::new(Level::O3).memory(memory());
    let calling = CENTRE.replace("return", "call fn0()\nreturn");
    let funcs = [
        optimized(CENTRE, options()),
        optimized(&calling, options().not_recursive()),
        optimized(&calling, options()),
    ];
    assert_eq!(funcs.each_ref().map(|func| func.fixed_stack_size() > 256), [true, true, false]);
    // The buffer's accesses have no alias region, and so all of the nest's have lost theirs.
    assert_eq!(with_opcode(&funcs[0], Opcode::SequencePoint).len(), 1);
}

#[test]
fn reused_allocations_leave_no_trace_in_the_result() {
    let mut scratch = Scratch::default();
    let all = [Options::default(), Options::default().memory(memory().guarded())];
    for (address, options) in [CHECKED, PLAIN, CHECKED]
        .into_iter()
        .flat_map(|address| all.iter().map(move |options| (address, options)))
    {
        let mut func = ClifFile::parse(&sum(address)).unwrap().functions()[0].clone();
        optimize_with(&mut func, options, &mut scratch).unwrap();
        assert_eq!(func.to_string(), optimized(&sum(address), options.clone()).to_string());
    }
}

#[test]
fn a_remark_has_a_text_and_a_source_location() {
    let mut func = ClifFile::parse(&sum(PLAIN)).unwrap().functions()[0].clone();
    let report = optimize(&mut func, &Options::default().memory(memory()).remarks(true)).unwrap();
    let remark =
        report.remarks.iter().find(|remark| remark.to_string().contains("fast-copy applied: made")).unwrap();
    assert_eq!(source_loc(remark), Some(SourceLoc::new(0x20)));
}
