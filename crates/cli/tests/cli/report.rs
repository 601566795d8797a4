//! The data of `report`. `tests/page.py` drives the page itself.

use serde_json::Value;

use crate::analyze::with_markup_in_names;
use crate::explain::{GRID, grid_with_source};
use crate::{Folder, assert_has};

/// The modules of a page.
pub fn modules(page: &str) -> Vec<Value> {
    let lines = page.lines().filter_map(|line| line.strip_prefix("<script type=\"application/json\">"));
    let data = lines
        .map(|line| line.strip_suffix("</script>").unwrap())
        .inspect(|data| assert!(!data.contains('<')));
    data.map(|data| serde_json::from_str::<Value>(data).unwrap()[1].take()).collect()
}

fn module(folder: &Folder, arguments: &str) -> Value {
    modules(&folder.succeed(&format!("report {arguments}")).out).remove(0)
}

#[test]
fn names_cannot_end_the_data() {
    let module = module(&with_markup_in_names(), "odd.lw --passes rotate");
    assert_eq!(module["loops"][0]["function"], r#"</script><b>&lt;"\"#);
}

#[test]
fn the_ir_has_differences_counts_and_dependences() {
    let module = module(&Folder::new().with("grid.ll", GRID), "grid.ll -O3");
    let text = |key: &str| module["listings"]["grid"][key].as_str().unwrap();
    assert_has(text("differences"), &[" fn @grid(%p: ptr) {", "\n-    br ", "\n+    store "]);
    assert!(!text("differences").contains("location"));
    assert_has(text("analysis"), &["back edges  7", "store %at at grid.ll:"]);
}

#[test]
fn a_large_report_leaves_the_ir_out_until_it_is_asked_for() {
    let stores = "store volatile i8 0, ptr %p\n".repeat(6000);
    let function =
        |name| format!("define void @{name}(ptr %p) {{\nbr label %l\nl:\n{stores}br label %l\n}}\n");
    let folder = Folder::new().with("large.ll", function("f") + &function("g"));
    let whole = module(&folder, "large.ll -O1");
    assert!(whole["lacks_listings"] == true && whole["listings"]["g"].is_null());
    assert!(module(&folder, "large.ll -O1 --function g")["listings"]["g"].is_object());
}

#[test]
fn a_source_that_is_missing_short_or_endless_is_not_quoted_whole() {
    let text = |folder: Folder| module(&folder, "grid.ll -O0")["sources"]["src/grid.c"]["2"].clone();
    assert_eq!(text(Folder::new().with("grid.ll", GRID)), Value::Null);
    assert_eq!(text(grid_with_source(b"one line")), Value::Null);
    assert_eq!(text(Folder::new().with("grid.ll", GRID).with("src/grid.c/inside", "")), Value::Null);
    assert_eq!(text(grid_with_source(b"\r\n\t</script> \xff\r\n")), "\t</script> \u{fffd}");
    let long = format!("\n{}", "é".repeat(5000));
    assert_eq!(text(grid_with_source(long.as_bytes())), format!("{}…", "é".repeat(500)));
}

#[test]
fn any_command_can_write_one_but_not_over_its_input() {
    let folder = Folder::new();
    folder.succeed("opt sum.ll --report page.html");
    assert_eq!(modules(&folder.read("page.html"))[0]["loops"][0]["function"], "sum");
    folder.fail("opt sum.ll --report sum.ll", 2, &["the report would overwrite the input"]);
    folder.fail("opt sum.ll --report log --remarks log", 2, &["would overwrite the remarks"]);
}
