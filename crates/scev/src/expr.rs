//! Interned expressions, and the questions that their shape answers.

use crate::Scev;
use crate::cache::FIRST_CAPACITY;
use loopwright_ir::{BinOp, Block, Flags, Int, IntPred, Symbol, Type, Value};
use loopwright_loops::Loop;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// An integer or a pointer, as an expression of one [`Scev`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Expr(u32);

/// How the bits of an integer are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sign {
    /// From 0 upward.
    Unsigned,
    /// In two's complement.
    Signed,
}

impl Sign {
    /// How `pred` reads its operands. Equalities count as unsigned.
    pub fn of(pred: IntPred) -> Self {
        if pred.is_signed() { Self::Signed } else { Self::Unsigned }
    }

    /// The other reading.
    pub fn other(self) -> Self {
        self.pick(Self::Signed, Self::Unsigned)
    }

    /// The least number of this width.
    pub fn least(self, width: u32) -> Int {
        self.pick(Int::new(width, 0), Int::signed_min(width))
    }

    /// The greatest number of this width.
    pub fn greatest(self, width: u32) -> Int {
        !self.least(width)
    }

    /// `<`
    pub fn less(self) -> IntPred {
        self.pick(IntPred::Ult, IntPred::Slt)
    }

    /// `<=`
    pub fn at_most(self) -> IntPred {
        self.pick(IntPred::Ule, IntPred::Sle)
    }

    /// The flag by which an operation promises not to wrap in this reading.
    pub fn no_wrap(self) -> Flags {
        self.pick(Flags::NUW, Flags::NSW)
    }

    /// The argument that goes with this reading.
    pub fn pick<T>(self, unsigned: T, signed: T) -> T {
        if self == Self::Signed { signed } else { unsigned }
    }

    /// The number that `int` stands for, unless it is 2^127 or more.
    pub(crate) fn read(self, int: Int) -> Option<i128> {
        self.pick(int.unsigned().try_into().ok(), Some(int.signed()))
    }
}

/// The outermost operation of an expression. All arithmetic wraps.
///
/// Longer sums, products, minima and maxima nest to the left, with what is defined earliest innermost and a
/// constant as the last right operand. Only a sum or a recurrence can have a pointer as an operand, and one only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// An integer.
    Constant(Int),
    /// A value that is not looked into.
    Unknown(Value),
    /// The pointer to a symbol.
    Symbol(Symbol),
    /// The base of pointers that are made from integers: address 0, with leave to reach any escaped object.
    Anywhere,
    /// The address of an unknown pointer or a symbol, as an integer.
    Address(Expr),
    /// A sum. A difference is a sum with a product by -1.
    Add(Expr, Expr),
    /// A product.
    Mul(Expr, Expr),
    /// An unsigned quotient. A divisor of 0 counts as 1.
    UDiv(Expr, Expr),
    /// An unsigned remainder. A divisor of 0 counts as 1.
    URem(Expr, Expr),
    /// The low bits.
    Trunc(Expr),
    /// The same number in more bits.
    Extend(Sign, Expr),
    /// The lesser.
    Min(Sign, Expr, Expr),
    /// The greater.
    Max(Sign, Expr, Expr),
    /// The unsigned minimum, which is 0 if the first is 0 even though the second be poison.
    SequentialMin(Expr, Expr),
    /// A value that changes with each back edge of a loop.
    Recurrence {
        /// The loop.
        lp: Loop,
        /// The value in iteration 0. It is invariant in the loop, and may be a recurrence of an outer one.
        start: Expr,
        /// What the back edge adds: invariant, or another recurrence of the same loop.
        step: Expr,
    },
}

