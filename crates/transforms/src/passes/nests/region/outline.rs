//! The blocks of a region in the order of the source, each with the iterations in which it runs.
//!
//! Every loop leaves from its latch alone, so without their back edges the blocks form an acyclic graph with one
//! entry and one exit. A branch in it is of one of these kinds:
//!
//! | condition | example | what becomes of it |
//! | --- | --- | --- |
//! | invariant, with a loop in an arm | `if n > 0` | the test ahead of the region assumes the arm with the deeper nest |
//! | affine | `if j < i` | it narrows the domains of its arms |
//! | a check | `j < a[i].len` | the test shows that it passes |
//! | any other | `if a[j] > 0` | it stays inside the statements, and no loop may depend on it |

use super::super::Reason;
use super::rows::length_check;
use super::{Coordinates, MAX_DEPTH, Position};
use crate::driver::LoopView;
use crate::tools::body::{LoopBody, Obstacle};
use loopwright_affine::{Clause, Poly, Polyhedron};
use loopwright_ir::{Block, Condition, Disabled, Edge, Flags, Function, Inst, Op, Request, Value, ValueDef};
use loopwright_loops::Loop;
use loopwright_scev::Expr;
use rustc_hash::{FxHashMap, FxHashSet};

/// Sets of sites are bits of a word.
const MAX_SITES: usize = 128;
/// The most instructions. It also bounds the depth of the recursions over what they compute.
const MAX_SIZE: usize = 600;
/// Dependences are tested pair by pair.
const MAX_ACCESSES: usize = 64;
/// The most convex pieces of one block's domain. Each piece gets statements of its own.
const MAX_PIECES: usize = 4;
/// The most nests of a region, and the most blocks that are searched for the next one or for the loops of an arm.
const MAX_NESTS: usize = 4;
const MAX_SEARCH: usize = 48;
/// The [`Position::step`] of the first edge of a block.
pub const EDGES: usize = 1 << 20;

/// A block of the region.
pub struct Site {
    pub block: Block,
    pub loops: Vec<Loop>,
    /// The edges on which it is entered, back edges aside.
    pub incoming: Vec<Edge>,
    /// Disjoint sets of iterations. It runs in no other, and in all of them if it is its own `anchor`.
    pub domain: Vec<Polyhedron>,
    /// The nearest dominator that runs whatever the data.
    pub anchor: usize,
    pub idom: usize,
    /// Whether it runs whenever its immediate dominator does.
    pub follows_idom: bool,
    dominators: u128,
    /// The sites from which it is reached.
    ancestors: u128,
}

pub struct Outline {
    /// The first is the preheader, whose code lies outside the region. The last is the block to which the last nest
    /// leaves, of which only the parameters lie inside.
    pub sites: Vec<Site>,
    /// The outermost loops.
    pub nests: Vec<LoopBody>,
    /// The conditions that the test must show, besides the clauses of the affine library.
    pub assumed: Vec<Condition>,
    /// What the region checks, and where. It must be shown to hold there, since the failing edges are left out.
    pub checks: Vec<(Condition, Block)>,
    pub context: Polyhedron,
    numbers: FxHashMap<Block, usize>,
    steps: FxHashMap<Inst, usize>,
    /// The edges of the branches that go both ways. An affine one has the iterations in which it is taken.
    arms: FxHashMap<Edge, Option<Vec<Polyhedron>>>,
}

/// `root`, and the nests after it that walk through one of the same arrays.
/// A nest that `may_join` others may also check its indices against the lengths of rows.
pub fn neighbours(view: &LoopView<'_>, root: Loop, may_join: bool) -> Result<Vec<Loop>, Reason> {
    let mut last = check_nest(view, root, may_join && checks_rows(view, root))?;
    let (mut nests, mut arrays) = (vec![root], arrays_of(view, &last));
    while may_join
        && nests.len() < MAX_NESTS
        && let Some(next) = next_loop(view, &last)
        && let Ok(body) = check_nest(view, next, false)
        && let own = arrays_of(view, &body)
        && !own.is_disjoint(&arrays)
    {
        nests.push(next);
        arrays.extend(own);
        last = body;
    }
    Ok(nests)
}

