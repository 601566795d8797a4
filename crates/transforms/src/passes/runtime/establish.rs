//! The second phase: the one test of a nest, and what the fast copy can then do without.

use super::addresses::{self, Counting};
use super::prepare::copyable;
use super::strips::{Strips, back_edges};
use super::{Debt, Debts, Reason, fuel, is_unforeseeable, meets_debt};
use crate::driver::{self, LoopView};
use crate::passes::checks::rce::{FEW_ITERATIONS, is_gain};
use crate::passes::checks::site::{Edit, Role, Site};
use crate::passes::checks::test::{StagedTest, TestBuilder};
use crate::report::counted;
use crate::tools::body::LoopBody;
use crate::tools::linear::LinearAccess;
use crate::tools::prune::sweep;
use crate::tools::recipe::Term;
use crate::tools::version::{Fallback, is_quiet_poll};
use loopwright_ir::{Block, Condition, Function, Inst, IntPred, LoopRole, Op};
use loopwright_loops::Loop;
use loopwright_memory::{Alias, Location};

/// The fewest iterations of a single loop that pay for its test.
const SHORTEST: i128 = 16;

pub struct Plan {
    body: LoopBody,
    test: StagedTest,
    /// Whether the loop is long enough to pay for the test.
    gate: Option<Term>,
    fallback: Fallback,
    edits: Vec<Edit>,
    /// How many of the original's checks and possible traps go.
    checks: usize,
    bounded: usize,
    counting: Counting,
    strips: Option<Strips>,
    /// The stores of fuel that nothing can see before the next one.
    idle_stores: Vec<Inst>,
}

impl Plan {
    pub fn header(&self) -> Block {
        self.body.header()
    }
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        let checks = (self.checks > 0).then(|| counted(self.checks, "check"));
        let traps = (self.bounded > 0).then(|| counted(self.bounded, "possible trap"));
        let polls = self.strips.is_some().then(|| "polls within a strip".to_owned());
        format!(
            "made a version without {}",
            checks.into_iter().chain(traps).chain(polls).collect::<Vec<_>>().join(" or ")
        )
    }

    fn growth(&self) -> usize {
        self.test.cost + if self.fallback.exists() { 0 } else { self.body.size }
    }
}

pub fn plan(view: &LoopView<'_>, root: Loop, debts: &Debts, interval: u32) -> Result<Plan, Reason> {
    let LoopView { func, loops, .. } = *view;
    let insts = || loops.blocks(root).iter().flat_map(|&block| func.insts(block));
    let owed = debts.get(&loops.header(root));
    let accesses: Vec<_> = insts().filter_map(|inst| Some((inst, LinearAccess::of(func, inst)?))).collect();
    let has_original =
        loops.nest(root).any(|lp| func.loop_hints(loops.header(lp)).role.contains(LoopRole::ORIGINAL));
    if owed.is_none() && (accesses.is_empty() || has_original || meets_debt(view, root, debts)) {
        return Err(Reason::NothingToDo);
    } else if insts().any(|inst| is_unforeseeable(func, inst)) || loops.has_irreducible_cycle(root) {
        return Err(Reason::Call);
    }
    let body = if owed.is_some() { LoopBody::new(view, root)? } else { copyable(view, root)? };
    let (nothing, fallback) = (Debt::default(), Fallback::find(view, root, &body));
    let debt = owed.unwrap_or(&nothing);
    // A copy of a nest that is wrong without its test could not stand in for it.
    if debt.is_edited && !fallback.exists() {
        return Err(Reason::Unsettled);
    }

    let mut test = TestBuilder::new(view, root, true);
    test.prover.enlarge_budgets(3);
    let hoister = test.hoister();
    (hoister.hoists_polls, hoister.readable) = (debt.restart.is_some(), debt.readable.clone());
    hoister.opens_products = !accesses.is_empty() && loops.height(root) > 0;
    let gate = gate(view, &mut test)?;
    let (edits, kept) = remove_checks(view, &mut test, &body);
    let mut bounded = addresses::bound(view, &mut test, &accesses);
    if debt.restart.is_some() || !debt.readable.is_empty() {
        hoist_fixed_loads(view, &mut test, &body, debt);
        // In a linear memory, an invariant load may well be of an element that the loop goes on to store.
        if accesses.is_empty() {
            test.hoist_other_loads();
        }
    }
    let is_bounded = |access: &Inst| bounded.iter().any(|(known, _)| known == access);
    let trapping: Vec<Inst> =
        accesses.iter().map(|&(inst, _)| inst).filter(|inst| !is_bounded(inst)).collect();
    if debt.accesses.iter().any(|access| trapping.contains(access)) {
        return Err(Reason::Unbounded);
    }
    let is_gone = |inst: Inst| edits.iter().any(|edit| edit.inst == inst && edit.parts.is_empty());
    if !debt.detours.iter().chain(&debt.assumptions).all(|&check| is_gone(check))
        || !debt.polls.iter().all(|&poll| test.is_hoisted(poll))
    {
        return Err(Reason::Unsettled);
    }
    let is_fuel_read = isolate_fuel(view, &mut test, &body, debt)?;
    if owed.is_none() {
        check_profit(view, &mut test, &edits, &[kept, trapping.clone()].concat(), &bounded)?;
    } else if edits.is_empty() && bounded.is_empty() {
        return Err(Reason::Unsettled);
    }
    let may_trap = |inst| {
        let is_access = matches!(func.op(inst), Op::Load(_) | Op::Store(_));
        func.effects(inst).may_leave() && !is_gone(inst) && !(is_access && is_bounded(&inst))
    };
    let idle_stores =
        if is_fuel_read || insts().any(may_trap) { Vec::new() } else { debt.fuel_stores.clone() };

    let mut counting = Counting::default();
    let strips = debt.restart.as_ref().map(|_| Strips::plan(view, &mut test, &body, debt, interval));
    let strips = strips.map(|strips| strips.ok_or(Reason::NoStrips)).transpose()?;
    if let Some(strips) = &strips {
        counting.count(view, &mut test, root, strips.exit, strips.back_edges).ok_or(Reason::NoStrips)?;
    }
    for lp in loops.nest(root).filter(|&lp| !bounded.is_empty() && (lp != root || strips.is_none())) {
        widen_exit(view, &mut test, &mut counting, lp);
    }
    bounded.retain(|&(access, _)| !test.is_hoisted(access));
    for access in &bounded {
        counting.readdress(view, &mut test, access).ok_or(Reason::Unbounded)?;
    }
    let test = test.finish(&[]).ok_or(Reason::Unsettled)?;
    Ok(Plan {
        body,
        test,
        gate,
        fallback,
        checks: edits.len() - debt.assumptions.len(),
        edits,
        bounded: accesses.len() - trapping.len(),
        counting,
        strips,
        idle_stores,
    })
}

