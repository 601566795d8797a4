//! The reader goes by what the text means, and guesses nothing.

use crate::{assert_has, edited, insts};
use loopwright_ir::{Disabled, Effects, Module, Op, Traits};
use loopwright_llvm::{read, read_for};

fn module(text: &str) -> Module {
    read(text).unwrap().0
}

fn traits(text: &str) -> Traits {
    let module = module(text);
    module.globals.traits(&module.functions[0])
}

/// The effects of the first call in a function with this body.
fn call_effects(declarations: &str, body: &str) -> Effects {
    let module = module(&format!("{declarations}\ndefine void @f(ptr %p) {{\n{body}\nret void\n}}"));
    let func = &module.functions[0];
    func.effects(insts(func, Op::is_call)[0])
}

fn address_in(head: &str, ty: &str, indices: &str) -> String {
    format!(
        "{head}\ndefine ptr @f(ptr %p, i64 %i) {{\n %q = getelementptr {ty}, ptr %p, {indices}\n ret ptr %q\n}}"
    )
}

#[test]
fn without_a_layout_only_offsets_that_all_targets_share_become_bytes() {
    let written = |head, ty, indices| edited(&address_in(head, ty, indices), "f", |_| {});
    for (ty, indices) in
        [("{ i32, i64 }", "i64 0, i32 1"), ("{ i64, i32 }", "i64 %i"), ("ptr", "i64 1"), ("i24", "i64 %i")]
    {
        assert_has(&written("", ty, indices), &[&format!("getelementptr {ty}, ptr %p, {indices}")]);
    }
    assert_has(&written("", "{ i64, i32 }", "i64 0, i32 1"), &["i8, ptr %p, i64 8"]);
    assert_has(&written("", "[3 x { i16, i16 }]", "i64 1"), &["i8, ptr %p, i64 12"]);
    for (triple, bytes) in [("x86_64-linux-gnu", "i64 8"), ("i686-linux-gnu", "i32 4"), ("wasm32", "i32 8")] {
        let head = format!("target triple = \"{triple}\"");
        assert_has(
            &edited(&address_in(&head, "{ i32, i64 }", "i64 0, i32 1"), "f", |_| {}),
            &[&format!("i8, ptr %p, {bytes}")],
        );
    }
}

#[test]
fn a_caller_that_runs_the_module_names_its_target() {
    let text = address_in("", "ptr", "i64 1");
    let (module, _) = read_for(&text, "aarch64").unwrap();
    assert_eq!(insts(&module.functions[0], |op| op == Op::PtrAdd).len(), 1);
}

#[test]
fn an_unfamiliar_target_without_a_layout_is_left_alone() {
    assert!(traits(&address_in("target triple = \"m68k\"", "i8", "i64 1")).contains(Traits::NO_OPTIMIZE));
}

#[test]
fn an_alignment_that_is_left_to_an_unknown_layout_stays_unsaid() {
    let text = "define double @f(ptr %p) {\n %x = load double, ptr %p\n ret double %x\n}";
    assert_has(&edited(text, "f", |_| {}), &["load double, ptr %p\n"]);
}

#[test]
fn an_old_layout_gets_the_alignment_that_llvm_adds_to_it() {
    let head = "target datalayout = \"e-i64:64\"\ntarget triple = \"x86_64-linux-gnu\"";
    assert_has(&edited(&address_in(head, "{ i8, i128 }", "i64 0, i32 1"), "f", |_| {}), &["i64 16"]);
}

