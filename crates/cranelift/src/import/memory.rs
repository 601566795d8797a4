//! Loads, stores, and the addresses of stack slots and symbols.

use super::Importer;
use super::addresses::accessed;
use cranelift_codegen::ir::{self as clif, InstructionData, Opcode, types};
use cranelift_entity::EntityRef;
use loopwright_ir::{Access, CastOp, Constant, Flags, Op, Payload, Type, Value};

/// A load or a store that the IR has too.
pub(super) struct PlainAccess {
    opcode: Opcode,
    /// What it yields or stores.
    value: clif::Value,
    pub address: clif::Value,
    flags: clif::MemFlags,
    pub offset: i32,
    in_memory: clif::Type,
    extension: Option<CastOp>,
}

impl PlainAccess {
    /// `inst`, if it is in the `native` byte order.
    pub fn of(func: &clif::Function, inst: clif::Inst, native: clif::Endianness) -> Option<Self> {
        let dfg = &func.dfg;
        let (opcode, value, flags, offset) = match dfg.insts[inst] {
            InstructionData::Load { opcode, flags, offset, .. } => {
                (opcode, dfg.first_result(inst), flags, offset)
            }
            InstructionData::Store { opcode, args: [value, _], flags, offset } => {
                (opcode, value, flags, offset)
            }
            _ => return None,
        };
        let (in_memory, extension) = match opcode {
            Opcode::Load | Opcode::Store => (dfg.value_type(value), None),
            Opcode::Uload8 | Opcode::Istore8 => (types::I8, Some(CastOp::ZExt)),
            Opcode::Uload16 | Opcode::Istore16 => (types::I16, Some(CastOp::ZExt)),
            Opcode::Uload32 | Opcode::Istore32 => (types::I32, Some(CastOp::ZExt)),
            Opcode::Sload8 => (types::I8, Some(CastOp::SExt)),
            Opcode::Sload16 => (types::I16, Some(CastOp::SExt)),
            Opcode::Sload32 => (types::I32, Some(CastOp::SExt)),
            _ => return None,
        };
        let address = accessed(func, inst)?;
        let is_plain = !in_memory.is_dynamic_vector() && dfg.mem_flags[flags].endianness(native) == native;
        is_plain.then_some(Self {
            opcode,
            value,
            address,
            flags,
            offset: offset.into(),
            in_memory,
            extension,
        })
    }
}

impl Importer<'_> {
    /// Translates `inst` if it is a load or a store in the machine's byte order.
    pub(super) fn access(&mut self, inst: clif::Inst) -> bool {
        let dfg = &self.source.dfg;
        let plain = PlainAccess::of(self.source, inst, self.options.endianness);
        let Some(PlainAccess { opcode, value, address, flags, offset, in_memory, extension }) =
            plain.filter(|plain| dfg.value_type(plain.address) == self.pointer)
        else {
            return false;
        };
        let promises = dfg.mem_flags[flags];
        let may_trap = promises.trap_code().is_some_and(|code| !self.options.checked.contains(&code));
        let mark = self.mark(address, may_trap);
        let size = in_memory.bytes();
        let access = Access::new(size, if promises.aligned() { size.into() } else { 1 });
        let (base, can_move) = self.address(inst, address);
        let address = self.displaced(base, offset);
        let mut notes = self.notes;
        let kept = Payload::new(flags.index());
        notes.kept = Some(mark.map_or(kept, |mark| mark.added_to(kept)));
        notes.type_tag = promises.alias_region().map(|region| self.regions[region.index()]);
        let mut flags = if may_trap { Flags::TRAPS } else { Flags::empty() };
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

    pub(super) fn displaced(&mut self, base: Value, bytes: i32) -> Value {
        if bytes == 0 {
            return base;
        }
        let bytes = self.func.int(self.func.offset_type(), bytes.into());
        self.build().ptr_add(base, bytes)
    }
}
