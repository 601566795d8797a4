//! Builds the second computation.

use super::plan::Plan;
use super::settle;
use loopwright_ir::{Block, Builder, Flags, Function, Globals, Inst, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The shadow of each value that has one.
pub(super) type Shadows = FxHashMap<Value, Value>;

/// Adds the shadows that `plan` asks for. `blocks` has each block after its dominators.
pub(super) fn add(func: &mut Function, globals: &Globals, blocks: &[Block], plan: &Plan) -> Shadows {
    let mut copier = Copier { func, globals, shadows: Shadows::default() };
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
                (Some(&first), _) if plan.is_repeated(first) => {
                    for inst in settle::inst(copier.func, inst).into_iter().chain([inst]) {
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

pub(super) fn hide(at: &mut Builder<'_>, value: Value) -> Value {
    let ty = at.func().ty(value);
    at.value(Op::Hide, Flags::empty(), &[value], ty)
}

struct Copier<'a> {
    func: &'a mut Function,
    globals: &'a Globals,
    shadows: Shadows,
}

impl Copier<'_> {
    /// Starts a shadow from a value that exists only once.
    fn fork(&mut self, value: Value, next: Inst) {
        let value = self.freeze(value, next);
        let shadow = hide(&mut self.func.before(next), value);
        self.shadows.insert(value, shadow);
    }

    /// Makes all uses of `value` see the same bits, and returns what they now use.
    fn freeze(&mut self, value: Value, next: Inst) -> Value {
        if !settle::may_be_undefined(self.func, self.globals, value) {
            return value;
        }
        let uses: Vec<_> = self.func.uses(value).collect();
        let frozen = self.func.before(next).freeze(value);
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

    /// Reads memory twice. Both addresses are hidden, so that no optimizer finds the memory to be
    /// uninitialized and gives only one of the loads a value of its own choice.
    fn reload(&mut self, load: Inst, next: Inst) {
        let (address, value) = (self.func.args(load)[0], self.func.result(load));
        let addresses = [address, self.shadow(address)];
        let [first, second] = addresses.map(|address| hide(&mut self.func.before(load), address));
        self.func.set_arg(load, 0, first);
        self.shadows.insert(first, second);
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
                let arg = settle::constant(self.func, self.func.edge_args(edge)[index]);
                self.func.set_edge_arg(edge, index, arg);
                let source = self.func.source(edge);
                let shadow = self.shadows.get(&arg).copied().unwrap_or_else(|| {
                    *hidden.entry((source, arg)).or_insert_with(|| hide(&mut self.func.at_end(source), arg))
                });
                self.func.push_edge_arg(edge, shadow);
            }
        }
    }
}