impl Kind {
    /// The expressions directly inside it.
    pub fn operands(self) -> impl Iterator<Item = Expr> {
        use Kind::*;
        let operands = match self {
            Constant(_) | Unknown(_) | Symbol(_) | Anywhere => [None, None],
            Address(a) | Trunc(a) | Extend(_, a) => [Some(a), None],
            Add(a, b) | Mul(a, b) | UDiv(a, b) | URem(a, b) | Min(_, a, b) | Max(_, a, b) => {
                [Some(a), Some(b)]
            }
            SequentialMin(a, b) | Recurrence { start: a, step: b, .. } => [Some(a), Some(b)],
        };
        operands.into_iter().flatten()
    }

    /// The instruction that computes a minimum or a maximum.
    pub fn choice(self) -> Option<BinOp> {
        match self {
            Self::Min(sign, ..) => Some(sign.pick(BinOp::UMin, BinOp::SMin)),
            Self::Max(sign, ..) => Some(sign.pick(BinOp::UMax, BinOp::SMax)),
            _ => None,
        }
    }
}

/// What is known of an expression without a walk.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    /// One bit for each unknown and loop in it. Expressions that share no bit have nothing in common.
    pub leaves: u64,
    /// The [rank](Scev::rank) of the last block that defines something in it.
    pub latest: u32,
    /// The number of nodes, were it a tree.
    pub size: u16,
    width: u8,
    is_pointer: bool,
}

#[derive(Default)]
pub(crate) struct Arena {
    kinds: Vec<Kind>,
    summaries: Vec<Summary>,
    handles: FxHashMap<(Kind, u8), Expr>,
}

