//! The control flow of one iteration, and the number of iterations that vectors may run.

use super::accesses::Accesses;
use super::{MAX_SIZE, Reason};
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::expand::Expander;
use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{BinOp, Block, Edge, Effects, Flags, Function, Inst, Op, Value};
use loopwright_loops::Loop;
use loopwright_scev::{CountError, Expr, Sign};

/// A set of the loop's blocks, by their positions in [`Flow::blocks`].
pub type BlockSet = u32;

pub struct Flow<'a> {
    pub lp: Loop,
    pub body: &'a LoopBody,
    /// Each block after all that can run before it in an iteration.
    pub blocks: Vec<Block>,
    successors: Vec<BlockSet>,
    /// The exits without a count. The vector loop tests them, and stops before a vector in which one is taken.
    pub searches: Vec<Edge>,
    pub has_traps: bool,
    /// The back edges until the first counted exit is taken, as wide as an address.
    backedges: Option<Term>,
    /// What the count assumes.
    pub premise: Term,
}

/// The iterations that vectors may run.
pub struct Trips {
    /// It is never poison.
    pub count: Term,
    /// Whether those are all that the loop has, so that the original may not have to run at all.
    pub is_all: bool,
}

impl<'a> Flow<'a> {
    pub fn new(
        view: &LoopView<'_>,
        lp: Loop,
        body: &'a LoopBody,
        ahead: &mut Recipe,
    ) -> Result<Self, Reason> {
        let func = view.func;
        if body.size > MAX_SIZE || body.blocks.len() > BlockSet::BITS as usize {
            return Err(Reason::TooLarge);
        } else if !body.insts(func).all(|inst| is_plain(func, inst)) {
            return Err(Reason::Effects);
        }
        let blocks = in_order(func, body).ok_or(Reason::NotInnermost)?;
        let has_traps = body.effects.contains(Effects::MAY_TRAP);
        let premise = ahead.int(true);
        let mut flow = Self {
            lp,
            body,
            blocks,
            successors: Vec::new(),
            searches: Vec::new(),
            has_traps,
            backedges: None,
            premise,
        };
        let successors =
            |&block: &Block| flow.set(flow.inner_edges(func, block).map(|edge| func.target(edge)));
        flow.successors = flow.blocks.iter().map(successors).collect();
        for &exit in &body.exits {
            flow.count_exit(view, exit, ahead);
        }
        Ok(flow)
    }

    fn count_exit(&mut self, view: &LoopView<'_>, exit: Edge, ahead: &mut Recipe) {
        let (scev, offset_type, mut assumptions) = (view.scev, view.func.offset_type(), Vec::new());
        let count = match scev.exit_count_assuming(self.lp, exit, &mut assumptions) {
            Err(CountError::NeverTaken) => return,
            count => count.ok().filter(|&count| Some(scev.width(count)) <= offset_type.int_width()),
        };
        let mut expander = Expander::new(view, ahead, self.body.entry);
        // A loop that leaves at once never takes its step. If that is poison, so is the count, which is really 0.
        let is_doubtful = |count: Expr| {
            let step = |&param: &Value| Some(scev.affine(scev.expr(param)?, self.lp)?.step);
            let mut steps = view.func.params(self.body.header()).iter().filter_map(step);
            expander.may_be_poison(count) && steps.any(|step| expander.may_be_poison(step))
        };
        let count = count.filter(|&count| !is_doubtful(count));
        let Some((count, holds)) =
            count.and_then(|count| expander.expr(count).zip(expander.assumptions(&assumptions)))
        else {
            return self.searches.push(exit);
        };
        // An earlier exit may keep the loop from ever looking at this bound.
        let count = ahead.freeze(count);
        let count = ahead.resize(count, offset_type, false);
        self.backedges = Some(self.backedges.map_or(count, |other| ahead.binary(BinOp::UMin, other, count)));
        self.premise = ahead.binary(BinOp::And, self.premise, holds);
    }

    /// Whether a vector may hold iterations that the original never gets to.
    pub fn is_speculative(&self) -> bool {
        self.has_traps || !self.searches.is_empty()
    }

