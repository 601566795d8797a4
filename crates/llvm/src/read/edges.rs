//! Reading terminators, phis and landing pads. Edges are made last, when all blocks are known.

use super::aggregates::Fields;
use super::body::Body;
use super::notes::{Attached, Details};
use crate::error::{ReadError, Result};
use crate::lexer::{Kind, Name};
use crate::types::Ty;
use loopwright_cfg::DomTree;
use loopwright_ir::{Block, Chain, Edge, Effects, Flags, Int, Notes, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The weight that LLVM gives the expected edge, where the others get 1.
const LIKELY: u32 = 2000;

#[derive(Clone, Copy)]
struct Label<'a> {
    name: Name<'a>,
    offset: usize,
}

struct Jump<'a> {
    source: Block,
    target: Label<'a>,
    weight: Option<u32>,
}

struct PhiEntry<'a> {
    block: Block,
    index: usize,
    source: Label<'a>,
    value: Value,
}

/// It is added only when its landing pad is known, which gives its chain and the exception's type.
struct Invoke {
    effects: Effects,
    flags: Flags,
    args: Vec<Value>,
    notes: Notes,
    /// What stands for the result meanwhile.
    placeholder: Option<Value>,
    result: Ty,
}

#[derive(Default)]
pub(super) struct Pending<'a> {
    /// The last block whose terminator was read.
    pub terminated: Option<Block>,
    jumps: Vec<Jump<'a>>,
    phi_entries: Vec<PhiEntry<'a>>,
    invokes: FxHashMap<Block, Invoke>,
    pads: FxHashMap<Block, (Chain, Type)>,
    /// The `llvm.loop` node of each block's terminator.
    loop_nodes: FxHashMap<Block, u32>,
}

type Arguments = FxHashMap<(Block, Block), SmallVec<[Value; 4]>>;

