//! The intrinsics of LLVM that the IR keeps as calls.

use crate::error::{Refusal, refuse};
use crate::lower::{Environment, Site, Values};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{
    self as clif, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, TrapCode, types,
};
use loopwright_ir::Type;
use smallvec::smallvec;

/// Those that are the function of the same name in the C library.
const LIBRARY: &[&str] = &[
    "acos", "asin", "atan", "atan2", "cos", "cosh", "exp", "exp10", "exp2", "ldexp", "llrint", "llround",
    "log", "log10", "log2", "lrint", "lround", "pow", "round", "sin", "sinh", "tan", "tanh",
];

/// Those that only inform an optimizer or a debugger.
const HINTS: &[&str] = &["assume", "dbg", "donothing", "prefetch", "sideeffect", "var"];

/// Emits the call to `llvm.NAME`, whose name ends in the types that it is used at.
pub(super) fn emit(
    env: &mut dyn Environment,
    at: &mut FuncCursor<'_>,
    name: &str,
    site: &Site<'_>,
    returns: &[clif::Type],
) -> Result<Values, Refusal> {
    let stem = name.split('.').next().unwrap_or(name);
    let func = site.func;
    let is_usual =
        |value| func.ty(value).int_width().is_none_or(|width| matches!(width, 1 | 8 | 16 | 32 | 64));
    let mut values = func.args(site.inst).iter().copied().chain(func.results(site.inst));
    let result = match returns.first().copied() {
        None if matches!(name.split('.').nth(1), Some("inline")) && matches!(stem, "memcpy" | "memset") => {
            return bulk(env, at, stem, site.args).map(|()| Values::new());
        }
        Some(ty) if returns.len() == 2 && ty.is_float() && site.args.len() == 1 => {
            return pair(env, at, stem, site.args[0], returns)?
                .map_or_else(|| refuse(format!("@llvm.{name}")), Ok);
        }
        None if HINTS.contains(&stem) => return Ok(Values::new()),
        None if matches!(stem, "trap" | "ubsantrap" | "debugtrap") => {
            let always = at.ins().iconst(types::I8, 1);
            at.ins().trapnz(always, TrapCode::unwrap_user(1));
            return Ok(Values::new());
        }
        Some(ty) if func.results(site.inst).len() == 1 && values.all(is_usual) => {
            match instruction(at, stem, site, ty) {
                Some(result) => Some(result),
                None => routine(env, at, stem, site.args, ty)?,
            }
        }
        _ => None,
    };
    result.map_or_else(|| refuse(format!("@llvm.{name}")), |result| Ok(smallvec![result]))
}

fn instruction(at: &mut FuncCursor<'_>, stem: &str, site: &Site<'_>, ty: clif::Type) -> Option<clif::Value> {
    let on_bytes = site.func.args(site.inst).get(1).is_some_and(|&arg| site.func.ty(arg) != Type::I1);
    Some(match (stem, site.args) {
        ("expect" | "threadlocal" | "launder" | "strip" | "annotation" | "ptr", &[x, ..]) => x,
        // `is.constant`, and then `is.fpclass`.
        ("is", &[_]) => at.ins().iconst(ty, 0),
        ("is", &[x, _]) => {
            class_test(at, x, site.func.as_int(*site.func.args(site.inst).get(2)?)?.unsigned())?
        }
        ("ptrmask", &[pointer, mask]) if at.func.dfg.value_type(mask) == ty => at.ins().band(pointer, mask),
        ("objectsize", &[_, least, ..]) => {
            let zero = at.ins().iconst(ty, 0);
            let most = at.ins().bnot(zero);
            at.ins().select(least, zero, most)
        }
        ("floor", &[x]) => at.ins().floor(x),
        ("ceil", &[x]) => at.ins().ceil(x),
        ("trunc", &[x]) => at.ins().trunc(x),
        ("rint" | "nearbyint" | "roundeven", &[x]) => at.ins().nearest(x),
        ("copysign", &[x, y]) => at.ins().fcopysign(x, y),
        ("minimum", &[x, y]) => at.ins().fmin(x, y),
        ("maximum", &[x, y]) => at.ins().fmax(x, y),
        // Unlike C's `fmin` and `fmax`, these put -0 below +0 and pass over a signalling NaN.
        ("minnum" | "maxnum" | "minimumnum" | "maximumnum", &[x, y]) => {
            let [x, y] = [(x, y), (y, x)].map(|(own, other)| {
                let is_nan = at.ins().fcmp(FloatCC::Unordered, own, own);
                at.ins().select(is_nan, other, own)
            });
            if stem.starts_with("min") { at.ins().fmin(x, y) } else { at.ins().fmax(x, y) }
        }
        ("fma", &[x, y, z]) => at.ins().fma(x, y, z),
        ("bitreverse", &[x]) if on_bytes => at.ins().bitrev(x),
        ("fptosi", &[x]) if ty.bits() >= 32 => at.ins().fcvt_to_sint_sat(ty, x),
        ("fptoui", &[x]) if ty.bits() >= 32 => at.ins().fcvt_to_uint_sat(ty, x),
        ("sadd" | "ssub", &[x, y]) if on_bytes => {
            let (wrapped, overflows) =
                if stem == "sadd" { at.ins().sadd_overflow(x, y) } else { at.ins().ssub_overflow(x, y) };
            // An overflow goes the way of the first operand's sign.
            let sign = at.ins().sshr_imm_u(x, i64::from(ty.bits() - 1));
            let limit = at.ins().bxor_imm_u(sign, i64::MAX >> (64 - ty.bits()));
            at.ins().select(overflows, limit, wrapped)
        }
        ("ucmp" | "scmp", &[x, y]) if on_bytes => {
            let less = if stem == "ucmp" { IntCC::UnsignedLessThan } else { IntCC::SignedLessThan };
            let (above, below) = (at.ins().icmp(less, y, x), at.ins().icmp(less, x, y));
            let order = at.ins().isub(above, below);
            if ty == types::I8 { order } else { at.ins().sextend(ty, order) }
        }
        _ => return None,
    })
}

