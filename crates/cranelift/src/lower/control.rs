//! Branches, switches and traps.

use super::{Lowering, Site, floats};
use crate::error::{Refusal, refuse};
use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    self as clif, BlockArg, BlockCall, InstBuilder, JumpTableData, Opcode, TrapCode, types,
};
use loopwright_ir::{BinOp, Block, Edge, Inst, Op, Value, ValueDef};
use smallvec::SmallVec;
use std::num::NonZeroU8;

/// The code of a trap that cannot be reached, or whose own code CLIF cannot hold.
const OTHER_TRAP: TrapCode = TrapCode::unwrap_user(1);
/// A jump table has at least this many cases, and at most this many entries for each.
const TABLE_CASES: usize = 4;
const TABLE_SPREAD: u128 = 8;

fn trap_code(code: u32) -> TrapCode {
    u8::try_from(code).ok().and_then(NonZeroU8::new).map_or(OTHER_TRAP, TrapCode::from_raw)
}

impl Lowering<'_> {
    /// Something that is not zero exactly if `condition` is `wanted`. A comparison is emitted anew, so that
    /// it fuses with its user.
    fn test(&mut self, condition: Value, wanted: bool) -> Result<clif::Value, Refusal> {
        match self.func.def_op(condition) {
            Some((Op::ICmp(pred), &[a, b])) => {
                self.int_compare(if wanted { pred } else { pred.inverse() }, a, b)
            }
            _ if wanted => self.value(condition),
            Some((Op::FCmp(pred), &[a, b])) => self.float_compare(pred.inverse(), a, b),
            Some((Op::Binary(BinOp::Xor), &[a, b])) if self.func.as_int(b).is_some_and(|b| b.is_one()) => {
                self.value(a)
            }
            _ => {
                let value = self.value(condition)?;
                Ok(self.compare_with(IntCC::Equal, value, 0))
            }
        }
    }

    /// Whether a test for `condition` being `wanted` costs no instruction beyond the comparison.
    fn is_direct(&self, condition: Value, wanted: bool) -> bool {
        match self.func.def_op(condition) {
            Some((Op::ICmp(_), _)) => true,
            Some((Op::FCmp(pred), _)) => floats::is_native(if wanted { pred } else { pred.inverse() }),
            Some((Op::Binary(BinOp::Xor), &[_, b])) if self.func.as_int(b).is_some_and(|b| b.is_one()) => {
                !wanted
            }
            _ => wanted,
        }
    }

    pub(super) fn trap_if(&mut self, condition: Value, fatal: bool, code: u32) -> Result<(), Refusal> {
        let wanted = self.is_direct(condition, true);
        let test = self.test(condition, wanted)?;
        if wanted == fatal {
            self.at.ins().trapnz(test, trap_code(code));
        } else {
            self.at.ins().trapz(test, trap_code(code));
        }
        Ok(())
    }

    pub(super) fn terminator(&mut self, inst: Inst) -> Result<(), Refusal> {
        let func = self.func;
        let (op, args, block) = (func.op(inst), func.args(inst), func.block_of(inst));
        match op {
            Op::Invoke(..) | Op::Resume => return refuse("unwinding"),
            Op::IndirectJump => return refuse("a jump to the address of a block"),
            _ => self.anchor_edges(block)?,
        }
        let edges = func.outgoing(block).iter().map(|&edge| self.edge(edge));
        let edges = edges.collect::<Result<SmallVec<[BlockCall; 2]>, _>>()?;
        match op {
            Op::Jump => self.jump(edges[0]),
            Op::Branch => {
                let preferred = self.later_arm(block);
                let wanted = if self.is_direct(args[0], preferred) { preferred } else { !preferred };
                let test = self.test(args[0], wanted)?;
                self.branch(test, edges[usize::from(!wanted)], edges[usize::from(wanted)]);
            }
            Op::Switch => self.switch(args, &edges)?,
            Op::Return => {
                let values = self.all(args)?;
                self.at.ins().return_(&values);
            }
            Op::Unreachable => drop(self.at.ins().trap(OTHER_TRAP)),
            Op::Trap(code) => drop(self.at.ins().trap(trap_code(code))),
            _ => {
                let args = self.all(args)?;
                self.env.foreign(&mut self.at, &Site { func, inst, args: &args, edges: &edges })?;
            }
        }
        Ok(())
    }

    /// The arm that should come later in the code: the one that leaves the loop, or else the one for false.
    /// Cranelift orders blocks by itself, and puts the first successor last.
    fn later_arm(&self, block: Block) -> bool {
        let merit = |arm: usize| {
            let target = self.func.target(self.func.outgoing(block)[arm]);
            let stays = self.loops.innermost(block).is_some_and(|lp| self.loops.contains(lp, target));
            (!self.is_cold(target), stays)
        };
        merit(0) < merit(1)
    }

    fn edge(&mut self, edge: Edge) -> Result<BlockCall, Refusal> {
        let func = self.func;
        let mut args = SmallVec::<[BlockArg; 8]>::new();
        for &arg in func.edge_args(edge) {
            match func.def(arg) {
                ValueDef::Result(inst, index) if let Op::OpaqueTerminator(payload, _) = func.op(inst) => {
                    args.push(match index.checked_sub(self.env.returned_count(payload)) {
                        None => BlockArg::TryCallRet(index as u32),
                        Some(index) => BlockArg::TryCallExn(index as u32),
                    });
                }
                _ if func.ty(arg).lanes().is_some() => {
                    args.extend(self.passed_vector(arg)?.into_iter().map(BlockArg::Value))
                }
                _ => args.push(BlockArg::Value(self.value(arg)?)),
            }
        }
        Ok(self.at.func.dfg.block_call(self.blocks[func.target(edge)].unwrap(), &args))
    }

    fn jump(&mut self, edge: BlockCall) {
        self.at.ins().Jump(Opcode::Jump, types::INVALID, edge);
    }

    fn branch(&mut self, test: clif::Value, taken: BlockCall, otherwise: BlockCall) {
        let ty = self.type_of(test);
        self.at.ins().Brif(Opcode::Brif, ty, taken, otherwise, test);
    }

    /// A binary search whose leaves are single cases and jump tables.
    fn switch(&mut self, args: &[Value], edges: &[BlockCall]) -> Result<(), Refusal> {
        let (value, default) = (self.value(args[0])?, edges[0]);
        let numbers = args[1..].iter().filter_map(|&case| self.func.as_int(case)).map(|case| case.unsigned());
        let mut cases: Vec<(u128, BlockCall)> = numbers.zip(edges[1..].iter().copied()).collect();
        cases.sort_unstable_by_key(|&(number, _)| number);
        let Some(first) = self.at.current_block() else { return Ok(()) };
        let mut pending = vec![(first, &cases[..])];
        while let Some((block, cases)) = pending.pop() {
            if block != first {
                self.continue_in(block, first);
            }
            let fallback = default.deep_clone(&mut self.at.func.dfg.value_lists);
            let mut later = |dfg: &mut clif::DataFlowGraph, cases| {
                let block = dfg.make_block();
                pending.push((block, cases));
                dfg.block_call(block, &[])
            };
            match *cases {
                [] => self.jump(fallback),
                [(number, edge), ref rest @ ..] if cases.len() < TABLE_CASES => {
                    let otherwise =
                        if rest.is_empty() { fallback } else { later(&mut self.at.func.dfg, rest) };
                    let test = self.compare_with(IntCC::Equal, value, number);
                    self.branch(test, edge, otherwise);
                }
                [(least, _), .., (most, _)] if most - least < TABLE_SPREAD * cases.len() as u128 => {
                    self.jump_table(value, cases, fallback);
                }
                _ => {
                    let (low, high) = cases.split_at(cases.len() / 2);
                    let test = self.compare_with(IntCC::UnsignedLessThan, value, high[0].0);
                    let [above, below] = [high, low].map(|half| later(&mut self.at.func.dfg, half));
                    self.branch(test, below, above);
                }
            }
        }
        Ok(())
    }

    fn jump_table(&mut self, value: clif::Value, cases: &[(u128, BlockCall)], default: BlockCall) {
        let least = cases[0].0;
        let mut table = Vec::new();
        for &(number, edge) in cases {
            let pool = &mut self.at.func.dfg.value_lists;
            table.resize_with((number - least) as usize, || default.deep_clone(pool));
            table.push(edge);
        }
        let mut index = if least == 0 { value } else { self.emit_with(Opcode::Isub, value, least) };
        if self.type_of(index).bits() > 32 {
            let within = self.compare_with(IntCC::UnsignedLessThan, index, table.len() as u128);
            let (low, beyond) = (self.resize(index, types::I32, false), self.constant(types::I32, u128::MAX));
            index = self.at.ins().select(within, low, beyond);
        }
        let index = self.resize(index, types::I32, false);
        let table = self.at.func.create_jump_table(JumpTableData::new(default, &table));
        self.at.ins().br_table(index, table);
    }
}
