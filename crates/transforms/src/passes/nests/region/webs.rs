//! What each block parameter of a region is, and which of them are one variable.
//!
//! ```text
//!   br k < n, pre, done(x)           s = x              both arms hand on x, so this stands before the branch
//!   pre:   jump head(x)
//!   head(p):  t = p - a[k]
//!          br more, head(t), out(t)    s = s - a[k]     both edges of the latch hand on t
//!   out(q):   jump done(q)                              s holds q already
//!   done(r):                                            p, q and r are the web of s
//! ```
//! A parameter is read from its variable at the start of its block, and each edge writes that. So two parameters can
//! share a variable unless one edge gives them different values.

use super::outline::{EDGES, Outline};
use super::{Coordinates, Node, Position};
use crate::driver::LoopView;
use loopwright_ir::{Edge, Function, Op, Type, Value, ValueDef};
use rustc_hash::FxHashMap;

#[derive(Clone)]
pub enum Parameter {
    /// It always gets this value.
    Bound(Value),
    /// It follows the indices.
    Counter(Node),
    /// It chooses among values that are computed with no loop in between.
    Merge,
    /// It belongs to the web of this number.
    Carried(usize),
}

/// An assignment to the variable of a web.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Write {
    pub position: Position,
    /// The arm on which it happens, unless it does whenever its site runs.
    pub arm: Option<Edge>,
    pub value: Value,
}

#[derive(Default)]
pub struct Web {
    pub members: Vec<Value>,
    pub writes: Vec<Write>,
}

pub struct Webs {
    parameters: FxHashMap<Value, Parameter>,
    /// One that was joined to another is empty.
    pub all: Vec<Web>,
}

impl Webs {
    pub fn new(view: &LoopView<'_>, outline: &Outline, coordinates: &mut Coordinates<'_>) -> Self {
        let mut webs = Self { parameters: FxHashMap::default(), all: Vec::new() };
        for (site, data) in outline.sites.iter().enumerate().skip(1) {
            for (index, &param) in view.func.params(data.block).iter().enumerate() {
                let parameter = webs.classify(view, outline, coordinates, site, index);
                webs.parameters.insert(param, parameter);
            }
        }
        for web in 0..webs.all.len() {
            let writes =
                webs.all[web].writes.iter().map(|write| Write { value: webs.source(write.value), ..*write });
            webs.all[web].writes = writes.collect();
        }
        webs.coalesce(view);
        webs.all.iter_mut().for_each(|web| web.write_before_guards(view.func, outline));
        webs
    }

    fn classify(
        &mut self,
        view: &LoopView<'_>,
        outline: &Outline,
        coordinates: &mut Coordinates<'_>,
        at: usize,
        index: usize,
    ) -> Parameter {
        let (func, site) = (view.func, &outline.sites[at]);
        let (param, is_header) =
            (func.params(site.block)[index], view.loops.loop_with_header(site.block).is_some());
        let counter = match func.ty(param) {
            Type::Ptr if is_header => coordinates.pointer(param, site.block).map(Node::Pointer),
            Type::Int(_) if is_header => coordinates.integer(param, site.block).map(Node::Index),
            _ => None,
        };
        if let Some(counter) = counter {
            return Parameter::Counter(counter);
        }
        match site.incoming[..] {
            _ if is_header => {}
            [edge] => {
                let value = self.source(func.edge_args(edge)[index]);
                let is_from_a_loop =
                    |origin: Position| !site.loops.starts_with(&outline.sites[origin.site].loops);
                if !outline.origin(func, value).is_some_and(is_from_a_loop) {
                    return Parameter::Bound(value);
                }
            }
            _ if !outline.has_loop_between(site.idom, at) => return Parameter::Merge,
            _ => {}
        }
        let edges = if is_header { func.incoming(site.block) } else { &site.incoming };
        let write = |&edge: &Edge| {
            let (source, arm) = (func.source(edge), outline.condition(func, edge).map(|_| edge));
            let step = EDGES + usize::from(arm.is_some() && func.outgoing(source)[0] != edge);
            let position = Position { site: outline.site_of(source).unwrap_or_default(), step };
            Write { position, arm, value: func.edge_args(edge)[index] }
        };
        self.all.push(Web { members: vec![param], writes: edges.iter().map(write).collect() });
        Parameter::Carried(self.all.len() - 1)
    }

    /// Joins a web with those that it is written from, and with those that are written alike.
    fn coalesce(&mut self, view: &LoopView<'_>) {
        let loop_of = |value: Value| match view.func.def(value) {
            ValueDef::Param(block, _) => view.loops.loop_with_header(block),
            _ => None,
        };
        let writes: Vec<(Value, Write)> =
            self.all.iter().flat_map(|web| web.writes.iter().map(|&write| (web.members[0], write))).collect();
        for &(param, write) in &writes {
            let twins = writes.iter().filter(|other| other.1 == write).map(|other| other.0);
            // An inner loop that only starts from what an outer one carries keeps a variable of its own, so that the
            // outer iterations need not wait for it. If its result goes back, the exit joins the two.
            let only_starts =
                loop_of(param).zip(loop_of(write.value)).is_some_and(|(own, other)| own != other);
            twins.chain((!only_starts).then_some(write.value)).for_each(|other| self.join(param, other));
        }
    }

    fn join(&mut self, a: Value, b: Value) {
        let (Some(kept), Some(gone)) = (self.web_of(a), self.web_of(b)) else { return };
        let clashes = |ours: &Write| {
            self.all[gone]
                .writes
                .iter()
                .any(|theirs| theirs.position == ours.position && theirs.value != ours.value)
        };
        if kept != gone && !self.all[kept].writes.iter().any(clashes) {
            let Web { members, mut writes } = std::mem::take(&mut self.all[gone]);
            self.parameters.extend(members.iter().map(|&member| (member, Parameter::Carried(kept))));
            writes.retain(|write| !self.all[kept].writes.contains(write));
            self.all[kept].members.extend(members);
            self.all[kept].writes.extend(writes);
        }
    }

    pub fn parameter(&self, value: Value) -> Option<&Parameter> {
        self.parameters.get(&value)
    }

    pub fn web_of(&self, value: Value) -> Option<usize> {
        if let Parameter::Carried(web) = self.parameter(value)? { Some(*web) } else { None }
    }

    /// `value`, seen through a parameter that is bound.
    pub fn source(&self, value: Value) -> Value {
        if let Some(&Parameter::Bound(source)) = self.parameter(value) { source } else { value }
    }
}

impl Web {
    /// Makes one write of two with the same value, where a guard either skips a loop or enters it.
    fn write_before_guards(&mut self, func: &Function, outline: &Outline) {
        for skipping in self.writes.clone() {
            let Some(arm) = skipping.arm else { continue };
            let other = func.outgoing(func.source(arm)).iter().find(|&&edge| edge != arm);
            let preheader = other.and_then(|&edge| outline.site_of(func.target(edge)));
            let Some(site) = preheader.filter(|&site| outline.sites[site].incoming.len() == 1) else {
                continue;
            };
            let entering =
                Write { position: Position { site, step: EDGES }, arm: None, value: skipping.value };
            // A store on the way into the loop might hit the cell that the variable lives in.
            let block = outline.sites[site].block;
            let is_quiet = func.params(block).is_empty()
                && func.insts(block).all(|inst| !matches!(func.op(inst), Op::Store(_)));
            if is_quiet && self.writes.contains(&entering) {
                self.writes.retain(|&write| write != skipping && write != entering);
                self.writes
                    .push(Write { position: Position { step: EDGES, ..skipping.position }, ..entering });
            }
        }
    }
}
