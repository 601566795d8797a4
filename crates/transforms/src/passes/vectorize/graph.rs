//! What one lane computes: a graph of operations without branches, for any number of lanes.
//!
//! Operations carry no flags that could make poison, so the range of each integer follows from those of its operands.

use crate::tools::recipe::{Recipe, Term};
use loopwright_ir::{BinOp, CastOp, Flags, Int, Type, UnOp, VectorOp};
use loopwright_scev::Sign;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node(u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A value that is computed ahead of the loop.
    Invariant(Term),
    /// `start + step * iteration`
    Counter {
        start: Term,
        step: Term,
    },
    /// A slot of a window, as it is after `stores` windows of this iteration have been stored.
    Load {
        window: usize,
        slot: u16,
        stores: usize,
    },
    /// The header's parameter of this index.
    Carried(usize),
    Freeze(Node),
    /// A freeze that is there only to give undef one value. What becomes of poison does not matter, so it keeps the
    /// range of its operand.
    Definite(Node),
    Op(VectorOp, Flags, SmallVec<[Node; 3]>),
}

/// The least and the greatest value of an integer, read with a sign. A mask is -1 where it holds.
pub type Range = (i128, i128);

/// What a node depends on.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// The header's parameters, one bit for each index.
    pub carried: u64,
    /// How many windows must have been stored before its loads are made.
    pub stores: usize,
}

impl Needs {
    pub fn and(self, other: Self) -> Self {
        Self { carried: self.carried | other.carried, stores: self.stores.max(other.stores) }
    }
}

struct Facts {
    kind: Kind,
    ty: Type,
    range: Range,
    needs: Needs,
    natural_bits: u32,
}

pub struct Graph {
    /// The scalars that are computed ahead of the loop.
    pub ahead: Recipe,
    nodes: Vec<Facts>,
    known: FxHashMap<(Kind, Type), Node>,
    pub(super) narrowed: FxHashMap<(Node, u32), Node>,
}

pub fn bits_of(ty: Type) -> u32 {
    ty.bits(64).unwrap_or(64)
}

/// All numbers of this many bits.
pub fn limits(sign: Sign, bits: u32) -> Range {
    sign.pick((0, (1 << bits) - 1), (-1 << (bits - 1), (1 << (bits - 1)) - 1))
}

pub fn is_within(inner: Range, outer: Range) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

impl Graph {
    pub fn new(ahead: Recipe) -> Self {
        Self { ahead, nodes: Vec::new(), known: FxHashMap::default(), narrowed: FxHashMap::default() }
    }

    fn facts(&self, node: Node) -> &Facts {
        &self.nodes[node.0 as usize]
    }

    pub fn kind(&self, node: Node) -> &Kind {
        &self.facts(node).kind
    }

    /// The type of one lane.
    pub fn ty(&self, node: Node) -> Type {
        self.facts(node).ty
    }

    pub fn bits(&self, node: Node) -> u32 {
        bits_of(self.ty(node))
    }

    pub fn range(&self, node: Node) -> Range {
        self.facts(node).range
    }

    /// Records that `node` is also in `range`.
    pub fn restrict(&mut self, node: Node, range: Range) {
        let known = &mut self.nodes[node.0 as usize].range;
        *known = (known.0.max(range.0), known.1.min(range.1));
    }

    pub fn needs(&self, node: Node) -> Needs {
        self.facts(node).needs
    }

    /// The fewest bits in which the low part of `node` can be computed without packing what it is made of. For a
    /// mask, the width that it has in a register.
    pub fn natural_bits(&self, node: Node) -> u32 {
        self.facts(node).natural_bits
    }

    pub fn as_op(&self, node: Node) -> Option<(VectorOp, &[Node])> {
        if let Kind::Op(op, _, args) = self.kind(node) { Some((*op, args)) } else { None }
    }

    pub fn as_binary(&self, node: Node, kind: BinOp) -> Option<[Node; 2]> {
        self.as_op(node).filter(|&(op, _)| op == VectorOp::Binary(kind))?.1.try_into().ok()
    }

    /// The constant that `node` is, read with a sign.
    pub fn as_int(&self, node: Node) -> Option<i128> {
        if let Kind::Invariant(term) = *self.kind(node) {
            Some(self.ahead.as_int(term)?.signed())
        } else {
            None
        }
    }

    pub fn int(&mut self, ty: Type, number: i128) -> Node {
        let term = self.ahead.int(Int::from_signed(bits_of(ty), number));
        self.add(Kind::Invariant(term), ty, None)
    }

