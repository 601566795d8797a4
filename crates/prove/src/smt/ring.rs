//! Multiplies out sums and products, which the solver is slow to see through: `(k + 1) * s` is `k * s + s`.

use super::{Head, Node};
use loopwright_ir::Int;
use std::collections::BTreeMap;

/// The most operations that are looked into, which keeps the work and the recursion small.
const MAX_OPERATIONS: u32 = 64;

/// The coefficient of each product of terms.
type Polynomial = BTreeMap<Vec<usize>, u128>;

/// Whether two terms are the same polynomial, modulo 2 to the power of their width.
pub(super) fn are_same(nodes: &[Node], a: usize, b: usize) -> bool {
    let width = nodes[a].width;
    let reduced = |id| {
        let terms = expand(nodes, id, width, &mut { MAX_OPERATIONS }).into_iter();
        terms.map(|(factors, times)| (factors, Int::new(width, times))).filter(|(_, times)| !times.is_zero())
    };
    (1..=128).contains(&width) && reduced(a).eq(reduced(b))
}

/// A polynomial with the same low `width` bits as the term.
fn expand(nodes: &[Node], id: usize, width: u32, fuel: &mut u32) -> Polynomial {
    let Node { head, ref args, .. } = nodes[id];
    *fuel = fuel.saturating_sub(1);
    let mut sum = Polynomial::new();
    let mut add = |mut factors: Vec<usize>, times: u128| {
        factors.sort_unstable();
        let coefficient = sum.entry(factors).or_default();
        *coefficient = coefficient.wrapping_add(times);
    };
    match head {
        Head::Number(number) => add(Vec::new(), number.unsigned()),
        _ if *fuel == 0 => add(vec![id], 1),
        Head::Resize { .. } if nodes[args[0]].width >= width => return expand(nodes, args[0], width, fuel),
        Head::Apply(function @ ("bvadd" | "bvsub" | "bvmul")) => {
            let [a, b] = [0, 1].map(|at| expand(nodes, args[at], width, fuel));
            if function == "bvmul" {
                for ((left, x), (right, y)) in
                    a.iter().flat_map(|left| b.iter().map(move |right| (left, right)))
                {
                    add([&left[..], right].concat(), x.wrapping_mul(*y));
                }
            } else {
                let sign = if function == "bvsub" { u128::MAX } else { 1 };
                a.into_iter().for_each(|(factors, times)| add(factors, times));
                b.into_iter().for_each(|(factors, times)| add(factors, times.wrapping_mul(sign)));
            }
        }
        _ => add(vec![id], 1),
    }
    sum
}
