//! `explain`, and the names and places of `--remarks`.

use serde_json::{Value, json};

use crate::{Folder, assert_has, lacks};

/// A nest as a front end leaves it: the outer counter in memory, both tests at the top.
pub const GRID: &str = include_str!("grid.ll");
const GRID_SOURCE: &[u8] =
    b"void grid(char *p) {\r\n\tfor (i = 0; i < 8; i++) // \x1b[2J \xff\r\n    for (j = 0; j < 4; j++)\r\n";
/// Two checks, of which one has a loaded index, in a function that is inlined at two calls.
const GATHER: &str = include_str!("gather.lw");

pub fn grid_with_source(source: &[u8]) -> Folder {
    Folder::new().with("grid.ll", GRID).with("src/grid.c", source)
}

fn loops(folder: &Folder, arguments: &str) -> Value {
    let out = folder.succeed(&format!("explain {arguments} --format json")).out;
    serde_json::from_str::<Value>(&out).unwrap()["loops"].take()
}

#[test]
fn a_verdict_counts_the_checks_and_points_at_the_one_that_stays() {
    let folder = Folder::new().with("gather.lw", GATHER);
    let text = folder.succeed("explain gather.lw").out;
    let verdict =
        "partly improved: 1 of 2 checks leaves the loop; 1 stays, because its index is loaded from memory";
    assert_has(
        &text,
        &[verdict, "--> gather.lw:5:1", "trap_if 2, %wild", "this check", "this load", "= help: "],
    );
    assert!(!text.contains("has no guard"));
    assert_has(&folder.succeed("explain gather.lw --all").out, &["has no guard", "on the cold original"]);
    let [lp] = &loops(&folder, "gather.lw").as_array().unwrap().clone()[..] else { panic!("{text}") };
    assert_eq!(
        (&lp["function"], &lp["checks"]),
        (&json!("demo::gather"), &json!({ "removed": 1, "staying": 1 }))
    );
    assert_eq!(lp["obstacles"][0]["marks"][0]["location"]["line"], 11);
}

#[test]
fn each_call_of_an_inlined_loop_has_its_own_fate() {
    let text = Folder::new().with("gather.lw", GATHER).succeed("explain gather.lw --function caller").out;
    assert_has(&text, &["this loop of `demo::gather`", "is improved: ", "1 loop: 1 partly improved"]);
}

#[test]
fn a_check_that_could_go_has_the_reason_of_the_pass() {
    let folder = Folder::new().with("gather.lw", GATHER);
    assert_has(&folder.succeed("explain gather.lw --disable rce").out, &["the pass `rce` did not run"]);
    assert_has(
        &folder.succeed("explain gather.lw --passes rce<threshold=1>").out,
        &["the loop is too large to copy"],
    );
    assert_has(&folder.succeed("explain gather.lw --skip-function gather").out, &["leave the function out"]);
    assert_has(&folder.succeed("explain gather.lw -O0").out, &["no loop pass met it"]);
}

#[test]
fn functions_go_by_their_readable_names() {
    let folder = Folder::new().with("gather.lw", GATHER);
    for name in ["gather", "demo::gather", "_ZN4demo6gatherE"] {
        assert_eq!(loops(&folder, &format!("gather.lw --function {name}"))[0]["function"], "demo::gather");
        let analysis = folder.succeed(&format!("analyze gather.lw --print loops --function {name}")).out;
        assert_has(&analysis, &["demo::gather (@_ZN4demo6gatherE)"]);
    }
    folder.fail("explain gather.lw --function gahter", 2, &["the closest is `demo::gather`"]);
    assert_eq!(folder.succeed("explain gather.lw --function straight").out, "no loops\n");
}

