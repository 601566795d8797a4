//! The ways to run one loop body, ranked by the cost model.
//!
//! For a matrix product the first is: tiles of `i` and `k`, the order `j, i, k`, a block of 6 rows by 8 lanes, and a
//! panel for the operand that `i` leaves the same. Whether a recipe is legal shows when it is built.

use super::Freedom;
use super::kernel::{Array, Effort, Kernel, Walk};
use crate::passes::nests::Change;
use crate::passes::nests::dependences::End;
use crate::passes::nests::schedule::Kind;
use loopwright_ir::{Disabled, Request};
use std::cell::Cell;

/// Only so many loops change places. Any others stay outside them.
const MAX_MOVED: usize = 4;
/// Of blocks that differ in their sizes alone, so many are looked at more closely.
const MAX_SIZES: usize = 2;
const TILE_SIZES: [u32; 8] = [16, 32, 64, 128, 192, 256, 512, 1024];
/// A recipe that changes something, and one with a further tile, must bring the time down to these shares.
const CHANGE_MARGIN: f64 = 0.97;
const TILE_MARGIN: f64 = 0.92;
/// The size of a tile or a block that is asked for without one, and the greatest that a hint can ask for.
const DEFAULT_SIZE: u32 = 4;
const MAX_FACTOR: u32 = 32;

/// Iterations of one loop that run side by side, `lanes` of them in each register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Block {
    pub depth: usize,
    pub size: u32,
    pub lanes: u32,
}

/// Loops are named by their depth in the source.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Recipe {
    /// Sizes for the loops that stand around all others.
    pub tiles: Vec<(usize, u32)>,
    /// From the outside in.
    pub order: Vec<usize>,
    /// One with lanes comes last.
    pub blocks: Vec<Block>,
    /// The reads that are copied ahead of the last loop but one.
    pub panels: Vec<End>,
}

/// One loop of a recipe.
pub struct Step {
    pub depth: usize,
    pub kind: Kind,
    pub panels: Vec<End>,
    /// A block whose copies each need what the one before has just computed, and so should stay an iteration behind it.
    pub lags_behind: Option<usize>,
}

impl Step {
    /// Whether the same dependences are likely to rule out both.
    pub fn is_like(&self, other: &Self) -> bool {
        let kind = |step: &Self| {
            (std::mem::discriminant(&step.kind), matches!(step.kind, Kind::Copies { are_lanes: true, .. }))
        };
        (self.depth, kind(self), &self.panels) == (other.depth, kind(other), &other.panels)
    }
}

impl Recipe {
    pub fn plain(order: Vec<usize>) -> Self {
        Self { order, ..Self::default() }
    }

    pub fn tile(&self, depth: usize) -> Option<u32> {
        self.tiles.iter().find(|tile| tile.0 == depth).map(|tile| tile.1)
    }

    pub fn lanes(&self) -> Option<&Block> {
        self.blocks.last().filter(|block| block.lanes > 1)
    }

    /// Its loops from the outside in. `blocks` counts the blocks of the whole search.
    pub fn steps(&self, kernel: &Kernel<'_>, blocks: &Cell<usize>) -> Vec<Step> {
        let cap = kernel.view.args.number("size").unwrap_or(u32::MAX);
        let first = blocks.replace(blocks.get() + self.blocks.len());
        let step = |depth, kind| Step { depth, kind, panels: Vec::new(), lags_behind: None };
        let mut steps: Vec<Step> =
            self.tiles.iter().map(|&(depth, size)| step(depth, Kind::Tile(size))).collect();
        for (at, &depth) in self.order.iter().enumerate() {
            let block = self.blocks.iter().zip(first..).find(|(block, _)| block.depth == depth);
            let kind = block.map_or(Kind::Plain, |(&Block { size, lanes, .. }, id)| Kind::Block {
                id,
                size: size.min((cap / lanes).max(1) * lanes),
                lanes,
            });
            let step = steps.push_mut(step(depth, kind));
            if at + 2 == self.order.len() {
                step.panels.clone_from(&self.panels);
            } else if at + 1 == self.order.len() && kernel.chains[depth] > 0.0 {
                step.lags_behind =
                    self.blocks.iter().map(|block| block.depth).find(|&outer| kernel.chains[outer] > 0.0);
            }
        }
        let copies =
            |(block, id): (&Block, usize)| step(block.depth, Kind::Copies { id, are_lanes: block.lanes > 1 });
        steps.extend(self.blocks.iter().zip(first..).map(copies));
        steps
    }

