//! Builds one statement: the slice of code that ends in a store or in an assignment.
//!
//! The slice is computed where the statement stands, so its loads and its reads of variables come later than they
//! did. Each is noted as [`Delayed`], with what to do if a write turns out to lie in between.

use super::super::Reason;
use super::mirrors::{Mirrors, WebMirror};
use super::outline::Outline;
use super::webs::{Parameter, Webs};
use super::{Access, Node, Place, Position, Statement, Variable};
use crate::driver::LoopView;
use crate::tools::cost;
use loopwright_affine::Polyhedron;
use loopwright_ir::{Edge, Flags, Inst, Op, Type, Value, ValueDef};
use rustc_hash::{FxHashMap, FxHashSet};

/// A value that takes more operations than this is kept, and not computed again by each statement that needs it.
const MAX_REPEATED: usize = 3;
/// The code for each branch of a statement may repeat what the others compute.
const MAX_BRANCHES: usize = 6;

/// What a variable stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Holder {
    Web(usize),
    /// A value that a statement of its own computes, just where the source does.
    Kept(Value),
    /// A value that is used after the region.
    Output(Value),
}

/// A decision that an attempt at the statements has found to be necessary.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Remedy {
    Keep(Value),
    /// Not to read it from the memory to which it was stored.
    Unmirror(Holder),
}

/// A read that the source makes at `origin`, and the statement where it stands.
#[derive(Clone)]
pub struct Delayed {
    pub access: usize,
    pub origin: Position,
    pub remedy: Remedy,
}

/// What all statements of one attempt share.
pub struct Source<'s> {
    pub view: &'s LoopView<'s>,
    pub outline: &'s Outline,
    pub webs: &'s Webs,
    pub mirrors: &'s Mirrors,
    pub web_mirrors: &'s [Option<WebMirror>],
    pub remedies: &'s FxHashSet<Remedy>,
    /// The remedies that the next attempt needs too.
    pub wanted: Vec<Remedy>,
    /// The variables so far. Those from the first without statements on are still to be defined.
    pub variables: Vec<(Holder, Variable)>,
    /// The dear values that some statement computes, and the webs that some statement reads from memory.
    pub computed: FxHashSet<Value>,
    pub mirrored: Vec<usize>,
    pub work: FxHashMap<Value, Work>,
}

/// What it takes to compute a value from loads, variables and indices.
#[derive(Clone, Copy, Default)]
pub struct Work {
    operations: usize,
    reads: bool,
    is_slow: bool,
}

impl Source<'_> {
    pub fn variable(&mut self, holder: Holder) -> usize {
        if let Some(known) = self.variables.iter().position(|variable| variable.0 == holder) {
            return known;
        }
        let (func, outline) = (self.view.func, self.outline);
        let depth = |position: Position| outline.sites[position.site].loops.len();
        let (value, scope) = match holder {
            Holder::Web(web) => {
                let web = &self.webs.all[web];
                let origins = web.members.iter().filter_map(|&member| outline.origin(func, member));
                (
                    web.members[0],
                    origins.chain(web.writes.iter().map(|write| write.position)).map(depth).min(),
                )
            }
            Holder::Kept(value) => (value, outline.origin(func, value).map(depth)),
            Holder::Output(value) => (value, None),
        };
        self.variables.push((holder, Variable { ty: func.ty(value), scope: scope.unwrap_or(0) }));
        self.variables.len() - 1
    }

    pub fn is_kept(&self, value: Value) -> bool {
        // Each run of a `freeze` could choose another value.
        let runs_once = |inst: Inst| {
            self.view.func.op(inst) == Op::Freeze || self.view.func.flags(inst).contains(Flags::SETS_ERRNO)
        };
        self.remedies.contains(&Remedy::Keep(value)) || self.view.func.def_inst(value).is_some_and(runs_once)
    }

    pub fn web_mirror(&self, web: usize) -> Option<&WebMirror> {
        self.web_mirrors[web]
            .as_ref()
            .filter(|_| !self.remedies.contains(&Remedy::Unmirror(Holder::Web(web))))
    }

    fn work(&mut self, value: Value) -> Work {
        let (func, value) = (self.view.func, self.webs.source(value));
        let (read, origin) = (Work { reads: true, ..Work::default() }, self.outline.origin(func, value));
        let work = match (self.work.get(&value), func.def_inst(value), self.webs.parameter(value)) {
            (Some(&known), ..) => return known,
            _ if origin.is_none() => return Work::default(),
            _ if self.is_kept(value) => read,
            (_, Some(inst), _) if self.mirrors.place(inst).is_some() => read,
            (_, Some(inst), _) => {
                let (op, reads) = (func.op(inst), func.effects(inst).reads());
                let own = Work { operations: cost::of_op(op), reads, is_slow: self.view.target.is_slow(op) };
                // An operand that has been stored can be read back.
                let mut operand = |arg: Value| {
                    if self.mirrors.is_stored(self.webs.source(arg)) { read } else { self.work(arg) }
                };
                func.args(inst).iter().map(|&arg| operand(arg)).fold(own, |all, part| Work {
                    operations: all.operations.saturating_add(part.operations),
                    reads: all.reads || part.reads,
                    is_slow: all.is_slow || part.is_slow,
                })
            }
            (.., Some(Parameter::Merge)) => Work { is_slow: true, ..read },
            (.., Some(Parameter::Carried(_))) => read,
            _ => Work::default(),
        };
        self.work.insert(value, work);
        work
    }
}

