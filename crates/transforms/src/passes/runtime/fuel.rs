//! Fuel: a number that each loop moves toward a limit, and checks against that.
//!
//! ```text
//!   for i in 0..n {                          if fuel > n + 3*n*m:
//!       fuel -= 1;  check fuel > 0      =>       the same without the checks
//!       for j in 0..m {
//!           fuel -= 3;  check fuel > 0
//! ```
//! The arithmetic stays, so the count is right at every exit. Later passes put it into closed form.

use super::strips::{Restart, iterations_around};
use crate::driver::LoopView;
use crate::passes::checks::test::TestBuilder;
use crate::tools::body::LoopBody;
use crate::tools::ssa::Variable;
use crate::tools::version::is_quiet_poll;
use loopwright_affine::{Poly, Proof};
use loopwright_ir::{BinOp, Block, Condition, Flags, Function, Inst, IntPred, Op, Value, ValueDef};
use rustc_hash::FxHashSet;

/// The most values that hold the fuel of one nest.
const MAX_VALUES: usize = 64;

/// The place in memory where a nest keeps its fuel.
pub struct Tank {
    /// Its loads and stores, each after those that dominate it. The first two are those of the header.
    accesses: Vec<Inst>,
}

impl Tank {
    /// A poll that the header loads and stores back, before anything else can happen. `insts` are those of the nest.
    pub fn find(view: &LoopView<'_>, body: &LoopBody, insts: &[Inst]) -> Option<Self> {
        let func = view.func;
        let mut effects = func.insts(body.header()).filter(|&inst| func.effects(inst).has_side_effects());
        let (load, store) = (effects.next()?, effects.next()?);
        let (Op::Load(access), &[address]) = (func.op(load), func.args(load)) else { return None };
        let ty = func.ty(func.result(load));
        let is_there = |&inst: &Inst| {
            let has_type = match func.op(inst) {
                Op::Load(own) => own.size() == access.size() && func.ty(func.result(inst)) == ty,
                Op::Store(own) => {
                    own.size() == access.size()
                        && func.ty(func.args(inst)[1]) == ty
                        && func.flags(inst).is_empty()
                }
                _ => false,
            };
            has_type && view.aliases.distance(func.args(inst)[0], address) == Some(0)
        };
        let accesses: Vec<Inst> = insts.iter().copied().filter(is_there).collect();
        let is_plain = |&inst: &Inst| {
            body.is_invariant(func, func.args(inst)[0])
                && (is_quiet_poll(func, inst) || !func.flags(inst).intersects(Flags::VOLATILE | Flags::TRAPS))
        };
        let is_tank = is_quiet_poll(func, load)
            && matches!(func.op(store), Op::Store(_))
            && accesses.starts_with(&[load, store])
            && accesses.iter().all(is_plain);
        is_tank.then_some(Self { accesses })
    }

    /// Keeps the fuel in a variable while the `blocks` of the nest run, and stores it at each exit. Returns the stores
    /// inside, which are now needed only for other accesses to those bytes, or for a trap.
    pub fn promote(
        self,
        func: &mut Function,
        body: &LoopBody,
        blocks: &[Block],
        restart: &mut Restart,
    ) -> Vec<Inst> {
        let (first, model) = (self.accesses[0], self.accesses[1]);
        let (ty, address) = (func.ty(func.result(first)), func.args(first)[0]);
        let (op, flags, notes) = (func.op(first), func.flags(first), func.notes(first));
        let initial = func.at_end(restart.block).annotated(notes).value(op, flags, &[address], ty);
        let mut fuel = Variable::new(ty);
        fuel.define(body.preheader(func), initial);
        let (mut stores, mut waiting) = (Vec::<Inst>::new(), Vec::new());
        for inst in self.accesses {
            let block = func.block_of(inst);
            if let Op::Store(_) = func.op(inst) {
                // One address for all spares the test its twins.
                func.set_arg(inst, 0, address);
                stores.push(inst);
            } else if let Some(&store) = stores.last().filter(|&&store| func.block_of(store) == block) {
                func.replace_inst(inst, func.args(store)[1]);
            } else {
                waiting.push(inst);
            }
        }
        stores.iter().for_each(|&store| fuel.define(func.block_of(store), func.args(store)[1]));
        for load in waiting {
            let value = fuel.at_start(func, func.block_of(load));
            func.replace_inst(load, func.resolve(value));
        }
        let edges = blocks.iter().flat_map(|&block| func.outgoing(block)).copied();
        for exit in edges.filter(|&edge| !body.contains(func.target(edge))).collect::<Vec<_>>() {
            let value = fuel.at_end(func, func.source(exit));
            let (value, block) = (func.resolve(value), func.split_edge(exit));
            store_like(func, model, block, value);
        }
        restart.tank = Some((initial, model));
        stores
    }
}

