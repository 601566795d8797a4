//! Building counted loops, and filling them with copies of a nest's code.

use super::nest::{Level, Nest, Step};
use super::test::Original;
use super::values::accessed_value;
use crate::tools::clone::{Cloner, keep_scope_declarations};
use crate::tools::fold::build;
use crate::tools::prune::sweep;
use crate::tools::recipe::Term;
use crate::tools::reduction::drop_promises;
use crate::tools::version::{Arm, fork};
use loopwright_ir::{
    BinOp, Block, Builder, CastOp, Disabled, Flags, Function, Inst, IntPred, Notes, Op, Type, Value,
};
use std::cmp::Ordering;

/// Appends code to a chain of new blocks.
pub struct Emitter<'f> {
    pub func: &'f mut Function,
    /// The block that is being filled. It has no terminator.
    pub block: Block,
    /// The preheader of the original, where the run-time test stands.
    before: Block,
    notes: Notes,
    blocks: Vec<Block>,
}

/// A loop whose latch has not been built yet.
pub struct OpenLoop {
    pub header: Block,
    /// Counts iterations from 0, as an `i64`.
    pub index: Value,
    pub params: Vec<Value>,
    trips: Value,
    /// The source position of the model's back edge, by which remarks and debuggers know the loop.
    position: Notes,
}

impl<'f> Emitter<'f> {
    /// Emits the run-time test of `nest`, and starts in the block to which it leads.
    pub fn new(func: &'f mut Function, nest: &mut Nest, original: Original) -> Self {
        let body = &nest.levels[0].body;
        let jump = func.terminator(body.preheader(func)).expect("a preheader ends in a jump");
        let notes = func.notes(jump).position();
        let condition = nest.test.emit(func, body, original);
        let before = body.preheader(func);
        let [to_new, _] = fork(func, body, condition, Arm::Failing, None);
        let block = func.target(to_new);
        if func.as_int(condition) == Some(true.into()) {
            func.keep_only_edge(to_new);
        }
        keep_scope_declarations(func, &body.blocks, block);
        Self { func, block, before, notes, blocks: vec![block] }
    }

