//! The search for a schedule. A fault in it costs speed and never correctness, since [`check`](super::check) follows.
//!
//! It works from the outside in, on a set of statements and on the dependences that no loop around them has settled:
//!
//! 1. The set is distributed into its strongly connected components.
//! 2. A component with one heavy loop body gets the cheapest [`recipes`] that is legal: an order of its loops, a block
//!    that lives in registers, and tiles. Its other statements go along as far as they must ([`hyperplane`]).
//! 3. A component with several gets just one loop, inside which they come apart.
//! 4. Tiles around neighbouring components bring them together again ([`strips`]).

mod groups;
mod hyperplane;
mod kernel;
mod recipes;
mod strips;
mod traffic;

use super::dependences::{Dependence, End};
use super::region::{Place, Region};
use super::schedule::{Band, Kind, Tree};
use super::{Change, Reason};
use crate::driver::LoopView;
use groups::{Group, Ties};
pub use kernel::is_lanewise;
use kernel::{Kernel, Trips};
use loopwright_ir::Inst;
use recipes::Step;
use std::cell::Cell;
use std::rc::Rc;
use strips::Stream;

/// The loops that one search may try to build.
const FUEL: usize = 1500;
/// A change must bring the time down to this share, since the model is rough and new code has a price.
pub const GAIN: f64 = 0.85;
/// A loop body that runs this many times less often than another is not worth more code.
const LIGHT: f64 = 16.0;

bitflags::bitflags! {
    /// What a pass lets the search do, besides distributing loops and bounding buffers.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Freedom: u8 {
        const REORDER = 1;
        const TILE = 1 << 1;
        const JAM = 1 << 2;
        const VECTORIZE = 1 << 3;
        /// Skewing, fusing, splitting and copying panels.
        const RESHAPE = 1 << 4;
    }
}

/// A place in the schedule that is being built.
#[derive(Clone)]
struct Level {
    around: Vec<Rc<Band>>,
    /// The pairs of instances that may share an iteration of all those loops.
    live: Vec<Rc<Dependence>>,
    /// Whether strips around it are to keep its data in the cache, so that it needs no tiles of its own.
    expects_strips: bool,
}

/// Cycles, for the sizes that the model assumes.
#[derive(Clone, Copy, Default)]
pub struct Time {
    pub total: f64,
    /// What it would be if all data were in the nearest cache.
    pub computing: f64,
}

impl Time {
    fn add(&mut self, other: Self, times: f64) {
        (self.total, self.computing) =
            (self.total + times * other.total, self.computing + times * other.computing);
    }
}

/// An access whose array must have so many bytes for a change that is made for the cache to pay.
#[derive(Clone, Copy)]
pub struct Footprint {
    pub access: End,
    pub bytes: u64,
}

/// A schedule for some statements.
#[derive(Default)]
pub struct Part {
    pub trees: Vec<Tree>,
    group: Group,
    pub time: Time,
    pub changes: Vec<Change>,
    /// For these statements and depths, the loop must be able to run so many times for the changes to pay.
    pub extents: Vec<(usize, usize, u32)>,
    pub footprint: Option<Footprint>,
    /// The statements and depths whose loops should stay long.
    inner: Vec<(usize, usize)>,
    /// For each heavy loop body, how its outermost loop passes through memory.
    streams: Vec<Option<Stream>>,
}

impl Part {
    fn append(&mut self, other: Self) {
        self.trees.extend(other.trees);
        self.group = self.group.and(other.group);
        self.time.add(other.time, 1.0);
        self.changes.extend(other.changes);
        self.extents.extend(other.extents);
        self.footprint = self.footprint.or(other.footprint);
        self.inner.extend(other.inner);
        self.streams.extend(other.streams);
    }

    fn joined(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = Self::default();
        parts.into_iter().for_each(|part| whole.append(part));
        whole
    }

    fn inside(self, band: Rc<Band>) -> Self {
        Self { trees: vec![Tree::Loop(band, self.trees)], ..self }
    }
}

