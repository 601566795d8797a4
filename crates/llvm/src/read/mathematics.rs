//! The functions of C's mathematical library whose only effect is on `errno`.
//!
//! Clang declares them without attributes, and leaves it to LLVM's passes to know them by name and type.

use crate::types::Ty;
use loopwright_ir::Flags;

/// Those with at most one kind of error, and those that can have a domain error and a range error.
const WITH_ONE_ERROR: &str = "sqrt cbrt exp exp2 expm1 sinh cosh tanh atan asinh acos acosh cos erf erfc";
const WITH_BOTH_ERRORS: &str = "log log2 log10 log1p sin tan asin atanh";
const BINARY: &str = "pow atan2 hypot fmod";

/// The flags for the calls of a function that is declared, and not defined, with this name and type.
pub(super) fn flags(name: &str, result: Ty, params: &[Ty]) -> Flags {
    let stem = match result {
        Ty::DOUBLE => Some(name),
        Ty::FLOAT => name.strip_suffix('f'),
        _ => None,
    };
    let is_among = |names: &str, arity: usize| {
        names.split(' ').any(|known| Some(known) == stem)
            && params.len() == arity
            && params.iter().all(|&param| param == result)
    };
    if is_among(WITH_ONE_ERROR, 1) {
        Flags::SETS_ERRNO | Flags::ONE_ERROR
    } else if is_among(WITH_BOTH_ERRORS, 1) || is_among(BINARY, 2) {
        Flags::SETS_ERRNO
    } else {
        Flags::empty()
    }
}
