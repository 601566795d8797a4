//! Bit vectors as signed integers, with each wrap spelt out.
//!
//! That `i < n` and `n <= len` give `i + 1 <= len` takes the solver seconds in 64 bits, and no time in integers.
//! The sum of two bytes becomes `x = a + b; if x >= 128 then x - 256 else if x < -128 then x + 256 else x`.

use super::script::call;
use super::{Head, Node};

fn power(exponent: u32) -> String {
    match 1u128.checked_shl(exponent) {
        Some(number) => number.to_string(),
        None => format!("(* {} {})", power(127), power(exponent - 127)),
    }
}

/// Whether `number` is a signed integer of `width` bits.
pub(super) fn fits(number: &str, width: u32) -> String {
    format!("(and (<= (- {0}) {number}) (< {number} {0}))", power(width - 1))
}

/// Brings `number`, which has at most `bits` bits with its sign, into `width` bits.
fn wrap(number: String, bits: u32, width: u32) -> String {
    let (half, whole) = (power(width - 1), power(width));
    let wrapped = match bits.saturating_sub(width) {
        0 => return number,
        1 => format!("(ite (>= x {half}) (- x {whole}) (ite (< x (- {half})) (+ x {whole}) x))"),
        _ => format!("(ite {} x (- (mod (+ x {half}) {whole}) {half}))", fits("x", width)),
    };
    format!("(let ((x {number})) {wrapped})")
}

/// The definition of a term, or `None` if it is left free.
pub(super) fn define(nodes: &[Node], &Node { head, ref args, width, exact_bits }: &Node) -> Option<String> {
    let signed = |at: usize| format!("t{}", args[at]);
    let unsigned =
        |at: usize| format!("(ite (< {0} 0) (+ {0} {1}) {0})", signed(at), power(nodes[args[at]].width));

    let constant =
        args.get(1).and_then(|&arg| if let Head::Number(int) = nodes[arg].head { Some(int) } else { None });
    let amount = || constant.map(|int| int.unsigned()).filter(|&by| by < width.into()).map(|by| by as u32);
    let function = match head {
        Head::Variable | Head::Universal => return None,
        Head::Truth(truth) => return Some(truth.to_string()),
        Head::Number(int) if int.is_negative() => {
            return Some(format!("(- {})", int.signed().unsigned_abs()));
        }
        Head::Number(int) => return Some(int.unsigned().to_string()),
        Head::Resize { signed: false } if width > nodes[args[0]].width => return Some(unsigned(0)),
        Head::Resize { .. } => return Some(wrap(signed(0), exact_bits, width)),
        Head::Apply(function) => function,
    };
    Some(match function {
        "and" | "or" | "not" | "=" | "ite" => call(function, args),
        "bvslt" => call("<", args),
        "bvult" => format!("(< {} {})", unsigned(0), unsigned(1)),
        "bvadd" => wrap(call("+", args), exact_bits, width),
        "bvsub" => wrap(call("-", args), exact_bits, width),
        "bvmul" => wrap(call("*", args), exact_bits, width),
        // No result of a division by zero is ever used.
        "bvudiv" => wrap(format!("(div {} {})", unsigned(0), unsigned(1)), width + 1, width),
        "bvurem" => wrap(format!("(mod {} {})", unsigned(0), unsigned(1)), width + 1, width),
        "bvsdiv" | "bvsrem" => {
            let (a, b, op) = (signed(0), signed(1), if function == "bvsdiv" { "div" } else { "mod" });
            wrap(format!("(ite (< {a} 0) (- ({op} (- {a}) {b})) ({op} {a} {b}))"), width + 1, width)
        }
        "bvshl" => wrap(
            format!("(* {} {})", signed(0), power(amount()?)),
            nodes[args[0]].exact_bits + amount()?,
            width,
        ),
        "bvashr" => format!("(div {} {})", signed(0), power(amount()?)),
        "bvlshr" => wrap(format!("(div {} {})", unsigned(0), power(amount()?)), width + 1 - amount()?, width),
        "bvxor" if constant?.is_all_ones() => format!("(- (- {}) 1)", signed(0)),
        "bvand" => {
            // A mask of one run of ones keeps the difference of two remainders.
            let mask = constant?;
            let (low, high) = (mask.trailing_zeros(), width - mask.leading_zeros());
            if mask.is_zero() || mask.unsigned().count_ones() != high - low {
                return None;
            }
            let below =
                |bit| if bit == width { signed(0) } else { format!("(mod {} {})", signed(0), power(bit)) };
            format!("(- {} {})", below(high), below(low))
        }
        _ => return None,
    })
}
