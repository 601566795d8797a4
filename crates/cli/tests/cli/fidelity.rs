//! What LLVM IR asks for is still there after inlining and the loop passes.

use crate::{Folder, assert_has};

fn optimized(text: &str, flags: &str) -> String {
    Folder::new().with("in.ll", text).succeed(&format!("opt in.ll --verify-each {flags}")).out
}

/// The text of the function `name`, up to its closing brace.
fn function<'t>(text: &'t str, name: &str) -> &'t str {
    let mut definitions = text.split("define ").skip(1);
    let found = definitions.find(|rest| rest.lines().next().unwrap().contains(&format!("@{name}(")));
    found.unwrap().split("\n}").next().unwrap()
}

/// The definition of the node that follows `label` in `line`.
fn node<'t>(text: &'t str, line: &str, label: &str) -> &'t str {
    let number = line.split_once(label).unwrap().1.trim_start().split([',', ')', ' ']).next().unwrap();
    text.lines().find_map(|line| line.trim_start().strip_prefix(&format!("{number} = "))).unwrap()
}

fn lines<'t>(text: &'t str, word: &str) -> Vec<&'t str> {
    text.lines().filter(|line| line.contains(word)).collect()
}

fn caller_and_callee(of_caller: &str, of_callee: &str) -> String {
    let text = format!(
        "declare void @h()
         define internal void @g() {of_callee} {{\n call void @h()\n ret void\n}}
         define void @f() {of_caller} section \"s\" {{\n call void @g()\n ret void\n}}"
    );
    optimized(&text, "--passes inline --force")
}

#[test]
fn some_attributes_block_inlining() {
    let blocking = [
        "noprofile",
        "sanitize_address",
        "ssp",
        "\"dontcall-error\"",
        "\"unheard-of\"=\"1\"",
        "alignstack(64)",
    ];
    for attribute in blocking {
        assert_has(&caller_and_callee("", attribute), &["call void @g()"]);
    }
    assert_has(&caller_and_callee("\"unheard-of\"", ""), &["call void @g()"]);
    for (of_caller, of_callee) in [("\"unheard-of\"", "\"unheard-of\""), ("uwtable", "nounwind inlinehint")] {
        assert!(!caller_and_callee(of_caller, of_callee).contains("@g"));
    }
}

