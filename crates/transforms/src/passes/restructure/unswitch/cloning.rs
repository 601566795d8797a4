//! Unswitching by copying the loop for each outcome of a test.
//!
//! ```text
//!      pre                     pre: br freeze(c)
//!       |                       /           \
//!   head: br c <-+            head <-+     head' <-+
//!     /   \      |     =>      A     |      B'     |
//!    A     B     |           latch --+    latch' --+
//!     latch -----+              \           /
//!    exit(x)                       exit(x)
//! ```
//! All iterations take the same arm, because `c` is invariant. The original may never reach the branch, so
//! `c` is frozen. A condition that is loaded from memory is invariant as long as the loop keeps to an arm that
//! does not write there: that arm gets a loop of its own, and the other keeps the test.

use super::Reason;
use super::conditions::{Slice, deciding_parts, hoist, is_hoistable, is_speculatable, needs_freeze, slice};
use crate::Level;
use crate::driver::LoopView;
use crate::passes::restructure::specialize::Knowledge;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::clone::Cloner;
use crate::tools::cost;

use crate::tools::version::version;
use loopwright_ir::{BinOp, Block, Disabled, Edge, Effects, Function, Inst, IntPred, LoopRole, Op, Value};
use loopwright_loops::Loop;
use loopwright_memory::{Location, LoopMemory};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most conditions that are weighed; each takes a walk over the loop.
const MAX_CANDIDATES: usize = 12;
const MAX_SWITCH_ARMS: usize = 16;
/// All the versions that come of one loop may add this many times the limit for one condition.
const FAMILY_FACTOR: usize = 4;

/// A value on which to split the loop.
pub struct Split {
    subject: Value,
    test: Test,
    /// The block whose terminator tests `subject`, if there is one.
    site: Option<Block>,
    freeze: bool,
    /// Whether the versions must not be split again.
    is_last: bool,
    pub growth: usize,
}

enum Test {
    /// The subject is true or false.
    Condition,
    /// The positions of a switch's edges, grouped by where they lead. The default's group is left out.
    Cases(Vec<Vec<usize>>),
    /// The subject is computed from memory by these instructions, and stays `outcome` once it is.
    Loaded { insts: Slice, outcome: bool },
}

impl Split {
    pub fn summary(&self) -> String {
        match &self.test {
            Test::Condition => "made a loop for each outcome of an invariant condition".to_owned(),
            Test::Cases(groups) => format!("made a loop for each of {} arms of a switch", groups.len() + 1),
            Test::Loaded { .. } => "made a loop for the arm that cannot change its own condition".to_owned(),
        }
    }
}

/// A split, and for each version the edges that it is sure to take.
struct Candidate {
    split: Split,
    versions: Vec<FxHashMap<Block, Edge>>,
}

impl Candidate {
    fn new(subject: Value, test: Test, site: Option<Block>, versions: Vec<FxHashMap<Block, Edge>>) -> Self {
        Self { split: Split { subject, test, site, freeze: true, is_last: false, growth: 0 }, versions }
    }
}

/// The split that adds the least code.
pub fn choose(view: &LoopView<'_>, lp: Loop, body: &LoopBody) -> Result<Split, Reason> {
    let func = view.func;
    let mut candidates = invariant_candidates(view, body);
    if candidates.is_empty() {
        candidates.extend(loaded_candidate(view, lp, body));
    }
    if candidates.is_empty() {
        return Err(Reason::NoInvariantCondition);
    }
    if func.loop_hints(body.header()).disabled.intersects(Disabled::UNSWITCH | Disabled::GROWTH) {
        return Err(Obstacle::Disabled.into());
    }
    body.check_duplicable()?;
    body.check_worth_growing(view)?;

    let count = candidates.len();
    let weighed = candidates.into_iter().map(|Candidate { mut split, versions }| {
        let (mut size, mut cost) = (0, 0);
        for block in versions.iter().flat_map(|taken| reached(func, body, taken)) {
            (size, cost) = (size + func.insts(block).count(), cost + cost::of_block(func, block));
        }
        split.growth = size.saturating_sub(body.size) + versions.len();
        // A select or half a condition costs the loop less than a branch does.
        let gain_is_small = versions.iter().any(FxHashMap::is_empty);
        (cost.saturating_sub(body.cost) << u32::from(gain_is_small), split)
    });
    let (added, mut split) = weighed.min_by_key(|&(added, _)| added).ok_or(Reason::NoInvariantCondition)?;
    let limit = limit(view, body);
    if added > limit && !view.force {
        return Err(Reason::TooLarge(added, limit));
    }
    // Each further condition could double the code again.
    split.is_last = !view.force && (added << count) - added > FAMILY_FACTOR * limit;
    split.freeze = needs_freeze(view, body, split.subject);
    Ok(split)
}