#[test]
fn equal_nodes_are_one_type_and_one_scope() {
    let module = module(
        r#"define void @f(ptr %p) {
             store i32 1, ptr %p, !tbaa !{!1, !1, i64 0}, !alias.scope !{!11}
             store i32 1, ptr %p, !tbaa !{!2, !2, i64 0}, !alias.scope !{!12}
             store i32 1, ptr %p, !tbaa !{!3, !3, i64 0}, !alias.scope !{!13}
             ret void
           }
           !1 = !{!"int", !0, i64 0}
           !2 = !{ !"\69nt" , !4, i64  0 }
           !3 = distinct !{!"int", !0, i64 0}
           !0 = !{!"root"}
           !4 = !{!"root"}
           !11 = !{!"scope", !0}
           !12 = !{!"scope", !4}
           !13 = !{!13, !0}"#,
    );
    let (func, globals) = (&module.functions[0], &module.globals);
    let notes = insts(func, |op| matches!(op, Op::Store(_))).into_iter().map(|store| func.notes(store));
    let (types, scopes): (Vec<_>, Vec<_>) = notes
        .map(|notes| (globals[notes.type_tag.unwrap()].access, &globals[notes.scopes.unwrap()].inside))
        .unzip();
    assert!(types[0] == types[1] && types[0] != types[2]);
    assert!(scopes[0] == scopes[1] && scopes[0] != scopes[2]);
}

const TYPES: &str = r#"!0 = !{!"root"}
    !1 = !{!"int", !0, i64 0}
    !2 = !{!0, i64 4, !"int with a size"}"#;

#[test]
fn a_byval_copy_that_may_be_called_unchanging_is_not_inlined() {
    let is_kept = |body: &str| {
        let text = format!("define void @f(ptr byval(i32) %p) {{\n{body}\nret void\n}}\n{TYPES}");
        traits(&text).contains(Traits::NO_INLINE)
    };
    assert!(!is_kept("load i32, ptr %p, !tbaa !{!1, !1, i64 0, i64 0}"));
    assert!(!is_kept("load i32, ptr %p, !tbaa !{!1, !1, i64 0}"));
    for body in [
        "load i32, ptr %p, !tbaa !{!1, !1, i64 0, i64 1}",
        "load i32, ptr %p, !tbaa !{!\"int\", !0, i64 1}",
        "load i32, ptr %p, !tbaa !{!2, !2, i64 0, i64 4, i64 1}",
        "load i32, ptr %p, !tbaa !{!2, !2, i64 0, i64 0, i64 1}",
        "load i32, ptr %p, !tbaa !{!{!\"int\", !0, i64 0}, !1, i64 0, i64 1}",
        "load atomic i32, ptr %p unordered, align 4, !invariant.load !{}",
        "load i32, ptr %p, !invariant.group !{}",
        "call ptr @llvm.invariant.start.p0(i64 4, ptr %p)",
    ] {
        assert!(is_kept(body), "{body}");
    }
}

#[test]
fn no_store_changes_a_type_where_no_access_has_a_tag() {
    let text = format!("define void @f(ptr %p) {{\nstore i32 0, ptr %p\nret void\n}}\n{TYPES}");
    assert!(module(&text).globals.is_one_type(None));
}

#[test]
fn tags_that_we_cannot_read_are_told_apart_and_may_meet() {
    for [first, second] in [
        ["!{!2, !2, i64 0, i64 4}", "!{!3, !3, i64 0, i64 4}"],
        // LLVM makes one type of each of these pairs.
        ["!{!\"int\", !0}", "!{!\"int\", !0}"],
        ["!{!\"int\", !0}", "!{!\"int\", !0, i64 0}"],
        ["!{!1, !1, i64 0}", "!{!{!\"int\", !0, i64 0}, !1, i64 0}"],
    ] {
        let module = module(&format!(
            "define void @f(ptr %p) {{
               store i32 0, ptr %p, !tbaa {first}
               store i32 0, ptr %p, !tbaa {second}
               ret void
             }}
             !3 = !{{!0, i64 4, !\"float with a size\"}}
             {TYPES}"
        ));
        let (func, globals) = (&module.functions[0], &module.globals);
        let stores = insts(func, |op| matches!(op, Op::Store(_)));
        let [a, b] = [0, 1].map(|at| func.notes(stores[at]).type_tag.unwrap());
        assert!(a != b && !globals.types_differ(a, b), "{second}");
        assert!(!globals.is_one_type(Some(a)) && !globals.is_one_type(None), "{second}");
    }
}

