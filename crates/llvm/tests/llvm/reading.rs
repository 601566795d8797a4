//! What the reader makes of LLVM's constructs.

use crate::{SAMPLE, assert_has, block, insts, written};
use loopwright_ir::{Effects, Flags, Module, Op, Request, SymbolData, Traits, Type};
use loopwright_llvm::read;

fn symbol<'m>(module: &'m Module, name: &str) -> &'m SymbolData {
    module.globals.symbols().map(|(_, data)| data).find(|data| data.name == name).unwrap()
}

fn as_lw(text: &str) -> String {
    read(text).unwrap().0.to_string()
}

#[test]
fn several_threads_read_what_one_does() {
    // Each function brings new texts, types, facts, tags and scopes, and shares some with the others.
    let function = |k: usize| {
        let (lanes, tag, rare) =
            (k % 700 + 1, k % 900 + 10, if k == 2999 { "call void @llvm.donothing()" } else { "" });
        format!(
            "define <{lanes} x i8> @f{k}(ptr %p) {{\n  %s = alloca [{k} x {{ i8, <{lanes} x i8> }}]
              %v = load <{lanes} x i8>, ptr %p, !tbaa !{tag}, !alias.scope !{}
              %n = call range(i32 0, {lanes}) i32 @g(ptr align 4 dereferenceable({tag}) %s), !prof !{tag}
              %w = add <{lanes} x i8> %v, splat (i8 {})\n  {rare}\n  ret <{lanes} x i8> %w\n}}\n",
            tag + 1000,
            k % 100
        )
    };
    let nodes = (10..910).map(|k| format!("!{k} = !{{!1, !1, i64 {k}}}\n!{} = !{{!2}}\n", k + 1000));
    let head =
        "declare i32 @g(ptr)\n!0 = !{!\"root\"}\n!1 = !{!\"int\", !0, i64 0}\n!2 = distinct !{!2, !0}\n";
    let text: String = [head.to_owned()].into_iter().chain((0..3000).map(function)).chain(nodes).collect();
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let (module, source) = pool.install(|| read(&text)).unwrap();
        (module.to_string(), crate::written(&module, &source))
    });
    assert!(text.len() > 900_000 && one == three);
}

#[test]
fn comments_may_stand_anywhere() {
    let (module, _) = read("/* { */ define i8 @f(/* ) */ i8 %x) { /* } \" */ ret /**/ i8 %x ; }\r}").unwrap();
    assert_eq!(module.functions[0].size(), 1);
}

#[test]
fn a_function_may_go_unless_it_shares_its_comdat() {
    let text = r#"$alone = comdat any
        $"a pair" = comdat any
        $with_data = comdat any
        @guard = linkonce_odr global i8 0, comdat($with_data)
        define linkonce_odr void @alone() comdat { ret void }
        define linkonce_odr void @"a pair"() comdat { ret void }
        define linkonce_odr void @second() comdat($"a pair") { ret void }
        define linkonce_odr void @with_data() comdat { ret void }
        define weak_odr void @instantiated() { ret void }"#;
    let (module, _) = read(text).unwrap();
    let symbols = module.functions.iter().map(|func| &module.globals[func.symbol()]);
    let removable = symbols.filter(|symbol| symbol.linkage.is_removable() && !symbol.hidden_uses);
    assert_eq!(removable.map(|symbol| &*symbol.name).collect::<Vec<_>>(), ["alone"]);
}

#[test]
fn addresses_become_byte_offsets() {
    let lowered = ["inbounds %p, 16", "sext %i", "mul nsw"];
    assert_has(&as_lw(SAMPLE), &lowered);
    // Unless the layout says otherwise, LLVM aligns `i64` to four bytes.
    let text = "target datalayout = \"e\"\ndefine ptr @f(ptr %p) {\n %q = getelementptr {i8, i64}, ptr %p, i32 1, i32 1\n ret ptr %q\n}";
    assert_has(&as_lw(text), &["ptradd %p, 16"]);
}

#[test]
fn initializers_become_bytes_and_addresses() {
    let (module, _) = read(SAMPLE).unwrap();
    let origin = symbol(&module, "origin").data().unwrap();
    assert_eq!((origin.size, origin.align, origin.constant), (32, 8, true));
    let bytes = &origin.initializer.as_ref().unwrap().bytes;
    assert_eq!((bytes[0], &bytes[8..]), (1, &(-2i64).to_le_bytes()[..]));
    let links = symbol(&module, "links").data().unwrap().initializer.as_ref().unwrap();
    let [(0, target, 8)] = links.pointers[..] else { panic!("{links:?}") };
    assert_eq!((&*module.globals[target].name, &links.bytes[8..]), ("origin", &b"a\n"[..]));
    assert!(symbol(&module, "origin").hidden_uses && !symbol(&module, "checked").hidden_uses);
}