fn arrays_of(view: &LoopView<'_>, body: &LoopBody) -> FxHashSet<Expr> {
    let accesses = body.insts(view.func).filter(|&inst| is_access(view.func, inst));
    accesses.filter_map(|inst| view.scev.pointer_base(view.scev.expr(view.func.args(inst)[0])?)).collect()
}

/// The loop that is likely to run next after `body`, inside the same loops.
fn next_loop(view: &LoopView<'_>, body: &LoopBody) -> Option<Loop> {
    let (func, mut block) = (view.func, view.func.target(way_out(view.func, body)?));
    let around = view.loops.innermost(body.preheader(func));
    for _ in 0..MAX_SEARCH {
        if let Some(lp) = view.loops.loop_with_header(block) {
            return (view.loops.parent(lp) == around).then_some(lp);
        } else if view.loops.innermost(block) != around
            || !func.insts(block).all(|inst| is_movable(func, inst))
        {
            return None;
        }
        block =
            func.target(if let &[edge] = func.outgoing(block) { edge } else { arm_with_loops(view, block)? });
    }
    None
}

/// The edge by which the latch leaves.
fn way_out(func: &Function, body: &LoopBody) -> Option<Edge> {
    body.exits.iter().copied().find(|&exit| func.source(exit) == body.latch(func))
}

/// What must hold for `inst` not to fail, if it is a check inside a loop.
fn check_of(view: &LoopView<'_>, inst: Inst) -> Option<Condition> {
    let (func, block) = (view.func, view.func.block_of(inst));
    let lp = view.loops.innermost(block)?;
    match func.op(inst) {
        Op::TrapIf(_) => Some(Condition { value: func.args(inst)[0], truth: false }),
        Op::Branch if view.loops.latch(func, lp) != Some(block) => {
            let fails =
                |&&edge: &&Edge| !view.loops.contains(lp, func.target(edge)) && func.is_unlikely(edge);
            func.outgoing(block).iter().find(fails).map(|&failing| condition_of(func, failing).negated())
        }
        _ => None,
    }
}

/// Whether the nest compares an index with a length that differs from row to row. Check removal cannot take such a
/// check out of the whole nest, and any other is left to it.
pub fn checks_rows(view: &LoopView<'_>, root: Loop) -> bool {
    let (func, scev) = (view.func, view.scev);
    let insts = view.loops.blocks(root).iter().flat_map(|&block| func.insts(block));
    let moves = |length: Value| {
        func.def_op(length)
            .and_then(|(_, args)| scev.expr(args[0]))
            .is_some_and(|address| !scev.is_invariant(address, root))
    };
    let mut parts = insts.filter_map(|inst| check_of(view, inst)).flat_map(|check| check.conjuncts(func));
    view.loops.height(root) > 0
        && parts.any(|part| length_check(func, part).is_some_and(|check| moves(check.0)))
}

