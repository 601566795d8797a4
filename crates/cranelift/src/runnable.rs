//! Turning an imported function into one that the interpreter can run.
//!
//! The import leaves stack slots, callees and guards opaque, so that the passes assume nothing about them.
//! Once the passes are done, each can become the operation of the IR that does the same.

use crate::import::is_copy;
use cranelift_codegen::ir::{self as clif, InstructionData, Opcode};
use cranelift_entity::EntityRef;
use loopwright_ir::{
    Access, BinOp, Callable, CastOp, Constant, Edge, Effects, Flags, Function, Globals, Inst, IntPred,
    Module, Op, Payload, Symbol, SymbolData, SymbolKind, Type, Value,
};
use rustc_hash::FxHashMap;

/// The least alignment of a slot, which is that of the frame.
const SLOT_ALIGN: u64 = 16;

/// Rewrites each function of `module`, which was imported from the one at the same place in `sources`.
pub(crate) fn resolve<'a>(module: &mut Module, sources: impl Iterator<Item = &'a clif::Function>) {
    let mut symbols = module.globals.symbols().map(|(symbol, data)| (data.name.clone(), symbol)).collect();
    for (func, source) in module.functions.iter_mut().zip(sources) {
        let insts: Vec<Inst> = func.blocks().flat_map(|block| func.insts(block)).collect();
        let mut resolver = Resolver { func, source, globals: &mut module.globals, symbols: &mut symbols };
        resolver.stack_slots(&insts);
        insts.into_iter().for_each(|inst| resolver.inst(inst));
    }
}

struct Resolver<'a> {
    func: &'a mut Function,
    source: &'a clif::Function,
    globals: &'a mut Globals,
    symbols: &'a mut FxHashMap<String, Symbol>,
}

impl Resolver<'_> {
    fn original(&self, payload: Payload) -> InstructionData {
        self.source.dfg.insts[clif::Inst::new(payload.index())]
    }

    /// Gives each slot an `alloca`, and puts that in the place of the constant that stood for the slot.
    fn stack_slots(&mut self, insts: &[Inst]) {
        let constants = (0..self.func.value_bound()).map(Value::new);
        let slots: FxHashMap<Value, Value> =
            constants.filter_map(|constant| Some((constant, self.stack_slot(constant)?))).collect();
        let replaced = |values: &[Value]| -> Vec<Value> {
            values.iter().map(|value| *slots.get(value).unwrap_or(value)).collect()
        };
        for &inst in insts {
            self.func.set_args(inst, &replaced(self.func.args(inst)));
        }
        let edges: Vec<Edge> =
            self.func.blocks().flat_map(|block| self.func.outgoing(block)).copied().collect();
        for edge in edges {
            self.func.set_edge_args(edge, &replaced(self.func.edge_args(edge)));
        }
    }

    fn stack_slot(&mut self, constant: Value) -> Option<Value> {
        let Constant::Opaque(payload) = self.func.as_constant(constant)? else { return None };
        let InstructionData::StackAddr { stack_slot, .. } = self.original(payload) else { return None };
        let slot = &self.source.sized_stack_slots[stack_slot];
        let align = 1u64.checked_shl(slot.align_shift.into()).unwrap_or(0).max(SLOT_ALIGN);
        let (entry, integer) = (self.func.entry(), self.func.offset_type());
        let mut at = self.func.at_start(entry);
        let object = at.value(Op::Alloca(Access::new(slot.size, align)), Flags::empty(), &[], Type::Ptr);
        // CLIF has no undef, and its addresses are integers that belong to no object.
        let (zero, size) = (at.int(Type::I8, 0), at.int(integer, slot.size.into()));
        at.inst(Op::MemSet, Flags::empty(), &[object, zero, size], &[]);
        let number = at.cast(CastOp::PtrToInt, object, integer);
        Some(at.cast(CastOp::IntToPtr, number, Type::Ptr))
    }

    fn callee(&mut self, callee: clif::FuncRef) -> Value {
        let name = self.source.dfg.ext_funcs[callee].name.display(Some(&self.source.params)).to_string();
        let symbol =
            *self.symbols.entry(name.trim_start_matches('%').to_owned()).or_insert_with_key(|name| {
                self.globals.declare(SymbolData::new(name, SymbolKind::Function(Callable::default())))
            });
        self.func.constant(Type::Ptr, Constant::Address(symbol, 0))
    }

    /// The operands of an `Op::Call` that does what `data` does with `args`.
    fn call_operands(&mut self, inst: Inst, data: InstructionData, args: &[Value]) -> Option<Vec<Value>> {
        let (target, args) = match data {
            InstructionData::Call { func_ref, .. } => (self.callee(func_ref), args),
            InstructionData::CallIndirect { .. } => {
                (self.func.before(inst).cast(CastOp::IntToPtr, args[0], Type::Ptr), &args[1..])
            }
            _ => return None,
        };
        Some([&[target], args].concat())
    }

    fn inst(&mut self, inst: Inst) {
        let args = self.func.args(inst).to_vec();
        match (self.func.op(inst), self.func.notes(inst).kept) {
            (Op::Opaque(payload, _), _) if is_copy(self.source, payload) => {
                self.func.replace_inst(inst, args[0])
            }
            (Op::Opaque(payload, _), _) => self.operation(inst, self.original(payload), &args),
            (Op::Call(_), Some(payload)) => {
                if let Some(operands) = self.call_operands(inst, self.original(payload), &args[1..]) {
                    self.func.set_args(inst, &operands);
                }
            }
            // A tail call.
            (Op::OpaqueTerminator(payload, _), _) => {
                if let Some(operands) = self.call_operands(inst, self.original(payload), &args) {
                    let (types, call) = (self.func.returns().to_vec(), Op::Call(Effects::UNKNOWN_CALL));
                    let call = self.func.before(inst).inst(call, Flags::empty(), &operands, &types);
                    let results: Vec<Value> = self.func.results(call).collect();
                    self.func.set_op(inst, Op::Return);
                    self.func.set_args(inst, &results);
                }
            }
            _ => {}
        }
    }

    fn operation(&mut self, inst: Inst, data: InstructionData, args: &[Value]) {
        let ty = self.func.results(inst).next().map(|result| self.func.ty(result));
        let value = match (data.opcode(), args, ty) {
            (Opcode::SequencePoint | Opcode::Fence, ..) => return self.func.remove_inst(inst),
            (Opcode::Select | Opcode::SelectSpectreGuard, &[condition, a, b], _) => {
                let zero = self.func.int(self.func.ty(condition), 0);
                let mut at = self.func.before(inst);
                let holds = at.icmp(IntPred::Ne, condition, zero);
                at.select(holds, a, b)
            }
            (Opcode::Iconcat, &[low, high], Some(ty @ Type::Int(width))) => {
                let mut at = self.func.before(inst);
                let [low, high] = [low, high].map(|half| at.cast(CastOp::ZExt, half, ty));
                let high = at.binary_int(BinOp::Shl, high, (width / 2).into());
                at.binary(BinOp::Or, low, high)
            }
            (_, _, Some(ty)) if let InstructionData::FuncAddr { func_ref, .. } = data => {
                let address = self.callee(func_ref);
                self.func.before(inst).cast(CastOp::PtrToInt, address, ty)
            }
            _ => return,
        };
        self.func.replace_inst(inst, value);
    }
}
