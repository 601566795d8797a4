//! Loop predication, for guards: checks that may fail earlier than written.
//!
//! ```text
//!   for i in 0..n {                  guard n <= len
//!       guard i < len        =>      for i in 0..n {
//!       use a[i]                         use a[i]
//!   }                                }
//! ```
//! Legal because a guard may fail although its condition holds, so it may take on the conditions of later checks.
//! It must still fail with the state that it names, so it leaves the loop only if the first iteration reaches it
//! before any effect. Otherwise it stays, and tests a value that is computed once.

use super::site::{Edit, Role, Site};
use super::test::{StagedTest, TestBuilder};
use crate::driver::{self, Assessment, LoopView, Refusal};
use crate::report::counted;
use crate::tools::blame;
use crate::tools::body::{LoopBody, Obstacle};
use crate::tools::prune::sweep;
use crate::tools::recipe::Term;
use crate::tools::version::{divert, is_private};
use loopwright_ir::{BinOp, Block, Condition, Disabled, Edge, Function, Inst, Op, Traits, Type, Use, Value};
use loopwright_loops::Loop;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the loop has no guard")]
    NoGuard,
    #[error("no guard runs in every iteration")]
    Conditional,
    #[error("the loop may well end early, so a test of all its iterations could fail for nothing")]
    EarlyExit,
    #[error("no guard is invariant or follows a counter that the loop's exit limits")]
    NotAffine,
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            Self::Conditional | Self::NotAffine => Site::all(view, view.loops.blocks(lp))
                .filter(|site| site.role == Role::Guard)
                .map(|site| site.inst)
                .collect(),
            Self::EarlyExit => blame::uncounted_exits(view, lp),
            Self::NoGuard => Vec::new(),
        }
    }

    fn assess(&self, view: &LoopView<'_>, lp: Loop) -> Assessment {
        match self {
            Self::Obstacle(obstacle) => obstacle.assess(view, lp),
            Self::NoGuard => Assessment::INAPPLICABLE,
            Self::Conditional | Self::EarlyExit | Self::NotAffine => Assessment::BLOCKED,
        }
    }
}

pub struct Plan {
    body: LoopBody,
    test: StagedTest,
    edits: Vec<Edit>,
    failure: Failure,
}