fn limit(view: &LoopView<'_>, body: &LoopBody) -> usize {
    let usual = if view.level >= Level::O3 { 120 } else { 40 };
    // Beside a call, a branch that always goes the same way costs next to nothing.
    let calls = body.effects.contains(Effects::UNKNOWN_CALL);
    view.args.number("threshold").map_or(if calls { usual / 4 } else { usual }, |limit| limit as usize)
}

/// The blocks of the loop that still run if these edges are sure to be taken.
fn reached(func: &Function, body: &LoopBody, taken: &FxHashMap<Block, Edge>) -> Vec<Block> {
    let (mut blocks, mut seen) = (vec![body.header()], FxHashSet::from_iter([body.header()]));
    let mut next = 0;
    while let Some(&block) = blocks.get(next) {
        let edges = taken.get(&block).map_or(func.outgoing(block), std::slice::from_ref);
        let targets = edges.iter().map(|&edge| func.target(edge));
        blocks.extend(targets.filter(|&target| body.contains(target) && seen.insert(target)));
        next += 1;
    }
    blocks
}

fn invariant_candidates(view: &LoopView<'_>, body: &LoopBody) -> Vec<Candidate> {
    let func = view.func;
    let mut candidates: Vec<Candidate> = Vec::new();
    for inst in body.insts(func) {
        let block = func.block_of(inst);
        let (op, edges) = (func.op(inst), func.outgoing(block));
        if !matches!(op, Op::Branch | Op::Switch | Op::Select | Op::TrapIf(_) | Op::Guard(_))
            || func.is_cold(block) && !view.force
        {
            continue;
        }
        let whole = func.args(inst)[0];
        if op == Op::Switch {
            if candidates.len() < MAX_CANDIDATES && is_hoistable(func, body, whole) {
                candidates.extend(switch_candidate(func, block, whole));
            }
            continue;
        }
        for (version, outcome) in [true, false].into_iter().enumerate() {
            for part in deciding_parts(func, body, whole, outcome) {
                let is_same = |known: &Candidate| {
                    known.split.subject == part && matches!(known.split.test, Test::Condition)
                };
                let at = candidates.iter().position(is_same).unwrap_or(candidates.len());
                if at == MAX_CANDIDATES {
                    continue;
                } else if at == candidates.len() {
                    let site = (op == Op::Branch && part == whole).then_some(block);
                    candidates.push(Candidate::new(
                        part,
                        Test::Condition,
                        site,
                        vec![FxHashMap::default(); 2],
                    ));
                }
                if op == Op::Branch {
                    candidates[at].versions[version].insert(block, edges[version]);
                }
            }
        }
    }
    candidates
}

fn switch_candidate(func: &Function, block: Block, subject: Value) -> Option<Candidate> {
    let edges = func.outgoing(block);
    let way = |at: usize| (func.target(edges[at]), func.edge_args(edges[at]));
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for at in 0..edges.len() {
        match groups.iter().position(|group| way(group[0]) == way(at)) {
            Some(group) => groups[group].push(at),
            None if groups.len() == MAX_SWITCH_ARMS => return None,
            None => groups.push(vec![at]),
        }
    }
    let versions = groups.iter().map(|group| FxHashMap::from_iter([(block, edges[group[0]])])).collect();
    groups.remove(0);
    (!groups.is_empty()).then(|| Candidate::new(subject, Test::Cases(groups), Some(block), versions))
}