#[test]
fn a_constant_that_may_be_interposed_has_no_fixed_contents() {
    let module = module(
        r#"@open = constant i32 1
           @own = dso_local constant i32 1
           @unseen = hidden constant i32 1
           @weak = weak dso_local constant i32 1
           !llvm.module.flags = !{!0}
           !0 = !{ i32 1, !"SemanticInterposition", i32 1 }"#,
    );
    let fixed: Vec<bool> =
        module.globals.symbols().map(|(_, symbol)| symbol.fixed_contents().is_some()).collect();
    assert_eq!(fixed, [false, true, true, false]);
}

#[test]
fn an_intrinsic_is_not_harmless_for_lack_of_attributes() {
    let call = "call void @llvm.other.barrier()";
    for declaration in ["", "declare void @llvm.other.barrier()"] {
        assert!(call_effects(declaration, call).contains(Effects::CONVERGENT | Effects::NO_DUPLICATE));
    }
    assert!(!call_effects("declare void @llvm.other.barrier() nounwind", call).contains(Effects::CONVERGENT));
    let partly =
        call_effects("declare void @llvm.nvvm.barrier0() nounwind", "call void @llvm.nvvm.barrier0()");
    assert!(partly.contains(Effects::CONVERGENT));
    assert!(call_effects("", "call i32 @llvm.eh.sjlj.setjmp(ptr %p)").contains(Effects::RETURNS_TWICE));
}

#[test]
fn the_attributes_of_coroutine_intrinsics_are_not_believed() {
    let declaration =
        "declare ptr @llvm.coro.promise(ptr captures(none), i32, i1) nounwind willreturn memory(none)";
    let effects = call_effects(declaration, "call ptr @llvm.coro.promise(ptr %p, i32 8, i1 true)");
    assert!(effects.writes() && !effects.contains(Effects::MAY_UNWIND));
    assert!(
        module(declaration).globals.symbols().all(|(_, symbol)| symbol.callable().unwrap().params.is_empty())
    );
}

#[test]
fn a_function_in_another_address_space_keeps_its_attributes() {
    let head = "target datalayout = \"P1\"\ndeclare void @g() convergent";
    for call in ["call void @g()", "call addrspace(1) void @g()", "call addrspace(\"P\") void @g()"] {
        assert!(call_effects(head, call).contains(Effects::CONVERGENT));
    }
}

#[test]
fn what_llvm_has_yet_to_instrument_or_lower_is_left_alone() {
    let function = |attributes: &str, body: &str| {
        format!("define void @f(ptr %p) {attributes} {{\n{body}\nret void\n}}")
    };
    for text in [
        function("\"instrument-function-entry\"=\"enter\"", ""),
        function("", "call void @llvm.instrprof.increment(ptr %p, i64 0, i32 1, i32 0)"),
        function("", "call ptr @llvm.preserve.union.access.index.p0.p0(ptr %p, i32 0)"),
        function("", "call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)"),
        function("", "") + "\n!llvm.gcov = !{}",
    ] {
        assert!(traits(&text).contains(Traits::NO_OPTIMIZE | Traits::NO_INLINE), "{text}");
    }
    assert_eq!(traits(&function("!prof !{!\"function_entry_count\", i64 7}", "")), Traits::NO_INLINE);
    assert_eq!(traits(&function("sanitize_thread", "")), Traits::WATCHED);
}

