//! Tiles around parts that are scheduled already. Each part keeps its own loops, and runs them a strip at a time.
//!
//! ```text
//!   for t                                     for I in steps of 16
//!     for i, j:  b[i][j] = f(a[i±1][j])         for t
//!     for i, j:  a[i][j] = b[i][j]       =>       for i in I - 2t..I - 2t + 16, j:      b[i][j] = f(a[i±1][j])
//!                                                 for i in I - 2t - 1..I - 2t + 15, j:  a[i][j] = b[i][j]
//! ```
//! That fuses nests, carries data across time steps and bounds buffers, and no inner loop loses its vectors by it.

use super::groups::Group;
use super::hyperplane::MAX_SKEW;
use super::kernel::{Array, Kernel};
use super::recipes::Recipe;
use super::{Footprint, Freedom, Level, Part, Search};
use crate::passes::nests::Change;
use crate::passes::nests::schedule::{Band, Functions, Kind, Tree};
use crate::passes::nests::storage::{Layout, follows_cells};

/// The fewest rows of a strip, and the rows of a buffer's tile. All sizes of blocks divide the latter.
const MIN_STRIP: u32 = 8;
const BUFFER_ROWS: u32 = 48;
/// The sizes that are tried first for an innermost loop, which must stay long enough to repay its set-up.
const LONG_ROWS: [u32; 2] = [512, 64];
/// The most bytes of one buffer. It then stays in the first-level cache.
const MAX_BUFFER: i128 = 24 << 10;

/// A loop body whose outermost loop passes once through some arrays.
#[derive(Clone)]
pub struct Stream {
    /// The statement and the depth of that loop.
    seed: (usize, usize),
    arrays: Vec<Array>,
    /// The depths of the loops further out that come back to the same elements.
    repeats: Vec<usize>,
    /// The iterations whose data fit the cache with room to spare, and those of a block.
    strip: u32,
    block: u32,
    footprint: Footprint,
}

impl Stream {
    pub fn of(kernel: &Kernel<'_>, recipe: &Recipe) -> Option<Self> {
        let (&top, inner) = recipe.order.split_first().filter(|_| recipe.tiles.is_empty())?;
        let streams = kernel.sweeps.iter().filter(|sweep| {
            recipe
                .order
                .iter()
                .all(|&depth| (1..=sweep.strides[top].abs()).contains(&sweep.strides[depth].abs()))
        });
        let row: f64 = inner.iter().map(|&depth| kernel.trips.counts[depth]).product();
        let bytes: f64 = streams.clone().map(|sweep| row * sweep.size as f64).sum();
        let (target, (statement, access)) = (kernel.target, streams.clone().next()?.end);
        let cache = if inner.is_empty() { target.l1_cache } else { target.l2_cache };
        Some(Self {
            seed: (statement, top),
            arrays: streams.clone().map(|sweep| sweep.array).collect(),
            repeats: (0..top)
                .filter(|&depth| streams.clone().all(|sweep| sweep.strides[depth] == 0))
                .collect(),
            strip: (f64::from(cache) / 4.0 / bytes) as u32,
            block: recipe.blocks.iter().find(|block| block.depth == top).map_or(1, |block| block.size),
            footprint: Footprint { access: (statement, access), bytes: cache.into() },
        })
    }
}

