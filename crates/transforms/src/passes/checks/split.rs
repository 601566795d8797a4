//! Splitting: the iterations in which a loop's tests have known outcomes run in a loop without them.
//!
//! ```text
//!   for i in 0..n {                 while i < min(k, len, n - 1) { A }
//!       check i < len        =>     while i < min(len, n - 1)    { B }
//!       if i < k { A }              the original, from there on
//!       else     { B }
//!   }
//! ```
//! Each copy counts iterations, is entered only inside its window and hands its state on at the window's end.
//! Staying in the loop is one of the known outcomes, so a copy needs no other counted exit, and the original
//! runs the iteration that ends the loop or fails. Legal because each iteration still runs once, in order.

use super::clamps::{Clamp, is_map};
use super::rce::{FEW_ITERATIONS, Reason, check_size, is_gain};
use super::site::{Edit, Role, Site};
use super::test::{StagedTest, TestBuilder};
use super::window::{Trend, Window};
use crate::Level;
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::clone::clone_blocks;
use crate::tools::prune::sweep;
use crate::tools::recipe::Term;
use crate::tools::version::divert;
use loopwright_ir::{BinOp, Block, Condition, Disabled, Flags, Function, IntPred, LoopRole, Op, Type, Value};
use loopwright_loops::Loop;

/// The instructions that count and hand over, for each copy.
const OVERHEAD: usize = 10;
/// The most clamps that one loop is split for.
const MAX_CLAMPS: usize = 16;

pub struct Split {
    test: StagedTest,
    stretches: Vec<Stretch>,
    /// They are settled in each stretch that has edits.
    clamps: Vec<Clamp>,
    settles_choice: bool,
}

/// A copy of the loop for the iterations `start..end`.
struct Stretch {
    start: Term,
    end: Term,
    edits: Vec<Edit>,
}

impl Split {
    pub fn settles_choice(&self) -> bool {
        self.settles_choice
    }

    pub fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.stretches.iter().flat_map(|stretch| &stretch.edits)
    }

    pub fn summary(&self) -> String {
        let removed = self.stretches.iter().map(|stretch| stretch.edits.len()).max().unwrap_or(0);
        let loops = self.stretches.len() + 1;
        format!("split into {loops} loops, so that most iterations make one test in place of {removed}")
    }

    pub fn growth(&self, body: &LoopBody) -> usize {
        self.test.cost + self.stretches.len() * (body.size + OVERHEAD)
    }
}

/// The outcomes that a copy takes for granted, and the iterations that have them.
#[derive(Clone, Default)]
struct Draft {
    window: Window,
    edits: Vec<Edit>,
    /// The number of comparisons that go.
    removed: usize,
}

impl Draft {
    /// Settles the parts of `site` that leave the window at least `shortest` iterations.
    fn add(&mut self, test: &mut TestBuilder<'_>, site: &Site, shortest: i128) -> bool {
        let edit = site.clone().settle(|part| {
            let Some(mut window) = test.window(part, site.block) else { return false };
            window.intersect(&self.window);
            let fits = !test.is_shorter(&window, shortest);
            if fits {
                (self.window, self.removed) = (window, self.removed + 1);
            }
            fits
        });
        edit.map(|edit| self.edits.push(edit)).is_some()
    }
}

/// A quick look for two tests that might follow a counter.
pub fn is_candidate(view: &LoopView<'_>, lp: Loop, sites: &[Site]) -> bool {
    let func = view.func;
    let may_count = |value: Value| {
        !matches!(func.def_op(value), Some((Op::Load(_) | Op::Call(_) | Op::Binary(BinOp::And), _)))
    };
    let compares = |part: &&Condition| {
        part.comparison(func).is_some_and(|(pred, a, b)| {
            pred != IntPred::Eq && [a, b].into_iter().all(|v| view.is_invariant(lp, v) || may_count(v))
        })
    };
    (view.force || view.loops.height(lp) == 0)
        && (sites.iter().flat_map(|site| &site.parts).filter(compares).count() > 1
            || !Clamp::all(view, lp).is_empty())
}

