//! Prepares a nest whose innermost loops the producer has unrolled, by rolling them up.
//!
//! ```text
//!   if m >= 2 {                                          check 1 <= m < 2^30
//!       for i in (0..m & -2).step(2) {                   for t in 0..m {
//!           s += a[i];  s += a[i + 1]         =>             s += a[t]
//!       }                                                }
//!   }
//!   if m & 1 { s += a[i] }
//! ```
//! [`template`] guesses the iteration, and [`proof`] shows with [`terms`] that a [`region`] repeats it. A remainder is
//! taken in only where the loop is an inner one, whose nest it would spoil.
//!
//! The rolled loop makes the same accesses in the same order with respect to its stores. But one access now stands for
//! several, which would trap with different source locations. So it owes the proof that none traps, and that its
//! check passes.

mod proof;
mod region;
mod template;
mod terms;

use super::Debt;
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::expand::Expander;
use crate::tools::promises::drop_promises;
use crate::tools::recipe::{Recipe, Term};
use crate::tools::version::Fallback;
use loopwright_affine::{Atom, Poly};
use loopwright_ir::{
    BinOp, Block, Disabled, Edge, Flags, Function, Inst, Int, IntPred, LoopRole, Op, Type, Value,
};
use loopwright_loops::Loop;
use proof::{Outcome, guess_iterations, prove};
use region::Region;
use rustc_hash::FxHashMap;
use template::Template;
use terms::{ITERATION, ITERATIONS, MAX_ITERATIONS};

pub struct Rerolled {
    loops: Vec<Rolled>,
    /// What the counts of loops without a remainder assume, and those counts, ahead of the nest.
    ahead: Recipe,
    assumption: Term,
    /// The header and the back edge of each loop around a rolled one.
    outer_loops: Vec<(Loop, Block, Edge)>,
    /// The headers of the remainders that stay.
    remainders: Vec<Block>,
}

struct Rolled {
    region: Region,
    template: Template,
    iterations: Iterations,
    outcomes: Vec<Outcome>,
    /// The blocks that only the fork leads to, but for the header.
    unreached: Vec<Block>,
}

enum Iterations {
    Ahead(Term),
    /// They may change within the nest, and are checked at the fork.
    AtFork(Poly),
}

impl Rerolled {
    /// `debt` is what the nest owes already.
    pub fn plan(view: &LoopView<'_>, root: Loop, body: &LoopBody, debt: &Debt) -> Option<Self> {
        let LoopView { func, loops, scev, .. } = *view;
        let (mut ahead, mut assumptions, mut remainders) = (Recipe::default(), Vec::new(), Vec::new());
        let mut rolled: Vec<Rolled> = Vec::new();
        for lp in loops.nest(root).filter(|&lp| loops.blocks(lp).len() == 1) {
            let own = LoopBody::duplicable(view, lp, Disabled::RCE).ok();
            let Some(alone) = own.and_then(|own| Region::alone(view, root, lp, own, debt)) else {
                continue;
            };
            let mut repeated = template::guesses(view, &alone).into_iter().filter_map(|guess| {
                let template = Template::new(view, &alone, &guess)?;
                prove(view, &alone, &template, None).map(|outcomes| (template, outcomes))
            });
            let Some((template, outcomes)) = repeated.next() else { continue };
            let wider: Vec<Region> = alone.widened(view).collect();
            // A loop over pairs that is unrolled by 2 passes for 4 copies, until its remainder is looked at.
            let whole = Rolled::with_remainder(view, &wider, &template).or_else(|| {
                (!wider.is_empty())
                    .then(|| repeated.find_map(|(other, _)| Rolled::with_remainder(view, &wider, &other)))?
            });
            let new = if let Some(whole) = whole {
                whole
            } else {
                let factor = template.guess.factor;
                let is_remainder = |&other: &Loop| {
                    other.index().abs_diff(lp.index()) == 1
                        && loops.parent(other) == loops.parent(lp)
                        && scev.max_count(other).is_some_and(|most| most < factor as u128)
                };
                remainders.extend(loops.loops().filter(is_remainder).map(|other| loops.header(other)));
                // A loop that cannot be rolled up behind this test may have better luck further in.
                template.can_be_tested(view, &alone).then_some(())?;
                let (iterations, holds) = whole_turns(view, &alone, factor, &mut ahead, body.entry)?;
                assumptions.push(holds);
                let iterations = Iterations::Ahead(iterations);
                Rolled { region: alone, template, iterations, outcomes, unreached: Vec::new() }
            };
            if !rolled.iter().any(|old| old.meets(&new) || new.meets(old)) {
                rolled.push(new);
            }
        }
        remainders.retain(|header| !rolled.iter().any(|rolled| rolled.region.blocks.contains(header)));
        let outer = loops.nest(root).filter(|&lp| !rolled.is_empty() && loops.height(lp) > 0);
        let outer_loops =
            outer.map(|lp| Some((lp, loops.header(lp), LoopBody::new(view, lp).ok()?.back_edge)));
        let (outer_loops, assumption) =
            (outer_loops.collect::<Option<_>>()?, ahead.fold(BinOp::And, assumptions, true));
        (!rolled.is_empty() && func.pointer_bits() == 64).then_some(Self {
            loops: rolled,
            ahead,
            assumption,
            outer_loops,
            remainders,
        })
    }

