//! Vectors, cut into registers of 128 bits.
//!
//! An `i32x16` is four values of CLIF's `i32x4`, and an `i32x2` the low half of one. A mask has lanes of all ones or
//! all zeros, as wide as the lanes that were compared, and changes its width where it meets others.
//!
//! The shapes here are those that Cranelift's rules turn into one instruction, such as `iadd_pairwise` of the two
//! halves of a widened product, which is `pmaddwd`.

mod casts;
mod lanewise;
mod shuffles;

use super::{Lowering, Values};
use crate::error::{Refusal, refuse};
use cranelift_codegen::ir::{self as clif, Endianness, InstBuilder, MemFlagsData, types};
use loopwright_ir::{Access, Constant, Inst, Lane, Op, Type, Value, VectorOp};

const REGISTER_BITS: u32 = 128;

/// The registers of one vector. The lanes of the last one beyond `count` hold anything.
#[derive(Clone)]
pub(super) struct Parts {
    registers: Values,
    /// The type of each register.
    ty: clif::Type,
    count: usize,
}

impl Parts {
    fn lanes_per_register(&self) -> usize {
        self.ty.lane_count() as usize
    }
}

/// The register whose lanes are integers of this width.
fn integers(bits: u32) -> clif::Type {
    match bits {
        ..=8 => types::I8X16,
        16 => types::I16X8,
        32 => types::I32X4,
        _ => types::I64X2,
    }
}

/// The register for lanes of this type. A mask that comes from nowhere in particular has bytes.
fn register_type(lane: Lane) -> clif::Type {
    match lane {
        Lane::F32 => types::F32X4,
        Lane::F64 => types::F64X2,
        _ => integers(lane.bits()),
    }
}

fn registers_for(ty: clif::Type, count: usize) -> usize {
    count.div_ceil(ty.lane_count() as usize)
}

