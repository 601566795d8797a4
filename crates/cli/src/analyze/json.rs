//! Analyses for programs to read.

use std::io::{self, Write};

use loopwright_cfg::Frontiers;
use loopwright_ir::Block;
use serde_json::{Value, json};

use super::{Facts, Subject};
use crate::args::Analysis;
use crate::names;

/// Writes one line a function, so that only one is in memory at a time.
pub(super) fn write<'a>(
    out: &mut dyn Write,
    subjects: impl Iterator<Item = Subject<'a>>,
    wanted: &[Analysis],
) -> io::Result<()> {
    write!(out, "{{\"functions\": [")?;
    for (index, subject) in subjects.enumerate() {
        write!(out, "{}\n{}", if index == 0 { "" } else { "," }, function(&subject, wanted))?;
    }
    writeln!(out, "\n]}}")
}

fn function(subject: &Subject<'_>, wanted: &[Analysis]) -> Value {
    let label = |block: Option<Block>| json!(block.map(|block| subject.label(block)));
    let by_block = |value: &dyn Fn(Block) -> Value| -> Value {
        subject.dom.reverse_postorder().iter().map(|&block| (subject.label(block), value(block))).collect()
    };

    let mut object =
        json!({ "name": subject.func.name(), "readable_name": names::readable(subject.func.name()) });
    if wanted.contains(&Analysis::Domtree) {
        object["idom"] = by_block(&|block| label(subject.dom.idom(block)));
    }
    if wanted.contains(&Analysis::Postdomtree) {
        object["ipostdom"] = by_block(&|block| label(subject.post().ipostdom(block)));
    }
    if wanted.contains(&Analysis::Frontier) {
        let frontiers = Frontiers::new(subject.func, &subject.dom);
        object["frontier"] = by_block(&|block| subject.labels(frontiers.of(block)).into());
    }
    if wanted.contains(&Analysis::Regions) {
        let tree = subject.regions();
        let region = |r| json!({ "entry": subject.label(tree.entry(r)), "exit": label(tree.exit(r)), "depth": tree.depth(r) });
        object["regions"] = tree.regions().map(region).collect();
    }
    if wanted.iter().any(|analysis| analysis.is_about_loops()) {
        object["loops"] = loops(subject, wanted);
        let cycles = subject.loops.irreducible_cycles().iter();
        object["irreducible"] = cycles
            .map(|cycle| json!({ "entries": subject.labels(cycle.entries()), "blocks": subject.labels(cycle.blocks()) }))
            .collect();
    }
    object
}

fn loops(subject: &Subject<'_>, wanted: &[Analysis]) -> Value {
    let Subject { func, loops, .. } = subject;
    let facts = Facts::new(subject, wanted);
    let describe = |lp| {
        let mut object = json!({
            "header": subject.label(loops.header(lp)),
            "depth": loops.depth(lp),
            "blocks": subject.labels(loops.blocks(lp)),
            "preheader": loops.preheader(*func, lp).map(|block| subject.label(block)),
            "latches": subject.labels(&loops.latches(*func, lp)),
            "exits": subject.labels(&loops.exit_blocks(*func, lp)),
        });
        facts.add_json(lp, &mut object);
        object
    };
    loops.loops().map(describe).collect()
}
