//! The cycles that an iteration of a loop body takes under a recipe.
//!
//! While its data are near, it takes as long as the busiest unit of the processor needs, or as the longest chain from
//! one iteration to the next.

use super::{Kernel, Walk};
use crate::passes::nests::dependences::End;
use crate::passes::nests::search::Time;
use crate::passes::nests::search::recipes::{Block, Recipe};
use loopwright_ir::Op;

/// A vectorizer that runs after us pays for tests and for a long remainder.
const FOLLOWER_OVERHEAD: f64 = 1.1;

impl Kernel<'_> {
    /// What the innermost loop and the blocks of `recipe` cost, if the blocks fit the registers.
    pub fn effort(&self, recipe: &Recipe) -> Option<Effort> {
        let Some(&inner) = recipe.order.last() else { return self.block_effort(0, &[], &[]) };
        let follower = [Block { depth: inner, size: 2 * self.lanes, lanes: self.lanes }];
        let by_follower = recipe.blocks.is_empty() && self.is_vectorized_later(inner);
        let followed = by_follower.then(|| self.block_effort(inner, &follower, &[])).flatten();
        let (mut effort, blocks) = match followed {
            Some(effort) => (Effort { cycles: effort.cycles * FOLLOWER_OVERHEAD, ..effort }, &follower[..]),
            None => (self.block_effort(inner, &recipe.blocks, &recipe.panels)?, &recipe.blocks[..]),
        };
        // What a block leaves over runs without it. Unknown loops are often triangular or short.
        let whole = effort.cycles;
        for block in blocks {
            let (size, count) = (f64::from(block.size), self.trips.counts[block.depth]);
            // A vectorizer with wide registers finishes with narrower ones.
            let step =
                if followed.is_some() && self.target.vectorizer_follows() { size.min(8.0) } else { size };
            let left_over = if self.trips.are_known[block.depth] { count % step } else { size };
            let others: Vec<Block> = blocks.iter().filter(|&other| other != block).copied().collect();
            let slower = self
                .block_effort(inner, &others, &recipe.panels)
                .map_or(0.0, |without| without.cycles - whole);
            effort.cycles += left_over / count * slower.max(0.0);
        }
        Some(effort)
    }

    fn block_effort(&self, inner: usize, blocks: &[Block], panels: &[End]) -> Option<Effort> {
        let (target, lanes) = (self.target, blocks.iter().find(|block| block.lanes > 1));
        let points: f64 = blocks.iter().map(|block| f64::from(block.size)).product();
        // A loop without blocks is unrolled later, and then spends less on its counter.
        let (mut arithmetic, mut instructions) = (0.0, if blocks.is_empty() { 0.5 } else { 2.0 });
        for operation in self.operations.iter().filter(|operation| operation.depths >> inner & 1 == 1) {
            let own = blocks.iter().filter(|block| operation.depths >> block.depth & 1 == 1);
            let copies = |block: &Block| {
                f64::from(block.size / block.lanes)
                    * if block.lanes > 1 && operation.op != Op::MulAdd {
                        operation.vector_cost as f64
                    } else {
                        1.0
                    }
            };
            let count: f64 = own.map(copies).product();
            arithmetic += count * target.issue_time(operation.op, operation.is_float || lanes.is_some());
            instructions += count;
        }
        let usage = Usage::of(self, inner, blocks, panels);
        let spills = usage.spills(self, blocks)?;
        let loads = usage.loads + spills;
        // Some pointers share an index, but the code generators tend to step those of vectors one by one.
        instructions += loads + usage.stores + usage.shuffles + lanes.map_or(0.0, |_| usage.pointers / 2.0);
        if blocks.len() > usize::from(lanes.is_some())
            && (instructions > target.jammed_cost() || usage.pointers > target.streams())
        {
            return None;
        }
        // Copies that update one cell lengthen its chain. A vectorizer gives a sum accumulators of its own.
        let is_shared = |block: &&Block| {
            self.walks
                .iter()
                .any(|walk| walk.writes && walk.strides[block.depth] == 0 && walk.strides[inner] == 0)
        };
        let sharers: f64 = blocks
            .iter()
            .filter(|block| block.lanes == 1)
            .filter(is_shared)
            .map(|block| f64::from(block.size))
            .product();
        let limits = [
            arithmetic + usage.shuffles * target.shuffle_time(),
            loads / 2.0,
            usage.stores,
            instructions / target.sustained_issue(),
            self.chains[inner] * sharers,
        ];
        let step =
            blocks.iter().find(|block| block.depth == inner).map_or(1.0, |block| f64::from(block.size));
        // A wavefront fills and drains with few of its copies at work.
        let front: f64 = blocks
            .iter()
            .filter(|block| self.chains[block.depth] > 0.0)
            .map(|block| f64::from(block.size))
            .sum();
        let entry = (target.loop_entry_time()
            + 2.0 * usage.held.iter().sum::<f64>()
            + 2.0 * front * self.chains[inner])
            * step;
        // The units are never used quite evenly, so each instruction counts a little.
        let cycles = limits.into_iter().fold(0.0, f64::max) + instructions / 16.0;
        // Longer code must earn its size.
        let cycles = cycles * (1.0 + instructions / (8.0 * target.jammed_cost()));
        Some(Effort { cycles: cycles / points, entry: entry / points })
    }

    /// The cycles for one instance of the body, inside the loops at the depths `taken`. `effort` is that of `recipe`.
    pub fn time(&self, taken: &[usize], recipe: &Recipe, effort: Effort) -> f64 {
        // A size that was asked for is not held against the tile.
        let chosen_tile =
            |inner: usize| recipe.tile(inner).filter(|_| self.view.args.number("size").is_none());
        let trips =
            |&inner: &usize| chosen_tile(inner).map_or(f64::MAX, f64::from).min(self.trips.counts[inner]);
        let (computing, waiting) = (
            effort.cycles + effort.entry / recipe.order.last().map_or(f64::MAX, trips),
            self.miss_time(taken, recipe),
        );
        // The shorter of the two is half hidden behind the longer.
        computing.max(waiting) + computing.min(waiting) / 2.0
    }

    /// The same for the loops at the depths `open` as they are written.
    pub fn plain_time(&self, taken: &[usize], open: &[usize]) -> Time {
        let recipe = Recipe::plain(open.to_vec());
        let time =
            |effort: Effort| Time { total: self.time(taken, &recipe, effort), computing: effort.cycles };
        self.effort(&recipe).map(time).unwrap_or_default()
    }
}