#[test]
fn a_loop_that_the_source_hands_to_the_vectorizer_is_not_copied() {
    let is_reserved = |property: &str| {
        let module = module(&format!(
            "define void @f() {{\n br label %l\nl:\n br label %l, !llvm.loop !0\n}}\n!0 = distinct !{{!0, !{{{property}}}}}"
        ));
        let func = &module.functions[0];
        func.blocks().any(|block| func.loop_hints(block).disabled.contains(Disabled::GROWTH))
    };
    assert!(is_reserved("!\"llvm.loop.vectorize.enable\", i1 true"));
    assert!(is_reserved("!\"llvm.loop.parallel_accesses\", !0"));
    assert!(!is_reserved("!\"llvm.loop.vectorize.enable\", i1 false"));
    assert!(!is_reserved("!\"llvm.loop.vectorize.width\", i32 1"));
}

#[test]
fn other_spellings_are_read() {
    let text = r#"target datalayout = "A5"
        %"\74" = type { i32 }
        @"a\62" = global %t zeroinitializer
        define <4 x i32> @f(<4 x i32> %"\76") {
          %slot = alloca i8, addrspace("A")
          store i8 u0xF0, ptr addrspace(5) %slot
          store i8 s0x3, ptr @ab
          br label %"\6Eext"
        next:
          %max = call <4 x i32> @llvm.smax(<4 x i32> %v, <4 x i32> %v)
          ret <4 x i32> %max
        }"#;
    assert_has(&edited(text, "f", |_| {}), &["store i8 -16", "store i8 -1,", "call <4 x i32> @llvm.smax("]);
    assert!(read("@a = global i8 0\n@\"\\61\" = global i8 0").unwrap_err().message.contains("twice"));
}

#[test]
fn what_a_call_requires_survives_the_loss_of_its_promises() {
    let text = "declare signext i8 @g()
        define i8 @f() {
          %x = notail call noundef signext range(i8 0, 9) inreg i8 @g(), !needed !0, !range !1
          ret i8 %x
        }
        !0 = !{}
        !1 = !{i8 0, i8 5}";
    let text = edited(text, "f", |func| {
        let call = insts(func, Op::is_call)[0];
        *func.notes_mut(call) = func.notes(call).speculated();
    });
    assert_has(&text, &["%x = notail call signext inreg i8 @g(), !needed !0\n"]);
}

#[test]
fn without_a_layout_nothing_depends_on_the_width_of_a_pointer() {
    let opaque = |head: &str, line: &str| {
        let module = module(&format!("{head}\ndefine void @f(ptr %p) {{\n {line}\n ret void\n}}"));
        insts(&module.functions[0], |op| matches!(op, Op::Opaque(..))).len()
    };
    for line in [
        "store ptr null, ptr %p",
        "load <2 x ptr>, ptr %p",
        "load [2 x { i8, i64 }], ptr %p",
        "ptrtoint ptr %p to i64",
        "inttoptr i64 1 to ptr",
    ] {
        assert_eq!([opaque("", line), opaque("target triple = \"wasm32\"", line)], [1, 0], "{line}");
    }
    assert_eq!(opaque("", "load i24, ptr %p"), 0);
}

#[test]
fn an_escape_does_not_hide_an_intrinsic() {
    let text = r#"declare i32 @"llvm\2Esmax.i32"(i32, i32)
        define i32 @f(i32 %x) {
          %y = call i32 @llvm.smax.i32(i32 %x, i32 4)
          %z = call i32 @"\6Clvm.smax.i32"(i32 %y, i32 5)
          ret i32 %z
        }"#;
    assert!(insts(&module(text).functions[0], Op::is_call).is_empty());
    assert_eq!(edited(text, "f", |_| {}).matches("declare").count(), 1);
}

