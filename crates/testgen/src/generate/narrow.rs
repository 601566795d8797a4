//! Turns a program for pointers of 64 bits into one for 32.

use super::repair;
use crate::tidy;
use loopwright_ir::text::parse;
use loopwright_ir::{BinOp, CastOp, Flags, Function, Inst, Module, Op, Type, Value};

/// Marks the instructions that are made here, whose flags have yet to be tried.
const NAME: &str = "narrow";
/// How many operations deep an offset is computed anew.
const DEPTH: u32 = 6;

pub(crate) fn narrow_pointers(mut module: Module, calls: &[Vec<String>]) -> Module {
    for func in &mut module.functions {
        let insts = func.blocks().flat_map(|block| func.insts(block));
        for inst in insts.filter(|&inst| func.op(inst) == Op::PtrAdd).collect::<Vec<_>>() {
            let offset = narrowed(func, inst, func.args(inst)[1], DEPTH);
            func.set_arg(inst, 1, offset);
        }
        tidy::remove_dead_insts(func);
    }
    let order = if module.globals.is_big_endian() { ", big_endian" } else { "" };
    module.globals.set_big_endian(false);
    let text = module.to_string().replacen('\n', &format!("\ntarget [pointer_bits(32){order}]\n"), 1);
    let mut module =
        parse(&text).unwrap_or_else(|error| panic!("{error}, at byte {} of\n{text}", error.offset));

    let mut spared = Vec::new();
    for func in &module.functions {
        let is_new = |inst| {
            func.results(inst)
                .any(|result| func.value_name(result).is_some_and(|name| name.starts_with(NAME)))
        };
        let insts = func.blocks().flat_map(|block| func.insts(block));
        spared.extend(insts.filter(|&inst| !is_new(inst)).map(|inst| (func.symbol(), inst)));
    }
    repair::drop_false_flags(&mut module, calls, &spared);
    module
}

/// The low 32 bits of `value`, computed before `user` in 32 bits, as a front end for such a target would.
fn narrowed(func: &mut Function, user: Inst, value: Value, depth: u32) -> Value {
    use BinOp::{Add, Mul, Shl, Sub};
    if let Some(int) = func.as_int(value) {
        return func.int_constant(int.zext(32));
    }
    let (op, flags, args) = match func.def_op(value).filter(|_| depth > 0) {
        Some((Op::Cast(CastOp::SExt | CastOp::ZExt), &[narrow])) if func.ty(narrow) == Type::I32 => {
            return narrow;
        }
        Some((op @ Op::Binary(kind @ (Add | Sub | Mul | Shl)), &[a, b]))
            if kind != Shl || func.as_int(b).is_some_and(|amount| amount.unsigned() < 32) =>
        {
            let flags = func.def_inst(value).map(|inst| func.flags(inst)).unwrap_or_default();
            (op, flags, [a, b].map(|arg| narrowed(func, user, arg, depth - 1)).to_vec())
        }
        _ => (Op::Cast(CastOp::Trunc), Flags::NSW, vec![value]),
    };
    let result = func.before(user).value(op, flags, &args, Type::I32);
    func.set_value_name(result, NAME);
    result
}
