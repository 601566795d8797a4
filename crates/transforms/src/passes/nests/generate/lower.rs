//! Works out the loops that run each instance of a schedule once.
//!
//! A loop covers the shadows of all its statements. What its bounds do not enforce is left to inner loops, and last to a
//! guard, so too wide a bound costs only time. A loop with blocks inside is cut into phases:
//!
//! ```text
//!   for i in 1..n, j in 1..m, as a block V of 4 rows and the loop W = i + j
//!
//!   W from V + 1 to V + 3        some rows have not begun     a loop over those that have
//!   W up to V + m - 1            all rows run                 four copies, with no guard
//!   W up to V + m + 2            some have ended              a loop over the others
//! ```
//! Nothing but the `context`, which is what the loops and guards around a place enforce, tells the phases apart.

use super::pending::{Pending, within};
use super::{Code, Copy, MAX_LEVELS, Part, Phase, Program, Run, Sweep, cells, loop_index, tile_offset};
use crate::driver::LoopView;
use crate::passes::nests::region::{Coordinates, Node, Place, Region, Rows, at_instance};
use crate::passes::nests::schedule::{Band, Kind, Tree};
use crate::passes::nests::search::is_lanewise;
use crate::passes::nests::sizes;
use crate::passes::nests::storage::Layout;
use loopwright_affine::{Atom, Poly, Polyhedron};
use loopwright_ir::Lane;

/// The most loops and copies of statements that are worked out.
const FUEL: usize = 1200;

struct Lowering<'l, 'a> {
    view: &'l LoopView<'l>,
    region: &'l Region,
    layouts: &'l [Layout],
    coordinates: &'l mut Coordinates<'a>,
    /// The statements from this one on fill panels. They have no loop for the index that repeats their reads.
    first_copier: usize,
    /// For each loop around the present place: its block, and the size that this has here.
    around: Vec<Option<(usize, u32)>>,
    fuel: usize,
    /// Whether the statements are probes. Most iterations have none of those, and none may move.
    is_probing: bool,
}

/// The statements of `region` from `first_copier` on fill panels.
pub fn lower(
    view: &LoopView<'_>,
    (mut region, rows): (Region, Rows),
    layouts: Vec<Layout>,
    schedule: &[Tree],
    first_copier: usize,
    coordinates: &mut Coordinates<'_>,
) -> Option<Program> {
    let work = if rows.tables.is_empty() { Poly::default() } else { sizes::work(&region)? };
    let first_probe = region.statements.len();
    region.statements.extend(rows.probes.iter().map(|probe| probe.0.clone()));
    let all: Vec<Pending> =
        region.statements.iter().enumerate().map(|(at, statement)| Pending::new(at, statement)).collect();
    let mut lowering = Lowering {
        view,
        region: &region,
        layouts: &layouts,
        coordinates,
        first_copier,
        around: Vec::new(),
        fuel: FUEL,
        is_probing: false,
    };
    let code = lowering.sequence(schedule, &all[..first_probe], &region.context)?;
    lowering.is_probing = true;
    let probes: Vec<usize> = (first_probe..all.len()).collect();
    let probing =
        lowering.sequence(&Tree::as_written(&region, &probes, 0), &all[first_probe..], &region.context)?;
    Some(Program { region, layouts, code, rows, probing, first_probe, work })
}

/// The values of one index for which any of some statements may have instances.
struct Hull {
    /// For the lower and the upper end: sets of bounds, of which the widest counts.
    ends: [Vec<Polyhedron>; 2],
    /// What holds of each value between the ends.
    context: Polyhedron,
}

impl Hull {
    /// If it `is_sparse`, the bounds of a statement count only where its guards hold.
    fn new(index: Atom, statements: &[Pending], context: &Polyhedron, is_sparse: bool) -> Option<Self> {
        let shadows: Vec<Polyhedron> =
            statements.iter().map(|pending| Some(pending.shadow()?.0)).collect::<Option<_>>()?;
        let mut hull = Self { ends: [Vec::new(), Vec::new()], context: context.clone() };
        for (end, sign) in hull.ends.iter_mut().zip([1, -1]) {
            for shadow in &shadows {
                let bounds = shadow.constraints().iter().filter(|poly| sign * poly.coefficient(index) > 0);
                let guards = shadow.constraints().iter().filter(|poly| is_sparse && !poly.mentions(index));
                let [bounds, guards] = [bounds.cloned().collect(), guards.cloned().collect()]
                    .map(|set: Polyhedron| set.given(context));
                let bounds = Some(bounds.meet(&guards));
                end.extend(bounds.filter(|bounds| !end.contains(bounds)));
            }
            let covers = |bounds: &Polyhedron, shadow: &Polyhedron| {
                bounds.constraints().iter().all(|bound| shadow.meet(context).implies(bound))
            };
            if end.len() > 1
                && let Some(widest) =
                    end.iter().find(|bounds| shadows.iter().all(|shadow| covers(bounds, shadow)))
            {
                *end = vec![widest.clone()];
            }
            end.iter()
                .all(|bounds| bounds.constraints().iter().any(|bound| bound.mentions(index)))
                .then_some(())?;
            let is_everywhere = |bound: &&Poly| end.iter().all(|bounds| bounds.constraints().contains(bound));
            hull.context.extend(end[0].constraints().iter().filter(is_everywhere).cloned());
        }
        Some(hull)
    }

