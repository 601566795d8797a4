//! The cloner: copies instructions and regions, within a function or from another, and can fold on the way.

use super::body::LoopBody;
use super::fold::{fold, taken_edge};
use super::form::is_jump;
use super::prune::drop_trivial_params;
use loopwright_ir::{Block, Chain, Constant, Edge, Flags, Function, Inst, Notes, Op, Payload, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;

/// What was copied to what. Anything that was not copied stands for itself.
#[derive(Default)]
pub struct Copies {
    values: FxHashMap<Value, Value>,
    blocks: FxHashMap<Block, Block>,
    insts: FxHashMap<Inst, Inst>,
    edges: FxHashMap<Edge, Edge>,
    /// The new blocks that remain, each after those that dominate it.
    pub new_blocks: Vec<Block>,
}

impl Copies {
    pub fn value(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }

    /// The block that holds the copy of `block`'s code.
    pub fn block(&self, block: Block) -> Block {
        self.blocks.get(&block).copied().unwrap_or(block)
    }

    /// The copy of `inst`, unless it was folded, was never reached or is a debug record.
    pub fn inst(&self, inst: Inst) -> Option<Inst> {
        self.insts.get(&inst).copied()
    }

    /// The copy of `edge`, unless it was folded or never reached. Merging blocks may have removed it.
    pub fn edge(&self, edge: Edge) -> Option<Edge> {
        self.edges.get(&edge).copied()
    }
}

/// Copies `blocks`, which are in an order that has each after those that dominate it. Edges between them
/// join the copies, and edges out of them lead where the originals do. Nothing enters the copy yet.
pub fn clone_blocks(func: &mut Function, blocks: &[Block]) -> Copies {
    let mut cloner = Cloner::plain();
    cloner.renew_scopes_declared_in(func, blocks);
    for &block in blocks {
        cloner.add_block(func, block);
    }
    for &block in blocks {
        let copy = cloner.copies.block(block);
        cloner.fill(func, block, copy, |cloner, _, target| cloner.copies.block(target));
        cloner.copies.new_blocks.push(copy);
    }
    cloner.copies
}

/// One folded copy of a loop's body.
pub struct Iteration {
    /// It has no parameters, and nothing enters it yet.
    pub entry: Block,
    /// Leads to the original header with the next iteration's values; none if the copy always leaves.
    pub back_edge: Option<Edge>,
    pub copies: Copies,
}

/// Copies one iteration of `body` in which the header's parameters are `args`, folding what it can.
pub fn clone_iteration(func: &mut Function, body: &LoopBody, args: &[Value]) -> Iteration {
    let mut cloner = Cloner::folding();
    cloner.renew_scopes_declared_in(func, &body.blocks);
    let entry = func.add_block_like(body.header());
    cloner.region(func, &body.blocks, args, entry);
    Iteration { entry, back_edge: cloner.copies.edge(body.back_edge), copies: cloner.copies }
}

/// Whether these blocks begin a new instance of an alias scope.
pub fn declares_scope(func: &Function, blocks: &[Block]) -> bool {
    blocks
        .iter()
        .flat_map(|&block| func.insts(block))
        .any(|inst| matches!(func.op(inst), Op::DeclareScope(_)))
}

/// Declares at the end of `preheader` the alias scopes that these blocks declare, for a transform that takes the
/// blocks away. A scope without a declaration would hold across the iterations of the loops around them.
pub fn keep_scope_declarations(func: &mut Function, blocks: &[Block], preheader: Block) {
    let operations = blocks.iter().flat_map(|&block| func.insts(block)).map(|inst| func.op(inst));
    for op in operations.filter(|op| matches!(op, Op::DeclareScope(_))).collect::<Vec<_>>() {
        func.at_end(preheader).inst(op, Flags::empty(), &[], &[]);
    }
}

/// Drops the alias scopes of these blocks, for a transform that mixes the instances of a scope.
pub fn forget_scopes(func: &mut Function, blocks: &[Block]) {
    for inst in blocks.iter().flat_map(|&block| func.insts(block)).collect::<Vec<_>>() {
        *func.notes_mut(inst) = func.notes(inst).in_new_scope();
    }
}

/// Copies code, and remembers what stands for what.
#[derive(Default)]
pub struct Cloner<'a> {
    pub copies: Copies,
    folds: bool,
    drops_scopes: bool,
    import: Option<Import<'a>>,
}

/// A callee whose code is copied into a caller.
struct Import<'a> {
    callee: &'a Function,
    /// The notes of the call.
    site: Notes,
    /// The call's location, followed by those through which it was itself inlined.
    site_chain: Option<Chain>,
    inlined_at: FxHashMap<Chain, Chain>,
}

impl<'a> Cloner<'a> {
    pub fn plain() -> Self {
        Self::default()
    }

