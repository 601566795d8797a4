//! `loopwright analyze`.

mod dependences;
mod dot;
mod facts;
mod json;
mod text;

use std::cell::OnceCell;

use loopwright_cfg::{DomTree, PostDomTree, RegionTree};
use loopwright_ir::{Block, Function, Globals, Inst, Module};
use loopwright_loops::LoopForest;
use loopwright_transforms::{Options, Pipeline, Position, optimize};

use facts::Facts;

use crate::args::{Analysis, Analyze, Style};
use crate::document::Document;
use crate::failure::{Failure, Result};
use crate::output;
use crate::places::{Place, Places};
use crate::source::Source;

pub fn analyze(args: &Analyze) -> Result {
    let source = Source::read(&args.input)?;
    let mut document = Document::parse(&source)?;
    if args.prepare {
        prepare(&mut document.module)?;
    }
    let functions = match &args.selection.function {
        Some(name) => document.functions_named(name)?,
        None => document.module.functions.iter().collect(),
    };
    let places = Places::new(&document);
    let mut subjects =
        functions.into_iter().map(|func| Subject::new(&document.module.globals, func, &places));
    output::to_stdout(|out| match args.format {
        Style::Text => subjects.try_for_each(|subject| text::write(out, &subject, &args.print)),
        Style::Json => json::write(out, subjects, &args.print),
        Style::Dot => dot::write(out, subjects, &args.print),
    })
}

/// A front end leaves counters in memory and tests at the top, where the analyses can say little about them.
/// These passes mend that, and keep every loop that does something.
pub fn prepare(module: &mut Module) -> Result {
    let pipeline: Pipeline = "mem2reg,simplify,rotate,simplify".parse().map_err(Failure::new)?;
    optimize(module, &pipeline, &Options::default()).map(drop).map_err(Failure::new)
}

/// The loops of `func`, as `--format text` lists them.
pub fn loops_as_text(globals: &Globals, func: &Function, places: &Places<'_>, wanted: &[Analysis]) -> String {
    /// The facts of a nest grow faster than its depth, and nobody has asked for these.
    const MAX_DEPTH: usize = 10;
    let (subject, mut text) = (Subject::new(globals, func, places), Vec::new());
    let is_shallow = subject.loops.loops().all(|lp| subject.loops.depth(lp) <= MAX_DEPTH);
    text::loops(&mut text, &subject, if is_shallow { wanted } else { &[] }).expect("a vector takes any text");
    String::from_utf8_lossy(&text).into_owned()
}

/// A function with the analyses that several views share.
struct Subject<'a> {
    place_of: Box<dyn Fn(Inst) -> Place + 'a>,
    pub globals: &'a Globals,
    pub func: &'a Function,
    pub dom: DomTree<Block>,
    pub loops: LoopForest<Block>,
    post: OnceCell<PostDomTree<Block>>,
}

impl<'a> Subject<'a> {
    pub fn new(globals: &'a Globals, func: &'a Function, places: &'a Places<'_>) -> Self {
        let dom = DomTree::new(func);
        let place_of = Box::new(move |inst| places.best(&Position::of(func, inst)).place.clone());
        Self { place_of, globals, func, loops: LoopForest::new(func, &dom), dom, post: OnceCell::new() }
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
