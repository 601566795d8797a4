//! Turns the code of a region into statements.
//!
//! Each attempt drafts a statement for every store, and for every assignment to a variable that those read. It then
//! checks that no write lies between a read and the place where the source makes it:
//!
//! ```text
//!   t = a[i]                   S0: a[i] = b[i]                    S0: t = a[i]
//!   a[i] = b[i]     first:     S1: b[i] = a[i]    wrong, so:      S1: a[i] = b[i]
//!   b[i] = t                                                      S2: b[i] = t
//! ```
//! A failed check adds a [`Remedy`], and the next attempt starts afresh with all remedies so far.

use super::super::Reason;
use super::coordinates::precedences;
use super::draft::{Draft, Drafted, Holder, Remedy, Source};
use super::mirrors::Mirrors;
use super::outline::{Outline, is_access};
use super::webs::{Parameter, Webs, Write};
use super::{Coordinates, ErrnoCall, MAX_STATEMENTS, Place, Position, Region, Statement, Variable};
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::reduction::Reduction;
use loopwright_ir::{Flags, Function, Inst, Op, Value, ValueDef};
use loopwright_memory::Location;
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_ATTEMPTS: usize = 8;

/// The drafts of one attempt.
#[derive(Default)]
struct Drafts {
    real: Vec<Drafted>,
    /// Assignments that change nothing, if their reads may be delayed. They are there to have that checked.
    idle: Vec<Drafted>,
}

pub fn find(
    view: &LoopView<'_>,
    outline: &Outline,
    coordinates: &mut Coordinates<'_>,
) -> Result<Region, Reason> {
    check_errno(view, outline)?;
    let webs = Webs::new(view, outline, coordinates);
    let mirrors = Mirrors::new(view.func, outline, &webs, coordinates);
    let web_mirrors: Vec<_> = webs.all.iter().map(|web| mirrors.of_web(view.func, outline, web)).collect();
    let mut remedies = FxHashSet::default();
    for _ in 0..MAX_ATTEMPTS {
        let mut source = Source {
            view,
            outline,
            webs: &webs,
            mirrors: &mirrors,
            web_mirrors: &web_mirrors,
            remedies: &remedies,
            wanted: Vec::new(),
            variables: Vec::new(),
            computed: FxHashSet::default(),
            mirrored: Vec::new(),
            work: FxHashMap::default(),
        };
        let drafts = Drafts::new(&mut source)?;
        let (holders, variables): (Vec<Holder>, Vec<Variable>) = source.variables.into_iter().unzip();
        let mut wanted = source.wanted;
        if wanted.is_empty() {
            wanted = drafts.failed_checks(outline, &variables, coordinates);
        }
        if wanted.is_empty() {
            return assemble(view.func, outline, drafts.real, &holders, variables);
        }
        remedies.extend(wanted);
    }
    Err(Reason::TooLarge)
}

fn assemble(
    func: &Function,
    outline: &Outline,
    drafts: Vec<Drafted>,
    holders: &[Holder],
    variables: Vec<Variable>,
) -> Result<Region, Reason> {
    let statements: Vec<Statement> = drafts.iter().flat_map(in_pieces).collect();
    let output = |(at, &holder): (usize, &Holder)| {
        if let Holder::Output(value) = holder { Some((value, at)) } else { None }
    };
    if statements.len() > MAX_STATEMENTS {
        Err(Reason::TooLarge)
    } else if variables.iter().any(|variable| variable.ty.bits(func.pointer_bits()).is_none()) {
        Err(Reason::OpaqueValue)
    } else {
        let outputs = holders.iter().enumerate().filter_map(output).collect();
        Ok(Region { statements, variables, outputs, context: outline.context.clone() })
    }
}

fn in_pieces(draft: &Drafted) -> impl Iterator<Item = Statement> {
    draft.pieces.iter().map(|piece| Statement { domain: piece.clone(), ..draft.statement.clone() })
}

fn sets_errno(func: &Function, inst: Inst) -> bool {
    func.flags(inst).contains(Flags::SETS_ERRNO)
}

