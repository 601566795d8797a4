//! Choosing the passes, and the functions that they get.

use crate::{Folder, SUM, assert_has};

#[test]
fn the_printed_pipeline_is_the_one_that_runs() {
    let folder = Folder::new();
    let listed = folder.succeed("opt sum.ll -O2 --disable unroll,peel --disable licm --print-pipeline").out;
    assert!(listed.contains("rotate") && !listed.contains("unroll") && !listed.contains("licm"), "{listed}");
    let by_level = folder.succeed("opt sum.ll -O2 --disable unroll,peel,licm").out;
    assert_eq!(folder.succeed(&format!("opt sum.ll --passes {}", listed.trim())).out, by_level);
    folder.fail("opt sum.ll --disable unrol", 2, &["did you mean `unroll`"]);
}

#[test]
fn a_function_or_a_crate_can_be_left_out() {
    let folder = Folder::new().with("rust.ll", SUM.replace("@sum", "@_ZN7my_grid3sum17h0123456789abcdefE"));
    let untouched = folder.succeed("opt rust.ll -O0").out;
    for flag in ["--skip-function sum", "--skip-function my_grid::sum", "--skip-crate other,my-grid"] {
        assert_eq!(folder.succeed(&format!("opt rust.ll {flag}")).out, untouched, "{flag}");
    }
    assert_ne!(folder.succeed("opt rust.ll --skip-function um --skip-crate grid").out, untouched);
}

#[test]
fn before_llvm_a_check_that_needs_no_test_is_no_gain() {
    let text = "define void @f(ptr %p, i64 %n) {
entry:
  br label %head
head:
  %key = load volatile i64, ptr %p
  %slot = urem i64 %key, %n
  %fits = icmp ult i64 %slot, %n
  br i1 %fits, label %body, label %fail
body:
  %more = icmp ne i64 %slot, 0
  br i1 %more, label %head, label %exit
fail:
  call void @abort()
  unreachable
exit:
  ret void
}
declare void @abort()
";
    let told = Folder::new().with("f.ll", text).succeed("opt f.ll --before-llvm --remarks -");
    assert_eq!(told.out, text);
    assert_has(&told.err, &["proved 1 check needless", "left as it came"]);
}

#[test]
fn before_llvm_a_function_without_a_gain_stays_as_it_came() {
    let folder = Folder::new();
    let told = folder.succeed("opt sum.ll -O3 --before-llvm --remarks -");
    assert_eq!(told.out, SUM);
    assert_has(&told.err, &["rotate applied", "left as it came"]);
    assert_ne!(folder.succeed("opt sum.ll --before-llvm --passes rotate").out, SUM);
}
