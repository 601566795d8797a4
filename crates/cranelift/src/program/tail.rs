//! True tail calls between functions that have the convention of C on x86-64.
//!
//! Cranelift makes them only in its `tail` convention. That has C's registers for arguments and saves the same
//! ones, but its callees pop their arguments, and its second integer result is in `rcx`. So a function with a
//! tail call declares only the parameters that are in registers, and reaches the rest through its frame pointer:
//!
//! ```text
//! f(a, b, c, d, e, f, g)                  f(a, b, c, d, e, f) tail
//!                                             g = load fp+16
//!     r = call h(a, b, c, d, e, f, g + 1)     store g + 1, fp+16
//!     return r                                return_call h(a, b, c, d, e, f)
//! ```
//!
//! Neither its callers nor its callees can tell.

use super::abi::{FLOAT_ARGS, INT_ARGS, IS_X86_64};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    self as clif, AbiParam, ArgumentExtension, ArgumentPurpose, InstBuilder, InstructionData, MemFlagsData,
    Opcode, Signature, types,
};
use cranelift_codegen::isa::CallConv;

/// The saved frame pointer and the return address lie below the arguments.
const FIRST_ARGUMENT: i32 = 16;
/// The arguments on the stack are copied word by word.
const LARGEST_COPY: u32 = 1 << 12;

/// Where on the stack each parameter lies that is in no register, and how many bytes they take.
fn stack_offsets(signature: &Signature) -> (Vec<Option<i32>>, u32) {
    let (mut ints, mut floats, mut end) = (0, 0, 0_u32);
    let offsets = signature.params.iter().map(|param| {
        let bytes = param.value_type.bytes().max(8);
        let (is_in_register, size, align) = match param.purpose {
            ArgumentPurpose::StructArgument(size) => (false, size, 8),
            _ if param.value_type.is_int() => {
                ints += bytes as usize / 8;
                (ints <= INT_ARGS, bytes, bytes)
            }
            _ => {
                floats += 1;
                (floats <= FLOAT_ARGS, bytes, bytes)
            }
        };
        (!is_in_register).then(|| {
            end = end.next_multiple_of(align) + size;
            FIRST_ARGUMENT + (end - size) as i32
        })
    });
    (offsets.collect(), end)
}

/// Whether a function with the signature `caller` can jump to one with `callee`.
pub(super) fn is_possible(caller: &Signature, callee: &Signature) -> bool {
    let returns = |signature| in_registers(signature).returns.into_iter().map(|result| result.value_type);
    IS_X86_64
        && [caller, callee].iter().all(|it| it.call_conv == CallConv::SystemV && it.returns.len() <= 1)
        && returns(caller).eq(returns(callee))
        && stack_offsets(callee).1 <= stack_offsets(caller).1.min(LARGEST_COPY)
}

/// The `tail` signature that uses the registers that `signature` does.
fn in_registers(signature: &Signature) -> Signature {
    let mut new = Signature::new(CallConv::Tail);
    let params = signature.params.iter().zip(stack_offsets(signature).0).filter(|(_, at)| at.is_none());
    new.params.extend(params.map(|(&param, _)| AbiParam { purpose: ArgumentPurpose::Normal, ..param }));
    new.returns = match signature.returns[..] {
        [] if signature.uses_struct_return_param() => vec![AbiParam::new(types::I64)],
        // The high half belongs in the third register.
        [wide] if wide.value_type == types::I128 => vec![AbiParam::new(types::I64); 3],
        _ => signature.returns.clone(),
    };
    new
}

/// Turns `calls`, which are [possible](is_possible) and whose results are returned at once, into jumps.
pub(super) fn convert(func: &mut clif::Function, calls: &[clif::Inst]) {
    let Some(entry) = func.layout.entry_block() else { return };
    let (old, flags) = (func.signature.clone(), MemFlagsData::new().with_notrap());
    func.signature = in_registers(&old);
    let params = func.dfg.detach_block_params(entry).as_slice(&func.dfg.value_lists).to_vec();
    let result_room = old.special_param_index(ArgumentPurpose::StructReturn).map(|index| params[index]);
    let mut at = FuncCursor::new(func).at_first_insertion_point(entry);
    let frame = at.ins().get_frame_pointer(types::I64);
    for ((&value, param), offset) in params.iter().zip(&old.params).zip(stack_offsets(&old).0) {
        let Some(offset) = offset else {
            at.func.dfg.attach_block_param(entry, value);
            continue;
        };
        let found = match param.purpose {
            ArgumentPurpose::StructArgument(_) => at.ins().iadd_imm_s(frame, i64::from(offset)),
            _ => at.ins().load(param.value_type, flags, frame, offset),
        };
        at.func.dfg.change_to_alias(value, found);
    }
    calls.iter().for_each(|&call| jump(&mut at, call, frame));

    at.set_position(cranelift_codegen::cursor::CursorPosition::Nowhere);
    while let Some(block) = at.next_block() {
        let is_return = |&inst: &clif::Inst| at.func.dfg.insts[inst].opcode() == Opcode::Return;
        let Some(inst) = at.func.layout.last_inst(block).filter(is_return) else { continue };
        at.goto_inst(inst);
        let results = match (at.func.dfg.inst_args(inst), result_room) {
            ([], Some(room)) => vec![room],
            (&[wide], _) if at.func.dfg.value_type(wide) == types::I128 => {
                let (low, high) = at.ins().isplit(wide);
                vec![low, low, high]
            }
            _ => continue,
        };
        at.ins().return_(&results);
        at.remove_inst();
    }
}

/// Replaces `call` and the rest of its block.
fn jump(at: &mut FuncCursor<'_>, call: clif::Inst, frame: clif::Value) {
    let Some(handle) = at.func.dfg.call_signature(call) else { return };
    let (old, flags) = (at.func.dfg.signatures[handle].clone(), MemFlagsData::new().with_notrap());
    at.func.dfg.signatures[handle] = in_registers(&old);
    at.goto_inst(call);
    let (mut args, mut stores) = (Vec::new(), Vec::new());
    let values = at.func.dfg.inst_variable_args(call).to_vec();
    for ((value, param), offset) in values.into_iter().zip(&old.params).zip(stack_offsets(&old).0) {
        match (offset, param.purpose, param.extension) {
            (None, ..) => args.push(value),
            (Some(offset), ArgumentPurpose::StructArgument(size), _) => {
                let words = (0..size as i32).step_by(8);
                stores
                    .extend(words.map(|word| (at.ins().load(types::I64, flags, value, word), offset + word)));
            }
            (Some(offset), _, ArgumentExtension::Sext) => {
                stores.push((at.ins().sextend(types::I64, value), offset));
            }
            (Some(offset), _, ArgumentExtension::Uext) => {
                stores.push((at.ins().uextend(types::I64, value), offset));
            }
            (Some(offset), ..) => stores.push((value, offset)),
        }
    }
    // A structure may come from the very arguments that these overwrite, so all is read by now.
    for (value, offset) in stores {
        at.ins().store(flags, value, frame, offset);
    }
    match at.func.dfg.insts[call] {
        InstructionData::Call { func_ref, .. } => at.ins().return_call(func_ref, &args),
        _ => {
            let callee = at.func.dfg.inst_args(call)[0];
            at.ins().return_call_indirect(handle, callee, &args)
        }
    };
    while at.current_inst().is_some() {
        at.remove_inst();
    }
}
