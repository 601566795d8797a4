//! Lowering `getelementptr` to byte offsets.

use super::body::Body;
use super::notes::Details;
use crate::error::Result;
use crate::types::{Shape, Ty, Types};
use loopwright_ir::{BinOp, Builder, CastOp, Effects, Flags, Int, Op, Type, Value};
use smallvec::SmallVec;

/// Follows the indices of a `getelementptr` through its type.
pub(super) struct Walk {
    ty: Ty,
    is_inside: bool,
}

impl Walk {
    pub(super) fn new(ty: Ty) -> Self {
        Self { ty, is_inside: false }
    }

    /// Takes an index that is not for a field, and returns the type that it counts.
    fn element_step(&mut self, types: &Types<'_>) -> Option<Ty> {
        if std::mem::replace(&mut self.is_inside, true) {
            let Shape::Array { element, .. } = types[self.ty].shape else { return None };
            self.ty = element;
        }
        Some(self.ty)
    }

    /// Takes any index, and returns its scale; none if that is unknown or a field is due.
    fn scaled_step(&mut self, types: &Types<'_>) -> Option<u64> {
        Some(types.settled(self.element_step(types)?)?.stride)
    }

    /// Takes a constant index, and returns its offset.
    pub(super) fn constant_step(&mut self, types: &Types<'_>, index: Int) -> Option<i128> {
        if self.is_inside && matches!(types[self.ty].shape, Shape::Struct { .. }) {
            let field = usize::try_from(index.unsigned()).ok()?;
            let offset = *types[self.ty].storage.as_ref()?.offsets.get(field)?;
            self.ty = types.member(self.ty, field as u64)?;
            return Some(offset.into());
        }
        if index.is_zero() {
            return self.element_step(types).map(|_| 0);
        }
        index.signed().checked_mul(self.scaled_step(types)?.into())
    }
}

enum Step {
    Bytes(i128),
    Scaled(Value, u64),
}

impl Body<'_, '_> {
    pub(super) fn element_address(&mut self, flags: Flags) -> Result<Option<Value>> {
        let element = self.ty()?;
        let mut result = self.next_operand()?;
        while self.lex.eat_operand_comma() {
            let index = self.typed_operand()?;
            if matches!(self.reader.source.types[result].shape, Shape::Pointer(_)) {
                result = self.reader.source.types.like(index, result);
            }
        }
        let Some(steps) = self.steps(element).filter(|_| result == Ty::PTR) else {
            return self.emit_opaque(Effects::empty(), result);
        };
        let notes = self.attachments(Details::new(Op::PtrAdd))?.notes;
        let offset_type = self.func.offset_type();
        let (mut address, mut builder) = (self.args[0], self.func.at_end(self.block).located(notes));
        // The language reference promises of each partial address what the flags promise of the whole.
        for step in steps {
            let offset = match step {
                Step::Bytes(0) | Step::Scaled(_, 0) => continue,
                Step::Bytes(bytes) => builder.int(offset_type, bytes),
                Step::Scaled(index, scale) => {
                    scaled(&mut builder, index, scale, flags & (Flags::NSW | Flags::NUW))
                }
            };
            address = builder.value(Op::PtrAdd, flags, &[address, offset], Type::Ptr);
        }
        Ok(Some(address))
    }

    /// None unless the address is a sum in the pointer's own width.
    fn steps(&self, element: Ty) -> Option<SmallVec<[Step; 4]>> {
        let types = &self.reader.source.types;
        let pointer = types.layout.pointer(0);
        let (mut walk, mut steps) = (Walk::new(element), SmallVec::new());
        for &index in &self.args[1..] {
            self.func.ty(index).int_width()?;
            let Some(constant) = self.func.as_int(index) else {
                steps.push(Step::Scaled(index, walk.scaled_step(types)?));
                continue;
            };
            let bytes = walk.constant_step(types, constant)?;
            match steps.last_mut() {
                Some(Step::Bytes(sum)) => *sum = sum.checked_add(bytes)?,
                _ => steps.push(Step::Bytes(bytes)),
            }
        }
        (pointer.index_bits == pointer.bits).then_some(steps)
    }
}

fn scaled(builder: &mut Builder<'_>, mut index: Value, scale: u64, no_wrap: Flags) -> Value {
    let (from, to) = (builder.func().ty(index), builder.func().offset_type());
    if from < to {
        index = builder.cast(CastOp::SExt, index, to);
    } else if from > to {
        index = builder.value(Op::Cast(CastOp::Trunc), no_wrap, &[index], to);
    }
    if scale == 1 {
        return index;
    }
    let scale = builder.int(to, scale.into());
    builder.value(Op::Binary(BinOp::Mul), no_wrap, &[index, scale], to)
}
