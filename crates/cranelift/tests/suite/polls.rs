//! Interrupt polls stay in their loops, through our passes and then through Cranelift's.

use crate::trips::{in_loops, optimized, passes, with_opcode};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, Opcode};
use cranelift_codegen::settings::{self, Configurable, Flags};
use loopwright_cranelift::{Level, Options};

/// A loop that counts in `v10` up to `v1`. `v11` is a second parameter, `v0` points at the flag, and the body
/// goes on to `block2` with the next `v11`, or leaves for `block9`. The flag's load has the location 1.
fn counted(before: &str, body: &str) -> String {
    format!(
        "function %f(i64, i64, i64, i64) -> i64 {{
            ss0 = explicit_slot 8
            region0 = 0 \"state\"
            region1 = 1 \"heap\"
            fn0 = %handle() -> i64
        block0(v0: i64, v1: i64, v2: i64, v3: i64):
            v4 = iconst.i64 0
            v5 = iconst.i64 1
            {before}
            jump block1(v4, v2)
        block1(v10: i64, v11: i64):
            {body}
        block2(v12: i64):
            v13 = iadd v10, v5
            v14 = icmp slt v13, v1
            brif v14, block1(v13, v12), block9
        block9:
            return v11
        }}"
    )
    .replace("POLL", "@0001 v20 = load.i64 notrap aligned region0 v0\n")
    .replace(';', "\n")
}

const LEAVE: &str = "brif v21, block9, block2(v11)";

fn polls() -> Vec<String> {
    let leaving = [
        "POLL v21 = band v20, v3",
        "POLL v21 = icmp uge v20, v3",
        "POLL v21 = icmp uge v20, v11",
        "POLL v21 = band v20, v10",
        "POLL v22 = icmp sge v10, v3; v23 = icmp ne v20, v4; v21 = bor v22, v23",
        "POLL v22 = icmp sge v10, v3; v23 = uextend.i64 v22; v21 = iadd v20, v23",
        "POLL v22 = select v20, v4, v3; v21 = icmp sge v10, v22",
        "POLL v22 = fcvt_from_sint.f64 v20; v23 = f64const 0.0; v21 = fcmp gt v22, v23",
        "POLL jump block3(v20); block3(v21: i64):",
        "POLL store notrap region0 v4, v0; v21 = iadd v20, v4",
        "POLL v22 = stack_addr.i64 ss0; store notrap region1 v20, v22; v21 = load.i64 notrap region1 v22",
        "POLL v22 = stack_addr.i64 ss0; store notrap region1 v20, v22; v21 = load.i32 notrap region1 v22+4",
        "POLL v22 = stack_addr.i64 ss0; store notrap big region1 v20, v22; v21 = load.i64 notrap big region1 v22",
        "POLL v22 = iadd v3, v2; store notrap region1 v20, v22; v23 = iadd v3, v2; v21 = load.i64 notrap region1 v23",
        "POLL v22 = iadd v3, v10; store notrap region1 v20, v22; v21 = load.i64 notrap region1 v22",
        "POLL v22 = load.i64 notrap region0 v3; store notrap region1 v20, v22; v23 = load.i64 notrap region0 v3
            v21 = load.i64 notrap region1 v23",
        "@0001 v21 = load.i64 v0",
        "@0001 v21 = load.i64 notrap can_move v0",
        "@0001 v21 = load.i64 notrap big v0",
        "@0001 v21 = uload8.i32 notrap v0+3",
        "@0001 v20 = load.i64x2 notrap v0; v21 = vany_true v20",
        "v22 = load.i64 notrap readonly v0; @0001 v21 = load.i64 notrap v22",
        "@0001 v21 = load.i64 notrap v11",
    ];
    let others = [
        "POLL trapnz v20, user1; jump block2(v11)",
        "POLL v21 = ireduce.i32 v20; br_table v21, block9, [block2(v11), block2(v3)]",
        "POLL brif v20, block3, block2(v11); block3: v21 = iadd v11, v5; jump block2(v21)",
        // An epoch, whose slow path moves the deadline.
        "POLL v21 = icmp uge v20, v11; brif v21, block3, block2(v11); block3: v22 = call fn0(); jump block2(v22)",
        "POLL v21 = icmp uge v20, v11; brif v21, block3, block2(v11); block3: v22 = iadd v11, v5; jump block2(v22)",
        // The flag is tested in the next iteration, summed up, or read only now and then.
        "POLL brif v11, block9, block2(v20)",
        "POLL v21 = iadd v11, v20; v22 = icmp ugt v21, v3; brif v22, block9, block2(v21)",
        "v21 = band v10, v3; brif v21, block2(v11), block3; block3:; POLL brif v20, block9, block2(v11)",
        // An inner loop waits, while the outer counter stands still.
        "jump block3; block3:; POLL brif v20, block2(v11), block3",
        "jump block3; block3:; POLL v21 = icmp ult v20, v10; brif v21, block3, block2(v11)",
        "jump block3; block3:; v21 = iadd v0, v10; @0001 v20 = load.i8 notrap v21; brif v20, block9, block3",
        // The poll is in the outer loop, or in a cycle with two entries.
        "POLL brif v20, block9, block3(v4); block3(v21: i64):; v22 = iadd v21, v5; v23 = icmp slt v22, v3
            brif v23, block3(v22), block2(v22)",
        "brif v3, block3, block4; block3:; POLL brif v20, block9, block4; block4:; brif v2, block3, block2(v11)",
        // A page that the runtime takes away.
        "@0001 v20 = load.i64 v0; jump block2(v11)",
        "@0001 v20 = uload8.i32 v0; jump block2(v11)",
        "@0001 v20 = load.i64 v0; v21 = iadd v20, v5; jump block3(v21); block3(v22: i64):; jump block2(v11)",
        // The flag makes an access fault.
        "POLL v21 = select v20, v4, v3; v22 = load.i64 v21; v23 = iadd v22, v11; jump block2(v23)",
    ];
    leaving.iter().map(|body| format!("{body}; {LEAVE}")).chain(others.map(String::from)).collect()
}

