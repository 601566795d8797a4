//! What scalar evolution says of the loops of a function, as statements to prove.

use crate::accesses::{Dependence, LinearAccess};
use crate::assumptions::Assumed;
use crate::sums::Sum;
use crate::{Topic, probes};
use loopwright_ir::{Block, Edge, Function, Inst, Int, Op, Value, ValueDef};
use loopwright_loops::Loop;
use loopwright_scev::{Assumption, Expr, Kind, Scev, Sign};
use rustc_hash::FxHashSet;

/// A number of back edges, which means something if the assumptions hold and it is not poison.
#[derive(Clone, Debug, PartialEq)]
pub struct Count(pub Expr, pub Vec<Assumption>);

/// What holds whenever a loop begins an iteration.
#[derive(Clone, Debug, PartialEq)]
pub enum Invariant {
    /// The parameter is poison, or equals this recurrence.
    Equals(Value, Expr),
    /// The parameter is poison, or this affine recurrence has not wrapped.
    Unwrapped(Value, Expr, Sign),
    /// The loop has taken at most so many back edges.
    AtMost(Count),
    /// None of the sums is negative, unless one is poison.
    Within(Vec<Sum>),
    /// This holds if the edge has been taken on the way to the loop.
    Behind(Edge, Box<Self>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Invariant(Loop, Invariant),
    /// If the edge leaves the loop, it does so after just this many back edges.
    Leaves(Loop, Edge, Count),
    /// If the edge is taken, the value is poison or equals the expression, unless that is poison.
    ExitValue(Edge, Value, Expr),
    /// What the probe states is true, unless an operand is poison.
    Probe(Inst),
    /// Two accesses share a byte only where this allows it.
    Meets(Dependence),
    /// In no iteration does the store write a byte of the load, which stands ahead of its loop.
    Spares {
        store: Inst,
        load: Inst,
    },
    /// The access has its old address, unless that is poison, and ends within one of the lengths.
    Fits(LinearAccess),
    /// The condition of the branch is no poison.
    Definite(Inst),
    /// This holds if the edge has been taken on the way to its nest.
    Behind(Edge, Assumed),
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub statement: Statement,
    /// `None` for a guess, which nobody claims, but which helps to prove the rest if it is true.
    pub topic: Option<Topic>,
}

/// The edges that leave `lp`.
pub fn exits(scev: &Scev<'_>, lp: Loop) -> Vec<Edge> {
    let (func, _, loops) = scev.subject();
    let edges = loops.blocks(lp).iter().flat_map(|&block| func.outgoing(block));
    edges.copied().filter(|&edge| !loops.contains(lp, func.target(edge))).collect()
}

/// The claims about `lp`, each after those that it is likely to rest on.
pub fn of_loop(scev: &Scev<'_>, lp: Loop) -> Vec<Claim> {
    let (func, _, loops) = scev.subject();
    let mut claims = Vec::<Claim>::new();
    let mut add = |statement, topic| {
        if claims.iter().all(|claim| claim.statement != statement) {
            claims.push(Claim { statement, topic });
        }
    };
    let recurrence =
        |&param: &Value| Some((param, scev.expr(param).filter(|&expr| scev.loop_of(expr) == Some(lp))?));
    let (affine, others): (Vec<_>, Vec<_>) = func
        .params(loops.header(lp))
        .iter()
        .filter_map(recurrence)
        .partition(|&(_, expr)| scev.affine(expr, lp).is_some());
    for &(param, expr) in affine.iter().chain(&others) {
        add(Statement::Invariant(lp, Invariant::Equals(param, expr)), Some(Topic::ClosedForm));
    }
    for &(param, expr) in affine.iter().filter(|&&(_, expr)| scev.width(expr) <= 64) {
        for sign in [Sign::Signed, Sign::Unsigned] {
            let is_claimed = scev.does_not_wrap(expr, sign);
            add(
                Statement::Invariant(lp, Invariant::Unwrapped(param, expr, sign)),
                is_claimed.then_some(Topic::NoWrap),
            );
        }
    }

    let exits = exits(scev, lp);
    for &exit in &exits {
        let mut assumptions = Vec::new();
        if let Ok(count) = scev.exit_count_assuming(lp, exit, &mut assumptions) {
            let count = Count(count, assumptions);
            add(Statement::Invariant(lp, Invariant::AtMost(count.clone())), Some(Topic::Count));
            add(Statement::Leaves(lp, exit, count), Some(Topic::Count));
        }
    }
    if let Some(most) = scev.max_count(lp).filter(|&most| most < 1 << 60) {
        let count = Count(scev.constant(Int::new(64, most)), Vec::new());
        add(Statement::Invariant(lp, Invariant::AtMost(count)), Some(Topic::Count));
    }
    for &exit in &exits {
        if let Ok(count) = scev.count(lp) {
            add(Statement::Leaves(lp, exit, Count(count, Vec::new())), Some(Topic::Count));
        }
        for &arg in func.edge_args(exit) {
            let varying = scev.expr(arg).filter(|&expr| !scev.is_invariant(expr, lp));
            if let Some(closed) = varying.and_then(|expr| scev.value_at_exit(expr, lp, exit)) {
                add(Statement::ExitValue(exit, arg, closed), Some(Topic::ClosedForm));
            }
        }
    }
    claims
}

/// The values on which a branch, a check, a probe or the operands of the `claims` depend, other than through memory.
pub fn tested_values(func: &Function, claims: &[Claim]) -> FxHashSet<Value> {
    let is_test = |&inst: &Inst| {
        matches!(func.op(inst), Op::Branch | Op::Switch | Op::TrapIf(_) | Op::Guard(_))
            || probes::comparison(func, inst).is_some()
    };
    let tests = func.blocks().flat_map(|block| func.insts(block)).filter(is_test);
    let mut pending: Vec<Value> = tests.flat_map(|inst| func.args(inst)).copied().collect();
    pending.extend(claims.iter().flat_map(|claim| claim.statement.operands(func)));
    let mut found = FxHashSet::default();
    while let Some(value) = pending.pop() {
        match func.def(value) {
            _ if !found.insert(value) => {}
            ValueDef::Param(block, at) => {
                pending.extend(func.incoming(block).iter().map(|&edge| func.edge_args(edge)[at]))
            }
            ValueDef::Result(inst, _) if !func.effects(inst).reads() => pending.extend(func.args(inst)),
            _ => {}
        }
    }
    found
}

impl Invariant {
    fn param(&self) -> Option<Value> {
        match *self {
            Self::Equals(param, _) | Self::Unwrapped(param, ..) => Some(param),
            Self::Behind(_, ref inner) => inner.param(),
            _ => None,
        }
    }
}

impl Statement {
    /// The parameter that it is about.
    pub fn param(&self) -> Option<Value> {
        if let Self::Invariant(_, invariant) = self { invariant.param() } else { None }
    }