/// The header's branch, if it tests memory that one of its arms leaves alone.
fn loaded_candidate(view: &LoopView<'_>, lp: Loop, body: &LoopBody) -> Option<Candidate> {
    let (func, header) = (view.func, body.header());
    let branch = func.terminator(header).filter(|&inst| func.op(inst) == Op::Branch)?;
    // A load can run earlier only if nothing could have kept the loop from reaching it.
    let barrier = func.insts(header).find(|&inst| func.effects(inst).may_leave());
    let is_load = |inst| matches!(func.op(inst), Op::Load(_));
    let is_sure_load = |inst| {
        // A poll may see a change that no store of the loop has made.
        is_load(inst)
            && !func.effects(inst).has_side_effects()
            && barrier.is_none_or(|barrier| func.precedes(inst, barrier))
    };
    let subject = func.args(branch)[0];
    // The copy of a freeze could choose another value than the original.
    let is_repeatable = |inst| is_speculatable(func, inst) && func.op(inst) != Op::Freeze;
    let insts = slice(func, body, subject, |inst| is_repeatable(inst) || is_sure_load(inst))?;
    let loads: Slice = insts.iter().copied().filter(|&inst| is_load(inst)).collect();
    let edges = func.outgoing(header);
    if loads.is_empty() || edges.iter().any(|&edge| !body.contains(func.target(edge))) {
        return None;
    }
    let memory = LoopMemory::new(&view.aliases, view.loops, lp);
    let sources = loads.iter().filter_map(|&load| Location::source(func, load));
    let writers = sources.flat_map(|source| memory.writers_of(source));
    let disturbing: FxHashSet<Block> = writers.map(|writer| func.block_of(writer)).collect();
    edges.iter().zip([true, false]).find_map(|(&edge, outcome)| {
        let taken = FxHashMap::from_iter([(header, edge)]);
        let is_stable = !reached(func, body, &taken).iter().any(|block| disturbing.contains(block));
        let test = Test::Loaded { insts: insts.clone(), outcome };
        is_stable.then(|| Candidate::new(subject, test, Some(header), vec![taken, FxHashMap::default()]))
    })
}

pub fn apply(func: &mut Function, body: &LoopBody, split: &Split) {
    let subject = match &split.test {
        Test::Loaded { insts, .. } => load_ahead(func, body, insts, split.subject),
        _ => hoist(func, body, split.subject),
    };
    let tested = if split.freeze { func.at_end(body.preheader(func)).freeze(subject) } else { subject };
    body.add_role(func, LoopRole::UNSWITCHED);
    if split.is_last {
        func.loop_hints_mut(body.header()).disabled |= Disabled::UNSWITCH;
    }
    let originals = split.site.map_or(Vec::new(), |site| func.outgoing(site).to_vec());
    match (&split.test, split.site) {
        (Test::Cases(groups), Some(site)) => split_cases(func, body, site, tested, groups),
        (&Test::Loaded { outcome, .. }, _) => {
            let versions = version(func, body, tested);
            let copied = |edge| versions.copies.edge(edge).expect("a plain copy has every edge");
            func.keep_only_edge(if outcome { originals[0] } else { copied(originals[1]) });
            let unchanged = if outcome { &versions.copy } else { body };
            func.loop_hints_mut(unchanged.header()).disabled |= Disabled::UNSWITCH;
        }
        _ => {
            let versions = version(func, body, tested);
            for (&arm, &original) in versions.arms.iter().zip(&originals) {
                func.set_weight(arm, func.weight(original));
            }
            for (version, truth) in [(body, true), (&versions.copy, false)] {
                let mut knowledge = Knowledge::default();
                knowledge.learn_condition(func, subject, truth);
                knowledge.specialize(func, &version.blocks);
            }
        }
    }
}

/// Computes `subject` in the preheader as the first iteration will, so what its loads promise holds there too.
fn load_ahead(func: &mut Function, body: &LoopBody, insts: &[Inst], subject: Value) -> Value {
    let mut cloner = Cloner::plain();
    for &inst in insts {
        if let Some(copy) = cloner.inst(func, inst, body.preheader(func)) {
            *func.notes_mut(copy) = func.notes(copy).in_new_scope();
        }
    }
    cloner.value(func, subject)
}

/// Splits off a copy for each group of cases. The original is left with the default.
fn split_cases(func: &mut Function, body: &LoopBody, site: Block, tested: Value, groups: &[Vec<usize>]) {
    let args = func.args(func.terminator(site).expect("the site ends in a switch")).to_vec();
    let mut of_default = Knowledge::default();
    for group in groups {
        let mut ahead = func.at_end(body.preheader(func));
        let mut is_other = ahead.icmp(IntPred::Ne, tested, args[group[0]]);
        for &at in &group[1..] {
            let differs = ahead.icmp(IntPred::Ne, tested, args[at]);
            is_other = ahead.binary(BinOp::And, is_other, differs);
        }
        let versions = version(func, body, is_other);
        func.keep_only_edge(func.outgoing(versions.copies.block(site))[group[0]]);
        if let [only] = group[..] {
            let mut knowledge = Knowledge::default();
            knowledge.learn_equal(args[0], args[only]);
            knowledge.specialize(func, &versions.copy.blocks);
        }
        group.iter().for_each(|&at| of_default.learn_unequal(args[0], args[at]));
    }
    func.keep_only_edge(func.outgoing(site)[0]);
    of_default.specialize(func, &body.blocks);
}
