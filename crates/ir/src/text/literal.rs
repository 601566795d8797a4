//! Numbers.

use crate::{Int, Type};
use std::fmt;

/// The bits of a literal of type `ty`, such as `-1`, `0xff`, `true`, `1.5` or `null`, if it is one and fits.
///
/// An integer may be written signed or unsigned. A hexadecimal number gives the bits, of a float too.
pub fn parse_bits(text: &str, ty: Type) -> Option<u128> {
    let (negative, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
    let hex = digits.strip_prefix("0x");
    match (text, ty) {
        ("zero", _) | ("null", Type::Ptr) | ("false", Type::I1) => return Some(0),
        ("true", Type::I1) => return Some(1),
        (_, Type::F32) if hex.is_none() => return text.parse::<f32>().ok().map(|x| x.to_bits().into()),
        (_, Type::F64) if hex.is_none() => return text.parse::<f64>().ok().map(|x| x.to_bits().into()),
        _ if negative && !ty.is_int() => return None,
        _ => {}
    }
    let magnitude = u128::from_str_radix(hex.unwrap_or(digits), if hex.is_some() { 16 } else { 10 }).ok()?;
    let width = ty.bits(64)?;
    let (limit, bits) = if negative {
        (Int::signed_min(width), magnitude.wrapping_neg())
    } else {
        (Int::unsigned_max(width), magnitude)
    };
    (magnitude <= limit.unsigned()).then(|| Int::new(width, bits).unsigned())
}

/// The literal of type `ty` that has these bits.
pub fn display_bits(bits: u128, ty: Type) -> impl fmt::Display {
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits as u64));
    fmt::from_fn(move |f| match ty {
        Type::Int(width) => write!(f, "{}", Int::new(width.into(), bits)),
        Type::F32 if !single.is_nan() => write!(f, "{single:?}"),
        Type::F64 if !double.is_nan() => write!(f, "{double:?}"),
        Type::Ptr if bits == 0 => f.write_str("null"),
        Type::F32 | Type::F64 | Type::Ptr => write!(f, "{bits:#x}"),
        Type::Token | Type::Opaque(_) | Type::Vector(..) => f.write_str("zero"),
    })
}
