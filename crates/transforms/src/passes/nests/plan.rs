//! Plans a new order for a region, from its description to the code that `apply` emits.

use super::generate::{Entry, Program, emit, lower};
use super::region::{
    Coordinates, Outline, Region, Rows, checks_rows, likely_units, neighbours, split_ranges,
};
use super::schedule::Tree;
use super::search::{Freedom, GAIN, Part, Search};
use super::{Change, Reason, check, dependences, gaps, sizes, storage};
use crate::driver::{LoopView, Plan};
use crate::tools::body::Obstacle;
use loopwright_ir::{Block, Disabled, Effects, Function, Request, Traits};
use loopwright_loops::Loop;
use loopwright_memory::AffineRegion;
use loopwright_scev::Expr;

/// The most bytes of stack for the buffers of one region.
const MAX_BUFFERS: u64 = 48 << 10;
/// The most of them that any function can spare in its frame.
const MAX_IN_FRAME: u64 = 256;
/// Whoever asks for a jam by name is content with less of a gain.
const JAM_GAIN: f64 = 0.94;

pub struct Schedule {
    outline: Outline,
    program: Program,
    entry: Entry,
    roots: Vec<Loop>,
    changes: Vec<Change>,
    is_final: bool,
    /// Whether large buffers take stack only while the new loops run.
    borrows_stack: bool,
}

impl Plan for Schedule {
    fn summary(&self) -> String {
        let mut changes = self.changes.clone();
        changes.sort_unstable();
        changes.dedup_by_key(|change| std::mem::discriminant(change));
        changes.iter().map(Change::to_string).collect::<Vec<_>>().join("; ")
    }

    fn growth(&self) -> usize {
        self.program.size() + self.entry.cost()
    }

    fn neighbours(&self) -> &[Loop] {
        &self.roots[1..]
    }
}

pub fn apply(func: &mut Function, mut plan: Schedule) {
    let first_new = func.block_bound();
    emit(func, &plan.outline, &plan.program, &mut plan.entry, plan.borrows_stack);
    // What the whole search has found needs no second look.
    for block in (first_new..func.block_bound()).map(Block::new).filter(|_| plan.is_final) {
        func.loop_hints_mut(block).disabled |=
            Disabled::INTERCHANGE | Disabled::TILE | Disabled::UNROLL_AND_JAM;
    }
}

pub fn plan(view: &LoopView<'_>, root: Loop, freedom: Freedom) -> Result<Schedule, Reason> {
    if freedom == Freedom::JAM && view.loops.height(root) > 1 {
        return Err(Reason::TooDeep);
    }
    if view.args.flag("checked") == Some(true) && !checks_rows(view, root) {
        return Err(Reason::NoRowChecks);
    }
    allowed(view, &[root], freedom)?;
    let roots = neighbours(view, root, freedom.contains(Freedom::RESHAPE))?;
    // Nests that do not fuse are better off with a test each.
    let together = (2..=roots.len()).rev().find_map(|count| plan_region(view, &roots[..count], freedom).ok());
    together.map_or_else(|| plan_region(view, &roots[..1], freedom), Ok)
}

/// What is left of `freedom` by the hints of the loops. A hint against jamming speaks of its own loop alone.
fn allowed(view: &LoopView<'_>, roots: &[Loop], mut freedom: Freedom) -> Result<Freedom, Obstacle> {
    let hints = || {
        roots
            .iter()
            .flat_map(|&root| view.loops.nest(root))
            .map(|lp| view.func.loop_hints(view.loops.header(lp)))
    };
    for hints in hints() {
        // Such a loop gets here only because its source asks for a jam.
        if hints.disabled.contains(Disabled::GROWTH) {
            freedom &= Freedom::JAM;
        }
        if hints.disabled.contains(Disabled::INTERCHANGE) {
            freedom -= Freedom::REORDER | Freedom::RESHAPE;
        }
        if hints.disabled.contains(Disabled::TILE) {
            freedom -= Freedom::TILE | Freedom::RESHAPE;
        }
    }
    if hints().all(|hints| hints.disabled.contains(Disabled::UNROLL_AND_JAM)) {
        freedom -= Freedom::JAM | Freedom::VECTORIZE;
    }
    if freedom.is_empty() { Err(Obstacle::Disabled) } else { Ok(freedom) }
}

struct Description<'a> {
    outline: Outline,
    rows: Rows,
    region: Region,
    coordinates: Coordinates<'a>,
}

impl<'a> Description<'a> {
    /// The invariants `units` are taken to be 1.
    fn new(view: &LoopView<'a>, roots: &[Loop], freedom: Freedom, units: &[Expr]) -> Result<Self, Reason> {
        let affine =
            AffineRegion::new(view.scev, &view.aliases, [roots[0], roots[roots.len() - 1]], units.to_vec());
        let mut coordinates = Coordinates::new(affine);
        let outline = Outline::new(view, roots, &mut coordinates)?;
        let rows = match freedom.contains(Freedom::RESHAPE) && view.func.pointer_bits() == 64 {
            true => Rows::new(view.func, &outline, &mut coordinates)?,
            false if outline.checks.is_empty() => Rows::default(),
            false => return Err(Reason::Exits),
        };
        let region = Region::new(view, &outline, &mut coordinates)?;
        Ok(Self { outline, rows, region, coordinates })
    }
}

