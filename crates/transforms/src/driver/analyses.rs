//! The analyses that outlive a pass, and how long each stays true.

use crate::tools::body::Bodies;
use loopwright_cfg::DomTree;
use loopwright_ir::{Block, Function};
use loopwright_loops::LoopForest;
use loopwright_memory::AliasCache;
use loopwright_scev::Memo;
use std::rc::Rc;

/// The analyses that depend on blocks and edges alone. They last until the graph's revision changes.
pub(crate) struct Graphs {
    pub dom: DomTree<Block>,
    pub loops: Rc<LoopForest<Block>>,
    pub(super) revision: u64,
}

impl Graphs {
    pub fn new(func: &Function) -> Self {
        let dom = DomTree::new(func);
        Self { loops: Rc::new(LoopForest::new(func, &dom)), dom, revision: func.graph_revision() }
    }
}

/// What plans have found out. Most passes refuse most loops, so the next pass often finds it still true. It
/// lasts until the function's revision changes or a plan is applied, which may edit notes and hints alone.
pub(super) struct Findings {
    pub scev: Memo,
    pub aliases: AliasCache,
    pub bodies: Bodies,
    pub revision: u64,
}

impl Findings {
    pub fn new(func: &Function, graphs: &Graphs) -> Self {
        Self {
            scev: Memo::default(),
            aliases: AliasCache::default(),
            bodies: Bodies::new(Rc::clone(&graphs.loops)),
            revision: func.revision(),
        }
    }
}
