//! Tests the symbolic table of semantics against the concrete one, and with it both ways to write a formula.

use crate::operations::{Signature, draw_bits};
use crate::semantics::{Scalar, evaluate};
use crate::smt::{Answer, Formulas, Solver, Term, Theory};
use crate::{Ledger, Topic, Verdict};
use loopwright_ir::semantics::{self as concrete, Outcome, Shape};
use loopwright_ir::{Flags, Int, Op, Type};
use loopwright_testgen::{Dice, bytes_from_seed};
use std::io;

const INTEGERS: [Type; 6] = [Type::I1, Type::Int(5), Type::I8, Type::I32, Type::I64, Type::I128];
/// The sets of operands in one question.
const SAMPLES: usize = 24;

/// Has the solver compute each operation at each type for operands drawn from `seed`.
///
/// # Errors
/// If the solver fails.
pub fn compare_tables(solver: &mut Solver, seed: u64, ledger: &mut Ledger) -> io::Result<()> {
    let signatures = Signature::all(&INTEGERS, &[Type::F32, Type::F64]);
    for (index, signature) in (0..).zip(&signatures).filter(|(_, signature)| signature.op != Op::Freeze) {
        let bytes = bytes_from_seed(seed.wrapping_mul(signatures.len() as u64).wrapping_add(index));
        let (dice, formulas) = (&mut Dice::new(&bytes), &Formulas::default());
        let mut draw = |_| {
            let operand = |&ty: &Type| Some(draw_bits(dice, ty).unsigned()).filter(|_| !dice.one_in(10));
            let (args, flags) =
                (signature.operands.iter().map(operand).collect::<Vec<_>>(), signature.draw_flags(dice));
            (agreement(formulas, signature, flags, &args), flags, args)
        };
        let samples: Vec<_> = (0..SAMPLES).map(&mut draw).collect();
        let mut verdict = Verdict::Proved;
        for theory in [Theory::Bits, Theory::Integers] {
            let exact = || samples.iter().filter(|sample| Solver::is_exact(sample.0, theory));
            if solver.solve(!formulas.all(exact().map(|sample| sample.0)), &[], &[theory])? == Answer::Never {
                continue;
            }
            for (agrees, flags, args) in exact() {
                match solver.solve(!*agrees, &[], &[theory])? {
                    Answer::Never => {}
                    Answer::TimedOut if verdict != Verdict::Proved => {}
                    Answer::TimedOut => verdict = Verdict::TimedOut,
                    Answer::With(_) => {
                        verdict = Verdict::Refuted(format!("; {theory:?}, {flags:?}, {args:x?}\n"))
                    }
                }
            }
        }
        ledger.note(Topic::Table, verdict, || format!("; {signature:?}\n"));
    }
    Ok(())
}

/// Whether both tables give the same.
fn agreement<'f>(
    formulas: &'f Formulas,
    signature: &Signature,
    flags: Flags,
    args: &[concrete::Scalar],
) -> Term<'f> {
    let scalar = |(value, ty): (&concrete::Scalar, &Type)| Scalar {
        bits: formulas.number(Int::new(ty.bits(64).expect("it is a scalar"), value.unwrap_or(1))),
        poison: formulas.truth(value.is_none()),
    };
    let Signature { op, operands, results } = signature;
    let symbolic: Vec<Scalar<'f>> = args.iter().zip(operands).map(scalar).collect();
    let twin =
        evaluate(*op, flags, [operands[0], results[0]], 64, &symbolic).expect("the twin has the operation");
    let expected = match concrete::evaluate(*op, flags, Shape::new(operands[0], results[0], 64), args) {
        Some(Outcome::One(result)) => vec![result],
        Some(Outcome::Two(result, overflowed)) => vec![result, overflowed],
        Some(Outcome::Undefined) => return twin.undefined,
        Some(Outcome::Trap) => return twin.traps & !twin.undefined,
        _ => return formulas.truth(false),
    };
    let pairs = expected.iter().zip(results).map(scalar).zip(twin.results);
    !twin.undefined & !twin.traps & formulas.all(pairs.map(|(a, b)| a.is_refined_by(b) & b.is_refined_by(a)))
}
