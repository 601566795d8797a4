//! Mathematical functions, named as `floor`, `floorf` or `llvm.floor.f64`.

use crate::{Datum, Request, Stop};
use loopwright_ir::{Int, Type};

/// Runs `name` if it is one of them.
pub(super) fn call(name: &str, request: &Request<'_>) -> Option<Result<Datum, Stop>> {
    let ty = request.func.ty(request.func.results(request.inst).next()?);
    let name = match name.strip_prefix("llvm.") {
        Some(intrinsic) => intrinsic.split('.').next()?,
        None if ty == Type::F32 => name.strip_suffix('f')?,
        None => name,
    };
    let bits: Vec<u128> = request.args.iter().map(|arg| arg.bits).collect();
    let result = match ty {
        Type::F32 => {
            let numbers: Vec<f32> = bits.iter().map(|&bits| f32::from_bits(bits as u32)).collect();
            // Rounding through `f64` would round a fused product twice.
            let result = match (name, &numbers[..]) {
                ("fma", &[a, b, c]) => a.mul_add(b, c),
                _ => float(name, &numbers.iter().map(|&x| x.into()).collect::<Vec<f64>>())? as f32,
            };
            result.to_bits().into()
        }
        Type::F64 => float(name, &bits.iter().map(|&bits| f64::from_bits(bits as u64)).collect::<Vec<_>>())?
            .to_bits()
            .into(),
        _ => match (name, &bits[..]) {
            ("abs" | "labs" | "llabs", &[x]) => Int::new(ty.int_width()?, x).signed().unsigned_abs(),
            _ => return None,
        },
    };
    let is_poison = request.args.iter().any(|arg| arg.is_poison());
    let definite =
        request.args.iter().filter(|arg| !arg.is_poison()).try_for_each(|arg| arg.required().map(drop));
    Some(definite.map(|()| (!is_poison).then_some(result).into()))
}

fn float(name: &str, args: &[f64]) -> Option<f64> {
    Some(match (name, args) {
        ("fabs", &[x]) => x.abs(),
        ("sqrt", &[x]) => x.sqrt(),
        ("cbrt", &[x]) => x.cbrt(),
        ("floor", &[x]) => x.floor(),
        ("ceil", &[x]) => x.ceil(),
        ("trunc", &[x]) => x.trunc(),
        ("round", &[x]) => x.round(),
        ("rint" | "nearbyint" | "roundeven", &[x]) => x.round_ties_even(),
        ("exp", &[x]) => x.exp(),
        ("exp2", &[x]) => x.exp2(),
        ("log", &[x]) => x.ln(),
        ("log2", &[x]) => x.log2(),
        ("log10", &[x]) => x.log10(),
        ("sin", &[x]) => x.sin(),
        ("cos", &[x]) => x.cos(),
        ("tan", &[x]) => x.tan(),
        ("asin", &[x]) => x.asin(),
        ("acos", &[x]) => x.acos(),
        ("atan", &[x]) => x.atan(),
        ("tanh", &[x]) => x.tanh(),
        ("atan2", &[y, x]) => y.atan2(x),
        ("hypot", &[x, y]) => x.hypot(y),
        ("pow", &[x, y]) => x.powf(y),
        ("fmod", &[x, y]) => x % y,
        ("copysign", &[x, y]) => x.copysign(y),
        ("fmin" | "minnum", &[x, y]) => x.min(y),
        ("fmax" | "maxnum", &[x, y]) => x.max(y),
        ("fma", &[a, b, c]) => a.mul_add(b, c),
        _ => return None,
    })
}