#[test]
fn metadata_becomes_notes_and_hints() {
    let (module, source) = read(SAMPLE).unwrap();
    let sum = module.function("sum").unwrap();
    let notes = sum.notes(insts(sum, |op| matches!(op, Op::Load(_)))[0]);
    let position = source.position(notes.location.unwrap()).unwrap();
    assert_eq!((&*position.file, position.line, position.column), ("sum.c", 3, 9));
    assert_eq!(module.globals[notes.facts.unwrap()].range, Some((0, 100)));
    assert!(notes.type_tag.is_some());
    let head = block(sum, "head");
    assert_eq!(sum.loop_hints(head).unroll, Request::Factor(4));
    assert_eq!(sum.weight(sum.outgoing(head)[0]), Some(30));
    assert!(module.globals.traits(sum).contains(Traits::MUST_PROGRESS));
    let promised = module.globals.attributes(sum, sum.params(sum.entry())[0]).unwrap();
    assert!(promised.noalias && promised.dereferenceable == 32);
}

#[test]
fn attributes_give_effects() {
    let effects = |attributes: &str, call: &str| {
        let text = format!(
            "declare void @g(ptr) {attributes}\ndefine void @f(ptr %p) {{\n call void @g{call}\n ret void\n}}"
        );
        let (module, _) = read(&text).unwrap();
        module.functions[0].effects(insts(&module.functions[0], Op::is_call)[0])
    };
    let undefined = Effects::MAY_BE_UNDEFINED;
    assert_eq!(effects("", "(ptr %p)"), Effects::UNKNOWN_CALL);
    assert_eq!(
        effects("nounwind memory(read)", "(ptr %p) willreturn memory(argmem: readwrite)"),
        Effects::READS_ARGS | undefined
    );
    assert_eq!(effects("speculatable memory(none)", "(ptr %p)"), Effects::empty());
    assert_eq!(effects("speculatable memory(none)", "(ptr noundef %p)"), undefined);
    assert_eq!(effects("speculatable memory(none)", "(ptr %p) [ \"deopt\"() ]"), Effects::READS | undefined);
    assert!(effects("memory(inaccessiblemem: write)", "(ptr %p)").contains(Effects::OBSERVABLE));
}

#[test]
fn equal_opaque_operations_share_a_payload() {
    let (module, _) = read(SAMPLE).unwrap();
    let func = module.function("unmodelled").unwrap();
    let opaque = insts(func, |op| matches!(op, Op::Opaque(..)));
    assert_eq!(func.op(opaque[0]), func.op(opaque[1]));
    assert!(func.effects(opaque[0]).is_empty() && func.effects(opaque[2]).writes());
}

#[test]
fn small_structures_are_taken_apart() {
    let (module, _) = read(SAMPLE).unwrap();
    assert_eq!(module.function("checked").unwrap().returns(), [Type::I64, Type::I1]);
    for name in ["checked", "catching"] {
        assert_eq!(insts(module.function(name).unwrap(), |op| matches!(op, Op::Opaque(..))), []);
    }
    let text = "target triple = \"x86_64\"
    define void @f(ptr %p, i32 %x) {
      %s = insertvalue { i8, i32 } { i8 7, i32 poison }, i32 %x, 1
      store { i8, i32 } %s, ptr %p, align 16
      ret void
    }";
    let (module, source) = read(text).unwrap();
    assert_has(
        &written(&module, &source),
        &["store i8 7, ptr %p, align 16", "store i32 %x, ptr %1, align 4"],
    );
}

#[test]
fn expect_becomes_weights() {
    let text = "define void @f(i64 %x) {
      %e = call i64 @llvm.expect.i64(i64 %x, i64 0)
      %c = icmp ne i64 %e, 0
      br i1 %c, label %a, label %a
    a: ret void
    }";
    let (module, source) = read(text).unwrap();
    assert_has(&written(&module, &source), &["icmp ne i64 %x, 0", "i32 1, i32 2000}"]);
}

#[test]
fn what_cannot_be_inlined_is_marked() {
    let text = "define fastcc void @g(...) {\n %list = alloca ptr\n call void @llvm.va_start.p0(ptr %list)\n ret void\n}
        define void @f() {\n call void (...) @g()\n ret void\n}";
    let (module, _) = read(text).unwrap();
    let [g, f] = &module.functions[..] else { panic!() };
    assert!(module.globals.traits(g).contains(Traits::NO_INLINE | Traits::VARIADIC));
    assert!(f.flags(insts(f, Op::is_call)[0]).contains(Flags::NO_INLINE));
}

#[test]
fn callbr_is_passed_through() {
    let text =
        "define void @f() {\n  callbr void asm \"\", \"!i\"() to label %1 [label %1]\n1:\n  ret void\n}\n";
    let (module, source) = read(text).unwrap();
    assert!(module.functions.is_empty());
    assert_eq!(source.passed_through().collect::<Vec<_>>(), ["f"]);
    assert_eq!(written(&module, &source), text);
}

#[test]
fn the_way_of_saving_changes_nothing() {
    let saved = format!("\u{feff}; título\n{}", SAMPLE.replace("{\n", "{ ; }\n").replace("\n  ", "\n\t"))
        .replace('\n', "\r\n");
    assert_eq!(as_lw(saved.trim_end()), as_lw(SAMPLE));
}
