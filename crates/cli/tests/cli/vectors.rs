//! The vectorizer between LLVM's reader and writer.

use crate::{Folder, assert_has};

/// A loop that stores `slots` neighbouring words in each iteration, with these properties.
fn filling(slots: usize, properties: &str) -> Folder {
    let store = |slot: usize| {
        format!(
            "%at{slot} = getelementptr inbounds [{slots} x i32], ptr %p, i64 %i, i64 {slot}
             %x{slot} = xor i32 %x, {slot}
             store i32 %x{slot}, ptr %at{slot}\n"
        )
    };
    let stores: String = (0..slots).map(store).collect();
    let text = format!(
        r#"target triple = "x86_64-unknown-linux-gnu"
        define void @f(ptr %p, i64 %n) "target-features"="+sse4.2" {{
        entry:
          br label %head
        head:
          %i = phi i64 [0, %entry], [%next, %head]
          %x = trunc i64 %i to i32
          {stores}
          %next = add nuw i64 %i, 1
          %more = icmp ult i64 %next, %n
          br i1 %more, label %head, label %exit, !llvm.loop !0
        exit:
          ret void
        }}
        !0 = distinct !{{!0{properties}}}"#
    );
    Folder::new().with("a.ll", text)
}

#[test]
fn the_hints_of_the_source_choose_the_lanes() {
    let (width, count) =
        (r#", !{!"llvm.loop.vectorize.width", i32 "#, r#", !{!"llvm.loop.interleave.count", i32 "#);
    for (properties, remark) in [
        (format!("{width}8}}"), "with 8 lanes"),
        (format!("{width}2}}{count}2}}"), "with 4 lanes"),
        (format!("{count}8}}"), "with 32 lanes"),
        (format!("{count}1}}"), "with 4 lanes"),
        (r#", !{!"llvm.loop.vectorize.enable", i1 true}"#.to_owned(), "with 16 lanes"),
        (format!("{width}1}}{count}4}}"), "missed"),
        (r#", !{!"llvm.loop.disable_nonforced"}"#.to_owned(), "missed"),
    ] {
        let folder = filling(1, &properties);
        folder.succeed("opt a.ll --passes vectorize --remarks remarks.json");
        assert_has(&folder.read("remarks.json"), &[remark]);
    }
}

#[test]
fn interleaved_stores_are_written_as_plain_shuffles() {
    for (slots, order) in [(3, "<i32 0, i32 4, i32 8, i32 1,"), (4, "<i32 0, i32 4, i32 8, i32 12, i32 1,")] {
        let folder = filling(slots, "");
        folder.succeed("opt a.ll --passes vectorize<lanes=4> -o b.ll");
        assert_has(&folder.read("b.ll"), &[order]);
        #[cfg(unix)]
        if !crate::lacks("llc-22") {
            folder.shell("llc-22 b.ll");
        }
    }
}