    pub fn builder(&mut self) -> Builder<'_> {
        self.func.at_end(self.block).located(self.notes)
    }

    /// The value of a term, computed ahead of the nest.
    pub fn term(&mut self, nest: &mut Nest, term: Term) -> Value {
        nest.test.recipe.emit(&mut self.func.at_end(self.before), term)
    }

    pub fn op(&mut self, op: Op, flags: Flags, a: Value, b: Value) -> Value {
        let ty = if matches!(op, Op::ICmp(_)) { Type::I1 } else { self.func.ty(a) };
        build(&mut self.builder(), op, flags, &[a, b], ty)
    }

    pub fn binary(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        self.op(Op::Binary(op), Flags::empty(), a, b)
    }

    pub fn binary_int(&mut self, op: BinOp, a: Value, number: i128) -> Value {
        let b = self.func.int(self.func.ty(a), number);
        self.binary(op, a, b)
    }

    /// The integer or pointer `value`, plus `amount`.
    pub fn advance(&mut self, value: Value, amount: Value, flags: Flags) -> Value {
        let op = if self.func.ty(value) == Type::Ptr { Op::PtrAdd } else { Op::Binary(BinOp::Add) };
        self.op(op, flags, value, amount)
    }

    /// `step` times the iteration number `index`, in the type of `step`.
    pub fn scale(&mut self, step: Value, index: Value) -> Value {
        let ty = self.func.ty(step);
        let index = match ty.cmp(&Type::I64) {
            Ordering::Equal => index,
            Ordering::Less => self.builder().cast(CastOp::Trunc, index, ty),
            Ordering::Greater => self.builder().cast(CastOp::ZExt, index, ty),
        };
        // A loop that runs once never adds its step, which may then be poison.
        let step = build(&mut self.builder(), Op::Freeze, Flags::empty(), &[step], ty);
        self.binary(BinOp::Mul, index, step)
    }

    /// A load of what the load or store `model` accesses, but from `address`.
    pub fn load_like(&mut self, model: Inst, address: Value) -> Value {
        let (Op::Load(access) | Op::Store(access)) = self.func.op(model) else {
            unreachable!("it is an access")
        };
        let (mut notes, ty) =
            (self.func.notes(model).in_new_scope(), self.func.ty(accessed_value(self.func, model)));
        notes.facts = None;
        self.builder().annotated(notes).load(ty, access, address)
    }

    /// The store `model`, with other operands.
    pub fn store_like(&mut self, model: Inst, address: Value, value: Value) {
        let (op, notes) = (self.func.op(model), self.func.notes(model).in_new_scope());
        self.builder().annotated(notes).inst(op, Flags::empty(), &[address, value], &[]);
    }

    fn add_block(&mut self) -> Block {
        let block = self.func.add_block();
        self.blocks.push(block);
        block
    }

    /// Begins a loop that stands for `model` and takes its back edge `last` times. It has a parameter for each
    /// of the values `first`.
    pub fn open(&mut self, model: &Level, last: Value, first: &[Value]) -> OpenLoop {
        let trips = self.binary_int(BinOp::Add, last, 1);
        let header = self.func.add_block_like(model.body.header());
        self.blocks.push(header);
        // A loop that must stay as it is gets here only at the source's request. What the bridge knows of it may
        // then speak of the old order.
        let mut hints = self.func.loop_hints(model.body.header());
        hints.payload = hints.payload.filter(|_| !hints.disabled.contains(Disabled::GROWTH));
        *self.func.loop_hints_mut(header) = hints;
        let args = [&[self.func.int(Type::I64, 0)], first].concat();
        let mut params: Vec<Value> =
            args.iter().map(|&arg| self.func.add_param(header, self.func.ty(arg))).collect();
        self.builder().jump(header, &args);
        self.block = header;
        let back_edge = self.func.terminator(model.body.latch(self.func));
        let position = back_edge.map_or(self.notes, |branch| self.func.notes(branch).position());
        OpenLoop { header, index: params.remove(0), params, trips, position }
    }

    /// Ends a loop, whose parameters get the values `next`, and goes on after it.
    pub fn close(&mut self, lp: &OpenLoop, next: &[Value]) {
        let index = self.binary_int(BinOp::Add, lp.index, 1);
        let more = self.builder().icmp(IntPred::Ne, index, lp.trips);
        let exit = self.add_block();
        let args: Vec<Value> = [index].iter().chain(next).map(|&arg| self.func.resolve(arg)).collect();
        self.builder().located(lp.position).branch(more, (lp.header, &args), (exit, &[]));
        self.block = exit;
    }

    /// A cloner for code of `nest`. The new order mixes the instances of the scopes that the nest declares.
    pub fn cloner(&self, nest: &Nest) -> Cloner<'static> {
        let mut cloner = Cloner::plain();
        cloner.renew_scopes_declared_in(self.func, &nest.root().body.blocks);
        cloner
    }

    /// Copies the instructions of `steps` that are `wanted`.
    pub fn steps(&mut self, cloner: &mut Cloner<'_>, steps: &[Step], wanted: impl Fn(Inst) -> bool) {
        for &step in steps {
            match step {
                Step::Inst(inst) if wanted(inst) => drop(cloner.inst(self.func, inst, self.block)),
                Step::Inst(_) => {}
                Step::Bind(param, arg) => cloner.bind(param, cloner.value(self.func, arg)),
            }
        }
    }

    /// Copies one iteration of the innermost loop, without its exit test. The cloner must not have copied one
    /// before. Nothing is promised of the results of `reordered` operations.
    pub fn body(&mut self, cloner: &mut Cloner<'_>, nest: &Nest, params: &[Value], reordered: &[Inst]) {
        let body = &nest.innermost().body;
        cloner.region(self.func, &body.blocks, params, self.block);
        self.blocks.extend(cloner.copies.new_blocks.iter().skip(1));
        self.block = cloner.copies.block(body.latch(self.func));
        self.func.remove_inst(self.func.terminator(self.block).expect("the latch was copied whole"));
        for copy in reordered.iter().filter_map(|&inst| cloner.copies.inst(inst)) {
            drop_promises(self.func, copy);
        }
    }

    /// The copies of the values with which the nest is left.
    pub fn exit_args(&mut self, cloner: &Cloner<'_>, nest: &Nest) -> Vec<Value> {
        let args = self.func.edge_args(nest.root().body.exits[0]).to_vec();
        args.into_iter().map(|arg| cloner.value(self.func, nest.source(arg))).collect()
    }

    /// Removes the copies that turned out to be unused. All new blocks have their terminators.
    pub fn finish(self) {
        sweep(self.func, &self.blocks);
    }
}
