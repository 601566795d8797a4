//! Recipes: code that a plan works out, costs and keeps, and that `apply` emits.

use super::cost;
use super::fold::build;
use loopwright_ir::semantics::{Outcome, Shape, evaluate};
use loopwright_ir::{
    BinOp, Builder, CastOp, Constant, Flags, Function, Int, IntPred, Op, OverflowOp, Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// A value of a recipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Node {
    Existing(Value),
    Constant(Constant),
    /// The input of this number, which does not exist until `apply` binds it.
    Input(usize),
    Op(Op, Flags, SmallVec<[Term; 3]>),
    /// The second result of an overflow operation.
    Overflowed(Term),
}

/// Operations without effects that are in no function yet. Constants fold and equal terms are shared.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    nodes: Vec<(Node, Type)>,
    terms: FxHashMap<(Node, Type), Term>,
    emitted: FxHashMap<Term, Value>,
}

impl Recipe {
    fn intern(&mut self, node: Node, ty: Type) -> Term {
        *self.terms.entry((node, ty)).or_insert_with_key(|key| {
            self.nodes.push(key.clone());
            Term(self.nodes.len() as u32 - 1)
        })
    }

    /// A value of the function, which must be available wherever the recipe is emitted.
    pub fn value(&mut self, func: &Function, value: Value) -> Term {
        self.intern(func.as_constant(value).map_or(Node::Existing(value), Node::Constant), func.ty(value))
    }

    pub fn constant(&mut self, ty: Type, constant: Constant) -> Term {
        self.intern(Node::Constant(constant), ty)
    }

    pub fn int(&mut self, int: impl Into<Int>) -> Term {
        let int = int.into();
        self.constant(int.ty(), Constant::Bits(int.unsigned()))
    }

    /// The constant `number`, of the type of the integer `like`.
    pub fn int_like(&mut self, like: Term, number: i128) -> Term {
        self.int(Int::from_signed(self.ty(like).int_width().unwrap_or(128), number))
    }

    /// A value that `apply` will make and [`bind`](Self::bind).
    pub fn input(&mut self, ty: Type) -> Term {
        self.intern(Node::Input(self.nodes.len()), ty)
    }

    pub fn ty(&self, term: Term) -> Type {
        self.nodes[term.0 as usize].1
    }

    pub fn as_int(&self, term: Term) -> Option<Int> {
        let (Node::Constant(Constant::Bits(bits)), ty) = self.nodes[term.0 as usize] else { return None };
        Some(Int::new(ty.int_width()?, bits))
    }

    /// Any operation with one result. The caller sees to it that a division cannot fail.
    pub fn op(&mut self, op: Op, flags: Flags, args: &[Term], ty: Type) -> Term {
        let bits: Option<SmallVec<[_; 3]>> =
            args.iter().map(|&arg| Some(Some(self.as_int(arg)?.unsigned()))).collect();
        if let (Some(bits), Some(&first), Some(width)) = (bits, args.first(), ty.int_width())
            && let Some(Outcome::One(Some(result))) =
                evaluate(op, flags, Shape::new(self.ty(first), ty, 64), &bits)
        {
            return self.int(Int::new(width, result));
        }
        self.shortcut(op, args).unwrap_or_else(|| self.intern(Node::Op(op, flags, args.into()), ty))
    }

    fn shortcut(&mut self, op: Op, args: &[Term]) -> Option<Term> {
        match (op, args) {
            (Op::Binary(kind), &[a, b]) => {
                let (other, constant) =
                    if kind.is_commutative() && self.as_int(a).is_some() { (b, a) } else { (a, b) };
                if a == b
                    && matches!(
                        kind,
                        BinOp::And | BinOp::Or | BinOp::UMin | BinOp::UMax | BinOp::SMin | BinOp::SMax
                    )
                {
                    return Some(a);
                }
                let int = self.as_int(constant)?;
                let absorbs = matches!(kind, BinOp::And | BinOp::Mul | BinOp::UMin) && int.is_zero()
                    || kind == BinOp::Or && int.is_all_ones();
                if absorbs {
                    Some(constant)
                } else {
                    (kind.identity(int.width()) == Some(int)).then_some(other)
                }
            }
            (Op::PtrAdd, &[pointer, offset]) => self.as_int(offset)?.is_zero().then_some(pointer),
            (Op::ICmp(pred), &[a, b]) if a == b => Some(self.int(pred.is_reflexive())),
            (Op::Select, &[_, a, b]) if a == b => Some(a),
            (Op::Select, &[condition, a, b]) => Some(if self.as_int(condition)?.is_zero() { b } else { a }),
            (Op::Freeze, &[a]) => matches!(self.nodes[a.0 as usize].0, Node::Op(Op::Freeze, ..)).then_some(a),
            _ => None,
        }
    }

    pub fn binary(&mut self, op: BinOp, a: Term, b: Term) -> Term {
        self.op(Op::Binary(op), Flags::empty(), &[a, b], self.ty(a))
    }

    pub fn binary_int(&mut self, op: BinOp, a: Term, number: i128) -> Term {
        let b = self.int_like(a, number);
        self.binary(op, a, b)
    }

    /// All `terms` put together by `op`, for which order and repetition do not matter. `identity` if there are none.
    pub fn fold(&mut self, op: BinOp, mut terms: Vec<Term>, identity: impl Into<Int>) -> Term {
        terms.sort_unstable();
        terms.dedup();
        let identity = self.int(identity);
        terms.into_iter().fold(identity, |all, term| self.binary(op, all, term))
    }