#[test]
fn old_debug_calls_become_records_even_in_copied_text() {
    let calls = r#"tail call void @"llvm.dbg.value"(metadata ptr %p, metadata !1, metadata !DIExpression()) #0, !dbg !2
        call void @llvm.dbg.addr(metadata ptr %p, metadata !1, metadata !3), !dbg !2"#;
    let text = format!(
        r#"define void @f(ptr %p) !dbg !0 {{
             {calls}
             ret void
           }}
           define void @copied(ptr %p) !dbg !0 {{
             {calls}
             callbr void asm "", ""() to label %next []
           next:
             ret void
           }}
           attributes #0 = {{ nounwind }}
           !0 = distinct !DISubprogram(name: "f")
           !1 = !DILocalVariable(name: "p", scope: !0)
           !2 = !DILocation(line: 1, scope: !0)
           !3 = !DIExpression(DW_OP_LLVM_fragment, 0, 8)"#
    );
    let text = edited(&text, "f", |_| {});
    assert!(!text.contains("llvm.dbg"), "{text}");
    for steps in ["", "DW_OP_deref, DW_OP_LLVM_fragment, 0, 8"] {
        let record = format!("#dbg_value(ptr %p, !1, !DIExpression({steps}), !2)");
        assert_eq!(text.matches(&record).count(), 2, "{text}");
    }
}

#[test]
fn a_large_copy_that_no_callee_declares_keeps_its_function_a_call() {
    let passing = |size: u32| {
        traits(&format!(
            "define void @f(ptr %p) {{\n call void %p(ptr byval([{size} x i8]) %p)\n ret void\n}}"
        ))
    };
    assert_eq!([passing(24), passing(4000)], [Traits::empty(), Traits::NO_INLINE]);
}

#[test]
fn a_function_that_manages_the_state_of_the_processor_shares_no_code() {
    for attribute in ["strictfp", "\"aarch64_new_za\"", "\"aarch64_new_zt0\"", "\"interrupt\"=\"IRQ\""] {
        let module = module(&format!("declare void @f() {attribute}\ndeclare void @plain()"));
        let both: Vec<_> = module.globals.symbols().filter_map(|(_, symbol)| symbol.callable()).collect();
        assert!(both[0].traits.contains(Traits::NO_INLINE), "{attribute}");
        assert_ne!(both[0].target, both[1].target, "{attribute}");
    }
}

#[test]
fn an_operand_can_make_an_intrinsic_volatile() {
    let declaration = "declare void @llvm.memset.inline.p0.i64(ptr, i8, i64, i1) memory(argmem: write)";
    for is_volatile in [false, true] {
        let call = format!("call void @llvm.memset.inline.p0.i64(ptr %p, i8 0, i64 8, i1 {is_volatile})");
        assert_eq!(call_effects(declaration, &call).contains(Effects::OBSERVABLE), is_volatile);
    }
}

#[test]
fn a_promise_about_an_argument_keeps_a_call_in_its_place() {
    let declaration = "declare ptr @g(ptr) speculatable memory(none) nounwind willreturn";
    assert!(call_effects(declaration, "%r = call ptr @g(ptr %p)").is_empty());
    let promising = call_effects(declaration, "%r = call ptr @g(ptr dereferenceable_or_null(8) %p)");
    assert_eq!(promising, Effects::MAY_BE_UNDEFINED);
}

#[test]
fn a_copy_whose_alignment_is_up_to_the_target_is_not_inlined() {
    let is_inlined = |align: &str| {
        let head = "target triple = \"x86_64-unknown-linux-gnu\"";
        let text = format!("{head}\ndefine void @f(ptr byval(<64 x float>) {align} %p) {{\nret void\n}}");
        !traits(&text).contains(Traits::NO_INLINE)
    };
    assert_eq!([is_inlined("align 256"), is_inlined("")], [true, false]);
}

#[test]
fn a_branch_funnel_stays_a_tail_call() {
    let text = "declare void @llvm.icall.branch.funnel(...)
        define void @f(ptr nest %p, ...) {
          musttail call void (...) @llvm.icall.branch.funnel(ptr %p, ptr %p, ptr @f, ...)
          ret void
        }";
    assert_has(&edited(text, "f", |_| {}), &["musttail call"]);
}