    /// A cloner that folds instructions, and branches with the blocks that they cut off.
    pub fn folding() -> Self {
        Self { folds: true, ..Self::default() }
    }

    /// A folding cloner that brings the code of `callee` into `caller`, in the place of a call with these notes.
    pub fn inlining(callee: &'a Function, caller: &mut Function, site: Notes) -> Self {
        let site_chain = site.location.map(|location| caller.add_chain(location, site.inlined_at));
        let import = Import { callee, site, site_chain, inlined_at: FxHashMap::default() };
        let mut cloner = Self { drops_scopes: true, import: Some(import), ..Self::folding() };
        cloner.copies.values.reserve(callee.size() + 4);
        cloner.copies.insts.reserve(callee.size());
        cloner
    }

    /// If these blocks declare an alias scope, their copy is another instance of it and loses its scopes.
    pub fn renew_scopes_declared_in(&mut self, func: &Function, blocks: &[Block]) {
        self.drops_scopes |= declares_scope(func, blocks);
    }

    /// Makes the copies use `new` where the originals use `old`.
    pub fn bind(&mut self, old: Value, new: Value) {
        self.copies.values.insert(old, new);
    }

    fn source<'f>(&self, func: &'f Function) -> &'f Function
    where
        'a: 'f,
    {
        self.import.as_ref().map_or(func, |import| import.callee)
    }

    /// What stands for `value` in the copy.
    pub fn value(&self, func: &mut Function, value: Value) -> Value {
        let value = self.source(func).resolve(value);
        match (self.copies.values.get(&value), &self.import) {
            (Some(&copy), _) => func.resolve(copy),
            (None, None) => value,
            // Only a debug record can name a value of the callee that has no copy.
            (None, Some(Import { callee, .. })) => {
                func.constant(callee.ty(value), callee.as_constant(value).unwrap_or(Constant::Poison))
            }
        }
    }

    fn values(&self, func: &mut Function, of: impl Fn(&Function) -> &[Value]) -> SmallVec<[Value; 8]> {
        let mut values = SmallVec::from_slice(of(self.source(func)));
        values.iter_mut().for_each(|value| *value = self.value(func, *value));
        values
    }

    /// Copies `inst` to the end of `block`, before its terminator; a terminator comes without edges.
    /// Returns the copy, unless it folded.
    pub fn inst(&mut self, func: &mut Function, inst: Inst, block: Block) -> Option<Inst> {
        let args = self.values(func, |source| source.args(inst));
        let source = self.source(func);
        let (mut op, flags, mut notes, results) =
            (source.op(inst), source.flags(inst), source.notes(inst), source.results(inst));
        let types: SmallVec<[Type; 2]> = results.clone().map(|result| source.ty(result)).collect();
        if self.folds
            && let [ty] = types[..]
            && let Some(folded) = fold(func, op, flags, &args, ty)
        {
            self.copies.values.extend(results.zip([folded.value(func, ty)]));
            return None;
        }
        if self.drops_scopes {
            notes = notes.in_new_scope();
        }
        if let Some(import) = &mut self.import {
            (op, notes) = import.adapt(func, op, notes)?;
        }
        let copy = func.at_end(block).annotated(notes).inst(op, flags, &args, &types);
        for (old, new) in results.zip(func.results(copy)) {
            self.bind_named(func, old, new);
        }
        if !op.is_record() {
            self.copies.insts.insert(inst, copy);
        }
        Some(copy)
    }

    fn bind_named(&mut self, func: &mut Function, old: Value, new: Value) {
        match &self.import {
            None => func.copy_value_name(old, new),
            Some(import) => {
                import.callee.value_name(old).into_iter().for_each(|name| func.set_value_name(new, name))
            }
        }
        self.bind(old, new);
    }

    fn add_block(&mut self, func: &mut Function, block: Block) -> Block {
        let copy = match &self.import {
            None => func.add_block_like(block),
            Some(Import { callee, .. }) => {
                let copy = func.add_block();
                func.set_block_name(copy, callee.block_name(block).unwrap_or_default());
                func.set_cold(copy, callee.is_cold(block));
                copy
            }
        };
        *func.loop_hints_mut(copy) = self.source(func).loop_hints(block);
        for index in 0..self.source(func).params(block).len() {
            let old = self.source(func).params(block)[index];
            let new = func.add_param(copy, self.source(func).ty(old));
            self.bind_named(func, old, new);
        }
        self.copies.blocks.insert(block, copy);
        copy
    }

    /// Copies the code and the edges of `block` to the end of `copy`, which has no terminator.
    fn fill(
        &mut self,
        func: &mut Function,
        block: Block,
        copy: Block,
        mut target_of: impl FnMut(&mut Self, &mut Function, Block) -> Block,
    ) {
        let insts: SmallVec<[Inst; 32]> = self.source(func).insts_and_records(block).collect();
        for inst in insts {
            self.inst(func, inst, copy);
        }
        let mut edges = SmallVec::<[Edge; 4]>::from_slice(self.source(func).outgoing(block));
        let taken = func.terminator(copy).filter(|_| self.folds).and_then(|inst| taken_edge(func, inst));
        if let Some(taken) = taken {
            edges = [edges[taken]][..].into();
        }
        for edge in edges {
            let args = self.values(func, |source| source.edge_args(edge));
            let target = self.source(func).target(edge);
            let target = target_of(self, func, target);
            let new = func.add_edge(copy, target, &args);
            func.set_weight(new, self.source(func).weight(edge));
            self.copies.edges.insert(edge, new);
            if taken.is_some() {
                func.keep_only_edge(new);
            }
        }
    }

    /// Copies what stays reachable of `blocks`, which are in reverse postorder or the like, when the first has
    /// the parameters `args`. Its code goes to the end of `into`, which has no terminator, and straight-line
    /// blocks are merged. Edges back to the first block, and out of the region, lead where the originals do.
    pub fn region(&mut self, func: &mut Function, blocks: &[Block], args: &[Value], into: Block) {
        let position: FxHashMap<Block, usize> = blocks.iter().copied().zip(0..).skip(1).collect();
        for (index, &arg) in args.iter().enumerate() {
            self.bind(self.source(func).params(blocks[0])[index], arg);
        }
        self.copies.blocks.insert(blocks[0], into);
        let mut waiting = BTreeSet::from([0]);
        // A skipped block that has a later predecessor may be entered yet, and then adds edges to any block.
        let (mut next, mut may_return) = (0, false);
        while let Some(at) = waiting.pop_first() {
            let source = self.source(func);
            let has_later_predecessor = |at: usize| {
                source
                    .incoming(blocks[at])
                    .iter()
                    .any(|&edge| position.get(&source.source(edge)).is_some_and(|&from| from >= at))
            };
            may_return |= (next..at).any(has_later_predecessor);
            next = next.max(at + 1);
            let mut copy = self.copies.block(blocks[at]);
            let has_all_edges = at > 0 && !may_return && !has_later_predecessor(at);
            if has_all_edges {
                drop_trivial_params(func, copy);
            }
            match *func.incoming(copy) {
                [edge] if has_all_edges && is_jump(func, edge) => {
                    copy = func.source(edge);
                    func.merge_blocks(edge);
                    self.copies.blocks.insert(blocks[at], copy);
                }
                _ => self.copies.new_blocks.push(copy),
            }
            self.fill(func, blocks[at], copy, |cloner, func, target| match position.get(&target) {
                Some(&at) if !cloner.copies.blocks.contains_key(&target) => {
                    waiting.insert(at);
                    cloner.add_block(func, target)
                }
                Some(_) => cloner.copies.block(target),
                None => target,
            });
        }
    }
}

