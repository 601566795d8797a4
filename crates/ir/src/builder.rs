//! Inserting instructions.

use crate::{
    Access, BinOp, Block, CastOp, Constant, Edge, Effects, Flags, FloatPred, Function, Inst, IntPred, Notes,
    Op, Symbol, Type, UnOp, Value,
};
use smallvec::SmallVec;

/// Inserts instructions at one place, in the order of the calls. It checks and folds nothing.
#[derive(Debug)]
pub struct Builder<'f> {
    func: &'f mut Function,
    block: Block,
    before: Option<Inst>,
    notes: Notes,
}

impl Function {
    /// A builder that inserts just before `inst`, with its source position.
    pub fn before(&mut self, inst: Inst) -> Builder<'_> {
        Builder {
            block: self.block_of(inst),
            before: Some(inst),
            notes: self.notes(inst).position(),
            func: self,
        }
    }

    /// A builder that inserts at the start of `block`.
    pub fn at_start(&mut self, block: Block) -> Builder<'_> {
        match self.first_inst(block) {
            Some(first) => self.before(first),
            None => self.at_end(block),
        }
    }

    /// A builder that inserts at the end of `block`, but before its terminator if it has one.
    pub fn at_end(&mut self, block: Block) -> Builder<'_> {
        match self.terminator(block) {
            Some(terminator) => self.before(terminator),
            None => Builder { func: self, block, before: None, notes: Notes::default() },
        }
    }
}

impl Builder<'_> {
    /// Gives the new instructions the source position of these notes.
    pub fn located(self, notes: Notes) -> Self {
        self.annotated(notes.position())
    }

    /// Gives the new instructions all of these notes.
    pub fn annotated(self, notes: Notes) -> Self {
        Self { notes, ..self }
    }

    /// The function that is being built.
    pub fn func(&mut self) -> &mut Function {
        self.func
    }

    /// The block that is being built.
    pub fn block(&self) -> Block {
        self.block
    }

    /// Inserts any instruction. A terminator takes the place of the block's present one and its edges;
    /// add the new edges with [`Function::add_edge`].
    pub fn inst(&mut self, op: Op, flags: Flags, args: &[Value], results: &[Type]) -> Inst {
        let inst = self.func.create_inst(op, flags, args, results, self.notes);
        if op.is_terminator() {
            if let Some(old) = self.func.terminator(self.block) {
                self.func.remove_inst(old);
            }
            self.func.place(inst, self.block, None);
            self.before = Some(inst);
        } else {
            self.func.place(inst, self.block, self.before);
        }
        inst
    }

    /// Inserts any instruction that has one result, and returns that.
    pub fn value(&mut self, op: Op, flags: Flags, args: &[Value], ty: Type) -> Value {
        let inst = self.inst(op, flags, args, &[ty]);
        self.func.result(inst)
    }

    /// The constant `number`, wrapped to the integer type `ty`.
    pub fn int(&mut self, ty: Type, number: i128) -> Value {
        self.func.int(ty, number)
    }

    /// `a op b`, without flags.
    pub fn binary(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        self.value(Op::Binary(op), Flags::empty(), &[a, b], self.func.ty(a))
    }

    /// `a op number`, without flags.
    pub fn binary_int(&mut self, op: BinOp, a: Value, number: i128) -> Value {
        let b = self.int(self.func.ty(a), number);
        self.binary(op, a, b)
    }

    /// `op a`, without flags.
    pub fn unary(&mut self, op: UnOp, a: Value) -> Value {
        self.value(Op::Unary(op), Flags::empty(), &[a], self.func.ty(a))
    }

    /// `a` converted to `ty`.
    pub fn cast(&mut self, op: CastOp, a: Value, ty: Type) -> Value {
        self.value(Op::Cast(op), Flags::empty(), &[a], ty)
    }

    /// A comparison of integers or pointers.
    pub fn icmp(&mut self, pred: IntPred, a: Value, b: Value) -> Value {
        self.value(Op::ICmp(pred), Flags::empty(), &[a, b], Type::I1)
    }

    /// A comparison of floats.
    pub fn fcmp(&mut self, pred: FloatPred, a: Value, b: Value) -> Value {
        self.value(Op::FCmp(pred), Flags::empty(), &[a, b], Type::I1)
    }

    /// `if_true` or `if_false`.
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.value(Op::Select, Flags::empty(), &[condition, if_true, if_false], self.func.ty(if_true))
    }

    /// `a`, made safe to branch on.
    pub fn freeze(&mut self, a: Value) -> Value {
        self.value(Op::Freeze, Flags::empty(), &[a], self.func.ty(a))
    }

    /// `pointer` plus `bytes`, without flags.
    pub fn ptr_add(&mut self, pointer: Value, bytes: Value) -> Value {
        self.value(Op::PtrAdd, Flags::empty(), &[pointer, bytes], Type::Ptr)
    }

    /// Loads a value of type `ty`.
    pub fn load(&mut self, ty: Type, access: Access, pointer: Value) -> Value {
        self.value(Op::Load(access), Flags::empty(), &[pointer], ty)
    }

    /// Stores `value`.
    pub fn store(&mut self, access: Access, pointer: Value, value: Value) -> Inst {
        self.inst(Op::Store(access), Flags::empty(), &[pointer, value], &[])
    }

    /// Calls a symbol.
    pub fn call(&mut self, callee: Symbol, effects: Effects, args: &[Value], results: &[Type]) -> Inst {
        let mut operands = SmallVec::<[Value; 8]>::from_slice(args);
        operands.insert(0, self.func.constant(Type::Ptr, Constant::Address(callee, 0)));
        self.inst(Op::Call(effects), Flags::empty(), &operands, results)
    }

    /// Ends the block with a jump.
    pub fn jump(&mut self, target: Block, args: &[Value]) -> Edge {
        self.inst(Op::Jump, Flags::empty(), &[], &[]);
        self.func.add_edge(self.block, target, args)
    }

    /// Ends the block with a branch, and returns the edges for true and for false.
    pub fn branch(
        &mut self,
        condition: Value,
        if_true: (Block, &[Value]),
        if_false: (Block, &[Value]),
    ) -> [Edge; 2] {
        self.inst(Op::Branch, Flags::empty(), &[condition], &[]);
        [if_true, if_false].map(|(target, args)| self.func.add_edge(self.block, target, args))
    }

    /// Ends the block with a return.
    pub fn ret(&mut self, results: &[Value]) -> Inst {
        self.inst(Op::Return, Flags::empty(), results, &[])
    }

    /// Ends the block by saying that its end is never reached.
    pub fn unreachable(&mut self) -> Inst {
        self.inst(Op::Unreachable, Flags::empty(), &[], &[])
    }
}
