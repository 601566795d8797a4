//! Formulas over truth values and bit vectors, and the solver that decides them.

mod integers;
mod ring;
mod script;
mod solver;

pub use script::Theory;
pub use solver::{Answer, Solver};

use loopwright_ir::{Int, IntPred};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ops;

/// The width of what is no bit vector: a truth value, or a float on its way between two.
const NO_BITS: u32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Head {
    Truth(bool),
    Number(Int),
    /// The solver chooses it.
    Variable,
    /// The formula must hold for each of its values.
    Universal,
    /// A function of SMT-LIB.
    Apply(&'static str),
    /// The low bits, or the same number in more bits.
    Resize {
        signed: bool,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Node {
    head: Head,
    args: Vec<usize>,
    width: u32,
    /// How many bits its exact result needs at most, with the sign. If that is more than the width, it may wrap.
    exact_bits: u32,
}

impl Node {
    fn new(nodes: &[Self], head: Head, args: Vec<usize>, width: u32) -> Self {
        let bits = |at: usize| nodes[args[at]].exact_bits.min(nodes[args[at]].width);
        let exact_bits = match head {
            Head::Number(number) => 129 - (number.signed() ^ number.signed() >> 127).leading_zeros(),
            Head::Resize { signed: false } if width > nodes[args[0]].width => nodes[args[0]].width + 1,
            Head::Resize { .. } => bits(0),
            Head::Apply("bvadd" | "bvsub") => bits(0).max(bits(1)) + 1,
            Head::Apply("bvmul") => bits(0) + bits(1),
            Head::Apply("ite") => bits(1).max(bits(2)),
            _ => width,
        };
        Self { head, args, width, exact_bits }
    }
}

/// Holds terms, each after its operands. Equal terms are stored once.
#[derive(Default)]
pub struct Formulas {
    nodes: RefCell<Vec<Node>>,
    known: RefCell<FxHashMap<Node, usize>>,
}

/// A truth value or a bit vector. The operators `! & | ^` take either, and `+ - *` wrap.
#[derive(Clone, Copy)]
pub struct Term<'f> {
    pub formulas: &'f Formulas,
    id: usize,
}

impl Formulas {
    fn push(&self, node: Node) -> usize {
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(node);
        nodes.len() - 1
    }

    fn term(&self, head: Head, args: &[Term<'_>], width: u32) -> Term<'_> {
        let node = Node::new(&self.nodes.borrow(), head, args.iter().map(|arg| arg.id).collect(), width);
        let id = match head {
            Head::Variable | Head::Universal => self.push(node),
            _ => *self.known.borrow_mut().entry(node).or_insert_with_key(|node| self.push(node.clone())),
        };
        Term { formulas: self, id }
    }

    pub fn truth(&self, truth: bool) -> Term<'_> {
        self.term(Head::Truth(truth), &[], NO_BITS)
    }

    pub fn number(&self, number: Int) -> Term<'_> {
        self.term(Head::Number(number), &[], number.width())
    }

    pub fn variable(&self, width: u32) -> Term<'_> {
        self.term(Head::Variable, &[], width)
    }

    pub fn truth_variable(&self) -> Term<'_> {
        self.variable(NO_BITS)
    }

    pub fn universal(&self, width: u32) -> Term<'_> {
        self.term(Head::Universal, &[], width)
    }

    /// A function whose result has `width` bits.
    pub fn bits(&self, function: &'static str, args: &[Term<'_>], width: u32) -> Term<'_> {
        self.term(Head::Apply(function), args, width)
    }

    /// A function whose result is a truth value or a float.
    pub fn apply(&self, function: &'static str, args: &[Term<'_>]) -> Term<'_> {
        self.bits(function, args, NO_BITS)
    }

    pub fn any<'f>(&'f self, terms: impl IntoIterator<Item = Term<'f>>) -> Term<'f> {
        terms.into_iter().fold(self.truth(false), |a, b| a | b)
    }

    pub fn all<'f>(&'f self, terms: impl IntoIterator<Item = Term<'f>>) -> Term<'f> {
        terms.into_iter().fold(self.truth(true), |a, b| a & b)
    }
}

impl<'f> Term<'f> {
    pub fn width(self) -> u32 {
        self.formulas.nodes.borrow()[self.id].width
    }