fn pipelines() -> impl Iterator<Item = Options> {
    let levels = [Level::O1, Level::O2, Level::O3].map(Options::new);
    let lists = [
        "rotate,licm,unswitch,loop-delete",
        "peel<count=1>,gvn",
        "unroll<factor=2>,gvn,licm",
        "predicate,rce",
    ];
    levels.into_iter().chain([Options::new(Level::O3).force(true)]).chain(lists.map(passes))
}

fn after_cranelift(func: Function) -> Function {
    let (mut context, mut flags) = (Context::for_function(func), settings::builder());
    flags.set("opt_level", "speed").unwrap();
    let isa = cranelift_native::builder().unwrap().finish(Flags::new(flags)).unwrap();
    context.optimize(&*isa, &mut Default::default()).unwrap();
    context.func
}

/// How many loads with the location 1 lie in a loop, and how many outside.
fn marked_loads(func: &Function) -> (usize, usize) {
    let mut context = Context::for_function(func.clone());
    context.flowgraph();
    context.compute_loop_analysis();
    let loads = [Opcode::Load, Opcode::Uload8].into_iter().flat_map(|opcode| with_opcode(func, opcode));
    let blocks =
        loads.filter(|&load| func.srcloc(load).bits() == 1).map(|load| func.layout.inst_block(load).unwrap());
    let (inside, outside): (Vec<_>, Vec<_>) =
        blocks.partition(|&block| context.loop_analysis.innermost_loop(block).is_some());
    (inside.len(), outside.len())
}

#[test]
fn a_poll_is_read_in_each_iteration() {
    for body in polls() {
        // Another read of the flag precedes the loop, and must not stand in for the poll.
        for before in ["", "v6 = load.i64 notrap aligned region0 v0; trapnz v6, user2"] {
            for options in pipelines() {
                let func = optimized(&counted(before, &body), options);
                let is_changed = !with_opcode(&func, Opcode::SequencePoint).is_empty();
                let func = if is_changed || before.is_empty() { after_cranelift(func) } else { func };
                assert!(marked_loads(&func).0 > 0, "{body}\n{func}");
            }
        }
    }
}

#[test]
fn a_poll_keeps_its_flags() {
    let func = optimized(&counted("", &format!("POLL v21 = band v20, v3; {LEAVE}")), Options::default());
    for load in with_opcode(&func, Opcode::Load) {
        assert!(func.dfg.display_inst(load).to_string().contains("notrap aligned region0"), "{func}");
    }
}

#[test]
fn other_loads_leave_the_loop() {
    let bodies = [
        // Lengths, against a counter, a sum of it, an element that it picks, a cursor and an outer counter.
        "POLL v21 = icmp uge v10, v20; brif v21, block9, block2(v11)",
        "POLL v22 = iadd v10, v3; v23 = isub v20, v5; v21 = icmp ugt v22, v23; trapnz v21, user1; jump block2(v11)",
        "POLL v22 = iadd v3, v10; v23 = load.i64 notrap v22; v21 = icmp uge v23, v20; brif v21, block9, block2(v11)",
        "POLL v21 = icmp uge v11, v20; trapnz v21, user1; v22 = band v10, v3; v23 = iadd v11, v5
            brif v22, block2(v11), block2(v23)",
        "jump block3(v4); block3(v22: i64):; POLL v21 = icmp uge v10, v20; trapnz v21, user1; v23 = iadd v22, v5
            v24 = icmp slt v23, v3; brif v24, block3(v23), block2(v23)",
        // One that is stored beside a flag.
        "POLL store notrap region1 v20, v3; v21 = load.i64 notrap region1 v3+8; brif v21, block9, block2(v11)",
        // One that decides nothing, and one that cannot change.
        "POLL v21 = bxor v11, v20; jump block2(v21)",
        "@0001 v21 = load.i64 notrap readonly v0; brif v21, block9, block2(v11)",
    ];
    for body in bodies {
        assert_eq!(marked_loads(&optimized(&counted("", body), passes("licm"))), (0, 1), "{body}");
    }
}

#[test]
fn a_length_leaves_a_loop_that_polls() {
    let body =
        "v22 = load.i64 notrap v3; POLL v23 = icmp uge v10, v22; v24 = icmp ne v20, v4; v21 = bor v23, v24";
    let func = optimized(&counted("", &format!("{body}; {LEAVE}")), passes("licm"));
    assert_eq!((in_loops(&func, Opcode::Load), marked_loads(&func)), (1, (1, 0)), "{func}");
}
