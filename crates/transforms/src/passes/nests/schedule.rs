//! Builds a distributed nest again, with the loops of its band in a new order and perhaps cut into tiles.
//!
//! The last iteration of a rectangular band is the last in any order, so it yields the values that leave.

use super::distribute::Distribution;
use super::emit::{Emitter, OpenLoop};
use super::nest::{Nest, Param, Place};
use super::test::Original;
use super::values::Slice;
use crate::driver::Plan;
use crate::tools::clone::Cloner;
use loopwright_ir::{BinOp, Disabled, Flags, Function, LoopRole, Value};

pub struct Schedule {
    pub nest: Nest,
    pub parts: Distribution,
    /// The old depths of the loops, outermost first.
    pub order: Vec<usize>,
    /// By old depth, the iterations in one tile. The loops over tiles stand outside all others.
    pub tiles: Vec<Option<u32>>,
}

impl Plan for Schedule {
    fn summary(&self) -> String {
        let list = |items: Vec<String>| items.join(", ");
        if self.is_tiled() {
            let size = |tile: &Option<u32>| tile.map_or("all".to_owned(), |size| size.to_string());
            format!("tiled by {}", list(self.tiles.iter().map(size).collect()))
        } else {
            format!("new order of depths: {}", list(self.order.iter().map(|d| (d + 1).to_string()).collect()))
        }
    }

    fn growth(&self) -> usize {
        let Distribution { prologue, epilogue, .. } = &self.parts;
        let loops = self.order.len() + self.tiles.iter().flatten().count();
        self.nest.root().body.size
            + prologue.insts.len()
            + epilogue.insts.len()
            + 6 * loops
            + self.nest.test.cost()
    }
}

impl Schedule {
    fn is_tiled(&self) -> bool {
        self.tiles.iter().any(Option::is_some)
    }
}

/// A new loop that counts like an old one.
struct Counted {
    lp: OpenLoop,
    /// The step of each counter, and the flags of its addition. The counters are the first parameters.
    steps: Vec<(Value, Flags)>,
}

pub fn apply(func: &mut Function, schedule: Schedule) {
    let is_tiled = schedule.is_tiled();
    let Schedule { mut nest, parts, order, tiles } = schedule;
    let emitter = Emitter::new(func, &mut nest, if is_tiled { Original::Kept } else { Original::Replaced });
    let mut rebuilder = Rebuilder { emitter, nest, parts: &parts };
    rebuilder.prologue();
    let exit_args = rebuilder.band(&order, &tiles);
    rebuilder.epilogue();
    let Rebuilder { mut emitter, nest, .. } = rebuilder;
    let original = &nest.root().body;
    let exit = emitter.func.target(original.exits[0]);
    emitter.builder().jump(exit, &exit_args);
    emitter.finish();
    if is_tiled {
        original.add_role(func, LoopRole::ORIGINAL);
        // Small problems take the original, so it is still worth optimizing.
        nest.levels
            .iter()
            .for_each(|level| func.loop_hints_mut(level.body.header()).disabled |= Disabled::TILE);
    }
}

struct Rebuilder<'a> {
    emitter: Emitter<'a>,
    nest: Nest,
    parts: &'a Distribution,
}