#[test]
fn remarks_name_the_copy_and_keep_the_noise_from_people() {
    let folder = Folder::new().with("gather.lw", GATHER);
    let text = folder.succeed("opt gather.lw -O3 --remarks -").err;
    assert_has(&text, &["inlined demo::gather", "(fast version): "]);
    assert!(!text.contains("has no guard") && !text.contains("_ZN"), "{text}");
    assert_has(
        &folder.succeed("opt gather.lw -O3 --remarks - --all").err,
        &["has no guard", "(cold original): "],
    );
    folder.succeed("opt gather.lw -O3 --remarks log");
    let keys = [r#""function":"caller""#, r#""written_in":"demo::gather""#, r#""miss":"inapplicable""#];
    assert_has(&folder.read("log"), &keys);
}

#[test]
fn loops_come_in_source_order_with_their_own_lines() {
    let folder = grid_with_source(GRID_SOURCE);
    let found = loops(&folder, "grid.ll");
    assert_eq!([0, 1].map(|at| &found[at]["location"]["line"]), [2, 3]);
    assert_eq!(found[1]["span"], json!({ "start": 4, "end": 27 }));
    let text = folder.succeed("explain grid.ll").out;
    assert!(text.contains("for (j = 0; j < 4; j++)") && !text.contains('\x1b'), "{text}");
    let without_source = Folder::new().with("grid.ll", GRID).succeed("explain grid.ll").out;
    assert_has(&without_source, &["--> src/grid.c:3:5", "src/grid.c cannot be read"]);
}

#[test]
fn a_line_of_a_library_gives_way_to_its_caller() {
    let inner_loop_at = |caller: &str| {
        let library = "!7 = distinct !DISubprogram(name: \"next\", file: !8)\n\
                       !8 = !DIFile(filename: \"range.rs\", directory: \"/rustc/0\")\n\
                       !9 = !DILocation(line: 3, column: 5, scope: !3)\n";
        let inlined = format!("line: 99, column: 1, scope: !7, inlinedAt: {caller}");
        Folder::new().with("grid.ll", GRID.replace("line: 3, column: 5, scope: !3", &inlined) + library)
    };
    let folder = inner_loop_at("!9");
    assert_eq!(
        loops(&folder, "grid.ll")[1]["location"],
        json!({ "file": "src/grid.c", "line": 3, "column": 5 })
    );
    assert!(!folder.succeed("opt grid.ll --remarks - --all").err.contains("range.rs"));
    // Here the location is inlined at itself, and so is the library's alone.
    assert_has(
        &inner_loop_at("!6").succeed("explain grid.ll").out,
        &["`--all` also shows 1 loop of libraries"],
    );
}

#[test]
fn analyze_prepares_on_request_and_gives_accesses_their_lines() {
    let folder =
        Folder::new().with("grid.ll", GRID.replace("store i8 1, ptr %at", "store i8 1, ptr %at, !dbg !6"));
    let text = folder.succeed("analyze grid.ll --print scev,deps --prepare").out;
    assert_has(&text, &["back edges  7", "store %at at src/grid.c:3:5"]);
    assert!(!folder.succeed("analyze grid.ll --print scev").out.contains("back edges  7"));
}

#[cfg(unix)]
#[test]
fn a_call_is_blamed_once_and_a_build_has_one_report() {
    if lacks("clang-22") {
        return;
    }
    let nest = "int adjust(int);\nvoid f(int n, int *a) {\nfor (int j = 0; j < n; j++)\n\
                for (int i = 0; i < n; i++)\na[i] = adjust(a[i]);\n}\n";
    let folder = Folder::new().with("a.c", nest).with("b.c", nest.replace(" f(", " g("));
    let text = folder
        .shell("clang-22 -g -O2 -Xclang -disable-llvm-passes -S -emit-llvm a.c; loopwright explain a.ll")
        .out;
    assert_has(
        &text,
        &["a.c:4:1", "this call of `adjust`", "`adjust` is not inlined: its body is not in this module"],
    );
    assert_has(
        &folder.shell("clang-22 -S -emit-llvm a.c; loopwright explain a.ll").out,
        &["at -O0", "compile with -g"],
    );
    folder.shell("for f in a b a; do LOOPWRIGHT_FLAGS='--report page' loopwright cc -O2 -g -c $f.c; done");
    let modules = crate::report::modules(&folder.read("page"));
    assert_eq!(modules.iter().map(|module| &module["loops"][0]["function"]).collect::<Vec<_>>(), ["g", "f"]);
}
