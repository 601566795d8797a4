//! The text format.

use loopwright_ir::text::{display_inst, display_value, parse};
use loopwright_ir::{BinOp, Module, Type};

/// Every construct of version 1. Later releases must read it, so it is never edited.
const VERSION_1: &str = include_str!("version1.lw");

#[test]
fn a_stored_file_of_version_1_reads_and_prints_unchanged() {
    let printed = parse(VERSION_1).unwrap().to_string();
    for (printed, stored) in printed.lines().zip(VERSION_1.lines()) {
        assert_eq!(printed, stored);
    }
    assert_eq!(printed.lines().count(), VERSION_1.lines().count());
}

#[test]
fn a_file_is_of_version_2_only_if_it_has_a_construct_of_that_version() {
    const VERSION_2: &str = include_str!("version2.lw");
    assert_eq!(parse(VERSION_2).unwrap().to_string(), VERSION_2);
    let version = |traits: &str, hints: &str, body: &str| {
        let text = format!("fn @f(%p: ptr) [{traits}] {{\n jump next\nnext [{hints}]:\n{body}\n ret\n}}");
        parse(&text).unwrap().to_string().lines().next().unwrap().to_owned()
    };
    assert_eq!(version("cold", "unroll(2)", "store %p, i8 0"), "version 1");
    for (traits, hints, body) in [
        ("watched", "", ""),
        ("", "vectorize", ""),
        ("", "interleave(2)", ""),
        ("", "disable(vectorize)", ""),
        ("", "", "store %p, i8 0 [parallel(7)]"),
        ("", "", "store %p, i8x2 zero"),
    ] {
        assert_eq!(version(traits, hints, body), "version 2");
    }
}

#[test]
fn vectors_that_do_not_fit_are_refused() {
    for line in [
        "%r: i8x4 = vector udiv %v, %v",
        "%r: i8x2 = vector add %v, %v",
        "%r: i8x4 = add %v, %v",
        "%r: i8 = vector extract 4, %v",
        "%r: i8x4 = vector stride 2, -1, %v",
        "%r: i8x4 = vector stride 1, 1, %v",
        "%r: i8x4 = vector interleave %v, %v",
        "%r: i8 = vector reduce sub %v",
        "%r: i8x2 = vector pack i8 1",
        "%r: i1x8 = load %p",
        "%r: i8x1 = load %p",
        "call %p(%v)",
    ] {
        assert!(
            parse(&format!("fn @f(%p: ptr) {{\n %v: i8x4 = load %p\n {line}\n ret\n}}")).is_err(),
            "{line}"
        );
    }
    assert!(parse("fn @f(%v: i8x4) {\n ret\n}").is_err());
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let odd = format!("\u{feff}{}", VERSION_1.replace("    ", "\t").replace('\n', " ; note \"\r\n"));
    assert_eq!(parse(&odd).unwrap().to_string(), parse(VERSION_1).unwrap().to_string());
}

#[test]
fn every_truncation_is_read_or_refused_within_the_text() {
    for end in 0..VERSION_1.len() {
        assert!(parse(&VERSION_1[..end]).err().is_none_or(|error| error.offset <= end));
    }
}

#[test]
fn types_are_inferred_through_forward_references_and_signatures() {
    let module = parse(
        "fn @f(%n: i8) -> i8 {
                 jump first
         second: %c = add 255, %b
                 %d = call @g(3)
                 ret %d
         first:  %b = mul %n, %n
                 jump second
         }
         fn @g(i16) -> i8",
    );
    let text = module.unwrap().to_string();
    assert!(text.contains("%c = add -1, %b") && text.contains("%d: i8 = call @g(i16 3)"), "{text}");
}

#[test]
fn a_long_chain_of_forward_references_needs_no_stack() {
    let chain: String = (0..100_000).map(|i| format!("%{i} = add %{}, 1\n", i + 1)).collect();
    let text = format!("fn @f() {{\nret\ndead:\n{chain}%100000 = add i8 1, 1\nret\n}}");
    assert_eq!(parse(&text).unwrap().functions[0].size(), 100_003);
}

#[test]
fn errors_point_at_the_fault() {
    for (text, place, message) in [
        ("version 3\n#new", "3", "needs a newer release"),
        ("fn @f() { ret %x }", "%x", "`%x` is not defined"),
        ("fn @f() -> i8 { ret 256 }", "256", "a value of type i8"),
        ("fn @f() { jump nowhere }", "nowhere", "`nowhere` is not defined"),
        ("fn @f(%p: ptr) { store %p, 1\nret }", "1", "needs a type"),
        ("fn @f(%p: ptr) { %x = load %p\nret }", "%x", "cannot be inferred"),
        ("fn @f() { %x = add %x, 1\nret }", "%x, 1", "cannot be inferred"),
        ("fn @f() { %x: i8 = add %x, 1\nret }", "%x:", "does not dominate"),
        ("fn @f(%a: i8, %a: i8) { ret }", "%a: i8)", "defined twice"),
        ("fn @f() { assume true\nnext: ret }", "next", "a terminator"),
        ("fn @f() [fast]", "fast", "unknown here"),
        ("data @d [size(1)] = \"ab\"", "@d", "larger than"),
        ("data @d = \"ab", "\"ab", "does not end"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(
            text[error.offset..].starts_with(place) && error.message.contains(message),
            "{text}: {error:?}"
        );
    }
}

#[test]
fn shared_and_missing_names_are_made_unique() {
    let mut module = Module::new(64);
    let func = module.define("f", &[Type::I8], &[Type::I8]);
    let (entry, param) = (func.entry(), func.params(func.entry())[0]);
    let sums = ["x", "x", "x.1", "1"].map(|name| {
        let sum = func.at_end(entry).binary_int(BinOp::Add, param, 1);
        func.set_value_name(sum, name);
        sum
    });
    let ret = func.at_end(entry).ret(&sums[1..2]);
    let text = module.to_string();
    assert!(text.contains("%x.2 = add %2, 1"), "{text}");
    assert_eq!(parse(&text).unwrap().to_string(), text);
    let (globals, func) = (&module.globals, &module.functions[0]);
    assert_eq!(display_inst(globals, func, ret).to_string(), "ret %x");
    assert_eq!(display_value(globals, func, param).to_string(), "%v0");
}

#[test]
fn a_carriage_return_ends_a_line_and_its_comment() {
    let module = parse("; first\rfn @f() {\rentry: ; second\r    ret\r}\r").unwrap();
    assert_eq!(module.functions[0].size(), 1);
}
