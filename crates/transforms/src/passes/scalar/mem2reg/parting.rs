//! Variables whose address is taken only on a way out, as for the message of a failed assertion.
//!
//! ```text
//!   loop:  store slot, i                     loop:  store slot, i            now promoted
//!          br i < n, loop, fail       =>            br i < n, loop, fail
//!   fail:  panic(slot)                       fail:  memcpy copy, slot
//!                                                   panic(copy)
//! ```
//! Legal because no use of the slot can follow that block, and none before it has seen its address.

use crate::driver::Graphs;
use loopwright_ir::{Block, Flags, Function, Inst, Op, Type, Use};

/// Larger variables are no counters, and their copies would take much stack.
const MAX_BYTES: u32 = 16;
/// The most blocks that are searched after a way out.
const MAX_FOLLOWERS: usize = 32;

/// Gives each such block a copy of its own. Returns whether there were any.
pub fn copy_for_ways_out(func: &mut Function, graphs: &Graphs, alloca: Inst) -> bool {
    let Some((size, blocks)) = ways_out(func, graphs, alloca) else { return false };
    let (slot, op, notes) = (func.result(alloca), func.op(alloca), func.notes(alloca));
    for block in blocks {
        let copy = func.before(alloca).annotated(notes).value(op, Flags::empty(), &[], Type::Ptr);
        let is_moved = |site: &Use| func.use_block(*site) == block && !is_marker(func, *site);
        func.uses(slot)
            .filter(is_moved)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|site| func.set_use(site, copy));
        let size = func.int(func.offset_type(), size.into());
        func.at_start(block).inst(Op::MemCopy, Flags::empty(), &[copy, slot, size], &[]);
    }
    true
}

fn is_marker(func: &Function, site: Use) -> bool {
    matches!(site, Use::Operand(inst, _) if matches!(func.op(inst), Op::LifetimeStart | Op::LifetimeEnd))
}

/// The size of the slot and the cold blocks that take its address, if a loop stores to it.
fn ways_out(func: &Function, Graphs { dom, loops, .. }: &Graphs, alloca: Inst) -> Option<(u32, Vec<Block>)> {
    let Op::Alloca(access) = func.op(alloca) else { return None };
    let (mut ways_out, mut users, mut stores) = (Vec::new(), Vec::new(), Vec::new());
    for site in func.uses(func.result(alloca)) {
        let (Use::Operand(inst, at), block) = (site, func.use_block(site)) else { return None };
        match (func.op(inst), at) {
            _ if func.flags(inst).contains(Flags::VOLATILE) || access.size() > MAX_BYTES => return None,
            (Op::LifetimeStart, _) if func.is_cold(block) => return None,
            (Op::LifetimeStart | Op::LifetimeEnd, _) => continue,
            (Op::Store(_), 0) => stores.push(block),
            (Op::Load(_), _) => {}
            _ if func.is_cold(block) => ways_out.push(block),
            _ => return None,
        }
        users.push(block);
    }
    ways_out.sort_unstable();
    ways_out.dedup();
    let is_last_use = |&block: &Block| {
        let (mut reached, mut next) = (vec![block], 0);
        while let Some(&from) = reached.get(next).filter(|_| next < MAX_FOLLOWERS) {
            for target in func.outgoing(from).iter().map(|&edge| func.target(edge)) {
                if users.contains(&target) {
                    return false;
                }
                reached.extend((!reached.contains(&target)).then_some(target));
            }
            next += 1;
        }
        next == reached.len() && stores.iter().any(|&store| dom.strictly_dominates(store, block))
    };
    let is_stored_in_a_loop = stores.iter().any(|&block| loops.innermost(block).is_some());
    (is_stored_in_a_loop && (1..=MAX_FOLLOWERS).contains(&ways_out.len()) && ways_out.iter().all(is_last_use))
        .then_some((access.size(), ways_out))
}