/// The cycles for one instance of a body while its data are near.
#[derive(Clone, Copy)]
pub struct Effort {
    pub cycles: f64,
    /// What it would add if its innermost loop had one iteration.
    entry: f64,
}

/// What one iteration of an innermost loop does with memory and registers.
#[derive(Default)]
struct Usage {
    loads: f64,
    stores: f64,
    /// The instructions that move single elements into or out of lanes.
    shuffles: f64,
    /// The registers for cells that stay the same, for integers and for floats or vectors, and those that are written.
    held: [f64; 2],
    accumulators: [f64; 2],
    /// The addresses that need a register each.
    pointers: f64,
}

impl Usage {
    fn of(kernel: &Kernel<'_>, inner: usize, blocks: &[Block], panels: &[End]) -> Self {
        let (mut usage, lanes) = (Self::default(), blocks.iter().find(|block| block.lanes > 1));
        let mut cells: Vec<(&Walk, i64)> = Vec::new();
        for walk in &kernel.walks {
            let (mut offsets, is_copied) = (vec![walk.offset], panels.contains(&walk.end));
            for block in blocks.iter().filter(|block| walk.strides[block.depth] != 0) {
                let copies = (0..block.size)
                    .step_by(block.lanes as usize)
                    .map(|copy| i64::from(copy) * walk.strides[block.depth]);
                offsets = copies.flat_map(|step| offsets.iter().map(move |offset| offset + step)).collect();
            }
            let is_scattered =
                |block: &&Block| walk.strides[block.depth] != 0 && !walk.is_dense(block.depth) && !is_copied;
            let elements = lanes.filter(is_scattered).map_or(1.0, |block| {
                // A vectorizer loads a short stride whole, and picks from it.
                f64::from(block.lanes).min((walk.strides[block.depth].abs() / walk.size) as f64)
            });
            let class = usize::from(walk.is_float || lanes.is_some());
            for offset in offsets {
                let is_beside = |&(other, at): &(&Walk, i64), reach: i64| {
                    other.array == walk.array && other.strides == walk.strides && (at - offset).abs() <= reach
                };
                let is_new = !cells.iter().any(|cell| is_beside(cell, 0));
                if walk.strides[inner] == 0 {
                    usage.held[class] += f64::from(is_new);
                    usage.accumulators[class] += f64::from(walk.writes);
                } else {
                    let may_straddle = elements == 1.0
                        && !is_copied
                        && lanes.is_some_and(|block| walk.strides[block.depth] != 0);
                    let each = if may_straddle { kernel.target.unaligned_accesses() } else { elements };
                    let accesses =
                        [walk.reads && is_new, walk.writes].map(|is_made| f64::from(is_made) * each);
                    (usage.loads, usage.stores) = (usage.loads + accesses[0], usage.stores + accesses[1]);
                    usage.shuffles += if elements > 1.0 { accesses[0] + accesses[1] } else { 0.0 };
                    usage.pointers += f64::from(!cells.iter().any(|cell| is_beside(cell, 512)));
                }
                cells.push((walk, offset));
            }
        }
        usage
    }

    /// The loads that a lack of registers adds. `None` if not even the accumulators fit.
    fn spills(&self, kernel: &Kernel<'_>, blocks: &[Block]) -> Option<f64> {
        let available = |default: u32| f64::from(kernel.view.args.number("registers").unwrap_or(default));
        let registers = [
            available(kernel.target.int_registers) - self.pointers,
            available(kernel.target.float_registers),
        ];
        // A block in two directions keeps the operands of its shorter side while it goes along the other.
        let operands =
            if let [a, b] = blocks { f64::from((a.size / a.lanes).min(b.size / b.lanes)) } else { 0.0 };
        let free = [registers[0] - kernel.target.reserved_registers() as f64, registers[1] - operands - 2.0];
        let fits = blocks.is_empty() || (0..2).all(|class| self.accumulators[class] <= free[class].max(0.0));
        fits.then(|| (0..2).map(|class| (self.held[class] - free[class]).max(0.0)).sum())
    }
}