#[test]
fn a_caller_inherits_the_stronger_demand() {
    let text = caller_and_callee(
        r#"ssp "stack-probe-size"="4096" "min-legal-vector-width"="512" "probe-stack"="own""#,
        r#"sspreq "stack-probe-size"="512" "min-legal-vector-width"="256" "probe-stack"="other" noredzone"#,
    );
    assert_has(
        &text,
        &["\"own\" #2 section", r#"attributes #2 = { sspreq "stack-probe-size"="512" noredzone }"#],
    );
}

#[test]
fn a_copied_argument_in_another_address_space_is_not_inlined() {
    let text = r#"target datalayout = "p5:32:32-A5"
        define internal i32 @g(ptr addrspace(5) byval([4 x i32]) %p) {
          %v = load i32, ptr addrspace(5) %p
          ret i32 %v
        }
        define i32 @f(ptr addrspace(5) %p) {
          %v = call i32 @g(ptr addrspace(5) byval([4 x i32]) %p)
          ret i32 %v
        }"#;
    assert_has(&optimized(text, "--force"), &["call i32 @g"]);
}

/// Four turns of a loop that calls `@put` twice from one place, as a macro would.
const STEPPING: &str = r#"
    define internal void @put(ptr %p) !dbg !4 {
      store volatile i32 1, ptr %p, !dbg !5
      ret void
    }
    define void @f(ptr %p) !dbg !3 {
      br label %loop
    loop:
      %i = phi i32 [0, %0], [%next, %loop]
      call void @put(ptr %p), !dbg !6
      call void @put(ptr %p), !dbg !6
      %next = add i32 %i, 1
      %more = icmp ult i32 %next, 4
      br i1 %more, label %loop, label %done
    done:
      ret void
    }
    !3 = distinct !DISubprogram(name: "f", keyInstructions: true)
    !4 = distinct !DISubprogram(name: "put", keyInstructions: true)
    !5 = !DILocation(line: 2, column: 3, scope: !4, isImplicitCode: true, atomGroup: 1, atomRank: 2)
    !6 = !DILocation(line: 7, scope: !3)"#;

#[test]
fn each_copy_of_a_statement_is_a_stop_of_its_own() {
    let text = optimized(STEPPING, "--passes inline,unroll<full> --force");
    let mut locations: Vec<&str> =
        lines(&text, "store").iter().map(|line| node(&text, line, "!dbg")).collect();
    for location in &locations {
        assert_has(
            location,
            &["line: 2, column: 3, scope: !4, isImplicitCode: true, atomGroup: ", "atomRank: 2"],
        );
        assert_has(node(&text, location, "inlinedAt:"), &["line: 7"]);
    }
    locations.sort_unstable();
    locations.dedup();
    assert_eq!(locations.len(), 8);
}

#[test]
fn a_parallel_loop_stays_parallel_through_inlining_and_rotation() {
    let text = optimized(
        r#"define internal void @bump(ptr %p) {
             %x = load i32, ptr %p
             %y = add i32 %x, 1
             store i32 %y, ptr %p
             ret void
           }
           define void @f(ptr %a, ptr %k, i64 %n) {
           entry:
             br label %head
           head:
             %i = phi i64 [0, %entry], [%next, %body]
             %more = icmp slt i64 %i, %n
             br i1 %more, label %body, label %done
           body:
             %key = getelementptr i64, ptr %k, i64 %i
             %at = load i64, ptr %key, !llvm.access.group !1, !noundef !{}
             %cell = getelementptr i32, ptr %a, i64 %at
             call void @bump(ptr %cell), !llvm.access.group !1
             %next = add nsw i64 %i, 1
             br label %head, !llvm.loop !0
           done:
             ret void
           }
           !0 = distinct !{!0, !2, !3}
           !1 = distinct !{}
           !2 = !{!"llvm.loop.parallel_accesses", !1}
           !3 = !{!"llvm.loop.vectorize.enable", i1 true}"#,
        "-O3 --force",
    );
    let body = function(&text, "f");
    assert_eq!([" load ", " store ", "!llvm.access.group !1"].map(|word| lines(body, word).len()), [2, 1, 3]);
    assert!(node(&text, lines(body, "!llvm.loop")[0], "!llvm.loop").ends_with(", !2, !3}"));
}

#[test]
fn a_reordered_nest_keeps_its_loop_properties() {
    let text = optimized(
        r#"define void @f(ptr %a) {
           entry:
             br label %column
           column:
             %j = phi i64 [0, %entry], [%j1, %end]
             br label %row
           row:
             %i = phi i64 [0, %column], [%i1, %row]
             %at = getelementptr inbounds [512 x i32], ptr %a, i64 %i, i64 %j
             store i32 7, ptr %at
             %i1 = add nsw i64 %i, 1
             %down = icmp slt i64 %i1, 512
             br i1 %down, label %row, label %end, !llvm.loop !0
           end:
             %j1 = add nsw i64 %j, 1
             %right = icmp slt i64 %j1, 512
             br i1 %right, label %column, label %done
           done:
             ret void
           }
           !0 = distinct !{!0, !1}
           !1 = !{!"llvm.loop.pipeline.disable", i1 true}"#,
        "--passes interchange,simplify --force",
    );
    let branches = lines(&text, "br i1");
    assert!(!branches[0].contains("!llvm.loop"), "{text}");
    assert_has(node(&text, branches[1], "!llvm.loop"), &["!1}"]);
}

#[test]
fn each_inlined_call_gets_scopes_of_its_own() {
    let text = optimized(
        "define internal void @copy(ptr noalias %to, ptr %from) {
           %x = load i32, ptr %from
           store i32 %x, ptr %to
           ret void
         }
         define void @f(ptr %a, ptr %b, ptr %c) {
           call void @copy(ptr %a, ptr %b)
           call void @copy(ptr %b, ptr %c)
           ret void
         }",
        "--passes inline",
    );
    let lists =
        |word, kind| lines(&text, word).iter().map(|line| node(&text, line, kind)).collect::<Vec<_>>();
    let inside = lists("store", "!alias.scope");
    assert_ne!(inside[0], inside[1]);
    assert_eq!(inside, lists("load", "!noalias"));
    assert_eq!(lines(function(&text, "f"), "noalias.scope.decl").len(), 2);
}
