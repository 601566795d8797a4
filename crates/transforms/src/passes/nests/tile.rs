//! Tiling: finish a block of iterations while its data is in the cache.
//!
//! ```text
//!   for i                         for I step 32
//!     for j                =>       for J step 32
//!       b[j][i] = a[i][j]             for i in I..I+32, j in J..J+32:  b[j][i] = a[i][j]
//! ```
//! Legal if every order of the loops is: no dependence goes forward in one loop and backward in another.
//! The sizes are mostly unknown, so the run-time test also asks whether the data outgrows the cache.

use super::Reason;
use super::dependences::NestDependences;
use super::distribute::Distribution;
use super::locality::{Walk, walks};
use super::nest::{Nest, chain};
use super::schedule::Schedule;
use crate::driver::LoopView;
use crate::tools::recipe::Term;
use loopwright_ir::{BinOp, Disabled};
use loopwright_loops::Loop;
use loopwright_memory::Distance;

/// Keeps the product of two sizes within 64 bits.
const SIZE_LIMIT: i128 = 1 << 31;

/// A walk whose cache lines the root loop comes back to.
struct Reuse<'w> {
    walk: &'w Walk,
    /// Whether it comes back for the rest of a line, of which the innermost loop uses only a part.
    is_spatial: bool,
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Schedule, Reason> {
    let mut nest = Nest::new(view, &chain(view, lp)?, Disabled::TILE)?;
    let deps = NestDependences::new(view, lp);
    let parts = Distribution::new(view, &nest, &deps)?;
    if !parts.dependences.iter().all(|distances| is_permutable(distances)) {
        return Err(Reason::Dependence);
    }
    let (walks, depths) = (walks(view, &nest, &parts, &deps), nest.levels.len());
    let reuse = find_reuse(&walks, view.target.cache_line.into());
    let is_spatial = reuse.as_ref().is_none_or(|reuse| reuse.is_spatial);
    let cache = view.args.number("cache").map_or(view.target.tile_cache(is_spatial), |kib| kib << 10);
    let mut tiles = vec![None; depths];
    match reuse {
        _ if view.force => tiles.fill(Some(view.args.number("size").unwrap_or(4))),
        // An accumulator in a register is worth more than a tile.
        Some(reuse) if parts.accumulators.is_empty() => {
            let bytes = working_set(view, &mut nest, &reuse);
            nest.test.require_at_least(bytes, cache.into());
            choose_sizes(view, &reuse, cache, &mut tiles);
        }
        _ => return Err(Reason::FitsCache),
    }
    if nest.test.is_hopeless() {
        return Err(Reason::FitsCache);
    }
    deps.finish(&mut nest.test)?;
    Ok(Schedule { order: (0..depths).collect(), nest, parts, tiles })
}

/// Whether a dependence keeps its direction in every order of the loops. One at the distances `(1, -1)` does not:
/// the later access may lie in a tile that comes earlier.
pub fn is_permutable(distances: &[Distance]) -> bool {
    let others = |at: usize| distances.iter().enumerate().filter(move |&(other, _)| other != at);
    !(0..distances.len())
        .any(|at| distances[at].may_be_forward() && others(at).any(|(_, d)| d.may_be_backward()))
}

/// Reuse that the root carries. That of other loops is found when they have their turn.
fn find_reuse(walks: &[Walk], line: u64) -> Option<Reuse<'_>> {
    let moves = |walk: &Walk| walk.strides[1..].iter().filter(|&&stride| stride > 0).count();
    let crosses_lines =
        |walk: &&Walk| walk.strides.last() == Some(&line) && (1..line).contains(&walk.strides[0]);
    if let Some(walk) = walks.iter().find(crosses_lines) {
        return Some(Reuse { walk, is_spatial: true });
    }
    // While one array streams by without any reuse, keeping the others in the cache gains little.
    let streams = |walk: &Walk| !walk.strides.contains(&0) && walk.strides.contains(&line);
    let walk =
        walks.iter().filter(|walk| walk.strides[0] == 0 && moves(walk) > 0).max_by_key(|walk| moves(walk))?;
    (!walks.iter().any(streams)).then_some(Reuse { walk, is_spatial: false })
}

/// The bytes that the walk covers between one use of a line and the next.
fn working_set(view: &LoopView<'_>, nest: &mut Nest, reuse: &Reuse<'_>) -> Term {
    let recipe = &mut nest.test.recipe;
    let unit = if reuse.is_spatial { view.target.cache_line.into() } else { reuse.walk.size };
    let mut bytes = recipe.int_like(nest.levels[0].last, unit.into());
    for (level, _) in nest.levels.iter().zip(&reuse.walk.strides).skip(1).filter(|&(_, &stride)| stride > 0) {
        let last = recipe.binary_int(BinOp::UMin, level.last, SIZE_LIMIT);
        let trips = recipe.binary_int(BinOp::Add, last, 1);
        let product = recipe.binary(BinOp::Mul, bytes, trips);
        bytes = recipe.binary_int(BinOp::UMin, product, SIZE_LIMIT);
    }
    bytes
}

/// A tile of the reused walk fills at most half the cache. Where the innermost loop runs along lines it stays
/// long, to repay its set-up and a vectorizer's.
fn choose_sizes(view: &LoopView<'_>, reuse: &Reuse<'_>, cache: u32, tiles: &mut [Option<u32>]) {
    let strides = &reuse.walk.strides;
    let mut moving: Vec<usize> = (0..strides.len()).filter(|&depth| strides[depth] > 0).collect();
    let mut room = u64::from(cache) / 2 / reuse.walk.size.max(1);
    let mut set = |depth: usize, size: u64| {
        tiles[depth] = Some(view.args.number("size").unwrap_or(1 << size.max(4).ilog2()));
    };
    if !reuse.is_spatial
        && let Some(inner) = moving.pop()
    {
        let size = room.min(view.target.tile_row(if moving.is_empty() { 1 } else { 4 })).max(1);
        set(inner, size);
        room /= size;
    }
    let side = (room as f64).powf(1.0 / moving.len().max(1) as f64) as u64;
    moving.into_iter().for_each(|depth| set(depth, side));
}