impl Search<'_> {
    fn in_strips(
        &self,
        part: Part,
        (functions, skew): (Functions, u32),
        streams: &[Stream],
        change: Option<Change>,
    ) -> Part {
        let fitting = streams.iter().map(|stream| stream.strip).min().unwrap_or(0);
        // Each step brings in as many new rows as the skew, which should be a small part of the strip.
        let rows = fitting.max(MIN_STRIP * skew.max(1));
        let block = streams.iter().map(|stream| stream.block).max().unwrap_or(1);
        let size = self.view.args.number("size").unwrap_or(rows.next_multiple_of(block));
        let mut part = part.inside(Band::new(functions, Kind::Tile(size)));
        part.changes.extend(change);
        if change.is_some() {
            // A strip that is too large for the cache that it was meant for helps only against main memory.
            let (Footprint { access, bytes }, fits) = (streams[0].footprint, rows <= 4 * fitting);
            part.footprint =
                Some(Footprint { access, bytes: if fits { bytes } else { self.view.target.last_cache() } });
        }
        part
    }

    /// Joins neighbouring parts that pass through one array.
    pub(super) fn fused(&self, parts: Vec<Part>, level: &Level) -> Vec<Part> {
        if !self.freedom.contains(Freedom::RESHAPE | Freedom::TILE) {
            return parts;
        }
        let (mut rest, mut done) = (parts, Vec::new());
        while !rest.is_empty() {
            match self.longest_fusion(&rest, level) {
                Some((length, functions, streams)) => {
                    let source = |stream: &Stream| self.region.statements[stream.seed.0].loops[stream.seed.1];
                    let were_apart = streams.iter().any(|stream| source(stream) != source(&streams[0]));
                    let whole = Part::joined(rest.drain(..length));
                    done.push(self.in_strips(
                        whole,
                        (functions, 0),
                        &streams,
                        were_apart.then_some(Change::Fused),
                    ));
                }
                None => done.push(rest.remove(0)),
            }
        }
        done
    }

    /// How many of the first `parts` can share strips to their gain, and how.
    fn longest_fusion(&self, parts: &[Part], level: &Level) -> Option<(usize, Functions, Vec<Stream>)> {
        let [Some(first)] = &parts[0].streams[..] else { return None };
        let (mut streams, mut group, mut longest) = (vec![first.clone()], parts[0].group, None);
        for (at, part) in parts.iter().enumerate().skip(1) {
            group = group.and(part.group);
            let shares = |stream: &Stream| {
                streams.iter().any(|old| old.arrays.iter().any(|array| stream.arrays.contains(array)))
            };
            match &part.streams[..] {
                [] => continue,
                [Some(stream)] if shares(stream) => streams.push(stream.clone()),
                _ => break,
            }
            let seeds: Vec<_> = streams.iter().map(|stream| stream.seed).collect();
            let Some(functions) = self.hyperplane(group, &seeds, &[], level) else { break };
            longest = Some((at + 1, functions, streams.clone()));
        }
        longest
    }

    /// `part`, whose one loop repeats its passes through memory, with all repetitions of a strip together.
    pub(super) fn across_steps(
        &self,
        part: Part,
        (main, steps): (usize, usize),
        level: &Level,
    ) -> Option<Part> {
        let streams: Vec<Stream> = part.streams.iter().cloned().collect::<Option<_>>()?;
        let is_repeated = |stream: &Stream| {
            let common = self.region.statements[main].common_depth(&self.region.statements[stream.seed.0]);
            steps < common && stream.repeats.contains(&steps)
        };
        if streams.is_empty()
            || !streams.iter().all(is_repeated)
            || !self.freedom.contains(Freedom::RESHAPE | Freedom::TILE)
        {
            return None;
        }
        let seeds: Vec<_> = streams.iter().map(|stream| stream.seed).collect();
        let (functions, skew) = (0..=MAX_SKEW)
            .find_map(|skew| Some((self.hyperplane(part.group, &seeds, &[(steps, skew)], level)?, skew)))?;
        Some(self.in_strips(part, (functions, skew as u32), &streams, Some(Change::TiledAcrossSteps)))
    }

    /// Joins `parts`, with tiles around those that would keep an unbounded number of a variable's cells alive.
    pub(super) fn with_buffers(&self, mut parts: Vec<Part>, level: &Level) -> Option<Part> {
        let whole = parts.iter().fold(Group::default(), |all, part| all.and(part.group));
        for variable in 0..self.region.variables.len() {
            let users = self.region.users(variable);
            // A tile here could not make up for a loop further out.
            if !users.clone().all(|user| whole.has(user))
                || !level.around.iter().all(|band| follows_cells(self.region, variable, band))
            {
                continue;
            }
            let has_user = |part: &Part| users.clone().any(|user| part.group.has(user));
            let Some((first, last)) = parts.iter().position(has_user).zip(parts.iter().rposition(has_user))
            else {
                continue;
            };
            let trees: Vec<_> = parts[first..=last].iter().flat_map(|part| &part.trees).cloned().collect();
            match Layout::of(self.region, variable, &level.around, &trees) {
                Ok(layout) => self.is_small(variable, &layout).then_some(())?,
                Err(depths) => {
                    let part = Part::joined(parts.drain(first..=last));
                    parts.insert(first, self.bounded(part, variable, depths, level)?);
                }
            }
        }
        Some(Part::joined(parts))
    }

    fn is_small(&self, variable: usize, layout: &Layout) -> bool {
        i128::from(layout.slots) * self.region.variables[variable].size(self.view.func) <= MAX_BUFFER
    }

    /// `part` inside tiles for the indices of `variable` at `depths`.
    fn bounded(&self, part: Part, variable: usize, mut depths: Vec<usize>, level: &Level) -> Option<Part> {
        let users = self.region.users(variable);
        let is_long = |depth: usize| users.clone().any(|user| part.inner.contains(&(user, depth)));
        // The innermost tile gives the index that varies fastest in the buffer.
        depths.sort_by_key(|&depth| (!is_long(depth), std::cmp::Reverse(depth)));
        let functions = |&depth: &usize| {
            self.hyperplane(
                part.group,
                &users.clone().map(|user| (user, depth)).collect::<Vec<_>>(),
                &[],
                level,
            )
        };
        let functions: Vec<Functions> = depths.iter().map(functions).collect::<Option<_>>()?;
        let (cap, has_long_rows) =
            (self.view.args.number("size").unwrap_or(u32::MAX), is_long(*depths.first()?));
        let trees = LONG_ROWS.into_iter().filter(|_| has_long_rows).chain([BUFFER_ROWS]).find_map(|row| {
            let sizes = std::iter::once(row).chain(std::iter::repeat(BUFFER_ROWS));
            let tile = |trees, (functions, size): (&Functions, u32)| {
                vec![Tree::Loop(Band::new(functions.clone(), Kind::Tile(size.min(cap))), trees)]
            };
            let trees = functions.iter().zip(sizes).fold(part.trees.clone(), tile);
            Layout::of(self.region, variable, &level.around, &trees)
                .is_ok_and(|layout| self.is_small(variable, &layout))
                .then_some(trees)
        })?;
        Some(Part { trees, ..part })
    }
}
