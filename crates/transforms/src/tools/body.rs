//! A loop as a plan keeps it: its parts by name, with no analysis borrowed.

use super::blame;
use super::clone::Copies;
use super::cost;
use super::form::is_jump;
use crate::driver::{Assessment, COLD_ROLES, LoopView, Refusal};
use loopwright_ir::{Block, Disabled, Edge, Effects, Function, Inst, LoopRole, Op, Traits, Type, Value};
use loopwright_loops::{Loop, LoopForest};
use rustc_hash::FxHashSet;
use std::cell::OnceCell;
use std::rc::Rc;

/// Reasons for a refusal that many passes share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("an indirect jump keeps the loop from having a preheader, one latch and exits of its own")]
    NotSimplified,
    #[error("the loop has an instruction or a block that must not be copied")]
    NotDuplicable,
    #[error("the loop has a convergent operation")]
    Convergent,
    #[error("a hint in the source turned this off for the loop")]
    Disabled,
    #[error("the loop is cold")]
    Cold,
    #[error("the function is optimized for size")]
    OptimizedForSize,
}

impl Refusal for Obstacle {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::NotDuplicable => {
                blame::with_effects(view, lp, Effects::NO_DUPLICATE | Effects::RETURNS_TWICE)
            }
            Self::Convergent => blame::with_effects(view, lp, Effects::CONVERGENT),
            Self::NotSimplified => blame::insts(view, lp, |inst| view.func.op(inst) == Op::IndirectJump),
            _ => Vec::new(),
        }
    }

    fn assess(&self, view: &LoopView<'_>, lp: Loop) -> Assessment {
        let header = view.loops.header(lp);
        let is_spare = |header: Block| view.func.loop_hints(header).role.intersects(COLD_ROLES);
        let is_closed = |inner: Loop| view.ledger.is_closed_by_pass(view.func, view.loops.header(inner));
        match self {
            Self::Disabled if is_spare(header) => {
                Assessment::INAPPLICABLE.worded("this copy seldom runs, so it is kept small")
            }
            Self::Disabled
                if !is_closed(lp) && view.loops.nest(lp).any(|inner| is_spare(view.loops.header(inner))) =>
            {
                Assessment::DECLINED.worded("a loop inside it has been split or versioned by itself")
            }
            Self::Disabled if view.loops.nest(lp).any(is_closed) => {
                Assessment::INAPPLICABLE.worded("an earlier pass has given the loop its final form")
            }
            Self::Disabled | Self::Cold | Self::OptimizedForSize => Assessment::DECLINED,
            Self::NotSimplified | Self::NotDuplicable | Self::Convergent => Assessment::BLOCKED,
        }
    }
}

/// A loop in simplified, loop-closed form.
#[derive(Clone, Debug)]
pub struct LoopBody {
    /// The header first, and every block after those that dominate it.
    pub blocks: Vec<Block>,
    /// The jump from the preheader.
    pub entry: Edge,
    pub back_edge: Edge,
    /// The edges that leave the loop, in the order of `blocks`.
    pub exits: Vec<Edge>,
    /// The number of instructions, which is what a copy takes from the growth budget.
    pub size: usize,
    /// The size as [`cost`] counts it.
    pub cost: usize,
    /// All that its instructions may do.
    pub effects: Effects,
    members: Members,
}

#[derive(Clone, Debug)]
enum Members {
    /// The forest of the round that planned it, which answers without hashing.
    Of(Rc<LoopForest<Block>>, Loop),
    /// A copy, which no forest knows.
    Listed(FxHashSet<Block>),
}

/// The bodies of a function's loops, each worked out once.
pub struct Bodies {
    loops: Rc<LoopForest<Block>>,
    known: Vec<OnceCell<Result<LoopBody, Obstacle>>>,
}

impl Bodies {
    pub fn new(loops: Rc<LoopForest<Block>>) -> Self {
        Self { known: vec![OnceCell::new(); loops.len()], loops }
    }
}

impl LoopBody {
    pub fn new(view: &LoopView<'_>, lp: Loop) -> Result<Self, Obstacle> {
        let Bodies { loops, known } = view.bodies;
        known[lp.index()].get_or_init(|| Self::survey(view.func, loops, lp)).clone()
    }

