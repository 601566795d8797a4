//! The SSA repairer: turns a variable with several definitions into block parameters.
//!
//! It walks back from the uses to the definitions, so it costs the size of the live range and needs no
//! dominators. Each join on the way is given a tentative parameter; those that only ever see one value are
//! dropped before any is made, which leaves the fewest possible in a reducible graph. A caller that has
//! dominators and many variables lets the walk take [`shortcuts`].

mod shortcuts;

pub use shortcuts::Frontiers;

use loopwright_ir::{Block, Constant, Function, Type, Use, Value};
use rustc_hash::FxHashMap;

/// A walk over this many blocks costs about as much as finding its shortcuts.
const SHORT_WALK: usize = 24;

/// One variable. Reuse it through [`reset`](Self::reset) to keep its tables.
#[derive(Default)]
pub struct Variable {
    ty: Option<Type>,
    at_end: FxHashMap<Block, Value>,
    /// The index in `nodes` of each block at whose start the variable is needed.
    live_in: FxHashMap<Block, usize>,
    nodes: Vec<(Block, Source)>,
    /// The nodes before this one are settled.
    settled: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Value(Value),
    /// Whatever this node has; its own parameter, if it names itself.
    Node(usize),
}

impl Variable {
    pub fn new(ty: Type) -> Self {
        Self { ty: Some(ty), ..Self::default() }
    }

    /// Starts on another variable.
    pub fn reset(&mut self, ty: Type) {
        // Clearing a table costs its capacity, which one large variable must not make the others pay.
        if self.live_in.capacity() + self.at_end.capacity() > 256 {
            (self.live_in, self.at_end) = Default::default();
        }
        self.at_end.clear();
        self.live_in.clear();
        self.nodes.clear();
        (self.ty, self.settled) = (Some(ty), 0);
    }

    /// Says that the variable has `value` at the end of `block`. All definitions come before any query.
    pub fn define(&mut self, block: Block, value: Value) {
        self.at_end.insert(block, value);
    }

    /// The number of blocks that the queries have visited.
    pub fn effort(&self) -> usize {
        self.nodes.len()
    }

    /// Points each use at the variable's value. A use in a defining block must follow the definition.
    pub fn rewrite(&mut self, func: &mut Function, uses: &[Use]) {
        let blocks =
            uses.iter().map(|&site| func.use_block(site)).filter(|block| !self.at_end.contains_key(block));
        self.prepare(func, &blocks.collect::<Vec<_>>());
        for &site in uses {
            let value = self.at_end(func, func.use_block(site));
            func.set_use(site, value);
        }
    }

    /// The value at the end of `block`.
    pub fn at_end(&mut self, func: &mut Function, block: Block) -> Value {
        self.at_end.get(&block).copied().unwrap_or_else(|| self.at_start(func, block))
    }

    /// The value at the start of `block`; undef on paths without a definition.
    pub fn at_start(&mut self, func: &mut Function, block: Block) -> Value {
        self.prepare(func, &[block]);
        match self.find(Source::Node(self.live_in[&block])) {
            Source::Value(value) => value,
            Source::Node(_) => unreachable!("`prepare` settles every node"),
        }
    }

    /// Works out the values at the starts of these blocks, adding the parameters that this takes.
    pub fn prepare(&mut self, func: &mut Function, blocks: &[Block]) {
        self.prepare_with(func, blocks, None);
    }

    /// The same, at the cost of the live range or of the places where the variable changes, whichever is less.
    pub fn prepare_with(&mut self, func: &mut Function, blocks: &[Block], frontiers: Option<&Frontiers<'_>>) {
        let ty = self.ty.expect("a variable is reset before it is used");
        blocks.iter().for_each(|&block| self.need(block));
        let (mut next, mut shortcuts) = (self.settled, None);
        let mut next_attempt = next + SHORT_WALK + 2 * self.at_end.len();
        while let Some(&(block, _)) = self.nodes.get(next) {
            // An attempt may take as long as the walk so far, and the next waits until that has doubled.
            if next == next_attempt && shortcuts.is_none() {
                shortcuts = frontiers.and_then(|all| all.shortcuts(func, self.at_end.keys().copied(), next));
                next_attempt *= 2;
            }
            match shortcuts.as_ref().filter(|shortcuts| !shortcuts.is_merge(block)) {
                Some(shortcuts) => {
                    self.nodes[next].1 = match shortcuts.above(block) {
                        Some(above) => {
                            self.need_end(above);
                            self.leaving(above)
                        }
                        None => Source::Value(func.constant(ty, Constant::Undef)),
                    }
                }
                None => func.incoming(block).iter().for_each(|&edge| self.need_end(func.source(edge))),
            }
            next += 1;
        }
        let fresh = std::mem::replace(&mut self.settled, next)..next;
        if fresh.is_empty() {
            return;
        }
        let mut open: Vec<usize> =
            fresh.rev().filter(|&node| self.nodes[node].1 == Source::Node(node)).collect();
        loop {
            let before = open.len();
            open.retain(|&node| !self.forward_if_trivial(func, node, ty));
            if open.len() == before {
                break;
            }
        }
        for &node in &open {
            let param = func.add_param(self.nodes[node].0, ty);
            self.nodes[node].1 = Source::Value(param);
        }
        for block in open.into_iter().map(|node| self.nodes[node].0).collect::<Vec<_>>() {
            for position in 0..func.incoming(block).len() {
                let edge = func.incoming(block)[position];
                if let Source::Value(value) = self.leaving(func.source(edge)) {
                    func.push_edge_arg(edge, value);
                }
            }
        }
    }

    fn need_end(&mut self, block: Block) {
        if !self.at_end.contains_key(&block) {
            self.need(block);
        }
    }

    fn need(&mut self, block: Block) {
        self.live_in.entry(block).or_insert_with(|| {
            self.nodes.push((block, Source::Node(self.nodes.len())));
            self.nodes.len() - 1
        });
    }

    fn forward_if_trivial(&mut self, func: &mut Function, node: usize, ty: Type) -> bool {
        let mut only = None;
        for &edge in func.incoming(self.nodes[node].0) {
            let source = self.leaving(func.source(edge));
            if source != Source::Node(node) && *only.get_or_insert(source) != source {
                return false;
            }
        }
        self.nodes[node].1 = only.unwrap_or_else(|| Source::Value(func.constant(ty, Constant::Undef)));
        true
    }

    fn leaving(&mut self, block: Block) -> Source {
        self.at_end
            .get(&block)
            .map(|&value| Source::Value(value))
            .unwrap_or_else(|| self.find(Source::Node(self.live_in[&block])))
    }

    /// Follows forwarded nodes to the end, and shortens the path.
    fn find(&mut self, start: Source) -> Source {
        let mut root = start;
        while let Source::Node(node) = root
            && self.nodes[node].1 != root
        {
            root = self.nodes[node].1;
        }
        let mut current = start;
        while let Source::Node(node) = current
            && current != root
        {
            current = std::mem::replace(&mut self.nodes[node].1, root);
        }
        root
    }
}