    pub fn summary(&self) -> String {
        let factors: Vec<String> =
            self.loops.iter().map(|rolled| rolled.template.guess.factor.to_string()).collect();
        format!("rolled up what was unrolled by {}", factors.join(" and by "))
    }

    /// `earlier` is the original that an earlier edit has left, if there was one.
    pub fn apply(mut self, func: &mut Function, body: &LoopBody, earlier: Option<Fallback>, debt: &mut Debt) {
        let assumption = self.ahead.emit(&mut func.at_end(body.preheader(func)), self.assumption);
        match earlier {
            Some(mut fallback) => fallback.require(func, body, assumption),
            None => _ = Fallback::create(func, body, assumption, true),
        }
        let preheader = body.preheader(func);
        let mut atoms = FxHashMap::default();
        for (lp, header, back_edge) in self.outer_loops {
            let zero = func.int(Type::I32, 0);
            let restart = debt.restart.as_mut().filter(|_| header == body.header());
            let start = restart.map_or(zero, |restart| restart.add_state(func, zero));
            atoms.insert(Atom::Counter(lp), add_counter(func, header, back_edge, start));
        }
        for mut rolled in self.loops {
            // The test has given a single loop a new preheader.
            if rolled.region.lp == rolled.region.root {
                rolled.region.fork = preheader;
                debt.restart.iter_mut().for_each(|restart| restart.has_state = false);
            }
            let iterations = match &rolled.iterations {
                Iterations::Ahead(term) => self.ahead.emit(&mut func.at_end(preheader), *term),
                Iterations::AtFork(poly) => {
                    let iterations = emit(func, rolled.region.fork, poly, &atoms);
                    debt.assumptions.push(check_iterations(func, rolled.region.fork, iterations));
                    iterations
                }
            };
            atoms.insert(ITERATIONS, iterations);
            rolled.apply(func, &atoms, debt);
        }
        debt.detours.retain(|&check| func.has_inst(check));
        for remainder in self.remainders {
            let hints = func.loop_hints_mut(remainder);
            hints.disabled |= Disabled::GROWTH | Disabled::UNROLL;
            hints.role |= LoopRole::REMAINDER;
        }
    }
}