/// A first comparison that sends short runs of a single loop to the original, before they pay for the whole test.
fn gate(view: &LoopView<'_>, test: &mut TestBuilder<'_>) -> Result<Option<Term>, Reason> {
    let is_wanted = !view.force && view.loops.height(test.root) == 0;
    let most = is_wanted.then(|| test.prover.most_back_edges(test.root)).flatten();
    // A bound that must be loaded is known only within the test.
    let Some(most) = most.filter(|_| test.prover.hoists() == 0) else { return Ok(None) };
    if test.prover.symbols().is_negative(&(&most + (1 - SHORTEST))) {
        return Err(Reason::Unprofitable);
    }
    Ok(test.word(&most).map(|most| {
        let recipe = &mut test.hoister().recipe;
        let least = recipe.int_like(most, SHORTEST - 1);
        recipe.icmp(IntPred::Sge, most, least)
    }))
}

/// Adds the checks of the nest to the test. Returns the edits that remove them, and the checks that stay.
fn remove_checks(view: &LoopView<'_>, test: &mut TestBuilder<'_>, body: &LoopBody) -> (Vec<Edit>, Vec<Inst>) {
    let (mut edits, mut kept) = (Vec::new(), Vec::new());
    for mut site in Site::all(view, &body.blocks) {
        let Site { inst, block, role, .. } = site;
        let limit = view.loops.innermost(block).and_then(|lp| test.prover.limiting_exit(lp));
        // An exit that the first iteration does not take, and that is invariant, is never taken.
        let mut is_invariant = |part: &Condition| test.hoister().invariant(part.value).is_some();
        let is_check = role == Role::Check || role == Role::Exit && site.parts.iter().all(&mut is_invariant);
        if is_check && limit != Some(inst) {
            edits.extend(site.settle(|part| test.ensure(part, block) || fuel::ensure(view, test, part)));
            kept.extend((!site.parts.is_empty()).then_some(inst));
        }
    }
    (edits, kept)
}

/// Hoists the polls and the loads that have run before, also those on which no check has been removed.
fn hoist_fixed_loads(view: &LoopView<'_>, test: &mut TestBuilder<'_>, body: &LoopBody, debt: &Debt) {
    let func = view.func;
    let is_wanted = |inst: &Inst| is_quiet_poll(func, *inst) || debt.readable.contains(inst);
    for load in body.insts(func).filter(is_wanted) {
        if let Some(loaded) = test.hoister().invariant(func.result(load)) {
            test.prover.hoist(loaded.hoists);
        }
    }
}

