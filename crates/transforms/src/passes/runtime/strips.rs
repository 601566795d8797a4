//! Strip-mining, so that a poll which the test has read is read again after a bounded amount of work.
//!
//! ```text
//!   for i in start..n {             restart(start):
//!       check flag == 0      =>         if flag != 0 or another assumption fails: the original, from start on
//!       work                            for i in start..min(n, start + strip) { work }
//!   }                                   if more is left: restart(start + strip)
//! ```
//! The whole test is made anew for each strip, from the state that the nest has then. A strip has as many iterations
//! of the outermost loop as keep those of all loops within the interval.

use super::Debt;
use super::fuel::store_like;
use crate::driver::LoopView;
use crate::passes::checks::test::TestBuilder;
use crate::tools::body::LoopBody;
use crate::tools::recipe::Term;
use loopwright_affine::{Poly, Proof};
use loopwright_ir::{
    BinOp, Block, Disabled, Edge, Effects, Flags, Function, Inst, IntPred, LoopRole, Op, Value,
};
use loopwright_loops::Loop;

/// The block ahead of the test, which takes the state of the nest.
#[derive(Clone)]
pub struct Restart {
    pub block: Block,
    /// For each parameter, the copy that the nest starts from. Until the block has its back edge, these keep the
    /// analyses from seeing the state of the first strip.
    hidden: Vec<Value>,
    /// The load of the fuel in the block, and a store to that place.
    pub tank: Option<(Value, Inst)>,
    /// Whether the nest still has the original's state. A single loop that has been rolled up has not, and so must fit
    /// into one strip.
    pub has_state: bool,
}

impl Restart {
    /// Puts the block between `body` and its preheader.
    pub fn new(func: &mut Function, body: &LoopBody) -> Self {
        let preheader = body.preheader(func);
        let block = func.split_block(func.terminator(preheader).expect("a preheader ends in a jump"));
        let mut restart = Self { block, hidden: Vec::new(), tank: None, has_state: true };
        for initial in func.edge_args(body.entry).to_vec() {
            restart.add_state(func, initial);
        }
        func.set_edge_args(body.entry, &restart.hidden);
        restart
    }

    /// Returns what a strip starts from. That is `initial` at first, and then the header's parameter that was given it.
    pub fn add_state(&mut self, func: &mut Function, initial: Value) -> Value {
        let (ty, way_in) = (func.ty(initial), func.incoming(self.block)[0]);
        let param = func.add_param(self.block, ty);
        func.push_edge_arg(way_in, initial);
        *self.hidden.push_mut(func.at_end(self.block).value(Op::Hide, Flags::empty(), &[param], ty))
    }

    /// What `hidden` is in the first strip, if it is a part of the state.
    pub fn initial(&self, func: &Function, hidden: Value) -> Option<Value> {
        let index = self.hidden.iter().position(|&own| own == hidden)?;
        Some(func.edge_args(func.incoming(self.block)[0])[index])
    }
}

/// How a nest is cut into strips.
pub struct Strips {
    restart: Restart,
    /// The counted exit, where a strip ends too.
    pub exit: Edge,
    /// The back edges that this strip takes, and whether the loop would take more.
    pub back_edges: Term,
    pub has_more: Term,
}

impl Strips {
    pub fn plan(
        view: &LoopView<'_>,
        test: &mut TestBuilder<'_>,
        body: &LoopBody,
        debt: &Debt,
        interval: u32,
    ) -> Option<Self> {
        let (&LoopView { func, loops, .. }, root, restart) = (view, test.root, debt.restart.clone()?);
        let block = func.block_of(test.prover.limiting_exit(root)?);
        let exit = *func.outgoing(block).iter().find(|&&edge| !body.contains(func.target(edge)))?;
        let is_state = |value: &Value| {
            restart.hidden.contains(value) || restart.tank.is_some_and(|tank| tank.0 == *value)
        };
        let can_resume = block == body.latch(func) || can_repeat(func, body, block, debt);
        let has_state = restart.has_state;
        if !can_resume || has_state && !func.edge_args(body.entry).iter().all(is_state) {
            return None;
        }
        let gap = test.prover.exit_gap(root)?;
        let total = back_edges(view, test, root, &gap)?;

        let mut work = Poly::from(1);
        for inner in loops.nest(root).filter(|&inner| inner != root) {
            work = &work + &iterations_around(view, test, loops.header(inner), false)?;
        }
        let least_strip = if has_state { &work } else { &total };
        if test.prover.require(&(&-least_strip + i128::from(interval)), body.header()) == Proof::Unknown {
            return None;
        }
        let (total, work) = (test.word(&total)?, test.word(&work)?);
        let recipe = &mut test.hoister().recipe;
        // Where the test has passed, the work is from 1 to the interval. So every strip gets further.
        let (interval, work) =
            (recipe.int_like(work, interval.into()), recipe.binary_int(BinOp::UMax, work, 1));
        let most = recipe.binary(BinOp::UDiv, interval, work);
        let (back_edges, has_more) =
            (recipe.binary(BinOp::SMin, total, most), recipe.icmp(IntPred::Slt, most, total));
        let has_more = if has_state { has_more } else { recipe.int(false) };
        Some(Self { restart, exit, back_edges, has_more })
    }

