//! Which accesses of a nest are said to miss each other, or to stay in their memory, as statements to prove.
//!
//! Only what follows from addresses is claimed. What the alias analysis knows of objects and type tags is left out.

use crate::claims::{Claim, Statement};
use crate::{Topic, probes};
use loopwright_ir::{Globals, Inst, Op, Value};
use loopwright_loops::Loop;
use loopwright_memory::{Alias, Aliases, Dependences, Distance, Location};
use loopwright_scev::{Assumption, Scev};

/// The pairs of a nest grow with the square of its accesses, so only the first are claimed.
pub const MAX_PAIRS: usize = 8;

/// Where two accesses may share a byte in one run of the nest `root`, if the assumptions hold ahead of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Dependence {
    pub root: Loop,
    pub pair: [Inst; 2],
    /// How many iterations of each loop around both lie between them. `None` if they never do.
    pub distances: Option<Vec<(Loop, Distance)>>,
    pub assumptions: Vec<Assumption>,
}

/// A load or a store, with the `address` that it had while it could trap, and the `base` of its memory.
#[derive(Clone, Debug, PartialEq)]
pub struct LinearAccess {
    pub access: Inst,
    pub address: Value,
    pub base: Value,
    pub lengths: Vec<Value>,
}

/// What the dependence analysis says of each outermost nest.
pub fn dependences(scev: &Scev<'_>, globals: &Globals) -> Vec<Claim> {
    let (func, _, loops) = scev.subject();
    let (aliases, mut claims) = (Aliases::new(func, globals), Vec::new());
    for root in loops.loops().filter(|&lp| loops.parent(lp).is_none()) {
        let (analysis, across) = (Dependences::new(scev, &aliases, loops, root), aliases.across(loops, root));
        let all = analysis.references();
        let pairs = all.iter().enumerate().flat_map(|(at, a)| all[at..].iter().map(move |b| (a, b)));
        let found = pairs.filter(|(a, b)| a.is_store() || b.is_store()).filter_map(|(a, b)| {
            let (pair, answer) = ([a.inst(), b.inst()], analysis.between(a, b));
            let is_vague = answer.distances().is_some_and(|all| all.iter().all(|&one| one == Distance::ANY));
            let distances =
                answer.distances().map(|all| a.loops().iter().copied().zip(all.iter().copied()).collect());
            let assumptions = answer.assumptions().to_vec();
            (!is_vague && may_alias(scev, &across, pair)).then_some(Dependence {
                root,
                pair,
                distances,
                assumptions,
            })
        });
        claims.extend(found.take(MAX_PAIRS).map(|dependence| Claim {
            statement: Statement::Meets(dependence),
            topic: Some(Topic::Dependence),
        }));
    }
    claims
}

/// That no store of a loop overwrites what a pass has come to load ahead of it.
pub fn hoisted_loads(scev: &Scev<'_>, globals: &Globals) -> Vec<Claim> {
    let (func, _, loops) = scev.subject();
    let (aliases, mut statements) = (Aliases::new(func, globals), Vec::new());
    for probe in func.blocks().flat_map(|block| func.insts(block)) {
        let Some(load) = probes::load(func, probe) else { continue };
        let around = std::iter::successors(loops.innermost(func.block_of(probe)), |&lp| loops.parent(lp));
        let Some(left) = around.take_while(|&lp| !loops.contains(lp, func.block_of(load))).last() else {
            continue;
        };
        let across = aliases.across(loops, left);
        for store in loops.blocks(left).iter().flat_map(|&block| func.insts(block)) {
            let statement = Statement::Spares { store, load };
            if matches!(func.op(store), Op::Store(_))
                && may_alias(scev, &across, [store, load])
                && !statements.contains(&statement)
            {
                statements.push(statement);
            }
        }
    }
    let claim = |statement| Claim { statement, topic: Some(Topic::HoistedLoad) };
    statements.into_iter().take(MAX_PAIRS).map(claim).collect()
}

/// That each access which has lost its possible trap is where it was, and within its linear memory.
pub fn linear_accesses(scev: &Scev<'_>) -> Vec<Claim> {
    let (func, dom, _) = scev.subject();
    let fits = |probe: Inst| {
        let (access, address) = (probes::untrapped(func, probe)?, func.args(probe)[0]);
        let inner =
            |&inst: &Inst| (func.op(inst) == Op::PtrAdd).then(|| func.def_inst(func.args(inst)[0]))?;
        let memory = std::iter::successors(func.def_inst(address), inner).last()?;
        let (Op::LinearMemory, &[base, length_at]) = (func.op(memory), func.args(memory)) else {
            return None;
        };
        // The length never falls, so any that has been loaded will do.
        let is_length = |&load: &Inst| {
            matches!(func.op(load), Op::Load(bytes) if bytes.size() == 8)
                && dom.strictly_dominates(func.block_of(load), func.block_of(access))
        };
        let lengths = func.users(length_at).filter(is_length).map(|load| func.result(load)).collect();
        let statement = Statement::Fits(LinearAccess { access, address, base, lengths });
        Some(Claim { statement, topic: Some(Topic::LinearAccess) })
    };
    func.blocks().flat_map(|block| func.insts(block)).filter_map(fits).collect()
}

fn may_alias(scev: &Scev<'_>, aliases: &Aliases<'_>, pair: [Inst; 2]) -> bool {
    let [a, b] = pair.map(|access| Location::of(scev.subject().0, access).expect("it is a load or a store"));
    aliases.alias(a, b) != Alias::No
}