/// Whether the float `x` is in one of the classes that `mask` has a bit for. Sorted by their bits without the
/// sign, the floats are: zero, subnormal, normal, infinite, signalling NaN and quiet NaN.
fn class_test(at: &mut FuncCursor<'_>, x: clif::Value, mask: u128) -> Option<clif::Value> {
    let (ty, fraction) = match at.func.dfg.value_type(x) {
        types::F32 => (types::I32, f32::MANTISSA_DIGITS - 1),
        types::F64 => (types::I64, f64::MANTISSA_DIGITS - 1),
        _ => return None,
    };
    let (sign, least_normal) = (1u64 << (ty.bits() - 1), 1u64 << fraction);
    let (infinity, quiet) = (sign - least_normal, sign - least_normal / 2);
    // Each range of bits with its class when positive and when negative.
    let classes = [
        (0..1, 6, 5),
        (1..least_normal, 7, 4),
        (least_normal..infinity, 8, 3),
        (infinity..infinity + 1, 9, 2),
        (infinity + 1..quiet, 0, 0),
        (quiet..sign, 1, 1),
    ];
    let (bits, mut found) = (at.ins().bitcast(ty, MemFlagsData::new(), x), at.ins().iconst(types::I8, 0));
    for (range, positive, negative) in classes {
        for (class, sign) in [(positive, 0), (negative, sign)] {
            if mask >> class & 1 == 1 {
                let [start, length] =
                    [sign + range.start, range.end - range.start].map(|n| at.ins().iconst(ty, n as i64));
                let distance = at.ins().isub(bits, start);
                let is_inside = at.ins().icmp(IntCC::UnsignedLessThan, distance, length);
                found = at.ins().bor(found, is_inside);
            }
        }
    }
    Some(found)
}

/// `memcpy.inline` or `memset.inline`.
fn bulk(
    env: &mut dyn Environment,
    at: &mut FuncCursor<'_>,
    stem: &str,
    args: &[clif::Value],
) -> Result<(), Refusal> {
    let &[to, source, size, _] = args else { return refuse(format!("this @llvm.{stem}.inline")) };
    let pointer = at.func.dfg.value_type(to);
    let mut widened = |value| match at.func.dfg.value_type(value) {
        ty if ty.is_int() && ty.bits() < pointer.bits() => at.ins().uextend(pointer, value),
        _ => value,
    };
    let args = [to, widened(source), widened(size)];
    env.library(at, stem, &args, pointer).map(drop)
}

/// An intrinsic of the float `x` with two results, of which the C library hands the second back in memory.
fn pair(
    env: &mut dyn Environment,
    at: &mut FuncCursor<'_>,
    stem: &str,
    x: clif::Value,
    returns: &[clif::Type],
) -> Result<Option<Values>, Refusal> {
    let suffix = if returns[0] == types::F32 { "f" } else { "" };
    let mut call = |at: &mut FuncCursor<'_>, name: &str, args: &[clif::Value]| {
        env.library(at, &format!("{name}{suffix}"), args, returns[0])
    };
    Ok(Some(match (stem, returns[1]) {
        ("sincos", _) => smallvec![call(at, "sin", &[x])?, call(at, "cos", &[x])?],
        ("modf", second) | ("frexp", second @ types::I32) => {
            let slot = at.func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3));
            let room = at.ins().stack_addr(types::I64, slot, 0);
            let first = call(at, stem, &[x, room])?;
            smallvec![first, at.ins().load(second, MemFlagsData::trusted(), room, 0)]
        }
        _ => return Ok(None),
    }))
}

fn routine(
    env: &mut dyn Environment,
    at: &mut FuncCursor<'_>,
    stem: &str,
    args: &[clif::Value],
    ty: clif::Type,
) -> Result<Option<clif::Value>, Refusal> {
    let is_single = args.first().is_some_and(|&arg| at.func.dfg.value_type(arg) == types::F32);
    let name = match stem {
        "powi" => {
            return env.library(at, if is_single { "__powisf2" } else { "__powidf2" }, args, ty).map(Some);
        }
        _ if LIBRARY.contains(&stem) => stem,
        _ => return Ok(None),
    };
    env.library(at, &format!("{name}{}", if is_single { "f" } else { "" }), args, ty).map(Some)
}