    /// A bound on the iterations.
    pub fn most_trips(&self, view: &LoopView<'_>) -> u128 {
        let counts = self.body.exits.iter().filter_map(|&exit| view.scev.exit_count(self.lp, exit).ok());
        counts
            .map(|count| view.scev.range(count).max(Sign::Unsigned).unsigned().saturating_add(1))
            .fold(view.scev.max_count(self.lp).map_or(u128::MAX, |most| most.saturating_add(1)), u128::min)
    }

    /// The edges from `block` that stay within the iteration.
    pub fn inner_edges<'f>(&'f self, func: &'f Function, block: Block) -> impl Iterator<Item = Edge> + 'f {
        let stays = |&edge: &Edge| edge != self.body.back_edge && self.body.contains(func.target(edge));
        func.outgoing(block).iter().copied().filter(stays)
    }

    pub fn set(&self, blocks: impl IntoIterator<Item = Block>) -> BlockSet {
        let position = |block: Block| self.blocks.iter().position(|&known| known == block);
        blocks.into_iter().filter_map(position).fold(0, |set, at| set | 1 << at)
    }

    /// The blocks that can be reached from those of `from`, without passing one of `avoided`.
    fn reached(&self, from: BlockSet, avoided: BlockSet) -> BlockSet {
        let spread = |reached: BlockSet, (at, &next): (usize, &BlockSet)| {
            if reached >> at & 1 == 1 { reached | next & !avoided } else { reached }
        };
        self.successors.iter().enumerate().fold(from & !avoided, spread)
    }

    /// Whether every iteration that goes round passes one of these blocks.
    pub fn covers(&self, blocks: BlockSet) -> bool {
        self.reached(1, blocks) >> (self.blocks.len() - 1) == 0
    }

    /// Whether one iteration can run the block `later` after, or as, the block `earlier`.
    pub fn leads(&self, earlier: BlockSet, later: BlockSet) -> bool {
        self.reached(earlier, 0) & later != 0
    }

    pub fn trips(&self, func: &Function, accesses: &Accesses, ahead: &mut Recipe) -> Result<Trips, Reason> {
        let body = self.body;
        let last_exit = body
            .exits
            .first()
            .filter(|&&exit| body.exits.len() == 1 && func.source(exit) == body.latch(func));
        // After the vectors, only the values for a next iteration are at hand.
        let is_at_hand =
            |value: &Value| body.is_invariant(func, *value) || func.edge_args(body.back_edge).contains(value);
        let is_all = last_exit.is_some_and(|&exit| func.edge_args(exit).iter().all(is_at_hand))
            && !self.is_speculative()
            && !accesses.reads_ahead
            && accesses.limits.is_empty();
        // If the sum wraps, no vector runs.
        let counted = self.backedges.map(|backedges| match last_exit {
            _ if is_all => ahead.binary_int(BinOp::Add, backedges, 1),
            None if accesses.reads_ahead => ahead.binary_int(BinOp::USubSat, backedges, 1),
            _ => backedges,
        });
        let limits = counted.into_iter().chain(accesses.limits.iter().copied());
        let count = limits.reduce(|a, b| ahead.binary(BinOp::UMin, a, b)).ok_or(Reason::UnknownCount)?;
        Ok(Trips { count, is_all })
    }
}

/// Whether `inst` only computes, accesses memory plainly, or leaves the loop in a way that the original can repeat.
fn is_plain(func: &Function, inst: Inst) -> bool {
    match func.op(inst) {
        Op::Load(_) | Op::Store(_) => !func.flags(inst).intersects(Flags::VOLATILE | Flags::TRAPS),
        Op::Jump
        | Op::Branch
        | Op::Switch
        | Op::TrapIf(_)
        | Op::Assume
        | Op::DeclareScope(_)
        | Op::Record(..) => true,
        op => !op.is_terminator() && (func.effects(inst) - Effects::MAY_BE_UNDEFINED).is_empty(),
    }
}

/// The blocks in an order in which they can run, unless they have a cycle that misses the header.
fn in_order(func: &Function, body: &LoopBody) -> Option<Vec<Block>> {
    let mut order = vec![body.header()];
    while order.len() < body.blocks.len() {
        let is_ready = |block: &&Block| {
            !order.contains(block)
                && func.incoming(**block).iter().all(|&edge| order.contains(&func.source(edge)))
        };
        order.push(*body.blocks.iter().find(is_ready)?);
    }
    Some(order)
}
