//! Moving a body from one set of module tables to another.

use super::Function;
use crate::{Constant, Facts, Op, Payload, ScopeSet, Type, TypeTag};

/// What the handles of one set of tables are in another. A front end that builds bodies on several threads
/// gives each thread tables of its own, merges those, and then calls [`Function::renumber`].
///
/// Different handles must stay different. A handle stays as it is unless its method is given.
pub trait Renumbering {
    /// The new handle of a payload.
    fn payload(&self, payload: Payload) -> Payload {
        payload
    }

    /// The new handle of an instruction's facts.
    fn facts(&self, facts: Facts) -> Facts {
        facts
    }

    /// The new handle of a type tag.
    fn type_tag(&self, tag: TypeTag) -> TypeTag {
        tag
    }

    /// The new handle of a set of alias scopes.
    fn scopes(&self, scopes: ScopeSet) -> ScopeSet {
        scopes
    }
}

impl Function {
    /// Replaces each payload, and each handle of facts, tags and scopes. It does not count as a change.
    pub fn renumber(&mut self, new: &impl Renumbering) {
        let payload = |payload| new.payload(payload);
        let ty = |ty| if let Type::Opaque(old) = ty { Type::Opaque(payload(old)) } else { ty };
        let constant = |constant| match constant {
            Constant::Opaque(old) => Constant::Opaque(payload(old)),
            _ => constant,
        };
        for inst in self.insts.values_mut() {
            if let Op::Opaque(old, _) | Op::OpaqueTerminator(old, _) | Op::Record(_, old) = &mut inst.op {
                *old = payload(*old);
            }
        }
        for notes in self.notes.values_mut() {
            notes.location = notes.location.map(payload);
            notes.kept = notes.kept.map(payload);
            notes.parallel = notes.parallel.map(payload);
            notes.facts = notes.facts.map(|facts| new.facts(facts));
            notes.type_tag = notes.type_tag.map(|tag| new.type_tag(tag));
            notes.scopes = notes.scopes.map(|scopes| new.scopes(scopes));
        }
        for old in self.values.values_mut().map(|value| &mut value.ty).chain(&mut self.returns) {
            *old = ty(*old);
        }
        self.blocks.values_mut().for_each(|block| block.hints.payload = block.hints.payload.map(payload));
        self.chains.values_mut().for_each(|(old, _)| *old = payload(*old));
        self.constants.iter_mut().for_each(|old| *old = constant(*old));
        self.interned =
            self.interned.drain().map(|(old, value)| ((ty(old.0), constant(old.1)), value)).collect();
    }
}
