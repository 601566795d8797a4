//! Allocations that outlive one call of the optimizer.

use cranelift_codegen::ir::Function;
use std::fmt;

/// A nest that is cut out needs two functions at once, and its parent a third.
const MAX_SPARES: usize = 3;

/// The tables of functions that [`optimize_with`](crate::optimize_with) has replaced, for it to fill again. Keep one for
/// each thread that compiles, beside its `Context`.
#[derive(Default)]
pub struct Scratch {
    spares: Vec<Function>,
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").field("spares", &self.spares.len()).finish()
    }
}

impl Scratch {
    pub(crate) fn recycle(&mut self, mut func: Function) {
        if self.spares.len() < MAX_SPARES {
            func.clear();
            // Cranelift's `clear` leaves these.
            func.dfg.exception_tables.clear();
            self.spares.push(func);
        }
    }

    /// A function with the signature and the entities of `source`, under the same numbers, and no blocks.
    pub(crate) fn without_body(&mut self, source: &Function) -> Function {
        let mut out = self.spares.pop().unwrap_or_else(Function::new);
        out.name.clone_from(&source.name);
        out.signature.clone_from(&source.signature);
        out.params.clone_from(&source.params);
        out.sized_stack_slots.clone_from(&source.sized_stack_slots);
        out.dynamic_stack_slots.clone_from(&source.dynamic_stack_slots);
        out.global_values.clone_from(&source.global_values);
        out.stack_limit = source.stack_limit;
        let (to, from) = (&mut out.dfg, &source.dfg);
        to.dynamic_types.clone_from(&from.dynamic_types);
        to.signatures.clone_from(&from.signatures);
        to.ext_funcs.clone_from(&from.ext_funcs);
        to.constants.clone_from(&from.constants);
        to.immediates.clone_from(&from.immediates);
        to.mem_flags.clone_from(&from.mem_flags);
        to.alias_regions.clone_from(&from.alias_regions);
        to.values_labels = from.values_labels.as_ref().map(|_| Default::default());
        out
    }
}