impl<'a> Body<'_, 'a> {
    fn label(&mut self) -> Result<Label<'a>> {
        Ok(Label { offset: self.lex.start, name: self.lex.name(Kind::Local)? })
    }

    /// Takes `label %name` as the next edge.
    fn successor(&mut self) -> Result<()> {
        self.lex.expect_word("label")?;
        let target = self.label()?;
        self.holes.push(target.offset..self.lex.last_end);
        self.pending.jumps.push(Jump { source: self.block, target, weight: None });
        Ok(())
    }

    pub(super) fn branch(&mut self) -> Result<Option<Value>> {
        if self.lex.word() == "label" {
            self.successor()?;
            return self.emit(Op::Jump, Flags::empty(), Ty::VOID);
        }
        self.typed_operand()?;
        for _ in 0..2 {
            self.lex.expect(b',')?;
            self.successor()?;
        }
        if let Some(holds) = self.expected_value(self.args[0]) {
            self.favour(2, usize::from(holds.is_zero()));
        }
        self.emit(Op::Branch, Flags::empty(), Ty::VOID)
    }

    pub(super) fn switch(&mut self) -> Result<Option<Value>> {
        let ty = self.typed_operand()?;
        self.lex.expect(b',')?;
        self.successor()?;
        self.lex.expect(b'[')?;
        let is_native = self.ir(ty).is_int();
        while !self.lex.eat(b']') {
            let case_type = self.ty()?;
            let case = self.value(case_type)?;
            self.args.extend(is_native.then_some(case));
            self.lex.expect(b',')?;
            self.successor()?;
        }
        if let Some(value) = self.expected_value(self.args[0]) {
            let case = self.args[1..].iter().position(|&case| self.func.as_int(case) == Some(value));
            self.favour(self.args.len(), case.map_or(0, |case| case + 1));
        }
        let op = if is_native {
            Op::Switch
        } else {
            Op::OpaqueTerminator(self.template(self.start), Effects::MAY_BE_UNDEFINED)
        };
        self.emit(op, Flags::empty(), Ty::VOID)
    }

    pub(super) fn indirect_branch(&mut self) -> Result<Option<Value>> {
        self.typed_operand()?;
        self.lex.expect(b',')?;
        self.lex.expect(b'[')?;
        while self.lex.next_item(self.holes.len() == 1, b']')? {
            self.successor()?;
        }
        self.is_pinned = true;
        self.emit(Op::IndirectJump, Flags::empty(), Ty::VOID)
    }

    /// Takes what follows the call in an `invoke`.
    pub(super) fn invoke(&mut self, details: Details, flags: Flags, result: Ty) -> Result<Option<Value>> {
        for word in ["to", "unwind"] {
            self.lex.expect_word(word)?;
            self.successor()?;
        }
        let effects = details.op.effects(flags);
        let attached =
            self.attachments(Details { op: Op::Invoke(effects, Chain::from_u32(0)), ..details })?;
        let placeholder = (result != Ty::VOID).then(|| {
            // A token cannot pass through a parameter, but this one has to.
            let ty = if result == Ty::TOKEN { result.opaque() } else { self.ir(result) };
            self.func.placeholder(ty)
        });
        let invoke =
            Invoke { effects, flags, args: self.args.clone(), notes: attached.notes, placeholder, result };
        self.pending.invokes.insert(self.block, invoke);
        self.terminate(attached);
        Ok(placeholder)
    }

    fn expected_value(&self, value: Value) -> Option<Int> {
        self.expected.get(&value).copied().or_else(|| {
            let (Op::ICmp(pred), &[a, b]) = self.func.def_op(value)? else { return None };
            Some(Int::new(1, pred.holds(*self.expected.get(&a)?, self.func.as_int(b)?).into()))
        })
    }

    /// Marks one of the last `count` edges as the likely one.
    fn favour(&mut self, count: usize, likely: usize) {
        for (index, jump) in self.pending.jumps.iter_mut().rev().take(count).rev().enumerate() {
            jump.weight = Some(if index == likely { LIKELY } else { 1 });
        }
    }

    pub(super) fn terminate(&mut self, attached: Attached) {
        self.pending.terminated = Some(self.block);
        self.pending.loop_nodes.extend(attached.loop_node.map(|node| (self.block, node)));
        let count = self.pending.jumps.iter().rev().take_while(|jump| jump.source == self.block).count();
        if count == attached.weights.len() {
            for (jump, &weight) in self.pending.jumps.iter_mut().rev().zip(attached.weights.iter().rev()) {
                jump.weight = Some(weight);
            }
        }
    }

    fn add_param(&mut self, ty: Type) -> Result<Value> {
        let block = self.block;
        if block == self.func.entry()
            || self.func.first_inst(block).is_some()
            || self.pending.pads.contains_key(&block)
        {
            return Err(ReadError::new(
                self.start,
                "this must stand at the start of a block that is not the entry",
            ));
        }
        Ok(self.func.add_param(block, ty))
    }

    pub(super) fn phi(&mut self) -> Result<Option<Value>> {
        let ty = self.ty()?;
        let (block, index) = (self.block, self.func.params(self.block).len());
        let param = self.add_param(self.ir(ty))?;
        while self.lex.eat(b'[') {
            let value = self.value(ty)?;
            self.lex.expect(b',')?;
            let source = self.label()?;
            self.lex.expect(b']')?;
            self.pending.phi_entries.push(PhiEntry { block, index, source, value });
            if !self.lex.eat_operand_comma() {
                break;
            }
        }
        self.emit_nothing(param)
    }

    /// In the payload, a hole ends `cleanup` and each clause.
    pub(super) fn landing_pad(&mut self) -> Result<Option<Value>> {
        let ty = self.ty()?;
        let mut clauses = String::new();
        while let word @ ("cleanup" | "catch" | "filter") = self.lex.word() {
            let start = self.lex.start;
            self.lex.advance();
            if word != "cleanup" {
                self.ty()?;
                super::constants::skip_constant(&mut self.lex)?;
            }
            self.reader.note_hidden_uses(self.lex.since(start));
            clauses += self.lex.since(start);
            clauses.push(crate::source::HOLE);
        }
        let ir = if ty == Ty::TOKEN { ty.opaque() } else { self.ir(ty) };
        let param = self.add_param(ir)?;
        let chain = self.func.add_chain(self.reader.intern(&clauses), None);
        self.pending.pads.insert(self.block, (chain, ir));
        self.is_pinned |= ir != self.usual_exception();
        self.emit_nothing(param)
    }

    /// Inlining passes a callee's exception to its caller's handler, so it is allowed for this type alone.
    pub(super) fn usual_exception(&mut self) -> Type {
        self.reader.source.types.pair(Ty::PTR, Ty::I32).opaque()
    }

    fn block_named(&self, label: Label<'a>) -> Result<Block> {
        let missing = || ReadError::new(label.offset, format!("there is no block %{}", label.name));
        self.blocks.get(&label.name).copied().ok_or_else(missing)
    }

    /// Makes the edges and the invokes, and moves loop metadata to the headers.
    pub(super) fn connect(&mut self) -> Result<()> {
        let arguments = self.phi_arguments()?;
        let jumps = std::mem::take(&mut self.pending.jumps);
        let mut entering = vec![0; self.func.block_bound()];
        for jump in jumps.iter().filter(|_| !self.pending.invokes.is_empty()) {
            entering[self.block_named(jump.target)?.index()] += 1;
        }
        let mut returns = Vec::new();
        for jumps in jumps.chunk_by(|a, b| a.source == b.source) {
            let Some(invoke) = self.pending.invokes.remove(&jumps[0].source) else {
                jumps.iter().try_for_each(|jump| self.add_edge(jump, &arguments, None).map(drop))?;
                continue;
            };
            let target = self.block_named(jumps[0].target)?;
            let is_plain = entering[target.index()] == 1 && self.func.params(target).is_empty();
            let (results, exception) = self.add_invoke(&invoke, &jumps[1], is_plain)?;
            let edge = self.add_edge(&jumps[0], &arguments, None)?;
            self.add_edge(&jumps[1], &arguments, Some(exception))?;
            returns.push((edge, invoke, results));
        }
        for (edge, invoke, results) in returns {
            match (invoke.placeholder, &results[..]) {
                (Some(placeholder), &[result]) => self.pass_result(edge, placeholder, result),
                (Some(placeholder), _) => self.pass_fields(edge, placeholder, &invoke, &results),
                (None, _) => {}
            }
        }
        self.place_loop_hints();
        Ok(())
    }

    fn add_edge(&mut self, jump: &Jump<'a>, arguments: &Arguments, exception: Option<Value>) -> Result<Edge> {
        let (target, Label { name, offset }) = (self.block_named(jump.target)?, jump.target);
        let mut args = arguments.get(&(jump.source, target)).cloned().unwrap_or_default();
        args.extend(exception);
        if exception.is_none() && self.pending.pads.contains_key(&target) {
            return Err(ReadError::new(offset, "only unwinding may lead to a landing pad"));
        } else if args.len() != self.func.params(target).len() {
            return Err(ReadError::new(offset, format!("a phi of %{name} has no value for this edge")));
        }
        let edge = self.func.add_edge(jump.source, target, &args);
        self.func.set_weight(edge, jump.weight);
        Ok(edge)
    }

    /// The values of the phis, by source and target.
    fn phi_arguments(&self) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for entry in &self.pending.phi_entries {
            let args = arguments.entry((self.block_named(entry.source)?, entry.block)).or_default();
            if args.len() == entry.index {
                args.push(entry.value);
            }
        }
        Ok(arguments)
    }

    /// Returns the results and the exception. A structure is taken apart only if the block that the invoke
    /// returns to `is_plain`, so that it can be rebuilt there.
    fn add_invoke(
        &mut self,
        invoke: &Invoke,
        unwind: &Jump<'a>,
        is_plain: bool,
    ) -> Result<(Fields<Value>, Value)> {
        let Some(&(chain, exception)) = self.pending.pads.get(&self.block_named(unwind.target)?) else {
            return Err(ReadError::new(unwind.target.offset, "this block does not start with a landing pad"));
        };
        let (mut effects, mut flags) = (invoke.effects, invoke.flags);
        let fields = self.fields(invoke.result);
        if exception != self.usual_exception() || (fields.is_some() && !is_plain) {
            flags |= Flags::NO_INLINE;
        }
        if exception == Ty::TOKEN.opaque() {
            effects |= Effects::NO_DUPLICATE;
        }
        let mut types: Fields<Type> = match fields.filter(|_| is_plain) {
            Some(fields) => fields.into_iter().map(|field| self.ir(field)).collect(),
            None => invoke.placeholder.map(|placeholder| self.func.ty(placeholder)).into_iter().collect(),
        };
        types.push(exception);
        let mut builder = self.func.at_end(unwind.source).annotated(invoke.notes);
        let inst = builder.inst(Op::Invoke(effects, chain), flags, &invoke.args, &types);
        let mut results: Fields<Value> = self.func.results(inst).collect();
        let exception = results.remove(types.len() - 1);
        Ok((results, exception))
    }

    fn pass_fields(&mut self, edge: Edge, placeholder: Value, invoke: &Invoke, results: &[Value]) {
        let target = self.func.target(edge);
        let params: Fields<Value> =
            results.iter().map(|&result| self.func.add_param(target, self.func.ty(result))).collect();
        self.func.set_edge_args(edge, results);
        let whole =
            self.assemble(invoke.result, &params, (target, self.func.first_inst(target)), invoke.notes);
        self.func.replace_uses(placeholder, whole);
    }

    /// Gives the result of an invoke a parameter in the block that it returns to.
    fn pass_result(&mut self, edge: Edge, placeholder: Value, result: Value) {
        let func = &mut self.func;
        let target = func.target(edge);
        func.copy_value_name(placeholder, result);
        let args = func.edge_args(edge).iter().map(|&arg| if arg == placeholder { result } else { arg });
        func.set_edge_args(edge, &args.collect::<Vec<_>>());
        if !func.is_used(placeholder) && func.incoming(target).len() > 1 {
            return;
        }
        let param = func.add_param(target, func.ty(result));
        func.copy_value_name(placeholder, param);
        // If the uses are valid, any other edge is a back edge, and the verifier will tell.
        for incoming in func.incoming(target).to_vec() {
            func.push_edge_arg(incoming, if incoming == edge { result } else { param });
        }
        func.replace_uses(placeholder, param);
    }

    /// As in LLVM, a loop has a node only if all its latches agree on it.
    fn place_loop_hints(&mut self) {
        if self.pending.loop_nodes.is_empty() {
            return;
        }
        let dom = DomTree::new(&self.func);
        for &header in dom.reverse_postorder() {
            let sources = self.func.incoming(header).iter().map(|&edge| self.func.source(edge));
            let latches = sources.filter(|&source| dom.is_reachable(source) && dom.dominates(header, source));
            let mut nodes = latches.map(|latch| self.pending.loop_nodes.get(&latch));
            if let Some(Some(&node)) = nodes.next()
                && nodes.all(|other| other == Some(&node))
            {
                *self.func.loop_hints_mut(header) = self.reader.loop_hints(node);
            }
        }
    }
}