pub struct Draft<'d, 's> {
    pub source: &'d mut Source<'s>,
    position: Position,
    /// The nearest site that runs in every instance of the statement.
    anchor: usize,
    /// The edge by which an earlier block was entered in all its instances, if it is for those alone.
    case: Option<Edge>,
    /// The value that it is the statement of, if that is kept.
    defines: Option<Value>,
    nodes: Vec<(Node, Type)>,
    /// For each node, whether it may be computed where the source would not.
    is_safe: Vec<bool>,
    values: FxHashMap<Value, usize>,
    reached: FxHashMap<(usize, usize), usize>,
    accesses: Vec<Access>,
    delayed: Vec<Delayed>,
}

/// A statement, before it is copied for each piece of its domain.
pub struct Drafted {
    pub statement: Statement,
    pub pieces: Vec<Polyhedron>,
    pub delayed: Vec<Delayed>,
}

impl<'d, 's> Draft<'d, 's> {
    pub fn new(source: &'d mut Source<'s>, position: Position, defines: Option<Value>) -> Self {
        Self {
            anchor: source.outline.sites[position.site].anchor,
            source,
            position,
            case: None,
            defines,
            nodes: Vec::new(),
            is_safe: Vec::new(),
            values: FxHashMap::default(),
            reached: FxHashMap::default(),
            accesses: Vec::new(),
            delayed: Vec::new(),
        }
    }

    /// Keeps to the instances in which `edge` has been taken. That must not depend on data.
    pub fn after(self, edge: Edge) -> Self {
        Self { case: Some(edge), ..self }
    }

    /// Ends with the write of the node `value`, whenever its site runs or else whenever `arm` is taken.
    pub fn finish(mut self, place: Place, value: usize, arm: Option<Edge>) -> Result<Drafted, Reason> {
        let (func, outline) = (self.source.view.func, self.source.outline);
        let site = &outline.sites[self.position.site];
        let (mut pieces, guard) = match (arm, arm.and_then(|arm| outline.exact_domain(func, arm))) {
            (_, Some(pieces)) => (pieces, None),
            (Some(arm), None) => (site.domain.clone(), Some(self.taken(arm, self.anchor))),
            (None, _) if self.anchor == self.position.site => (site.domain.clone(), None),
            (None, _) => (site.domain.clone(), Some(self.reached(self.position.site, self.anchor))),
        };
        if let Some(cases) = self.case.and_then(|edge| outline.exact_domain(func, edge)) {
            pieces = outline.narrowed(&pieces, &cases);
        }
        if self.nodes.iter().filter(|node| matches!(node.0, Node::Choice { is_lazy: true, .. })).count()
            > MAX_BRANCHES
        {
            return Err(Reason::TooLarge);
        }
        let (ty, within) = (self.nodes[value].1, Polyhedron::default());
        self.accesses.push(Access { place, ty, is_write: true, is_certain: guard.is_none(), within });
        let statement = Statement {
            guard,
            ..Statement::new(site.loops.clone(), self.position, self.nodes, self.accesses, value)
        };
        Ok(Drafted { statement, pieces, delayed: self.delayed })
    }

