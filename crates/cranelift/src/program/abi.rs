//! Where a call's values go: from C's rules to a signature under which Cranelift puts them there.
//!
//! On x86-64 the two differ in three ways, and each is mended by reordering the arguments or adding some.
//!
//! - An `i128` that finds one register left goes on the stack. C gives that register to the next integer and
//!   Cranelift wastes it, so that integer is moved in front: `(a, b, c, d, e, wide, f)` becomes
//!   `(a, b, c, d, e, f, wide)`.
//! - Cranelift aligns a structure on the stack to 8 bytes only, so a filler may have to precede it.
//! - A variadic callee wants the number of float registers in `al`, which Cranelift cannot set. The call goes
//!   to a stub that does, and that finds the callee in one more argument, the last on the stack.

use crate::error::{Refusal, refuse};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self as clif, AbiParam, ArgumentPurpose, InstBuilder, Signature, types};
use cranelift_codegen::isa::CallConv;
use loopwright_ir::Type;
use loopwright_ir::native::{Convention, Mode, Passing};

pub(super) const IS_X86_64: bool = cfg!(target_arch = "x86_64");
/// The registers for arguments on x86-64, and those in which LLVM and Cranelift agree to return results.
pub(super) const INT_ARGS: usize = 6;
pub(super) const FLOAT_ARGS: usize = 8;
const INT_RESULTS: usize = if IS_X86_64 { 3 } else { 8 };
const FLOAT_RESULTS: usize = if IS_X86_64 { 2 } else { 8 };
/// Cranelift allows 128 MiB of arguments, and counts them in 32 bits.
const LARGEST_ARGUMENTS: u64 = 1 << 27;
const STACK_ALIGN: u64 = 16;

/// What goes in one place of a signature.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slot {
    /// The argument at this index.
    Argument(usize),
    /// Eight bytes on the stack, copied from the pointer that is the argument at this index.
    Filler(usize),
    /// The address of a variadic callee: in each free register, and then on the stack.
    Callee,
}

pub(super) struct Layout {
    pub signature: Signature,
    /// One for each parameter of the signature.
    pub slots: Vec<Slot>,
    /// Why foreign code would not find the values. Two functions that are both ours still agree.
    pub mismatch: Option<String>,
    /// The integer registers and the bytes of stack that the arguments take.
    registers: usize,
    stack: u64,
}

fn abi_param(ty: clif::Type, mode: Mode) -> AbiParam {
    match mode {
        Mode::Signed if ty.is_int() && ty.bits() < 32 => AbiParam::new(ty).sext(),
        _ if ty.is_int() && ty.bits() < 32 => AbiParam::new(ty).uext(),
        _ => AbiParam::new(ty),
    }
}

fn int_registers(ty: clif::Type) -> usize {
    if ty.is_int() { ty.bytes().div_ceil(8) as usize } else { 0 }
}

impl Layout {
    /// The layout of a function or a call with these types, where `native` is the convention of C.
    pub fn new(
        native: CallConv,
        passing: &Passing,
        params: &[clif::Type],
        returns: &[clif::Type],
    ) -> Result<Self, Refusal> {
        let mode = |index: usize| passing.params.get(index).copied().unwrap_or_default();
        let mut layout = Self {
            signature: Signature::new(native),
            slots: Vec::new(),
            mismatch: passing.obstacle.clone(),
            registers: 0,
            stack: 0,
        };
        let floats = returns.iter().filter(|ty| ty.is_float()).count();
        if returns.iter().copied().map(int_registers).sum::<usize>() > INT_RESULTS || floats > FLOAT_RESULTS {
            layout.mismatch.get_or_insert("returning more values than fit in registers".to_owned());
        }
        if passing.convention == Convention::Win64 || native == CallConv::WindowsFastcall {
            let is_copied = |index| matches!(mode(index), Mode::Copied { .. });
            let is_simple = !passing.is_variadic
                && returns.len() <= 1
                && !params.iter().chain(returns).any(|&ty| ty == types::I128)
                && !(0..params.len()).any(is_copied);
            if IS_X86_64 && is_simple {
                layout.signature.call_conv = CallConv::WindowsFastcall;
            } else {
                layout.mismatch.get_or_insert("this signature in the convention of Windows".to_owned());
            }
        }
        layout.signature.returns.extend(returns.iter().map(|&ty| abi_param(ty, passing.result)));

        let is_system_v = IS_X86_64 && layout.signature.call_conv == CallConv::SystemV;
        let takes_one_register =
            |index: usize| int_registers(params[index]) == 1 && !matches!(mode(index), Mode::Copied { .. });
        let mut order: Vec<usize> = (0..params.len()).collect();
        let (mut floats, mut has_result) = (0, !returns.is_empty());
        for position in 0..order.len() {
            if is_system_v
                && params[order[position]] == types::I128
                && layout.registers == INT_ARGS - 1
                && let Some(distance) = order[position..].iter().position(|&index| takes_one_register(index))
            {
                order[position..=position + distance].rotate_right(1);
            }
            let (index, ty) = (order[position], params[order[position]]);
            let mut param = abi_param(ty, mode(index));
            match mode(index) {
                Mode::Copied { size, align } if IS_X86_64 && ty == types::I64 => {
                    param.purpose = layout.copy(index, size, align)?;
                }
                Mode::Copied { .. } => return refuse("this `byval` argument"),
                _ if ty.is_float() => {
                    floats += 1;
                    layout.stack += if floats > FLOAT_ARGS { 8 } else { 0 };
                }
                mode => {
                    if mode == Mode::Result && ty == types::I64 && !std::mem::replace(&mut has_result, true) {
                        param.purpose = ArgumentPurpose::StructReturn;
                    }
                    layout.integer(ty);
                }
            }
            layout.signature.params.push(param);
            layout.slots.push(Slot::Argument(index));
        }
        Ok(layout)
    }

