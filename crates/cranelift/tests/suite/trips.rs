//! What survives `optimize`, and what the caller's promises allow.

use cranelift_codegen::ir::{
    FuncRef, Function, Inst, Opcode, RelSourceLoc, TrapCode, Value, ValueLabel, ValueLabelAssignments,
    ValueLabelStart,
};
use cranelift_entity::EntityRef;
use loopwright_cranelift::{ClifFile, Level, Options, Program, optimize};
use loopwright_ir::Op;

fn function(text: &str) -> Function {
    ClifFile::parse(text).unwrap().functions()[0].clone()
}

pub fn optimized(text: &str, options: Options) -> Function {
    let mut func = function(text);
    optimize(&mut func, &options.verify(true)).unwrap();
    func
}

pub fn passes(list: &str) -> Options {
    Options::with_pipeline(list.parse().unwrap()).force(true)
}

pub fn with_opcode(func: &Function, opcode: Opcode) -> Vec<Inst> {
    let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    insts.filter(|&inst| func.dfg.insts[inst].opcode() == opcode).collect()
}

/// How many instructions with this opcode lie in a loop.
pub fn in_loops(func: &Function, opcode: Opcode) -> usize {
    let mut context = cranelift_codegen::Context::for_function(func.clone());
    context.flowgraph();
    context.compute_loop_analysis();
    let in_loop =
        |&inst: &Inst| context.loop_analysis.innermost_loop(func.layout.inst_block(inst).unwrap()).is_some();
    with_opcode(func, opcode).into_iter().filter(in_loop).count()
}

const EVERYTHING: &str = "
function %f(i64 vmctx, i64, i32) -> i32x4 tail {
    ss0 = explicit_slot 8
    region0 = 1 \"heap\"
    gv0 = vmctx
    sig0 = (i64) -> i64 tail
    fn0 = %collect sig0
    stack_limit = gv0
block0(v0: i64, v1: i64, v2: i32):
    v3 = iconst.i64 0
    v4 = splat.i32x4 v2
    jump block1(v3, v4)
block1(v5: i64, v6: i32x4):
    v7 = iadd v1, v5
@0010 v8 = load.i32x4 user7 little region0 v7+16
    v9 = iadd v6, v8
@0020 v10 = call fn0(v5), stack_map=[i64 @ ss0+0]
@0030 trapz v10, user8
    br_table v2, block2(v10), [block2(v5), block4(v5, v1)]
block2(v11: i64):
@0040 try_call fn0(v11), sig0, block3(ret0), [context v0, tag1: block4(exn0, exn1), default: block4(v11, exn0)]
block3(v12: i64):
    v13 = iconst.i64 16
    v14 = iadd v5, v13
    v15 = icmp ult v14, v12
    brif v15, block1(v14, v9), block5
block4(v16: i64, v17: i64) cold:
    store big v16, v17
@0050 trap user9
block5:
    return v9
}";

#[test]
fn every_copy_keeps_what_the_original_had() {
    for level in [Level::O0, Level::O2, Level::O3] {
        let func = optimized(EVERYTHING, Options::new(level).force(true));
        let expectations = [
            (Opcode::Load, 0x10, "load.i32x4 user7 little region0"),
            (Opcode::Call, 0x20, "stack_map=[i64 @ ss0+0]"),
            (Opcode::TryCall, 0x40, "context v0, tag1: "),
            (Opcode::Trap, 0x50, "user9"),
        ];
        for (opcode, location, text) in expectations {
            assert!(!with_opcode(&func, opcode).is_empty(), "no {opcode} in {func}");
            for inst in with_opcode(&func, opcode) {
                assert_eq!(func.srcloc(inst).bits(), location, "{func}");
                assert!(func.dfg.display_inst(inst).to_string().contains(text), "{text} in {func}");
            }
        }
        let text = func.to_string();
        for kept in ["stack_limit = gv0", "cold:", " big ", "user8", "(exn0, exn1)"] {
            assert!(text.contains(kept), "{kept} in {text}");
        }
    }
}

#[test]
fn a_function_without_loops_is_untouched() {
    let text =
        "function %f(i32) -> i32 {\nblock7(v3: i32):\nv9 = iconst.i32 0\nv5 = iadd v3, v9\nreturn v5\n}";
    assert_eq!(optimized(text, Options::new(Level::O3)), function(text));
    assert_eq!(optimize(&mut Function::new(), &Options::default()).unwrap().remarks, []);
}

/// `for i in 0..n { check(i < len); out[i] = *factor + callee(len) }`
const FILL: &str = "
function %f(i64, i64, i64, i64) {
    fn0 = %callee(i64) -> i64
block0(v0: i64, v1: i64, v2: i64, v3: i64):
    v4 = iconst.i64 0
    jump block1(v4)
block1(v5: i64):
    v6 = load.i64 notrap aligned v1
    v7 = call fn0(v3)
    v8 = icmp ult v5, v3
    trapz v8, user3
    v9 = iconst.i32 3
    v10 = ishl v5, v9
    v11 = iadd v10, v0
    v12 = iadd v6, v7
    store notrap aligned v12, v11
    v13 = iconst.i64 1
    v14 = iadd v5, v13
    v15 = icmp ult v14, v2
    brif v15, block1(v14), block2
block2:
    return
}";

