//! Moving lanes about. Each register of the result is gathered from the registers that hold its lanes.

use super::super::Lowering;
use super::{Parts, registers_for};
use crate::error::Refusal;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use loopwright_ir::{Op, Value, VectorOp};

impl Lowering<'_> {
    /// The bytes at these positions of two registers in a row, as an `i8x16`.
    pub(super) fn shuffle_bytes(&mut self, pair: [clif::Value; 2], positions: [u8; 16]) -> clif::Value {
        let [a, b] = pair.map(|register| self.reinterpret(register, types::I8X16));
        let positions = self.at.func.dfg.immediates.push(positions[..].into());
        self.at.ins().shuffle(a, b, positions)
    }

    pub(super) fn shuffle(&mut self, op: VectorOp, args: &[Value], count: usize) -> Result<Parts, Refusal> {
        if op == VectorOp::Interleave
            && let Some((whole, order)) = self.as_reordering(args)
        {
            let (whole, slots) = (self.parts(whole)?, order.len());
            return Ok(self.select_lanes(&[whole], count, |at| at - at % slots + order[at % slots]));
        }
        let ty = self.parts(args[0])?.ty;
        let operands = args.iter().map(|&arg| self.parts_as(arg, ty)).collect::<Result<Vec<_>, _>>()?;
        Ok(match (op, &operands[..]) {
            // Two rounds of plain interleaving are fewer instructions than gathering from four registers.
            (VectorOp::Interleave, [a, b, c, d]) => {
                let halves =
                    [[a, c], [b, d]].map(|pair| self.permute(op, &pair.map(Parts::clone), count / 2));
                self.permute(op, &halves, count)
            }
            (VectorOp::Stride { start: start @ 0..4, step: 4 }, [whole]) if whole.count == 4 * count => {
                let every_other = |start: u16| VectorOp::Stride { start, step: 2 };
                let half = self.permute(every_other(start % 2), &operands, 2 * count);
                self.permute(every_other(start / 2), &[half], count)
            }
            _ => self.permute(op, &operands, count),
        })
    }

    /// If `value` is one slot of each group of another vector: that vector, the slot, and the size of a group.
    pub(super) fn as_slot(&self, value: Value) -> Option<(Value, u16, usize)> {
        let (Op::Vector(VectorOp::Stride { start, step }), &[whole]) = self.func.def_op(value)? else {
            return None;
        };
        let slots = usize::try_from(step).ok().filter(|&slots| usize::from(start) < slots)?;
        (self.shape(whole).1 == slots * self.shape(value).1).then_some((whole, start, slots))
    }

    /// If interleaving `members` only reorders the slots of one vector: that vector, and the slot that each member is.
    fn as_reordering(&self, members: &[Value]) -> Option<(Value, Vec<usize>)> {
        let whole = self.as_slot(members[0])?.0;
        let slot = |&member: &Value| {
            self.as_slot(member)
                .filter(|slot| (slot.0, slot.2) == (whole, members.len()))
                .map(|slot| usize::from(slot.1))
        };
        Some((whole, members.iter().map(slot).collect::<Option<_>>()?))
    }

    pub(super) fn permute(&mut self, op: VectorOp, operands: &[Parts], count: usize) -> Parts {
        self.select_lanes(operands, count, |at| {
            op.source_lane(operands.len(), operands[0].count, at).unwrap_or(0)
        })
    }

    /// A vector of `count` lanes, each from the place that `source_lane` names among all the `operands`.
    fn select_lanes(
        &mut self,
        operands: &[Parts],
        count: usize,
        source_lane: impl Fn(usize) -> usize,
    ) -> Parts {
        let (Parts { ty, count: length, .. }, each) = (operands[0].clone(), operands[0].lanes_per_register());
        // A source is named by its position, not its value: the registers of a splat are all one, and telling them
        // apart keeps the patterns that need no more than SSE2.
        let source = |at: usize| {
            let lane = source_lane(at.min(count - 1));
            (lane / length * length.div_ceil(each) + lane % length / each, lane % length % each)
        };
        let all: Vec<clif::Value> =
            operands.iter().flat_map(|parts| parts.registers.iter().copied()).collect();
        let register = |index: usize| {
            self.gather(ty, &all, &(index * each..(index + 1) * each).map(source).collect::<Vec<_>>())
        };
        Parts { registers: (0..registers_for(ty, count)).map(register).collect(), ty, count }
    }

    /// A register with the given lanes, each named by its register among `all` and its place there.
    fn gather(&mut self, ty: clif::Type, all: &[clif::Value], lanes: &[(usize, usize)]) -> clif::Value {
        let size = ty.lane_type().bytes() as usize;
        let mut sources: Vec<usize> = Vec::new();
        lanes.iter().for_each(|&(source, _)| sources.extend((!sources.contains(&source)).then_some(source)));
        if let [source] = sources[..] {
            if lanes.iter().map(|&(_, lane)| lane).eq(0..lanes.len()) {
                return all[source];
            }
            sources.push(source);
        }
        // The first shuffle takes from two sources. Each later one keeps what is in place, and adds one more.
        let mut gathered = all[sources[0]];
        for (round, &next) in sources.iter().enumerate().skip(1) {
            let position = |byte: usize| match lanes[byte / size] {
                (source, lane) if round == 1 && source == sources[0] => lane * size + byte % size,
                (source, lane) if source == next => 16 + lane * size + byte % size,
                _ => byte,
            };
            gathered =
                self.shuffle_bytes([gathered, all[next]], std::array::from_fn(|byte| position(byte) as u8));
        }
        self.reinterpret(gathered, ty)
    }

    pub(super) fn add_pairs(&mut self, value: Value) -> Result<Parts, Refusal> {
        let parts = self.parts(value)?;
        let (ty, count) = (parts.ty, parts.count / 2);
        if ty != types::I64X2 {
            let sums =
                self.in_pairs(parts, ty, |lowering, [low, high]| lowering.at.ins().iadd_pairwise(low, high));
            return Ok(Parts { count, ..sums });
        }
        let operands = [parts];
        let [mut even, odd] =
            [0, 1].map(|start| self.permute(VectorOp::Stride { start, step: 2 }, &operands, count));
        even.registers
            .iter_mut()
            .zip(odd.registers)
            .for_each(|(sum, odd)| *sum = self.at.ins().iadd(*sum, odd));
        Ok(even)
    }
}
