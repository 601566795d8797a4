//! Bad input gets an error at the right place, and never a panic.

use crate::SAMPLE;
use loopwright_llvm::{MAX_NESTING, read, write};

/// `§` marks where the error must point.
#[track_caller]
fn refused(marked: &str, message: &str) {
    let text = marked.replace('§', "");
    let error = read(&text).unwrap_err();
    assert!(error.message.contains(message), "{error}");
    assert_eq!(Some(error.offset), marked.find('§'), "{error}");
}

#[test]
fn errors_point_at_their_cause() {
    let body = |lines: &str| format!("define i32 @f(i32 %x) {{\n{lines}\n}}");
    refused(&body("ret i32 §%y"), "%y is not defined");
    refused(&body("%y = add i64 §%x, 1"), "has the type i32, not i64");
    refused(&body("§%x = add i32 1, 1"), "defined twice");
    refused(&body("br label §%nowhere"), "no block");
    refused(&body("§leap i32 1"), "expected an instruction");
    refused(&body("%a = §add i32 %b, 1\n%b = add i32 1, 1\nret i32 %a"), "does not dominate");
    refused(&body("br label §%m\nm: %p = phi i32 [0, %m]\nret i32 %p"), "no value for this edge");
    refused(&body("ret i32 0, !dbg §!9"), "!9 is not defined");
    refused("define void @f() §{ ret void", "never closed");
}

#[test]
fn other_formats_get_a_hint() {
    refused("declare void @f(i8§*)", "opt -S");
    assert!(read(b"BC\xc0\xde\0\0").unwrap_err().message.contains("llvm-dis"));
}

#[test]
fn files_of_older_releases_get_a_hint() {
    let declared = |rest: &str| format!("@h = external global i8\n{rest}");
    refused(&declared("define i1 @f() {\n ret i1 §icmp ne (ptr @h, ptr null)\n}"), "older LLVM");
    refused(
        &declared("@g = global ptr inttoptr (i64 §and (i64 ptrtoint (ptr @h to i64), i64 -2) to ptr)"),
        "older LLVM",
    );
    refused(
        &declared("@g = global ptr getelementptr ([2 x i8], ptr @h, i32 0, §inrange i32 1)"),
        "older LLVM",
    );
    refused("%node = type { i32, %node§* }", "LLVM 14 or older");
    refused("%node = type { void (%node)§* }", "LLVM 14 or older");
    for call in [
        "void @llvm.memcpy.p0.p0.i64(ptr %p, ptr %p, i64 8, i32 4, i1 false)",
        "void @llvm.memset.p0.i64(ptr %p, i8 0, i64 8, i32 4, i1 false)",
        "i32 @llvm.ctlz.i32(i32 1)",
        "void @llvm.dbg.value(metadata ptr %p, i64 0, metadata !{}, metadata !{})",
    ] {
        refused(&format!("define void @f(ptr %p) {{\n §call {call}\n ret void\n}}"), "older LLVM");
    }
    refused("§gone\n!0 = !{!\"Debian clang version 15.0.6\"}", "from clang 15, an older LLVM");
}

#[test]
fn nesting_is_limited() {
    let nest =
        |depth: usize| format!("@g = external global {}i8{}", "[1 x ".repeat(depth), "]".repeat(depth));
    assert!(read(&nest(MAX_NESTING)).is_ok());
    assert!(read(&nest(1_000_000)).unwrap_err().message.contains("nest at most"));
    assert!(read("%t = type { %t }").is_err());
}

#[test]
fn damage_never_panics() {
    let words: Vec<&str> = SAMPLE.split_inclusive([' ', '\n']).collect();
    let (mut accepted, mut refused) = (0, 0);
    for at in 0..words.len() {
        let (before, after) = (words[..at].concat(), words[at + 1..].concat());
        let others = [7, 31, 101].map(|stride| words[at * stride % words.len()]);
        let replaced =
            others.into_iter().chain(["", "void ", "é"]).map(|other| format!("{before}{other}{after}"));
        for text in replaced.chain([before.clone()]) {
            match read(&text) {
                Ok((module, source)) => {
                    write(&module, &source, &mut Vec::new()).unwrap();
                    accepted += 1;
                }
                Err(error) => {
                    assert!(text.is_char_boundary(error.offset), "{error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(accepted > 0 && refused > accepted);
}