impl Lowering<'_> {
    fn shape(&self, value: Value) -> (Lane, usize) {
        self.func.ty(value).lanes().map_or((Lane::I8, 1), |(lane, count)| (lane, count.into()))
    }

    /// Gives `block` the parameters that a vector parameter takes.
    pub(super) fn declare_vector(&mut self, block: clif::Block, param: Value) {
        let (lane, count) = self.shape(param);
        let ty = register_type(lane);
        let registers =
            (0..registers_for(ty, count)).map(|_| self.at.func.dfg.append_block_param(block, ty)).collect();
        self.vectors.insert(param, Parts { registers, ty, count });
    }

    /// The arguments for those parameters.
    pub(super) fn passed_vector(&mut self, arg: Value) -> Result<Values, Refusal> {
        Ok(self.parts_as(arg, register_type(self.shape(arg).0))?.registers)
    }

    fn parts(&mut self, value: Value) -> Result<Parts, Refusal> {
        let (lane, count) = self.shape(value);
        match (self.vectors.get(&value), self.func.as_constant(value)) {
            (Some(parts), _) => Ok(parts.clone()),
            (_, Some(Constant::Bits(_) | Constant::Poison | Constant::Undef)) => {
                let ty = register_type(lane);
                Ok(self.repeated(ty, count, |lowering| lowering.filled(ty, 0)))
            }
            _ => refuse("a vector that is no result and no zero"),
        }
    }

    /// `value` in registers of type `ty`, which only a mask may not have already.
    fn parts_as(&mut self, value: Value, ty: clif::Type) -> Result<Parts, Refusal> {
        if self.func.is_constant(value) {
            return Ok(self.repeated(ty, self.shape(value).1, |lowering| lowering.filled(ty, 0)));
        }
        let parts = self.parts(value)?;
        if let Some((Op::Vector(VectorOp::Splat), _)) = self.func.def_op(value) {
            // All bits of such a mask are equal.
            return Ok(
                self.repeated(ty, parts.count, |lowering| lowering.reinterpret(parts.registers[0], ty))
            );
        }
        Ok(self.resize_mask(parts, ty))
    }

    fn repeated(
        &mut self,
        ty: clif::Type,
        count: usize,
        make: impl FnOnce(&mut Self) -> clif::Value,
    ) -> Parts {
        Parts { registers: Values::from_elem(make(self), registers_for(ty, count)), ty, count }
    }

    /// A register with these bits in each lane.
    fn filled(&mut self, ty: clif::Type, bits: u128) -> clif::Value {
        let lane = &bits.to_le_bytes()[..ty.lane_type().bytes() as usize];
        self.vector_constant(ty, &lane.repeat(ty.lane_count() as usize))
    }

    fn vector_constant(&mut self, ty: clif::Type, bytes: &[u8]) -> clif::Value {
        let handle = self.at.func.dfg.constants.insert(bytes.into());
        self.at.ins().vconst(ty, handle)
    }

    fn reinterpret(&mut self, register: clif::Value, ty: clif::Type) -> clif::Value {
        if self.type_of(register) == ty {
            return register;
        }
        self.at.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), register)
    }

    /// Lowers `inst` if it takes or gives a vector, and returns whether it does.
    pub(super) fn vector_inst(&mut self, inst: Inst) -> Result<bool, Refusal> {
        let func = self.func;
        let (op, args) = (func.op(inst), func.args(inst));
        let is_vector = |value: Value| matches!(func.ty(value), Type::Vector(..));
        let parts = match op {
            Op::Store(access) if is_vector(args[1]) => return self.store_vector(inst, access).map(|()| true),
            Op::Vector(VectorOp::Extract(lane)) => {
                self.values[func.result(inst)] = self.extract(args[0], lane.into())?.into();
                return Ok(true);
            }
            Op::Vector(VectorOp::Reduce(kind)) => {
                self.values[func.result(inst)] = self.reduce(kind, args[0])?.into();
                return Ok(true);
            }
            Op::Vector(kind) => self.vector_operation(inst, kind)?,
            Op::Load(access) if is_vector(func.result(inst)) => self.load_vector(inst, access)?,
            Op::Freeze if is_vector(args[0]) => self.parts(args[0])?,
            Op::Select if is_vector(args[1]) => {
                let (condition, mut chosen) = (self.value(args[0])?, self.parts(args[1])?);
                let others = self.parts_as(args[2], chosen.ty)?.registers;
                for (register, other) in chosen.registers.iter_mut().zip(others) {
                    *register = self.at.ins().select(condition, *register, other);
                }
                chosen
            }
            _ => return Ok(false),
        };
        self.vectors.insert(func.result(inst), parts);
        Ok(true)
    }

    fn vector_operation(&mut self, inst: Inst, op: VectorOp) -> Result<Parts, Refusal> {
        let (args, (lane, count)) = (self.func.args(inst), self.shape(self.func.result(inst)));
        let ty = register_type(lane);
        match op {
            VectorOp::Splat => {
                let scalar = self.number(args[0], lane == Lane::I1)?;
                Ok(self.repeated(ty, count, |lowering| lowering.at.ins().splat(ty, scalar)))
            }
            VectorOp::Pack => {
                let scalars = args
                    .iter()
                    .map(|&arg| self.number(arg, lane == Lane::I1))
                    .collect::<Result<Values, _>>()?;
                Ok(match self.constant_bytes(args, lane) {
                    Some(bytes) => {
                        let registers =
                            bytes.chunks(16).map(|bytes| self.vector_constant(ty, bytes)).collect();
                        Parts { registers, ty, count }
                    }
                    None => self.pack(ty, &scalars),
                })
            }
            VectorOp::Stride { .. } | VectorOp::Interleave => self.shuffle(op, args, count),
            VectorOp::AddPairs => self.add_pairs(args[0]),
            VectorOp::Cast(kind) => self.cast_lanes(kind, self.func.flags(inst), args[0], lane),
            _ => self.lanewise(op, args, lane),
        }
    }

    /// The bytes of whole registers that hold these constants.
    fn constant_bytes(&self, scalars: &[Value], lane: Lane) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        for &scalar in scalars {
            let Constant::Bits(bits) = self.func.as_constant(scalar).filter(|_| lane != Lane::I1)? else {
                return None;
            };
            bytes.extend(&bits.to_le_bytes()[..lane.bits() as usize / 8]);
        }
        bytes.resize(bytes.len().next_multiple_of(16), 0);
        Some(bytes)
    }

    /// The other lanes hold anything. Cranelift for x86 panics on a `scalar_to_vector` of a byte.
    fn in_first_lane(&mut self, ty: clif::Type, scalar: clif::Value) -> clif::Value {
        if ty == types::I8X16 {
            self.at.ins().splat(ty, scalar)
        } else {
            self.at.ins().scalar_to_vector(ty, scalar)
        }
    }

    fn pack(&mut self, ty: clif::Type, scalars: &[clif::Value]) -> Parts {
        let register = |scalars: &[clif::Value]| {
            let first = self.in_first_lane(ty, scalars[0]);
            (1..)
                .zip(&scalars[1..])
                .fold(first, |register, (lane, &scalar)| self.at.ins().insertlane(register, scalar, lane))
        };
        Parts {
            registers: scalars.chunks(ty.lane_count() as usize).map(register).collect(),
            ty,
            count: scalars.len(),
        }
    }

    fn lane(&mut self, parts: &Parts, at: usize) -> clif::Value {
        let each = parts.lanes_per_register();
        self.at.ins().extractlane(parts.registers[at / each], (at % each) as u8)
    }

    fn extract(&mut self, vector: Value, at: usize) -> Result<clif::Value, Refusal> {
        let parts = self.parts(vector)?;
        let lane = self.lane(&parts, at);
        Ok(if self.shape(vector).0 == Lane::I1 {
            self.compare_with(clif::condcodes::IntCC::NotEqual, lane, 0)
        } else {
            lane
        })
    }

    /// The pieces in which the last, partial register of an access moves: the integer type of each, and its position
    /// among lanes of that type. The largest come first, so each lies at a multiple of its size.
    fn leftover(size: u32) -> impl Iterator<Item = (clif::Type, u8, i32)> {
        let whole = size / 16 * 16;
        super::memory::pieces(size - whole)
            .map(move |(offset, piece)| (piece, (offset as u32 / piece.bytes()) as u8, whole as i32 + offset))
    }

    fn load_vector(&mut self, inst: Inst, access: Access) -> Result<Parts, Refusal> {
        let (lane, count) = self.shape(self.func.result(inst));
        let ((base, at), ty) = (self.place(self.func.args(inst)[0])?, register_type(lane));
        let flags = self.access_flags(inst, access.align() >= 16)?;
        let whole =
            (0..access.size() as i32 / 16).map(|index| self.at.ins().load(ty, flags, base, at + 16 * index));
        let (mut registers, mut last): (Values, _) = (whole.collect(), None);
        for (piece, position, offset) in Self::leftover(access.size()) {
            let (loaded, view) =
                (self.at.ins().load(piece, flags, base, at + offset), integers(piece.bits()));
            last = Some(match last.map(|last| self.reinterpret(last, view)) {
                Some(last) => self.at.ins().insertlane(last, loaded, position),
                None => self.in_first_lane(view, loaded),
            });
        }
        registers.extend(last.map(|last| self.reinterpret(last, ty)));
        Ok(Parts { registers, ty, count })
    }

    fn store_vector(&mut self, inst: Inst, access: Access) -> Result<(), Refusal> {
        let args = self.func.args(inst);
        let ((base, at), Parts { registers, .. }) = (self.place(args[0])?, self.parts(args[1])?);
        let flags = self.access_flags(inst, access.align() >= 16)?;
        for (index, &register) in (0..access.size() as i32 / 16).zip(&registers) {
            self.at.ins().store(flags, register, base, at + 16 * index);
        }
        for (piece, position, offset) in Self::leftover(access.size()) {
            let last = self.reinterpret(registers[registers.len() - 1], integers(piece.bits()));
            let bits = self.at.ins().extractlane(last, position);
            self.at.ins().store(flags, bits, base, at + offset);
        }
        Ok(())
    }
}
