//! Operations and their flags.

use crate::{Chain, Effects, Int, Payload, Scope, VectorOp};

/// Declares an enum whose variants are spelt in the text format.
macro_rules! named {
    ($(#[$doc:meta])* $enum:ident { $($variant:ident $name:literal $meaning:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $enum { $(#[doc = $meaning] $variant,)* }

        impl $enum {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The spelling in the text format.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The variant with this spelling.
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

named! {
    /// An operation on two operands of the result's type.
    #[non_exhaustive]
    BinOp {
        Add "add" "Wrapping sum.",
        Sub "sub" "Wrapping difference.",
        Mul "mul" "Wrapping product.",
        UDiv "udiv" "Unsigned quotient; undefined for a zero divisor.",
        SDiv "sdiv" "Signed quotient; undefined for a zero divisor and for MIN / -1.",
        URem "urem" "Unsigned remainder; undefined for a zero divisor.",
        SRem "srem" "Signed remainder; undefined where `sdiv` is. With `TRAPS`, MIN % -1 is 0.",
        And "and" "Bitwise and.",
        Or "or" "Bitwise or.",
        Xor "xor" "Bitwise exclusive or.",
        Shl "shl" "Left shift; poison unless the amount is below the width, as for every shift.",
        LShr "lshr" "Right shift that brings in zeros.",
        AShr "ashr" "Right shift that copies the sign.",
        UMin "umin" "Unsigned minimum.",
        UMax "umax" "Unsigned maximum.",
        SMin "smin" "Signed minimum.",
        SMax "smax" "Signed maximum.",
        UAddSat "uadd_sat" "Unsigned sum that stops at the maximum.",
        USubSat "usub_sat" "Unsigned difference that stops at zero.",
        FAdd "fadd" "Floating-point sum.",
        FSub "fsub" "Floating-point difference.",
        FMul "fmul" "Floating-point product.",
        FDiv "fdiv" "Floating-point quotient.",
        FRem "frem" "Floating-point remainder, as C's `fmod`.",
    }
}

impl BinOp {
    /// Whether the operands may be swapped.
    pub fn is_commutative(self) -> bool {
        self.is_associative() || matches!(self, Self::UAddSat | Self::FAdd | Self::FMul)
    }

    /// Whether a chain of it may be regrouped and reordered, once its flags are dropped.
    pub fn is_associative(self) -> bool {
        use BinOp::*;
        matches!(self, Add | Mul | And | Or | Xor | UMin | UMax | SMin | SMax)
    }

    /// Whether this is an integer quotient or remainder.
    pub fn is_division(self) -> bool {
        matches!(self, Self::UDiv | Self::SDiv | Self::URem | Self::SRem)
    }

    /// Whether the operands are floats.
    pub fn is_float(self) -> bool {
        matches!(self, Self::FAdd | Self::FSub | Self::FMul | Self::FDiv | Self::FRem)
    }

    /// The right operand that leaves an integer of `width` bits unchanged.
    pub fn identity(self, width: u32) -> Option<Int> {
        use BinOp::*;
        Some(match self {
            Add | Sub | Or | Xor | Shl | LShr | AShr | UMax | UAddSat | USubSat => Int::new(width, 0),
            Mul | UDiv => Int::new(width, 1),
            SDiv if width > 1 => Int::new(width, 1),
            And | UMin => Int::unsigned_max(width),
            SMin => Int::signed_max(width),
            SMax => Int::signed_min(width),
            _ => return None,
        })
    }
}

named! {
    /// An operation on one operand of the result's type.
    #[non_exhaustive]
    UnOp {
        Abs "abs" "Magnitude. MIN stays MIN, or is poison with `NSW`.",
        Ctpop "ctpop" "The number of one bits.",
        Ctlz "ctlz" "The number of leading zeros.",
        Cttz "cttz" "The number of trailing zeros.",
        Bswap "bswap" "The bytes in reverse order.",
        FNeg "fneg" "Flips the sign bit.",
        FAbs "fabs" "Clears the sign bit.",
        Sqrt "sqrt" "Square root.",
    }
}

impl UnOp {
    /// Whether the operand is a float.
    pub fn is_float(self) -> bool {
        matches!(self, Self::FNeg | Self::FAbs | Self::Sqrt)
    }
}

named! {
    /// A conversion to the result's type.
    #[non_exhaustive]
    CastOp {
        Trunc "trunc" "To a narrower integer.",
        ZExt "zext" "To a wider integer, with zeros.",
        SExt "sext" "To a wider integer, with the sign.",
        FpTrunc "fptrunc" "From `f64` to `f32`.",
        FpExt "fpext" "From `f32` to `f64`.",
        FpToUi "fptoui" "Toward zero to an unsigned integer; poison if that does not fit.",
        FpToSi "fptosi" "Toward zero to a signed integer; poison if that does not fit.",
        UiToFp "uitofp" "From an unsigned integer to the nearest float.",
        SiToFp "sitofp" "From a signed integer to the nearest float.",
        PtrToInt "ptrtoint" "A pointer's address, truncated or zero-extended. The pointer escapes.",
        IntToPtr "inttoptr" "A pointer that may reach any object that has escaped.",
        Bitcast "bitcast" "Between an integer and a float of the same width.",
    }
}

named! {
    /// Arithmetic that yields the wrapped result and whether it overflowed.
    OverflowOp {
        UAdd "uadd_overflow" "Unsigned sum.",
        SAdd "sadd_overflow" "Signed sum.",
        USub "usub_overflow" "Unsigned difference.",
        SSub "ssub_overflow" "Signed difference.",
        UMul "umul_overflow" "Unsigned product.",
        SMul "smul_overflow" "Signed product.",
    }
}

impl OverflowOp {
    /// The plain operation, and the flag that rules out this overflow.
    pub fn parts(self) -> (BinOp, Flags) {
        match self {
            Self::UAdd => (BinOp::Add, Flags::NUW),
            Self::SAdd => (BinOp::Add, Flags::NSW),
            Self::USub => (BinOp::Sub, Flags::NUW),
            Self::SSub => (BinOp::Sub, Flags::NSW),
            Self::UMul => (BinOp::Mul, Flags::NUW),
            Self::SMul => (BinOp::Mul, Flags::NSW),
        }
    }

    /// The wrapped result, and whether it differs from the true one.
    pub fn apply(self, a: Int, b: Int) -> (Int, bool) {
        let unsigned = |wrapped: Int, exact: Option<u128>| (wrapped, exact != Some(wrapped.unsigned()));
        let signed = |wrapped: Int, exact: Option<i128>| (wrapped, exact != Some(wrapped.signed()));
        match self {
            Self::UAdd => unsigned(a + b, a.unsigned().checked_add(b.unsigned())),
            Self::SAdd => signed(a + b, a.signed().checked_add(b.signed())),
            Self::USub => unsigned(a - b, a.unsigned().checked_sub(b.unsigned())),
            Self::SSub => signed(a - b, a.signed().checked_sub(b.signed())),
            Self::UMul => unsigned(a * b, a.unsigned().checked_mul(b.unsigned())),
            Self::SMul => signed(a * b, a.signed().checked_mul(b.signed())),
        }
    }
}

named! {
    /// A comparison of integers or of pointers.
    IntPred {
        Eq "eq" "Equal.",
        Ne "ne" "Not equal.",
        Ult "ult" "Unsigned less.",
        Ule "ule" "Unsigned less or equal.",
        Ugt "ugt" "Unsigned greater.",
        Uge "uge" "Unsigned greater or equal.",
        Slt "slt" "Signed less.",
        Sle "sle" "Signed less or equal.",
        Sgt "sgt" "Signed greater.",
        Sge "sge" "Signed greater or equal.",
    }
}

impl IntPred {
    /// The predicate that holds exactly when this one does not.
    pub fn inverse(self) -> Self {
        use IntPred::*;
        [Ne, Eq, Uge, Ugt, Ule, Ult, Sge, Sgt, Sle, Slt][self as usize]
    }

    /// The same comparison with the operands exchanged.
    pub fn swapped(self) -> Self {
        use IntPred::*;
        [Eq, Ne, Ugt, Uge, Ult, Ule, Sgt, Sge, Slt, Sle][self as usize]
    }

    /// The same order under the other signedness.
    pub fn other_sign(self) -> Self {
        use IntPred::*;
        [Eq, Ne, Slt, Sle, Sgt, Sge, Ult, Ule, Ugt, Uge][self as usize]
    }

    /// `<` for `<=` and the reverse; likewise `>` and `>=`.
    pub fn other_strictness(self) -> Self {
        use IntPred::*;
        [Eq, Ne, Ule, Ult, Uge, Ugt, Sle, Slt, Sge, Sgt][self as usize]
    }

    /// Whether this is `eq` or `ne`.
    pub fn is_equality(self) -> bool {
        matches!(self, Self::Eq | Self::Ne)
    }

    /// Whether this is a signed order.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::Slt | Self::Sle | Self::Sgt | Self::Sge)
    }

    /// Whether this is `<` or `<=`, of either signedness.
    pub fn is_less(self) -> bool {
        matches!(self, Self::Ult | Self::Ule | Self::Slt | Self::Sle)
    }

    /// Whether it holds between a value and itself.
    pub fn is_reflexive(self) -> bool {
        matches!(self, Self::Eq | Self::Ule | Self::Uge | Self::Sle | Self::Sge)
    }

    /// Compares two numbers.
    pub fn holds(self, a: Int, b: Int) -> bool {
        let order =
            if self.is_signed() { a.signed().cmp(&b.signed()) } else { a.unsigned().cmp(&b.unsigned()) };
        if order.is_eq() {
            self.is_reflexive()
        } else if self.is_equality() {
            self == Self::Ne
        } else {
            order.is_lt() == self.is_less()
        }
    }
}

named! {
    /// A comparison of floats. Ordered ones are false for a NaN, unordered ones true.
    FloatPred {
        False "false" "Never.",
        Oeq "oeq" "Ordered and equal.",
        Ogt "ogt" "Ordered and greater.",
        Oge "oge" "Ordered and greater or equal.",
        Olt "olt" "Ordered and less.",
        Ole "ole" "Ordered and less or equal.",
        One "one" "Ordered and not equal.",
        Ord "ord" "Neither is a NaN.",
        Uno "uno" "One is a NaN.",
        Ueq "ueq" "Unordered or equal.",
        Ugt "ugt" "Unordered or greater.",
        Uge "uge" "Unordered or greater or equal.",
        Ult "ult" "Unordered or less.",
        Ule "ule" "Unordered or less or equal.",
        Une "une" "Unordered or not equal.",
        True "true" "Always.",
    }
}

// A variant's number is the set of outcomes it accepts: 1 equal, 2 greater, 4 less, 8 unordered.
impl FloatPred {
    /// The predicate that holds exactly when this one does not.
    pub fn inverse(self) -> Self {
        Self::ALL[15 - self as usize]
    }

    /// Compares two numbers.
    pub fn holds(self, a: f64, b: f64) -> bool {
        let outcome = a.partial_cmp(&b).map_or(8, |order| [4, 1, 2][(order as i8 + 1) as usize]);
        self as u8 & outcome != 0
    }
}

named! {
    /// What a debug record says about its variable.
    #[non_exhaustive]
    RecordKind {
        Address "address" "The variable lives at the operand's address.",
        Value "value" "From here on the variable has the operand's value.",
        Other "other" "Only the bridge knows.",
    }
}

/// The size and alignment of a load or a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    size: u32,
    align_log2: u8,
}

impl Access {
    /// An access of `size` bytes at an address that is a multiple of `align`.
    pub fn new(size: u32, align: u64) -> Self {
        Self { size, align_log2: align.max(1).trailing_zeros() as u8 }
    }

    /// The number of bytes.
    pub fn size(self) -> u32 {
        self.size
    }

    /// The promised alignment in bytes, a power of two.
    pub fn align(self) -> u64 {
        1 << self.align_log2
    }
}

/// What an instruction does. Each variant lists its operands, then its results and edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// `a, b -> r`
    Binary(BinOp),
    /// `a -> r`
    Unary(UnOp),
    /// `a -> r`
    Cast(CastOp),
    /// `a, b -> i1`, on integers or pointers.
    ICmp(IntPred),
    /// `a, b -> i1`
    FCmp(FloatPred),
    /// `a, b -> r, i1`
    Overflow(OverflowOp),
    /// `high, low, amount -> r`: the upper half of the pair shifted left by `amount` modulo the width.
    FunnelLeft,
    /// `high, low, amount -> r`: the lower half of the pair shifted right by `amount` modulo the width.
    FunnelRight,
    /// `a, b, c -> a * b + c` on floats, which the back end may round once or twice.
    MulAdd,
    /// `i1, a, b -> r`. Poison in the operand that is not chosen does no harm.
    Select,
    /// `a -> r`: `a`, or some fixed value if that is poison or undef.
    Freeze,
    /// `a -> r`: a copy of `a` that no optimizer, ours or a later one, may see through.
    Hide,
    /// `ptr, bytes -> ptr`, with an offset of the pointer's width.
    PtrAdd,

    /// `[count] -> ptr`: `count` (or one) elements of this size on the stack, until the function returns.
    Alloca(Access),
    /// `ptr -> r`
    Load(Access),
    /// `ptr, value`
    Store(Access),
    /// `to, from, bytes`, for ranges that are equal or disjoint.
    MemCopy,
    /// `to, from, bytes`, for any ranges.
    MemMove,
    /// `to, i8, bytes`
    MemSet,
    /// `alloca`: its memory becomes usable, with undefined contents.
    LifetimeStart,
    /// `alloca`: its memory may not be used until the next start.
    LifetimeEnd,
    /// `-> ptr`: the stack's height.
    StackSave,
    /// `ptr`: frees what was allocated on the stack since that height was saved.
    StackRestore,
    /// Begins a new instance of an alias scope. What the scope promises holds within one instance.
    DeclareScope(Scope),

    /// `callee, arguments... -> results...`. A bridge may append operands of its own.
    Call(Effects),
    /// `i1`: undefined unless true.
    Assume,
    /// `i1`: traps with this code if true, exactly here.
    TrapIf(u32),
    /// `i1, state...`: leaves with this code if false. It may also fail where its condition holds, and so
    /// earlier than written.
    Guard(u32),
    /// `-> i1`: true or false at the optimizer's choice. A branch on `check & this` is a guard.
    WidenableCondition,
    /// `operands... -> results...`: an operation that only the bridge understands.
    Opaque(Payload, Effects),
    /// `operands...`: a debug record. See [`Function::insts_and_records`](crate::Function::insts_and_records).
    Record(RecordKind, Payload),

    /// One edge.
    Jump,
    /// `i1`; the edge for true, then the edge for false. Undefined for poison and undef.
    Branch,
    /// `value, cases...` with distinct constant cases; the default edge, then one for each case.
    Switch,
    /// `ptr`; an edge to each block whose address it may be. They cannot be split or redirected.
    IndirectJump,
    /// `results...`
    Return,
    /// Reaching it is undefined.
    Unreachable,
    /// Traps with this code.
    Trap(u32),
    /// `callee, arguments... -> results..., exception`; the edge for a return, which alone may carry the
    /// results, then the edge for unwinding, which alone may carry the exception. The chain holds what
    /// the handlers catch, innermost first.
    Invoke(Effects, Chain),
    /// `exception`: goes on unwinding into the caller.
    Resume,
    /// `operands... -> results...` and any edges: a terminator that only the bridge understands.
    OpaqueTerminator(Payload, Effects),

    /// `operands... -> r`: an operation on vectors.
    Vector(VectorOp),
    /// `base, ptr -> ptr`: `base`, which is the start of a linear memory. Its length in bytes is the word at `ptr`,
    /// which can be read wherever that address is available, never falls, and changes only in calls or by another
    /// thread. No access within that length traps.
    LinearMemory,
}

impl Op {
    /// Whether it ends a block.
    #[inline]
    pub fn is_terminator(self) -> bool {
        use Op::*;
        matches!(
            self,
            Jump | Branch
                | Switch
                | IndirectJump
                | Return
                | Unreachable
                | Trap(_)
                | Invoke(..)
                | Resume
                | OpaqueTerminator(..)
        )
    }

    /// Whether it is a call, with or without an edge for unwinding.
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call(_) | Self::Invoke(..))
    }

    /// Whether it is a debug record.
    #[inline]
    pub fn is_record(self) -> bool {
        matches!(self, Self::Record(..))
    }

    /// Its effects for any operands. [`Function::effects`](crate::Function::effects) is more precise.
    #[inline]
    pub fn effects(self, flags: Flags) -> Effects {
        use Effects as E;
        let fault = if flags.contains(Flags::TRAPS) { E::MAY_TRAP } else { E::MAY_BE_UNDEFINED };
        let access = |kind: E| {
            let mut effects = kind | fault;
            effects.set(E::OBSERVABLE, flags.contains(Flags::VOLATILE));
            effects.set(E::MAY_NOT_RETURN, flags & (Flags::VOLATILE | Flags::POLL) == Flags::VOLATILE);
            effects
        };
        match self {
            Self::Binary(op) if op.is_division() => fault,
            Self::Load(_) => access(E::READS_ARGS),
            Self::Store(_) | Self::MemSet => access(E::WRITES_ARGS),
            Self::MemCopy | Self::MemMove => access(E::READS_ARGS | E::WRITES_ARGS),
            Self::Hide | Self::WidenableCondition => E::UNIQUE,
            Self::Alloca(_) | Self::StackSave => E::UNIQUE | E::MAY_BE_UNDEFINED,
            Self::StackRestore => E::WRITES | E::OBSERVABLE,
            Self::LifetimeStart | Self::LifetimeEnd => E::WRITES_ARGS | E::MARKER,
            Self::Assume | Self::DeclareScope(_) => E::MARKER | E::MAY_BE_UNDEFINED,
            Self::TrapIf(_) | Self::Trap(_) => E::MAY_TRAP,
            Self::Guard(_) => E::MAY_TRAP | E::READS,
            Self::IndirectJump => E::NO_DUPLICATE,
            Self::Resume => E::MAY_UNWIND,
            Self::Call(effects)
            | Self::Invoke(effects, _)
            | Self::Opaque(_, effects)
            | Self::OpaqueTerminator(_, effects) => effects,
            _ => E::empty(),
        }
    }
}

