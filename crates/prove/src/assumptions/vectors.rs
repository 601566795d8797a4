//! Vectors count on the number of iterations, on addresses that go by even steps, and on no access touching what
//! another touches in the iterations that it overtakes.

use super::{Assumed, Assumptions, insts_of};
use crate::accesses::MAX_PAIRS;
use crate::claims::{self, Invariant};
use crate::exposed::Vectors;
use crate::sums::{Factor, Sum};
use loopwright_affine::Clauses;
use loopwright_ir::{Edge, Inst, Value};
use loopwright_loops::Loop;
use loopwright_memory::{Alias, Aliases, Dependences, Location, Reference};
use loopwright_scev::{Expr, Scev, Sign};

/// A load or a store of a loop that has vectors.
struct Walk<'r> {
    reference: &'r Reference,
    start: Expr,
    step: i128,
}

pub fn assumptions(scev: &Scev<'_>, aliases: &Aliases<'_>, lp: Loop, vectors: Vectors) -> Assumptions {
    let (func, _, loops) = scev.subject();
    let (analysis, insts) = (Dependences::new(scev, aliases, loops, lp), insts_of(scev, &[lp]));
    let walk = |&inst: &Inst| {
        let reference = analysis.references().iter().find(|reference| reference.inst() == inst)?;
        let address = analysis.address_assuming(reference, &mut Clauses::default())?;
        Some(Walk {
            reference,
            start: address.start,
            step: scev.as_constant(*address.strides.first()?)?.signed(),
        })
    };
    let walks: Vec<Walk<'_>> = insts.iter().filter_map(walk).collect();
    let mut found = counted_exits(scev, lp, vectors);
    for &Walk { reference, start, step } in &walks {
        let address = Sum::from(Factor::Counter(lp)).times(step) + Factor::Invariant(start, Sign::Unsigned);
        found.others.push(Assumed::Congruent(reference.inst(), func.args(reference.inst())[0], address));
    }

    let (places, across) = (places_in_vectors(scev, &walks), aliases.across(loops, lp));
    // Types show only that a load does not read an earlier store.
    let may_alias = |pair: [Inst; 2], store_overtakes: bool| {
        let [ahead, behind] = pair.map(|access| Location::of(func, access).expect("it is a load or a store"));
        across.alias(if store_overtakes { ahead.untyped() } else { ahead }, behind) != Alias::No
    };
    let pairs = (0..walks.len()).flat_map(|a| (0..walks.len()).map(move |b| (a, b)));
    let hazards = pairs.filter(|&(a, b)| places[a] < places[b]).filter_map(|(a, b)| {
        let references = [walks[a].reference, walks[b].reference];
        let (pair, nearest) = (references.map(Reference::inst), i128::from(a < b));
        let lead = Sum::from(Factor::Counter(lp)).times(-1) + Factor::FirstCounter(lp);
        let wherever = match places[b] {
            AFTER_THE_VECTORS => Vec::new(),
            _ => vec![lead.clone() + -nearest, (lead + -vectors.lanes).complement()],
        };
        let conflicts =
            references.into_iter().any(Reference::is_store) && may_alias(pair, references[0].is_store());
        conflicts.then_some(Assumed::Apart { root: lp, pair, wherever })
    });
    found.others.extend(hazards.take(MAX_PAIRS));
    found
}

/// The place of a store to one address, which is made once.
const AFTER_THE_VECTORS: usize = usize::MAX;

/// When the vectors make each access. The stores that fill the bytes of one step, from the lowest address on, are made
/// at the last of them.
fn places_in_vectors(scev: &Scev<'_>, walks: &[Walk<'_>]) -> Vec<usize> {
    let func = scev.subject().0;
    let kind = |at: usize| (walks[at].step, func.ty(func.args(walks[at].reference.inst())[1]));
    let gap = |from: usize, to: usize| {
        let bytes = scev.as_constant(scev.sub(walks[to].start, walks[from].start));
        bytes.filter(|_| kind(from) == kind(to)).map(|bytes| bytes.signed())
    };
    let mut places: Vec<usize> = (0..walks.len()).collect();
    let mut stores: Vec<usize> = (0..walks.len()).filter(|&at| walks[at].reference.is_store()).collect();
    stores.extract_if(.., |at| walks[*at].step == 0).for_each(|at| places[at] = AFTER_THE_VECTORS);
    while let Some(&any) = stores.first() {
        let lowest =
            stores.iter().filter_map(|&at| Some((gap(any, at)?, at))).min().map_or(any, |(_, at)| at);
        let (step, size) = (walks[lowest].step.abs(), i128::from(walks[lowest].reference.size()));
        let fills = |at: &mut usize| {
            *at == lowest || gap(lowest, *at).is_some_and(|gap| gap < step && gap % size == 0)
        };
        let window: Vec<usize> = stores.extract_if(.., fills).collect();
        window.iter().for_each(|&at| places[at] = window[window.len() - 1]);
    }
    places
}

/// The exits that the vectors do not test are not taken in the iterations that they run. If those are all, the loop
/// has no more.
fn counted_exits(scev: &Scev<'_>, lp: Loop, Vectors { count, is_all, .. }: Vectors) -> Assumptions {
    let (func, _, loops) = scev.subject();
    // The vectors may test an exit whose count is wider than an address, or poison because a step is.
    let has_unknown_step = |&param: &Value| {
        let line = scev.expr(param).and_then(|expr| scev.affine(expr, lp));
        line.is_some_and(|line| scev.as_constant(line.step).is_none())
    };
    let is_counted = |&exit: &Edge| {
        let count = scev.exit_count_assuming(lp, exit, &mut Vec::new());
        count.is_ok_and(|count| scev.width(count) <= func.pointer_bits())
            && (is_all || !func.params(loops.header(lp)).iter().any(has_unknown_step))
    };
    let count = Factor::Invariant(scev.expr(count).expect("it is an integer"), Sign::Unsigned);
    let spare = Sum::from(count).times(-1) + Factor::Counter(lp);
    let exits = claims::exits(scev, lp).into_iter().filter(is_counted);
    Assumptions {
        invariants: Vec::from_iter(is_all.then(|| (lp, Invariant::Within(vec![spare.complement()])))),
        others: exits
            .map(|exit| Assumed::Taken(exit, vec![spare.clone() + i128::from(is_all)], true))
            .collect(),
    }
}