    fn survey(func: &Function, loops: &Rc<LoopForest<Block>>, lp: Loop) -> Result<Self, Obstacle> {
        let is_inside = |edge: Edge| loops.contains(lp, func.source(edge));
        let (entry, back_edge) = match *func.incoming(loops.header(lp)) {
            [a, b] if is_inside(a) != is_inside(b) => {
                if is_inside(b) {
                    (a, b)
                } else {
                    (b, a)
                }
            }
            _ => return Err(Obstacle::NotSimplified),
        };
        let blocks = loops.blocks(lp);
        let edges = blocks.iter().flat_map(|&block| func.outgoing(block)).copied();
        let exits: Vec<Edge> = edges.filter(|&edge| !loops.contains(lp, func.target(edge))).collect();
        // Each exit block is checked once, through its first edge.
        let is_dedicated = |&exit: &Edge| {
            let incoming = func.incoming(func.target(exit));
            is_inside(incoming[0]) && (incoming[0] != exit || incoming.iter().all(|&edge| is_inside(edge)))
        };
        if !is_jump(func, entry) || !exits.iter().all(is_dedicated) {
            return Err(Obstacle::NotSimplified);
        }
        let (mut size, mut cost, mut effects) = (0, 0, Effects::empty());
        for &block in blocks {
            if func.is_address_taken(block) {
                effects |= Effects::NO_DUPLICATE;
            }
            for inst in func.insts(block) {
                (size, cost) = (size + 1, cost + cost::of_inst(func, inst));
                effects |= func.effects(inst);
                // A token cannot leave through an exit argument, so a copy could not hand its own on.
                let escapes = |token| func.uses(token).any(|site| !loops.contains(lp, func.use_block(site)));
                if func.results(inst).any(|result| func.ty(result) == Type::Token && escapes(result)) {
                    effects |= Effects::NO_DUPLICATE;
                }
            }
        }
        Ok(Self {
            blocks: blocks.to_vec(),
            entry,
            back_edge,
            exits,
            size,
            cost,
            effects,
            members: Members::Of(Rc::clone(loops), lp),
        })
    }

    /// A loop that may be copied and put under new conditions, by a pass that hints call `pass`.
    pub fn duplicable(view: &LoopView<'_>, lp: Loop, pass: Disabled) -> Result<Self, Obstacle> {
        if view.func.loop_hints(view.loops.header(lp)).disabled.intersects(pass | Disabled::GROWTH) {
            return Err(Obstacle::Disabled);
        }
        let body = Self::new(view, lp)?;
        body.check_duplicable()?;
        Ok(body)
    }

    /// Whether it is legal to copy the loop and put the copies under new conditions.
    pub fn check_duplicable(&self) -> Result<(), Obstacle> {
        if self.effects.intersects(Effects::NO_DUPLICATE | Effects::RETURNS_TWICE) {
            Err(Obstacle::NotDuplicable)
        } else if self.effects.contains(Effects::CONVERGENT) {
            Err(Obstacle::Convergent)
        } else {
            Ok(())
        }
    }

    /// The first part of every profit test of a pass that makes code larger.
    pub fn check_worth_growing(&self, view: &LoopView<'_>) -> Result<(), Obstacle> {
        let traits = view.globals.traits(view.func);
        if view.force {
            Ok(())
        } else if traits.contains(Traits::OPTIMIZE_SIZE) {
            Err(Obstacle::OptimizedForSize)
        } else if traits.contains(Traits::COLD) || view.func.is_cold(self.header()) {
            Err(Obstacle::Cold)
        } else {
            Ok(())
        }
    }

    pub fn header(&self) -> Block {
        self.blocks[0]
    }

    pub fn preheader(&self, func: &Function) -> Block {
        func.source(self.entry)
    }

    pub fn latch(&self, func: &Function) -> Block {
        func.source(self.back_edge)
    }

    #[inline]
    pub fn contains(&self, block: Block) -> bool {
        match &self.members {
            Members::Of(loops, lp) => loops.contains(*lp, block),
            Members::Listed(blocks) => blocks.contains(&block),
        }
    }

    /// Whether `value` is defined outside the loop.
    #[inline]
    pub fn is_invariant(&self, func: &Function, value: Value) -> bool {
        func.def_block(value).is_none_or(|block| !self.contains(block))
    }

    /// The instructions, each after those that dominate it.
    pub fn insts<'f>(&'f self, func: &'f Function) -> impl Iterator<Item = Inst> {
        self.blocks.iter().flat_map(|&block| func.insts(block))
    }

    /// Says what the loop and those inside it are now for.
    pub fn add_role(&self, func: &mut Function, role: LoopRole) {
        self.blocks.iter().for_each(|&block| func.loop_hints_mut(block).role |= role);
    }

    /// The same parts of a plain copy, which `entry` enters.
    pub fn copied(&self, copies: &Copies, entry: Edge) -> Self {
        let blocks: Vec<Block> = self.blocks.iter().map(|&block| copies.block(block)).collect();
        let exits = self.exits.iter().filter_map(|&exit| copies.edge(exit)).collect();
        let back_edge = copies.edge(self.back_edge).unwrap_or(self.back_edge);
        Self {
            members: Members::Listed(blocks.iter().copied().collect()),
            blocks,
            entry,
            back_edge,
            exits,
            ..*self
        }
    }
}