/// What happens if the test fails.
enum Failure {
    /// A copy of this guard fails, with this state.
    Guard(Inst, Vec<Term>),
    /// The failing edge of a widenable branch is taken, with these arguments.
    Exit(Block, Vec<Term>),
    /// The guards fail where they stand: those of the edits that are marked here.
    InPlace(Vec<bool>),
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        let place = if let Failure::InPlace(_) = self.failure {
            "an invariant condition"
        } else {
            "a guard ahead of the loop"
        };
        format!("replaced {} by {place}", counted(self.edits.len(), "check"))
    }

    fn growth(&self) -> usize {
        self.test.cost
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let LoopView { func, loops, dom, .. } = *view;
    if view.globals.traits(func).contains(Traits::NO_PREDICATE)
        || loops
            .nest(lp)
            .any(|inner| func.loop_hints(loops.header(inner)).disabled.contains(Disabled::PREDICATE))
    {
        return Err(Obstacle::Disabled.into());
    }
    let earlier = loops.preheader(func, lp).and_then(|preheader| widenable_entry(view, preheader));
    let mut operations =
        loops.blocks(lp).iter().flat_map(|&block| func.insts(block)).map(|inst| func.op(inst));
    if earlier.is_none() && !operations.any(|op| matches!(op, Op::Guard(_) | Op::WidenableCondition)) {
        return Err(Reason::NoGuard);
    }
    let body = LoopBody::new(view, lp)?;
    let sites: Vec<Site> = Site::all(view, &body.blocks).collect();
    let mut builder = TestBuilder::new(view, lp, false);
    let limits: Vec<Inst> = loops.nest(lp).filter_map(|inner| builder.prover.limiting_exit(inner)).collect();
    let ends_early = |site: &Site| {
        site.role == Role::Exit
            && !limits.contains(&site.inst)
            && !site.parts.iter().all(|&part| builder.prover.goal(part, site.block).is_some())
    };
    if !view.force && sites.iter().any(ends_early) {
        return Err(Reason::EarlyExit);
    }

    let mut terms = |values: &[Value]| {
        values.iter().map(|&value| builder.hoister().first_value(value)).collect::<Option<Vec<Term>>>()
    };
    let failure =
        earlier.and_then(|edge| Some(Failure::Exit(func.target(edge), terms(func.edge_args(edge))?)));
    let failure = failure.or_else(|| leading_guard(view, lp, &mut builder, &sites));
    let may_fail_early = |site: &Site| {
        let is_for_this_run = |part: Condition| {
            !view.is_invariant(lp, part.value) || is_drawn_anew(view, part.value, body.preheader(func))
        };
        func.op(site.inst) != Op::Branch
            || site.parts.iter().any(|&part| is_private(func, part, site.inst) && is_for_this_run(part))
    };
    // A guard that leads the loop covers the exact checks too: it fails whenever one of them would.
    let is_covered = |site: &Site| {
        site.role == Role::Guard && (failure.is_some() || may_fail_early(site))
            || site.role == Role::Check && failure.is_some() && !limits.contains(&site.inst)
    };
    if !sites.iter().any(is_covered) {
        return Err(Reason::NoGuard);
    }
    let regular: Vec<&Site> =
        sites.iter().filter(|site| is_covered(site) && is_regular(view, lp, site)).collect();
    if regular.is_empty() {
        return Err(Reason::Conditional);
    }
    let mut edits = Vec::new();
    for site in regular {
        let is_done = |part: Condition| failure.is_none() && view.is_invariant(lp, part.value);
        edits.extend(site.clone().settle(|part| !is_done(part) && builder.ensure(part, site.block)));
    }
    if edits.is_empty() {
        return Err(Reason::NotAffine);
    }
    let failure = match failure {
        Some(failure) => {
            builder.hoist_other_loads();
            failure
        }
        None => {
            let block = |edit: &Edit| func.block_of(edit.inst);
            // A branch that fails leaves only its own loop, and the checks beyond that loop still run.
            let shields = |earlier: &Edit, later: Block| {
                dom.dominates(block(earlier), later)
                    && (func.op(earlier.inst) != Op::Branch
                        || loops.innermost(block(earlier)).is_some_and(|own| loops.contains(own, later)))
            };
            let leads = |at: usize| {
                !edits[..at].iter().rev().take(8).any(|earlier| shields(earlier, block(&edits[at])))
            };
            Failure::InPlace((0..edits.len()).map(leads).collect())
        }
    };
    Ok(Plan { body, test: builder.finish(&[]).ok_or(Reason::NotAffine)?, edits, failure })
}

/// Whether `site` runs in every iteration of its loop, and each loop around it in every one of the next, unless
/// it has no iterations.
fn is_regular(view: &LoopView<'_>, region: Loop, site: &Site) -> bool {
    let LoopView { func, loops, dom, .. } = *view;
    let Some(own) = loops.innermost(site.block) else { return false };
    let is_entered = |inner: Loop| {
        let latch = loops.parent(inner).and_then(|outer| loops.latch(func, outer));
        let guard = loops.preheader(func, inner).and_then(|preheader| dom.idom(preheader));
        latch.zip(guard).is_some_and(|(latch, guard)| dom.dominates(guard, latch))
    };
    site.runs_always(view, own) && loops.ancestors(own).take_while(|&inner| inner != region).all(is_entered)
}

/// The failing edge of a widenable branch that leads straight to `preheader`.
fn widenable_entry(view: &LoopView<'_>, preheader: Block) -> Option<Edge> {
    let func = view.func;
    let &[entry] = func.incoming(preheader) else { return None };
    let (branch, edges) = (func.terminator(func.source(entry))?, func.outgoing(func.source(entry)));
    let is_quiet = || func.insts(preheader).all(|inst| !func.effects(inst).has_side_effects());
    (func.op(branch) == Op::Branch && edges[0] == entry && can_fail_alone(view, branch) && is_quiet())
        .then(|| edges[1])
}

/// Whether `branch` depends on a widenable condition that nothing else sees, so that it may fail at any time.
fn can_fail_alone(view: &LoopView<'_>, branch: Inst) -> bool {
    let func = view.func;
    let condition = func.args(branch)[0];
    let is_own = |value: Value| {
        Condition { value, truth: true }.is_widenable(func)
            && func.single_use(value).is_some()
            && is_drawn_anew(view, value, func.block_of(branch))
    };
    func.single_use(condition) == Some(Use::Operand(branch, 0))
        && (is_own(condition)
            || matches!(func.def_op(condition), Some((Op::Binary(BinOp::And), args)) if args.iter().any(|&arg| is_own(arg))))
}

