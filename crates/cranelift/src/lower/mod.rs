//! From the IR to CLIF. This file walks the blocks and supplies values; its siblings emit instructions.
//!
//! An integer lives in the narrowest CLIF type that holds it, and the spare bits are always zero. So an `i1`
//! is the `i8` that CLIF's comparisons yield. Poison and undef are zero, and `freeze` does nothing.

mod anchors;
mod control;
mod floats;
mod integers;
mod memory;
mod overflow;
mod slots;
mod tables;
mod vectors;

pub(crate) use memory::without_promises;
pub(crate) use tables::{BINARY, FLOAT_CONDITIONS, INT_CONDITIONS, OVERFLOW, UNARY, key_of};

use crate::Error;
use crate::error::{Refusal, refuse};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::immediates::{Ieee16, Ieee32, Ieee64};
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, SourceLoc, types};
use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use loopwright_cfg::DomTree;
use loopwright_ir::{Block, Constant, Flags, Function, Inst, Notes, Op, Payload, Type, Value};
use loopwright_loops::LoopForest;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

pub(crate) type Values = SmallVec<[clif::Value; 4]>;

/// What the lowering cannot know by itself: the meaning of payloads and symbols.
pub(crate) trait Environment {
    fn opaque_type(&self, _: Payload) -> Option<clif::Type> {
        None
    }

    /// Emits an address or an opaque constant.
    fn address(&mut self, at: &mut FuncCursor<'_>, constant: Constant) -> Result<clif::Value, Refusal>;

    /// Emits a call or an opaque instruction, and returns its results.
    fn foreign(&mut self, at: &mut FuncCursor<'_>, site: &Site<'_>) -> Result<Values, Refusal>;

    /// How many results of an opaque terminator come from a return. The rest come from an exception.
    fn returned_count(&self, _: Payload) -> usize {
        0
    }

    /// Calls a function of the C library.
    fn library(
        &mut self,
        at: &mut FuncCursor<'_>,
        name: &str,
        args: &[clif::Value],
        returns: clif::Type,
    ) -> Result<clif::Value, Refusal>;

    /// Whether the code is known to be for x86-64, so that it may use operations which only that back end has.
    fn is_x86(&self) -> bool;

    fn has_library(&self) -> bool {
        true
    }

    /// The flags that an access came with.
    fn mem_flags(&self, _: Notes) -> MemFlagsData {
        MemFlagsData::new()
    }

    /// Whether Cranelift must be kept from merging the access `inst` with an earlier one.
    fn needs_barrier(&self, func: &Function, inst: Inst) -> bool {
        func.flags(inst).contains(Flags::VOLATILE)
    }

    /// Whether the opaque instruction with this payload only copies its operand.
    fn is_copy(&self, _: Payload) -> bool {
        false
    }

    fn location(&self, _: Notes) -> SourceLoc {
        SourceLoc::default()
    }

    /// Notes that `value` is what a debug record is about.
    fn label(&self, _: &mut clif::Function, _record: Payload, _value: clif::Value) {}
}

/// An instruction with its operands lowered.
pub(crate) struct Site<'a> {
    pub func: &'a Function,
    pub inst: Inst,
    /// Without the callee, if that is a constant.
    pub args: &'a [clif::Value],
    pub edges: &'a [clif::BlockCall],
}

/// The CLIF type that holds a value of type `ty`.
pub(crate) fn container(func: &Function, ty: Type, env: &dyn Environment) -> Result<clif::Type, Refusal> {
    match ty {
        Type::Int(width) => Ok(int_container(width.into())),
        Type::Ptr => Ok(int_container(func.pointer_bits())),
        Type::F32 => Ok(types::F32),
        Type::F64 => Ok(types::F64),
        Type::Opaque(payload) if let Some(ty) = env.opaque_type(payload) => Ok(ty),
        _ => refuse("a value that is no integer, float or pointer"),
    }
}

fn int_container(width: u32) -> clif::Type {
    match width {
        ..=8 => types::I8,
        9..=16 => types::I16,
        17..=32 => types::I32,
        33..=64 => types::I64,
        _ => types::I128,
    }
}

