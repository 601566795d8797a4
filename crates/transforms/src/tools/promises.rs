//! What an instruction promises of its result. Both its flags and its notes can make that poison.

use loopwright_ir::{Flags, Function, Inst};

/// Lets `inst` yield any result, for a use or an order that its promises were not made for.
pub fn drop_promises(func: &mut Function, inst: Inst) {
    func.set_flags(inst, func.flags(inst) - Flags::POISON);
    func.notes_mut(inst).facts = None;
}

/// Whether `inst` has neither flags nor promises in its notes.
pub fn promises_nothing(func: &Function, inst: Inst) -> bool {
    func.flags(inst).is_empty() && func.notes(inst).facts.is_none()
}
