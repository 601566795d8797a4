//! `report`.

use std::fs;

use serde_json::{Value, json};

use crate::analyze::with_markup_in_names;
use crate::{Folder, assert_has};

/// A nest as a front end leaves it: the outer counter in memory, both tests at the top.
const GRID: &str = include_str!("grid.ll");
const GRID_SOURCE: &[u8] =
    b"void grid(char *p) {\r\n\tfor (i = 0; i < 8; i++) // </script> \xff\r\n    for (j = 0; j < 4; j++)\r\n";

fn data(folder: &Folder, arguments: &str) -> Value {
    let page = folder.succeed(&format!("report {arguments}")).out;
    let data = page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    assert!(!data.contains('<'));
    serde_json::from_str(data).unwrap()
}

fn place<'a>(data: &'a Value, item: &Value) -> &'a Value {
    &data["places"][item["place"].as_u64().unwrap() as usize]
}

fn grid_with_source(source: &[u8]) -> Folder {
    let folder = Folder::new().with("grid.ll", GRID);
    fs::create_dir(folder.path("src")).unwrap();
    folder.with("src/grid.c", source)
}

#[test]
fn it_holds_both_versions_and_escapes_names() {
    let function = &data(&with_markup_in_names(), "odd.lw --passes rotate")["functions"][0];
    assert_eq!(function["name"], r#"</script><b>&lt;"\"#);
    assert_eq!(function["remarks"][0]["outcome"], "applied");
    assert_ne!(function["input"]["ir"], function["after"]["ir"]);
}

#[test]
fn loops_of_unoptimized_input_have_counts_and_dependences() {
    let function = &data(&Folder::new().with("grid.ll", GRID), "grid.ll -O0")["functions"][0];
    let loops = &function["before"]["loops"];
    assert_eq!(loops[0]["facts"][0], json!(["back edges", ["7"]]));
    assert_eq!(loops[1]["facts"][2], json!(["dependences", ["store %at, store %at: (*, 0)"]]));
    // Describing the input does not change it.
    assert_has(function["input"]["ir"].as_str().unwrap(), &["alloca"]);
    assert_has(function["after"]["ir"].as_str().unwrap(), &["alloca"]);
}

#[test]
fn loops_and_remarks_quote_their_own_source_line() {
    let data = data(&grid_with_source(GRID_SOURCE), "grid.ll --passes mem2reg,rotate,simplify,licm");
    let function = &data["functions"][0];
    let outer = json!({ "at": "grid.c:2:2", "text": "for (i = 0; i < 8; i++) // </script> \u{fffd}" });
    let inner = json!({ "at": "grid.c:3:5", "text": "for (j = 0; j < 4; j++)" });
    let places = |items: &Value| -> Vec<_> {
        items.as_array().unwrap().iter().map(|item| place(&data, item)).collect()
    };
    assert_eq!(places(&function["before"]["loops"]), [&outer, &inner]);
    assert_eq!(places(&function["after"]["loops"]), [&outer, &inner]);
    // Once it is rotated, the outer loop's header ends in a jump that belongs to the inner loop's line.
    assert_eq!(places(&function["remarks"]), [&inner, &outer, &inner, &outer]);
}

#[test]
fn a_source_that_is_missing_short_or_endless_is_not_quoted_whole() {
    let text = |folder: Folder| {
        let data = data(&folder, "grid.ll -O0");
        let place = place(&data, &data["functions"][0]["before"]["loops"][0]);
        assert_has(place["at"].as_str().unwrap(), &[":2:2"]);
        place["text"].clone()
    };
    assert_eq!(text(Folder::new().with("grid.ll", GRID)), Value::Null);
    assert_eq!(text(grid_with_source(b"one line")), Value::Null);
    assert_eq!(text(grid_with_source(b"").with("grid.ll", GRID.replace("grid.c", "."))), Value::Null);
    let long = format!("\n{}", "é".repeat(5000));
    assert_eq!(text(grid_with_source(long.as_bytes())), format!("{}…", "é".repeat(200)));
}

#[test]
fn a_line_without_a_source_gives_way_to_its_caller() {
    let inner_loop_at = |caller: &str| {
        let library = "!7 = distinct !DISubprogram(name: \"next\", file: !8)\n\
                       !8 = !DIFile(filename: \"range.rs\", directory: \"\")\n";
        let inlined = format!("line: 99, column: 1, scope: !7, inlinedAt: {caller}");
        let module = GRID.replace("line: 3, column: 5, scope: !3", &inlined) + library;
        let data = data(&grid_with_source(GRID_SOURCE).with("grid.ll", module), "grid.ll -O0");
        place(&data, &data["functions"][0]["before"]["loops"][1])["at"].clone()
    };
    assert_eq!(inner_loop_at("!5"), "grid.c:2:2");
    assert_eq!(inner_loop_at("!6"), "range.rs:99:1");
}

#[test]
fn interchanged_loops_keep_their_lines() {
    let columns =
        GRID.replace("%at = ", "%down = mul nsw i64 %j, 4096\n  %offset = add nsw i64 %down, %i\n  %at = ");
    let folder =
        grid_with_source(GRID_SOURCE).with("grid.ll", columns.replace("%p, i64 %j", "%p, i64 %offset"));
    let data = data(&folder, "grid.ll --passes mem2reg,rotate,simplify,interchange,simplify --force");
    let loops = &data["functions"][0]["after"]["loops"];
    assert_eq!([0, 1].map(|depth| place(&data, &loops[depth])["at"].clone()), ["grid.c:3:5", "grid.c:2:2"]);
}

#[test]
fn copies_of_a_loop_have_the_names_that_the_ir_shows() {
    let data = data(&Folder::new(), "sum.ll --passes rotate,unroll<factor=4> --force");
    let after = &data["functions"][0]["after"];
    let headers: Vec<_> =
        after["loops"].as_array().unwrap().iter().map(|lp| lp["header"].as_str().unwrap()).collect();
    assert!(matches!(headers[..], [first, second] if first != second), "{headers:?}");
    headers.iter().for_each(|header| assert_has(after["ir"].as_str().unwrap(), &[&format!("\n{header}(")]));
}