    fn add(&mut self, node: Node, ty: Type, is_safe: bool) -> usize {
        self.nodes.push((node, ty));
        self.is_safe.push(is_safe);
        self.nodes.len() - 1
    }

    fn has_run(&self, site: usize) -> bool {
        let outline = self.source.outline;
        let passed = self.case.and_then(|edge| outline.site_of(self.source.view.func.source(edge)));
        passed.into_iter().chain([self.anchor]).any(|later| outline.dominates(site, later))
    }

    pub fn read(&mut self, place: Place, ty: Type, origin: Position, remedy: Option<Remedy>) -> usize {
        let (access, is_certain) = (self.accesses.len(), self.has_run(origin.site));
        let within = match &self.source.outline.sites[origin.site].domain[..] {
            [piece] if !is_certain => piece.clone(),
            _ => Polyhedron::default(),
        };
        let is_safe = is_certain || matches!(place, Place::Variable(_));
        self.accesses.push(Access { place, ty, is_write: false, is_certain, within });
        self.delayed.extend(remedy.map(|remedy| Delayed { access, origin, remedy }));
        self.add(Node::Read(access), ty, is_safe)
    }

    /// What the load or store `access` touches.
    pub fn place(&mut self, access: Inst) -> Place {
        let address = self.source.view.func.args(access)[0];
        let affine = self.source.mirrors.place(access);
        affine.unwrap_or_else(|| Place::Computed { model: access, address: self.value(address) })
    }

    /// The node for `value`.
    pub fn value(&mut self, value: Value) -> usize {
        let (func, value) = (self.source.view.func, self.source.webs.source(value));
        if let Some(&known) = self.values.get(&value) {
            return known;
        }
        let node = match self.source.outline.origin(func, value) {
            None => self.add(Node::Outside(value), func.ty(value), true),
            Some(origin) if self.defines == Some(value) => self.compute(value, origin),
            Some(origin) => self.fetch(value, origin).unwrap_or_else(|| self.compute(value, origin)),
        };
        self.values.insert(value, node);
        node
    }

    /// A read of `value`, unless the statement is to compute that itself.
    fn fetch(&mut self, value: Value, origin: Position) -> Option<usize> {
        let (outline, ty) = (self.source.outline, self.source.view.func.ty(value));
        if !self.source.is_kept(value) {
            let work = self.source.work(value);
            let is_dear = work.is_slow || work.reads && work.operations > MAX_REPEATED;
            let is_outer =
                outline.sites[origin.site].loops.len() < outline.sites[self.position.site].loops.len();
            let remedy = Remedy::Unmirror(Holder::Kept(value));
            if (is_dear || is_outer && work.reads && work.operations > 0)
                && !self.source.remedies.contains(&remedy)
                && let Some((place, stored)) = self.source.mirrors.of_value(outline, value, self.position)
                // The statement's own guard may need the value, and a store behind that guard has not run there.
                && self.has_run(stored.site)
            {
                return Some(self.read(place, ty, stored, Some(remedy)));
            } else if !is_dear || !is_outer && self.source.computed.insert(value) {
                return None;
            }
            self.source.wanted.push(Remedy::Keep(value));
        }
        let variable = self.source.variable(Holder::Kept(value));
        Some(self.read(Place::Variable(variable), ty, origin, None))
    }

