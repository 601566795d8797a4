//! What a function does with a pointer and with those derived from it.

use loopwright_ir::{Attributes, Effects, Function, Globals, Inst, Op, Use, Value};
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

/// The most uses that are followed for one pointer.
const MAX_USES: usize = 2048;

/// The uses of a pointer that matter to others.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// A copy may be found through memory, an integer or a callee.
    pub escapes: bool,
    pub returned: bool,
    pub written: bool,
}

impl Usage {
    const ANY: Self = Self { escapes: true, returned: true, written: true };

    pub fn of(func: &Function, globals: &Globals, pointer: Value) -> Self {
        let mut usage = Self::default();
        let mut pending: SmallVec<[Value; 16]> = smallvec![pointer];
        let mut merges = FxHashSet::default();
        let mut visits = 0;
        while let Some(value) = pending.pop() {
            for site in func.uses(value) {
                visits += 1;
                if visits > MAX_USES {
                    return Self::ANY;
                }
                let (inst, index) = match site {
                    Use::Operand(inst, index) => (inst, index),
                    Use::Argument(edge, index) => {
                        let param = func.params(func.target(edge)).get(index);
                        pending.extend(param.copied().filter(|&param| merges.insert(param)));
                        continue;
                    }
                };
                match (func.op(inst), index) {
                    (Op::PtrAdd | Op::Freeze, _) => pending.push(func.result(inst)),
                    (Op::Select, _) => pending.extend(Some(func.result(inst)).filter(|&r| merges.insert(r))),
                    (Op::Load(_) | Op::ICmp(_), _) | (Op::MemCopy | Op::MemMove, 1) => {}
                    (Op::Store(_) | Op::MemCopy | Op::MemMove | Op::MemSet, 0) => usage.written = true,
                    (Op::LifetimeStart | Op::LifetimeEnd, _) => usage.written = true,
                    (Op::Return, _) => usage.returned = true,
                    (Op::Call(effects) | Op::Invoke(effects, _), 1..)
                        if !captures(func, globals, inst, index) =>
                    {
                        usage.written |= effects.contains(Effects::WRITES_ARGS)
                            && !parameter(func, globals, inst, index).is_some_and(only_reads);
                    }
                    _ => return Self::ANY,
                }
            }
        }
        usage
    }
}

/// What the callee promises about operand `index` of a direct call.
pub(crate) fn parameter<'g>(
    func: &Function,
    globals: &'g Globals,
    call: Inst,
    index: usize,
) -> Option<&'g Attributes> {
    globals[func.callee(call)?].callable()?.params.get(index.checked_sub(1)?)
}

/// Whether the caller's memory is safe from writes through this parameter.
pub(crate) fn only_reads(promised: &Attributes) -> bool {
    promised.readonly || promised.byval.is_some()
}

fn captures(func: &Function, globals: &Globals, call: Inst, index: usize) -> bool {
    let promised = parameter(func, globals, call, index);
    let has_outlet = func.results(call).len() > 0
        || func
            .effects(call)
            .intersects(Effects::WRITES | Effects::OBSERVABLE | Effects::MAY_UNWIND | Effects::READS_OTHER);
    has_outlet && !promised.is_some_and(|promised| promised.uncaptured || promised.byval.is_some())
}