    /// The two accesses that it is about.
    pub fn accesses(&self) -> Option<[Inst; 2]> {
        match *self {
            Self::Spares { store, load } => Some([store, load]),
            _ => self.across_iterations().map(|(_, pair)| pair),
        }
    }

    /// The nest of the first of two accesses, if each is in an iteration of its own.
    pub fn across_iterations(&self) -> Option<(Loop, [Inst; 2])> {
        match *self {
            Self::Meets(Dependence { root, pair, .. })
            | Self::Behind(_, Assumed::Apart { root, pair, .. }) => Some((root, pair)),
            _ => None,
        }
    }

    /// The values that it is about, and that no branch need depend on.
    fn operands(&self, func: &Function) -> Vec<Value> {
        match *self {
            Self::Fits(LinearAccess { access, address, .. }) => vec![func.args(access)[0], address],
            Self::Behind(_, Assumed::Congruent(_, value, _)) => vec![value],
            _ => self.accesses().into_iter().flatten().map(|access| func.args(access)[0]).collect(),
        }
    }

    /// A block in the loops that it is about.
    pub fn place(&self, scev: &Scev<'_>) -> Block {
        let (func, _, loops) = scev.subject();
        match *self {
            Self::Invariant(lp, _) => loops.header(lp),
            Self::Leaves(_, edge, _)
            | Self::ExitValue(edge, ..)
            | Self::Behind(_, Assumed::Taken(edge, ..)) => func.source(edge),
            Self::Probe(inst)
            | Self::Definite(inst)
            | Self::Meets(Dependence { pair: [inst, _], .. })
            | Self::Spares { store: inst, .. }
            | Self::Fits(LinearAccess { access: inst, .. })
            | Self::Behind(_, Assumed::Congruent(inst, ..) | Assumed::Apart { pair: [inst, _], .. }) => {
                func.block_of(inst)
            }
        }
    }

