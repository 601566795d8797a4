//! How the writer meets LLVM's rules after a transform.

use crate::{SAMPLE, assert_has, block, edited, insts, written};
use loopwright_ir::{Disabled, Op, Type};
use loopwright_llvm::{Source, WriteError, read, write};

#[test]
fn a_round_trip_keeps_what_it_does_not_model() {
    let text = edited(SAMPLE, "sum", |_| {});
    assert_has(
        &text,
        &[
            "#dbg_value(i32 %total, !7, !DIExpression(), !6)",
            "getelementptr inbounds [4 x i8]",
            "align 4, !dbg !6, !tbaa !10, !range !13",
            "label %\"the end\", !prof",
            "%a = fadd fast <2 x float> %v, <float 1.000000e+00, float 0x7FF8000020000000>",
            "cmpxchg weak ptr %p, i32 %old, i32 0 acq_rel monotonic, align 4",
            "i256 -1, label %out",
            "%exception = landingpad { ptr, i32 }\n          cleanup\n          catch ptr @kind",
            "blockaddress(@computed, %address.taken.2)",
            "\naddress.taken.2:",
            "declare { i64, i1 } @llvm.umul.with.overflow.i64(i64, i64)",
        ],
    );
    assert_eq!(text.matches("landingpad").count(), 1);
}

#[test]
fn floats_keep_their_bits() {
    let constants = [
        "float 0x7FF4000020000000",
        "float 0x3FB99999A0000000",
        "double -0.0",
        "double 0x0000000000000001",
        "double 2.5",
    ];
    for constant in constants {
        let text = format!("define void @f(ptr %p) {{\n store {constant}, ptr %p\n ret void\n}}");
        assert_has(&edited(&text, "f", |_| {}), &[constant]);
    }
}

#[test]
fn a_handler_that_is_also_jumped_to_gets_a_landing_block() {
    let text = edited(SAMPLE, "catching", |func| {
        let (done, pad) = (block(func, "done"), block(func, "pad"));
        let exception = func.constant(func.ty(func.params(pad)[1]), loopwright_ir::Constant::Poison);
        let stage = func.int(Type::I64, 3);
        func.at_end(done).jump(pad, &[stage, exception]);
    });
    assert_eq!(text.matches("landingpad").count(), 1);
    assert_has(&text, &["%exception = phi { ptr, i32 }"]);
}

#[test]
fn invokes_with_different_chains_land_apart() {
    let text = edited(SAMPLE, "catching", |func| {
        let invoke = insts(func, Op::is_call)[0];
        let Op::Invoke(effects, chain) = func.op(invoke) else { panic!() };
        let longer = func.add_chain(func.split_chain(chain).0, Some(chain));
        func.set_op(invoke, Op::Invoke(effects, longer));
    });
    assert_eq!(["landingpad", "cleanup", "catch ptr"].map(|word| text.matches(word).count()), [2, 2, 3]);
}

#[test]
fn parallel_edges_with_different_arguments_are_split() {
    let input = "define i8 @f(i1 %c) {\nentry:\n br i1 %c, label %m, label %m\nm:\n %x = phi i8 [1, %entry], [1, %entry]\n ret i8 %x\n}";
    let text = edited(input, "f", |func| {
        let (edge, two) = (func.outgoing(func.entry())[1], func.int(Type::I8, 2));
        func.set_edge_arg(edge, 0, two);
    });
    assert_has(&text, &["br i1 %c, label %m, label %0", "phi i8 [ 2, %entry ]"]);
}

#[test]
fn loop_hints_become_a_fresh_node() {
    let text =
        edited(SAMPLE, "sum", |func| func.loop_hints_mut(block(func, "head")).disabled = Disabled::UNROLL);
    assert_has(
        &text,
        &["!llvm.loop !20", "!20 = distinct !{!20, !6, !17, !19}", "!19 = !{!\"llvm.loop.unroll.disable\"}"],
    );
}

#[test]
fn inlined_locations_and_lost_values_are_written() {
    let text = edited(SAMPLE, "sum", |func| {
        let load = insts(func, |op| matches!(op, Op::Load(_)))[0];
        let chain = func.add_chain(func.notes(load).location.unwrap(), None);
        func.notes_mut(load).inlined_at = Some(chain);
        let record = func.insts_and_records(block(func, "head")).next().unwrap();
        func.set_arg(record, 0, func.result(load));
    });
    assert_has(
        &text,
        &["!DILocation(line: 3, column: 9, scope: !4, inlinedAt: !6)", "#dbg_value(i32 poison, !7"],
    );
}