/// Whether `condition` is computed again between any two runs of `block`. Otherwise one result would have to
/// be true in one run and false in the next.
fn is_drawn_anew(view: &LoopView<'_>, condition: Value, block: Block) -> bool {
    let LoopView { func, loops, .. } = *view;
    func.def_block(condition) == Some(block)
        || loops.irreducible_cycles().is_empty()
            && loops.innermost(block).is_none_or(|around| !view.is_invariant(around, condition))
}

/// The failure of a guard that the first iteration reaches before anything else happens.
fn leading_guard(
    view: &LoopView<'_>,
    lp: Loop,
    builder: &mut TestBuilder<'_>,
    sites: &[Site],
) -> Option<Failure> {
    let func = view.func;
    let site = sites.iter().find(|site| site.role == Role::Guard)?;
    builder
        .hoister()
        .position(site.inst)
        .filter(|position| position.conditions == 0 && !position.after_effects)?;
    let mut terms = |values: &[Value]| {
        values.iter().map(|&value| builder.hoister().first_value(value)).collect::<Option<_>>()
    };
    if func.op(site.inst) != Op::Branch {
        return Some(Failure::Guard(site.inst, terms(&func.args(site.inst)[1..])?));
    }
    let exit = func.outgoing(site.block)[1];
    let is_outermost = view.loops.innermost(site.block) == Some(lp);
    (site.wanted && is_outermost && can_fail_alone(view, site.inst)).then_some(())?;
    Some(Failure::Exit(func.target(exit), terms(func.edge_args(exit))?))
}

pub fn apply(func: &mut Function, Plan { body, mut test, mut edits, failure }: Plan) {
    let mut emit = |func: &mut Function, terms: &[Term]| -> Vec<Value> {
        terms.iter().map(|&term| test.recipe.emit(&mut func.at_end(body.preheader(func)), term)).collect()
    };
    match failure {
        Failure::Guard(guard, state) => {
            let (state, op, notes) = (emit(func, &state), func.op(guard), func.notes(guard));
            test.emit(func, &body, |func, condition| {
                let (args, flags) = ([&[condition], &state[..]].concat(), func.flags(guard));
                func.at_end(body.preheader(func)).annotated(notes).inst(op, flags, &args, &[]);
            });
        }
        Failure::Exit(target, args) => {
            let args = emit(func, &args);
            test.emit(func, &body, |func, condition| divert(func, &body, condition, (target, &args)));
        }
        Failure::InPlace(leads) => {
            let passed = emit_as_value(func, &body, &mut test);
            for (edit, _) in edits.iter_mut().zip(leads).filter(|(_, leads)| *leads) {
                edit.parts.insert(0, Condition { value: passed, truth: true });
            }
            edits.iter().for_each(|edit| edit.apply(func));
            return sweep(func, &body.blocks);
        }
    }
    for edit in &mut edits {
        // Nothing is left that a later widening would have to keep, so the condition may as well be true.
        if edit.parts.iter().all(|part| is_private(func, *part, edit.inst)) {
            edit.parts.clear();
        }
        edit.apply(func);
    }
    test.reuse(func, &body, |inst| inst);
    sweep(func, &body.blocks);
}

/// Emits `test` so that the loop is entered in any case, and returns whether it passed.
fn emit_as_value(func: &mut Function, body: &LoopBody, test: &mut StagedTest) -> Value {
    let no = func.int_constant(false);
    let (mut passed, mut join) = (func.int_constant(true), None);
    let is_staged = test.is_staged();
    test.emit(func, body, |func, condition| {
        if !is_staged {
            passed = condition;
            return;
        }
        let join = *join.get_or_insert_with(|| func.add_block());
        divert(func, body, condition, (join, &[no]));
    });
    let Some(join) = join else { return passed };
    let (outcome, state) = (func.add_param(join, Type::I1), func.edge_args(body.entry).to_vec());
    func.redirect(body.entry, join, &[passed]);
    func.at_end(join).jump(body.header(), &state);
    outcome
}