    /// A node whose values are in `range`, if one is known.
    pub fn add(&mut self, kind: Kind, ty: Type, range: Option<Range>) -> Node {
        let key = (kind, ty);
        if let Some(&node) = self.known.get(&key) {
            return node;
        }
        let (node, kind, whole) =
            (Node(self.nodes.len() as u32), key.0.clone(), limits(Sign::Signed, bits_of(ty)));
        let constant = if let Kind::Invariant(term) = kind { self.ahead.as_int(term) } else { None };
        let range = constant.map(|int| (int.signed(), int.signed())).or(range);
        let range = range.filter(|&range| is_within(range, whole)).unwrap_or(whole);
        let needs = match &kind {
            Kind::Invariant(_) | Kind::Counter { .. } => Needs::default(),
            &Kind::Load { stores, .. } => Needs { carried: 0, stores },
            &Kind::Carried(index) => Needs { carried: 1 << index, stores: 0 },
            &Kind::Freeze(operand) | &Kind::Definite(operand) => self.needs(operand),
            Kind::Op(_, _, args) => {
                args.iter().map(|&arg| self.needs(arg)).fold(Needs::default(), Needs::and)
            }
        };
        let natural_bits = self.find_natural_bits(&kind, ty);
        self.nodes.push(Facts { kind, ty, range, needs, natural_bits });
        self.known.insert(key, node);
        node
    }

    fn find_natural_bits(&self, kind: &Kind, ty: Type) -> u32 {
        use {BinOp::*, VectorOp::Binary};
        let widest = |args: &[Node], bits: fn(&Self, Node) -> u32| {
            args.iter().map(|&arg| bits(self, arg)).fold(8, u32::max)
        };
        let bits = match kind {
            Kind::Invariant(_) | Kind::Counter { .. } => 8,
            &Kind::Freeze(mask) if ty == Type::I1 => self.natural_bits(mask),
            Kind::Op(VectorOp::ICmp(_) | VectorOp::FCmp(_), _, args) => widest(args, Self::bits),
            Kind::Op(
                Binary(Add | Sub | Mul | And | Or | Xor)
                | VectorOp::Select
                | VectorOp::Cast(CastOp::ZExt | CastOp::SExt),
                _,
                args,
            ) => widest(args, Self::natural_bits),
            Kind::Op(Binary(Shl | LShr | AShr), _, args) if self.as_int(args[1]).is_some() => {
                self.natural_bits(args[0])
            }
            _ => bits_of(ty).max(8),
        };
        if ty == Type::I1 { bits } else { bits.min(bits_of(ty)) }
    }

    /// The operation as it is. It is computed ahead of the loop if its operands are.
    pub fn plain(&mut self, op: VectorOp, flags: Flags, args: &[Node], ty: Type) -> Node {
        let range = self.find_range(op, args, bits_of(ty));
        let invariant =
            |&arg: &Node| if let Kind::Invariant(term) = *self.kind(arg) { Some(term) } else { None };
        let kind = match op.scalar().zip(args.iter().map(invariant).collect::<Option<SmallVec<[Term; 3]>>>())
        {
            Some((op, terms)) => Kind::Invariant(self.ahead.op(op, flags, &terms, ty)),
            None => Kind::Op(op, flags, args.into()),
        };
        self.add(kind, ty, range)
    }

    /// The range of `node`, read without a sign.
    pub fn unsigned_range(&self, node: Node) -> Range {
        Some(self.range(node)).filter(|range| range.0 >= 0).unwrap_or(limits(Sign::Unsigned, self.bits(node)))
    }

    /// The range of the exact result. It is the range of the real one if that does not wrap.
    fn find_range(&self, op: VectorOp, args: &[Node], bits: u32) -> Option<Range> {
        use BinOp::*;
        let (a, b) = (self.range(args[0]), self.range(args[args.len() - 1]));
        let shift = || self.as_int(args[1]).filter(|amount| (0..bits.into()).contains(amount));
        let are_natural = a.0 >= 0 && b.0 >= 0;
        Some(match op {
            VectorOp::Binary(Add) => (a.0 + b.0, a.1 + b.1),
            VectorOp::Binary(Sub) => (a.0 - b.1, a.1 - b.0),
            VectorOp::Binary(Mul) => {
                let corners = [a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1];
                (corners.into_iter().min()?, corners.into_iter().max()?)
            }
            VectorOp::Binary(And | UMin) if a.0 >= 0 || b.0 >= 0 => {
                (0, self.unsigned_range(args[0]).1.min(self.unsigned_range(args[1]).1))
            }
            VectorOp::Binary(Or | Xor) if are_natural => {
                (0, ((a.1 | b.1) as u128 + 1).next_power_of_two() as i128 - 1)
            }
            VectorOp::Binary(Shl) => (a.0 << shift()?, a.1 << shift()?),
            VectorOp::Binary(AShr) => (a.0 >> shift()?, a.1 >> shift()?),
            VectorOp::Binary(LShr) => (0, self.unsigned_range(args[0]).1 >> shift()?),
            VectorOp::Binary(SMin) => (a.0.min(b.0), a.1.min(b.1)),
            VectorOp::Binary(SMax) => (a.0.max(b.0), a.1.max(b.1)),
            VectorOp::Binary(UMax) if are_natural => (a.0.max(b.0), a.1.max(b.1)),
            VectorOp::Unary(UnOp::Abs) => (0, a.1.max(-a.0)),
            VectorOp::Unary(UnOp::Ctpop) => (0, bits.into()),
            VectorOp::Cast(CastOp::SExt | CastOp::Trunc) => a,
            VectorOp::Cast(CastOp::ZExt) => self.unsigned_range(args[0]),
            VectorOp::Select => (self.range(args[1]).0.min(b.0), self.range(args[1]).1.max(b.1)),
            _ => return None,
        })
    }
}