fn plan_region(view: &LoopView<'_>, roots: &[Loop], freedom: Freedom) -> Result<Schedule, Reason> {
    let freedom = allowed(view, roots, freedom)?;
    let mut description = Description::new(view, roots, freedom, &[])?;
    let units = if freedom.contains(Freedom::RESHAPE) {
        likely_units(view, &description.region, &description.coordinates)
    } else {
        Vec::new()
    };
    if !units.is_empty() {
        description = Description::new(view, roots, freedom, &units)?;
    }
    let Description { outline, rows, mut region, mut coordinates } = description;
    let mut dependences = dependences::find(&region, &mut coordinates);
    let as_written = Search::new(view, &region, &dependences, freedom).time_as_written();
    let is_split = freedom.contains(Freedom::RESHAPE) && split_ranges(&mut region, &mut coordinates);
    if is_split {
        dependences = dependences::find(&region, &mut coordinates);
    }
    let search = Search::new(view, &region, &dependences, freedom);
    let mut part = search.run().ok_or_else(|| search.excuse())?;
    part.changes.extend(is_split.then_some(Change::Split));
    part.changes
        .extend((!units.is_empty() && part.time.total < as_written.total).then_some(Change::UnitStride));
    let time_to_beat = as_written.total * if freedom == Freedom::JAM { JAM_GAIN } else { GAIN };
    if !is_worthwhile(view, roots, &region, &part, time_to_beat) {
        return Err(search.excuse());
    }
    let broken = dependences
        .iter()
        .find(|dependence| !dependence.is_optional && !check::keeps(&part.trees, dependence));
    let is_legal = broken.is_none() && check::is_well_formed(&region, &part.trees, &[]);
    debug_assert!(is_legal, "the search has found an illegal schedule");
    if !is_legal {
        return Err(Reason::Dependence(broken.map_or([None; 2], |dependence| dependence.culprits(&region))));
    }

    let is_for_cache = freedom.contains(Freedom::TILE) && part.time.computing > GAIN * as_written.computing;
    let mut wanted = gaps::narrow_if(&region, &part.trees).ok_or(Reason::TooLarge)?;
    if wanted.meet(&region.context).is_empty() {
        return Err(Reason::NoGain);
    }
    if !view.force {
        wanted = sizes::wanted(view, &region, &part, is_for_cache).ok_or(Reason::TooLarge)?.meet(&wanted);
    }
    let wanted = wanted.given(&region.context);
    let first_copier = region.statements.len();
    let layouts = storage::assign(&mut region, &mut part.trees).ok_or(Reason::TooLarge)?;
    let bytes = region
        .variables
        .iter()
        .zip(&layouts)
        .map(|(variable, layout)| layout.slots.saturating_mul(variable.size(view.func) as u64));
    let bytes = bytes.fold(0, u64::saturating_add);
    // In the frame they would count for each level of a recursion, whether the new loops run or not.
    let borrows_stack = bytes > MAX_IN_FRAME && view.target.has_dynamic_stack();
    if bytes > MAX_BUFFERS || bytes > MAX_IN_FRAME && !borrows_stack && may_recur(view) {
        return Err(Reason::TooLarge);
    }
    let program = lower(view, (region, rows), layouts, &part.trees, first_copier, &mut coordinates)
        .ok_or(Reason::TooLarge)?;
    let entry =
        Entry::new(view, (roots[0], &outline), &program, &mut coordinates, &units, wanted.constraints())
            .ok_or(Reason::CostlyTest)?;
    match entry.is_hopeless() {
        [true, _] => Err(Reason::FewTrips),
        [_, true] => Err(Reason::CostlyTest),
        _ => Ok(Schedule {
            outline,
            program,
            entry,
            roots: roots.to_vec(),
            changes: part.changes,
            is_final: freedom == Freedom::all(),
            borrows_stack,
        }),
    }
}

/// Whether a call that is no failure may lead back to the function.
fn may_recur(&LoopView { func, globals, .. }: &LoopView<'_>) -> bool {
    let mut insts = func.blocks().filter(|&block| !func.is_cold(block)).flat_map(|block| func.insts(block));
    !globals.traits(func).contains(Traits::NO_RECURSION)
        && insts.any(|inst| func.op(inst).is_call() && func.effects(inst).contains(Effects::MAY_NOT_RETURN))
}

fn is_worthwhile(
    view: &LoopView<'_>,
    roots: &[Loop],
    region: &Region,
    part: &Part,
    time_to_beat: f64,
) -> bool {
    let mut loops = roots.iter().flat_map(|&root| view.loops.nest(root));
    let is_asked_for = view.force
        || loops.any(|lp| view.func.loop_hints(view.loops.header(lp)).unroll_and_jam != Request::None);
    // The model sees one loop body at a time, and so not what passes from one to the next through the cache.
    let shares_data =
        part.changes.iter().any(|change| matches!(change, Change::Fused | Change::TiledAcrossSteps));
    let has_nest = |tree: &Tree, root: &Loop| {
        region
            .statements
            .iter()
            .enumerate()
            .any(|(at, statement)| statement.loops.first() == Some(root) && tree.contains(at))
    };
    let joins_all =
        roots.len() == 1 || part.trees.iter().any(|tree| roots.iter().all(|root| has_nest(tree, root)));
    joins_all && !part.changes.is_empty() && (is_asked_for || shares_data || part.time.total < time_to_beat)
}
