//! Analyses for Graphviz to draw: one picture, with a frame for each function and view.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use loopwright_cfg::{Element, Frontiers, Graph};
use loopwright_ir::Block;

use super::{Facts, Subject};
use crate::args::Analysis;

pub(super) fn write<'a>(
    out: &mut dyn Write,
    subjects: impl Iterator<Item = Subject<'a>>,
    wanted: &[Analysis],
) -> io::Result<()> {
    writeln!(out, "digraph loopwright {{")?;
    writeln!(
        out,
        "graph [newrank=true, fontname=\"sans-serif\", labeljust=l, style=rounded, color=gray60];"
    )?;
    writeln!(out, "node [fontname=monospace, shape=box, style=filled, fillcolor=white];")?;
    let mut frames = 0;
    for subject in subjects {
        let mut frame = |shown: bool, title: &str, draw: &dyn Fn(&mut Frame<'_>) -> io::Result<()>| {
            if !shown {
                return Ok(());
            }
            frames += 1;
            let title = format!("@{}: {title}", subject.func.name());
            writeln!(out, "subgraph cluster_{frames} {{ label={};", quoted(&title))?;
            let mut frame = Frame { out, subject: &subject, number: frames, clusters: 0, depth: 0 };
            draw(&mut frame)?;
            frame.close_to(0)?;
            writeln!(out, "}}")
        };
        let has = |analysis| wanted.contains(&analysis);
        frame(has(Analysis::Domtree), "dominators", &|frame| frame.tree(|block| subject.dom.idom(block)))?;
        let ipostdom = |block| subject.post().ipostdom(block);
        frame(has(Analysis::Postdomtree), "post-dominators", &|frame| frame.tree(ipostdom))?;
        frame(has(Analysis::Frontier), "dominance frontiers (dotted)", &|frame| frame.frontiers())?;
        frame(has(Analysis::Regions), "regions", &|frame| frame.regions())?;
        frame(wanted.iter().any(|analysis| analysis.is_about_loops()), "loops", &|frame| {
            frame.loops(wanted)
        })?;
    }
    writeln!(out, "}}")
}

struct Frame<'a> {
    out: &'a mut dyn Write,
    subject: &'a Subject<'a>,
    number: usize,
    clusters: usize,
    /// How many clusters are open.
    depth: usize,
}

impl Frame<'_> {
    fn tree(&mut self, parent: impl Fn(Block) -> Option<Block>) -> io::Result<()> {
        for &block in self.subject.dom.reverse_postorder() {
            self.node(block)?;
            parent(block).map_or(Ok(()), |parent| self.edge(parent, block, ""))?;
        }
        Ok(())
    }

    fn frontiers(&mut self) -> io::Result<()> {
        let frontiers = Frontiers::new(self.subject.func, &self.subject.dom);
        for &block in self.subject.dom.reverse_postorder() {
            self.node(block)?;
            for &join in frontiers.of(block) {
                self.edge(block, join, "style=dotted, color=darkorange, constraint=false")?;
            }
        }
        self.control_flow()
    }

    fn regions(&mut self) -> io::Result<()> {
        let tree = self.subject.regions();
        for region in tree.regions() {
            if let Some(exit) = tree.exit(region) {
                let title =
                    format!("{} => {}", self.subject.label(tree.entry(region)), self.subject.label(exit));
                self.open(tree.depth(region), &[title])?;
            }
            for element in tree.elements(region) {
                if let Element::Block(block) = *element {
                    self.node(block)?;
                }
            }
        }
        self.control_flow()
    }

    fn loops(&mut self, wanted: &[Analysis]) -> io::Result<()> {
        let Subject { dom, loops, .. } = self.subject;
        for &block in dom.reverse_postorder().iter().filter(|&&block| loops.innermost(block).is_none()) {
            self.node(block)?;
        }
        let facts = Facts::new(self.subject, wanted);
        for lp in loops.loops() {
            let mut title = vec![format!("loop {}", self.subject.label(loops.header(lp)))];
            title.extend(
                facts.rows(lp).iter().map(|(name, lines)| format!("{name}: {}", lines.join("\n    "))),
            );
            self.open(loops.depth(lp), &title)?;
            for &block in loops.blocks(lp).iter().filter(|&&block| loops.innermost(block) == Some(lp)) {
                self.node(block)?;
            }
        }
        self.control_flow()
    }

    /// Back edges are blue; other edges that close a cycle, which is then irreducible, are red.
    fn control_flow(&mut self) -> io::Result<()> {
        let Subject { func, dom, .. } = self.subject;
        self.close_to(0)?;
        for &source in dom.reverse_postorder() {
            for target in func.successors(source) {
                if dom.rpo_index(source) < dom.rpo_index(target) {
                    self.edge(source, target, "")?;
                } else {
                    // Graphviz would break the cycle where it likes, and might draw a header below its loop.
                    let color = if dom.dominates(target, source) { "royalblue" } else { "firebrick" };
                    self.edge(target, source, &format!("dir=back, color={color}, style=dashed"))?;
                }
            }
        }
        Ok(())
    }

    fn open(&mut self, depth: usize, title: &[String]) -> io::Result<()> {
        self.close_to(depth - 1)?;
        (self.clusters, self.depth) = (self.clusters + 1, depth);
        let (number, clusters, shade) = (self.number, self.clusters, (depth - 1) % 4 + 1);
        let style = format!("style=\"rounded,filled\", fillcolor=\"/blues9/{shade}\"");
        let title = title.join("\n") + "\n";
        writeln!(
            self.out,
            "subgraph cluster_{number}_{clusters} {{ graph [label={}, {style}];",
            quoted(&title)
        )
    }

    fn close_to(&mut self, depth: usize) -> io::Result<()> {
        let open = std::mem::replace(&mut self.depth, depth);
        (depth..open).try_for_each(|_| writeln!(self.out, "}}"))
    }

    fn node(&mut self, block: Block) -> io::Result<()> {
        writeln!(self.out, "  {block}_{} [label={}];", self.number, quoted(&self.subject.label(block)))
    }

    fn edge(&mut self, source: Block, target: Block, style: &str) -> io::Result<()> {
        writeln!(self.out, "  {source}_{0} -> {target}_{0} [{style}];", self.number)
    }
}

/// A label that shows `text` as it is. Graphviz gives backslashes and HTML entities a meaning.
fn quoted(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        text.chars().try_for_each(|c| match c {
            '"' | '\\' => write!(f, "\\{c}"),
            '&' => f.write_str("&amp;"),
            '\n' => f.write_str("\\l"),
            _ if c.is_control() => f.write_char(char::REPLACEMENT_CHARACTER),
            _ => f.write_char(c),
        })?;
        f.write_char('"')
    })
}