/// Adds to the test that no store but its own touches the fuel, and no load if that can be shown. Returns whether a load
/// may still read it.
fn isolate_fuel(
    view: &LoopView<'_>,
    test: &mut TestBuilder<'_>,
    body: &LoopBody,
    debt: &Debt,
) -> Result<bool, Reason> {
    let (func, Some(&store)) = (view.func, debt.fuel_stores.first()) else { return Ok(false) };
    let (aliases, tank) = (view.aliases.across(view.loops, test.root), Location::of(func, store));
    let mut is_read = false;
    for inst in body.insts(func).filter(|inst| !debt.fuel_stores.contains(inst)) {
        let is_apart = |(other, tank)| aliases.alias(tank, other) == Alias::No;
        if !Location::of(func, inst).zip(tank).is_none_or(is_apart) && !test.prover.keep_apart(inst, store) {
            is_read = matches!(func.op(inst), Op::Load(_)).then_some(true).ok_or(Reason::FuelTouched)?;
        }
    }
    Ok(is_read)
}

/// Each innermost loop must lose all its obstacles, or else does better with a test of its own.
fn check_profit(
    view: &LoopView<'_>,
    test: &mut TestBuilder<'_>,
    edits: &[Edit],
    left: &[Inst],
    bounded: &[addresses::Bounded],
) -> Result<(), Reason> {
    let (&LoopView { func, loops, .. }, root) = (view, test.root);
    let is_in = |lp: Loop, inst: Inst| loops.contains(lp, func.block_of(inst));
    let innermost = || loops.nest(root).filter(|&lp| loops.height(lp) == 0);
    let is_clean = |lp: Loop| !left.iter().any(|&inst| is_in(lp, inst));
    if bounded.is_empty() || loops.height(root) > 0 && !innermost().all(is_clean) {
        return Err(Reason::Unbounded);
    }
    let gains = |lp: Loop| {
        let removed = edits.iter().filter(|edit| is_in(lp, edit.inst)).count();
        let limit = test.prover.limiting_exit(lp);
        let sites = || Site::all(view, loops.blocks(lp));
        // A loop that searches is mostly short.
        let searches = sites().any(|site| site.role == Role::Exit && Some(site.inst) != limit);
        let is_short = test.prover.most_iterations(lp).is_some_and(|most| most < FEW_ITERATIONS);
        let is_freed = is_clean(lp)
            && bounded.iter().any(|(access, index)| is_in(lp, *access) && index.innermost_loop() == Some(lp));
        let loses_checks =
            removed > left.iter().filter(|&&inst| is_in(lp, inst)).count() && is_gain(view, lp, removed);
        !is_short && (is_freed && !searches || loses_checks && (lp != root || !searches))
    };
    if view.force || innermost().any(gains) { Ok(()) } else { Err(Reason::Unprofitable) }
}

/// Plans to end `lp` by its counter of 64 bits, if it has a narrower test.
fn widen_exit(
    view: &LoopView<'_>,
    test: &mut TestBuilder<'_>,
    counting: &mut Counting,
    lp: Loop,
) -> Option<()> {
    let func = view.func;
    let branch = test.prover.limiting_exit(lp)?;
    let (_, compared, _) = Condition { value: func.args(branch)[0], truth: true }.comparison(func)?;
    func.ty(compared).int_width().filter(|&width| width <= 32)?;
    let exit = *func
        .outgoing(func.block_of(branch))
        .iter()
        .find(|&&edge| !view.loops.contains(lp, func.target(edge)))?;
    let gap = test.prover.exit_gap(lp)?;
    let count = back_edges(view, test, lp, &gap)?;
    let count = counting.sum(view, test, None, &count)?;
    counting.count(view, test, lp, exit, count)
}

pub fn apply(func: &mut Function, plan: Plan) {
    let Plan { body, mut test, gate, mut fallback, edits, counting, strips, idle_stores, .. } = plan;
    if let Some(gate) = gate {
        let is_long = test.recipe.emit(&mut func.at_end(body.preheader(func)), gate);
        fallback.require(func, &body, is_long);
    }
    test.emit(func, &body, |func, condition| fallback.require(func, &body, condition));
    let has_more = strips
        .as_ref()
        .map(|strips| test.recipe.emit(&mut func.at_end(body.preheader(func)), strips.has_more));
    counting.apply(func, &body, &mut test.recipe);
    edits.iter().for_each(|edit| edit.apply(func));
    test.reuse(func, &body, |inst| inst);
    if let Some((strips, has_more)) = strips.zip(has_more) {
        strips.close(func, &body, has_more);
    }
    idle_stores.into_iter().for_each(|store| func.remove_inst(store));
    sweep(func, &body.blocks);
}
