//! Whether an instruction reads or writes a location.

use crate::escape::{only_reads, parameter};
use crate::{Alias, Aliases, Location, Object};
use loopwright_ir::{Effects, Inst, Op, Type};

impl Aliases<'_> {
    /// Whether `inst` may change or free a byte of `location`.
    pub fn may_write(&self, inst: Inst, location: Location) -> bool {
        let effects = self.func.effects(inst);
        if !effects.writes() && !effects.contains(Effects::RETURNS_TWICE) || self.is_constant(location) {
            return false;
        }
        if let Some(written) = Location::destination(self.func, inst) {
            return self.alias(written, location) != Alias::No;
        }
        if self.func.op(inst) == Op::StackRestore {
            return self.pointer(location.pointer).objects.iter().any(|&object| may_be_popped(object));
        }
        self.reaches(inst, location, effects.contains(Effects::WRITES_OTHER), |index| {
            effects.contains(Effects::WRITES_ARGS)
                && !parameter(self.func, self.globals, inst, index).is_some_and(only_reads)
        })
    }

    /// Whether `inst` may read a byte of `location`. What a trap or an exception shows does not count: see
    /// [`is_visible_after_trap`](Self::is_visible_after_trap).
    pub fn may_read(&self, inst: Inst, location: Location) -> bool {
        if let Some(read) = Location::source(self.func, inst) {
            return self.alias(read, location) != Alias::No;
        }
        let effects = self.func.effects(inst);
        (effects.reads() || self.func.op(inst).is_call())
            && self.reaches(inst, location, effects.contains(Effects::READS_OTHER), |index| {
                // The copy of a `byval` argument is made whatever the callee does.
                effects.contains(Effects::READS_ARGS)
                    || parameter(self.func, self.globals, inst, index).is_some_and(|p| p.byval.is_some())
            })
    }

    /// Whether `writer` may change what `reader`, a load or any other instruction, reads.
    pub fn may_clobber(&self, writer: Inst, reader: Inst) -> bool {
        if let Some(read) = Location::source(self.func, reader) {
            return self.may_write(writer, read);
        }
        if let Some(written) = Location::destination(self.func, writer) {
            return self.may_read(reader, written);
        }
        let (writes, reads) = (self.func.effects(writer), self.func.effects(reader));
        let through = |inst: Inst, hit: &dyn Fn(Location) -> bool| {
            self.func.args(inst).iter().enumerate().skip(usize::from(self.func.op(inst).is_call())).any(
                |(index, &arg)| match self.func.ty(arg) {
                    Type::Ptr => hit(Location::operand(self.func, inst, index, None)),
                    ty => matches!(ty, Type::Opaque(_)),
                },
            )
        };
        if !writes.writes() || !reads.reads() {
            false
        } else if !reads.contains(Effects::READS_OTHER) {
            through(reader, &|read| self.may_write(writer, read))
        } else {
            writes.contains(Effects::WRITES_OTHER)
                || through(writer, &|written| self.may_read(reader, written))
        }
    }

    /// Whether nothing changes `location` while it can be read.
    pub fn is_constant(&self, location: Location) -> bool {
        location.invariant
            || self.pointer(location.pointer).objects.iter().all(|&object| match object {
                Object::Global(symbol) => self.globals[symbol].data().is_some_and(|data| data.constant),
                Object::Restricted(param) => {
                    self.globals.attributes(self.func, param).is_some_and(|promised| promised.readonly)
                }
                _ => false,
            })
    }

    /// Whether `inst` gets at `location` through a chosen operand or, with `escaped`, by any other way.
    fn reaches(&self, inst: Inst, location: Location, escaped: bool, chosen: impl Fn(usize) -> bool) -> bool {
        let func = self.func;
        // A second return comes after anything at all has run.
        if func.effects(inst).contains(Effects::RETURNS_TWICE) {
            return true;
        }
        let notes = func.notes(inst);
        if self.tags_differ(Location { type_tag: notes.type_tag, scopes: notes.scopes, ..location }, location)
        {
            return false;
        }
        let exposed =
            || self.pointer(location.pointer).objects.iter().any(|&object| self.has_escaped(object));
        let mut operands = func.args(inst).iter().enumerate().skip(usize::from(func.op(inst).is_call()));
        escaped && exposed()
            || operands.any(|(index, &arg)| match func.ty(arg) {
                Type::Ptr => chosen(index) && self.alias(Location::new(arg, None), location) != Alias::No,
                // A vector or a structure may hold pointers.
                Type::Opaque(_) => chosen(index) && exposed(),
                _ => false,
            })
    }
}

fn may_be_popped(object: Object) -> bool {
    matches!(object, Object::Stack(_) | Object::Escaped | Object::Unknown)
}