/// All that can be told of a nest without reasoning about its values.
fn check_nest(view: &LoopView<'_>, root: Loop, may_check: bool) -> Result<LoopBody, Reason> {
    let func = view.func;
    match view.loops.height(root) {
        0 => return Err(Reason::Innermost),
        MAX_DEPTH.. => return Err(Reason::TooLarge),
        _ => {}
    }
    let hints = |lp: Loop| func.loop_hints(view.loops.header(lp));
    let is_asked_for = hints(root).unroll_and_jam != Request::None;
    if !is_asked_for && view.loops.nest(root).any(|lp| hints(lp).disabled.contains(Disabled::GROWTH)) {
        return Err(Obstacle::Disabled.into());
    }
    let body = LoopBody::new(view, root)?;
    body.check_duplicable()?;
    body.check_worth_growing(view)?;
    let is_check = |inst: Inst| may_check && check_of(view, inst).is_some();
    for lp in view.loops.nest(root) {
        let inner = LoopBody::new(view, lp)?;
        let (latch, exit) = (inner.latch(func), way_out(func, &inner));
        let mut others = inner.exits.iter().filter(|&&other| Some(other) != exit);
        let leaves_early = others.any(|&other| !func.terminator(func.source(other)).is_some_and(is_check));
        let goes_on_inside = exit.is_some_and(|exit| {
            lp == root || view.loops.innermost(func.target(exit)) == view.loops.parent(lp)
        });
        if leaves_early || !goes_on_inside || func.outgoing(latch).len() != 2 {
            return Err(Reason::Exits);
        }
    }
    if view.loops.has_irreducible_cycle(root) || body.insts(func).any(|inst| func.op(inst) == Op::Switch) {
        Err(Reason::Branches)
    } else if !body.insts(func).all(|inst| is_movable(func, inst) || is_check(inst)) {
        Err(Reason::Effects)
    } else if body.size > MAX_SIZE
        || body.insts(func).filter(|&inst| is_access(func, inst)).count() > MAX_ACCESSES
    {
        Err(Reason::TooLarge)
    } else {
        Ok(body)
    }
}

pub fn is_access(func: &Function, inst: Inst) -> bool {
    matches!(func.op(inst), Op::Load(_) | Op::Store(_))
}

/// Whether nothing but dependences fixes when `inst` runs.
fn is_movable(func: &Function, inst: Inst) -> bool {
    match func.op(inst) {
        Op::Load(_) | Op::Store(_) => !func.flags(inst).intersects(Flags::VOLATILE | Flags::TRAPS),
        Op::Assume | Op::DeclareScope(_) | Op::Jump | Op::Branch => true,
        Op::Call(_) if func.flags(inst).contains(Flags::SETS_ERRNO) => func.results(inst).count() == 1,
        op => !op.is_terminator() && func.effects(inst).is_pure(),
    }
}

/// The arm of the branch that ends `block` which has the deepest loop to itself, if either has a loop.
pub fn arm_with_loops(view: &LoopView<'_>, block: Block) -> Option<Edge> {
    let LoopView { func, loops, dom, .. } = *view;
    let depth = |block: Block| loops.innermost(block).map_or(0, |lp| loops.depth(lp));
    let deepest = |arm: Edge| {
        let top = func.target(arm);
        let mut own = Vec::from_iter((func.incoming(top).len() == 1).then_some(top));
        let mut next = 0;
        while let Some(&block) = own.get(next).filter(|_| next < MAX_SEARCH) {
            for target in func.outgoing(block).iter().map(|&edge| func.target(edge)) {
                own.extend((dom.dominates(top, target) && !own.contains(&target)).then_some(target));
            }
            next += 1;
        }
        own.into_iter().filter(|&block| !func.is_cold(block)).map(depth).max().unwrap_or(0)
    };
    let arms = func.outgoing(block).iter().rev().map(|&arm| (arm, deepest(arm)));
    let is_branch = func.op(func.terminator(block)?) == Op::Branch;
    arms.filter(|&(_, deepest)| is_branch && deepest > depth(block)).max_by_key(|arm| arm.1).map(|arm| arm.0)
}

/// Disjoint sets that together hold the points outside a conjunction.
fn complement(constraints: &[Poly]) -> Vec<Polyhedron> {
    let fails_first = |at: usize| constraints[..at].iter().cloned().chain([&-&constraints[at] - 1]).collect();
    (0..constraints.len()).map(fails_first).collect()
}

impl Outline {
    pub fn new(
        view: &LoopView<'_>,
        roots: &[Loop],
        coordinates: &mut Coordinates<'_>,
    ) -> Result<Self, Reason> {
        let nests = roots.iter().map(|&lp| LoopBody::new(view, lp)).collect::<Result<_, _>>()?;
        let mut outline = Self {
            sites: Vec::new(),
            nests,
            assumed: Vec::new(),
            checks: Vec::new(),
            context: Polyhedron::default(),
            numbers: FxHashMap::default(),
            steps: FxHashMap::default(),
            arms: FxHashMap::default(),
        };
        let edges = outline.choose_edges(view, coordinates)?;
        outline.order_sites(view, &edges)?;
        outline.sites[0].domain.push(Polyhedron::default());
        for site in 1..outline.sites.len() {
            outline.find_domain(view, site, coordinates)?;
        }
        Ok(outline)
    }