    fn integer(&mut self, ty: clif::Type) {
        self.registers += int_registers(ty);
        if self.registers > INT_ARGS {
            let size = u64::from(ty.bytes()).max(8);
            self.stack = self.stack.next_multiple_of(size) + size;
        }
    }

    /// Makes room on the stack for a copy of the structure that the argument at `index` points at.
    fn copy(&mut self, index: usize, size: u64, align: u64) -> Result<ArgumentPurpose, Refusal> {
        if align > STACK_ALIGN {
            return refuse("a `byval` argument that is aligned to more than 16 bytes");
        } else if self.stack.saturating_add(size) >= LARGEST_ARGUMENTS {
            return refuse("passing 128 MiB by value");
        }
        if !self.stack.is_multiple_of(align.max(8)) {
            self.signature.params.push(AbiParam::special(types::I64, ArgumentPurpose::StructArgument(8)));
            self.slots.push(Slot::Filler(index));
            self.stack += 8;
        }
        let size = size.max(1).next_multiple_of(8);
        self.stack += size;
        Ok(ArgumentPurpose::StructArgument(size as u32))
    }

    /// Prepares a call to a variadic function. Returns where among the arguments on the stack a stub finds
    /// the callee, if the call needs a stub.
    pub fn make_variadic(&mut self) -> Result<Option<u32>, Refusal> {
        match self.signature.call_conv {
            CallConv::SystemV if cfg!(target_arch = "aarch64") => Ok(None),
            // A further result would take a register for its address.
            CallConv::SystemV if IS_X86_64 && self.mismatch.is_none() => {
                for _ in self.registers.min(INT_ARGS)..=INT_ARGS {
                    self.signature.params.push(AbiParam::new(types::I64));
                    self.slots.push(Slot::Callee);
                }
                Ok(Some(self.stack as u32))
            }
            _ => refuse("this variadic call"),
        }
    }

    /// Gives `func`, whose entry block has the parameters in the order of the source, this layout.
    pub fn adopt(self, func: &mut clif::Function) {
        func.signature = self.signature;
        let is_in_order = self.slots.iter().enumerate().all(|(index, &slot)| slot == Slot::Argument(index));
        let Some(entry) = func.layout.entry_block().filter(|_| !is_in_order) else { return };
        let params = func.dfg.detach_block_params(entry).as_slice(&func.dfg.value_lists).to_vec();
        for slot in self.slots {
            match slot {
                Slot::Argument(index) => func.dfg.attach_block_param(entry, params[index]),
                Slot::Filler(_) | Slot::Callee => drop(func.dfg.append_block_param(entry, types::I64)),
            }
        }
    }
}

/// The machine code of the stub for a variadic callee whose address lies `offset` bytes into the arguments on
/// the stack: `mov al, 8; jmp [rsp + 8 + offset]`.
pub(super) fn variadic_stub(offset: u32) -> Vec<u8> {
    [&[0xb0, FLOAT_ARGS as u8, 0xff, 0xa4, 0x24][..], &(offset + 8).to_le_bytes()].concat()
}

/// `value`, which holds an integer of type `ty`, with its sign in its spare bits if `mode` asks for that.
/// Cranelift extends it from there.
pub(super) fn extended(at: &mut FuncCursor<'_>, value: clif::Value, ty: Type, mode: Mode) -> clif::Value {
    let spare = ty.int_width().map_or(0, |width| at.func.dfg.value_type(value).bits() - width);
    if mode != Mode::Signed || spare == 0 {
        return value;
    }
    let amount = at.ins().iconst(types::I32, i64::from(spare));
    let high = at.ins().ishl(value, amount);
    at.ins().sshr(high, amount)
}

/// Applies [`extended`] to the one result of `func`, which has type `ty`.
pub(super) fn extend_result(func: &mut clif::Function, ty: Type, mode: Mode) {
    let mut at = FuncCursor::new(func);
    while let Some(block) = at.next_block() {
        let last = at.func.layout.last_inst(block);
        if let Some(inst) = last.filter(|&inst| at.func.dfg.insts[inst].opcode() == clif::Opcode::Return) {
            at.goto_inst(inst);
            let result = at.func.dfg.inst_args(inst)[0];
            at.func.dfg.inst_args_mut(inst)[0] = extended(&mut at, result, ty, mode);
        }
    }
}
