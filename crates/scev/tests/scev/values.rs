//! The expressions of single operations.

use crate::analyse;
use loopwright_ir::semantics::{Outcome, Shape, evaluate};
use loopwright_ir::{BinOp, Flags, Int, Op, Type};

/// Rules take the constant operand for their mask or amount, and with two constants may take the wrong one.
#[test]
fn operations_on_two_constants_match_the_table() {
    let shape = Shape::new(Type::Int(4), Type::Int(4), 64);
    for &op in BinOp::ALL.iter().filter(|op| !op.is_float()) {
        for (a, b) in (0..256).map(|both| (both / 16, both % 16)) {
            let text = format!("fn @f() -> i4 {{\nentry:\n%r = {} i4 {a}, {b}\nret %r\n}}", op.name());
            let claimed = analyse(&text, |module, _, scev| {
                let func = &module.functions[0];
                scev.as_constant(scev.expr(func.result(func.first_inst(func.entry())?))?)
            });
            let outcome = evaluate(Op::Binary(op), Flags::empty(), shape, &[Some(a), Some(b)]);
            if let (Some(claimed), Some(Outcome::One(Some(bits)))) = (claimed, outcome) {
                assert_eq!(claimed, Int::new(4, bits), "{text}");
            }
        }
    }
}
