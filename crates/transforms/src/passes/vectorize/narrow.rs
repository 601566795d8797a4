//! Computing in the narrowest lanes that give the same result, since a register holds more of those.
//!
//! ```text
//!   trunc8((zext32(x) * zext32(k) + 255) >> 8)       the shift needs bits 8 to 15 of the sum,
//!   trunc8((zext16(x) * zext16(k) + 255) >> 8)       and low bits of a sum or a product need only low bits
//! ```

use super::graph::{Graph, Kind, Node, is_within, limits};
use loopwright_ir::{BinOp, CastOp, Flags, Type, VectorOp};
use loopwright_scev::Sign;
use smallvec::SmallVec;

pub fn int_type(bits: u32) -> Type {
    Type::Int(bits as u8)
}

/// What `op` becomes on the low bits of numbers that fit them if read with `sign`.
pub fn on_narrow_lanes(op: BinOp, sign: Sign) -> BinOp {
    match (op, sign) {
        (BinOp::SMin, Sign::Unsigned) => BinOp::UMin,
        (BinOp::SMax, Sign::Unsigned) => BinOp::UMax,
        _ => op,
    }
}

impl Graph {
    pub fn fits(&self, node: Node, sign: Sign, bits: u32) -> bool {
        is_within(self.range(node), limits(sign, bits))
    }

    /// The fewest bits below their own that hold all of these integers at no cost, and how to read those bits.
    pub fn narrowest(&self, nodes: &[Node]) -> Option<(u32, Sign)> {
        let natural = nodes.iter().map(|&node| self.natural_bits(node)).max()?;
        let widths = [8, 16, 32].into_iter().filter(|bits| (natural..self.bits(nodes[0])).contains(bits));
        let mut readings = widths.flat_map(|bits| [(bits, Sign::Signed), (bits, Sign::Unsigned)]);
        readings.find(|&(bits, sign)| nodes.iter().all(|&node| self.fits(node, sign, bits)))
    }

    /// The integer `node`, extended or truncated to `bits`.
    pub fn resize(&mut self, node: Node, sign: Sign, bits: u32) -> Node {
        if bits <= self.bits(node) {
            return self.low(node, bits);
        }
        let (source, kind) = match (self.as_op(node), sign) {
            (Some((VectorOp::Cast(kind @ CastOp::ZExt), &[source])), _)
            | (Some((VectorOp::Cast(kind @ CastOp::SExt), &[source])), Sign::Signed) => (source, kind),
            _ => (node, sign.pick(CastOp::ZExt, CastOp::SExt)),
        };
        self.plain(VectorOp::Cast(kind), Flags::empty(), &[source], int_type(bits))
    }

    /// The low `bits` of the integer `node`, at least 8.
    pub fn low(&mut self, node: Node, bits: u32) -> Node {
        if bits == self.bits(node) {
            return node;
        } else if let Some(&known) = self.narrowed.get(&(node, bits)) {
            return known;
        }
        let natural = self.natural_bits(node);
        let narrow = match self.low_of_operands(node, bits.max(natural)).filter(|_| natural < self.bits(node))
        {
            Some(narrower) => self.pack(narrower, node, bits),
            None => self.pack(node, node, bits),
        };
        self.narrowed.insert((node, bits), narrow);
        narrow
    }

    /// A node of at least `bits` that has the same low bits as `node`.
    fn low_of_operands(&mut self, node: Node, bits: u32) -> Option<Node> {
        use BinOp::*;
        let ty = int_type(bits);
        let (op, args) = match self.kind(node).clone() {
            _ if bits == self.bits(node) => return None,
            Kind::Counter { start, step } => {
                let [start, step] = [start, step].map(|term| self.ahead.resize(term, ty, false));
                return Some(self.add(Kind::Counter { start, step }, ty, Some(self.range(node))));
            }
            Kind::Op(op, _, args) => (op, args),
            _ => return None,
        };
        let amount = |graph: &Self| graph.as_int(args[1]).and_then(|amount| u32::try_from(amount).ok());
        match op {
            VectorOp::Cast(CastOp::ZExt) => Some(self.resize(args[0], Sign::Unsigned, bits)),
            VectorOp::Cast(CastOp::SExt) => Some(self.resize(args[0], Sign::Signed, bits)),
            VectorOp::Binary(Shl) if amount(self)? >= bits => Some(self.int(ty, 0)),
            VectorOp::Binary(Add | Sub | Mul | And | Or | Xor | Shl) | VectorOp::Select => {
                let low = |arg: Node| if self.ty(arg) == Type::I1 { arg } else { self.low(arg, bits) };
                let args: SmallVec<[Node; 3]> = args.into_iter().map(low).collect();
                Some(self.plain(op, Flags::empty(), &args, ty))
            }
            VectorOp::Binary(LShr | AShr) => {
                let needed = amount(self)?
                    .checked_add(bits)?
                    .checked_next_power_of_two()
                    .filter(|&needed| needed < self.bits(node))?;
                let args = [args[0], args[1]].map(|arg| self.low(arg, needed));
                Some(self.plain(VectorOp::Binary(LShr), Flags::empty(), &args, int_type(needed)))
            }
            _ => None,
        }
    }

    /// Truncates `node`, whose low `bits` are those of `wide`. A machine packs numbers that fit in fewer steps.
    fn pack(&mut self, node: Node, wide: Node, bits: u32) -> Node {
        if self.bits(node) == bits {
            return node;
        }
        // After a right shift, `node` is wider than that, and differs from `wide` in its upper bits.
        let is_same_number = self.bits(node) == self.natural_bits(wide);
        let fits =
            |sign: &Sign| self.fits(node, *sign, bits) || is_same_number && self.fits(wide, *sign, bits);
        let flags = [Sign::Unsigned, Sign::Signed].into_iter().filter(fits).map(Sign::no_wrap).collect();
        self.plain(VectorOp::Cast(CastOp::Trunc), flags, &[node], int_type(bits))
    }
}