    pub fn icmp(&mut self, pred: IntPred, a: Term, b: Term) -> Term {
        self.op(Op::ICmp(pred), Flags::empty(), &[a, b], Type::I1)
    }

    pub fn cast(&mut self, op: CastOp, a: Term, ty: Type) -> Term {
        self.op(Op::Cast(op), Flags::empty(), &[a], ty)
    }

    /// The integer `a`, truncated or extended to the integer type `ty`.
    pub fn resize(&mut self, a: Term, ty: Type, signed: bool) -> Term {
        match self.ty(a).cmp(&ty) {
            std::cmp::Ordering::Equal => a,
            std::cmp::Ordering::Greater => self.cast(CastOp::Trunc, a, ty),
            std::cmp::Ordering::Less => self.cast(if signed { CastOp::SExt } else { CastOp::ZExt }, a, ty),
        }
    }

    pub fn select(&mut self, condition: Term, if_true: Term, if_false: Term) -> Term {
        self.op(Op::Select, Flags::empty(), &[condition, if_true, if_false], self.ty(if_true))
    }

    pub fn freeze(&mut self, a: Term) -> Term {
        self.op(Op::Freeze, Flags::empty(), &[a], self.ty(a))
    }

    pub fn ptr_add(&mut self, pointer: Term, bytes: Term) -> Term {
        self.op(Op::PtrAdd, Flags::empty(), &[pointer, bytes], Type::Ptr)
    }

    /// The wrapped result, and whether it overflowed.
    pub fn overflow(&mut self, op: OverflowOp, a: Term, b: Term) -> (Term, Term) {
        if let (Some(a), Some(b)) = (self.as_int(a), self.as_int(b)) {
            let (wrapped, overflowed) = op.apply(a, b);
            return (self.int(wrapped), self.int(overflowed));
        }
        if let Some(result) =
            self.shortcut(Op::Binary(op.parts().0), &[a, b]).filter(|_| self.ty(a) != Type::I1)
        {
            return (result, self.int(false));
        }
        let wrapped = self.intern(Node::Op(Op::Overflow(op), Flags::empty(), [a, b][..].into()), self.ty(a));
        (wrapped, self.intern(Node::Overflowed(wrapped), Type::I1))
    }

    /// The terms that `roots` need and that have not been emitted, operands first.
    fn needed(&self, roots: &[Term]) -> Vec<Term> {
        let (mut seen, mut work, mut needed) = (FxHashSet::default(), roots.to_vec(), Vec::new());
        while let Some(term) = work.pop() {
            if seen.insert(term) && !self.emitted.contains_key(&term) {
                needed.push(term);
                match &self.nodes[term.0 as usize].0 {
                    Node::Op(_, _, args) => work.extend(args),
                    Node::Overflowed(wrapped) => work.push(*wrapped),
                    _ => {}
                }
            }
        }
        needed.sort_unstable();
        needed
    }

    /// The operations that `roots` need, operands first: the term of each, and what it does.
    pub fn operations(&self, roots: &[Term]) -> impl Iterator<Item = (Term, Op, Flags, &[Term])> {
        self.needed(roots).into_iter().filter_map(|term| match &self.nodes[term.0 as usize].0 {
            Node::Op(op, flags, args) => Some((term, *op, *flags, &args[..])),
            _ => None,
        })
    }

    pub fn as_op(&self, term: Term) -> Option<(Op, &[Term])> {
        if let Node::Op(op, _, args) = &self.nodes[term.0 as usize].0 { Some((*op, args)) } else { None }
    }

    pub fn as_constant(&self, term: Term) -> Option<Constant> {
        if let Node::Constant(constant) = self.nodes[term.0 as usize].0 { Some(constant) } else { None }
    }

    /// The size of the code for `roots`, as [`cost`] counts it.
    pub fn cost(&self, roots: &[Term]) -> usize {
        let cost = |term: Term| match &self.nodes[term.0 as usize].0 {
            Node::Op(Op::Binary(kind), _, args)
                if kind.is_division()
                    && self.as_int(args[1]).is_some_and(|d| d.unsigned().is_power_of_two()) =>
            {
                1
            }
            Node::Op(op, ..) => cost::of_op(*op),
            _ => 0,
        };
        self.needed(roots).into_iter().map(cost).sum()
    }

    /// Gives an [`input`](Self::input) its value.
    pub fn bind(&mut self, input: Term, value: Value) {
        self.emitted.insert(input, value);
    }

    /// Emits what `term` needs. Terms are emitted once, so an earlier place must dominate a later one.
    pub fn emit(&mut self, builder: &mut Builder<'_>, term: Term) -> Value {
        for term in self.needed(&[term]) {
            let (node, ty) = &self.nodes[term.0 as usize];
            let value = match node {
                Node::Existing(value) => *value,
                Node::Constant(constant) => builder.func().constant(*ty, *constant),
                Node::Input(_) => unreachable!("inputs are bound before they are emitted"),
                Node::Op(op, flags, args) => {
                    let args: SmallVec<[Value; 3]> =
                        args.iter().map(|arg| builder.func().resolve(self.emitted[arg])).collect();
                    if let Op::Overflow(_) = op {
                        let inst = builder.inst(*op, *flags, &args, &[*ty, Type::I1]);
                        builder.func().result(inst)
                    } else {
                        build(builder, *op, *flags, &args, *ty)
                    }
                }
                Node::Overflowed(wrapped) => {
                    let func = builder.func();
                    func.def_inst(self.emitted[wrapped])
                        .and_then(|inst| func.results(inst).last())
                        .expect("it was just emitted")
                }
            };
            self.emitted.insert(term, value);
        }
        builder.func().resolve(self.emitted[&term])
    }
}
