//! `loopwright analyze`.

mod dependences;
mod dot;
mod facts;
mod json;
mod text;

use std::cell::OnceCell;

use loopwright_cfg::{DomTree, PostDomTree, RegionTree};
use loopwright_ir::{Block, Function, Globals};
use loopwright_loops::LoopForest;

pub use facts::Facts;

use crate::args::{Analysis, Analyze, Style};
use crate::document::Document;
use crate::failure::Result;
use crate::output;
use crate::source::Source;

pub fn analyze(args: &Analyze) -> Result {
    let source = Source::read(&args.input)?;
    let document = Document::parse(&source)?;
    let functions = match &args.function {
        Some(name) => std::slice::from_ref(document.function(name)?),
        None => &document.module.functions,
    };
    let mut subjects = functions.iter().map(|func| Subject::new(&document.module.globals, func));
    output::to_stdout(|out| match args.format {
        Style::Text => subjects.try_for_each(|subject| text::write(out, &subject, &args.print)),
        Style::Json => json::write(out, subjects, &args.print),
        Style::Dot => dot::write(out, subjects, &args.print),
    })
}

/// A function with the analyses that several views share.
pub struct Subject<'a> {
    pub globals: &'a Globals,
    pub func: &'a Function,
    pub dom: DomTree<Block>,
    pub loops: LoopForest<Block>,
    post: OnceCell<PostDomTree<Block>>,
}

impl<'a> Subject<'a> {
    pub fn new(globals: &'a Globals, func: &'a Function) -> Self {
        let dom = DomTree::new(func);
        Self { globals, func, loops: LoopForest::new(func, &dom), dom, post: OnceCell::new() }
    }

    fn post(&self) -> &PostDomTree<Block> {
        self.post.get_or_init(|| PostDomTree::new(self.func, &self.dom))
    }

    fn regions(&self) -> RegionTree<Block> {
        RegionTree::new(self.func, &self.dom, self.post())
    }

    pub fn label(&self, block: Block) -> String {
        self.func.block_label(block)
    }

    fn labels(&self, blocks: &[Block]) -> Vec<String> {
        blocks.iter().map(|&block| self.label(block)).collect()
    }
}

impl Analysis {
    /// Whether it is shown loop by loop. All such analyses share one listing.
    fn is_about_loops(self) -> bool {
        matches!(self, Self::Loops | Self::Scev | Self::Deps)
    }
}