    /// Leads from the end of a strip back to the test, if `has_more` says so.
    pub fn close(self, func: &mut Function, body: &LoopBody, has_more: Value) {
        let Restart { block, hidden, tank, .. } = self.restart;
        // After a test at the latch the next iteration begins. Otherwise this one begins again.
        let is_at_latch = func.source(self.exit) == body.latch(func);
        let state =
            if is_at_latch { func.edge_args(body.back_edge) } else { func.params(body.header()) }.to_vec();
        let entering = func.edge_args(body.entry).to_vec();
        let now = |initial: Value| entering.iter().position(|&arg| arg == initial).map(|at| state[at]);

        let again = func.add_block();
        let params = func.params(block).to_vec();
        let args: Vec<Value> =
            hidden.iter().zip(&params).map(|(&hide, &param)| now(hide).unwrap_or(param)).collect();
        func.at_end(again).jump(block, &args);
        if let Some((initial, model)) = tank {
            store_like(func, model, again, now(initial).unwrap_or(initial));
        }
        let (target, end) = (func.target(self.exit), func.split_edge(self.exit));
        let results = func.params(end).to_vec();
        func.at_end(end).branch(has_more, (again, &[]), (target, &results));
        for (hide, param) in hidden.into_iter().zip(params) {
            func.replace_inst(func.def_inst(hide).expect("`new` has made it"), param);
        }
        let hints = func.loop_hints(body.header());
        let own = func.loop_hints_mut(block);
        (own.disabled, own.source, own.role) =
            (Disabled::all(), hints.source, LoopRole::FAST | LoopRole::TILE);
    }
}

/// Whether an iteration may run up to the end of `block`, and then start again.
fn can_repeat(func: &Function, body: &LoopBody, mut block: Block, debt: &Debt) -> bool {
    loop {
        let is_noticed = |inst: Inst| {
            let effects = func.effects(inst);
            (effects.writes()
                || effects.contains(Effects::OBSERVABLE) && !func.flags(inst).contains(Flags::POLL))
                && !debt.fuel_stores.contains(&inst)
        };
        if func.insts(block).any(is_noticed) {
            return false;
        }
        match *func.incoming(block) {
            _ if block == body.header() => return true,
            [edge] => block = func.source(edge),
            _ => return false,
        }
    }
}

/// How many back edges `lp` takes while `gap` is not negative. It may be less than 0 where it should be 0.
pub fn back_edges(view: &LoopView<'_>, test: &mut TestBuilder<'_>, lp: Loop, gap: &Poly) -> Option<Poly> {
    let (slope, room) = gap.along(lp)?;
    let step = -&slope;
    let header = view.loops.header(lp);
    (test.prover.require(&(&step + -1), header) != Proof::Unknown).then_some(())?;
    test.prover.parts().1.quotient(&(&room + &step), &step)
}

/// A bound on how often `block` runs in the whole nest, or else in one iteration of the outermost loop.
pub fn iterations_around(
    view: &LoopView<'_>,
    test: &mut TestBuilder<'_>,
    block: Block,
    with_root: bool,
) -> Option<Poly> {
    let (mut product, header) = (Poly::from(1), view.loops.header(test.root));
    for lp in test.prover.loops_around(block).into_iter().skip(usize::from(!with_root)) {
        let iterations = &test.prover.most_back_edges(lp)? + 1;
        // The bound of a loop that is not entered may be anything.
        (test.prover.require(&iterations, header) != Proof::Unknown).then_some(())?;
        product = product.times(&iterations)?;
    }
    Some(product)
}