/// The iterations of a loop without a remainder, as code ahead of the nest, and what must hold for them to be right.
fn whole_turns(
    view: &LoopView<'_>,
    region: &Region,
    factor: usize,
    ahead: &mut Recipe,
    entry: Edge,
) -> Option<(Term, Term)> {
    let (scev, mut assumed) = (view.scev, Vec::new());
    let count = scev.count_assuming(region.lp, &mut assumed).ok()?;
    let is_invariant = assumed.iter().all(|assumption| assumption.is_invariant(scev, region.root));
    (is_invariant && scev.width(count) <= 32 && scev.is_invariant(count, region.root)).then_some(())?;
    let mut expander = Expander::new(view, ahead, entry);
    let (holds, may_be_poison) = (expander.assumptions(&assumed)?, expander.may_be_poison(count));
    let count = expander.expr(count)?;
    let count = if may_be_poison { ahead.freeze(count) } else { count };
    let count = ahead.resize(count, Type::I32, false);
    let most = ahead.int_like(count, (MAX_ITERATIONS - 1) / factor as i128);
    let (is_small, turns) = (ahead.icmp(IntPred::Ult, count, most), ahead.binary_int(BinOp::Add, count, 1));
    Some((ahead.binary_int(BinOp::Mul, turns, factor as i128), ahead.binary(BinOp::And, holds, is_small)))
}

/// Gives a loop a parameter that counts its back edges, from `start` on.
fn add_counter(func: &mut Function, header: Block, back_edge: Edge, start: Value) -> Value {
    let counter = func.add_param(header, Type::I32);
    let next = func.at_end(func.source(back_edge)).binary_int(BinOp::Add, counter, 1);
    for edge in func.incoming(header).to_vec() {
        func.push_edge_arg(edge, if edge == back_edge { next } else { start });
    }
    counter
}

/// Adds to `block` a check that `iterations` is in the range that the proof has assumed.
fn check_iterations(func: &mut Function, block: Block, iterations: Value) -> Inst {
    let mut builder = func.at_end(block);
    let (count, most) =
        (builder.binary_int(BinOp::Add, iterations, -1), builder.int(Type::I32, MAX_ITERATIONS - 1));
    let is_outside = builder.icmp(IntPred::Uge, count, most);
    builder.inst(Op::TrapIf(0), Flags::empty(), &[is_outside], &[])
}

/// Computes a term at the end of `block`. `atoms` has the values of those that are no symbols.
fn emit(func: &mut Function, block: Block, poly: &Poly, atoms: &FxHashMap<Atom, Value>) -> Value {
    let value = |atom: Atom| if let Atom::Symbol(at) = atom { Value::new(at as usize) } else { atoms[&atom] };
    // Only a single atom can be of another type than a word.
    if let Some(atom) = poly.atoms().next().filter(|&atom| *poly == atom.into()) {
        return value(atom);
    }
    let mut recipe = Recipe::default();
    let mut sum = recipe.int(Int::new(32, 0));
    for (factors, coefficient) in poly.terms().rev() {
        let mut product = recipe.int_like(sum, coefficient);
        for &factor in factors {
            let factor = recipe.value(func, value(factor));
            product = recipe.binary(BinOp::Mul, factor, product);
        }
        sum = recipe.binary(BinOp::Add, sum, product);
    }
    recipe.emit(&mut func.at_end(block), sum)
}

impl Rolled {
    /// The first of these regions round a loop in which the remainder is more of the same.
    fn with_remainder(view: &LoopView<'_>, regions: &[Region], template: &Template) -> Option<Self> {
        regions.iter().cloned().find_map(|region| {
            let iterations = guess_iterations(view, &region, template.guess.factor)?;
            let template = Template::new(view, &region, &template.guess)?;
            template.can_be_tested(view, &region).then_some(())?;
            let outcomes = prove(view, &region, &template, Some(&iterations))?;
            let is_unreached =
                |&block: &Block| block != region.body.header() && view.dom.dominates(region.fork, block);
            let unreached = region.blocks.iter().copied().filter(is_unreached).collect();
            Some(Self { region, template, iterations: Iterations::AtFork(iterations), outcomes, unreached })
        })
    }

    /// Whether it would remove a block that `other` needs.
    fn meets(&self, other: &Self) -> bool {
        let Region { fork, join, blocks, .. } = &other.region;
        blocks.iter().chain([fork, join]).any(|block| self.region.blocks.contains(block))
    }

