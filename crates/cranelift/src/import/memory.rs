//! Loads, stores, and the addresses of stack slots and symbols.

use super::Importer;
use super::addresses::accessed;
use cranelift_codegen::ir::{self as clif, InstructionData, Opcode, types};
use cranelift_entity::EntityRef;
use loopwright_ir::{Access, CastOp, Constant, Flags, Op, Payload, Type, Value};

impl Importer<'_> {
    /// Translates `inst` if it is a load or a store in the machine's byte order.
    pub(super) fn access(&mut self, inst: clif::Inst) -> bool {
        let dfg = &self.source.dfg;
        let (opcode, value, flags, offset) = match self.data(inst) {
            InstructionData::Load { opcode, flags, offset, .. } => {
                (opcode, dfg.first_result(inst), flags, offset)
            }
            InstructionData::Store { opcode, args: [value, _], flags, offset } => {
                (opcode, value, flags, offset)
            }
            _ => return false,
        };
        let (in_memory, extension) = match opcode {
            Opcode::Load | Opcode::Store => (dfg.value_type(value), None),
            Opcode::Uload8 | Opcode::Istore8 => (types::I8, Some(CastOp::ZExt)),
            Opcode::Uload16 | Opcode::Istore16 => (types::I16, Some(CastOp::ZExt)),
            Opcode::Uload32 | Opcode::Istore32 => (types::I32, Some(CastOp::ZExt)),
            Opcode::Sload8 => (types::I8, Some(CastOp::SExt)),
            Opcode::Sload16 => (types::I16, Some(CastOp::SExt)),
            Opcode::Sload32 => (types::I32, Some(CastOp::SExt)),
            _ => return false,
        };
        let (promises, native) = (dfg.mem_flags[flags], self.options.endianness);
        let Some(address) = accessed(self.source, inst).filter(|&at| dfg.value_type(at) == self.pointer)
        else {
            return false;
        };
        if in_memory.is_dynamic_vector() || promises.endianness(native) != native {
            return false;
        }

        let size = in_memory.bytes();
        let access = Access::new(size, if promises.aligned() { size.into() } else { 1 });
        let (base, can_move) = self.address(inst, address);
        let address = self.displaced(base, offset.into());
        let mut notes = self.notes;
        notes.kept = Some(Payload::new(flags.index()));
        notes.type_tag = promises.alias_region().map(|region| self.regions[region.index()]);
        let mut flags = if promises.notrap() { Flags::empty() } else { Flags::TRAPS };
        let ty = self.origin.intern(in_memory);
        if opcode.can_store() {
            let whole = self.passed(value);
            let stored = self.resized(whole, ty);
            self.build().annotated(notes).inst(Op::Store(access), flags, &[address, stored], &[]);
            return true;
        }
        flags.set(Flags::INVARIANT, promises.readonly());
        flags.set(Flags::CAN_MOVE, can_move);
        notes.facts = Some(self.defined);
        let mut loaded = self.build().annotated(notes).value(Op::Load(access), flags, &[address], ty);
        if let Some(extension) = extension {
            let wide = self.type_of(value);
            loaded = self.build().cast(extension, loaded, wide);
        }
        self.values[value] = loaded.into();
        true
    }

    /// The address of a stack slot or a symbol, as a constant. It is opaque, since CLIF lets an address that
    /// starts in one of them end in another.
    pub(super) fn fixed_address(&mut self, inst: clif::Inst) -> Option<Value> {
        let (entity, offset) = match self.data(inst) {
            InstructionData::StackAddr { stack_slot, offset, .. } => (stack_slot.into(), offset.into()),
            InstructionData::UnaryGlobalValue { opcode: Opcode::SymbolValue, global_value } => {
                (global_value.into(), 0)
            }
            _ => return None,
        };
        if self.source.dfg.ctrl_typevar(inst) != self.pointer {
            return None;
        }
        let first = || self.func.constant(Type::Ptr, Constant::Opaque(Payload::new(inst.index())));
        let base = *self.constants.entry(entity).or_insert_with(first);
        Some(self.displaced(base, offset))
    }

    fn displaced(&mut self, base: Value, bytes: i32) -> Value {
        if bytes == 0 {
            return base;
        }
        let bytes = self.func.int(self.func.offset_type(), bytes.into());
        self.build().ptr_add(base, bytes)
    }
}
