//! The intrinsics of LLVM that the IR keeps as calls.

use crate::error::{Refusal, refuse};
use crate::lower::{Environment, Site, Values};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, TrapCode, types};
use loopwright_ir::Type;
use smallvec::smallvec;

/// Those that are the function of the same name in the C library.
const LIBRARY: &[&str] = &[
    "acos", "asin", "atan", "atan2", "cos", "cosh", "exp", "exp10", "exp2", "ldexp", "llrint", "llround",
    "log", "log10", "log2", "lrint", "lround", "pow", "round", "sin", "sinh", "tan", "tanh",
];

/// Those that only inform an optimizer or a debugger.
const HINTS: &[&str] = &["dbg", "donothing", "prefetch", "sideeffect", "var"];

/// Emits the call to `llvm.NAME`, whose name ends in the types that it is used at.
pub(super) fn emit(
    env: &mut dyn Environment,
    at: &mut FuncCursor<'_>,
    name: &str,
    site: &Site<'_>,
    returns: Option<clif::Type>,
) -> Result<Values, Refusal> {
    let stem = name.split('.').next().unwrap_or(name);
    let func = site.func;
    let is_usual =
        |value| func.ty(value).int_width().is_none_or(|width| matches!(width, 1 | 8 | 16 | 32 | 64));
    let mut values = func.args(site.inst).iter().copied().chain(func.results(site.inst));
    let result = match returns {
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
        // `is.constant`; `is.fpclass` has two operands.
        ("is", &[_]) => at.ins().iconst(ty, 0),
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

fn routine(
    env: &mut dyn Environment,
    at: &mut FuncCursor<'_>,
    stem: &str,
    args: &[clif::Value],
    ty: clif::Type,
) -> Result<Option<clif::Value>, Refusal> {
    let is_single = args.first().is_some_and(|&arg| at.func.dfg.value_type(arg) == types::F32);
    let name = match stem {
        "minnum" => "fmin",
        "maxnum" => "fmax",
        "powi" => {
            return env.library(at, if is_single { "__powisf2" } else { "__powidf2" }, args, ty).map(Some);
        }
        _ if LIBRARY.contains(&stem) => stem,
        _ => return Ok(None),
    };
    env.library(at, &format!("{name}{}", if is_single { "f" } else { "" }), args, ty).map(Some)
}