    /// The rolled loop takes the place of the unrolled one, in the same block.
    fn apply(self, func: &mut Function, atoms: &FxHashMap<Atom, Value>, debt: &mut Debt) {
        let Self { region: Region { fork, join, body, .. }, template, .. } = &self;
        let (fork, header, ahead) =
            (*fork, body.header(), |func: &mut Function, poly: &Poly| emit(func, *fork, poly, atoms));
        let (old_params, old_insts) = (func.params(header).to_vec(), func.insts(header).collect::<Vec<_>>());
        // The old parameters go once the old edges have, so until then the new ones stand in another block.
        let block = func.add_block();
        let (iteration, mut renamed) = (func.add_param(block, Type::I32), FxHashMap::default());
        let mut entering = vec![func.int(Type::I32, 0)];
        for (&(index, _), initial) in template.guess.carried.iter().zip(&template.initial) {
            renamed.insert(old_params[index], func.add_param(block, func.ty(old_params[index])));
            entering.push(ahead(func, initial));
        }
        for (operand, term) in &template.operands {
            let (step, first) = term.linear_in(ITERATION).expect("an operand is linear");
            let mut value = ahead(func, &first);
            if step != Poly::default() {
                let step = ahead(func, &step);
                let travelled = func.at_end(block).binary(BinOp::Mul, iteration, step);
                value = func.at_end(block).binary(BinOp::Add, value, travelled);
            }
            renamed.insert(*operand, value);
        }
        for &old in &template.insts {
            let args: Vec<Value> =
                func.args(old).iter().map(|arg| *renamed.get(arg).unwrap_or(arg)).collect();
            let types: Vec<Type> = func.results(old).map(|result| func.ty(result)).collect();
            let (op, flags, notes) = (func.op(old), func.flags(old), func.notes(old));
            let new = func.at_end(block).annotated(notes).inst(op, flags, &args, &types);
            // The proof has not compared the promises of the arithmetic that it multiplied out.
            drop_promises(func, new);
            renamed.extend(func.results(old).zip(func.results(new)));
            match op {
                Op::TrapIf(_) => debt.detours.push(new),
                Op::Load(_) if flags.contains(Flags::POLL) => debt.polls.push(new),
                _ if func.effects(new).may_leave() => debt.accesses.push(new),
                _ => {}
            }
        }
        let result = |outcome: &Outcome| match outcome {
            Outcome::Computed(term) => ahead(func, term),
            Outcome::Last(value) => renamed[value],
        };
        let results: Vec<Value> = self.outcomes.iter().map(result).collect();

        let place = func.notes(old_insts[old_insts.len() - 1]);
        self.unreached.iter().for_each(|&block| func.remove_block(block));
        func.remove_inst(func.terminator(fork).expect("a block ends in a terminator"));
        old_insts.into_iter().rev().for_each(|inst| func.remove_inst(inst));
        func.retain_params(header, |_, _| false);
        let params = func.params(block).to_vec();
        let params: Vec<Value> =
            params.into_iter().map(|param| func.add_param(header, func.ty(param))).collect();

        let mut builder = func.at_end(block).located(place);
        let one = builder.int(Type::I32, 1);
        let next =
            builder.value(Op::Binary(BinOp::Add), Flags::NSW | Flags::NUW, &[iteration, one], Type::I32);
        let goes_on = builder.icmp(IntPred::Slt, next, atoms[&ITERATIONS]);
        let carried = template.guess.carried.iter().map(|(_, next)| *renamed.get(next).unwrap_or(next));
        builder.branch(
            goes_on,
            (header, &[next].into_iter().chain(carried).collect::<Vec<_>>()),
            (*join, &results),
        );
        func.at_end(fork).jump(header, &entering);
        let inner = func.at_end(header).jump(block, &params);
        func.merge_blocks(inner);
    }
}