    pub fn exit(&self, func: &Function) -> Block {
        func.target(
            way_out(func, &self.nests[self.nests.len() - 1]).expect("each nest leaves from its latch"),
        )
    }

    /// The forward edges that may be taken if the test passes.
    fn choose_edges(
        &mut self,
        view: &LoopView<'_>,
        coordinates: &mut Coordinates<'_>,
    ) -> Result<Vec<Edge>, Reason> {
        let (func, entry) = (view.func, self.nests[0].preheader(view.func));
        let (mut blocks, mut edges, mut next) = (vec![entry], Vec::new(), 0);
        while let Some(&block) = blocks.get(next) {
            next += 1;
            if block == self.exit(func) {
                continue;
            }
            let is_forward = |edge: &Edge| !view.dom.dominates(func.target(*edge), block);
            let mut ways: Vec<Edge> = func.outgoing(block).iter().copied().filter(is_forward).collect();
            let is_in_a_nest = self.nests.iter().any(|nest| nest.contains(block));
            // A loop around the region may go round from between two nests.
            let is_own = |edge: &Edge| self.nests.iter().any(|nest| nest.contains(func.target(*edge)));
            if !func.outgoing(block).iter().all(|edge| is_forward(edge) || is_own(edge)) {
                return Err(Reason::Branches);
            }
            if is_in_a_nest {
                self.checks.extend(func.insts(block).filter_map(|inst| Some((check_of(view, inst)?, block))));
                if let Some(check) = func.terminator(block).and_then(|branch| check_of(view, branch)) {
                    ways.retain(|&edge| condition_of(func, edge) == check);
                }
            }
            if ways.len() == 2 {
                match arm_with_loops(view, block).filter(|&arm| self.assume(view, arm, coordinates)) {
                    Some(arm) => ways = vec![arm],
                    None if is_in_a_nest => {
                        self.arms.extend(ways.iter().map(|&arm| (arm, None)));
                    }
                    None => return Err(Reason::Branches),
                }
            }
            for target in ways.iter().map(|&edge| func.target(edge)) {
                blocks.extend((!blocks.contains(&target)).then_some(target));
            }
            edges.extend(ways);
            if blocks.len() > MAX_SITES {
                return Err(Reason::TooLarge);
            }
        }
        if blocks.contains(&self.exit(func)) { Ok(edges) } else { Err(Reason::Branches) }
    }

    /// Has the test show that `arm` is taken, if its condition is invariant.
    fn assume(&mut self, view: &LoopView<'_>, arm: Edge, coordinates: &mut Coordinates<'_>) -> bool {
        let (condition, place) = (condition_of(view.func, arm), view.func.source(arm));
        let mut invariant = |condition: Condition| {
            let polys = coordinates.affine.condition(condition, place)?;
            polys.iter().all(|poly| poly.is_computable()).then_some(polys)
        };
        if let Some(polys) = invariant(condition) {
            polys.iter().for_each(|poly| coordinates.affine.require(Clause::AnyOf(vec![poly.clone()])));
            self.context.extend(polys);
        } else if view.scev.is_available(condition.value, self.nests[0].entry) {
            self.assumed.push(condition);
        } else if let Some(polys) = invariant(condition.negated()) {
            coordinates.affine.require(Clause::AnyOf(polys.iter().map(|poly| &-poly - 1).collect()));
        } else {
            return false;
        }
        true
    }

