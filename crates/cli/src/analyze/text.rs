//! Analyses for people to read.

use std::io::{self, Write};

use loopwright_cfg::Frontiers;
use loopwright_ir::Block;

use super::{Facts, Subject};
use crate::args::Analysis;
use crate::names;

pub(super) fn write(out: &mut dyn Write, subject: &Subject<'_>, wanted: &[Analysis]) -> io::Result<()> {
    let Subject { func, dom, .. } = subject;
    match names::readable(func.name()) {
        name if name == func.name() => writeln!(out, "@{name}")?,
        name => writeln!(out, "{name} (@{})", func.name())?,
    }
    if wanted.contains(&Analysis::Domtree) {
        writeln!(out, "  dominator tree")?;
        tree(out, subject, dom.preorder().iter().map(|&block| (block, dom.depth(block))))?;
    }
    if wanted.contains(&Analysis::Postdomtree) {
        writeln!(out, "  post-dominator tree")?;
        tree(out, subject, subject.post().preorder().map(|block| (block, subject.post().depth(block))))?;
    }
    if wanted.contains(&Analysis::Frontier) {
        writeln!(out, "  dominance frontiers")?;
        let frontiers = Frontiers::new(*func, dom);
        for &block in dom.reverse_postorder() {
            writeln!(out, "    {}: {}", subject.label(block), list(subject, frontiers.of(block)))?;
        }
    }
    if wanted.contains(&Analysis::Regions) {
        writeln!(out, "  regions (entry => exit: own blocks)")?;
        for line in subject.regions().display(|block| subject.label(block)).to_string().lines() {
            writeln!(out, "    {line}")?;
        }
    }
    if wanted.iter().any(|analysis| analysis.is_about_loops()) {
        loops(out, subject, wanted)?;
    }
    writeln!(out)
}

/// Indents by depth as far as a terminal has room, and gives the depth as a number from there on.
fn indent(depth: usize) -> String {
    const DEEPEST: usize = 24;
    let spaces = "  ".repeat(depth.min(DEEPEST));
    if depth > DEEPEST { format!("{spaces}[{depth}] ") } else { spaces }
}

fn list(subject: &Subject<'_>, blocks: &[Block]) -> String {
    if blocks.is_empty() { "-".to_owned() } else { subject.labels(blocks).join(" ") }
}

fn tree(
    out: &mut dyn Write,
    subject: &Subject<'_>,
    mut rows: impl Iterator<Item = (Block, usize)>,
) -> io::Result<()> {
    rows.try_for_each(|(block, depth)| writeln!(out, "    {}{}", indent(depth), subject.label(block)))
}

pub(super) fn loops(out: &mut dyn Write, subject: &Subject<'_>, wanted: &[Analysis]) -> io::Result<()> {
    let Subject { func, loops, .. } = subject;
    if loops.is_empty() {
        writeln!(out, "  no loops")?;
    }
    let facts = Facts::new(subject, wanted);
    for lp in loops.loops() {
        let margin = indent(loops.depth(lp));
        writeln!(out, "{margin}loop {}", subject.label(loops.header(lp)))?;
        let mut row = |title: &str, text: &str| writeln!(out, "{margin}| {title:12}{text}");
        let mut own = loops.blocks(lp).to_vec();
        own.retain(|&block| loops.innermost(block) == Some(lp));
        row("own blocks", &list(subject, &own))?;
        row("preheader", &list(subject, loops.preheader(*func, lp).as_slice()))?;
        row("latches", &list(subject, &loops.latches(*func, lp)))?;
        row("exits", &list(subject, &loops.exit_blocks(*func, lp)))?;
        for (mut title, lines) in facts.rows(lp) {
            lines.iter().try_for_each(|line| row(std::mem::take(&mut title), line))?;
        }
    }
    for cycle in loops.irreducible_cycles() {
        writeln!(out, "  irreducible cycle\n  | {:12}{}", "entries", list(subject, cycle.entries()))?;
        writeln!(out, "  | {:12}{}", "blocks", list(subject, cycle.blocks()))?;
    }
    Ok(())
}
