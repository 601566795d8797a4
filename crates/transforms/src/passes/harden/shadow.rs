//! Builds the second computation.

use super::hide::Hider;
use super::plan::Plan;
use super::settle;
use loopwright_ir::{Block, Function, Inst, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The shadow of each value that has one.
pub(super) type Shadows = FxHashMap<Value, Value>;

/// Adds the shadows that `plan` asks for. `blocks` has each block after its dominators.
pub(super) fn add(func: &mut Function, hider: &mut Hider<'_>, blocks: &[Block], plan: &Plan) -> Shadows {
    let mut copier = Copier { func, hider, shadows: Shadows::default() };
    let mut merges = Vec::new();
    for &block in blocks {
        let insts: Vec<Inst> = copier.func.insts(block).collect();
        for (index, param) in copier.func.params(block).to_vec().into_iter().enumerate() {
            if plan.is_copied(param) && plan.is_repeated(param) {
                let shadow = copier.func.add_param(block, copier.func.ty(param));
                copier.shadows.insert(param, shadow);
                merges.push((block, index));
            } else if plan.is_copied(param) {
                copier.fork(param, insts[0]);
            }
        }
        for (&inst, &next) in insts.iter().zip(&insts[1..]) {
            let copied: SmallVec<[Value; 2]> =
                copier.func.results(inst).filter(|&result| plan.is_copied(result)).collect();
            match (copied.first(), copier.func.op(inst)) {
                (Some(&first), Op::Load(_)) if plan.is_repeated(first) => copier.reload(inst, next),
                (Some(&first), Op::Opaque(..)) if plan.is_repeated(first) => {
                    // Its flags are out of our reach, but they are of no use to an optimizer that knows no operand.
                    settle::inst(copier.func, copier.hider, inst);
                    copier.hide_operands(inst);
                    copier.repeat(inst, next);
                }
                (Some(&first), _) if plan.is_repeated(first) => {
                    // A helper's shadow stands before `inst`, where it may have to be hidden as an operand.
                    let helper = settle::inst(copier.func, copier.hider, inst).map(|helper| (helper, inst));
                    for (inst, next) in helper.into_iter().chain([(inst, next)]) {
                        if settle::may_differ_when_folded(copier.func, inst) {
                            copier.hide_operands(inst);
                        }
                        copier.repeat(inst, next);
                    }
                }
                _ => copied.into_iter().for_each(|result| copier.fork(result, next)),
            }
        }
    }
    copier.pass_arguments(&merges);
    copier.shadows
}

struct Copier<'a, 'g> {
    func: &'a mut Function,
    hider: &'a mut Hider<'g>,
    shadows: Shadows,
}

impl Copier<'_, '_> {
    /// Starts a shadow from a value that exists only once.
    fn fork(&mut self, value: Value, next: Inst) {
        let value = self.freeze(value, next);
        let shadow = self.hider.hide(&mut self.func.before(next), value);
        self.shadows.insert(value, shadow);
    }

    /// Makes all uses of `value` see the same bits, and returns what they now use.
    fn freeze(&mut self, value: Value, next: Inst) -> Value {
        if !settle::may_be_undefined(self.func, self.hider.globals, value) {
            return value;
        }
        let uses: Vec<_> = self.func.uses(value).collect();
        let frozen = self.hider.pin(&mut self.func.before(next), value);
        uses.into_iter().for_each(|site| self.func.set_use(site, frozen));
        frozen
    }

    fn shadow(&self, value: Value) -> Value {
        self.shadows.get(&value).copied().unwrap_or(value)
    }

    fn repeat(&mut self, inst: Inst, next: Inst) {
        let func = &*self.func;
        let args: SmallVec<[Value; 3]> = func.args(inst).iter().map(|&arg| self.shadow(arg)).collect();
        let types: SmallVec<[Type; 2]> = func.results(inst).map(|result| func.ty(result)).collect();
        let (op, flags, notes) = (func.op(inst), func.flags(inst), func.notes(inst));
        let copy = self.func.before(next).annotated(notes).inst(op, flags, &args, &types);
        self.shadows.extend(self.func.results(inst).zip(self.func.results(copy)));
    }

    /// Hides the operands of `inst` and, apart from them, their shadows.
    fn hide_operands(&mut self, inst: Inst) {
        for index in 0..self.func.args(inst).len() {
            let arg = self.func.args(inst)[index];
            let [first, second] =
                [arg, self.shadow(arg)].map(|value| self.hider.hide(&mut self.func.before(inst), value));
            self.func.set_arg(inst, index, first);
            self.shadows.insert(first, second);
        }
    }

    /// Reads memory twice. Both addresses are hidden, so that no optimizer finds the memory to be
    /// uninitialized and gives only one of the loads a value of its own choice.
    fn reload(&mut self, load: Inst, next: Inst) {
        let value = self.func.result(load);
        self.hide_operands(load);
        self.func.notes_mut(load).facts = None;
        self.repeat(load, next);

        let (frozen, shadow) = (self.freeze(value, next), self.shadow(value));
        let shadow = self.func.before(next).freeze(shadow);
        self.shadows.insert(frozen, shadow);
    }

    /// Gives the new parameters their arguments, in the order in which they were added.
    fn pass_arguments(&mut self, merges: &[(Block, usize)]) {
        // Counters that start from the same visible constant would be recognized as one.
        let mut hidden = FxHashMap::default();
        for &(block, index) in merges {
            for edge in self.func.incoming(block).to_vec() {
                let (source, arg) = (self.func.source(edge), self.func.edge_args(edge)[index]);
                let arg = settle::constant(&mut self.func.at_end(source), self.hider, arg);
                self.func.set_edge_arg(edge, index, arg);
                let shadow = self.shadows.get(&arg).copied().unwrap_or_else(|| {
                    *hidden
                        .entry((source, arg))
                        .or_insert_with(|| self.hider.hide(&mut self.func.at_end(source), arg))
                });
                self.func.push_edge_arg(edge, shadow);
            }
        }
    }
}
