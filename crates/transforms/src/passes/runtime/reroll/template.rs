//! Guesses the iteration that an unrolled loop repeats. The guess need not be right, since [`super::proof`] judges it.
//!
//! ```text
//!   head(p, s):   s1 = s  + load p          the template: p is `first + 4 * iteration`, and s becomes s1
//!                 s2 = s1 + load (p + 4)
//!                 jump head(p + 8, s2)
//! ```
//! It is what the first share of the stores and the carried values need, back to the values that follow a counter.

use super::region::Region;
use super::terms::{Evaluator, ITERATION, State, TURN, is_known_ahead, rescaled, wrapped};
use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::linear::LinearAccess;
use crate::tools::version::is_quiet_poll;
use loopwright_affine::{Atom, Poly};
use loopwright_ir::{Function, Inst, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::LazyCell;

const MAX_FACTOR: usize = 8;
/// The most guesses at the carried values, for each factor.
const MAX_GUESSES: usize = 8;
const MAX_ACCESSES: usize = u128::BITS as usize;
/// An index that steps by less than this does not pass for one that falls.
const MAX_STEP: i128 = 1 << 16;

/// How many copies the body has, and what the first hands to the second.
#[derive(Clone)]
pub struct Guess {
    pub factor: usize,
    /// For each parameter of the header that is no counter, its index and its next value.
    pub carried: Vec<(usize, Value)>,
}

pub struct Template {
    pub guess: Guess,
    /// In the order of the region.
    pub insts: Vec<Inst>,
    /// The operands that follow a counter, as polynomials in [`ITERATION`].
    pub operands: Vec<(Value, Poly)>,
    /// What the carried values are at first.
    pub initial: Vec<Poly>,
    /// The index of each access in turn, and 0 for each check.
    indices: Vec<Poly>,
}

/// The state in which some turn of the loop begins, if no remainder has come before it. Also returns the arguments
/// with which the loop was entered. Parameters that are no counters are left without a term.
pub fn some_turn(evaluator: &mut Evaluator<'_>) -> Option<(State, Vec<Poly>)> {
    let (view, region) = (evaluator.view, evaluator.region);
    let (mut state, way) = (State::default(), region.shortest_way_in(view)?);
    for &edge in &way[..way.len() - 1] {
        let args = evaluator.arguments(&mut state, edge);
        evaluator.enter(&mut state, view.func.target(edge), args);
    }
    let entering = evaluator.arguments(&mut state, region.body.entry);
    for (index, &param) in view.func.params(region.body.header()).iter().enumerate() {
        if let Some(step) = evaluator.step(&mut state, region.lp, region.body.back_edge, index) {
            state.values.insert(param, wrapped(&entering[index] + &step.times(&TURN.into())?));
        }
    }
    Some((state, entering))
}

/// The guesses for a loop, those with the most copies first.
pub fn guesses(view: &LoopView<'_>, region: &Region) -> Vec<Guess> {
    let (func, body) = (view.func, &region.body);
    let count = |is_kind: fn(Op) -> bool| {
        body.insts(func)
            .filter(|&inst| is_kind(func.op(inst)) && LinearAccess::of(func, inst).is_some())
            .count()
    };
    let (loads, stores) = (count(|op| matches!(op, Op::Load(_))), count(|op| matches!(op, Op::Store(_))));
    let (mut evaluator, mut guesses) = (Evaluator::new(view, region, 1), Vec::new());
    let is_carried =
        |&index: &usize| evaluator.step(&mut State::default(), region.lp, body.back_edge, index).is_none();
    let carried: Vec<usize> = (0..func.params(body.header()).len()).filter(is_carried).collect();
    let divides = |&factor: &usize| {
        (1..=MAX_ACCESSES).contains(&(loads + stores)) && loads % factor == 0 && stores % factor == 0
    };
    let needs = LazyCell::new(|| Needs::of_values(func, body, &carried));
    for factor in (2..=MAX_FACTOR).rev().filter(divides) {
        let mut choices = vec![Vec::new()];
        for &index in &carried {
            let last = func.edge_args(body.back_edge)[index];
            let kind = |value: Value| (func.ty(value), func.def_op(value).map(|(op, _)| op));
            // A value that builds on the one before it needs the loads of all copies in the end.
            let is_likely = |&value: &Value| {
                let Some((own, at_end)) = needs.get(&value).zip(needs.get(&last)) else { return false };
                let copies = if at_end.is_carried { factor as u32 } else { 1 };
                own.is_carried == at_end.is_carried
                    && own.loads.count_ones() == at_end.loads.count_ones().div_ceil(copies)
            };
            let results = body.insts(func).flat_map(|inst| func.results(inst));
            let candidates: Vec<Value> =
                results.filter(|&value| kind(value) == kind(last)).filter(is_likely).collect();
            let extended = choices.iter().flat_map(|earlier: &Vec<(usize, Value)>| {
                candidates.iter().map(move |&next| [&earlier[..], &[(index, next)]].concat())
            });
            choices = extended.take(MAX_GUESSES).collect();
        }
        guesses.extend(choices.into_iter().map(|carried| Guess { factor, carried }));
    }
    guesses
}

/// What a value of the loop is computed from.
#[derive(Clone, Copy, Default)]
struct Needs {
    /// A bit for each load.
    loads: u128,
    is_carried: bool,
}

impl Needs {
    fn of_values(func: &Function, body: &LoopBody, carried: &[usize]) -> FxHashMap<Value, Self> {
        let params = carried.iter().map(|&index| func.params(body.header())[index]);
        let mut needs: FxHashMap<Value, Self> =
            params.map(|param| (param, Self { loads: 0, is_carried: true })).collect();
        let mut bit = 1;
        for inst in body.insts(func) {
            let both = |a: Self, b: &Self| Self {
                loads: a.loads | b.loads,
                is_carried: a.is_carried || b.is_carried,
            };
            let mut own = func.args(inst).iter().filter_map(|arg| needs.get(arg)).fold(Self::default(), both);
            if matches!(func.op(inst), Op::Load(_)) && LinearAccess::of(func, inst).is_some() {
                own.loads |= bit;
                bit <<= 1;
            }
            needs.extend(func.results(inst).map(|result| (result, own)));
        }
        needs
    }
}

impl Template {
    pub fn new(view: &LoopView<'_>, region: &Region, guess: &Guess) -> Option<Self> {
        let (func, body, factor) = (view.func, &region.body, guess.factor);
        let mut evaluator = Evaluator::new(view, region, factor);
        let (mut state, entering) = some_turn(&mut evaluator)?;
        let mut follows_counter = |value: Value| {
            let term = evaluator.value(&mut state, value);
            rescaled(&term, TURN, factor, ITERATION).filter(|term| is_known_ahead(term, Some(ITERATION)))
        };

        let mut roots: Vec<Inst> =
            body.insts(func).filter(|&inst| matches!(func.op(inst), Op::Store(_))).collect();
        roots.truncate(roots.len() / factor);
        roots.extend(body.insts(func).filter(|inst| region.detours.contains(inst)));
        let mut pending: Vec<Value> = roots.iter().flat_map(|&root| func.args(root)).copied().collect();
        pending.extend(guess.carried.iter().map(|&(_, next)| next));
        let mut seen: FxHashSet<Value> =
            guess.carried.iter().map(|&(index, _)| func.params(body.header())[index]).collect();
        let (mut needed, mut operands) = (FxHashSet::from_iter(roots), Vec::new());
        while let Some(value) = pending.pop() {
            if !region.defines(func, value) || !seen.insert(value) {
                continue;
            }
            match follows_counter(value) {
                Some(term) => operands.push((value, term)),
                None => {
                    let inst = func.def_inst(value)?;
                    needed.insert(inst);
                    pending.extend(func.args(inst));
                }
            }
        }

        let insts: Vec<Inst> = region.insts(func).filter(|inst| needed.contains(inst)).collect();
        // A poll must go on even if nothing uses what it reads, and the proof compares only values.
        let polled = |inst: Inst| is_quiet_poll(func, inst).then(|| func.args(inst)[0]);
        let is_polled = |address: Value| {
            insts
                .iter()
                .filter_map(|&inst| polled(inst))
                .any(|own| view.aliases.distance(own, address) == Some(0))
        };
        region.insts(func).filter_map(polled).all(is_polled).then_some(())?;
        let index = |&inst: &Inst| {
            let index = LinearAccess::of(func, inst).and_then(|access| access.index);
            index.map_or(Some(Poly::default()), &mut follows_counter)
        };
        let indices =
            insts.iter().filter(|&&inst| func.effects(inst).may_leave()).map(index).collect::<Option<_>>()?;
        let initial: Vec<Poly> = guess.carried.iter().map(|&(index, _)| entering[index].clone()).collect();
        let is_complete = initial.iter().all(|term| is_known_ahead(term, None));
        is_complete.then(|| Self { guess: guess.clone(), insts, operands, initial, indices })
    }

    /// Whether the test of the nest is likely to bound its accesses.
    pub fn can_be_tested(&self, view: &LoopView<'_>, region: &Region) -> bool {
        self.indices.iter().all(|index| can_be_tested(view, region, index))
    }

    /// Runs `count` iterations from `first` on, and updates the `carried` values. `state` keeps those of the last.
    ///
    /// A hazard's offset becomes a number that its address is known not to be below.
    pub fn run(
        &self,
        evaluator: &mut Evaluator<'_>,
        state: &mut State,
        carried: &mut Vec<Poly>,
        (first, count): (&Poly, usize),
    ) -> Option<()> {
        let params = evaluator.view.func.params(evaluator.region.body.header());
        for done in 0..count as i128 {
            state.values.clear();
            let known = self.guess.carried.iter().map(|&(index, _)| params[index]);
            state.values.extend(known.zip(carried.drain(..)));
            for (value, term) in &self.operands {
                state.values.insert(*value, evaluator.instance(term, ITERATION, &(first + done))?);
            }
            let earlier = state.hazards.len();
            self.insts.iter().try_for_each(|&inst| evaluator.execute(state, inst))?;
            debug_assert_eq!(state.hazards.len() - earlier, self.indices.len());
            for ((_, offset), index) in state.hazards[earlier..].iter_mut().zip(&self.indices) {
                let step = index.linear_in(ITERATION)?.0.as_constant();
                *offset += done * step.filter(|step| (0..MAX_STEP).contains(step)).unwrap_or(0);
            }
            carried.extend(self.guess.carried.iter().map(|&(_, next)| evaluator.value(state, next)));
        }
        Some(())
    }
}

/// Whether `term` has only counters and invariants of the nest, so that its test can bound it.
pub fn can_be_tested(view: &LoopView<'_>, region: &Region, term: &Poly) -> bool {
    term.atoms().all(|atom| match atom {
        Atom::Symbol(at) => view.is_invariant(region.root, Value::new(at as usize)),
        _ => true,
    })
}