impl Scev<'_> {
    /// The handle of an expression that is already canonical.
    pub(crate) fn intern(&self, kind: Kind, width: u32) -> Expr {
        let Arena { kinds, summaries, handles } = &mut *self.arena.borrow_mut();
        if kinds.is_empty() {
            kinds.reserve(2 * FIRST_CAPACITY);
            summaries.reserve(2 * FIRST_CAPACITY);
            handles.reserve(2 * FIRST_CAPACITY);
        }
        *handles.entry((kind, width as u8)).or_insert_with(|| {
            let (leaves, latest, is_pointer) = match kind {
                Kind::Unknown(value) => {
                    let latest = self.func.def_block(value).map_or(0, |block| self.rank(block));
                    (1 << (kinds.len() % 48), latest, self.func.ty(value) == Type::Ptr)
                }
                Kind::Symbol(symbol) => (1 << (symbol.index() % 48), 0, true),
                Kind::Recurrence { lp, .. } => (1 << (48 + lp.index() % 16), self.loop_rank(lp), false),
                _ => (0, 0, kind == Kind::Anywhere),
            };
            let mut summary = Summary { leaves, latest, size: 1, width: width as u8, is_pointer };
            for operand in kind.operands().map(|operand| summaries[operand.0 as usize]) {
                summary.leaves |= operand.leaves;
                summary.latest = summary.latest.max(operand.latest);
                summary.size = summary.size.saturating_add(operand.size);
                summary.is_pointer |= operand.is_pointer && !matches!(kind, Kind::Address(_));
            }
            kinds.push(kind);
            summaries.push(summary);
            Expr(kinds.len() as u32 - 1)
        })
    }

    /// A number above 0 that is greater than those of the block's dominators.
    pub(crate) fn rank(&self, block: Block) -> u32 {
        self.dom.rpo_index(block).map_or(u32::MAX, |index| index as u32 + 1)
    }

    pub(crate) fn loop_rank(&self, lp: Loop) -> u32 {
        self.rank(self.loops.header(lp))
    }

    pub(crate) fn summary(&self, expr: Expr) -> Summary {
        self.arena.borrow().summaries[expr.0 as usize]
    }

    /// The outermost operation and its operands.
    pub fn kind(&self, expr: Expr) -> Kind {
        self.arena.borrow().kinds[expr.0 as usize]
    }

    /// The number of bits.
    pub fn width(&self, expr: Expr) -> u32 {
        self.summary(expr).width.into()
    }

    /// The pointer type or an integer type.
    pub fn ty(&self, expr: Expr) -> Type {
        let summary = self.summary(expr);
        if summary.is_pointer { Type::Ptr } else { Type::Int(summary.width) }
    }

    /// Whether it is a base pointer plus an offset.
    pub fn is_pointer(&self, expr: Expr) -> bool {
        self.summary(expr).is_pointer
    }

    /// The expression of an integer.
    pub fn constant(&self, int: Int) -> Expr {
        self.intern(Kind::Constant(int), int.width())
    }

    /// The constant `number`, as wide as `like`.
    pub fn constant_like(&self, like: Expr, number: i128) -> Expr {
        self.constant(Int::from_signed(self.width(like), number))
    }

    /// The integer that `expr` is.
    pub fn as_constant(&self, expr: Expr) -> Option<Int> {
        if let Kind::Constant(int) = self.kind(expr) { Some(int) } else { None }
    }

    /// Whether `expr` is the constant 0.
    pub fn is_zero(&self, expr: Expr) -> bool {
        self.as_constant(expr).is_some_and(Int::is_zero)
    }

    /// Whether all that `expr` names is defined ahead of `lp`, in constant time.
    pub fn is_invariant(&self, expr: Expr, lp: Loop) -> bool {
        self.summary(expr).latest < self.loop_rank(lp)
    }

    /// Whether `test` holds of `expr` or of an expression inside it.
    pub fn any_part(&self, expr: Expr, mut test: impl FnMut(Expr) -> bool) -> bool {
        let mut parts = SmallVec::<[Expr; 16]>::from_slice(&[expr]);
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            if test(part) {
                return true;
            }
            for operand in self.kind(part).operands() {
                if !parts.contains(&operand) {
                    parts.push(operand);
                }
            }
            next += 1;
        }
        false
    }

    /// The operands of a sum, or else `expr` alone.
    pub fn terms(&self, expr: Expr) -> impl Iterator<Item = Expr> {
        self.chain(expr, |kind| matches!(kind, Kind::Add(..)))
    }

    /// The operands of a product, or else `expr` alone.
    pub fn factors(&self, expr: Expr) -> impl Iterator<Item = Expr> {
        self.chain(expr, |kind| matches!(kind, Kind::Mul(..)))
    }

    /// The operands of an operation that nests to the left, last first.
    pub(crate) fn chain(&self, expr: Expr, is_link: impl Fn(Kind) -> bool) -> impl Iterator<Item = Expr> {
        let mut rest = Some(expr);
        std::iter::from_fn(move || {
            let link = rest.take()?;
            let kind = self.kind(link);
            if !is_link(kind) {
                return Some(link);
            }
            let mut operands = kind.operands();
            rest = operands.next();
            operands.next()
        })
    }

    /// The pointer that `expr` is an offset from: an unknown, a symbol or [`Kind::Anywhere`].
    pub fn pointer_base(&self, mut expr: Expr) -> Option<Expr> {
        while let Some(inner) = self.kind(expr).operands().find(|&operand| self.is_pointer(operand)) {
            if !self.is_pointer(expr) {
                return None;
            }
            expr = inner;
        }
        self.is_pointer(expr).then_some(expr)
    }

    /// The [base](Self::pointer_base) of a pointer, and its distance from there in bytes.
    pub fn base_and_offset(&self, expr: Expr) -> Option<(Expr, Expr)> {
        let base = self.pointer_base(expr)?;
        Some((base, self.rebased(expr, self.constant_like(expr, 0))))
    }

    /// The pointer `expr` with its base replaced.
    pub(crate) fn rebased(&self, expr: Expr, base: Expr) -> Expr {
        match self.kind(expr) {
            Kind::Add(a, b) if self.is_pointer(a) => self.add(self.rebased(a, base), b),
            Kind::Add(a, b) => self.add(a, self.rebased(b, base)),
            Kind::Recurrence { lp, start, step } => self.recurrence(lp, self.rebased(start, base), step),
            _ => base,
        }
    }
}
