//! The cycles that a loop body waits for memory.
//!
//! Going outward through the loops, each one's footprint is the cache lines that one run of it touches. The first
//! loop whose footprint outgrows a cache brings in just that much with each run, since its own iterations still
//! share lines, and the loops around it share none.

use super::Footprint;
use super::kernel::{Array, Kernel, Walk};
use super::recipes::Recipe;
use crate::passes::nests::dependences::End;
use crate::passes::nests::region::MAX_DEPTH;

/// Walks further apart than this many strides share no lines.
const MAX_SPREAD: i64 = 16;

/// Walks that go through one array side by side, as those of a stencil do.
pub struct Sweep {
    pub end: End,
    pub array: Array,
    pub strides: [i64; MAX_DEPTH],
    pub size: i64,
    writes: bool,
    offsets: (i64, i64),
}

impl Sweep {
    pub fn gather(walks: &[Walk]) -> Vec<Self> {
        let mut sweeps: Vec<Self> = Vec::new();
        for walk in walks.iter().filter(|walk| !matches!(walk.array, Array::Variable(_))) {
            let Walk { end, array, offset, strides, size, writes, .. } = *walk;
            let reach = MAX_SPREAD * strides.iter().map(|stride| stride.abs()).fold(size, i64::max);
            let is_beside = |sweep: &&mut Self| {
                (sweep.array, sweep.strides) == (array, strides) && (sweep.offsets.0 - offset).abs() <= reach
            };
            match sweeps.iter_mut().find(is_beside) {
                Some(sweep) => {
                    sweep.writes |= writes;
                    sweep.offsets = (sweep.offsets.0.min(offset), sweep.offsets.1.max(offset));
                }
                None => sweeps.push(Self { end, array, strides, size, writes, offsets: (offset, offset) }),
            }
        }
        sweeps
    }

    /// The lines that it passes through in order before it jumps. Going outward, each loop with the next larger stride
    /// carries the run on, unless a tile has cut the one before short.
    fn run(&self, recipe: &Recipe, extent: impl Fn(usize) -> f64, line: f64) -> f64 {
        let mut strides: Vec<i64> =
            self.strides.iter().map(|stride| stride.abs()).filter(|&stride| stride > 0).collect();
        strides.sort_unstable();
        strides.truncate(if strides.first().is_some_and(|&least| least as f64 > line) {
            0
        } else {
            MAX_DEPTH
        });
        let moving = recipe.order.iter().rev().copied().filter(|&depth| self.strides[depth] != 0);
        let mut bytes = line;
        for (depth, stride) in
            moving.zip(strides).take_while(|&(depth, stride)| self.strides[depth].abs() == stride)
        {
            bytes = bytes.max(stride as f64 * extent(depth));
            if recipe.tile(depth).is_some() {
                break;
            }
        }
        bytes / line
    }

    /// The lines that it touches while each loop runs through its `extents`.
    fn lines(&self, extents: &[f64; MAX_DEPTH], line: f64) -> f64 {
        let mut moves: [(i64, f64); MAX_DEPTH] =
            std::array::from_fn(|depth| (self.strides[depth].abs(), extents[depth]));
        moves.sort_unstable_by_key(|&(stride, _)| std::cmp::Reverse(stride));
        let (mut spread, mut runs, mut bytes, mut rows) =
            (self.offsets.1 - self.offsets.0, 1.0, self.size as f64, (0, 1.0));
        for (stride, extent) in moves.into_iter().filter(|&(stride, _)| stride > 0) {
            let neighbours = (spread + stride / 2) / stride;
            spread = (spread - neighbours * stride).abs();
            let more = extent - 1.0 + neighbours as f64;
            if (stride as f64) < line {
                bytes += more * stride as f64;
            } else if stride == rows.0 {
                // Two loops with one stride, as in `a[i + k]`, add to each other.
                rows.1 += more;
            } else {
                (runs, rows) = (runs * rows.1, (stride, 1.0 + more));
            }
        }
        runs * rows.1 * (bytes / line + 0.5).max(1.0)
    }
}

