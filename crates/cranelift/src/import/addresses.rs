//! Which integers are addresses.
//!
//! CLIF has no pointer type, but the analyses want `base + offset` with a base that a loop does not change.
//! We go back from each access, through sums, selections and block parameters, and at a sum follow the
//! operand that looks more like a base. Where the trail ends, the integer is converted to a pointer that may
//! reach anything, so every guess is sound.

use super::Order;
use super::linear::Bases;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Type, Value, ValueDef};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

/// A constant below this is taken for an offset.
const LOWEST_ADDRESS: i64 = 1 << 24;

/// How much a value looks like the base of an address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    /// A small constant, a product, an extension, or something that is used as a factor.
    #[default]
    Number,
    /// A large constant, or a difference of two possible addresses.
    Unlikely,
    /// A parameter, or the result of a load or a call.
    Possible,
    /// The address of a stack slot, a symbol or a linear memory, or a parameter that the caller calls a pointer.
    Certain,
}

#[derive(Clone, Copy, Default)]
struct Guess {
    likeness: Likeness,
    /// The position of the defining block. Of two equals, the earlier is invariant in more loops.
    position: u32,
    used_as_number: bool,
    /// A parameter that receives the result of a `try_call`, which no conversion can precede.
    keeps_type: bool,
    is_address: bool,
}

pub(super) struct Addresses(SecondaryMap<Value, Guess>);

/// The address operand of a plain load or store.
pub(super) fn accessed(func: &Function, inst: Inst) -> Option<Value> {
    match func.dfg.insts[inst] {
        InstructionData::Load { arg, .. } | InstructionData::Store { args: [_, arg], .. } => {
            Some(func.dfg.resolve_aliases(arg))
        }
        _ => None,
    }
}

impl Addresses {
    pub fn infer(func: &Function, order: &Order, pointer: Type, certain: &[Value], bases: &Bases) -> Self {
        let dfg = &func.dfg;
        let insts = || order.blocks().iter().flat_map(|&block| func.layout.block_insts(block));
        let mut this = Self(SecondaryMap::with_capacity(dfg.num_values()));
        let mut pending = Vec::new();
        let mut incoming = SecondaryMap::<Value, SmallVec<[Value; 2]>>::new();
        for inst in insts() {
            pending.extend(accessed(func, inst).filter(|&address| dfg.value_type(address) == pointer));
            let data = &dfg.insts[inst];
            if matches!(data.opcode(), Opcode::Imul | Opcode::Ishl) {
                for &arg in dfg.inst_args(inst) {
                    this.0[dfg.resolve_aliases(arg)].used_as_number = true;
                }
            }
            for call in data.branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
                let params = dfg.block_params(call.block(&dfg.value_lists));
                for (&param, arg) in params.iter().zip(call.args(&dfg.value_lists)) {
                    match arg.as_value() {
                        Some(arg) => incoming[param].push(dfg.resolve_aliases(arg)),
                        None => this.0[param].keeps_type = true,
                    }
                }
            }
        }

        for (position, &block) in (0..).zip(order.blocks()) {
            for &param in dfg.block_params(block) {
                // What a back edge brings is still rated as a number, so the first value decides.
                let first = incoming[param].iter().map(|&arg| this.0[arg].likeness).max();
                this.rate(param, first.unwrap_or(Likeness::Possible), position);
            }
            if position == 0 {
                certain.iter().for_each(|&param| this.rate(param, Likeness::Certain, 0));
            }
            for inst in func.layout.block_insts(block) {
                for &result in dfg.inst_results(inst).iter().filter(|&&v| dfg.value_type(v) == pointer) {
                    let is_base = bases.contains_key(&inst);
                    this.rate(
                        result,
                        if is_base { Likeness::Certain } else { this.likeness(func, inst) },
                        position,
                    );
                }
            }
        }

        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut this.0[value].is_address, true) {
                continue;
            }
            match dfg.value_def(value) {
                ValueDef::Param(..) if !this.0[value].keeps_type => pending.extend(&incoming[value]),
                ValueDef::Result(inst, _) => match dfg.insts[inst].opcode() {
                    Opcode::Select => {
                        pending.extend(dfg.inst_args(inst)[1..].iter().map(|&arm| dfg.resolve_aliases(arm)));
                    }
                    _ => pending.extend(this.split(func, inst).map(|(base, _)| base)),
                },
                _ => {}
            }
        }
        certain.iter().for_each(|&param| this.0[param].is_address = true);
        this
    }

    fn rate(&mut self, value: Value, likeness: Likeness, position: u32) {
        let guess = &mut self.0[value];
        let overruled = guess.used_as_number && likeness != Likeness::Certain;
        (guess.likeness, guess.position) = (if overruled { Likeness::Number } else { likeness }, position);
    }

    fn likeness(&self, func: &Function, inst: Inst) -> Likeness {
        let data = &func.dfg.insts[inst];
        let arg = |index: usize| self.0[func.dfg.resolve_aliases(func.dfg.inst_args(inst)[index])].likeness;
        match (data.opcode(), data) {
            (_, InstructionData::UnaryImm { imm, .. }) if imm.bits() >= LOWEST_ADDRESS => Likeness::Unlikely,
            (Opcode::StackAddr | Opcode::SymbolValue | Opcode::TlsValue, _) => Likeness::Certain,
            (Opcode::Iadd | Opcode::UaddOverflowTrap, _) => arg(0).max(arg(1)),
            (Opcode::Isub, _) if arg(1) == Likeness::Number => arg(0),
            (Opcode::Isub, _) => arg(0).min(Likeness::Unlikely),
            (Opcode::Select | Opcode::SelectSpectreGuard, _) => arg(1).max(arg(2)),
            (Opcode::Load | Opcode::GetPinnedReg | Opcode::Call | Opcode::CallIndirect, _) => {
                Likeness::Possible
            }
            _ => Likeness::Number,
        }
    }

    /// The base and the offset of a sum or a difference.
    pub fn split(&self, func: &Function, inst: Inst) -> Option<(Value, Value)> {
        let InstructionData::Binary { opcode: opcode @ (Opcode::Iadd | Opcode::Isub), args } =
            func.dfg.insts[inst]
        else {
            return None;
        };
        let [a, b] = args.map(|arg| func.dfg.resolve_aliases(arg));
        let merit = |value: Value| (self.0[value].likeness, std::cmp::Reverse(self.0[value].position));
        let (base, offset) = if opcode == Opcode::Iadd && merit(b) > merit(a) { (b, a) } else { (a, b) };
        (self.0[base].likeness != Likeness::Number).then_some((base, offset))
    }

    /// Whether an access is reached from `value`.
    pub fn contains(&self, value: Value) -> bool {
        self.0[value].is_address
    }

    /// Whether the parameter of a block that is not the entry becomes a pointer.
    pub fn is_pointer_param(&self, param: Value) -> bool {
        self.0[param].is_address && !self.0[param].keeps_type
    }
}