/// Adds to `block` a store of `value`, to where `model` stores.
pub fn store_like(func: &mut Function, model: Inst, block: Block, value: Value) {
    let (op, notes, address) = (func.op(model), func.notes(model), func.args(model)[0]);
    func.at_end(block).annotated(notes).inst(op, Flags::empty(), &[address, value], &[]);
}

/// Adds to the test what makes `check` hold, if it compares fuel with a constant. Returns whether that was possible.
pub fn ensure(view: &LoopView<'_>, test: &mut TestBuilder<'_>, check: Condition) -> bool {
    require_enough(view, test, check).is_some()
}

fn require_enough(view: &LoopView<'_>, test: &mut TestBuilder<'_>, check: Condition) -> Option<()> {
    let func = view.func;
    let (pred, fuel, limit) = check.comparison(func).filter(|(pred, ..)| pred.is_signed())?;
    let limit = func.as_int(limit).filter(|limit| limit.width() <= 64)?;
    // Fuel that counts up to its limit is mirrored.
    let direction = if pred.is_less() { -1 } else { 1 };
    let (initial, charges) = trace_back(view, test, fuel)?;
    let mut spent = Poly::default();
    for (block, added) in charges {
        let charge = Some(-direction * added).filter(|&charge| charge >= 0)?;
        spent = &spent + &iterations_around(view, test, block, true)?.times(&charge.into())?;
    }
    let header = view.loops.header(test.root);
    let initial = test.prover.lift(initial, header)?.times(&direction.into())?;
    let is_strict = matches!(pred, IntPred::Slt | IntPred::Sgt);
    let left = &(&initial - &spent) + (-direction * limit.signed() - i128::from(is_strict));
    // Between the limit and the other end of the type, nothing wraps.
    let room = &-&initial + ((1 << (limit.width() - 1)) - i128::from(direction > 0));
    [left, room].iter().all(|poly| test.prover.require(poly, header) != Proof::Unknown).then_some(())
}

/// The one value from outside the nest that `fuel` comes from, and each constant that may be added on the way.
fn trace_back(
    view: &LoopView<'_>,
    test: &TestBuilder<'_>,
    fuel: Value,
) -> Option<(Value, Vec<(Block, i128)>)> {
    let func = view.func;
    let (mut pending, mut seen, mut initial, mut charges) =
        (vec![fuel], FxHashSet::default(), None, Vec::new());
    while let Some(value) = pending.pop() {
        match func.def(value) {
            _ if !seen.insert(value) => {}
            _ if seen.len() > MAX_VALUES => return None,
            _ if view.is_invariant(test.root, value) => initial.replace(value).is_none().then_some(())?,
            ValueDef::Param(block, index) => {
                pending.extend(func.incoming(block).iter().map(|&edge| func.edge_args(edge)[index]));
            }
            ValueDef::Result(inst, _) => {
                let (Op::Binary(op @ (BinOp::Add | BinOp::Sub)), &[rest, added]) =
                    (func.op(inst), func.args(inst))
                else {
                    return None;
                };
                let added = func.as_int(added)?.signed();
                charges.push((func.block_of(inst), if op == BinOp::Add { added } else { -added }));
                pending.push(rest);
            }
            _ => return None,
        }
    }
    Some((initial?, charges))
}
