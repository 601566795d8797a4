//! Values: their types, definitions and names, and the pool of constants.

use super::operands::NO_SLOT;
use super::{Function, Name};
use crate::{Block, Inst, Int, Op, Payload, Symbol, Type, Value};
use cranelift_entity::packed_option::PackedOption;

#[derive(Clone, Debug)]
pub(super) struct ValueData {
    pub(super) ty: Type,
    pub(super) origin: Origin,
    pub(super) first_use: u32,
    pub(super) replaced_by: PackedOption<Value>,
    name: Name,
}

/// A [`ValueDef`] in less space.
#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Param(Block, u32),
    Result(Inst, u32),
    Constant(u32),
    Detached,
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueDef {
    /// This parameter of a block.
    Param(Block, usize),
    /// This result of an instruction.
    Result(Inst, usize),
    /// A constant, which is available everywhere. See [`Function::as_constant`].
    Constant,
    /// Its definition was removed, or it is a placeholder.
    Detached,
}

/// A value that is the same everywhere in the module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Constant {
    /// The bits of an integer or a float. For any other type only 0, meaning null or all zeros.
    Bits(u128),
    /// Poison.
    Poison,
    /// Any value, perhaps another at each use.
    Undef,
    /// The address of a symbol plus a number of bytes.
    Address(Symbol, i64),
    /// A constant that only the bridge understands. It may contain poison or any symbol's address.
    Opaque(Payload),
}

impl Function {
    /// One more than the greatest index of a value, for sizing tables.
    pub fn value_bound(&self) -> usize {
        self.values.len()
    }

    /// The type of `value`.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.values[value].ty
    }

    /// Where `value` comes from.
    #[inline]
    pub fn def(&self, value: Value) -> ValueDef {
        match self.values[value].origin {
            Origin::Param(block, index) => ValueDef::Param(block, index as usize),
            Origin::Result(inst, index) => ValueDef::Result(inst, index as usize),
            Origin::Constant(_) => ValueDef::Constant,
            Origin::Detached => ValueDef::Detached,
        }
    }

    /// The instruction that yields `value`.
    #[inline]
    pub fn def_inst(&self, value: Value) -> Option<Inst> {
        if let Origin::Result(inst, _) = self.values[value].origin { Some(inst) } else { None }
    }

    /// The operation and the operands of the instruction whose first result is `value`.
    #[inline]
    pub fn def_op(&self, value: Value) -> Option<(Op, &[Value])> {
        let Origin::Result(inst, 0) = self.values[value].origin else { return None };
        Some((self.op(inst), self.args(inst)))
    }

    /// The block that defines `value`; none for a constant.
    #[inline]
    pub fn def_block(&self, value: Value) -> Option<Block> {
        match self.values[value].origin {
            Origin::Param(block, _) => Some(block),
            Origin::Result(inst, _) => Some(self.block_of(inst)),
            Origin::Constant(_) | Origin::Detached => None,
        }
    }

    /// Whether `value` is the result of a terminator. It then exists only as an argument of that
    /// terminator's edges, and must never replace the parameter that receives it.
    pub fn is_edge_result(&self, value: Value) -> bool {
        self.def_inst(value).is_some_and(|inst| self.op(inst).is_terminator())
    }

    /// The value that took the place of a removed one, or else `value` itself. Every edit resolves the
    /// operands that it is given; readers of debug records and of old plans do it themselves.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while let ValueData { origin: Origin::Detached, replaced_by, .. } = self.values[value]
            && let Some(next) = replaced_by.expand()
        {
            value = next;
        }
        value
    }

    /// A value without a definition, for a forward reference. Replace its uses once the real one exists.
    pub fn placeholder(&mut self, ty: Type) -> Value {
        self.add_value(ty, Origin::Detached)
    }

    /// The value of a constant. Equal constants of one type are the same value.
    pub fn constant(&mut self, ty: Type, constant: Constant) -> Value {
        let constant = match (constant, ty.bits(self.pointer_bits)) {
            (Constant::Bits(bits), Some(width)) => Constant::Bits(Int::new(width, bits).unsigned()),
            _ => constant,
        };
        if let Some(&value) = self.interned.get(&(ty, constant)) {
            return value;
        }
        let value = self.add_value(ty, Origin::Constant(self.constants.len() as u32));
        self.constants.push(constant);
        self.interned.insert((ty, constant), value);
        value
    }

    /// The constant `number`, wrapped to the integer type `ty`.
    pub fn int(&mut self, ty: Type, number: i128) -> Value {
        self.constant(ty, Constant::Bits(number as u128))
    }

    /// The value of an integer constant.
    pub fn int_constant(&mut self, int: impl Into<Int>) -> Value {
        let int = int.into();
        self.constant(int.ty(), Constant::Bits(int.unsigned()))
    }

    /// Whether `value` is a constant.
    #[inline]
    pub fn is_constant(&self, value: Value) -> bool {
        matches!(self.values[value].origin, Origin::Constant(_))
    }

    /// The constant that `value` is.
    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<Constant> {
        let Origin::Constant(index) = self.values[value].origin else { return None };
        Some(self.constants[index as usize])
    }

    /// The integer constant that `value` is.
    #[inline]
    pub fn as_int(&self, value: Value) -> Option<Int> {
        let Constant::Bits(bits) = self.as_constant(value)? else { return None };
        Some(Int::new(self.ty(value).int_width()?, bits))
    }

    /// The name that the input gave `value`. Copies share it, so writers make names unique.
    pub fn value_name(&self, value: Value) -> Option<&str> {
        self.name_text(self.values[value].name)
    }

    /// Names a value.
    pub fn set_value_name(&mut self, value: Value, name: &str) {
        self.values[value].name = self.store_name(name);
    }

    /// Gives `to` the name of `from`.
    pub fn copy_value_name(&mut self, from: Value, to: Value) {
        self.values[to].name = self.values[from].name;
    }

    pub(super) fn add_value(&mut self, ty: Type, origin: Origin) -> Value {
        self.values.push(ValueData {
            ty,
            origin,
            first_use: NO_SLOT,
            replaced_by: None.into(),
            name: Name::default(),
        })
    }
}