    /// Lists the blocks so that each comes after its predecessors, and those of a loop stand together.
    fn order_sites(&mut self, view: &LoopView<'_>, edges: &[Edge]) -> Result<(), Reason> {
        let LoopView { func, loops, .. } = *view;
        let mut ready = vec![self.nests[0].preheader(func)];
        while let Some(block) = ready.pop() {
            let incoming: Vec<Edge> =
                edges.iter().copied().filter(|&edge| func.target(edge) == block).collect();
            let sources = || incoming.iter().map(|&edge| &self.sites[self.numbers[&func.source(edge)]]);
            let above = sources().map(|source| source.dominators).reduce(|a, b| a & b).unwrap_or(0);
            let ancestors = sources().fold(0, |all, source| all | source.ancestors);
            let around = loops.innermost(block).into_iter().flat_map(|lp| loops.ancestors(lp));
            let mut own: Vec<Loop> = around
                .take_while(|&lp| self.nests.iter().any(|nest| nest.contains(loops.header(lp))))
                .collect();
            own.reverse();
            let at = self.sites.len();
            self.numbers.insert(block, at);
            if at > 0 && block != self.exit(func) {
                self.steps.extend(func.insts(block).zip(1..));
            }
            self.sites.push(Site {
                block,
                loops: own,
                incoming,
                domain: Vec::new(),
                anchor: at,
                idom: above.checked_ilog2().unwrap_or(0) as usize,
                follows_idom: false,
                dominators: above | 1 << at,
                ancestors: ancestors | 1 << at,
            });
            for target in
                edges.iter().rev().filter(|&&edge| func.source(edge) == block).map(|&e| func.target(e))
            {
                let mut ways_in = edges.iter().filter(|&&edge| func.target(edge) == target);
                let is_ready = ways_in.all(|&edge| self.numbers.contains_key(&func.source(edge)));
                ready.extend((is_ready && !ready.contains(&target)).then_some(target));
            }
        }
        let mut after = vec![0u128; self.sites.len()];
        for at in (0..self.sites.len()).rev() {
            let ways = edges.iter().filter(|&&edge| func.source(edge) == self.sites[at].block);
            let ahead = ways.map(|&edge| after[self.numbers[&func.target(edge)]]).reduce(|a, b| a & b);
            after[at] = ahead.unwrap_or(0) | 1 << at;
        }
        for (at, site) in self.sites.iter_mut().enumerate() {
            site.follows_idom = after[site.idom] >> at & 1 == 1;
        }
        if self.steps.len() > MAX_SIZE { Err(Reason::TooLarge) } else { Ok(()) }
    }

    fn find_domain(
        &mut self,
        view: &LoopView<'_>,
        at: usize,
        coordinates: &mut Coordinates<'_>,
    ) -> Result<(), Reason> {
        let (func, site) = (view.func, &self.sites[at]);
        let (block, idom) = (site.block, &self.sites[site.idom]);
        let ways: Option<Vec<_>> = site.incoming.iter().map(|&edge| self.exact_domain(func, edge)).collect();
        let (mut domain, anchor) = match ways.map(|ways| ways.concat()) {
            // A loop's exit runs whenever its preheader does.
            _ if idom.loops.len() > site.loops.len() => {
                let header = self.numbers[&view.loops.header(idom.loops[site.loops.len()])];
                (self.sites[self.sites[header].idom].domain.clone(), at)
            }
            _ if site.follows_idom && idom.anchor == site.idom => (idom.domain.clone(), at),
            Some(pieces) if pieces.len() <= MAX_PIECES => (pieces, at),
            _ => (idom.domain.clone(), idom.anchor),
        };
        let header_of = view.loops.loop_with_header(block);
        if anchor != at && (header_of.is_some() || self.has_loop_between(anchor, at)) {
            return Err(Reason::Branches);
        } else if let Some(lp) = header_of {
            let bounds =
                coordinates.enter(func, lp, block, site.loops.len() - 1).ok_or(Reason::UnknownCount)?;
            domain.iter_mut().for_each(|piece| piece.extend(bounds.iter().cloned()));
            domain = self.simplified(domain);
        }
        (self.sites[at].domain, self.sites[at].anchor) = (domain, anchor);
        if let &[passing, failing] = func.outgoing(block)
            && self.arms.contains_key(&passing)
            && anchor == at
        {
            for (arm, other) in [(passing, failing), (failing, passing)] {
                if let Some(constraints) = coordinates.condition(condition_of(func, arm), block) {
                    let inside = vec![constraints.iter().cloned().collect()];
                    self.arms.insert(arm, Some(self.narrowed(&self.sites[at].domain, &inside)));
                    self.arms.insert(
                        other,
                        Some(self.narrowed(&self.sites[at].domain, &complement(&constraints))),
                    );
                    break;
                }
            }
        }
        Ok(())
    }