impl Rebuilder<'_> {
    fn counters(&self, depth: usize) -> Vec<Param> {
        self.nest.levels[depth].params.iter().copied().filter(|param| param.step.is_some()).collect()
    }

    fn last(&mut self, depth: usize) -> Value {
        let last = self.nest.levels[depth].last;
        self.emitter.term(&mut self.nest, last)
    }

    /// Begins the loop of old depth `depth`, for all its iterations or for the `(start, last)` of a tile. A
    /// counter whose first value depends on other loops counts from 0, and that value is added later.
    fn open(&mut self, depth: usize, tile: Option<(Value, Value)>, carried: &[Value]) -> Counted {
        let (mut first, mut steps) = (Vec::new(), Vec::new());
        for counter in self.counters(depth) {
            let Some((step, flags)) = counter.step else { continue };
            let step = self.emitter.term(&mut self.nest, step);
            let func = &mut *self.emitter.func;
            let (mut start, flags) = if self.nest.is_invariant(func, counter.first) {
                (func.resolve(counter.first), flags)
            } else {
                (func.int(func.ty(step), 0), Flags::empty())
            };
            if let Some((skipped, _)) = tile {
                let amount = self.emitter.scale(step, skipped);
                start = self.emitter.advance(start, amount, Flags::empty());
            }
            first.push(start);
            steps.push((step, flags));
        }
        first.extend(carried);
        let last = tile.map_or_else(|| self.last(depth), |(_, last)| last);
        Counted { lp: self.emitter.open(&self.nest.levels[depth], last, &first), steps }
    }

    fn close(&mut self, Counted { lp, steps }: &Counted, carried: &[Value]) {
        let counters = lp.params.iter().zip(steps);
        let mut next: Vec<Value> =
            counters.map(|(&value, &(step, flags))| self.emitter.advance(value, step, flags)).collect();
        next.extend(carried);
        self.emitter.close(lp, &next);
    }

    /// Gives the counters of `depth` their values, and copies its fore code as far as `slice` has it.
    fn enter(&mut self, cloner: &mut Cloner<'_>, depth: usize, counted: &Counted, slice: &Slice) {
        for (counter, &param) in self.counters(depth).iter().zip(&counted.lp.params) {
            let mut value = param;
            if self.nest.is_invariant(self.emitter.func, counter.first) {
                self.emitter.func.copy_value_name(counter.value, param);
            } else {
                let first = cloner.value(self.emitter.func, counter.first);
                value = self.emitter.advance(first, param, Flags::empty());
            }
            cloner.bind(counter.value, value);
        }
        self.emitter.steps(cloner, &self.nest.levels[depth].fore, |inst| slice.insts.contains(&inst));
    }

    /// Copies the aft code of `depth` as far as `slice` has it. Deeper loops may hand values through to it.
    fn leave(&mut self, cloner: &mut Cloner<'_>, depth: usize, slice: &Slice) {
        let inner = &self.nest.levels[depth + 1..];
        for steps in inner.iter().map(|level| &level.fore).chain(inner.iter().rev().map(|level| &level.aft)) {
            self.emitter.steps(cloner, steps, |_| false);
        }
        self.emitter.steps(cloner, &self.nest.levels[depth].aft, |inst| slice.insts.contains(&inst));
    }

    /// The address at which an accumulator lives. It is computed in aft code, which has yet to come.
    fn cell(&mut self, cloner: &mut Cloner<'_>, index: usize) -> Value {
        let accumulator = &self.parts.accumulators[index];
        let address = self.emitter.func.args(accumulator.cell)[0];
        let slice = Slice::of(self.emitter.func, &self.nest, [address]);
        self.leave(cloner, accumulator.scalar.depth - 1, &slice);
        cloner.value(self.emitter.func, self.nest.source(address))
    }

    fn prologue(&mut self) {
        let parts = self.parts;
        let initialized = || parts.accumulators.iter().enumerate().filter(|(_, a)| a.needs_init);
        let stores = parts.prologue.store_depth(self.emitter.func, &self.nest);
        let mut cloner = self.emitter.cloner(&self.nest);
        let mut open = Vec::new();
        for depth in 0..initialized().map(|(_, a)| a.scalar.depth).fold(stores, usize::max) {
            let counted = self.open(depth, None, &[]);
            self.enter(&mut cloner, depth, &counted, &parts.prologue);
            for (index, accumulator) in initialized().filter(|(_, a)| a.scalar.depth == depth + 1) {
                let address = self.cell(&mut cloner, index);
                let first = cloner.value(self.emitter.func, accumulator.scalar.first);
                self.emitter.store_like(accumulator.cell, address, first);
            }
            open.push(counted);
        }
        open.iter().rev().for_each(|counted| self.close(counted, &[]));
    }

    fn epilogue(&mut self) {
        let parts = self.parts;
        let stores = parts.epilogue.store_depth(self.emitter.func, &self.nest);
        let mut cloner = self.emitter.cloner(&self.nest);
        let mut open = Vec::new();
        // A store may want the last result of loops that lie deeper than any store.
        let scalars = parts.accumulators.iter().map(|accumulator| &accumulator.scalar);
        let wanted = scalars.filter(|scalar| parts.epilogue.inputs.contains(&scalar.next));
        for depth in 0..wanted.map(|scalar| scalar.depth).fold(stores, usize::max) {
            let counted = self.open(depth, None, &[]);
            self.enter(&mut cloner, depth, &counted, &parts.epilogue);
            open.push(counted);
        }
        for (depth, counted) in open.iter().enumerate().rev() {
            for (index, accumulator) in parts.accumulators.iter().enumerate() {
                if accumulator.scalar.depth == depth + 1 {
                    let address = self.cell(&mut cloner, index);
                    let result = self.emitter.load_like(accumulator.cell, address);
                    cloner.bind(accumulator.scalar.next, result);
                }
            }
            self.leave(&mut cloner, depth, &parts.epilogue);
            self.close(counted, &[]);
        }
    }

    /// Returns the values with which the nest is left.
    fn band(&mut self, order: &[usize], tiles: &[Option<u32>]) -> Vec<Value> {
        let parts = self.parts;
        let mut carried: Vec<Value> =
            parts.reductions.iter().map(|r| self.emitter.func.resolve(r.first)).collect();
        let (mut tile_loops, mut ranges) = (Vec::new(), vec![None; order.len()]);
        for (depth, size) in order.iter().filter_map(|&depth| Some((depth, i128::from(tiles[depth]?)))) {
            let last = self.last(depth);
            let last_tile = self.emitter.binary_int(BinOp::UDiv, last, size);
            let lp = self.emitter.open(&self.nest.levels[depth], last_tile, &carried);
            let start = self.emitter.binary_int(BinOp::Mul, lp.index, size);
            let left = self.emitter.binary(BinOp::Sub, last, start);
            ranges[depth] = Some((start, self.emitter.binary_int(BinOp::UMin, left, size - 1)));
            carried.clone_from(&lp.params);
            self.emitter.func.loop_hints_mut(lp.header).role |= LoopRole::TILE;
            tile_loops.push(lp);
        }
        let mut open = Vec::new();
        for &depth in order {
            let counted = self.open(depth, ranges[depth], &carried);
            carried = counted.lp.params[counted.steps.len()..].to_vec();
            if !tile_loops.is_empty() {
                self.emitter.func.loop_hints_mut(counted.lp.header).disabled |= Disabled::TILE;
            }
            open.push((depth, counted));
        }

        let mut cloner = self.emitter.cloner(&self.nest);
        let mut by_depth: Vec<_> = open.iter().collect();
        by_depth.sort_by_key(|(depth, _)| *depth);
        by_depth
            .into_iter()
            .for_each(|(depth, counted)| self.enter(&mut cloner, *depth, counted, &parts.band));
        self.iteration(&mut cloner, &carried);

        let next: Vec<Value> =
            parts.reductions.iter().map(|r| cloner.value(self.emitter.func, r.next)).collect();
        open.iter().rev().for_each(|(_, counted)| self.close(counted, &next));
        tile_loops.iter().rev().for_each(|lp| self.emitter.close(lp, &next));
        let fore = self.nest.levels.iter().map(|level| &level.fore);
        for steps in fore.chain(self.nest.levels.iter().rev().map(|level| &level.aft)) {
            self.emitter.steps(&mut cloner, steps, |inst| parts.exit.insts.contains(&inst));
        }
        self.emitter.exit_args(&cloner, &self.nest)
    }

    /// Copies the innermost loop's code, between the loads and the stores of the accumulators.
    fn iteration(&mut self, cloner: &mut Cloner<'_>, reductions: &[Value]) {
        let parts = self.parts;
        parts
            .reductions
            .iter()
            .zip(reductions)
            .for_each(|(scalar, &value)| cloner.bind(scalar.params[0], value));
        let cells: Vec<Value> = (0..parts.accumulators.len()).map(|index| self.cell(cloner, index)).collect();
        for (accumulator, &cell) in parts.accumulators.iter().zip(&cells) {
            cloner.bind(accumulator.scalar.params[0], self.emitter.load_like(accumulator.cell, cell));
        }
        let params = self.nest.innermost().params.iter();
        let params: Vec<Value> = params.map(|param| cloner.value(self.emitter.func, param.value)).collect();
        self.emitter.body(cloner, &self.nest, &params, &parts.updates);
        for (accumulator, &cell) in parts.accumulators.iter().zip(&cells) {
            if self.nest.place(accumulator.cell) != Some(Place::Body) {
                let next = cloner.value(self.emitter.func, accumulator.scalar.next);
                self.emitter.store_like(accumulator.cell, cell, next);
            }
        }
    }
}