#[test]
fn the_base_of_an_address_is_the_invariant_operand() {
    let (module, _) = ClifFile::parse(FILL).unwrap().import();
    let func = &module.functions[0];
    let store =
        func.blocks().flat_map(|block| func.insts(block)).find(|&inst| matches!(func.op(inst), Op::Store(_)));
    let Some((Op::PtrAdd, &[base, _])) = func.def_op(func.args(store.unwrap())[0]) else {
        panic!("{module}")
    };
    assert_eq!(func.def_block(base), Some(func.entry()));
}

#[test]
fn promises_let_work_leave_the_loop() {
    let counts = |options| {
        let func = optimized(FILL, options);
        [Opcode::Call, Opcode::Load].map(|opcode| in_loops(&func, opcode))
    };
    assert_eq!(counts(passes("licm")), [1, 1]);
    assert_eq!(counts(passes("licm").pure(FuncRef::new(0))), [0, 1]);
    assert_eq!(counts(passes("licm").pure(FuncRef::new(0)).noalias(0)), [0, 0]);
}

#[test]
fn only_a_guard_is_widened() {
    let checks = |options: Options| {
        let func = optimized(FILL, options.pure(FuncRef::new(0)));
        in_loops(&func, Opcode::Trapz) + in_loops(&func, Opcode::Trapnz)
    };
    assert_eq!(checks(passes("predicate,licm")), 1);
    assert_eq!(checks(passes("predicate,licm").guard(TrapCode::unwrap_user(3))), 0);
}

#[test]
fn debug_labels_follow_their_values() {
    let mut func = function(FILL);
    func.collect_debug_info();
    let start = ValueLabelStart { from: RelSourceLoc::new(0), label: ValueLabel::new(42) };
    func.dfg
        .values_labels
        .as_mut()
        .unwrap()
        .insert(Value::new(7), ValueLabelAssignments::Starts(vec![start.clone()]));
    optimize(&mut func, &Options::new(Level::O1).verify(true)).unwrap();
    let result = func.dfg.first_result(with_opcode(&func, Opcode::Call)[0]);
    assert_eq!(func.dfg.values_labels.as_ref().unwrap()[&result], ValueLabelAssignments::Starts(vec![start]));
}

#[test]
fn a_spectre_guard_keeps_a_condition_that_the_loop_implies() {
    let text = "
function %f(i64) -> i64 {
block0(v0: i64):
    v1 = iconst.i64 0
    v2 = iconst.i64 100
    jump block1(v1, v1)
block1(v3: i64, v4: i64):
    v5 = icmp ult v3, v2
    brif v5, block2, block3
block2:
    v6 = iadd v0, v3
    v7 = select_spectre_guard v5, v6, v1
    v8 = uload8.i64 v7
    v9 = iconst.i64 1
    v10 = iadd v3, v9
    v11 = iadd v4, v8
    jump block1(v10, v11)
block3:
    return v4
}";
    let func = optimized(text, Options::new(Level::O3));
    let guards = with_opcode(&func, Opcode::SelectSpectreGuard);
    assert!(!guards.is_empty());
    for guard in guards {
        let condition = func.dfg.value_def(func.dfg.inst_args(guard)[0]).unwrap_inst();
        assert_eq!(func.dfg.insts[condition].opcode(), Opcode::Icmp, "{func}");
    }
}

/// The loop stores through `a + (b - a)` and loads from `b`.
#[test]
fn an_address_may_start_in_one_slot_and_end_in_another() {
    let text = "
function %f(i64) -> i64 {
    ss0 = explicit_slot 8
    ss1 = explicit_slot 8
block0(v0: i64):
    v1 = stack_addr.i64 ss0
    v2 = stack_addr.i64 ss1
    v3 = iconst.i64 0
    store notrap v3, v2
    v4 = isub v2, v1
    v5 = iadd v1, v4
    jump block1(v3, v3)
block1(v6: i64, v7: i64):
    v8 = load.i64 notrap v2
    v9 = iconst.i64 1
    v10 = iadd v6, v9
    store notrap v10, v5
    v11 = iadd v7, v8
    v12 = icmp ult v10, v0
    brif v12, block1(v10, v11), block2
block2:
    return v11
}";
    for level in [Level::O0, Level::O2, Level::O3] {
        let mut program = Program::from_clif(&ClifFile::parse(text).unwrap()).unwrap();
        program.optimize(&Options::new(level).force(true).verify(true)).unwrap();
        // SAFETY: the function touches only its own stack slots.
        assert_eq!(unsafe { program.jit(&[]).unwrap().call("f", &[10]) }.unwrap(), [45]);
    }
}

#[test]
fn a_store_is_not_forwarded_to_a_load_in_the_other_byte_order() {
    let text = "function %f(i64) -> i64 {
        block0(v0: i64):
            store notrap big v0, v0
            v1 = load.i64 notrap little v0
            return v1
        }";
    let func = optimized(text, Options::new(Level::O2).force(true));
    assert_eq!(with_opcode(&func, Opcode::Load).len(), 1, "{func}");
}
