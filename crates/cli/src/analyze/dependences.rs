//! The dependences of a function, sorted by loop and ready to print.

use loopwright_ir::Op;
use loopwright_ir::text::display_value;
use loopwright_loops::Loop;
use loopwright_memory::{Aliases, Dependences, Reference};
use loopwright_scev::Scev;
use serde_json::{Value, json};

use super::Subject;
use crate::places::Place;

/// Pairs are quadratic in number, and nobody reads those of a larger nest.
pub const MAX_ACCESSES: usize = 128;

/// Two accesses that touch a common byte, or that are known not to only under assumptions.
pub struct Pair {
    first: String,
    second: String,
    places: [Place; 2],
    distances: Option<Vec<String>>,
    assumptions: Vec<String>,
}

/// By loop: the pairs that it is the innermost loop around, or `None` if it has too many accesses. The
/// loops inside such a loop are nests of their own.
pub(super) fn by_loop<'a>(subject: &'a Subject<'a>, scev: &'a Scev<'a>) -> Vec<Option<Vec<Pair>>> {
    let Subject { func, globals, loops, .. } = subject;
    let aliases = Aliases::new(func, globals);
    let name = |access: &Reference| {
        let address = display_value(globals, func, func.args(access.inst())[0]);
        format!("{} {address}", if access.is_store() { "store" } else { "load" })
    };

    let mut table: Vec<Option<Vec<Pair>>> = loops.loops().map(|_| None).collect();
    let sizes = access_counts(subject);
    let is_small = |lp: Loop| sizes[lp.index()] <= MAX_ACCESSES;
    for root in loops.loops().filter(|&lp| is_small(lp) && !loops.parent(lp).is_some_and(is_small)) {
        let nest = Dependences::new(scev, &aliases, loops, root);
        let accesses = nest.references();
        loops.nest(root).for_each(|lp| table[lp.index()] = Some(Vec::new()));
        for (index, first) in accesses.iter().enumerate() {
            for second in accesses[index..].iter().filter(|second| first.is_store() || second.is_store()) {
                let found = nest.between(first, second);
                let is_void = found.distances().is_none_or(|distances| {
                    first.inst() == second.inst() && distances.iter().all(|each| each.exact() == Some(0))
                });
                if is_void && found.assumptions().is_empty() {
                    continue;
                }
                let distances = found.distances().filter(|_| !is_void);
                let assumptions =
                    found.assumptions().iter().map(|each| scev.display_assumption(each).to_string());
                table[innermost_common(first, second).unwrap_or(root).index()].get_or_insert_default().push(
                    Pair {
                        first: name(first),
                        second: name(second),
                        places: [first, second].map(|access| (subject.place_of)(access.inst())),
                        distances: distances.map(|all| all.iter().map(ToString::to_string).collect()),
                        assumptions: assumptions.collect(),
                    },
                );
            }
        }
    }
    table
}

/// By loop: its loads and stores, with those of its inner loops.
fn access_counts(Subject { func, loops, .. }: &Subject<'_>) -> Vec<usize> {
    let mut counts = vec![0; loops.loops().len()];
    for (block, lp) in func.blocks().filter_map(|block| Some((block, loops.innermost(block)?))) {
        counts[lp.index()] +=
            func.insts(block).filter(|&inst| matches!(func.op(inst), Op::Load(_) | Op::Store(_))).count();
    }
    for (lp, parent) in loops.loops().rev().filter_map(|lp| Some((lp, loops.parent(lp)?))) {
        counts[parent.index()] += counts[lp.index()];
    }
    counts
}

fn innermost_common(a: &Reference, b: &Reference) -> Option<Loop> {
    a.loops().iter().zip(b.loops()).take_while(|(a, b)| a == b).last().map(|(&lp, _)| lp)
}

impl Pair {
    pub fn to_json(&self) -> Value {
        let Self { first, second, places, distances, assumptions } = self;
        json!({ "first": first, "second": second, "distances": distances, "assumptions": assumptions, "locations": places })
    }

    /// The assumptions are long, so a line only counts them.
    pub fn to_line(&self) -> String {
        let verdict =
            self.distances.as_ref().map_or("independent".to_owned(), |all| format!("({})", all.join(", ")));
        let proviso = match self.assumptions.len() {
            0 => String::new(),
            1 => ", given 1 run-time test".to_owned(),
            count => format!(", given {count} run-time tests"),
        };
        let [first, second] = &self.places;
        format!("{} at {first}, {} at {second}: {verdict}{proviso}", self.first, self.second)
    }
}