/// Makes sure that no access of the region can be one of `errno`, which is an `int`.
fn check_errno(view: &LoopView<'_>, outline: &Outline) -> Result<(), Reason> {
    let (func, aliases) = (view.func, view.aliases.across_cycles());
    let locations = || {
        outline.insts(func).filter(|&inst| is_access(func, inst)).filter_map(|inst| Location::of(func, inst))
    };
    let mut calls = outline.insts(func).filter(|&inst| sets_errno(func, inst));
    let is_seen =
        |call| locations().any(|location| location.size <= Some(4) && aliases.may_write(call, location));
    if calls.any(is_seen) { Err(Reason::Effects) } else { Ok(()) }
}

/// The values of the region that the code after it may use.
fn outputs(view: &LoopView<'_>, outline: &Outline) -> Vec<Value> {
    let (func, exit) = (view.func, outline.exit(view.func));
    let above = outline.sites[1..]
        .iter()
        .filter(|site| site.loops.is_empty() && view.dom.dominates(site.block, exit));
    let defined = above.flat_map(|site| {
        let insts = func.insts(site.block).filter(|&inst| outline.position(func, inst).is_some());
        func.params(site.block).iter().copied().chain(insts.flat_map(|inst| func.results(inst)))
    });
    let is_outside = |block| block == exit || outline.site_of(block).is_none_or(|site| site == 0);
    defined.filter(|&value| func.uses(value).any(|site| is_outside(func.use_block(site)))).collect()
}

impl Drafts {
    fn new(source: &mut Source<'_>) -> Result<Self, Reason> {
        let (func, outline, mut drafts) = (source.view.func, source.outline, Self::default());
        for inst in outline.insts(func) {
            if let (Op::Store(_), Some(position)) = (func.op(inst), outline.position(func, inst)) {
                drafts.store(source, inst, position)?;
            } else if sets_errno(func, inst) {
                source.variable(Holder::Kept(func.result(inst)));
            }
        }
        for value in outputs(source.view, outline) {
            source.variable(Holder::Output(value));
        }
        // Defining one variable may call for further ones.
        let (mut defined, mut checked) = (0, 0);
        while defined < source.variables.len() || checked < source.mirrored.len() {
            if defined < source.variables.len() {
                drafts.define(source, defined)?;
                defined += 1;
            } else {
                drafts.check_mirror(source, source.mirrored[checked])?;
                checked += 1;
            }
        }
        drafts.real.sort_by_key(|draft| draft.statement.position);
        Ok(drafts)
    }

    /// A store of `j < i ? a : b` becomes one statement for each case. Neither has a branch, and one may turn out idle.
    fn store(&mut self, source: &mut Source<'_>, store: Inst, position: Position) -> Result<(), Reason> {
        let (func, outline) = (source.view.func, source.outline);
        let value = source.webs.source(func.args(store)[1]);
        let mut cases = vec![(None, value)];
        if let (Some(Parameter::Merge), ValueDef::Param(block, index)) =
            (source.webs.parameter(value), func.def(value))
            && let Some(site) = outline.site_of(block).map(|site| &outline.sites[site])
            && site.incoming.iter().all(|&edge| outline.exact_domain(func, edge).is_some())
            && !source.is_kept(value)
        {
            cases = site.incoming.iter().map(|&edge| (Some(edge), func.edge_args(edge)[index])).collect();
        }
        for (edge, value) in cases {
            let mut draft = edge.into_iter().fold(Draft::new(source, position, None), Draft::after);
            let (place, value) = (draft.place(store), draft.value(value));
            self.real.push(draft.finish(place, value, None)?);
        }
        Ok(())
    }

    fn define(&mut self, source: &mut Source<'_>, variable: usize) -> Result<(), Reason> {
        let (func, outline, webs) = (source.view.func, source.outline, source.webs);
        let (value, position, defines) = match source.variables[variable].0 {
            Holder::Web(web) => {
                return webs.all[web]
                    .writes
                    .iter()
                    .try_for_each(|&write| self.assign(source, variable, write));
            }
            Holder::Kept(value) => (value, outline.origin(func, value), Some(value)),
            Holder::Output(value) => (value, None, None),
        };
        let end = Position { site: outline.sites.len() - 1, step: 1 };
        let mut draft = Draft::new(source, position.unwrap_or(end), defines);
        let node = draft.value(value);
        let mut drafted = draft.finish(Place::Variable(variable), node, None)?;
        if let Some(call) =
            defines.and_then(|value| func.def_inst(value)).filter(|&inst| sets_errno(func, inst))
        {
            let callee = func.callee(call).ok_or(Reason::Effects)?;
            drafted.statement.errno =
                Some(ErrnoCall { callee, has_one_error: func.flags(call).contains(Flags::ONE_ERROR) });
        }
        self.real.push(drafted);
        Ok(())
    }