    /// What it does that would not have happened anyway.
    pub fn changes(&self, kernel: &Kernel<'_>) -> Vec<Change> {
        let is_own = |block: &&Block| {
            self.order.last() != Some(&block.depth) || !kernel.is_vectorized_later(block.depth)
        };
        let blocks = self.blocks.iter().filter(is_own).map(|block| {
            if block.lanes > 1 { Change::Vectorized(block.size) } else { Change::Jammed(block.size) }
        });
        let changes = [
            (!self.order.is_sorted(), Change::Reordered),
            (!self.tiles.is_empty(), Change::Tiled),
            (!self.panels.is_empty(), Change::Packed),
        ];
        changes.into_iter().filter(|change| change.0).map(|change| change.1).chain(blocks).collect()
    }

    /// The loops that must be long for it to pay, and how long.
    pub fn extents(&self, kernel: &Kernel<'_>) -> Vec<(usize, u32)> {
        let least = kernel.target.min_inner_backedges() as u32 + 1;
        let moved =
            self.order.last().filter(|&&inner| inner + 1 < kernel.depth()).map(|&inner| (inner, least));
        let outer = self.blocks.iter().filter(|block| block.depth + 1 < kernel.depth());
        let side = if kernel.trips.is_triangular { kernel.target.min_blocked_triangle() } else { 0 };
        moved.into_iter().chain(outer.map(|block| (block.depth, block.size.max(side)))).collect()
    }
}

fn permutations(items: &[usize]) -> Vec<Vec<usize>> {
    items.iter().fold(vec![Vec::new()], |shorter, &item| {
        let insertions = |old: &Vec<usize>| {
            (0..=old.len()).rev().map(|at| [&old[..at], &[item], &old[at..]].concat()).collect::<Vec<_>>()
        };
        shorter.iter().flat_map(insertions).collect()
    })
}

/// The recipes for the loops at the depths `open`, which stand inside those `taken`, each with its time. The best comes
/// first, and one that changes something must be clearly better to come before the loops as they are.
pub fn ranked(kernel: &Kernel<'_>, taken: &[usize], open: &[usize], freedom: Freedom) -> Vec<(f64, Recipe)> {
    let catalogue = Catalogue { kernel, taken, open, freedom };
    let plain = (kernel.plain_time(taken, open).total, Recipe::plain(open.to_vec()));
    if let Some(requested) = catalogue.requested() {
        return requested.into_iter().map(|recipe| (0.0, recipe)).chain([plain]).collect();
    }
    let mut all = Vec::new();
    // No tile can make up for the time to compute.
    for (effort, recipe) in
        catalogue.untiled().into_iter().filter(|entry| entry.0.cycles < plain.0 || kernel.view.force)
    {
        all.extend(
            freedom.contains(Freedom::TILE).then(|| catalogue.tiled(recipe.clone(), effort)).flatten(),
        );
        all.push((kernel.time(taken, &recipe, effort), recipe));
    }
    let rank = |(time, recipe): &(f64, Recipe)| match recipe.changes(kernel).is_empty() {
        true if kernel.view.force => time + 1e9,
        true => time * CHANGE_MARGIN,
        // Each loop out of its place is a risk that the model does not see.
        false => time * (1.0 + 0.01 * recipe.order.iter().zip(open).filter(|(a, b)| a != b).count() as f64),
    };
    let mut all: Vec<_> =
        all.into_iter().map(|entry| (rank(&entry), entry)).filter(|entry| entry.0 < rank(&plain)).collect();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    all.into_iter().map(|entry| entry.1).chain([plain]).collect()
}

struct Catalogue<'c> {
    kernel: &'c Kernel<'c>,
    taken: &'c [usize],
    open: &'c [usize],
    freedom: Freedom,
}