    /// The points of `pieces` that lie in one of `cases`.
    pub fn narrowed(&self, pieces: &[Polyhedron], cases: &[Polyhedron]) -> Vec<Polyhedron> {
        self.simplified(pieces.iter().flat_map(|piece| cases.iter().map(|case| piece.meet(case))).collect())
    }

    fn simplified(&self, mut pieces: Vec<Polyhedron>) -> Vec<Polyhedron> {
        pieces.retain(|piece| !piece.meet(&self.context).is_empty());
        pieces.iter().map(|piece| piece.given(&self.context)).collect()
    }

    /// The iterations in which `edge` is taken, unless that depends on data.
    pub fn exact_domain(&self, func: &Function, edge: Edge) -> Option<Vec<Polyhedron>> {
        let source = self.numbers[&func.source(edge)];
        match self.arms.get(&edge) {
            Some(domain) => domain.clone(),
            None => (self.sites[source].anchor == source).then(|| self.sites[source].domain.clone()),
        }
    }

    /// What must hold for `edge` to be taken, unless it is the only way on.
    pub fn condition(&self, func: &Function, edge: Edge) -> Option<Condition> {
        self.arms.contains_key(&edge).then(|| condition_of(func, edge))
    }

    /// Whether a way from `from` to `to`, which it dominates, leads through a loop.
    pub fn has_loop_between(&self, from: usize, to: usize) -> bool {
        let is_on_the_way = |at: &usize| self.sites[to].ancestors >> at & 1 == 1;
        (from..to).filter(is_on_the_way).any(|at| self.sites[at].loops != self.sites[to].loops)
    }

    pub fn dominates(&self, a: usize, b: usize) -> bool {
        self.sites[b].dominators >> a & 1 == 1
    }

    /// Whether what stands at `a` has run when `b` runs, in the same iteration of all the loops around it.
    pub fn has_run(&self, a: Position, b: Position) -> bool {
        a < b
            && self.dominates(a.site, b.site)
            && self.sites[b.site].loops.starts_with(&self.sites[a.site].loops)
    }

    pub fn site_of(&self, block: Block) -> Option<usize> {
        self.numbers.get(&block).copied()
    }

    pub fn position(&self, func: &Function, inst: Inst) -> Option<Position> {
        Some(Position { site: self.site_of(func.block_of(inst))?, step: *self.steps.get(&inst)? })
    }

    /// Where `value` is defined, if that is inside the region.
    pub fn origin(&self, func: &Function, value: Value) -> Option<Position> {
        match func.def(value) {
            ValueDef::Result(inst, _) => self.position(func, inst),
            ValueDef::Param(block, _) => {
                Some(Position { site: self.site_of(block).filter(|&site| site > 0)?, step: 0 })
            }
            _ => None,
        }
    }

    /// The instructions of the region, in the order of the source.
    pub fn insts<'o>(&'o self, func: &'o Function) -> impl Iterator<Item = Inst> + 'o {
        self.sites[1..self.sites.len() - 1].iter().flat_map(|site| func.insts(site.block))
    }
}

fn condition_of(func: &Function, arm: Edge) -> Condition {
    let block = func.source(arm);
    let branch = func.terminator(block).expect("a block with an edge has a terminator");
    Condition { value: func.args(branch)[0], truth: func.outgoing(block)[0] == arm }
}
