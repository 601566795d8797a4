//! What an instruction promises of its result. Both its flags and its notes can make that poison.

use loopwright_ir::{Flags, Function, Inst};

/// Lets `inst` yield any result, for a use or an order that its promises were not made for.
pub fn drop_promises(func: &mut Function, inst: Inst) {
    func.set_flags(inst, func.flags(inst) - Flags::POISON);
    func.notes_mut(inst).facts = None;
}