/// Gives `out`, which has its signature and no blocks, the body of `func`.
pub(crate) fn lower(
    func: &Function,
    out: &mut clif::Function,
    env: &mut dyn Environment,
) -> Result<(), Error> {
    let dom = DomTree::new(func);
    let mut lowering = Lowering {
        func,
        env,
        loops: LoopForest::new(func, &dom),
        shared_slots: slots::share(func, out),
        at: FuncCursor::new(out),
        blocks: SecondaryMap::with_capacity(func.block_bound()),
        values: SecondaryMap::with_capacity(func.value_bound()),
        vectors: FxHashMap::default(),
        shadowed: Vec::new(),
        anchors: anchors::Anchors::default(),
    };
    let failure = |inst: Option<Inst>, Refusal(what)| Error::Unsupported {
        symbol: func.name().to_owned(),
        what,
        offset: inst.map(|inst| func.notes(inst).offset as usize).filter(|&offset| offset > 0),
    };
    for &block in dom.reverse_postorder() {
        lowering.declare(block).map_err(|refusal| failure(func.first_inst(block), refusal))?;
    }
    for &block in dom.reverse_postorder() {
        lowering.enter(block);
        for inst in func.insts_and_records(block) {
            lowering.inst(inst).map_err(|refusal| failure(Some(inst), refusal))?;
        }
    }
    sweep(out);
    Ok(())
}

/// Removes the comparisons and the address arithmetic that every user has absorbed.
fn sweep(func: &mut clif::Function) {
    use clif::Opcode::{Band, Bxor, Fcmp, Iadd, Icmp, Iconst, Imul, Ireduce, Ishl, Sextend};
    let mut used = SecondaryMap::<_, bool>::with_capacity(func.dfg.num_values());
    let mut at = FuncCursor::new(func);
    while at.prev_block().is_some() {
        while let Some(inst) = at.prev_inst() {
            let dfg = &at.func.dfg;
            if matches!(
                dfg.insts[inst].opcode(),
                Band | Bxor | Fcmp | Iadd | Icmp | Iconst | Imul | Ireduce | Ishl | Sextend
            ) && !used[dfg.first_result(inst)]
            {
                at.remove_inst();
            } else {
                dfg.inst_values(inst).for_each(|value| used[value] = true);
            }
        }
    }
}

struct Lowering<'a> {
    func: &'a Function,
    env: &'a mut dyn Environment,
    loops: LoopForest<Block>,
    shared_slots: FxHashMap<Inst, clif::StackSlot>,
    at: FuncCursor<'a>,
    blocks: SecondaryMap<Block, PackedOption<clif::Block>>,
    values: SecondaryMap<Value, PackedOption<clif::Value>>,
    vectors: FxHashMap<Value, vectors::Parts>,
    /// The entries of `values` that hold only in this block, with what they were. Each block emits its own
    /// constants, which keeps them out of registers.
    shadowed: Vec<(Value, PackedOption<clif::Value>)>,
    anchors: anchors::Anchors,
}

