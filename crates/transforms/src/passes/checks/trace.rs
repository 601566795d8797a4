//! The path that the first iteration of a nest takes, for as long as it can be told beforehand.

use crate::driver::LoopView;
use loopwright_ir::{Block, Condition, Edge, Effects, Inst, Op};
use loopwright_loops::Loop;
use rustc_hash::FxHashMap;

/// The most instructions that are followed.
const MAX_LENGTH: usize = 600;
const MAX_SIBLINGS: usize = 4;

/// How much of a trace lies before an instruction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub conditions: usize,
    pub writers: usize,
    /// Whether the program could tell that it has come this far.
    pub after_effects: bool,
}

/// An instruction on the trace surely runs if the conditions before it hold in the first iteration.
#[derive(Default)]
pub struct Trace {
    pub conditions: Vec<Condition>,
    /// The instructions that may write memory on the way.
    pub writers: Vec<Inst>,
    pub positions: FxHashMap<Inst, Position>,
    after_effects: bool,
    length: usize,
}

impl Trace {
    pub fn new(view: &LoopView<'_>, root: Loop) -> Self {
        let mut trace = Self::default();
        if !view.loops.has_irreducible_cycle(root) {
            let mut next = Some(view.loops.header(root));
            while let Some(block) = next {
                next = trace.follow(view, block);
            }
        }
        trace
    }

    /// Records `block`, and returns the next one.
    fn follow(&mut self, view: &LoopView<'_>, block: Block) -> Option<Block> {
        let LoopView { func, loops, .. } = *view;
        let condition = |inst: Inst, wanted: bool| Condition { value: func.args(inst)[0], truth: wanted };
        for inst in func.insts(block) {
            let (conditions, writers) = (self.conditions.len(), self.writers.len());
            self.positions.insert(inst, Position { conditions, writers, after_effects: self.after_effects });
            match func.op(inst) {
                Op::Guard(_) => self.conditions.push(condition(inst, true)),
                Op::TrapIf(_) => self.conditions.push(condition(inst, false)),
                _ => self.pass(view, inst)?,
            }
        }
        let (lp, last) = (loops.innermost(block)?, func.terminator(block)?);
        let stays = |edge: Edge| loops.contains(lp, func.target(edge));
        let taken = match (func.op(last), func.outgoing(block)) {
            (Op::Jump, &[edge]) => edge,
            (Op::Branch, &[yes, no]) => {
                let wanted = if stays(yes) != stays(no) {
                    stays(yes)
                } else if enters_loop(view, lp, yes) != enters_loop(view, lp, no) {
                    enters_loop(view, lp, yes)
                } else {
                    return self.skip_to_join(view, lp, block);
                };
                self.conditions.push(condition(last, wanted));
                if wanted { yes } else { no }
            }
            _ => return None,
        };
        Some(func.target(taken)).filter(|&next| next != loops.header(lp) && stays(taken))
    }

    /// Passes the arms that begin after `fork`, if they all meet again without leaving or looping.
    fn skip_to_join(&mut self, view: &LoopView<'_>, lp: Loop, fork: Block) -> Option<Block> {
        let LoopView { func, loops, dom, .. } = *view;
        let latch = loops.latch(func, lp).filter(|&latch| dom.dominates(fork, latch))?;
        for &block in loops.blocks(lp).iter().take(MAX_LENGTH).skip_while(|&&block| block != fork).skip(1) {
            if dom.dominates(block, latch) {
                return Some(block);
            }
            let stays = |&edge: &Edge| loops.innermost(func.target(edge)) == Some(lp);
            if loops.innermost(block) != Some(lp) || !func.outgoing(block).iter().all(stays) {
                return None;
            }
            func.insts(block).try_for_each(|inst| self.pass(view, inst))?;
        }
        None
    }

    /// Notes what `inst` does, unless the trace has to end there.
    fn pass(&mut self, view: &LoopView<'_>, inst: Inst) -> Option<()> {
        let effects = view.func.effects(inst);
        self.writers.extend(effects.writes().then_some(inst));
        self.after_effects |= effects.has_side_effects();
        self.length += 1;
        (!effects.intersects(Effects::MAY_LEAVE | Effects::RETURNS_TWICE) && self.length < MAX_LENGTH)
            .then_some(())
    }
}

/// Whether `edge` is the only way into one of the first inner loops.
fn enters_loop(view: &LoopView<'_>, lp: Loop, edge: Edge) -> bool {
    let LoopView { func, loops, dom, .. } = *view;
    let target = func.target(edge);
    func.incoming(target).len() == 1
        && loops.children(lp).take(MAX_SIBLINGS).any(|inner| dom.dominates(target, loops.header(inner)))
}