impl Import<'_> {
    /// A chain of the callee's inlined calls, continued to `site`. Each link stands for one call, so each is copied
    /// once.
    fn extend_chain(&mut self, func: &mut Function, mut next: Option<Chain>, site: Chain) -> Chain {
        let mut links = SmallVec::<[Chain; 8]>::new();
        while let Some(link) = next.filter(|link| !self.inlined_at.contains_key(link)) {
            links.push(link);
            next = self.callee.split_chain(link).1;
        }
        let mut outer = next.map_or(site, |known| self.inlined_at[&known]);
        for link in links.into_iter().rev() {
            outer = func.add_chain(self.callee.split_chain(link).0, Some(outer));
            self.inlined_at.insert(link, outer);
        }
        outer
    }

    /// Restates the parts of an instruction that belong to one function. Without a location for the call
    /// the callee's locations would be in the wrong scope, so they and its debug records go.
    fn adapt(&mut self, func: &mut Function, op: Op, mut notes: Notes) -> Option<(Op, Notes)> {
        match (self.site_chain, notes.location) {
            (Some(site), Some(_)) => {
                notes.inlined_at = Some(self.extend_chain(func, notes.inlined_at, site));
            }
            _ if op.is_record() => return None,
            _ => (notes.location, notes.inlined_at) = (self.site.location, self.site.inlined_at),
        }
        match op {
            Op::Invoke(effects, handlers) => Some((
                Op::Invoke(effects, concatenate(func, self.callee.chain_items(handlers).collect(), None)),
                notes,
            )),
            _ => Some((op, notes)),
        }
    }
}

/// The chain of `items`, of which there is at least one, and then `rest`.
pub fn concatenate(func: &mut Function, items: SmallVec<[Payload; 8]>, rest: Option<Chain>) -> Chain {
    items
        .into_iter()
        .rev()
        .fold(rest, |rest, item| Some(func.add_chain(item, rest)))
        .expect("a chain is never empty")
}
