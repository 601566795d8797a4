//! Builds a function that sums an array, verifies it and prints it.

use loopwright_ir::{Access, BinOp, Flags, IntPred, Module, Op, Type, VerifyError, verify};

fn main() -> Result<(), VerifyError> {
    let mut module = Module::new(64);
    let func = module.define("sum", &[Type::Ptr, Type::I64], &[Type::I32]);
    let entry = func.entry();
    let (array, length) = (func.params(entry)[0], func.params(entry)[1]);
    let [head, body, exit] = [(); 3].map(|()| func.add_block());
    // What changes from one iteration to the next is a parameter of the loop's header.
    let (index, sum) = (func.add_param(head, Type::I64), func.add_param(head, Type::I32));

    let first = [func.int(Type::I64, 0), func.int(Type::I32, 0)];
    func.at_end(entry).jump(head, &first);

    let mut at = func.at_end(head);
    let more = at.icmp(IntPred::Ult, index, length);
    at.branch(more, (body, &[]), (exit, &[]));

    let mut at = func.at_end(body);
    let bytes = at.binary_int(BinOp::Mul, index, 4);
    let address = at.ptr_add(array, bytes);
    let element = at.load(Type::I32, Access::new(4, 4), address);
    let next_sum = at.binary(BinOp::Add, sum, element);
    // `value` takes any operation, with flags.
    let one = at.int(Type::I64, 1);
    let next_index = at.value(Op::Binary(BinOp::Add), Flags::NUW, &[index, one], Type::I64);
    at.jump(head, &[next_index, next_sum]);

    func.at_end(exit).ret(&[sum]);

    verify(func)?;
    print!("{module}");
    Ok(())
}