    /// The upper end, lowered by `bounds`.
    fn up_to(&self, bounds: &[Poly]) -> Vec<Polyhedron> {
        self.ends[1].iter().map(|end| end.meet(&bounds.iter().cloned().collect())).collect()
    }
}

impl Lowering<'_, '_> {
    fn sequence(
        &mut self,
        trees: &[Tree],
        statements: &[Pending],
        context: &Polyhedron,
    ) -> Option<Vec<Code>> {
        let mut statements = statements.to_vec();
        for pending in &mut statements {
            let mut rest = pending.constraints.clone();
            rest.retain(|poly| !pending.is_known(poly) || !context.implies(poly));
            pending.constraints = rest;
        }
        statements.retain(|pending| {
            pending.constraints.constraints().is_empty() || !pending.constraints.meet(context).is_empty()
        });
        let mut code = Vec::new();
        for tree in trees {
            let own: Vec<Pending> =
                statements.iter().filter(|pending| tree.contains(pending.statement)).cloned().collect();
            let Some(first) = own.first() else { continue };
            self.fuel = self.fuel.checked_sub(1)?;
            // What all statements of the tree demand is tested once, ahead of it.
            let mut guard = first.constraints.clone();
            guard.retain(|poly| {
                own.iter()
                    .all(|pending| pending.is_known(poly) && pending.constraints.constraints().contains(poly))
            });
            let body = match tree {
                Tree::Statement(_) => vec![self.run(first, &mut guard, context)?],
                Tree::Loop(band, body) => self.band(band, body, own, &context.meet(&guard))?,
            };
            match code.last_mut() {
                _ if guard.constraints().is_empty() => code.extend(body),
                Some(Code::If(same, before)) if *same == guard => before.extend(body),
                _ => code.push(Code::If(guard, body)),
            }
        }
        Some(code)
    }

    fn run(&self, pending: &Pending, guard: &mut Polyhedron, context: &Polyhedron) -> Option<Code> {
        if pending.unknowns().next().is_some() {
            let (shadow, _) =
                pending.shadow().filter(|shadow| shadow.1 && pending.statement >= self.first_copier)?;
            *guard = shadow.given(context);
        }
        let (statement, zero) = (&self.region.statements[pending.statement], Poly::default());
        let offsets = statement.accesses.iter().map(|access| match &access.place {
            Place::Affine { pointer, .. } => Some(pointer.offset.clone()),
            &Place::Variable(variable) => self.layouts[variable]
                .slot
                .times(&self.region.variables[variable].size(self.view.func).into()),
            Place::Computed { .. } => Some(zero.clone()),
        });
        let nodes = statement.nodes.iter().map(|(node, _)| match node {
            Node::Index(poly) => Some(poly.clone()),
            Node::Pointer(pointer) => Some(pointer.offset.clone()),
            _ => Some(zero.clone()),
        });
        let here =
            |poly: Option<Poly>| at_instance(&poly?, &pending.indices).filter(|poly| pending.is_known(poly));
        Some(Code::Run(Run {
            statement: pending.statement,
            polys: offsets.chain(nodes).map(here).collect::<Option<_>>()?,
            lanes: None,
            cells: vec![None; statement.accesses.len()],
            pattern: pending.indices[..].into(),
            copies: Vec::new(),
        }))
    }

    /// Lowers `body` inside one more loop, which is the block `block` if any.
    fn inside(
        &mut self,
        block: Option<(usize, u32)>,
        body: &[Tree],
        statements: &[Pending],
        context: &Polyhedron,
    ) -> Option<Vec<Code>> {
        self.around.push(block);
        let code = (self.around.len() <= MAX_LEVELS).then(|| self.sequence(body, statements, context));
        self.around.pop();
        code?
    }

