//! What a call of a function can do, read off its body.

use crate::escape::Usage;
use crate::{Aliases, Location, Object};
use loopwright_cfg::reverse_postorder;
use loopwright_ir::{
    Attributes, Callable, Effects, Function, Globals, Inst, Linkage, Op, Traits, Type, Value,
};

/// What a body shows about calls of its function.
#[derive(Clone, Debug)]
pub struct Inferred {
    effects: Effects,
    /// For each pointer parameter, its position and its uses.
    params: Vec<(usize, Usage)>,
}

impl Inferred {
    /// What remains of the effects that a call was thought to have.
    pub fn narrow(&self, effects: Effects) -> Effects {
        effects - (Effects::UNKNOWN_CALL - self.effects)
    }

    /// Adds the findings to what is declared of the function.
    pub fn refine(&self, callable: &mut Callable) {
        callable.effects = self.narrow(callable.effects);
        for &(index, usage) in self.params.iter().filter(|(_, usage)| !usage.escapes) {
            if callable.params.len() <= index {
                callable.params.resize(index + 1, Attributes::default());
            }
            callable.params[index].uncaptured |= !usage.returned;
            callable.params[index].readonly |= !usage.written;
        }
    }
}

/// Finds the effects of `func` from those of its instructions, so narrow the calls in it first.
///
/// It finds nothing if the linker may pick another body.
pub fn infer_effects(func: &Function, globals: &Globals) -> Inferred {
    if !matches!(globals[func.symbol()].linkage, Linkage::Internal | Linkage::Exported)
        || globals.traits(func).contains(Traits::NO_OPTIMIZE)
    {
        return Inferred { effects: Effects::UNKNOWN_CALL, params: Vec::new() };
    }
    let aliases = Aliases::new(func, globals);
    let mut effects = Effects::MAY_BE_UNDEFINED;
    for inst in func.blocks().flat_map(|block| func.insts(block)) {
        if effects.contains(Effects::UNKNOWN_CALL) {
            break;
        }
        effects |= seen_by_caller(&aliases, inst, effects);
    }
    if !effects.contains(Effects::MAY_NOT_RETURN) && may_spin(func, globals, effects) {
        effects |= Effects::MAY_NOT_RETURN;
    }
    let params = func.params(func.entry());
    if params.iter().any(|&param| globals.attributes(func, param).is_some_and(|p| p.byval.is_some())) {
        effects |= Effects::READS_ARGS;
    }
    let pointers = params.iter().enumerate().filter(|&(_, &param)| func.ty(param) == Type::Ptr);
    Inferred { effects, params: pointers.map(|(index, &p)| (index, Usage::of(func, globals, p))).collect() }
}

/// The effects of `inst` as a caller meets them. It may leave out those that are `known`.
fn seen_by_caller(aliases: &Aliases<'_>, inst: Inst, known: Effects) -> Effects {
    let func = aliases.func;
    let own = func.effects(inst);
    let mut effects = own - Effects::READS_ARGS - Effects::WRITES_ARGS;
    // An argument whose address was stored, even in a local, can be reached like any escaped object.
    effects.set(Effects::READS_ARGS, own.contains(Effects::READS_OTHER));
    effects.set(Effects::WRITES_ARGS, own.contains(Effects::WRITES_OTHER));
    // Two calls that allocate must not be merged, and one that may collect must not be moved.
    if own.intersects(Effects::UNIQUE | Effects::SAFEPOINT | Effects::RETURNS_TWICE)
        && !matches!(func.op(inst), Op::Alloca(_) | Op::StackSave)
    {
        effects |= Effects::OBSERVABLE;
    }
    let (source, destination) = (Location::source(func, inst), Location::destination(func, inst));
    let through = |exact: Option<Location>, kind: Effects| {
        // Any call reads its `byval` arguments.
        let touches = own.intersects(kind) || kind == Effects::READS && func.op(inst).is_call();
        if !touches || known.contains(kind) {
            return Effects::empty();
        }
        let operands = func.args(inst).iter().skip(usize::from(func.op(inst).is_call()));
        let all = || operands.fold(Effects::empty(), |all, &operand| all | reach(aliases, operand));
        exact.map_or_else(all, |location| reach(aliases, location.pointer)) & kind
    };
    effects | through(source, Effects::READS) | through(destination, Effects::WRITES)
}

/// The effects that reading and writing through `operand` would have on a caller.
fn reach(aliases: &Aliases<'_>, operand: Value) -> Effects {
    const ANY: Effects = Effects::READS.union(Effects::WRITES);
    const ARGS: Effects = Effects::READS_ARGS.union(Effects::WRITES_ARGS);
    match aliases.func.ty(operand) {
        Type::Ptr => {}
        Type::Opaque(_) => return ANY,
        _ => return Effects::empty(),
    }
    let of_object = |&object: &Object| match object {
        Object::Stack(_) => Effects::empty(),
        Object::Global(symbol) if aliases.globals[symbol].data().is_some_and(|data| data.constant) => {
            Effects::empty()
        }
        Object::Argument(_) | Object::Restricted(_) => ARGS,
        Object::Global(_) | Object::Allocation(_) => ANY - ARGS,
        Object::Escaped | Object::Unknown => ANY,
    };
    aliases.pointer(operand).objects.iter().map(of_object).collect()
}

/// Whether a cycle may run forever without that being undefined.
fn may_spin(func: &Function, globals: &Globals, effects: Effects) -> bool {
    let silent = !effects.contains(Effects::OBSERVABLE);
    if silent && globals.traits(func).contains(Traits::MUST_PROGRESS) {
        return false;
    }
    let mut passed = vec![false; func.block_bound()];
    reverse_postorder(func).into_iter().any(|block| {
        passed[block.index()] = true;
        let mut targets = func.outgoing(block).iter().map(|&edge| func.target(edge));
        targets.any(|target| passed[target.index()] && !(silent && func.loop_hints(target).must_progress))
    })
}