#[test]
fn a_lifetime_marker_off_its_alloca_takes_the_others_with_it() {
    let input = "define void @f(i1 %c) {
      %a = alloca i8
      %b = alloca i8
      %either = select i1 %c, ptr %a, ptr null
      call void @llvm.lifetime.start.p0(ptr %a)
      call void @llvm.lifetime.start.p0(ptr %b)
      call void @llvm.lifetime.end.p0(ptr %either)
      ret void
    }";
    let text = edited(input, "f", |_| {});
    assert_eq!(
        text.lines().filter(|line| line.contains("call")).collect::<Vec<_>>(),
        ["  call void @llvm.lifetime.start.p0(ptr %b)"]
    );
}

#[test]
fn a_product_joins_an_address_only_with_its_flags() {
    let address = |flags: &str| {
        let text = format!(
            "define ptr @f(ptr %p, i64 %i) {{\n %o = shl {flags} i64 %i, 3\n %q = getelementptr inbounds i8, ptr %p, i64 %o\n ret ptr %q\n}}"
        );
        edited(&text, "f", |_| {})
    };
    assert_has(&address("nsw"), &["inbounds [8 x i8], ptr %p, i64 %i"]);
    assert_has(&address("nuw"), &["inbounds i8, ptr %p, i64 %o"]);
}

#[test]
fn a_removed_function_is_left_out() {
    let (mut module, source) =
        read("define internal void @unused() {\n ret void\n}\n@after = global i8 0\n").unwrap();
    module.functions.clear();
    assert_eq!(written(&module, &source).trim(), "@after = global i8 0");
}

#[test]
fn a_module_from_elsewhere_is_written_whole() {
    let module = loopwright_ir::text::parse(
        r#"data @table [size(16), align(8)] = "a"(8: @log)
        fn @log(i32)
        fn @f(%a: i32, %c: i1) -> i32, i1 {
        entry:
            trap_if 1, %c
            %q = sdiv traps 7, %a
            %h = hide %c
            guard 2, %h, %q
            call @log(%q)
            ret %q, %h
        }"#,
    )
    .unwrap();
    let text = written(&module, &Source::default());
    assert_has(
        &text,
        &[
            "declare void @log(i32)",
            "[7 x i8] zeroinitializer, ptr @log",
            "define { i32, i1 } @f",
            "asm sideeffect",
            "[ \"deopt\"(i32 %q) ]",
        ],
    );
    assert_eq!(text.matches("call void @llvm.trap()").count(), 2);
}

#[test]
fn another_bridges_payload_is_an_error() {
    let module = loopwright_ir::text::parse("fn @f() {\nentry:\n opaque 14\n ret\n}").unwrap();
    assert!(
        matches!(write(&module, &Source::default(), &mut Vec::new()), Err(WriteError::Foreign(name)) if name == "f")
    );
}

#[test]
fn the_range_of_a_three_way_comparison_does_not_land_on_its_select() {
    let text =
        "define i8 @f(i64 %a, i64 %b) {\n %order = call i8 @llvm.ucmp.i8.i64(i64 %a, i64 %b), !range !0
        ret i8 %order\n}\n!0 = !{i8 -1, i8 2}";
    let written = edited(text, "f", |_| {});
    assert_has(&written, &["icmp ult i64 %a, %b", "%order = select"]);
    assert!(!written.contains("!range"), "{written}");
}

#[test]
fn a_copy_of_a_name_that_llvm_would_cut_off_gets_a_number() {
    let name = "n".repeat(1024);
    let text = format!("define i32 @f(i32 %{name}) {{\nentry:\n %x = add i32 %{name}, 1\n ret i32 %x\n}}");
    let text = edited(&text, "f", |func| {
        let sum = func.result(func.first_inst(func.entry()).unwrap());
        func.copy_value_name(func.params(func.entry())[0], sum);
    });
    assert_has(&text, &[&format!("%0 = add i32 %{name}, 1")]);
}