bitflags::bitflags! {
    /// Modifiers of an instruction.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u32 {
        /// Poison on signed overflow. On `ptradd`: if adding the signed offset wraps the unsigned address.
        const NSW = 1;
        /// Poison on unsigned overflow.
        const NUW = 1 << 1;
        /// Poison if a division or a right shift discards anything.
        const EXACT = 1 << 2;
        /// Poison if the operands of `or` share a bit.
        const DISJOINT = 1 << 3;
        /// Poison if the operand of `zext` or `uitofp` is negative.
        const NNEG = 1 << 4;
        /// Poison if the operands of `icmp` differ in sign.
        const SAMESIGN = 1 << 5;
        /// Poison if `ptradd` leaves its object, unless the offset is zero. Implies `NSW`.
        const INBOUNDS = 1 << 6;
        /// Poison if the operand of `ctlz` or `cttz` is zero.
        const NONZERO = 1 << 7;
        /// Poison if an operand or the result is a NaN.
        const NNAN = 1 << 8;
        /// Poison if an operand or the result is infinite.
        const NINF = 1 << 9;
        /// The sign of a zero does not matter.
        const NSZ = 1 << 10;
        /// A division may become a product with the reciprocal.
        const ARCP = 1 << 11;
        /// Operations may be fused.
        const CONTRACT = 1 << 12;
        /// Functions may be approximated.
        const AFN = 1 << 13;
        /// Floating-point operations may be regrouped.
        const REASSOC = 1 << 14;
        /// The access is observable.
        const VOLATILE = 1 << 15;
        /// A bad address or divisor is a trap, not undefined behaviour.
        const TRAPS = 1 << 16;
        /// The loaded memory does not change while it can be loaded.
        const INVARIANT = 1 << 17;
        /// The load is safe wherever its address is available, or any value that a pass may put in its place.
        const CAN_MOVE = 1 << 18;
        /// The callee does not touch the caller's stack.
        const TAIL = 1 << 19;
        /// The call must stay directly before the return of its results.
        const MUST_TAIL = 1 << 20;
        /// The call must not be inlined.
        const NO_INLINE = 1 << 21;
        /// The call is inlined whatever it costs.
        const ALWAYS_INLINE = 1 << 22;
        /// The call seldom runs.
        const COLD = 1 << 23;
        /// The call never returns, though it may unwind.
        const NO_RETURN = 1 << 24;
        /// The opaque instruction is plain arithmetic, done on each lane of its vectors.
        const LANEWISE = 1 << 25;
        /// The call returns a function of its operands, and does nothing else but perhaps write C's `errno`.
        const SETS_ERRNO = 1 << 26;
        /// With `SETS_ERRNO`: its callee only ever writes one value there.
        const ONE_ERROR = 1 << 27;
        /// The volatile load only waits for an interrupt. Its loop need not repeat it in each iteration, but after
        /// a bounded amount of work.
        const POLL = 1 << 28;

        /// All that can turn a result into poison.
        const POISON = (1 << 10) - 1;
        /// All that relax floating-point arithmetic.
        const FAST_MATH = (1 << 15) - (1 << 8);
    }
}