    fn as_truth(self) -> Option<bool> {
        if let Head::Truth(truth) = self.formulas.nodes.borrow()[self.id].head { Some(truth) } else { None }
    }

    /// A constant of the same width.
    pub fn with(self, number: i128) -> Self {
        self.formulas.number(Int::from_signed(self.width(), number))
    }

    pub fn binary(self, function: &'static str, other: Self) -> Self {
        self.formulas.bits(function, &[self, other], self.width())
    }

    pub fn equals(self, other: Self) -> Self {
        let is_same = self.id == other.id || ring::are_same(&self.formulas.nodes.borrow(), self.id, other.id);
        if is_same { self.formulas.truth(true) } else { self.formulas.apply("=", &[self, other]) }
    }

    pub fn is_zero(self) -> Self {
        self.equals(self.with(0))
    }

    pub fn is_negative(self) -> Self {
        self.compare(IntPred::Slt, self.with(0))
    }

    pub fn compare(self, pred: IntPred, other: Self) -> Self {
        match pred {
            IntPred::Eq => self.equals(other),
            IntPred::Ult => self.formulas.apply("bvult", &[self, other]),
            IntPred::Slt => self.formulas.apply("bvslt", &[self, other]),
            IntPred::Ugt | IntPred::Sgt => other.compare(pred.swapped(), self),
            _ => !self.compare(pred.inverse(), other),
        }
    }

    pub fn implies(self, other: Self) -> Self {
        !self | other
    }

    pub fn choose(self, if_true: Self, if_false: Self) -> Self {
        match self.as_truth() {
            Some(false) => if_false,
            None if if_true.id != if_false.id => {
                self.formulas.bits("ite", &[self, if_true, if_false], if_true.width())
            }
            _ => if_true,
        }
    }

    /// A truth value as an `i1`.
    pub fn to_bit(self) -> Self {
        self.choose(self.formulas.number(true.into()), self.formulas.number(false.into()))
    }

    /// An `i1` as a truth value.
    pub fn is_set(self) -> Self {
        let Node { head, args, .. } = self.formulas.nodes.borrow()[self.id].clone();
        let condition = (head == Head::Apply("ite")).then(|| Self { id: args[0], ..self });
        condition.filter(|condition| condition.to_bit().id == self.id).unwrap_or_else(|| !self.is_zero())
    }

    pub fn resize(self, width: u32, signed: bool) -> Self {
        if width == self.width() { self } else { self.formulas.term(Head::Resize { signed }, &[self], width) }
    }

    /// `and` or `or`, whose result is `decisive` if an operand is.
    fn connect(self, other: Self, decisive: bool) -> Self {
        let (logical, bitwise) = if decisive { ("or", "bvor") } else { ("and", "bvand") };
        match (self.as_truth(), other.as_truth(), self.width()) {
            (Some(truth), ..) if truth == decisive => self,
            (Some(_), ..) => other,
            (_, Some(_), _) => other.connect(self, decisive),
            _ if self.id == other.id => self,
            (.., NO_BITS) => self.binary(logical, other),
            (.., 1) => self.is_set().connect(other.is_set(), decisive).to_bit(),
            _ => self.binary(bitwise, other),
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $implementation:expr;)*) => {$(
        impl ops::$trait for Term<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                let implementation: fn(Self, Self) -> Self = $implementation;
                implementation(self, other)
            }
        }
    )*};
}

operators! {
    Add add |a, b| a.binary("bvadd", b);
    Sub sub |a, b| a.binary("bvsub", b);
    Mul mul |a, b| a.binary("bvmul", b);
    BitAnd bitand |a, b| a.connect(b, false);
    BitOr bitor |a, b| a.connect(b, true);
    BitXor bitxor |a, b| match a.width() {
        NO_BITS => !a.equals(b),
        1 => (!a.equals(b)).to_bit(),
        _ => a.binary("bvxor", b),
    };
}

impl ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        match (self.as_truth(), self.width()) {
            (Some(truth), _) => self.formulas.truth(!truth),
            (_, NO_BITS) => self.formulas.apply("not", &[self]),
            _ => self ^ self.with(-1),
        }
    }
}