impl Level {
    /// The depths of the loops of `statement` that no loop around runs through yet.
    fn open(&self, region: &Region, statement: usize) -> Vec<usize> {
        let is_taken = |&depth: &usize| {
            self.around
                .iter()
                .any(|band| band.kind.size() == 1 && band.functions.index_of(statement) == Some(depth))
        };
        (0..region.statements[statement].depth()).filter(|depth| !is_taken(depth)).collect()
    }

    fn live_in(&self, group: Group) -> impl Iterator<Item = &Rc<Dependence>> {
        self.live.iter().filter(move |dependence| group.has(dependence.from) && group.has(dependence.to))
    }

    /// The place inside `band`, which is legal for `group`.
    fn inside(&self, band: &Rc<Band>, group: Group) -> Option<Self> {
        let mut live = Vec::new();
        for dependence in self.live_in(group) {
            live.extend(
                dependence.nearer_than(&hyperplane::distance(dependence, &band.functions)?, band.kind.size()),
            );
        }
        Some(Self { around: self.around.iter().chain([band]).cloned().collect(), live, ..*self })
    }
}

pub struct Search<'s> {
    view: &'s LoopView<'s>,
    region: &'s Region,
    dependences: &'s [Rc<Dependence>],
    freedom: Freedom,
    /// By statement.
    trips: Vec<Trips>,
    fuel: Cell<usize>,
    blocks: Cell<usize>,
    /// The accesses of the first dependence that has ruled out a recipe which would have paid.
    obstacle: Cell<Option<[Option<Inst>; 2]>>,
    /// Those of the dependence that has last ruled out a loop.
    last_conflict: Cell<Option<[Option<Inst>; 2]>>,
}

impl<'s> Search<'s> {
    pub fn new(
        view: &'s LoopView<'s>,
        region: &'s Region,
        dependences: &'s [Rc<Dependence>],
        freedom: Freedom,
    ) -> Self {
        Self {
            view,
            region,
            dependences,
            freedom,
            trips: Trips::of_region(region, view.force),
            fuel: Cell::new(FUEL),
            blocks: Cell::new(0),
            obstacle: Cell::new(None),
            last_conflict: Cell::new(None),
        }
    }

    fn everything(&self) -> Group {
        (0..self.region.statements.len()).collect()
    }

    /// The time that the model gives the loops as they stand.
    pub fn time_as_written(&self) -> Time {
        let mut time = Time::default();
        for body in self.everything().bodies(self.region) {
            let order: Vec<usize> = (0..self.region.statements[body.first()].depth()).collect();
            time.add(self.kernel(body).plain_time(&[], &order), self.weight(body.first()));
        }
        time
    }

    pub fn run(&self) -> Option<Part> {
        let live = self.dependences.iter().filter(|dependence| !dependence.is_optional).cloned().collect();
        let level = Level { around: Vec::new(), live, expects_strips: false };
        self.sequence(self.everything(), &level, Ties::Bodies, true, &|group| self.component(group, &level))
    }

    /// Why nothing better was found.
    pub fn excuse(&self) -> Reason {
        // An access at an unknown address conflicts with all others, so it is the cause whichever conflict came first.
        let ends = self.dependences.iter().flat_map(|dependence| dependence.conflicts.iter().flatten());
        let mut computed = ends.filter_map(|&(statement, access)| {
            match self.region.statements[statement].accesses[access].place {
                Place::Computed { model, .. } => Some(model),
                _ => None,
            }
        });
        match self.obstacle.get() {
            Some(accesses) => computed.next().map_or(Reason::Dependence(accesses), Reason::Address),
            None if self.fuel.get() == 0 => Reason::TooLarge,
            None => Reason::NoGain,
        }
    }

