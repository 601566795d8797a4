//! Every operation at many widths: the machine code against the IR's table of semantics.

use loopwright_cranelift::Program;
use loopwright_ir::semantics::{Outcome, Shape, evaluate};
use loopwright_ir::{
    BinOp, CastOp, Flags, FloatPred, Int, IntPred, Module, Op, OverflowOp, Type, UnOp, verify,
};

const WIDTHS: [u8; 11] = [1, 3, 8, 16, 24, 32, 33, 48, 64, 65, 128];
const FLOATS: [Type; 2] = [Type::F32, Type::F64];

struct Case {
    op: Op,
    operands: Vec<Type>,
    results: Vec<Type>,
}

fn case(op: Op, operands: &[Type], results: &[Type]) -> Case {
    Case { op, operands: operands.to_vec(), results: results.to_vec() }
}

fn samples(ty: Type) -> Vec<u128> {
    let floats = [0.0, -0.0, 1.0, -2.5, 100.75, 3e9, -3e9, 1e19, 1e30, f64::INFINITY, f64::NAN];
    match ty {
        Type::F32 => floats.map(|x| (x as f32).to_bits().into()).to_vec(),
        Type::F64 => floats.map(|x| x.to_bits().into()).to_vec(),
        _ => {
            let width = ty.bits(64).unwrap();
            let (least, half) = (1 << (width - 1), 1u128 << (width / 2));
            let mixed = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
            let numbers = [0, 1, 2, 7, u128::from(width - 1), half, half - 1, half.wrapping_neg(), half / 2];
            let numbers = numbers.into_iter().chain([least, least - 1, u128::MAX, u128::MAX - 4, mixed]);
            numbers.map(|bits| Int::new(width, bits).unsigned()).collect()
        }
    }
}

fn is_nan(ty: Type, bits: u128) -> bool {
    ty == Type::F32 && f32::from_bits(bits as u32).is_nan()
        || ty == Type::F64 && f64::from_bits(bits as u64).is_nan()
}

fn check(cases: impl IntoIterator<Item = Case>) {
    let cases: Vec<Case> = cases.into_iter().collect();
    let mut module = Module::new(64);
    for (index, Case { op, operands, results }) in cases.iter().enumerate() {
        let func = module.define(&format!("f{index}"), operands, results);
        let (entry, params) = (func.entry(), func.params(func.entry()).to_vec());
        let inst = func.at_end(entry).inst(*op, Flags::empty(), &params, results);
        let results: Vec<_> = func.results(inst).collect();
        func.at_end(entry).ret(&results);
        verify(func).unwrap();
    }
    let mut jit = Program::from_ir(&module).unwrap().jit(&[]).unwrap();
    for (index, Case { op, operands, results }) in cases.iter().enumerate() {
        let mut tuples = vec![Vec::new()];
        for &ty in operands {
            let longer = |tuple: &Vec<u128>| {
                samples(ty).into_iter().map(|x| [&tuple[..], &[x]].concat()).collect::<Vec<_>>()
            };
            tuples = tuples.iter().flat_map(longer).collect();
        }
        let (name, mut compared) = (format!("f{index}"), 0);
        for args in tuples {
            let scalars: Vec<_> = args.iter().copied().map(Some).collect();
            let expected =
                match evaluate(*op, Flags::empty(), Shape::new(operands[0], results[0], 64), &scalars) {
                    Some(Outcome::One(Some(only))) => vec![only],
                    Some(Outcome::Two(Some(first), Some(second))) => vec![first, second],
                    _ => continue,
                };
            // SAFETY: the function is one operation, which is defined for these operands.
            let actual = unsafe { jit.call(&name, &args) }.unwrap();
            let both_nan = is_nan(results[0], expected[0]) && is_nan(results[0], actual[0]);
            assert!(
                actual == expected || both_nan,
                "{op:?} {operands:?} {args:x?}: {actual:x?}, not {expected:x?}"
            );
            compared += 1;
        }
        assert!(compared > 0, "{op:?} {operands:?} was never defined");
    }
}

#[test]
fn integer_arithmetic() {
    check(WIDTHS.map(Type::Int).into_iter().flat_map(|ty| {
        let binary = BinOp::ALL.iter().filter(|kind| !kind.is_float());
        let unary = UnOp::ALL.iter().filter(move |&&kind| {
            !kind.is_float() && (kind != UnOp::Bswap || ty.int_width().is_some_and(|width| width % 16 == 0))
        });
        (binary.map(move |&kind| case(Op::Binary(kind), &[ty, ty], &[ty])))
            .chain(unary.map(move |&kind| case(Op::Unary(kind), &[ty], &[ty])))
            .chain(IntPred::ALL.iter().map(move |&pred| case(Op::ICmp(pred), &[ty, ty], &[Type::I1])))
            .chain(
                OverflowOp::ALL.iter().map(move |&kind| case(Op::Overflow(kind), &[ty, ty], &[ty, Type::I1])),
            )
            .chain([Op::FunnelLeft, Op::FunnelRight].map(|op| case(op, &[ty; 3], &[ty])))
            .chain([case(Op::Select, &[Type::I1, ty, ty], &[ty]), case(Op::Freeze, &[ty], &[ty])])
    }));
}

#[test]
fn float_arithmetic() {
    check(FLOATS.into_iter().flat_map(|ty| {
        let binary = BinOp::ALL.iter().filter(|kind| kind.is_float());
        let unary = UnOp::ALL.iter().filter(|kind| kind.is_float());
        (binary.map(move |&kind| case(Op::Binary(kind), &[ty, ty], &[ty])))
            .chain(unary.map(move |&kind| case(Op::Unary(kind), &[ty], &[ty])))
            .chain(FloatPred::ALL.iter().map(move |&pred| case(Op::FCmp(pred), &[ty, ty], &[Type::I1])))
            .chain([case(Op::MulAdd, &[ty; 3], &[ty])])
    }));
}

#[test]
fn conversions() {
    let mut casts = vec![(CastOp::FpExt, Type::F32, Type::F64), (CastOp::FpTrunc, Type::F64, Type::F32)];
    casts.extend([(CastOp::Bitcast, Type::F32, Type::I32), (CastOp::Bitcast, Type::I64, Type::F64)]);
    for ty in WIDTHS.map(Type::Int) {
        for wider in WIDTHS.map(Type::Int).into_iter().filter(|&wider| wider > ty) {
            casts.extend([(CastOp::ZExt, ty, wider), (CastOp::SExt, ty, wider), (CastOp::Trunc, wider, ty)]);
        }
        for float in FLOATS {
            casts.extend([CastOp::SiToFp, CastOp::UiToFp].map(|kind| (kind, ty, float)));
            casts.extend([CastOp::FpToSi, CastOp::FpToUi].map(|kind| (kind, float, ty)));
        }
        casts.extend([(CastOp::PtrToInt, Type::Ptr, ty), (CastOp::IntToPtr, ty, Type::Ptr)]);
    }
    check(casts.into_iter().map(|(kind, from, to)| case(Op::Cast(kind), &[from], &[to])));
}