/// A test that takes those `clamps` for settled which follow the counter, and the iterations in which they are.
fn with_clamps<'v>(view: &'v LoopView<'v>, lp: Loop, mut clamps: Vec<Clamp>) -> (TestBuilder<'v>, Draft) {
    clamps.truncate(MAX_CLAMPS);
    loop {
        let (mut test, mut draft) = (TestBuilder::new(view, lp, false), Draft::default());
        test.hoister().clamps.clone_from(&clamps);
        clamps.retain(|clamp| {
            let goal = test.prover.comparison_goal(clamp.holds, view.func.block_of(clamp.inst));
            let window = goal.filter(|goal| goal.varies).and_then(|goal| test.window_of(goal));
            let window = window.filter(|window| !test.is_shorter(window, FEW_ITERATIONS));
            // What an iteration is handed rests on the clamp in all before it.
            let window = window.filter(|window| !test.may_start_late(window) || !clamp.is_carried(view, lp));
            window.map(|window| draft.window.intersect(&window)).is_some()
        });
        // Otherwise the test has learnt from a clamp that stays.
        if clamps.len() == test.hoister().clamps.len() {
            return (test, Draft { removed: clamps.len(), ..draft });
        }
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop, body: &LoopBody, sites: &[Site]) -> Result<Split, Reason> {
    let func = view.func;
    let has_check = sites.iter().any(|site| matches!(site.role, Role::Check | Role::Guard));
    // Without checks the gain is one well-predicted branch, which only small loops feel.
    let weight = if has_check || view.level >= Level::O3 { 1 } else { 4 };
    if !view.force {
        check_size(view, body, weight)?;
    }
    let shortest = if view.force { 1 } else { FEW_ITERATIONS };
    // A `select` that is no longer a site has been proved, and is gone before the loop is copied.
    let mut clamps = Clamp::all(view, lp);
    clamps.retain(|clamp| {
        func.op(clamp.inst) != Op::Select || sites.iter().any(|site| site.inst == clamp.inst)
    });
    let (mut test, mut main) = with_clamps(view, lp, clamps);
    let clamps = test.hoister().clamps.clone();
    let is_open = |site: &&Site| clamps.iter().all(|clamp| clamp.inst != site.inst);
    let own = || sites.iter().filter(|site| view.loops.innermost(site.block) == Some(lp)).filter(is_open);
    // Iterations before the window are worth a loop only if the original would get through them.
    let mut has_prelude = test.may_start_late(&main.window);
    for site in own().filter(|site| site.role != Role::Choice) {
        let was_late = test.may_start_late(&main.window);
        main.add(&mut test, site, shortest);
        has_prelude |= !was_late && test.may_start_late(&main.window) && !site.runs_always(view, lp);
    }
    let choices: Vec<Site> = own()
        .filter(|site| site.role == Role::Choice)
        .filter_map(|site| orient(view, &mut test, site))
        .collect();
    let (mut second, mut settles_choice) = (None::<Draft>, !clamps.is_empty());
    // If the second stretch can end early too, the original may be left with most of the work.
    let mut leaves_work = false;
    for site in &choices {
        let (mut other, was_late) = (main.clone(), test.may_start_late(&main.window));
        if main.add(&mut test, site, shortest) {
            settles_choice = true;
            has_prelude |= !was_late && test.may_start_late(&main.window);
            match &mut second {
                Some(second) => leaves_work |= second.add(&mut test, site, shortest) && ends(&mut test, site),
                None if site.parts.len() == 1 && ends(&mut test, site) => {
                    second = other.add(&mut test, &site.flipped(func), shortest).then_some(other);
                }
                None => {}
            }
        }
    }
    if main.removed < 2 || main.edits.is_empty() {
        return Err(if has_check { Reason::NotAffine } else { Reason::NoCheck });
    }
    if !view.force {
        check_size(view, body, weight * (1 + usize::from(has_prelude) + usize::from(second.is_some())))?;
        // Loops that only search are mostly short, and so are those that sum over a window.
        let is_window = view.loops.parent(lp).is_some()
            && choices.iter().all(|site| func.op(site.inst) == Op::Select)
            && !is_map(view, lp);
        if !has_check && (!settles_choice || leaves_work || is_window) || !is_gain(view, lp, main.removed - 1)
        {
            return Err(Reason::TooLittleGain);
        }
    }
    let mut stretches = Vec::new();
    for Draft { window, edits, .. } in [main].into_iter().chain(second) {
        let (start, end) = test.ends(&window).ok_or(Reason::NotAffine)?;
        stretches.push(Stretch { start, end, edits });
    }
    let terms: Vec<Term> = stretches.iter().flat_map(|stretch| [stretch.start, stretch.end]).collect();
    let mut test = test.finish(&terms).ok_or(Reason::NotAffine)?;
    if has_prelude {
        let end = stretches[0].start;
        stretches.insert(0, Stretch { start: test.recipe.int_like(end, 0), end, edits: Vec::new() });
    }
    Ok(Split { test, stretches, clamps, settles_choice })
}

/// A choice with the outcome that the main loop should have: the one that comes first, unless that ends at once.
fn orient(view: &LoopView<'_>, test: &mut TestBuilder<'_>, site: &Site) -> Option<Site> {
    let &[part] = &site.parts[..] else { return Some(site.clone()) };
    part.comparison(view.func).filter(|(pred, ..)| !pred.is_equality())?;
    let first = match test.window(part, site.block)?.trend() {
        Trend::Steady => return None,
        Trend::Ends(_) => site.clone(),
        Trend::Begins => site.flipped(view.func),
    };
    let is_brief = matches!(
        test.window(*first.parts.first()?, site.block)?.trend(),
        Trend::Ends(Some(..FEW_ITERATIONS))
    );
    Some(if is_brief { first.flipped(view.func) } else { first })
}

fn ends(test: &mut TestBuilder<'_>, site: &Site) -> bool {
    test.window(site.parts[0], site.block).is_some_and(|window| matches!(window.trend(), Trend::Ends(_)))
}

pub fn apply(func: &mut Function, body: &LoopBody, Split { mut test, stretches, clamps, .. }: Split) {
    let header = body.header();
    let initial = func.edge_args(body.entry).to_vec();
    let notes = func.terminator(body.preheader(func)).map(|jump| func.notes(jump)).unwrap_or_default();
    let types: Vec<Type> = initial.iter().map(|&value| func.ty(value)).chain([Type::I64]).collect();
    // A gate receives the loop's state and the number of iterations so far.
    let add_gate = |func: &mut Function| -> (Block, Vec<Value>) {
        let block = func.add_block();
        (block, types.iter().map(|&ty| func.add_param(block, ty)).collect())
    };
    let start_state: Vec<Value> = initial.iter().copied().chain([func.int(Type::I64, 0)]).collect();
    let (last_gate, last_state) = add_gate(func);
    test.emit(func, body, |func, condition| divert(func, body, condition, (last_gate, &start_state)));
    let preheader = body.preheader(func);

    let mut next = last_gate;
    for stretch in stretches.iter().rev() {
        let [start, end] =
            [stretch.start, stretch.end].map(|term| test.recipe.emit(&mut func.at_end(preheader), term));
        let copies = clone_blocks(func, &body.blocks);
        let copy_of = |inst| copies.inst(inst).expect("a plain copy has every instruction");
        for Edit { inst, wanted, parts } in &stretch.edits {
            let parts = parts
                .iter()
                .map(|part| Condition { value: copies.value(func.resolve(part.value)), ..*part })
                .collect();
            Edit { inst: copy_of(*inst), wanted: *wanted, parts }.apply(func);
        }
        clamps
            .iter()
            .filter(|_| !stretch.edits.is_empty())
            .for_each(|clamp| clamp.settle(func, copy_of(clamp.inst)));
        test.reuse(func, body, copy_of);
        let head = copies.block(header);
        func.loop_hints_mut(head).disabled |= Disabled::RCE;
        func.loop_hints_mut(head).role |=
            if stretch.edits.is_empty() { LoopRole::REMAINDER } else { LoopRole::FAST };
        if stretch.edits.is_empty() {
            func.loop_hints_mut(head).disabled |= Disabled::GROWTH | Disabled::UNROLL;
        }

        let latch = func.split_edge(copies.edge(body.back_edge).expect("a plain copy has every edge"));
        let (count, one) = (func.add_param(head, Type::I64), func.int(Type::I64, 1));
        let mut state = func.params(latch).to_vec();
        let mut builder = func.at_end(latch);
        let count = builder.value(Op::Binary(BinOp::Add), Flags::NSW | Flags::NUW, &[count, one], Type::I64);
        let goes_on = builder.icmp(IntPred::Slt, count, end);
        state.push(count);
        builder.branch(goes_on, (head, &state), (next, &state));

        let (gate, state) = add_gate(func);
        let (mut builder, count) = (func.at_end(gate).located(notes), state[initial.len()]);
        let (begun, not_over) =
            (builder.icmp(IntPred::Sge, count, start), builder.icmp(IntPred::Slt, count, end));
        let inside = builder.binary(BinOp::And, begun, not_over);
        builder.branch(inside, (head, &state), (next, &state));
        sweep(func, &copies.new_blocks);
        next = gate;
    }
    func.redirect(body.entry, next, &start_state);
    func.at_end(last_gate).located(notes).jump(header, &last_state[..initial.len()]);
    body.add_role(func, LoopRole::REMAINDER);
    func.loop_hints_mut(header).disabled |= Disabled::GROWTH | Disabled::UNROLL;
}