    fn band(
        &mut self,
        band: &Band,
        body: &[Tree],
        statements: Vec<Pending>,
        context: &Polyhedron,
    ) -> Option<Vec<Code>> {
        let (level, index) = (self.around.len(), loop_index(self.around.len()));
        let entered = |size: u32| {
            let mut inside = statements.clone();
            for pending in &mut inside {
                pending.enter(
                    band.functions.of(pending.statement)?,
                    level,
                    size,
                    matches!(band.kind, Kind::Block { .. }),
                )?;
            }
            Some(inside)
        };
        let (id, mut sizes) = match band.kind {
            Kind::Copies { id, are_lanes } => {
                return self.copies(band, (id, are_lanes), body, statements, context);
            }
            Kind::Block { id, size, lanes } => (Some(id), vec![size, lanes]),
            kind => (None, vec![kind.size()]),
        };
        sizes.dedup();
        sizes.retain(|&size| size > 1 || id.is_none());
        let singly = entered(1)?;
        let mut hull = Hull::new(index, &singly, context, self.is_probing)?;
        let copied =
            if matches!(band.kind, Kind::Tile(_)) { Vec::new() } else { Tree::copied(body, self.region) };
        let demands = |statements: &[Pending], context: &Polyhedron, sign: i128| {
            let own = statements
                .iter()
                .filter(|pending| copied.contains(&pending.statement) && !pending.free_in_blocks.is_empty());
            let all =
                own.map(|pending| pending.for_whole_blocks(index)).collect::<Option<Vec<_>>>()?.concat();
            let bounds: Polyhedron =
                all.into_iter().filter(|poly| sign * poly.coefficient(index) > 0).collect();
            Some(bounds.given(context).constraints().to_vec())
        };

        let mut phases = Vec::new();
        let late = demands(&entered(*sizes.first()?)?, &hull.context, 1)?;
        if !late.is_empty() {
            let end = late.iter().flat_map(|bound| hull.up_to(&[&-bound - 1])).collect();
            let mut early = hull.context.clone();
            early.extend((late.len() == 1).then(|| &-&late[0] - 1));
            phases.push(self.phase((index, id, 1), end, Part::Edge, body, &singly, &early)?);
            hull.context.extend(late);
        }
        let mut is_covered = false;
        for size in sizes {
            let statements = entered(size)?;
            let bounds = demands(&statements, &hull.context, -1)?;
            is_covered = bounds.is_empty();
            let part = match band.kind {
                Kind::Tile(_) => Part::Tiles,
                _ if phases.iter().any(|phase| phase.part == Part::Blocks) => Part::Edge,
                _ if statements.iter().any(|pending| copied.contains(&pending.statement)) => Part::Blocks,
                _ => Part::Whole,
            };
            let whole = hull.context.meet(&bounds.iter().cloned().collect());
            phases.push(self.phase(
                (index, id, size),
                hull.up_to(&bounds),
                part,
                body,
                &statements,
                &whole,
            )?);
            if is_covered {
                break;
            }
        }
        if !is_covered {
            phases.push(self.phase(
                (index, id, 1),
                hull.up_to(&[]),
                Part::Edge,
                body,
                &singly,
                &hull.context,
            )?);
        }
        Some(vec![self.sweep(band, &statements[0], index, hull, phases)])
    }

    fn phase(
        &mut self,
        (index, id, step): (Atom, Option<usize>, u32),
        end: Vec<Polyhedron>,
        part: Part,
        body: &[Tree],
        statements: &[Pending],
        context: &Polyhedron,
    ) -> Option<Phase> {
        let mut body = self.inside(id.map(|id| (id, step)), body, statements, context)?;
        let innermost = cells::Innermost {
            region: self.region,
            layouts: self.layouts,
            index,
            level: self.around.len(),
            context,
        };
        if self.is_probing {
            return Some(Phase { step, end, body, cells: Vec::new(), part: Part::Edge });
        }
        let cells = innermost.assign(self.view.func, &mut body, self.coordinates);
        Some(Phase { step, end, body, cells, part })
    }

