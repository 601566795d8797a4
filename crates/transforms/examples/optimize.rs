//! Builds a bounds-checked sum with the builder, optimizes it, and prints the result and the remarks.

use loopwright_ir::{Access, BinOp, Flags, Function, IntPred, Module, Op, Type, verify};
use loopwright_transforms::{Backend, Level, Options, Outcome, Pipeline, optimize};

/// `for i in 0..count { if i >= len { trap }; sum += data[i] }`
fn build_sum(func: &mut Function) {
    let &[data, len, count] = func.params(func.entry()) else { unreachable!("it has three parameters") };
    let [head, body, done] = ["head", "body", "done"].map(|name| {
        let block = func.add_block();
        func.set_block_name(block, name);
        block
    });
    let (index, sum) = (func.add_param(head, Type::I64), func.add_param(head, Type::I64));
    let zero = func.int(Type::I64, 0);
    func.at_end(func.entry()).jump(head, &[zero, zero]);

    let mut b = func.at_end(head);
    let more = b.icmp(IntPred::Ult, index, count);
    b.branch(more, (body, &[]), (done, &[]));

    let mut b = func.at_end(body);
    let outside = b.icmp(IntPred::Uge, index, len);
    b.inst(Op::TrapIf(1), Flags::empty(), &[outside], &[]);
    let offset = b.binary_int(BinOp::Mul, index, 8);
    let address = b.ptr_add(data, offset);
    let element = b.load(Type::I64, Access::new(8, 8), address);
    let next = [b.binary_int(BinOp::Add, index, 1), b.binary(BinOp::Add, sum, element)];
    b.jump(head, &next);

    func.at_end(done).ret(&[sum]);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut module = Module::new(64);
    let func = module.define("sum", &[Type::Ptr, Type::I64, Type::I64], &[Type::I64]);
    build_sum(func);
    verify(func)?;

    let mut options = Options::default();
    options.remarks = true;
    let report = optimize(&mut module, &Pipeline::standard(Level::O2, Backend::Llvm), &options)?;
    println!("{module}");
    for remark in report.remarks.iter().filter(|remark| remark.outcome == Outcome::Applied) {
        println!("{} at {}: {}", remark.pass, remark.header, remark.reason);
    }
    Ok(())
}