impl Catalogue<'_> {
    fn is_disabled(&self, depth: usize, transform: Disabled) -> bool {
        self.kernel.hints[depth].disabled.contains(transform)
    }

    /// The recipes that an option or a hint asks for, whatever they cost. A dependence may cap a factor.
    fn requested(&self) -> Option<Vec<Recipe>> {
        let (view, plain) = (self.kernel.view, Recipe::plain(self.open.to_vec()));
        if self.freedom == Freedom::TILE && view.force {
            let size = view.args.number("size").unwrap_or(DEFAULT_SIZE);
            return Some(vec![Recipe {
                tiles: self.open.iter().map(|&depth| (depth, size)).collect(),
                ..plain
            }]);
        }
        let &[.., depth, _] = self.open else { return None };
        let factor = view.args.number("factor").or(match self.kernel.hints[depth].unroll_and_jam {
            Request::Factor(factor @ 2..) => Some(factor),
            Request::Full if self.kernel.trips.are_known[depth] => {
                Some(self.kernel.trips.counts[depth] as u32)
            }
            Request::Full | Request::Enable => Some(DEFAULT_SIZE),
            _ => (self.freedom == Freedom::JAM && view.force).then_some(DEFAULT_SIZE),
        });
        let factor = factor.filter(|_| {
            self.freedom.contains(Freedom::JAM) && !self.is_disabled(depth, Disabled::UNROLL_AND_JAM)
        })?;
        let jammed = |size: u32| Recipe { blocks: vec![Block { depth, size, lanes: 1 }], ..plain.clone() };
        Some((2..=factor.min(MAX_FACTOR)).rev().map(jammed).collect())
    }

    /// Whether any address moves in the loop at `depth`. One that only repeats the others often runs few times.
    fn walks(&self, depth: usize) -> bool {
        self.kernel.sweeps.iter().any(|sweep| sweep.strides[depth] != 0)
    }

    /// All orders with the best sizes of each kind of block, and no tiles but those of panels.
    fn untiled(&self) -> Vec<(Effort, Recipe)> {
        let moved = if self.freedom.contains(Freedom::REORDER) { MAX_MOVED } else { 1 };
        let (fixed, free) = self.open.split_at(self.open.len().saturating_sub(moved));
        let orders: Vec<Vec<usize>> =
            permutations(free).into_iter().map(|order| [fixed, &order].concat()).collect();
        let mut all = Vec::new();
        for &inner in free.iter().filter(|&&inner| self.walks(inner) || Some(&inner) == free.last()) {
            let (own, blocks) =
                (orders.iter().filter(|order| order.last() == Some(&inner)), self.blocks(inner));
            let recipes = |order: &[usize]| {
                blocks
                    .iter()
                    .map(|blocks| Recipe { blocks: blocks.clone(), ..Recipe::plain(order.to_vec()) })
                    .collect::<Vec<_>>()
            };
            // Without a panel, the effort depends on the innermost loop alone.
            for (effort, recipe) in self.best_sizes(recipes(&[inner])) {
                all.extend(
                    own.clone().map(|order| (effort, Recipe { order: order.clone(), ..recipe.clone() })),
                );
            }
            for order in own.filter(|_| self.freedom.contains(Freedom::RESHAPE | Freedom::TILE)) {
                all.extend(self.best_sizes(
                    recipes(order).into_iter().filter_map(|recipe| self.with_panels(recipe)).collect(),
                ));
            }
        }
        all
    }

    fn best_sizes(&self, recipes: Vec<Recipe>) -> Vec<(Effort, Recipe)> {
        let mut all: Vec<_> =
            recipes.into_iter().filter_map(|recipe| Some((self.kernel.effort(&recipe)?, recipe))).collect();
        // A larger block also saves trips to memory.
        let points =
            |recipe: &Recipe| recipe.blocks.iter().map(|block| f64::from(block.size)).product::<f64>();
        let price = |(effort, recipe): &(Effort, Recipe)| effort.cycles + 1.0 / points(recipe);
        all.sort_by(|a, b| price(a).total_cmp(&price(b)));
        let kind = |recipe: &Recipe| {
            recipe.blocks.iter().map(|block| (block.depth, block.lanes)).collect::<Vec<_>>()
        };
        let mut seen = Vec::new();
        all.retain(|(_, recipe)| {
            seen.push(kind(recipe));
            seen.iter().filter(|&other| Some(other) == seen.last()).count() <= MAX_SIZES
        });
        all
    }

    /// The blocks that may go with this innermost loop.
    fn blocks(&self, inner: usize) -> Vec<Vec<Block>> {
        let (kernel, mut all) = (self.kernel, vec![Vec::new()]);
        let depths = || self.open.iter().copied().rev().take(MAX_MOVED).filter(|&depth| self.walks(depth));
        let fits = |block: &Block| f64::from(block.size) <= kernel.trips.counts[block.depth];
        // Branches are mispredicted no less often in copies.
        let may_jam = |depth: usize| {
            self.freedom.contains(Freedom::JAM)
                && !kernel.branches
                && depth != inner
                && !self.is_disabled(depth, Disabled::UNROLL_AND_JAM)
        };
        let copies = |depth: usize| [2, 4, 6, 8].map(|size| Block { depth, size, lanes: 1 });
        let jams: Vec<Block> =
            depths().filter(|&depth| may_jam(depth)).flat_map(copies).filter(fits).collect();

        if self.freedom.contains(Freedom::VECTORIZE) && kernel.is_lanewise && kernel.may_vectorize() {
            let is_parallel = |&depth: &usize| {
                kernel.carries >> depth & 1 == 0
                    && kernel.walks.iter().all(|walk| !walk.writes || walk.is_dense(depth))
            };
            let registers = |depth: usize| {
                [1, 2, 4].map(|count| Block { depth, size: count * kernel.lanes, lanes: kernel.lanes })
            };
            for lanes in depths()
                .filter(|&depth| depth == inner || may_jam(depth))
                .filter(is_parallel)
                .flat_map(registers)
                .filter(fits)
            {
                all.push(vec![lanes]);
                all.extend(jams.iter().filter(|jam| jam.depth != lanes.depth).map(|&jam| vec![jam, lanes]));
            }
        }
        // Scalar copies would cost a loop the vectors that it would get.
        if !kernel.is_vectorized_later(inner) {
            all.extend(jams.iter().map(|&jam| vec![jam]));
            let small = || jams.iter().filter(|jam| jam.size <= 4);
            all.extend(
                small().flat_map(|&a| small().filter(move |b| b.depth > a.depth).map(move |&b| vec![a, b])),
            );
        }
        all
    }

    /// `recipe` with the tiles that shorten its time, and that time, unless there are none. One size at a time is changed.
    fn tiled(&self, mut recipe: Recipe, effort: Effort) -> Option<(f64, Recipe)> {
        // The tile of a panel can only shrink.
        let (kernel, of_panel) = (self.kernel, recipe.clone());
        let asked = kernel.view.args.number("size");
        let mut best = kernel.time(self.taken, &recipe, effort);
        let depths = recipe.order[1..].iter().rev().copied().collect::<Vec<_>>();
        for &depth in depths.iter().chain(&depths) {
            let block = recipe.blocks.iter().find(|block| block.depth == depth).map_or(1, |block| block.size);
            let sizes =
                asked.map(|_| 2).into_iter().chain(TILE_SIZES).map(|size| size.next_multiple_of(block));
            for size in sizes.filter(|&size| {
                f64::from(size) < kernel.trips.counts[depth]
                    && of_panel.tile(depth).is_none_or(|most| size < most)
            }) {
                let mut other = recipe.clone();
                other.tiles.retain(|tile| tile.0 != depth);
                other.tiles.push((depth, size));
                other.tiles.sort_unstable();
                // A further loop must earn its keep.
                let margin = if other.tiles.len() > recipe.tiles.len() { TILE_MARGIN } else { 1.0 };
                let time = kernel.time(self.taken, &other, effort);
                if time < margin * best {
                    (best, recipe) = (time, other);
                }
            }
        }
        // The model has said which loops to tile, and an option may say by how much.
        for (depth, size) in &mut recipe.tiles {
            *size = asked.map_or(*size, |asked| asked.min(of_panel.tile(*depth).unwrap_or(asked)));
        }
        (!recipe.tiles.is_empty()).then_some((best, recipe))
    }

    /// `recipe` with panels for the strided reads that the last loop but one repeats, if it has such.
    fn with_panels(&self, recipe: Recipe) -> Option<Recipe> {
        let (&[.., reusing, inner], lanes) = (&recipe.order[..], recipe.lanes()?) else { return None };
        let is_panel = |walk: &&Walk| {
            matches!(walk.array, Array::Memory(_))
                && !walk.writes
                && walk.strides[reusing] == 0
                && walk.strides[inner] != 0
                && walk.strides[lanes.depth] != 0
                && (!walk.is_dense(lanes.depth)
                    || walk.strides[inner].abs() > self.kernel.target.cache_line.into())
        };
        let panels = self.kernel.walks.iter().filter(is_panel);
        let row: i64 = panels.clone().map(|walk| walk.size * i64::from(lanes.size)).sum();
        let has_other_block =
            recipe.blocks.iter().any(|block| ![reusing, lanes.depth].contains(&block.depth));
        if row == 0 || has_other_block || [reusing, inner].contains(&lanes.depth) {
            return None;
        }
        let rows = (i64::from(self.kernel.target.panel_bytes()) / row).max(2) as u32;
        let (tiles, panels) = (
            vec![(inner, self.kernel.view.args.number("size").map_or(rows, |size| size.min(rows)))],
            panels.map(|walk| walk.end).collect(),
        );
        Some(Recipe { tiles, panels, ..recipe })
    }
}
