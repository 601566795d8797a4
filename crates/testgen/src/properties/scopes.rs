//! Notices accesses that meet although their alias scopes say that they do not. The interpreter ignores scopes,
//! so a false one would otherwise show only if a later pass, or LLVM, acted on it.

use loopwright_cfg::DomTree;
use loopwright_interp::{Frame, Observer};
use loopwright_ir::{Block, Edge, Inst, Module, Op, ScopeSet, ScopeSetData, Symbol};
use loopwright_memory::Location;
use rustc_hash::FxHashMap;
use std::ops::Range;

struct Touch {
    scopes: ScopeSet,
    bytes: Range<u128>,
    is_store: bool,
}

pub(super) struct ScopeWatcher<'m> {
    module: &'m Module,
    orders: FxHashMap<Symbol, DomTree<Block>>,
    /// For each running call, its accesses with scopes since it last went round a cycle.
    touches: Vec<Vec<Touch>>,
    pub is_broken: bool,
}

impl<'m> ScopeWatcher<'m> {
    pub fn new(module: &'m Module) -> Self {
        let orders = module.functions.iter().map(|func| (func.symbol(), DomTree::new(func))).collect();
        Self { module, orders, touches: Vec::new(), is_broken: false }
    }
}

impl Observer for ScopeWatcher<'_> {
    fn enter(&mut self, frame: Frame<'_>, block: Block, by: Option<Edge>) {
        let (func, order) = (frame.func(), &self.orders[&frame.func().symbol()]);
        self.touches.resize_with(frame.depth() + 1, Vec::new);
        if by.is_none_or(|edge| order.rpo_index(block) <= order.rpo_index(func.source(edge))) {
            self.touches[frame.depth()].clear();
        }
    }

    fn before(&mut self, frame: Frame<'_>, inst: Inst) {
        let (func, globals) = (frame.func(), &self.module.globals);
        let Some((scopes, location)) = func.notes(inst).scopes.zip(Location::of(func, inst)) else { return };
        let Some((start, size)) = frame.value(location.pointer).bits().zip(location.size) else { return };
        let is_store = matches!(func.op(inst), Op::Store(_));
        let new = Touch { scopes, bytes: start..start + u128::from(size), is_store };
        let touches = &mut self.touches[frame.depth()];
        self.is_broken |= touches.iter().any(|old| {
            let (a, b) = (&globals[old.scopes], &globals[new.scopes]);
            let meet = old.bytes.start < new.bytes.end && new.bytes.start < old.bytes.end;
            meet && (old.is_store || new.is_store) && (is_apart(a, b) || is_apart(b, a))
        });
        touches.push(new);
    }
}

/// Whether, in some domain, `a` is apart from all the scopes that `b` is in.
fn is_apart(a: &ScopeSetData, b: &ScopeSetData) -> bool {
    b.inside.iter().any(|one| {
        b.inside.iter().filter(|scope| scope.domain == one.domain).all(|scope| a.apart.contains(scope))
    })
}