    fn assign(&mut self, source: &mut Source<'_>, variable: usize, write: Write) -> Result<(), Reason> {
        let reduction = reduction(source, write);
        let mut draft = Draft::new(source, write.position, None);
        let value = draft.value(write.value);
        let mut drafted = draft.finish(Place::Variable(variable), value, write.arm)?;
        // What is added may read the variable too, as it was before a loop of one iteration.
        let own = drafted
            .statement
            .accesses
            .iter()
            .filter(|access| !access.is_write && access.place == Place::Variable(variable));
        drafted.statement.reduction = reduction.filter(|_| own.count() == 1);
        if drafted.statement.is_idle() { &mut self.idle } else { &mut self.real }.push(drafted);
        Ok(())
    }

    /// For each write of a web that lives in memory, has it checked that the cell still holds the value there.
    fn check_mirror(&mut self, source: &mut Source<'_>, web: usize) -> Result<(), Reason> {
        let (func, Some(mirror)) = (source.view.func, &source.web_mirrors[web]) else { return Ok(()) };
        for (write, &origin) in source.webs.all[web].writes.iter().zip(&mirror.origins) {
            let (mut draft, remedy) =
                (Draft::new(source, write.position, None), Remedy::Unmirror(Holder::Web(web)));
            let value = draft.read(mirror.place.clone(), func.ty(write.value), origin, Some(remedy));
            self.idle.push(draft.finish(mirror.place.clone(), value, None)?);
        }
        Ok(())
    }

    /// The remedies for the delayed reads that a write may overtake.
    fn failed_checks(
        &self,
        outline: &Outline,
        variables: &[Variable],
        coordinates: &mut Coordinates<'_>,
    ) -> Vec<Remedy> {
        let writers: Vec<(usize, Statement)> = self
            .real
            .iter()
            .enumerate()
            .flat_map(|(at, draft)| in_pieces(draft).map(move |piece| (at, piece)))
            .collect();
        // An idle assignment counts as the last at its position.
        let last_at =
            |position: Position| self.real.partition_point(|draft| draft.statement.position <= position);
        let idle = self.idle.iter().map(|draft| (last_at(draft.statement.position), draft));
        let mut failed = Vec::new();
        for (rank, draft) in self.real.iter().enumerate().chain(idle) {
            for (reader, read) in
                in_pieces(draft).flat_map(|piece| draft.delayed.iter().map(move |read| (piece.clone(), read)))
            {
                let loops = &outline.sites[read.origin.site].loops;
                let mut after = writers
                    .iter()
                    .filter(|(_, writer)| writer.position > read.origin && writer.loops.starts_with(loops));
                let is_overtaken = after.any(|(at, writer)| {
                    let mut orders =
                        precedences(loops.len(), writer.common_depth(&reader), *at < rank).peekable();
                    let pair = ((writer, writer.write()), (&reader, &reader.accesses[read.access]));
                    let contacts =
                        orders.peek().and_then(|_| coordinates.contacts(variables, pair.0, pair.1));
                    contacts.is_some_and(|pairs| {
                        orders.any(|order| !pairs.meet(&order).meet(&outline.context).is_empty())
                    })
                });
                failed.extend(is_overtaken.then_some(read.remedy));
            }
        }
        failed
    }
}

/// The updates of the reduction whose next value `write` is, if they all stand in its statement.
fn reduction(source: &Source<'_>, write: Write) -> Option<Vec<Inst>> {
    let view = source.view;
    let lp =
        *source.outline.sites[write.position.site].loops.last().filter(|&&lp| view.loops.height(lp) == 0)?;
    let body = LoopBody::new(view, lp)
        .ok()
        .filter(|body| source.outline.site_of(body.latch(view.func)) == Some(write.position.site))?;
    let is_written = |&param: &Value| {
        source.webs.web_of(param).is_some_and(|web| source.webs.all[web].writes.contains(&write))
    };
    let found =
        Reduction::find(view.func, &body, view.func.params(body.header()).iter().position(is_written)?)?;
    (!found.members.iter().any(|&member| source.is_kept(member))).then(|| found.updates(view.func))
}
