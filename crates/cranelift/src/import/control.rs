//! Terminators, checks, calls, and the instructions that stay opaque.

use super::Importer;
use cranelift_codegen::ir::{self as clif, BlockArg, BlockCall, InstructionData, Opcode, TrapCode};
use cranelift_entity::EntityRef;
use loopwright_ir::{Constant, Effects, Flags, Op, Payload, Type, Value};
use smallvec::SmallVec;

fn number(code: TrapCode) -> u32 {
    code.as_raw().get().into()
}

impl Importer<'_> {
    pub(super) fn terminator(&mut self, inst: clif::Inst) {
        let dfg = &self.source.dfg;
        let mut calls = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        let mut results = SmallVec::<[Type; 4]>::new();
        let (op, args) = match self.data(inst) {
            InstructionData::Jump { .. } => (Op::Jump, SmallVec::new()),
            InstructionData::Brif { arg, .. } => match self.guard_edge(calls) {
                Some((failing, code)) => {
                    let holds = self.truth(arg, failing == 1);
                    self.build().inst(Op::Guard(number(code)), Flags::empty(), &[holds], &[]);
                    calls = &calls[1 - failing..][..1];
                    (Op::Jump, SmallVec::new())
                }
                None => (Op::Branch, SmallVec::from_slice(&[self.truth(arg, true)])),
            },
            InstructionData::BranchTable { .. } => {
                let mut args = self.plain_args(inst);
                args.extend((1..calls.len()).map(|case| self.func.int(Type::I32, case as i128 - 1)));
                (Op::Switch, args)
            }
            InstructionData::Trap { code, .. } => (Op::Trap(number(code)), SmallVec::new()),
            InstructionData::MultiAry { opcode: Opcode::Return, .. } => (Op::Return, self.plain_args(inst)),
            data => {
                let mut args = self.plain_args(inst);
                let mut effects = self.effects(inst);
                if let Some(table) = data.exception_table().map(|table| &dfg.exception_tables[table]) {
                    args.extend(table.items().filter_map(|item| match item {
                        clif::ExceptionTableItem::Context(context) => Some(self.plain(context)),
                        _ => None,
                    }));
                    results = self.edge_results(table);
                    effects.set(Effects::NO_DUPLICATE, self.takes_handler_addresses);
                }
                (Op::OpaqueTerminator(Payload::new(inst.index()), effects), args)
            }
        };
        let new = self.build().inst(op, Flags::empty(), &args, &results);
        let returns = dfg.call_signature(inst).map_or(0, |signature| dfg.signatures[signature].returns.len());
        for call in calls {
            let target = self.blocks[call.block(&dfg.value_lists)].unwrap();
            let args = call.args(&dfg.value_lists).enumerate().map(|(index, arg)| {
                let result = match arg {
                    BlockArg::Value(old) if self.func.ty(self.func.params(target)[index]) == Type::Ptr => {
                        return self.passed_pointer(old);
                    }
                    BlockArg::Value(old) => return self.passed(old),
                    BlockArg::TryCallRet(result) => result as usize,
                    BlockArg::TryCallExn(payload) => returns + payload as usize,
                };
                Value::new(self.func.result(new).index() + result)
            });
            let args: SmallVec<[Value; 8]> = args.collect();
            self.func.add_edge(self.block, target, &args);
        }
    }

    /// The types of what a `try_call` returns, and then of the exception's payloads.
    fn edge_results(&mut self, table: &clif::ExceptionTableData) -> SmallVec<[Type; 4]> {
        let dfg = &self.source.dfg;
        let returns = &dfg.signatures[table.signature()].returns;
        let mut types: SmallVec<_> = returns.iter().map(|abi| self.origin.intern(abi.value_type)).collect();
        for call in table.all_branches() {
            let params = dfg.block_params(call.block(&dfg.value_lists));
            for (arg, &param) in call.args(&dfg.value_lists).zip(params) {
                if let BlockArg::TryCallExn(payload) = arg {
                    let index = returns.len() + payload as usize;
                    types.resize(types.len().max(index + 1), Type::I64);
                    types[index] = self.type_of(param);
                }
            }
        }
        types
    }

    /// The edge of a branch that leads straight to a trap with a guard's code, and that code.
    fn guard_edge(&self, calls: &[BlockCall]) -> Option<(usize, TrapCode)> {
        calls.iter().enumerate().find_map(|(index, call)| {
            let first = self.source.layout.first_inst(call.block(&self.source.dfg.value_lists))?;
            let InstructionData::Trap { code, .. } = self.data(first) else { return None };
            self.options.guards.contains(&code).then_some((index, code))
        })
    }

    /// Translates `inst` if it is a conditional trap.
    pub(super) fn check(&mut self, inst: clif::Inst) -> bool {
        let InstructionData::CondTrap { opcode, arg, code } = self.data(inst) else { return false };
        let is_guard = self.options.guards.contains(&code);
        let condition = self.truth(arg, (opcode == Opcode::Trapnz) != is_guard);
        let op = if is_guard { Op::Guard(number(code)) } else { Op::TrapIf(number(code)) };
        self.build().inst(op, Flags::empty(), &[condition], &[]);
        true
    }

    /// Adds an instruction that stands for `inst` itself.
    pub(super) fn foreign(&mut self, inst: clif::Inst) {
        let dfg = &self.source.dfg;
        let (payload, mut notes) = (Payload::new(inst.index()), self.notes);
        let mut op = Op::Opaque(payload, self.effects(inst));
        let mut args = self.plain_args(inst);
        match self.data(inst) {
            InstructionData::NullAry { opcode: Opcode::Nop } => return,
            InstructionData::Call { .. } | InstructionData::CallIndirect { .. } => {
                let entity = match self.data(inst) {
                    InstructionData::Call { func_ref, .. } => func_ref.into(),
                    _ => inst.into(),
                };
                let first = || self.func.constant(Type::Ptr, Constant::Opaque(payload));
                args.insert(0, *self.constants.entry(entity).or_insert_with(first));
                (op, notes.kept) = (Op::Call(self.effects(inst)), Some(payload));
            }
            InstructionData::Ternary { opcode: Opcode::SelectSpectreGuard, args: [condition, ..] } => {
                args[0] = self.guard_condition(condition);
            }
            _ => {}
        }
        let types: SmallVec<[Type; 4]> =
            dfg.inst_results(inst).iter().map(|&old| self.type_of(old)).collect();
        let new = self.build().annotated(notes).inst(op, Flags::empty(), &args, &types);
        self.bind_results(inst, new);
    }

    fn effects(&self, inst: clif::Inst) -> Effects {
        let (dfg, data) = (&self.source.dfg, self.data(inst));
        let opcode = data.opcode();
        if dfg.user_stack_map_entries(inst).is_some() {
            return Effects::UNKNOWN_CALL | Effects::SAFEPOINT;
        }
        match data {
            InstructionData::Call { opcode: Opcode::Call, func_ref, .. }
                if self.options.pure.contains(&func_ref) =>
            {
                Effects::MAY_BE_UNDEFINED
            }
            InstructionData::NullAry { opcode: Opcode::GetPinnedReg } => {
                Effects::OBSERVABLE | Effects::UNIQUE
            }
            InstructionData::Unary { opcode: Opcode::SetPinnedReg, .. } => Effects::OBSERVABLE,
            _ if opcode.is_call() || opcode.other_side_effects() => Effects::UNKNOWN_CALL,
            _ => {
                let mut effects = Effects::empty();
                effects.set(Effects::READS, opcode.can_load());
                effects.set(Effects::WRITES, opcode.can_store());
                let accesses = !effects.is_empty();
                effects.set(Effects::MAY_BE_UNDEFINED, accesses);
                let faults = accesses && data.memflags_trap_code(dfg).is_some();
                effects.set(Effects::MAY_TRAP, faults || opcode.can_trap());
                effects
            }
        }
    }
}
