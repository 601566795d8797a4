//! A bound that is loaded again in each iteration, from memory that the loop leaves alone.
//!
//! ```text
//!   first = load list.count;  br 0 < first, head, done
//!   head:  ...;  again = load list.count;  br i + 1 < again, head, done        `again` is `first`
//! ```
//! Alias analysis is built on this crate, so only the absence of stores, or their type tags, can show that.

use super::condition::Test;
use crate::Expr;
use loopwright_ir::{Effects, Flags, Inst, Op};

/// The most instructions that are searched, in the loop and again ahead of it.
const MAX_SEARCHED: usize = 200;

impl Test<'_> {
    /// The expression of a load ahead of the loop that has read what `load` reads.
    pub(super) fn earlier_load(&self, load: Inst) -> Option<Expr> {
        let (scev, func) = (self.scev, self.scev.func);
        let is_plain = |inst: Inst| !func.flags(inst).intersects(Flags::VOLATILE | Flags::POLL);
        let spares =
            |inst: Inst| match (func.op(inst), func.notes(inst).type_tag.zip(func.notes(load).type_tag)) {
                (Op::Store(_), Some((stored, loaded))) => {
                    is_plain(inst) && scev.globals.types_differ(stored, loaded)
                }
                _ => {
                    !func.effects(inst).writes()
                        && !func
                            .effects(inst)
                            .intersects(Effects::OBSERVABLE | Effects::SAFEPOINT | Effects::RETURNS_TWICE)
                }
            };
        let mut body = scev.loops.blocks(self.lp).iter().flat_map(|&block| func.insts(block));
        if !is_plain(load) || !body.by_ref().take(MAX_SEARCHED).all(spares) || body.next().is_some() {
            return None;
        }
        let address = self
            .in_closed_form(scev.expr_of(func.args(load)[0]))
            .filter(|&address| scev.is_invariant(address, self.lp))?;
        let is_twin = |&other: &Inst| {
            func.op(other) == func.op(load)
                && func.ty(func.result(other)) == func.ty(func.result(load))
                && func.notes(other).kept == func.notes(load).kept
                && func.notes(other).facts.is_none_or(|facts| Some(facts) == func.notes(load).facts)
                && scev.expr_of(func.args(other)[0]) == address
        };
        let header = scev.loops.header(self.lp);
        let only_way_into = |&block: &_| {
            let mut sources = func
                .incoming(block)
                .iter()
                .map(|&edge| func.source(edge))
                .filter(|&source| block != header || !scev.loops.contains(self.lp, source));
            sources.next().filter(|_| sources.next().is_none())
        };
        let blocks = std::iter::successors(only_way_into(&header), only_way_into);
        let earlier = blocks
            .flat_map(|block| std::iter::successors(func.terminator(block), |&inst| func.prev_inst(inst)));
        let twin = earlier.take(MAX_SEARCHED).take_while(|&inst| spares(inst)).find(is_twin)?;
        Some(scev.expr_of(func.result(twin)))
    }
}