impl Kernel<'_> {
    /// Its largest array, and the size from which the loops as they are written lose what they could reuse.
    pub fn footprint(&self) -> Option<Footprint> {
        let moves = |sweep: &&Sweep| sweep.strides.iter().filter(|&&stride| stride != 0).count();
        let inner = self.depth().checked_sub(1)?;
        let is_strided =
            self.sweeps.iter().any(|sweep| sweep.strides[inner].abs() > self.target.cache_line.into());
        let cache =
            self.view.args.number("cache").map_or(self.target.tile_cache(is_strided), |kib| kib << 10);
        Some(Footprint { access: self.sweeps.iter().max_by_key(moves)?.end, bytes: cache.into() })
    }

    /// The cycles that one instance of the body waits, under `recipe` and inside the loops at the depths `taken`.
    pub fn miss_time(&self, taken: &[usize], recipe: &Recipe) -> f64 {
        // From the inside out, each loop with the extent that its index has covered by then.
        let whole = |depth: usize| (depth, self.trips.counts[depth]);
        let within_tile =
            |&depth: &usize| (depth, recipe.tile(depth).map_or(f64::MAX, f64::from).min(whole(depth).1));
        let blocks = recipe.blocks.iter().map(|block| (block.depth, f64::from(block.size)));
        let outer = recipe.tiles.iter().rev().map(|tile| tile.0).chain(taken.iter().rev().copied());
        let loops: Vec<(usize, f64)> =
            blocks.chain(recipe.order.iter().rev().map(within_tile)).chain(outer.map(whole)).collect();
        let line = f64::from(self.target.cache_line);
        let runs: Vec<f64> =
            self.sweeps.iter().map(|sweep| sweep.run(recipe, |depth| within_tile(&depth).1, line)).collect();

        let l2_cache = self.view.args.number("cache").map_or(self.target.l2_cache, |kib| kib << 10);
        let mut time = 0.0;
        for (level, cache) in [self.target.l1_cache.min(l2_cache), l2_cache].into_iter().enumerate() {
            // A panel is dense where it is used, and only the way to it is strided.
            let is_panel = |sweep: &Sweep| level == 0 && recipe.panels.contains(&sweep.end);
            let sweeps = || {
                self.sweeps
                    .iter()
                    .zip(&runs)
                    .map(|(sweep, &run)| (sweep, if is_panel(sweep) { f64::MAX } else { run }))
            };
            let mut extents = [1.0; MAX_DEPTH];
            for &(depth, extent) in &loops {
                extents[depth] = extent;
                let room = |(sweep, run): (&Sweep, f64)| {
                    sweep.lines(&extents, line) * line * self.target.cache_share(run)
                };
                if sweeps().map(room).sum::<f64>() > f64::from(cache) {
                    break;
                }
            }
            let wait = |(sweep, run): (&Sweep, f64)| {
                sweep.lines(&extents, line) * self.target.miss_time(level, run, sweep.writes)
            };
            time += sweeps().map(wait).sum::<f64>() / extents.iter().product::<f64>();
        }
        if let [.., reusing, _] = recipe.order[..] {
            let across: f64 = recipe
                .blocks
                .iter()
                .filter(|block| block.lanes > 1)
                .map(|block| f64::from(block.lanes))
                .product();
            let is_dense = |end: &End| {
                self.walks.iter().any(|walk| {
                    walk.end == *end && recipe.lanes().is_some_and(|lanes| walk.is_dense(lanes.depth))
                })
            };
            let copying: f64 =
                recipe.panels.iter().map(|end| if is_dense(end) { 2.0 / across } else { 2.0 }).sum();
            time += copying / within_tile(&reusing).1;
        }
        time
    }
}
