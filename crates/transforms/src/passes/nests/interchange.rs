//! Interchange: put the loop with the cheapest iterations innermost.
//!
//! ```text
//!   for j                              for i
//!     for i                     =>       for j
//!       y[j] += a[i][j] * x[i]             y[j] += a[i][j] * x[i]
//! ```
//! Legal if the outermost distance other than 0 of each dependence keeps its sign. Then each byte sees the
//! same accesses in the same order, and floating-point results do not change.

use super::Reason;
use super::dependences::NestDependences;
use super::distribute::Distribution;
use super::locality::{Walk, walks};
use super::nest::{Nest, chain};
use super::schedule::Schedule;
use crate::driver::LoopView;
use loopwright_ir::Disabled;
use loopwright_loops::Loop;
use loopwright_memory::Distance;
use std::cmp::Reverse;

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Schedule, Reason> {
    let mut nest = Nest::new(view, &chain(view, lp)?, Disabled::INTERCHANGE)?;
    let deps = NestDependences::new(view, lp);
    let parts = Distribution::new(view, &nest, &deps)?;
    let walks = walks(view, &nest, &parts, &deps);
    let depths = 0..nest.levels.len();
    let costs: Vec<u64> = depths.clone().map(|depth| cost_as_innermost(view, &walks, depth)).collect();
    let mut wishes: Vec<usize> = depths.collect();
    wishes.sort_by_key(|&depth| Reverse(costs[depth]));

    // An order that leaves the root in place is found when the loop inside it has its turn.
    let mut order = nearest_legal(&wishes, &parts.dependences);
    let is_wished = wishes[0] != 0;
    if order[0] == 0 && view.force {
        wishes.sort_by_key(|&depth| depth == 0);
        order = nearest_legal(&wishes, &parts.dependences);
    }
    if order[0] == 0 {
        return Err(if is_wished || view.force { Reason::Dependence } else { Reason::BestOrder });
    }
    if !view.force {
        let (old, new) = order.iter().copied().enumerate().rfind(|(old, new)| old != new).unwrap_or_default();
        if costs[new] * 4 >= costs[old] * 3 {
            return Err(Reason::BestOrder);
        }
        let enough = view.target.min_inner_backedges();
        if [old, new].iter().any(|&depth| nest.constant_last(depth).is_some_and(|last| last < enough)) {
            return Err(Reason::FewTrips);
        }
        nest.test.require_at_least(nest.levels[new].last, enough);
    }
    deps.finish(&mut nest.test)?;
    Ok(Schedule { tiles: vec![None; order.len()], nest, parts, order })
}

/// The new bytes of cache that an iteration brings in. Updating one place again and again is a chain of
/// dependent operations, which neither overlap nor vectorize; that counts as a part of a line.
fn cost_as_innermost(view: &LoopView<'_>, walks: &[Walk], depth: usize) -> u64 {
    let is_chain = walks.iter().any(|walk| walk.writes && walk.strides[depth] == 0);
    let bytes: u64 = walks.iter().map(|walk| walk.strides[depth]).sum();
    bytes + if is_chain { u64::from(view.target.cache_line) / 4 } else { 0 }
}

/// Fills each position, from the outside in, with the first loop of `wishes` that may stand there. The
/// outermost of the remaining loops always may.
fn nearest_legal(wishes: &[usize], dependences: &[Vec<Distance>]) -> Vec<usize> {
    let mut order = Vec::new();
    while let Some(&next) = wishes.iter().find(|&&depth| {
        !order.contains(&depth) && !dependences.iter().any(|distances| reverses(distances, &order, depth))
    }) {
        order.push(next);
    }
    order
}

/// Whether `next`, right inside the loops `placed`, could carry a dependence against its old direction.
///
/// `a[i][j] = a[i - 1][j + 1]` has the distances `(1, -1)`. The loop of `i` carried it forward, and that of `j`
/// would carry it backward. A placed loop whose distance cannot be 0 has settled the order already.
fn reverses(distances: &[Distance], placed: &[usize], next: usize) -> bool {
    let new = distances[next];
    let may_have_carried =
        |&old: &usize| !placed.contains(&old) && distances[..old].iter().all(|d| d.allows(0));
    placed.iter().all(|&depth| distances[depth].allows(0))
        && (0..next).filter(may_have_carried).any(|old| {
            (distances[old].may_be_forward() && new.may_be_backward())
                || (distances[old].may_be_backward() && new.may_be_forward())
        })
}