    fn compute(&mut self, value: Value, origin: Position) -> usize {
        let (func, webs, keep) = (self.source.view.func, self.source.webs, Some(Remedy::Keep(value)));
        let ty = func.ty(value);
        let node = match (func.def(value), webs.parameter(value)) {
            (ValueDef::Result(inst, _), _) if matches!(func.op(inst), Op::Load(_)) => {
                let place = self.place(inst);
                self.read(place, ty, origin, keep)
            }
            (ValueDef::Result(inst, result), _) => {
                let args: smallvec::SmallVec<_> =
                    func.args(inst).iter().map(|&arg| self.value(arg)).collect();
                let is_harmless = func.effects(inst).is_empty()
                    && func.notes(inst).facts.is_none()
                    && !self.source.view.target.is_slow(func.op(inst));
                let is_safe = is_harmless && args.iter().all(|&arg: &usize| self.is_safe[arg]);
                self.add(Node::Op { inst, result, args }, ty, is_safe)
            }
            (_, Some(Parameter::Counter(node))) => self.add(node.clone(), ty, true),
            (_, Some(&Parameter::Carried(web))) => {
                let place = self.place_of_web(web);
                self.read(place, ty, origin, keep)
            }
            (ValueDef::Param(_, index), _) => self.merge(origin.site, index),
            _ => unreachable!("only results and parameters are defined in a region"),
        };
        self.is_safe[node] |= self.has_run(origin.site);
        node
    }

    pub fn place_of_web(&mut self, web: usize) -> Place {
        let Some(mirror) = self.source.web_mirror(web).map(|mirror| mirror.place.clone()) else {
            return Place::Variable(self.source.variable(Holder::Web(web)));
        };
        if !self.source.mirrored.contains(&web) {
            self.source.mirrored.push(web);
        }
        mirror
    }

    /// The argument of the edge by which `site` was entered.
    fn merge(&mut self, site: usize, index: usize) -> usize {
        let (func, site) = (self.source.view.func, &self.source.outline.sites[site]);
        let mut chosen = self.value(func.edge_args(site.incoming[0])[index]);
        for &edge in &site.incoming[1..] {
            let (taken, value) = (self.taken(edge, site.idom), self.value(func.edge_args(edge)[index]));
            chosen = self.choice(taken, [value, chosen]);
        }
        chosen
    }

    /// Whether `site` runs, given that its dominator `base` does.
    fn reached(&mut self, site: usize, base: usize) -> usize {
        let data = &self.source.outline.sites[site];
        if site == base {
            return self.truth(true);
        } else if data.follows_idom {
            return self.reached(data.idom, base);
        } else if let Some(&known) = self.reached.get(&(site, base)) {
            return known;
        }
        let mut any = self.truth(false);
        for &edge in &data.incoming {
            let (yes, taken) = (self.truth(true), self.taken(edge, base));
            any = self.choice(any, [yes, taken]);
        }
        self.reached.insert((site, base), any);
        any
    }

    fn taken(&mut self, edge: Edge, base: usize) -> usize {
        let (func, outline) = (self.source.view.func, self.source.outline);
        let reached = self.reached(outline.site_of(func.source(edge)).unwrap_or(base), base);
        let Some(condition) = outline.condition(func, edge) else { return reached };
        let (tested, arms) =
            (self.value(condition.value), [condition.truth, !condition.truth].map(|is| self.truth(is)));
        let (holds, no) = (self.choice(tested, arms), self.truth(false));
        self.choice(reached, [holds, no])
    }

    fn truth(&mut self, truth: bool) -> usize {
        let known = self.nodes.iter().position(|node| matches!(node.0, Node::Truth(other) if other == truth));
        known.unwrap_or_else(|| self.add(Node::Truth(truth), Type::I1, true))
    }

    fn choice(&mut self, condition: usize, arms: [usize; 2]) -> usize {
        match (&self.nodes[condition].0, arms.map(|arm| &self.nodes[arm].0)) {
            (&Node::Truth(truth), _) => arms[usize::from(!truth)],
            (_, [Node::Truth(true), Node::Truth(false)]) => condition,
            _ => {
                let is_lazy = arms.iter().any(|&arm| !self.is_safe[arm]);
                let is_safe = !is_lazy && self.is_safe[condition];
                self.add(Node::Choice { condition, arms, is_lazy }, self.nodes[arms[0]].1, is_safe)
            }
        }
    }
}