    fn sweep(&self, band: &Band, model: &Pending, index: Atom, hull: Hull, phases: Vec<Phase>) -> Code {
        let (func, loops) = (self.view.func, &self.region.statements[model.statement].loops);
        let source = band.functions.index_of(model.statement).map(|depth| &loops[depth]).or(loops.last());
        let hints = source.map(|&lp| func.loop_hints(self.view.loops.header(lp))).unwrap_or_default();
        let back_edge = source.and_then(|&lp| func.terminator(self.view.loops.latch(func, lp)?));
        let ([start, _], position) =
            (hull.ends, back_edge.map(|branch| func.notes(branch).position()).unwrap_or_default());
        Code::Loop(Sweep { index, start, phases, hints, position })
    }

    /// The iterations of the block `id`: copies of the code if the block is whole here, and otherwise a loop.
    fn copies(
        &mut self,
        band: &Band,
        (id, are_lanes): (usize, bool),
        body: &[Tree],
        mut statements: Vec<Pending>,
        context: &Polyhedron,
    ) -> Option<Vec<Code>> {
        let mut blocks = self.around.iter().enumerate().filter_map(|(level, block)| Some((level, (*block)?)));
        let (level, (_, size)) = blocks.find(|(_, block)| block.0 == id)?;
        if size == 1 {
            return self.inside(None, body, &statements, context);
        }
        let offset = tile_offset(level);
        for pending in &mut statements {
            pending.settle(offset);
            pending.bind(
                band.functions.of(pending.statement)?,
                &(&Poly::from(loop_index(level)) + &offset.into()),
            )?;
        }
        let in_block = context.meet(&within(offset, size).into_iter().collect());
        let is_whole = |pending: &Pending| {
            let mut known = in_block.clone();
            known.extend(pending.free_in_blocks.iter().flat_map(|&(other, size)| within(other, size)));
            pending.constraints.constraints().iter().all(|poly| !poly.mentions(offset) || known.implies(poly))
        };
        if !statements.iter().all(is_whole) {
            let hull = Hull::new(offset, &statements, context, false)?;
            let phase =
                self.phase((offset, None, 1), hull.up_to(&[]), Part::Edge, body, &statements, &hull.context)?;
            return Some(vec![self.sweep(band, &statements[0], offset, hull, vec![phase])]);
        }
        for pending in &mut statements {
            pending.constraints.retain(|poly| !poly.mentions(offset));
        }
        let mut code = self.inside(None, body, &statements, &in_block)?;
        if are_lanes && size <= Lane::MAX_COUNT.into() && code.iter().all(|code| self.has_lanes(code, offset))
        {
            let all = Copy { offset, first: 0, last: size - 1, size };
            return code.iter_mut().try_for_each(|code| specialize(code, all)).map(|()| code);
        }
        self.fuel = self.fuel.checked_sub(code.len() * size as usize)?;
        let copy = |first: u32| {
            code.iter().cloned().map(move |mut code| {
                specialize(&mut code, Copy { offset, first, last: first, size }).map(|()| code)
            })
        };
        (0..size).flat_map(copy).collect()
    }

    /// Whether `code` can run for all values of `offset` at once. Each lane needs a cell of its own to write to.
    fn has_lanes(&self, code: &Code, offset: Atom) -> bool {
        match code {
            Code::Run(run) => {
                let statement = &self.region.statements[run.statement];
                run.lanes.is_none()
                    && is_lanewise(self.view.func, statement)
                    && run.polys[statement.accesses.len() - 1].mentions(offset)
            }
            Code::If(_, body) => body.iter().all(|code| self.has_lanes(code, offset)),
            Code::Loop(_) => false,
        }
    }
}

/// Makes `code` the copy for some values of an offset: the lanes of vectors if they are several.
fn specialize(code: &mut Code, copy: Copy) -> Option<()> {
    let value = Poly::from(i128::from(copy.first));
    let fixed = |poly: &Poly| poly.with(copy.offset, &value);
    match code {
        Code::Run(run) => {
            if copy.first < copy.last {
                run.lanes = Some((copy.offset, copy.size as u16));
            } else {
                run.polys = run.polys.iter().map(fixed).collect::<Option<_>>()?;
            }
            run.copies.push(copy);
            Some(())
        }
        Code::If(guard, body) => {
            *guard = guard.map(fixed)?;
            body.iter_mut().try_for_each(|code| specialize(code, copy))
        }
        Code::Loop(sweep) => {
            for bounds in
                sweep.start.iter_mut().chain(sweep.phases.iter_mut().flat_map(|phase| &mut phase.end))
            {
                *bounds = bounds.map(fixed)?;
            }
            sweep
                .phases
                .iter_mut()
                .flat_map(|phase| &mut phase.body)
                .try_for_each(|code| specialize(code, copy))
        }
    }
}
