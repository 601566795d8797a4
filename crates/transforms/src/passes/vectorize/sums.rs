//! Sums of narrow parts in a wide accumulator.
//!
//! It does not matter in which lane a part ends up, so lanes are added to each other before they are widened. To count
//! the newlines among 64 bytes:
//!
//! ```text
//!   64 x i8 in 0..=1    =>  16 x i8 in 0..=4     add the halves, while no lane can overflow
//!                       =>   8 x i16, 4 x i32    widen and add neighbours, which is one instruction
//!                       =>   4 x i64             widen
//! ```

use super::graph::{Range, bits_of, is_within, limits};
use super::narrow::int_type;
use super::stage::{Widener, vector_of};
use crate::tools::recipe::Term;
use loopwright_ir::{BinOp, CastOp, Op, Type, VectorOp};
use loopwright_scev::Sign;

/// Machines add neighbours within registers of this size.
const REGISTER_BITS: u32 = 128;

impl Widener<'_> {
    /// A vector of `ty` whose lanes have the same sum as those of `part`, which are in `range` if read with `sign`.
    pub fn partial_sums(&mut self, mut part: Term, (mut sign, mut range): (Sign, Range), ty: Type) -> Term {
        let doubled = |range: Range| (2 * range.0, 2 * range.1);
        loop {
            let (lane, count) = self.shape(part);
            let (bits, size) = (lane.bits(), lane.bits() * u32::from(count));
            let has_room = bits == bits_of(ty) || is_within(doubled(range), limits(sign, bits));
            if size > REGISTER_BITS && has_room && self.is_dot_product(part) {
                (part, range) = (self.add_pairs(part), doubled(range));
            } else if bits == bits_of(ty) {
                return part;
            } else if size > REGISTER_BITS && has_room {
                let [low, high] = [0, count / 2].map(|start| self.stride(&[part], (start, 1), count / 2));
                (part, range) = (self.binary(BinOp::Add, low, high), doubled(range));
            } else {
                part = self.op(
                    VectorOp::Cast(sign.pick(CastOp::ZExt, CastOp::SExt)),
                    &[part],
                    vector_of(int_type(2 * bits), count),
                );
                if bits < 32 && size >= REGISTER_BITS {
                    (part, range) = (self.add_pairs(part), doubled(range));
                }
                // x86 adds signed halfwords faster, and widens unsigned words faster.
                sign = if bits == 8 || range.0 < 0 { Sign::Signed } else { Sign::Unsigned };
            }
        }
    }

    fn add_pairs(&mut self, part: Term) -> Term {
        let (lane, count) = self.shape(part);
        self.op(VectorOp::AddPairs, &[part], Type::Vector(lane, count / 2))
    }

    /// Whether `part` holds the 32-bit products of signed halfwords, which machines multiply and add in pairs.
    fn is_dot_product(&self, part: Term) -> bool {
        let recipe = &self.stage.recipe;
        let is_halfword = |&factor: &Term| matches!(recipe.as_op(factor), Some((Op::Vector(VectorOp::Cast(CastOp::SExt)), &[source])) if self.shape(source).0.bits() == 16);
        self.shape(part).0.bits() == 32
            && matches!(recipe.as_op(part), Some((Op::Vector(VectorOp::Binary(BinOp::Mul)), factors)) if factors.iter().all(is_halfword))
    }
}
