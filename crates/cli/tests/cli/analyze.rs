//! `analyze`.

use serde_json::{Value, json};

use crate::{Folder, SUM, assert_has};

#[test]
fn json_describes_the_reachable_blocks() {
    let line = "analyze sum.ll --print domtree,postdomtree,frontier,regions,loops,scev --format json";
    let all: Value = serde_json::from_str(&Folder::new().succeed(line).out).unwrap();
    let function = &all["functions"][0];
    assert_eq!(function["name"], "sum");
    assert_eq!(function["idom"], json!({ "entry": null, "head": "entry", "body": "head", "done": "head" }));
    assert_eq!(
        function["ipostdom"],
        json!({ "entry": "head", "head": "done", "body": "head", "done": null })
    );
    assert_eq!(function["frontier"], json!({ "entry": [], "head": ["head"], "body": ["head"], "done": [] }));
    assert_eq!(function["regions"][1], json!({ "entry": "head", "exit": "done", "depth": 1 }));
    let lp = &function["loops"][0];
    assert_eq!(lp["blocks"], json!(["head", "body"]));
    assert_eq!(lp["induction"][0]["value"], "i");
    assert_eq!(lp["backedge_taken"]["max"], i32::MAX);
    assert_eq!(lp["backedge_taken"]["constant"], Value::Null);
    assert_has(lp["backedge_taken"]["exact"].as_str().unwrap(), &["%n"]);
}

#[test]
fn counts_are_exact_beyond_64_bits() {
    let count = u128::MAX / 4;
    let folder =
        Folder::new().with("wide.ll", SUM.replace("i32", "i128").replace("%i, %n", &format!("%i, {count}")));
    let text = folder.succeed("analyze wide.ll --print scev --format json").out;
    assert_has(&text, &[&format!("\"constant\":{count},")]);
}

#[test]
fn text_shows_trees_loops_and_irreducible_cycles() {
    let tangle = "fn @tangle(%c: i1) {\nentry:\n br %c, a, b\na:\n jump b\nb:\n jump a\n}\n";
    let folder = Folder::new().with("tangle.lw", tangle);
    let text = folder.succeed("analyze sum.ll --print domtree,scev --function @sum").out;
    assert_has(
        &text,
        &["    entry\n      head\n        body\n", "loop head", "latches     body", "%i = {0,+,1}"],
    );
    assert_has(
        &folder.succeed("analyze tangle.lw --print loops").out,
        &["irreducible cycle", "entries     b a"],
    );
}

#[test]
fn dependences_have_distances() {
    let shift = "fn @shift(%p: ptr) {
        entry: jump head(0)
        head(%i: i64):
            %from = ptradd %p, %i
            %to = ptradd %from, 2
            %x: i8 = load %from
            store %to, %x
            %next = add %i, 1
            %more = icmp ult %next, 100
            br %more, head(%next), done
        done: ret
    }";
    let folder = Folder::new().with("shift.lw", shift);
    assert_has(
        &folder.succeed("analyze shift.lw --print deps").out,
        &["dependences load %from at shift.lw:6:13, store %to at shift.lw:7:13: (-2)\n"],
    );
    let all: Value =
        serde_json::from_str(&folder.succeed("analyze shift.lw --print deps --format json").out).unwrap();
    let locations = [6, 7].map(|line| json!({ "file": "shift.lw", "line": line, "column": 13 }));
    let expected = json!([{ "first": "load %from", "second": "store %to", "distances": ["-2"], "assumptions": [], "locations": locations }]);
    assert_eq!(all["functions"][0]["loops"][0]["dependences"], expected);
}

#[test]
fn people_see_equal_dependences_once() {
    let twice =
        crate::explain::GRID.replace("store i8 1, ptr %at", &"store i8 1, ptr %at, !dbg !6\n".repeat(2));
    let text = Folder::new().with("twice.ll", twice).succeed("analyze twice.ll --print deps --prepare").out;
    let lines: Vec<_> =
        text.lines().filter_map(|line| line.split_once("store ")).map(|(_, pair)| pair).collect();
    assert!(
        !lines.is_empty() && lines.iter().enumerate().all(|(at, line)| !lines[..at].contains(line)),
        "{text}"
    );
}

#[test]
fn a_small_loop_inside_a_large_one_has_its_dependences() {
    let stores = "store %p, i8 0\n".repeat(128);
    let nest = format!(
        "fn @nest(%p: ptr, %c: i1) {{\nentry: jump outer\nouter: {stores} jump inner\n\
         inner: store %p, i8 1\n br %c, inner, outer\n}}"
    );
    let json = Folder::new().with("nest.lw", nest).succeed("analyze nest.lw --print deps --format json").out;
    let loops = &serde_json::from_str::<Value>(&json).unwrap()["functions"][0]["loops"];
    assert_eq!(loops[0]["dependences"], Value::Null);
    assert_eq!(loops[1]["dependences"][0]["distances"], json!(["*"]));
}

pub fn with_markup_in_names() -> Folder {
    let name = r#""</script><b>&lt;\22\5C""#;
    let folder = Folder::new();
    folder.succeed("opt sum.ll -O0 -o sum.lw");
    let text = folder.read("sum.lw").replace("@sum", &format!("@{name}")).replace("head", name);
    folder.with("odd.lw", text)
}

#[test]
fn dot_nests_clusters_and_escapes_names() {
    let dot = with_markup_in_names().succeed("analyze odd.lw --print loops,regions,domtree --format dot").out;
    assert_has(
        &dot,
        &[r#"label="</script><b>&amp;lt;\"\\""#, "subgraph cluster_2_1", "subgraph cluster_3_1"],
    );
    // In both graphs the back edge is written forwards, which keeps the header on top.
    assert_eq!(dot.matches("[dir=back, color=royalblue").count(), 2);
    assert_eq!(dot.matches('{').count(), dot.matches('}').count());
}
