//! Which instructions are certain to run once the loop is entered.
//!
//! The first iteration is followed in reverse postorder. A block is certain if all paths that are still open
//! lead to it, and none so far can have left the loop, gone round it, stopped, or cycled forever.

use super::Survey;
use crate::tools::known::Bits;
use loopwright_ir::{Block, Edge, Effects, Inst, Int, Op, Traits, Value, ValueDef};
use rustc_hash::FxHashMap;

pub(super) struct FirstIteration<'a> {
    survey: &'a Survey<'a>,
    /// How many edges that may be taken lead to each block that was not reached yet.
    open: FxHashMap<Block, usize>,
    open_count: usize,
    /// Whether a path may have got away.
    is_lost: bool,
    /// Whether the first iteration can reach the current block, and whether all open paths do.
    is_reached: bool,
    is_joined: bool,
    /// The effects of what may have run so far.
    passed: Effects,
}

impl<'a> FirstIteration<'a> {
    pub fn new(survey: &'a Survey<'a>) -> Self {
        let open = [(survey.body.header(), 1)].into_iter().collect();
        Self {
            survey,
            open,
            open_count: 1,
            is_lost: false,
            is_reached: true,
            is_joined: true,
            passed: Effects::empty(),
        }
    }

    /// Whether the current instruction is certain to run.
    pub fn is_certain(&self) -> bool {
        self.is_joined && !self.is_lost
    }

    /// Whether nothing that a trap would show can have happened yet.
    pub fn is_clean(&self) -> bool {
        !self.passed.has_side_effects()
    }

    pub fn enter(&mut self, block: Block) {
        if !self.is_lost {
            let arriving = self.open.remove(&block).unwrap_or(0);
            self.open_count -= arriving;
            (self.is_reached, self.is_joined) = (arriving > 0, arriving > 0 && self.open_count == 0);
        }
    }

    /// Steps over an instruction that stays in the loop.
    pub fn pass(&mut self, inst: Inst) {
        if self.is_lost || !self.is_reached {
            return;
        }
        let func = self.survey.view.func;
        self.passed |= func.effects(inst);
        self.is_lost = self.passed.may_leave();
        if func.op(inst).is_terminator() {
            let taken = self.taken_edge(inst);
            for (index, &edge) in func.outgoing(func.block_of(inst)).iter().enumerate() {
                if taken.is_none_or(|taken| taken == index) {
                    self.follow(edge);
                }
            }
        }
    }

    fn follow(&mut self, edge: Edge) {
        let Survey { view, body, .. } = self.survey;
        let (source, target) = (view.func.source(edge), view.func.target(edge));
        if !body.contains(target) || target == body.header() {
            self.is_lost = true;
        } else if view.dom.rpo_index(target) > view.dom.rpo_index(source) {
            *self.open.entry(target).or_default() += 1;
            self.open_count += 1;
        } else {
            // An inner loop ends if it must make progress and has no way to show any.
            let must_progress = view.func.loop_hints(target).must_progress
                || view.globals.traits(view.func).contains(Traits::MUST_PROGRESS);
            self.is_lost |= !must_progress
                || !view.dom.dominates(target, source)
                || body.effects.contains(Effects::OBSERVABLE);
        }
    }

    /// The edge that a branch takes in the first iteration, if the header's first arguments decide it.
    fn taken_edge(&self, terminator: Inst) -> Option<usize> {
        let func = self.survey.view.func;
        let &condition = func.args(terminator).first().filter(|_| func.op(terminator) == Op::Branch)?;
        let holds = match func.def_op(condition) {
            Some((Op::ICmp(pred), &[a, b])) => {
                let (a, b) = (self.first_value(a), self.first_value(b));
                match func.as_int(a).zip(func.as_int(b)) {
                    Some((a, b)) => pred.holds(a, b),
                    None if func.ty(a).is_int() => Bits::of(func, a).compare(pred, Bits::of(func, b))?,
                    None => return None,
                }
            }
            _ => func.as_int(self.first_value(condition)).map(Int::is_one)?,
        };
        Some(usize::from(!holds))
    }

    fn first_value(&self, value: Value) -> Value {
        let Survey { view, body, .. } = self.survey;
        match view.func.def(value) {
            ValueDef::Param(block, index) if block == body.header() => view.func.edge_args(body.entry)[index],
            _ => value,
        }
    }
}