    pub fn is_invariant(&self) -> bool {
        matches!(self, Self::Invariant(..))
    }

    /// Whether it says that a value equals a formula, with no extension in the way that could hide a wrap.
    pub fn is_closed_form(&self, scev: &Scev<'_>) -> bool {
        let is_extension = |part| matches!(scev.kind(part), Kind::Extend(..));
        match *self {
            Self::Behind(_, Assumed::Congruent(_, value, _)) => {
                scev.expr(value).is_some_and(|expr| !scev.any_part(expr, is_extension))
            }
            _ => matches!(self, Self::Invariant(_, Invariant::Equals(..)) | Self::ExitValue(..)),
        }
    }

    pub fn describe(&self, scev: &Scev<'_>) -> String {
        let (func, _, loops) = scev.subject();
        let place = |lp: &Loop| func.block_label(loops.header(*lp));
        let way = |edge: &Edge| {
            format!("{} to {}", func.block_label(func.source(*edge)), func.block_label(func.target(*edge)))
        };
        let given = |assumptions: &[Assumption]| -> String {
            assumptions
                .iter()
                .map(|assumption| format!(", given {}", scev.display_assumption(assumption)))
                .collect()
        };
        let count = |Count(expr, assumptions): &Count| {
            format!("{} back edges{}", scev.display(*expr), given(assumptions))
        };
        let address = |access: &Inst| {
            scev.expr(func.args(*access)[0]).map(|expr| scev.display(expr).to_string()).unwrap_or_default()
        };
        let all = |sums: &[Sum]| -> String {
            sums.iter().map(|sum| format!(" [{} >= 0]", sum.describe(scev))).collect()
        };
        match self {
            Self::Invariant(_, Invariant::Equals(_, expr)) => {
                format!("a parameter is {}", scev.display(*expr))
            }
            Self::Invariant(_, Invariant::Unwrapped(_, expr, sign)) => {
                format!("{} does not wrap as {sign:?}", scev.display(*expr))
            }
            Self::Invariant(lp, Invariant::AtMost(most)) => {
                format!("{} takes at most {}", place(lp), count(most))
            }
            Self::Invariant(lp, Invariant::Within(sums)) => format!("{} keeps to{}", place(lp), all(sums)),
            Self::Invariant(lp, Invariant::Behind(_, inner)) => {
                format!("behind the test, {}", Self::Invariant(*lp, (**inner).clone()).describe(scev))
            }
            Self::Leaves(lp, exit, exact) => {
                format!("{} leaves from {} after {}", place(lp), way(exit), count(exact))
            }
            Self::ExitValue(exit, _, expr) => format!("{} passes {}", way(exit), scev.display(*expr)),
            Self::Probe(probe) => {
                format!("the probe of {:?} holds", probes::comparison(func, *probe).map(|(pred, ..)| pred))
            }
            Self::Meets(Dependence { pair: [a, b], distances, assumptions, .. }) => {
                let each = distances.iter().flatten().map(|(_, distance)| format!(" {distance}"));
                let when = if distances.is_some() {
                    format!("at the distances{}", each.collect::<String>())
                } else {
                    "never".to_owned()
                };
                format!("{} and {} meet {when}{}", address(a), address(b), given(assumptions))
            }
            Self::Spares { store, load } => {
                format!("the store to {} misses {}", address(store), address(load))
            }
            Self::Fits(LinearAccess { access, .. }) => {
                format!("{} is right, and in its memory", address(access))
            }
            Self::Definite(branch) => {
                format!("the test in {} is no poison", func.block_label(func.block_of(*branch)))
            }
            Self::Behind(_, Assumed::Congruent(inst, _, sum)) => {
                let block = func.block_label(func.block_of(*inst));
                format!("behind the test, a value in {block} is {}", sum.describe(scev))
            }
            Self::Behind(_, Assumed::Taken(edge, sums, truth)) => {
                format!("behind the test, from {} it is {truth} that{}", way(edge), all(sums))
            }
            Self::Behind(_, Assumed::Apart { pair: [a, b], wherever, .. }) => {
                format!("behind the test, {} misses {}{}", address(a), address(b), all(wherever))
            }
        }
    }
}
