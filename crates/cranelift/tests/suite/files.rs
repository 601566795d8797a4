//! Reading and writing `.clif` files.

use loopwright_cranelift::{ClifFile, Error};

const SAVED: &str = "\
; A comment at the top.
test run
target x86_64
set enable_pinned_reg
target s390x

function %twice(i32) -> i32 {
block0(v0: i32):
    v1 = iadd v0, v0 ; check: iadd
    return v1
}
; run: %twice(4) == 8
; print: %twice(5)

function %pinned() -> i64 {
block0:
    v0 = get_pinned_reg.i64
    return v0
}
";

#[test]
fn the_header_and_the_run_lines_survive() {
    let file = ClifFile::parse(SAVED).unwrap();
    assert!(file.flags().enable_pinned_reg());
    let (module, imported) = file.import();
    let written = file.export(&module, &imported).unwrap().to_string();
    assert!(written.starts_with(&SAVED[..SAVED.find("function").unwrap()]), "{written}");
    assert!(written.contains("}\n; run: %twice(4) == 8\n; print: %twice(5)\n"), "{written}");
    assert!(!written.contains("check:"), "{written}");
    assert_eq!(ClifFile::parse(&written).unwrap().functions().len(), 2);
    let old_mac = format!("; a comment\n{written}").replace('\n', "\r");
    assert_eq!(ClifFile::parse(&old_mac).unwrap().functions().len(), 2);
}

#[test]
fn errors_point_at_their_line() {
    for (old, new) in [("iadd v0, v0", "iadd v0 v0"), ("return v1", "return v1, v1")] {
        let text = SAVED.replace(old, new);
        let Err(Error::Invalid { offset: Some(offset), .. }) = ClifFile::parse(&text) else {
            panic!("{text}")
        };
        assert!(text[offset..].lines().next().unwrap().contains(new), "{}", &text[offset..]);
    }
}

#[test]
fn every_prefix_of_a_file_is_read_or_refused() {
    for end in 0..SAVED.len() {
        match ClifFile::parse(&SAVED[..end]) {
            Ok(file) => assert!(file.import().0.functions.len() <= 2),
            Err(error) => assert!(error.offset().is_some_and(|offset| offset <= end), "{error}"),
        }
    }
}

#[test]
fn dynamic_vector_types_can_be_read_again() {
    let text = "function %f(i32) -> i32x4 {
            gv0 = dyn_scale_target_const.i32x4
            dt0 = i32x4*gv0
        block0(v0: i32):
            v1 = splat.dt0 v0
            v2 = extract_vector v1, 0
            return v2
        }";
    let written = ClifFile::parse(text).unwrap().to_string();
    assert_eq!(ClifFile::parse(&written).unwrap().to_string(), written);
}