impl Lowering<'_> {
    fn declare(&mut self, block: Block) -> Result<(), Refusal> {
        let func = self.func;
        let new = self.at.func.dfg.make_block();
        self.blocks[block] = new.into();
        for &param in func.params(block) {
            if func.ty(param).lanes().is_some() {
                self.declare_vector(new, param);
                continue;
            }
            let ty = self.container(func.ty(param))?;
            self.values[param] = self.at.func.dfg.append_block_param(new, ty).into();
        }
        Ok(())
    }

    fn enter(&mut self, block: Block) {
        let (func, new) = (self.func, self.blocks[block].unwrap());
        self.at.func.layout.append_block(new);
        self.at.goto_bottom(new);
        for (value, before) in self.shadowed.drain(..) {
            self.values[value] = before;
        }
        self.enter_anchors(block);
        if block == func.entry() {
            func.params(block).iter().for_each(|&param| self.adopt(param, self.values[param].unwrap()));
        } else if self.is_cold(block) {
            self.at.func.layout.set_cold(new);
        }
    }

    /// Goes on in `block`, which is a further piece of `model`.
    fn continue_in(&mut self, block: clif::Block, model: clif::Block) {
        self.at.func.layout.append_block(block);
        if self.at.func.layout.is_cold(model) {
            self.at.func.layout.set_cold(block);
        }
        self.at.goto_bottom(block);
    }

    fn is_cold(&self, block: Block) -> bool {
        let func = self.func;
        func.is_cold(block) || func.terminator(block).is_some_and(|inst| func.op(inst) == Op::Unreachable)
    }

    /// Defines `value` by something from outside, whose spare bits are unknown.
    fn adopt(&mut self, value: Value, new: clif::Value) {
        let width = self.func.ty(value).int_width();
        self.values[value] = width.map_or(new, |width| self.wrap(new, width)).into();
    }

    fn container(&self, ty: Type) -> Result<clif::Type, Refusal> {
        container(self.func, ty, self.env)
    }

    fn type_of(&self, value: clif::Value) -> clif::Type {
        self.at.func.dfg.value_type(value)
    }

    /// The number of bits of an integer or a pointer.
    fn width(&self, value: Value) -> u32 {
        self.func.ty(value).int_width().unwrap_or(self.func.pointer_bits())
    }

    fn value(&mut self, value: Value) -> Result<clif::Value, Refusal> {
        if let Some(known) = self.values[value].expand() {
            return Ok(known);
        }
        let ty = self.container(self.func.ty(value))?;
        let new = match self.func.as_constant(value) {
            Some(Constant::Bits(bits)) => self.constant(ty, bits),
            Some(Constant::Poison | Constant::Undef) => self.constant(ty, 0),
            Some(address) => self.env.address(&mut self.at, address)?,
            None => return refuse("a use that its definition does not dominate"),
        };
        self.shadowed.push((value, None.into()));
        self.values[value] = new.into();
        Ok(new)
    }

    fn all(&mut self, values: &[Value]) -> Result<Values, Refusal> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    /// The low bits of `bits`. A vector can only be zero.
    fn constant(&mut self, ty: clif::Type, bits: u128) -> clif::Value {
        match ty {
            types::I128 => {
                let [low, high] = [bits, bits >> 64].map(|half| self.constant(types::I64, half));
                self.at.ins().iconcat(low, high)
            }
            types::F16 => self.at.ins().f16const(Ieee16::with_bits(bits as u16)),
            types::F32 => self.at.ins().f32const(Ieee32::with_bits(bits as u32)),
            types::F64 => self.at.ins().f64const(Ieee64::with_bits(bits as u64)),
            types::F128 => {
                let handle = self.at.func.dfg.constants.insert(bits.to_le_bytes()[..].into());
                self.at.ins().f128const(handle)
            }
            _ if ty.is_int() => self.at.ins().iconst(ty, (bits as u64 & u64::MAX >> (64 - ty.bits())) as i64),
            _ => {
                let lane = self.constant(ty.lane_type(), 0);
                self.at.ins().splat(ty, lane)
            }
        }
    }

    fn inst(&mut self, inst: Inst) -> Result<(), Refusal> {
        let func = self.func;
        let (op, args) = (func.op(inst), func.args(inst));
        self.at.set_srcloc(self.env.location(func.notes(inst)));
        if self.env.needs_barrier(func, inst) {
            self.at.ins().sequence_point();
        }
        if self.vector_inst(inst)? {
            return Ok(());
        }
        if !op.is_record() && self.loops.innermost(func.block_of(inst)).is_some() {
            self.anchor_loaded(inst)?;
        }
        let results: Values = match op {
            Op::Opaque(payload, _) if self.env.is_copy(payload) => return self.copy(inst),
            // The load has done it.
            Op::Cast(_) if self.values[func.result(inst)].is_some() => return Ok(()),
            Op::Record(_, record) => {
                if let Some(new) = args.first().and_then(|&arg| self.values[func.resolve(arg)].expand()) {
                    self.env.label(self.at.func, record, new);
                }
                return Ok(());
            }
            Op::LifetimeStart | Op::LifetimeEnd | Op::StackRestore | Op::DeclareScope(_) | Op::Assume => {
                return Ok(());
            }
            Op::Call(_) | Op::Opaque(..) => {
                let is_direct = op.is_call() && func.is_constant(args[0]);
                let args = self.all(&args[usize::from(is_direct)..])?;
                let results =
                    self.env.foreign(&mut self.at, &Site { func, inst, args: &args, edges: &[] })?;
                func.results(inst).zip(results).for_each(|(result, new)| self.adopt(result, new));
                return Ok(());
            }
            Op::TrapIf(code) => return self.trap_if(args[0], true, code),
            Op::Guard(code) => return self.trap_if(args[0], false, code),
            Op::Store(access) => return self.store(inst, access),
            Op::MemCopy | Op::MemMove | Op::MemSet => return self.bulk(inst),
            Op::Overflow(kind) => Values::from_slice(&self.overflow(kind, args[0], args[1])?),
            _ if op.is_terminator() => return self.terminator(inst),
            _ => smallvec![self.expression(inst)?],
        };
        func.results(inst).zip(results).for_each(|(result, new)| self.values[result] = new.into());
        Ok(())
    }

    /// Emits an instruction that has one result.
    fn expression(&mut self, inst: Inst) -> Result<clif::Value, Refusal> {
        let func = self.func;
        let args = func.args(inst);
        match func.op(inst) {
            Op::Binary(kind) if kind.is_float() => self.float_binary(kind, args[0], args[1]),
            Op::Binary(kind) if kind.is_division() => self.division(kind, args[0], args[1], func.flags(inst)),
            Op::Binary(kind) => self.int_binary(kind, args[0], args[1]),
            Op::PtrAdd => self.int_binary(loopwright_ir::BinOp::Add, args[0], args[1]),
            Op::Unary(kind) => self.unary(kind, args[0]),
            Op::Cast(kind) => self.cast(kind, args[0], func.result(inst), func.flags(inst)),
            Op::ICmp(pred) => self.int_compare(pred, args[0], args[1]),
            Op::FCmp(pred) => self.float_compare(pred, args[0], args[1]),
            op @ (Op::FunnelLeft | Op::FunnelRight) => self.funnel(op == Op::FunnelLeft, args),
            Op::MulAdd => {
                let args = self.all(args)?;
                let product = self.at.ins().fmul(args[0], args[1]);
                Ok(self.at.ins().fadd(product, args[2]))
            }
            // Only `guards::restore` makes such a selection.
            Op::Select if func.flags(inst).contains(Flags::VOLATILE) => {
                let args = self.all(args)?;
                Ok(self.at.ins().select_spectre_guard(args[0], args[1], args[2]))
            }
            Op::Select => {
                let args = self.all(args)?;
                Ok(self.select(args[0], args[1], args[2]))
            }
            Op::Freeze | Op::LinearMemory => self.value(args[0]),
            Op::Hide => self.hide(args[0]),
            Op::Load(access) => self.load(inst, access),
            Op::Alloca(access) => self.alloca(inst, access),
            Op::WidenableCondition => Ok(self.constant(types::I8, 1)),
            // The frame has a fixed size, so there is no height to restore.
            Op::StackSave => Ok(self.constant(self.container(Type::Ptr)?, 0)),
            other => refuse(format!("the operation {other:?}")),
        }
    }

    fn select(&mut self, condition: clif::Value, a: clif::Value, b: clif::Value) -> clif::Value {
        if self.type_of(a) != types::I128 {
            return self.at.ins().select(condition, a, b);
        }
        // Cranelift would rewrite some whole selections into a `umin.i128`, which it then cannot compile.
        let (a, b) = (self.at.ins().isplit(a), self.at.ins().isplit(b));
        let [low, high] = [(a.0, b.0), (a.1, b.1)].map(|(a, b)| self.at.ins().select(condition, a, b));
        self.at.ins().iconcat(low, high)
    }

    fn emit_binary(&mut self, opcode: clif::Opcode, a: clif::Value, b: clif::Value) -> clif::Value {
        let ty = self.type_of(a);
        let (inst, dfg) = self.at.ins().Binary(opcode, ty, a, b);
        dfg.first_result(inst)
    }

    /// `a op number`.
    fn emit_with(&mut self, opcode: clif::Opcode, a: clif::Value, number: u128) -> clif::Value {
        let is_shift = matches!(opcode, clif::Opcode::Ishl | clif::Opcode::Ushr | clif::Opcode::Sshr);
        let ty = self.type_of(a);
        let b = self.constant(if is_shift && ty == types::I128 { types::I64 } else { ty }, number);
        self.emit_binary(opcode, a, b)
    }
}