    fn kernel(&self, body: Group) -> Kernel<'_> {
        let mut kernel =
            Kernel::new(self.view, self.region, body, self.trips[body.first()], self.dependences);
        // Whoever asks for nothing but a jam wants the loads shared, whatever becomes of the loop later.
        kernel.lanes = if self.freedom == Freedom::JAM { 1 } else { kernel.lanes };
        kernel
    }

    /// How often `statement` is taken to run.
    fn weight(&self, statement: usize) -> f64 {
        self.trips[statement].counts.iter().product::<f64>() * self.region.statements[statement].share
    }

    fn is_light(&self, statement: usize) -> bool {
        self.everything().iter().any(|other| self.weight(other) > LIGHT * self.weight(statement))
    }

    /// Distributes `group`, and has `each` schedule the components. It is distributed less if the variables that
    /// pass between them cannot be given buffers.
    fn sequence(
        &self,
        group: Group,
        level: &Level,
        ties: Ties,
        may_fuse: bool,
        each: &dyn Fn(Group) -> Option<Part>,
    ) -> Option<Part> {
        let attempt = |components: &[Group]| {
            let parts = components.iter().map(|&component| each(component)).collect::<Option<_>>()?;
            self.with_buffers(if may_fuse { self.fused(parts, level) } else { parts }, level)
        };
        let loose = group.components(self.region, level, ties);
        attempt(&loose).or_else(|| {
            let tight = group.components(self.region, level, Ties::Variables);
            (tight != loose && ties != Ties::None).then(|| attempt(&tight))?
        })
    }

    /// Schedules statements that must share their next loop.
    fn component(&self, group: Group, level: &Level) -> Option<Part> {
        let (region, is_open) =
            (self.region, |&body: &Group| !level.open(self.region, body.first()).is_empty());
        let bodies: Vec<Group> = group.bodies(region).into_iter().filter(is_open).collect();
        let weight = |body: &Group| self.weight(body.first());
        let Some(&main) = bodies.iter().rev().max_by(|a, b| weight(a).total_cmp(&weight(b))) else {
            let leaf = |single: Group| {
                // No loop is left to order the instances that the loops so far have not told apart.
                (single.len() == 1 && level.live_in(single).next().is_none()).then(|| Part {
                    trees: vec![Tree::Statement(single.first())],
                    group: single,
                    ..Part::default()
                })
            };
            return Some(Part::joined(
                group
                    .components(region, level, Ties::None)
                    .into_iter()
                    .map(leaf)
                    .collect::<Option<Vec<_>>>()?,
            ));
        };
        let rivals = bodies.iter().filter(|body| LIGHT * weight(body) >= weight(&main)).count();
        if rivals > 1 && self.freedom.contains(Freedom::REORDER) {
            return self.common_loop(group, main.first(), level);
        }
        let together = self.best_recipe(group, main, level);
        // One statement of a body may hold back the vectors of another, or a better order.
        let may_part = group == main && !self.is_light(main.first());
        let apart = (may_part && group.components(region, level, Ties::None).len() > 1)
            .then(|| self.sequence(group, level, Ties::None, true, &|part| self.component(part, level)))
            .flatten()
            .filter(|apart| self.freedom.contains(Freedom::RESHAPE) || !apart.changes.is_empty());
        match (together, apart) {
            (together, Some(mut apart))
                if together.as_ref().is_none_or(|whole| apart.time.total < GAIN * whole.time.total) =>
            {
                apart.changes.push(Change::Distributed);
                Some(apart)
            }
            (together, _) => together,
        }
    }

    /// Puts one loop around a component with several heavy bodies: its outermost, or one that makes it fall apart.
    fn common_loop(&self, group: Group, main: usize, level: &Level) -> Option<Part> {
        let mut best: Option<Part> = None;
        for depth in level.open(self.region, main) {
            let Some(functions) = self.hyperplane(group, &[(main, depth)], &[], level) else { continue };
            let band = Band::new(functions, Kind::Plain);
            let inner = level.inside(&band, group)?;
            let falls_apart = group.components(self.region, &inner, Ties::Bodies).len() > 1;
            if best.is_none() || falls_apart {
                let body = |expects_strips: bool| {
                    let inner = Level { expects_strips, ..inner.clone() };
                    let body = self.sequence(group, &inner, Ties::Bodies, !expects_strips, &|part| {
                        self.component(part, &inner)
                    });
                    body.map(|body| body.inside(Rc::clone(&band)))
                };
                let part = body(true)
                    .and_then(|part| self.across_steps(part, (main, depth), level))
                    .or_else(|| body(false));
                let part = part
                    .and_then(|part| self.with_buffers(vec![Part { streams: vec![None], ..part }], level));
                match (&best, part) {
                    (None, part) => best = part,
                    (Some(old), Some(mut part)) if part.time.total < GAIN * old.time.total => {
                        part.changes.push(Change::Reordered);
                        best = Some(part);
                    }
                    _ => {}
                }
            }
            if best.is_some() && falls_apart {
                break;
            }
        }
        best
    }

    /// Builds the cheapest legal recipe for the loop body `main`, with the rest of `group` around it.
    fn best_recipe(&self, group: Group, main: Group, level: &Level) -> Option<Part> {
        let (kernel, statement) = (self.kernel(main), main.first());
        let open = level.open(self.region, statement);
        let plain = level.around.iter().filter(|band| band.kind.size() == 1);
        let taken: Vec<usize> = plain.filter_map(|band| band.functions.index_of(statement)).collect();
        let is_light = self.is_light(statement)
            || level.around.iter().any(|band| matches!(band.kind, Kind::Block { .. }));
        let mut freedom = if is_light { self.freedom & Freedom::REORDER } else { self.freedom };
        if level.expects_strips {
            freedom -= Freedom::TILE;
        }
        // The beginnings of recipes that were illegal. A size that was asked for may be just too large.
        let mut dead_ends: Vec<Vec<Step>> = Vec::new();
        recipes::ranked(&kernel, &taken, &open, freedom).into_iter().find_map(|(time, recipe)| {
            let (mut steps, left) = (recipe.steps(&kernel, &self.blocks), Cell::new(0));
            if dead_ends
                .iter()
                .any(|end| end.len() <= steps.len() && end.iter().zip(&steps).all(|(a, b)| a.is_like(b)))
            {
                return None;
            }
            self.last_conflict.set(None);
            let built = self.follow(group, main, &steps, &left, level);
            if built.is_none() && left.get() > 0 && time > 0.0 {
                steps.truncate(steps.len() + 1 - left.get());
                dead_ends.push(steps);
            }
            let Some(mut part) = built.and_then(|part| self.with_buffers(vec![part], level)) else {
                self.obstacle.set(self.obstacle.get().or(self.last_conflict.get().filter(|_| !is_light)));
                return None;
            };
            let computing = kernel.effort(&recipe).map_or(time, |effort| effort.cycles);
            part.time.add(Time { total: time, computing }, self.weight(statement));
            let long =
                recipe.order.last().copied().into_iter().chain(recipe.lanes().map(|block| block.depth));
            part.inner.extend(long.flat_map(|depth| main.iter().map(move |statement| (statement, depth))));
            if !is_light {
                part.changes.extend(recipe.changes(&kernel));
                part.extents.extend(
                    recipe.extents(&kernel).into_iter().map(|(depth, trips)| (statement, depth, trips)),
                );
                // A wavefront takes a block's length to fill, and as long to drain.
                if let (Some(&inner), true) = (recipe.order.last(), part.changes.contains(&Change::Skewed)) {
                    part.extents.extend(recipe.blocks.iter().map(|block| (statement, inner, 4 * block.size)));
                }
                part.footprint = kernel.footprint();
                part.streams = vec![Stream::of(&kernel, &recipe)];
            }
            Some(part)
        })
    }

    /// Builds the loops of `steps` around `main`. Other statements of `group` leave as soon as they can. `left`
    /// becomes the number of steps from the last that was tried on.
    fn follow(
        &self,
        group: Group,
        main: Group,
        steps: &[Step],
        left: &Cell<usize>,
        level: &Level,
    ) -> Option<Part> {
        left.set(steps.len());
        let Some((step, rest)) = steps.split_first() else {
            return self.sequence(group, level, Ties::None, false, &|part| self.component(part, level));
        };
        let (band, is_skewed) = self.band_for(step, group, main, level)?;
        let inner = level.inside(&band, group)?;
        let each = |part: Group| {
            if part.has(main.first()) {
                self.follow(part, main, rest, left, &inner)
            } else {
                self.component(part, &inner)
            }
        };
        let mut part = self.sequence(group, &inner, Ties::Bodies, false, &each)?.inside(band);
        part.changes.extend(is_skewed.then_some(Change::Skewed));
        Some(part)
    }
}
